import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fermiac as fm

WEATHER = [[0.9, 0.1], [0.5, 0.5]]


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[0.9, 0.5], [0.1, 0.5]], "columns sum to 1.*transpose"),
        ([[0.33, 0.34, 0.34], [0.33, 0.33, 0.33], [0.34, 0.33, 0.33]], "columns sum to 1"),
        ([[0.5, 0.5], [0.2, 0.7]], "Row 1 sums to 0.9,"),
        ([[0.5, 0.495], [0.2, 0.8]], "Row 0 sums to 0.995"),
        ([[1 / 3, 2 / 3 - 1e-5], [0.2, 0.8]], "Row 0 sums to 0.99999"),
        ([[0.3] * 3] * 3, "sums to 0.9,"),
        ([[90, 10], [50, 50]], "divide by 100"),
        ([[9, 1], [2, 3]], "counts"),
        ([[0.5, 0.5], [0, 0]], "Row 1 sums to 0.*never left"),
        ([[0.5, 0.5], [-0.1, 1.1]], "Row 1, column 0, is -0.1"),
        ([[0.5, np.nan], [0, 1]], "Row 0, column 1, is nan"),
        ([[0.5, np.inf], [0, 1]], "is inf"),
        ([[-1, 1], [2, -2]], "rates"),
        ([[0.5, 0.5]], "square"),
        ([[1j, 0], [0, 1]], "complex"),
    ],
)
def test_a_faulty_matrix_is_refused(storage, rows, message):
    with pytest.raises(fm.InputError, match=message):
        fm.MarkovChain(storage(np.array(rows)))


@pytest.mark.parametrize(
    ("given", "states", "message"),
    [
        ([[0.5, 0.5], [1]], None, "Row 1 of P has 1 entries"),
        ([], None, "square"),
        ("chain.csv", None, "MarkovChain.read"),
        ({"a": {"a": 1}}, None, "dict of rows"),
        (WEATHER, ["a"], "1 labels"),
        (WEATHER, ["a", "a"], "'a' repeats"),
        (WEATHER, {"a", "b"}, "in row order"),
        (WEATHER, [[0], [1]], "tuples"),
        (pd.DataFrame(WEATHER, ["a", "b"], ["a", "c"]), None, "row 'b' and no row for column 'c'"),
    ],
)
def test_other_faults_are_named(given, states, message):
    with pytest.raises(fm.InputError, match=message):
        fm.MarkovChain(given, states)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array, np.float32])
@pytest.mark.parametrize(
    "row", [[0.333] * 3, [0.33] * 3, [0.167] * 6, [0.333, 0.0667, 0.6], [1 / 3] * 3, [0.666, 0.333]]
)
def test_rounded_rows_are_rescaled(storage, row):
    chain = fm.MarkovChain(storage([row] * len(row)))
    assert_allclose(chain.matrix.sum(axis=1), 1, rtol=1e-15)
    assert_allclose(chain.stationary(), np.divide(row, sum(row)), rtol=1e-7)


def test_a_diagonal_just_below_zero_is_zero():
    assert fm.MarkovChain([[1 - 0.9 - 0.1, 0.9, 0.1], [1, 0, 0], [1, 0, 0]]).period == 2


def test_stored_zeros_and_repeats_of_a_sparse_matrix():
    stored = sparse.csr_array(([0.5, 0.5, 0.0, 1.0], [0, 0, 1, 0], [0, 3, 4]))
    assert fm.MarkovChain(stored).absorbing == [0]
    assert stored.nnz == 4


def test_a_chain_keeps_its_own_matrix():
    matrix = np.array(WEATHER)
    chain = fm.MarkovChain(matrix)
    matrix[:] = chain.stationary()[:] = chain.power(1)[:] = 0
    assert_array_equal(chain.matrix, WEATHER)
    assert_allclose(pickle.loads(pickle.dumps(chain)).stationary(), [5 / 6, 1 / 6])
    with pytest.raises(ValueError, match="read-only"):
        chain.matrix[0, 0] = 1


def test_a_frame_is_matched_by_name():
    frame = pd.DataFrame(WEATHER, ["sun", "rain"], ["sun", "rain"])
    for given in (frame, frame[["rain", "sun"]], frame.reset_index(drop=True)):
        chain = fm.MarkovChain(given)
        assert chain.states == ["sun", "rain"]
        assert_array_equal(chain.matrix, WEATHER)
    assert fm.MarkovChain(frame, ["rain", "sun"]).matrix[1, 0] == 0.1
    assert fm.MarkovChain(pd.DataFrame(WEATHER, columns=["1", "0"])).matrix[0, 0] == 0.1
    assert fm.MarkovChain(pd.DataFrame(WEATHER), "ab").states == ["a", "b"]


def test_states_are_named_by_label_and_never_by_position():
    chain = fm.MarkovChain(WEATHER, states=[1, 0])
    assert_allclose(chain.hitting_time(0), [10, 0])
    assert_allclose(chain.distribution(pd.Series({0: 1.0, 1: 0.0})), [0.5, 0.5])
    grid = fm.MarkovChain(WEATHER, states=[(0, 0), (0, 1)])
    assert_allclose(grid.hitting_time((0, 1)), grid.hitting_time([(0, 1)]))
    assert_allclose(grid.distribution((0, 0)), [0.9, 0.1])


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda chain: chain.hitting_time("snow"), "'snow' is not a state.*'sun', 'rain'"),
        (lambda chain: chain.distribution(0), "0 is not a state"),
        (lambda chain: chain.distribution([0.5, 0.4]), "sums to 0.9"),
        (lambda chain: chain.distribution([1.5, -0.5]), "-0.5 at state 'rain'"),
        (lambda chain: chain.distribution([1, 0, 0]), "each of the 2 states"),
        (lambda chain: chain.power(-1), "whole number"),
        (lambda chain: chain.power(2.5), "whole number"),
        (lambda chain: chain.mixing_time(2), "between 0 and 1"),
        (lambda chain: chain.path_probability([]), "at least one"),
        (lambda chain: chain.path_probability(["sun"] * 2, times=[2, 1]), "rising"),
        (lambda chain: chain.path_probability(["sun"] * 2, times=[2]), "times has 1"),
        (lambda chain: chain.hitting_probability("sun", avoid="sun"), "both name"),
        (lambda chain: chain.metropolis([0, 0], chain), "0 at every state"),
        (lambda chain: chain.interval(), "fit"),
    ],
)
def test_a_faulty_question_is_refused(question, message):
    with pytest.raises(fm.InputError, match=message):
        question(fm.MarkovChain(WEATHER, ["sun", "rain"]))


def test_a_chain_prints_and_its_labels_stay_text():
    chain = fm.MarkovChain([[0.9, 0.1], [0, 1]], ["<b>on</b>", "off\n"])
    assert repr(chain).splitlines() == [
        "Markov chain on 2 states",
        "from \\ to  <b>on</b>  'off\\n'",
        "<b>on</b>        0.9      0.1",
        "'off\\n'            0        1",
        "Reducible: 2 classes, 1 of them closed; 1 transient state.",
        "Absorbing: 'off\\n'.",
    ]
    assert "<b>" not in chain._repr_html_() and "&lt;b&gt;on" in chain._repr_html_()
