import numpy as np
import pytest
from invariance import assert_invariant, assert_not_invariant

import fermiac as fm
from fermiac.mcmc.kernels import metropolis, nuts
from fermiac.mcmc.kernels.leapfrog import WithinOrbit


def tilted(move):
    """With a metric that is not diagonal, and not the right one either."""
    metric = move.tuning.metric
    metric.directions[0], metric.eigenvalues[0] = np.array([0, 1, 1]) / 2**0.5, 2.0
    move.tuning = move.tuning._replace(metric=metric._replace(rank=1))
    return move


def no_u_turn(scale, within_orbit=None):
    def make(space):
        move = tilted(fm.NUTS().move(space, np.full(3, scale)))
        if within_orbit:
            depths = move.adaptation.trajectory
            depths._final = depths._final._replace(within_orbit=within_orbit)
        return move

    return make


def random_walk(space):
    return tilted(fm.Metropolis().move(space, np.ones(3)))


@pytest.mark.parametrize(
    "make_move",
    [
        no_u_turn(0.05),
        no_u_turn(0.5),
        no_u_turn(0.7, WithinOrbit(0.2, 6)),
        no_u_turn(1.5, WithinOrbit(1.0, 1)),
        no_u_turn(1.5, WithinOrbit(1.0, 2)),
        fm.NUTS.plain(),
        random_walk,
        lambda space: fm.Metropolis(scale=0.8).move(space, np.ones(3)),
    ],
    ids=[
        "long trajectories",
        "short trajectories",
        "often halved",
        "one halving",
        "two halvings",
        "plain",
        "adaptive walk",
        "fixed walk",
    ],
)
def test_kernel_keeps_the_target(make_move):
    assert_invariant(make_move)


def test_random_walk_keeps_the_target_on_the_evaluator():
    assert_invariant(random_walk, count=10_000, compile=False)


def test_nuts_that_ignores_turns_in_subtrees_fails(monkeypatch):
    honest = nuts._turns

    def careless(*args):
        marks, turned, whole_turned = honest(*args)
        return marks, turned & False, turned | whole_turned

    monkeypatch.setattr(nuts, "_turns", careless)
    assert_not_invariant(no_u_turn(0.2))


def test_nuts_that_ignores_the_way_back_fails(monkeypatch):
    honest = nuts.macro_step

    def careless(*args):
        step = honest(*args)
        return step._replace(reversible=step.halvings >= 0)

    monkeypatch.setattr(nuts, "macro_step", careless)
    assert_not_invariant(no_u_turn(0.7, WithinOrbit(0.2, 6)))


def test_random_walk_that_accepts_too_often_fails(monkeypatch):
    honest = metropolis.accept_or_stay
    monkeypatch.setattr(metropolis, "accept_or_stay", lambda *args: honest(*args, 0.5))
    assert_not_invariant(random_walk)


@pytest.mark.parametrize("halvings", [1, 2])
def test_nuts_that_is_lenient_with_a_whole_step_on_the_way_back_fails(monkeypatch, halvings):
    def lenient(limits, done):
        return np.where(done > limits.halvings - 3, 1000.0, limits.tolerance)

    monkeypatch.setattr(WithinOrbit, "tolerance_after", lenient)
    assert_not_invariant(no_u_turn(1.5, WithinOrbit(1.0, halvings)))
