"""Draws that note what the trial compares them with."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import numpy as np

Instruction = tuple[CodeType, int]
MOST_THRESHOLDS = 16
Lines = tuple[tuple[float, float], ...]
"""A value is slope × draw + intercept, by one of these. Taking `abs` makes two of one."""

_NUMBER = (int, float, np.integer, np.floating)
_ARITHMETIC: dict[str, Callable[[float, float, float], tuple[float, float]]] = {
    "add": lambda slope, intercept, x: (slope, intercept + x),
    "radd": lambda slope, intercept, x: (slope, intercept + x),
    "sub": lambda slope, intercept, x: (slope, intercept - x),
    "rsub": lambda slope, intercept, x: (-slope, x - intercept),
    "mul": lambda slope, intercept, x: (slope * x, intercept * x),
    "rmul": lambda slope, intercept, x: (slope * x, intercept * x),
    "truediv": lambda slope, intercept, x: (slope / x, intercept / x) if x else (0, 0),
}


class Tests:
    """Those that a trial made of one site's draws."""

    def __init__(self, whole_numbers: list[float]) -> None:
        self._whole_numbers = whole_numbers
        self.thresholds: set[float] = set()
        """The draws at which a test changes its outcome."""
        self.ticket: tuple[int, ...] = ()
        """The whole numbers that an array of draws was matched against."""
        self.outcomes: set[tuple[Instruction, bool]] = set()

    def windows(self) -> Iterator[tuple[Any, Any]]:
        """Each whole number, every stretch between thresholds, and one beyond each end."""
        cuts = sorted(self.thresholds)
        yield from ((x, x) for x in cuts or self._whole_numbers if x.is_integer())
        if self.ticket:
            yield self.ticket, self.ticket
        if cuts:
            ends = [cuts[0] - abs(cuts[0]) / 2, *cuts, cuts[-1] + abs(cuts[-1]) / 2]
            yield from ((low, high) for low, high in itertools.pairwise(ends) if low < high)


def noting(value: Any, tests: Tests, follows_arithmetic: bool, lines: Lines = ((1, 0),)) -> Any:
    """The same value, whose comparisons are added to `tests` if it is a number or an array.

    Only a site's first draw need follow arithmetic: a running total has a new threshold each step.
    """
    if (kind := _NOTING.get(type(value))) is None:
        return value
    value = value.view(kind) if kind is _Array else kind(value)
    value.origin = tests, follows_arithmetic, lines
    return value


def _comparison(compare: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        result = compare(self, other)
        if self.origin is None:
            return result
        (tests, _, lines), caller = self.origin, sys._getframe(1)
        if not isinstance(other, _NUMBER):
            is_row = np.ndim(self) == 1 and self.dtype.kind == "i" and np.shape(other) == self.shape
            if is_row and np.asarray(other).dtype.kind == "i":
                tests.ticket = tuple(map(int, np.asarray(other)))
            return result
        if len(tests.thresholds) < MOST_THRESHOLDS and -1e300 < float(other) < 1e300:
            draws = ((float(other) - intercept) / slope for slope, intercept in lines if slope)
            tests.thresholds.update(filter(math.isfinite, draws))
        if isinstance(result, np.ndarray):
            outcomes = {bool(result.any()), bool(result.all())}
        else:  # an int leaves a float to do the comparing
            outcomes = set() if result is NotImplemented else {bool(result)}
        tests.outcomes.update(((caller.f_code, caller.f_lasti), x) for x in outcomes)
        return result

    return method


def _arithmetic(operate: Callable[..., Any], line: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        result = operate(self, other)
        if not (self.origin and self.origin[1] and isinstance(other, _NUMBER)):
            return result
        if hasattr(other, "origin") or (isinstance(other, int) and other.bit_length() > 1000):
            return result
        tests, _, lines = self.origin
        return noting(result, tests, True, tuple(line(*x, float(other)) for x in lines))

    return method


def _noting_kind(kind: Any) -> Any:
    def absolute(self: Any) -> Any:
        result = kind.__abs__(self)
        if self.origin is None or len(self.origin[2]) > 1:
            return result
        tests, follows, [(slope, intercept)] = self.origin
        return noting(result, tests, follows, ((slope, intercept), (-slope, -intercept)))

    members = {"origin": None, "__hash__": kind.__hash__, "__abs__": absolute}
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        members[f"__{name}__"] = _comparison(getattr(kind, f"__{name}__"))
    for name, line in _ARITHMETIC.items():
        members[f"__{name}__"] = _arithmetic(getattr(kind, f"__{name}__"), line)
    return type(kind.__name__, (kind,), members)


class _Array(_noting_kind(np.ndarray)):  # type: ignore[misc]
    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What NumPy makes of it is plain."""
        return np.asarray(array) if array.ndim else array[()]

    def __getitem__(self, index: Any) -> Any:
        part = self.view(np.ndarray)[index]
        return part if self.origin is None else noting(part, *self.origin)


_NOTING: dict[type, Any] = {kind: _noting_kind(kind) for kind in (float, int, np.float64, np.int64)}
_NOTING[np.ndarray] = _Array
