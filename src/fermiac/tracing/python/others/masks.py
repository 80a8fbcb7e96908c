"""What stands for a masked array: its data, its mask and its fill value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.kinds import real_dtype
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.others import StandIn, arrays
from fermiac.tracing.python.others.arrays import check_plain
from fermiac.tracing.tracer import InexactError, Tracer, UntraceableError, raise_if_any

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine


class MaskedArray(StandIn):
    """Its detail is its fill value. The mask always has the data's shape."""

    __slots__ = ()
    real, family = np.ma.MaskedArray, "masked"


def taken_apart(x: Any) -> MaskedArray | None:
    if isinstance(x, MaskedArray):
        return x
    if x is np.ma.masked or x.dtype.kind not in "biuf" or x.hardmask:
        return None
    return MaskedArray((np.asarray(x), np.ma.getmaskarray(x)), Fill(x.view().fill_value))


class Fill:
    """A fill value that equals itself even if it is NaN."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fill) and repr(self.value) == repr(other.value)


def is_masked(x: Any) -> bool:
    return isinstance(x, MaskedArray | np.ma.MaskedArray)


def parts_of(machine: Machine, x: Any) -> tuple[Any, Any]:
    """The data and the mask of any operand, fit to be read."""
    if x is np.ma.masked:
        return 0.0, np.True_
    if not is_masked(x):
        if any(map(is_masked, arrays.leaves((x,)))):
            raise UntraceableError("a list of masked arrays is used as an array")
        x = Arguments(machine).ready(check_plain(x))
        return machine.call(np.array, x) if isinstance(x, list | tuple) else x, np.False_
    if (whole := taken_apart(x)) is None:
        raise UntraceableError("a hard mask, or masked data that aren't numbers, can't be compiled")
    data, mask = Arguments(machine).ready(whole.parts)
    return data, mask


def fill_of(*operands: Any) -> Fill | None:
    wholes = [taken_apart(x) for x in operands if is_masked(x)]
    return next((x.detail for x in wholes if x is not None), None)


def fill_value_for(data: Any, fill: Fill | None) -> Any:
    dtype = real_dtype(data) if isinstance(data, Tracer) else data.dtype
    if fill is not None and fill.value.dtype.kind != dtype.kind:
        raise UntraceableError("the fill value of a masked array isn't known")
    return np.ma.array(np.zeros(1, dtype), fill_value=fill.value if fill else None).fill_value


def made(machine: Machine, data: Any, mask: Any, fill: Fill | None) -> Any:
    """A new masked array, or for a single number that number or `masked`."""
    if getattr(data, "ndim", 0):
        blank = machine.call(np.zeros_like, data, bool)
        return MaskedArray((data, machine.call(np.logical_or, blank, mask)), fill)
    if isinstance(mask, Tracer):
        raise_if_any(mask, InexactError("a single number is masked"))
        return data
    return np.ma.masked if mask else data
