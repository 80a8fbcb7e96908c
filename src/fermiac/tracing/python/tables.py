"""Traced values in pandas.

A table's traced columns are kept beside it, not in it. A short Series holds its entries as objects,
so that pandas itself looks up the labels.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.kinds import Kind, kind_of, relabelled, same_labels, with_kind
from fermiac.tracing.python.values import UNBOUND, is_pandas
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_LONGEST_SERIES = 1000


def is_table(x: Any) -> bool:
    return type(x).__name__ == "DataFrame" and is_pandas(x)


def has_traced_entries(x: Any) -> bool:
    """Whether it is such a Series, or its array."""
    if not (type(x) is np.ndarray or (type(x).__name__ == "Series" and is_pandas(x))):
        return False
    is_short = x.dtype == object and x.size <= _LONGEST_SERIES
    return is_short and any(isinstance(entry, Tracer) for entry in np.ravel(x))


def made_by_pandas(machine: Machine, cls: type, data: Any = None, *args: Any, **named: Any) -> Any:
    """A Series or DataFrame of traced `data`, or NotImplemented."""
    is_matrix = isinstance(data, Tracer) and data.ndim == 2 and not data.labels
    if cls.__name__ == "DataFrame" and is_matrix and list(named) == ["columns"]:
        data, named = dict(zip(named["columns"], data.T, strict=True)), {}
    if cls.__name__ == "DataFrame" and isinstance(data, dict) and not args and not named:
        known = {k: x for k, x in data.items() if not isinstance(x, Tracer)}
        blanks = {k: np.zeros(x.shape)[()] for k, x in data.items() if k not in known}
        index = next((labels[0] for x in data.values() if (labels := kind_of(x).labels)), None)
        table = machine.natively(cls, data | blanks, index)
        for name in blanks:
            assign_column(machine, table, name, data[name])
        return table
    if cls.__name__ != "Series":
        return NotImplemented
    if isinstance(data, dict) and not args and "index" not in named:
        data, named = list(data.values()), named | {"index": list(data)}
    if labels := kind_of(data).labels:
        if args or "index" in named:
            raise UntraceableError("a Series of traced values is given new labels")
        named = named | {"index": labels[0]}
    values = machine.call(np.array, data, named.pop("dtype", None))
    if values.ndim != 1 or not 0 < len(values) <= _LONGEST_SERIES:
        return NotImplemented
    return machine.natively(cls, np.fromiter(values, object, len(values)), *args, **named)


def as_traced(x: Any) -> Tracer:
    tracer: Tracer = with_kind(node_of(np.asarray(x, object)), kind_of(x))
    return tracer


def assigned_column(machine: Machine, table: Any, key: Any) -> Any:
    """`table[key]` if this call has assigned it, and otherwise UNBOUND: pandas may then look."""
    columns = machine.heap.shadow(table)
    if not (isinstance(key, str) and (key in columns or key in table.columns)):
        check_unassigned(machine, table)
        return UNBOUND
    machine.heap.read(columns, key)
    return columns.get(key, UNBOUND)


def check_unassigned(machine: Machine, table: Any) -> None:
    """Before pandas is given the whole table."""
    columns = machine.heap.shadow(table)
    machine.heap.read(columns)
    if columns:
        raise UntraceableError("a DataFrame with a traced column can only be read column by column")


def assign_column(machine: Machine, table: Any, name: str, value: Any) -> None:
    if (labels := kind_of(value).labels) and not same_labels(labels[0], table.index):
        raise UntraceableError("a column is assigned whose index differs from its table's")
    columns = machine.heap.shadow(table)
    machine.heap.write(columns, name)
    if isinstance(value, Tracer):
        columns[name] = with_kind(
            np.broadcast_to(value, len(table)), Kind(False, kind_of(value).dtype, (table.index,))
        )
    else:
        columns[name] = machine.natively(lambda: table.assign(**{name: value})[name])


def mapped_series(machine: Machine, series: Any, mapping: Any) -> Any:
    """`series.map(mapping)`, for a dict or Series of traced numbers."""
    mapping = dict(mapping)
    positions = series.map({key: i for i, key in enumerate(mapping)}).astype(float).fillna(-1)
    values = machine.call(np.array, [*mapping.values(), np.nan])
    return relabelled(values[positions.to_numpy(int)], (series.index,))
