"""Orthogonal polynomials and the rarer special functions, against SciPy's and mpmath's."""

import itertools
import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy import inf, nan
from scipy import special, stats

import fermiac as fm
from fermiac.backends.placement import Program
from fermiac.backends.runner import Runner
from fermiac.graph.nodes import const, placeholder
from fermiac.graph.program import seal
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of, raise_hook, traced


def compiled(function, *args):
    """The values on each row of the arguments, and whether Python would be asked instead."""
    inputs, reports = [placeholder((), x.dtype.name) for x in args], [const(False)]
    token = raise_hook.set(lambda condition, _: reports.append(reports[-1] | condition))
    try:
        value = node_of(function(*map(Tracer, inputs)))
    finally:
        raise_hook.reset(token)
    graph, data = seal(inputs, [value, reports[-1]])
    return Runner(graph, [False] * len(args) + [True] * len(data))(len(args[0]), [*args, *data])


def grid(*axes):
    return [np.array(column) for column in zip(*itertools.product(*axes), strict=True)]


def assert_close(got, expected, args, asked, **tolerances):
    agree = np.isclose(got, expected, equal_nan=True, **{"atol": 1e-300, **tolerances}) | asked
    assert agree.all(), np.array([*args, got, expected]).T[~agree][:10]


SIZES = [*np.geomspace(1e-12, 1e12, 49), *np.linspace(0.05, 30, 150), 0.0, 1.0, 1e-200, 1e200, inf]
REALS = [*SIZES, *(-x for x in SIZES if x), nan]
LEVELS = [0, 1e-290, 1e-40, 1e-9, 0.01, 0.3, 0.5, 0.51, 0.9, 1 - 1e-12, 1, nan]
SHAPES = [-1, *np.geomspace(1e-8, 1e5, 40), nan]
CASES = {
    **dict.fromkeys(["ellipk", "ellipkm1", "ellipe"], ([*REALS, 1 - 1e-15],)),
    **dict.fromkeys(["dawsn", "erfi"], (REALS,)),
    **dict.fromkeys(["gammaincinv", "gammainccinv"], (SHAPES, LEVELS)),
    "expn": ([0, 1, 2, 3, 7, 19, 20, 45], REALS),
    "spherical_jn": ([0, 1, 2, 3, 10, 29, 300], [*(x for x in REALS if abs(x) != 1e-200), 299.5]),
}


@pytest.mark.parametrize("name", CASES)
def test_values_match_scipy(name):
    function, args = getattr(special, name), grid(*CASES[name])
    got, asked = compiled(lambda *x: traced(function, *x), *args)
    assert not asked.any()
    assert_close(got, function(*args), args, asked, rtol=5e-12, atol=1e-280)


@pytest.mark.parametrize("part", [0, 1])
@pytest.mark.parametrize("function", [special.sici, special.fresnel])
def test_pairs_of_integrals_match_scipy(function, part):
    x = np.array([x for x in REALS if not 100 < abs(x) < inf])
    got, asked = compiled(lambda x: function(x)[part], x)
    assert_close(got, function(x)[part], [x], asked, rtol=1e-13)


PARAMETERS = [-1.5, -1.0, -0.7, -0.5, -0.2, 0.0, 0.5, 3.0, nan]
POLYNOMIALS = {
    **dict.fromkeys(["legendre", "chebyt", "chebyu", "hermite", "hermitenorm", "laguerre"], 0),
    "genlaguerre": 1,
    "gegenbauer": 1,
    "jacobi": 2,
}


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_polynomials_match_scipy(name):
    function = getattr(special, f"eval_{name}")
    args = grid(*[PARAMETERS] * POLYNOMIALS[name], [-inf, -1, -0.37, 0.11, 0.93, 1, 7.7, inf, nan])
    for degrees in (np.array([0]), np.array([1, 2, 5, 30])):
        got, asked = compiled(lambda *x, n=degrees: function(n, *x), *args)
        assert not asked[np.isfinite(sum(args)) & np.all(np.array(args[:-1]) > 0, axis=0)].any()
        for column, n in zip(got.T, degrees, strict=True):
            assert_close(column, function(n, *args), args, asked, rtol=1e-11, atol=1e-13)


def test_hyp2f1_matches_mpmath_or_asks_python():
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(-1, 1, (3, 600)) * rng.choice([2, 6, 30], 600)
    a, b, c = (np.where(np.arange(600) % 2, x, np.round(2 * x) / 2) for x in (a, b, c))
    x = -np.expm1(rng.uniform(-1, 1, 600) * rng.choice([0.5, 3, 20], 600))
    got, asked = compiled(special.hyp2f1, a, b, c, x)
    args = [column[~asked] for column in (a, b, c, x)]
    with mpmath.workdps(30):
        expected = [float(mpmath.hyp2f1(*point)) for point in zip(*args, strict=True)]
    assert asked.mean() < 0.25
    assert_close(got[~asked], expected, args, False, rtol=2e-11)


def test_hyp2f1_covers_the_usual_parameters():
    halves = [1 / 3, 0.5, 1.0, 2.0, 2.5]
    args = grid(halves, halves, [4 / 3, 1.5, 3.0, 7.0], [-1e3, -40, -1, -1e-9, 0, 0.6, 0.999, nan])
    got, asked = compiled(special.hyp2f1, *args)
    assert asked.mean() < 0.005  # where it changes sign
    assert_close(got, special.hyp2f1(*args), args, asked, rtol=1e-11)


def test_hyp2f1_from_1_on():
    some = [-2.0, -1.3, 0.0, 0.5, 1.0, 2.0, 3.5, 8.0]
    args = a, b, c, _ = grid(some, some, some, [1.0, 1.5, 40.0, inf])
    got, asked = compiled(special.hyp2f1, *args)
    assert not asked[(a > 0) & (b > 0) & (c > a + b)].any()
    assert_close(got, special.hyp2f1(*args), args, asked, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (special.hyp2f1, (-1.0, 0.5, 2.0, 1.5)),
        (special.hyp2f1, (1.0, 0.5, -2.0, 0.5)),
        (special.gammaincinv, (2.0, 1e-310)),
        (special.gammaincinv, (1e-3, -0.1)),
        (special.expn, (-1, 0.5)),
    ],
)
def test_python_is_asked_outside_the_range(function, point):
    assert compiled(function, *(np.array([x]) for x in point))[1].all()


@pytest.mark.parametrize(
    ("function", "n"),
    [(special.eval_legendre, 2.5), (special.eval_hermite, 2.0), (special.spherical_jn, 0.5)],
)
def test_other_degrees_are_refused(function, n):
    with pytest.raises(UntraceableError):
        traced(function, n, Tracer(placeholder()))


T = np.linspace(0.0, 6, 7)
DENSITIES = {
    "elliptic": lambda p: (
        special.ellipk(p[0] * T / 8) + special.ellipe(-p[1] * T) * special.ellipkm1(p[1])
    ),
    "spherical": lambda p: (
        special.spherical_jn(np.arange(4)[:, None], p[0] * T)
        + special.spherical_jn(2, p[1] * T, derivative=True)
    ),
    "polynomials": lambda p: (
        special.eval_jacobi(3, p[0], p[1], T / 6)
        + sum(special.eval_legendre(n, p[0] * T / 9) for n in range(4))
        + special.eval_genlaguerre(2, p[1], T[p[0] * T < 3]).sum()
    ),
    "objects": lambda p: (
        special.legendre(3)(p[0]) + special.hermite(4, monic=True)(p[1]) + special.chebyu(2)(p[0])
    ),
    "sersic": lambda p: special.gammaincinv(2 * p[0], 0.5) * special.gammainccinv(3, p[1] / 2),
    "quantiles": lambda p: stats.gamma.ppf(p[0] / 2, p[1]) + stats.chi2(3 * p[0]).isf(0.05),
    "hyp2f1": lambda p: special.hyp2f1(3 - p[0], 3 - p[0], 3 + p[1], 0.7 - p[1] * T**3),
    "hyp2f1 to its edge": lambda p: (
        special.hyp2f1(p[0], 0.5, 1 + p[1], T / 6).sum()
        + special.hyp2f1(1, 0.5, 2, (p[1] * T)[p[1] * T < 1]).sum()
    ),
    "integrals": lambda p: (
        np.multiply(*special.sici(p[0] * (T + 1)))
        + np.subtract(*special.fresnel(p[1] * T))
        + special.expn(2, p[0] * T)
        + special.dawsn(p[1] * T) * special.erfi(p[0])
    ),
}


@pytest.mark.parametrize("terms", DENSITIES.values(), ids=DENSITIES)
def test_densities_compile_with_their_gradients(terms):
    def logp(p):
        return np.sum(terms(p))

    target = Target(logp, Space({"p": fm.real(2)}), Calling())
    points = np.array([[1.1, 0.9], [0.8, 1.2]])
    values, gradients = target.values_and_gradients(None, points)
    assert target.compiled
    np.testing.assert_allclose(values, [logp(p) for p in points], rtol=1e-12)
    slopes = [[(logp(p + h) - logp(p - h)) / 2e-6 for h in 1e-6 * np.eye(2)] for p in points]
    np.testing.assert_allclose(gradients, slopes, rtol=1e-6)


def test_a_worker_that_has_traced_nothing_knows_the_routines():
    x = placeholder()
    graph, _ = seal([x], [node_of(special.ellipe(Tracer(x)))])
    code = """if True:
        import pickle, sys, numpy as np, fermiac
        assert "fermiac.graph.maths.rare" not in sys.modules
        from fermiac.backends.cluster import _run_block
        print(_run_block([pickle.load(sys.stdin.buffer)], (1, [np.array([0.5])]))[0][0][0])
    """
    program = pickle.dumps(Program(graph, (False,), 2, (), None))
    done = subprocess.run([sys.executable, "-c", code], input=program, capture_output=True)
    assert float(done.stdout) == pytest.approx(special.ellipe(0.5)), done.stderr
