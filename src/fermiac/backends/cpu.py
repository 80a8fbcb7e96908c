"""Compiles graphs for this processor, and runs blocks of lanes on all its cores."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from fermiac.backends.llvm import functions
from fermiac.backends.llvm.emitter import Callee
from fermiac.graph.program import Graph, cost

_KEPT = 256  # compiled functions; the least recently used are freed
_WORTH_THREADS = 200_000  # vector operations that take as long as waking a thread
_ENTRY_TYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)

_compiling = threading.RLock()


@functools.cache
def _host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def vector_width() -> int:
    """How many float64 lanes a register holds: AVX-512, AVX, or NEON and SSE."""
    features = _host()[1].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


def thread_count() -> int:
    """The cores that this process may use, or FERMIAC_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(os.environ.get("FERMIAC_THREADS") or cores or 1), 1)


def _target_machine() -> Any:
    name, features = _host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=1, jit=True)


class Code:
    """Machine code for one graph. It is freed with this object."""

    def __init__(
        self, write: Callable[..., Any], graph: Graph, uniform: tuple[bool, ...], width: int
    ) -> None:
        self.width = width
        self._callees: list[Code] = []
        self.ir, self.workspace = write(graph, uniform, width, self._link)
        self._engine = llvm.create_mcjit_compiler(*self._optimised())
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(functions.ENTRY)
        self.cost = cost(graph, unknown=math.inf)

    def _link(self, graph: Graph, uniform: tuple[bool, ...]) -> Callee:
        code = _code(functions.callee, graph, uniform, self.width)
        self._callees.append(code)
        return Callee(code.address, code.workspace)

    def _optimised(self) -> tuple[Any, Any]:
        machine = _target_machine()
        module = llvm.parse_assembly(self.ir, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        # The emitter has fused and unrolled already, so a full pipeline gains little for its time.
        with (
            llvm.create_pipeline_tuning_options(speed_level=1) as options,
            llvm.create_pass_builder(machine, options) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        return module, machine

    def assembly(self) -> str:
        module, machine = self._optimised()
        return "\n".join([machine.emit_assembly(module), *(c.assembly() for c in self._callees)])

    def launch(self, lanes: int, arrays: Sequence[NDArray[Any]]) -> None:
        """Run a kernel on its inputs and outputs, which are contiguous with 8-byte entries."""
        pointers = np.array([array.ctypes.data for array in arrays], np.uint64)
        control = np.array([0, lanes, 0], np.int64)
        entry = _ENTRY_TYPE(self.address)

        def work() -> None:
            space = np.empty((self.workspace + 1) * self.width)
            aligned = space.ctypes.data + -space.ctypes.data % (8 * self.width)
            entry(aligned, control.ctypes.data, pointers.ctypes.data)

        blocks = -(-lanes // self.width)
        if blocks * self.cost < _WORTH_THREADS:
            work()
            return
        # The calling thread only waits, so that it is free to hear Ctrl-C.
        threads, running = thread_count(), []
        try:
            for _ in range(min(threads, blocks)):
                running.append(_pool(threads).submit(work))
            for future in running:
                while not wait([future], timeout=0.2).done:
                    pass
                future.result()
        except BaseException:
            control[0] = 1
            wait(running)
            raise


_code = functools.lru_cache(_KEPT)(Code)


def compile_kernel(graph: Graph, shared: tuple[bool, ...], width: int | None = None) -> Code:
    with _compiling:
        return _code(functions.kernel, graph, shared, width or vector_width())


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="fermiac")


def _in_forked_child() -> None:
    _pool.cache_clear()
    _compiling.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_in_forked_child,
    )
