"""Metropolis-Hastings: propose a point, and move there with the chance that keeps the target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fermiac.errors import InputError
from fermiac.mcmc.gibbs.block import Block
from fermiac.mcmc.gibbs.chains import BlockMethod, Setting
from fermiac.mcmc.gibbs.methods import Slice, by_kind, move_update
from fermiac.mcmc.gibbs.proposals import ProposalUpdate
from fermiac.mcmc.gibbs.sweep import Update
from fermiac.mcmc.kernels.walks import FixedWalk, RandomWalk
from fermiac.mcmc.method import MoveMethod
from fermiac.mcmc.move import Move
from fermiac.mcmc.sampler import Sampler
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts


@dataclass(frozen=True)
class Metropolis(BlockMethod, MoveMethod):
    """A random walk with normal steps, which learns their size and shape unless given a `scale`.

    `scale` is the steps' standard deviation on the unconstrained scale: one number, or one for
    each coordinate. An integer's step is rounded. Without a scale, integers are enumerated.

    A `proposal` takes the place of the walk, and works on the natural scale. A distribution is an
    independence proposal: a univariate one applies to each entry, and a dict has one by name. A
    function takes `rng` and the point, and returns the proposed point and
    log q(x | y) - log q(y | x). With named parameters it takes them by name and proposes a dict.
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
        if self.scale is None:
            return RandomWalk(widths)
        scale = np.asarray(self.scale)
        fits = scale.dtype.kind in "iuf" and scale.shape in ((), widths.shape)
        if not (fits and ((scale > 0) & (scale < np.inf)).all()):
            raise InputError(f"scale must be one positive number or {len(widths)}, not {scale}")
        return FixedWalk(np.broadcast_to(scale, widths.shape).astype(float), space.discrete)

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
