"""Columns that a function assigns to a pandas table. They are kept beside it, not in it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.tracing.python.values import UNBOUND, is_pandas
from fermiac.tracing.tracer import Tracer, UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine


def is_table(x: Any) -> bool:
    return type(x).__name__ == "DataFrame" and is_pandas(x)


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
    if is_pandas(value) and not value.index.equals(table.index):
        raise UntraceableError("a column is assigned whose index differs from its table's")
    columns = machine.heap.shadow(table)
    machine.heap.write(columns, name)
    if isinstance(value, Tracer):
        columns[name] = np.broadcast_to(value, len(table)).copy()
    else:
        columns[name] = machine.natively(lambda: table.assign(**{name: value})[name])


def mapped_series(machine: Machine, series: Any, mapping: dict[Any, Any]) -> Any:
    """`series.map(mapping)`, for a dict of traced numbers."""
    positions = series.map({key: i for i, key in enumerate(mapping)}).astype(float).fillna(-1)
    values = machine.call(np.array, [*mapping.values(), np.nan])
    return values[positions.to_numpy(int)]
