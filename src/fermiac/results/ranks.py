"""Ranks of many rows at once, and the normal scores that stand for them."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fermiac.results.quantiles import Floats, normal_quantile

_LARGEST_CACHED = 1 << 19
_CHUNK = 1 << 14  # small enough for the polynomials to be evaluated in cache


def score_table(size: int) -> Floats:
    """Blom's normal scores for the ranks 1, 1.5, 2, ..., ``size``; ties make the half ranks."""
    return (_cached_table if size <= _LARGEST_CACHED else _table)(size)


def _table(size: int) -> Floats:
    table = np.empty(2 * size - 1)
    for start in range(0, size, _CHUNK):
        stop = min(start + _CHUNK, size)
        table[start:stop] = normal_quantile((np.arange(start, stop) / 2 + 0.625) / (size + 0.25))
    np.negative(table[: size - 1][::-1], out=table[size:])
    return table


_cached_table = lru_cache(maxsize=4)(_table)


def normal_scores(rows: Floats, table: Floats) -> tuple[Floats, Floats]:
    """Each value's score by its mean rank within its row, and the sorted rows."""
    order, ordered = _sort(rows)
    scores = np.empty(rows.size)
    untied = table[::2].copy()
    for positions in order:
        scores[positions] = untied

    size = rows.shape[1]
    equals_next = np.zeros(rows.shape, dtype=bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=equals_next[:, :-1])
    tied = np.flatnonzero(equals_next)
    if tied.size:
        starts = np.flatnonzero(np.concatenate(([True], tied[1:] != tied[:-1] + 1)))
        lengths = np.append(starts[1:], tied.size) - starts
        first = tied[starts]
        shared = table[2 * (first % size) + lengths]
        scores[order.take(tied)] = shared.repeat(lengths)
        scores[order.take(first + lengths)] = shared
    return scores.reshape(rows.shape), ordered


def _sort(rows: Floats) -> tuple[NDArray[np.int64], Floats]:
    """Flat positions that sort each row, and the sorted rows.

    ``np.sort`` is several times faster than ``np.argsort``, so each position rides in the low
    bits of its value. Floats that are not negative have the order of their bit patterns.
    """
    count, size = rows.shape
    low_bits = (1 << (size - 1).bit_length()) - 1
    order = (rows - rows.min(axis=1, keepdims=True)).view(np.int64)
    order &= np.iinfo(np.int64).max ^ low_bits
    order |= np.arange(size)
    order.sort(axis=1)
    order &= low_bits
    order[1:] += size * np.arange(1, count)[:, None]
    ordered = rows.take(order)
    # Values that differ only in the bits given up may be misplaced; a merge sort mends few quickly.
    for row in np.flatnonzero((ordered[:, 1:] < ordered[:, :-1]).any(axis=1)):
        mended = np.argsort(ordered[row], kind="stable")
        order[row], ordered[row] = order[row, mended], ordered[row, mended]
    return order, ordered
