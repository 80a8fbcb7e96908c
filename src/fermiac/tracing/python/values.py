"""The few kinds of value that exist only while a function is being interpreted."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from fermiac.graph.nodes import Node
from fermiac.tracing.complex.values import Complex, is_complex_value
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.origins import NUMERICAL
from fermiac.tracing.tracer import Tracer, UntraceableError

UNBOUND: Any = type("Unbound", (), {})()
SPOILED: Any = type("Spoiled", (), {})()
"""The first item of a list, or a key of a dict or set, whose very shape depends on the path."""

ATOMS = frozenset(
    [int, float, bool, str, bytes, complex, type(None), range, np.float64, np.int64, np.bool_]
)


class Undecided:
    """A value that differs between paths in a way that no array can express."""


class Choice(Undecided):
    """One of two values, such as an array or None. Using it splits the path again."""

    def __init__(self, condition: Node, then: Any, otherwise: Any) -> None:
        self.condition, self.then, self.otherwise = condition, then, otherwise


class RealOrComplex(Choice):
    """Such as a sum that starts at 0 and may have had no term yet. A rolled loop can carry it."""

    def __init__(self, is_real: Tracer, real: Any, complex: Any) -> None:
        self.is_real, self.then, self.otherwise = is_real, real, complex

    @property
    def condition(self) -> Node:  # type: ignore[override]
        return self.is_real.node

    @staticmethod
    def fields(x: Any) -> tuple[Any, Any, Any] | None:
        """Of any number or array, as if it were one of these."""
        if isinstance(x, RealOrComplex):
            return x.is_real, x.then, x.otherwise
        if is_complex_value(x):
            return False, UNBOUND, x
        return (True, x, UNBOUND) if is_numeric(x) else None


class Lost(Undecided):
    """A value that a rolled loop could not carry or look up."""


LOST = Lost()


def undecided() -> UntraceableError:
    return UntraceableError("the type or length of a value depends on the parameters")


class LocatedError(UntraceableError):
    """Its message names a line of the user's."""


class Raised(Exception):
    """The interpreted code raises an exception on the whole of the current path."""

    def __init__(self, exception: BaseException) -> None:
        self.exception = exception


def is_numeric(x: Any) -> bool:
    """Whether it is a number or an array of them, traced or not, that a node can stand for."""
    if isinstance(x, Tracer):
        return not isinstance(x, Masked | Complex)
    if type(x) is np.ndarray or isinstance(x, np.generic):
        return bool(x.dtype.kind in "biuf")
    return type(x) in (float, int, bool)


def is_array(x: Any) -> bool:
    """Whether it is an array that can be changed in place."""
    return isinstance(x, np.ndarray) or (isinstance(x, Tracer) and x.ndim > 0)


def is_plain_object(x: Any) -> bool:
    """Whether it is no more than its attributes, and only interpreted code looks at them."""
    cls: Any = type(x)
    library = cls.__module__.partition(".")[0] in (*NUMERICAL, "fermiac")
    return cls is SimpleNamespace or (
        cls.__new__ is object.__new__ and cls.__dictoffset__ != 0 and not library
    )


def is_pandas(x: Any) -> bool:
    return type(x).__module__.startswith("pandas")


def tuple_like(model: tuple[Any, ...] | type, items: Any) -> tuple[Any, ...]:
    """A tuple of the same class, which may be a named one."""
    return tuple.__new__(model if isinstance(model, type) else type(model), items)
