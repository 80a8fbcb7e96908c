"""The limit of a sequence of sums, by Wynn's (1956) epsilon algorithm.

Only the table's even columns are formed, by his cross rule. Each holds its newest entry first.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fermiac.graph.gradient import value_and_gradient
from fermiac.graph.nodes import FLOAT, INT, Type
from fermiac.tracing.control import loop, repeat, select
from fermiac.tracing.scipy.functions import EPSILON, sealed
from fermiac.tracing.tracer import Array, Tracer, node_of

_COLUMNS = 12
LENGTH = 2 * _COLUMNS + 1
_NO_COLUMN = np.full(LENGTH, np.inf)


class Sequence(NamedTuple):
    sums: Array = np.zeros(LENGTH)
    stages: Array = np.zeros(LENGTH, int)
    """How many bisections had been made at each."""
    length: Array = 0
    """How many of the newest are of use."""
    limits: Array = np.full(3, np.inf)
    """The last three that were found, whose spread is the next one's error."""

    def appended(self, total: Array, stage: Array) -> Sequence:
        length = np.minimum(self.length + 1, LENGTH)
        return Sequence(_pushed(total, self.sums), _pushed(stage, self.stages), length, self.limits)


class Limit(NamedTuple):
    value: Array
    error: Array
    column: Array


def _pushed(new: Array, older: Array) -> Array:
    return np.append(new, older[:-1])


def _next_column(before: Array, column: Array) -> Array:
    newest, centre, oldest = column[:-2], column[1:-1], column[2:]
    total = 1 / (centre - before[2:]) + 1 / (newest - centre) - 1 / (centre - oldest)
    return np.append(centre + 1 / total, np.zeros(2))


def _agree(a: Array, b: Array) -> Array:
    return abs(a - b) <= EPSILON * np.minimum(np.maximum(abs(a), abs(b)), np.finfo(float).max)


def extrapolated(sequence: Sequence) -> tuple[Limit, Sequence]:
    """The best entry of the table, and the sequence without any part that behaves irregularly."""

    def deepen(i: Array, state: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
        before, column, best, length, _ = state
        newest, centre, oldest = column[0], column[1], column[2]
        following, spread = (
            _next_column(before, column),
            abs(newest - centre) + abs(centre - oldest),
        )
        is_exact = _agree(newest, centre) & _agree(centre, oldest)
        is_irregular = _agree(newest, centre) | _agree(centre, oldest) | _agree(centre, before[2])
        is_irregular |= ~(abs(centre) > 1e-4 * abs(following[0] - centre))
        new = Limit(following[0], spread + abs(following[0] - newest), i + 1)
        best = select(~is_irregular & (new.error <= best.error), new, best)
        best = select(is_exact, Limit(newest, spread, i), best)
        length = np.where(is_irregular & ~is_exact, 2 * i + 1, length)
        return ~is_irregular & (2 * i + 5 <= length), (column, following, best, length, is_exact)

    start = _NO_COLUMN, sequence.sums, Limit(sequence.sums[0], np.inf, 0), sequence.length, False
    _, _, best, length, is_exact = loop(deepen, start, sequence.length >= 3)
    error = np.where(is_exact, best.error, abs(best.value - sequence.limits).sum())
    limits = np.where(is_exact, sequence.limits, _pushed(best.value, sequence.limits))
    best = best._replace(error=np.maximum(error, 5 * EPSILON * abs(best.value)))
    return best, sequence._replace(length=length, limits=limits)


def sensitivities(sums: Array, column: Array) -> Array:
    """The derivative of a column's newest entry in each of the sums."""

    def entry(sums: Array, column: Array) -> Array:
        def deepen(i: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            return select(i < column, (pair[1], _next_column(*pair)), pair)

        return repeat(_COLUMNS, deepen, (_NO_COLUMN, sums))[1][0]

    graph = sealed(entry, [Type((LENGTH,), FLOAT), Type((), INT)])
    return Tracer(value_and_gradient(graph, [node_of(sums), node_of(column)], [0])[1][0])
