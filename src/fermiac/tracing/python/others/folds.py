"""Reductions of an array of random length, each in a pass or two over its entries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.nodes import cast
from fermiac.tracing.kinds import as_python, relabelled
from fermiac.tracing.python.numbers import is_number
from fermiac.tracing.python.others.columns import (
    Entries,
)
from fermiac.tracing.python.prelude import one_of
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    node_of,
    raise_if_any,
)

if TYPE_CHECKING:
    pass

_FOLDS: dict[str, Any] = {
    "sum": np.add, "prod": np.multiply, "any": np.logical_or, "all": np.logical_and,
    "max": np.maximum, "amax": np.maximum, "min": np.minimum, "amin": np.minimum,
}  # fmt: skip


def reduced(x: Entries, name: str, is_builtin: bool, **options: Any) -> Any:
    """A reduction by name, or NotImplemented."""
    allowed = {"var": "ddof", "std": "ddof"}.get(name, "default" if is_builtin else "initial")
    if options.keys() - {allowed} or not all(map(is_number, options.values())):
        return NotImplemented
    if name in _FOLDS:
        if is_builtin:
            return _as_builtin_does(x, name, *options.values())
        return folded(x, _FOLDS[name], *options.values())
    if name in ("var", "std") or (name == "mean" and not options):
        total, count = x.folded(lambda value, total, n: [total + value, n + 1], 0.0, 0)
        if name == "mean":
            return total / count
        [squares] = x.folded(lambda value, s: [s + np.square(value - total / count)], 0.0)
        variance = squares / np.maximum(count - options.get("ddof", 0), 0)
        return variance if name == "var" else np.sqrt(variance)
    if options:
        return NotImplemented
    if name in ("len", "size"):
        return x.length()
    if name == "count_nonzero":
        return x.folded(lambda value, n: [n + (value != 0)], 0)[0]
    return NotImplemented


def folded(x: Entries, ufunc: Any, *initial: Any) -> Any:
    if ufunc.identity is not None:
        is_logical = ufunc in (np.logical_or, np.logical_and)
        start = np.array(
            ufunc.identity, bool if is_logical else np.result_type(x.column.dtype, int)
        )
        [total] = x.folded(lambda value, total: [ufunc(total, value)], start)
        return ufunc(total, cast(node_of(initial[0]), total.dtype.name)) if initial else total
    best, count = _extreme(x, ufunc)
    if initial:
        first = Tracer(cast(node_of(initial[0]), best.dtype.name))
        return np.where(count == 0, first, ufunc(best, first))
    raise_if_any(count == 0, ValueError("zero-size array to reduction operation"))
    return best


def _extreme(x: Entries, ufunc: Any) -> Any:
    def step(value: Array, best: Array, count: Array) -> list[Array]:
        return [np.where(count == 0, value, ufunc(best, value)), count + 1]

    return x.folded(step, np.zeros((), x.column.dtype), 0)


def _as_builtin_does(x: Entries, name: str, *default: Any) -> Any:
    if name in ("any", "all"):
        return as_python(folded(x, _FOLDS[name]))
    if name == "sum":
        total = relabelled(folded(x, np.add))
        total.python = x.length() == 0
        return total
    best, count = _extreme(x, _FOLDS[name])
    raise_if_any(best != best, InexactError("NaN is compared"))
    if default:
        return x.machine.call(one_of, count == 0, default[0], best)
    raise_if_any(count == 0, ValueError(f"{name}() of an empty sequence"))
    return best
