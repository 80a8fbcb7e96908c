"""Spreads the lanes of a kernel over an executor's workers, which compile it for themselves.

A lane's results don't depend on its neighbours, so neither does any result depend on how the lanes
are divided. That leaves the clock free to decide which launches are worth a round trip.
"""

from __future__ import annotations

import importlib
import time
from concurrent.futures import Executor
from typing import Any

import numpy as np

from fermiac.backends import cpu
from fermiac.backends.placement import HERE, Arrays, Launch, Placement, Program, stored
from fermiac.backends.threads import thread_count
from fermiac.backends.workers import Parcel, Workers
from fermiac.graph.program import cost

_BLOCK = 8  # lanes in the widest vector
_LEAST_TASK = 0.01  # seconds of one core's work: about a round trip
_SECONDS_PER_BYTE = 5e-9  # of sending lanes and their results
_SECONDS_PER_OPERATION = 1e-10  # a guess, until a launch has been timed


class Cluster(Placement):
    def __init__(self, executor: Executor) -> None:
        self.workers = Workers(executor)

    def launcher(self, program: Program) -> Launch:
        return _Spread(program, self.workers)


class _Spread:
    def __init__(self, program: Program, workers: Workers) -> None:
        self._program, self._workers = program, workers
        self._here = HERE.launcher(program)
        self._seconds_per_lane = cost(program.graph) * _SECONDS_PER_OPERATION
        self._constants: list[Parcel] = []

    def __call__(self, lanes: int, inputs: Arrays, outputs: Arrays) -> None:
        program, blocks = self._program, -(-lanes // _BLOCK)
        own = [x for x, shared in zip(inputs, program.shared, strict=False) if not shared]
        sending = _SECONDS_PER_BYTE * sum(x.nbytes for x in (*own, *outputs))
        worth = int(min((lanes * self._seconds_per_lane - sending) / _LEAST_TASK, blocks))
        if worth < 2:
            start = time.perf_counter()
            self._here(lanes, inputs, outputs)
            seconds = (time.perf_counter() - start) * min(thread_count(), blocks)
        else:
            size = _BLOCK * -(-blocks // min(worth, self._workers.slots()))
            rows = [slice(i, min(i + size, lanes)) for i in range(0, lanes, size)]
            tasks = [(part.stop - part.start, [x[part] for x in own]) for part in rows]
            replies = self._workers.map(_run_block, self._parcels(inputs), tasks)
            for part, (results, _) in zip(rows, replies, strict=True):
                for output, result in zip(outputs, results, strict=True):
                    output[part] = result
            seconds = sum(spent for _, spent in replies)
        self._seconds_per_lane = seconds / max(lanes, 1)

    def _parcels(self, inputs: Arrays) -> list[Parcel]:
        """The program, and then its shared inputs in order."""
        program = self._program
        if not self._constants:
            self._constants = list(map(Parcel.of, [program._replace(data=()), *program.data]))
        given = [Parcel.of(x) for x, shared in zip(inputs, program.shared, strict=False) if shared]
        return [self._constants[0], *given, *self._constants[1:]]


def _run_block(contents: list[Any], task: tuple[int, Arrays]) -> tuple[Arrays, float]:
    """In a worker, on one thread: the outputs, and the seconds that they took."""
    (program, *shared), (lanes, own) = contents, task
    importlib.import_module("fermiac.graph.maths.rare")  # the graph may name these routines
    code = cpu.compile_kernel(program.graph, program.shared, program.width)
    sources = iter(own), iter(shared)
    inputs = [np.require(next(sources[flag]), None, ["C", "A"]) for flag in program.shared]
    outputs = [
        np.empty((lanes, *shape), stored(dtype)) for shape, dtype in program.graph.output_types
    ]
    start = time.perf_counter()
    code.launch(lanes, inputs + outputs, threads=1)
    return outputs, time.perf_counter() - start
