"""Arrays in generated code: where they live, and how entries are loaded, stored and copied.

Every entry takes 8 bytes. An array that differs between lanes is interleaved, so that one entry of
all lanes is one vector. Such arrays live in a heap workspace, since large models would overflow a
thread's stack; the smallest are left to LLVM, which keeps them in registers. On a GPU the threads
of a warp are interleaved in the same way, so that they read neighbouring addresses. There, a small
array that can't stay in registers goes to local memory, which the hardware itself interleaves.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from fermiac.backends.llvm.writer import SPAN, Scalar, Writer
from fermiac.graph.nodes import BOOL, FLOAT, INT, Shape, c_strides

WARP = 32
_IN_REGISTERS = 4
_IN_GPU_REGISTERS = 32


@dataclass(eq=False)
class Buffer:
    pointer: str
    size: int
    mask: str
    """The lanes active when it was made. Under any other mask, idle lanes hold live data."""


class Place(NamedTuple):
    """A strided array in memory."""

    pointer: str
    dtype: str
    shape: Shape
    strides: Shape
    interleaved: bool
    lane_offsets: str | None = None
    """A vector of further offsets, in entries, if the lanes start at different places."""
    buffer: Buffer | None = None
    is_run: bool = False
    """Whether the lanes are at consecutive entries."""

    @property
    def contiguous(self) -> bool:
        return self.lane_offsets is None and self.strides == c_strides(self.shape)


Value: TypeAlias = Scalar | Place


class Memory:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.mask = "%mask" if writer.width > 1 else "true"
        self._gpu = writer.module.gpu
        self._spans = writer.width == 1 and not self._gpu
        self._entry = f"[{WARP} x i64]" if self._gpu else writer.type(INT)
        """The type of one entry of an interleaved array."""
        self._most_in_registers = _IN_GPU_REGISTERS if self._gpu else _IN_REGISTERS
        self.size = 0
        """The workspace needed, in vectors."""
        self._free: dict[int, list[str]] = defaultdict(list)

    def allocate(self, shape: Shape, dtype: str) -> Place:
        w, size = self.writer, math.prod(shape)
        if self._free[size]:
            pointer = self._free[size].pop()
        else:
            pointer = "%" + w.name()
            if size <= self._most_in_registers:
                w.entry.append(f"{pointer} = alloca [{size} x {w.type(INT)}]")
            else:
                start = f"getelementptr {self._entry}, ptr %space, i64 {self.size}"
                w.entry.append(f"{pointer} = {start}")
                self.size += size + -size % SPAN * self._spans  # so that each starts a cache line
        return self.private(pointer, shape, dtype)._replace(buffer=Buffer(pointer, size, self.mask))

    def private(self, pointer: str, shape: Shape, dtype: str) -> Place:
        """An array of each lane's own, laid out as `allocate` lays it."""
        is_local = self._gpu and math.prod(shape) <= self._most_in_registers
        return Place(pointer, dtype, shape, c_strides(shape), not is_local)

    def release(self, buffer: Buffer) -> None:
        if buffer.size > _IN_REGISTERS:
            self._free[buffer.size].append(buffer.pointer)

    def view(self, x: Place, shape: Shape, strides: Shape, offset: Scalar) -> Place:
        return self.at(x._replace(shape=shape, strides=strides), offset)

    def at(self, x: Place, offset: Scalar) -> Place:
        if offset.uniform or self.writer.width == 1:
            return self._moved(x, offset.text)
        if offset.text in self.writer.runs and not x.shape:
            return self._moved(x, self.writer.runs[offset.text])._replace(is_run=True)
        return x._replace(lane_offsets=offset.text)

    def _moved(self, x: Place, offset: str) -> Place:
        if offset == "0":
            return x
        entry = self._entry if x.interleaved else "i64"
        pointer = self.writer.let(f"getelementptr {entry}, ptr {x.pointer}, i64 {offset}")
        return x._replace(pointer=pointer)

    def _word_offsets(self, x: Place) -> str:
        """How many 8-byte words past the pointer each lane's first entry is."""
        w, vector = self.writer, self.writer.type(INT)
        offsets = x.lane_offsets or "zeroinitializer"
        if not x.interleaved:
            return offsets
        scaled = w.let(f"mul {vector} {offsets}, {w.in_lanes([w.width] * w.width)}")
        return w.let(f"add {vector} {scaled}, {w.in_lanes(range(w.width))}")

    def _addresses(self, x: Place) -> str:
        w = self.writer
        offsets = self._word_offsets(x)
        pointers = w.let(f"getelementptr i64, ptr {x.pointer}, {w.type(INT)} {offsets}")
        return f"<{w.width} x ptr> {pointers}"

    def load(self, x: Place) -> Scalar:
        w, word = self.writer, FLOAT if x.dtype == FLOAT else INT
        uniform = not x.interleaved and x.lane_offsets is None and not x.is_run
        type = w.type(word, uniform)
        if x.lane_offsets is None:
            text = w.let(f"load {type}, ptr {x.pointer}{', align 8' * x.is_run}")
        else:
            name, mask = f"llvm.masked.gather.{w.suffix(word)}.v{w.width}p0", w.type(BOOL)
            call = w.declare(name, type, f"<{w.width} x ptr>", "i32", mask, type)
            given = f"{self._addresses(x)}, i32 8, {mask} {self.mask}, {type} zeroinitializer"
            text = w.let(f"{call}({given})")
        if x.dtype == BOOL:
            text = w.let(f"icmp ne {type} {text}, zeroinitializer")
        return Scalar(text, x.dtype, uniform)

    def store(self, x: Place, value: Scalar, add: bool = False) -> None:
        w, word = self.writer, FLOAT if x.dtype == FLOAT else INT
        type, mask, text = w.type(word), w.type(BOOL), w.spread(value)
        if x.dtype == BOOL:
            text = w.let(f"zext {mask} {text} to {type}")
        if add:
            old = self.load(x._replace(dtype=word)).text
            text = w.let(f"{'fadd' if word == FLOAT else 'add'} {type} {old}, {text}")
        if x.lane_offsets is not None:
            name = f"llvm.masked.scatter.{w.suffix(word)}.v{w.width}p0"
            call = w.declare(name, "void", type, f"<{w.width} x ptr>", "i32", mask)
            w.do(f"{call}({type} {text}, {self._addresses(x)}, i32 8, {mask} {self.mask})")
            return
        if x.buffer and x.buffer.mask != self.mask:
            old = self.load(x._replace(dtype=word)).text
            text = w.let(f"select {mask} {self.mask}, {type} {text}, {type} {old}")
        w.do(f"store {type} {text}, ptr {x.pointer}{', align 8' * x.is_run}")

    def copy(self, target: Place, source: Value, add: bool = False) -> None:
        if isinstance(source, Scalar):
            self.store(target, source, add)
            return
        scattered = target.lane_offsets or source.lane_offsets
        if len(target.shape) > 1 and target.strides == source.strides == c_strides(target.shape):
            flat: Shape = (math.prod(target.shape),)
            target, source = (x._replace(shape=flat, strides=(1,)) for x in (target, source))
        if not target.shape:
            self.store(target, self.load(source), add)
        elif self._spans and target.strides == (1,) and source.strides[0] in (0, 1) and not add:
            self.copy_together(target.shape[0], [(target, source)])
        elif scattered and len(target.shape) == 1 and not add:
            self._copy_lane_by_lane(target, source)
        else:
            for i in self.writer.count(target.shape[0]):
                self.copy(self.row(target, i), self.row(source, i), add)

    def copy_together(self, size: int, pairs: Sequence[tuple[Place, Place]]) -> None:
        """Contiguous (target, source) pairs in one loop. At each position, all are read first.

        A source may instead repeat one entry.
        """
        w, wide = self.writer, size - size % SPAN if self._spans else 0
        vector = f"<{SPAN} x i64>"

        def at(x: Place, i: str) -> Place:
            return self._moved(x, i) if any(x.strides) else x

        def span(x: Place, i: str) -> str:
            if any(x.strides):
                return w.let(f"load {vector}, ptr {at(x, i).pointer}, align 8")
            one, zeros = (
                w.let(f"load <1 x i64>, ptr {x.pointer}"),
                f"<{SPAN} x i32> zeroinitializer",
            )
            return w.let(f"shufflevector <1 x i64> {one}, <1 x i64> poison, {zeros}")

        for i in w.count(wide // SPAN):
            first = w.offset("0", i, SPAN)
            for (target, _), x in zip(pairs, [span(x, first) for _, x in pairs], strict=True):
                w.do(f"store {vector} {x}, ptr {at(target, first).pointer}, align 8")
        for i in w.count(size - wide):
            i = w.offset(str(wide), i, 1)
            entries = [self.load(at(source, i)) for _, source in pairs]
            for (target, _), entry in zip(pairs, entries, strict=True):
                self.store(at(target, i), entry)

    def row(self, x: Place, index: str) -> Place:
        moved = self._moved(x, self.writer.offset("0", index, x.strides[0]))
        return moved._replace(shape=x.shape[1:], strides=x.strides[1:])

    def _copy_lane_by_lane(self, target: Place, source: Place) -> None:
        """Vector gathers and scatters cost the same however few lanes are active; this does not."""
        w = self.writer
        vector, mask = w.type(INT), w.type(BOOL)
        text = _COPY_LANES.format(width=w.width, vector=vector, mask=mask)
        w.module.definitions["copy_lanes"] = text
        w.declare("llvm.cttz.i32", "i32", "i32", "i1")
        sides = [
            f"ptr {x.pointer}, {vector} {self._word_offsets(x)}, "
            f"i64 {x.strides[0] * (w.width if x.interleaved else 1)}"
            for x in (target, source)
        ]
        w.do(
            f"call void @copy_lanes({', '.join(sides)}, i64 {target.shape[0]}, {mask} {self.mask})"
        )


_COPY_LANES = """
define internal void @copy_lanes(ptr %to, {vector} %to.starts, i64 %to.step,
    ptr %from, {vector} %from.starts, i64 %from.step, i64 %n, {mask} %mask) noinline #0 {{
entry:
  %bits = bitcast {mask} %mask to i{width}
  %all = zext i{width} %bits to i32
  br label %lane
lane:
  %left = phi i32 [%all, %entry], [%rest, %next]
  %l = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %to.start = extractelement {vector} %to.starts, i32 %l
  %from.start = extractelement {vector} %from.starts, i32 %l
  %to.first = getelementptr i64, ptr %to, i64 %to.start
  %from.first = getelementptr i64, ptr %from, i64 %from.start
  br label %word
word:
  %i = phi i64 [%n, %lane], [%j, %word]
  %p = phi ptr [%to.first, %lane], [%p.next, %word]
  %q = phi ptr [%from.first, %lane], [%q.next, %word]
  %value = load i64, ptr %q
  store i64 %value, ptr %p
  %p.next = getelementptr i64, ptr %p, i64 %to.step
  %q.next = getelementptr i64, ptr %q, i64 %from.step
  %j = sub i64 %i, 1
  %more = icmp sgt i64 %j, 0
  br i1 %more, label %word, label %next
next:
  %lower = sub i32 %left, 1
  %rest = and i32 %left, %lower
  %others = icmp ne i32 %rest, 0
  br i1 %others, label %lane, label %done
done:
  ret void
}}"""
