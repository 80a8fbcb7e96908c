"""Working through draws a few components at a time, so that scratch memory stays small."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.threads import thread_count
from fermiac.results.quantiles import Floats

Order = NDArray[np.int64]

FEWEST_DRAWS = 4  # per chain: two in each half
# In values. Threads wait less for the interpreter with large blocks, but a small job would spend
# longer in first touching their scratch memory.
_SMALLEST_BLOCK, _LARGEST_BLOCK, _BLOCKS = 1 << 17, 1 << 19, 16
_MOST_IN_FLIGHT = 1 << 24  # values, over all threads
_HEAP_BYTES = 1 << 24
_TILE = 1024  # draws transposed at a time: each may lie on a page of its own
_ROUNDING = 8 * np.finfo(np.float64).eps
_LARGEST = np.finfo(np.float64).max / 4  # differences of larger values overflow


def map_components(function: Callable[[Floats], Floats], values: NDArray[Any]) -> Floats:
    """Apply ``function`` to ``values`` (chain, draw, k), giving (statistic, k).

    It is handed private copies of shape (component, chain, draw).
    """
    chains, draws, count = values.shape
    size = max(1, chains * draws)
    width = max(1, _SMALLEST_BLOCK // size, min(count // _BLOCKS, _LARGEST_BLOCK // size))
    starts = range(0, max(count, 1), width)

    # Once it has freed a block this large, glibc keeps smaller ones for reuse (see mallopt(3)).
    # Until then each temporary is fresh pages, and faulting them in doubles the time.
    np.empty(_HEAP_BYTES, dtype=np.uint8)

    def run(start: int) -> Floats:
        with np.errstate(all="ignore"):
            return function(_transposed(values[:, :, start : start + width]))

    threads = min(len(starts), 8, _MOST_IN_FLIGHT // size)
    if threads <= 1:
        return np.hstack([run(start) for start in starts])
    with ThreadPoolExecutor(min(threads, thread_count())) as pool:
        return np.hstack(list(pool.map(run, starts)))


def _transposed(values: NDArray[Any]) -> Floats:
    chains, draws, count = values.shape
    block, step = np.empty((count, chains, draws)), max(1, _TILE // max(draws, 1))
    for first in range(0, chains, step):
        block[:, first : first + step] = values[first : first + step].transpose(2, 0, 1)
    return block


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


def quantile(
    rows: Floats, probability: float, order: Order | None = None, others: Floats | None = None
) -> Floats:
    """The linearly interpolated quantile of each row, joined by a few unsorted `others`.

    The rows are sorted, or else `order` holds the flat positions that would sort them.
    """
    extra = 0 if others is None else others.shape[1]
    size = rows.shape[1] + extra
    # This arithmetic rounds as ArviZ's does, which decides the side on which tied draws fall.
    position = size * probability + (1 - probability)
    above = min(int(position), size - 1)
    share = position - above
    skipped = max(above - 1 - extra, 0)
    window = slice(skipped, above + 1)
    near = rows[:, window] if order is None else rows.take(order[:, window])
    if others is not None:
        near = np.sort(np.hstack((near, others)), axis=1)
    above -= skipped
    return np.asarray((1 - share) * near[:, above - 1] + share * near[:, above])
