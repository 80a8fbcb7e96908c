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

from fermiac.backends.runner import Runner
from fermiac.graph.nodes import UINT, placeholder
from fermiac.graph.program import cost, seal
from fermiac.tracing.control import ambient
from fermiac.tracing.random import Generator, streams
from fermiac.tracing.subroutine import type_of
from fermiac.tracing.tracer import Tracer, node_of
from fermiac.tracing.trees import leaves, leaves_like, refill, tree_map


@dataclass
class Streams:
    """The state of each lane's generator. A kernel that is given it moves it on."""

    counter: NDArray[np.uint64]
    increment: NDArray[np.uint64]

    @staticmethod
    def new(seed: np.random.SeedSequence, lanes: int) -> Streams:
        return Streams(*streams(seed, lanes))

    def __len__(self) -> int:
        return len(self.counter)


@dataclass
class Stopwatch:
    compiling: float = 0.0
    running: bool = False


stopwatch: ContextVar[Stopwatch | None] = ContextVar("stopwatch", default=None)
"""If set, it adds up the seconds spent in tracing and compiling."""


@contextmanager
def compiling() -> Iterator[None]:
    watch, start = stopwatch.get(), time.perf_counter()
    if watch is None or watch.running:
        yield
        return
    watch.running = True
    try:
        yield
    finally:
        watch.running = False
        watch.compiling += time.perf_counter() - start


class Kernel:
    """`function(rng, own, shared)`, traced and compiled when it is first called.

    `own` and `shared` are records of arrays, and so is the result. In a call, the arrays of `own`
    and of the result have a leading axis of lanes, which `function` doesn't see. Their other axes
    stay as in the first call. Python numbers that `function` uses become part of the code, so pass
    those that change between runs in `shared`.
    """

    def __init__(self, function: Callable[[Any, Any, Any], Any], alone: bool = False) -> None:
        """`alone` says that it will be called with one lane at a time."""
        self._function, self._alone = function, alone
        self.runner: Runner | None = None

    def __call__(
        self, streams: Streams | None, own: Any = None, shared: Any = None, out: Any = None
    ) -> Any:
        """Without streams, `rng` is None. `out` is a record of arrays, or Nones, for the result."""
        runner = self.runner or self.prepare(streams, own, shared)
        state = [streams.counter, streams.increment] if streams else []
        args = [*state, *leaves_like(self._arguments, (own, shared))]
        targets = (
            None if out is None else [*leaves_like(self._result, out), *[None] * bool(streams)]
        )
        results = runner(len(args[0]), args, targets)
        if streams:
            streams.counter = results.pop()
        return refill(self._result, results)

    def prepare(self, streams: Streams | None, own: Any = None, shared: Any = None) -> Runner:
        """Trace and compile for arguments like these."""
        with compiling():
            state = [placeholder((), UINT) for _ in range(2 if streams else 0)]
            each = [placeholder(*type_of(np.asarray(x)[0])) for x in leaves(own)]
            common = [placeholder(*type_of(x)) for x in leaves(shared)]
            rng = Generator(*map(Tracer, state)) if state else None
            with ambient(rng):
                result = self._function(rng, *refill((own, shared), map(Tracer, each + common)))
            outputs = [node_of(x) for x in leaves((result, rng.counter if rng else None))]
            graph, data = seal(state + each + common, outputs)
            self._arguments, self._result = tree_map(lambda _: 0, ((own, shared), result))
            sharing = [i >= len(state + each) for i in range(len(graph.inputs))]
            # A single lane would pay for whole vectors, and for gathers where it needs only loads.
            self.runner = Runner(graph, sharing, 1 if self._alone else None, data)
        return self.runner

    def cost(self) -> float:
        """A rough count of one lane's arithmetic, once prepared. It doesn't depend on the host."""
        assert self.runner is not None
        return cost(self.runner.graph)
