"""How far rounding alone can move a result, by stochastic arithmetic (Vignes's CESTAC method).

The graph is run several times with each operation's result disturbed in its last digits. That
shows cancellation, and tests that sit on a knife's edge, wherever in the function they are.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.evaluator import evaluate
from fermiac.graph.control import Opaque, call_opaque
from fermiac.graph.nodes import FLOAT, Node, broadcast, placeholder
from fermiac.graph.program import Graph, replay, seal
from fermiac.tracing.subroutine import type_of
from fermiac.tracing.tracer import Tracer, node_of
from fermiac.tracing.trees import leaves

_RUNS = 16
_NOISE = 1e-13  # about the most by which our maths routines differ from SciPy's
_EXACT = {"literal", "view", "gather", "update", "concatenate", "where", "result", "empty"}


def rounded_at_random(function: Callable[..., Any], arguments: Sequence[Any]) -> NDArray[Any]:
    """The flattened results of a traced function, a row for each way of rounding."""
    inputs = [placeholder(*type_of(x)) for x in arguments]
    graph, data = seal(inputs, [node_of(x) for x in leaves(function(*map(Tracer, inputs)))])
    batches = [np.repeat(np.asarray(x)[None], _RUNS, axis=0) for x in arguments]
    noisy = _disturbed(graph, np.random.default_rng(0))
    results = evaluate(noisy, [*batches, *(x[None] for x in data)])
    return np.hstack(
        [np.broadcast_to(x, (_RUNS, *x.shape[1:])).reshape(_RUNS, -1) for x in results]
    )


def _disturbed(graph: Graph, rng: np.random.Generator) -> Graph:
    def disturb(x: NDArray[Any]) -> list[NDArray[Any]]:
        # Whole numbers are mostly counts and positions, which arithmetic gets exactly.
        return [x * (1 + _NOISE * rng.uniform(-1, 1, x.shape) * (x != np.rint(x)))]

    def stray(x: NDArray[Any], error: NDArray[Any]) -> list[NDArray[Any]]:
        return [x + error * rng.uniform(-1, 1, np.broadcast_shapes(x.shape, error.shape))]

    inputs = [placeholder(*type) for type in graph.inputs]
    values: list[Node] = list(inputs)
    for step in graph.steps:
        is_solver = step.op == "call" and len(step.attrs) > 1  # its result is `approximately`
        if step.attrs and isinstance(step.attrs[0], Graph) and not is_solver:
            step = step._replace(attrs=(_disturbed(step.attrs[0], rng), *step.attrs[1:]))
        node = replay(step, [values[arg] for arg in step.args])
        if step.op == "approximately":
            [node] = call_opaque(
                Opaque(stray, (node.type,)), [broadcast(x, node.shape) for x in node.args]
            )
        elif node.dtype == FLOAT and step.op not in _EXACT:
            [node] = call_opaque(Opaque(disturb, (node.type,)), [node])
        values.append(node)
    return seal(inputs, [values[output] for output in graph.outputs], arrays_too=True)[0]
