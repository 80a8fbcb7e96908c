"""Elimination of single states in wide numbers, where nothing can underflow.

Each round removes many states that have few moves and none between them. That is quick for chains
shaped like a line, ring or tree, and the last resort for others. The last state is the root.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fermiac.markov.common import Floats, Indices, Mask, Matrix, Unsolved, moves, ranges
from fermiac.markov.settings import SETTINGS
from fermiac.markov.wide import Wide


class _Moves(NamedTuple):
    source: Indices
    target: Indices
    rate: Wide

    def where(self, chosen: Indices) -> "_Moves":
        return _Moves(self.source[chosen], self.target[chosen], self.rate[chosen])


class _Round(NamedTuple):
    removed: Indices
    kept: Indices
    leaving: Wide  # the total rate out of each removed state, and 1 for the others
    inward: _Moves
    outward: _Moves  # as probabilities

    @property
    def size(self) -> int:
        return len(self.removed) + len(self.kept)

    def spread(self, of_kept: Wide) -> Wide:
        """With zeros for the removed states."""
        values = Wide.of(np.zeros(self.size))
        values[self.kept] = of_kept
        return values


def _choose(graph: _Moves, size: int, rng: np.random.Generator) -> Mask:
    """States that create fewer new moves than any neighbour would."""
    created = np.bincount(graph.source, None, size) * np.bincount(graph.target, None, size)
    cost = np.floor(np.log2(created + 1)) + rng.random(size)
    cost[-1] = np.inf
    chosen = cost <= np.sort(cost[:-1])[(size - 1) // 2] + 1
    source, target = graph.source, graph.target
    chosen[np.where(cost[source] > cost[target], source, target)] = False
    return np.asarray(chosen)


def _rounds(rates: Matrix) -> Iterator[_Round]:
    size = rates.shape[0]
    source, target, values = moves(rates)
    graph = _Moves(source, target, Wide.of(values))
    rng = np.random.default_rng(0)  # only breaks ties
    work = 0
    while size > 1:
        removed = _choose(graph, size, rng)
        leaves, enters = removed[graph.source], removed[graph.target]
        inward, outward = graph.where(np.flatnonzero(enters)), graph.where(np.flatnonzero(leaves))
        leaving = outward.rate.sum_by(outward.source, size)
        kept = np.flatnonzero(~removed)
        leaving.mantissa[kept], leaving.exponent[kept] = 1, 0
        outward = outward._replace(rate=outward.rate / leaving[outward.source])
        yield _Round(np.flatnonzero(removed), kept, leaving, inward, outward)

        counts = np.bincount(outward.source, None, size)
        onward = counts[inward.target]
        handled = len(graph.source) + int(onward.sum())
        work += handled
        if handled > SETTINGS.most_reduced_moves or work > 15 * SETTINGS.most_reduced_moves:
            raise Unsolved("it has too many moves to eliminate one state at a time")
        first = inward.where(np.repeat(np.arange(len(onward)), onward))
        second = outward.where(ranges((np.cumsum(counts) - counts)[inward.target], onward))
        others = graph.where(np.flatnonzero(~(leaves | enters)))
        number = np.cumsum(~removed) - 1
        size = len(kept)
        graph = _merged(
            number[np.concatenate([others.source, first.source])],
            number[np.concatenate([others.target, second.target])],
            Wide.join(others.rate, first.rate * second.rate),
            size,
        )


def _merged(source: Indices, target: Indices, rate: Wide, size: int) -> _Moves:
    """Sorted by source, with parallel moves added up and loops dropped."""
    away = np.flatnonzero(source != target)
    keys = source[away] * size + target[away]
    order = np.argsort(keys, kind="stable")
    new = np.diff(keys[order], prepend=-1) > 0
    order = away[order]
    total = rate[order].sum_by(np.cumsum(new) - 1, int(new.sum()))
    return _Moves(source[order[new]], target[order[new]], total)


def stationary(rates: Matrix) -> Floats:
    """The stationary law of an irreducible chain."""
    weights = Wide.of(np.ones(1))
    for step in reversed(list(_rounds(rates))):
        weights, inward = step.spread(weights), step.inward
        inflow = (weights[inward.source] * inward.rate).sum_by(inward.target, step.size)
        weights[step.removed] = inflow[step.removed] / step.leaving[step.removed]
    return weights.normalised()


def accumulated(rates: Matrix, gains: Floats) -> Floats:
    """From each start, the mean total of each column of ``gains`` until the root is reached."""
    rounds = list(_rounds(rates))
    return np.stack([_total(rounds, column) for column in gains.T], axis=1)


def _total(rounds: list[_Round], gains: Floats) -> Floats:
    pending = Wide.of(gains)
    collected = []
    for step in rounds:
        pending, inward = pending / step.leaving, step.inward
        collected.append(pending[step.removed])
        passed = (inward.rate * pending[inward.target]).sum_by(inward.source, step.size)
        pending = pending[step.kept] + passed[step.kept]
    totals = Wide.of(np.zeros(1))
    for step in reversed(rounds):
        totals, outward = step.spread(totals), step.outward
        later = (outward.rate * totals[outward.target]).sum_by(outward.source, step.size)
        totals[step.removed] = collected.pop() + later[step.removed]
    return totals.floats()
