"""The threads that kernels and large copies run on."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WORTH_THREADS = 1 << 20  # bytes


def thread_count() -> int:
    """The cores that this process may use, or FERMIAC_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(os.environ.get("FERMIAC_THREADS") or cores or 1), 1)


@functools.cache
def pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="fermiac")


def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Most of a large copy's time goes on first touching the target, which threads can share."""
    threads = thread_count() if source.nbytes >= _WORTH_THREADS else 1
    if threads == 1:
        np.copyto(target, source)
    else:
        list(pool(threads).map(np.copyto, *(np.array_split(x, threads) for x in (target, source))))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)
