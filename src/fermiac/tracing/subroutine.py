"""A traced function as a value: its graph and its data, to be called from other traced code."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fermiac.graph.control import call
from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import Node, Type, cast, const, dtype_for, placeholder
from fermiac.graph.program import Graph, freeze, inline, seal
from fermiac.graph.squares import compress_squares
from fermiac.tracing.observation import observing
from fermiac.tracing.tracer import Array, Tracer, node_of
from fermiac.tracing.trees import leaves, refill, tree_map


def type_of(example: Array) -> Type:
    array = example if isinstance(example, Tracer) else np.asarray(example)
    return Type(array.shape, dtype_for(array.dtype))


@dataclass(frozen=True, eq=False)
class Subroutine:
    """It is compiled once, however many places and kernels call it, and whatever its data."""

    graph: Graph
    data: tuple[Node, ...]
    structure: Any
    """A record like the function's result."""

    @staticmethod
    def of(function: Callable[..., Any], *examples: Any) -> Subroutine:
        """Trace a function for arguments like these records of arrays."""
        inputs = [placeholder(*type_of(x)) for x in leaves(examples)]
        with observing(None):
            return Subroutine.between(inputs, function(*refill(examples, map(Tracer, inputs))))

    @staticmethod
    def between(inputs: list[Node], result: Any) -> Subroutine:
        """From placeholders to a record that was traced from them."""
        graph, data = freeze(inputs, compress_squares([node_of(x) for x in leaves(result)]))
        return Subroutine(graph, tuple(map(const, data)), tree_map(lambda _: 0, result))

    def __call__(self, *args: Any) -> Any:
        return refill(self.structure, map(Tracer, call(self.graph, self._operands(args))))

    def inlined(self, *args: Any) -> Any:
        """For its only caller, which is then compiled with it in one piece."""
        return refill(self.structure, map(Tracer, inline(self.graph, self._operands(args))))

    def _operands(self, args: Any) -> list[Node]:
        given = zip(leaves(args), self.graph.inputs, strict=False)
        nodes = [cast(node_of(x), type.dtype) for x, type in given]
        if tuple(node.type for node in (*nodes, *self.data)) != self.graph.inputs:
            raise TypeError(f"arguments {nodes} don't fit a function of {self.graph.inputs}")
        return [*nodes, *self.data]

    def with_gradient(self) -> Subroutine:
        """Returns (result, the gradient of the result's first value in the first argument).

        Raises NotDifferentiableError if there is none.
        """
        return replace(self, graph=_with_gradient(self.graph), structure=(self.structure, 0))


@functools.lru_cache(64)
def _with_gradient(graph: Graph) -> Graph:
    inputs = [placeholder(*type) for type in graph.inputs]
    outputs, gradient = value_and_gradient(graph, inputs, [0])
    return seal(inputs, outputs + gradient, arrays_too=True)[0]
