"""The names of states, and arguments that are given in terms of them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.markov.common import Floats, Indices, Mask

_MOST_LISTED = 8


def listing(labels: Sequence[Any]) -> str:
    shown = ", ".join(repr(label) for label in labels[:_MOST_LISTED])
    return shown if len(labels) <= _MOST_LISTED else f"{shown}, ... ({len(labels):,} in all)"


def plain(label: Any) -> Any:
    """NumPy's scalars as Python's. Dates would turn into counts of nanoseconds, so they stay."""
    is_time = isinstance(label, np.datetime64 | np.timedelta64)
    return label.item() if isinstance(label, np.generic) and not is_time else label


def is_keyed(value: Any) -> bool:
    """Whether it is a mapping or a pandas Series."""
    return isinstance(value, Mapping) or (hasattr(value, "keys") and hasattr(value, "to_numpy"))


class Labels:
    """Distinct hashable names, in order. By default they are 0, 1, ..."""

    def __init__(self, states: Iterable[Any] | None, size: int | None = None) -> None:
        self.names: Sequence[Any] = range(size or 0)
        if states is None:
            return
        if isinstance(states, set | frozenset) or not isinstance(states, Iterable):
            raise InputError(f"states must be a list of labels in row order, not {states!r}.")
        self.names = states if isinstance(states, range) else [plain(name) for name in states]
        if size is not None and len(self) != size:
            raise InputError(f"states has {len(self):,} labels, but the matrix has {size:,} rows.")
        try:
            distinct = isinstance(states, range) or len(self._positions) == len(self)
        except TypeError as error:
            raise InputError(f"states must be strings, numbers or tuples: {error}.") from None
        if not distinct:
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise InputError(f"Each state needs its own label, but {listing(repeated)} repeats.")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def array(self) -> NDArray[Any]:
        """The names as an array, which converts none of them to another type."""
        if isinstance(self.names, range):
            return np.arange(self.names.start, self.names.stop, self.names.step)
        kinds = set(map(type, self.names))
        if len(kinds) == 1 and kinds <= {int, float, bool, str, np.datetime64}:
            array = np.array(self.names)
            if list(array) == self.names:
                return array
        return np.fromiter(self.names, object, len(self))

    def at(self, positions: Indices) -> list[Any]:
        if isinstance(self.names, range):
            return list(self.array[positions].tolist())
        return [self.names[position] for position in positions.tolist()]

    def find(self, label: Any) -> int | None:
        if isinstance(self.names, range) and isinstance(label, Integral):
            return self.names.index(int(label)) if int(label) in self.names else None
        if not isinstance(label, Hashable):
            return None
        try:
            return self._positions.get(label)
        except TypeError:  # a tuple that holds a list
            return None

    def position(self, label: Any, argument: str) -> int:
        found = self.find(label)
        if found is None:
            raise InputError(
                f"{argument}: {plain(label)!r} is not a state. "
                f"The states are {listing(self.names)}."
            )
        return found

    def positions(self, labels: Iterable[Any], argument: str) -> Indices:
        listed = labels.tolist() if getattr(labels, "dtype", None) == np.intp else labels  # type: ignore[attr-defined]
        return np.array([self.position(label, argument) for label in listed], np.intp)

    def subset(self, chosen: Any, argument: str) -> Mask:
        """One state, a collection of them, or a Boolean array with an entry per state."""
        if isinstance(chosen, np.ndarray | list) and len(chosen) == len(self):
            are_flags = set(map(type, chosen)) <= {bool, np.bool_}
            if are_flags and not isinstance(self.names[0], bool):
                return np.array(chosen, bool)
        single = isinstance(chosen, str) or not isinstance(chosen, Iterable)
        if single or self.find(chosen) is not None:
            chosen = [chosen]
        mask = np.zeros(len(self), bool)
        mask[self.positions(chosen, argument)] = True
        return mask

    def weights(self, given: Any, argument: str) -> Floats:
        """A number per state, listed in order or keyed by label. Those not named get 0."""
        keyed = is_keyed(given)
        if keyed and not isinstance(given, Mapping):
            # A Series with pandas' own numbering has no labels, unless those are the states.
            numbered = list(given.keys()) == list(range(len(self)))
            keyed = not numbered or all(self.find(key) is not None for key in range(len(self)))
        try:
            values = np.array([value for _, value in given.items()] if keyed else given, float)
        except (TypeError, ValueError) as error:
            raise InputError(f"{argument} must hold a number for each state: {error}.") from None
        if keyed:
            values = np.bincount(self.positions(given.keys(), argument), values, len(self))
        if values.shape not in ((len(self),), (1, len(self))):
            raise InputError(
                f"{argument} must hold a number for each of the {len(self):,} states, "
                f"but has shape {values.shape}."
            )
        values = values.ravel().astype(float)
        wrong = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
        if len(wrong):
            raise InputError(
                f"{argument} is {values[wrong[0]]} at state {self.names[wrong[0]]!r}; "
                "it must be finite and not negative."
            )
        if not values.any():
            raise InputError(f"{argument} is 0 at every state.")
        return values
