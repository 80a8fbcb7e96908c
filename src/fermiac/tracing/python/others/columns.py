"""Vectors of any length in a fixed amount of memory: a recipe for each entry, run when it is read.

The generator is counter-based, so draws can be made again each time that they are wanted.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.arrays import reshape, zeros
from fermiac.graph.nodes import Node, placeholder
from fermiac.tracing.kinds import as_python, kind_of, relabelled
from fermiac.tracing.numpy.masked import Masked, same_value
from fermiac.tracing.python.others import prelude
from fermiac.tracing.python.paths import Path
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    node_of,
    raise_hook,
    raise_if_any,
)

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_ROOM = 128  # entries, for what needs them all at once, such as a sort


@dataclass(frozen=True, eq=False)
class Column:
    """Entry i is `step(i, cells, *entries of the sources)`. A source may be a single number."""

    step: Callable[..., Any]
    sources: tuple[Any, ...]
    dtype: np.dtype[Any]
    starts: tuple[Node, ...] = ()
    """The first values of its cells: arrays of one number, carried from entry to entry."""
    function: Any = None
    """What it applies entry by entry, if that is all that it does."""


@contextlib.contextmanager
def reporting_to(hook: Any) -> Iterator[None]:
    token = raise_hook.set(hook)
    try:
        yield
    finally:
        raise_hook.reset(token)


def made_up(sources: Any) -> list[Any]:
    return [Tracer(placeholder((), x.dtype.name)) if isinstance(x, Column) else x for x in sources]


def applied(machine: Machine, function: Any, *sources: Any) -> Column:
    """A function that works entry by entry, and doesn't raise."""
    errors: list[Exception] = []
    with reporting_to(lambda _, error: errors.append(error)):
        example = machine.call(function, *made_up(sources))
    if errors or not isinstance(example, Tracer) or example.ndim or kind_of(example).dtype:
        raise UntraceableError("this can't be done to an array of random length")

    def step(i: Array, cells: Any, *values: Any) -> Any:
        with reporting_to(None):  # `np.errstate` may have changed since it was asked for
            return machine.call(function, *values)

    return Column(step, sources, example.dtype, function=function)


def same(a: Any, b: Any) -> bool:
    """Whether two columns are made alike, as when a mask is written out twice."""
    if a is b or a is None or b is None:
        return a is b
    if not (isinstance(a, Column) and isinstance(b, Column)):
        is_column = isinstance(a, Column) or isinstance(b, Column)
        return not is_column and same_value(node_of(a), node_of(b))
    alike = a.function is b.function is not None and len(a.sources) == len(b.sources)
    return alike and all(map(same, a.sources, b.sources))


class Reader:
    """Gives the entries of some columns, which must be asked for in turn."""

    def __init__(self, birth: Path, *columns: Any) -> None:
        self._birth, self._columns = birth, columns
        self._starts: list[tuple[Array, Node]] = []
        self.cells: dict[Column, list[Array]] = {}
        for column in columns:
            self._open(column)

    def _open(self, column: Any) -> None:
        if isinstance(column, Column) and column not in self.cells:
            for source in column.sources:
                self._open(source)
            self.cells[column] = [self.cell(reshape(start, (1,))) for start in column.starts]

    def cell(self, start: Node) -> Array:
        array = Tracer(start)
        array.storage.birth = self._birth
        self._starts.append((array, start))
        return array

    def rewind(self) -> None:
        for array, start in self._starts:
            array.assign(start)

    def read(self, i: Array) -> tuple[Any, ...]:
        values: dict[Column, Any] = {}

        def value(x: Any) -> Any:
            return values[x] if isinstance(x, Column) else x

        for column, cells in self.cells.items():
            values[column] = relabelled(column.step(i, cells, *map(value, column.sources)))
        return tuple(map(value, self._columns))


class Entries:
    """Those of the first `size` entries of a column for which another, `kept`, holds."""

    def __init__(self, machine: Machine, size: Array, column: Column, kept: Any = None) -> None:
        self.machine, self.size, self.column, self.kept = machine, size, column, kept
        self._birth = machine.path

    def holding(self, column: Column) -> Entries:
        return Entries(self.machine, self.size, column, self.kept)

    def _reader(self, birth: Path) -> Reader:
        return Reader(birth, self.column, np.True_ if self.kept is None else self.kept)

    def folded(self, step: Callable[..., Any], *starts: Any) -> Any:
        """The state after `state = step(entry, *state)` for each entry."""
        reader = self._reader(self.machine.path)

        def kept_step(i: Array, state: Any) -> Any:
            value, kept = reader.read(i)
            pairs = zip(step(value, *state), state, strict=True)
            return tuple(
                new if self.kept is None else np.where(kept, new, old) for new, old in pairs
            )

        first = tuple(Tracer(node_of(x)) for x in starts)
        return self.machine.call(prelude.repeated, self.size, kept_step, first)

    def length(self) -> Any:
        return as_python(
            self.size if self.kept is None else self.folded(lambda _, n: [n + 1], 0)[0]
        )

    def running(self, ufunc: np.ufunc) -> Entries:
        """`ufunc.accumulate`, for sums and products."""
        start = node_of(np.array(ufunc.identity, np.result_type(self.column.dtype, int)))

        def step(i: Array, cells: Any, value: Array, kept: Array) -> Array:
            [total] = cells
            total[0] = np.where(kept, ufunc(total[0], value), total[0])
            return total[0]

        sources = (self.column, True if self.kept is None else self.kept)
        return self.holding(Column(step, sources, np.dtype(start.dtype), (start,)))

    @functools.cached_property
    def item(self) -> Callable[[Any], Any]:
        """Reads an entry that is there. It is quickest if each follows the last."""
        reader = self._reader(self._birth)
        if self.kept is None and all(not column.starts for column in reader.cells):
            return lambda k: reader.read(Tracer(node_of(k)))[0]
        passed = reader.cell(node_of([0, 0]))
        latest = reader.cell(node_of(np.zeros(1, self.column.dtype)))
        arguments = (reader.read, reader.rewind, passed, latest)
        return functools.partial(self.machine.call, prelude.sought, *arguments)

    def in_memory(self, room: int = _ROOM) -> Masked:
        """As an ordinary selection. Python is asked if there is no room for it."""
        rows: Array = Tracer(zeros((room + 1,), self.column.dtype.name))

        def step(value: Array, count: Array) -> list[Array]:
            rows[np.minimum(count, room)] = value
            return [count + 1]

        [count] = self.folded(step, 0)
        raise_if_any(count > room, InexactError(f"over {room} draws are needed all at once"))
        return Masked(rows[:room], node_of(count > np.arange(room)))
