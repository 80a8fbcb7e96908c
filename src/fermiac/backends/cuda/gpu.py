"""Launches kernels on a GPU: lays out their arrays, and divides the lanes to fit its memory.

A run keeps its data on the card. All else shares one arena, which each launch lays out afresh as
the stop flag, the tables of pointers, the inputs, the outputs and the workspace.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.cuda import ptx
from fermiac.backends.cuda.driver import BLOCK, Session
from fermiac.backends.memory import describe
from fermiac.backends.placement import Arrays, Launch, Placement, Program
from fermiac.errors import InputError
from fermiac.graph.program import Graph

_USABLE = 0.8  # of the free memory; the driver needs some for the threads' local arrays
_LARGEST_ARENA = 2**33  # bytes, unless one block of threads needs more
_THREADS = 2**18  # among which lanes are divided: about as many as the largest cards hold
_PARTS_BYTES = 2**28  # the most that the results of parts may take
_ALIGNMENT = 256  # bytes, so that a warp's 32 words fill two cache lines and no more


class Gpu(Placement):
    is_gpu = True
    speed = 64

    def __init__(self) -> None:
        self._card = _Card(Session())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # After a fault the driver repeats it at every call, and the first report is the one to see.
        with contextlib.suppress(*[RuntimeError] if kind else []):
            self._card.session.close()

    def launcher(self, program: Program) -> Launch:
        with self._card.session.current():
            return _Launcher(self._card, program)


class _Code(NamedTuple):
    function: Any
    most_threads: int
    workspace: int
    """In bytes for each thread."""


class _Card:
    """What the kernels of a run share."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._codes: dict[str, _Code] = {}
        self._data: dict[int, tuple[NDArray[Any], int]] = {}
        self._arena, self.size = 0, 0

    def code(self, graph: Graph, shared: tuple[bool, ...], in_parts: bool) -> _Code:
        name, workspace, _, [text] = ptx.build(graph, shared, in_parts)
        if name not in self._codes:
            self._codes[name] = _Code(*self.session.load(text, name), 8 * workspace)
        return self._codes[name]

    def resident(self, array: NDArray[Any]) -> int:
        """The address of an array that never changes."""
        if id(array) not in self._data:
            if array.nbytes > _USABLE * self.session.free_bytes():
                self._release_arena()
                self.require(array.nbytes, "an array of data")
            self._data[id(array)] = array, self.session.allocate(array.nbytes)
            self.session.upload(self._data[id(array)][1], array)
        return self._data[id(array)][1]

    def require(self, size: int, what: str) -> int:
        """The bytes that could be had, if they are at least that many."""
        room = max(int(_USABLE * (self.session.free_bytes() + self.size)), self.size)
        if size > room:
            raise InputError(
                f"{what} needs {describe(size)} of the GPU's memory, and only {describe(room)} can "
                "be used. Free some, or use device='cpu'"
            )
        return room

    def arena(self, size: int) -> int:
        if size > self.size:
            self._release_arena()
            self._arena = self.session.allocate(size)
            self.size = size
        return self._arena

    def _release_arena(self) -> None:
        if self.size:
            self.size = 0
            self.session.free(self._arena)


class _Layout(NamedTuple):
    """Where each thing starts in the arena, in bytes."""

    tables: list[int]
    inputs: list[int]
    outputs: tuple[list[int], list[int]]
    """The kernel fills the first. Each round of merging reads one and fills the other."""
    workspace: int
    size: int


class _Launcher:
    def __init__(self, card: _Card, program: Program) -> None:
        graph, shared, _, data, merge = program
        self._card, self._shared = card, shared[2 if merge else 0 : len(shared) - len(data)]
        self._code = card.code(graph, shared, merge is not None)
        self._merge = merge and card.code(merge, (False,) * len(merge.inputs), False)
        self._data = [card.resident(array) for array in data]
        self._row_bytes = [8 * math.prod(shape) for shape, _ in graph.output_types]

    def __call__(self, lanes: int, inputs: Arrays, outputs: Arrays) -> None:
        if not lanes:
            return
        with self._card.session.current():
            parts = self._parts(lanes)
            step, threads = self._fitted(lanes, parts, inputs)
            for start in range(0, lanes, step):
                rows = slice(start, start + step)
                some = [x if s else x[rows] for x, s in zip(inputs, self._shared, strict=True)]
                self._run(
                    min(step, lanes - start), parts, threads, some, [y[rows] for y in outputs]
                )

    def _parts(self, lanes: int) -> int:
        """It doesn't depend on the card, so that a seed means the same on each."""
        most = min(_THREADS, _PARTS_BYTES // sum(self._row_bytes)) // lanes if self._merge else 1
        return 1 << max(most, 1).bit_length() - 1

    def _fitted(self, lanes: int, parts: int, inputs: Arrays) -> tuple[int, int]:
        """How many lanes go in one launch, and on how many threads."""

        def size(lanes: int, threads: int) -> int:
            pairs = zip(inputs, self._shared, strict=True)
            sizes = [x.nbytes if shared else x[:lanes].nbytes for x, shared in pairs]
            return self._layout(lanes * parts, threads, sizes).size

        threads = min(_whole_blocks(lanes * parts), self._code.most_threads)
        if size(lanes, threads) > self._card.size:
            least = size(1, BLOCK)
            room = min(self._card.require(least, "the function"), max(_LARGEST_ARENA, least))
            while size(lanes, threads) > room:
                if threads > BLOCK and (lanes == 1 or size(1, threads) > room / 2):
                    threads = _whole_blocks(threads // 2)
                else:
                    lanes = -(-lanes // 2)
                    threads = min(threads, _whole_blocks(lanes * parts))
        return lanes, threads

    def _layout(self, rows: int, threads: int, input_bytes: list[int]) -> _Layout:
        count = len(self._row_bytes)
        table = 8 * (len(input_bytes) + len(self._data) + count)
        merged_rows = rows // 2 if self._merge else 0
        workspace = max(code.workspace for code in (self._code, self._merge) if code)
        groups = [
            [8],
            [table, 16 * count, 16 * count],
            input_bytes,
            [rows * size for size in self._row_bytes],
            [merged_rows * size for size in self._row_bytes],
            [threads * workspace],
        ]
        starts = itertools.accumulate(_aligned(itertools.chain(*groups)), initial=0)
        _, tables, inputs, first, second, [space] = ([next(starts) for _ in g] for g in groups)
        return _Layout(tables, inputs, (first, second), space, next(starts))

    def _run(self, lanes: int, parts: int, threads: int, inputs: Arrays, outputs: Arrays) -> None:
        session, rows = self._card.session, lanes * parts
        layout = self._layout(rows, threads, [x.nbytes for x in inputs])
        arena = self._card.arena(layout.size)
        given, first, second = ([arena + x for x in xs] for xs in (layout.inputs, *layout.outputs))
        tables = [given + self._data + first, first + second, second + first]
        # One copy carries the cleared flag, the tables and the inputs.
        head = np.zeros((*layout.outputs[0], layout.workspace)[0] // 8, np.uint64)
        arrays = [*(np.array(table, np.uint64) for table in tables), *inputs]
        for start, array in zip(layout.tables + layout.inputs, arrays, strict=True):
            head[start // 8 :][: array.size] = array.reshape(-1).view(np.uint64)
        session.upload(arena, head)

        def launch(code: _Code, table: int, count: int) -> None:
            words = arena + layout.workspace, arena, arena + layout.tables[table], count, parts
            session.launch(code.function, min(threads, _whole_blocks(count)) // BLOCK, words)

        rounds = parts.bit_length() - 1
        try:
            launch(self._code, 0, rows)
            for done in range(rounds):
                assert self._merge is not None
                launch(self._merge, 1 + done % 2, rows >> done + 1)
            session.wait()
        except BaseException:
            with contextlib.suppress(RuntimeError):
                session.stop(arena)
            raise
        for output, address in zip(outputs, (first, second)[rounds % 2], strict=True):
            session.download(output, address)
        session.finish()


def _whole_blocks(threads: int) -> int:
    return BLOCK * -(-threads // BLOCK)


def _aligned(sizes: Iterable[int]) -> Iterable[int]:
    return (_ALIGNMENT * -(-size // _ALIGNMENT) for size in sizes)
