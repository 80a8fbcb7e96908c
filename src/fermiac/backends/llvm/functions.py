"""The two kinds of function that are compiled: kernels, which Python launches, and callees."""

import math

from fermiac.backends.llvm.emitter import Emitter, Linker
from fermiac.backends.llvm.lowering import lower
from fermiac.backends.llvm.memory import Place, Value
from fermiac.backends.llvm.writer import Module, Scalar
from fermiac.graph.nodes import BOOL, INT, Type, c_strides
from fermiac.graph.program import Graph


def kernel(
    name: str, graph: Graph, shared: tuple[bool, ...], width: int, link: Linker
) -> tuple[str, int]:
    """The IR of `name(workspace, control, pointers)`, and the workspace it needs in vectors.

    `pointers` lists the inputs and then the outputs, as C arrays with a leading axis of lanes
    unless `shared`. `control` holds the stop flag, the number of lanes and the first lane not yet
    taken: each thread that enters takes blocks of lanes until none is left.
    """
    emitter = Emitter(Module(width), link)
    w, memory = emitter.writer, emitter.memory
    vector = w.type(INT)
    count = w.let(f"load i64, ptr {w.let('getelementptr i64, ptr %stop, i64 1')}")
    cursor = w.let("getelementptr i64, ptr %stop, i64 2")
    take = f"atomicrmw add ptr {cursor}, i64 {width} monotonic"
    first = w.let(take)
    with w.loop(w.let(f"icmp slt i64 {first}, {count}"), [("i64", first)]) as loop:
        start = w.spread(Scalar(loop.current[0], INT, True))
        lanes = w.let(f"add {vector} {start}, {w.in_lanes(range(width))}")
        memory.mask = w.let(f"icmp slt {vector} {lanes}, {w.spread(Scalar(count, INT, True))}")

        def place(position: int, type: Type, is_shared: bool) -> Place:
            slot = w.let(f"getelementptr ptr, ptr %pointers, i64 {position}")
            sizes = w.in_lanes([math.prod(type.shape)] * width)
            pointer = w.let(f"load ptr, ptr {slot}")
            whole = Place(pointer, type.dtype, type.shape, c_strides(type.shape), False)
            if is_shared:
                return whole
            return memory.at(whole, Scalar(w.let(f"mul {vector} {lanes}, {sizes}"), INT, False))

        args: list[Value] = []
        for position, type in enumerate(graph.inputs):
            given = place(position, type, shared[position])
            if type.shape and not shared[position]:
                source, given = given, memory.allocate(*type)
                memory.copy(given, source)
            args.append(given if type.shape else memory.load(given))
        targets = [place(i, type, False) for i, type in enumerate(graph.output_types, len(args))]
        emitter.run(lower(graph), args, targets, owned=range(len(args)))
        loop.after = [w.let(take)]
        loop.again = emitter.unless_stopped(w.let(f"icmp slt i64 {loop.after[0]}, {count}"))
    w.do("ret void")
    w.define(name, f"void @{name}(ptr noalias %space, ptr %stop, ptr noalias %pointers)")
    return str(w.module), memory.size


def callee(
    name: str, graph: Graph, uniform: tuple[bool, ...], width: int, link: Linker
) -> tuple[str, int]:
    """The IR of `name(workspace, stop, mask, *inputs, *outputs)`, and the workspace it needs."""
    emitter = Emitter(Module(width), link)
    w = emitter.writer
    args: list[Value] = [
        Place(f"%x{i}", dtype, shape, c_strides(shape), not uniform[i])
        if shape
        else Scalar(f"%x{i}", dtype, uniform[i])
        for i, (shape, dtype) in enumerate(graph.inputs)
    ]
    targets = [
        Place(f"%y{i}", dtype, shape, c_strides(shape), True)
        for i, (shape, dtype) in enumerate(graph.output_types)
    ]
    emitter.run(lower(graph), args, targets)
    w.do("ret void")
    parameters = ["ptr noalias %space", "ptr %stop", f"{w.type(BOOL)} %mask"]
    parameters += [
        w.typed(x) if isinstance(x, Scalar) else f"ptr noalias {x.pointer}"
        for x in (*args, *targets)
    ]
    w.define(name, f"void @{name}({', '.join(parameters)})")
    return str(w.module), emitter.memory.size
