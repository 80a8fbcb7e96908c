"""Finds the operation at which a gradient is lost, so that a message can name the user's line."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.gradient import NotDifferentiableError, Pullback
from fermiac.graph.nodes import Node, const
from fermiac.graph.program import Graph, ancestors, seal

Evaluate = Callable[[Graph, Sequence[NDArray[Any]]], Sequence[NDArray[Any]]]


def node_without_derivative(inputs: Sequence[Node], output: Node) -> Node | None:
    """The node for which the gradient of a scalar raises NotDifferentiableError, if any does."""
    return next((node for node, passed in _way_back(inputs, output) if passed is None), None)


def node_with_nan_gradient(
    inputs: Sequence[Node], output: Node, point: Sequence[Any], evaluate: Evaluate
) -> Node | None:
    """The first node, on the way back from a scalar, that passes on a slope that isn't finite.

    `point` has a value for each input. A fault inside a loop is put down to the loop.
    """
    pairs = [(node, x) for node, passed in _way_back(inputs, output) for x in passed or ()]
    graph, data = seal(inputs, [x for _, x in pairs])
    given = [np.asarray(x, node.dtype) for x, node in zip(point, inputs, strict=True)]
    slopes = evaluate(graph, [x[None] for x in (*given, *data)])
    faults = (node for (node, _), x in zip(pairs, slopes, strict=True) if not np.isfinite(x).all())
    return next(faults, None)


def _way_back(inputs: Sequence[Node], output: Node) -> Iterator[tuple[Node, list[Node] | None]]:
    """Each node with its arguments' cotangents so far, or with None if it has no derivative."""
    back = Pullback(inputs)
    values: dict[Node, Any] = {node: node for node in inputs}
    tapes = []
    for node in ancestors([output], values.__contains__):
        if node.op in ("input", "const"):
            values[node] = node
        elif node not in values:
            first = len(back.tape)
            try:
                values[node] = back.apply(node, [values[arg] for arg in node.args])
            except NotDifferentiableError:  # a loop's body is differentiated on the way forward
                yield node, None
                return
            tapes.append((node, back.tape[first:]))
    back.add(values[output], const(1.0))
    for node, tape in reversed(tapes):
        try:
            for pull in reversed(tape):
                pull()
        except NotDifferentiableError:
            yield node, None
            return
        if tape:
            args = [values[arg] for arg in node.args]
            yield node, [back.get(arg) for arg in args if back.wants(arg)]
