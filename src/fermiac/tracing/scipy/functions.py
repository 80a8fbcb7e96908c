"""A user's function of one array, made ready for a root finder or a rule of quadrature."""

from __future__ import annotations

import contextvars
import sys
from collections.abc import Callable, Sequence
from typing import Any

from fermiac.graph.arrays import reshape
from fermiac.graph.nodes import FLOAT, INT, Node, Type, cast, placeholder
from fermiac.graph.program import Graph, ancestors, close, inline, seal
from fermiac.tracing.callback import Body, Callback, trace_callback
from fermiac.tracing.tracer import Array, InexactError, Tracer, node_of, raise_if_any
from fermiac.tracing.trees import leaves

EPSILON = sys.float_info.epsilon

Function = Callable[[Array], Array]


def function_of(body: Body, example: Array) -> Callback:
    """`trace_callback`, with the work that doesn't depend on the argument done beforehand."""
    found = trace_callback(body, example)
    x = placeholder(*found.graph.inputs[0])
    return Callback(*_varying_part(x, inline(found.graph, [x, *found.captured])), found.may_fail)


def composed(function: Callback, outer: Callable[[Function, Array], Any]) -> Callback:
    """`outer(f, x)`, for a function `f` of one number. It returns an array or a list of them."""
    x = placeholder()
    found = outer(lambda x: applied(function.graph, x, *function.captured)[0], Tracer(x))
    outputs = list(map(node_of, found if isinstance(found, list) else [found]))
    return Callback(*_varying_part(x, outputs), function.may_fail)


def _varying_part(x: Node, outputs: Sequence[Node]) -> tuple[Graph, list[Node]]:
    """The graph of all that depends on a placeholder, and the other values that it reads."""
    varying = {x}
    for node in ancestors(outputs, lambda node: node.serial < x.serial):
        if node.op == "empty" or not varying.isdisjoint(node.args):
            varying.add(node)
    graph, captured = close([x], outputs, lambda node: node not in varying)
    # Integer constants are written in, so that loops still know their lengths.
    slots = {
        node: placeholder(*node.type)
        for node in captured
        if not (node.op == "const" and node.type == ((), INT))
    }
    results = inline(graph, [x, *(slots.get(node, node) for node in captured)])
    return seal([x, *slots.values()], results, arrays_too=True)[0], list(slots)


def sealed(function: Callable[..., Any], types: Sequence[Type]) -> Graph:
    """The graph of a function of our own, from arrays to a record, unseen by the interpreter."""

    def trace() -> Graph:
        inputs = [placeholder(*type) for type in types]
        outputs = [node_of(x) for x in leaves(function(*map(Tracer, inputs)))]
        return seal(inputs, outputs, arrays_too=True)[0]

    return contextvars.Context().run(trace)


def applied(graph: Graph, *args: Array) -> list[Array]:
    return list(map(Tracer, inline(graph, list(map(node_of, args)))))


def number(x: Array) -> Tracer:
    """What SciPy's compiled code makes of a limit or a function's value: one float."""
    return Tracer(reshape(cast(node_of(x), FLOAT), ()))


def extra_arguments(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def ask_python_if(condition: Array, reason: str) -> None:
    raise_if_any(condition, InexactError(reason))


def ask_if_it_raised(function: Callback, met_nan: Array) -> None:
    """A callback's NaN may stand for an exception, and only Python knows which."""
    if function.may_fail:
        ask_python_if(met_nan, "a function that is given to a solver may have raised")
