"""What `sample` asks of a method."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.chains import Chains
from fermiac.mcmc.move import Move
from fermiac.mcmc.sampler import Sampler
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts


def refuse_integers(
    method: Method, space: Space, way_out: str = "leave method= out, or use Gibbs"
) -> None:
    if space.discrete.any():
        label = space.label(int(space.discrete.argmax()))
        raise InputError(f"{type(method).__name__} can't move the integer {label}; {way_out}")


def check_target_accept(target_accept: float) -> None:
    if not 0 < target_accept < 1:
        raise InputError(f"target_accept must be between 0 and 1, not {target_accept}")


class Method(ABC):
    """A user's choice of method. It holds settings only, so one can serve many runs."""

    def usual_chains(self, space: Space) -> int:
        """The fewest that it wants, if the user doesn't say how many."""
        return 1

    @abstractmethod
    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        """Chains, ready for warm-up."""


class MoveMethod(Method):
    """A method that runs one `Move` in independent chains."""

    handles_integers = False

    @abstractmethod
    def move(self, space: Space, widths: Floats) -> Move:
        """A move on that space, given a guess at the target's width along each coordinate."""

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        name, space = type(self).__name__, target.space
        if not self.handles_integers:
            refuse_integers(self, space)
        return Chains(name, target, self.move(space, starts.widths), starts.positions, chains, seed)
