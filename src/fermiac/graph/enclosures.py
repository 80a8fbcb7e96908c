"""Runs a graph on boxes of inputs, and gives a box that holds every result (Moore 1966).

Each entry of each array has a range of its own, and each lane a box of its own. Only what decides
a branch is understood: comparisons, logic, plain arithmetic, rearranging, and short loops. Any
other result may be anything.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import BOOL, ELEMENTWISE, FLOAT, INT, OPS, UINT, Type
from fermiac.graph.program import Graph, Step, literal_value


class Box(NamedTuple):
    """Arrays with a leading axis of lanes. Truth values are 0 and 1."""

    low: Any
    high: Any
    nan: Any
    """Whether it may be NaN, besides anything in its range."""


class Codes(NamedTuple):
    """A small whole number, such as the one that says how a loop was left."""

    may_be: Any
    """By lane and value."""


_CODES = np.arange(32)
_SPLITS = 3  # loops in a row whose ways out are told apart; each multiplies the work

Value = Any
"""A `Box` or `Codes`; an array, if it is exact; None, if it may be anything; or a loop's list."""


def enclose(graph: Graph, args: Sequence[Value], largest: int, passes: int) -> list[Value]:
    """Arrays of over `largest` entries, and loops of over so many `passes`, may be anything."""
    with np.errstate(all="ignore"):
        return _finished(graph, list(args), largest, passes, _SPLITS)


def _finished(
    graph: Graph, values: list[Value], largest: int, passes: int, splits: int
) -> list[Value]:
    """The outputs, given the first values. Each way out of a loop is followed by itself."""
    for step in graph.steps[len(values) - len(graph.inputs) :]:
        operands = [values[arg] for arg in step.args]
        if step.op in ("call", "when", "scan"):
            value = _nested(step, operands, largest, passes)
        elif step.dtype == UINT or math.prod(step.shape) > largest:
            value = None
        else:
            value = _on_codes(graph, step, values) or _step(graph, step, operands, largest)
        if step.op == "result" and isinstance(value, Codes) and splits:
            outputs: list[Value] = []
            for code in np.flatnonzero(value.may_be.any(axis=0)):
                case = _finished(graph, [*values, np.array([code])], largest, passes, splits - 1)
                may = 1.0 * value.may_be[:, code]
                least = may * ~value.may_be[:, :code].any(axis=1)
                outputs = _chosen(Box(least, may, least < 0), case, outputs or case, graph)
            return outputs
        values.append(value)
    return [values[output] for output in graph.outputs]


def _chosen(condition: Box, these: list[Value], others: list[Value], graph: Graph) -> list[Value]:
    """Between two sets of a graph's outputs."""
    return [
        _filled(_either(_box_aligned(condition, kind), as_box(a, kind), as_box(b, kind)), kind)
        for a, b, kind in zip(these, others, graph.output_types, strict=True)
    ]


def _step(graph: Graph, step: Step, args: list[Value], largest: int) -> Value:
    op = step.op.removeprefix("strict_")
    if op == "literal":
        return literal_value(step)[None]
    if op == "result":
        return args[0] and args[0][step.attrs[0]]
    if args and all(x is None for x in args):
        return None
    is_exact = all(isinstance(x, np.ndarray) for x in args)
    types = [graph.type_of(arg) for arg in step.args]
    if step.op in ELEMENTWISE and is_exact:
        return ELEMENTWISE[step.op].value(*(_aligned(x, step) for x in args))
    if step.op in OPS and is_exact and (function := OPS[step.op].value):
        return function(step, *args)
    if op in _ON_ENTRIES and (step.dtype == BOOL or not op.startswith("bitwise")):
        boxes = [_box_aligned(box, step) for box in map(as_box, args, types)]
        return _filled(_ON_ENTRIES[op](*boxes), step)
    moved = {"view": 1, "gather": 1, "reduce": 1, "update": 2, "scatter": 2}.get(op, 0)
    moved = len(args) if op == "concatenate" else moved
    adds = op in ("update", "scatter") and step.attrs[-1]
    if not moved or adds or not all(isinstance(x, np.ndarray) for x in args[moved:]):
        return None
    if any(math.prod(kind.shape) > largest for kind in types):
        return None
    boxes = [_filled(as_box(x, kind), kind) for x, kind in zip(args[:moved], types, strict=False)]
    if op == "reduce":
        return _reduced(boxes[0], step.attrs[0], tuple(axis + 1 for axis in step.attrs[1]))
    rearrange: Any = OPS[op].value
    return Box(*(rearrange(step, *parts, *args[moved:]) for parts in zip(*boxes, strict=True)))


def _on_codes(graph: Graph, step: Step, values: list[Value]) -> Value:
    """A range would lose that a loop which has been left one way or another has not run out."""
    if step.op not in ("where", "equal") or step.shape or graph.type_of(step.args[-1]).dtype != INT:
        return None
    a, b = (_may_be(values[arg]) for arg in step.args[-2:])
    if a is None or b is None or all(isinstance(values[arg], np.ndarray) for arg in step.args):
        return None
    if step.op == "equal":
        return Box(1.0 * ((a | b).sum(axis=1) == 1), 1.0 * (a & b).any(axis=1), np.zeros(1, bool))
    test = graph.steps[place] if (place := step.args[0] - len(graph.inputs)) >= 0 else None
    if test and test.op == "equal" and test.args[0] == step.args[2]:
        other = values[test.args[1]]
        b = b & (other[:, None] != _CODES) if isinstance(other, np.ndarray) else b
    low, high, _ = as_box(values[step.args[0]], Type((), BOOL))
    return Codes((a & (high > 0)[:, None]) | (b & (low < 1)[:, None]))


def _may_be(value: Value) -> Any:
    if isinstance(value, np.ndarray) and 0 <= value[0] < len(_CODES):
        return value[:, None] == _CODES
    return value.may_be if isinstance(value, Codes) else None


def _nested(step: Step, args: list[Value], largest: int, passes: int) -> list[Value] | None:
    body = step.attrs[0]
    if step.op == "call":
        return (
            enclose(body, args, largest, passes) if len(step.attrs) == 1 else None
        )  # else a solver
    state, fixed = args[1 : 1 + step.attrs[1]], args[1 + step.attrs[1] :]
    if step.op == "when":
        after = enclose(body, [np.zeros(1, int), *args[1:]], largest, passes)
        return _chosen(as_box(args[0], Type((), BOOL)), after, state, body)
    if not isinstance(args[0], np.ndarray) or args[0][0] > passes:
        return None
    for i in range(args[0][0]):
        state = enclose(body, [np.array([i]), *state, *fixed], largest, passes // args[0][0])
    return state


def as_box(value: Value, kind: Type) -> Box:
    """Its arrays broadcast to that shape, after their lanes."""
    if isinstance(value, Box):
        return value
    if isinstance(value, Codes):
        low, high = value.may_be.argmax(axis=1), (value.may_be * _CODES).max(axis=1)
        return Box(1.0 * low, 1.0 * high, np.zeros(1, bool))
    if value is None:
        ones = np.ones((1,) * (1 + len(kind.shape)))
        low, high = (0.0, 1.0) if kind.dtype == BOOL else (-np.inf, np.inf)
        return Box(low * ones, high * ones, ones == (kind.dtype == FLOAT))
    # A failure's NaN counts as anything, so that no conclusion hides it from the user.
    return Box(
        np.fmax(value, -np.inf, dtype=float), np.fmin(value, np.inf, dtype=float), value != value
    )


def _aligned(x: Any, kind: Step | Type) -> Any:
    missing = 1 + len(kind.shape) - x.ndim
    return x[(slice(None), *[None] * missing)] if missing else x


def _box_aligned(box: Box, kind: Step | Type) -> Box:
    return Box(*(_aligned(x, kind) for x in box)) if box.low.ndim <= len(kind.shape) else box


def _filled(box: Box, kind: Step | Type) -> Box:
    if all(x.shape[1:] == kind.shape for x in box):
        return box
    return Box(*(np.broadcast_to(x, (len(x), *kind.shape)) for x in box))


def _reduced(a: Box, kind: str, axes: tuple[int, ...]) -> Box:
    nan = a.nan.any(axes)
    if kind in ("min", "max"):
        return Box(getattr(a.low, kind)(axes), getattr(a.high, kind)(axes), nan)
    nan = nan | ((a.low == -np.inf).any(axes) & (a.high == np.inf).any(axes))
    return _of_sums(a.low.sum(axes), a.high.sum(axes), nan)


def _of_sums(low: Any, high: Any, nan: Any) -> Box:
    """A term that is surely infinite makes the sum so, or else NaN."""
    return Box(np.fmin(low, np.inf), np.fmax(high, -np.inf), nan)


def _sum(a: Box, b: Box) -> Box:
    cancels = np.isnan(a.low + b.high) | np.isnan(a.high + b.low)
    return _of_sums(a.low + b.low, a.high + b.high, a.nan | b.nan | cancels)


def _negative(a: Box) -> Box:
    return Box(-a.high, -a.low, a.nan)


def _corners(function: Callable[[Any, Any], Any], a: Box, b: Box, is_unsure: Any = False) -> Box:
    ends = np.stack(np.broadcast_arrays(*(function(x, y) for x in a[:2] for y in b[:2])))
    low, high = ends.min(axis=0), ends.max(axis=0)
    is_unsure = is_unsure | np.isnan(low)
    nan = a.nan | b.nan | is_unsure | np.isinf(low) | np.isinf(high)
    return Box(np.where(is_unsure, -np.inf, low), np.where(is_unsure, np.inf, high), nan)


def _test(always: Any, never: Any, a: Box, b: Box) -> Box:
    low = 1.0 * (always & ~(a.nan | b.nan))
    return Box(low, 1.0 - never, np.zeros((1,) * low.ndim, bool))


def _equal(a: Box, b: Box) -> Box:
    always = (a.low == b.high) & (a.high == b.low)
    return _test(always, (a.high < b.low) | (b.high < a.low), a, b)


def _unequal(a: Box, b: Box) -> Box:
    low, high, nan = _equal(a, b)
    return Box(1 - high, 1 - low, nan)


def _either(condition: Box, a: Box, b: Box) -> Box:
    may, may_not = condition.high > 0, condition.low < 1
    return Box(
        np.minimum(np.where(may, a.low, np.inf), np.where(may_not, b.low, np.inf)),
        np.maximum(np.where(may, a.high, -np.inf), np.where(may_not, b.high, -np.inf)),
        (may & a.nan) | (may_not & b.nan),
    )


def _both_ends(function: Callable[..., Any]) -> Callable[..., Box]:
    return lambda a, b: Box(function(a.low, b.low), function(a.high, b.high), a.nan | b.nan)


def _rising(function: Callable[..., Any]) -> Callable[[Box], Box]:
    def rule(a: Box) -> Box:
        low, high = function(a.low), function(a.high)
        return Box(np.fmax(low, -np.inf), np.fmin(high, np.inf), a.nan | np.isnan(low))

    return rule


def _exponential(a: Box) -> Box:
    """Looser than it might be, so that overflow and underflow prove nothing."""
    high = np.where(a.high == -np.inf, 0, np.exp(np.maximum(a.high, -200)))
    return Box(np.exp(np.minimum(a.low, 200)), high, a.nan)


_ON_ENTRIES: dict[str, Callable[..., Box]] = {
    "add": _sum,
    "subtract": lambda a, b: _sum(a, _negative(b)),
    "negative": _negative,
    "multiply": lambda a, b: _corners(np.multiply, a, b),
    "divide": lambda a, b: _corners(np.divide, a, b, (b.low <= 0) & (b.high >= 0)),
    "absolute": lambda a: Box(
        np.maximum(np.maximum(a.low, -a.high), 0), np.maximum(-a.low, a.high), a.nan
    ),
    "exp": _exponential,
    **{name: _rising(getattr(np, name)) for name in ("log", "log10", "sqrt")},
    "to_float64": lambda a: a,
    "to_int64": lambda a: Box(
        np.where(a.nan, -np.inf, np.floor(a.low)),
        np.where(a.nan, np.inf, np.ceil(a.high)),
        a.nan & False,
    ),
    "less": lambda a, b: _test(a.high < b.low, a.low >= b.high, a, b),
    "less_equal": lambda a, b: _test(a.high <= b.low, a.low > b.high, a, b),
    "equal": _equal,
    "not_equal": _unequal,
    "bitwise_xor": _unequal,
    "bitwise_and": _both_ends(np.minimum),
    "bitwise_or": _both_ends(np.maximum),
    "where": _either,
}
