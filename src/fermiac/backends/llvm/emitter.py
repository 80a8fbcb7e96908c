"""Turns a lowered graph into LLVM instructions.

Lanes that have left a loop, or skip a branch, go on computing along with the others. A mask says
which are active, at least one always is, and only their results are kept.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from fermiac.backends.llvm import across, sharing
from fermiac.backends.llvm.frame import Frame
from fermiac.backends.llvm.instructions import constant, fused, instruction
from fermiac.backends.llvm.lowering import lower
from fermiac.backends.llvm.memory import Memory, Place, Value
from fermiac.backends.llvm.schedule import LOOPS, overwritten
from fermiac.backends.llvm.stopping import unless_stopped
from fermiac.backends.llvm.writer import SPAN, Callee, Module, Scalar, Writer
from fermiac.graph.nodes import BOOL, ELEMENTWISE, INT, cast, placeholder
from fermiac.graph.program import Graph, Step, seal

_UNROLLED_STEPS = 100
_LONG_ROUTINE_STEPS = 100
_INLINED_ROUTINE_STEPS = 600  # in one loop body; compile time follows the instruction count


Linker: TypeAlias = Callable[[Graph, tuple[bool, ...]], Callee]


@functools.cache
def routine_graph(name: str, dtypes: tuple[str, ...]) -> Graph:
    code, inputs = ELEMENTWISE[name].code, [placeholder((), dtype) for dtype in dtypes]
    assert callable(code)
    result = cast(code(*inputs), ELEMENTWISE[name].result or dtypes[0])
    return lower(seal(inputs, [result], arrays_too=True)[0])


@functools.cache
def routine_module(name: str, dtypes: tuple[str, ...], width: int, gpu: bool) -> Module:
    emitter = Emitter(Module(width, gpu), None)
    w, args = emitter.writer, [Scalar(f"%x{i}", dtype, False) for i, dtype in enumerate(dtypes)]
    result = emitter.routine(name, args, inline=True)
    w.do(f"ret {w.typed(result)}")
    parameters = ", ".join([f"{w.type(BOOL)} %mask", *map(w.typed, args)])
    linkage = "" if _stands_alone(name, dtypes, gpu) else "internal "
    w.define(
        f"fm.{name}.{w.width}",
        f"{linkage}{w.type(result.dtype)} @fm.{name}.{w.width}({parameters}) noinline",
    )
    return w.module


def _stands_alone(name: str, dtypes: tuple[str, ...], gpu: bool) -> bool:
    """Whether a routine is compiled once by itself, rather than with each of its callers."""
    return not gpu and _size(routine_graph(name, dtypes)) >= _LONG_ROUTINE_STEPS


def is_uniform(value: Value) -> bool:
    return value.uniform if isinstance(value, Scalar) else not value.interleaved


class Emitter:
    def __init__(self, module: Module, link: Linker | None) -> None:
        self.writer = Writer(module)
        self.memory = Memory(self.writer)
        self.parts = 1
        """The most that any sum is divided into, here or in a callee."""
        self._link = link
        self._in_routine = False
        self.inlines_routines = False
        self._depth = 0

    def run(
        self,
        graph: Graph,
        args: Sequence[Value],
        targets: Sequence[Place | None],
        owned: range = range(0),
    ) -> list[Any]:
        """Emit the graph. Outputs with a target are copied there, and the rest are returned.

        The graph may overwrite the arguments at the positions `owned`.
        """
        frame = Frame(self.memory, graph, args, owned)
        values = frame.values
        for step in graph.steps:
            operands = [values[arg] for arg in step.args]
            for position in overwritten(step):
                operands[position] = frame.writable(step, position)
            if step.op in ELEMENTWISE:
                frame.finish(step, self._elementwise(frame, step, operands))
            else:
                frame.finish(step, _EMITTERS[step.op](self, frame, step, *operands))
        outputs = [values[output] for output in graph.outputs]
        frame.move([(t, x) for t, x in zip(targets, outputs, strict=True) if t and t != x])
        frame.close()
        return outputs

    def _elementwise(self, frame: Frame, step: Step, args: list[Scalar]) -> Scalar:
        code, w = ELEMENTWISE[step.op].code, self.writer
        if callable(code):
            return self.routine(step.op, args, self.inlines_routines)
        together = None if self._in_routine else fused(w, frame, step)
        return together or instruction(w, step, code, args)

    def routine(self, name: str, args: list[Scalar], inline: bool) -> Scalar:
        w, dtypes = self.writer, tuple(arg.dtype for arg in args)
        graph = routine_graph(name, dtypes)
        if inline:
            outer = self._in_routine, self.inlines_routines
            self._in_routine, self.inlines_routines = True, _is_small(graph)
            result: Scalar = self.run(graph, args, [None])[0]
            self._in_routine, self.inlines_routines = outer
            return result
        dtype, module = graph.output_types[0].dtype, w.module
        if not _stands_alone(name, dtypes, module.gpu):
            own = routine_module(name, dtypes, w.width, module.gpu)
            module.definitions.update(own.definitions)
            module.routines.update(own.routines)
        else:
            w.declare(f"fm.{name}.{w.width}", w.type(dtype), *map(w.type, (BOOL, *dtypes)))
            module.routines[name, w.width] = dtypes
        given = [f"{w.type(BOOL)} {self.memory.mask}"]
        given += [f"{w.type(arg.dtype)} {w.spread(arg)}" for arg in args]
        return Scalar(
            w.let(f"call {w.type(dtype)} @fm.{name}.{w.width}({', '.join(given)})"), dtype, False
        )

    def _view(self, frame: Frame, step: Step, x: Value, offset: Scalar) -> Value:
        if isinstance(x, Scalar):
            if not step.shape:
                return x
            x = frame.copy_of(x)
        place = self.memory.view(frame.contiguous(x), step.shape, step.attrs[0], offset)
        return place if step.shape else self.memory.load(place)

    def _update(self, frame: Frame, step: Step, x: Place, value: Value, offset: Scalar) -> Place:
        (strides, add), memory = step.attrs, self.memory
        target = memory.view(x, value.shape if isinstance(value, Place) else (), strides, offset)
        if add and (factors := frame.factors(step.args[1])):
            value, add = self.writer.multiply_add(*factors, memory.load(target)), False
        memory.copy(target, value, add)
        return x

    def _loop(self, frame: Frame, step: Step, control: Scalar, *args: Value) -> list[Value]:
        (body, count), w, memory = step.attrs, self.writer, self.memory
        state = list(args[:count])
        captured = [x if isinstance(x, Scalar) else frame.contiguous(x) for x in args[count:]]
        targets = [None] * (step.op == "while") + [
            x if isinstance(x, Place) else None for x in state
        ]
        scalars = {i: x for i, x in enumerate(state) if isinstance(x, Scalar)}

        def iterate(index: str) -> list[Any]:
            given = [Scalar(index, INT, True), *state, *captured]
            return self.run(body, given, targets, owned=range(1, count + 1))

        def assign(registers: Sequence[str]) -> None:
            for (i, x), register in zip(scalars.items(), registers, strict=True):
                state[i] = Scalar(register, x.dtype, False)

        first, length = 0, int(control.text) if step.op == "scan" and control.is_literal else -1
        is_one_lane = w.width == 1 and not w.module.gpu
        if is_one_lane and length >= 2 * SPAN and across.is_entrywise(body, count):
            first, inlined = length - length % SPAN, self.inlines_routines
            self.inlines_routines = _is_small(body)
            state = across.spans(self, body, count, first, [*state, *captured])
            scalars = {i: x for i, x in enumerate(state) if isinstance(x, Scalar)}
            self.inlines_routines = inlined
        if length >= 0 and _unrolls(body, length - first):
            for index in range(first, length):
                results = iterate(str(index))
                state = [results[i] if i in scalars else x for i, x in enumerate(state)]
            return state
        mask, outer = w.type(BOOL), (memory.mask, self.inlines_routines)
        masked = step.op != "scan" and w.width > 1
        if step.op == "scan":
            assert control.uniform or w.width == 1, (
                "the length of a scan must be the same in every lane"
            )
            active, enter = memory.mask, w.let(f"icmp sgt i64 {control.text}, 0")
        else:
            active = w.let(f"and {mask} {memory.mask}, {w.spread(control)}")
            enter = w.any(active)
        initial = [(w.type(x.dtype), w.spread(x)) for x in scalars.values()]
        with w.loop(enter, [("i64", str(first)), (mask, active), *initial]) as loop:
            index_now, active, *current = loop.current
            assign(current)
            if masked:
                memory.mask = active
            self.inlines_routines = step.op != "when" and not first and _is_small(body)
            self._depth += 1
            results = iterate(index_now)
            self._depth -= 1
            go = results.pop(0) if step.op == "while" else None
            after = [w.spread(results[i]) for i in scalars]
            if masked:
                after = [
                    w.let(f"select {mask} {active}, {type} {new}, {type} {old}")
                    for (type, _), new, old in zip(initial, after, current, strict=True)
                ]
            following = w.let(f"add i64 {index_now}, 1")
            if go is not None:
                active = w.let(f"and {mask} {active}, {w.spread(go)}")
                loop.again = w.any(active)
            elif step.op == "scan":
                loop.again = w.let(f"icmp slt i64 {following}, {control.text}")
            is_long_scan = step.op == "scan" and not self._depth and not control.is_literal
            if (step.op == "while" or is_long_scan) and not self._in_routine:
                loop.again = unless_stopped(w, loop.again, index_now)
            loop.after = [following, active, *after]
        memory.mask, self.inlines_routines = outer
        assign(loop.final[2:])
        return state

    def _call(self, frame: Frame, step: Step, *args: Value) -> list[Value]:
        w, graph = self.writer, step.attrs[0]
        args = tuple(x if isinstance(x, Scalar) else frame.contiguous(x) for x in args)
        assert self._link is not None
        callee = self._link(graph, tuple(map(is_uniform, args)))
        self.parts = max(self.parts, callee.parts)
        results = [frame.allocate(*type) for type in graph.output_types]
        space = self.memory.allocate((max(callee.workspace, 1),), INT)
        given = [f"ptr {space.pointer}", "ptr %stop", f"{w.type(BOOL)} {self.memory.mask}"]
        given += [
            w.typed(x) if isinstance(x, Scalar) else f"ptr {x.pointer}" for x in (*args, *results)
        ]
        types = [w.type(x.dtype, x.uniform) if isinstance(x, Scalar) else "ptr" for x in args]
        call = w.declare(
            callee.name, "void", "ptr", "ptr", w.type(BOOL), *types, *["ptr"] * len(results)
        )
        w.do(f"{call}({', '.join(given)})")
        assert space.buffer is not None
        self.memory.release(space.buffer)
        return [x if x.shape else self.memory.load(x) for x in results]

    def _parts(self, frame: Frame, step: Step, *args: Value) -> list[Place]:
        """Row i of each result is what the graph gives for (i, *args), on whichever thread."""
        (graph, count), w = step.attrs, self.writer
        self.parts = max(self.parts, count)
        stacks = [frame.allocate((count, *shape), dtype) for shape, dtype in graph.output_types]
        values: list[Value] = [Scalar(self.memory.mask, BOOL, False)]
        values += [x if isinstance(x, Scalar) else frame.contiguous(x) for x in (*args, *stacks)]
        inner = Emitter(w.module, None)
        job, (mask, *received) = sharing.hand_over(values, w, inner.writer)
        inner.memory.mask, index = mask.text, Scalar("%index", INT, True)
        targets = [inner.memory.row(stack, index.text) for stack in received[len(args) :]]
        inner.run(graph, [index, *received[: len(args)]], targets)
        inner.writer.do("ret void")
        name, parameters = f"part.{job[1:]}", "ptr noalias %space, ptr %stop, ptr %job, i64 %index"
        inner.writer.define(name, f"internal void @{name}({parameters})")
        space = self.memory.allocate((max(inner.memory.size, 1),), INT)
        w.module.definitions.update(take_parts=sharing.TAKE_PARTS, share=sharing.SHARE)
        w.do(
            f"call void @share(ptr {space.pointer}, ptr %stop, ptr @{name}, ptr {job}, i64 {count})"
        )
        assert space.buffer is not None
        self.memory.release(space.buffer)
        return stacks


def _unrolls(body: Graph, length: int) -> bool:
    return length <= 1 or (length <= 4 and length * _size(body) <= _UNROLLED_STEPS)


def _size(graph: Graph) -> int:
    return sum(1 for _ in graph.all_steps())


def _is_small(body: Graph) -> bool:
    """Whether the maths routines of a loop body are few enough to be written out in place."""
    routines = [
        routine_graph(step.op, tuple(body.type_of(arg).dtype for arg in step.args))
        for step in body.steps
        if step.op in ELEMENTWISE and callable(ELEMENTWISE[step.op].code)
    ]
    return sum(map(_size, routines)) <= _INLINED_ROUTINE_STEPS


_EMITTERS: dict[str, Callable[..., Any]] = {
    "literal": lambda self, _, step: constant(self.writer, step),
    "empty": lambda _, frame, step: frame.allocate(step.shape, step.dtype),
    "result": lambda _, frame, step, several: several[step.attrs[0]],
    "view": Emitter._view,
    "update": Emitter._update,
    "store": Emitter._update,
    "call": Emitter._call,
    "parts": Emitter._parts,
    **dict.fromkeys(LOOPS, Emitter._loop),
}
