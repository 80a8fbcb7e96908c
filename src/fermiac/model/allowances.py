"""By how much compiled code may differ from the user's function, for rounding and for solvers.

An allowance is infinite where these decide whether there is a value at all.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.agreement import agree
from fermiac.backends.rounding import Variants
from fermiac.graph.control import GarbageError

_SPREADS = 10  # a difference of so many times the spread of random roundings is still rounding
_ERRORS = 2  # and so many times the error of SciPy's solvers is still theirs
_LOOSENESSES = (1.3, 0.7, 1.7, 2.2)  # factors on the user's tolerances, for other such errors
_NUDGES = (1e-6, -2e-6, 3e-6, -4e-6)  # of those; a solver's steps may turn on last digits
_SOLVES = 6  # to follow the errors of what comes before a solver through it


def covers(a: NDArray[Any], b: NDArray[Any], allowed: Any) -> bool:
    return bool(np.isinf(allowed).any()) or agree(a, b, allowed)


def for_rounding(variants: Variants, solves: int = 1) -> Any:
    """How far other roundings of the same arithmetic, and our own solvers, move the result."""
    return _SPREADS * _spread(variants.rounded_at_random(solves))


def for_solvers(variants: Variants, got: NDArray[Any], want: NDArray[Any], allowed: Any) -> Any:
    """An allowance that explains a difference by the errors of SciPy's solvers, or else None.

    However large those are, SciPy makes the very same ones on a true trace of the function.
    """
    try:
        asked = variants.by_references(1.0)
        if np.isfinite(got).all() and not np.isfinite(asked).all():
            return np.inf
        if not variants.departures and not any(
            covers(asked, want, wider) for wider in _for_a_rerun(variants, asked, allowed)
        ):
            return None
        return next(
            (x for x in _for_errors(variants, asked, allowed) if covers(got, want, x)), None
        )
    except GarbageError:
        return np.inf


def _for_a_rerun(variants: Variants, asked: NDArray[Any], allowed: Any) -> Iterator[Any]:
    """Ever fuller allowances, since each takes some time to find."""
    yield allowed
    runs = [asked]
    for nudge in _NUDGES:
        runs.append(variants.by_references(1 + nudge))
        yield (wider := allowed + _SPREADS * _spread(runs))
    yield wider + for_rounding(variants, _SOLVES)


def _for_errors(variants: Variants, asked: NDArray[Any], allowed: Any) -> Iterator[Any]:
    """Likewise. One run's error may be small by chance."""
    runs = [variants.by_references(0.0), asked]
    yield allowed + _ERRORS * _spread(runs)
    rounding = for_rounding(variants)
    yield allowed + rounding + _ERRORS * _spread(runs)
    for looseness in _LOOSENESSES:
        runs.append(variants.by_references(looseness))
        yield allowed + rounding + _ERRORS * _spread(runs)
    yield allowed + for_rounding(variants, _SOLVES) + _ERRORS * _spread(runs)
    fine = variants.by_references(0.0, is_fine=True)
    if np.isfinite(fine).all():
        yield allowed + rounding + _ERRORS * _spread([fine, asked])


def _spread(results: Any) -> Any:
    """How far they are from the first."""
    if len({bool(np.isfinite(result).all()) for result in results}) > 1:
        return np.inf
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(abs(np.subtract(results, results[0])), posinf=0).max(axis=0)
