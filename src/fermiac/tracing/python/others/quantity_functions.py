"""NumPy's and SciPy's functions of quantities, other than ufuncs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from astropy import units

from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.others import Method
from fermiac.tracing.python.others.arrays import leaves
from fermiac.tracing.python.others.units import (
    ONE,
    asked,
    converted,
    example,
    made,
    taken_apart,
)
from fermiac.tracing.python.values import tuple_like
from fermiac.tracing.rules import rule_for
from fermiac.tracing.tracer import UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_CHANGERS = (np.put, np.putmask, np.place, np.copyto, np.put_along_axis, np.fill_diagonal)
_DROP_UNITS = ("scipy.stats", "scipy.interpolate")  # they begin with `np.asarray`


def stripped(machine: Machine, x: Any, unit_for: Any) -> Any:
    """An argument, with each quantity's value in the unit that is chosen for its own."""
    if taken_apart(x) is not None:
        return converted(machine, x, unit_for(x.unit))
    if type(x) in (list, tuple) and any(taken_apart(y) is not None for y in leaves(x)):
        return machine.heap.born(type(x)(stripped(machine, y, unit_for) for y in x))
    return x


def by_function(machine: Machine, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Quantities of one dimension are given one unit, and the function is given their values.

    That is right for any function that respects dimensions. Made-up values show whether it does.
    """
    plain = getattr(np.ndarray, function.name) if isinstance(function, Method) else function
    if "out" in kwargs or any(plain is f for f in _CHANGERS) or not rule_for(plain):
        return NotImplemented
    found = [x for x in leaves((*args, *kwargs.values())) if taken_apart(x) is not None]
    if not found:
        return NotImplemented
    candidates = [ONE, *(x.unit for x in found)]

    def common(unit: Any) -> Any:
        return next(other for other in candidates if unit.is_equivalent(other, None))

    def by_values(unit_for: Any) -> Any:
        named = {name: stripped(machine, x, unit_for) for name, x in kwargs.items()}
        return machine.call(plain, *(stripped(machine, x, unit_for) for x in args), **named)

    if module_of(function).startswith(_DROP_UNITS):
        return by_values(lambda unit: unit)
    rng = np.random.default_rng(0)
    examples = example(machine, (tuple(args), tuple(kwargs.values())), rng)
    model = asked(machine, function, args, kwargs)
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
    value = converted(machine, made(machine, value, with_units.unit), model.unit)
    return made(machine, value, model.unit)
