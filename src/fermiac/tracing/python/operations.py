"""The instructions that work on values alone. Each takes its operands in the stack's order."""

from __future__ import annotations

import builtins
import contextlib
import operator
from types import CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from fermiac.tracing.python import containers, objects, prelude
from fermiac.tracing.python.bytecode import NULL
from fermiac.tracing.python.files import TextFile
from fermiac.tracing.python.heap import snapshot
from fermiac.tracing.python.iteration import Cursor, listed, source_of
from fermiac.tracing.python.objects import attribute
from fermiac.tracing.python.operators import truth
from fermiac.tracing.python.origins import class_attribute, is_open
from fermiac.tracing.python.totals import add_term
from fermiac.tracing.python.values import UNBOUND, Raised
from fermiac.tracing.tracer import UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

__all__ = ["attribute", "truth"]

_CONTENTS = "cell_contents"


def unsupported(machine: Machine, name: str) -> None:
    raise UntraceableError(f"this kind of statement can't be compiled ({name})")


def load_global(machine: Machine, function: FunctionType, name: str) -> Any:
    machine.heap.read(shadow := machine.heap.shadow(function.__globals__), name)
    for names in (shadow, function.__globals__, function.__builtins__):  # type: ignore[attr-defined, unused-ignore]
        if name in names:
            return names[name]
    raise Raised(NameError(f"name {name!r} is not defined"))


def store_global(machine: Machine, value: Any, name: str) -> None:
    globals = machine.frames[-1].function.__globals__
    shadow = machine.heap.shadow(globals)
    machine.heap.write(shadow, name, same=shadow.get(name, globals.get(name, UNBOUND)) is value)
    shadow[name] = value


def make_cell(machine: Machine, value: Any) -> Any:
    return machine.heap.born(CellType() if value is UNBOUND else CellType(value))


def load_cell(machine: Machine, cell: CellType, name: str) -> Any:
    machine.heap.read(cell, _CONTENTS)
    try:
        return cell.cell_contents
    except ValueError:
        raise Raised(NameError(f"{name} has no value")) from None


def store_cell(machine: Machine, value: Any, cell: CellType) -> None:
    machine.heap.write(cell, _CONTENTS, same=snapshot(cell).get(_CONTENTS, UNBOUND) is value)
    cell.cell_contents = value


def store_item(machine: Machine, value: Any, container: Any, index: Any) -> None:
    machine.call(operator.setitem, container, index, value)


def store_attribute(machine: Machine, value: Any, obj: Any, name: str) -> None:
    objects.store_attribute(machine, obj, name, value)


def super_attribute(machine: Machine, make: Any, cls: type, obj: Any, name: str) -> Any:
    return attribute(machine, machine.call(make, cls, obj), name)


def build(machine: Machine, *items: Any) -> Any:
    *parts, kind = items
    if kind is tuple:
        return tuple(parts)
    if kind is set:
        return machine.call(set, tuple(parts))
    if kind is str:
        return "".join(parts)
    return machine.natively(
        kind, zip(parts[::2], parts[1::2], strict=True) if kind is dict else parts
    )


def build_with_keys(machine: Machine, *items: Any) -> Any:
    return machine.heap.born(dict(zip(items[-1], items[:-1], strict=True)))


def extend(machine: Machine, *operands: Any) -> None:
    *values, container, method = operands
    machine.call(getattr(type(container), method), container, *values)


def emit(machine: Machine, value: Any, sink: Any) -> None:
    """`yield`. The generator runs on before the item is used, so it must not change the item."""
    if isinstance(sink, dict):
        add_term(machine, sink, value)
        return
    function = machine.frames[-1].function
    if function.__name__ != "<genexpr>" and machine.is_users(function):
        machine.memory.freeze(value)
        if isinstance(value, list | dict):
            machine.heap.frozen[id(value)] = value
    machine.call(list.append, sink, value)


def emit_all(machine: Machine, values: Any, sink: Any) -> None:
    if isinstance(sink, dict):
        emit(machine, machine.call(sum, values), sink)
    else:
        containers.extend_list(machine, sink, values)


def cursor(machine: Machine, x: Any) -> Cursor:
    return x if isinstance(x, Cursor) else Cursor(source_of(machine, x), 0)


def unpack(machine: Machine, x: Any, before: int, after: int | None) -> tuple[Any, ...]:
    """`after` counts the names that follow a starred one, if there is one."""
    items = x if type(x) is tuple else machine.lists.plain(listed(machine, x))
    if len(items) < before + (after or 0) or (after is None and len(items) > before):
        raise Raised(ValueError(f"{len(items)} values are unpacked into {before} names"))
    if after is None:
        return tuple(items)
    middle = machine.heap.born(list(items[before : len(items) - after]))
    return (*items[:before], middle, *items[len(items) - after :])


def format_value(machine: Machine, value: Any, spec: str, conversion: int) -> Any:
    if conversion:
        value = machine.call((str, repr, ascii)[conversion - 1], value)
    return machine.call(format, value, spec)


def call_here(machine: Machine, locals: dict[str, Any], values: list[Any], kwargs: Any) -> Any:
    """Call `values[0]`, which may be one of the builtins that look at the calling frame."""
    (function, *args), caller = values, machine.frames[-1].function
    code = caller.__code__

    def visible() -> dict[str, Any]:
        names = {name: x for name, x in locals.items() if name.isidentifier() and x is not UNBOUND}
        for name in {*code.co_cellvars, *code.co_freevars} & names.keys():
            with contextlib.suppress(Raised):
                names[name] = load_cell(machine, names.pop(name), name)
        return machine.heap.born(names)  # type: ignore[no-any-return]

    if function is eval and len(args) == 1:
        args += [caller.__globals__, visible()]
    elif not args:
        if function is super:
            args = [visible()["__class__"], visible()[code.co_varnames[0]]]
        elif function is builtins.locals or function is vars:
            return visible()
        elif function is globals:
            return machine.heap.born(caller.__globals__ | machine.heap.shadow(caller.__globals__))
    return machine.call(function, *args, **kwargs)


def call_spread(machine: Machine, first: Any, second: Any, args: Any, kwargs: Any) -> Any:
    named = {} if kwargs is NULL else containers.as_dict(machine, kwargs)
    return machine.call(second if first is NULL else first, *machine.call(tuple, args), **named)


def make_function(machine: Machine, *operands: Any) -> Any:
    *values, function, parts = operands
    if isinstance(function, CodeType):
        empty = tuple(CellType() for _ in function.co_freevars)
        function = FunctionType(function, machine.frames[-1].function.__globals__, closure=empty)
    for part, value in zip(parts, values, strict=True):
        if part == "__closure__":
            old = function
            function = FunctionType(old.__code__, old.__globals__, None, old.__defaults__, value)
            function.__kwdefaults__ = old.__kwdefaults__
        elif part:
            setattr(function, part, value)
    return machine.heap.born(function)


def import_name(machine: Machine, level: int, names: Any, name: str) -> Any:
    return machine.natively(
        __import__, name, machine.frames[-1].function.__globals__, None, names, level
    )


def exception(machine: Machine, x: Any) -> BaseException:
    x = machine.call(x) if isinstance(x, type) else x
    return x if isinstance(x, BaseException) else RuntimeError("there is no exception to raise")


def context_method(machine: Machine, manager: Any, name: str) -> Any:
    """A `with` block may be left on several paths, so its manager has to be interpreted."""
    if isinstance(manager, TextFile):
        manager = contextlib.nullcontext(manager)
    method = class_attribute(type(manager), name)
    if not (is_open(method) or isinstance(manager, contextlib.nullcontext | contextlib.suppress)):
        raise UntraceableError(f"`with` a {type(manager).__name__} can't be compiled")
    if not isinstance(manager, prelude.Setting | contextlib.nullcontext):
        machine.frames[-1].may_suppress = True
    return MethodType(method, manager)


def leave(machine: Machine, exit: Any, error: BaseException) -> Any:
    return machine.call(exit, type(error), error, None)
