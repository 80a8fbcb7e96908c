"""Chains big enough to need each solver, with laws known by construction."""

import numpy as np
import pytest
from chains import eddies, from_flows, linked, random_graph, shuffles, tandem, walk, with_stays
from numpy.testing import assert_allclose
from scipy import sparse

import fermiac as fm
from fermiac.backends import memory
from fermiac.markov import elimination, iteration, solving
from fermiac.markov.common import Unsolved
from fermiac.markov.dissection import Dissection
from fermiac.markov.settings import SETTINGS


def ring(size):
    return sparse.eye_array(size, k=1) + sparse.eye_array(size, k=1 - size)


def tree(size):
    children = np.arange(1, size)
    return sparse.csr_array((np.ones(size - 1), (children, (children - 1) // 2)), (size, size))


def with_hub(flows, rng):
    spokes = sparse.lil_array(flows.shape)
    spokes[7] = rng.random(flows.shape[0]) < 0.2
    return flows + spokes + spokes.T


FLOWS = {
    "random": lambda rng: shuffles(2000, rng),
    "periodic": lambda rng: sparse.kron([[0, 1], [1, 0]], shuffles(1000, rng)),
    "two halves": lambda rng: linked([shuffles(1200, rng), shuffles(800, rng)], 1e-15),
    "a bottleneck": lambda rng: linked([shuffles(1200, rng), shuffles(800, rng)], 1),
    "many parts": lambda rng: linked([shuffles(200, rng) for _ in range(30)], 1e-9),
    "grid": lambda rng: eddies(10 ** rng.uniform(-8, 0, (60, 45))),
    "two grids": lambda rng: linked([eddies(rng.random((40, 40))) for _ in range(2)], 1e-40),
    "strip": lambda rng: eddies(rng.random((2, 1500))),
    "grid with a hub": lambda rng: with_hub(eddies(rng.random((50, 50))), rng),
    "ring": lambda rng: 2 * ring(5000) + ring(5000).T,
    "tree": lambda rng: (branches := tree(2000)) + branches.T,
    "reversible": lambda rng: (flows := eddies(rng.random((50, 50)))) + flows.T,
}


@pytest.fixture(params=FLOWS)
def known(request):
    rng = np.random.default_rng(1)
    flows = FLOWS[request.param](rng)
    law = 10 ** rng.uniform(-30, 0, flows.shape[0])
    return from_flows(flows, law), law / law.sum()


def test_the_stationary_law_is_right_in_every_entry(known):
    matrix, law = known
    assert_allclose(fm.MarkovChain(matrix).stationary(), law, rtol=1e-11)


def test_hitting_times_agree_with_kacs_formula(known):
    matrix, law = known
    times = fm.MarkovChain(matrix).hitting_time(5)
    assert_allclose(1 + (matrix @ times)[5], 1 / law[5], rtol=1e-11)


def test_dissection_takes_any_graph(known):
    matrix, law = known
    blocks = Dissection(matrix, 11).blocks()
    assert_allclose(elimination.stationary(blocks, len(law), 11), law, rtol=1e-11)


def test_a_dense_chain_of_several_panels():
    rng = np.random.default_rng(2)
    law = 10 ** rng.uniform(-100, 0, 700)
    matrix = from_flows(linked([shuffles(350, rng, 100) for _ in range(2)], 1e-30), law).toarray()
    chain = fm.MarkovChain(matrix)
    assert_allclose(chain.stationary(), law / law.sum(), rtol=1e-12)
    assert_allclose(1 + matrix[0] @ chain.hitting_time(0), law.sum() / law[0], rtol=1e-12)


def test_a_random_graph_with_transient_states_and_traps():
    matrix = random_graph(1500, np.random.default_rng(3)).tolil()
    chain, reference = fm.MarkovChain(matrix), fm.MarkovChain(matrix.toarray())
    assert chain.transient
    assert_allclose(chain.stationary(), reference.stationary(), rtol=1e-11)
    assert_allclose(
        chain.hitting_probability([1, 2], avoid=3),
        reference.hitting_probability([1, 2], avoid=3),
        rtol=1e-11,
    )
    matrix[:3] = np.eye(3, 1500)
    exact = fm.MarkovChain(matrix.toarray()).absorption()
    assert_allclose(fm.MarkovChain(matrix).absorption(), exact, rtol=1e-11)


def test_iteration_is_not_fooled_by_a_small_residual(monkeypatch):
    monkeypatch.setattr(SETTINGS, "regroupings", 0)
    rng = np.random.default_rng(4)
    flows = sparse.block_diag([shuffles(500, rng), shuffles(500, rng)], format="lil")
    flows[0, 500], flows[500, 0] = 1e-20, 2e-20
    matrix = from_flows(flows, np.ones(1000))
    assert_allclose(np.ones(1000) @ matrix, 1, rtol=1e-14)  # yet one half has twice the mass
    with pytest.raises(Unsolved):
        iteration.stationary(matrix)
    with pytest.raises(Unsolved):
        iteration.accumulated(matrix, np.ones((1000, 1)))


def test_what_no_method_can_vouch_for_is_refused():
    rng = np.random.default_rng(5)
    flows = linked([shuffles(30_000, rng) for _ in range(2)], 1e-15)
    with pytest.raises(fm.ConvergenceError, match=r"too near to splitting.*would take"):
        fm.MarkovChain(from_flows(flows, np.ones(60_000))).hitting_time(0)


@pytest.mark.parametrize("guess", [None, 80**2 - 1])
def test_queues_whose_law_spans_more_than_floats_can(guess, monkeypatch):
    if guess:
        monkeypatch.setattr(solving, "_heavy_state", lambda rates: guess)
    monkeypatch.setattr(solving.state_reduction, "stationary", None)
    law = fm.MarkovChain(tandem(80, 1e-4, 0.4, 0.5)).stationary().reshape(80, 80)
    queues = [(1 - load) * load ** np.arange(60.0) for load in (1e-4 / 0.4, 1e-4 / 0.5)]
    assert_allclose(law[:60, :60], np.outer(*queues), rtol=1e-12, atol=1e-285)


def test_a_walk_over_mountains_of_any_height():
    heights = np.concatenate([np.arange(5000), np.arange(5000, 0, -1)])
    rising = np.diff(heights) > 0
    matrix = walk(10_000, np.where(rising, 0.125, 0.5), np.where(rising, 0.5, 0.125))
    chain = fm.MarkovChain(matrix)
    assert chain.is_reversible
    assert_allclose(chain.stationary(), 0.6 * 0.25**heights, rtol=1e-12, atol=1e-300)
    chance = chain.hitting_probability(0, avoid=9999)
    assert_allclose(chance[5000:5100], 0.5 * 0.25 ** np.arange(100), rtol=1e-12)


def test_a_walk_with_catastrophes():
    size = 20_000
    resets = sparse.csr_array((np.full(size, 0.01), (np.arange(size), [0] * size)), (size, size))
    law = fm.MarkovChain(with_stays(0.5 * sparse.eye_array(size, k=1) + resets)).stationary()
    assert_allclose(law[:-1], (0.5 / 0.51) ** np.arange(size - 1) / 51, rtol=1e-10)


def test_a_wide_chain_that_never_goes_back():
    layers = sparse.kron(sparse.eye_array(300, k=1), shuffles(300, np.random.default_rng(7)) / 10)
    order = np.random.default_rng(8).permutation(300**2)
    chain = fm.MarkovChain(with_stays(layers)[order][:, order])
    assert_allclose(chain.absorption_time(), 2 * (299 - order // 300), rtol=1e-12)


def test_many_closed_classes():
    chain = fm.MarkovChain(sparse.kron([[0.9, 0.1], [0.5, 0.5]], sparse.eye_array(300)))
    assert_allclose(chain.return_time(), np.repeat([6 / 5, 6], 300))


@pytest.mark.parametrize("rarest", [1e-20, 1e-300])
def test_many_closed_classes_of_mixed_sizes(rarest):
    rng = np.random.default_rng(10)
    parts = [walk(size, *rarest ** rng.uniform(0.1, 1, 2)) for size in rng.integers(2, 13, 100)]
    laws = np.concatenate([fm.MarkovChain(part).stationary() for part in parts])
    order = rng.permutation(len(laws))
    chain = fm.MarkovChain(sparse.block_diag(parts, format="csr")[order][:, order])
    assert_allclose(chain.stationaries().sum(axis=0), laws[order], rtol=1e-13, atol=1e-285)


def test_gaps_of_large_sparse_chains():
    assert_allclose(
        fm.MarkovChain(walk(5000, 0.25, 0.25)).spectral_gap, np.sin(np.pi / 1e4) ** 2, rtol=1e-7
    )
    small = np.array([[0.9, 0.1, 0], [0, 0.8, 0.2], [0.3, 0, 0.7]])
    for factor in (small, np.array([[0.9, 0.1], [0.2, 0.8]])):
        flows = shuffles(1600, np.random.default_rng(6))
        product = sparse.kron(factor, (flows + flows.T) / 10)
        assert_allclose(fm.MarkovChain(product).spectral_gap, fm.MarkovChain(factor).spectral_gap)


@pytest.mark.parametrize("seed", range(4))
def test_the_gap_where_eigenvalues_crowd_a_circle(seed):
    matrix = shuffles(520, np.random.default_rng(seed)) / 5
    second = np.sort(abs(np.linalg.eigvals(matrix.toarray())))[-2]
    # The product's eigenvalues are the factor's and their tenths, and it is too large to be dense.
    product = sparse.kron(matrix, 0.1 * np.eye(6) + 0.15)
    for given in (matrix.toarray(), product):
        assert_allclose(fm.MarkovChain(given).spectral_gap, 1 - second, rtol=1e-7)


@pytest.mark.parametrize("leak", [1, 1e-2, 1e-14])
def test_lapack_is_given_only_blocks_that_it_keeps_accurate(leak):
    rng = np.random.default_rng(9)
    group = rng.integers(12, size=150)
    flows = rng.random((150, 150)) * np.where(group[:, None] == group, 1, leak)
    law = 10 ** rng.uniform(-50, 0, 150)
    chain = fm.MarkovChain(from_flows(sparse.csr_array(flows + flows.T), law).toarray())
    assert_allclose(chain.stationary(), law / law.sum(), rtol=1e-14)
    assert_allclose(1 + chain.matrix[0] @ chain.hitting_time(0), law.sum() / law[0], rtol=1e-14)


def test_a_law_that_barely_moves_is_not_taken_to_have_settled():
    chain = fm.MarkovChain(sparse.kron([[1 - 1e-15, 1e-15], [0, 1]], np.full((400, 400), 1 / 400)))
    assert_allclose(chain.distribution(0, 100)[400:].sum(), 1e-13, rtol=1e-9)
    assert_allclose(chain.power(1000)[0, 400] * 400, 1e-12, rtol=1e-9)


@pytest.fixture(scope="module")
def million():
    return fm.MarkovChain(walk(10**6))


def test_a_million_states(million):
    assert_allclose(million.stationary()[:250], 8 / 9 * 9.0 ** -np.arange(250), rtol=1e-12)
    assert_allclose(million.distribution(0, 2)[:4], [0.9, 0.09, 0.01, 0])
    assert "1,000,000 states (sparse" in repr(million)


def test_sparse_powers_stay_sparse():
    chain = fm.MarkovChain(walk(10_000))
    assert chain.power(5).nnz < 70_000
    assert_allclose(chain.power(5)[[0]].toarray()[0], chain.distribution(0, 5))
    assert_allclose(chain.distribution(3, 10**12), chain.stationary(), atol=1e-285)
    assert fm.MarkovChain(ring(10**5)).distribution(0, 10**18 + 3)[3] == 1


@pytest.mark.parametrize(
    "question",
    [
        lambda chain: chain.limit(),
        lambda chain: chain.mixing_time(),
        lambda chain: chain.first_positive_power,
        lambda chain: chain.power(10**6),
    ],
)
def test_what_would_not_fit_is_refused_with_its_size(million, question, monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 2e10)
    with pytest.raises(fm.InputError, match=r"needs [\d.]+ [GT]B of memory"):
        question(million)
