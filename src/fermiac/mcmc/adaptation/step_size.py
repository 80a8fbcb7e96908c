"""Adapts a step size after every step, and a metric after every window, as Stan does.

During warm-up each chain's step size follows its own acceptance (Robbins and Monro 1951), so that
a chain in a narrow place isn't left behind. Afterwards all use the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.adaptation.metric import fit_metric
from fermiac.mcmc.adaptation.trajectory import TrajectoryAdaptation
from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.move import Adaptation, Chain, Report, Window
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.parameters import Floats
from fermiac.tracing.tracer import Array


class StepTuning(NamedTuple):
    """What `WindowAdaptation` hands a kernel. The step size is each chain's `own`."""

    metric: Metric
    target_accept: Any
    rate: Any
    """How fast a chain's step size follows its acceptance; 0 after warm-up."""
    settings: Any = None
    """The kernel's others, such as the length of a trajectory."""


def adapted_step_size(step_size: Array, acceptance: Array, tuning: StepTuning) -> Array:
    """Traced: the step size after a transition with that probability of acceptance."""
    change = tuning.rate * (acceptance - tuning.target_accept)
    return step_size * (1 + change * (1 + 0.5 * change))  # exp, near enough, and exactly 1 at 0


class WindowAdaptation(Adaptation):
    """Tunes a step size, which is each chain's `own`, and a metric, which is `tuning.metric`.

    The kernel must report its "acceptance_rate". If it also reports its "step_size", the final one
    is an average over the last window.

    Parameters
    ----------
    widths : array
        A guess at the target's standard deviation along each coordinate.
    step_size : float
        The first, in units of the metric.
    target_accept : float
        The mean acceptance probability to aim for.
    fit : callable
        Makes the next metric from the last, the draws, their gradients, and whether they met walls.
    trajectory : TrajectoryAdaptation, optional
        Chooses `tuning.settings`, for a Hamiltonian kernel.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.extend import WindowAdaptation
    >>> adaptation = WindowAdaptation(np.array([1.0, 10.0]), step_size=0.5, target_accept=0.574)
    >>> adaptation.tuning.metric.widths(), adaptation.initial(chains=3)
    (array([ 1., 10.]), array([0.5, 0.5, 0.5]))
    """

    checkpointed = ("_windows", "trajectory")

    def __init__(
        self,
        widths: Floats,
        step_size: float,
        target_accept: float,
        *,
        fit: Callable[[Metric, Floats, Floats | None, bool], Metric] = fit_metric,
        trajectory: TrajectoryAdaptation | None = None,
    ) -> None:
        settings = trajectory and trajectory.settings
        super().__init__(StepTuning(Metric.diagonal(widths), target_accept, 1.0, settings))
        self._first, self._fit = float(step_size), fit
        self.trajectory, self._windows = trajectory, 0

    def update(self, before: Chain, after: Chain, report: Report, tuning: StepTuning) -> Array:
        if "acceptance_rate" not in report:
            raise InputError('to have its step size tuned, a kernel must report "acceptance_rate"')
        acceptance = report["acceptance_rate"]
        if "_uninformative" in report:
            acceptance = np.where(report["_uninformative"], tuning.target_accept, acceptance)
        return adapted_step_size(before.own, acceptance, tuning)

    def adapt(self, window: Window, own: Floats) -> Floats:
        old = self.tuning.metric
        metric = self._fit(old, window.positions, window.gradients, window.walls)
        self._windows += 1
        if self.trajectory:
            self.trajectory.adapt(window, metric, self._windows)
        self._retune(metric=metric, rate=max(1 / self._windows, KERNELS.least_rate))
        # After so great a change of metric, the old step sizes say little.
        if abs(np.log(metric.widths() / old.widths())).max() > 1:
            return np.clip(own, self._first / 4, self._first)
        return _shared(own)

    def restart(self, widths: Floats) -> None:
        """For new coordinates, in which the chains have already arrived."""
        self._windows = 1
        if self.trajectory:
            self.trajectory.restart()
        self._retune(metric=Metric.diagonal(widths))

    def freeze(self, window: Window | None, own: Floats) -> Floats:
        if self.trajectory:
            self.trajectory.freeze()
        self._retune(rate=0.0)
        if window is None:
            return own
        steps = window.reports.get("step_size", own[:, None])
        steps = steps[:, steps.shape[1] // 3 :]
        return _shared(np.exp(np.log(steps).mean(axis=1)))

    def prepare_retry(self, diverged: bool) -> str:
        accept = self.tuning.target_accept
        if not self.trajectory or (diverged and accept > KERNELS.highest_accept):
            return ""
        if not (self.trajectory.prepare_retry() or diverged):
            return ""
        accept = 1 - (1 - accept) / 3 if diverged else accept
        self._retune(target_accept=accept, rate=KERNELS.least_rate)
        return f"smaller steps (acceptance {accept:.2f})" if diverged else "a longer warm-up"

    def _retune(self, **changes: Any) -> None:
        settings = self.trajectory and self.trajectory.settings
        self.tuning = self.tuning._replace(settings=settings, **changes)


def _shared(step_sizes: Floats) -> Floats:
    """The median chain's, for all. `np.median` imports `numpy.ma`, which takes 12 ms."""
    return np.full_like(step_sizes, np.sort(step_sizes)[len(step_sizes) // 2])
