"""Finds where the equations may jump: their comparisons and roundings of t and y.

The solver lands on each such place, so that it neither steps over a short dose nor loses the
derivative in the time of a change.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import concatenate, gather, reshape
from fermiac.graph.nodes import FLOAT, Node, broadcast, cast, const, elementwise, known
from fermiac.graph.program import ancestors, inline
from fermiac.tracing.tracer import Array

_MOST_PASSES = 100  # of a loop, as over doses, whose comparisons are looked for
_MOST_KNOTS = 2000  # a finer table stands for a smooth curve


class Switches(NamedTuple):
    """Vectors with an entry for each. A level changes as its position passes `low` or `high`."""

    position: Any
    level: Any
    low: Any
    high: Any
    reads_state: Any = False

    def changed(self, after: Switches) -> Array:
        return abs(after.level - self.level) > 0

    def first_changed(self, after: Switches) -> Array:
        """A mask with one entry set, or none."""
        order = np.arange(len(self.level))
        return order == np.where(self.changed(after), order, len(order)).min()

    def gap(self, rises: Array) -> Array:
        """How far each position is from the edge that it is heading for."""
        return np.where(rises, self.high, self.low) - self.position

    def share(self, after: Switches) -> Array:
        """For each that has changed, how far along the step it did so."""
        share = self.gap(after.level > self.level) / (after.position - self.position)
        return np.where(share > 0, np.minimum(share, 1.0), 0.0)


def switches_in(slope: Node, state: Sequence[Node], events: Sequence[Node]) -> Switches | None:
    """The events come first, and each other switch before those that depend on it."""
    found = [Switches(x, where(x < 0.0, -1.0, cast(x > 0.0, FLOAT)), 0.0, 0.0) for x in events]
    reads_state = {state[0]: False, state[1]: True}
    for node in _written_out([slope], state[0].serial):
        moving = [reads_state[arg] for arg in node.args if arg in reads_state]
        if moving and node not in reads_state:
            reads_state[node] = any(moving)
            if switch := _switch(node):
                found.append(switch._replace(reads_state=any(moving)))
    rows = [[reshape(broadcast(x, s.level.shape), (s.level.size,)) for x in s] for s in found]
    return Switches(*map(concatenate, zip(*rows, strict=True))) if found else None


def _written_out(outputs: Sequence[Node], start: int) -> Iterator[Node]:
    """The nodes made since `start`, and those of each pass of the short loops among them."""
    for node in ancestors(outputs, lambda node: node.serial < start or node.op == "rank"):
        if node.serial < start:
            continue
        if node.op == "rank":  # how it is worked out is of no concern
            yield from _written_out(node.args[1:], start)
        yield node
        if node.op != "scan" or (passes := known(node.args[0])) is None or passes > _MOST_PASSES:
            continue
        body, count = node.attrs
        carried = node.args[1 : 1 + count]
        for i in range(int(passes)):
            index = const(i)
            carried = tuple(inline(body, [index, *carried, *node.args[1 + count :]]))
            yield from _written_out(carried, index.serial)


def _switch(node: Node) -> Switches | None:
    """None unless the node jumps as a float changes."""
    if node.op == "rank" and 0 < node.args[1].size <= _MOST_KNOTS:
        _, table, x = node.args
        return Switches(x, cast(node, FLOAT), gather(table, node - 1), gather(table, node))
    if (x := node.args[0]).dtype != FLOAT:
        return None
    match node.op:
        case "less" | "less_equal":
            bounds = [value for arg in node.args if (value := known(arg)) is not None]
            if any(np.isinf(bound).all() for bound in bounds):
                return None
            gap = x - node.args[1] if node.op == "less" else node.args[1] - x
            return Switches(gap, -cast(gap < 0.0, FLOAT), 0.0, 0.0)
        case "fmod":  # its level is read from its result, so that the two round alike
            below = where(node * node.args[1] < 0.0, 1.0, 0.0)
            level = elementwise("rint", (x - node) / node.args[1]) - below
            return Switches(x / node.args[1], level, level, level + 1.0)
        case "floor" | "trunc" | "to_int64" | "ceil" | "rint":
            position = -x if node.op == "ceil" else x + 0.5 if node.op == "rint" else x
            level = elementwise("floor", position)
            return Switches(position, level, level, level + 1.0)
    return None
