"""Ladders that start at exact draws on every rung stay exact, whatever the reference."""

import numpy as np
import pytest
from invariance import LIMIT, PARAMS, exact_positions, logp, worst_moment

from fermiac.mcmc.tempering import ladder, schedule
from fermiac.mcmc.tempering.sampler import Ladders
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.starts import Starts

LOG_EVIDENCE = np.log(np.pi)


def halfway_positions(target, reference, count):
    """Exact draws from sqrt(p q), by rejection from (p + q) / 2."""
    rng = np.random.default_rng(1)
    x = np.concatenate([exact_positions(2 * count, 1), reference.sample(2 * count, rng)])
    with np.errstate(all="ignore"):
        ratio = target.evaluate(x) - LOG_EVIDENCE - reference.log_densities(x)
        return rng.permutation(x[rng.random(len(x)) < 1 / np.cosh(ratio / 2)])[:count]


def after_scans(count, compile=True):
    """(worst moment of the top rung, share that moved, the ladders)."""
    target = Target(logp, Space(PARAMS), Calling(compile=compile))
    top = exact_positions(count, 0)
    # Two components of unlike size that overlap, and neither fits.
    modes = [
        Mode(np.array([0.0, -0.5, 0.5]), 0, np.array([0.5, 0.4, 0.7]), 0),
        Mode(np.array([1.0, 1.0, 1.5]), 0, np.array([0.7, 2.5, 2.0]), 0),
    ]
    ladders = Ladders(target, Starts(top[:8], np.ones(3), modes), count, np.random.SeedSequence(0))
    reference = ladders.tuning.reference
    middle = halfway_positions(target, reference, count)
    ladders.place(np.stack([top, middle, top], axis=1), np.array([0, 0.5, 1]))
    end = ladders.advance(1, thin=4).positions[:, 0]
    return worst_moment(end), (end != top).any(axis=1).mean(), ladders


@pytest.mark.parametrize(("count", "compile"), [(20_000, True), (3_000, False)])
def test_scans_keep_the_target_and_measure_its_evidence(count, compile):
    worst, moved, ladders = after_scans(count, compile)
    assert worst < LIMIT
    assert moved > 0.5
    evidence = ladders.log_evidence()
    assert abs(evidence.value - LOG_EVIDENCE) < LIMIT * evidence.error < 0.15


def test_swaps_that_are_accepted_too_often_fail(monkeypatch):
    honest = ladder.swap_log_ratio
    monkeypatch.setattr(ladder, "swap_log_ratio", lambda gap, *rungs: honest(gap / 2, *rungs))
    assert after_scans(20_000)[0] > 2 * LIMIT


def test_local_moves_that_forget_the_responsibility_fail(monkeypatch):
    def careless(local, z, target, reference, total):
        return local._beta * target + (1 - local._beta) * reference

    monkeypatch.setattr(ladder._Preconditioned, "_joint", careless)
    assert after_scans(50_000)[0] > 2 * LIMIT


def test_rungs_gather_where_swaps_are_refused():
    betas = schedule.even_betas(np.array([0, 0.1, 1]), np.array([3.0, 1.0]))
    np.testing.assert_allclose(betas, [*np.linspace(0, 0.1, 7), 0.55, 1])
