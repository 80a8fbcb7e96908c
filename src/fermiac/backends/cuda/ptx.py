"""Compiles graphs to PTX, which NVIDIA's driver turns into code for its card."""

from __future__ import annotations

import functools
from typing import Any

import llvmlite.binding as llvm

from fermiac.backends import code_cache
from fermiac.backends.code_cache import Built
from fermiac.backends.llvm import functions
from fermiac.backends.llvm.writer import Callee
from fermiac.backends.native import Source
from fermiac.graph.program import Graph

_TRIPLE = "nvptx64-nvidia-cuda"
_OLDEST_CARD = "sm_60"  # PTX for one card runs on every later one
_KEPT = 64


@functools.lru_cache(_KEPT)
def build(graph: Graph, shared: tuple[bool, ...], in_parts: bool) -> Built:
    """Its one object is the PTX, and its workspace is in words for each thread."""
    name = Source(f"ptx {in_parts}", graph, shared, 1).name()
    if built := code_cache.read(name):
        return built
    module, workspace = linked(name, graph, shared, in_parts)
    built = Built(name, workspace, 1, (assembly(module).encode(),))
    code_cache.write(built)
    return built


def linked(name: str, graph: Graph, shared: tuple[bool, ...], in_parts: bool) -> tuple[Any, int]:
    """One LLVM module that holds the kernel and all that it calls, and the workspace."""
    texts: list[str] = []

    @functools.cache
    def link(graph: Graph, uniform: tuple[bool, ...]) -> Callee:
        callee = Source("ptx callee", graph, uniform, 1).name()
        ir, workspace, *_ = functions.callee(callee, graph, uniform, 1, link, gpu=True)
        texts.append(ir)
        return Callee(callee, workspace)

    ir, workspace, *_ = functions.gpu_kernel(name, graph, shared, in_parts, link)
    context = llvm.create_context()
    module = llvm.parse_assembly(ir, context)
    for text in texts:
        module.link_in(llvm.parse_assembly(text, context))
    for function in module.functions:
        if function.name != name and not function.is_declaration:
            function.linkage = "internal"
    return module, workspace


def assembly(module: Any) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=_OLDEST_CARD, opt=2)
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    # The whole pipeline, since only unrolled loops let short arrays stay in registers.
    with (
        llvm.create_pipeline_tuning_options(speed_level=2) as options,
        llvm.create_pass_builder(machine, options) as builder,
    ):
        builder.getModulePassManager().run(module, builder)
    return str(machine.emit_assembly(module))
