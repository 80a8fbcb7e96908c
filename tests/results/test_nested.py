import numpy as np
from scipy import signal

from fermiac.results.diagnostics import diagnose, rhat_limit
from fermiac.results.nested import nested_rhat


def chains(starts, skipped, seed=0):
    """Autoregressions on a standard normal, 64 from each start: (chain, 32 draws, 20)."""
    rng, rho = np.random.default_rng(seed), 0.7
    noise = rng.normal(size=(64 * len(starts), skipped + 32, 20)) * (1 - rho**2) ** 0.5
    noise[:, 0] += np.repeat(starts, 64)[:, None]
    return signal.lfilter([1], [1, -rho], noise, axis=1)[:, skipped:]


def over_the_limit(values):
    found = diagnose(values)
    ess = np.minimum(found.ess_bulk, found.ess_tail).min()
    return nested_rhat(values, 16) > rhat_limit(16, 64 * 32, ess, 20, 1.001)


def test_short_chains_that_have_converged_pass_where_rhat_fails():
    values = chains(np.linspace(-9, 9, 16), skipped=40)
    assert not over_the_limit(values).any() and diagnose(values).rhat.min() > 1.1


def test_memory_of_different_starts_fails():
    assert over_the_limit(chains(np.linspace(-9, 9, 16), skipped=4)).all()


def test_a_drift_that_all_share_fails():
    assert over_the_limit(chains(np.full(16, 9.0), skipped=4)).all()


def test_superchains_of_different_spread_fail():
    values = chains(np.zeros(16), skipped=40)
    values[:256] *= 1.5
    assert over_the_limit(values).all()


def test_independent_draws_give_the_expected_value():
    """The variance of the half superchains' means is 1 / (chains * draws in each)."""
    found = nested_rhat(np.random.default_rng(1).normal(size=(16 * 8 + 3, 9, 400)), 16)
    assert 1 / 32 / 1.25 < (found**2 - 1).mean() < 1.2 / 32 / 1.25


def test_a_constant_has_none():
    assert np.isnan(nested_rhat(np.ones((32, 8, 1)), 16)).all()
