"""Elimination without subtraction (Grassmann, Taksar and Heyman, 1985), a block at a time.

Watching a chain only while it is outside a block of states gives a smaller chain. Its rates are
sums of products of the old ones, provided that the chance of leaving a state is found by adding up
its moves and never as one minus the chance of staying. So every number keeps its relative accuracy.
Diagonals are never read. One state, the root, is kept to the end.

LAPACK subtracts only to find a pivot, and no pivot is below its state's rate of leaving the block.
So it may take any block that every state is quick to leave.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fermiac.markov.common import Floats, Indices, Unsolved, reordered
from fermiac.markov.settings import SETTINGS

_SLACK = 2**17  # never touched; with it, malloc keeps all that a call frees for the next
_SMALLEST_BLOCK = 8
_SMALL_STACK = 48**2  # entries, for which a call from Python costs more than the arithmetic

# Underflow is the one way left to lose accuracy. It shifts a rate by less than _UNDERFLOW in all,
# and one more right-hand side bounds the effect of that on each entry of the answer.
_UNDERFLOW = 1e-312
_OUT_OF_RANGE = "its probabilities span more than the range of floating point"


class Blocks(NamedTuple):
    """A stack of eliminated blocks with no moves between them. Index -1 is padding."""

    own: Indices  # (blocks, k)
    rest: Indices  # (blocks, m): the neighbours that remain
    visits: Floats  # (blocks, k, k): mean visits before the block is left
    exits: Floats  # (blocks, k, m): where it is left for
    inflow: Floats  # (blocks, m, k): rates into it


def eliminate(
    fronts: Floats, count: int, out: Floats | None = None
) -> tuple[Floats, Floats, Floats, Floats]:
    """Remove the first ``count`` states of each matrix: visits, exits, inflow and the new rates."""
    outflow, inflow = fronts[:, :count, count:], fronts[:, count:, :count]
    visits = _visits(fronts[:, :count, :count], outflow.sum(axis=2))
    exits = visits @ outflow
    remaining = np.matmul(inflow, exits, out=out)
    remaining += fronts[:, count:, count:]
    return visits, exits, inflow, remaining


def _visits(rates: Floats, leaving: Floats) -> Floats:
    """The inverse of I - Q, given Q off the diagonal and the rate of leaving from each row."""
    size = rates.shape[1]
    if rates.size <= _SMALL_STACK:
        system = np.negative(rates, order="C")
        diagonal = system.reshape(len(rates), -1)[:, :: size + 1]
        diagonal[:] = 0
        diagonal[:] = total = leaving - system.sum(axis=2)
        if (leaving > SETTINGS.quick_exit * total + SETTINGS.negligible).all():
            return np.linalg.inv(system.mT).mT  # columns that dominate are never pivoted
    if size <= _SMALLEST_BLOCK:
        return _visits_state_by_state(rates, leaving)
    half = size // 2
    forth, back = rates[:, :half, half:], rates[:, half:, :half]
    first = _visits(rates[:, :half, :half], leaving[:, :half] + forth.sum(axis=2))
    crossing, returning = first @ forth, back @ first
    second = _visits(
        rates[:, half:, half:] + back @ crossing,
        leaving[:, half:] + (returning @ leaving[:, :half, None])[:, :, 0],
    )
    visits = np.empty(rates.shape)
    visits[:, half:, half:] = second
    visits[:, half:, :half] = second @ returning
    visits[:, :half, half:] = crossing @ second
    visits[:, :half, :half] = first + crossing @ visits[:, half:, :half]
    return visits


def _visits_state_by_state(rates: Floats, leaving: Floats) -> Floats:
    """Gauss-Jordan on [rates, leaving, I], with the stack as the last and fastest axis."""
    size = rates.shape[1]
    table = np.empty((size, 2 * size + 1, len(rates)))
    table[:, :size] = rates.transpose(1, 2, 0)
    table[:, size] = leaving.T
    table[:, size + 1 :] = np.eye(size)[:, :, None]
    for state in range(size):
        live = slice(state + 1, size + state + 2)
        row = table[state, live] / table[state, state + 1 : size + 1].sum(axis=0)
        table[:, live] += table[:, state, None] * row
        table[state, live] = row
    return np.ascontiguousarray(table[:, size + 1 :].transpose(2, 0, 1))


def dense_blocks(rates: Floats, root: int) -> Iterator[Blocks]:
    """Eliminate all but the root, in panels.

    Every other state goes first, then every other of those left, and so on: moves are often to
    nearby states, and panels that hold no neighbours are quickly left.
    """
    number = np.arange(1, len(rates) + 1)
    turn = number & -number
    turn[root] = len(rates) + 1
    states = turn.argsort(kind="stable")[None]
    # Fresh memory costs as much as the arithmetic, so fronts take turns in two places.
    used, spare = np.empty((2, rates.size + _SLACK))[:, : rates.size]
    front = reordered(rates, states[0], used.reshape(rates.shape))[None]
    while (size := states.shape[1]) > 1:
        count = min(max(size // 8, SETTINGS.panels[0]), SETTINGS.panels[1], size - 1)
        room = spare[: (size - count) ** 2].reshape(1, size - count, -1)
        visits, exits, inflow, front = eliminate(front, count, room)
        own, states, used, spare = states[:, :count], states[:, count:], spare, used
        yield Blocks(own, states, visits, exits, inflow.copy())


@np.errstate(all="ignore")
def stationary(elimination: Iterable[Blocks], size: int, root: int) -> Floats:
    """The stationary law of an irreducible chain."""
    weights, influence = stationary_weights(elimination, size, root)
    law: Floats = weights / float(weights.sum())
    _check_underflow(law, influence)
    return law


@np.errstate(all="ignore")
def stationary_of_each(stack: Floats) -> Floats:
    """The stationary laws of many small irreducible chains of one size."""
    count, size, _ = stack.shape
    states = np.arange(count * size).reshape(count, size)
    blocks = Blocks(states[:, :-1], states[:, -1:], *eliminate(stack, size - 1)[:3])
    weights, influence = stationary_weights([blocks], states.size, states[:, -1]).reshape(
        2, -1, size
    )
    laws: Floats = weights / weights.sum(axis=1, keepdims=True)
    _check_underflow(laws, influence)
    return laws


@np.errstate(all="ignore")
def stationary_weights(elimination: Iterable[Blocks], size: int, root: int | Indices) -> Floats:
    """Two rows: mean visits between returns to the root, and before it from all starts in sum."""
    sources = np.zeros((size + 1, 2))
    sources[:size, 1] = 1
    steps = []
    for own, rest, visits, exits, inflow in elimination:
        entering = sources.take(own, axis=0)
        steps.append((own, rest, visits.mT @ entering, (inflow @ visits).mT))
        _add_rows(sources, rest, exits.mT @ entering)
    known = np.zeros_like(sources)
    known[root, 0] = 1
    return _substitute(steps, known).T


@np.errstate(all="ignore")
def accumulated(elimination: Iterable[Blocks], gains: Floats) -> Floats:
    """From each start, the mean total of each column of ``gains`` until the root is reached."""
    pending = np.zeros(np.add(gains.shape, 1))
    pending[:-1, :-1], pending[:-1, -1] = gains, 1
    steps = []
    for own, rest, visits, exits, inflow in elimination:
        inside = visits @ pending.take(own, axis=0)
        steps.append((own, rest, inside, exits))
        _add_rows(pending, rest, inflow @ inside)
    solution = _substitute(steps, np.zeros_like(pending))
    totals, times = solution[:, :-1], solution[:, -1:]
    _check_underflow(totals, times * np.maximum(totals.max(axis=0), 1))
    return totals


def _add_rows(table: Floats, rows: Indices, values: Floats) -> None:
    """``np.add.at`` is many times quicker on a flat array."""
    places = rows[..., None] * table.shape[1] + np.arange(table.shape[1])
    np.add.at(table.reshape(-1), places.ravel(), values.ravel())


def _substitute(steps: list[tuple[Indices, Indices, Floats, Floats]], known: Floats) -> Floats:
    while steps:
        own, rest, inside, weights = steps.pop()
        known[own] = inside + weights @ known.take(rest, axis=0)
    return known[:-1]


def _check_underflow(answer: Floats, influence: Floats) -> None:
    harmless = _UNDERFLOW * influence <= SETTINGS.tolerance * answer + SETTINGS.negligible
    if not (harmless.all() and np.isfinite(answer).all()):
        raise Unsolved(_OUT_OF_RANGE)
