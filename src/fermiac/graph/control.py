"""Loops, branches and calls.

`scan`, `while_loop` and `when` carry a list of values through a body, a graph of
(iteration, *carried, *captured). A lane that has left a loop, or skips a branch, keeps what it
carried. Bodies are Python functions of nodes, and may use any node made outside them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

from fermiac.graph.arrays import empty, row, with_row
from fermiac.graph.nodes import (
    BOOL,
    ELEMENTWISE,
    INT,
    SEVERAL,
    Node,
    Operand,
    Type,
    as_node,
    broadcast,
    cast,
    common_dtype,
    next_serial,
    placeholder,
)
from fermiac.graph.program import Graph, ancestors, close, inline, seal, trace

LoopBody = Callable[[Node, list[Node]], Sequence[Operand]]
_HOISTED = ("view", "gather", "reduce", "matmul", "concatenate")


def several(
    op: str, args: Sequence[Node], attrs: tuple[Any, ...], types: Sequence[Type]
) -> list[Node]:
    node = Node(op, tuple(args), attrs, (), SEVERAL)
    return [Node("result", (node,), (i,), *type) for i, type in enumerate(types)]


def _conformed(value: Operand, like: Node) -> Node:
    node = as_node(value)
    if node.dtype == like.dtype and node.shape == like.shape:
        return node
    if common_dtype([node.dtype, like.dtype]) != like.dtype:
        raise TypeError(f"a carried {like.dtype} value can't become {node.dtype}")
    return broadcast(cast(node, like.dtype), like.shape)


def _carrying(
    op: str, control: Node, body: LoopBody, state: Sequence[Operand], hoist: bool
) -> list[Node]:
    nodes, start = [as_node(x) for x in state], next_serial()
    index, slots = placeholder((), INT), [placeholder(x.shape, x.dtype) for x in nodes]
    return carry(op, control, nodes, index, slots, body(index, list(slots)), start, hoist)


def carry(
    op: str,
    control: Node,
    state: Sequence[Operand],
    index: Node,
    slots: Sequence[Node],
    results: Sequence[Operand],
    start: int,
    hoist: bool = True,
) -> list[Node]:
    """Make a "scan", "while" or "when" from a body that was traced since the serial `start`.

    `index` and `slots` are the placeholders that the body read. The results of a "while" start with
    whether to go on. With `hoist`, work that is the same in every iteration is done beforehand.
    """
    head = [cast(results[0], BOOL)] if op == "while" else []
    after = [_conformed(x, slot) for x, slot in zip(results[len(head) :], slots, strict=True)]
    final = [as_node(x) for x in state]
    changed = [i for i, slot in enumerate(slots) if after[i] is not slot]
    steady = {slot: final[i] for i, slot in enumerate(slots) if after[i] is slot}
    outputs = head + [after[i] for i in changed]
    outer = set(steady)

    def outside(node: Node) -> bool:
        return node.serial < start or node in outer

    if hoist:
        for node in ancestors(outputs, outside):
            movable = node.op in ELEMENTWISE or node.op in _HOISTED or node.op == "const"
            if movable and all(outside(a) and a not in steady for a in node.args):
                outer.add(node)
    graph, captured = close([index, *(slots[i] for i in changed)], outputs, outside)
    args = [control, *(final[i] for i in changed), *(steady.get(x, x) for x in captured)]
    results = several(op, args, (graph, len(changed)), [slots[i].type for i in changed])
    for i, result in zip(changed, results, strict=True):
        final[i] = result
    return final


def scan(
    length: Node | int, body: LoopBody, state: Sequence[Operand], hoist: bool = True
) -> list[Node]:
    """`for i in range(length): state = body(i, state)`.

    A computed length must be the same in every lane, and rules out a gradient.
    """
    return _carrying("scan", cast(length, INT), body, state, hoist)


def while_loop(start: Operand, body: LoopBody, state: Sequence[Operand]) -> list[Node]:
    """`go = start; while go: go, *state = body(i, state)`. Each lane leaves in its own time."""
    return _carrying("while", cast(start, BOOL), body, state, hoist=False)


def when(
    condition: Operand, body: Callable[[list[Node]], Sequence[Operand]], state: Sequence[Operand]
) -> list[Node]:
    """`if condition: state = body(state)`, skipped altogether if no lane takes it."""
    truth = cast(condition, BOOL)
    if truth.op == "const":
        nodes = [as_node(x) for x in state]
        results = body(list(nodes)) if truth.attrs[0] else nodes
        return [_conformed(x, node) for x, node in zip(results, nodes, strict=True)]
    return _carrying("when", truth, lambda _, carried: body(carried), state, hoist=False)


def cond(
    condition: Operand, then: Callable[[], Sequence[Node]], otherwise: Callable[[], Sequence[Node]]
) -> list[Node]:
    """The results of one of two branches, which have equal types."""
    truth = cast(condition, BOOL)
    graph, captured = trace(then, [])
    state = when(truth, lambda _: inline(graph, captured), [empty(*t) for t in graph.output_types])
    return when(~truth, lambda _: otherwise(), state)


def map_rows(function: Callable[..., Sequence[Node]], *arrays: Node) -> list[Node]:
    """The stacked results of `function` on the rows of some arrays."""
    length = arrays[0].shape[0]
    graph, captured = trace(function, [Type(x.shape[1:], x.dtype) for x in arrays])

    def body(i: Node, stacks: list[Node]) -> list[Node]:
        results = inline(graph, [*(row(x, i) for x in arrays), *captured])
        return [with_row(stack, i, x) for stack, x in zip(stacks, results, strict=True)]

    return scan(length, body, [empty((length, *t.shape), t.dtype) for t in graph.output_types])


def call(graph: Graph, args: Sequence[Node]) -> list[Node]:
    """Run a graph that is compiled once, however many places and kernels call it."""
    return several("call", args, (graph,), graph.output_types)


Pull = Callable[[list[Node]], Sequence[Node | None]]
"""From the cotangents of a call's results to those of its arguments, or None for any not wanted."""


class Ruled(Protocol):
    """A function with its own gradient rule, such as a solver.

    It is part of a graph, so it is a frozen dataclass of plain data, which may include graphs.
    """

    def __call__(self, *args: Node) -> Sequence[Node]: ...

    def linearised(self, wanted: list[bool], *args: Node) -> tuple[Sequence[Node], Pull]:
        """The same results, and the way back to the arguments that are `wanted`."""


class Rerun(NamedTuple):
    """How the checks want a solver's work repeated."""

    looseness: float
    """A factor on the user's tolerances, or 0 for as exact an answer as is worth having."""
    evaluator: Callable[[Graph], Callable[..., list[NDArray[Any]]]]
    """Makes a graph a function of arrays that have a leading axis."""
    departures: list[str]
    """The solver adds any reason why the library won't take the steps that it does for the user."""
    is_fine: bool = False
    """With a looseness of 0: in steps too short to pass over a brief dose."""


class GarbageError(Exception):
    """A library's solver has failed, and returns whatever was in memory."""


@runtime_checkable
class Referenced(Protocol):
    """A `Ruled` function that stands for a library's solver, whose error no tolerance bounds."""

    def by_reference(self, rerun: Rerun, *args: NDArray[Any]) -> Sequence[Any]:
        """Its results by that library, for one lane."""


def call_ruled(function: Ruled, args: Sequence[Node]) -> list[Node]:
    """It is compiled once, and differentiated by its rule and not through its steps."""
    inputs = [placeholder(*x.type) for x in args]
    # Integer constants are passed as themselves, so that loops still know their lengths.
    seen = [
        x if x.op == "const" and x.type == ((), INT) else slot
        for x, slot in zip(args, inputs, strict=True)
    ]
    graph = seal(inputs, function(*seen), arrays_too=True)[0]
    return several("call", args, (graph, function), graph.output_types)


@dataclass(frozen=True, eq=False)
class Opaque:
    """A function that can't be traced. A graph that calls one runs on the NumPy evaluator."""

    batch: Callable[..., Sequence[NDArray[Any]]]
    """Maps arguments to results, all with a leading axis that holds the active lanes only."""
    types: tuple[Type, ...]
    has_gradient: bool = False
    """If so, the first result is a scalar and the next ones are its gradient in each argument."""


def call_opaque(function: Opaque, args: Sequence[Node]) -> list[Node]:
    return several("opaque", args, (function,), function.types)
