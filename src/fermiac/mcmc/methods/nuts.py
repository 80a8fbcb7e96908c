"""`NUTS`: the no-U-turn kernel, with its step size, metric and tree depths adapted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.adaptation.metric import fit_metric, fit_variances
from fermiac.mcmc.adaptation.step_size import WindowAdaptation
from fermiac.mcmc.adaptation.trajectory import TreeDepths
from fermiac.mcmc.kernels import nuts
from fermiac.mcmc.kernels.leapfrog import WithinOrbit
from fermiac.mcmc.method import MoveMethod, check_target_accept, refuse_integers
from fermiac.mcmc.move import Move
from fermiac.mcmc.reparameterisation.chains import Reparameterising
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.arguments import whole_number
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts

_METRICS = {"low-rank": fit_metric, "diagonal": fit_variances}


@dataclass(frozen=True)
class NUTS(MoveMethod):
    """The no-U-turn sampler. It needs a gradient, and tunes itself.

    The last four parameters are additions to the published sampler (Hoffman and Gelman 2014,
    Betancourt 2017), and `NUTS.plain` turns them all off.

    Parameters
    ----------
    target_accept : float
        The mean acceptance probability that the step size is tuned for.
    max_depth : int
        A trajectory doubles at most this often, up to 15.
    metric : {"low-rank", "diagonal"}
        The mass matrix. "low-rank" is fitted to draws and gradients by the Fisher divergence
        (Seyboldt, Carlson and Carpenter, arXiv 2603.18845), and is dense up to 128 dimensions.
        "diagonal" is fitted to the draws' variances, as in Stan.
    within_orbit : bool
        Whether a step with too great an energy error is split into shorter ones (Bou-Rabee,
        Carpenter, Kleppe and Liu 2025), as in a funnel's neck. Jumps in the density, and walls
        where it falls to zero, are then not counted as divergences.
    jitter : float
        Each trajectory's step size differs at random by up to this share (Neal 2011).
    reparameterise : bool
        Whether warm-up may learn coordinates in which a hierarchy has no funnel, and a long series
        or a spatial field has no correlation. The draws are always of your own parameters. It needs
        a compiled function, and does nothing within `Gibbs`.

    Examples
    --------
    >>> import fermiac as fm
    >>> method = fm.NUTS(target_accept=0.9)
    >>> draws = fm.sample(lambda x: -0.5 * (x - 3) ** 2, 0.0, method=method, seed=1)
    >>> round(draws["x"].mean())
    3
    """

    target_accept: float = 0.8
    max_depth: int = 10
    metric: str = "low-rank"
    within_orbit: bool = True
    jitter: float = 0.1
    reparameterise: bool = True

    def __post_init__(self) -> None:
        check_target_accept(self.target_accept)
        whole_number("max_depth", self.max_depth, most=KERNELS.deepest)
        if self.metric not in tuple(_METRICS):
            raise InputError(f'metric must be "low-rank" or "diagonal", not {self.metric!r}')
        if not 0 <= self.jitter < 1:
            raise InputError(f"jitter must be a share from 0 to under 1, not {self.jitter}")

    @classmethod
    def plain(cls, target_accept: float = 0.8, max_depth: int = 10) -> NUTS:
        """The published sampler with a diagonal mass matrix, as Stan runs it.

        Parameters
        ----------
        target_accept : float
            The mean acceptance probability that the step size is tuned for.
        max_depth : int
            A trajectory doubles at most this often.

        Returns
        -------
        NUTS
            With every addition turned off. Only its warm-up differs from Stan's.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.NUTS.plain().within_orbit
        False
        """
        return cls(target_accept, max_depth, "diagonal", False, 0.0, False)

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        if not (self.reparameterise and target.compiled and target.space.dimension > 1):
            return super().sampler(target, starts, chains, seed)
        refuse_integers(self, target.space)
        move = self.move(target.space, starts.widths)
        return Reparameterising(type(self).__name__, target, move, starts.positions, chains, seed)

    def move(self, space: Space, widths: Floats) -> Move:
        within_orbit = WithinOrbit(*KERNELS.usual_halving) if self.within_orbit else None
        settings = nuts.Settings(int(self.max_depth), within_orbit, jitter=float(self.jitter))
        adaptation = WindowAdaptation(
            widths,
            1.2 * len(widths) ** -0.25,  # the power is that of Beskos and others (2013)
            self.target_accept,
            fit=_METRICS[self.metric],
            trajectory=TreeDepths(settings),
        )
        return nuts.TickingMove(nuts.step, adaptation, uses_gradient=True)
