"""Writes the text of one LLVM function: instructions, blocks and counted loops."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import BOOL, FLOAT, INT, UINT

SPAN = 8  # entries in a vector across an array; on every host, so that sums are alike

_SCALAR_TYPES = {BOOL: "i1", INT: "i64", UINT: "i64", FLOAT: "double"}
_SUFFIXES = {BOOL: "i1", INT: "i64", UINT: "i64", FLOAT: "f64"}


class Scalar(NamedTuple):
    """A register or literal. It is a vector with a value for each lane, unless `uniform`."""

    text: str
    dtype: str
    uniform: bool

    @property
    def is_literal(self) -> bool:
        return self.text[0] != "%"


class Callee(NamedTuple):
    """A function compiled by itself, as `functions.callee` writes it."""

    name: str
    workspace: int
    parts: int = 1


def literal(value: Any, dtype: str) -> Scalar:
    if dtype == BOOL:
        return Scalar("true" if value else "false", dtype, True)
    bits = int(np.asarray(value, dtype).view(np.int64))
    return Scalar(f"0x{bits % 2**64:016X}" if dtype == FLOAT else str(bits), dtype, True)


@dataclass(eq=False)
class Module:
    """The definitions that go with a function, by name."""

    width: int
    gpu: bool = False
    """Whether each lane is a GPU's thread. The width is then 1."""
    definitions: dict[str, str] = field(default_factory=dict)
    routines: dict[tuple[str, int], tuple[str, ...]] = field(default_factory=dict)
    """Those that are only declared, by name and width, with the types of their arguments."""

    def __str__(self) -> str:
        # Without this, Intel processors are given pairs of 256-bit instructions.
        bits = 64 * (self.width if self.width > 1 else SPAN)
        attributes = f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
        return "\n".join([*self.definitions.values(), f"attributes #0 = {{ {attributes} }}\n"])


class Writer:
    def __init__(self, module: Module) -> None:
        self.module, self.width = module, module.width
        self.entry: list[str] = []
        self.lines: list[str] = []
        self.block = "entry"
        self.names = itertools.count(1)
        self.runs: dict[str, str] = {}
        """Vectors of consecutive integers, with the first of each."""

    def type(self, dtype: str, uniform: bool = False) -> str:
        entry = _SCALAR_TYPES[dtype]
        return entry if uniform or self.width == 1 else f"<{self.width} x {entry}>"

    def suffix(self, dtype: str, uniform: bool = False) -> str:
        return ("" if uniform or self.width == 1 else f"v{self.width}") + _SUFFIXES[dtype]

    def typed(self, x: Scalar) -> str:
        return f"{self.type(x.dtype, x.uniform)} {x.text}"

    def name(self) -> str:
        return f"v{next(self.names)}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        name = f"%v{next(self.names)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def declare(self, name: str, result: str, *parameters: str) -> str:
        self.module.definitions[name] = f"declare {result} @{name}({', '.join(parameters)})"
        return f"call {result} @{name}"

    def begin(self, block: str) -> None:
        self.block = block
        self.lines.append(f"{block}:")

    def spread(self, x: Scalar) -> str:
        """The value as a vector."""
        if not x.uniform or self.width == 1:
            return x.text
        if x.is_literal:
            return f"splat ({self.typed(x)})"
        vector = self.type(x.dtype)
        first = self.let(f"insertelement {vector} poison, {self.typed(x)}, i32 0")
        zeros = f"<{self.width} x i32> zeroinitializer"
        return self.let(f"shufflevector {vector} {first}, {vector} poison, {zeros}")

    def negated(self, x: Scalar) -> Scalar:
        return x._replace(text=self.let(f"fneg {self.typed(x)}"))

    def multiply_add(self, a: Scalar, b: Scalar, subtract: bool, total: Scalar) -> Scalar:
        """`total` ± a * b, rounded once if the processor can."""
        args = (self.negated(a) if subtract else a), b, total
        uniform = all(x.uniform for x in args)
        type = self.type(FLOAT, uniform)
        call = self.declare(f"llvm.fmuladd.{self.suffix(FLOAT, uniform)}", type, type, type, type)
        given = ", ".join(f"{type} {x.text if uniform else self.spread(x)}" for x in args)
        return Scalar(self.let(f"{call}({given})"), FLOAT, uniform)

    def in_lanes(self, numbers: Iterable[int]) -> str:
        """A constant vector of integers."""
        entries = ", ".join(f"i64 {number}" for number in numbers)
        return entries.removeprefix("i64 ") if self.width == 1 else f"<{entries}>"

    def run_from(self, first: str) -> Scalar:
        start, steps = self.spread(Scalar(first, INT, True)), self.in_lanes(range(self.width))
        self.runs[text := self.let(f"add {self.type(INT)} {start}, {steps}")] = first
        return Scalar(text, INT, False)

    def any(self, mask: str) -> str:
        if self.width == 1:
            return mask
        bits = self.let(f"bitcast {self.type(BOOL)} {mask} to i{self.width}")
        return self.let(f"icmp ne i{self.width} {bits}, 0")

    def offset(self, base: str, index: str, stride: int) -> str:
        """base + index * stride for uniform integers, worked out here if they are literals."""
        if stride == 0 or index == "0":
            return base
        if index[0] != "%":
            term = str(int(index) * stride)
        else:
            term = index if stride == 1 else self.let(f"mul i64 {index}, {stride}")
        if base[0] != "%" and term[0] != "%":
            return str(int(base) + int(term))
        return term if base == "0" else self.let(f"add i64 {base}, {term}")

    @contextmanager
    def loop(self, enter: str, initial: Sequence[tuple[str, str]]) -> Iterator["Loop"]:
        """A loop over typed registers, skipped unless `enter`. Its body sets `again`, `after`."""
        before, head, done = self.block, self.name(), self.name()
        self.do(f"br i1 {enter}, label %{head}, label %{done}")
        self.begin(head)
        place = len(self.lines)
        loop = Loop(["%" + self.name() for _ in initial])
        yield loop
        last = self.block
        self.do(f"br i1 {loop.again}, label %{head}, label %{done}")
        phis = [
            f"phi {type} [{first}, %{before}], [{after}, %{last}]"
            for (type, first), after in zip(initial, loop.after, strict=True)
        ]
        named = zip(loop.current, phis, strict=True)
        self.lines[place:place] = [f"{name} = {phi}" for name, phi in named]
        self.begin(done)
        loop.final = [self.let(phi) for phi in phis]

    def count(self, length: int) -> Iterator[str]:
        """The indices of a loop with no state: literals if it is short, else one register."""
        if length <= 4:
            yield from map(str, range(length))
            return
        with self.loop("true", [("i64", "0")]) as loop:
            yield loop.current[0]
            loop.after = [self.let(f"add i64 {loop.current[0]}, 1")]
            loop.again = self.let(f"icmp slt i64 {loop.after[0]}, {length}")

    def define(self, name: str, header: str) -> None:
        body = "\n  ".join([*self.entry, *self.lines])
        self.module.definitions[name] = f"define {header} #0 {{\nentry:\n  {body}\n}}"


@dataclass(eq=False)
class Loop:
    current: list[str]
    after: list[str] = field(default_factory=list)
    again: str = "false"
    final: list[str] = field(default_factory=list)
