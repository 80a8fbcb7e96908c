"""Runs a graph on many lanes, on whichever back end can take it."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.evaluator import Evaluator
from fermiac.backends.placement import Arrays, Launch, Placement, Program, placement, stored
from fermiac.errors import InputError
from fermiac.graph.program import Graph, cost

_WORTH_COMPILING = 3e7  # operations
_CALL_OVERHEAD = 2000  # a NumPy call costs as much as this many entries


def is_compilable(graph: Graph) -> bool:
    return all(step.op != "opaque" for step in graph.all_steps())


class Runner:
    """The inputs marked `shared` are the same for all lanes; the others have a row for each.

    `data` and `merge` are as in `Program`. Each call goes to the `placement` that is current then,
    unless the runner is `lazy` and the call is small.
    """

    def __init__(
        self,
        graph: Graph,
        shared: Sequence[bool],
        width: int | None = None,
        data: Arrays = (),
        merge: Graph | None = None,
        lazy: bool = False,
    ) -> None:
        self.graph, self.is_compilable = graph, is_compilable(graph)
        last = len(graph.inputs) - len(data)
        self._data = [np.asarray(x)[None] for x in data]
        pairs = zip(data, graph.inputs[last:], strict=True)
        words = [np.asarray(x, stored(type.dtype), order="C") for x, type in pairs]
        self._program = Program(graph, tuple(shared), width, words, merge)
        self._inputs = list(zip(graph.inputs, shared, strict=True))[2 if merge else 0 : last]
        outputs = graph.output_types
        self._booleans = [i for i, (_, dtype) in enumerate(outputs) if dtype != stored(dtype)]
        self._layouts = [  # for the NumPy evaluator, and for compiled code
            (
                [(shape, np.dtype(held(dtype)), shared) for (shape, dtype), shared in self._inputs],
                [(shape, np.dtype(held(dtype))) for shape, dtype in outputs],
            )
            for held in (str, stored)
        ]
        self._launchers: WeakKeyDictionary[Placement, Launch] = WeakKeyDictionary()
        self._fewest_compiled = (
            _WORTH_COMPILING / max(cost(graph), 1) - _CALL_OVERHEAD if lazy else 0
        )
        if not lazy:
            self._launcher()

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.graph)

    @property
    def code(self) -> Any:
        """The kernel's code for this processor, for inspection."""
        from fermiac.backends import cpu

        return cpu.compile_kernel(*self._program[:3])

    def __call__(
        self, lanes: int, args: Sequence[Any], out: Sequence[NDArray[Any] | None] = ()
    ) -> list[NDArray[Any]]:
        """The outputs, a row for each lane; written into the arrays of `out`, where it has any."""
        launch = self._launcher() if lanes >= self._fewest_compiled else None
        takes, gives = self._layouts[launch is not None]
        inputs = []
        for arg, (shape, dtype, shared) in zip(args, takes, strict=True):
            inputs.append(array := np.asarray(arg, dtype, order="C"))
            if array.shape != (expected := shape if shared else (lanes, *shape)):
                raise ValueError(f"expected an array of shape {expected}, not {array.shape}")
        outputs = []
        for given, (shape, dtype) in itertools.zip_longest(out or (), gives):
            layout = (lanes, *shape), dtype
            outputs.append(array := np.empty(*layout) if given is None else given)
            if given is not None and (
                (array.shape, array.dtype) != layout or not array.flags.carray
            ):
                raise ValueError(f"an output needs a contiguous array of shape and type {layout}")
        if launch:
            launch(lanes, inputs, outputs)
        elif lanes:
            pairs = zip(inputs, self._inputs, strict=True)
            batches = [x[None] if shared else x for x, (_, shared) in pairs]
            for output, result in zip(outputs, self._evaluator(batches + self._data), strict=True):
                output[...] = result
        for i in self._booleans:
            outputs[i] = outputs[i].astype(bool, copy=False)
        return outputs

    def _launcher(self) -> Launch | None:
        place = placement.get()
        if not self.is_compilable and place.is_gpu:
            raise InputError(
                "device='cuda' runs only compiled code, and a function or distribution of this run "
                "can't be compiled. Use device='cpu'"
            )
        if self.is_compilable and place not in self._launchers:
            self._launchers[place] = place.launcher(self._program)
        return self._launchers.get(place)
