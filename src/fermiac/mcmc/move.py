"""What a Markov transition provides, so that chains can run it and warm-up can tune it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.adaptation.metric import Metric, fit_metric
from fermiac.model.parameters import Floats
from fermiac.storage.state import Stateful
from fermiac.tracing.control import rehearse, repeat, set_row, stack_for
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

Report = dict[str, Any]
"""Scalars about one transition. Names that start with _ are for tuning; the rest are ArviZ's."""


class Density(Protocol):
    """A traced log density of a vector. It is finite or -inf."""

    def log_density(self, position: Array) -> Array: ...

    def with_gradient(self, position: Array) -> tuple[Array, Array]: ...


class Chain(NamedTuple):
    position: Any
    log_density: Any
    own: Any
    """Whatever else the move keeps for each chain."""


@dataclass
class Chunk:
    """Consecutive draws; every array starts with the axes (chain, draw)."""

    positions: Floats
    log_densities: Floats
    reports: dict[str, NDArray[Any]]

    def arrays(self) -> Any:
        return self.positions, self.log_densities, self.reports


@dataclass
class Window(Chunk):
    """A stretch of warm-up."""

    gradients: Floats | None
    walls: bool
    """Whether any chain tried a point where the density is zero."""


class Move(Stateful, ABC):
    """A transition that leaves the density invariant, for any fixed `tuning`.

    `step` and `run` are traced, for one chain. The rest is plain NumPy, between stretches, where
    `own` has a leading axis of chains.
    """

    uses_gradient = False
    adaptive = True
    steps_per_draw = 1
    """Roughly how many steps make a fresh draw. Warm-up counts its time in these."""
    work = 50.0
    """Roughly the move's own arithmetic for each evaluation, for each coordinate."""
    tuning: Any = None
    """A record of arrays, shared by all chains. Its shapes never change."""

    def initial(self, chains: int) -> Any:
        """`own` for new chains."""
        return None

    @abstractmethod
    def step(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        """One transition."""

    def run(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any, plan: Plan
    ) -> tuple[Chain, Any]:
        """The last state, and the stacked (position, log density, report) of each kept draw."""

        def step(_: Array, state: tuple[Chain, Report]) -> tuple[Chain, Report]:
            return self.step(rng, density, state[0], tuning)

        report = rehearse(lambda: self.step(rng, density, chain, tuning)[1])
        report = {name: np.zeros(np.shape(x), x.dtype) for name, x in report.items()}

        def draw(i: Array, state: tuple[Chain, Any]) -> tuple[Chain, Any]:
            chain, last = repeat(plan.thin, step, (state[0], report))
            set_row(state[1], i, (chain.position, chain.log_density, last))
            return chain, state[1]

        return repeat(plan.count, draw, (chain, plan.stacks(chain, report)))

    def adapt(self, window: Window, own: Any) -> Any:
        """Learn from a window of warm-up, and return the chains' new `own`."""
        return own

    def freeze(self, window: Window | None, own: Any) -> Any:
        """End warm-up. The window, if any, was run with the last tuning that `adapt` chose."""
        return own

    def prepare_retry(self, diverged: bool) -> str:
        """After a failed run: become slower and surer, and say how; or return "" if it can't."""
        return ""


class Plan(NamedTuple):
    """Keep `count` draws, each the last of `thin` steps. There is room for `capacity`."""

    count: Array
    thin: Array
    capacity: int

    def stacks(self, chain: Chain, report: Report) -> Any:
        return stack_for((chain.position, chain.log_density, report), self.capacity)


class StepTuning(NamedTuple):
    metric: Metric
    acceptance: Any
    rate: Any
    """How fast each chain's step size follows its acceptance; 0 after warm-up."""
    settings: Any = None


class SteppingMove(Move):
    """A move that takes steps shaped by a shared metric. Each chain's `own` is its step size.

    During warm-up a chain's step follows its own acceptance (Robbins and Monro), so that one in a
    narrow place isn't left behind. Afterwards all use the same.
    """

    tuning: StepTuning

    def __init__(
        self, widths: Floats, step: float, acceptance: float, settings: Any = None
    ) -> None:
        self.tuning = StepTuning(Metric.diagonal(widths), acceptance, 1.0, settings)
        self._usual_step = step
        self._least_step = 0.0
        self._windows = 0

    def initial(self, chains: int) -> Floats:
        return np.full(chains, self._usual_step)

    def adapt(self, window: Window, own: Floats) -> Floats:
        old = self.tuning.metric
        metric = fit_metric(old, window.positions, window.gradients, window.walls)
        self._windows += 1
        self.tuning = self.tuning._replace(metric=metric, rate=max(1 / self._windows, 0.3))
        if abs(np.log(metric.widths() / old.widths())).max() > 1:
            return np.minimum(np.maximum(own, self._usual_step / 4), self._usual_step)
        return np.full_like(own, max(middle(own), self._least_step))

    def freeze(self, window: Window | None, own: Floats) -> Floats:
        self.tuning = self.tuning._replace(rate=0.0)
        if window is None:
            return own
        steps = window.reports["step_size"][:, window.positions.shape[1] // 3 :]
        usual = np.exp(middle(np.log(steps).mean(axis=1)))
        return np.full_like(own, max(usual, self._least_step))


def middle(values: Floats) -> float:
    """The upper median. NumPy's own first loads `numpy.ma`, which outlasts a short warm-up."""
    return float(np.sort(values)[len(values) // 2])


def followed(step: Array, acceptance: Array, tuning: StepTuning) -> Array:
    """Traced: the step size after a transition with that chance of acceptance."""
    change = tuning.rate * (acceptance - tuning.acceptance)
    return step * (1 + change * (1 + 0.5 * change))  # the exponential, near enough, and 1 at 0
