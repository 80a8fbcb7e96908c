"""What a function returned, as one plain structure of Tracers and constants."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from fermiac.graph.arithmetic import where
from fermiac.graph.nodes import FLOAT, Node
from fermiac.graph.program import ancestors
from fermiac.graph.rounding import keep_rounding
from fermiac.tracing.events import Interpretation
from fermiac.tracing.kinds import real_dtype
from fermiac.tracing.python.bitsets import as_number
from fermiac.tracing.python.heap import check_shape
from fermiac.tracing.python.memory import ALIASED
from fermiac.tracing.python.others import StandIn
from fermiac.tracing.python.stacked import is_stacked
from fermiac.tracing.python.values import (
    Choice,
    LocatedError,
    Undecided,
    is_numeric,
    tuple_like,
    undecided,
)
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine
    from fermiac.tracing.python.recorder import Recorder


def settled(machine: Machine, value: Any, start: int) -> Interpretation:
    """The result over all paths: NaN on those that failed."""
    value, recorder = _plain(machine, value), machine.recorder
    returned = machine.path.condition(machine.paths.root)
    if returned.op != "const" or recorder.may_fail:
        value = _spoiled(value, returned, recorder)
    result = recorder.interpretation(value)
    check_outputs(machine, [*_nodes(value), result.status, *result.taken], start)
    return result


def check_outputs(
    machine: Machine, outputs: list[Node], start: int, inputs: Sequence[Node] = ()
) -> None:
    """Refuse nodes made since `start` that mean nothing, and settle how the others are rounded."""
    for node in ancestors(outputs, lambda node: node.serial < start):
        if place := machine.memory.spoiled.get(node):
            raise LocatedError(f"{place}: {ALIASED}")
        if node.op == "input" and node.serial > start and node not in inputs:
            raise UntraceableError("a value is used outside the loop that made it")
    keep_rounding(outputs, start)


def _spoiled(x: Any, returned: Node, recorder: Recorder) -> Any:
    if isinstance(x, dict):
        return {key: _spoiled(item, returned, recorder) for key, item in x.items()}
    if isinstance(x, tuple | list):
        items = [_spoiled(item, returned, recorder) for item in x]
        return tuple_like(x, items) if isinstance(x, tuple) else items
    if x is None or isinstance(x, str):
        return x
    node = node_of(x)
    if node.dtype != FLOAT and recorder.records_branches:
        return x
    node = where(returned, node, math.nan)
    return Tracer(node + recorder.poison.node if recorder.may_fail else node)


def _plain(machine: Machine, x: Any) -> Any:
    if isinstance(x, Choice):
        return _either(x.condition, _plain(machine, x.then), _plain(machine, x.otherwise))
    if isinstance(x, Undecided):
        raise undecided()
    if isinstance(x, StandIn):
        x = x.as_result(machine)
    check_shape(x)
    if isinstance(x, Tracer) and real_dtype(x).kind == "c":
        raise UntraceableError("the function returns a complex number")
    if is_stacked(x):
        x = machine.lists.plain(x)
    if isinstance(x, tuple):
        return tuple_like(x, [_plain(machine, item) for item in x])
    if isinstance(x, dict):
        return {key: _plain(machine, item) for key, item in x.items()}
    if isinstance(x, list):
        return [_plain(machine, item) for item in x]
    return machine.memory.current(as_number(x))


def _either(condition: Node, a: Any, b: Any) -> Any:
    """One of two results. `-inf` alone goes with `(log_density, blobs)`, and None with anything."""
    if isinstance(b, tuple | list | dict) and not isinstance(a, tuple | list | dict):
        return _either(~condition, b, a)
    if isinstance(a, dict) and (b is None or (isinstance(b, dict) and a.keys() == b.keys())):
        return {key: _either(condition, a[key], b and b[key]) for key in a}
    if isinstance(a, tuple | list):
        if not isinstance(b, tuple | list):
            b = [b, *[None] * (len(a) - 1)][: len(a)]
        if len(a) == len(b):
            items = [_either(condition, x, y) for x, y in zip(a, b, strict=True)]
            return tuple_like(a, items) if isinstance(a, tuple) else items
    elif not isinstance(a, dict):
        if all(x is None or isinstance(x, str) for x in (a, b)):
            return a or b
        x, y = (node_of(math.nan if item is None else item) for item in (a, b))
        if x.shape == y.shape or () in (x.shape, y.shape):
            return Tracer(where(condition, x, y))
    elif is_numeric(b):
        return _either(condition, a, None)
    raise UntraceableError("the function's results have different shapes on different branches")


def _nodes(x: Any) -> Iterator[Node]:
    if isinstance(x, Tracer):
        yield x.node
    elif isinstance(x, tuple | list | dict):
        for item in x.values() if isinstance(x, dict) else x:
            yield from _nodes(item)
