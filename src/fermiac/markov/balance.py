"""Detailed balance: the flow from i to j equals the flow from j to i.

Where it holds, the ratio of two neighbours' stationary masses is the ratio of the moves between
them. A spanning tree then gives the whole law, and every other move checks it.
"""

import numpy as np

from fermiac.markov.common import Floats, Indices, Matrix, Unsolved, assembled, entries
from fermiac.markov.settings import SETTINGS
from fermiac.markov.structure import depths
from fermiac.markov.wide import Wide

_ROUNDING = 2 * np.finfo(float).eps  # of one ratio of moves, multiplied in


def balanced_weights(matrix: Matrix, roots: Indices, tolerance: float = 0.0) -> Wide | None:
    """Weights in detailed balance, if any, for closed classes with one state each in ``roots``."""
    size = matrix.shape[0]
    rows, columns, forth = entries(matrix)
    if not np.array_equal(np.bincount(rows, None, size), np.bincount(columns, None, size)):
        return None
    back = matrix[columns, rows]
    if not back.all():
        return None

    def ratio(chosen: Indices) -> Wide:
        return Wide.of(back[chosen]) / Wide.of(forth[chosen])

    depth = depths(matrix, roots)
    upward = np.flatnonzero(depth.take(columns) < depth.take(rows))
    to_parent = upward[np.diff(rows[upward], prepend=-1) > 0]
    weights, above = Wide.of(np.ones(size + 1)), np.full(size + 1, size)
    weights[rows[to_parent]], above[rows[to_parent]] = ratio(to_parent), columns[to_parent]
    while above.min() < size:  # each pass doubles the number of ancestors multiplied in
        weights = weights * weights[above]
        above = above[above]

    upper = np.flatnonzero(rows < columns)
    # The first batch settles most chains that fail.
    for batch in np.split(upper, range(SETTINGS.cached, len(upper), SETTINGS.cached)):
        here, there = rows[batch], columns[batch]
        mismatch = np.abs((weights[there] * ratio(batch) / weights[here]).floats() - 1)
        if not (mismatch <= tolerance + _ROUNDING * (depth[here] + depth[there] + 2)).all():
            return None
    return weights[:size]


def stationary(rates: Matrix) -> Floats:
    """The stationary law of an irreducible chain that is reversible to the last digits."""
    weights = balanced_weights(rates, np.zeros(1, np.intp))
    if weights is None:
        raise Unsolved
    return weights.normalised()


def metropolis(weights: Floats, proposal: Matrix) -> Matrix:
    """Accept a move from i to j with probability min(1, w[j] q[j, i] / (w[i] q[i, j]))."""
    rows, columns, forth = entries(proposal)
    back = proposal[columns, rows]
    accepted = forth.copy()
    judged = weights[rows] > 0  # any move out of a state of no weight is accepted
    wide = Wide.of(weights)
    balancing = wide[columns[judged]] * Wide.of(back[judged]) / wide[rows[judged]]
    accepted[judged] = np.minimum(forth[judged], balancing.floats())
    # A rejection that is only rounding would give the chain a loop, and so change its period.
    accepted = np.where(accepted > forth * (1 - 2 * _ROUNDING), forth, accepted)
    values = np.concatenate([accepted, forth - accepted])
    return assembled(proposal, np.tile(rows, 2), np.concatenate([columns, rows]), values)


def reverse(matrix: Matrix, law: Floats) -> Matrix:
    """The moves of the stationary chain, seen backwards in time."""
    rows, columns, values = entries(matrix)
    return assembled(matrix, columns, rows, law[rows] / law[columns] * values)
