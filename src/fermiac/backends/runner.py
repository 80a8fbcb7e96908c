"""Runs a graph on many lanes, on whichever back end can take it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends import cpu
from fermiac.backends.evaluator import evaluate
from fermiac.graph.nodes import BOOL, INT
from fermiac.graph.program import Graph


def is_compilable(graph: Graph) -> bool:
    return all(step.op != "opaque" for step in graph.all_steps())


class Runner:
    """The inputs marked `shared` are the same for all lanes; the others have a row for each."""

    def __init__(self, graph: Graph, shared: Sequence[bool], width: int | None = None) -> None:
        self.graph, self.shared = graph, tuple(shared)
        self.code = cpu.compile_kernel(graph, self.shared, width) if is_compilable(graph) else None
        self._outputs = graph.output_types

    def __call__(
        self, lanes: int, args: Sequence[Any], out: Sequence[NDArray[Any] | None] | None = None
    ) -> list[NDArray[Any]]:
        """The outputs, a row for each lane; written into the arrays of `out`, where it has any."""
        inputs = []
        for arg, (shape, dtype), shared in zip(args, self.graph.inputs, self.shared, strict=True):
            inputs.append(array := np.asarray(arg, self._stored(dtype), order="C"))
            if array.shape != (expected := shape if shared else (lanes, *shape)):
                raise ValueError(f"expected an array of shape {expected}, not {array.shape}")
        outputs = []
        for given, (shape, dtype) in zip(
            out or [None] * len(self._outputs), self._outputs, strict=True
        ):
            layout = (lanes, *shape), np.dtype(self._stored(dtype))
            outputs.append(array := np.empty(*layout) if given is None else given)
            if (array.shape, array.dtype) != layout or not array.flags.carray:
                raise ValueError(f"an output needs a contiguous array of shape and type {layout}")
        if self.code is not None:
            self.code.launch(lanes, inputs + outputs)
        elif lanes:
            batches = [x[None] if s else x for x, s in zip(inputs, self.shared, strict=True)]
            for output, result in zip(outputs, evaluate(self.graph, batches), strict=True):
                output[...] = result
        return [x.astype(t.dtype, copy=False) for x, t in zip(outputs, self._outputs, strict=True)]

    def _stored(self, dtype: str) -> str:
        return INT if dtype == BOOL and self.code is not None else dtype
