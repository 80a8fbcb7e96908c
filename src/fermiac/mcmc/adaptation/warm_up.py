"""The one loop of warm-up (burn-in): draw a window, replace stuck chains, learn from the window.

A sampler describes its warm-up as a list of stages, each a run of windows. The loop's own place is
declared state, so a sampler that is saved in mid-way goes on from there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.adaptation.convergence import is_stuck
from fermiac.mcmc.move import Chunk, Window, joined
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.state import Stateful

if TYPE_CHECKING:
    from fermiac.mcmc.sampler import Sampler

Span = tuple[int, int]
"""A window of `count` draws, each the last of `thin` steps."""


class Stage(NamedTuple):
    """Windows that serve one purpose. Whatever its functions change must be declared state."""

    plan: Callable[[int], Span | None]
    """Gets ready for the window of that index and gives its span, or None to end the stage."""
    learn: Callable[[Window], bool | None] = lambda window: False
    """Tunes on a window, and returns True if the stage has done its job."""
    evaluations: float = math.inf
    """The stage ends with the window in which it has spent more than this."""
    keep: Callable[[NDArray[np.intp]], None] | None = None
    """Gives chain i the state of chain `rows[i]`. With it, stuck chains are replaced."""
    stuck: Callable[[Window], NDArray[np.bool_]] = is_stuck
    draw: Callable[[int, int], Chunk] | None = None
    """In place of the sampler's `advance`."""
    cuts_short: bool = False
    """Whether the limit on evaluations also ends a window that is under way."""


def span_of(steps: float, steps_per_draw: int) -> Span:
    """A window of about that many steps, thinned to fresh draws if that leaves enough of them."""
    steps = max(round(steps), 1)
    thin = min(steps_per_draw, max(steps // KERNELS.windows[0], 1))
    return steps // thin, thin


def listed(spans: Sequence[Span]) -> Callable[[int], Span | None]:
    """The plan of a stage whose windows are known beforehand."""
    return lambda index: spans[index] if index < len(spans) else None


def once(action: Callable[[], Any]) -> Stage:
    """A stage with no windows."""

    def plan(_: int) -> None:
        action()

    return Stage(plan)


class WarmUp(Stateful):
    """How far a sampler's warm-up has come."""

    checkpointed = (
        "under_way",
        "stage",
        "window",
        "steps",
        "began_at",
        "_span",
        "_drawn",
        "_walls",
    )

    def __init__(self) -> None:
        self.under_way = False
        """Whether a warm-up has begun and not ended. If so, `run` goes on with it."""
        self.stage = self.window = self.steps = 0
        """The windows and steps are those that this stage has completed."""
        self.began_at = 0
        """The sampler's evaluations when this stage began."""
        self._span: Span | None = None
        self._drawn: list[Any] = []
        self._walls = 0

    def run(
        self, sampler: Sampler, stages: Sequence[Stage], progress: Callable[[int], None]
    ) -> None:
        """The sampler may be saved in any call of `progress`."""
        if not self.under_way:
            self.under_way = True
            self._begin(0, sampler)
        while self.stage < len(stages):
            if self._advance(sampler, stages[self.stage]):
                self._begin(self.stage + 1, sampler)
            progress(sampler.evaluations)
        self.under_way = False

    def _begin(self, stage: int, sampler: Sampler) -> None:
        self.stage, self.window, self.steps, self.began_at = stage, 0, 0, sampler.evaluations

    def _advance(self, sampler: Sampler, stage: Stage) -> bool:
        """Draw a chunk, and learn from the window if it is full. Says whether the stage is over."""
        self._span = self._span or stage.plan(self.window)
        if self._span is None:
            return True
        (left, thin), end = self._span, self.began_at + stage.evaluations
        chunk = (stage.draw or sampler.advance)(left, thin)
        self._drawn = [*self._drawn, chunk.arrays()]
        self._walls += sampler.walls
        self._span = left - chunk.positions.shape[1], thin
        if self._span[0] and not (stage.cuts_short and sampler.evaluations > end):
            return False
        window = self._close_window(thin, sampler.steps_per_draw)
        if stage.keep:
            _replace_stuck_chains(window, stage.stuck(window), stage.keep)
        return bool(stage.learn(window)) or sampler.evaluations > end

    def _close_window(self, thin: int, steps_per_draw: int) -> Window:
        draws = joined(Chunk(*arrays) for arrays in self._drawn)
        chains, count = draws.log_densities.shape
        walls = self._walls > KERNELS.walled * chains * count * thin / steps_per_draw
        self.window, self.steps = self.window + 1, self.steps + count * thin
        self._span, self._drawn, self._walls = None, [], 0
        return Window(**vars(draws), healthy=np.arange(chains), walls=walls)


def _replace_stuck_chains(
    window: Window, stuck: NDArray[np.bool_], keep: Callable[[NDArray[np.intp]], None]
) -> None:
    """Each takes the state of a healthy one, and parts from it with its own random numbers."""
    if stuck.any():
        rows, window.healthy = np.arange(len(stuck)), np.flatnonzero(~stuck)
        rows[stuck] = np.resize(window.healthy, stuck.sum())
        keep(rows)
