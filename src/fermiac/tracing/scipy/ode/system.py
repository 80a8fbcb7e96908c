"""The user's equations as graphs, and what else one solve is given."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fermiac.graph.control import call
from fermiac.graph.gradient import linearised
from fermiac.graph.nodes import INT, Node, Type, placeholder
from fermiac.graph.program import Graph, ancestors, close, inline, seal, trace
from fermiac.tracing.callback import Callback
from fermiac.tracing.scipy.ode.switches import Switches, switches_in
from fermiac.tracing.tracer import Array, Tracer, node_of
from fermiac.tracing.trees import leaves, refill, tree_map

Parameters = tuple[Array, ...]


class System(NamedTuple):
    """Each graph takes (t, y, *parameters)."""

    equations: Graph
    switching: Graph | None
    """Gives `Switches`, if there are events or the equations have any."""

    @property
    def size(self) -> int:
        return self.equations.inputs[1].shape[0]

    def slope(self, t: Array, y: Array, parameters: Parameters) -> Array:
        return Tracer(call(self.equations, [node_of(x) for x in (t, y, *parameters)])[0])

    def switches(self, t: Array, y: Array, parameters: Parameters) -> Switches:
        assert self.switching is not None
        nodes = call(self.switching, [node_of(x) for x in (t, y, *parameters)])
        return Switches(*map(Tracer, nodes))


class Options(NamedTuple):
    """As the user gave them."""

    rtol: Array
    atol: Array
    max_step: Array
    most_steps: Array
    """Between one time that is asked for and the next."""
    most_work: Array
    end: Array
    """Of the span, on which SciPy's steps depend."""


class Method(NamedTuple):
    """SciPy's, which only the checks read."""

    name: str
    is_tuned: bool
    """Whether the user has given it options that we ignore."""
    is_complex: bool = False
    """Whether the state's halves are real and imaginary parts."""


def system_of(equations: Callback, events: Callback | None = None) -> tuple[System, Parameters]:
    """Whatever depends on neither t nor y is worked out beforehand, and becomes a parameter."""
    state = [placeholder(*type) for type in equations.graph.inputs[:2]]
    [slope] = inline(equations.graph, [*state, *equations.captured])
    conditions = inline(events.graph, [*state, *events.captured]) if events else []
    switches = switches_in(slope, state, conditions)
    outputs = [slope, *(switches or ())]
    inside = set(state)
    for node in ancestors(outputs, lambda node: node.serial < state[0].serial):
        if inside.intersection(node.args):
            inside.add(node)

    def outside(node: Node) -> bool:
        is_free = node.op in ("empty", "arange") or (node.op == "view" and bool(node.shape))
        return node.serial < state[0].serial or not (node in inside or is_free)

    graph, captured = close(state, outputs, outside)
    # Integer constants are written in, so that loops still know their lengths.
    given = {x: placeholder(*x.type) for x in captured if (x.op, x.type) != ("const", ((), INT))}
    outputs = inline(graph, [*state, *(given.get(x, x) for x in captured)])
    inputs = [*state, *given.values()]
    switching = seal(inputs, outputs[1:], arrays_too=True)[0] if switches else None
    system = System(seal(inputs, outputs[:1], arrays_too=True)[0], switching)
    return system, tuple(map(Tracer, given))


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(form, *records)` is traced and compiled once for each `form`, which is plain data.

    It is traced apart from the user's code, whose branches and exceptions don't concern it.
    """

    @functools.lru_cache(64)
    def traced(form: Any, structure: Any, types: tuple[Type, ...]) -> tuple[Graph, Any]:
        inputs = [placeholder(*type) for type in types]
        result = function(form, *refill(structure, map(Tracer, inputs)))
        graph = seal(inputs, [node_of(x) for x in leaves(result)], arrays_too=True)[0]
        return graph, tree_map(lambda _: 0, result)

    @functools.wraps(function)
    def called(form: Any, *records: Any) -> Any:
        nodes = [node_of(x) for x in leaves(records)]
        key = form, tree_map(lambda _: 0, records), tuple(node.type for node in nodes)
        graph, structure = contextvars.Context().run(traced, *key)
        return refill(structure, map(Tracer, call(graph, nodes)))

    return called


def vjp(
    function: Callable[..., Array], args: Sequence[Array], wanted: Sequence[bool]
) -> tuple[Array, Callable[[Array], list[Array]]]:
    """`function(*args)`, and the way back from its cotangent to those of the `wanted` arguments."""
    nodes = [node_of(x) for x in args]
    graph, captured = trace(
        lambda *inputs: [node_of(function(*map(Tracer, inputs)))], [node.type for node in nodes]
    )
    wrt = [i for i, is_wanted in enumerate(wanted) if is_wanted]
    [result], pull = linearised(graph, [*nodes, *captured], wrt)
    return Tracer(result), lambda cotangent: list(map(Tracer, pull([node_of(cotangent)])))
