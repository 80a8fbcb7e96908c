"""Compiles graphs to object code for this processor."""

from __future__ import annotations

import functools
import hashlib
from typing import TYPE_CHECKING, Any, NamedTuple

import llvmlite.binding as llvm

from fermiac.backends import code_cache
from fermiac.backends.code_cache import Built
from fermiac.backends.llvm.writer import Callee
from fermiac.graph.program import Graph

if TYPE_CHECKING:
    from fermiac.backends.llvm.functions import Written

_KEPT = 256


class Source(NamedTuple):
    """Everything that decides a function's code."""

    kind: str
    """"kernel", "callee" or "routine", as in `llvm.functions`."""
    graph: Graph
    uniform: tuple[bool, ...]
    width: int

    def name(self) -> str:
        identity = repr((self, _host(), llvm.llvm_version_info, code_cache.compiler_version()))
        return "fm_" + hashlib.sha256(identity.encode()).hexdigest()[:32]


@functools.cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


def vector_width() -> int:
    """How many float64 lanes a register holds: AVX-512, AVX, or NEON and SSE."""
    features = _host()[2].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


def target_machine() -> Any:
    triple, name, features = _host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=name, features=features, opt=1, jit=True)


# Setting one up for its processor takes longer than compiling a small kernel.
_emitting_machine = functools.cache(target_machine)


@functools.lru_cache(_KEPT)
def build(source: Source) -> Built:
    name = source.name()
    if built := code_cache.read(name):
        return built
    (ir, workspace, parts, _), callees = written(source)
    machine = _emitting_machine()
    own = machine.emit_object(optimised(ir, machine))
    objects = dict.fromkeys(code for callee in callees for code in build(callee).objects)
    built = Built(name, workspace, parts, (*objects, own))
    code_cache.write(built)
    return built


def written(source: Source) -> tuple[Written, list[Source]]:
    """The function, and those that it calls."""
    from fermiac.backends.llvm import functions  # a run on cached code never needs the emitter

    callees: list[Source] = []

    def link(graph: Graph, uniform: tuple[bool, ...]) -> Callee:
        callees.append(Source("callee", graph, uniform, source.width))
        return Callee(*build(callees[-1])[:3])

    own = getattr(functions, source.kind)(source.name(), *source[1:], link)
    return own, callees + [Source("routine", graph, (), width) for graph, width in own.routines]


def optimised(ir: str, machine: Any) -> Any:
    module = llvm.parse_assembly(ir, llvm.create_context())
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
    return module


def assembly(source: Source) -> str:
    (ir, *_), callees = written(source)
    machine = _emitting_machine()
    return "\n".join([machine.emit_assembly(optimised(ir, machine)), *map(assembly, callees)])
