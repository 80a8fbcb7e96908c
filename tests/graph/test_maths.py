"""Every transcendental function, compiled: against mpmath, at the edges, and differentiated."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pytest
from old_scipy import allowing_old_faults
from scipy import special

from fermiac.backends.evaluator import evaluate
from fermiac.backends.runner import Runner
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import ELEMENTWISE, elementwise, placeholder
from fermiac.graph.program import seal
from fermiac.tracing.tracer import Tracer, traced

EPS, TINY = np.finfo(float).eps, np.finfo(float).tiny
EDGES = [0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 3.0, 0.5, -0.5, -1.5, np.inf, -np.inf, np.nan]
EXTREMES = [5e-324, -5e-324, 1e-310, 1e-200, 1e200, 1.7e308, -1.7e308, 709.7, 710.3, -745.0, -800.5]

# SciPy overflows early or loses the phase in these, and has no one rule for infinity in the next.
NO_EXTREMES = ("gammaln", "erfcinv", "expi", "j0", "j1")
FINITE_ONLY = ("boxcox", "boxcox1p", "beta", "betaln", "poch", "binom", "zeta", "voigt_profile")
FINITE_ONLY += ("kv", "kve", "iv", "ive")


def even(low, high):
    return lambda rng, n: rng.uniform(low, high, n)


def decades(low, high, sign=1, origin=0.0):
    return lambda rng, n: origin + (sign or rng.choice([-1, 1], n)) * 10 ** even(low, high)(rng, n)


def whole(low, high):
    return lambda rng, n: rng.integers(low, high, n).astype(float)


def near_gamma_mean(low, high):
    def draw(rng, n):
        a = decades(low, high)(rng, n)
        return a, a * np.exp(rng.normal(0, 4, n) / np.sqrt(1 + a))

    return draw


def near_beta_mean(a_decades, b_decades):
    def draw(rng, n):
        a, b = decades(*a_decades)(rng, n), decades(*b_decades)(rng, n)
        spread = np.sqrt(1 / (1 + a) + 1 / (1 + b))
        return a, b, special.expit(np.log(a / b) + rng.normal(0, 4, n) * spread)

    return draw


def each(*regions):
    return lambda rng, n: [region(rng, n) for region in regions]


class Row(NamedTuple):
    exact: Callable
    bound: float
    """The greatest relative error, in units of 2⁻⁵², which is one or two in the last place."""
    regions: list
    """The first is an ordinary one, where derivatives are checked too."""
    floor: float = TINY
    """Smaller results are held to the absolute error of this size."""


def inverse(log_tail, start):
    return lambda y: mp.findroot(lambda x: log_tail(x) - y, (start(y), start(y) * 1.001))


def ndtri_exp(y):
    if y > -mp.ln2:
        return -ndtri_exp(mp.log(-mp.expm1(y)))
    return inverse(lambda x: mp.log(mp.ncdf(x)), lambda y: special.ndtri_exp(float(y)))(y)


def beta_area(a, b, x):
    """A series of positive terms on the near side of the mean, and the complement beyond it."""
    if x > (a + 1) / (a + b + 2):
        return 1 - beta_area(b, a, 1 - x)
    terms = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return x**a * (1 - x) ** b / (a * mp.beta(a, b)) * terms


def gamma_below(a, x):
    if x > a + 1:
        return 1 - gamma_above(a, x)
    return x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def gamma_above(a, x):
    return mp.gammainc(a, x, regularized=True) if x > a + 1 else 1 - gamma_below(a, x)


def stdtr(df, t):
    tail = beta_area(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def voigt(x, sigma, gamma):
    z = mp.mpc(x, gamma) / (sigma * mp.sqrt(2))
    return (mp.exp(-z * z) * mp.erfc(-1j * z)).real / (sigma * mp.sqrt(2 * mp.pi))


def boxcox(x, power):
    return mp.expm1(power * mp.log(x)) / power


def erfcinv(y):
    return -ndtri_exp(mp.log(y / 2)) / mp.sqrt(2)


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


SMALL, ANY, POSITIVE = decades(-320, 0, 0), decades(-320, 308, 0), decades(-320, 308)
AROUND_1, BELOW_1 = decades(-16, -1, 0, 1.0), decades(-16, -1, -1, 1.0)
USUAL, SIZES, UNIT = even(-4, 4), even(0.05, 12), even(0.01, 0.99)
GROWING = [USUAL, SMALL, even(-712, 712)]
LOGS = [SIZES, POSITIVE, AROUND_1]
ANGLES = [USUAL, ANY, decades(0, 12, 0), lambda rng, n: whole(1, 10**9)(rng, n) * (np.pi / 2)]
SINES = [even(-1, 1), SMALL, BELOW_1]
SHAPES = [each(SIZES, SIZES), each(decades(-12, 0), decades(-20, 2)), near_gamma_mean(-1, 4)]
BETAS = [
    each(SIZES, SIZES, UNIT),
    each(decades(-1, 1), decades(-1, 1), decades(-20, 0)),
    near_beta_mean((0, 3), (0, 3)),
    near_beta_mean((0, 1), (4, 12)),
]
PAIRS = [each(SIZES, SIZES), each(decades(-3, 1), decades(1, 12))]
BESSELS = [each(USUAL, SIZES), each(UNIT, decades(-40, 0)), each(even(0, 60), decades(0, 2.8))]
FAR_BESSEL = each(SIZES, decades(2, 15))
TABLE = {
    "exp": Row(mp.exp, 1, [USUAL, SMALL, even(-750, 712)]),
    "exp2": Row(lambda x: 2**x, 1, [USUAL, SMALL, even(-1080, 1030)]),
    "expm1": Row(mp.expm1, 2, GROWING),
    "log": Row(mp.log, 1, LOGS),
    "log2": Row(lambda x: mp.log(x, 2), 1.5, LOGS),
    "log10": Row(mp.log10, 0.6, LOGS),
    "log1p": Row(mp.log1p, 1.5, [even(-0.99, 4), SMALL, POSITIVE, decades(-15, -1, 1, -1.0)]),
    "power": Row(mp.power, 2, [
        each(SIZES, USUAL), each(POSITIVE, even(-1.1, 1.1)), each(even(0.5, 2), even(-300, 300)),
        each(even(-9, 0), whole(-40, 40)),
    ]),
    "cbrt": Row(lambda x: mp.sign(x) * mp.cbrt(abs(x)), 0.6, [USUAL, ANY]),
    "sin": Row(mp.sin, 1.5, ANGLES),
    "cos": Row(mp.cos, 1.5, ANGLES),
    "tan": Row(mp.tan, 3, ANGLES),
    "sinpi": Row(mp.sinpi, 1.5, [USUAL, ANY, AROUND_1]),
    "cospi": Row(mp.cospi, 1.5, [USUAL, ANY, AROUND_1]),
    "arcsin": Row(mp.asin, 2, SINES),
    "arccos": Row(mp.acos, 2, SINES),
    "arctan": Row(mp.atan, 2, [USUAL, ANY]),
    "arctan2": Row(mp.atan2, 2, [each(USUAL, USUAL), each(ANY, ANY)]),
    "sinh": Row(mp.sinh, 2, GROWING),
    "cosh": Row(mp.cosh, 2, GROWING),
    "tanh": Row(mp.tanh, 2, GROWING),
    "arcsinh": Row(mp.asinh, 2, [USUAL, ANY]),
    "arccosh": Row(mp.acosh, 2, [even(1.01, 9), decades(-15, 308, 1, 1.0)]),
    "arctanh": Row(mp.atanh, 2, SINES),
    "logaddexp": Row(
        lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), 2,
        [each(USUAL, USUAL), each(even(-900, 900), even(-900, 900))], floor=1,
    ),
    "softplus": Row(lambda x: mp.log1p(mp.exp(x)), 2, GROWING),
    "expit": Row(mp.sigmoid, 2, GROWING),
    "log_expit": Row(lambda x: -mp.log1p(mp.exp(-x)), 2, GROWING),
    "logit": Row(lambda p: mp.log(p / (1 - p)), 2, [UNIT, decades(-320, 0), BELOW_1]),
    "exprel": Row(lambda x: mp.expm1(x) / x, 2, [USUAL, SMALL, even(-700, 700)]),
    "xlogy": Row(lambda x, y: x * mp.log(y), 2, [each(USUAL, SIZES)]),
    "xlog1py": Row(lambda x, y: x * mp.log1p(y), 2, [each(USUAL, SIZES)]),
    "entr": Row(lambda x: -x * mp.log(x), 2, LOGS),
    "rel_entr": Row(lambda x, y: x * mp.log(x / y), 2, [*PAIRS, each(POSITIVE, POSITIVE)]),
    "boxcox": Row(boxcox, 12, [each(SIZES, USUAL), each(SIZES, SMALL)]),
    "boxcox1p": Row(lambda x, p: boxcox(1 + x, p), 12, [each(SIZES, USUAL)]),
    "gammaln": Row(mp.loggamma, 5, [*LOGS, decades(-15, -1, 0, 2.0)]),
    "gamma": Row(mp.gamma, 12, [even(-9, 9), SMALL, even(-169, 173), whole(1, 170)]),
    "psi": Row(mp.digamma, 5, [*LOGS, decades(-15, -1, 0, 1.4616321449683622)]),
    "betaln": Row(lambda a, b: mp.log(mp.beta(a, b)), 100, [*PAIRS, each(*[decades(0, 9)] * 2)], 4),
    "beta": Row(mp.beta, 500, [*PAIRS, each(USUAL, USUAL)]),
    "poch": Row(mp.rf, 500, [each(SIZES, USUAL), each(decades(1, 12), USUAL)]),
    "binom": Row(mp.binomial, 1000, [each(SIZES, USUAL), each(whole(0, 900), whole(0, 60))]),
    "zeta": Row(mp.zeta, 20, [each(even(1.1, 9), SIZES), each(even(1, 30), decades(-2, 1))]),
    "erf": Row(mp.erf, 2, [USUAL, SMALL, even(-7, 7)]),
    "erfc": Row(mp.erfc, 4, [USUAL, SMALL, even(-7, 28)]),
    "erfcx": Row(lambda x: mp.erfc(x) * mp.exp(x * x), 4, [USUAL, even(-27, 30), decades(0, 12)]),
    "ndtr": Row(mp.ncdf, 4, [USUAL, even(-39, 9)]),
    "log_ndtr": Row(log_ndtr, 4, [USUAL, even(-39, 39), decades(0, 12, -1)]),
    "erfinv": Row(mp.erfinv, 5, SINES),
    "erfcinv": Row(erfcinv, 5, [even(0, 2), decades(-320, 0)]),
    "ndtri": Row(lambda p: ndtri_exp(mp.log(p)), 5, [UNIT, decades(-320, 0), BELOW_1]),
    "ndtri_exp": Row(ndtri_exp, 5, [even(-9, 0), decades(-20, 6, -1)]),
    "gammainc": Row(gamma_below, 500, SHAPES),
    "gammaincc": Row(gamma_above, 500, SHAPES),
    "betainc": Row(beta_area, 1000, BETAS),
    "betaincc": Row(lambda a, b, x: beta_area(b, a, 1 - x), 1000, BETAS),
    "stdtr": Row(stdtr, 1000, [each(SIZES, USUAL), each(decades(-1, 1), decades(-9, 9, 0))]),
    "exp1": Row(mp.e1, 12, [SIZES, decades(-320, 3)]),
    "expi": Row(mp.ei, 12, [SIZES, even(-720, 720), even(1, 60)], floor=1),
    "i0": Row(lambda x: mp.besseli(0, x), 6, [even(-20, 20), SMALL, even(-700, 700)]),
    "i1": Row(lambda x: mp.besseli(1, x), 6, [even(-20, 20), SMALL, even(-700, 700)]),
    "i0e": Row(lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), 6, [even(-20, 20), decades(-9, 9, 0)]),
    "i1e": Row(lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), 6, [even(-20, 20), decades(-9, 9, 0)]),
    "kv": Row(mp.besselk, 300, BESSELS),
    "kve": Row(lambda v, x: mp.besselk(v, x) * mp.exp(x), 300, [*BESSELS, FAR_BESSEL]),
    "iv": Row(mp.besseli, 300, BESSELS),
    "ive": Row(lambda v, x: mp.besseli(v, x) * mp.exp(-x), 300, [*BESSELS, FAR_BESSEL]),
    "j0": Row(mp.j0, 8, [even(-9, 9), decades(-9, 12, 0)], floor=1),
    "j1": Row(mp.j1, 8, [even(-9, 9), decades(-9, 12, 0)], floor=1),
    "voigt_profile": Row(voigt, 100, [
        each(USUAL, SIZES, UNIT), each(even(-9, 9), even(1, 2), decades(-12, 2)),
        each(decades(0, 6), UNIT, decades(-3, 6)),
    ]),
}  # fmt: skip


def numpy_ufunc(name):
    return found if isinstance(found := getattr(np, name, None), np.ufunc) else None


def reference(name):
    return numpy_ufunc(name) or getattr(special, name, None) or ELEMENTWISE[name].value


@functools.cache
def kernel(name, arity):
    """Gives the value and each partial, for a row of arguments in each lane."""
    inputs = [placeholder() for _ in range(arity)]
    if name in ("sinpi", "cospi"):
        result = elementwise(name, *inputs)
    else:
        result = traced(reference(name), *map(Tracer, inputs)).node
    graph, _ = seal(inputs, [result])
    values, partials = value_and_gradient(graph, inputs, range(arity))
    return Runner(seal(inputs, values + partials)[0], [False] * arity)


def compiled(name, args):
    return kernel(name, len(args))(len(args[0]), args)


def drawn(region, count, seed=0):
    return np.atleast_2d(region(np.random.default_rng(seed), count))


def errors(got, function, args, floor, digits=40):
    with mp.workdps(digits):
        exact = [function(*map(mp.mpf, point)) for point in args.T]
        return np.array([
            0.0 if y == float(x) else float(abs(y - x) / max(abs(x), floor))
            for y, x in zip(got, exact, strict=True)
        ])  # fmt: skip


def partial(name, i, step):
    exact = TABLE[name].exact
    return lambda *at: mp.diff(lambda x: exact(*at[:i], x, *at[i + 1 :]), at[i], h=mp.mpf(step))


@pytest.mark.parametrize("name", TABLE)
def test_values_are_within_their_bounds(name):
    row = TABLE[name]
    for seed, region in enumerate(row.regions):
        args = drawn(region, 200 if row.bound < 5 else 60, seed)
        error = errors(compiled(name, args)[0], row.exact, args, row.floor) / EPS
        assert error.max() <= row.bound, args[:, error.argmax()]


@pytest.mark.parametrize("name", TABLE)
def test_partials_match_mpmath(name):
    row = TABLE[name]
    args = drawn(row.regions[0], 12)
    on_numpy = evaluate(kernel(name, len(args)).graph, list(args))[1:]
    for i, results in enumerate(zip(compiled(name, args)[1:], on_numpy, strict=True)):
        for got in results:
            assert errors(got, partial(name, i, 1e-13), args, 1e-6).max() < 1e-7, i


@pytest.mark.parametrize("name", allowing_old_faults(TABLE))
def test_edges_match_numpy_and_scipy(name):
    arity = len(drawn(TABLE[name].regions[0], 1))
    points = (
        EDGES + EXTREMES if numpy_ufunc(name) or (arity == 1 and name not in NO_EXTREMES) else EDGES
    )
    points = [x for x in points if np.isfinite(x) or name not in FINITE_ONLY]
    args = np.array(list(itertools.product(points, repeat=arity))).T
    got = compiled(name, args)[0]
    with np.errstate(all="ignore"):
        expected = reference(name)(*args)
    agree = np.isclose(got, expected, rtol=1e-12, atol=1e-320, equal_nan=True)
    if name in ("beta", "iv", "ive"):  # SciPy gives a pole either sign, or NaN
        agree |= np.isinf(got) & ~np.isfinite(expected)
    if numpy_ufunc(name):
        agree &= (expected != 0) | (np.signbit(got) == np.signbit(expected))
    assert agree.all(), np.array([*args, got, expected]).T[~agree]


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "betainc", "betaincc", "stdtr"])
def test_partials_keep_their_digits_in_the_tails(name):
    args = {
        2: [(50.0, 1.0), (0.5, 300.0), (1e-6, 0.2), (3000.0, 2400.0), (3000.0, 3001.0)],
        3: [(2.0, 300.0, 0.7), (40.0, 0.5, 1e-4), (90.0, 70.0, 0.56), (3.0, 1e9, 1e-9)],
    }[3 if "beta" in name else 2]
    args = np.array([(3.0, -1e4), (90.0, -20.0), (4.0, 0.0)] if name == "stdtr" else args).T
    for i, got in enumerate(compiled(name, args)[1:]):
        # The complement of a far tail has many nines.
        assert errors(got, partial(name, i, 1e-30), args, 1e-160, digits=200).max() < 1e-7, i


@pytest.mark.parametrize("shape", [1e6, 9e9, 2e10, 1e13, 1e30, 1e300])
def test_huge_shapes_approach_the_edgeworth_series(shape):
    z = np.array([-3.0, -0.5, 0.0, 0.01, 2.0])

    def edgeworth(z, skewness):
        return special.ndtr(z) - skewness / 6 * (z * z - 1) * np.exp(-z * z / 2) / np.sqrt(
            2 * np.pi
        )

    a, bound = np.full(5, shape), 1 / shape + 1e-13
    x = a + z * np.sqrt(a)
    expected = edgeworth((x - a) / np.sqrt(a), 2 / np.sqrt(a))
    assert abs(compiled("gammainc", [a, x])[0] - expected).max() < bound
    assert abs(compiled("gammaincc", [a, x])[0] - (1 - expected)).max() < bound
    a = 2.0 ** np.ceil(np.log2(a))  # so that the mean is exact
    sd = np.sqrt(3 / 64 / a)
    x = 0.25 + z * sd
    expected = edgeworth((x - 0.25) / sd, 2 / np.sqrt(3 * a))
    assert abs(compiled("betainc", [a, 3 * a, x])[0] - expected).max() < bound
    assert abs(compiled("stdtr", [a, z])[0] - special.ndtr(z)).max() < bound


def test_a_beta_tail_keeps_its_digits_for_a_tiny_shape():
    args = drawn(each(decades(-20, -1), decades(-20, 3), decades(-9, 0)), 200)
    for name in ("betainc", "betaincc"):
        assert errors(compiled(name, args)[0], TABLE[name].exact, args, TINY, 80).max() < 2e-11


def test_results_that_are_whole_numbers_are_exact():
    n = np.arange(23.0)
    assert (compiled("log10", [10**n])[0] == n).all()
    assert (compiled("log2", [2**n])[0] == n).all()
    assert (compiled("cbrt", [n**3])[0] == n).all()
    assert (compiled("power", [n, n * 0 + 2])[0] == n * n).all()
    assert compiled("gamma", [n + 1])[0].tolist() == [math.factorial(int(k)) for k in n]
    assert compiled("binom", [n * 0 + 30, n])[0].tolist() == [math.comb(30, int(k)) for k in n]


def value_and_slope(function, x):
    given = placeholder()
    graph, _ = seal([given], [function(given)])
    values, slopes = value_and_gradient(graph, [given], [0])
    return Runner(seal([given], values + slopes)[0], [False])(len(x), [x])


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 7, 16, -1, -2, 0.5, -0.5, 1.5, -1.5, 2.5, 40])
def test_constant_exponents(exponent):
    x = np.array([0.0, 0.3, 1.0, 7.5, -2.0])
    value, slope = value_and_slope(lambda x: elementwise("power", x, exponent), x)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(value, x ** float(exponent), rtol=4e-15)
        expected = exponent * x ** (exponent - 1.0) if exponent else 0 * x
    exists = np.isfinite(expected)
    np.testing.assert_allclose(slope[exists], expected[exists], rtol=4e-15)


@pytest.mark.parametrize("base", [0.0, 1e-300, 0.7, 1.0, 10.0])
def test_constant_bases(base):
    y = np.array([0.5, 1.0, 300.7, np.inf, 0.0, -0.9, -np.inf, np.nan])
    value, slope = value_and_slope(lambda y: elementwise("power", base, y), y)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(value, base**y, rtol=8 * EPS)
    np.testing.assert_allclose(slope[:3], special.xlogy(base ** y[:3], base), rtol=8 * EPS)


def test_softplus_and_its_derivative_share_one_exponential():
    x = placeholder()
    graph, _ = seal([x], [elementwise("logaddexp", 0.0, x)])
    values, slopes = value_and_gradient(graph, [x], [0])
    operations = [step.op for step in seal([x], values + slopes)[0].steps]
    assert sorted(set(operations) - {"literal"}) == [
        "_decay",
        "_expit_given",
        "_ramp_given",
        "_small_log1p",
        "add",
    ]
    assert operations.count("_decay") == 1
