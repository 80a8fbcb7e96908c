"""Interval arithmetic on nodes, to prove that a check can never fail and may be left out.

An interval holds every entry of a node in every lane. Integers have exact ends, and truth values
are 0 and 1. Whatever isn't understood may be anything.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import BOOL, FLOAT, INT, UINT, Node
from fermiac.tracing.numpy.ranges import declared_bounds

_DEPTH = 60  # how far back to look
_SLACK = 1e-9  # relative; more than compiled functions and fused operations can round by


class Interval(NamedTuple):
    low: Any
    high: Any
    nan: bool = False
    """Whether it may also be NaN."""

    @property
    def size(self) -> Any:
        return max(-self.low, self.high)


_ANYTHING = {
    BOOL: Interval(0, 1),
    INT: Interval(-(2**63), 2**63 - 1),
    UINT: Interval(0, 2**64 - 1),
    FLOAT: Interval(-math.inf, math.inf, True),
}


def _around(values: list[Any], *operands: Interval) -> Interval | None:
    if any(x != x for x in values):
        return None
    return Interval(min(values), max(values), any(x.nan or x.size == math.inf for x in operands))


def _product(a: Interval, b: Interval) -> Interval | None:
    return _around([x * y if x and y else 0 for x in a[:2] for y in b[:2]], a, b)


def _ratio(a: Interval, b: Interval) -> Interval | None:
    apart = b.low > 0 or b.high < 0
    return _around([x / y for x in a[:2] for y in b[:2]], a, b) if apart else None


def _power(a: Interval, b: Interval) -> Interval | None:
    if a.low < 0:
        return None
    with np.errstate(all="ignore"):
        return _around([float(np.power(x, y)) for x in a[:2] for y in b[:2]], a, b)


def _absolute(a: Interval) -> Interval:
    return Interval(max(a.low, -a.high, 0), a.size, a.nan)


def _rising(function: Callable[[float], Any], least: float = -math.inf) -> Callable[..., Interval]:
    """For a function that never falls, and is NaN below `least`."""

    def rule(a: Interval) -> Interval:
        with np.errstate(all="ignore"):
            low, high = (float(function(float(max(end, least)))) for end in a[:2])
        return Interval(low, high, a.nan or a.low < least)

    return rule


def _wave(a: Interval) -> Interval:
    return Interval(-1.0, 1.0, a.nan or a.size == math.inf)


def _test(always: bool, never: bool, a: Interval, b: Interval) -> Interval:
    return Interval(int(always and not (a.nan or b.nan)), int(not never))


def _equal(a: Interval, b: Interval) -> Interval:
    return _test(a.low == a.high == b.low == b.high, a.high < b.low or b.high < a.low, a, b)


def _not(a: Interval) -> Interval:
    return Interval(1 - a.high, 1 - a.low)


def _either(condition: Interval, a: Interval, b: Interval) -> Interval:
    if condition.low == condition.high:
        return a if condition.low else b
    return Interval(min(a.low, b.low), max(a.high, b.high), a.nan or b.nan)


def _masked(a: Interval, b: Interval) -> Interval | None:
    highs = [x.high for x in (a, b) if x.low >= 0]
    return Interval(0, min(highs)) if highs else None


def _shifted(shift: Callable[[int, int], int]) -> Callable[..., Interval | None]:
    return lambda a, b: (
        _around([shift(x, y) for x in a[:2] for y in b[:2]]) if 0 <= b.low <= b.high < 64 else None
    )


def _from_bits(a: Interval) -> Interval | None:
    if a.low < 0 or a.high >= 0x7FF << 52:
        return None
    return Interval(*np.array(a[:2], np.int64).view(float).tolist())


def _whole(a: Interval) -> Interval | None:
    return None if a.nan or a.size == math.inf else Interval(int(a.low), int(a.high))


_ON_TRUTHS: dict[str, Callable[..., Interval | None]] = {
    "bitwise_and": lambda a, b: Interval(a.low & b.low, a.high & b.high),
    "bitwise_or": lambda a, b: Interval(a.low | b.low, a.high | b.high),
    "bitwise_xor": lambda a, b: _not(_equal(a, b)),
}
_EXACT: dict[str, Callable[..., Interval | None]] = {
    "add": lambda a, b: _around([a.low + b.low, a.high + b.high], a, b),
    "subtract": lambda a, b: _around([a.low - b.high, a.high - b.low], a, b),
    "multiply": _product,
    "negative": lambda a: Interval(-a.high, -a.low, a.nan),
    "absolute": _absolute,
    "where": _either,
    "less": lambda a, b: _test(a.high < b.low, a.low >= b.high, a, b),
    "less_equal": lambda a, b: _test(a.high <= b.low, a.low > b.high, a, b),
    "equal": _equal,
    "not_equal": lambda a, b: _not(_equal(a, b)),
    "bitwise_and": _masked,
    "bitwise_or": lambda a, b: (
        Interval(max(a.low, b.low), a.high + b.high) if min(a.low, b.low) >= 0 else None
    ),
    "left_shift": _shifted(lambda x, y: x << y),
    "right_shift": _shifted(lambda x, y: x >> y),
    "quotient": lambda a, b: Interval(-a.size, a.size),
    "from_bits": _from_bits,
    "to_float64": lambda a: Interval(float(a.low), float(a.high)),
    "to_int64": _whole,
    "to_uint64": _whole,
    "sqrt": _rising(np.sqrt, 0.0),
    **{name: _rising(getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint")},
}
_ROUNDED: dict[str, Callable[..., Interval | None]] = {
    "divide": _ratio,
    "power": _power,
    "log": _rising(np.log, 0.0),
    "log1p": _rising(np.log1p, -1.0),
    **{name: _rising(getattr(np, name)) for name in ("exp", "expm1", "tanh", "arctan")},
    "sin": _wave,
    "cos": _wave,
    "sinpi": _wave,
    "cospi": _wave,
}


class Intervals:
    """Remembers what it has worked out, so it lasts for one trace."""

    def __init__(self) -> None:
        self._found: dict[Node, Interval] = {}

    def never(self, condition: Node) -> bool:
        return not self.of(condition).high

    def of(self, x: Node, depth: int = _DEPTH) -> Interval:
        if x not in self._found:
            widest = _ANYTHING.get(x.dtype, _ANYTHING[FLOAT])
            found = self._worked_out(x, depth - 1) if depth else None
            wraps = found is None or found.low < widest.low or found.high > widest.high
            self._found[x] = widest if found is None or wraps else found
        return self._found[x]

    def _worked_out(self, x: Node, depth: int) -> Interval | None:
        if x.op == "const":
            return _of_values(x.attrs[0])
        if x.op == "input":
            low, high = declared_bounds(x)
            return Interval(int(low), int(high)) if high < math.inf else None
        if x.op == "arange":
            return Interval(0, x.size - 1)
        if x.op in ("view", "gather", "reduce"):
            a = self.of(x.args[0], depth)
            adds = x.op == "reduce" and x.attrs[0] == "sum"
            count = x.args[0].size // x.size
            return _widened(_product(a, Interval(count, count)), x) if adds else a
        if x.op == "concatenate":
            lows, highs, nans = zip(*(self.of(arg, depth) for arg in x.args), strict=True)
            return Interval(min(lows), max(highs), any(nans))
        rule = _EXACT.get(x.op) or _ROUNDED.get(x.op)
        if x.dtype == BOOL:
            rule = _ON_TRUTHS.get(x.op, rule)
        if rule is None:
            return None
        args = [self.of(arg, depth) for arg in x.args]
        if len(args) == 2 and x.args[0] is x.args[1]:
            if x.op == "not_equal":
                return Interval(0, int(args[0].nan))
            if x.op == "multiply":
                args = [_absolute(args[0])] * 2
        elif x.op == "multiply" and (factor := self._beside_square(x, depth)):
            args = [factor, _product(*[_absolute(args[1])] * 2) or _ANYTHING[FLOAT]]
            return _widened(_product(*args), x)
        return _widened(rule(*args), x) if x.op in _ROUNDED else rule(*args)

    def _beside_square(self, product: Node, depth: int) -> Interval | None:
        """The c in a product written as `c * b * b` or `-b * b`."""
        a, b = product.args
        if a.op not in ("negative", "multiply") or a.args[-1] is not b:
            return None
        return Interval(-1, -1) if a.op == "negative" else self.of(a.args[0], depth)


def _widened(a: Interval | None, x: Node) -> Interval | None:
    if a is None or x.dtype != FLOAT:
        return a
    low, high = (1 - math.copysign(_SLACK, a.low)), (1 + math.copysign(_SLACK, a.high))
    return Interval(a.low * low, a.high * high, a.nan)


def _of_values(values: Any) -> Interval | None:
    if not values.size:
        return Interval(0, 0)
    low, high = (values.min().item(), values.max().item()) if values.ndim else [values.item()] * 2
    return Interval(low + 0, high + 0) if low == low else None
