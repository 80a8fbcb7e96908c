"""Python's own complex numbers, which raise where NumPy's give NaN or infinity."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.complex.values import Complex, is_complex_value
from fermiac.tracing.kinds import PYTHON, Kind, kind_of, with_kind
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.python.numbers import Arithmetic, is_number, letter, real
from fermiac.tracing.python.origins import python_method
from fermiac.tracing.python.values import Raised
from fermiac.tracing.tracer import Tracer, UntraceableError, traced

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_DEFINED = ("add", "sub", "mul", "truediv", "pow", "eq", "ne")


def are_numbers(a: Any, b: Any) -> bool:
    """Whether both are single numbers, of which one is traced."""
    single = all(is_number(x) or type(x) is complex for x in (a, b))
    return single and (isinstance(a, Tracer) or isinstance(b, Tracer))


def _is_pythons(x: Any) -> Any:
    return type(x) is complex or kind_of(x).python


def binary(machine: Machine, name: str, a: Any, b: Any, by_numpy: Callable[..., Any]) -> Any:
    """Python's complex number takes NumPy's float64 for a float, if it has the first turn."""
    a, b = real(a), real(b)
    is_float = letter(b) == "f" and type(b) is not complex and kind_of(b).dtype is None
    flags = [_is_pythons(x) for x in ([a] if is_complex_value(a) and is_float else [a, b])]
    if any(flag is False for flag in flags):
        return by_numpy(a, b)
    python = None if any(flag is None for flag in flags) else flags[0] & flags[-1]
    if name not in _DEFINED:
        if python is True:
            raise Raised(TypeError(f"complex numbers don't support {name}"))
        raise UntraceableError("whether this value is Python's or NumPy's isn't known")
    result, refuse = getattr(operator, name)(a, b), Arithmetic(machine, python).refuse
    if name == "truediv":
        refuse(b == 0, ZeroDivisionError("complex division by zero"))
    elif name == "pow":
        is_pole = (a == 0) & ((np.real(b) < 0) | (np.imag(b) != 0))
        refuse(is_pole, ZeroDivisionError("zero to a negative or complex power"))
        refuse(np.isinf(result), OverflowError("complex exponentiation"))
    return with_kind(result, Kind(python))


@handles(complex)
def _complex(machine: Machine, real: Any = 0.0, imag: Any = 0.0) -> Any:
    if method := python_method(real, "__complex__"):
        return machine.call(method, real)
    if not (isinstance(real, Tracer) or isinstance(imag, Tracer)):
        return NotImplemented
    if not are_numbers(*(getattr(x, "real", None) for x in (real, imag))):
        raise UntraceableError("complex is given something other than numbers")
    x, y = real.real, imag.real
    if is_complex_value(imag):
        x = x - imag.imag
    if is_complex_value(real):
        y = real.imag if type(imag) is float and not imag else y + real.imag
    return with_kind(Complex(traced(np.array, x, float), traced(np.array, y, float)), PYTHON)
