"""SciPy's adaptive quadrature, compiled."""

import itertools
import math

import numpy as np
import pytest
from interpreting import graph_of, operations
from scipy import integrate, stats
from scipy.integrate import quad
from scipy.interpolate import CubicSpline
from solving import compare, differences

import fermiac as fm
from fermiac.graph.gradient import NotDifferentiableError

INF, PI = np.inf, np.pi

# From Kahaner (1971), each with a parameter that is 1 in his set.
KAHANER = [
    (lambda x, p: np.exp(p * x), 0, 1),
    (lambda x, p: 1.0 if x > 0.3 * p else 0.0, 0, 1),
    (lambda x, p: x ** (p / 2), 0, 1),
    (lambda x, p: 0.92 * np.cosh(p * x) - np.cos(x), -1, 1),
    (lambda x, p: 1 / (x**4 + x**2 + 0.9 * p), -1, 1),
    (lambda x, p: x ** (-p / 2), 0, 1),
    (lambda x, p: 2 / (2 + np.sin(10 * PI * p * x)), 0, 1),
    (lambda x, p: x / (math.exp(p * x) - 1), 0, 1),
    (lambda x, p: np.sin(100 * PI * p * x) / (PI * x), 0.1, 1),
    (lambda x, p: 50**0.5 * np.exp(-50 * PI * p * x * x), 0, 10),
    (lambda x, p: 50 / (PI * (2500 * p * x * x + 1)), 0, 10),
    (lambda x, p: 50 * np.sinc(50 * p * x) ** 2, 0.01, 1),
    (lambda x, p: math.log(p * x), 0, 1),
    (lambda x, p: np.sum(np.cosh([10 * x - 2 * p, 100 * x - 40]) ** np.array([-2, -4])), 0, 1),
]
# From section 4.3 of QUADPACK's book, and its examples.
QUADPACK = [
    (lambda x, p: x ** (-0.9 * p) * np.log(1 / x), 0, 1),
    (lambda x, p: x ** (-0.9 * p), 0, 1),
    (lambda x, p: (1 - x) ** (-0.9 * p), 0, 1),
    (lambda x, p: 4.0 ** (-5 * p) / ((x - PI / 4) ** 2 + 16.0 ** (-5 * p)), 0, 1),
    (lambda x, p: np.cos(2 ** (5 * p) * np.sin(x)), 0, PI),
    (lambda x, p: abs(x - 1 / 3) ** (-p / 2), 0, 1),
    (lambda x, p: (1 - x * x) ** -0.5 / (x + 1 + 2 ** (-3 * p)), -1, 1),
    (lambda x, p: np.log(1 / x) ** (p / 2 - 1), 0, 1),
    (lambda x, p: x * x * np.exp(-(2 ** (-3 * p)) * x), 0, INF),
    (lambda x, p: x ** (p / 2 - 1) / (1 + 10 * x) ** 2, 0, INF),
    (lambda x, p: np.log(x) / (1 + 100 * p * x * x), 0, INF),
    (lambda x, p: x ** (-1.1 * p), INF, 1),
    (lambda x, p: np.exp(-((x - p) ** 2) / p), -INF, INF),
    (lambda x, p: np.exp(p * x), -INF, 1),
]


@pytest.mark.parametrize("f, a, b", KAHANER + QUADPACK)
def test_standard_integrands_take_scipys_steps(f, a, b):
    def value(p):
        return quad(f, a, b, args=(p[0],))[0]

    def steps(p):
        found = quad(f, a, b, args=(p[0],), full_output=True)
        return found[2]["neval"] + found[2]["last"] + len(found) * 1e4

    def precise(p):
        return quad(f, a, b, args=(p[0],), epsabs=1e-12, epsrel=1e-11, limit=500)[0]

    def slopes(_, points):
        return np.full((2, 1), -0.3) if f is KAHANER[1][0] else differences(precise, points)

    compare(value, [1.0, 0.97], rtol=1e-9, slopes=slopes)
    compare(steps, [1.0, 0.97], rtol=2e-3, slopes=None)  # rounding may save one bisection


def test_tolerances_the_limit_and_the_error():
    def both(p):
        loose = quad(lambda x: np.cos(p[0] * x) ** 2, 0, 30, epsabs=1e-2, epsrel=0)
        cut_short = quad(lambda x: np.sin(p[0] / x), 0, 1, limit=7)
        return sum(loose) + sum(cut_short) + quad(lambda x: x ** -p[0], 0, 1, limit=1)[0]

    compare(both, [0.5, 3], slopes=None)


def exactly(gradient):
    return lambda _, points: np.array([gradient(*point) for point in points])


POINTS = [[0.3, 1.5], [0.5, 2.0], [0.6180339, 1.1]]


@pytest.mark.parametrize(
    "integral, gradient",
    [
        (lambda c, b: quad(np.cos, c, b), lambda c, b: [-np.cos(c), np.cos(b)]),
        (lambda c, b: quad(np.cos, b, c), lambda c, b: [np.cos(c), -np.cos(b)]),
        (lambda c, b: quad(math.floor, c, b + 0.05), lambda c, b: [0, b // 1]),
        (lambda c, b: quad(lambda x: b / x**2, c, INF), lambda c, b: [-b / c**2, 1 / c]),
        # Singularities that move with a limit.
        (lambda c, b: quad(lambda x: (b - x) ** -0.5, c, b), lambda c, b: [-1, 1] / np.sqrt(b - c)),
        (
            lambda c, b: quad(lambda x: (b - x) ** 0.5, c, b),
            lambda c, b: [-1, 1] * np.sqrt([b - c]),
        ),
        (lambda c, b: quad(lambda x: np.log(x - c), c, b), lambda c, b: [-1, 1] * np.log([b - c])),
        # Kinks and jumps.
        (lambda c, b: quad(lambda x: abs(x - c), 0, b), lambda c, b: [2 * c - b, b - c]),
        (lambda c, b: quad(lambda x: max(x, c), 0, 1), lambda c, b: [c, 0]),
        (lambda c, b: quad(lambda x: x if x < c else b, 0, 1), lambda c, b: [c - b, 1 - c]),
        (lambda c, b: quad(lambda x: (x > 0.2) * x, 0, b), lambda c, b: [0, b]),
        (
            lambda c, b: quad(lambda x: b * (x * x < c), -1, 2),
            lambda c, b: [b / c**0.5, 2 * c**0.5],
        ),
        (lambda c, b: quad(lambda x: np.exp(-x) * (x > c), 0, INF), lambda c, b: [-np.exp(-c), 0]),
        (lambda c, b: quad(lambda x: np.sqrt(max(c - x, 0)), 0, 1), lambda c, b: [c**0.5, 0]),
        (
            lambda c, b: quad(stats.expon(c).pdf, c, b),
            lambda c, b: [-1, 1] * np.exp([c - b]),
        ),
        # Break points.
        (
            lambda c, b: quad(lambda x: x if x < c else b, 0, 1, points=[c, 7, 0.1]),
            lambda c, b: [c - b, 1 - c],
        ),
        (
            lambda c, b: quad(lambda x: abs(x - c) ** -0.5, 0, b, points=[c]),
            lambda c, b: [c**-0.5 - (b - c) ** -0.5, (b - c) ** -0.5],
        ),
    ],
)
def test_gradients_at_limits_kinks_and_jumps(integral, gradient):
    compare(lambda p: integral(*p)[0], POINTS, rtol=1e-7, slopes=exactly(gradient))


@pytest.mark.skipif(
    np.isnan(quad(lambda _: np.nan, 0, 0, full_output=1)[0]), reason="an old SciPy does"
)
def test_an_empty_range_is_not_evaluated():
    def total(p):
        return sum(quad(lambda x: np.sin(p[0] * x) / x, 0, z)[0] for z in np.arange(12.0))

    compare(total, [0.7])


def test_a_limit_in_the_data_may_be_infinite():
    edges = np.array([-INF, *np.linspace(-2, 2, 11), INF])

    def total(p):
        bins = itertools.pairwise(edges)
        return sum(np.log(quad(stats.norm(*p).pdf, low, high)[0]) for low, high in bins)

    compare(total, [[0.2, 1.3]], rtol=1e-8)


def test_a_jump_that_cannot_be_located_leaves_no_gradient():
    def stairs(p):
        return quad(lambda x: math.floor(p[0] * x), 0, 1)[0]

    compare(stairs, [2.5], slopes=None, rtol=1e-8)
    with pytest.raises(NotDifferentiableError, match="may have jumps"):
        compare(stairs, [2.5])


def test_interpolation_is_known_to_be_continuous():
    knots = np.linspace(0, 3, 100)

    def total(p):
        spline = CubicSpline(knots, np.sin(p[1] * knots))
        line = quad(lambda x: np.interp(p[0] * x, knots, knots**2), 0, p[1], epsabs=1e-5)[0]
        return quad(lambda x: spline(p[0] * x), 0, 2)[0] + line

    def smooth(p):
        return (1 - np.cos(2 * p[0] * p[1])) / (p[0] * p[1]) + p[0] ** 2 * p[1] ** 3 / 3

    compare(total, [[0.7, 1.2]], slopes=lambda _, x: differences(smooth, x), slope_rtol=1e-3)


@pytest.mark.parametrize(
    "weight, wvar",
    [
        ("cos", lambda p: 60 * p),
        ("sin", lambda p: p),
        ("alg", lambda p: (-p, 0.5)),
        ("alg-log", lambda p: (0.3, -p)),
        ("cauchy", lambda p: 2 * p),
        ("cauchy", lambda p: -p),
    ],
)
def test_weights(weight, wvar):
    def value(p):
        return quad(lambda x: np.exp(-p[1] * x), 0, 2, weight=weight, wvar=wvar(p[0]))[0]

    compare(value, [[0.5, 1.2]], rtol=1e-8)


def test_multiple_integrals():
    def double(p):
        def f(y, x, k):
            return np.exp(-k * x * y) * y

        return integrate.dblquad(f, 0, p[0], 0.1, lambda x: p[1] * x, args=(p[1],))[0]

    def triple(p):
        ranges = 0, 1, lambda x: -x, 2, 0, lambda x, y: p[0] * x + 2 * y
        return integrate.tplquad(lambda z, y, x: x * y * y + p[1] * z, *ranges)[0]

    def general(p):
        ranges, options = [lambda y, k: (0, k * y), (0, 1)], [{"points": [0.2]}, {"limit": 20}]
        return integrate.nquad(lambda x, y, k: x * y + k * p[1], ranges, (p[0],), options)[0]

    compare(double, [[0.5, 1.2]])
    compare(general, [[0.5, 1.2]], rtol=1e-8)
    graph_of(triple, 2)


@pytest.mark.parametrize("end, options", [(2, {}), (INF, {"norm": "max"}), (3, {"points": [1]})])
def test_quad_vec(end, options):
    powers = np.arange(6).reshape(2, 3) / 2

    def total(p):
        moments, _ = integrate.quad_vec(
            lambda x: x**powers * np.exp(-p[0] * x), p[1], end, **options
        )
        return np.log(moments).sum()

    compare(total, [[1.5, 0.1]], rtol=1e-8)


def test_fixed_quad():
    def total(p):
        value, _ = integrate.fixed_quad(lambda x, k: np.cos(k * x), 0, p[0], args=(p[1],), n=4)
        return value + integrate.fixed_quad(lambda x: p[:, None] ** x, 0, 1)[0].sum()

    compare(total, [[1.5, 2.1]])


REDSHIFTS = np.random.default_rng(0).uniform(0.01, 1.5, 400)


class Cosmology:
    def __init__(self, matter, w):
        self.matter, self.w = matter, w

    def inverse_e(self, z):
        dark = (1 - self.matter) * (1 + z) ** (3 * (1 + self.w))
        return 1 / math.sqrt(self.matter * (1 + z) ** 3 + dark)

    def distance(self, z):
        return (1 + z) * quad(self.inverse_e, 0, z)[0]


def in_a_loop(p):
    cosmology, distances = Cosmology(*p), np.zeros(len(REDSHIFTS))
    for i, z in enumerate(REDSHIFTS):
        distances[i] = cosmology.distance(z)
    return distances


@pytest.mark.parametrize(
    "distances",
    [
        in_a_loop,
        lambda p: np.array([Cosmology(*p).distance(z) for z in REDSHIFTS]),
        lambda p: np.vectorize(Cosmology(*p).distance)(REDSHIFTS),
        lambda p: np.vectorize(quad)(Cosmology(*p).inverse_e, 0, REDSHIFTS)[0],
    ],
)
def test_distances_to_many_redshifts_are_one_loop(distances):
    graph = compare(lambda p: np.log(distances(p)).sum(), [[0.3, -1.1]])
    assert operations(graph).count("call") <= 2


def test_integrals_of_data_alone_are_done_while_tracing():
    def logp(p):
        if p[0] < 0:
            return -np.inf
        area = integrate.dblquad(lambda y, x: math.exp(-x * y), 0, 9, 0, lambda x: x)[0]
        return p[0] * (area + np.sum([Cosmology(0.3, -1).distance(z) for z in REDSHIFTS]))

    assert not {"call", "scan", "while"} & set(operations(compare(logp, [2.0])))


def test_a_truth_value_in_a_closure_is_not_data():
    def logp(p):
        is_steep = p[0] > 1
        return p[0] * quad(lambda x: x * x if is_steep else x, 0, 1)[0]

    compare(logp, [0.5, 2.0])


def test_an_integrands_exception_is_heard_where_there_is_mass():
    def logp(x):
        return -x * x / 2 + quad(lambda t: [1.0, 2.0][int(abs(x))] * t, 0, 1)[0]

    with pytest.raises(IndexError):
        fm.sample(logp, 0.1, seed=1)


def test_a_fit_with_a_singular_normalising_constant():
    x = np.random.default_rng(0).gamma(0.4, size=300)

    def logp(k):
        constant = quad(lambda t: t ** (k - 1) * np.exp(-t), 0, np.inf)[0]
        return np.sum((k - 1) * np.log(x)) - len(x) * np.log(constant)

    draws = fm.sample(logp, {"k": fm.interval(0.05, 5)}, seed=1)
    assert draws.compile_note == "" and abs(draws["k"].mean() - 0.4) < 3 * draws["k"].std() < 0.1


def test_a_search_finds_no_mode_where_an_integral_fails():
    x = np.random.default_rng(0).gamma(2.5, 1.3, 60)

    def logp(a, b):
        total = quad(lambda x: x ** (a - 1) * np.exp(-b * x), 0, INF)[0]
        return np.sum((a - 1) * np.log(x) - b * x) - len(x) * np.log(total)

    found = fm.mode(logp, {"a": fm.positive(), "b": fm.positive()})
    shape, _, scale = stats.gamma.fit(x, floc=0)
    np.testing.assert_allclose([found["a"], found["b"]], [shape, 1 / scale], rtol=1e-4)
