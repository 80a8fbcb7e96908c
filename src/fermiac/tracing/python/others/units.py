"""What stands for one of astropy's quantities, and how astropy is asked about its unit."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy import units

from fermiac.graph.nodes import known
from fermiac.tracing.kinds import real_dtype
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.others import StandIn
from fermiac.tracing.python.others.arrays import check_plain, leaves
from fermiac.tracing.python.stacked import is_stacked
from fermiac.tracing.python.values import Raised
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

ONE = units.dimensionless_unscaled
UNITS = (units.UnitBase, units.FunctionUnitBase)


class Quantity(StandIn):
    """A single number is held as an array of one, since `+=` changes it in place."""

    __slots__ = ()
    real, family = units.Quantity, "quantities"

    @property
    def unit(self) -> Any:
        return self.detail[0]

    def value(self, machine: Machine) -> Any:
        [array] = self.parts
        return machine.call(operator.getitem, array, 0) if self.detail[1] else array

    def as_result(self, machine: Machine) -> Any:
        if self.unit != ONE:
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


def made(machine: Machine, value: Any, unit: Any) -> Any:
    if unit is None:
        return value
    if not isinstance(unit, UNITS):
        raise UntraceableError(f"a traced value in {unit} can't be compiled")
    if getattr(value, "ndim", 0):
        return Quantity((value,), (unit, False))
    return Quantity((machine.call(np.array, value, ndmin=1),), (unit, True))


def split(machine: Machine, x: Any) -> tuple[Any, Any]:
    """An operand's plain value, and its unit or None."""
    if (whole := taken_apart(x)) is not None:
        return whole.value(machine), whole.unit
    if isinstance(x, list | tuple):
        if any(taken_apart(item) is not None for item in leaves(x)):
            raise UntraceableError("a list of quantities is used as an array")
        return machine.call(np.array, x), None
    unit = getattr(check_plain(x), "unit", None) if isinstance(x, np.ndarray) else None
    return (x, None) if unit is None else (np.asarray(x), unit)  # the column of a table


def converted(machine: Machine, x: Any, unit: Any, equivalencies: Any = ()) -> Any:
    """The value of a quantity in another unit. If nothing is to be done, it is not a copy."""
    value, own = split(machine, x)
    if own == unit:
        return value
    if isinstance(own, units.FunctionUnitBase):  # such as AB magnitudes
        if not isinstance(unit, units.UnitBase) or not own.physical_unit.is_equivalent(
            unit, equivalencies
        ):
            raise UntraceableError(f"a conversion from {own} to {unit} can't be compiled")
        value, own = machine.call(own.to_physical, value), own.physical_unit
    equivalencies = equivalencies if equivalencies is None else list(equivalencies)
    return machine.call(machine.natively(own.get_converter, unit, equivalencies), value)


def example(machine: Machine, x: Any, rng: np.random.Generator) -> Any:
    """A real value like `x`, with made-up numbers for those that aren't known."""
    if (whole := taken_apart(x)) is not None:
        if not isinstance(whole.unit, units.UnitBase):
            raise UntraceableError(f"arithmetic in {whole.unit} can't be compiled")
        return units.Quantity(example(machine, whole.value(machine), rng), whole.unit, dtype=None)
    if type(x) in (list, tuple) and not is_stacked(x):
        return type(x)(example(machine, item, rng) for item in x)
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


def asked(machine: Machine, function: Any, args: Any, kwargs: Any, seed: int = 0) -> Any:
    """What a call gives for made-up values."""
    rng = np.random.default_rng(seed)
    examples = example(machine, tuple(args), rng)
    named = {name: example(machine, x, rng) for name, x in kwargs.items()}
    try:
        return function(*examples, **named)
    except Exception as error:
        # astropy takes a plain 0, infinity or NaN to have any unit.
        depends = any(isinstance(x, Tracer) for x in leaves((*args, *kwargs.values())))
        if isinstance(error, units.UnitsError) and not depends:
            raise Raised(error) from None
        raise UntraceableError(f"astropy may raise {error!r}") from error
