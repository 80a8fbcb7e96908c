"""Reductions and cumulative forms by axis, and the methods of ufuncs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fermiac.graph import arrays
from fermiac.graph.arithmetic import where as select
from fermiac.graph.control import scan
from fermiac.graph.maths.logistic import shift_by
from fermiac.graph.nodes import BOOL, FLOAT, INT, Node, Shape, broadcast, cast, known
from fermiac.tracing.numpy.creation import array, asarray
from fermiac.tracing.numpy.indexing import setitem
from fermiac.tracing.numpy.masked import Masked, ranks
from fermiac.tracing.numpy.shapes import along, concatenate, ravel
from fermiac.tracing.numpy.ufuncs import choose, deliver
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.tracer import (
    Array,
    Tracer,
    UntraceableError,
    as_tracer,
    may_raise,
    node_of,
    traced,
    writable,
)

_UNROLLED = 4  # a fold of at most this many terms needs no loop
_IDENTITIES = {np.fmax: math.nan, np.fmin: math.nan, np.maximum: -math.inf, np.minimum: math.inf}
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)


def _axes(axis: Any, ndim: int) -> Shape:
    return tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)


def _operand(ufunc: Any, a: Array, dtype: Any) -> Array:
    x = asarray(a, bool if ufunc in _LOGICAL else dtype)
    return x.astype(int) if x.dtype.kind == "b" and ufunc in (np.add, np.multiply) else x


def _identity(ufunc: Any, dtype: str) -> Node:
    value = _IDENTITIES.get(ufunc, ufunc.identity)
    if value is None:
        raise UntraceableError(f"{ufunc.__name__} can't be reduced over a selection")
    if dtype != FLOAT and not math.isfinite(value):
        greatest = ufunc in (np.minimum, np.fmin)
        value = greatest if dtype == BOOL else 2**63 - 1 if greatest else -(2**63)
    return cast(value, dtype)


def _fold(ufunc: Any, rows: Node, keep: bool) -> Node:
    """Combine the rows in turn, and give the last result or, with `keep`, all of them."""

    def combined(a: Node, b: Node) -> Node:
        return node_of(traced(ufunc, Tracer(a), Tracer(b)))

    n, first = rows.shape[0], arrays.row(rows, 0)
    first = cast(first, combined(first, first).dtype)
    if n <= _UNROLLED:
        totals = [first]
        for i in range(1, n):
            totals.append(combined(totals[-1], arrays.row(rows, i)))
        return arrays.stack(totals) if keep else totals[-1]

    def step(i: Node, state: list[Node]) -> list[Node]:
        total = combined(state[0], arrays.row(rows, i + 1))
        return [total, *(arrays.with_row(stack, i + 1, total) for stack in state[1:])]

    stacks = [arrays.with_row(arrays.empty(rows.shape, first.dtype), 0, first)] if keep else []
    return scan(n - 1, step, [first, *stacks])[-1]


def _reduced(ufunc: Any, x: Node, axes: Shape) -> Node:
    rest = tuple(axis for axis in range(x.ndim) if axis not in axes)
    shape, count = tuple(x.shape[a] for a in rest), math.prod(x.shape[a] for a in axes)
    if ufunc is np.add or (ufunc in (np.maximum, np.minimum) and x.dtype != BOOL):
        return arrays.reduce("sum" if ufunc is np.add else ufunc.__name__[:3], x, axes)
    if x.dtype == BOOL and ufunc in (np.logical_or, np.maximum, np.bitwise_or):
        return arrays.reduce("sum", x, axes) > 0
    if x.dtype == BOOL and ufunc in (np.logical_and, np.minimum, np.bitwise_and):
        return arrays.reduce("sum", ~x, axes).eq(0)
    if (value := known(x)) is not None:
        return node_of(ufunc.reduce(value, axes))
    if ufunc is np.logaddexp:
        shift = shift_by(arrays.reduce("max", cast(x, FLOAT), axes))
        kept = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
        terms = np.exp(Tracer(x - arrays.reshape(shift, kept)))
        return node_of(np.log(terms.sum(axes))) + shift
    return _fold(ufunc, arrays.reshape(arrays.transpose(x, axes + rest), (count, *shape)), False)


@implements(np.ufunc.reduce)
def reduce(
    ufunc: Any,
    array: Array,
    axis: Any = 0,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    x = _operand(ufunc, array, dtype)
    axes = _axes(axis, x.ndim)
    if isinstance(x, Masked):
        mask, arguments = x.mask, (axes, None, None, keepdims, initial)
        if x.axis not in axes:
            after = sum(keepdims or a not in axes for a in range(x.axis + 1, x.ndim))
            result = reduce(ufunc, x.full, *arguments, where)
            return deliver(Masked(result, arrays.reshape(mask, mask.shape[: after + 1])), out)
        if ufunc.identity is None and initial is None:
            may_raise(node_of(x.length == 0), ValueError("zero-size array to reduction operation"))
        return deliver(reduce(ufunc, x.full, *arguments, Tracer(mask) & where), out)
    node = x.node
    if where is not True:
        node = select(node_of(where), node, _identity(ufunc, node.dtype))
    if not node.size and initial is not None:
        node = broadcast(node_of(initial), tuple(n for a, n in enumerate(x.shape) if a not in axes))
        initial = None
    else:
        node = _reduced(ufunc, node, axes)
    if keepdims:
        node = arrays.reshape(node, tuple(1 if a in axes else n for a, n in enumerate(x.shape)))
    return deliver(Tracer(node) if initial is None else traced(ufunc, initial, node), out)


@implements(np.ufunc.accumulate)
def accumulate(
    ufunc: Any, array: Array, axis: Any = 0, dtype: Any = None, out: Array = None
) -> Any:
    x = _operand(ufunc, ravel(array) if axis is None else array, dtype)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if isinstance(x, Masked):
        filled = select(x.mask, x.full.node, _identity(ufunc, x.dtype.name))
        return deliver(Masked(accumulate(ufunc, filled, axis), x.mask), out)
    if (value := known(x.node)) is not None:
        return deliver(Tracer(node_of(ufunc.accumulate(value, axis))), out)
    totals = Tracer(_fold(ufunc, node_of(x.swapaxes(0, axis) if axis else x), True))
    return deliver(totals.swapaxes(0, axis).copy() if axis else totals, out)


@implements(np.ufunc.outer)
def _outer(ufunc: Any, a: Array, b: Array, **options: Any) -> Array:
    return traced(ufunc, as_tracer(a)[(..., *(None,) * as_tracer(b).ndim)], b, **options)


@implements(np.ufunc.at)
def _at(ufunc: Any, a: Array, indices: Any, b: Array = None) -> None:
    target = writable(a)
    if ufunc in (np.add, np.subtract):
        setitem(target, indices, b if ufunc is np.add else -as_tracer(b), add=True)
        return
    positions = Tracer(arrays.arange(target.size)).reshape(target.shape)[indices]
    operands = [] if b is None else [ravel(broadcast(node_of(b), positions.shape)).node]
    places = positions.ravel().node

    def step(i: Node, state: list[Node]) -> list[Node]:
        place = arrays.row(places, i)
        given = [arrays.gather(state[0], place), *(arrays.row(x, i) for x in operands)]
        return [arrays.scatter(state[0], place, traced(ufunc, *given).node)]

    if places.size:
        target.assign(scan(places.size, step, [target.node])[0])


@implements(np.ufunc.reduceat)
def _reduceat(ufunc: Any, array: Array, indices: Any, axis: int = 0) -> Array:
    """Stretches of about one length are padded to the longest of them, and reduced together."""
    x, starts = np.moveaxis(asarray(array), axis, 0), np.asarray(indices)
    lengths = np.maximum(np.diff(starts, append=len(x)), 1)
    octaves, results = np.frexp(lengths)[1], []
    for alike in (octaves == octave for octave in np.unique(octaves)):
        steps = np.arange(lengths[alike].max())
        inside = (steps < lengths[alike, None]).reshape(-1, len(steps), *(1,) * (x.ndim - 1))
        padded = x[np.minimum(starts[alike, None] + steps, len(x) - 1)]
        results.append(reduce(ufunc, padded, 1, where=inside))
    order = np.argsort(np.argsort(octaves, stable=True))
    return np.moveaxis(concatenate(results)[order], 0, axis)


def _reduction(ufunc: Any, typed: bool) -> Rule:
    def rule(a: Array, axis: Any = None, *args: Any, **options: Any) -> Array:
        rest: Any = args if typed or not args else (None, *args)
        return reduce(ufunc, a, axis, *rest, **options)

    return rule


def _cumulative(ufunc: Any) -> Rule:
    return lambda a, axis=None, dtype=None, out=None: accumulate(ufunc, a, axis, dtype, out)


def _replacing_nan(rule: Rule, value: float) -> Rule:
    return lambda a, *args, **options: rule(choose(as_tracer(a) != a, value, a), *args, **options)


_sum, _max, _min = (
    _reduction(np.add, True),
    *(_reduction(f, False) for f in (np.maximum, np.minimum)),
)


@implements(np.count_nonzero)
def _count_nonzero(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _sum(asarray(a, bool), axis, keepdims=keepdims)


@implements(np.ptp)
def _ptp(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _max(a, axis, keepdims=keepdims) - _min(a, axis, keepdims=keepdims)


def _count(x: Array, axis: Any, keepdims: bool, where: Array) -> Array:
    if where is True:
        return math.prod(x.shape[a] for a in _axes(axis, x.ndim))
    return _sum(np.ones_like(x, int) * where, axis, keepdims=keepdims)


def _mean(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    keepdims: bool = False,
    *,
    where: Array = True,
) -> Array:
    x = asarray(a, float)
    total = _sum(x if where is True else choose(where, x, 0.0), axis, keepdims=keepdims)
    return deliver(total / _count(x, axis, keepdims, where), out)


def _var(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Array = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Array = True,
) -> Array:
    x = asarray(a, float)
    deviations = choose(where, x - _mean(x, axis, keepdims=True, where=where), 0.0)
    freedom = np.maximum(_count(x, axis, keepdims, where) - ddof, 0)
    return deliver(_sum(deviations**2, axis, keepdims=keepdims) / freedom, out)


def _std(
    a: Array, axis: Any = None, dtype: Any = None, out: Array = None, *args: Any, **options: Any
) -> Any:
    return deliver(np.sqrt(_var(a, axis, dtype, None, *args, **options)), out)


def _skipping_nan(rule: Rule) -> Rule:
    return lambda a, *args, **options: rule(a, *args, **options, where=as_tracer(a) == a)


@implements(np.average)
def _average(
    a: Array,
    axis: Any = None,
    weights: Array = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Array:
    x = asarray(a, float)
    w = np.ones_like(x) if weights is None else asarray(weights, float)
    if w.ndim != x.ndim:
        w = np.moveaxis(array(w, ndmin=x.ndim), -1, axis)
    total = _sum(w * np.ones_like(x, int), axis, keepdims=keepdims)
    may_raise(node_of((total == 0).any()), ZeroDivisionError("Weights sum to zero"))
    mean = _sum(x * w, axis, keepdims=keepdims) / total
    return (mean, total) if returned else mean


def _position(extreme: Rule) -> Rule:
    def rule(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        if axis is None:
            found = rule(ravel(a), 0)
            return found.reshape((1,) * as_tracer(a).ndim) if keepdims else found
        if isinstance(a, Masked) and a.ndim == 1:
            places = Masked(Tracer(ranks(a.mask)), a.mask)
            return _min(places[(a == extreme(a)) | (a != a)], keepdims=keepdims)
        x = Tracer(node_of(a))
        n, after = x.shape[axis], x.ndim - 1 - normalize_axis_index(axis, x.ndim)
        order = arrays.reshape(arrays.arange(n), (n, *(1,) * after))
        best = (x == extreme(x, axis, keepdims=True)) | (x != x)
        return _min(choose(best, order, cast(n - 1, INT)), axis, keepdims=keepdims)

    return rule


def _position_among_numbers(extreme: Rule, worst: float) -> Rule:
    def rule(a: Array, axis: int | None = None, **options: Any) -> Array:
        may_raise(node_of(np.isnan(a).all(axis).any()), ValueError("All-NaN slice encountered"))
        return _replacing_nan(_position(extreme), worst)(a, axis, **options)

    return rule


def _from_initial(ufunc: Any) -> Callable[..., Array]:
    def rule(x: Array, *, axis: int = 0, dtype: Any = None, include_initial: bool = False) -> Array:
        totals = accumulate(ufunc, x, axis, dtype)
        initial = np.full_like(along(totals, axis, slice(int(include_initial))), ufunc.identity)
        return concatenate([initial, totals], axis)

    return rule


_BY_NAME: dict[str, Rule] = {
    "sum": _sum,
    "prod": _reduction(np.multiply, True),
    "max": _max,
    "amax": _max,
    "min": _min,
    "amin": _min,
    "any": _reduction(np.logical_or, False),
    "all": _reduction(np.logical_and, False),
    "mean": _mean,
    "var": _var,
    "std": _std,
    "argmax": _position(_max),
    "argmin": _position(_min),
    "cumsum": _cumulative(np.add),
    "cumprod": _cumulative(np.multiply),
    "cumulative_sum": _from_initial(np.add),
    "cumulative_prod": _from_initial(np.multiply),
    "nansum": _replacing_nan(_sum, 0),
    "nanprod": _replacing_nan(_reduction(np.multiply, True), 1),
    "nancumsum": _replacing_nan(_cumulative(np.add), 0),
    "nancumprod": _replacing_nan(_cumulative(np.multiply), 1),
    "nanargmax": _position_among_numbers(_max, -math.inf),
    "nanargmin": _position_among_numbers(_min, math.inf),
    "nanmax": _reduction(np.fmax, False),
    "nanmin": _reduction(np.fmin, False),
    "nanmean": _skipping_nan(_mean),
    "nanvar": _skipping_nan(_var),
    "nanstd": _skipping_nan(_std),
}
for _name, _rule in _BY_NAME.items():
    implements(*(getattr(owner, _name) for owner in (np, np.ndarray) if hasattr(owner, _name)))(
        _rule
    )
