import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fermiac as fm

fit = fm.MarkovChain.fit
GAPPED = [0, 1, 0, np.nan, 1, 1, 0, 0]


def test_a_state_that_was_never_left():
    with pytest.raises(fm.InputError, match="'c' was never left"):
        fit(["a", "b", "a", "b", "c"])
    assert fit("ababc", absorbing="c").absorbing == ["c"]
    assert_allclose(fit("ababc", prior=1).matrix, [[0.2, 0.6, 0.2], [0.4, 0.2, 0.4], [1 / 3] * 3])


@pytest.mark.parametrize(
    "data",
    [
        GAPPED,
        np.array(GAPPED),
        np.array(GAPPED)[:, None],
        np.ma.array([0, 1, 0, 9, 1, 1, 0, 0], mask=np.isnan(GAPPED)),
        pd.Series(GAPPED),
        pd.Series(GAPPED, dtype="Int64"),
        pd.DataFrame({"state": GAPPED}),
        [0, 1, 0, None, pd.NA, 1, 1, 0, 0],
        [[0, 1, 0], [], np.array([1, 1, 0, 0])],
        [(0, 1, 0), (1, 1, 0, 0)],
        pd.Series([[0, 1, 0], [1, 1, 0, 0]]),
    ],
)
def test_no_move_is_counted_across_a_gap(data):
    chain = fit(data)
    assert repr(chain.states) == "[0, 1]"
    assert_allclose(chain.matrix, [[1 / 2, 1 / 2], [2 / 3, 1 / 3]])


def test_the_rows_of_an_array_are_pooled():
    paths = np.array([[0, 1, 1, 0], [1, 1, 1, 1], [0, 0, 1, 0]])
    assert_array_equal(fit(paths).counts, [[1, 2], [2, 4]])


def test_any_labels():
    assert fit(["b", np.nan, "a", "b", "a"]).states == ["a", "b"]
    assert fit(iter(["b", 1, "1", "b"])).states == ["b", 1, "1"]
    assert fit([np.array([1, 1]), np.array(["1", "1"])]).states == [1, "1"]
    assert fit("abab", states="ba").states == ["b", "a"]
    assert fit([(0, 1), (0, 0), (0, 1)], states=[(0, 0), (0, 1)]).period == 2
    levels = pd.Categorical(["high", "low", "high"], ["low", "high"])
    assert fit(pd.Series(levels)).states == ["low", "high"]


def test_many_states_give_a_sparse_chain():
    chain = fit(np.arange(30_000) % 10_000)
    assert sparse.issparse(chain.matrix) and chain.period == 10_000


def test_intervals():
    lower, upper = fit("aaabaab").interval(0.9)
    assert_allclose([lower[0, 1], upper[0, 1]], stats.beta(2.5, 3.5).interval(0.9))
    assert (lower[1, 1], upper[1, 0]) == (0, 1) and 0 < upper[1, 1] < 1
    lower, upper = fit("aaabaab", prior=[[1, 2], [1, 0]]).interval()
    assert_allclose([lower[0, 1], upper[0, 1]], stats.beta(4, 4).interval(0.95))
    assert (lower[1, 0], upper[1, 1]) == (1, 0)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no move"),
        (["a", None, "b"], {}, "no move"),
        (3, {}, "sequence"),
        ([[0, 1], 0], {}, "Item 1"),
        (np.zeros((2, 2, 2)), {}, "axes"),
        (pd.DataFrame([[0, 1], [1, 0]]), {}, "either way round"),
        ("abca", {"states": "ab"}, "'c' is not a state"),
        ("aba", {"absorbing": "b"}, "do leave"),
        ("aba", {"prior": -1}, "not negative"),
        ("aba", {"prior": np.ones((3, 3))}, "3 rows"),
    ],
)
def test_faulty_data_are_refused(data, options, message):
    with pytest.raises(fm.InputError, match=message):
        fit(data, **options)
