"""Arithmetic on traced values that stand for Python's own floats, integers and truth values.

The value is NumPy's wherever the two agree. Elsewhere there is an exception, as in Python, or the
status "inexact". An integer is held in 64 bits, or in a float if it is likely to outgrow them.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.arithmetic import fma
from fermiac.graph.nodes import FLOAT, INT, cast, const
from fermiac.tracing.kinds import (
    BIG,
    EXACT,
    LARGEST,
    PYTHON,
    Kind,
    is_big,
    kind_of,
    relabelled,
    with_kind,
)
from fermiac.tracing.numpy.ufuncs import whole_power
from fermiac.tracing.python import prelude
from fermiac.tracing.python.bitsets import MOST_BITS, Bits, shifted
from fermiac.tracing.python.values import undecided
from fermiac.tracing.tracer import InexactError, Tracer, may_raise, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

COMPARISONS = ("lt", "le", "eq", "ne", "gt", "ge")
_DIVISIONS = ("truediv", "floordiv", "mod")
_BITWISE = ("and", "or", "xor")
_STEP = 2**16  # the most that may be added to an integer with no check
_CLOSE = 1e-11  # relative; more than the error of an integer that is held in a float
_LOW_POWER = 3  # up to which the power of an integer stays in 64 bits, and is checked
_TOO_BIG = "an integer is too big to be held exactly"


def is_number(x: Any) -> bool:
    if isinstance(x, Tracer):
        return not x.ndim
    return type(x) in (float, int, bool) or isinstance(x, np.integer | np.floating | np.bool_)


def letter(x: Any) -> str:
    """Whether it is a float, an integer or a truth value: "f", "i" or "b"."""
    if type(x) in (float, int, bool):
        return type(x).__name__[0]
    return "i" if is_big(x) else str(getattr(x, "dtype", np.dtype(float)).kind).replace("u", "i")


def real(x: Any) -> Any:
    """An integer that is held in a float, as the float that Python would make of it."""
    return with_kind(x, Kind(x.python)) if isinstance(x, Tracer) and is_big(x) else x


def exact(x: Any) -> Any:
    """An integer that is held in a float, in 64 bits."""
    if not (isinstance(x, Tracer) and is_big(x)):
        return x
    may_raise(node_of(((abs(x) >= EXACT) | (np.floor(x) != x)).any()), InexactError(_TOO_BIG))
    return with_kind(x.astype(int), Kind(x.python))


def _float(x: Any) -> Any:
    return Tracer(cast(x.node, FLOAT) if isinstance(x, Tracer) else const(float(x)))


def binary(machine: Machine, name: str, a: Any, b: Any, by_numpy: Callable[..., Any]) -> Any:
    """An operator on two numbers, of which one at least is traced."""
    kinds = kind_of(a), kind_of(b)
    flags = [kind.python for kind in kinds if kind.python is not True]
    if any(flag is False for flag in flags):
        return by_numpy(a, b)
    unknown = any(flag is None for flag in flags)
    python = None if unknown else functools.reduce(operator.and_, flags) if flags else True
    letters = letter(a) + letter(b)
    narrow = any(kind.dtype is not None and kind.dtype is not BIG for kind in kinds)
    differs = narrow or (letters == "bb" and name not in (*COMPARISONS, *_BITWISE))
    if python is True or not (differs or (name == "pow" and "f" not in letters)):
        return Arithmetic(machine, python).binary(name, a, b)
    if python is None:
        if differs:
            raise undecided()
        return Arithmetic(machine, None).binary(name, a, b)

    def by_python() -> Any:
        return Arithmetic(machine, True).binary(name, a, b)

    # Where they aren't both Python's, the one that may be NumPy's is.
    others = [relabelled(x) if all(kind_of(x).python is f for f in flags) else x for x in (a, b)]
    return machine.call(prelude.either, python, by_python, lambda: by_numpy(*others))


def unary(machine: Machine, name: str, x: Tracer, by_numpy: Callable[..., Any]) -> Any:
    function, kind = getattr(operator, name), kind_of(x)
    if name == "invert":
        x, kind = exact(x), Kind(x.python) if is_big(x) else kind
    if letter(x) != "b" and (kind.dtype is None or is_big(x)):
        return with_kind(function(x), kind)
    if x.python is None:
        raise undecided()

    def by_python() -> Any:
        return with_kind(function(x.astype(int) if letter(x) == "b" else x), PYTHON)

    return machine.call(prelude.either, x.python, by_python, lambda: by_numpy(relabelled(x)))


def rounded(x: Tracer, digits: int) -> Any:
    """`round(x, digits)` for a Python float, which rounds the exact product, and not its float."""
    scale = 10.0 ** abs(digits)
    if digits >= 0:
        scaled = x * scale
        lost = Tracer(fma(x.node, scale, -scaled.node))
    else:
        scaled = x / scale
        lost = Tracer(fma(-scaled.node, scale, x.node))
    is_tie = (scaled - np.floor(scaled) == 0.5) & (lost != 0)
    whole = np.where(is_tie, np.floor(scaled) + (lost > 0), np.rint(scaled))
    return np.where(abs(scaled) < EXACT, whole / scale if digits >= 0 else whole * scale, x)


class Arithmetic:
    """For operands that are both Python's where `python` holds, and otherwise behave alike."""

    def __init__(self, machine: Machine, python: Any) -> None:
        self.machine, self.python = machine, python

    def refuse(self, condition: Any, error: Exception) -> None:
        if self.python is None:
            error = InexactError("whether a number is Python's or NumPy's isn't known")
        elif self.python is not True:
            condition = self.python & condition
        may_raise(node_of(condition), error)

    def size(self, x: Any) -> Any:
        return self.machine.intervals.of(x.node).size if isinstance(x, Tracer) else abs(x)

    def binary(self, name: str, a: Any, b: Any) -> Any:
        function, letters = getattr(operator, f"__{name}__"), letter(a) + letter(b)
        if name in _DIVISIONS:
            self.refuse(b == 0, ZeroDivisionError("division by zero"))
        if name in COMPARISONS:
            result = self._compared(function, a, b)
        elif letters == "bb" and name in _BITWISE:
            result = function(a, b)
        elif "f" in letters:
            a, b = (_float(x) if is_big(x) else x for x in (a, b))
            result = self._power(_float(a), _float(b)) if name == "pow" else function(a, b)
        else:
            a, b = (x + 0 if letter(x) == "b" else x for x in (a, b))
            result = self._on_integers(name, function, a, b)
        if isinstance(result, Bits):
            return result
        return with_kind(result, Kind(self.python, kind_of(result).dtype))

    def _compared(self, function: Any, a: Any, b: Any) -> Any:
        if is_big(a) or is_big(b):
            a, b = _float(a), _float(b)
            close = (abs(a) >= EXACT) & (abs(b) >= EXACT) & (abs(a - b) <= _CLOSE * abs(a))
            may_raise(node_of(close & np.isfinite(a)), InexactError(_TOO_BIG))
        elif {letter(a), letter(b)} == {"f", "i"} and min(self.size(a), self.size(b)) >= EXACT:
            self.refuse((a == b) & (abs(_float(a)) >= EXACT), InexactError(_TOO_BIG))
        return function(a, b)

    def _power(self, a: Any, b: Any) -> Any:
        result, finite = a**b, np.isfinite(a) & np.isfinite(b)
        self.refuse(finite & (a == 0) & (b < 0), ZeroDivisionError("zero to a negative power"))
        self.refuse((a < 0) & (np.floor(b) < b), InexactError("a power is complex"))
        self.refuse(finite & np.isinf(result), OverflowError("a power is out of range"))
        return result

    def _big(self, value: Any) -> Any:
        may_raise(node_of(np.isinf(value)), InexactError(_TOO_BIG))
        if self.python is not True:  # NumPy's would wrap
            may_raise(node_of(abs(value) >= LARGEST), InexactError(_TOO_BIG))
        return with_kind(value, Kind(True, BIG))

    def _on_integers(self, name: str, function: Any, a: Any, b: Any) -> Any:
        big = is_big(a) or is_big(b)
        if name == "pow":
            return self._integer_power(a, b)
        if name == "truediv":
            if not big:  # Python rounds once, and NumPy rounds each operand first
                self.refuse((abs(a) > 2**53) | (abs(b) > 2**53), InexactError(_TOO_BIG))
            return _float(a) / _float(b) if big else a / b
        if name == "mul":
            return self._product(a, b)
        if name in ("add", "sub") and big:
            x, y = _float(a), _float(b)
            result, larger = function(x, y), np.maximum(abs(x), abs(y))
            cancels = (larger >= EXACT) & (abs(result) < np.maximum(EXACT, 0.25 * larger))
            may_raise(node_of(cancels), InexactError(_TOO_BIG))
            return self._big(result)
        if name in ("add", "sub"):
            if min(self.size(a), self.size(b)) > _STEP:
                large = (abs(a) >= LARGEST // 2) | (abs(b) >= LARGEST // 2)
                self.refuse(large, InexactError(_TOO_BIG))
            return function(a, b)
        a, b = (exact(with_kind(_float(x), Kind(True, BIG))) if is_big(x) else x for x in (a, b))
        if name.endswith("shift"):
            self.refuse(b < 0, ValueError("negative shift count"))
        if name == "lshift":
            reach = int(self.size(a)).bit_length() + self.size(b)
            if self.python is True and self.size(a) < EXACT and 62 < reach <= MOST_BITS:
                return shifted(a, b, reach)
            room = LARGEST >> np.maximum(Tracer(node_of(b)), 0)
            self.refuse((abs(a) >= room) & (a != 0), InexactError(_TOO_BIG))
        return function(a, b)

    def _product(self, a: Any, b: Any) -> Any:
        big = is_big(a) or is_big(b)
        if not big and self.size(a) * self.size(b) < LARGEST:
            return a * b
        rough = _float(a) * _float(b)
        if big or (self.python is True and self.machine.lets_integers_grow):
            return self._big(rough)
        self.refuse(abs(rough) >= LARGEST, InexactError(_TOO_BIG))
        return a * b

    def _integer_power(self, a: Any, b: Any) -> Any:
        """It is a fraction if the exponent is negative, and so is held in a float then too."""
        if type(b) is int and 0 < b <= _LOW_POWER:
            return functools.reduce(self._product, [a] * b)
        x, y = _float(a), _float(b)
        self.refuse((x == 0) & (y < 0), ZeroDivisionError("zero to a negative power"))
        if self.python is None:
            self.refuse(y < 0, ValueError("a negative power"))
        may_raise(node_of(abs(y) >= EXACT), InexactError(_TOO_BIG))
        if self.machine.intervals.never(node_of(y > 0)) and not (type(b) is int and b == 0):
            return x**y
        whole = Tracer(whole_power(cast(x.node, INT), cast(y.node, INT)))
        fits = self.size(y) * math.log2(max(self.size(a), 1)) < math.log2(LARGEST)
        if fits and not (is_big(a) or is_big(b)) and self.machine.intervals.never(node_of(y < 0)):
            return whole
        rough = x**y
        is_whole = (y >= 0) & (abs(rough) < LARGEST) & (np.floor(x) == x) & (np.floor(y) == y)
        return self._big(np.where(is_whole, whole, rough))
