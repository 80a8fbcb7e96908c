"""Draws whose size is traced."""

from __future__ import annotations

import inspect
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.arrays import reshape
from fermiac.graph.nodes import UINT, Node, Shape, cast, const
from fermiac.tracing.kinds import as_python
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.numbers import exact
from fermiac.tracing.python.others import prelude
from fermiac.tracing.python.others.columns import (
    Column,
    Entries,
    Reader,
    made_up,
    reporting_to,
)
from fermiac.tracing.python.others.drawn import Drawn, aligned, check_size, made
from fermiac.tracing.random import Generator
from fermiac.tracing.random.entries import Entry
from fermiac.tracing.rules import rule_for
from fermiac.tracing.tracer import (
    Array,
    Tracer,
    UntraceableError,
    node_of,
    raise_hook,
    raise_if_any,
)

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_MOST_ROWS = 256
_NOT_A_VECTOR = "this draw can't be compiled for a size that isn't fixed"


def draw(machine: Machine, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A call of a generator's method or of `rvs`, or NotImplemented if its size is fixed."""
    if isinstance(rng := getattr(function, "__self__", None), Generator):
        kwargs, args = dict(inspect.signature(function).bind(*args, **kwargs).arguments), ()
    size = (kwargs := dict(kwargs)).pop("size", None)
    size, *row = size if type(size) is tuple and size else [size]
    size = exact(size)
    values = [*args, *kwargs.values()]
    varied = any(isinstance(x, Drawn) for x in values)
    if not (varied or (isinstance(size, Tracer) and machine.varies(size.node))):
        return NotImplemented
    if row:
        if varied:
            raise UntraceableError(_NOT_A_VECTOR)
        return _rows(machine, function, args, kwargs, size, tuple(map(operator.index, row)))
    sources = [Arguments(machine).ready(list(x) if type(x) is list else x) for x in values]
    if varied:
        lined_up = aligned([x if isinstance(x, Drawn) else 0 for x in values])
        if lined_up is None or lined_up[0].kept is not None:
            raise UntraceableError(_NOT_A_VECTOR)
        check_size(Tracer(node_of(lined_up[0].size if size is None else size)), lined_up[0].size)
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
    return made(Entries(machine, as_python(size), column))


def _rows(machine: Machine, function: Any, args: Any, kwargs: Any, count: Array, row: Shape) -> Any:
    """A traced number of rows, which are stored."""
    width = math.prod(row)
    flat = draw(machine, function, args, kwargs | {"size": count * width})
    whole = flat.now().in_memory(_MOST_ROWS * width).full.reshape(_MOST_ROWS, *row)
    return Masked(whole, node_of(count > np.arange(_MOST_ROWS).reshape(-1, *[1] * len(row))))


def _column_of_draws(
    machine: Machine, rng: Generator, size: Array, one: Any, sources: Any, checks_empty: bool
) -> Column:
    """Check the parameters, find where each stage starts, and move the generator past them all."""
    increment, varied = rng.increment.node, any(isinstance(x, Column) for x in sources)

    def report(condition: Node, error: Exception) -> None:
        assert hook is not None
        hook(condition if checks_empty else condition & (size.node > 0), error)

    hook = raise_hook.get()
    start = reshape(rng.counter.node, (1,))
    rehearsal = Entry(increment, size.node, const(0), lambda _: Tracer(start), varied)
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
