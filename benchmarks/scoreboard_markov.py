"""The scoreboard's cases for finite chains.

The seed chooses a number c between 1 and 2, which changes the rates. A case maps c to a matrix and
the exact answer. The two spellings are a dense array and a sparse one.
"""

import numpy as np
from scipy import sparse
from scoreboard_case import Answer, Case

import fermiac as fm


def case(make, question, answerable=True):
    """Every entry is held to a relative error of 1e-9."""

    def solve(spelling, seed):
        matrix, truth = make(np.random.default_rng(seed).uniform(1, 2))
        matrix = sparse.csr_array(matrix)
        value = question(fm.MarkovChain(matrix if spelling else matrix.toarray()))
        return Answer(value, truth, tolerance=1e-9 * np.abs(truth) if answerable else 0)

    return Case(solve, answerable)


def walk(size, up):
    """Up or down by one, staying put at an end."""
    stay = np.r_[1 - up, np.zeros(size - 2), up]
    return sparse.diags_array([1 - up, stay, up], offsets=[-1, 0, 1], shape=(size, size))


def nearly_reducible(c):
    e = c * 1e-15
    rows = [[0.5, 0.5, 0, 0], [0.5, 0.5 - e, e, 0], [0, 2 * e, 0.5 - 2 * e, 0.5], [0, 0, 0.5, 0.5]]
    return np.array(rows), np.array([2, 2, 1, 1]) / 6


def steep_lattice(c):
    """Two independent walks, so the law is a product, whose entries reach down to 1e-55."""
    law = (c / (10 - c)) ** np.arange(30.0)
    one = walk(30, c / 10)
    return (sparse.kronsum(one, one)) / 2, np.outer(law, law).ravel() / law.sum() ** 2


def long_climb(c):
    """A step up from state k takes (1 + r + ... + r^k) / up on average, with r = down / up."""
    up = c / 10
    return walk(30, up), np.cumsum(((1 - up) / up) ** np.arange(29.0)).sum() / up


def slow_leak(c):
    return np.array([[1, 1e-17, c * 1e-17], [0, 1, 0], [0, 0, 1]]), 1 / (1 + c)


def two_states(c):
    return np.array([[1 - c / 10, c / 10], [0.5, 0.5]]), np.array([5, c]) / (5 + c)


def two_traps(c):
    return slow_leak(c)[0], None


def transposed(c):
    return two_states(c)[0].T, None


CASES = {
    "nearly_reducible": case(nearly_reducible, lambda chain: chain.stationary()),
    "steep_lattice": case(steep_lattice, lambda chain: chain.stationary()),
    "long_climb": case(long_climb, lambda chain: chain.hitting_time(29)[0]),
    "slow_leak": case(slow_leak, lambda chain: chain.hitting_probability(1)[0]),
    "huge_power": case(two_states, lambda chain: chain.distribution(0, 10**18)),
    "two_laws": case(two_traps, lambda chain: chain.stationary(), answerable=False),
    "transposed": case(transposed, lambda chain: chain.stationary(), answerable=False),
}
