"""The Metropolis-Hastings test, and random walks with normal steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chain, Density, Move, Report, SteppingMove, Window, followed
from fermiac.model.parameters import Floats
from fermiac.tracing.control import select
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


def accept_or_stay(
    rng: Generator, density: Density, chain: Chain, proposed: Array, log_ratio: Array = 0
) -> tuple[Chain, Array]:
    """The chain after the Metropolis-Hastings test, and the chance that it had of moving.

    `log_ratio` is log q(here | proposed) - log q(proposed | here).
    """
    # Testing on the log scale spares the next step from waiting for an exponential.
    level = -rng.standard_exponential()
    log_density = density.log_density(proposed)
    log_odds = log_density - chain.log_density + log_ratio
    odds = np.exp(log_odds)
    chance = np.where(odds >= 1, 1.0, np.where(odds >= 0, odds, 0.0))  # NaN never moves
    moved = select(log_odds > level, (proposed, log_density), chain[:2])
    return Chain(moved[0], moved[1], chain.own), chance


class RandomWalk(SteppingMove):
    """The best step and acceptance for a normal target are Gelman, Roberts and Gilks's (1996)."""

    def __init__(self, widths: Floats) -> None:
        size = len(widths)
        super().__init__(widths, 2.38 / size**0.5, acceptance=0.234 + 0.21 / size)
        self.steps_per_draw = 3 * size + 1

    def step(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        jump = chain.own * tuning.metric.times(rng.standard_normal(len(chain.position)))
        after, chance = accept_or_stay(rng, density, chain, chain.position + jump)
        report = {"acceptance_rate": chance, "step_size": chain.own}
        return after._replace(own=followed(chain.own, chance, tuning)), report

    def adapt(self, window: Window, own: Floats) -> Floats:
        own = super().adapt(window, own)
        self.tuning = self.tuning._replace(rate=self.tuning.rate / 3)  # its steps are many
        return own


class FixedWalk(Move):
    adaptive = False

    def __init__(self, scale: Floats, discrete: NDArray[np.bool_]) -> None:
        self.tuning, self._discrete = scale, discrete
        self.steps_per_draw = 3 * len(scale) + 1

    def step(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        jump = tuning * rng.standard_normal(len(chain.position))
        jump = np.where(self._discrete, np.rint(jump), jump)
        chain, chance = accept_or_stay(rng, density, chain, chain.position + jump)
        return chain, {"acceptance_rate": chance}
