"""Random small chains, with probabilities of wildly different sizes, against exact fractions."""

from fractions import Fraction
from math import gcd, lcm

import numpy as np
import pytest
from chains import solve_exactly
from numpy.testing import assert_allclose
from scipy import sparse

import fermiac as fm
from fermiac.markov import state_reduction


class Exact:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.size = size = int(rng.integers(2, 11))
        self.all = range(size)
        spread = rng.choice([1, 20, 150])
        weights = 2.0 ** -rng.integers(0, spread + 1, (size, size)) * rng.integers(
            1, 9, (size, size)
        )
        weights *= rng.random((size, size)) < rng.uniform(0.05, 0.6)
        weights[self.all, rng.integers(size, size=size)] += 1
        if seed % 5 == 0:
            weights += weights.T
        rows = [[Fraction(weight) for weight in row] for row in weights]
        self.P = np.array([[weight / sum(row) for weight in row] for row in rows])
        self.chain = fm.MarkovChain(
            (sparse.csr_array if seed % 2 else np.array)(self.P.astype(float))
        )
        self.reach = np.linalg.matrix_power((weights > 0) | np.eye(size, dtype=bool), size)
        together = self.reach & self.reach.T
        self.classes = sorted(map(list, {tuple(np.flatnonzero(row)) for row in together}))
        self.closed = [c for c in self.classes if self.reach[c[0]].sum() == len(c)]

    def law(self, states):
        equations = (self.P - np.eye(self.size, dtype=int))[np.ix_(states, states)].T
        equations[0] = 1
        law = np.zeros(self.size, object)
        law[states] = solve_exactly(equations, [1] + [0] * (len(states) - 1))
        return law

    def total(self, inside, gains):
        equations = np.eye(self.size, dtype=int) - self.P * inside[:, None]
        return np.array(solve_exactly(equations, gains.astype(int).tolist()))

    def chance(self, target):
        return self.total(self.reach[:, target].any(axis=1) & ~target, target)


def agree(found, exact):
    found = found.toarray() if sparse.issparse(found) else found
    assert_allclose(found, np.array(exact, float), rtol=1e-13, atol=1e-290)


@pytest.mark.parametrize("seed", range(100))
def test_every_answer_agrees_with_fractions(seed):
    exact = Exact(seed)
    chain, P = exact.chain, exact.P
    assert (chain.classes, chain.closed_classes) == (exact.classes, exact.closed)
    positive = [np.linalg.matrix_power(P > 0, n) for n in range(1, exact.size**2 + 1)]
    returns = [[n for n, p in enumerate(positive, 1) if p[c[0], c[0]]] for c in exact.closed]
    assert chain.period == lcm(*(gcd(*lengths) for lengths in returns))
    first = next((n for n, p in enumerate(positive, 1) if p.all()), None)
    assert chain.first_positive_power == first
    agree(chain.power(3), P @ P @ P)

    laws = np.array([exact.law(states) for states in exact.closed])
    agree(chain.stationaries(), laws)
    flows = (laws.sum(axis=0)[:, None] * P).ravel(), (laws.sum(axis=0) * P.T).ravel()
    assert chain.is_reversible == all(abs(a - b) * 10**10 <= a for a, b in zip(*flows, strict=True))
    ends = np.array([exact.chance(np.isin(exact.all, states)) for states in exact.closed]).T
    agree(chain.absorption(), ends)
    if chain.period == 1:
        agree(chain.limit(), ends @ laws)

    target = np.isin(exact.all, [seed % exact.size, seed // 7 % exact.size])
    chance = exact.chance(target)
    agree(chain.hitting_probability(target), chance)
    away = (chance == 1) & ~target
    agree(chain.hitting_time(target), np.where(chance == 1, exact.total(away, away), np.inf))

    if chain.is_irreducible:
        agree(state_reduction.stationary(chain.matrix), laws[0])
        away = np.arange(exact.size) < exact.size - 1
        agree(
            state_reduction.accumulated(chain.matrix, away[:, None] * 1.0)[:, 0],
            exact.total(away, away),
        )


@pytest.mark.parametrize("seed", range(20))
def test_gap_and_mixing_time_agree_with_their_definitions(seed):
    rng = np.random.default_rng(seed)
    P = 0.9 * np.eye(6)[rng.permutation(6)] + 0.1 * rng.dirichlet(np.full(6, 0.3), 6)
    chain = fm.MarkovChain(P)
    assert chain.spectral_gap == pytest.approx(1 - np.sort(np.abs(np.linalg.eigvals(P)))[-2])
    powers = np.array([np.linalg.matrix_power(P, n) for n in range(400)])
    distance = np.abs(powers - chain.stationary()).sum(axis=2) / 2
    assert chain.mixing_time() == np.argmax(distance.max(axis=1) <= 0.25)
    assert chain.mixing_time(0.05, start=2) == np.argmax(distance[:, 2] <= 0.05)


@pytest.mark.parametrize("seed", range(30))
def test_underflow_inside_an_elimination_never_reaches_the_answer(seed):
    rng = np.random.default_rng(seed)
    ring = np.roll(np.eye(30), 1, axis=1)
    possible = ring + ring.T + (rng.random((30, 30)) < 0.02)
    moves = possible * 10 ** -rng.uniform(1, 300, (30, 30)) * (1 - np.eye(30))
    P = moves + np.diag(1 - moves.sum(axis=1))
    assert_allclose(
        fm.MarkovChain(P).stationary(), state_reduction.stationary(P), rtol=1e-12, atol=1e-285
    )
