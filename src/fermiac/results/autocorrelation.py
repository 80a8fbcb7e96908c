"""Effective sample size, by Geyer's initial monotone sequence over several chains.

The sequence usually ends within a few lags, so lags are computed directly and in stages, and only
series that mix slowly pay for a Fourier transform.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from fermiac.results.quantiles import Floats

_STAGES = (8, 24, 64, 160)  # a transform costs about as much as 160 lags
_DOT_LENGTH = 8192  # BLAS shares longer products among threads, whose number changes the rounding
_TRANSFORM_SIZE = 1 << 18


def effective_size(*groups: NDArray[Any]) -> Floats:
    """The ESS for the mean of each series of order 1 in size, as (group, series).

    The groups have one shape, (series, chain, draw). Chains are taken as given, already split. A
    constant series counts in full, as in ArviZ.
    """
    _, chains, draws = groups[0].shape
    most_lags = 2 * max((draws - 3) // 2, 0) + 2
    padded = _padded(groups, _STAGES[1])
    count = len(padded)
    means = np.einsum("scd->sc", padded) / draws
    padded -= means[..., None]
    padded[..., draws:] = 0
    between = means.var(axis=1, ddof=min(chains - 1, 1), dtype=float)

    times = np.ones(count)
    pending = np.arange(count)
    products = np.empty((count, 0))
    for stage in (*_STAGES, most_lags):
        lags = min(stage, most_lags)
        if lags > _STAGES[-1]:
            products = products_by_transform(padded[..., :draws])[:, :lags]
        else:
            if draws + lags > padded.shape[2]:
                padded = _padded([padded[..., :draws]], _STAGES[-1])
            products = np.hstack((products, _products(padded, products.shape[1], lags)))
        covariance = products / (chains * draws)
        variance = covariance[:, :1] + between[pending, None]
        varies = variance[:, 0] > 0
        variance[~varies] = 1
        correlation = 1 - (covariance[:, :1] * draws / (draws - 1) - covariance) / variance
        time, ended = _geyer_time(correlation)
        times[pending[varies]] = np.maximum(time[varies], 1 / np.log10(chains * draws))
        going = varies & ~ended
        if lags == most_lags or not going.any():
            break
        if not going.all():
            pending, padded, products = pending[going], padded[going], products[going]
    return np.asarray(chains * draws / times).reshape(len(groups), -1)


def _padded(groups: Sequence[NDArray[Any]], zeros: int) -> NDArray[np.float32]:
    """With zeros after each chain, so that one product can run along all of a series' chains."""
    count, chains, draws = groups[0].shape
    padded = np.empty((len(groups) * count, chains, draws + zeros), np.float32)
    np.concatenate(groups, out=padded[..., :draws])
    padded[..., draws:] = 0
    return padded


def _geyer_time(correlation: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Autocorrelation times from (series, lag), and whether each sequence ended in these lags."""
    correlation[:, 0] = 1
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    stops = pairs <= 0
    ended = np.asarray(stops.any(axis=1))
    stops[:, -1] = True
    last = stops.argmax(axis=1)
    kept = np.arange(pairs.shape[1]) < last[:, None]
    total = (np.minimum.accumulate(pairs, axis=1) * kept).sum(axis=1)
    # The even lag of the last pair steadies the estimate for antithetic chains.
    rows = np.arange(len(last))
    even = correlation[rows, 2 * last]
    return 2 * total - 1 + even * ((even > 0) | (pairs[rows, last] >= 0)), ended


def _products(padded: NDArray[np.float32], first: int, stop: int) -> Floats:
    """Sums of products at the lags from ``first`` up to ``stop``."""
    rows = padded.reshape(len(padded), -1)
    length = rows.shape[1] - stop
    shape, strides = (len(rows), stop - first, length), (*rows.strides, rows.itemsize)
    shifted = as_strided(rows[:, first:], shape, strides)
    total = np.zeros(shape[:2])
    for start in range(0, length, _DOT_LENGTH):
        piece = slice(start, min(start + _DOT_LENGTH, length))
        total += np.vecdot(shifted[..., piece], rows[:, None, piece])
    return total


def products_by_transform(centred: NDArray[Any]) -> Floats:
    """Sums of products at every lag."""
    count, chains, draws = centred.shape
    length = min(odd << ((2 * draws - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
    power = np.zeros((count, length // 2 + 1))
    step = max(1, _TRANSFORM_SIZE // (count * length))
    for start in range(0, chains, step):
        parts = np.fft.rfft(centred[:, start : start + step], length).view(centred.dtype)
        squares = np.einsum("scf,scf->sf", parts, parts)
        power += squares[:, ::2] + squares[:, 1::2]
    return np.fft.irfft(power, length)
