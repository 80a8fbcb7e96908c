"""Hamiltonian Monte Carlo (Neal 2011): a trajectory of leapfrog steps, and one test at its end."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.adaptation.metric import Metric
from fermiac.mcmc.kernels.leapfrog import DIVERGENT, IntegratorState, at_rest, leapfrog
from fermiac.mcmc.method import MoveMethod
from fermiac.mcmc.move import Chain, Density, Report, SteppingMove, Window, followed
from fermiac.model.arguments import whole_number
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.tracing.control import loop, select
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_JITTER = 0.2  # a fixed length can resonate with the target
_MOST_STEPS = 512
_EARLY_STEPS = 16  # doubled after each window of warm-up


@dataclass(frozen=True)
class HMC(MoveMethod):
    """Hamiltonian Monte Carlo. It needs a gradient, and tunes whatever is not given.

    By default a trajectory lasts about a quarter of a turn about the target. With a `step_size`,
    which is on the unconstrained scale, nothing is tuned. Steps are jittered by up to 20%.
    """

    steps: int | None = None
    step_size: float | None = None
    target_accept: float = 0.8

    def __post_init__(self) -> None:
        if self.steps is not None:
            whole_number("steps", self.steps, most=1_000_000)
        if self.step_size is not None and not 0 < self.step_size < math.inf:
            raise InputError(f"step_size must be a positive number, not {self.step_size}")
        if not 0 < self.target_accept < 1:
            raise InputError(f"target_accept must be between 0 and 1, not {self.target_accept}")

    def move(self, space: Space, widths: Floats) -> Hamiltonian:
        return Hamiltonian(widths, self)


class Length(NamedTuple):
    time: Any
    most_steps: Any


class Hamiltonian(SteppingMove):
    uses_gradient = True

    def __init__(self, widths: Floats, method: HMC) -> None:
        self._steps, self.adaptive = method.steps, method.step_size is None
        step = method.step_size or len(widths) ** -0.25
        most = _EARLY_STEPS if self.adaptive else _MOST_STEPS
        super().__init__(widths, float(step), method.target_accept, Length(math.pi / 2, most))
        if not self.adaptive:
            length = Length(math.pi / 2 * widths.max(), most)
            plain = Metric.diagonal(np.ones_like(widths))
            self.tuning = self.tuning._replace(metric=plain, rate=0.0, settings=length)

    def step(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        size = chain.own * rng.uniform(1 - _JITTER, 1 + _JITTER)
        time, most = tuning.settings
        steps = self._steps or np.ceil(np.minimum(time / size, most) * rng.uniform(0.4, 1.4))
        start = at_rest(density, tuning.metric, chain.position)
        start = start._replace(momentum=rng.standard_normal(len(chain.position)))
        energy = start.energy()

        def advance(
            i: Array, state: tuple[IntegratorState, Array]
        ) -> tuple[Array, tuple[IntegratorState, Array]]:
            state_after = leapfrog(density, tuning.metric, state[0], size)
            return (i + 1 < steps) & (state_after.energy() - energy < DIVERGENT), (
                state_after,
                i + 1,
            )

        end, taken = loop(advance, (start, 0))
        error = end.energy() - energy
        broken = ~(error < DIVERGENT)
        chance = np.where(broken, 0.0, np.exp(np.minimum(-error, 0.0)))
        here = select(rng.random() < chance, end, start)
        # No step size keeps a trajectory from a wall, so meeting one late says nothing about it.
        at_wall = end.log_density == -np.inf
        signal = np.where(at_wall & (taken > 2), tuning.acceptance, chance)
        report = {
            "acceptance_rate": chance,
            "diverging": broken & ~at_wall,
            "energy": here.energy(),
            "n_steps": taken,
            "step_size": chain.own,
        }
        return Chain(here.position, here.log_density, followed(chain.own, signal, tuning)), report

    def adapt(self, window: Window, own: Floats) -> Floats:
        if not self.adaptive:
            return own
        own = super().adapt(window, own)
        # Where the metric is narrower than the draws, a trajectory needs longer to cross them.
        with np.errstate(all="ignore"):
            slack = window.positions.std(axis=1).mean(axis=0) / self.tuning.metric.widths()
        time = math.pi / 2 * float(np.clip(np.nan_to_num(slack).max(), 0.5, 20))
        most = min(2 * self.tuning.settings.most_steps, _MOST_STEPS)
        self.tuning = self.tuning._replace(settings=Length(time, most))
        return own

    def prepare_retry(self, diverged: bool) -> str:
        if not (diverged and self.adaptive) or self.tuning.acceptance > 0.97:
            return ""
        acceptance = 1 - (1 - self.tuning.acceptance) / 3
        self.tuning = self.tuning._replace(acceptance=acceptance, rate=0.3)
        return f"smaller steps (acceptance {acceptance:.2f})"
