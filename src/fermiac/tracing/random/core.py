"""A traced generator's state, and the checks that its methods share."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fermiac.graph.arrays import reshape
from fermiac.graph.nodes import FLOAT, INT, UINT, Node, Shape, cast, known
from fermiac.tracing.narrow import narrow_type
from fermiac.tracing.random.bits import Stream
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    may_raise,
    node_of,
    raise_hook,
)

NO_COUNT = np.iinfo(np.int64).min  # stands for NaN among integers
T = TypeVar("T")


def shape_of(size: Any, *parameters: Any) -> Shape:
    """The shape of a draw: `size`, to which the parameters must broadcast, or else theirs."""
    joint = np.broadcast_shapes(*(node_of(x).shape for x in parameters))
    if size is None:
        return joint
    shape = np.broadcast_shapes(tuple(size) if isinstance(size, list) else size)
    if np.broadcast_shapes(shape, joint) != shape:
        raise ValueError(f"parameters of shape {joint} don't fit size={size}")
    return shape


def reals(size: Any, *parameters: Any) -> list[Any]:
    """The shape of a draw, then its parameters as traced floats."""
    values = [Tracer(cast(node_of(x), FLOAT)) for x in parameters]
    return [shape_of(size, *values), *values]


def refuse(invalid: Array, message: str, error: type[Exception] = ValueError) -> None:
    """Raise as NumPy does, before anything is drawn: now if it is known, or in the user's call."""
    decided = known(node_of(invalid))
    if decided is not None and decided.any():
        raise error(message)
    if decided is None and raise_hook.get():
        may_raise(node_of(np.any(invalid)), error(message))


def marked(invalid: Array, value: Array) -> Array:
    """`value`, made NaN (or `NO_COUNT`) where `invalid`, for callers that have no status."""
    if known(node_of(invalid)) is not None:
        return value
    return np.where(invalid, math.nan if node_of(value).dtype == FLOAT else NO_COUNT, value)


def unless(invalid: Array, message: str, value: Array) -> Array:
    refuse(invalid, message)
    return marked(invalid, value)


def _is_checked(x: Array) -> bool:
    """Whether to make the checks that the library's own kernels can do without."""
    return bool(raise_hook.get()) or known(x.node) is not None


def non_negative(name: str, x: Array) -> Array:
    if _is_checked(x):  # NumPy goes by the sign bit
        refuse((np.copysign(1.0, x) < 0) & (x <= 0), f"{name} < 0")
    return marked(x < 0, x)


def whole_numbers(x: Any, dtype: str = INT) -> Node:
    """A count as NumPy takes it: a float is truncated, if it can be."""
    node = node_of(x)
    if node.dtype == FLOAT and _is_checked(real := Tracer(node)):
        refuse(np.isnan(real), "cannot convert float NaN to integer")
        refuse(np.isinf(real), "cannot convert float infinity to integer", OverflowError)
        may_raise(node_of(np.any(abs(real) >= 2.0**63)), InexactError("a count is too big"))
    return cast(node, dtype)


class Core:
    """Uniform, normal, exponential and integer draws, from two uint64 scalars."""

    def __init__(self, counter: Array, increment: Array) -> None:
        # In an array, the counter passes through branches and loops like any other that is written.
        self._state = Tracer(reshape(cast(node_of(counter), UINT), (1,)))
        self._increment = cast(node_of(increment), UINT)

    @property
    def counter(self) -> Array:
        return Tracer(reshape(self._state.node, ()))

    @counter.setter
    def counter(self, value: Array) -> None:
        self._state[...] = value

    @property
    def increment(self) -> Array:
        return Tracer(self._increment)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.random.Generator, name):
            raise AttributeError(f"'Generator' object has no attribute {name!r}")
        raise UntraceableError(f"rng.{name} can't be compiled")

    def _advance(self, draw: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        stream = Stream(self.counter.node, self._increment)
        result = draw(stream, *args, **kwargs)
        self.counter = Tracer(stream.counter)
        return result

    def _draw(self, draw: Callable[..., Node], size: Any, *parameters: Any, out: Any = None) -> Any:
        shape = shape_of(size if out is None else out.shape)
        value = Tracer(self._advance(draw, shape, *map(node_of, parameters)))
        if out is None:
            return value
        out[...] = value
        return out

    def random(self, size: Any = None, dtype: Any = float, out: Any = None) -> Array:
        """Uniform on (0, 1): never 0, so its logarithm is finite."""
        return self._draw(Stream.uniform, size, out=out)

    def standard_normal(self, size: Any = None, dtype: Any = float, out: Any = None) -> Array:
        return self._draw(Stream.normal, size, out=out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = float, method: str = "zig", out: Any = None
    ) -> Array:
        return self._draw(Stream.exponential, size, out=out)

    def uniform(self, low: Any = 0, high: Any = 1, size: Any = None) -> Array:
        if type(low) is type(high) is int and (low, high) == (0, 1):
            return self.random(size)
        shape, low, high = reals(size, low, high)
        if _is_checked(width := high - low):
            refuse(~np.isfinite(width), "high - low range exceeds valid bounds", OverflowError)
        return low + non_negative("high - low", width) * self.random(shape)

    def normal(self, loc: Any = 0, scale: Any = 1, size: Any = None) -> Array:
        return self._shifted(self.standard_normal, loc, scale, size)

    def exponential(self, scale: Any = 1, size: Any = None) -> Array:
        return self._shifted(self.standard_exponential, 0, scale, size)

    def _shifted(self, draw: Callable[[Shape], Array], loc: Any, scale: Any, size: Any) -> Array:
        """`loc + scale * draw(shape)`. An integer 0 or 1 costs nothing."""
        if type(scale) is not int or scale < 0:
            _, scale = reals(None, scale)
            scale = non_negative("scale", scale)
        return draw(shape_of(size, loc, scale)) * scale + loc

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Array:
        low, high = (0, low) if high is None else (low, high)
        if type(high) is int and not endpoint:  # it may be one past the type's greatest
            high, endpoint = high - 1, True
        kind = UINT if np.dtype(dtype) == np.uint64 else INT
        first, last = whole_numbers(low, kind), whole_numbers(high, kind)
        empty = last < first if endpoint else last <= first
        shape = shape_of(size, low, high)
        if (narrow := narrow_type(np.dtype(dtype))) is not None:
            info = np.iinfo(narrow)
            outside = (first < info.min) | (last > info.max + (not endpoint))
            refuse(Tracer(outside), f"low or high is out of bounds for {narrow}")
        if math.prod(shape):
            refuse(Tracer(empty), "low >= high")
        offset = self._advance(Stream.below, last - first + int(endpoint), shape)
        value = marked(Tracer(empty), Tracer(first + cast(offset, kind)))
        return value != 0 if np.dtype(dtype) == bool else value
