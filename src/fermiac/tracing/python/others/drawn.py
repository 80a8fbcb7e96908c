"""Draws of a traced size, such as `rng.exponential(size=rng.poisson(20))`, and work on them.

Work entry by entry is put off until a reduction or a loop reads the result. For anything else the
entries are stored, in an array of limited length.
"""

from __future__ import annotations

import functools
import inspect
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.nodes import UINT, Node, cast, const, placeholder
from fermiac.tracing.kinds import as_python, relabelled
from fermiac.tracing.numpy.masked import same_value
from fermiac.tracing.python import float_errors
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.iteration import Source, source_of
from fermiac.tracing.python.numbers import exact, is_number
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.python.others import Method, StandIn, prelude
from fermiac.tracing.python.others.arrays import IN_PLACE, other_attribute
from fermiac.tracing.python.others.columns import (
    Column,
    Entries,
    Reader,
    applied,
    made_up,
    reporting_to,
    same,
)
from fermiac.tracing.python.prelude import one_of
from fermiac.tracing.python.promotion import ufunc_of
from fermiac.tracing.python.values import Undecided, undecided
from fermiac.tracing.random import Generator
from fermiac.tracing.random.entries import Entry
from fermiac.tracing.rules import rule_for
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    may_raise,
    node_of,
    raise_hook,
    raise_if_any,
)

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_METHODS = {
    name for name in dir(np.ndarray) if name[0] != "_" and callable(getattr(np.ndarray, name))
}
_ENTRYWISE = {"clip": np.clip, "round": np.round, "where": np.where}
_FOLDS: dict[str, Any] = {
    "sum": np.add, "prod": np.multiply, "any": np.logical_or, "all": np.logical_and,
    "max": np.maximum, "amax": np.maximum, "min": np.minimum, "amin": np.minimum,
}  # fmt: skip
_RUNNING = {"cumsum": np.add, "cumprod": np.multiply}
_BUILTINS = (sum, max, min, any, all, len)
_NOT_A_VECTOR = "this draw can't be compiled for a size that isn't fixed"


class Drawn(StandIn):
    """Its detail is a dict, so that each path sees its own changes to the "entries"."""

    __slots__ = ()
    real = np.ndarray

    def now(self) -> Any:
        """`Entries`, or an ordinary selection once they have been stored."""
        if isinstance(entries := self.detail["entries"], Undecided):
            raise undecided()
        return entries

    def source(self, machine: Machine, x: Any) -> Source:
        if not isinstance(entries := self.now(), Entries):
            return source_of(machine, entries)
        machine.heap.frozen[id(self.detail)] = self.detail  # the loop would miss a change
        length = entries.length()
        return Source(lambda: (length, math.inf), entries.item)


def taken_apart(x: Drawn) -> Drawn:
    return x


def _made(entries: Entries) -> Drawn:
    return Drawn((), entries.machine.heap.born({"entries": entries}))


def _replace(machine: Machine, x: Drawn, entries: Any) -> None:
    machine.heap.write(x.detail)
    x.detail["entries"] = entries


def _stored(machine: Machine, x: Any) -> Any:
    if type(x) in (list, tuple) and any(isinstance(item, Drawn) for item in x):
        return type(x)(_stored(machine, item) for item in x)
    if not isinstance(x, Drawn):
        return x
    if not isinstance(entries := x.now(), Entries):
        return entries
    selection = entries.in_memory()
    if machine.heap.exclusive(x.detail) and id(x.detail) not in machine.heap.frozen:
        _replace(machine, x, selection)
    else:  # a change to either would miss the other
        machine.memory.freeze(selection)
        machine.heap.frozen[id(x.detail)] = x.detail
    return selection


def _aligned(operands: Any) -> tuple[Entries, list[Any]] | None:
    """If all are single numbers, or entries in the same places: some such, and each as a source."""
    now = [x.now() if isinstance(x, Drawn) else x for x in operands]
    found = [x for x in now if isinstance(x, Entries)]
    if not (found and all(isinstance(x, Entries) or is_number(x) for x in now)):
        return None
    first = found[0]
    if not all(same(x.kept, first.kept) for x in found):
        return None
    for x in found:
        _check_size(x.size, first.size)
    return first, [x.column if isinstance(x, Entries) else x for x in now]


def _check_size(a: Array, b: Array) -> None:
    if not same_value(a.node, b.node):
        raise_if_any(a != b, InexactError("arrays of two random lengths are combined"))


def draw(machine: Machine, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A call of a generator's method or of `rvs`, or NotImplemented if its size is fixed."""
    if isinstance(rng := getattr(function, "__self__", None), Generator):
        kwargs, args = dict(inspect.signature(function).bind(*args, **kwargs).arguments), ()
    size = (kwargs := dict(kwargs)).pop("size", None)
    size = exact(size[0] if type(size) is tuple and len(size) == 1 else size)
    values = [*args, *kwargs.values()]
    varied = any(isinstance(x, Drawn) for x in values)
    if not (varied or (isinstance(size, Tracer) and machine.varies(size.node))):
        return NotImplemented
    sources = [Arguments(machine).ready(x) for x in values]
    if varied:
        lined_up = _aligned([x if isinstance(x, Drawn) else 0 for x in values])
        if lined_up is None or lined_up[0].kept is not None:
            raise UntraceableError(_NOT_A_VECTOR)
        _check_size(Tracer(node_of(lined_up[0].size if size is None else size)), lined_up[0].size)
        size = lined_up[0].size
        sources = [x.now().column if isinstance(x, Drawn) else x for x in sources]
    if size.ndim or size.dtype.kind != "i" or "dtype" in kwargs or not kwargs.get("replace", True):
        raise UntraceableError(_NOT_A_VECTOR)
    for x in values:
        machine.memory.freeze(x)  # it is read again for each use of the draw

    def one(entry: Entry, *given: Any) -> Any:
        named = dict(zip(kwargs, given[len(args) :], strict=True))
        if isinstance(rng, Generator):
            return getattr(entry, function.__name__)(**named)
        return rule_for(function)(*given[: len(args)], **named | {"random_state": entry})  # type: ignore[misc]

    raise_if_any(size < 0, ValueError("negative dimensions are not allowed"))
    owner = rng if isinstance(rng, Generator) else kwargs["random_state"]
    checks_empty = function.__name__ not in ("integers", "choice")
    column = _column_of_draws(machine, owner, as_python(size), one, sources, checks_empty)
    return _made(Entries(machine, as_python(size), column))


def _column_of_draws(
    machine: Machine, rng: Generator, size: Array, one: Any, sources: Any, checks_empty: bool
) -> Column:
    """Check the parameters, find where each stage starts, and move the generator past them all."""
    increment, varied = rng.increment.node, any(isinstance(x, Column) for x in sources)

    def report(condition: Node, error: Exception) -> None:
        assert hook is not None
        hook(condition if checks_empty else condition & (size.node > 0), error)

    hook = raise_hook.get()
    unknown = placeholder((1,), UINT)
    rehearsal = Entry(increment, size.node, const(0), lambda _: Tracer(unknown), varied)
    with reporting_to(None if varied else report):
        example = one(rehearsal, *made_up(sources))
    if example.ndim:
        raise UntraceableError(_NOT_A_VECTOR)
    stages = rehearsal.stages
    moving = [k for k, words in enumerate(stages) if words is None]

    def column(starts: list[Node], checked: bool) -> Column:
        def step(i: Array, cells: Any, *values: Any) -> Any:
            def cursor(k: int) -> Array:
                return cells[moving.index(k)] if k in moving else Tracer(starts[k])[None]

            with reporting_to(hook if checked else None):
                return one(Entry(increment, size.node, node_of(i), cursor, varied), *values)

        return Column(step, tuple(sources), example.dtype, tuple(starts[k] for k in moving))

    def run_through(draws: Column) -> list[Array]:
        reader = Reader(machine.path, draws)
        machine.call(prelude.repeated, size, lambda i, _: reader.read(i) and None, None)
        return reader.cells[draws]

    starts = [rng.counter.node] * (len(stages) + 1)
    for k, words in enumerate(stages):
        if words is None:
            starts[k + 1] = run_through(column(list(starts), False))[moving.index(k)][0].node
        else:
            starts[k + 1] = starts[k] + cast(words, UINT) * increment
    rng.counter = Tracer(starts[-1])
    if varied:
        run_through(column(starts, True))
    return column(starts, False)


def attribute(machine: Machine, x: Drawn, name: str) -> Any:
    if not isinstance(entries := x.now(), Entries):
        return machine.call(getattr, entries, name)
    if name in ("size", "shape"):
        return entries.length() if name == "size" else (entries.length(),)
    if name in ("ndim", "dtype"):
        return 1 if name == "ndim" else entries.column.dtype
    return other_attribute(x, name, _METHODS)


def call(machine: Machine, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    module, name = module_of(function), getattr(function, "__name__", "")
    is_draw = isinstance(getattr(function, "__self__", None), Generator) or name == "rvs"
    if is_draw and name not in ("choice", "permutation", "shuffle"):
        return NotImplemented  # `draw` is asked in its turn
    if isinstance(function, Method):
        name = function.name
    elif not (is_draw or module.startswith(("numpy", "scipy", "math")) or ufunc_of(function)):
        known = (*_BUILTINS, list, sorted, operator.getitem, operator.setitem, operator.contains)
        if not any(function is f for f in known):
            return NotImplemented
        if function in known[-3:] and not isinstance(args[0], Drawn | Tracer | np.ndarray):
            return NotImplemented
    result = NotImplemented
    if machine.settings == float_errors.DEFAULTS and not module.startswith("numpy.ma"):
        result = _entry_by_entry(machine, function, name, args, kwargs)
    if result is not NotImplemented:
        return result
    stored = [_stored(machine, x) for x in (*args, *kwargs.values())]
    if all(map(operator.is_, stored, (*args, *kwargs.values()))):
        return NotImplemented
    function = getattr(np.ndarray, name) if isinstance(function, Method) else function
    named = dict(zip(kwargs, stored[len(args) :], strict=True))
    return machine.call(function, *stored[: len(args)], **named)


def _entry_by_entry(machine: Machine, function: Any, name: str, args: Any, kwargs: Any) -> Any:
    ufunc, first = ufunc_of(function), args[0] if args else None
    x = first.now() if isinstance(first, Drawn) else None
    of_numpy = isinstance(function, Method) or function is getattr(np, name, None)
    if (
        isinstance(x, Entries)
        and len(args) == 1
        and not ufunc
        and (of_numpy or function in _BUILTINS)
    ):
        return _of_one(x, name, not of_numpy, **kwargs)
    if kwargs:
        return NotImplemented
    if function is operator.getitem and isinstance(x, Entries) and is_number(args[1]):
        return _item(x, exact(args[1]))
    if of_numpy and name == "astype" and isinstance(x, Entries) and len(args) == 2:
        return _made(
            x.holding(applied(machine, functools.partial(np.array, dtype=args[1]), x.column))
        )
    if (lined_up := _aligned(args)) is None:
        return NotImplemented
    entries, sources = lined_up
    if function is operator.getitem or function is operator.setitem:
        return _by_mask(machine, first, entries, *sources)
    if (ufunc is np.matmul or (of_numpy and name == "dot")) and not any(map(is_number, args)):
        return _folded(entries.holding(applied(machine, np.multiply, *sources)), np.add)
    if ufunc and not ufunc.signature and (len(args), 1) == (ufunc.nin, ufunc.nout):
        column = applied(machine, IN_PLACE.get(id(function), function), *sources)
        if id(function) not in IN_PLACE or x is None:
            return _made(entries.holding(column))
        if column.dtype != x.column.dtype:
            return NotImplemented
        _replace(machine, first, entries.holding(column))
        return first
    if of_numpy and name in _ENTRYWISE and len(args) <= 3 and (name != "where" or len(args) == 3):
        return _made(entries.holding(applied(machine, _ENTRYWISE[name], *sources)))
    return NotImplemented


def _item(x: Entries, index: Any) -> Any:
    if node_of(index).dtype != "int64":
        return NotImplemented
    length = x.length()
    may_raise(node_of((index >= length) | (index < -length)), IndexError("index is out of bounds"))
    return x.item(np.where(Tracer(node_of(index < 0)), index + length, index))


def _by_mask(machine: Machine, target: Any, x: Entries, column: Any, mask: Any, *new: Any) -> Any:
    """`target[mask]`, or `target[mask] = number`."""
    if not (isinstance(column, Column) and isinstance(mask, Column) and mask.dtype == bool):
        return NotImplemented
    if not new:
        kept = mask if x.kept is None else applied(machine, np.logical_and, x.kept, mask)
        return _made(Entries(machine, x.size, column, kept))
    if not is_number(new[0]):
        return NotImplemented
    changed = applied(machine, np.where, mask, new[0], column)
    if changed.dtype != column.dtype:
        return NotImplemented
    return _replace(machine, target, x.holding(changed))  # type: ignore[func-returns-value]


def _of_one(x: Entries, name: str, is_builtin: bool, **options: Any) -> Any:
    """A function of one array."""
    allowed = {"var": "ddof", "std": "ddof"}.get(name, "default" if is_builtin else "initial")
    if options.keys() - {allowed} or not all(map(is_number, options.values())):
        return NotImplemented
    if name in _FOLDS:
        if is_builtin:
            return _as_builtin_does(x, name, *options.values())
        return _folded(x, _FOLDS[name], *options.values())
    if name in ("var", "std") or (name == "mean" and not options):
        total, count = x.folded(lambda value, total, n: [total + value, n + 1], 0.0, 0)
        if name == "mean":
            return total / count
        [squares] = x.folded(lambda value, s: [s + np.square(value - total / count)], 0.0)
        variance = squares / np.maximum(count - options.get("ddof", 0), 0)
        return variance if name == "var" else np.sqrt(variance)
    if options:
        return NotImplemented
    if name in _RUNNING:
        return _made(x.running(_RUNNING[name]))
    if name in ("len", "size"):
        return x.length()
    if name == "count_nonzero":
        return x.folded(lambda value, n: [n + (value != 0)], 0)[0]
    if name == "round":
        return _made(x.holding(applied(x.machine, np.round, x.column)))
    return _made(x.holding(x.column)) if name in ("copy", "array") else NotImplemented


def _folded(x: Entries, ufunc: Any, *initial: Any) -> Any:
    if ufunc.identity is not None:
        is_logical = ufunc in (np.logical_or, np.logical_and)
        start = np.array(
            ufunc.identity, bool if is_logical else np.result_type(x.column.dtype, int)
        )
        [total] = x.folded(lambda value, total: [ufunc(total, value)], start)
        return ufunc(total, cast(node_of(initial[0]), total.dtype.name)) if initial else total
    best, count = _extreme(x, ufunc)
    if initial:
        start = Tracer(cast(node_of(initial[0]), best.dtype.name))
        return np.where(count == 0, start, ufunc(best, start))
    raise_if_any(count == 0, ValueError("zero-size array to reduction operation"))
    return best


def _extreme(x: Entries, ufunc: Any) -> Any:
    def step(value: Array, best: Array, count: Array) -> list[Array]:
        return [np.where(count == 0, value, ufunc(best, value)), count + 1]

    return x.folded(step, np.zeros((), x.column.dtype), 0)


def _as_builtin_does(x: Entries, name: str, *default: Any) -> Any:
    if name in ("any", "all"):
        return as_python(_folded(x, _FOLDS[name]))
    if name == "sum":
        total = relabelled(_folded(x, np.add))
        total.python = x.length() == 0
        return total
    best, count = _extreme(x, _FOLDS[name])
    raise_if_any(best != best, InexactError("NaN is compared"))
    if default:
        return x.machine.call(one_of, count == 0, default[0], best)
    raise_if_any(count == 0, ValueError(f"{name}() of an empty sequence"))
    return best
