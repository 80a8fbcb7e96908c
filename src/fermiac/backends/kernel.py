"""Runs a function written for one replica on many, one in each lane."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.layout import suits_one_lane
from fermiac.backends.placement import placement
from fermiac.backends.runner import Runner
from fermiac.collector import collector_paused
from fermiac.graph.nodes import INT, UINT, Node, Type, cast, dtype_for, placeholder
from fermiac.graph.program import Graph, cost, seal
from fermiac.tracing.control import Cell, ambient
from fermiac.tracing.observation import MissingNotebook, Notebook, Observer, observing
from fermiac.tracing.random import Generator, streams
from fermiac.tracing.subroutine import type_of
from fermiac.tracing.tracer import Tracer, node_of
from fermiac.tracing.trees import leaves, leaves_like, refill, tree_map


@dataclass(eq=False)
class Streams:
    """The state of each lane's generator. A kernel that is given it moves it on."""

    counter: NDArray[np.uint64]
    increment: NDArray[np.uint64]

    @staticmethod
    def new(seed: np.random.SeedSequence, lanes: int) -> Streams:
        return Streams(*streams(seed, lanes))

    def __len__(self) -> int:
        return len(self.counter)


@dataclass(eq=False)
class Stopwatch:
    compiling: float = 0.0
    running: bool = False


stopwatch: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)
"""If set, it adds up the seconds spent in tracing and compiling."""


@contextmanager
def compiling() -> Iterator[None]:
    watch, start = stopwatch.get(), time.perf_counter()
    watch = watch or Stopwatch()
    if watch.running:
        yield
        return
    watch.running = True
    try:
        with collector_paused():
            yield
    finally:
        watch.running = False
        watch.compiling += time.perf_counter() - start


def _leap(state: list[Node], times: Node) -> Node:
    """Further on in a lane's sequence. Leaps of the golden ratio of its period stay far apart."""
    counter, increment = state
    return counter + cast(times, UINT) * np.uint64(0x9E3779B97F4A7C15) * increment


class Kernel:
    """`function(rng, own, shared)`, traced and compiled when it is first called.

    `own` and `shared` are records of arrays, and so is the result. In a call, the arrays of `own`
    and of the result have a leading axis of lanes, which `function` doesn't see. Their other axes
    stay as in the first call. Python numbers that `function` uses become part of the code, so pass
    those that change between runs in `shared`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        alone: bool = False,
        merge: Callable[[Any, Any], Any] | None = None,
        lazy: bool = False,
    ) -> None:
        """`alone` says that it will be called with one lane at a time. A `lazy` kernel is left to
        the NumPy evaluator in launches that are too small to pay for compiling.

        With `merge`, a GPU may divide each lane among many threads. `function` then has a fourth
        argument: None for a whole lane, or else (index, count) of the part to do, with a generator
        of its own. The count is a power of two. `merge` joins the results of two parts.
        """
        self._function, self._alone, self._merge = function, alone, merge
        self._lazy = lazy
        self._observers: list[Observer] = []
        self.runner: Runner | None = None

    def __call__(
        self, streams: Streams | None, own: Any = None, shared: Any = None, out: Any = None
    ) -> Any:
        """Without streams, `rng` is None. `out` is a record of arrays, or Nones, for the result."""
        runner = self.runner or self.prepare(streams, own, shared)
        state = [streams.counter, streams.increment] if streams else []
        args = [*state, *leaves_like(self._arguments, (own, shared))]
        targets = () if out is None else leaves_like(self._result, out)
        while True:
            settings = leaves(tuple(observer.settings() for observer in self._observers))
            outputs = iter(runner(len(args[0]), [*args, *settings], targets))
            result, notes = refill((self._result, self._notes), outputs)
            # Calls into Python are too costly to make twice, and may have effects.
            pairs = zip(self._observers, notes, strict=True)
            if not any([observer.review(x, runner.is_compilable) for observer, x in pairs]):  # noqa: C419
                break
        if streams:
            streams.counter = next(outputs)
        return result

    def prepare(self, streams: Streams | None, own: Any = None, shared: Any = None) -> Runner:
        """Trace and compile for arguments like these."""
        with compiling():
            while True:
                try:
                    self.runner = self._traced(bool(streams), own, shared)
                    return self.runner
                except MissingNotebook as missing:
                    self._observers.append(missing.observer)

    def _traced(self, is_random: bool, own: Any, shared: Any) -> Runner:
        settings = tuple(observer.settings() for observer in self._observers)
        state = [placeholder((), UINT) for _ in range(2 * is_random)]
        each = [placeholder(x.shape[1:], dtype_for(x.dtype)) for x in map(np.asarray, leaves(own))]
        common = [placeholder(*type_of(x)) for x in leaves((shared, settings))]
        *args, settings = refill((own, shared, settings), map(Tracer, each + common))

        rng = Generator(*map(Tracer, state)) if state else None
        in_parts = self._merge is not None and placement.get().is_gpu
        part = [placeholder((), INT) for _ in range(2 * in_parts)]
        rng = Generator(Tracer(_leap(state, part[0])), rng.increment) if rng and part else rng
        args += [tuple(map(Tracer, part)) or None] if self._merge else []

        pairs = zip(self._observers, settings, strict=True)
        notebooks = {observer: Notebook(x, Cell(observer.blank(x))) for observer, x in pairs}
        cells = [notebook.notes for notebook in notebooks.values()]
        with observing(notebooks), ambient(rng, *cells):
            result = self._function(rng, *args)
        notes = tuple(cell.value for cell in cells)
        outputs = [node_of(x) for x in leaves((result, notes))]
        if rng:
            outputs.append(_leap(state, part[1]) if part else node_of(rng.counter))

        graph, data = seal(part + state + each + common, outputs)
        self._arguments, self._result, self._notes = tree_map(
            lambda _: 0, ((own, shared), result, notes)
        )
        sharing = [i >= len(part + state + each) for i in range(len(graph.inputs))]
        merge = self._merging(graph.output_types) if part else None
        # A lane alone would pay for whole vectors, and for gathers where it needs only loads.
        width = 1 if self._alone or suits_one_lane(graph, sharing) else None
        return Runner(graph, sharing, width, data, merge, self._lazy)

    def _merging(self, types: list[Type]) -> Graph:
        assert self._merge is not None
        pairs = [placeholder((2, *shape), dtype) for shape, dtype in types]
        halves = [[Tracer(pair)[i] for pair in pairs] for i in range(2)]
        first, second = (refill((self._result, self._notes), half) for half in halves)
        notes = zip(self._observers, first[1], second[1], strict=True)
        merged = leaves((self._merge(first[0], second[0]), *(o.merge(a, b) for o, a, b in notes)))
        outputs = [node_of(x) for x in (*merged, *halves[0][len(merged) :])]
        return seal(pairs, outputs, arrays_too=True)[0]

    def cost(self) -> float:
        """A rough count of one lane's arithmetic, once prepared. It doesn't depend on the host."""
        assert self.runner is not None
        return cost(self.runner.graph)
