import itertools

import numpy as np
import pytest
from agreement import assert_mean
from fitting import FALSE_ALARM, fit
from invariance import assert_invariant
from scipy import special, stats

import fermiac as fm
from fermiac.mcmc.gibbs.joint_moves import joint_jumps


def change_point_answer(counts):
    """P(k) and the rates' means, with unit exponential priors summed out."""
    k, before = np.arange(len(counts)), np.r_[0, np.cumsum(counts)[:-1]]
    shapes, rates = np.array([before, counts.sum() - before]) + 1, np.array([k, len(k) - k]) + 1
    chances = special.softmax((special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0))
    return chances, (shapes / rates) @ chances


@pytest.mark.parametrize(
    ("years", "sliced", "options"),
    [
        (112, False, {}),
        (112, True, {"method": fm.Gibbs()}),
        (112, False, {"compile": False, "ess": 200}),
        (1500, False, {"ess": 400}),
    ],
    ids=["default", "slices", "uncompiled", "long"],
)
def test_change_point(years, sliced, options):
    time = np.arange(years)
    counts = np.random.default_rng(0).poisson(np.where(time < 0.36 * years, 3, 1))

    def compared(k, early, late):
        rate = np.where(time < k, early, late)
        return np.sum(counts * np.log(rate) - rate) - early - late

    def cut(k, early, late):
        first, rest = (
            stats.poisson.logpmf(counts[:k], early),
            stats.poisson.logpmf(counts[k:], late),
        )
        return first.sum() + rest.sum() - early - late

    params = {"k": fm.integer(0, years - 1), "early": fm.positive(), "late": fm.positive()}
    draws = fm.sample(cut if sliced else compared, params, seed=1, **options)
    chances, means = change_point_answer(counts)
    assert draws.compiled is options.get("compile", True)
    assert_mean(draws["k"], time @ chances)
    assert_mean(draws["k"] == chances.argmax(), chances.max())
    assert_mean(np.stack([draws["early"], draws["late"]], axis=2), means)


@pytest.mark.parametrize(
    ("kind", "law"),
    [
        (fm.integer(0, 12), stats.binom(12, 0.3)),
        (fm.integer(0, 100_000), stats.geom(1e-3)),
        (fm.integer(0, 10**12), stats.poisson(40)),
        (fm.integer(-np.inf, np.inf), stats.poisson(2, loc=-3)),
    ],
    ids=["few", "many", "huge", "unbounded"],
)
def test_integer_updates_keep_the_target(kind, law):
    start = law.rvs(20_000, random_state=0)
    with pytest.warns(fm.ConvergenceWarning):
        draws = fm.sample(
            lambda n: law.logpmf(n), {"n": kind}, start=start, warmup=0, draws=1, thin=3, seed=1
        )
    assert fit(draws["n"], law) > FALSE_ALARM
    assert (draws["n"][:, 0] != start).mean() > 0.3


@pytest.mark.parametrize("upper", [10**12, np.inf])
def test_a_distant_count_is_found(upper):
    n = fm.sample(lambda n: stats.poisson.logpmf(n, 1e6), {"n": fm.integer(0, upper)}, seed=1)["n"]
    assert_mean(np.stack([n - 1e6, (n - 1e6) ** 2], axis=2), [0, 1e6])


@pytest.mark.parametrize("upper", [200, 20_000])
def test_separate_modes_get_their_weights(upper):
    def logp(n):
        t = n / upper
        return np.logaddexp(-0.5 * ((t - 0.1) / 0.01) ** 2, 1 - 0.5 * ((t - 0.9) / 0.01) ** 2)

    n = fm.sample(logp, {"n": fm.integer(0, upper)}, seed=1)["n"]
    assert_mean(n > upper / 2, special.expit(1))


def test_jumps_keep_the_target():
    def make(space):
        move = joint_jumps(space.discrete, tries=2)
        move.tuning = np.random.default_rng(0).gamma(1, size=move.tuning.shape)
        return move

    assert_invariant(make, count=100_000)


def test_models_that_no_single_update_connects_get_their_weights():
    def logp(m, x):
        return stats.norm.logpdf(x, 30 * m, 0.5 + 0.5 * m) + np.log(0.3 + 0.4 * m)

    assert_mean(fm.sample(logp, {"m": fm.integer(0, 1), "x": fm.real()}, seed=1)["m"], 0.7)


def test_a_count_on_a_ridge_with_its_rate():
    seen, counts = np.array([16, 18, 22, 25, 27]), np.arange(27, 501)

    def logp(n, p):
        return stats.binom.logpmf(seen, n, p).sum() - np.log(n)

    draws = fm.sample(logp, {"n": fm.integer(1, 500), "p": fm.interval(0, 1)}, ess=300, seed=1)
    ways = np.log(special.comb(counts[:, None], seen)).sum(axis=1) - np.log(counts)
    chances = special.softmax(ways + special.betaln(109, 5 * counts - 107))
    assert_mean(draws["n"], counts @ chances)


def test_an_improper_integer_is_refused():
    with pytest.raises(fm.InputError, match="n ran off"):
        fm.sample(lambda n, x: -x * x, {"n": fm.integer(0, np.inf), "x": fm.real()}, seed=1)


def test_mixture_labels():
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([-2, 0.5, 3], 150), 0.7)
    centres = np.array([-2, 0.5, 3])

    def labelled(z, shift):
        return stats.norm.logpdf(y, centres[z] + shift, 0.7).sum() - 50 * shift**2

    draws = fm.sample(labelled, {"z": fm.integer(0, 2, 150), "shift": fm.real()}, seed=1)
    shifts = np.linspace(-0.5, 0.5, 201)
    terms = stats.norm.logpdf(y[:, None], centres + shifts[:, None, None], 0.7)
    weights = special.softmax(special.logsumexp(terms, axis=2).sum(axis=1) - 50 * shifts**2)
    middle = weights @ special.softmax(terms, axis=2)[..., 1]
    assert "z by enumeration; shift by NUTS" in draws.notes[-1]
    assert_mean(draws["shift"], weights @ shifts)
    assert_mean((draws["z"] == 1)[..., middle > 0.02], middle[middle > 0.02])


def test_variable_selection():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(40, 6))
    y = design @ [1, 0.3, 0, 0, 0, 0] + rng.normal(size=40)

    def logp(used, beta):
        return -0.5 * np.sum((y - design @ (used * beta)) ** 2) - 0.5 * beta @ beta

    draws = fm.sample(logp, {"used": fm.integer(0, 1, 6), "beta": fm.real(6)}, seed=1)
    models = np.array(list(itertools.product([0, 1], repeat=6)))
    laws = (stats.multivariate_normal(cov=np.eye(40) + (design * m) @ design.T) for m in models)
    assert_mean(draws["used"], special.softmax([law.logpdf(y) for law in laws]) @ models)


def test_rare_and_certain_integers_are_not_refused():
    odds = -np.linspace(0, 14, 300)
    z = fm.sample(lambda z: odds @ z, {"z": fm.integer(0, 1, 300)}, seed=1)["z"]
    assert_mean(z.sum(axis=2), special.expit(odds).sum())
    certain = fm.sample(lambda n: -100.0 * (n - 3) ** 2, {"n": fm.integer(0, 9)}, seed=1)
    assert (certain["n"] == 3).all()
    assert "n" in repr(certain)


def test_integers_tied_by_a_constraint_are_not_taken_as_certain():
    def logp(z, x):
        return -x * x if z.sum() == 2 else -np.inf

    few = fm.sample(logp, {"z": fm.integer(0, 1, 4), "x": fm.real()}, seed=1)
    assert_mean(few["z"], 0.5)
    params = {"z": fm.integer(0, 1, 40), "x": fm.real()}
    with pytest.raises(fm.ConvergenceError, match="no entry can change alone"):
        fm.sample(logp, params, start={"z": np.arange(40) < 2}, seed=1)


def test_a_proposal_that_never_moves_is_not_taken_as_certain():
    method = fm.Metropolis(lambda rng, n: (n + rng.random(), 0))
    with pytest.raises(fm.ConvergenceError, match="moved in n"):
        fm.sample(lambda n: -0.1 * n, {"n": fm.integer(0, 9)}, start=4, method=method, seed=1)


@pytest.mark.parametrize("method", [fm.HMC(), fm.Gibbs({"n": fm.NUTS()})], ids=repr)
def test_a_gradient_cant_move_an_integer(method):
    with pytest.raises(fm.InputError, match="can't move the integer n"):
        fm.sample(lambda n: -0.1 * n, {"n": fm.integer(0, 9)}, method=method)


def test_a_model_that_an_integer_switches_on():
    def logp(k, x):
        return np.log(0.3 + 0.4 * k) + stats.norm.logpdf(x, 4 * k - 2, 1 - 0.3 * k).sum()

    assert_mean(fm.sample(logp, {"k": fm.integer(0, 1), "x": fm.real(50)}, seed=1)["k"], 0.7)


def test_a_mode_near_the_foot_of_a_generous_range():
    def logp(k):
        return np.logaddexp(*(stats.poisson.logpmf(k, mean).sum() for mean in (20, 400)))

    assert_mean(fm.sample(logp, {"k": fm.integer(0, 100_000, 3)}, seed=1)["k"] > 100, 0.5)
