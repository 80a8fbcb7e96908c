"""Detailed balance: the flow from i to j equals the flow from j to i.

Where it holds, the ratio of two neighbours' stationary masses is the ratio of the moves between
them. A spanning tree then gives the whole law, and every other move checks it.
"""

import numpy as np

from fermiac.methods.markov.common import Floats, Indices, Matrix, Unsolved, entries, sparse
from fermiac.methods.markov.structure import search
from fermiac.methods.markov.wide import Wide

_ROUNDING = 2 * np.finfo(float).eps  # of one ratio of moves, multiplied in


def balanced_weights(matrix: Matrix, roots: Indices, tolerance: float = 0.0) -> Wide | None:
    """Weights in detailed balance, if any, for closed classes with one state each in ``roots``."""
    forth = sparse(matrix).sorted_indices()
    if not np.array_equal(np.diff(forth.indptr), np.bincount(forth.indices, None, forth.shape[0])):
        return None
    back = sparse(forth.T)
    if not np.array_equal(forth.indices, back.indices):
        return None

    size = forth.shape[0]
    tree = search(forth, roots)
    rows, columns, _ = entries(forth)
    ratio = Wide.of(back.data) / Wide.of(forth.data)
    to_parent = np.flatnonzero(tree.parent[rows] == columns)
    weights = Wide.of(np.ones(size + 1))
    weights[rows[to_parent]] = ratio[to_parent]
    above = np.append(tree.parent, size)
    while above.min() < size:  # each pass doubles the stretch of ancestors multiplied in
        weights = weights * weights[above]
        above = above[above]

    upper = np.flatnonzero(rows < columns)
    rows, columns = rows[upper], columns[upper]
    mismatch = np.abs((weights[columns] * ratio[upper] / weights[rows]).floats() - 1)
    depth = tree.depths()
    allowed = tolerance + _ROUNDING * (depth[rows] + depth[columns] + 2)
    return weights[:size] if (mismatch <= allowed).all() else None


def stationary(rates: Matrix) -> Floats:
    """The stationary law of an irreducible chain that is reversible to the last digits."""
    weights = balanced_weights(rates, np.zeros(1, np.intp))
    if weights is None:
        raise Unsolved
    return weights.shares()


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
    return sparse((values, (np.tile(rows, 2), np.concatenate([columns, rows]))), proposal.shape)


def reverse(matrix: Matrix, law: Floats) -> Matrix:
    """The moves of the stationary chain, seen backwards in time."""
    rows, columns, values = entries(matrix)
    return sparse((law[rows] / law[columns] * values, (columns, rows)), matrix.shape)
