"""Values that are not plain arrays: quantities, masked arrays, arrays of random length and sets.

Each family has a module, which is loaded when one of its values is first met. It carries out the
calls that it knows on the plain arrays inside, so the rest of the interpreter sees only those.
"""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self

from fermiac.tracing.tracer import UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.iteration import Source
    from fermiac.tracing.python.machine import Machine

_FAMILIES = {
    ("astropy", "Quantity"): "quantities",
    ("astropy", "UnitBase"): "quantities",
    ("astropy", "FunctionUnitBase"): "quantities",
    ("numpy", "MaskedArray"): "masked",
    ("builtins", "set"): "sets",
}


class StandIn:
    """Plain arrays, and a detail that is settled while tracing. Only the arrays ever change."""

    __slots__ = ("detail", "parts")
    real: type
    """The class that it stands for."""
    family: str

    def __init__(self, parts: tuple[Any, ...], detail: Any) -> None:
        self.parts, self.detail = parts, detail

    def holding(self, parts: tuple[Any, ...]) -> Self:
        return type(self)(parts, self.detail)

    def as_result(self, machine: Machine) -> Any:
        """The plain value that the function is taken to return."""
        self._refuse()

    def source(self, machine: Machine, x: Any) -> Source:
        """What a loop over it reads. `x` is itself, or the real array that it was taken from."""
        from fermiac.tracing.python.iteration import Source, source_of

        machine.call(len, x)
        extent = source_of(machine, self.parts[0]).extent
        return Source(extent, functools.partial(machine.call, operator.getitem, x))

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UntraceableError(f"this use of a traced {self.real.__name__} can't be compiled")

    __array__ = __bool__ = __float__ = __index__ = __len__ = __iter__ = _refuse
    __eq__ = __lt__ = __gt__ = __hash__ = __copy__ = __deepcopy__ = _refuse


@dataclass(frozen=True)
class Method:
    """The method of this name of a call's first argument."""

    name: str

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, self.name)(*args, **kwargs)


def _family_of(cls: type) -> Any:
    """The module that knows the instances of a class, or None."""
    if issubclass(cls, StandIn):
        return importlib.import_module(f"{__name__}.{cls.family}")
    for base in cls.__mro__:
        if name := _FAMILIES.get((str(base.__module__).partition(".")[0], base.__name__)):
            return importlib.import_module(f"{__name__}.{name}")
    return None


family_of: Callable[[type], Any] = functools.lru_cache(maxsize=1024)(_family_of)


def family_in_call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    family = family_of(function) if isinstance(function, type) else None
    for x in (*args, *kwargs.values()) if kwargs else args:
        family = family or family_of(type(x))
    return family


def taken_apart(x: Any) -> StandIn | None:
    """The stand-in that shares its entries with an array of one of the families."""
    family = family_of(type(x))
    return x if isinstance(x, StandIn) else family and family.taken_apart(x)


def call_by(
    family: Any, machine: Machine, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """The result of a call that a family knows, and otherwise NotImplemented."""
    if args and isinstance(args[0], StandIn):
        if function is type:
            return args[0].real
        if function is hasattr and hasattr(args[0].real, args[1]):
            return True
        if function is isinstance:
            return _is_instance(args[0].real, args[1])
    return family.call(machine, function, args, kwargs)


def _is_instance(real: type, kinds: Any) -> bool:
    narrower = any(
        isinstance(kind, type) and issubclass(kind, real)
        for kind in (kinds if isinstance(kinds, tuple) else (kinds,))
    )
    if narrower and not issubclass(real, kinds):
        raise UntraceableError(f"which kind of {real.__name__} this is isn't known")
    return issubclass(real, kinds)
