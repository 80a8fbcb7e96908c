"""`HMC`: the Hamiltonian kernel, with whatever the user leaves open adapted."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.adaptation.step_size import StepTuning, WindowAdaptation
from fermiac.mcmc.adaptation.trajectory import QuarterTurn
from fermiac.mcmc.kernels import hmc
from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.method import MoveMethod, check_target_accept
from fermiac.mcmc.move import Adaptation, Move
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.arguments import whole_number
from fermiac.model.parameters import Floats
from fermiac.model.space import Space


@dataclass(frozen=True)
class HMC(MoveMethod):
    """Hamiltonian Monte Carlo (Neal 2011). It needs a gradient, and tunes whatever is not given.

    Parameters
    ----------
    steps : int, optional
        Leapfrog steps in each trajectory. By default a trajectory lasts about a quarter of an
        orbit about the target.
    step_size : float, optional
        On the unconstrained scale. With it, nothing is tuned and the mass matrix is the identity.
        Steps are jittered by up to 20% either way.
    target_accept : float
        The mean acceptance probability that the step size is tuned for.

    Examples
    --------
    >>> import fermiac as fm
    >>> method = fm.HMC(steps=10, step_size=0.15)
    >>> draws = fm.sample(lambda x: -0.5 * (x - 3) ** 2, 0.0, method=method, seed=1)
    >>> round(draws["x"].mean())
    3
    """

    steps: int | None = None
    step_size: float | None = None
    target_accept: float = 0.8

    def __post_init__(self) -> None:
        if self.steps is not None:
            whole_number("steps", self.steps, most=1_000_000)
        if self.step_size is not None and not 0 < self.step_size < math.inf:
            raise InputError(f"step_size must be a positive number, not {self.step_size}")
        check_target_accept(self.target_accept)

    def move(self, space: Space, widths: Floats) -> Move:
        adaptation: Adaptation
        if self.step_size is None:
            length = QuarterTurn(hmc.Settings(math.pi / 2, KERNELS.hmc_steps[0], self.steps))
            first = len(widths) ** -0.25
            adaptation = WindowAdaptation(widths, first, self.target_accept, trajectory=length)
        else:
            settings = hmc.Settings(math.pi / 2 * widths.max(), KERNELS.hmc_steps[1], self.steps)
            tuning = StepTuning(Metric.diagonal(np.ones_like(widths)), None, None, settings)
            adaptation = Adaptation(tuning, own=float(self.step_size))
        return Move(hmc.step, adaptation, uses_gradient=True)
