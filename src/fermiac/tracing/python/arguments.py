"""Arguments on their way into interpreted code, and out to code that Python runs."""

from __future__ import annotations

import functools
import inspect
from collections import deque
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.python import effects
from fermiac.tracing.python.heap import check_shape, instance_dict
from fermiac.tracing.python.iteration import Range, Stream, listed
from fermiac.tracing.python.numbers import exact
from fermiac.tracing.python.origins import is_open
from fermiac.tracing.python.others import StandIn, family_of
from fermiac.tracing.python.stacked import is_stacked
from fermiac.tracing.python.tables import as_traced, check_unassigned, has_traced_entries, is_table
from fermiac.tracing.python.values import ATOMS, Raised, Undecided, tuple_like, undecided
from fermiac.tracing.tracer import Tracer

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_DICT_VALUES: Any = type({}.values())


def bound(
    machine: Machine, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The locals with which a call starts."""
    code = function.__code__
    count, names = code.co_argcount, code.co_varnames
    named, extras = (
        names[: count + code.co_kwonlyargcount],
        iter(names[count + code.co_kwonlyargcount :]),
    )
    locals = dict(zip(names[:count], args, strict=False))
    others = {}
    for name, value in kwargs.items():
        if name in named[code.co_posonlyargcount :] and name not in locals:
            locals[name] = value
        else:
            others[name] = value
    defaults = zip(names[:count][::-1], (function.__defaults__ or ())[::-1], strict=False)
    locals = dict(defaults) | (function.__kwdefaults__ or {}) | locals
    fits = len(locals) == len(named)
    if code.co_flags & inspect.CO_VARARGS:
        locals[next(extras)] = args[count:]
    else:
        fits &= len(args) <= count
    if code.co_flags & inspect.CO_VARKEYWORDS:
        locals[next(extras)] = machine.heap.born(others)
    else:
        fits &= not others
    if not fits:
        raise Raised(TypeError(f"{function.__qualname__}() is given the wrong arguments"))
    return locals | dict(zip(code.co_freevars, function.__closure__ or (), strict=True))


class Arguments:
    """Makes values fit for a rule or a library, and finds out whether any is traced."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.traced, self.calls_back = machine, False, False
        self.family: Any = None
        """Of a stand-in that is among them, perhaps in a list."""

    def ready(self, x: Any, read: bool = True) -> Any:
        """With `read` false, only an array's shape and type matter."""
        machine, kind = self.machine, type(x)
        if kind in ATOMS:
            return x
        if has_traced_entries(x):
            x = as_traced(x)
        if isinstance(x, Tracer | np.ndarray):
            if read:
                machine.memory.read(x)
            x = exact(machine.memory.current(x))
            self.traced |= isinstance(x, Tracer)
            return x
        if isinstance(x, Stream | Range | deque) or kind is _DICT_VALUES:
            x = listed(machine, x)
        if isinstance(x, list | tuple | dict):
            return self._container(x)
        if kind is slice:
            return slice(*map(self.ready, (x.start, x.stop, x.step)))
        if isinstance(x, Undecided):
            raise undecided()
        if is_open(x.__func__ if kind is MethodType else x) or isinstance(x, functools.partial):
            return self._callback(x)
        if isinstance(x, StandIn):
            self.family = family_of(kind)
        if kind is set:
            check_shape(x)
        if is_table(x):
            check_unassigned(machine, x)
        if effects.is_generator(x):
            effects.check_generator(machine.heap, x)
        self.traced |= self.holds_traced(x)
        return x

    def _container(self, x: Any) -> Any:
        check_shape(x)
        if not isinstance(x, tuple):
            self.machine.heap.read(x)
        if is_stacked(x):
            self.traced = True
            array = self.machine.lists.array(x)
            return (
                self._container(self.machine.lists.plain(x)) if array is None else self.ready(array)
            )
        items = list(x.values() if isinstance(x, dict) else x)
        if ATOMS.issuperset(map(type, items)):
            return x
        ready = [self.ready(item) for item in items]
        if all(a is b for a, b in zip(items, ready, strict=True)):
            return x
        if isinstance(x, dict):
            return dict(zip(x, ready, strict=True))
        return tuple_like(x, ready) if isinstance(x, tuple) else ready

    def _callback(self, function: Any) -> Any:
        """The user's code is interpreted even when a library calls it."""

        @functools.wraps(function)
        def callback(*args: Any, **kwargs: Any) -> Any:
            return Arguments(self.machine).ready(self.machine.call(function, *args, **kwargs))

        self.machine.callbacks[callback], self.calls_back = function, True
        return callback

    def holds_traced(self, x: Any, depth: int = 3) -> bool:
        """Whether it is traced, or is an object that this call has put traced values in."""
        if type(x) in ATOMS or isinstance(x, type):
            return False
        if isinstance(x, np.ndarray):
            x = self.machine.memory.current(x)
        if type(x).__module__.startswith("fermiac."):
            return True
        heap = self.machine.heap
        fields = x if isinstance(x, dict | list | tuple) else instance_dict(x)
        if not (depth and fields):
            return False
        if not (isinstance(x, tuple) or heap.birth(fields) or id(fields) in heap.touched):
            return False
        items = fields.values() if isinstance(fields, dict) else fields
        return any(self.holds_traced(item, depth - 1) for item in items)
