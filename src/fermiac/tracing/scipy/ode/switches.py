"""Finds where the equations may jump: their comparisons and roundings of t and y.

The solver lands on each such place, so that it neither steps over a short dose nor loses the
derivative in the time of a change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import concatenate, reshape
from fermiac.graph.nodes import FLOAT, Node, cast, const, elementwise, known
from fermiac.graph.program import ancestors, inline

AT_ZERO = -0.5
"""The level of an event's function where it is exactly 0."""
_MOST_PASSES = 100  # of a loop, as over doses, whose comparisons are looked for


class Switches(NamedTuple):
    """Vectors with an entry for each. A level changes where its position passes a whole number."""

    position: Any
    level: Any
    reads_state: Any


def switches_in(slope: Node, state: Sequence[Node], events: Sequence[Node]) -> Switches | None:
    """The events come first, and each other switch before those that depend on it."""
    found = [(x, where(x < 0.0, -1.0, where(x.eq(0.0), AT_ZERO, 0.0)), False) for x in events]
    reads_state = {state[0]: False, state[1]: True}
    for node in _written_out([slope], state[0].serial):
        if moving := [reads_state[arg] for arg in node.args if arg in reads_state]:
            reads_state[node] = any(moving)
            if switch := _switch(node):
                found.append((*switch, reads_state[node]))
    if not found:
        return None
    positions, levels, flags = zip(*found, strict=True)
    joined = (concatenate([reshape(x, (x.size,)) for x in part]) for part in (positions, levels))
    return Switches(*joined, const(np.repeat(flags, [x.size for x in positions])))


def _written_out(outputs: Sequence[Node], start: int) -> Iterator[Node]:
    """The nodes made since `start`, and those of each pass of the short loops among them."""
    for node in ancestors(outputs, lambda node: node.serial < start):
        if node.serial < start:
            continue
        yield node
        if node.op != "scan" or (passes := known(node.args[0])) is None or passes > _MOST_PASSES:
            continue
        body, count = node.attrs
        carried = node.args[1 : 1 + count]
        for i in range(int(passes)):
            index = const(i)
            carried = tuple(inline(body, [index, *carried, *node.args[1 + count :]]))
            yield from _written_out(carried, index.serial)


def _switch(node: Node) -> tuple[Node, Node] | None:
    """Its position and level, if the node jumps as a float changes."""
    if not node.args or node.args[0].dtype != FLOAT:
        return None
    x = node.args[0]
    match node.op:
        case "less" | "less_equal":
            bounds = [value for arg in node.args if (value := known(arg)) is not None]
            if any(np.isinf(bound).all() for bound in bounds):
                return None
            gap = x - node.args[1] if node.op == "less" else node.args[1] - x
            return gap, -cast(gap < 0.0, FLOAT)
        case "floor" | "trunc" | "to_int64":
            position = x
        case "ceil":
            position = -x
        case "rint":
            position = x + 0.5
        case "fmod":
            position = x / node.args[1]
            return position, elementwise("rint", (x - node) / node.args[1])
        case _:
            return None
    return position, elementwise("floor", position)
