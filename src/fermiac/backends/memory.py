"""Refuses work that would not fit in memory before any of it is done, and reserves room."""

import math
import mmap
import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError

_ASSUMED = 16 * 2**30  # where the system doesn't say
_HUGE_PAGES = 1 << 22  # bytes, from which NumPy asks for them
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def limit() -> float:
    """Bytes that one request may use: three quarters of the machine's, or its container's."""
    known = hasattr(os, "sysconf")
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if known else _ASSUMED
    if _CONTAINER_LIMIT.exists() and (allowed := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        total = min(total, int(allowed))
    return 0.75 * total


def reserved(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An empty array whose pages cost nothing until they are written.

    NumPy would ask for huge pages. Those fill the gaps between rows that are partly written, and a
    virtual machine that has given them back to its host takes five times as long to touch them.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_PAGES:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def describe(size: float) -> str:
    for unit, scale in (("PB", 1e15), ("TB", 1e12), ("GB", 1e9)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e6:,.1f} MB"


def require(size: float, what: str, way_out: str = "") -> None:
    if size > limit():
        raise InputError(
            f"{what} needs {describe(size)} of memory, and at most {describe(limit())} can be "
            f"used here. {way_out}".strip()
        )
