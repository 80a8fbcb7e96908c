import numpy as np
import pytest
from chains import random_graph, walk
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fermiac as fm
from fermiac.markov.alias import OUTCOME_BITS, SHARE_BITS, alias_table

FALSE_ALARM = 1e-5
WEATHER = fm.MarkovChain([[0.9, 0.1], [0.5, 0.5]], ["sun", "rain"])


def random_matrix(size):
    rng = np.random.default_rng(size)
    if size > 200:
        return random_graph(size, rng).toarray()
    weights = rng.uniform(0.2, 1, (size, size)) * (rng.random((size, size)) < 0.6)
    weights += np.roll(np.eye(size), 1, axis=1)
    return weights / weights.sum(axis=1, keepdims=True)


def agreement(paths, matrix):
    """The p-value of each step given the state before it, and the parity of the one before that."""
    size = len(matrix)
    cells = (paths[:, :-2] % 2 * size + paths[:, 1:-1]) * size + paths[:, 2:]
    counts = np.bincount(cells.ravel(), None, 2 * size**2).reshape(2, size, size)
    if counts[:, matrix == 0].any():
        return 0
    expected = counts.sum(axis=2, keepdims=True) * matrix
    enough = np.where(matrix > 0, expected, np.inf).min(axis=2) > 5
    counts, expected = counts[enough], expected[enough]
    cells = expected > 0
    statistic = ((counts - expected)[cells] ** 2 / expected[cells]).sum()
    return stats.chi2.sf(statistic, cells.sum() - enough.sum())


@pytest.mark.parametrize(("paths", "steps"), [(1, 2_000_000), (37, 50_000), (20_000, 112)])
@pytest.mark.parametrize("size", [2, 3, 7, 20, 50, 300])
def test_paths_follow_the_matrix(size, paths, steps):
    matrix = random_matrix(size)
    found = fm.MarkovChain(matrix).simulate(steps, start=1, paths=paths, seed=0)
    assert found.shape == (paths, steps + 1) and (found[:, 0] == 1).all()
    assert agreement(found, matrix) > FALSE_ALARM
    wrong = matrix**1.1 / (matrix**1.1).sum(axis=1, keepdims=True)
    assert agreement(found, wrong) < FALSE_ALARM


def test_alias_tables_hold_their_distributions():
    rng = np.random.default_rng(0)
    rows = [rng.dirichlet(np.full(width, 0.1)) for width in rng.integers(1, 300, 1000)]
    rows += [np.full(4, 0.25), np.array([0, 1.0, 0]), np.array([0, 0.5, 0, 0.5])]
    widths = np.array([len(row) for row in rows])
    chances = np.concatenate(rows)
    table = alias_table(chances, np.arange(len(chances)), np.append(0, widths.cumsum()))
    own = (table >> OUTCOME_BITS) / 2**SHARE_BITS
    total = own + np.bincount(table & 2**OUTCOME_BITS - 1, 1 - own, len(own))
    assert_allclose(total / np.repeat(widths, widths), chances, rtol=0, atol=2.0**-SHARE_BITS)
    assert not total[chances == 0].any()


def test_a_seed_fixes_each_path_however_it_is_asked_for(monkeypatch):
    matrix = random_matrix(3)
    chain = fm.MarkovChain(matrix)
    many = chain.simulate(300, paths=10_000, seed=5)
    assert len(np.unique(many, axis=0)) == 10_000
    assert_array_equal(chain.simulate(50_000, seed=5)[:301], many[0])
    assert not np.array_equal(chain.simulate(300, seed=6), many[0])
    monkeypatch.setenv("FERMIAC_THREADS", "1")
    assert_array_equal(fm.MarkovChain(sparse.csr_array(matrix)).simulate(300, 0, 10_000, 5), many)


def test_paths_hold_labels():
    assert WEATHER.simulate(0, start="rain").tolist() == ["rain"]
    assert set(WEATHER.simulate(500, seed=0)) == {"sun", "rain"}
    for states in ([1, 0], [(0, 1), "a"], [1, 1.5], [True, False], [10**30, 0]):
        flip = fm.MarkovChain([[0, 1], [1, 0]], states)
        assert repr(flip.simulate(3).tolist()) == repr(states * 2)


def test_each_path_draws_its_start():
    starts = WEATHER.simulate(1, start=[0.3, 0.7], paths=100_000, seed=0)[:, 0]
    assert stats.binomtest(np.sum(starts == "sun"), 100_000, 0.3).pvalue > FALSE_ALARM


def test_a_large_sparse_chain_moves_only_where_it_can():
    path = fm.MarkovChain(walk(100_000)).simulate(50_000, start=99_999, seed=0)
    assert set(np.diff(path[100:])) == {-1, 1}
    assert abs(path[-1] - 59_999) < 5 * 0.6 * 50_000**0.5


def test_fitted_intervals_cover_the_chain_that_was_simulated():
    paths = WEATHER.simulate(400, paths=400, seed=0)
    bounds = np.array([fm.MarkovChain.fit(path, WEATHER.states).interval(0.9) for path in paths])
    covered = ((bounds[:, 0] <= WEATHER.matrix) & (bounds[:, 1] >= WEATHER.matrix)).mean(axis=0)
    assert np.abs(covered - 0.9).max() < 4 * (0.9 * 0.1 / 400) ** 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps"),
        ({"steps": 5, "paths": 0}, "paths"),
        ({"steps": 5, "start": "snow"}, "'snow' is not a state"),
        ({"steps": 10**7, "paths": 10**7}, "PB of memory"),
    ],
)
def test_a_faulty_request_is_refused(options, message):
    with pytest.raises(fm.InputError, match=message):
        WEATHER.simulate(**options)
