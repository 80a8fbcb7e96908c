"""Turns sums over many rows of data into loops over tiles of rows.

A tile is read from memory once for a likelihood and its gradient, and what is worked out from it
stays in the cache. Costly sums are also divided into "parts", which idle threads may take. Tiles
and parts depend on the graph alone and are added in order, so threads never change a result.
"""

from collections import Counter
from collections.abc import Sequence

from fermiac.graph.arithmetic import quotient
from fermiac.graph.arrays import arange, reduce, zeros
from fermiac.graph.control import scan, several
from fermiac.graph.maths.logistic import MOST_COMPOUNDED
from fermiac.graph.nodes import (
    ELEMENTWISE,
    FLOAT,
    INT,
    Node,
    Shape,
    Type,
    c_strides,
    const,
    placeholder,
    view,
)
from fermiac.graph.program import Graph, ancestors, cost, inline, seal, trace

_SHORTEST, _USUAL, _LONGEST = 250, 500, MOST_COMPOUNDED  # rows in a tile
_WORTH_TILING = 60_000  # operations; tiles take longer to compile
_WORTH_A_PART = 50_000  # several times the cost of handing it to another thread
_WORTH_A_PARTIAL_SUM = 50  # operations, for each entry of a part's results
_MOST_PARTS = 64
_DEEPEST = 200


def may_be_tiled(graph: Graph) -> bool:
    return any(n > _LONGEST for step in graph.all_steps() for n in step.shape)


def tiled(graph: Graph) -> Graph:
    """The same function, up to rounding."""
    if not may_be_tiled(graph):
        return graph
    steps = [
        step._replace(attrs=(tiled(step.attrs[0]), step.attrs[1])) if step.op == "when" else step
        for step in graph.steps
    ]
    graph = graph._replace(steps=tuple(steps))
    lengths = Counter(n for step in steps for n in step.shape if n > _LONGEST)
    for rows, _ in lengths.most_common(4):
        inputs = [placeholder(*type) for type in graph.inputs]
        if outputs := _with_tiles(inline(graph, inputs), rows):
            graph = seal(inputs, outputs, arrays_too=True)[0]
    return graph


def _with_tiles(outputs: list[Node], rows: int) -> list[Node] | None:
    nodes = ancestors(outputs)
    sums = [node for node in nodes if _summed_axes(node, rows)]
    summands = [node.args[i] for node in sums for i in _summed_axes(node, rows)]
    if not sums or set(sums) & set(ancestors(summands)):  # a second pass would repeat the first
        return None
    trial = _Tile(rows, const(0), _USUAL)
    graph, captured = trace(lambda: trial.added(sums, [zeros(x.shape) for x in sums]), [])
    work = cost(graph) * rows / _USUAL
    others = [node.args[0] for node in sums if node.op == "scatter"]
    needed = ancestors([*outputs, *others, *captured, *trial.whole], set(sums).__contains__)
    if work < _WORTH_TILING or any(node in trial.divided for node in needed):
        return None
    replaced = dict(zip(sums, _totals(sums, rows, work), strict=True))
    for node in nodes:
        args = tuple(replaced.get(arg, arg) for arg in node.args)
        if node in replaced:
            replaced[node] = args[0] + replaced[node] if node.op == "scatter" else replaced[node]
        elif args != node.args:
            replaced[node] = Node(node.op, args, node.attrs, node.shape, node.dtype)
    return [replaced.get(node, node) for node in outputs]


def _summed_axes(node: Node, rows: int) -> dict[int, int]:
    """If the node adds up that many rows: the axis of the rows in each argument that has them."""
    if node.dtype != FLOAT or rows in node.shape:
        return {}
    if node.op == "reduce" and node.attrs[0] == "sum" and rows in node.args[0].shape:
        return {0: node.args[0].shape.index(rows)}
    if node.op == "matmul" and node.args[1].shape[0] == rows:
        return {0: 1, 1: 0}
    if node.op == "scatter" and node.attrs[0] and rows in node.args[1].shape:
        return dict.fromkeys((1, 2), node.args[1].shape.index(rows))
    return {}


def _totals(sums: list[Node], rows: int, work: float) -> list[Node]:
    # Rows that are left over need code of their own.
    size = min(range(_SHORTEST, _LONGEST + 1), key=lambda n: (rows % n > 0, abs(n - _USUAL)))
    tiles, rest = divmod(rows, size)
    each = max(_WORTH_A_PART, _WORTH_A_PARTIAL_SUM * sum(x.size for x in sums))
    count = int(min(work // each, tiles, _MOST_PARTS))

    def over(first: Node | int, length: Node | int) -> list[Node]:
        return scan(
            length,
            lambda i, totals: _Tile(rows, (first + i) * size, size).added(sums, totals),
            [zeros(x.shape) for x in sums],
        )

    def part(index: Node) -> list[Node]:
        first, end = (quotient(i * tiles, count) for i in (index, index + 1))
        return over(first, end - first)

    if count > 1:
        graph, captured = trace(part, [Type((), INT)])
        types = [Type((count, *x.shape), FLOAT) for x in sums]
        totals = [reduce("sum", x, [0]) for x in several("parts", captured, (graph, count), types)]
    else:
        totals = over(0, tiles)
    return _Tile(rows, const(rows - rest), rest).added(sums, totals) if rest else totals


class _Tile:
    """Works out some consecutive rows of values, from the same rows of their arguments."""

    def __init__(self, rows: int, start: Node, size: int) -> None:
        self._rows, self._start, self._size = rows, start, size
        self._done: dict[tuple[Node, int], Node] = {}
        self.divided: set[Node] = set()
        """The values that were worked out for these rows alone."""
        self.whole: set[Node] = set()
        """Those that must be there in full, to take rows from."""

    def added(self, sums: Sequence[Node], totals: Sequence[Node]) -> list[Node]:
        results = []
        for node, total in zip(sums, totals, strict=True):
            args = self._arguments(node, _summed_axes(node, self._rows), 0)
            if node.op == "scatter":
                results.append(Node("scatter", (total, *args[1:]), node.attrs, *node.type))
            else:
                results.append(total + Node(node.op, args, node.attrs, *node.type))
        return results

    def _arguments(self, node: Node, axes: dict[int, int], depth: int) -> tuple[Node, ...]:
        return tuple(
            self._of(arg, axes[i], depth + 1) if i in axes else arg
            for i, arg in enumerate(node.args)
        )

    def _of(self, x: Node, axis: int, depth: int) -> Node:
        if (x, axis) not in self._done:
            shape = (*x.shape[:axis], self._size, *x.shape[axis + 1 :])
            axes = _axes_behind(x, axis) if depth < _DEEPEST else {}
            if x.op == "arange":
                found = arange(self._size) + self._start
            elif axes:
                self.divided.add(x)
                found = Node(x.op, self._arguments(x, axes, depth), x.attrs, shape, x.dtype)
            else:
                base, offset = x.args if x.op == "view" else (x, 0)
                strides = x.attrs[0] if x.op == "view" else c_strides(x.shape)
                self.whole.add(base)
                found = view(base, shape, strides, offset + self._start * strides[axis])
            self._done[x, axis] = found
        return self._done[x, axis]


def _axes_behind(x: Node, axis: int) -> dict[int, int]:
    """For each argument that an axis of x comes from, its own axis; none if x isn't divisible."""
    rows = x.shape[axis]
    if x.op in ELEMENTWISE:
        aligned = {i: axis - x.ndim + arg.ndim for i, arg in enumerate(x.args)}
        return {i: a for i, a in aligned.items() if a >= 0 and x.args[i].shape[a] == rows}
    if x.op == "gather":
        return {1: axis}
    if x.op == "matmul":
        return {axis: axis}
    if x.op == "reduce":
        return {0: [a for a in range(x.args[0].ndim) if a not in x.attrs[1]][axis]}
    if x.op == "concatenate" and axis != x.attrs[0]:
        return dict.fromkeys(range(len(x.args)), axis)
    if x.op == "view" and (behind := _row_axis(x.args[0], x.shape, x.attrs[0], x.args[1], axis)):
        return {0: behind[0]} if _axes_behind(x.args[0], behind[0]) else {}
    if x.op == "update" and rows in (value := x.args[1]).shape:
        along = value.shape.index(rows)
        if _row_axis(x, value.shape, x.attrs[0], x.args[2], along) == [axis]:
            return {0: axis, 1: along}
    return {}


def _row_axis(base: Node, shape: Shape, strides: Shape, offset: Node, axis: int) -> list[int]:
    """The outermost axis of the base, if each step along an axis of a view keeps to its row."""
    first = next((a for a, n in enumerate(base.shape) if n > 1), None)
    if first is None or offset.op != "const" or base.shape[first] != shape[axis]:
        return []
    return [first] if strides[axis] == c_strides(base.shape)[first] else []
