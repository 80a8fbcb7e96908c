"""The chain object: it checks each question, and hands it to the module with the mathematics."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends import memory
from fermiac.errors import ConvergenceError, InputError
from fermiac.markov import balance, checking, fitting, powers, solving, spectrum
from fermiac.markov.common import Floats, Matrix, is_dense, restricted
from fermiac.markov.description import describe
from fermiac.markov.labels import listing
from fermiac.markov.settings import SETTINGS
from fermiac.markov.structure import Classes
from fermiac.model.arguments import Seed, seed_sequence, whole_number
from fermiac.results.display import as_html, as_text
from fermiac.results.plottable import Plottable

if TYPE_CHECKING:
    from fermiac.markov.paths import Walker


class MarkovChain(Plottable):
    """A finite Markov chain.

    States are named by their labels, and vectors are arrays in the order of `states`.

    Parameters
    ----------
    P : nested lists, ndarray, SciPy sparse matrix or DataFrame
        ``P[i, j]`` is the probability of moving from state i to state j. A row whose sum is off
        1 by the rounding of its digits is rescaled.
    states : iterable, optional
        A label for each state. By default a DataFrame's own, or else 0, 1, ...

    Examples
    --------
    >>> import fermiac as fm
    >>> weather = fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]], states=["sun", "rain"])
    >>> weather.hitting_time("rain")
    array([10.,  0.])
    """

    _pictures = "markov"

    def __init__(self, P: Any, states: Iterable[Any] | None = None) -> None:
        self._matrix, self._labels = checking.transition_matrix(P, states)
        self._counts: fitting.TransitionCounts | None = None
        # Answers are kept, so the matrix must not change under them.
        (self._matrix if is_dense(self._matrix) else self._matrix.data).flags.writeable = False

    @classmethod
    def fit(
        cls,
        sequences: Any,
        states: Iterable[Any] | None = None,
        *,
        prior: Any = 0,
        absorbing: Any = (),
    ) -> MarkovChain:
        """Estimate the chain by counting the moves in observed sequences.

        Parameters
        ----------
        sequences : sequence of labels, list of them, or 2-D array with one in each row
            None and NaN are gaps, and no move is counted across one.
        states : iterable, optional
            The labels, in order. By default those seen, sorted.
        prior : float or matrix, default 0
            A count to add to every move, or a matrix of such counts.
        absorbing : state or collection of states, optional
            States that can't be left.

        Returns
        -------
        MarkovChain
            It also has `counts` and `interval`.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain.fit(["a", "a", "b", "a"]).matrix.tolist()
        [[0.5, 0.5], [1.0, 0.0]]
        """
        counts, labels = fitting.count_transitions(sequences, states, prior, absorbing)
        chain = cls(counts.matrix(labels), labels.names)
        chain._counts = counts
        return chain

    @classmethod
    def read(cls, path: str | PathLike[str], *, encoding: str = "utf-8-sig") -> MarkovChain:
        """Read the matrix from a CSV file, with or without the names of its states.

        Parameters
        ----------
        path : str or path
            Cells may be separated by commas, semicolons, tabs or spaces.
        encoding : str, default "utf-8-sig"
            The file's text encoding.

        Returns
        -------
        MarkovChain
            Its states follow the order of the rows.

        Examples
        --------
        >>> import fermiac as fm
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "weather.csv")
        ...     _ = path.write_text("sun,0.9,0.1\\nrain,0.5,0.5")
        ...     fm.MarkovChain.read(path).states
        ['sun', 'rain']
        """
        from fermiac.markov.reading import read

        matrix, labels = read(path, encoding)
        return cls(matrix, labels.names)

    @classmethod
    def metropolis(
        cls, target: Any, proposal: Any, states: Iterable[Any] | None = None
    ) -> MarkovChain:
        """The Metropolis-Hastings chain with a given stationary law.

        Parameters
        ----------
        target : array_like or dict
            A weight for each state. They need not sum to 1.
        proposal : matrix or MarkovChain
            The probability of proposing each move.
        states : iterable, optional
            A label for each state, in the order of the rows.

        Returns
        -------
        MarkovChain
            It is reversible.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain.metropolis([1, 3], [[0, 1], [1, 0]]).stationary()
        array([0.25, 0.75])
        """
        if not isinstance(proposal, MarkovChain):
            if states is None and not hasattr(proposal, "columns") and hasattr(target, "keys"):
                states = list(target.keys())
            proposal = cls(proposal, states)
        elif states is not None:
            proposal = cls(proposal.matrix, states)
        weights = proposal._labels.weights(target, "target")
        chain: MarkovChain = proposal._like(balance.metropolis(weights, proposal._matrix))
        return chain

    def _like(self, matrix: Matrix) -> MarkovChain:
        return type(self)(matrix, self._labels.names)

    @property
    def matrix(self) -> Any:
        """The transition matrix, read-only: an array, or a SciPy CSR array for a sparse chain."""
        return self._matrix

    @cached_property
    def states(self) -> list[Any]:
        """The labels, in the order of the rows."""
        return list(self._labels.names)

    @property
    def counts(self) -> Any:
        """Of a fitted chain: how often each move was seen."""
        return self._fitted().counts.copy()

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Equal-tailed Beta intervals for the probabilities of a fitted chain.

        Parameters
        ----------
        level : float, default 0.95
            The probability that each interval holds. Without a prior, Jeffreys' is used.

        Returns
        -------
        lower, upper : ndarray of shape (states, states)
            The ends of each move's interval.

        Examples
        --------
        >>> import fermiac as fm
        >>> lower, upper = fm.MarkovChain.fit([0, 0, 1, 1] * 100).interval()
        >>> print(f"{lower[0, 1]:.2f} to {upper[0, 1]:.2f}")
        0.43 to 0.57
        """
        return self._fitted().interval(checking.fraction(level, "level"))

    def _fitted(self) -> fitting.TransitionCounts:
        if self._counts is None:
            raise InputError("Only a chain from MarkovChain.fit has counts and intervals.")
        return self._counts

    # Structure

    @cached_property
    def _classes(self) -> Classes:
        return Classes.find(self._matrix)

    def _named(self, classes: Iterable[int]) -> list[list[Any]]:
        return [self._labels.at(self._classes.members(number)) for number in classes]

    @property
    def classes(self) -> list[list[Any]]:
        """The sets of states that can reach each other, in the order of their first states."""
        return self._named(range(len(self._classes.sizes)))

    @property
    def closed_classes(self) -> list[list[Any]]:
        """The classes that can't be left."""
        return self._named(self._classes.closed)

    @property
    def recurrent(self) -> list[Any]:
        """The states that are sure to be returned to."""
        return self._labels.at(np.flatnonzero(self._classes.recurrent))

    @property
    def transient(self) -> list[Any]:
        """The states that are left for good, sooner or later."""
        return self._labels.at(np.flatnonzero(~self._classes.recurrent))

    @property
    def absorbing(self) -> list[Any]:
        """The states that are never left."""
        return self._labels.at(self._classes.absorbing())

    @property
    def period(self) -> int:
        """The period; with several closed classes, the least common multiple of theirs."""
        return math.lcm(*set(self._classes.periods.tolist()))

    @property
    def is_irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return len(self._classes.is_closed) == 1

    @property
    def is_ergodic(self) -> bool:
        """Whether the chain is irreducible and aperiodic."""
        return self.is_irreducible and self.period == 1

    @cached_property
    def first_positive_power(self) -> int | None:
        """The least n for which ``power(n)`` has no zero; None unless the chain is ergodic."""
        return powers.first_positive_power(self._matrix) if self.is_ergodic else None

    @cached_property
    def is_reversible(self) -> bool:
        """Whether every stationary law is in detailed balance."""
        classes = self._classes
        recurrent = np.flatnonzero(classes.recurrent)
        roots = np.searchsorted(recurrent, classes.firsts()[classes.closed])
        block = restricted(self._matrix, recurrent)
        return balance.balanced_weights(block, roots, SETTINGS.balance_tolerance) is not None

    def reversed(self) -> MarkovChain:
        """The stationary chain run backwards in time.

        Returns
        -------
        MarkovChain
            This very chain, if it is reversible.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0, 1, 0], [0, 0, 1], [1, 0, 0]]).reversed().distribution(0)
        array([0., 0., 1.])
        """
        if transient := self.transient:
            raise InputError(
                f"A chain with transient states has no reversal: {listing(transient)} would never "
                "be seen once it is stationary."
            )
        if self.is_reversible:
            return self
        if self._class_laws.min() < SETTINGS.negligible:
            rare = self._labels.names[int(self._class_laws.argmin())]
            raise ConvergenceError(f"State {rare!r} is too rare for its past to be found.")
        return self._like(balance.reverse(self._matrix, self._class_laws))

    # After n steps

    def power(self, n: int) -> Any:
        """The probabilities of moving in exactly `n` steps.

        Parameters
        ----------
        n : int
            The number of steps, of any size.

        Returns
        -------
        ndarray or sparse array of shape (states, states)
            Sparse if the chain is.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).power(2)[1]
        array([0.7, 0.3])
        """
        return powers.power(self._matrix, checking.step_count("n", n))

    def distribution(self, start: Any, n: int = 1) -> Floats:
        """The law of the state after `n` steps.

        Parameters
        ----------
        start : state, array_like or dict
            A state, or probabilities in a list or by label.
        n : int, default 1
            The number of steps.

        Returns
        -------
        ndarray of shape (states,)
            The probability of each state.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).distribution(1, 2)
        array([0.7, 0.3])
        """
        return self._advance(checking.start_law(start, self._labels), checking.step_count("n", n))

    def _advance(self, law: Floats, steps: int) -> Floats:
        def limit() -> Floats | None:
            return self._class_laws if len(self._classes.closed) == self.period == 1 else None

        return powers.advance(law, self._matrix, steps, limit)

    def path_probability(
        self,
        path: Iterable[Any],
        start: Any = None,
        times: Iterable[int] | None = None,
        *,
        log: bool = False,
    ) -> float:
        """The probability of being in each state of `path` at its time.

        Parameters
        ----------
        path : iterable of states
            The states visited.
        start : state, array_like or dict, optional
            The state or law at time 0. Without it, the first state of `path` is taken as given.
        times : iterable of int, optional
            In rising order; by default 0, 1, ...
        log : bool, default False
            Whether to return the logarithm, which doesn't underflow on a long path.

        Returns
        -------
        float
            The joint probability, or its logarithm.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).path_probability([1, 1, 0])
        0.25
        """
        if not isinstance(path, Iterable) or self._labels.find(path) is not None:
            path = [path]
        visited = self._labels.positions(path, "path")
        first, gaps = checking.waits(times, len(visited))
        factors = np.ones(len(visited))
        if start is not None:
            factors[0] = self.distribution(start, first)[visited[0]]
        for gap, steps in gaps.items():
            factors[steps + 1] = powers.between(
                self._matrix, visited[steps], visited[steps + 1], gap, self._advance
            )
        with np.errstate(divide="ignore"):
            return float(np.log(factors).sum() if log else factors.prod())

    # In the long run

    @cached_property
    def _class_laws(self) -> Floats:
        return solving.class_laws(self._classes)

    def _require_one_closed_class(self, consequence: str) -> None:
        classes = self._classes
        if len(classes.closed) > 1:
            firsts = self._labels.at(classes.firsts()[classes.closed])
            raise InputError(
                f"This chain has {len(firsts):,} closed classes (those of {listing(firsts)}), "
                f"so {consequence}"
            )

    def _require_aperiodic(self, consequence: str) -> None:
        if self.period > 1:
            raise InputError(
                f"This chain has period {self.period}, so {consequence}. stationaries() gives the "
                "share of time that it spends in each state."
            )

    def stationary(self) -> Floats:
        """The law that a step leaves unchanged. Refuses if there is more than one.

        Returns
        -------
        ndarray of shape (states,)
            Small entries are as accurate as large ones.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).stationary().round(3)
        array([0.833, 0.167])
        """
        self._require_one_closed_class(
            "its stationary law is not unique. stationaries() gives one for each."
        )
        return self._class_laws.copy()

    def stationaries(self) -> Floats:
        """The stationary law of each closed class.

        Returns
        -------
        ndarray of shape (closed classes, states)
            In the order of `closed_classes`. Every stationary law is a mixture of these.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]).stationaries().tolist()
        [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
        """
        return np.multiply(self._membership().T, self._class_laws, order="C")

    def _membership(self) -> NDArray[np.bool_]:
        """A row per state and a column per closed class, true where the state is in the class."""
        classes = self._classes
        shape = len(self._labels), len(classes.closed)
        what = f"A number for each of {shape[0]:,} states and {shape[1]:,} closed classes"
        memory.require(6 * 8 * math.prod(shape), what, "hitting_probability() takes one class.")
        return np.asarray(classes.of_state[:, None] == classes.closed)

    def limit(self) -> Floats:
        """The limit of ``power(n)``. Refuses if the chain is periodic.

        Returns
        -------
        ndarray of shape (states, states)
            From each start, the law in the long run.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]).limit()[1]
        array([0.25, 0.  , 0.75])
        """
        self._require_aperiodic("its powers cycle and have no limit")
        size = len(self._labels)
        what = f"The limit of {size:,} states, a dense matrix,"
        memory.require(2 * 8 * size**2, what, "stationaries() and absorption() are its factors.")
        return self.absorption() @ self.stationaries()

    def mixing_time(self, distance: float = 0.25, *, start: Any = None) -> int:
        """The first step at which the chain's law is near the stationary one.

        Parameters
        ----------
        distance : float, default 0.25
            How near, in total variation.
        start : state, array_like or dict, optional
            By default, the worst state.

        Returns
        -------
        int
            The number of steps.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).mixing_time(0.01)
        5
        """
        if checking.fraction(distance, "distance") < SETTINGS.tolerance:
            raise InputError(
                f"distance must be 1e-12 or more to stand out from rounding: {distance}."
            )
        self._require_one_closed_class("it never forgets its start and has no mixing time.")
        self._require_aperiodic("it never mixes")
        law = None if start is None else checking.start_law(start, self._labels)
        if law is None:
            size = len(self._labels)
            what = f"The mixing time from the worst of {size:,} states"
            memory.require(8 * 8 * size**2, what, "Use mixing_time(start=...).")
        return powers.mixing_time(self._matrix, self._class_laws, distance, law)

    @cached_property
    def spectral_gap(self) -> float:
        """One minus the second largest modulus of an eigenvalue."""
        return spectrum.spectral_gap(self._classes)

    # Getting there

    def hitting_probability(self, target: Any, *, avoid: Any = ()) -> Floats:
        """The chance of ever reaching `target` without meeting `avoid`.

        Parameters
        ----------
        target : state or collection of states
            Where the chain is to arrive.
        avoid : state or collection of states, optional
            States that must not be visited first.

        Returns
        -------
        ndarray of shape (states,)
            The probability from each start.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]).hitting_probability(0)
        array([1.  , 0.25, 0.  ])
        """
        goal, barred = self._labels.subset(target, "target"), self._labels.subset(avoid, "avoid")
        if both := self._labels.at(np.flatnonzero(goal & barred)):
            raise InputError(f"target and avoid both name {listing(both)}.")
        return solving.hitting_probability(self._matrix, goal, barred)

    def hitting_time(self, target: Any) -> Floats:
        """The mean number of steps until `target` is reached.

        Parameters
        ----------
        target : state or collection of states
            Where the chain is to arrive.

        Returns
        -------
        ndarray of shape (states,)
            From each start: 0 on the target, and inf if it may be missed.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).hitting_time(0)
        array([0., 2.])
        """
        return self._time_to(self._labels.subset(target, "target"))

    def _time_to(self, goal: NDArray[np.bool_]) -> Floats:
        time, certain = solving.hitting_time(self._matrix, goal)
        if np.isinf(time[certain]).any():
            message = "Some mean times are finite but above 1e308, and are given as inf."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return time

    def return_time(self, state: Any = None) -> Any:
        """The mean number of steps between visits to a state.

        Parameters
        ----------
        state : state, optional
            By default, each of them.

        Returns
        -------
        float or ndarray of shape (states,)
            One over the stationary probability within its class; inf for a transient state.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).return_time()
        array([1.2, 6. ])
        """
        at = slice(None) if state is None else self._labels.position(state, "state")
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / self._class_laws[at]

    def absorption(self) -> Floats:
        """The chance of ending in each closed class.

        Returns
        -------
        ndarray of shape (states, closed classes)
            A row for each start, and columns in the order of `closed_classes`.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]).absorption()[1]
        array([0.25, 0.75])
        """
        chances, transient = self._membership().astype(float), ~self._classes.recurrent
        if chances.shape[1] == 1:
            return np.ones(chances.shape)
        direct = (self._matrix @ chances)[transient]
        chances[transient] = solving.accumulated(self._matrix, transient, direct, "absorption")
        return np.asarray(np.minimum(chances, 1))

    def absorption_time(self) -> Floats:
        """The mean number of steps until a closed class is entered.

        Returns
        -------
        ndarray of shape (states,)
            From each start.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[1, 0, 0], [0.2, 0.2, 0.6], [0, 0, 1]]).absorption_time()
        array([0.  , 1.25, 0.  ])
        """
        return self._time_to(self._classes.recurrent)

    # Paths

    @cached_property
    def _walker(self) -> Walker:
        from fermiac.markov.paths import Walker  # only paths need the compiler

        return Walker.of(self._matrix)

    def simulate(
        self, steps: int, start: Any = None, paths: int | None = None, seed: Seed = None
    ) -> NDArray[Any]:
        """Draw paths of the chain.

        Parameters
        ----------
        steps : int
            The number of moves in a path.
        start : state, array_like or dict, optional
            A state (by default the first), or a law from which each path draws its own.
        paths : int, optional
            How many independent paths.
        seed : int, SeedSequence or Generator, optional
            The same seed gives the same result.

        Returns
        -------
        ndarray of shape (steps + 1,), or (paths, steps + 1)
            The labels visited, the start first.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]]).simulate(10, paths=3, seed=1).shape
        (3, 11)
        """
        law = checking.start_law(self._labels.names[0] if start is None else start, self._labels)
        steps = whole_number("steps", steps, 0)
        count = 1 if paths is None else whole_number("paths", paths)
        visited = self._walker.simulate(law, steps, count, seed_sequence(seed), self._labels)
        return visited[0] if paths is None else visited

    def __repr__(self) -> str:
        return as_text(*describe(self._classes, self._labels))

    def _repr_html_(self) -> str:
        return as_html(*describe(self._classes, self._labels))
