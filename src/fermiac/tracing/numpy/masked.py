"""Selections whose length depends on the parameters, such as `x[x > 0]` or `x[:k]`.

Shapes are static, so the whole array is kept, with a mask along one axis. Work entry by entry is
done on all of it, and reductions leave out what the mask does.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import reduce
from fermiac.graph.nodes import Node, Shape, cast
from fermiac.tracing.tracer import Array, Layout, Tracer, UntraceableError, node_of

_UNKNOWN = "this can't be done to a selection whose length depends on the parameters"


class Masked(Tracer):
    """The entries of `full` where `mask` holds. The mask's first axis is the one selected along,
    and its others have length 1, so that it broadcasts against `full`."""

    __slots__ = ("full", "mask")

    def __init__(self, full: Tracer, mask: Node) -> None:
        self.full, self.mask, self.storage = full, mask, full.storage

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
        return Tracer(reduce("sum", self.mask))

    @property
    def shape(self) -> Shape:
        return (*self.full.shape[: self.axis], self.length, *self.full.shape[self.axis + 1 :])

    @property
    def ndim(self) -> int:
        return self.full.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def assign(self, value: Array) -> None:
        old = self.full.node
        new = cast(node_of(unmasked(value, self.mask)), old.dtype)
        self.full.assign(where(self.mask, new, old))

    def __len__(self) -> int:
        raise UntraceableError(_UNKNOWN)


def unmasked(x: Array, mask: Node) -> Array:
    """An operand that goes with the whole of an array selected by `mask`."""
    if isinstance(x, Masked):
        if not same_value(x.mask, mask):
            raise UntraceableError("selections made by different masks were combined")
        return x.full
    if np.shape(x)[-mask.ndim :][:1] not in ((), (1,)) and np.ndim(x) >= mask.ndim:
        raise UntraceableError(_UNKNOWN)
    return x


def entrywise(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Let a rule that broadcasts all its arguments, entry by entry, take masked values."""

    @functools.wraps(rule)
    def lifted(*args: Any, **kwargs: Any) -> Any:
        mask = next((x.mask for x in (*args, *kwargs.values()) if isinstance(x, Masked)), None)
        if mask is None:
            return rule(*args, **kwargs)
        named = {name: unmasked(x, mask) for name, x in kwargs.items()}
        result = rule(*(unmasked(x, mask) for x in args), **named)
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
