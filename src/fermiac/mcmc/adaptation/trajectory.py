"""Adapts how long a Hamiltonian trajectory may be, and how finely its steps are divided."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from fermiac.mcmc.kernels import nuts
from fermiac.mcmc.kernels.leapfrog import WithinOrbit
from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.move import Window
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.parameters import Floats
from fermiac.storage.state import Stateful


class TrajectoryAdaptation(Stateful, ABC):
    """The part of a `WindowAdaptation` that chooses the kernel's `settings`."""

    checkpointed: ClassVar[tuple[str, ...]] = ("settings",)
    settings: Any
    halves_steps = False
    """Whether the kernel shortens a step that is too long."""

    @abstractmethod
    def adapt(self, window: Window, metric: Metric, windows: int) -> None:
        """Given the metric for the next window, and how many have been run."""

    def freeze(self) -> None:
        """End warm-up."""

    def prepare_retry(self) -> bool:
        """After a failed run: become slower and surer, and say whether that changed anything."""
        return False


class QuarterTurn(TrajectoryAdaptation):
    """For HMC: on a normal target, a quarter of an orbit gives an independent draw."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def adapt(self, window: Window, metric: Metric, windows: int) -> None:
        # Where the metric is narrower than the draws, a trajectory needs longer to cross them.
        with np.errstate(all="ignore"):
            ratios = window.positions.std(axis=1).mean(axis=0) / metric.widths()
        self.settings = self.settings._replace(
            time=math.pi / 2 * float(np.clip(np.nan_to_num(ratios).max(), 0.5, 20)),
            most_steps=min(2 * self.settings.most_steps, KERNELS.hmc_steps[1]),
        )


class TreeDepths(TrajectoryAdaptation):
    """For NUTS: shallow trees in the first windows, and then the user's settings.

    If steps are often halved, the tolerance is tightened. With `lengthen`, a least depth is tuned.
    """

    checkpointed = ("_final", "_speeds", "_central_speeds")
    settings: nuts.Settings

    def __init__(self, final: nuts.Settings, lengthen: bool) -> None:
        self._final, self._lengthen = final, lengthen
        self.halves_steps = final.within_orbit is not None
        self._speeds, self._central_speeds = np.full((2, KERNELS.deepest), -np.inf)
        """By least depth, the speed for its cost; and the same without outlying chains."""
        self.settings = self._early(0)

    def _early(self, windows: int) -> nuts.Settings:
        final = self._final
        return final._replace(
            max_depth=min(KERNELS.early_depths[windows], final.max_depth),
            within_orbit=final.within_orbit and final.within_orbit._replace(halvings=windows),
        )

    def adapt(self, window: Window, metric: Metric, windows: int) -> None:
        if windows < len(KERNELS.early_depths):
            self.settings = self._early(windows)
            return
        if window.reports["_halved"].mean() > KERNELS.often_halved:
            self._tighten()
        if self._lengthen and windows >= len(KERNELS.early_depths) + 2:
            self._try_a_least_depth(window)
        self.settings = self._final

    def _tighten(self) -> None:
        if self.halves_steps:
            self._final = self._final._replace(within_orbit=WithinOrbit(*KERNELS.strict_halving))

    def _try_a_least_depth(self, window: Window) -> None:
        """In a narrow curved valley, trajectories turn across it long before they get along it.

        So while the chains are slow, each window tries a greater least depth. The one that gives
        the slowest coordinate the greatest expected squared jump for its cost is kept (Pasarica and
        Gelman 2010).
        """
        positions, steps = window.positions, window.reports["n_steps"].mean()
        (speed, slowest), tried = _least_speed(positions), self._final.min_depth
        cost = steps**KERNELS.cost_exponent
        self._speeds[tried] = speed / cost
        # Length brings an outlying chain home, but is wasted once it is there.
        means = positions[..., slowest].mean(axis=1)
        central = np.argsort(abs(means - np.sort(means)[len(means) // 2]))[
            : len(means) - len(means) // 4
        ]
        self._central_speeds[tried] = _least_speed(positions[central])[0] / cost
        best = int(self._speeds.argmax())
        longer = min(max(tried, round(np.log2(steps))) + 2, self._final.max_depth - 1)
        goes_on = best == tried and speed < KERNELS.slow and self._speeds[longer] == -np.inf
        self._final = self._final._replace(min_depth=longer if goes_on else best)

    def freeze(self) -> None:
        self._final = self._final._replace(min_depth=int(self._central_speeds.argmax()))
        self.settings = self._final

    def prepare_retry(self) -> bool:
        before = self._final
        self._tighten()
        changed = self._final != before or before.max_depth <= 10
        self._final = self._final._replace(max_depth=min(before.max_depth + 2, KERNELS.deepest))
        self.settings = self._final
        return bool(changed)


def _least_speed(positions: Floats) -> tuple[float, int]:
    """The slowest coordinate's mean squared jump, as a share of that between independent draws."""
    with np.errstate(all="ignore"):
        jumps = np.diff(positions, axis=1).var(axis=(0, 1)) / positions.var(axis=(0, 1)) / 2
    jumps = np.nan_to_num(jumps, nan=1)
    return float(jumps.min()), int(jumps.argmin())
