"""Operations that move entries about or combine them: slices, gathers, joins and reductions.

Positions count along the flattened array. Computed ones are clamped as the node is made, so no
back end ever reads or writes out of bounds, whatever an idle lane holds.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import fma, maximum, minimum, where
from fermiac.graph.nodes import (
    BOOL,
    FLOAT,
    INT,
    Node,
    Op,
    Operand,
    Shape,
    as_node,
    broadcast,
    c_strides,
    cast,
    common_dtype,
    const,
    define,
    elementwise,
    make,
    unexpanded,
    view,
)

if TYPE_CHECKING:
    from fermiac.graph.gradient import Pullback

SUMS = ("sum", "pairwise", "in_turn", "compensated")
"""In any order; in NumPy's; one after another; and along the first axis, as Python 3.12's `sum`."""
LONGEST_ORDERED = 1000  # terms; a longer sum is divided into tiles, whatever it decides


def empty(shape: Shape, dtype: str = FLOAT) -> Node:
    """An array whose entries mean nothing until they are updated."""
    return Node("empty", (), (), shape, dtype) if shape and 0 not in shape else zeros(shape, dtype)


def zeros(shape: Shape, dtype: str = FLOAT) -> Node:
    return broadcast(const(0, dtype), shape)


def arange(n: int) -> Node:
    """0, 1, ..., n - 1, computed rather than stored."""
    return Node("arange", (), (), (n,), INT) if n > 1 else const(np.arange(n))


def reshape(x: Node, shape: Shape) -> Node:
    if math.prod(shape) != x.size:
        raise ValueError(f"cannot reshape an array of size {x.size} into shape {shape}")
    return view(x, shape, c_strides(shape))


def transpose(x: Node, axes: Sequence[int] | None = None) -> Node:
    axes = range(x.ndim)[::-1] if axes is None else axes
    strides = c_strides(x.shape)
    return view(x, tuple(x.shape[a] for a in axes), tuple(strides[a] for a in axes))


def clamped(offset: Node | int, size: int, shape: Shape = (), strides: Shape = ()) -> Node:
    """The nearest offset at which a view lies wholly inside an array of `size` entries."""
    reach = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    low, high = -sum(r for r in reach if r < 0), size - 1 - sum(r for r in reach if r > 0)
    offset = cast(offset, INT)
    if offset.op == "const":
        return const(offset.attrs[0].clip(low, high))
    return where(offset < low, low, where(offset > high, high, offset))


def window(x: Node, shape: Shape, strides: Shape, offset: Node | int) -> Node:
    """A `view` at a computed offset, kept in range."""
    return view(x, shape, strides, clamped(offset, x.size, shape, strides))


def row(x: Node, index: Node | int) -> Node:
    """`x[index]`, for an index known to be in range."""
    if x.op == "view":
        base, offset = x.args
        return view(base, x.shape[1:], x.attrs[0][1:], offset + index * x.attrs[0][0])
    strides = c_strides(x.shape)
    return view(x, x.shape[1:], strides[1:], index * strides[0])


def update(x: Node, value: Node, strides: Shape, offset: Node | int = 0, add: bool = False) -> Node:
    """`x` with `value` written, or added, to a view of it. Keep the offset `clamped`."""
    if value.size == 0:
        return x
    value = cast(value, x.dtype)
    strides = tuple(stride if n > 1 else 0 for n, stride in zip(value.shape, strides, strict=True))
    if value.size == x.size and strides == c_strides(value.shape):
        return x + reshape(value, x.shape) if add else reshape(value, x.shape)
    return Node("update", (x, value, as_node(offset)), (strides, add), x.shape, x.dtype)


def with_row(x: Node, index: Node | int, value: Node) -> Node:
    """`x` with `x[index] = value`, for an index known to be in range."""
    strides = c_strides(x.shape)
    return update(x, broadcast(value, x.shape[1:]), strides[1:], index * strides[0])


def gather(x: Node, positions: Operand) -> Node:
    """`x.flat[positions]`."""
    positions = clamped(as_node(positions), x.size)
    if x.size == 1:
        return broadcast(reshape(x, ()), positions.shape)
    if not positions.shape:
        return view(x, (), (), positions)
    return make("gather", (x, positions), (), positions.shape, x.dtype)


def scatter(x: Node, positions: Operand, values: Operand, add: bool = False) -> Node:
    """`x` with values written (the last one wins) or added at `x.flat[positions]`."""
    positions = clamped(as_node(positions), x.size)
    values = broadcast(cast(values, x.dtype), positions.shape)
    if not positions.shape or positions.size == 0:
        return update(x, values, c_strides(values.shape), positions, add)
    x, shape = reshape(x, x.shape or (1,)), x.shape
    return reshape(make("scatter", (x, values, positions), (add,), x.shape, x.dtype), shape)


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Node:
    nodes = [as_node(part) for part in parts]
    dtype = common_dtype(node.dtype for node in nodes)
    others = {node.shape[:axis] + node.shape[axis + 1 :] for node in nodes}
    if len(others) > 1 or any(node.ndim <= axis for node in nodes):
        raise ValueError(f"cannot join arrays of shapes {[node.shape for node in nodes]}")
    first = nodes[0].shape
    shape = (*first[:axis], sum(node.shape[axis] for node in nodes), *first[axis + 1 :])
    nodes = [cast(node, dtype) for node in nodes if node.size]
    return nodes[0] if len(nodes) == 1 else make("concatenate", nodes, (axis,), shape, dtype)


def stack(parts: Sequence[Operand]) -> Node:
    return concatenate([reshape(node, (1, *node.shape)) for node in map(as_node, parts)])


def reduce(kind: str, x: Node, axes: Sequence[int] | None = None, quick: bool = False) -> Node:
    """One of `SUMS`, the "max" or the "min" along some axes (all by default), which are dropped.

    With `quick`, even a short sum of repeated floats may become a product.
    """
    axes = tuple(range(x.ndim) if axes is None else sorted(axes))
    shape = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    if kind in SUMS and x.dtype != FLOAT:
        kind, x = "sum", cast(x, INT) if x.dtype == BOOL else x
    if x.size == math.prod(shape):
        return reshape(x, shape)
    distinct = unexpanded(x)
    is_short = x.size <= LONGEST_ORDERED * math.prod(shape)
    rounds = kind in SUMS and x.dtype == FLOAT and is_short and not (quick and kind == "sum")
    if 0 < distinct.size < x.size and not rounds:
        distinct = reshape(distinct, (1,) * (x.ndim - distinct.ndim) + distinct.shape)
        repeats = math.prod(x.shape[axis] // distinct.shape[axis] for axis in axes)
        total = reduce(kind, distinct, axes)
        return broadcast(total * repeats if kind in SUMS else total, shape)
    return make("reduce", (x,), (kind, axes), shape, x.dtype)


def combine(kind: str, a: Node, b: Node) -> Node:
    """One step of a reduction. Compiled code may also "compound" rates: (1 + a)(1 + b) - 1."""
    if kind == "compound":
        return fma(a, b + 1.0, b)
    if kind in SUMS[1:]:
        return elementwise("strict_add", a, b)
    return a + b if kind == "sum" else maximum(a, b) if kind == "max" else minimum(a, b)


def sum_to(x: Node, shape: Shape) -> Node:
    """Undo broadcasting by summing."""
    if x.shape == shape:
        return x
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = [axis for axis, n in enumerate(padded) if n != x.shape[axis]]
    return reshape(reduce("sum", x, axes, quick=True), shape)


def _strided(x: NDArray[Any], shape: Shape, strides: Shape, offset: int) -> NDArray[Any]:
    size = x.itemsize
    in_bytes = (x.strides[0], *(stride * size for stride in strides))
    return np.ndarray((len(x), *shape), x.dtype, x, offset * size, in_bytes)


def _positions(shape: Shape, strides: Shape, offset: NDArray[Any]) -> NDArray[Any]:
    grid = sum(axis * s for axis, s in zip(np.indices(shape, sparse=True), strides, strict=True))
    return np.asarray(offset.reshape(-1, *(1,) * len(shape)) + grid)


def _lanes(count: int, ndim: int) -> NDArray[Any]:
    return np.arange(count).reshape(-1, *(1,) * (ndim - 1))


def _view_value(step: Node, x: NDArray[Any], offset: NDArray[Any]) -> NDArray[Any]:
    if len(offset) == 1:
        return _strided(np.ascontiguousarray(x), step.shape, step.attrs[0], int(offset[0]))
    return _gather_value(step, x, _positions(step.shape, step.attrs[0], offset))


def _gather_value(step: Node, x: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(x.reshape(len(x), -1)[_lanes(len(x), positions.ndim), positions])


def _scatter_value(
    step: Node, x: NDArray[Any], values: NDArray[Any], positions: NDArray[Any]
) -> NDArray[Any]:
    result = np.empty((max(len(x), len(values), len(positions)), *step.shape), x.dtype)
    result[...] = x
    flat, place = result.reshape(len(result), -1), (_lanes(len(result), positions.ndim), positions)
    if step.attrs[-1]:
        np.add.at(flat, place, np.broadcast_to(values, (len(result), *positions.shape[1:])))
    else:
        flat[place] = values
    return result


def _update_value(
    step: Node, x: NDArray[Any], value: NDArray[Any], offset: NDArray[Any]
) -> NDArray[Any]:
    return _scatter_value(step, x, value, _positions(value.shape[1:], step.attrs[0], offset))


def _concatenate_value(step: Node, *parts: NDArray[Any]) -> NDArray[Any]:
    lanes = max(map(len, parts))
    filled = [part if len(part) == lanes else part.repeat(lanes, 0) for part in parts]
    return np.concatenate(filled, step.attrs[0] + 1)


def _reduce_value(step: Node, x: NDArray[Any]) -> Any:
    kind, axes = step.attrs
    if kind in ("in_turn", "compensated") and x.size:
        terms = np.moveaxis(x, axes[0] + 1, 0)
        totals = terms.cumsum(0)
        if kind == "in_turn":
            return totals[-1]
        share = totals[1:] - totals[:-1]
        error = ((totals[:-1] - (totals[1:] - share)) + (terms[1:] - share)).sum(0)
        return np.where(np.isfinite(error), totals[-1] + error, totals[-1])
    x = np.ascontiguousarray(x) if kind == "pairwise" else x
    return getattr(x, "sum" if kind in SUMS else kind)(tuple(axis + 1 for axis in axes))


def _pull_view(back: Pullback, node: Node, cotangent: Node) -> None:
    (x, offset), (strides,) = node.args, node.attrs
    distinct = tuple(n if stride else 1 for n, stride in zip(node.shape, strides, strict=True))
    cotangent = sum_to(cotangent, distinct)
    order = sorted(range(node.ndim), key=lambda axis: -strides[axis])
    in_order = transpose(cotangent, order)
    if in_order.size == x.size and c_strides(in_order.shape) == tuple(strides[a] for a in order):
        back.add(x, reshape(in_order, x.shape))
    else:
        back.set(x, update(back.get(x), cotangent, strides, offset, add=True))


def _pull_update(back: Pullback, node: Node, cotangent: Node) -> None:
    (x, value, offset), (strides, add) = node.args, node.attrs
    part = view(cotangent, value.shape, strides, offset)
    if part.shape and not add:
        # Copied, or later views of it would read the old array, and keep all of that alive.
        part = Node("multiply", (part, const(1.0)), (), part.shape, FLOAT)
    back.add(value, part)
    back.add(x, cotangent if add else update(cotangent, zeros(value.shape), strides, offset))


def _pull_gather(back: Pullback, node: Node, cotangent: Node) -> None:
    x, positions = node.args
    back.set(x, Node("scatter", (back.get(x), cotangent, positions), (True,), x.shape, FLOAT))


def _pull_scatter(back: Pullback, node: Node, cotangent: Node) -> None:
    x, values, positions = node.args
    arriving = gather(cotangent, positions)
    if not node.attrs[0]:
        # Of several writes to one place, only the last has any effect.
        order = reshape(arange(positions.size), positions.shape)
        last = gather(scatter(zeros(x.shape, INT), positions, order), positions)
        arriving = where(last.eq(order), arriving, 0.0)
        cotangent = scatter(cotangent, positions, 0.0)
    back.add(values, arriving)
    back.add(x, cotangent)


def _offsets_of_parts(step: Node, parts: Sequence[Node]) -> list[int]:
    axis = step.attrs[0]
    starts = np.cumsum([0] + [part.shape[axis] for part in parts[:-1]])
    return [int(start) * c_strides(step.shape)[axis] for start in starts]


def _pull_concatenate(back: Pullback, node: Node, cotangent: Node) -> None:
    for part, offset in zip(node.args, _offsets_of_parts(node, node.args), strict=True):
        back.add(part, view(cotangent, part.shape, c_strides(node.shape), offset))


def _expand_concatenate(step: Node, *parts: Node) -> Node:
    whole = empty(step.shape, step.dtype)
    for part, offset in zip(parts, _offsets_of_parts(step, parts), strict=True):
        whole = update(whole, part, c_strides(step.shape), offset)
    return whole


def _pull_reduce(back: Pullback, node: Node, cotangent: Node) -> None:
    (x,), (kind, axes) = node.args, node.attrs
    kept = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    if kind in SUMS:
        back.add(x, broadcast(reshape(cotangent, kept), x.shape))
        return
    extreme = x.eq(reshape(node, kept))
    share = cotangent / reduce("sum", cast(extreme, FLOAT), axes)
    back.add(x, where(extreme, reshape(share, kept), 0.0), partly_zero=True)


define(
    Op("empty", lambda step: np.zeros((1, *step.shape), step.dtype)),
    Op("arange", lambda step: np.arange(step.shape[0])[None]),
    Op("view", _view_value, _pull_view, selects=True),
    Op("update", _update_value, _pull_update, selects=True),
    Op("gather", _gather_value, _pull_gather, selects=True),
    Op("scatter", _scatter_value, _pull_scatter, selects=True),
    Op("concatenate", _concatenate_value, _pull_concatenate, _expand_concatenate),
    Op("reduce", _reduce_value, _pull_reduce),
)
