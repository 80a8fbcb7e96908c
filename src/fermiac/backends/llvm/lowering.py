"""Rewrites a graph of array operations as loops of scalar ones.

What is left for the emitter: scalar arithmetic, views, updates, empty arrays, loops and calls.
A "store" is an update made here, whose offset is known to be the same in every lane.
"""

import math
from collections.abc import Sequence

import numpy as np

from fermiac.backends.llvm.reuse import donors
from fermiac.backends.llvm.schedule import LOOPS, Schedule, Stage
from fermiac.backends.llvm.tiling import may_be_tiled
from fermiac.graph.arithmetic import SHORTCUTS
from fermiac.graph.arrays import SUMS, combine, empty, reduce, reshape, row
from fermiac.graph.control import scan
from fermiac.graph.maths.logistic import sum_with_one_logarithm
from fermiac.graph.nodes import (
    BOOL,
    FLOAT,
    OPS,
    Node,
    Shape,
    as_node,
    broadcast,
    c_strides,
    const,
    placeholder,
    view,
)
from fermiac.graph.products import is_long, product_by_rows
from fermiac.graph.program import Graph, Step, replay, seal
from fermiac.graph.sums import compensated_sum, pairwise_sum

_INLINED_STEPS = 80  # a smaller function costs less to compile again than to call


def lower(graph: Graph, by_rows: bool = False, carried: int = 0) -> Graph:
    """`by_rows` gives up the blocking of long products, so that they share their users' loops.

    A loop's body has `carried` values: its last outputs, and its inputs after the first.
    """
    graph = _simplified(graph, by_rows)
    homes = {graph.outputs[i - carried]: i + 1 for i in range(carried)}
    lowering = _Lowering(Schedule(graph), homes)
    for stage in lowering.schedule.stages:
        lowering.run(stage)
    outputs = [lowering.node(value) for value in graph.outputs]
    lowered = seal(lowering.inputs, outputs, arrays_too=True)[0]
    return lowered._replace(steps=tuple(_with_lowered_body(x, by_rows) for x in lowered.steps))


def _with_lowered_body(outer: Step, by_rows: bool) -> Step:
    if outer.op not in (*LOOPS, "parts"):
        return outer
    body, count = outer.attrs

    def is_lowered(step: Step) -> bool:
        if step.op in ("update", "store"):
            return not body.type_of(step.args[1]).shape
        return not step.shape and step.op not in ("reduce", "call", *LOOPS) and not _expands(step)

    if all(map(is_lowered, body.steps)):
        return outer
    return outer._replace(attrs=(lower(body, by_rows, count * (outer.op in LOOPS)), count))


def _expands(step: Step) -> bool:
    if step.op == "call":
        is_short = sum(1 for _ in step.attrs[0].all_steps()) <= _INLINED_STEPS
        return is_short and not may_be_tiled(step.attrs[0])
    if step.op == "reduce":
        kind = step.attrs[0]
        return kind == "compensated" or (kind == "pairwise" and math.prod(step.shape) == 1)
    return step.op in SHORTCUTS or (step.op in OPS and OPS[step.op].expand is not None)


def _simplified(graph: Graph, by_rows: bool) -> Graph:
    """With composite operations and small calls written out, and views of views composed."""

    def rewritten(graph: Graph, args: Sequence[Node]) -> list[Node]:
        values = list(args)
        inlined: dict[int, list[Node]] = {}
        for step in graph.steps:
            operands = [values[arg] for arg in step.args]
            if step.op == "view":
                node = view(operands[0], step.shape, step.attrs[0], operands[1])
            elif step.op == "result" and step.args[0] in inlined:
                node = inlined[step.args[0]][step.attrs[0]]
            elif step.op == "reduce" and (step.attrs[0], step.shape) == ("sum", ()):
                node = sum_with_one_logarithm(operands[0])
            elif not _expands(step):
                node = replay(step, operands)
            elif step.op == "call":
                inlined[len(values)] = rewritten(step.attrs[0], operands)
                node = replay(step, operands)
            elif step.op in SHORTCUTS:
                quick, count, _ = SHORTCUTS[step.op]
                node = replay(step._replace(op=quick), operands[:count])
            elif step.op == "reduce":
                ordered = pairwise_sum if step.attrs[0] == "pairwise" else compensated_sum
                node = reshape(ordered(*operands), step.shape)
            elif step.op == "matmul" and by_rows and is_long(*operands):
                node = product_by_rows(*operands)
            else:
                expand = OPS[step.op].expand
                assert expand is not None
                node = expand(step, *operands)
            values.append(node)
        return [values[output] for output in graph.outputs]

    while True:
        inputs = [placeholder(*type) for type in graph.inputs]
        graph = seal(inputs, rewritten(graph, inputs), arrays_too=True)[0]
        if not any(map(_expands, graph.steps)):
            return graph


def _store(x: Node, value: Node, strides: Shape, offset: Node | int, add: bool = False) -> Node:
    return Node("store", (x, value, as_node(offset)), (strides, add), x.shape, x.dtype)


def _identity(kind: str, dtype: str) -> Node:
    if kind in (*SUMS, "compound") or dtype == BOOL:
        return const(kind == "min", dtype)
    low, high = (
        (-math.inf, math.inf) if dtype == FLOAT else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return const(low if kind == "max" else high, dtype)


class _Lowering:
    def __init__(self, schedule: Schedule, homes: dict[int, int]) -> None:
        self.schedule, self.steps = schedule, schedule.steps
        self._donors = donors(schedule, homes)
        self.inputs = [placeholder(*type) for type in schedule.graph.inputs]
        self._nodes = dict(enumerate(self.inputs))

    def node(self, value: int) -> Node:
        return self._nodes[value] if value in self._nodes else self._replayed(value)

    def _replayed(self, value: int) -> Node:
        step = self.steps[value]
        return replay(step, [self.node(arg) for arg in step.args])

    def run(self, stage: Stage) -> None:
        if not stage.length:
            for value in stage.values:
                self._nodes[value] = self._replayed(value)
            return
        schedule = self.schedule
        kept = [v for v in stage.values if v in schedule.stored or schedule.accumulates(v)]

        def body(i: Node, state: list[Node]) -> list[Node]:
            carried = dict(zip(kept, state, strict=True))
            rows = {self._donors[v]: row(carried[v], i) for v in kept if v in self._donors}
            for value in stage.values:
                if schedule.accumulates(value):
                    carried[value] = self._accumulated(self.steps[value], carried[value], i, rows)
                    continue
                rows[value] = self._computed_row(value, i, rows)
                if value in carried:
                    down, *across = c_strides(carried[value].shape)
                    carried[value] = _store(carried[value], rows[value], tuple(across), i * down)
            return list(carried.values())

        finals = scan(stage.length, body, [self._initial(value) for value in kept], hoist=False)
        self._nodes.update(zip(kept, finals, strict=True))

    def _initial(self, value: int) -> Node:
        step = self.steps[value]
        if value in self._donors:
            return self.node(self._donors[value])
        if not self.schedule.accumulates(value):
            return empty(step.shape, step.dtype)
        if step.op == "reduce":
            return broadcast(_identity(step.attrs[0], step.dtype), step.shape)
        return self.node(step.args[0])

    def _row(self, value: int, i: Node, rows: dict[int, Node]) -> Node:
        if value in rows:
            return rows[value]
        base = self.schedule.base(value)
        if base not in rows:
            return row(self.node(value), i)
        step = self.steps[value]
        return view(rows[base], step.shape[1:], step.attrs[0][1:], self.node(step.args[1]))

    def _computed_row(self, value: int, i: Node, rows: dict[int, Node]) -> Node:
        step = self.steps[value]
        if step.op == "arange":
            return i
        if step.op == "view":
            return row(self._replayed(value), i)
        if step.op == "reduce":
            axes = [axis - 1 for axis in step.attrs[1]]
            return reduce(step.attrs[0], self._row(step.args[0], i, rows), axes, quick=True)
        if step.op == "gather":
            x, positions = self.node(step.args[0]), self._row(step.args[1], i, rows)
            if not positions.shape:
                return view(x, (), (), positions)
            return Node("gather", (x, positions), (), positions.shape, x.dtype)
        operands = [
            self._row(arg, i, rows)
            if len(self.schedule.graph.type_of(arg).shape) == len(step.shape)
            else self.node(arg)
            for arg in step.args
        ]
        return Node(step.op, tuple(operands), (), step.shape[1:], step.dtype)

    def _accumulated(self, step: Step, total: Node, i: Node, rows: dict[int, Node]) -> Node:
        part = self._row(step.args[step.op != "reduce"], i, rows)
        if step.op == "reduce":
            kind, axes = step.attrs
            part = reduce(kind, part, [axis - 1 for axis in axes[1:]], quick=True)
            if kind in SUMS and part.shape:
                return _store(total, part, c_strides(part.shape), 0, add=True)
            return combine(kind, total, part)
        if step.op == "scatter":
            positions = self._row(step.args[2], i, rows)
            if not positions.shape:
                return _store(total, part, (), positions, step.attrs[0])
            return Node("scatter", (total, part, positions), step.attrs, total.shape, total.dtype)
        (down, *across), add = step.attrs
        return _store(total, part, tuple(across), self.node(step.args[2]) + i * down, add)
