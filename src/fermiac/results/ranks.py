"""Ranks of many rows at once, and the normal scores that stand for them."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fermiac.results.blocks import Order
from fermiac.results.quantiles import Floats, normal_quantile

Scores = NDArray[np.float32]
"""Of order 1, so single precision leaves R-hat and the ESS right to five digits or more."""

_LARGEST_CACHED = 1 << 19
_CHUNK = 1 << 14  # small enough for the polynomials to be evaluated in cache


def score_table(size: int) -> Scores:
    """Blom's normal scores for the ranks 1, 1.5, 2, ..., ``size``; ties make the half ranks."""
    return (_cached_table if size <= _LARGEST_CACHED else _table)(size)


def _table(size: int) -> Scores:
    table = np.empty(2 * size - 1, np.float32)
    for start in range(0, size, _CHUNK):
        stop = min(start + _CHUNK, size)
        table[start:stop] = normal_quantile((np.arange(start, stop) / 2 + 0.625) / (size + 0.25))
    np.negative(table[: size - 1][::-1], out=table[size:])
    return table


_cached_table = lru_cache(maxsize=4)(_table)


def normal_scores(rows: Floats, table: Scores) -> tuple[Scores, Order]:
    """Each value's score by its mean rank in its row, and the flat positions that sort each row."""
    order, tied = _sort(rows)
    scores = np.empty(rows.size, table.dtype)
    scores[order.ravel()] = np.tile(table[::2].copy(), len(rows))
    if tied.size:
        starts = np.flatnonzero(np.concatenate(([True], tied[1:] != tied[:-1] + 1)))
        lengths = np.append(starts[1:], tied.size) - starts
        first = tied[starts]
        shared = table[2 * (first % rows.shape[1]) + lengths]
        scores[order.take(tied)] = shared.repeat(lengths)
        scores[order.take(first + lengths)] = shared
    return scores.reshape(rows.shape), order


def _sort(rows: Floats) -> tuple[Order, Order]:
    """Flat positions that sort each row, and the places among them whose value equals the next.

    ``np.sort`` is several times faster than ``np.argsort``, so each position rides in the low
    bits of its value. Floats that are not negative have the order of their bit patterns.
    """
    count, size = rows.shape
    low_bits = (1 << (size - 1).bit_length()) - 1
    order = (rows - rows.min(axis=1, keepdims=True)).view(np.int64)
    order &= np.iinfo(np.int64).max ^ low_bits
    order |= np.arange(size)
    order.sort(axis=1)
    keys = order.ravel()
    is_close = (keys[1:] ^ keys[:-1]) <= low_bits
    is_close[size - 1 :: size] = False
    close = np.flatnonzero(is_close)
    order &= low_bits
    order += size * np.arange(count)[:, None]

    def gaps() -> Floats:
        return np.asarray(rows.take(order.take(close + 1)) - rows.take(order.take(close)))

    # Values that differ only in the bits given up may be misplaced; a merge sort mends few quickly.
    misplaced = close[(found := gaps()) < 0]
    for row in np.flatnonzero(np.bincount(misplaced // size)):
        order[row] = order[row, np.argsort(rows.take(order[row]), kind="stable")]
    return order, close[(gaps() if misplaced.size else found) == 0]
