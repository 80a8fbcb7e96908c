"""Targets that defeat other samplers, all at default settings."""

import math

import numpy as np
import pytest
from hard_targets import ANSWERS, REFUSALS, X

import fermiac as fm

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
