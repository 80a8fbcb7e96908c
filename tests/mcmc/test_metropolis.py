import numpy as np
import pytest
from agreement import assert_mean
from invariance import assert_invariant, assert_not_invariant
from scipy import stats

import fermiac as fm

PLANE = {"x": fm.real(), "y": fm.real()}
both_ways = pytest.mark.parametrize("compile", [True, False])


def multiplicative(rng, x):
    return (y := x * rng.lognormal(0, 0.5)), np.log(y / x)


def stretch_and_shift(rng, s, x, y):
    t, shift = s * rng.lognormal(0, 0.7), rng.normal()
    return {"s": t, "x": x + shift, "y": y + shift + rng.normal(0, 0.3)}, np.log(t / s)


@pytest.mark.parametrize(
    "proposal",
    [
        stretch_and_shift,
        lambda rng, s: ({"s": s + rng.normal(0, 2)}, 0),
        {"s": stats.expon(0, 2), "x": stats.t(3, 0, 1.5), "y": stats.t(3, 0.8, 1.5)},
        stats.multivariate_t([2, 0, 0.8], [[2, 0, 0], [0, 4, 4], [0, 4, 4.5]], df=5),
    ],
    ids=["own", "often outside", "by name", "joint"],
)
def test_proposal_keeps_the_target(proposal):
    assert_invariant(fm.Metropolis(proposal), count=100_000, steps=8)


def test_proposal_keeps_the_target_when_uncompiled():
    assert_invariant(fm.Metropolis(stretch_and_shift), count=4000, compile=False)


def test_a_forgotten_hastings_term_fails():
    assert_not_invariant(fm.Metropolis(lambda rng, s: ({"s": s * rng.lognormal(0, 0.7)}, 0)))


@both_ways
@pytest.mark.parametrize("params", [1.0, {"x": fm.positive()}], ids=["x0", "positive"])
def test_gamma_with_a_multiplicative_proposal(params, compile):
    method = fm.Metropolis(proposal=multiplicative)
    draws = fm.sample(
        lambda x: np.log(x) - x, params, method=method, ess=500, seed=1, compile=compile
    )
    assert draws.compiled is compile
    assert_mean(draws["x"], 2)


@pytest.mark.parametrize("scale", [None, 1.0])
def test_bivariate_normal(scale):
    method = fm.Metropolis(scale=scale)
    draws = fm.sample(lambda x, y: -(x * x - x * y + y * y) / 1.5, PLANE, method=method, seed=1)
    x, y = draws["x"], draws["y"]
    assert_mean(np.stack([x * x, y * y, x * y], axis=2), [1, 1, 0.5])


def test_ripple_with_a_uniform_proposal():
    params = dict.fromkeys("xy", fm.interval(-1.9, 1.9))
    method = fm.Metropolis(stats.uniform(-1.9, 3.8))
    draws = fm.sample(
        lambda x, y: np.log(np.sin(x * x + y * y) + 1), params, method=method, ess=8000, seed=1
    )
    assert_mean(draws["x"] ** 2, 0.924384)


@pytest.mark.parametrize(
    "method",
    [
        fm.Metropolis(lambda rng, n: (n + rng.choice([-1, 1]), 0)),
        fm.Metropolis(stats.geom(0.25, loc=-1)),
        fm.Metropolis(scale=3),
        fm.Metropolis(),
    ],
    ids=["own", "independent", "rounded", "default"],
)
def test_an_integer(method):
    params = {"n": fm.integer(0, np.inf)}
    n = fm.sample(lambda n: stats.poisson.logpmf(n, 2), params, method=method, seed=1)["n"]
    assert n.dtype.kind == "i"
    assert_mean(np.stack([n, n == 0], axis=2), [2, np.exp(-2)])


def nearby_dirichlet(rng, w):
    v = rng.dirichlet(1 + 15 * w)
    return v, stats.dirichlet.logpdf(w, 1 + 15 * v) - stats.dirichlet.logpdf(v, 1 + 15 * w)


@pytest.mark.parametrize("proposal", [stats.dirichlet([1, 1, 2]), nearby_dirichlet])
def test_a_simplex(proposal):
    powers, method = np.array([1, 2, 4]), fm.Metropolis(proposal)
    draws = fm.sample(lambda w: powers @ np.log(w), {"w": fm.simplex(3)}, method=method, seed=1)
    assert_mean(draws["w"], [0.2, 0.3, 0.5])


@both_ways
@pytest.mark.parametrize("proposal", [stats.uniform(-8, 16), stats.norm(0, 2)], ids=["cut", "thin"])
def test_a_proposal_that_misses_the_tails_is_reported(proposal, compile):
    options = {"method": fm.Metropolis(proposal), "draws": 200, "seed": 1, "compile": compile}
    with pytest.warns(fm.ConvergenceWarning, match="hardly ever draws"):
        fm.sample(lambda x: -np.log1p(x * x), 0.0, **options)


def test_the_function_never_sees_a_proposal_outside_the_set():
    seen = []

    def logp(x):
        seen.append(x)
        return -x

    method = fm.Metropolis(lambda rng, x: (x + rng.normal(0, 2), 0))
    fm.sample(logp, {"x": fm.positive()}, method=method, ess=100, seed=1, compile=False)
    assert np.nanmin(seen) >= 0


def test_a_proposal_that_cant_be_compiled_is_named():
    def proposal(rng, x):
        return float(repr(float(x))) + rng.normal(0, 2), 0.0

    draws = fm.sample(lambda x: -x * x / 2, 0.0, method=fm.Metropolis(proposal), ess=300, seed=1)
    assert not draws.compiled
    assert draws.compile_note.startswith("The proposal runs uncompiled")
    assert_mean(draws["x"] ** 2, 1)


@pytest.mark.parametrize(
    ("proposal", "message"),
    [
        (stats.poisson(3), "discrete for integers"),
        (stats.multivariate_normal(np.zeros(3)), "for 2 entries"),
        ({"x": stats.norm()}, "for each of x, y"),
        (lambda rng, x, y: {"x": x}, "must return the new point and"),
        (lambda rng, x: ({"z": x}, 0), "gives 'z'"),
        (lambda x, y: ({"x": y}, 0), "rng first"),
        (lambda rng, z: ({"x": z}, 0), "takes z"),
        ("normal", "SciPy distribution"),
    ],
)
def test_a_bad_proposal_is_refused(proposal, message):
    with pytest.raises(fm.InputError, match=message):
        fm.sample(lambda x, y: -(x * x + y * y) / 2, PLANE, method=fm.Metropolis(proposal), seed=1)


@pytest.mark.parametrize("arguments", [(0.5,), (multiplicative, 0.5)])
def test_a_misplaced_scale_is_refused(arguments):
    with pytest.raises(fm.InputError, match="scale"):
        fm.Metropolis(*arguments)
