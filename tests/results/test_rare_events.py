"""`Draws.expect` where the mean rests on few draws."""

import numpy as np
import pytest
from scipy import signal, stats

import fermiac as fm
from fermiac.results.expectation import chain_mean

RUNS = 400


def chains(correlation, runs=RUNS):
    """Standard normal, of shape (chain, draw, run)."""
    noise = np.random.default_rng(0).normal(size=(4, 600, runs))
    return signal.lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise, axis=1)[:, 100:]


def coverage(estimate, truth):
    low, high = estimate.interval()
    return np.mean((low <= truth) & (truth <= high))


@pytest.mark.parametrize("correlation", [0, 0.8])
@pytest.mark.parametrize("level", [2, 2.7, 3, 3.3, 4])
@pytest.mark.parametrize("kind", ["event", "its complement", "a payoff"])
def test_intervals_cover_the_truth(kind, level, correlation):
    x, chance = chains(correlation), stats.norm.sf(level)
    values, truth = {
        "event": (x > level, chance),
        "its complement": (x < level, 1 - chance),
        "a payoff": (x * (x > level) / level, stats.norm.pdf(level) / level),
    }[kind]
    estimate = chain_mean(values, lambda: 2000 * (1 - correlation) / (1 + correlation))
    assert coverage(estimate, truth) > 0.95 - 3 * (0.95 * 0.05 / RUNS) ** 0.5
    assert np.mean(abs(estimate.value - truth) > 4 * estimate.error) < 0.01


def test_the_normal_interval_would_not():
    hits = chains(0) > 3.1
    plain = fm.Estimate(hits.mean(axis=(0, 1)), hits.std(axis=(0, 1)) / 2000**0.5)
    assert coverage(plain, stats.norm.sf(3.1)) < 0.9


@pytest.mark.parametrize("hits", [0, 1, 5])
@pytest.mark.parametrize("f", [lambda x: x > 9, lambda x: 1.0 * (x > 9)], ids=["bool", "float"])
def test_a_handful_of_hits_is_a_problem_with_nearly_the_exact_interval(f, hits):
    x = chains(0, 1)[..., 0]
    x[0, : 50 * hits : 50] = 10
    with pytest.warns(fm.ConvergenceWarning, match="too few hits" if hits else "same value"):
        low, high = fm.Draws({"x": x}).expect(f).interval()
    exact = stats.binomtest(hits, x.size).proportion_ci()
    assert 0 <= low <= 3 * exact.low
    assert high == pytest.approx(exact.high, rel=0.15)


def test_one_long_visit_is_one_hit():
    x = chains(0, 1)[..., 0]
    x[0, 100:140] = 10
    with pytest.warns(fm.ConvergenceWarning, match="too few hits"):
        fm.Draws({"x": x}).expect(lambda x: x > 9)


def test_a_common_event_keeps_its_usual_interval():
    found = fm.Draws({"x": chains(0, 1)[..., 0]}).expect(lambda x: x > 1)
    assert found.interval() == fm.Estimate(found.value, found.error).interval()
    assert not found.problems
