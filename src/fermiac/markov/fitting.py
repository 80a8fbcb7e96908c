"""Estimate a chain by counting the moves in observed sequences."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.backends import memory
from fermiac.errors import InputError
from fermiac.markov.checking import square_matrix
from fermiac.markov.common import Floats, Indices, Matrix, assembled, dense, entries, sparse
from fermiac.markov.labels import Labels, listing, plain
from fermiac.markov.settings import SETTINGS


class TransitionCounts(NamedTuple):
    counts: Matrix
    prior: Matrix | None
    absorbing: Indices

    def matrix(self, labels: Labels) -> Matrix:
        """The counts, prior ones included, over each row's total."""
        total = self.counts if self.prior is None else self.counts + self.prior
        rows, columns, values = entries(total)
        free = ~np.isin(rows, self.absorbing)
        rows, columns = (np.append(index[free], self.absorbing) for index in (rows, columns))
        values = np.append(values[free], np.ones(len(self.absorbing)))
        sums = np.bincount(rows, values, len(labels))
        if unleft := labels.at(np.flatnonzero(sums == 0)):
            raise InputError(
                f"{listing(unleft)} {'was' if len(unleft) == 1 else 'were'} never left, so the "
                "data can't say what follows. Give prior counts, such as prior=1, or name states "
                "that can't be left in absorbing=[...]."
            )
        return assembled(total, rows, columns, values / sums[rows])

    def interval(self, level: float) -> tuple[Floats, Floats]:
        """Equal-tailed Beta intervals: the posterior's, or Jeffreys' where no prior was given."""
        from scipy.special import betaincinv

        size = self.counts.shape[0]
        memory.require(6 * 8 * size**2, f"An interval for every pair of {size:,} states")
        hits = dense(self.counts) + (0.0 if self.prior is None else dense(self.prior))
        hits[self.absorbing] = 0
        hits[self.absorbing, self.absorbing] = 1
        misses = hits.sum(axis=1, keepdims=True) - hits
        extra = np.full((size, 1), 0.5 if self.prior is None and size > 1 else 0.0)
        extra[self.absorbing] = 0
        a, b = hits + extra, misses + extra
        tail = (1 - level) / 2
        lower = np.where(hits == 0, 0, np.where(b == 0, 1, betaincinv(a, b, tail)))
        upper = np.where(misses == 0, 1, np.where(a == 0, 0, betaincinv(a, b, 1 - tail)))
        return lower, upper


def count_transitions(
    data: Any, states: Iterable[Any] | None, prior: Any, absorbing: Any
) -> tuple[TransitionCounts, Labels]:
    labels = None if states is None else Labels(states)
    values, ends = _end_to_end(data, labels)
    codes, seen = _encode(values, getattr(getattr(data, "dtype", None), "categories", None))
    if labels is None:
        labels = Labels(seen)
    else:
        codes = np.append(labels.positions(seen, "In the data"), -1)[codes]
    observed = (codes[:-1] >= 0) & (codes[1:] >= 0)
    observed[ends[(ends > 0) & (ends < len(codes))] - 1] = False
    if not len(labels) or not (observed.any() or states is not None):
        raise InputError(
            "The data hold no move: fit needs two states in a row, with no gap between."
        )

    size = len(labels)
    sources, targets = codes[:-1][observed], codes[1:][observed]
    if size <= SETTINGS.dense_fit:
        counts = np.bincount(sources * size + targets, None, size**2).reshape(size, size)
    else:
        counts = sparse((np.ones(len(sources), np.int64), (sources, targets)), (size, size))
    stuck = np.flatnonzero(labels.subset(absorbing, "absorbing"))
    left = stuck[counts.sum(axis=1)[stuck] > counts.diagonal()[stuck]]
    if len(left):
        raise InputError(f"absorbing names {listing(labels.at(left))}, which the data do leave.")
    return TransitionCounts(counts, _prior_counts(prior, labels), stuck), labels


def _end_to_end(data: Any, labels: Labels | None) -> tuple[NDArray[Any], Indices]:
    """All observations in one array, and where each sequence ends."""
    if hasattr(data, "columns"):
        if len(data.columns) > 1:
            raise InputError(
                "A DataFrame could hold its sequences either way round. Pass one column, "
                "frame.to_numpy() for a sequence in each row, or frame.to_numpy().T."
            )
        data = data.iloc[:, 0]
    if isinstance(data, Mapping | set | frozenset) or not isinstance(data, Iterable):
        raise InputError(
            f"fit takes a sequence of states, or a list of sequences, not {type(data)}."
        )
    values = _as_array(data)
    if values.ndim == 2:  # a single column is one sequence
        ends = np.arange(1, len(values)) * values.shape[1] * (values.shape[1] > 1)
        return values.ravel(), ends
    if values.ndim != 1:
        raise InputError(f"fit takes an array of one or two axes, not of shape {values.shape}.")
    first = values[0] if values.dtype == object and len(values) else None
    is_label = isinstance(first, str | bytes | frozenset) or not isinstance(first, Iterable)
    if isinstance(first, tuple):  # in a plain list, tuples are sequences unless they name states
        is_label = hasattr(data, "dtype") if labels is None else labels.find(first) is not None
    if is_label:
        return values, np.zeros(0, np.intp)
    parts = list(_sequences(values))
    alike = len({part.dtype for part in parts}) == 1
    return np.concatenate(parts, dtype=None if alike else object), np.cumsum(list(map(len, parts)))


def _sequences(items: NDArray[Any]) -> Iterator[NDArray[Any]]:
    for number, item in enumerate(items):
        if not isinstance(item, Iterable) or (part := _as_array(item)).ndim != 1:
            raise InputError(
                f"Item {number} of the data is not a sequence of states, as item 0 is."
            )
        yield part


def _as_array(items: Iterable[Any]) -> NDArray[Any]:
    if isinstance(items, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(items), np.array(None), items.data)
    if hasattr(items, "__array__"):
        return np.asarray(items)
    return np.fromiter(items, object)  # np.array would turn NaN among strings into "nan"


def _encode(values: NDArray[Any], order: Iterable[Any] | None) -> tuple[Indices, list[Any]]:
    """A number for each observation, -1 at a gap, and the labels: sorted, if they can be."""
    import pandas as pd

    try:
        codes, found = pd.factorize(values)
    except TypeError as error:
        raise InputError(f"States must be strings, numbers or tuples: {error}.") from None
    seen = [plain(label) for label in found]
    # One NaN is enough to make an array of integers hold floats.
    if (codes < 0).any() and all(isinstance(x, float) and x.is_integer() for x in seen):
        seen = [int(label) for label in seen]
    rank = None if order is None else {label: at for at, label in enumerate(order)}.__getitem__
    ordered = seen
    with suppress(TypeError):
        ordered = sorted(seen, key=rank)
    return np.append(Labels(ordered).positions(seen, "data"), -1)[codes], ordered


def _prior_counts(prior: Any, labels: Labels) -> Matrix | None:
    size = len(labels)
    if np.isscalar(prior):
        if prior == 0:
            return None
        memory.require(8 * 8 * size**2, f"A prior count for every pair of {size:,} states")
        prior = np.full((size, size), prior)
    matrix, _ = square_matrix(prior, labels.names, "prior")
    if not (matrix.min() >= 0 and np.isfinite(matrix.sum())):
        raise InputError("prior counts must be finite and not negative.")
    return matrix
