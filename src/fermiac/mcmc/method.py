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
    """A user's choice of method. It holds settings only, so one can serve many runs.

    Examples
    --------
    >>> import fermiac as fm
    >>> from fermiac.extend import Method
    >>> class BySize(Method):
    ...     def sampler(self, target, starts, chains, seed):
    ...         method = fm.Slice() if target.space.dimension < 3 else fm.NUTS()
    ...         return method.sampler(target, starts, chains, seed)
    >>> fm.sample(lambda x: -x * x, 0.0, method=BySize(), seed=1).method
    'Slice'
    """

    def usual_chains(self, space: Space) -> int:
        """The fewest that it wants, if the user doesn't say how many."""
        return 1

    @abstractmethod
    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        """Make the chains, ready for warm-up.

        Parameters
        ----------
        target : Target
            The log density on the unconstrained scale; ``target.space.dimension`` is its size.
        starts : Starts
            Its `positions` are a row for each chain at least, and its `widths` a guess at the
            target's standard deviation along each coordinate.
        chains : int
            How many to keep.
        seed : SeedSequence
            For all their random numbers.

        Returns
        -------
        Sampler
        """


class MoveMethod(Method):
    """A method that runs one `Move` in independent chains. It can also update a block in `Gibbs`.

    It refuses integer parameters, unless a subclass sets `handles_integers`.

    Examples
    --------
    >>> from fermiac.extend import Move, MoveMethod, accept_or_stay
    >>> def walk(rng, density, chain, tuning):
    ...     proposed = chain.position + rng.standard_normal(len(chain.position))
    ...     return accept_or_stay(rng, density, chain, proposed)[0], {}
    >>> class Walk(MoveMethod):
    ...     def move(self, space, widths):
    ...         return Move(walk, steps_per_draw=3 * space.dimension)
    """

    handles_integers = False

    @abstractmethod
    def move(self, space: Space, widths: Floats) -> Move:
        """Make the move for one run.

        Parameters
        ----------
        space : Space
            The parameters that it moves: their `dimension`, and which coordinates are `discrete`.
        widths : array
            A guess at the target's standard deviation along each coordinate.

        Returns
        -------
        Move
        """

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        name, space = type(self).__name__, target.space
        if not self.handles_integers:
            refuse_integers(self, space)
        return Chains(name, target, self.move(space, starts.widths), starts.positions, chains, seed)
