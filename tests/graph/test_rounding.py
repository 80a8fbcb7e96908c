"""Whatever decides something rounds as in Python, and everything else stays quick."""

import math

import numpy as np
import pytest
from interpreting import graph_of, operations

import fermiac as fm
from fermiac.backends.cuda import ptx
from fermiac.backends.runner import Runner
from fermiac.graph.arrays import reduce
from fermiac.graph.nodes import elementwise, placeholder
from fermiac.graph.program import cost, seal
from fermiac.graph.squares import compress_squares
from fermiac.tracing.python import interpret
from fermiac.tracing.tracer import Tracer

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 600))


def compiled(function, points, width=None):
    graph, data = graph_of(function, points.shape[1])
    return Runner(graph, [False] + [True] * len(data), width, data)(len(points), [points])[0]


def last_digits(x):
    return np.frexp(x)[0] * 2.0**53 % 64


def carried(p):
    total = 0.0
    for x in p:
        total += 0.1 * x
    return total


def through_an_array(p):
    cells = np.zeros(3)
    np.add.at(cells, [0, 1, 1], 0.1 * p[:3])
    for i in range(20):
        cells[i % 3] = cells[(i + 1) % 3] * 0.7 - p[i]
    return cells[1]


@pytest.mark.parametrize("width", [None, 1], ids=["lanes", "across"])
@pytest.mark.parametrize(
    "value",
    [
        lambda p: 1.0 - 0.1 * p[0],
        lambda p: (p / p[1])[7] + (p / 0.3)[9] + (p / X[:200])[3],
        lambda p: p[0] ** 3 - p[1] ** -2 + abs(p[2]) ** 1.5 + 1.1 ** np.rint(9 * p[3]),
        lambda p: np.sum((Y[:200] - p[0] - p[1] * X[:200]) ** 2),
        lambda p: np.mean(0.1 * p) + np.std(p[:20]) + np.sum(p[:7]),
        lambda p: np.sum(np.full(10, p[0])),
        lambda p: p.reshape(10, 20).sum(0)[3] + p.reshape(10, 20).sum(1)[3],
        lambda p: np.cumsum(0.1 * p)[-1],
        lambda p: sum(0.1 * p) - math.fsum(p),
        carried,
        through_an_array,
    ],
)
def test_every_digit_of_a_value_that_decides_is_pythons(value, width):
    points = np.random.default_rng(1).normal(size=(24, 200))
    function = lambda p: last_digits(value(p))  # noqa: E731
    assert compiled(function, points, width).tolist() == [function(p) for p in points]


@pytest.mark.parametrize("n", [2, 7, 8, 9, 16, 127, 128, 129, 143, 500, 1000])
def test_a_pairwise_sum_is_numpys(n):
    x, points = placeholder((n,)), np.random.default_rng(n).normal(size=(9, n))
    [totals] = Runner(seal([x], [reduce("pairwise", x)])[0], [False])(len(points), [points])
    assert totals.tolist() == [row.sum() for row in points]


def test_a_strict_power_is_rounded_once():
    mpmath = pytest.importorskip("mpmath")
    bases, exponents = (
        np.repeat(np.arange(-20, 21, 3) / 10, 21),
        np.tile(np.arange(-30.0, 31, 3), 14),
    )
    powers = binary("strict_power", bases, exponents)
    with mpmath.workdps(60):
        exact = [float(mpmath.mpf(a) ** int(n)) for a, n in zip(bases, exponents, strict=True)]
    assert powers.tolist() == exact


def binary(name, a, b):
    x, y = placeholder(), placeholder()
    return Runner(seal([x, y], [elementwise(name, x, y)])[0], [False] * 2)(len(a), [a, b])[0]


EDGES = [0.0, -0.0, 1.0, -3.0, 5e-324, 3e-310, 1e-200, 1e200, 1.7e308, np.inf, -np.inf, np.nan]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_remainder_is_exact_whatever_the_quotient():
    a, b = RNG.normal(size=(2, 500)) * 10.0 ** RNG.integers(-300, 300, (2, 500))
    a, b = np.r_[a, np.repeat(EDGES, len(EDGES))], np.r_[b, np.tile(EDGES, len(EDGES))]
    np.testing.assert_array_equal(binary("fmod", a, b), np.fmod(a, b))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_strict_hypotenuse_is_rounded_once():
    a, b = (x.ravel() for x in np.meshgrid(*[np.r_[np.arange(40) / 10, EDGES]] * 2))
    exact = list(map(math.hypot, a, b))
    np.testing.assert_array_equal(binary("strict_hypot", a, b), exact)
    np.testing.assert_allclose(binary("hypot", a, b), exact, 3e-16)


def test_a_whole_number_meets_the_edge_of_a_domain():
    rest = lambda p: np.sqrt(1.0 - 0.1 * int(p[0]))  # noqa: E731
    assert compiled(rest, np.array([[10.0]])) == 0


def test_the_digits_of_a_whole_number_are_counted_as_in_python():
    digits = lambda p: int(math.log(int(p[0]) ** int(p[1])) / math.log(int(p[0])))  # noqa: E731
    points = np.array([[base, n] for base in range(2, 12) for n in range(1, 15)], float)
    assert compiled(digits, points).tolist() == [digits(p) for p in points]


def test_a_trial_counts_the_cases_that_python_does():
    def is_short(k):
        return 0.7 - 0.1 * k <= -1e-16 or 2.0 - 0.2 * k < 0

    estimate = fm.simulate(lambda rng: is_short(rng.integers(5, 11)) ^ is_short(7), seed=1)
    exact = np.mean([is_short(k) ^ is_short(7) for k in range(5, 11)])
    assert abs(estimate.value - exact) < 5 * estimate.error


def guarded(p):
    squares = np.sum(((Y - p[0] - p[1] * X) / np.exp(p[2])) ** 2)
    value = -0.5 * squares - math.log(squares) - np.clip(p[0] * p[1] + 1, 0, 2) ** 3
    return value if np.isfinite(value) and np.exp(p[0] * p[1] - 1) > 0 else -np.inf


def test_tests_that_no_last_digit_can_flip_leave_the_arithmetic_quick():
    x = placeholder((3,))
    graph, _ = seal([x], compress_squares([interpret(guarded, Tracer(x)).node]))
    assert not [op for op in operations(graph) if op.startswith("strict")]
    assert cost(graph) < len(X)


@pytest.mark.parametrize("decides", [False, True])
def test_a_gpu_fuses_only_what_decides_nothing(decides):
    graph, data = graph_of(lambda p: np.floor(1 - p[0] * p[1]) if decides else 1 - p[0] * p[1], 2)
    code = ptx.build(graph, (False, *[True] * len(data)), False).objects[0].decode()
    # The driver may fuse a `mul` or an `add` that names no rounding.
    assert ("fma.rn.f64" in code, "mul.rn.f64" in code) == (not decides, decides)
