"""Tracks how long each array is needed, so that updates happen in place and buffers are reused."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from fermiac.backends.llvm.memory import Buffer, Memory, Place, Value
from fermiac.backends.llvm.writer import Scalar
from fermiac.graph.nodes import FLOAT
from fermiac.graph.program import Graph, Step


class Frame:
    """The values of one graph being emitted, and the buffers that it may overwrite or reuse."""

    def __init__(self, memory: Memory, graph: Graph, args: Sequence[Value], owned: range) -> None:
        self.memory = memory
        self.values: list[Any] = list(args)
        self._last_use = {
            arg: v for v, step in enumerate(graph.steps, len(args)) for arg in step.args
        }
        self._last_use.update(dict.fromkeys(graph.outputs, len(args) + len(graph.steps)))
        self._steps = dict(enumerate(graph.steps, len(args)))
        self._uses = Counter([*graph.outputs, *(arg for step in graph.steps for arg in step.args)])
        self._allocated: set[Buffer] = set()
        self._needed_until: dict[Buffer, int] = {}
        for position, arg in enumerate(args):
            if position in owned and isinstance(arg, Place) and arg.buffer:
                self._needed_until[arg.buffer] = self._last_use.get(position, 0)

    def allocate(self, shape: tuple[int, ...], dtype: str) -> Place:
        place = self.memory.allocate(shape, dtype)
        assert place.buffer is not None
        self._allocated.add(place.buffer)
        self._needed_until[place.buffer] = len(self.values)
        return place

    def copy_of(self, x: Value) -> Place:
        copy = self.allocate(x.shape if isinstance(x, Place) else (), x.dtype)
        self.memory.copy(copy, x)
        return copy

    def contiguous(self, x: Place) -> Place:
        return x if x.contiguous else self.copy_of(x)

    def writable(self, step: Step, position: int) -> Value:
        """An argument itself if this is the last use of its buffer, and otherwise a copy."""
        x: Value = self.values[step.args[position]]
        if isinstance(x, Scalar):
            return x
        if x.buffer and x.contiguous and math.prod(x.shape) == x.buffer.size:
            others = [self.values[arg] for i, arg in enumerate(step.args) if i != position]
            shared = any(isinstance(other, Place) and other.buffer is x.buffer for other in others)
            if not shared and self._needed_until.get(x.buffer) == len(self.values):
                return x
        return self.copy_of(x)

    def factors(self, value: int) -> tuple[Scalar, Scalar, bool] | None:
        """Of a product that nothing else needs: the factors, and whether it is negated."""
        step = self._steps.get(value)
        if step is None or self._uses[value] > 1 or step.dtype != FLOAT:
            return None
        if step.op == "negative" and (found := self.factors(step.args[0])):
            return found[0], found[1], not found[2]
        if step.op == "multiply":
            return self.values[step.args[0]], self.values[step.args[1]], False
        return None

    def move(self, moves: Sequence[tuple[Place, Value]]) -> None:
        """Copy sources to targets as if all at once, though a source may be among the targets."""
        together: dict[int, list[tuple[Place, Place]]] = defaultdict(list)
        apart: list[tuple[Place, Value]] = []
        changed = {target.buffer for target, _ in moves}
        for target, source in moves:
            if isinstance(source, Place) and source.buffer and source.buffer in changed:
                is_whole = source.contiguous and math.prod(source.shape) == source.buffer.size
                source = source if is_whole and target.contiguous else self.copy_of(source)
            if isinstance(source, Place) and source.contiguous and target.contiguous:
                together[math.prod(source.shape)].append((target, source))
            else:
                apart.append((target, source))
        for size, pairs in together.items():
            self.memory.copy_together(size, pairs)
        for target, source in apart:
            self.memory.copy(target, source)

    def finish(self, step: Step, value: Any) -> None:
        now = len(self.values)
        self.values.append(value)
        if isinstance(value, Scalar) and step.op != "view":
            return
        for x in value if isinstance(value, list) else [value]:
            if isinstance(x, Place) and x.buffer in self._needed_until:
                until = self._last_use.get(now, now)
                self._needed_until[x.buffer] = max(self._needed_until[x.buffer], until)
        for buffer in [b for b in self._needed_until if self._needed_until[b] <= now]:
            del self._needed_until[buffer]
            if buffer in self._allocated:
                self.memory.release(buffer)

    def close(self) -> None:
        for buffer in self._needed_until:
            if buffer in self._allocated:
                self.memory.release(buffer)
