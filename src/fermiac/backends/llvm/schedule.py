"""Decides which array steps share a loop, and in what order loops and scalar steps run.

An array step is a loop over its leading axis. Steps of equal length share one when each needs only
the current row of the others, so that a likelihood and its gradient pass over the data once.
"""

import math
from collections import defaultdict
from typing import NamedTuple

from fermiac.graph.nodes import ELEMENTWISE
from fermiac.graph.program import Graph, Step, literal_value

LOOPS = ("scan", "while", "when")


class Stage(NamedTuple):
    """Values computed together: in one loop of that length, or one after another if it is 0."""

    length: int
    values: list[int]


def overwritten(step: Step) -> range:
    """The positions of the arguments that a step changes in place, if nothing else needs them."""
    if step.op in LOOPS:
        return range(1, 1 + step.attrs[1])
    return range(step.op in ("update", "store", "scatter"))


class Schedule:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.steps = dict(enumerate(graph.steps, len(graph.inputs)))
        self.aliases = {v for v, step in self.steps.items() if step.op == "view" and step.shape}
        """Views that read their base when they are used. The others are copied."""
        self._copy_views_of_what_changes()
        self.lengths = {v: self._length(s) for v, s in self.steps.items() if v not in self.aliases}
        self._waits = self._dependencies()
        level = self._levels()
        together: dict[tuple[int, int], list[int]] = defaultdict(list)
        for value, length in self.lengths.items():
            together[level[value], length].append(value)
        self.stages = [Stage(key[1], together[key]) for key in sorted(together)]
        self.stored = {self.base(value) for value in graph.outputs}
        """Values that are needed outside their own loop."""
        for value, waits in self._waits.items():
            for earlier, _, is_read in waits:
                if is_read and level[earlier] != level[value]:
                    self.stored.add(earlier)

    def base(self, value: int) -> int:
        while value in self.aliases:
            value = self.steps[value].args[0]
        return value

    def accumulates(self, value: int) -> bool:
        """Whether a value is complete only once its loop has ended."""
        step = self.steps[value]
        return bool(overwritten(step)) or (step.op == "reduce" and 0 in step.attrs[1])

    def offset(self, value: int) -> int | None:
        step = self.steps.get(value)
        return int(literal_value(step)) if step and step.op == "literal" else None

    def _copy_views_of_what_changes(self) -> None:
        """Otherwise a small view that outlives an update would force a copy of the whole base."""
        changes: dict[int, list[int]] = defaultdict(list)
        last_read = dict.fromkeys(self.graph.outputs, math.inf)
        for value, step in self.steps.items():
            for position, arg in enumerate(step.args):
                if position in overwritten(step):
                    changes[self.base(arg)].append(value)
                else:
                    last_read[arg] = max(last_read.get(arg, 0), value)
        self.aliases -= {
            view
            for view in self.aliases
            if any(view < change <= last_read.get(view, 0) for change in changes[self.base(view)])
        }

    def _length(self, step: Step) -> int:
        if step.op == "update" and self.offset(step.args[2]) is None:
            return 0  # the offset may differ between lanes, and then whole rows are copied faster
        if step.op in ("update", "store", "scatter", "reduce"):
            return (*self.graph.type_of(step.args[step.op != "reduce"]).shape, 0)[0]
        looped = step.op in ELEMENTWISE or step.op in ("gather", "arange", "view")
        return step.shape[0] if looped and step.shape else 0

    def _reads_one_row(self, reader: int, position: int) -> bool:
        """Whether row i of the reader needs only row i of the base of that argument."""
        step = self.steps[reader]
        arg, length = step.args[position], self.lengths[reader]
        base, shape = self.base(arg), self.graph.type_of(arg).shape
        if not length or self.lengths.get(base) != length or self.accumulates(base):
            return False
        if step.op in ELEMENTWISE:
            by_rows = len(shape) == len(step.shape)
        else:
            by_rows = step.op != "view" and (position > 0 or step.op == "reduce")
        if not by_rows or shape[:1] != (length,):
            return False
        if arg == base:
            return True
        view, width = self.steps[arg], math.prod(self.steps[base].shape[1:])
        offset, (down, *across) = self.offset(view.args[1]), view.attrs[0]
        if view.args[0] != base or offset is None or down != width:
            return False
        reach = [(n - 1) * stride for n, stride in zip(shape[1:], across, strict=True)]
        return -sum(r for r in reach if r < 0) <= offset < width - sum(r for r in reach if r > 0)

    def _dependencies(self) -> dict[int, list[tuple[int, int, bool]]]:
        """For each value: what comes first, by how many levels, and whether it is read."""
        waits: dict[int, list[tuple[int, int, bool]]] = {}
        readers: dict[int, list[int]] = defaultdict(list)
        for value in self.lengths:
            step = self.steps[value]
            waits[value] = mine = []
            for position, arg in enumerate(step.args):
                fused = self._reads_one_row(value, position)
                while arg in self.aliases:
                    arg, offset = self.steps[arg].args
                    if offset in self.lengths:
                        mine.append((offset, int(self.lengths[offset] > 0), True))
                if arg in self.lengths:
                    mine.append((arg, int(self.lengths[arg] > 0 and not fused), True))
                if position in overwritten(step) and self.graph.type_of(arg).shape:
                    earlier = [reader for reader in readers.pop(arg, []) if reader != value]
                    mine += [(r, int(self.lengths[r] > 0), False) for r in earlier]
                readers[arg].append(value)
        return waits

    def _levels(self) -> dict[int, int]:
        """Loops run as late as they can, except to join the loop that feeds them."""
        level = dict.fromkeys(self.lengths, 0)
        for value in reversed(self.lengths):
            for earlier, gap, _ in self._waits[value]:
                level[earlier] = min(level[earlier], level[value] - gap)
        first = min(level.values(), default=0)
        for value, length in self.lengths.items():
            waits = self._waits[value]
            soonest = max((level[earlier] + gap for earlier, gap, _ in waits), default=first)
            fed = any(self.lengths[e] and not gap and level[e] == soonest for e, gap, _ in waits)
            if fed or not length:
                level[value] = soonest
        return level
