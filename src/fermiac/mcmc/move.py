"""A move is a kernel, which makes one transition, and an adaptation, which tunes the kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.state import Stateful
from fermiac.tracing.control import rehearse, repeat, set_row, stack_for
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array, node_of
from fermiac.tracing.trees import leaves, tree_map

Report = dict[str, Any]
"""Scalars about one transition. Names that start with _ are for tuning; the rest are ArviZ's."""


class Density(Protocol):
    """The target, as a kernel sees it: a function of the unconstrained position."""

    def log_density(self, position: Array) -> Array:
        """A number that is finite or -inf."""

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        """The log density and its gradient."""


class Chain(NamedTuple):
    """The state of one chain.

    Parameters
    ----------
    position : array
        A vector of all the parameters, on the unconstrained scale.
    log_density : float
        At that position.
    own : array, tuple or dict of arrays, or None
        The move's tuning for this chain alone, such as its step size. It can't be a cache of the
        density or its gradient, which other blocks of a Gibbs sweep change.

    Examples
    --------
    >>> from fermiac.extend import Chain
    >>> Chain([0.0], -0.5, None)._replace(own=0.1).own
    0.1
    """

    position: Any
    log_density: Any
    own: Any


Transition = Callable[[Generator, Any, Chain, Any], tuple[Chain, Report]]
"""`kernel(rng, density, chain, tuning)`, which leaves the density invariant for any tuning."""


@dataclass(eq=False)
class Chunk:
    """Consecutive draws of all the chains.

    Parameters
    ----------
    positions : array of shape (chain, draw, dimension)
        On the unconstrained scale.
    log_densities : array of shape (chain, draw)
        At those positions.
    reports : dict of arrays of shape (chain, draw)
        They become ``draws.stats``.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.extend import Chunk
    >>> Chunk(np.zeros((4, 10, 2)), np.zeros((4, 10)), {}).positions.shape
    (4, 10, 2)
    """

    positions: Floats
    log_densities: Floats
    reports: dict[str, NDArray[Any]]

    def arrays(self) -> Any:
        return self.positions, self.log_densities, self.reports


def joined(chunks: Iterable[Chunk]) -> Chunk:
    parts = [chunk.arrays() for chunk in chunks]
    return Chunk(*tree_map(lambda *arrays: np.concatenate(arrays, axis=1), *parts))


@dataclass(eq=False)
class Window(Chunk):
    """The draws of warm-up between two changes of tuning."""

    healthy: NDArray[np.intp]
    """The chains that were not found stuck and replaced."""
    walls: bool = False
    """Whether the chains often tried points where the density is zero."""
    gradients: Floats | None = None

    def of_chains(self, rows: Any) -> Window:
        """Of those chains alone."""
        positions, log_densities, reports = tree_map(lambda x: x[rows], self.arrays())
        healthy = np.arange(len(positions))
        return replace(
            self, positions=positions, log_densities=log_densities, reports=reports, healthy=healthy
        )


class Adaptation(Stateful):
    """Holds a kernel's tuning. This one never changes it; a subclass may.

    `update` is traced, for one chain. The rest is plain NumPy, between windows, where `own` has a
    leading axis of chains.

    Parameters
    ----------
    tuning : array, or tuple or dict of arrays, optional
        What all chains share. Its shapes must never change.
    own : array, or tuple or dict of arrays, optional
        What each chain begins with.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.extend import Adaptation
    >>> class Spread(Adaptation):
    ...     def adapt(self, window, own):
    ...         self.tuning = window.positions.std(axis=(0, 1))
    ...         return own
    >>> Spread(tuning=np.ones(3), own=0.5).initial(chains=2)
    array([0.5, 0.5])
    """

    checkpointed: ClassVar[tuple[str, ...]] = ("tuning",)

    def __init__(self, tuning: Any = None, own: Any = None) -> None:
        self.tuning, self._first = tuning, own

    @property
    def learns(self) -> bool:
        """Whether warm-up can change anything."""
        kind = type(self)
        return kind.adapt is not Adaptation.adapt or kind.freeze is not Adaptation.freeze

    def initial(self, chains: int) -> Any:
        """`own` for new chains."""
        return tree_map(lambda x: np.repeat(np.asarray(x)[None], chains, axis=0), self._first)

    def update(self, before: Chain, after: Chain, report: Report, tuning: Any) -> Any:
        """Traced: a chain's new `own` after a transition. It must not change once frozen."""
        return after.own

    def adapt(self, window: Window, own: Any) -> Any:
        """Learn from a window of warm-up, by changing `tuning`.

        Parameters
        ----------
        window : Chunk
            The draws since the last call. If the move uses gradients, it also has `gradients`.
        own : array, tuple or dict of arrays, or None
            What each chain holds, along a leading axis.

        Returns
        -------
        The chains' new `own`.
        """
        return own

    def freeze(self, window: Window | None, own: Any) -> Any:
        """End warm-up. The window, if any, was run with the last tuning that `adapt` chose."""
        return own

    def prepare_retry(self, diverged: bool) -> str:
        """After a failed run: become slower and surer, and say how; or return "" if it can't."""
        return ""


class Plan(NamedTuple):
    """Keep `count` draws, each the last of `thin` steps. There is room for `capacity`."""

    count: Array
    thin: Array
    capacity: int

    def stacks(self, chain: Chain, report: Report) -> Any:
        return stack_for((chain.position, chain.log_density, report), self.capacity)


class Move(Stateful):
    """A kernel, and the adaptation that tunes it.

    Parameters
    ----------
    kernel : callable
        ``kernel(rng, density, chain, tuning)`` returns the new `Chain` and a dict of scalars. It is
        traced, for one chain, and must leave the density invariant for any fixed tuning.
    adaptation : Adaptation, optional
        By default there is no tuning.
    uses_gradient : bool
        Whether the kernel calls ``density.with_gradient``.
    steps_per_draw : int
        Roughly how many steps make a fresh draw. Warm-up counts its time in these.
    work : float
        Roughly the kernel's own arithmetic for each evaluation, for each coordinate.

    Examples
    --------
    >>> from fermiac.extend import Adaptation, Move, accept_or_stay
    >>> def walk(rng, density, chain, scale):
    ...     proposed = chain.position + scale * rng.standard_normal(len(chain.position))
    ...     return accept_or_stay(rng, density, chain, proposed)[0], {}
    >>> Move(walk, Adaptation(tuning=2.4), steps_per_draw=4).tuning
    2.4
    """

    checkpointed: ClassVar[tuple[str, ...]] = ("adaptation",)

    def __init__(
        self,
        kernel: Transition,
        adaptation: Adaptation | None = None,
        *,
        uses_gradient: bool = False,
        steps_per_draw: int = 1,
        work: float = 50.0,
    ) -> None:
        self.kernel, self.adaptation = kernel, adaptation or Adaptation()
        self.uses_gradient, self.steps_per_draw, self.work = uses_gradient, steps_per_draw, work

    @property
    def tuning(self) -> Any:
        """A record of arrays, shared by all chains. Its shapes never change."""
        return self.adaptation.tuning

    @tuning.setter
    def tuning(self, tuning: Any) -> None:
        self.adaptation.tuning = tuning

    def step(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        """Traced: one transition, and the adaptation's update after it."""
        after, report = _checked_transition(self.kernel(rng, density, chain, tuning))
        return after._replace(own=self.adaptation.update(chain, after, report, tuning)), report

    def run(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any, plan: Plan
    ) -> tuple[Chain, Any]:
        """Traced: the last state, and the stacked (position, log density, report) of each draw."""

        def step(_: Array, state: tuple[Chain, Report]) -> tuple[Chain, Report]:
            return self.step(rng, density, state[0], tuning)

        report = rehearse(lambda: self.step(rng, density, chain, tuning)[1])
        report = {name: np.zeros(np.shape(x), node_of(x).dtype) for name, x in report.items()}

        def draw(i: Array, state: tuple[Chain, Any]) -> tuple[Chain, Any]:
            chain, last = repeat(plan.thin, step, (state[0], report))
            set_row(state[1], i, (chain.position, chain.log_density, last))
            return chain, state[1]

        return repeat(plan.count, draw, (chain, plan.stacks(chain, report)))


def _checked_transition(result: Any) -> tuple[Chain, Report]:
    match result:
        case (Chain() as chain, dict() as report):
            for name in (name for name, x in report.items() if np.shape(x)):
                raise InputError(f"a kernel's report holds scalars, and its {name!r} is an array")
            return chain, report
    raise InputError("a kernel must return the new Chain and a dict, as in `return chain, {}`")


def check_unchanged_in_form(before: Any, after: Any, what: str) -> None:
    """A compiled kernel takes the shapes and types that it first had, so others would be cut."""

    def form(x: NDArray[Any]) -> str:
        return f"{'floats' if x.dtype.kind == 'f' else 'integers'} of shape {x.shape}"

    for old, new in itertools.zip_longest(leaves(before), leaves(after)):
        if old is None or new is None:
            raise InputError(f"an adaptation added or lost part of {what}; is a return missing?")
        old, new = np.asarray(old), np.asarray(new)
        if old.shape != new.shape or old.dtype.kind != new.dtype.kind == "f":
            raise InputError(f"an adaptation changed {what} from {form(old)} to {form(new)}")
