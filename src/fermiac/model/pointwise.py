"""Runs traced code on many points, or for many draws, compiling only when that pays."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fermiac.backends import memory
from fermiac.backends.kernel import Kernel, Streams
from fermiac.graph.arrays import row
from fermiac.graph.nodes import INT, Shape, cast
from fermiac.tracing.control import empty, map_rows, rehearse, repeat, set_row
from fermiac.tracing.distribution import Distribution
from fermiac.tracing.random import Generator
from fermiac.tracing.random.bits import Stream
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array, Tracer, node_of

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

FEW = 2**15
"""Up to this many draws, neither compiling nor a larger table pays for itself."""

ROW = 1024
"""Entries of the output that one lane fills."""

_EVALUATED_LANES = 2**13  # at a time, which bounds the evaluator's memory


class Pointwise:
    """`function(point)` for each row of a record of arrays. Traced code calls `routine`."""

    def __init__(self, function: Callable[[Any], Any], example: Any = 0.0) -> None:
        self._function, self._example = function, example
        self._kernel = Kernel(lambda _, point, __: function(point), lazy=True)

    @functools.cached_property
    def routine(self) -> Subroutine:
        return Subroutine.of(self._function, self._example)

    def __call__(self, points: Any) -> Any:
        return self._kernel(None, points)

    def anywhere(self, x: Any) -> Any:
        """For a function of one float: at each entry of a number or array."""
        x = np.asarray(x, float)
        return self(x.ravel()).reshape(x.shape)[()]


def filled(law: Distribution, shape: Shape, rng: Generator) -> Array:
    """One draw of this shape. A distribution of scalars gives each entry."""
    count = 1 if law.shape else math.prod(shape)
    draws = map_rows(lambda _: law.draw(rng), np.arange(count)) if count > 1 else law.draw(rng)
    return np.reshape(draws, shape)


def one_per_lane(draw: Callable[[Generator], Any]) -> Callable[[int, np.random.SeedSequence], Any]:
    """A function of (n, seed) that gives n results of `draw`, each from a stream of its own."""

    kernel = Kernel(lambda rng, *_: draw(rng), lazy=True)
    return lambda n, seed: kernel(Streams.new(seed, n))


class Rows:
    """Many draws, written straight into the result: each lane fills a row of them.

    `fill(rng, shared)` returns the row and an array of notes about it.
    """

    def __init__(self, fill: Callable[[Generator, Any], tuple[Array, Any]]) -> None:
        self._kernel = Kernel(lambda rng, _, shared: fill(rng, shared))

    @staticmethod
    def of(draw: Callable[[Generator, Any], tuple[Array, Any]], note: Any = None) -> "Rows":
        """From `draw(rng, note)`, which returns a scalar and the note to carry on."""

        def fill(rng: Generator, _: None) -> tuple[Array, Any]:
            def step(i: Array, state: tuple[Array, Any]) -> tuple[Array, Any]:
                x, note = draw(rng, state[1])
                set_row(state[0], i, x)
                return state[0], note

            dtype = node_of(rehearse(lambda: draw(rng, note)[0])).dtype
            return repeat(ROW, step, (empty((ROW,), dtype), note))

        return Rows(fill)

    def __call__(
        self, n: int, seed: np.random.SeedSequence, shared: Any = None
    ) -> tuple[NDArray[Any], Any]:
        """The draws, and each lane's notes."""
        kernel = self._kernel
        runner = kernel.runner or kernel.prepare(Streams.new(seed, 1), None, shared)
        (length, *shape), dtype = runner.graph.output_types[0]
        lanes = -(-n // length)
        streams, rows = Streams.new(seed, lanes), np.empty((lanes, length, *shape), dtype)
        batch = lanes if runner.is_compilable else _EVALUATED_LANES
        notes = []
        for start in range(0, lanes, batch):
            part = slice(start, start + batch)
            some = Streams(streams.counter[part], streams.increment[part])
            notes.append(kernel(some, None, shared, out=(rows[part], None))[1])
        return rows.reshape(-1, *shape)[:n], None if notes[0] is None else np.concatenate(notes)


def require_room(n: int, shape: Shape = ()) -> None:
    size = 8.0 * n * float(np.prod(shape))
    memory.require(size, f"a sample of {n:,}", "Draw it in parts, passing one Generator as seed.")


def random_bits(rng: Generator) -> Array:
    """A random integer below 2**62."""
    stream = Stream(rng.counter.node, rng.increment.node)
    word = stream.words()
    rng.counter = Tracer(stream.counter)
    return Tracer(cast(word >> 2, INT))


def padded_length(rows: int) -> int:
    """A power of two, so that tables of similar sizes share their machine code."""
    return max(256, 1 << (rows - 1).bit_length())


def padded(table: NDArray[Any], fill: float | None = None) -> NDArray[Any]:
    extra = padded_length(len(table)) - len(table)
    last = table[-1:] if fill is None else np.full_like(table[-1:], fill)
    return np.concatenate([table, last.repeat(extra, 0)])


def look_up(table: Array, index: Array) -> Array:
    """`table[index]` in traced code, for an index that can't be out of range."""
    return Tracer(row(node_of(table), index.node))
