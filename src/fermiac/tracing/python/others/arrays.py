"""What the families of arrays share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.kinds import kind_of
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.bytecode import ARITHMETIC
from fermiac.tracing.python.others import Method, StandIn, family_of, taken_apart
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

IN_PLACE = {
    id(getattr(operator, f"__i{name}__")): getattr(operator, f"__{name}__") for name in ARITHMETIC
}
"""By the `id` of each operator that works in place, the one that doesn't."""
PLAIN = (Tracer, np.ndarray, np.generic, int, float, list, tuple)
SHAPE = ("shape", "ndim", "size", "dtype")


def leaves(items: Any) -> Iterator[Any]:
    for x in items:
        if type(x) in (list, tuple):
            yield from leaves(x)
        else:
            yield x


def is_traced(machine: Machine, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether any argument is traced. A real array is, once a traced value is written into it."""
    given = Arguments(machine)
    for x in leaves((*args, *kwargs.values())):
        whole = taken_apart(x) if isinstance(x, np.ndarray) else None
        given.ready(x if whole is None else whole.parts)
    return given.traced


def check_plain(x: Any) -> Any:
    """Refuse an operand that has rules of its own."""
    has_rules = kind_of(x).labels or family_of(type(x))
    if has_rules or not isinstance(x, PLAIN):
        name = x.real.__name__ if isinstance(x, StandIn) else type(x).__name__
        raise UntraceableError(f"a {name} can't be combined with this kind of array")
    return x


def other_attribute(x: Any, name: str, methods: Any) -> Any:
    """One of the methods that a family knows, or what to do about any other name."""
    if name in methods:
        return functools.partial(Method(name), x)
    if not isinstance(x, StandIn):
        return NotImplemented
    raise UntraceableError(f".{name} of a traced {x.real.__name__} can't be compiled")
