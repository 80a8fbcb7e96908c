"""What pandas does otherwise than NumPy, for traced arrays that stand for a Series or DataFrame.

It matches operands by label, which is compiled only if the labels are the same. Its reductions
skip NaN, and its `std` and `var` divide by n - 1.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.graph.nodes import FLOAT
from fermiac.graph.program import ancestors
from fermiac.tracing.kinds import kind_of, relabelled, same_labels
from fermiac.tracing.numpy.masked import Masked, same_value
from fermiac.tracing.tracer import InexactError, Tracer, UntraceableError, may_raise, node_of

_REDUCTIONS = {
    "sum", "prod", "mean", "min", "max", "amin", "amax", "std", "var", "argmin", "argmax", "any",
    "all",
}  # fmt: skip
_RUNNING = ("cumsum", "cumprod")
_KEEP_LABELS = ("clip", "round", "around", "copy", "astype")
_FILLED = ("sum", "prod", "mean", "std", "var")


def _matched(a: Any, b: Any) -> Any:
    if not same_labels(a, b):
        raise UntraceableError("pandas would match these by label, and their labels differ")
    return a


def joint_labels(operands: Any) -> tuple[Any, ...] | None:
    """Of an operation entry by entry. A Series goes with a DataFrame's columns."""
    found = [labels for x in operands if (labels := kind_of(x).labels)]
    longest = max(found, key=len, default=None)
    for labels in found:
        for pair in zip((longest or ())[::-1], labels[::-1], strict=False):
            _matched(*pair)
    return longest


def labelled(x: Any, labels: tuple[Any, ...] | None) -> Any:
    fits = isinstance(x, Tracer) and x.ndim == len(labels or ()) > 0
    if isinstance(x, Tracer) and (labels if fits else None) is not x.labels:
        return relabelled(x, labels if fits else None, x.python)
    return x


def labelled_like(x: Any, *operands: Any) -> Any:
    """The result of a method that keeps a Series' labels, unless it has chosen others."""
    labels = joint_labels(operands)
    return x if kind_of(x).labels else labelled(x, labels)


def as_pandas_does(
    function: Any, ufunc: Any, call: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """`call(*args, **kwargs)` for a function of which some arguments have labels."""
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    operands = (owner, *args) if kind_of(owner).labels else args
    if ufunc is np.matmul or (name == "dot" and function is not np.dot):
        left, right = (kind_of(x).labels or () for x in operands[:2])
        if left and right:
            _matched(left[-1], right[0])
        return labelled(call(*args, **kwargs), left[:-1] + right[1:])
    first = kind_of(operands[0]).labels if operands else None
    is_method = getattr(function, "__objclass__", None) is np.ndarray
    of_numpy = is_method or function is getattr(np, name, None)
    if ufunc or (first and of_numpy and name in _KEEP_LABELS and function is not np.copy):
        labels = joint_labels(operands)
        result = call(*args, **kwargs)
        return result if result is args[0] else labelled(result, labels)
    if first and of_numpy and isinstance(args[0], Tracer) and name in (*_REDUCTIONS, *_RUNNING):
        return _reduced(name, is_method, *args, **kwargs)
    return labelled(call(*args, **kwargs), first[::-1] if first and name == "transpose" else None)


def _reduced(
    name: str, is_method: bool, x: Any, axis: Any = ..., skipna: bool = True, **options: Any
) -> Any:
    labels, x = x.labels, relabelled(x)
    if axis is ...:
        axis = 0 if is_method or name in _RUNNING else None
    axis = {"index": 0, "columns": 1}.get(axis, axis)
    if name in ("std", "var"):
        options.setdefault("ddof", int(is_method))
    skips = skipna and x.dtype.kind == "f" and name not in ("any", "all")
    if skips and (name not in _FILLED or _has_gaps(x)):
        result = getattr(np, "nan" + name.replace("am", "m", name.startswith("am")))(
            x, axis, **options
        )
        result = np.where(np.isnan(x), np.nan, result) if name in _RUNNING else result
    else:
        result = getattr(np, name)(x, axis, **options)
        if skips:  # a plain sum can be shortened, and shows by itself whether it met a NaN
            may_raise(node_of(np.isnan(result).any()), InexactError("pandas skips a NaN"))
    if name not in _RUNNING:
        labels = tuple(index for i, index in enumerate(labels) if axis not in (None, i))
    return labelled(result, labels)


def _has_gaps(x: Tracer) -> bool:
    """Whether it may be empty, or is made from data with NaN in them."""
    if isinstance(x, Masked):
        return True
    data = (node for node in ancestors([x.node]) if node.op == "const" and node.dtype == FLOAT)
    return any(np.isnan(node.attrs[0]).any() for node in data)


def selected_labels(x: Any, index: Any, by_position: bool = False) -> tuple[Any, ...] | None:
    """The labels of `x[index]` or `x.iloc[index]`, provided that NumPy picks the same entries."""
    labels = kind_of(x).labels
    if labels is None:
        return None
    if len(labels) > 1:
        raise UntraceableError("a DataFrame of traced values is indexed")
    [axis], is_slice = labels, isinstance(index, slice)
    is_mask = getattr(index, "dtype", None) == np.dtype(bool)
    if is_mask:
        joint_labels((x, index))
    elif not (by_position or is_slice):
        counts = hasattr(axis, "take") and np.array_equal(axis, range(len(axis)))
        if not counts or isinstance(x, Masked):
            raise UntraceableError("a Series of traced values is indexed by label")
        label = Tracer(node_of(index))
        may_raise(node_of(np.any((label < 0) | (label >= len(axis)))), KeyError("no such label"))
    if is_mask and isinstance(index, Tracer):
        return (_Selection(axis, index),)
    parts = (index.start, index.stop, index.step) if is_slice else (index,)
    if any(isinstance(part, Tracer) for part in parts) or not hasattr(axis, "take"):
        return (object(),)
    return (axis[index if is_slice else np.asarray(index)],) if is_slice or np.ndim(index) else None


class _Selection:
    """The labels that a traced mask picks."""

    def __init__(self, axis: Any, mask: Tracer) -> None:
        self.axis, self.mask = axis, mask.full.node if isinstance(mask, Masked) else mask.node

    def equals(self, other: Any) -> bool:
        alike = isinstance(other, _Selection) and same_labels(self.axis, other.axis)
        return alike and same_value(self.mask, other.mask)
