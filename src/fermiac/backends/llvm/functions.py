"""The functions that are compiled: kernels, which Python launches, callees and routines."""

import math
from typing import NamedTuple

from fermiac.backends.control_blocks import ControlBlock
from fermiac.backends.llvm import sharing
from fermiac.backends.llvm.emitter import Emitter, Linker, routine_module
from fermiac.backends.llvm.lowering import lower
from fermiac.backends.llvm.memory import WARP, Place, Value
from fermiac.backends.llvm.stopping import unless_stopped
from fermiac.backends.llvm.tiling import tiled
from fermiac.backends.llvm.writer import Module, Scalar
from fermiac.graph.nodes import BOOL, FLOAT, INT, Node, Type, c_strides, placeholder
from fermiac.graph.program import Graph, seal


class Written(NamedTuple):
    ir: str
    workspace: int
    """In vectors, or in words for a thread of a GPU."""
    parts: int
    """How many threads can work for one block of lanes."""
    routines: list[tuple[Graph, int]]
    """Those that must be loaded with it, each as `routine` takes it, and their widths."""


def _written(module: Module, workspace: int = 0, parts: int = 1) -> Written:
    routines = []
    for (name, width), dtypes in module.routines.items():
        inputs = [placeholder((), dtype) for dtype in dtypes]
        routines.append((seal(inputs, [Node(name, tuple(inputs), (), (), FLOAT)])[0], width))
    return Written(str(module), workspace, parts, routines)


def routine(_: str, graph: Graph, __: object, width: int, ___: Linker) -> Written:
    """The long maths routine that is the graph's one step."""
    dtypes = tuple(type.dtype for type in graph.inputs)
    return _written(routine_module(graph.steps[0].op, dtypes, width, False))


def kernel(name: str, graph: Graph, shared: tuple[bool, ...], width: int, link: Linker) -> Written:
    """`name(workspace, control_block, pointers)`.

    `pointers` lists the inputs and then the outputs, as C arrays with a leading axis of lanes
    unless `shared`. Each thread that enters takes blocks of lanes until none is left, and then
    helps the others with any parts of their sums.
    """
    emitter = Emitter(Module(width), link)
    w, memory = emitter.writer, emitter.memory
    vector = w.type(INT)

    def word(control: str, position: int) -> str:
        return w.let(f"getelementptr i64, ptr {control}, i64 {position}")

    count = w.let(f"load i64, ptr {word('%stop', ControlBlock.LANES)}")
    cursor = word(
        w.let(f"load ptr, ptr {word('%stop', ControlBlock.CONTROLS)}"), ControlBlock.NEXT_LANE
    )
    share = w.let(f"load i64, ptr {word('%stop', ControlBlock.SHARE)}")
    take = f"atomicrmw add ptr {cursor}, i64 {share} monotonic"
    first = w.let(take)
    with w.loop(w.let(f"icmp slt i64 {first}, {count}"), [("i64", first)]) as loop:
        start = w.spread(Scalar(loop.current[0], INT, True))
        lanes = w.let(f"add {vector} {start}, {w.in_lanes(range(width))}")
        if width > 1:
            end = w.spread(Scalar(count, INT, True))
            memory.mask = w.let(f"icmp slt {vector} {lanes}, {end}")
        _run_lanes(emitter, graph, shared, [], lanes, lanes)
        following = w.let(f"add i64 {loop.current[0]}, {width}")
        done = w.let(f"and i64 {following}, {w.let(f'sub i64 {share}, 1')}")
        with w.loop(w.let(f"icmp eq i64 {done}, 0"), [("i64", following)]) as once:
            once.after = [w.let(take)]
        loop.after = once.final
        loop.again = unless_stopped(w, w.let(f"icmp slt i64 {loop.after[0]}, {count}"), "0")
    if emitter.parts > 1:
        w.module.definitions.update(take_parts=sharing.TAKE_PARTS, help=sharing.HELP)
        w.do("call void @help(ptr %space, ptr %stop)")
    w.do("ret void")
    w.define(name, f"void @{name}(ptr noalias %space, ptr %stop, ptr noalias %pointers)")
    return _written(w.module, emitter.memory.size, emitter.parts)


def gpu_kernel(
    name: str, graph: Graph, shared: tuple[bool, ...], in_parts: bool, link: Linker
) -> Written:
    """`name(workspace, stop, pointers, count, parts)`.

    `pointers` is as for `kernel`. Of T threads, thread t fills rows t, t + T, ... of the outputs,
    up to `count`. If `in_parts`, row r is part r % parts of the lane r // parts, and the graph's
    first two inputs, which have no pointers, are that index and `parts`.
    """
    emitter = Emitter(Module(1, gpu=True), link)
    w = emitter.writer

    def special(register: str) -> str:
        read = w.let(w.declare(f"llvm.nvvm.read.ptx.sreg.{register}.x", "i32") + "()")
        return w.let(f"zext i32 {read} to i64")

    within, size, block, blocks = map(special, ("tid", "ntid", "ctaid", "nctaid"))
    thread = w.let(f"add i64 {within}, {w.let(f'mul i64 {block}, {size}')}")
    threads = w.let(f"mul i64 {blocks}, {size}")
    prologue, w.lines = w.lines, []
    with w.loop(w.let(f"icmp slt i64 {thread}, %count"), [("i64", thread)]) as loop:
        row = lane = loop.current[0]
        part: list[Value] = []
        if in_parts:
            lane, index = (w.let(f"{op} i64 {row}, %parts") for op in ("udiv", "urem"))
            part = [Scalar(index, INT, True), Scalar("%parts", INT, True)]
        _run_lanes(emitter, graph, shared, part, lane, row)
        loop.after = [w.let(f"add i64 {row}, {threads}")]
        again = w.let(f"icmp slt i64 {loop.after[0]}, %count")
        loop.again = unless_stopped(w, again, "-1")
    w.do("ret void")
    w.entry[:0] = [
        *prologue,
        f"%in_warp = urem i64 {thread}, {WARP}",
        f"%first = sub i64 {thread}, %in_warp",
        f"%start = mul i64 %first, {emitter.memory.size}",
        "%own = add i64 %start, %in_warp",
        "%space = getelementptr i64, ptr %workspace, i64 %own",
    ]
    parameters = "ptr noalias %workspace, ptr %stop, ptr noalias %pointers, i64 %count, i64 %parts"
    w.define(name, f"ptx_kernel void @{name}({parameters})")
    return _written(w.module, emitter.memory.size, emitter.parts)


def _run_lanes(
    emitter: Emitter,
    graph: Graph,
    shared: tuple[bool, ...],
    args: list[Value],
    sources: str,
    targets: str,
) -> None:
    """Run a graph from rows `sources` of the inputs after `args`, to rows `targets` of outputs."""
    w, memory, skipped = emitter.writer, emitter.memory, len(args)

    def place(position: int, type: Type, rows: str | None) -> Place:
        slot = w.let(f"getelementptr ptr, ptr %pointers, i64 {position - skipped}")
        if w.module.gpu:  # naming global memory spares a test of the address at each access
            address = w.let(f"load ptr addrspace(1), ptr {slot}")
            pointer = w.let(f"addrspacecast ptr addrspace(1) {address} to ptr")
        else:
            pointer = w.let(f"load ptr, ptr {slot}")
        whole = Place(pointer, type.dtype, type.shape, c_strides(type.shape), False)
        if rows is None:
            return whole
        sizes = w.in_lanes([math.prod(type.shape)] * w.width)
        return memory.at(whole, Scalar(w.let(f"mul {w.type(INT)} {rows}, {sizes}"), INT, False))

    for position, type in enumerate(graph.inputs[skipped:], skipped):
        given = place(position, type, None if shared[position] else sources)
        if type.shape and not shared[position]:
            source, given = given, memory.allocate(*type)
            memory.copy(given, source)
        args.append(given if type.shape else memory.load(given))
    outputs = [place(i, type, targets) for i, type in enumerate(graph.output_types, len(args))]
    emitter.run(lower(graph, by_rows=w.module.gpu), args, outputs, owned=range(len(args)))


def callee(
    name: str, graph: Graph, uniform: tuple[bool, ...], width: int, link: Linker, gpu: bool = False
) -> Written:
    """`name(workspace, control_block, mask, *inputs, *outputs)`."""
    emitter = Emitter(Module(width, gpu), link)
    w = emitter.writer
    args: list[Value] = [
        Place(f"%x{i}", dtype, shape, c_strides(shape), not uniform[i])
        if shape
        else Scalar(f"%x{i}", dtype, uniform[i])
        for i, (shape, dtype) in enumerate(graph.inputs)
    ]
    targets = [emitter.memory.private(f"%y{i}", *type) for i, type in enumerate(graph.output_types)]
    emitter.run(lower(graph if gpu else tiled(graph), by_rows=gpu), args, targets)
    w.do("ret void")
    parameters = ["ptr noalias %space", "ptr %stop", f"{w.type(BOOL)} %mask"]
    parameters += [
        w.typed(x) if isinstance(x, Scalar) else f"ptr noalias {x.pointer}"
        for x in (*args, *targets)
    ]
    w.define(name, f"void @{name}({', '.join(parameters)})")
    return _written(w.module, emitter.memory.size, emitter.parts)
