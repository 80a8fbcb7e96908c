"""Reading and writing by index.

An index is resolved to a place in the storage: a layout if it is basic, and otherwise an array of
flat positions, which becomes a layout again if they turn out to be evenly spaced.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import arange, clamped, reduce, reshape
from fermiac.graph.nodes import BOOL, FLOAT, INT, Node, Shape, as_node, cast, const, known
from fermiac.tracing.numpy.masked import Masked, same_value, unmasked
from fermiac.tracing.numpy.ranges import bounds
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
    writable,
)


class Selection(NamedTuple):
    place: Layout | Node
    is_view: bool
    mask: Node | None = None
    """As in `Masked`, if only part of the place is selected."""


class _Chosen(NamedTuple):
    """An integer array as an index, of which only the entries under a mask count."""

    index: Node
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


def _integer(x: Any) -> Node | int:
    if not isinstance(x, Tracer):
        return operator.index(x)
    if x.shape or x.dtype.kind not in "iu":
        raise TypeError("slice indices must be integers")
    return cast(x.node, INT) if known(x.node) is None else int(x)


def _sliced(item: slice, n: int) -> tuple[Node | int, int, int, Node | None]:
    """The start, length and step; and a mask over these if the true length isn't constant."""
    start, stop = (None if end is None else _integer(end) for end in (item.start, item.stop))
    step = 1 if item.step is None else operator.index(item.step)
    if not (isinstance(start, Node) or isinstance(stop, Node)):
        chosen = range(*slice(start, stop, step).indices(n))
        return chosen.start if chosen else 0, len(chosen), step, None
    ends = (0, n) if step > 0 else (n - 1, -1)
    first, last = (
        default if end is None else _from_start(end, n)
        for end, default in zip((start, stop), ends, strict=True)
    )
    least, most = bounds(as_node(last) - first)
    if least == most:
        length, (low, high) = len(range(0, int(least), step)), bounds(first)
        reach = (length - 1) * step
        # A stop that is negative only in some iterations would wrap in those.
        steady = stop is None or bounds(last)[0] >= 0
        if steady and min(low, low + reach) >= 0 and max(high, high + reach) < n:
            return first, length, step, None
    if least == most or step != 1:
        raise UntraceableError("a slice at a computed position may run off the end of its array")
    return 0, n, 1, (arange(n) >= first) & (arange(n) < last)


def _from_start(end: Node | int, n: int) -> Node | int:
    low, high = bounds(end)
    if low >= 0 or high < 0:
        return end if low >= 0 else end + n
    return where(end < 0, end + n, end)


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
            start, length, step, mask = _sliced(item or slice(None), n)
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


@implements(operator.getitem, np.ndarray.__getitem__)
def getitem(x: Array, index: Any) -> Tracer:
    x = as_tracer(x)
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
    return result if mask is None else Masked(result, mask)


def _within_selection(x: Masked, index: Any) -> Tracer:
    """Indices that leave the selected axis whole, or narrow it by a further mask."""
    if isinstance(index, Masked) and index.dtype.kind == "b" and x.ndim == index.ndim == 1:
        return Masked(Tracer(x.full.node), x.mask & node_of(unmasked(index, x.mask)))
    items = list(index) if isinstance(index, tuple) else [index]
    if all(item is None or type(item) in (int, slice) for item in items):
        items += [slice(None)] * (x.ndim - sum(item is not None for item in items))
        turn = [i for i, item in enumerate(items) if item is not None][x.axis]
        if items[turn] == slice(None):
            after = sum(not isinstance(item, int) for item in items[turn + 1 :])
            return Masked(x.full[index], reshape(x.mask, (x.mask.size, *(1,) * after)))
    raise UntraceableError("a selection whose length depends on the parameters was indexed")


@implements(operator.setitem, np.ndarray.__setitem__)
def setitem(x: Array, index: Any, value: Array, add: bool = False) -> None:
    x = writable(x)
    place, _, mask = select(x.layout, index)
    node = node_of(value if mask is None else unmasked(value, mask))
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


@implements(np.flatnonzero)
def _flatnonzero(a: Array) -> Array:
    return nonzero(np.ravel(a))[0]
