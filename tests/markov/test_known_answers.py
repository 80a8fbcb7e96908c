"""Classic chains, and small ones that defeat ordinary linear algebra, dense and sparse."""

import numpy as np
import pytest
from chains import nearly_split, walk
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fermiac as fm

TUTORIAL = [[0, 1, 0], [0, 0.1, 0.9], [0.6, 0.4, 0]]
RUIN = [[1, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 0, 1]]
CYCLE = [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


@pytest.fixture(params=[np.array, sparse.csr_array, sparse.coo_matrix])
def chain_of(request):
    return lambda rows, **options: fm.MarkovChain(request.param(full(rows)), **options)


def full(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.array(matrix, float)


def close(found, expected, rtol=1e-13):
    assert_allclose(full(found), expected, rtol=rtol)


def test_a_chain_with_a_stationary_law_and_no_detailed_balance(chain_of):
    chain = chain_of(TUTORIAL)
    law = np.array([27, 50, 45]) / 122
    close(chain.distribution([0.5, 0.2, 0.3], 1), [0.18, 0.64, 0.18])
    close(chain.stationary(), law)
    close(chain.limit(), [law] * 3)
    close(chain.return_time(), 1 / law)
    assert chain.is_ergodic and not chain.is_reversible
    assert chain.first_positive_power == 3
    close(law[:, None] * full(chain.reversed().matrix), (law[:, None] * TUTORIAL).T)


def test_income_classes(chain_of):
    chain = chain_of([[0.65, 0.28, 0.07], [0.15, 0.67, 0.18], [0.12, 0.36, 0.52]])
    assert_allclose(chain.stationary(), [0.286501, 0.488522, 0.224977], atol=5e-7)
    close(chain.distribution([0.21, 0.68, 0.11], 200), chain.stationary())


@pytest.mark.parametrize("n", [0, 1, 2, 7, 100])
@pytest.mark.parametrize(("a", "b"), [(0.3, 0.2), (0.9, 0.8), (1, 1), (0.01, 0)])
def test_powers_of_two_states(chain_of, a, b, n):
    chain = chain_of([[1 - a, a], [b, 1 - b]])
    expected = np.array([[b, a], [b, a]]) + (1 - a - b) ** n * np.array([[a, -a], [-b, b]])
    close(chain.power(n), expected / (a + b))
    close(chain.spectral_gap, 1 - abs(1 - a - b))


@pytest.mark.parametrize("e", [1e-15, 1e-100, 1e-300])
def test_a_chain_that_nearly_splits(chain_of, e):
    chain = chain_of(nearly_split(e))
    close(chain.stationary(), [1 / 3, 1 / 3, 1 / 6, 1 / 6])
    close(chain.spectral_gap, 1.5 * e, rtol=1e-8)
    close(float(chain.mixing_time()), np.log(8 / 3) / (1.5 * e), rtol=1e-9)
    close(chain.power(int(1 / e))[0, 3], (1 - np.exp(-1.5)) / 6, rtol=1e-10)


def test_a_walk_against_its_drift(chain_of):
    close(chain_of(walk(100)).stationary()[-1], 3.01188955968e-95, rtol=1e-11)
    close(chain_of(walk(30)).hitting_time(29)[0], 6.6236184805e27, rtol=1e-10)
    close(chain_of(walk(100)).spectral_gap, 1 - 0.6 * np.cos(np.pi / 100))


def test_slow_leaks_to_two_traps(chain_of):
    chain = chain_of([[1, 1e-17, 2e-17], [0, 1, 0], [0, 0, 1]])
    assert chain.absorbing == [1, 2]
    close(chain.hitting_probability(1), [1 / 3, 1, 0])
    close(chain.limit()[0], [0, 1 / 3, 2 / 3])
    close(chain.absorption_time(), [1 / 3e-17, 0, 0])


def test_a_slow_ring(chain_of):
    ring = np.array(CYCLE)
    chain = chain_of(2e-9 * ring + 1e-9 * ring.T + (1 - 3e-9) * np.eye(3))
    assert not chain.is_reversible and chain.absorbing == []
    close(chain.spectral_gap, 4.5e-9, rtol=1e-8)


@pytest.mark.parametrize("n", [10**18, 1e18, 10**400], ids=["int", "float", "vast"])
def test_a_vast_power(chain_of, n):
    chain = chain_of([[0.9, 0.1], [0.5, 0.5]])
    close(chain.power(n), [[5 / 6, 1 / 6]] * 2)
    close(chain.distribution(1, n), [5 / 6, 1 / 6])


def test_gamblers_ruin(chain_of):
    chain = chain_of(RUIN)
    assert_array_equal(chain.stationaries(), [[1, 0, 0, 0], [0, 0, 0, 1]])
    close(chain.hitting_probability(0), [1, 2 / 3, 1 / 3, 0])
    close(chain.absorption()[1], [2 / 3, 1 / 3])
    close(chain.hitting_time({0, 3}), [0, 2, 2, 0])
    close(chain.hitting_time(0), [0, np.inf, np.inf, np.inf])
    assert chain.classes == [[0], [1, 2], [3]]
    assert (chain.recurrent, chain.transient, chain.spectral_gap) == ([0, 3], [1, 2], 0)
    for question in (chain.stationary, chain.mixing_time):
        with pytest.raises(fm.InputError, match="2 closed classes"):
            question()
    with pytest.raises(fm.InputError, match="transient"):
        chain.reversed()


def test_a_cycle(chain_of):
    chain = chain_of(CYCLE)
    assert chain.period == 3 and chain.is_irreducible and not chain.is_ergodic
    assert chain.first_positive_power is None
    close(chain.stationary(), [1 / 3] * 3)
    close(chain.distribution(0, 10**18), [0, 1, 0])
    for question in (chain.limit, chain.mixing_time):
        with pytest.raises(fm.InputError, match="period 3"):
            question()


def test_a_chain_that_is_nearly_periodic(chain_of):
    close(chain_of([[1e-20, 1], [1, 2e-20]]).spectral_gap, 3e-20, rtol=1e-8)


def test_a_gap_set_by_a_slow_transient_class(chain_of):
    chain = chain_of([[0.5, 0.5, 2e-20], [0.5, 0.5, 0], [0, 0, 1]])
    close(chain.spectral_gap, 1e-20, rtol=1e-8)


def test_a_gap_lost_in_rounding_is_refused(chain_of):
    streak = np.eye(40, k=1) * 0.5
    streak[:, 0] = streak[-1, -1] = 0.5  # every eigenvalue but one is 0, in one Jordan block
    with pytest.raises(fm.ConvergenceError, match="sensitive"):
        _ = chain_of(streak).spectral_gap


def test_the_slowest_chain_to_fill_its_matrix(chain_of):
    wielandt = np.eye(20, k=1)
    wielandt[-1, :2] = 1e-200, 1
    assert chain_of(wielandt).first_positive_power == 19**2 + 1


def test_one_state(chain_of):
    chain = chain_of([[1]])
    assert chain.is_ergodic and chain.is_reversible
    assert (chain.mixing_time(), chain.spectral_gap, chain.absorbing) == (0, 1, [0])
    assert (chain.stationary(), chain.hitting_time(0), chain.limit()) == (1, 0, 1)


def test_wells_too_deep_for_floats(chain_of):
    climb = [1e-200] * 4 + [0.5] * 4
    matrix = full(walk(9, climb, [*climb[:0:-1], 2e-200]))
    matrix[1, 3] = 1e-300  # a short cut in one direction only, so nothing balances
    chain = chain_of(matrix)
    assert not chain.is_reversible
    law = chain.stationary()
    assert law[8] == 1
    close(law[0], 4e-100, rtol=1e-12)


def test_a_time_beyond_floats_comes_with_a_warning():
    with pytest.warns(RuntimeWarning, match="finite but above"):
        times = fm.MarkovChain(walk(400)).hitting_time(399)
    assert np.isinf(times[:-1]).all()


def test_joint_probabilities(chain_of):
    chain = chain_of(TUTORIAL, states="abc")
    P = np.array(TUTORIAL)
    close(chain.path_probability("abca"), 0.54)
    close(chain.path_probability(["a", "b", "c"], start=[0.5, 0.2, 0.3]), 0.45)
    close(
        chain.path_probability("cbba", start={"b": 1}, times=[1, 3, 3, 6]),
        0.9 * (P @ P)[2, 1] * (P @ P @ P)[1, 0],
    )
    close(chain.path_probability("b" * 1001, log=True), 1000 * np.log(0.1))
    assert chain.path_probability("ab", start="b") == chain.path_probability("ac") == 0


def test_metropolis_balances_its_target(chain_of):
    target = np.array([1, 1e-30, 3])
    proposal = chain_of([[0.2, 0.5, 0.3], [0.1, 0, 0.9], [0.6, 0.4, 0]])
    chain = fm.MarkovChain.metropolis(target, proposal.matrix)
    assert chain.is_reversible and type(chain.matrix) is type(proposal.matrix)
    close(chain.stationary(), target / 4)
    close(chain.matrix[2, 0], 0.1)
    named = fm.MarkovChain.metropolis({"x": 0, "y": 1, "z": 3}, proposal.matrix)
    assert named.transient == ["x"]
    close(named.stationary(), [0, 0.25, 0.75])
