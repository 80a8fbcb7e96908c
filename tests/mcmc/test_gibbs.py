import numpy as np
import pandas as pd
import pytest
from agreement import assert_mean
from invariance import assert_invariant, assert_not_invariant
from scipy import stats

import fermiac as fm
from fermiac.mcmc.gibbs import lines
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts

PLANE = {"x": fm.real(), "y": fm.real()}
NORMALS = {
    "x": lambda rng, y: rng.normal(0.5 * y, 0.75**0.5),
    "y": lambda rng, x: rng.normal(0.5 * x, 0.75**0.5),
}


def normal(x, y):
    return -(x * x - x * y + y * y) / 1.5


def assert_normal(draws):
    x, y = draws["x"], draws["y"]
    assert_mean(np.stack([x, x * x, y * y, x * y], axis=2), [0, 1, 1, 0.5])


def half_normal_above(rng, x):
    return x + abs(rng.normal())


def both_given_the_scale(rng, s):
    return (x := rng.normal(0, s)), half_normal_above(rng, x)


@pytest.mark.parametrize(
    "method",
    [
        fm.Slice(),
        fm.Griddy(points=6),
        fm.HMC(),
        fm.Gibbs(scan="random"),
        fm.Gibbs({"y": half_normal_above}),
        fm.Gibbs({("x", "y"): both_given_the_scale, "s": fm.Metropolis()}, scan="random"),
        fm.Gibbs({"s": fm.Metropolis(stats.expon(0, 2)), ("y", "x"): fm.HMC(3, 0.3)}),
    ],
    ids=["slice", "griddy", "HMC", "random", "with NUTS", "block", "methods"],
)
def test_method_keeps_the_target(method):
    assert_invariant(method, count=100_000, steps=3)


@pytest.mark.parametrize("method", [fm.Gibbs({"y": half_normal_above}), fm.Griddy(points=3)])
def test_method_keeps_the_target_when_uncompiled(method):
    assert_invariant(method, count=3000, steps=2, compile=False)


def test_a_grid_without_the_current_point_fails(monkeypatch):
    honest = lines._chosen

    def careless(rng, log_density, first, log_mass, *rest):
        return honest(rng, log_density, first, log_mass - 1e3, *rest)

    monkeypatch.setattr(lines, "_chosen", careless)
    assert_not_invariant(fm.Griddy(points=6), count=50_000)


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    ("logp", "method"),
    [
        (normal, fm.Gibbs(NORMALS)),
        (None, fm.Gibbs(NORMALS, scan="random")),
        (normal, fm.Gibbs()),
        (
            None,
            fm.Gibbs(
                {("x", "y"): lambda rng: rng.multivariate_normal([0, 0], np.eye(2) / 2 + 0.5)}
            ),
        ),
    ],
    ids=["conditionals", "no logp", "joint density", "block"],
)
def test_bivariate_normal(logp, method, compile):
    draws = fm.sample(
        logp, PLANE, method=method, ess=1000 if compile else 300, seed=1, compile=compile
    )
    assert draws.compiled is compile
    assert ("lp" in draws.stats) is (logp is not None)
    assert_normal(draws)


def test_ripple_by_griddy_gibbs():
    params = dict.fromkeys("xy", fm.interval(-1.9, 1.9))
    draws = fm.sample(
        lambda x, y: np.log(np.sin(x * x + y * y) + 1), params, method=fm.Griddy(), ess=8000, seed=1
    )
    assert_mean(draws["x"] ** 2, 0.924384)


@pytest.mark.parametrize("method", [fm.Slice(), fm.Griddy(), fm.HMC()], ids=repr)
def test_methods_find_their_own_scales(method):
    centre, width = np.array([1e6, 0, 0]), np.array([1, 1e-4, 1e4])

    def logp(x, g):
        return -0.5 * np.sum(((x - centre) / width) ** 2) - 0.5 * np.log(g) - g

    draws = fm.sample(logp, {"x": fm.real(3), "g": fm.positive()}, method=method, seed=1)
    assert_mean(((draws["x"] - centre) / width) ** 2, 1)
    assert_mean(draws["g"], 0.5)


@pytest.mark.parametrize("method", [fm.Slice(), fm.Griddy()], ids=repr)
def test_heavy_tails(method):
    x = fm.sample(lambda x: -np.log1p(x * x), 0.0, method=method, ess=4000, seed=1)["x"]
    assert_mean(np.stack([abs(x) < 1, abs(x) > 20], axis=2), [0.5, 2 * stats.cauchy.sf(20)])


@pytest.mark.parametrize("scan", ["systematic", "random"])
@pytest.mark.parametrize("updates", [NORMALS, None], ids=["conditionals", "joint density"])
def test_the_path_moves_one_coordinate_at_a_time(updates, scan):
    method = fm.Gibbs(updates, scan, record_path=True)
    start = {"x": 3, "y": -2}
    draws = fm.sample(normal, PLANE, method=method, draws=300, warmup=0, start=start, seed=1)
    x, y = draws.path["x"], draws.path["y"]
    assert x.shape == (16, 601)
    assert (x[:, 0] == 3).all()
    assert ((np.diff(x) == 0) != (np.diff(y) == 0)).all()
    np.testing.assert_array_equal(x[:, 2::2], draws["x"])
    assert (np.diff(x)[:, 1::2] == 0).all() == (scan == "systematic")


def test_a_sweep_of_conditionals_evaluates_only_kept_draws():
    calls = []

    def logp(x, y):
        calls.append(x)
        return normal(x, y)

    options = {"method": fm.Gibbs(NORMALS), "draws": 30, "warmup": 0, "compile": False, "seed": 1}
    fm.sample(logp, PLANE, **options)
    unthinned = len(calls)
    fm.sample(logp, PLANE, thin=20, **options)
    assert len(calls) - unthinned < unthinned + 16 * 30


def test_conditionals_get_the_data_that_they_name():
    data = np.array([1.0, 2, 6])
    method = fm.Gibbs({"mu": lambda rng, y: rng.normal(y.mean(), len(y) ** -0.5)})
    for logp in (lambda mu, y: -0.5 * np.sum((y - mu) ** 2), None):
        assert_mean(
            fm.sample(logp, {"mu": fm.real()}, args=(data,), method=method, seed=1)["mu"], 3
        )


COUNTS = np.random.default_rng(0).poisson(3, 200)
RATES = {"rates": fm.positive(200), "b": fm.positive()}


def poisson_gamma(rates, b):
    return np.sum((COUNTS + 1) * np.log(rates) - (1 + b) * rates + 2 * np.log(b)) - b


def draw_b(rng, rates):
    return rng.gamma(401, 1 / (1 + rates.sum()))


@pytest.mark.parametrize(
    ("updates", "culprit"),
    [
        ({"b": lambda rng, rates: rng.gamma(401, 1 + rates.sum())}, "b"),
        ({"b": lambda rng, rates: rng.gamma(380, 1 / (1 + rates.sum()))}, "b"),
        ({"b": lambda rng, rates: 401 / (1 + rates.sum())}, "b"),
        ({"b": draw_b, "rates": lambda rng, b: rng.gamma(COUNTS + 1, 1 / (1 + b))}, "rates"),
    ],
    ids=["a rate for a scale", "a wrong shape", "no draw", "a vector"],
)
def test_a_conditional_that_contradicts_the_density_is_named(updates, culprit):
    with pytest.raises(fm.InputError, match=f"conditional of {culprit} contradicts logp"):
        fm.sample(poisson_gamma, RATES, method=fm.Gibbs(updates), seed=1)


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    "updates",
    [
        NORMALS | {"x": lambda rng, y: rng.normal(0.5 * y, 0.5)},
        NORMALS | {"x": lambda rng, y: rng.normal(-0.5 * y, 0.75**0.5)},
    ],
    ids=["too narrow", "wrong sign"],
)
def test_a_wrong_normal_is_caught(updates, compile):
    with pytest.raises(fm.InputError, match="conditional of x contradicts"):
        fm.sample(normal, PLANE, method=fm.Gibbs(updates), seed=1, compile=compile)


def test_a_block_without_its_correlation_is_caught():
    method = fm.Gibbs({("x", "y"): lambda rng: rng.normal(size=2)})
    with pytest.raises(fm.InputError, match="conditional of x, y contradicts"):
        fm.sample(normal, PLANE, method=method, seed=1)


def test_wrong_labels_are_caught():
    odds = np.linspace(-2, 2, 100)
    method = fm.Gibbs({"z": lambda rng: rng.random(100) < 1 / (1 + np.exp(-0.5 * odds))})
    with pytest.raises(fm.InputError, match="conditional of z contradicts"):
        fm.sample(lambda z: odds @ z, {"z": fm.integer(0, 1, 100)}, method=method, seed=1)


@pytest.mark.parametrize(
    ("kind", "logp", "draw"),
    [
        (fm.positive(), lambda x: -0.999 * np.log(x) - x, lambda rng: rng.gamma(0.001)),
        (
            fm.interval(0, 1),
            lambda x: -0.98 * (np.log(x) + np.log1p(-x)),
            lambda rng: rng.beta(0.02, 0.02),
        ),
        (fm.simplex(5), lambda x: -0.95 * np.log(x).sum(), lambda rng: rng.dirichlet([0.05] * 5)),
        (fm.real(), lambda x: -np.log1p(x * x), lambda rng: rng.standard_cauchy()),
        (fm.real(), lambda x: -0.5 * ((x - 1e9) / 1e-4) ** 2, lambda rng: rng.normal(1e9, 1e-4)),
        (
            fm.integer(0, np.inf),
            lambda x: stats.poisson.logpmf(x, 0.1),
            lambda rng: rng.poisson(0.1),
        ),
    ],
    ids=["underflow", "both ends", "simplex", "Cauchy", "rounding", "count"],
)
def test_a_right_conditional_raises_no_alarm(kind, logp, draw):
    target = Target(logp, Space({"x": kind}), Calling())
    starts = Starts(np.zeros((16, kind.size)), np.ones(kind.size))
    for seed in np.random.SeedSequence(0).spawn(3):
        sampler = fm.Gibbs({"x": draw}).sampler(target, starts, 16, seed)
        sampler.warm_up(10, lambda _: None)
        assert np.isfinite(sampler.advance(50, 1).positions).all()


def test_a_conditional_that_cant_be_compiled_is_named():
    method = fm.Gibbs(NORMALS | {"x": lambda rng, y: NORMALS["x"](rng, float(repr(float(y))))})
    draws = fm.sample(normal, PLANE, method=method, ess=300, seed=1)
    assert not draws.compiled
    assert draws.compile_note.startswith("The conditional of x runs uncompiled")
    assert_normal(draws)


def test_a_conditional_that_compiles_wrongly_is_called_uncompiled():
    def x(rng, y):
        return NORMALS["x"](rng, y) + (type(rng).__module__.startswith("fermiac.tracing"))

    draws = fm.sample(normal, PLANE, method=fm.Gibbs(NORMALS | {"x": x}), ess=300, seed=1)
    assert_normal(draws)


@pytest.mark.parametrize(
    ("logp", "updates", "message"),
    [
        (normal, {"z": fm.Slice()}, "update for 'z'"),
        (normal, {"x": fm.NUTS}, "must be a function that draws"),
        (normal, {"x": lambda rng: rng.normal(size=2)}, r"shape \(2,\) for x"),
        (normal, {("x", "y"): lambda rng: rng.normal()}, "a value for each of x, y"),
        (normal, {"x": lambda rng: None}, "must return a real number"),
        (None, {"x": NORMALS["x"]}, "y must have a conditional"),
        (None, None, "logp may be None only"),
        (None, NORMALS | {"y": lambda rng, x: np.log(x)}, "conditional of y drew y = nan"),
    ],
)
def test_bad_updates_are_refused(logp, updates, message):
    with pytest.raises(fm.InputError, match=message):
        fm.sample(logp, PLANE, method=fm.Gibbs(updates), seed=1)


def test_conditionals_that_draw_through_scipy_compile():
    scale = np.array([[2.0, 0.5], [0.5, 1.0]])
    updates = {
        "c": lambda rng: stats.invwishart.rvs(9, scale, random_state=rng),
        "m": lambda rng, c: stats.multivariate_normal.rvs(np.zeros(2), c, random_state=rng),
        "v": lambda rng, c: stats.invgamma.rvs(6, scale=5 * c[0, 0], random_state=rng),
    }
    params = {"c": fm.covariance(2), "m": fm.real(2), "v": fm.positive()}
    draws = fm.sample(None, params, method=fm.Gibbs(updates), seed=0)
    assert draws.compiled
    assert_mean(draws["c"], scale / 6)
    assert_mean(draws["m"] ** 2, [2 / 6, 1 / 6])
    assert_mean(draws["v"], 2 / 6)


def test_conditional_that_draws_through_scipy_is_still_checked():
    column = pd.Series([0.0, 1.0])  # pandas divides a variance by n - 1, and NumPy by n

    def conditional(rng, y):
        return stats.invgamma.rvs(20, scale=19 * (column + y).var(), random_state=rng)

    updates = {"x": conditional, "y": lambda rng: rng.normal()}
    draws = fm.sample(None, {"x": fm.positive(), "y": fm.real()}, method=fm.Gibbs(updates), seed=0)
    assert_mean(draws["x"], 0.5)
