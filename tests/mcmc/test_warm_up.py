"""The warm-up driver, and what samplers declare of their state."""

import numpy as np
import pytest

import fermiac as fm
from fermiac.mcmc.adaptation.convergence import is_stuck
from fermiac.mcmc.kernels.metropolis import metropolis_test
from fermiac.mcmc.move import Chunk
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts

STARTS = np.random.default_rng(0).normal(size=(16, 2))


def banana(x, y):
    return -0.5 * x * x - 20 * (y - x * x) ** 2


def build(method, logp=banana, starts=STARTS, seed=1):
    target = Target(logp, Space({"x": fm.real(), "y": fm.real()}), Calling())
    return method.sampler(target, Starts(starts, np.ones(2)), 4, np.random.SeedSequence(seed))


@pytest.mark.parametrize(
    ("method", "length"),
    [
        (fm.NUTS(), None),
        (fm.HMC(), 700),
        (fm.Metropolis(), None),
        (fm.Gibbs({"x": fm.Slice()}, scan="random"), None),
    ],
    ids=["NUTS", "HMC", "Metropolis", "Gibbs"],
)
def test_a_warm_up_that_is_restored_ends_as_an_unbroken_one(method, length):
    whole, saved = build(method), []
    whole.warm_up(length, lambda _: saved.append(whole.checkpoint()))
    saved.append(whole.checkpoint())
    expected = whole.advance(5, 1).positions
    for checkpoint in [*saved[:: len(saved) // 3], *saved[-4:]]:
        resumed = build(method, seed=2)
        resumed.restore(checkpoint)
        if resumed.warming.under_way:
            resumed.warm_up(length, lambda _: None)
        np.testing.assert_array_equal(resumed.advance(5, 1).positions, expected)
        assert resumed.evaluations == whole.evaluations


def test_a_chain_in_a_mode_of_no_mass_is_replaced():
    def logp(x, y):
        return np.logaddexp(-x * x, -((x - 100) ** 2) - 200) - y * y

    sampler = build(fm.Metropolis(), logp, np.vstack([[100.0, 0.0], STARTS]))
    sampler.warm_up(None, lambda _: None)
    assert abs(sampler.advance(20, 1).positions).max() < 10


@pytest.mark.parametrize(("width", "stuck"), [(1, True), (1000, False)])
def test_a_low_chain_is_stuck_unless_its_mode_is_wide_enough_to_be_heavy(width, stuck):
    z = np.random.default_rng(0).normal(size=(2, 50, 20))
    log_densities = -0.5 * (z**2).sum(axis=2) - [[0], [20 * np.log(1000)]]
    window = Chunk(z * [[[1]], [[width]]], log_densities, {})
    assert is_stuck(window).tolist() == [False, stuck]


@pytest.mark.parametrize("method", [fm.NUTS(), fm.HMC()], ids=["NUTS", "HMC"])
def test_a_nan_gradient_at_a_finite_density_is_recorded(method):
    def where_it_was_nan(odd):
        def gradient(x):
            return -x if x < 1 else odd

        calling, seed = Calling(compile=False), np.random.SeedSequence(1)
        target = Target(lambda x: -0.5 * x * x, Space(0.0), calling, gradient=gradient)
        sampler = method.sampler(target, Starts(np.zeros((4, 1)), np.ones(1)), 4, seed)
        sampler.warm_up(30, lambda _: None)
        return sampler.nan_gradient_at

    assert 1 <= where_it_was_nan(np.nan)[0] < 1.5
    assert 1 <= where_it_was_nan(-np.inf)[0] < 1.5
    assert where_it_was_nan(-1e6) is None


def test_the_metropolis_test_accepts_as_often_as_it_says():
    log_ratios = np.tile([np.nan, -np.inf, np.log(0.3), 0.0, np.inf], (10_000, 1))
    accepted, probability = metropolis_test(np.random.default_rng(0), log_ratios)
    np.testing.assert_allclose(probability[0], [0, 0, 0.3, 1, 1])
    error = np.sqrt(probability[0] * (1 - probability[0]) / 10_000)
    assert (abs(accepted.mean(axis=0) - probability[0]) <= 4 * error).all()
