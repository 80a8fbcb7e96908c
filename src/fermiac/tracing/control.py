"""Loops and branches for the library's own traced code.

A state is any record of arrays (see `trees`). A body returns the new state, and may change the
state's arrays in place but no others. Whatever is `ambient`, such as the lane's generator, is
carried along without being named.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fermiac.graph import arrays, control
from fermiac.graph.nodes import FLOAT, Node, Shape
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array, Layout, Tracer, node_of
from fermiac.tracing.trees import leaves, leaves_like, refill, tree_map

State = TypeVar("State")


@dataclass(eq=False)
class Cell:
    """A record that every loop and branch carries while it is `ambient`. Assign to `value`."""

    value: Any


class _GeneratorCell(Cell):
    def __init__(self, rng: Generator) -> None:
        self._rng = rng

    value = property(
        lambda self: self._rng.counter, lambda self, x: setattr(self._rng, "counter", x)
    )


_cells: ContextVar[tuple[Cell, ...]] = ContextVar("cells", default=())


@contextmanager
def ambient(*carried: Cell | Generator | None) -> Iterator[None]:
    cells = [_GeneratorCell(x) if isinstance(x, Generator) else x for x in carried if x]
    token = _cells.set((*_cells.get(), *cells))
    try:
        yield
    finally:
        _cells.reset(token)


def _packed(like: Any, state: Any) -> list[Node]:
    cells = tuple(cell.value for cell in _cells.get())
    return [node_of(x) for x in leaves_like(like, state) + leaves(cells)]


def _unpacked(like: State, nodes: Sequence[Node]) -> State:
    tracers = map(Tracer, nodes)
    state: State = refill(like, tracers)
    for cell in _cells.get():
        cell.value = refill(cell.value, tracers)
    return state


def repeat(times: Array, body: Callable[[Array, State], State], state: State) -> State:
    """`for i in range(times): state = body(i, state)`, as a compiled loop.

    Parameters
    ----------
    times : int
        The number of passes, which is the same in every lane.
    body : callable
        Takes the pass's number and the state, and returns the new state.
    state : record of arrays
        An array, or tuples, named tuples and dicts of arrays. Its shapes never change.

    Returns
    -------
    record of arrays
        The last state.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.backends.kernel import Kernel
    >>> from fermiac.extend import repeat
    >>> def lane(rng, x, shared):
    ...     return repeat(3, lambda i, x: 2 * x, x)
    >>> Kernel(lane)(None, np.array([1.0, 5.0]))
    array([ 8., 40.])
    """

    def step(i: Node, nodes: list[Node]) -> list[Node]:
        return _packed(state, body(Tracer(i), _unpacked(state, nodes)))

    return _unpacked(state, control.scan(node_of(times), step, _packed(state, state)))


def loop(
    body: Callable[[Array, State], tuple[Array, State]], state: State, start: Array = True
) -> State:
    """`go = start; while go: go, state = body(i, state)`. Each lane leaves in its own time.

    Parameters
    ----------
    body : callable
        Takes the pass's number, from 0, and the state. Returns whether to go on, and the new state.
    state : record of arrays
        An array, or tuples, named tuples and dicts of arrays. Its shapes never change.
    start : bool, optional
        Whether to make the first pass.

    Returns
    -------
    record of arrays
        The last state.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.backends.kernel import Kernel
    >>> from fermiac.extend import loop
    >>> def lane(rng, x, shared):
    ...     return loop(lambda i, x: (2 * x < 10, 2 * x), x)
    >>> Kernel(lane)(None, np.array([1.0, 5.0]))
    array([16., 10.])
    """

    def step(i: Node, nodes: list[Node]) -> list[Node]:
        go, after = body(Tracer(i), _unpacked(state, nodes))
        return [node_of(go), *_packed(state, after)]

    return _unpacked(state, control.while_loop(node_of(start), step, _packed(state, state)))


def when(condition: Array, body: Callable[[State], State], state: State) -> State:
    """`if condition: state = body(state)`. It costs nothing if no lane takes it.

    Parameters
    ----------
    condition : bool
        It may differ between lanes.
    body : callable
        Takes the state, and returns the new one.
    state : record of arrays
        An array, or tuples, named tuples and dicts of arrays. Its shapes never change.

    Returns
    -------
    record of arrays
        The state, changed or not.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.backends.kernel import Kernel
    >>> from fermiac.extend import when
    >>> def lane(rng, x, shared):
    ...     return when(x > 2, lambda x: -x, x)
    >>> Kernel(lane)(None, np.array([1.0, 5.0]))
    array([ 1., -5.])
    """

    def step(nodes: list[Node]) -> list[Node]:
        return _packed(state, body(_unpacked(state, nodes)))

    return _unpacked(state, control.when(node_of(condition), step, _packed(state, state)))


def select(condition: Array, a: State, b: State) -> State:
    """`a if condition else b`, for two records that are already worked out.

    Parameters
    ----------
    condition : bool
        It may differ between lanes.
    a, b : record of arrays
        Two records of the same structure.

    Returns
    -------
    record of arrays
        The chosen one.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.backends.kernel import Kernel
    >>> from fermiac.extend import select
    >>> def lane(rng, x, shared):
    ...     return select(x > 2, x, 0.0)
    >>> Kernel(lane)(None, np.array([1.0, 5.0]))
    array([0., 5.])
    """
    chosen: State = tree_map(lambda x, y: np.where(Tracer(node_of(condition)), x, y), a, b)
    return chosen


def map_rows(function: Callable[[Any], Any], rows: Any) -> Any:
    """The stacked results of `function` on each row of a record of arrays."""
    length = len(leaves(rows)[0])
    example = rehearse(lambda: function(get_row(rows, 0)))

    def body(i: Array, stacks: Any) -> Any:
        set_row(stacks, i, function(get_row(rows, i)))
        return stacks

    return repeat(length, body, stack_for(example, length))


def rehearse(function: Callable[[], State]) -> State:
    """A record like the one that `function` returns, with nothing drawn or counted for it."""
    before = _packed((), ())
    result = function()
    _unpacked((), before)
    return result


def empty(shape: Shape, dtype: str = FLOAT) -> Array:
    """A traced array whose entries mean nothing until they are assigned."""
    return Tracer(arrays.empty(shape, dtype))


def stack_for(record: State, length: int) -> State:
    """Room for `length` records like this one."""
    nodes = tree_map(node_of, record)
    stacks: State = tree_map(lambda node: empty((length, *node.shape), node.dtype), nodes)
    return stacks


def get_row(stacks: State, index: Array) -> State:
    """`x[index]` for each array of a record. An index out of range means the nearest row."""
    record: State = tree_map(lambda x: Tracer(arrays.row(node_of(x), _within(x, index))), stacks)
    return record


def set_row(stacks: State, index: Array, record: State) -> None:
    """`x[index] = value` for each array of a record."""

    def assign(x: Tracer, value: Array) -> None:
        shape, strides, offset = x.layout
        place = Layout(shape[1:], strides[1:], offset + _within(x, index) * strides[0])
        x.storage.write(place, node_of(value))

    tree_map(assign, stacks, record)


class Wrapped(NamedTuple):
    """An index for rows whose number is a power of two. It is kept in range by one instruction."""

    value: Array


def _within(x: Array, index: Array) -> Node:
    if isinstance(index, Wrapped):
        return node_of(index.value & (len(x) - 1))
    return arrays.clamped(node_of(index), len(x))
