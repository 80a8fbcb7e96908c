"""Working through draws a few components at a time, so that scratch memory stays small."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.results.quantiles import Floats

FEWEST_DRAWS = 4  # per chain: two in each half
_BLOCK_SIZE = 1 << 17  # values; large enough to hide the interpreter, small enough to stay in cache
_MOST_IN_FLIGHT = 1 << 24  # values, over all threads
_HEAP_BYTES = 1 << 24
_ROUNDING = 8 * np.finfo(np.float64).eps
_LARGEST = np.finfo(np.float64).max / 4  # differences of larger values overflow


def map_components(function: Callable[[Floats], Floats], values: NDArray[Any]) -> Floats:
    """Apply ``function`` to ``values`` (chain, draw, k), giving (statistic, k).

    It is handed private copies of shape (component, chain, draw).
    """
    chains, draws, count = values.shape
    size = max(1, chains * draws)
    width = max(1, _BLOCK_SIZE // size)
    starts = range(0, max(count, 1), width)

    # Once it has freed a block this large, glibc keeps smaller ones for reuse (see mallopt(3)).
    # Until then each temporary is fresh pages, and faulting them in doubles the time.
    np.empty(_HEAP_BYTES, dtype=np.uint8)

    def run(start: int) -> Floats:
        block = values[:, :, start : start + width].transpose(2, 0, 1)
        with np.errstate(all="ignore"):
            return function(np.array(block, dtype=np.float64, order="C"))

    threads = min(len(starts), os.cpu_count() or 1, 8, _MOST_IN_FLIGHT // size)
    if threads <= 1:
        return np.hstack([run(start) for start in starts])
    with ThreadPoolExecutor(threads) as pool:
        return np.hstack(list(pool.map(run, starts)))


def classify(block: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which components are finite and vary, and which are constant but for rounding."""
    low, high = block.min(axis=(1, 2), initial=np.inf), block.max(axis=(1, 2), initial=-np.inf)
    magnitude = np.maximum(np.abs(low), np.abs(high))
    finite = magnitude < _LARGEST
    constant = finite & (high - low <= _ROUNDING * magnitude)
    return finite & ~constant, constant


def split(block: NDArray[Any]) -> NDArray[Any]:
    """Each chain as two of half the length; an odd chain loses its middle draw."""
    count, chains, draws = block.shape
    half = draws // 2
    if draws % 2:
        block = np.concatenate((block[..., :half], block[..., half + 1 :]), axis=2)
    return block.reshape(count, 2 * chains, half)


def quantile(ordered: Floats, probability: float, others: Floats | None = None) -> Floats:
    """The linearly interpolated quantile of each sorted row, joined by a few unsorted others."""
    extra = 0 if others is None else others.shape[1]
    size = ordered.shape[1] + extra
    # This arithmetic rounds as ArviZ's does, which decides the side on which tied draws fall.
    position = size * probability + (1 - probability)
    above = min(int(position), size - 1)
    share = position - above
    if others is not None:
        skipped = max(above - 1 - extra, 0)
        ordered = np.sort(np.hstack((ordered[:, skipped : above + 1], others)), axis=1)
        above -= skipped
    return np.asarray((1 - share) * ordered[:, above - 1] + share * ordered[:, above])
