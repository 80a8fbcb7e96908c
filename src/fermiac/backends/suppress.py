"""Silences warnings in one thread.

`warnings.catch_warnings` swaps a list that all threads share. Two runs at once would silence each
other's ConvergenceWarning, and could leave every warning ignored for good.
"""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

_is_suppressed = ContextVar("warnings_suppressed", default=False)


class _EverythingWhileSuppressed(type):
    def __subclasscheck__(cls, _: type) -> bool:
        return _is_suppressed.get()


class _Suppressed(Warning, metaclass=_EverythingWhileSuppressed):
    pass


@contextlib.contextmanager
def suppressed_warnings() -> Iterator[None]:
    """Searches reach wild points on purpose, and NaN is dealt with where it matters."""
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", None, _Suppressed, None, 0))
    token = _is_suppressed.set(True)
    try:
        # NumPy's own defaults, since a function may turn its warnings into errors and catch them.
        with np.errstate(all="warn", under="ignore"):
            yield
    finally:
        _is_suppressed.reset(token)
        with contextlib.suppress(ValueError):  # the function reset the filters
            filters.remove(entry)
