"""Reading and writing by index.

An index is resolved to a place in the storage: a layout if it is basic, and otherwise an array of
flat positions, which becomes a layout again if they turn out to be evenly spaced.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import clamped, gather, reduce, reshape
from fermiac.graph.nodes import BOOL, FLOAT, INT, Node, Shape, as_node, cast, const, known
from fermiac.tracing.kinds import kind_of, with_kind
from fermiac.tracing.numpy.masked import Masked, aligned, ranks, same_value, selected
from fermiac.tracing.numpy.ranges import bounds
from fermiac.tracing.numpy.slices import span, stretch
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import (
    Array,
    Layout,
    Tracer,
    UntraceableError,
    as_tracer,
    may_raise,
    node_of,
    raise_hook,
    raise_if_any,
    writable,
)


class Selection(NamedTuple):
    place: Layout | Node
    is_view: bool
    mask: Node | None = None
    """As in `Masked`, if only part of the place is selected."""


class _Chosen(NamedTuple):
    """An integer array as an index, of which only the entries under a mask count."""

    positions: Node
    mask: Node


def positions_of(layout: Layout) -> Node:
    """The flat position of every entry."""
    total = as_node(0)
    for axis, (n, stride) in enumerate(zip(layout.shape, layout.strides, strict=True)):
        total = total + const(
            np.arange(n).reshape(-1, *(1,) * (len(layout.shape) - axis - 1)) * stride
        )
    return total + layout.offset


def simplest(positions: Node, offset: Node | int = 0, repeats: bool = False) -> Layout | Node:
    """A place as a layout if one will do. Only a place that is read may have `repeats`."""
    values = known(positions)
    if values is None or not values.size:
        return positions + offset
    first, shape = int(values.flat[0]), values.shape
    strides = tuple(
        int(values.flat[math.prod(shape[axis + 1 :])]) - first if n > 1 else 0
        for axis, n in enumerate(shape)
    )
    reach = 0
    for stride, n in sorted(zip(map(abs, strides), shape, strict=True)):
        if n > 1 and stride <= reach and (stride or not repeats):
            return positions + offset
        reach += stride * (n - 1)
    if np.array_equal(np.asarray(known(positions_of(Layout(shape, strides, first)))), values):
        return Layout(shape, strides, offset + first)
    return positions + offset


def in_range(index: Node | int, n: int, active: Node | None = None) -> Node | int:
    """An index into an axis of length `n`, wrapped if negative, and kept in range."""
    low, high = (index, index) if isinstance(index, int) else bounds(index)
    if low >= 0 and high < n:
        return index
    if isinstance(index, int) or (known(index) is not None and active is None):
        if low < -n or high >= n:
            raise IndexError(f"index {low if low < -n else high:.0f} is out of bounds for size {n}")
        if isinstance(index, int):
            return index + n
    if low < 0:
        index = index + n if high < 0 else where(index < 0, index + n, index)
    if low >= -n and high < n:
        return index
    if raise_hook.get():
        outside = ((index < 0) | (index >= n)) & (True if active is None else active)
        may_raise(reduce("sum", outside) > 0, IndexError(f"index is out of bounds for size {n}"))
    return clamped(index, n)


def _items(index: Any) -> list[Any]:
    """The parts of an index as None, Ellipsis, slices, ints, integer nodes and `_Chosen`."""
    items: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if item is None or item is Ellipsis or type(item) in (int, slice):
            items.append(item)
        elif isinstance(item, Masked):
            if item.dtype.kind == "b" or item.ndim > 1:
                raise UntraceableError("a selection of unknown length was used as a mask")
            items.append(_Chosen(_index_node(item.full.node), item.mask))
        elif (node := node_of(item)).dtype != BOOL:
            node = _index_node(node)
            items.append(int(node.attrs[0]) if node.op == "const" and not node.shape else node)
        else:
            items.append(node)
    return items


def _index_node(node: Node) -> Node:
    if node.dtype == FLOAT and node.size:
        raise IndexError("arrays used as indices must be of integer or boolean type")
    return cast(node, INT)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Node) and item.dtype == BOOL


def _spelled_out(index: Any, shape: Shape) -> list[Any]:
    """The parts of an index with a slice for each axis left out, and masks as positions."""
    items = _items(index)
    widths = [x.ndim if _is_mask(x) else x is not None and x is not Ellipsis for x in items]
    if sum(widths) > len(shape):
        raise IndexError(f"too many indices for an array of shape {shape}")
    if not any(item is Ellipsis for item in items):
        items, widths = [*items, Ellipsis], [*widths, 0]
    parts: list[Any] = []
    axis = 0
    for item, width in zip(items, widths, strict=True):
        if item is Ellipsis:
            width = len(shape) - sum(widths)
            parts += [Ellipsis, *[slice(None)] * width]
        elif not _is_mask(item):
            parts.append(item)
        elif item.shape != shape[axis : axis + width]:
            raise IndexError(f"a mask of shape {item.shape} does not match the shape {shape}")
        elif not width:
            raise UntraceableError("a single truth value was used as an index")
        elif (mask := known(item)) is not None:
            parts += map(const, np.nonzero(mask))
        else:
            flat = reshape(item, (item.size,))
            parts += [_Chosen(const(grid.ravel()), flat) for grid in np.indices(item.shape)]
        axis += width
    return parts


def select(layout: Layout, index: Any) -> Selection:
    """Where in the storage an index points."""
    shape: list[int] = []
    strides: list[int] = []
    offset, axes = layout.offset, zip(layout.shape, layout.strides, strict=True)
    picked: list[Node] = []  # what each integer array adds to the position
    runs: list[tuple[int, int]] = []  # for each integer or array: its turn, and the axes before it
    masks: list[tuple[Node, int | None]] = []  # with the axis, or None for that of the arrays
    for turn, item in enumerate(_spelled_out(index, layout.shape)):
        if item is Ellipsis:
            continue
        n, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            start, length, step, mask = stretch(item or slice(None), n)
            masks += [] if mask is None else [(mask, len(shape))]
            offset = offset + start * stride
            shape.append(length)
            strides.append(stride * step)
            continue
        runs.append((turn, len(shape)))
        item, mask = item if isinstance(item, _Chosen) else (item, None)
        masks += [] if mask is None else [(mask, None)]
        moved = in_range(item, n, mask) * stride
        if isinstance(moved, Node) and moved.shape:
            picked.append(moved)
        else:
            offset = offset + moved
    if not picked:
        place = Layout(tuple(shape), tuple(strides), offset)
        return Selection(place, True, _joint_mask(masks, len(shape)))
    chosen = sum(picked[1:], picked[0])
    # NumPy puts the arrays' axes where the arrays stood if these are adjacent, and first otherwise.
    at = runs[0][1] if runs[-1][0] - runs[0][0] == len(runs) - 1 else 0
    rest = reshape(
        positions_of(Layout(tuple(shape), tuple(strides))),
        (*shape[:at], *(1,) * chosen.ndim, *shape[at:]),
    )
    positions = rest + reshape(chosen, chosen.shape + (1,) * (len(shape) - at))
    last = at + chosen.ndim - 1
    moved_masks = [(m, last if a is None else a + chosen.ndim * (a >= at)) for m, a in masks]
    return Selection(simplest(positions, offset), False, _joint_mask(moved_masks, positions.ndim))


def _joint_mask(masks: list[tuple[Node, Any]], ndim: int) -> Node | None:
    if not masks:
        return None
    mask, axis = masks[0]
    if any(other_axis != axis or not same_value(other, mask) for other, other_axis in masks):
        raise UntraceableError("an index has several parts whose lengths depend on the parameters")
    return reshape(mask, (mask.size, *(1,) * (ndim - axis - 1)))


def _positional(x: Array, index: Any) -> Array:
    """pandas indexes by label, except by `iloc` or a mask; and labels may be the positions."""
    if not type(x).__module__.startswith("pandas"):
        return x
    if getattr(x, "name", None) == "iloc" and hasattr(x, "obj"):
        return x.obj
    masking = isinstance(index, Tracer) and index.dtype.kind == "b"
    by_position = isinstance(index, slice) or masking or not hasattr(x, "index")
    if getattr(x, "ndim", 0) == 1 and (by_position or np.array_equal(x.index, range(len(x)))):
        if not by_position:
            label = Tracer(node_of(index))
            raise_if_any((label < 0) | (label >= len(x)), KeyError("no such label"))
        return x
    raise UntraceableError("a pandas object was indexed by a computed label")


@implements(operator.getitem, np.ndarray.__getitem__)
def getitem(x: Array, index: Any) -> Tracer:
    x = x if isinstance(x, Tracer) else as_tracer(_positional(x, index))
    if isinstance(x, Masked):
        return _within_selection(x, index)
    layout = x.layout
    if type(index) is int and layout.shape:
        offset = layout.offset + in_range(index, layout.shape[0]) * layout.strides[0]
        place, is_view, mask = Selection(Layout(layout.shape[1:], layout.strides[1:], offset), True)
    else:
        place, is_view, mask = select(layout, index)
    if is_view and place.shape and layout.shape and isinstance(place, Layout):
        result = Tracer.over(x.storage, place)
    else:
        result = Tracer(x.storage.read(place))
        result.storage.declared = x.storage.declared
    return result if mask is None else Masked(result, mask)


def _within_selection(x: Masked, index: Any) -> Tracer:
    """Indexing by a further mask, by integers and by slices."""
    if isinstance(index, Tracer | np.ndarray) and index.dtype.kind == "b":
        if index.ndim > 1 or x.axis:
            raise UntraceableError("a selection was narrowed along another axis")
        further = aligned(index, reshape(x.mask, (x.mask.size,)))
        return Masked(with_kind(x.full, kind_of(x.full)), x.mask & reshape(further, x.mask.shape))
    items = _spelled_out(index, x.full.shape)
    items = [Tracer(item) if isinstance(item, Node) else item for item in items if item is not ...]
    if any(isinstance(item, _Chosen) or _is_array(item) for item in items):
        raise UntraceableError("a selection was indexed by an array")
    turn = [i for i, item in enumerate(items) if item is not None][x.axis]
    item, mask, length = items[turn], reshape(x.mask, (x.mask.size,)), x.length.node
    if not isinstance(item, slice):
        rank = node_of(item)
        rank = where(rank < 0, rank + length, rank)
        may_raise((rank < 0) | (rank >= length), IndexError("index is out of bounds"))
        items[turn] = Tracer(clamped(gather(selected(mask), rank), mask.size))
        return getitem(x.full, tuple(items))
    part = span(item, length)
    items[turn] = direction = slice(None, None, 1 if part.step > 0 else -1)
    mask = getitem(mask, direction).node
    if not (item.start is item.stop is None and abs(part.step) == 1):
        mask = mask & part.covers(ranks(mask))
    after = sum(item is None or isinstance(item, slice) for item in items[turn + 1 :])
    return Masked(getitem(x.full, tuple(items)), reshape(mask, (mask.size, *(1,) * after)))


def _is_array(item: Any) -> bool:
    return isinstance(item, Tracer) and item.ndim > 0


@implements(operator.setitem, np.ndarray.__setitem__)
def setitem(x: Array, index: Any, value: Array, add: bool = False) -> None:
    x = writable(x)
    if isinstance(x, Masked):
        part = _within_selection(x, index)
        is_view = isinstance(part, Masked) and part.storage is x.storage
        if add or not (is_view or (isinstance(part, Masked) and part.full.shape == x.full.shape)):
            raise UntraceableError("this assignment to a selection can't be compiled")
        (part if is_view else Masked(x.full, part.mask)).assign(value)
        return
    place, _, mask = select(x.layout, index)
    node = node_of(value) if mask is None else aligned(value, mask)
    if node.ndim > len(place.shape):  # NumPy drops leading axes of length 1
        node = reshape(node, node.shape[node.ndim - len(place.shape) :])
    if mask is not None and add:
        node = where(mask, node, 0)
    elif mask is not None:
        if not isinstance(place, Layout) and not _distinct(place):
            raise UntraceableError("an assignment at a selection of positions that may repeat")
        node = where(mask, cast(node, x.storage.node.dtype), x.storage.read(place))
    x.storage.write(place, node, add)


def _distinct(positions: Node) -> bool:
    values = known(positions)
    return values is not None and np.unique(values).size == values.size


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Array) -> tuple[Array, ...]:
    mask = cast(node_of(a), BOOL)
    if (values := known(mask)) is not None:
        return np.nonzero(values)
    flat = reshape(mask, (mask.size,))
    return tuple(Masked(Tracer(const(grid.ravel())), flat) for grid in np.indices(mask.shape))


@implements(np.argwhere)
def _argwhere(a: Array) -> Array:
    mask = cast(node_of(a), BOOL)
    return getitem(np.argwhere(np.ones(mask.shape)), reshape(mask, (mask.size,)))


@implements(np.flatnonzero)
def _flatnonzero(a: Array) -> Array:
    return nonzero(np.ravel(a))[0]
