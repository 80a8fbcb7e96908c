"""`Metropolis`: a random walk that is adapted or fixed, or the user's own proposal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fermiac.errors import InputError
from fermiac.mcmc.adaptation.step_size import WindowAdaptation
from fermiac.mcmc.gibbs.block import Block
from fermiac.mcmc.gibbs.chains import BlockMethod, Setting
from fermiac.mcmc.gibbs.methods import Slice, by_kind, move_update
from fermiac.mcmc.gibbs.proposals import ProposalUpdate
from fermiac.mcmc.gibbs.sweep import Update
from fermiac.mcmc.kernels import metropolis
from fermiac.mcmc.method import MoveMethod
from fermiac.mcmc.move import Adaptation, Move
from fermiac.mcmc.sampler import Sampler
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts


@dataclass(frozen=True)
class Metropolis(BlockMethod, MoveMethod):
    """Metropolis-Hastings: by default a random walk that learns the size and shape of its steps.

    Parameters
    ----------
    proposal : callable, distribution or dict of distributions, optional
        Takes the place of the walk, and works on the natural scale. A distribution is an
        independence proposal: a univariate one applies to each entry, and a dict has one by name.
        A function takes `rng` and the point x, and returns the proposed point y and
        log q(x | y) - log q(y | x). Named parameters are taken by name and proposed as a dict.
    scale : float or array, optional
        The standard deviation of the walk's normal steps on the unconstrained scale, for all
        coordinates or for each. With it nothing is tuned, and an integer's step is rounded. Without
        it, integers are enumerated.

    Examples
    --------
    >>> import fermiac as fm
    >>> uniform_steps = fm.Metropolis(lambda rng, x: (x + rng.uniform(-2, 2), 0))
    >>> draws = fm.sample(lambda x: -0.5 * (x - 3) ** 2, 0.0, method=uniform_steps, seed=1)
    >>> round(draws["x"].mean())
    3
    """

    proposal: Any = None
    scale: ArrayLike | None = None

    handles_integers = True

    def __post_init__(self) -> None:
        if self.proposal is not None and self.scale is not None:
            raise InputError("scale is for the random walk; give a proposal or a scale, not both")
        if isinstance(self.proposal, int | float | np.number | np.ndarray | list):
            raise InputError(
                "a proposal is a function or a distribution; for a step size use scale="
            )

    def move(self, space: Space, widths: Floats) -> Move:
        """The random walk."""
        size = len(widths)
        if self.scale is None:
            # The best step and acceptance for a normal target (Gelman, Roberts and Gilks 1996).
            tuned = WindowAdaptation(widths, 2.38 / size**0.5, 0.234 + 0.21 / size)
            return Move(metropolis.step, tuned, steps_per_draw=3 * size + 1)
        scale = np.asarray(self.scale)
        if scale.shape == (space.owners.max() + 1,):  # an angle may have two coordinates
            scale = scale[space.owners]
        fits = scale.dtype.kind in "iuf" and scale.shape in ((), widths.shape)
        if not (fits and ((scale > 0) & (scale < np.inf)).all()):
            raise InputError(
                f"scale must be one positive number or {space.owners.max() + 1}, not {scale}"
            )
        fixed = Adaptation(np.broadcast_to(scale, widths.shape).astype(float))
        walk = partial(metropolis.scaled_step, space.discrete)
        return Move(walk, fixed, steps_per_draw=3 * size + 1)

    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        if self.proposal is not None:
            return [ProposalUpdate(Block(setting.target, names), self.proposal)]
        integers, walked = by_kind(setting.target, names) if self.scale is None else ([], names)
        walk = [move_update(setting, walked, self)] if walked else []
        return Slice().block_updates(setting, integers) + walk

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        is_plain = self.proposal is None and not target.space.discrete.any()
        return (MoveMethod if is_plain else BlockMethod).sampler(self, target, starts, chains, seed)
