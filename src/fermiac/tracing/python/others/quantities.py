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

from fermiac.graph.nodes import known
from fermiac.tracing.kinds import real_dtype
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.others import Method, StandIn, arrays
from fermiac.tracing.python.others.arrays import IN_PLACE, check_plain, is_traced, leaves
from fermiac.tracing.python.promotion import ufunc_of
from fermiac.tracing.python.stacked import is_stacked
from fermiac.tracing.python.values import Raised, tuple_like
from fermiac.tracing.rules import rule_for
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_ONE = units.dimensionless_unscaled
_AS_FOR_ARRAYS = {
    "sum", "prod", "mean", "std", "var", "min", "max", "argmin", "argmax", "argsort", "cumsum",
    "dot", "clip", "round", "reshape", "ravel", "flatten", "squeeze", "transpose", "swapaxes",
    "repeat", "take", "trace", "diagonal", "searchsorted", "astype", "item",
}  # fmt: skip
_METHODS = {"to", "to_value", "decompose", "copy", *_AS_FOR_ARRAYS}
_CHANGERS = (np.put, np.putmask, np.place, np.copyto, np.put_along_axis, np.fill_diagonal)
_DROP_UNITS = ("scipy.stats", "scipy.interpolate")  # they begin with `np.asarray`


class Quantity(StandIn):
    """A single number is held as an array of one, since `+=` changes it in place."""

    __slots__ = ()
    real = units.Quantity

    @property
    def unit(self) -> Any:
        return self.detail[0]

    def value(self, machine: Machine) -> Any:
        [array] = self.parts
        return machine.call(operator.getitem, array, 0) if self.detail[1] else array

    def as_result(self, machine: Machine) -> Any:
        if self.unit != _ONE:
            raise UntraceableError(f"the function returns a quantity in {self.unit}")
        return self.value(machine)


def taken_apart(x: Any) -> Quantity | None:
    if isinstance(x, Quantity):
        return x
    if not isinstance(x, units.Quantity) or not isinstance(x.unit, units.UnitBase):
        return None
    if x.dtype.kind not in "iuf" or hasattr(type(x), "mask"):
        return None
    return Quantity((np.atleast_1d(np.asarray(x)),), (x.unit, not x.ndim))


def _made(machine: Machine, value: Any, unit: Any) -> Any:
    if unit is None:
        return value
    if not isinstance(unit, units.UnitBase):
        raise UntraceableError(f"a traced value in {unit} can't be compiled")
    if getattr(value, "ndim", 0):
        return Quantity((value,), (unit, False))
    return Quantity((machine.call(np.array, value, ndmin=1),), (unit, True))


def _split(machine: Machine, x: Any) -> tuple[Any, Any]:
    """An operand's plain value, and its unit or None."""
    if (whole := taken_apart(x)) is not None:
        return whole.value(machine), whole.unit
    if isinstance(x, list | tuple):
        if any(taken_apart(item) is not None for item in leaves(x)):
            raise UntraceableError("a list of quantities is used as an array")
        return machine.call(np.array, x), None
    unit = getattr(check_plain(x), "unit", None) if isinstance(x, np.ndarray) else None
    return (x, None) if unit is None else (np.asarray(x), unit)  # the column of a table


def _converted(machine: Machine, x: Any, unit: Any, equivalencies: Any = ()) -> Any:
    """The value of a quantity in another unit. If nothing is to be done, it is not a copy."""
    value, own = _split(machine, x)
    if own == unit:
        return value
    if not isinstance(unit, units.UnitBase):
        raise UntraceableError(f"a traced value in {unit} can't be compiled")
    equivalencies = equivalencies if equivalencies is None else list(equivalencies)
    return machine.call(machine.natively(own.get_converter, unit, equivalencies), value)


def _example(machine: Machine, x: Any, rng: np.random.Generator) -> Any:
    """A real value like `x`, with made-up numbers for those that aren't known."""
    if (whole := taken_apart(x)) is not None:
        return units.Quantity(_example(machine, whole.value(machine), rng), whole.unit, dtype=None)
    if type(x) in (list, tuple) and not is_stacked(x):
        return type(x)(_example(machine, item, rng) for item in x)
    given = Arguments(machine)
    x = given.ready(x)
    if given.calls_back or isinstance(x, StandIn):
        raise UntraceableError("this use of a quantity can't be compiled")
    if not isinstance(x, Tracer):
        return x
    x = check_plain(x).full if isinstance(x, Masked) else check_plain(x)
    if (value := known(x.node)) is None:
        value = np.sort(rng.uniform(1, 2, x.size)).reshape(x.shape) * (x.dtype.kind != "i")
    return np.array(value, real_dtype(x))[()]


def _asked(machine: Machine, function: Any, args: Any, kwargs: Any, seed: int = 0) -> Any:
    """What a call gives for made-up values."""
    rng = np.random.default_rng(seed)
    examples = _example(machine, tuple(args), rng)
    named = {name: _example(machine, x, rng) for name, x in kwargs.items()}
    try:
        return function(*examples, **named)
    except Exception as error:
        # astropy takes a plain 0, infinity or NaN to have any unit.
        depends = any(isinstance(x, Tracer) for x in leaves((*args, *kwargs.values())))
        if isinstance(error, units.UnitsError) and not depends:
            raise Raised(error) from None
        raise UntraceableError(f"astropy may raise {error!r}") from error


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
        return _made(machine, machine.call(np.transpose, whole.value(machine)), whole.unit)
    if name in ("si", "cgs"):
        return _to(machine, whole, _asked(machine, getattr, (whole, name), {}).unit)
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
        return value if function is len else _made(machine, value, x.unit)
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
    return _by_function(machine, function, args, kwargs)


def _is_operand(x: Any) -> bool:
    """Whether it leaves an operator to astropy."""
    kinds = (StandIn, Fraction, *arrays.PLAIN)
    return isinstance(x, kinds) or module_of(type(x)).startswith("astropy.units")


def _as_number(machine: Machine, x: Any) -> Any:
    if taken_apart(x) is None:
        return x
    if not x.unit.is_equivalent(_ONE):
        raise Raised(TypeError("only dimensionless quantities can be converted to Python scalars"))
    return _converted(machine, x, _ONE)


def _on_a_unit(machine: Machine, function: Any, unit: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`unit.to(other, value)`."""
    if function is not units.UnitBase.to or not is_traced(machine, args, kwargs):
        return NotImplemented
    given = dict(zip(("other", "value", "equivalencies"), args, strict=False)) | kwargs
    x = _made(machine, machine.call(operator.mul, check_plain(given.get("value", 1.0)), 1.0), unit)
    return _to_value(machine, x, given["other"], given.get("equivalencies", ()))


def _to_value(machine: Machine, x: Any, unit: Any = None, equivalencies: Any = ()) -> Any:
    unit = x.unit if unit is None else machine.natively(units.Unit, unit)
    return _converted(machine, x, unit, equivalencies)


def _to(machine: Machine, x: Any, unit: Any, equivalencies: Any = (), copy: bool = True) -> Any:
    value = _to_value(machine, x, unit, equivalencies)
    return _made(machine, _inexact(machine, value, copy), units.Unit(unit))


def _inexact(machine: Machine, value: Any, copy: Any) -> Any:
    value = machine.call(np.array, value, copy=copy or None)
    return value if value.dtype.kind == "f" else machine.call(np.array, value, float)


_OWN_METHODS: dict[str, Any] = {
    "to": _to,
    "to_value": _to_value,
    "copy": lambda machine, x: _made(machine, machine.call(np.copy, _split(machine, x)[0]), x.unit),
    "decompose": lambda machine, x, *args, **kwargs: _to(
        machine, x, _asked(machine, Method("decompose"), (x, *args), kwargs).unit
    ),
}


def _constructed(
    machine: Machine, value: Any, unit: Any = None, *, copy: Any = True, subok: bool = False
) -> Any:
    unit = _asked(machine, units.Quantity, (value, unit), {}).unit
    if any(taken_apart(x) is not None for x in leaves((value,))):
        value = _stripped(machine, value, lambda _: unit)
    else:
        value = _converted(machine, value, unit) if _split(machine, value)[1] else value
    return _made(machine, _inexact(machine, value, copy), unit)


def _by_ufunc(machine: Machine, function: Any, ufunc: np.ufunc, args: tuple[Any, ...]) -> Any:
    if len(args) != ufunc.nin or ufunc.nout > 1:
        return NotImplemented
    if any(isinstance(x, units.UnitBase) for x in args):
        return _with_a_unit(machine, function, *args)
    values = [_split(machine, float(x) if isinstance(x, Fraction) else x)[0] for x in args]
    try:
        converters, unit = _asked(machine, converters_and_unit, (ufunc, "__call__", *args), {})
    except Raised:
        if function is operator.eq or function is operator.ne:  # these give a single False or True
            raise UntraceableError("quantities of unlike units are compared") from None
        raise
    if ufunc in (np.power, np.float_power) and is_traced(machine, args[1:], {}):
        again = _asked(machine, converters_and_unit, (ufunc, "__call__", *args), {}, seed=1)[1]
        base = _split(machine, args[0])[1]
        if unit != again or not (base is None or base == _ONE or converters[0]):
            raise UntraceableError("the unit of a power depends on the parameters")
    values = [machine.call(f, x) if f else x for f, x in zip(converters, values, strict=True)]
    return _made(machine, machine.call(function, *values), unit)


def _with_a_unit(machine: Machine, function: Any, a: Any, b: Any) -> Any:
    """An operator with a bare unit on one side."""
    if function is operator.lshift and isinstance(b, units.UnitBase):
        return _constructed(machine, a, b, copy=False)
    if function not in (operator.mul, operator.truediv):
        return NotImplemented
    unit = _asked(machine, function, (a, b), {}).unit
    on_the_left = isinstance(a, units.UnitBase)
    value = _inexact(machine, _split(machine, b if on_the_left else a)[0], True)
    inverted = on_the_left and function is operator.truediv
    return _made(machine, machine.call(operator.truediv, 1.0, value) if inverted else value, unit)


def _changed(machine: Machine, function: Any, target: Any, *operands: Any) -> Any:
    """Assignment to part of a quantity, or an operator that works in place."""
    if (whole := taken_apart(target)) is None:
        raise UntraceableError(f"a {type(target).__name__} is changed in place")
    [array] = whole.parts
    if function is operator.setitem:
        index, value = operands
        _asked(machine, operator.setitem, (np.ones(1) * whole.unit, 0, _first(machine, value)), {})
        if taken_apart(value) is not None:
            value = _converted(machine, value, whole.unit)
        elif whole.unit.is_equivalent(_ONE):
            value = _converted(machine, _constructed(machine, value), whole.unit)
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
    value, unit = _split(machine, x)
    if unit is not None:
        return 1.0 * unit
    value = Arguments(machine).ready(value)
    if isinstance(value, Tracer):
        return value.full.sum() if isinstance(value, Masked) else value.sum()
    return float(np.any(np.isfinite(value) & (value != 0)))


def _put_in_plain(machine: Machine, function: Any, target: Any, *operands: Any) -> Any:
    """Only a pure number, since NumPy converts some others and drops the units of the rest."""
    *index, x = operands
    if x.unit != _ONE:
        raise UntraceableError(f"a quantity in {x.unit} is put in a plain array")
    return machine.call(function, target, *index, _split(machine, x)[0])


def _stripped(machine: Machine, x: Any, unit_for: Any) -> Any:
    """An argument, with each quantity's value in the unit that is chosen for its own."""
    if taken_apart(x) is not None:
        return _converted(machine, x, unit_for(x.unit))
    if type(x) in (list, tuple) and any(taken_apart(y) is not None for y in leaves(x)):
        return machine.heap.born(type(x)(_stripped(machine, y, unit_for) for y in x))
    return x


def _by_function(machine: Machine, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Quantities of one dimension are given one unit, and the function is given their values.

    That is right for any function that respects dimensions. Made-up values show whether it does.
    """
    plain = getattr(np.ndarray, function.name) if isinstance(function, Method) else function
    if "out" in kwargs or any(plain is f for f in _CHANGERS) or not rule_for(plain):
        return NotImplemented
    found = [x for x in leaves((*args, *kwargs.values())) if taken_apart(x) is not None]
    if not found:
        return NotImplemented
    candidates = [_ONE, *(x.unit for x in found)]

    def common(unit: Any) -> Any:
        return next(other for other in candidates if unit.is_equivalent(other, None))

    def by_values(unit_for: Any) -> Any:
        named = {name: _stripped(machine, x, unit_for) for name, x in kwargs.items()}
        return machine.call(plain, *(_stripped(machine, x, unit_for) for x in args), **named)

    if module_of(function).startswith(_DROP_UNITS):
        return by_values(lambda unit: unit)
    rng = np.random.default_rng(0)
    examples = _example(machine, (tuple(args), tuple(kwargs.values())), rng)
    model = _asked(machine, function, args, kwargs)
    for unit_for in (common, lambda unit: unit):
        with_units, bare = (
            _tried(function, _in_units(examples, unit_for, keep), kwargs) for keep in (True, False)
        )
        if _agree(model, with_units, bare):
            return _dressed(machine, by_values(unit_for), with_units, model)
    raise UntraceableError(f"{plain.__name__} can't be compiled for these units")


def _in_units(x: Any, unit_for: Any, keep: bool) -> Any:
    if isinstance(x, units.Quantity):
        return x.to(unit_for(x.unit)) if keep else x.to_value(unit_for(x.unit))
    return type(x)(_in_units(y, unit_for, keep) for y in x) if type(x) in (list, tuple) else x


def _tried(function: Any, examples: Any, names: Any) -> Any:
    try:
        return function(*examples[0], **dict(zip(names, examples[1], strict=True)))
    except Exception as error:
        raise UntraceableError(f"this can't be compiled for quantities ({error})") from error


def _agree(model: Any, with_units: Any, bare: Any) -> bool:
    """Whether the bare result is the model's value, in the unit that `with_units` has."""
    if isinstance(model, list | tuple):
        return all(map(_agree, model, with_units, bare))
    if isinstance(model, units.Quantity):
        if not model.unit.is_equivalent(with_units.unit, None):
            return False
        model = model.to_value(with_units.unit)
    if model is None or np.asarray(model).dtype.kind not in "biuf":
        return False
    size = np.max(abs(np.nan_to_num(np.asarray(model, float), posinf=0, neginf=0)), initial=0)
    return np.allclose(model, bare, 1e-6, 1e-9 * size, equal_nan=True)


def _dressed(machine: Machine, value: Any, with_units: Any, model: Any) -> Any:
    if isinstance(model, list | tuple):
        items = [_dressed(machine, *parts) for parts in zip(value, with_units, model, strict=True)]
        return tuple_like(model, items) if isinstance(model, tuple) else machine.heap.born(items)
    if not isinstance(model, units.Quantity):
        return value
    value = _converted(machine, _made(machine, value, with_units.unit), model.unit)
    return _made(machine, value, model.unit)
