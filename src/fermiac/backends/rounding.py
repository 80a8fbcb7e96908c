"""How far rounding alone can move a result, by stochastic arithmetic (Vignes's CESTAC method).

The graph is run several times with each operation's result disturbed in its last digits. That
shows cancellation, and tests that sit on a knife's edge, wherever in the function they are.
How far a library's ODE solver can move a result is found by running it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.evaluator import Evaluator, evaluate
from fermiac.backends.suppress import suppressed_warnings
from fermiac.graph.control import Opaque, Referenced, Rerun, call_opaque
from fermiac.graph.nodes import FLOAT, Node, broadcast, placeholder
from fermiac.graph.program import Graph, Step, replay, seal
from fermiac.tracing.subroutine import type_of
from fermiac.tracing.tracer import Tracer, node_of
from fermiac.tracing.trees import leaves

_RUNS = 16
_NOISE = 1e-13  # about the most by which our maths routines differ from SciPy's
_EXACT = {"literal", "view", "gather", "update", "concatenate", "where", "result", "empty"}


class Variants:
    """Other ways to work out a traced function at some arguments. Results are flattened."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        inputs = [placeholder(*type_of(x)) for x in arguments]
        outputs = [node_of(x) for x in leaves(function(*map(Tracer, inputs)))]
        self._graph, data = seal(inputs, outputs)
        self._arguments = [np.asarray(x)[None] for x in arguments]
        self._data = [x[None] for x in data]
        self.has_references = any(map(_is_referenced, self._graph.all_steps()))
        """Whether it has a solver that SciPy can run in our place."""
        self.departures: list[str] = []
        """As in `Rerun`, from the runs so far."""

    def rounded_at_random(self, solves: int = 1) -> NDArray[Any]:
        """A row for each way of rounding. SciPy's solvers are run for only so many of them."""
        graph = self._graph
        if self.has_references:
            graph = _by_references(graph, Rerun(0.0, _evaluator, []), solves)
        return self._rows(_disturbed(graph, np.random.default_rng(0)), _RUNS)

    def by_references(self, looseness: float, is_fine: bool = False) -> NDArray[Any]:
        """With SciPy's solvers, at a `Rerun.looseness`."""
        rerun = Rerun(looseness, _evaluator, self.departures, is_fine)
        graph = _by_references(self._graph, rerun, 1)
        result: NDArray[Any] = self._rows(graph, 1)[0]
        return result

    def _rows(self, graph: Graph, runs: int) -> NDArray[Any]:
        batches = [np.repeat(x, runs, axis=0) for x in self._arguments]
        with suppressed_warnings():
            results = evaluate(graph, [*batches, *self._data])
        return np.hstack(
            [np.broadcast_to(x, (runs, *x.shape[1:])).reshape(runs, -1) for x in results]
        )


def _is_referenced(step: Step) -> bool:
    return step.op == "call" and len(step.attrs) > 1 and isinstance(step.attrs[1], Referenced)


def _evaluator(graph: Graph) -> Callable[..., list[NDArray[Any]]]:
    return Evaluator(graph).run


def _by_references(graph: Graph, rerun: Rerun, solves: int) -> Graph:
    def replaced(step: Step) -> Step:
        if not (step.attrs and isinstance(body := step.attrs[0], Graph)):
            return step
        if not _is_referenced(step):
            return step._replace(attrs=(_by_references(body, rerun, solves), *step.attrs[1:]))
        types = tuple(body.output_types)

        def batch(*args: NDArray[Any]) -> list[NDArray[Any]]:
            lanes = list(zip(*args, strict=True))
            rows = [step.attrs[1].by_reference(rerun, *lane) for lane in lanes[:solves]]
            columns = zip(zip(*rows, strict=True), types, strict=True)
            return [np.resize(np.array(x, t.dtype), (len(lanes), *t.shape)) for x, t in columns]

        return step._replace(op="opaque", attrs=(Opaque(batch, types),))

    return graph._replace(steps=tuple(map(replaced, graph.steps)))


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
