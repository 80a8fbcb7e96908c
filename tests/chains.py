"""Markov chains with known answers, and exact rational arithmetic to check others with."""

from fractions import Fraction

import numpy as np
from scipy import sparse


def nearly_split(e):
    return [[0.5, 0.5, 0, 0], [0.5, 0.5 - e, e, 0], [0, 2 * e, 0.5 - 2 * e, 0.5], [0, 0, 0.5, 0.5]]


def with_stays(moves):
    """Fill the diagonal so that rows sum to 1."""
    stays = np.maximum(1 - moves.sum(axis=1), 0)
    return sparse.csr_array(moves + sparse.diags_array(stays))


def walk(size, up=0.1, down=0.9):
    """A birth-death chain that stays put at an end instead of leaving."""
    bands = [np.broadcast_to(up, size - 1), np.broadcast_to(down, size - 1)]
    return with_stays(sparse.diags_array(bands, offsets=[1, -1]))


def random_graph(size, rng, degree=5):
    """Random moves with random probabilities. A few states are never entered."""
    rows = np.repeat(np.arange(size), degree)
    values = rng.dirichlet(np.ones(degree), size).ravel()
    return sparse.csr_array((values, (rows, rng.integers(size, size=rows.size))), (size, size))


def from_flows(flows, law):
    """The chain with this stationary law, from flows that are equal into and out of each state."""
    moves = sparse.diags_array(1 / law) @ flows
    return with_stays(moves / moves.sum(axis=1).max())


def shuffles(size, rng, degree=5):
    """Flows along random permutations: well connected, and not reversible."""
    rows = np.tile(np.arange(size), degree)
    columns = np.concatenate([rng.permutation(size) for _ in range(degree)])
    return sparse.csr_array((np.ones(rows.size), (rows, columns)), (size, size))


def linked(parts, strength):
    """The parts in a ring, each joined to the next by one pair of moves."""
    flows = sparse.block_diag(parts, format="csr")
    firsts = np.cumsum([0] + [part.shape[0] for part in parts[:-1]])
    links = sparse.csr_array(
        (np.full(len(parts), strength), (firsts, np.roll(firsts, 1))), flows.shape
    )
    return flows + links + links.T


def eddies(strength):
    """Flows on a grid that circle each cell with its own strength, so none is reversible."""
    index = np.arange(np.prod(np.add(strength.shape, 1))).reshape(np.add(strength.shape, 1))
    corners = np.array([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]])
    pairs = corners.ravel(), np.roll(corners, -1, axis=0).ravel()
    return sparse.csr_array((np.tile(strength.ravel(), 4), pairs))


def tandem(side, arrive, first, second):
    """Two queues in a row, each of fewer than `side` customers."""
    up, down, same = (sparse.eye_array(side, k=k) for k in (1, -1, 0))
    kron = sparse.kron
    return with_stays(arrive * kron(up, same) + first * kron(down, up) + second * kron(same, down))


def solve_exactly(matrix, right):
    table = [[*row, value] for row, value in zip(matrix, right, strict=True)]
    for k in range(len(table)):
        pivot = next(i for i in range(k, len(table)) if table[i][k])
        table[k], table[pivot] = table[pivot], table[k]
        table[k] = [Fraction(x) / table[k][k] for x in table[k]]
        for i, row in enumerate(table):
            if i != k:
                table[i] = [x - row[k] * y for x, y in zip(row, table[k], strict=True)]
    return [row[-1] for row in table]
