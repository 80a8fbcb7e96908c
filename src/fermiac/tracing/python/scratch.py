"""The scratch space of a solver's callback, such as a preallocated array of derivatives.

Nobody can say what the last call left there. So the callback may only write it before reading it,
and afterwards it can't be read.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import zeros
from fermiac.graph.nodes import ELEMENTWISE, OPS, Node, const, known, placeholder
from fermiac.graph.program import ancestors
from fermiac.tracing.python.heap import Version
from fermiac.tracing.python.paths import Path
from fermiac.tracing.python.values import LOST, UNBOUND
from fermiac.tracing.tracer import Storage, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

CHANGES = "a function that is given to a solver changes something outside itself"
_MOVES = ("view", "gather", "update", "scatter", "concatenate")


def changed_fields(machine: Machine, before: Version, inside: Path) -> list[tuple[Any, Any]]:
    """The (container, key) of each change to an object that is older than the callback."""
    heap, fields = machine.heap, []
    for key, new in heap.save().contents.items():
        obj = heap.touched[key]
        if new is before.contents.get(key) or (heap.birth(obj) or heap.root).follows(inside):
            continue
        old = heap.contents(obj, before)
        if not isinstance(new, dict):
            raise UntraceableError(CHANGES)
        fields += [(obj, name) for name in new | old if new.get(name) is not old.get(name, UNBOUND)]
    return fields


def forget_fields(machine: Machine, fields: Iterable[tuple[Any, Any]]) -> None:
    for obj, name in fields:
        machine.heap.write(obj, name)
        (dict.__setitem__ if isinstance(obj, dict) else object.__setattr__)(obj, name, LOST)


class Buffer:
    """An array that the callback writes. While that is traced, it starts as a placeholder."""

    def __init__(self, machine: Machine, storage: Storage, old: Node) -> None:
        self._memory, self._storage, self._old = machine.memory, storage, old
        self._is_here = machine.path.condition(machine.memory.birth(storage))
        self.start = storage.node = placeholder(*old.type)

    def settle(self, outputs: Sequence[Node], place: str) -> Node:
        """Refuse outputs that read what an earlier call wrote. Returns the value for `start`."""
        storage, names = self._storage, 1.0 + np.arange(self.start.size).reshape(self.start.shape)
        is_written = self._followed(names, [storage.node])[0] != names
        if any(marks.any() for marks in self._followed(1.0 * is_written, outputs)):
            raise UntraceableError(CHANGES)
        self._memory.spoiled[unknown := placeholder(*self.start.type)] = place
        storage.node = where(const(is_written), unknown, self._old)
        return zeros(*self.start.type) if is_written.all() else self._old

    def _followed(self, first: NDArray[Any], outputs: Sequence[Node]) -> list[NDArray[Any]]:
        """Where marks on its entries end up. Arithmetic makes a mark NaN, and 0 is no mark."""
        marks = {self.start: first}

        def of(x: Node) -> NDArray[Any]:
            return marks.get(x, np.zeros(x.shape))

        for node in ancestors(outputs, lambda node: node.serial <= self.start.serial):
            if not any(arg in marks for arg in node.args):
                continue
            count = {"concatenate": len(node.args), "update": 2, "scatter": 2}.get(node.op, 1)
            places: list[Any] = [known(x) for x in node.args[count:]]
            adds = node.op in ("update", "scatter") and node.attrs[-1]
            if node.op in _MOVES and not adds and all(x is not None for x in places):
                move: Any = OPS[node.op].value
                marks[node] = move(
                    node, *(x[None] for x in [*map(of, node.args[:count]), *places])
                )[0]
            elif node.op == "where" and node.args[0] is self._is_here:
                marks[node] = of(node.args[1]) + np.zeros(node.shape)
            else:
                parts = (of(x) if node.op in ELEMENTWISE else of(x).any() for x in node.args)
                marks[node] = np.where(sum(parts, np.zeros(node.shape)) == 0, 0.0, np.nan)
        return list(map(of, outputs))
