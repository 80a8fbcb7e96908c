"""Compiled arithmetic, draws and tables give Python's value, or its exception, or say "inexact"."""

import contextlib
import itertools
import math
import operator
import warnings

import numpy as np
import pandas as pd
import pytest

from fermiac.backends.evaluator import evaluate
from fermiac.graph.nodes import UINT, const, placeholder
from fermiac.graph.program import seal
from fermiac.tracing.python import interpret_with_events
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-200, 1e200, math.inf, -math.inf, math.nan]
INTEGERS = [0, 1, -1, 2, -3, 7, 62, 70, 2**31, 2**53 + 1, -(2**61), 2**62]
SMALL = [(i,) for i in range(-1, 6)]
RNG = np.random.default_rng(0)


def compiled(function, points, random=False):
    """For each point a value, an exception's type, or "inexact"."""
    columns = [np.array(column) for column in zip(*points, strict=True)]
    inputs = [placeholder((), column.dtype.name) for column in columns]
    rng = [Generator(const(1, UINT), const(0x9E3779B97F4A7C15, UINT))] * random
    events = interpret_with_events(function, *rng, *map(Tracer, inputs))
    graph, data = seal(inputs, [node_of(events.value), events.status])
    values, statuses = evaluate(graph, [*columns, *(array[None] for array in data)])
    ends = [None, *(type(x.error) if x.kind == "raise" else x.kind for x in events.failures)]
    return [
        ends[statuses[i % len(statuses)]] or values[i % len(values)] for i in range(len(points))
    ]


def plain(function, *args):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return function(*args)
    except (ArithmeticError, ValueError, LookupError) as error:
        return type(error)


def compare(function, points, inexact=0.0, rtol=1e-13):
    """At most the share `inexact` of the points may be left to Python."""
    points, left = list(points), 0
    for point, got in zip(points, compiled(function, points), strict=True):
        if isinstance(got, str):
            left += 1
            continue
        want = plain(function, *(np.array(x)[()] for x in point))
        if isinstance(want, type) or isinstance(got, type):
            assert got is want, point
        elif np.asarray(want).dtype.kind != "f" and np.max(np.abs(want)) < 2**53:
            assert np.array_equal(got, want), point
        else:
            np.testing.assert_allclose(got, np.array(want, float), rtol, err_msg=str(point))
    assert left <= inexact * len(points)


def pairs(values, others=None):
    return itertools.product(values, others or values)


@pytest.mark.parametrize("name", ["truediv", "floordiv", "mod", "pow"])
def test_python_floats_raise_and_numpys_dont(name):
    function = getattr(operator, name)
    values = FLOATS if name in ("truediv", "pow") else FLOATS[:7]
    compare(lambda a, b: function(float(a), float(b)), pairs(values), inexact=9 / 144)  # complex
    compare(lambda a, b: function(float(a), b), pairs(values))


ON_INTEGERS = "add sub mul truediv floordiv mod and_ or_ xor rshift lt eq"


@pytest.mark.parametrize("name", ON_INTEGERS.split())
def test_python_integers_never_wrap(name):
    function = getattr(operator, name)
    compare(lambda a, b: function(int(a), int(b)), pairs(INTEGERS), inexact=0.45)
    compare(lambda a, b: function(int(a), int(b)), pairs(INTEGERS[:9]))


@pytest.mark.parametrize("name", ["pow", "lshift"])
def test_integers_that_grow_quickly(name):
    function = getattr(operator, name)
    compare(lambda a, b: function(int(a), int(b)), pairs(INTEGERS, INTEGERS[:8]), inexact=0.35)
    compare(function, pairs(INTEGERS, INTEGERS[:8]), inexact=0.1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: int(x),
        lambda x: round(x),
        lambda x: math.floor(x) % 3,
        lambda x: 1 / round(float(x), 1),
        lambda x: 1 / x.item(),
        lambda x: 1 / abs(-float(x)),
        lambda x: 1 / math.sqrt(x),
        lambda x: 1 / np.sqrt(float(x)),
        lambda x: 1 / np.asarray(float(x)),
        lambda x: divmod(2.0, float(x))[1] if abs(x) < 9 and x != 1e-200 else 0.0,
        lambda x: math.exp(x),
        lambda x: math.log(3, x),
        lambda x: float(x) ** 2,
        lambda x: float(x) ** -1,
        lambda x: 1 / max(x, 0.0),
        lambda x: 1 / max(0.0, x),
        lambda x: max(np.array([x, 1.0, -x])) + min(np.array([1.0, x, 2.0])),
        lambda x: (x > 0) + (x > 1),
        lambda x: (float(x) > 0) + (float(x) > 1),
        lambda x: (x > 0 if x < 2 else True) + (x > 0.7 if x < 2 else True),
        lambda x: -bool(x) + 2 * (not x) + 1 / math.isnan(x),
        lambda x: 1 / sum(np.array([x, 2.0])[np.array([x, 2.0]) > 2.5]),
        lambda x: 1 / len(np.arange(3.0)[np.arange(3.0) < x]),
        lambda x: np.argmax(np.arange(3.0)[np.arange(3.0) < x]),
        lambda x: np.nanargmax(np.array([x, x])),
        lambda x: max([y for y in np.arange(20.0) if y < x]),
        lambda x: isinstance(float(x) > 0, bool) + isinstance(x > 0, bool),
    ],
)
def test_which_numbers_are_pythons(function):
    compare(function, [(x,) for x in FLOATS], inexact=0.1)


A = np.arange(1.0, 5.0)


@pytest.mark.parametrize(
    "function",
    [
        lambda i: A.take(np.arange(2) + i),
        lambda i: [1, 2, 3][i] + {0: 1.0, 1: 2.0}[i],
        lambda i: np.choose(np.zeros(3, int) + i, [A[:3], A[1:]]),
        lambda i: np.unravel_index(i, (2, 2))[0],
        lambda i: A[i : i + 2] @ A[:2],
        lambda i: np.partition(A, i)[0],
        lambda i: np.percentile(A, 40 * i),
        lambda i: np.histogram(A, 2, range=(1, i))[0],
        lambda i: np.arange(3) ** i,
        lambda i: math.comb(i, 2) + math.factorial(i - 1),
        lambda i: math.fsum([math.inf, math.inf * (i - 2.5)]),
        lambda i: sum(a * b for a, b in zip(A[:i], A[:2], strict=True)),
        lambda i: np.array([int(i) * 9e18], int) > 0,
    ],
)
def test_bad_arguments_to_numpy_and_math(function):
    compare(function, SMALL)


def test_python_rounds_the_exact_product():
    points = [(x / 1000,) for x in range(5, 3000, 10)]
    compare(lambda x: round(float(x), 2), points, rtol=0)
    compare(lambda x: round(x, 2), points, rtol=0)


def test_an_integer_is_compared_with_a_float_exactly():
    compare(lambda n: int(n) > 2.0**53, [(2**53 + k,) for k in (-9, 0, 1, 9)], inexact=0.5)


def becomes_numpys_in_a_loop(n):
    total = 0.0
    for i in range(30):
        if i == 20 + n:
            total = total * np.float64(1)
    return 1 / total


def counter_as_divisor(n):
    return sum(1 / (i - 20 * int(n)) for i in range(1, 50))


def caught_in_a_loop(n):
    total, items = 0.0, [float(i % 7) for i in range(40)]
    for item in items:
        try:
            total += 1 / (item - float(n))
        except ZeroDivisionError:
            total += 100
    return total


def collected(n):
    steps = [float(i - n) for i in range(120)]
    return 1 / steps[3] + 1 / min(steps[1:]) + 1 / sorted(steps)[2]


def bad_read_in_a_loop(n):
    values = np.arange(32.0)
    return sum(values[i + n] for i in range(30))


def bad_write_in_a_loop(n):
    values = np.zeros(32)
    for i in range(30):
        values[np.array([0, i + n])] = 1.0
    return values.sum()


def bad_write_to_a_list(n):
    kept = [1.0 for i in range(20) if i < 2 + n]
    kept[3] = 2.0
    return sum(kept)


def doubling(n):
    wealth = 1
    for i in range(100):
        if i < 17 * n:
            wealth *= 2
    return (wealth > 2**51) + wealth / 2**60


def factorial_by_a_loop(n):
    product = 1
    for i in range(1, 9 * n + 1):
        product *= i
    return 12.0**n / product


def congruential(n):
    x = int(n)
    for _ in range(50):
        x = (1103515245 * x + 12345) % 2**31
    return x


def counts(n):
    k = 11 * int(n)
    return (
        math.comb(k, k // 2) % 1000
        + math.perm(k, 3)
        + 3.0**k / math.factorial(k)
        + 3 ** (k // 2) % 7
    )


PLACES = np.random.default_rng(5).integers(0, 200, 60)


def set_of_bits(n):
    seen, repeats = 0, 0
    for i in range(40):
        place = int(PLACES[n + i])
        repeats += seen >> place & 1
        if i % 7 == n:
            seen &= ~(1 << int(PLACES[i - 2]))
        elif not seen & 1 << place:
            seen |= 1 << place
    bit = 3 << int(PLACES[n])
    return repeats + 100 * (seen ^ bit == seen | bit) + 1000 * (bit != 3 << 161) + bit / 2**200


def sentinel(n):
    best = 2**63 - 1
    for i in range(20):
        if i > 5 * n:
            best = min(best, i)
    return best + 1


def huge_constants(n):
    return [2**k for k in range(60, 70)][n] / 3 + (int(n) + 10**30) / 10**29


@pytest.mark.parametrize(
    "function",
    [
        becomes_numpys_in_a_loop,
        counter_as_divisor,
        caught_in_a_loop,
        collected,
        bad_read_in_a_loop,
        bad_write_in_a_loop,
        bad_write_to_a_list,
        doubling,
        factorial_by_a_loop,
        congruential,
        counts,
        set_of_bits,
        sentinel,
        huge_constants,
    ],
)
def test_programs(function):
    compare(function, [*SMALL, (15,)][: 7 + (function is becomes_numpys_in_a_loop)])


def test_no_handler_sees_that_an_integer_is_too_big():
    def function(n):
        with contextlib.suppress(Exception):
            return (1 << int(n)) & 5
        return -1

    assert compiled(function, [(2,), (70,), (-1,)]) == [4, "inexact", -1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: any(math.log(x - y) > 0 for y in (0, 5)),
        lambda x: next(math.log(x - y) for y in range(20)),
        lambda x: all(halved(x - y) > 1 for y in range(20)),
        lambda x: first_of(math.log(x - y) for y in range(20)),
    ],
)
def test_an_exception_that_python_may_not_reach_is_left_to_it(function):
    early, late = compiled(function, [(1.5,), (30.0,)])
    assert early == "inexact" and late == pytest.approx(function(30.0))


def first_of(items):
    for item in items:
        if item > 0:
            return item
    return 0.0


def halved(x):
    if x < 0:
        raise ValueError
    return x / 2


def test_a_simple_trial_needs_no_checks():
    def trial(rng):
        x, steps = rng.normal(2.0, 0.5), 0
        for _ in range(100):
            steps += 1 if rng.random() ** 2 + rng.uniform(-1, 1) ** 2 < 1 else -1
        return math.exp(x) - math.log(rng.random()) / 3 + int(6 * rng.random()) + steps

    rng = Generator(*(Tracer(placeholder((), UINT)) for _ in range(2)))
    assert not interpret_with_events(trial, rng).failures


DRAWS = {
    "normal": (0.0, 1.0), "exponential": (1.0,), "gamma": (2.0, 1.0), "chisquare": (2.0,),
    "beta": (1.0, 2.0), "f": (3.0, 4.0), "standard_t": (3.0,), "lognormal": (0.0, 1.0),
    "laplace": (0.0, 1.0), "logistic": (0.0, 1.0), "gumbel": (0.0, 1.0), "rayleigh": (1.0,),
    "weibull": (1.0,), "pareto": (1.0,), "power": (1.0,), "triangular": (0.0, 0.5, 1.0),
    "wald": (1.0, 1.0), "vonmises": (0.0, 1.0), "geometric": (0.5,), "poisson": (1.0,),
    "binomial": (30.0, 0.5), "negative_binomial": (3.0, 0.5), "uniform": (0.0, 1.0),
    "integers": (0.0, 3.0),
}  # fmt: skip


@pytest.mark.parametrize("name", DRAWS)
def test_draws_raise_just_where_numpys_do_and_always_end(name):
    def trial(rng, *args):
        return getattr(rng, name)(*args)

    valid = DRAWS[name]
    points = [(*valid[:i], x, *valid[i + 1 :]) for i in range(len(valid)) for x in FLOATS]
    for point, got in zip(points, compiled(trial, points, random=True), strict=True):
        want = plain(trial, RNG, *point)
        if isinstance(want, type) or isinstance(got, type | str):
            assert got is want or (got == "inexact" and 1e200 in point), point


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.poisson(1e-9),
        lambda rng: rng.integers(1),
        lambda rng: rng.choice(1),
        lambda rng: rng.choice([0, 0]),
        lambda rng: rng.normal(0.0, 0.0),
        lambda rng: rng.normal(0.0, 0.0, size=2)[0],
        lambda rng: rng.integers(16, 17, dtype=np.uint8) * 16,
    ],
)
def test_draws_are_pythons_numbers_where_numpys_are(draw):
    def trial(rng, _):
        return 1 / draw(rng)

    assert compiled(trial, [(0,)], random=True) == [plain(trial, RNG, 0)]


def test_a_choice_among_a_selection():
    def trial(rng, cut):
        return rng.choice(A[cut < A])

    assert compiled(trial, [(3.5,), (4.5,)], random=True) == [4, ValueError]


def test_a_refused_draw_leaves_the_stream_alone():
    def trial(rng, p):
        with contextlib.suppress(ValueError):
            rng.binomial(5, p)
        return rng.random()

    first = compiled(lambda rng, _: rng.random(), [(0,)], random=True)
    assert compiled(trial, [(2.0,)], random=True) == first


NARROW = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "float16", "float32"]
WIDE = np.array([3, 100, 120, 77, 5, 111])


def written(x, i):
    out = np.zeros(3, x.dtype)
    out[0] = x[i]
    out += x[i]
    out[1:] = (WIDE[:2] * i * 777.7).astype(np.int64)
    return out


def accumulated(x, i):
    total = 0
    for k in range(20):
        if k > 4 * i:
            total += x[(i + k) % 6]
    return total * 3


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_types(dtype):
    x = (WIDE if dtype[0] != "f" else WIDE / 7).astype(dtype)
    for function in [
        lambda i: x[i] ** 5 - x[i - 1] * x[i] // 3,
        lambda i: -x[i] + 100 * int(i),
        lambda i: x[i] * 0.1 > 0.3,
        lambda i: x[i] * i + x[i] / 3,
        lambda i: x[i] * np.float64(0.1),
        lambda i: np.sqrt(x[i]),
        lambda i: (x * x[i])[x > x[i]].max(),
        lambda i: np.diff(np.roll(x, 1) + x[i]),
        lambda i: np.where(x > x[i], x, 100) * 5,
        lambda i: np.array([x[i], x[0]]) * 99,
        lambda i: np.asarray(x + x[i], dtype=float) * 99,
        lambda i: (i * 123456789).astype(dtype),
        lambda i: x.dtype.type(int(i) * 50),
        lambda i: (x + x[i]).dtype == dtype,
        lambda i: (x[i] if i > 2 else x[0]) * 77,
        lambda i: written(x, i),
        lambda i: accumulated(x, i),
    ]:
        compare(function, SMALL, rtol=1e-15)
    for function in [
        lambda i: np.sum(x + x[i]) * 1000,
        lambda i: sum(x + x[i]),
        lambda i: (x + x[i]) @ x,
        lambda i: np.cumsum(x * x[i]),
    ]:
        compare(function, SMALL, rtol=4 * np.finfo(dtype).eps if dtype[0] == "f" else 0)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_round_as_numpys(dtype):
    info = np.finfo(dtype)
    ties = [1 + float(info.eps) * k / 2 for k in range(5)]
    small = [float(info.smallest_subnormal) * k / 2 for k in range(5)]
    large = [float(info.max) * (1 + float(info.eps) * k / 8) for k in range(5)]
    compare(lambda x: dtype(x), [(x,) for x in (*FLOATS, *ties, *small, *large)], rtol=0)


def test_narrow_data_cost_nothing_beside_a_wide_parameter():
    def steps(data):
        x = placeholder()
        events = interpret_with_events(lambda x: np.sum((data - x * data) ** 2), Tracer(x))
        return seal([x], [events.value.node])[0]

    assert steps(WIDE.astype(np.float32)) == steps(WIDE.astype(float))


TABLE = pd.DataFrame(
    {"x": [1.0, 2, 4, 8], "gaps": [1.0, np.nan, 3, 5], "g": [7, 3, 7, 3]}, index=[3, 2, 1, 0]
)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (TABLE.x * a).std() + np.std(TABLE.x * a) + (TABLE.x + a).var(ddof=0),
        lambda a: (TABLE.gaps * a).sum() + np.mean(TABLE.gaps - a) + np.exp(TABLE.gaps * a).max(),
        lambda a: (TABLE.gaps * a).values.sum(),
        lambda a: (TABLE.gaps * a).sum(skipna=False),
        lambda a: (TABLE.gaps * a).cumsum().to_numpy(),
        lambda a: (TABLE.x * a).diff().abs().mean(),
        lambda a: (TABLE.x - a).pow(3).dropna().sum() + (TABLE - a).values[0, 0],
        lambda a: (TABLE.x * a).iloc[0] + (TABLE.x * a).iloc[1:].var(),
        lambda a: (TABLE.x[TABLE.x > a] - TABLE.gaps[TABLE.x > a]).sum(),
        lambda a: (TABLE.gaps * a).groupby(TABLE.g).transform("mean").std(),
        lambda a: (TABLE[["x", "gaps"]] * a).sum().std(),
        lambda a: (TABLE[["x", "g"]] @ np.array([a, 1.0])).var(),
    ],
)
def test_columns_are_reduced_as_pandas_does(function):
    compare(function, [(0.5,), (3.0,)])


def test_nan_that_pandas_would_skip_is_noticed():
    assert compiled(lambda a: np.log(TABLE.x - a).sum(), [(3.0,)]) == ["inexact"]


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (TABLE.x * a + TABLE.x.sort_index()).sum(),
        lambda a: ((TABLE.x * a)[1:] - (TABLE.x * a)[:-1]).sum(),
        lambda a: (TABLE.x * a)[0],
        lambda a: (TABLE.x * a) @ TABLE.x.sort_index(),
    ],
)
def test_matching_by_other_labels_is_refused(function):
    with pytest.raises(UntraceableError, match="label"):
        compiled(function, [(1.0,)])


def test_eigenvalues_have_the_type_that_numpy_gives():
    def is_definite(a):
        values = np.linalg.eigvals(np.array([[1.0, a], [a, 1.0]]))
        return np.all(values > 0) + values.real.max() + np.iscomplexobj(values)

    compare(is_definite, [(0.5,), (2.0,)])
    assert compiled(lambda a: np.linalg.eigvals([[1, a], [0, 1]]).real, [(1.0,)]) == ["inexact"]


@pytest.mark.parametrize(
    "function",
    [
        lambda k: sum(0.1 * int(k) for _ in range(10)) >= k,
        lambda k: sum([0.1 * int(k), 0.2, 0.3]) == 0.6,
        lambda k: sum(0.1 for _ in range(10)) * k >= k,
        lambda k: sum(0.1 for i in range(30) if i < 10 * k) >= k,
        lambda k: sum([0.1 * int(k), math.inf]) > 0,
    ],
)
def test_sum_rounds_as_this_python_does(function):
    compare(function, SMALL)
