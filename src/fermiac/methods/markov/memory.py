"""Refuse work that would not fit in memory before any of it is done."""

import os
from functools import cache
from pathlib import Path

from fermiac.errors import InputError

_ASSUMED = 16 * 2**30  # where the system doesn't say
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def limit() -> float:
    """Bytes that one request may use: three quarters of the machine's, or its container's."""
    known = hasattr(os, "sysconf")
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if known else _ASSUMED
    if _CONTAINER_LIMIT.exists() and (allowed := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        total = min(total, int(allowed))
    return 0.75 * total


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
