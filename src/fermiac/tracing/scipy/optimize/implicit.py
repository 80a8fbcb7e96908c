"""Runs a root finder, and differentiates its root by the implicit function theorem."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fermiac.graph.arithmetic import approximately, where, without_gradient
from fermiac.graph.arrays import arange, reshape
from fermiac.graph.control import Pull, call, call_ruled, map_rows
from fermiac.graph.gradient import NotDifferentiableError, linearised
from fermiac.graph.linalg import solve
from fermiac.graph.nodes import ELEMENTWISE, FLOAT, SEVERAL, Node, Type, broadcast, c_strides, cast
from fermiac.graph.program import Graph, cost, inline
from fermiac.tracing.callback import Callback
from fermiac.tracing.control import Cell, ambient
from fermiac.tracing.scipy.functions import applied, ask_if_it_raised, sealed
from fermiac.tracing.tracer import Array, Tracer, node_of

CONVERGED, SAME_SIGNS, NOT_CONVERGED, FLAT = 0, -1, -2, -3
_USUAL_PASSES = 8
_MOST_COUPLED = 500  # unknowns for which a whole Jacobian is worth forming


class Equation:
    """The user's function as a method sees it, with a tally that passes through its loops."""

    def __init__(self, graph: Graph, captured: Sequence[Array]) -> None:
        self._graph, self._captured = graph, captured
        self.tally = Cell((0, False))

    def __call__(self, x: Array, output: int = 0, counts: Array = True) -> Array:
        """The residual, or another output such as its derivative."""
        value = applied(self._graph, x, *self._captured)[output]
        self.tally.value = self.calls + counts, self.met_nan | (np.isnan(value).any() & counts)
        return value

    @property
    def outputs(self) -> int:
        return len(self._graph.outputs)

    @property
    def calls(self) -> Array:
        return self.tally.value[0]

    @property
    def met_nan(self) -> Array:
        return self.tally.value[1]


class Root(NamedTuple):
    x: Array
    error: Array
    """How far it may be from SciPy's."""
    status: Array
    iterations: Array
    calls: Array = 0
    met_nan: Array = False
    is_chaotic: Array = False
    """Whether rounding could have led it to another root."""


Method = Callable[..., Root]
"""Of an `Equation`, and then starting values and settings as floats."""


def find_root(method: Method, function: Callback, *given: Array) -> Root:
    """The function's first output is the residual."""
    args = [*(cast(node_of(x), FLOAT) for x in given), *function.captured]
    search = _search(method, function.graph, tuple(x.type for x in args[: len(given)]))
    x, error, *others = call_ruled(_Implicit(search, function.graph), args)
    root = Root(*map(Tracer, [approximately(x, error), without_gradient(error), *others]))
    ask_if_it_raised(function, root.met_nan)
    return root


@functools.lru_cache(64)
def _search(method: Method, graph: Graph, given: tuple[Type, ...]) -> Graph:
    def search(*args: Array) -> Root:
        equation = Equation(graph, args[len(given) :])
        with ambient(equation.tally):
            root = method(equation, *args[: len(given)])
        return root._replace(calls=equation.calls, met_nan=equation.met_nan)

    return sealed(search, [*given, *graph.inputs[1:]])


@dataclass(frozen=True)
class _Implicit:
    search: Graph
    residual: Graph

    @property
    def cost(self) -> float:
        return cost(self.search, _USUAL_PASSES)

    def __call__(self, *args: Node) -> list[Node]:
        return inline(self.search, args)

    def linearised(self, wanted: list[bool], *args: Node) -> tuple[list[Node], Pull]:
        results = call(self.search, args)
        first = len(args) - len(self.residual.inputs) + 1
        wrt = [i for i in range(first, len(args)) if wanted[i]]

        def pull(cotangents: list[Node]) -> list[Node | None]:
            if not wrt:
                return [None] * len(args)
            own = [without_gradient(x) if i in wrt else x for i, x in enumerate(args)]
            at = [without_gradient(results[0]), *own[first:]]
            adjoint = self._adjoint(at, cotangents[0])
            slopes = linearised(self.residual, at, [i - first + 1 for i in wrt])[1]([-adjoint])
            return list(map(dict(zip(wrt, slopes, strict=True)).get, range(len(args))))

        return results, pull

    def _adjoint(self, at: list[Node], cotangent: Node) -> Node:
        """Solves `adjoint @ jacobian = cotangent`."""
        shape, n = cotangent.shape, cotangent.size

        def times_jacobian(weights: Node) -> Node:
            return linearised(self.residual, at, [0])[1]([weights])[0]

        def jacobian_row(i: Node) -> list[Node]:
            return [reshape(times_jacobian(reshape(cast(arange(n).eq(i), FLOAT), shape)), (n,))]

        if n == 1 or _is_entrywise(self.residual):
            adjoint = cotangent / times_jacobian(broadcast(1.0, shape))
            return where(cotangent.eq(0.0), 0.0, adjoint)
        if n > _MOST_COUPLED:
            raise NotDifferentiableError("the root of so large a system has no derivative")
        [jacobian] = map_rows(jacobian_row, arange(n))
        adjoint = reshape(solve(jacobian, reshape(cotangent, (n,)), turned=True), shape)
        return where(node_of((Tracer(cotangent) == 0).all()), 0.0, adjoint)


def _is_entrywise(graph: Graph) -> bool:
    """Whether each entry of the first output moves with that of the first input alone."""
    shape, entrywise, mixed = graph.inputs[0].shape, {0}, set[int]()
    for value, step in enumerate(graph.steps, len(graph.inputs)):
        if step.dtype not in (FLOAT, SEVERAL):
            continue
        if not mixed.isdisjoint(step.args):
            mixed.add(value)
        elif not entrywise.isdisjoint(step.args):
            in_place = step.op == "view" and step.attrs[0] == c_strides(shape)
            keeps = step.shape == shape and (step.op in ELEMENTWISE or in_place)
            (entrywise if keeps else mixed).add(value)
    return graph.outputs[0] in entrywise
