"""astropy's quantities, with their units settled while tracing.

None of astropy's rules is repeated here. It is asked for each result's unit, by a call on made-up
values, and the converters that it gives are traced.
"""

from __future__ import annotations

import operator
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy import units
from astropy.units.quantity_helper import converters_and_unit

from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.others import Method, StandIn, arrays
from fermiac.tracing.python.others.arrays import IN_PLACE, check_plain, is_traced, leaves
from fermiac.tracing.python.others.quantity_functions import by_function, stripped
from fermiac.tracing.python.others.units import (
    ONE,
    UNITS,
    Quantity,
    asked,
    converted,
    made,
    split,
    taken_apart,
)
from fermiac.tracing.python.promotion import ufunc_of
from fermiac.tracing.python.values import Raised
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_AS_FOR_ARRAYS = {
    "sum", "prod", "mean", "std", "var", "min", "max", "argmin", "argmax", "argsort", "cumsum",
    "dot", "clip", "round", "reshape", "ravel", "flatten", "squeeze", "transpose", "swapaxes",
    "repeat", "take", "trace", "diagonal", "searchsorted", "astype", "item",
}  # fmt: skip
_METHODS = {"to", "to_value", "decompose", "copy", *_AS_FOR_ARRAYS}


def attribute(machine: Machine, x: Any, name: str) -> Any:
    if (whole := taken_apart(x)) is None:
        return NotImplemented
    if name in _METHODS or not is_traced(machine, (x,), {}):
        return arrays.other_attribute(x, name, _METHODS)
    if name in ("unit", "isscalar"):
        return whole.detail[name == "isscalar"]
    if name == "value":
        return whole.value(machine)
    if name in arrays.SHAPE:
        return machine.call(getattr, whole.value(machine), name)
    if name == "T":
        return made(machine, machine.call(np.transpose, whole.value(machine)), whole.unit)
    if name in ("si", "cgs"):
        return _to(machine, whole, asked(machine, getattr, (whole, name), {}).unit)
    return arrays.other_attribute(whole, name, _METHODS)


def call(machine: Machine, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    module, ufunc = module_of(function), ufunc_of(function)
    if function is operator.setitem or id(function) in IN_PLACE:
        if isinstance(args[0], Quantity | units.Quantity):
            return _changed(machine, function, *args)
        if getattr(args[0], "ndim", 0) and isinstance(args[-1], Quantity | units.Quantity):
            return _put_in_plain(machine, function, *args)
        function = IN_PLACE.get(id(function), function)
    if function is operator.getitem or function is len:
        if (x := taken_apart(args[0])) is None or not is_traced(machine, args, {}):
            return machine.natively(function, *args) if x is not None else NotImplemented
        value = machine.call(function, x.value(machine), *args[1:])
        return value if function is len else made(machine, value, x.unit)
    if ufunc and not all(map(_is_operand, args)):
        return NotImplemented
    is_known = isinstance(function, Method) or ufunc or function is units.Quantity
    is_library = module.partition(".")[0] in ("numpy", "scipy", "math")
    if not (is_known or is_library or function in (float, int)):
        return _on_a_unit(machine, function, *args, **kwargs) if args else NotImplemented
    if not is_traced(machine, args, kwargs):
        changes = "out" in kwargs or (ufunc and len(args) > ufunc.nin)
        if changes or not is_known:
            return NotImplemented
        return machine.natively(function, *args, **kwargs)
    if function is units.Quantity:
        return _constructed(machine, *args, **kwargs)
    if isinstance(function, Method) and function.name not in _AS_FOR_ARRAYS:
        return _OWN_METHODS[function.name](machine, *args, **kwargs)
    if ufunc:
        return NotImplemented if kwargs else _by_ufunc(machine, function, ufunc, args)
    if module == "math" or function in (float, int):
        return machine.call(function, *(_as_number(machine, x) for x in args), **kwargs)
    return by_function(machine, function, args, kwargs)


def _is_operand(x: Any) -> bool:
    """Whether it leaves an operator to astropy."""
    kinds = (StandIn, Fraction, *arrays.PLAIN)
    return isinstance(x, kinds) or module_of(type(x)).startswith("astropy.units")


def _as_number(machine: Machine, x: Any) -> Any:
    if taken_apart(x) is None:
        return x
    if not x.unit.is_equivalent(ONE):
        raise Raised(TypeError("only dimensionless quantities can be converted to Python scalars"))
    return converted(machine, x, ONE)


def _on_a_unit(machine: Machine, function: Any, unit: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`unit.to(other, value)`."""
    if function is not units.UnitBase.to or not is_traced(machine, args, kwargs):
        return NotImplemented
    given = dict(zip(("other", "value", "equivalencies"), args, strict=False)) | kwargs
    x = made(machine, machine.call(operator.mul, check_plain(given.get("value", 1.0)), 1.0), unit)
    return _to_value(machine, x, given["other"], given.get("equivalencies", ()))


def _to_value(machine: Machine, x: Any, unit: Any = None, equivalencies: Any = ()) -> Any:
    unit = x.unit if unit is None else machine.natively(units.Unit, unit)
    return converted(machine, x, unit, equivalencies)


def _to(machine: Machine, x: Any, unit: Any, equivalencies: Any = (), copy: bool = True) -> Any:
    value = _to_value(machine, x, unit, equivalencies)
    return made(machine, _inexact(machine, value, copy), units.Unit(unit))


def _inexact(machine: Machine, value: Any, copy: Any) -> Any:
    value = machine.call(np.array, value, copy=copy or None)
    return value if value.dtype.kind == "f" else machine.call(np.array, value, float)


_OWN_METHODS: dict[str, Any] = {
    "to": _to,
    "to_value": _to_value,
    "copy": lambda machine, x: made(machine, machine.call(np.copy, split(machine, x)[0]), x.unit),
    "decompose": lambda machine, x, *args, **kwargs: _to(
        machine, x, asked(machine, Method("decompose"), (x, *args), kwargs).unit
    ),
}


def _constructed(
    machine: Machine, value: Any, unit: Any = None, *, copy: Any = True, subok: bool = False
) -> Any:
    unit = asked(machine, units.Quantity, (value, unit), {}).unit
    if any(taken_apart(x) is not None for x in leaves((value,))):
        value = stripped(machine, value, lambda _: unit)
    else:
        value = converted(machine, value, unit) if split(machine, value)[1] else value
    return made(machine, _inexact(machine, value, copy), unit)


def _by_ufunc(machine: Machine, function: Any, ufunc: np.ufunc, args: tuple[Any, ...]) -> Any:
    if len(args) != ufunc.nin or ufunc.nout > 1:
        return NotImplemented
    if any(isinstance(x, UNITS) for x in args):
        return _with_a_unit(machine, function, *args)
    values = [split(machine, float(x) if isinstance(x, Fraction) else x)[0] for x in args]
    try:
        converters, unit = asked(machine, converters_and_unit, (ufunc, "__call__", *args), {})
    except Raised:
        if function is operator.eq or function is operator.ne:  # these give a single False or True
            raise UntraceableError("quantities of unlike units are compared") from None
        raise
    if ufunc in (np.power, np.float_power) and is_traced(machine, args[1:], {}):
        again = asked(machine, converters_and_unit, (ufunc, "__call__", *args), {}, seed=1)[1]
        base = split(machine, args[0])[1]
        if unit != again or not (base is None or base == ONE or converters[0]):
            raise UntraceableError("the unit of a power depends on the parameters")
    values = [machine.call(f, x) if f else x for f, x in zip(converters, values, strict=True)]
    return made(machine, machine.call(function, *values), unit)


def _with_a_unit(machine: Machine, function: Any, a: Any, b: Any) -> Any:
    """An operator with a bare unit on one side."""
    if function is operator.lshift and isinstance(b, units.UnitBase):
        return _constructed(machine, a, b, copy=False)
    if function not in (operator.mul, operator.truediv):
        return NotImplemented
    unit = asked(machine, function, (a, b), {}).unit
    on_the_left = isinstance(a, UNITS)
    value = _inexact(machine, split(machine, b if on_the_left else a)[0], True)
    inverted = on_the_left and function is operator.truediv
    return made(machine, machine.call(operator.truediv, 1.0, value) if inverted else value, unit)


def _changed(machine: Machine, function: Any, target: Any, *operands: Any) -> Any:
    """Assignment to part of a quantity, or an operator that works in place."""
    if (whole := taken_apart(target)) is None:
        raise UntraceableError(f"a {type(target).__name__} is changed in place")
    [array] = whole.parts
    if function is operator.setitem:
        index, value = operands
        asked(machine, operator.setitem, (np.ones(1) * whole.unit, 0, _first(machine, value)), {})
        if taken_apart(value) is not None:
            value = converted(machine, value, whole.unit)
        elif whole.unit.is_equivalent(ONE):
            value = converted(machine, _constructed(machine, value), whole.unit)
        return machine.call(function, array, ... if whole.detail[1] else index, check_plain(value))
    result = machine.call(IN_PLACE[id(function)], whole, *operands)
    if array.dtype.kind != "f" or result.detail[1] != whole.detail[1]:
        raise UntraceableError("this change to a quantity can't be compiled")
    if result.unit == whole.unit:
        machine.call(operator.setitem, array, ..., result.parts[0])
        return target
    machine.memory.spoil(array)  # any other name for it would have to show the new unit
    return result


def _first(machine: Machine, x: Any) -> Any:
    """One number that is as acceptable to astropy as the whole of `x`."""
    value, unit = split(machine, x)
    if unit is not None:
        return 1.0 * unit
    value = Arguments(machine).ready(value)
    if isinstance(value, Tracer):
        return value.full.sum() if isinstance(value, Masked) else value.sum()
    return float(np.any(np.isfinite(value) & (value != 0)))


def _put_in_plain(machine: Machine, function: Any, target: Any, *operands: Any) -> Any:
    """Only a pure number, since NumPy converts some others and drops the units of the rest."""
    *index, x = operands
    if x.unit != ONE:
        raise UntraceableError(f"a quantity in {x.unit} is put in a plain array")
    return machine.call(function, target, *index, split(machine, x)[0])
