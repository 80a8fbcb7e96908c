"""The threads that kernels and large copies run on."""

import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError

_WORTH_THREADS = 1 << 20  # bytes
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/cpu.max")


def thread_count() -> int:
    """The cores that this process may use, or FERMIAC_THREADS."""
    if chosen := os.environ.get("FERMIAC_THREADS"):
        try:
            return max(int(chosen), 1)
        except ValueError:
            raise InputError(f"FERMIAC_THREADS must be a whole number, not {chosen!r}") from None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cores or 1, _cores_allowed(_CONTAINER_LIMIT)))


@functools.cache
def _cores_allowed(limit: Path) -> float:
    """A container may see every core but have the time of a few, which polling would use up."""
    try:
        quota, period = map(int, limit.read_text().split())
    except (OSError, ValueError):  # there is no such file, or its quota is "max"
        return math.inf
    return math.ceil(quota / period)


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
