"""Selections whose length depends on the parameters, such as `x[x > 0]` or `x[:k]`.

Shapes are static, so the whole array is kept, with a mask along one axis. Work entry by entry is
done on all of it, and reductions leave out what the mask does. Operands with different masks
are first packed to the front.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import minimum, where
from fermiac.graph.arrays import arange, clamped, gather, reduce, reshape, scatter, zeros
from fermiac.graph.nodes import BOOL, INT, Node, Shape, cast
from fermiac.tracing.tracer import (
    Array,
    Layout,
    Tracer,
    UntraceableError,
    as_tracer,
    may_raise,
    node_of,
)

_UNKNOWN = "this can't be done to a selection whose length depends on the parameters"


class Masked(Tracer):
    """The entries of `full` where `mask` holds. The mask's first axis is the one selected along,
    and its others have length 1, so that it broadcasts against `full`."""

    __slots__ = ("full", "mask")

    def __init__(self, full: Tracer, mask: Node) -> None:
        self.full, self.mask, self.storage = full, mask, full.storage
        self.python, self.labels = False, None

    @property
    def node(self) -> Node:
        raise UntraceableError(_UNKNOWN)

    @property
    def layout(self) -> Layout:
        raise UntraceableError(_UNKNOWN)

    @property
    def axis(self) -> int:
        return self.full.ndim - self.mask.ndim

    @property
    def length(self) -> Any:
        """How many are selected, as a traced integer."""
        length = Tracer(reduce("sum", self.mask))
        length.python = True
        return length

    @property
    def shape(self) -> Shape:
        return (*self.full.shape[: self.axis], self.length, *self.full.shape[self.axis + 1 :])

    @property
    def ndim(self) -> int:
        return self.full.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def alias(self) -> Tracer:
        return Masked(self.full, self.mask)

    def mapped(self, function: Callable[[Node], Node]) -> Tracer:
        return Masked(self.full.mapped(function), self.mask)

    def assign(self, value: Array) -> None:
        old = self.full.node
        self.full.assign(where(self.mask, cast(aligned(value, self.mask), old.dtype), old))

    def __len__(self) -> int:
        raise UntraceableError(_UNKNOWN)


def counted_by(length: Node) -> Node | None:
    """The mask, if an integer is the length of a selection."""
    terms = length.args[0] if length.op == "reduce" and length.attrs[0] == "sum" else length
    while terms.op == "to_int64" or (terms.op == "view" and terms.args[0].size == terms.size == 1):
        terms = terms.args[0]
    return terms if terms.dtype == BOOL and not length.shape and length.dtype == INT else None


def ranks(mask: Node) -> Node:
    """For each entry, how many before it are selected."""
    flat = reshape(mask, (mask.size,))
    return node_of(np.cumsum(Tracer(flat))) - flat


def selected(mask: Node) -> Node:
    """The positions of the selected entries, and then some that mean nothing."""
    places = where(reshape(mask, (mask.size,)), ranks(mask), mask.size)
    return scatter(zeros((mask.size + 1,), INT), places, arange(mask.size))


def _extent(x: Array, mask: Node) -> Any:
    """The length of an operand along the axis that `mask` selects."""
    if isinstance(x, Masked) and x.mask.ndim != mask.ndim:
        raise UntraceableError("selections along different axes were combined")
    shape = getattr(node_of(x) if isinstance(x, list | tuple) else x, "shape", ())
    return shape[-mask.ndim] if len(shape) >= mask.ndim else 1


def _lines_up(x: Array, mask: Node) -> bool:
    return same_value(x.mask, mask) if isinstance(x, Masked) else _extent(x, mask) == 1


def _moved(x: Array, mask: Node, order: Node) -> Array:
    """The entries of `x` at the places that `mask` selects, whose ranks are `order`."""
    extent = node_of(_extent(x, mask))
    if not isinstance(x, Masked) and _lines_up(x, mask):
        return x
    unequal = extent.ne(1) & extent.ne(reduce("sum", mask))
    may_raise(unequal, ValueError("operands could not be broadcast together"))
    index = minimum(order, extent - 1)
    x, index = (x.full, gather(selected(x.mask), index)) if isinstance(x, Masked) else (x, index)
    source = as_tracer(x)
    after = (slice(None),) * (mask.ndim - 1)
    return source[(..., Tracer(clamped(index, source.shape[-mask.ndim])), *after)]


def aligned(x: Array, mask: Node) -> Node:
    """An operand of a selection, laid out to go with the whole array that it was selected from."""
    return node_of(_whole(x) if _lines_up(x, mask) else _moved(x, mask, ranks(mask)))


def _whole(x: Array) -> Array:
    return x.full if isinstance(x, Masked) else x


def in_common(operands: Sequence[Any]) -> tuple[list[Any], Node]:
    """Operands that broadcast together, some of them masked, as whole arrays under one mask."""
    mask = next(x.mask for x in operands if isinstance(x, Masked))
    if all(_lines_up(x, mask) for x in operands):
        return [_whole(x) for x in operands], mask
    order = arange(max(_extent(_whole(x), mask) for x in operands))
    extents = [node_of(_extent(x, mask)) for x in operands]
    length = functools.reduce(lambda a, b: where(a.eq(1), b, a), extents)
    mask = reshape(order < length, (order.size, *mask.shape[1:]))
    return [_moved(x, mask, order) for x in operands], mask


def entrywise(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Let a rule that broadcasts all its arguments, entry by entry, take masked values."""

    @functools.wraps(rule)
    def lifted(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if Masked not in map(type, given):
            return rule(*args, **kwargs)
        whole, mask = in_common(given)
        result = rule(*whole[: len(args)], **dict(zip(kwargs, whole[len(args) :], strict=True)))
        if isinstance(result, tuple):
            return tuple(Masked(part, mask) for part in result)
        return Masked(result, mask)

    return lifted


def same_value(a: Node, b: Node) -> bool:
    """Whether two nodes were computed in the same way, as when a mask is written out twice."""
    pending, seen = [(a, b)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if (a.op, a.type, len(a.args)) != (b.op, b.type, len(b.args)) or a.op == "input":
            return False
        if a.op == "const":
            if not np.array_equal(a.attrs[0], b.attrs[0], equal_nan=True):
                return False
        elif a.attrs != b.attrs:
            return False
        pending += zip(a.args, b.args, strict=True)
    return True
