"""The stand-in for a complex array or number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import Node, Shape
from fermiac.tracing.kinds import kind_of, with_kind
from fermiac.tracing.tracer import Array, Layout, Tracer, UntraceableError

_NOT_REAL = "a complex value is used where a real one is needed"


class Parts(NamedTuple):
    real: Any
    imag: Any


def _of_both_parts(name: str) -> Any:
    def assign(z: Complex, value: Any) -> None:
        setattr(z.real, name, value)
        setattr(z.imag, name, value)

    return property(lambda z: getattr(z.real, name), assign)


class Complex(Tracer):
    """Two arrays of floats, of one shape and kind. Views of it are views of both."""

    __slots__ = ("imag", "real")
    python, labels = _of_both_parts("python"), _of_both_parts("labels")

    def __init__(self, real: Tracer, imag: Tracer) -> None:
        self.real, self.imag, self.storage = real, imag, real.storage
        if real.storage.declared is not None:
            raise UntraceableError("complex64 can't be compiled")

    @staticmethod
    def of(real: Any, imag: Any) -> Complex:
        """From parts of which some may be data."""
        return Complex(
            *(x if isinstance(x, Tracer) else with_kind(x, kind_of(x)) for x in (real, imag))
        )

    @property
    def node(self) -> Node:
        raise UntraceableError(_NOT_REAL)

    @property
    def layout(self) -> Layout:
        raise UntraceableError(_NOT_REAL)

    @property
    def shape(self) -> Shape:
        return self.real.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(complex)

    def alias(self) -> Tracer:
        return Complex(self.real.alias(), self.imag.alias())

    def mapped(self, function: Callable[[Node], Node]) -> Tracer:
        return Complex(self.real.mapped(function), self.imag.mapped(function))

    def assign(self, value: Array) -> None:
        self[...] = value

    def __len__(self) -> int:
        return len(self.real)


def is_complex_value(x: Any) -> bool:
    """Whether it is a complex number or plain array in double precision, traced or not."""
    kind = type(x)
    return kind in (Complex, complex, np.complex128) or (kind is np.ndarray and x.dtype == complex)
