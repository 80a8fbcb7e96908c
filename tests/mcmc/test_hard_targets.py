"""Targets that defeat other samplers, all at default settings."""

import math

import numpy as np
import pandas as pd
import pytest
from agreement import assert_mean
from hard_targets import ANSWERS, REFUSALS, X

import fermiac as fm
from fermiac.mcmc.checks.funnel import missed_neck
from fermiac.mcmc.move import Chunk
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.modes.propriety import proper_mode

LIMIT = 4.5  # standard errors


@pytest.mark.parametrize("name", ANSWERS)
def test_known_answer(name):
    logp, params, function, mean = ANSWERS[name]
    draws = fm.sample(logp, params, seed=0)
    estimate = draws.expect(function)
    assert draws.compiled
    assert not draws.problems
    assert np.max(abs(estimate.value - np.array(mean)) / estimate.error) < LIMIT


def test_nan_is_a_wall_and_the_summary_says_where():
    draws = fm.sample(lambda x: 2 * np.log(x) - x, X, seed=0)
    assert abs(draws["x"].mean() - 3) < LIMIT * draws.mcse["x"]
    assert "NaN at x = -" in str(draws.summary())


def test_cauchy_has_quantiles_but_no_mean():
    draws = fm.sample(lambda x: -np.log1p(x * x), X, seed=0)
    beyond = draws.expect(lambda x: np.array([x < -6.31375, x < 1]))
    assert np.max(abs(beyond.value - [0.05, 0.75]) / beyond.error) < LIMIT
    assert math.isnan(draws.mcse["x"])


@pytest.mark.parametrize("name", REFUSALS)
def test_refusal_names_the_cause(name):
    logp, params, cause = REFUSALS[name]
    with pytest.raises((fm.InputError, fm.ConvergenceError), match=cause):
        fm.sample(logp, params, seed=0)


def test_mass_that_floats_cannot_hold_is_refused():
    def beta(x):
        return -0.95 * (np.log(x) + np.log1p(-x))

    with pytest.raises(fm.ConvergenceError, match="closer to its bound"):
        fm.sample(beta, {"x": fm.interval(0, 1)}, seed=0)
    vague = fm.sample(lambda x: -0.99 * np.log(x) - x, {"x": fm.positive()}, seed=0)
    below = vague.expect(lambda x: x < 4.46554e-31)
    assert abs(below.value - 0.5) < LIMIT * below.error


def test_a_chain_that_never_moves_has_not_converged():
    with pytest.raises(fm.ConvergenceError, match="never moved") as caught:
        fm.sample(lambda x: -x * x, X, method=fm.Metropolis(scale=1e30), seed=0)
    assert caught.value.result["x"].shape[0] == 16


def assert_recovered(draws, **truths):
    for name, truth in truths.items():
        assert abs(draws[name].mean() - truth) < 3.5 * draws[name].std()


def test_a_hierarchy_of_a_thousand_parameters():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(998), 5)
    y = 1 + 0.7 * rng.normal(size=998)[group] + rng.normal(size=len(group))

    def logp(mu, tau, z):
        return -(mu**2) / 50 - tau**2 / 8 - z @ z / 2 - np.sum((y - mu - tau * z[group]) ** 2) / 2

    draws = fm.sample(logp, {"mu": fm.real(), "tau": fm.positive(), "z": fm.real(998)}, seed=0)
    assert_recovered(draws, mu=1, tau=0.7)


def test_stochastic_volatility_over_500_steps():
    def volatility(mu, phi, sigma, z):
        h = np.empty(500)
        h[0] = sigma * z[0] / np.sqrt(1 - phi**2)
        for t in range(1, 500):
            h[t] = phi * h[t - 1] + sigma * z[t]
        return mu + h

    def logp(mu, phi, sigma, z):
        h = volatility(mu, phi, sigma, z)
        return -0.5 * (z @ z + np.sum(h + y**2 * np.exp(-h)) + mu**2 / 25 + sigma**2)

    rng = np.random.default_rng(0)
    y = np.exp(volatility(-1, 0.95, 0.25, rng.normal(size=500)) / 2) * rng.normal(size=500)
    params = {"mu": fm.real(), "phi": fm.interval(-1, 1), "sigma": fm.positive(), "z": fm.real(500)}
    assert_recovered(fm.sample(logp, params, seed=0), mu=-1, phi=0.95, sigma=0.25)


EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
SMALL_TAU = 0.101  # P(tau < 0.5), by quadrature


def centred_schools(mu, tau, theta):
    squares = ((theta - mu) / tau) ** 2 + ((EFFECTS - theta) / ERRORS) ** 2
    return -(mu**2) / 50 - np.log1p(tau**2 / 25) - 8 * np.log(tau) - 0.5 * np.sum(squares)


@pytest.mark.parametrize("outside", [-np.inf, -1e30])
@pytest.mark.parametrize("seed", range(2))
def test_funnel_that_ends_at_a_wall(outside, seed):
    def logp(x):
        return centred_schools(x[0], x[1], x[2:]) if x[1] > 0 else outside

    assert_mean(fm.sample(logp, np.ones(10), ess=2000, seed=seed)["x"][..., 1] < 0.5, SMALL_TAU)


def test_tip_of_a_funnel_is_not_taken_for_an_improper_density():
    params = {"mu": fm.real(), "tau": fm.positive(), "theta": fm.real(8)}
    target = Target(centred_schools, Space(params), Calling())
    tip = np.array([0.5, -36.0, *[0.5] * 8])
    density, rng = Density.of(target), np.random.default_rng(0)
    assert proper_mode(density, target.space, tip, density.values(tip), rng) is None


@pytest.mark.parametrize(("least", "missed"), [(0.0, False), (0.25, True)])
def test_neck_of_a_centred_hierarchy_is_weighed(least, missed):
    def logp(x):
        return centred_schools(x[0], x[1], x[2:]) if x[1] > 0 else -np.inf

    def spread(mu, tau, z):
        return centred_schools(mu, tau, mu + tau * z) + 8 * np.log(tau)

    params = {"mu": fm.real(), "tau": fm.positive(), "z": fm.real(8)}
    draws = fm.sample(spread, params, draws=1000, seed=0)
    mu, tau, z = (draws[name].reshape(16_000, -1) for name in params)
    positions = np.hstack([mu, tau, mu + tau * z])[tau[:, 0] > least]
    target = Target(logp, Space(np.ones(10)), Calling())
    kept = Chunk(positions[None], target.evaluate(positions)[None], {})
    assert bool(missed_neck(target, kept, 1000)) == missed


def random_walk_in_a_funnel(width):
    def funnel(v, x):
        return -0.5 * (v / width) ** 2 - 2 * v - 0.5 * np.sum(x**2) * np.exp(-v)

    return fm.sample(funnel, {"v": fm.real(), "x": fm.real(4)}, method=fm.Metropolis(), seed=0)


def test_random_walk_in_a_shallow_funnel_is_right():
    assert_mean(random_walk_in_a_funnel(0.7)["v"] < -0.7 * 5 / 3, 0.04779)


def test_random_walk_in_a_deep_funnel_is_refused():
    with pytest.raises(fm.ConvergenceError, match="funnel"):
        random_walk_in_a_funnel(5)


def test_the_two_modes_of_a_cold_ising_model_are_not_called_a_funnel():
    def logp(s):
        s = 2 * s - 1
        return 0.8 * np.sum(s * (np.roll(s, 1, 0) + np.roll(s, 1, 1)))

    spins = {"s": fm.integer(0, 1, (8, 8))}
    with pytest.warns(fm.ConvergenceWarning, match="several modes") as caught:
        fm.sample(logp, spins, method=fm.Gibbs(), draws=200, warmup=100, seed=0)
    assert "funnel" not in str(caught[0].message)


def test_nan_that_only_compiled_code_gives_is_no_wall():
    edges = pd.Series([2.0, 3.0, 4.0])
    draws = fm.sample(lambda x: -x * x / 2 + 0 * np.sqrt(edges - x).sum(), 0.0, seed=0)
    assert not draws.compiled
    assert_mean(draws["x"] > 2, 0.02275)


def test_cache_that_the_first_call_fills():
    class Model:
        precision = None

        def __call__(self, x):
            if self.precision is None:
                self.precision = np.linalg.inv(np.diag([1.0, 4.0]))
            return -0.5 * x @ self.precision @ x

    draws = fm.sample(Model(), np.zeros(2), seed=0)
    assert draws.compiled
    assert_mean(draws["x"] ** 2, [1, 4])


@pytest.mark.parametrize("seed", range(3))
def test_no_chain_of_a_wide_hierarchy_is_flung_to_a_scale_near_0(seed):
    """One that is takes five times the warm-up to come back."""
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 2, 1998)
    y = rng.normal(rng.normal(0.3, 0.8, 1998), errors)

    def logp(mu, tau, z):
        return -0.5 * (mu**2 / 25 + tau**2 + z @ z + np.sum(((y - mu - tau * z) / errors) ** 2))

    params = {"mu": fm.real(), "tau": fm.positive(), "z": fm.real(1998)}
    draws = fm.sample(logp, params, seed=seed)
    assert draws.stats["n_steps"].mean() < 32
    assert draws.evaluations < 200_000
