"""Loads compiled kernels, and runs blocks of lanes on all the cores."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import threading
from collections.abc import Sequence
from concurrent.futures import wait
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from fermiac.backends import native
from fermiac.backends.control_blocks import ControlBlock, new_control_blocks
from fermiac.backends.memory import require
from fermiac.backends.threads import pool, thread_count
from fermiac.graph.program import Graph, cost

_KEPT = 256  # kernels; the least recently used are freed
_WORTH_THREADS = 200_000  # vector operations that take as long as waking a thread
_WORTH_COMPILING = 1e8  # operations in a lane, as any loop of unknown length may have
_CACHE = 1 << 21  # bytes; small models stay under it, stacks of draws and all
_LINE = 64  # bytes
_ENTRY_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)

_compiling = threading.RLock()


class Code:
    """A kernel in memory. Its machine code is freed with this object."""

    def __init__(self, graph: Graph, shared: tuple[bool, ...], width: int) -> None:
        self.source = native.Source("kernel", graph, shared, width)
        built = native.build(self.source)
        self.width, self.workspace, self.parts = width, built.workspace, built.parts
        self.cost = cost(graph, unknown=math.inf)
        self._narrower: dict[int, Code] = {}
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), native.target_machine())
        for code in built.objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._entry = _ENTRY_TYPE(self._engine.get_function_address(built.name))

    @property
    def ir(self) -> str:
        return native.written(self.source)[0].ir

    def assembly(self) -> str:
        return native.assembly(self.source)

    def for_all_cores(self, lanes: int) -> Code:
        """This code, or that for narrower vectors if it would put idle cores to work.

        Where the workspace overflows a core's cache, half the lanes take little over half the time.
        The results are the same at any width.
        """
        if self.cost <= _WORTH_COMPILING or self.parts > 1:
            return self
        width, threads = self.width, thread_count()
        while width > 2 and 8 * width * self.workspace > _CACHE and lanes <= threads * width // 2:
            width //= 2
        if width < self.width and width not in self._narrower:
            self._narrower[width] = compile_kernel(self.source.graph, self.source.uniform, width)
        return self._narrower.get(width, self)

    def launch(self, lanes: int, arrays: Sequence[NDArray[Any]], threads: int = 0) -> None:
        """Run a kernel on its inputs and outputs, which are contiguous with 8-byte entries."""
        pointers = np.array([array.ctypes.data for array in arrays], np.uint64)
        blocks = -(-lanes // self.width)
        threads = threads or thread_count()
        require(
            8 * self.workspace * self.width * min(threads, blocks), "the function's scratch space"
        )

        is_brief = not blocks or blocks * self.cost < _WORTH_THREADS
        controls = new_control_blocks(
            1 if is_brief else min(threads, blocks * self.parts), lanes, self.width
        )

        def work(control: NDArray[np.int64], _held: object = arrays) -> None:
            """It holds the arrays, since a second Ctrl-C can end the launch before the thread."""
            space = np.empty(self.workspace * self.width + _LINE // 8)
            aligned = -(-space.ctypes.data // _LINE) * _LINE
            control[ControlBlock.BUSY] = 1
            self._entry(aligned, control.ctypes.data, pointers.ctypes.data)

        if is_brief:
            work(controls[0])
            return
        # The calling thread only waits, so that it is free to hear Ctrl-C.
        running = []
        try:
            for control in controls:
                running.append(pool(threads).submit(work, control))
            for future in running:
                while not wait([future], timeout=0.2).done:
                    pass
                future.result()
        except BaseException:
            controls[:, ControlBlock.STOP] = 1
            wait(running)
            raise


_code = functools.lru_cache(_KEPT)(Code)


def compile_kernel(graph: Graph, shared: tuple[bool, ...], width: int | None = None) -> Code:
    with _compiling:
        return _code(graph, shared, width or native.vector_width())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )
