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
from fermiac.model.state import Stateful


class TrajectoryAdaptation(Stateful, ABC):
    """The part of a `WindowAdaptation` that chooses the kernel's `settings`."""

    checkpointed: ClassVar[tuple[str, ...]] = ("settings",)
    settings: Any

    @abstractmethod
    def adapt(self, window: Window, metric: Metric, windows: int) -> None:
        """Given the metric for the next window, and how many have been run."""

    def restart(self) -> None:
        """Forget what was learnt of the curvature."""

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

    If steps are often halved, the curvature varies, and their tolerance is tightened.
    """

    checkpointed = ("_final",)
    settings: nuts.Settings

    def __init__(self, final: nuts.Settings) -> None:
        self._final = final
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
            self._halve(KERNELS.strict_halving)
        self.settings = self._final

    def _halve(self, limits: tuple[float, int]) -> None:
        if self._final.within_orbit:
            self._final = self._final._replace(within_orbit=WithinOrbit(*limits))

    def restart(self) -> None:
        self._halve(KERNELS.usual_halving)

    def freeze(self) -> None:
        self.settings = self._final

    def prepare_retry(self) -> bool:
        before = self._final
        self._halve(KERNELS.strict_halving)
        changed = self._final != before or before.max_depth <= 10
        self._final = self._final._replace(max_depth=min(before.max_depth + 2, KERNELS.deepest))
        self.settings = self._final
        return bool(changed)
