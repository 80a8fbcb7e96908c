"""Each function here is interpreted, and compared with itself in value and gradient."""

import bisect
import collections
import contextlib
import copy
import dataclasses
import functools
import itertools
import logging
import math
import operator
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from interpreting import check, operations
from scipy import stats

from fermiac.tracing.tracer import UntraceableError

RNG = np.random.default_rng(1)
POINTS = RNG.normal(size=(12, 3)) * 1.2
Y = RNG.normal(size=40)
GROUP = RNG.integers(0, 3, 40)
TABLE = pd.DataFrame({"y": Y, "x": np.linspace(0, 1, 40), "g": GROUP})
RAGGED = [RNG.normal(size=n) for n in range(2, 16)]
RECORDS = [
    {"y": float(y), "kind": int(g), "name": f"n{i}"}
    for i, (y, g) in enumerate(zip(Y, GROUP, strict=True))
]
LOG = logging.getLogger(__name__)
STYLES = []


def style(function):
    STYLES.append(function)
    return function


@style
def chained_conditions(p):
    a, b, c = p
    if -1 < a < 1 and (b > 0 or not c > 0.5):
        r = a * b
    elif a > 1:
        r = c if b > c else -c
    else:
        r = (a > 0 and b) or c
    return r


@style
def helper_returns_none(p):
    def model(a):
        if a < 0:
            return None
        return np.sqrt(a) * Y

    m = model(p[0])
    if m is None:
        return -np.inf
    return m @ Y


@style
def helper_returns_pair_or_number(p):
    def prior(a):
        return -np.inf if a < 0 else (a, "fine")

    result = prior(p[0])
    if not isinstance(result, tuple):
        return result
    return result[0] * p[1]


@style
def function_chosen_by_a_parameter(p):
    f, name = (np.sin, "sin") if p[0] > 0 else (math.cos, "cos")
    return f(p[1]) * {"sin": 1.0, "cos": 2.0}[name]


@style
def writes_on_branches(p):
    h = np.zeros(4)
    tail = h[2:]
    if p[0] > 0:
        h[2] = p[1]
    else:
        tail += 1.0
    h[:2] = p[:2]
    return tail.sum() * h[0] + h[1]


@style
def lists_and_dicts_on_branches(p):
    terms, d = [p[0]], {"a": 1.0}
    if p[1] > 0:
        terms.append(p[1] ** 2)
        d["a"] = p[2]
    if p[2] > 0:
        terms += [p[2], 1.0]
    return sum(terms) * d["a"] + len(terms) + terms[-1] + max(terms)


@style
def copy_then_change(p):
    x = p * 2
    if p[0] > 0:
        x = x + 1
    x[1] = 0.5
    x *= 3
    return x @ p


@style
def exceptions(p):
    total = 0.0
    try:
        try:
            if p[0] > 1:
                raise KeyError("big")
            total += math.log(p[1])
        except ValueError:
            total -= 5
            if p[2] > 0:
                raise
        else:
            total += 1
        finally:
            total *= 2
    except (KeyError, IndexError) as error:
        return total + len(error.args) * p[0]
    except Exception:
        return -3.0
    return total


@style
def uncaught_exceptions(p):
    assert p[0] > -1, f"bad {p[0]:.2f}"
    if p[1] > 1:
        return {}["missing"]
    if p[2] > 1:
        raise ValueError("too big: %f" % p[2])  # noqa: UP031
    return p.sum()


@style
def linear_algebra_fails(p):
    def factor():
        return np.linalg.cholesky([[1.0, p[0]], [p[0], 1.0]])

    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return factor().sum()
    except np.linalg.LinAlgError:
        LOG.debug("failed at %s", p)
        print(end="")
        return -np.inf


@style
def suppressed(p):
    r = 1.0
    with contextlib.suppress(ValueError):
        if p[0] > 0:
            raise ValueError
        r = p[1]
    return r


@style
def break_continue_else(p):
    total = 0
    for i, y in enumerate(Y):
        if y < p[0] - 1:
            continue
        if total > 6 + p[1]:
            break
        total += y * y * p[2] ** 2 + i / 100
    else:
        total = -total
    return total + i


@style
def return_inside_a_loop(p):
    h, out = 1.0, []
    for y in Y:
        h = 0.5 + p[0] * h * 0.5 + 0.1 * y
        if h <= 0.3:
            return -np.inf
        out.append(h)
    return np.log(np.array(out)) @ Y


@style
def raise_inside_a_loop(p):
    def step(h, y):
        if h > 3:
            raise OverflowError
        return h * p[0] + y

    h = 0.0
    try:
        for y in Y:
            h = step(h, y)
    except OverflowError:
        return -h
    return h


@style
def handler_inside_a_loop(p):
    total = 0.0
    for y in Y:
        try:
            total += math.log(y + p[0])
        except ValueError:
            total -= 1
    return total


@style
def list_read_at_its_end(p):
    xs = [0.0, p[0]]
    for t in range(2, 40):
        xs.append(0.5 * xs[-1] + np.tanh(p[1]) * 0.3 * xs[t - 2] + Y[t])
    return np.sum((np.asarray(xs[1:]) - Y[1:]) ** 2) + xs[3] + len(xs)


@style
def preallocated_list(p):
    h = [0] * 40
    for t in range(1, 40):
        if Y[t] > 0:
            h[t] = np.tanh(h[t - 1] + p[0])
        else:
            h[t] = p[1]
    return np.dot(h, Y)


@style
def appends_chosen_by_data(p):
    kept = []
    for y, g in zip(Y, GROUP, strict=True):
        if g == 1:
            kept.append(y * p[0])
    return np.array(kept) @ np.arange(len(kept))


@style
def filtered_by_parameters(p):
    above = [y - p[0] for y in Y if y > p[0]]
    return sum(above) + sum(y * p[1] for y in Y if y < p[2]) + len(above)


@style
def nested_comprehensions(p):
    k = np.array([[np.exp(-((a - b) ** 2) * p[0] ** 2) for a in Y[:12]] for b in Y[:15]])
    flat = [a * b * p[1] for a in Y[:10] for b in Y[:11]]
    return k.sum(0) @ Y[:12] + np.dot(flat, np.arange(110.0))


@style
def triangular_loops(p):
    total = 0.0
    for i in range(40):
        rate = p[0] ** 2
        for j in range(i):
            rate += np.exp(-(p[1] ** 2) * (i - j)) * Y[j] ** 2
        total += np.log(rate + 1)
    return total


@style
def lagged_window(p):
    total = 0.0
    for t in range(3, 40):
        total += (Y[t] - sum(p[k] * Y[t - k - 1] for k in range(3))) ** 2
    return total


@style
def ragged_groups(p):
    return sum(np.sum((group - p[0]) ** 2) for group in RAGGED)


@style
def records(p):
    total = 0.0
    for record in RECORDS:
        total -= (record["y"] - p[record["kind"]]) ** 2
    return total


@style
def keyed_by_text(p):
    effect = {r["name"]: p[i % 3] for i, r in enumerate(RECORDS)}
    return sum(effect[r["name"]] * r["y"] for r in RECORDS)


@style
def tuples_carried_and_collected(p):
    state, path = (p[0], np.zeros(2)), []
    for y in reversed(Y):
        state = (np.tanh(state[0] + y), state[1] * 0.5 + p[1:])
        path.append(state)
    first, second = zip(*path, strict=True)
    return sum(first) + np.vstack(second).sum()


@style
def swapped_buffers(p):
    u, v = np.linspace(0, 1, 6), np.zeros(6)
    for _ in range(30):
        v[1:-1] = u[1:-1] + 0.1 * np.tanh(p[0]) * (u[2:] - u[:-2])
        u, v = v, u
    return u @ Y[:6] + v.sum()


@style
def changed_then_replaced(p):
    alpha, total = np.ones(3) / 3, 0.0
    for y in Y:
        alpha *= np.exp(-0.5 * (y - p) ** 2)
        total += np.log(alpha.sum())
        alpha = alpha / alpha.sum() * 0.9 + 0.1 / 3
    return total


@style
def the_same_array_appended(p):
    x, seen = p * 1.0, []
    for y in Y[:12]:
        x += y
        seen.append(x)
    return np.sum(seen)


@style
def previous_is_an_alias(p):
    x, previous, total = p * 1.0, np.zeros(3), 0.0
    for y in Y[:12]:
        x[0] += y
        total += previous[0]
        previous = x[:2]
    return total


@style
def first_pass_differs(p):
    previous, total = None, 0
    for y in Y:
        if previous is not None:
            total += (y - p[0] * previous) ** 2
        previous = y
    return total


@style
def counted_while(p):
    t, i, x, xs = 0.0, 0, p[0], []
    while t < 5:
        x = x + 0.1 * (np.sin(x) * p[1] + Y[i % 40])
        xs.append(x)
        t += 0.1
        i += 1
    return x + sum(xs)


@style
def newton_with_a_cap(p):
    x, steps = 1.0, 0
    while abs(x * x - 2 - p[0] ** 2) > 1e-13 and steps < 100:
        x -= (x * x - 2 - p[0] ** 2) / (2 * x)
        steps += 1
    return x


@style
def while_with_continue(p):
    i, total = 0, 0.0
    while i < 40:
        i += 1
        if Y[i - 1] < p[0]:
            continue
        total += Y[i - 1] * p[1]
    return total


@style
def while_true(p):
    x, n = p[0], 0
    while True:
        x, n = np.cos(x), n + 1
        if n >= 30:
            return x


@style
def loop_on_data_alone(p):
    size, weights = 0, np.zeros(40)
    for i, g in enumerate(GROUP):
        size += int(g == 1)
        weights[i] = {0: 1.0, 1: 2.0, 2: 0.5}[g]
    return np.full(size, p[0]).sum() + np.median(weights) * p[1]


@style
def count_used_as_a_size(p):
    size, total = 0, 0.0
    for g in GROUP:
        total += p[g]
        if g == 1:
            size += 1
    return (np.ones(size) * total).sum()


@style
def generators(p):
    def path(x):
        for y in Y:
            x = np.tanh(x + y)
            yield x
        yield from (p[1], p[2])

    first = next(x for x in path(p[0]) if x > -0.5)
    return math.fsum(path(p[0])) + np.fromiter(path(p[1]), float).mean() + first


@style
def functional_tools(p):
    walk = list(itertools.accumulate(Y, lambda x, y: np.tanh(x * p[0] + y)))
    product = functools.reduce(operator.mul, map(np.cos, p), 1.0) + math.prod(p)
    pairs = sum(a * b for a, b in itertools.pairwise(walk))
    combined = sum(a * b for a, b in itertools.combinations(p, 2))
    grid = sum(p[i] * p[j] for i, j in itertools.product(range(3), range(3)))
    return product + pairs + combined + grid + sum(filter(lambda x: x > 0, p))


@style
def builtins(p):
    a, *rest = p
    low, middle, high = sorted(p)
    nearest = min(Y[:5], key=lambda y: abs(y - a))
    flags = any(x > 1 for x in p) + 2 * all([a > 0, rest[0] > 0]) + bool(a > 0)
    whole = int(a) + round(a) + round(a, 1) + divmod(a, 2)[1] + float(a) + pow(a, 2)
    return low + 2 * middle + 3 * high + nearest + flags + whole + max(a, 0) + min(*rest, 1)


@style
def questions_about_types(p):
    total = isinstance(p, np.ndarray) + 2 * isinstance(p[0], float) + 4 * np.isscalar(p[0])
    total += 8 * hasattr(p[0], "__len__") + 16 * np.ndim(p) + 32 * (type(p) is np.ndarray)
    try:
        len(p[0])
    except TypeError:
        total += 64
    return total * p[0]


@dataclasses.dataclass(frozen=True)
class Vector:
    x: float
    y: float = 1.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __abs__(self):
        return math.hypot(self.x, self.y)

    @functools.cached_property
    def angle(self):
        return math.atan2(self.y, self.x)


@style
def own_operators(p):
    v = Vector(p[0])
    for y in Y:
        v = 0.5 * v + Vector(y, p[1])
    return abs(dataclasses.replace(v, x=v.x + 1)) + v.angle + (p[2] * v).x


class Base:
    __slots__ = ("_scale",)

    def __init__(self, scale):
        self.scale = scale

    @property
    def scale(self):
        return self._scale

    @scale.setter
    def scale(self, value):
        self._scale = abs(value)

    def __call__(self, x):
        return x / self.scale

    @staticmethod
    def square(x):
        return x * x

    @classmethod
    def unit(cls):
        return cls(1.0)


class Filter(Base):
    def __init__(self, scale, *, level=0.0):
        super().__init__(scale)
        self.level, self.history = level, []

    def __call__(self, x):
        self.level += 0.3 * (x - self.level)
        self.history.append(self.level)
        return self.square(super().__call__(x - self.level))


@style
def objects_with_state(p):
    f = Filter(p[0], level=p[1])
    return sum(f(y) for y in Y) + np.mean(f.history) + Filter.unit()(p[2])


@style
def closures_and_decorators(p):
    count = 0

    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            nonlocal count
            count += 1
            return 2 * function(*args, **kwargs)

        return wrapper

    @doubled
    def term(a, /, b=2, *more, c, **others):
        from math import exp

        return a * b + c + sum(more) + exp(others.get("d", 0))

    if p[0] > 0:
        term(1, c=1)
    return functools.partial(term, p[0], c=p[1])(*p[1:], d=p[2]) + count


@functools.cache
def _square(x):
    return x * x


@style
def wrapped_functions(p):
    clipped = np.vectorize(lambda y, edge: y - edge if y > edge else 0.0)
    rows = np.apply_along_axis(lambda r: max(r[0], p[0]), 1, Y.reshape(-1, 2))
    return clipped(Y, p[0]).sum() + _square(p[1]) + _square(3) + rows.sum()


@style
def standard_containers(p):
    point = Point(*p)
    totals = collections.defaultdict(float)
    window = collections.deque([0.0, 0.0], maxlen=2)
    for y, g in zip(Y, GROUP, strict=True):
        totals[g] += y * point.a
        window.append(window[0] * 0.5 + y * point.b)
    settings = copy.deepcopy(SETTINGS)
    settings["inner"]["a"] += point._replace(c=1.0).c * p[2]
    return sum(v * v for v in totals.values()) + window[-1] + settings["inner"]["a"]


Point = collections.namedtuple("Point", "a b c")
SETTINGS = {"inner": {"a": 1.0}}


@style
def tables(p):
    residual = TABLE.y - p[0] * TABLE["x"] - p[TABLE.g]
    total = (residual**2).sum() + TABLE[["x", "y"]].dot(p[:2]).sum()
    for i in range(len(TABLE)):
        total += TABLE["y"][i] * p[1] + TABLE.x.iloc[i] * p[2]
    for row in TABLE.itertuples():
        total += row.y * row.x * p[0]
    for _, group in TABLE.groupby("g"):
        total += np.sum(group["y"] * p[0])
    for _, row in TABLE.iterrows():
        total += row["y"] * p[2]
    return total


@style
def a_new_column(p):
    table = TABLE.copy()
    table["z"] = table.x * 2
    return (table.z.to_numpy() * p[0]).sum()


@style
def writes_by_numpy(p):
    k, out = np.ones((3, 3), order="F"), np.empty(3)
    np.fill_diagonal(k, p)
    np.multiply(p, 2, out=out)
    np.add.at(out, GROUP, Y)
    k.T[0, 1:] += out[:2]
    square = np.eye(3)
    square.flat[::4] = p
    return (k @ out) @ p + np.r_[p, 1.0].sum() + square.sum()


@style
def common_random_numbers(p):
    z = np.random.default_rng(3).normal(size=20)
    return np.mean(np.exp(p[0] * z))


@style
def text_formula(p):
    a, b = p[:2]  # noqa: RUF059
    return eval("a * b + np.sin(b)") + eval("x**2", {}, {"x": p[2]})


@style
def matching(p):
    match ("normal", 2):
        case ("cauchy", _):
            return p[0]
        case ("normal", n) if p[1] > 0:
            return stats.norm(p[0], n).logpdf(1.0)
    return (z := p[2] + 1) * z


@style
def recursion(p):
    def legendre(n, x):
        if n < 2:
            return x**n
        return ((2 * n - 1) * x * legendre(n - 1, x) - (n - 1) * legendre(n - 2, x)) / n

    return legendre(6, p[0])


@style
def sparse_product(p):
    return (scipy.sparse.csr_array(np.triu(np.ones((3, 3)))) @ p) @ p


@style
def changes_its_argument(p):
    p[0] = np.exp(p[0])
    p *= 2
    return p.sum()


@style
def series_with_factorials(p):
    total, factorial = 1.0, 1
    for k in range(1, 40):
        factorial *= k
        total += p[0] ** k / factorial
    return total + sum(p[1] / 2**k + 2**-k for k in range(80))


@style
def arithmetic_set_to_raise(p):
    try:
        with np.errstate(invalid="raise"):
            root = np.sqrt(p[0])
        with warnings.catch_warnings(), np.errstate(invalid="warn"):
            warnings.simplefilter("error")
            return root + np.log(p[1])
    except FloatingPointError:
        return -1.0
    except RuntimeWarning:
        return np.nan_to_num(np.sqrt(p[2]))


@style
def steps_between_observations(p):
    t, x, total = 0.0, p[0], 0.0
    for i, y in enumerate(Y[:12]):
        while t < 0.5 * (i + 1):
            x, t = x + 0.125 * np.sin(x * p[1]), t + 0.125
        total += (x - y) ** 2
    return total


@style
def one_of_two_rows(p):
    h = np.zeros((2, 3))
    row = h[0] if p[0] > 0 else h[1]
    row += p
    return h[0].sum() - 2 * h[1].sum()


@style
def class_made_inside(p):
    class Line:
        slope = p[0]

        def at(self, x):
            return self.slope * x

    return Line().at(p[1]) + sum(itertools.islice(itertools.count(1), 3))


@style
def over_a_selection(p):
    total = 0.0
    for y in Y[p[0] < Y]:
        total = np.tanh(total + y * p[1])
    return total


@style
def comparisons_of_sequences(p):
    best = max(zip(p, (1.0, 2.0, 3.0), strict=True))
    same = list(p) == sorted(p)
    return best[0] * best[1] + same + (p[0] in (1, 2)) + Y[bisect.bisect([-1, 0, 1], p[0])]


@style
def groups_and_traced_columns(p):
    table = TABLE.copy()
    table["mu"] = table.g.map({0: p[0], 1: p[1], 2: 0.0}) * table["x"]
    table["y"] = table["y"] - table.mu
    runs = sum(key * len(list(run)) for key, run in itertools.groupby(GROUP))
    return (table.y**2).sum() + runs


@style
def a_list_kept_while_it_is_changed(p):
    state, kept = [p[0], 1.0], []
    for y in Y[:12]:
        state[0] += y
        state = [np.tanh(state[0]), state[1] * p[1]]
        kept.append(state)
    return np.sum(kept)


@style
def repeated_lists(p):
    doubled = 2 * [y * p[0] for y in Y]
    return len(doubled) + doubled[-1] + sum(len([p[1]] * k) for k in range(12) if p[2] * k < 5)


@style
def defaults_of_empty_selections(p):
    return max((y for y in Y if y > p[0] + 2), default=0.5) + min(Y[p[1] + 2 < Y], default=p[2])


@style
def missing_keys_and_items(p):
    above = [y for y in Y if y > p[1] + 1]
    try:
        first = next((y for y in Y if y > p[2] + 2), 0.5)
        return (
            {1: 1.0, 2: 2.0, 3: 5.0}[int(abs(p[0]) * 3)] + above[3] + first + int(np.sqrt(p[2] + 1))
        )
    except KeyError:
        return -7.0
    except IndexError:
        return -8.0
    except ValueError:
        return -9.0


@style
def powers_of_a_counter(p):
    return sum(i**10 * 1e-23 * p[0] for i in range(200))


def test_a_key_that_a_dict_would_supply_is_refused():
    counts = collections.Counter([0, 0, 1])
    check(lambda p: counts[int(p[0] > 0)] * p[1], POINTS)
    with pytest.raises(UntraceableError, match="may be missing"):
        check(lambda p: counts[int(p[0])], POINTS)


WEIGHTS = {f"b{i}": float(i) for i in range(0, 30, 2)}
LABELS = np.array([f"b{i % 12}" for i in range(40)])


@pytest.mark.parametrize(
    "use",
    [
        lambda i: WEIGHTS.get(f"b{i}", 0.5),
        lambda i: WEIGHTS.get("b%d" % i, 0.5),  # noqa: UP031
        lambda i: WEIGHTS.get("b{}".format(i), 0.5),  # noqa: UP032
        lambda i: "b" + str(i) in WEIGHTS,
        lambda i: getattr(np, f"int{i}", None) is None,
        lambda i: np.sum(Y[f"b{i}" == LABELS]),
        lambda i: len(str(i)) + f"{i}".startswith("1"),
    ],
)
def test_names_made_from_a_loops_counter(use):
    check(lambda p: sum(p[0] * use(i) for i in range(30)), POINTS)


def test_messages_leave_a_loop_rolled():
    def function(p):
        total = 0.0
        for i, y in enumerate(Y):
            message = f"row {i}: " + "{:.2f}".format(y * p[0])  # noqa: UP032
            print(message)
            if y * p[0] > 2:
                raise ValueError(message)
            total += y * p[1]
        return total

    assert "scan" in operations(check(function, POINTS))


@pytest.mark.parametrize(
    ("actions", "filter"),
    [
        ({"over": "raise"}, ["ignore"]),
        ({"all": "raise", "invalid": "ignore"}, ["ignore"]),
        ({"divide": "raise"}, ["ignore"]),
        ({"all": "ignore"}, ["error"]),
        ({"all": "warn"}, ["error", "", DeprecationWarning]),
        ({"all": "warn"}, ["error", "overflow", RuntimeWarning]),
    ],
)
def test_only_the_errors_asked_for_are_raised(actions, filter):
    def function(p):
        try:
            with np.errstate(**actions), warnings.catch_warnings(action="ignore"):
                warnings.filterwarnings(*filter)
                x = np.log(p[0]), np.exp(2e3 * max(p[1], 0)), np.log(abs(p[2]) * (p[2] > 0))
                return np.sum(np.isfinite(x))
        except (FloatingPointError, RuntimeWarning):
            return -1.0

    check(function, POINTS)


@pytest.mark.parametrize("function", STYLES, ids=lambda function: function.__name__)
def test_interpreted_function_matches_the_real_one(function):
    check(function, POINTS)
