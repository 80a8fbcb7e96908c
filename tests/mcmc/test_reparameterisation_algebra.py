"""The sparse algebra of the reparameterisation, against dense algebra and differences."""

import numpy as np
import pytest

import fermiac as fm
from fermiac.backends.kernel import Kernel
from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.reparameterisation import cholesky
from fermiac.mcmc.reparameterisation.hessian import SparseHessian
from fermiac.mcmc.reparameterisation.hyperparameters import find_hyperparameters
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target

SIZE, AXES = 12, np.arange(12)
GRAPHS = {
    "diagonal": np.zeros((SIZE, SIZE), bool),
    "ring": np.roll(np.eye(SIZE, dtype=bool), 1, axis=0),
    "star": np.outer(AXES == 3, AXES != 3),
    "crossed": np.outer(AXES < 5, AXES >= 5),
    "dense": np.tri(SIZE, k=-1, dtype=bool),
}


def pattern_of(graph, most_products=np.inf):
    return cholesky.minimum_degree(len(graph), np.argwhere(graph), most_products)


def random_system(graph):
    """A positive definite Q with this graph, a vector b, their pattern, and their entries."""
    rng, pattern = np.random.default_rng(0), pattern_of(graph)
    matrix = rng.normal(size=graph.shape) * graph
    matrix += matrix.T
    matrix += np.diag(abs(matrix).sum(axis=1) + rng.uniform(0.1, 2, SIZE))
    bordered = np.vstack([matrix, b := rng.normal(size=SIZE)])
    entries = np.zeros(pattern.size)
    entries[pattern.places(*bordered.nonzero())] = bordered[bordered != 0]
    return matrix, b, pattern, cholesky.padded(entries)


def all_steps(_, own, shared):
    """Of u = L⁻ᵀ z + Q⁻¹ b, and of the sum of sin(u) and the log Jacobian."""
    (entries, z), (pattern, least_pivots) = own, shared
    factor = cholesky.factorised(pattern, entries.copy(), least_pivots)
    extended = cholesky.solved(pattern, factor, z)
    u, log_jacobian = extended[:-1], cholesky.log_scales(pattern, factor).sum()
    in_z, in_factor = cholesky.solved_slopes(pattern, factor, extended, np.cos(u))
    return {
        "u": u,
        "z": cholesky.unsolved(pattern, factor, u),
        "log_jacobian": log_jacobian,
        "value": np.sin(u).sum() + log_jacobian,
        "in_z": in_z,
        "in_entries": cholesky.factorised_slopes(pattern, factor, least_pivots, in_factor),
    }


def steps_at(pattern, entries, z, least_pivot=1e-12):
    return Kernel(all_steps)(None, (entries, z), (pattern, np.full(SIZE, least_pivot)))


@pytest.mark.parametrize("name", GRAPHS)
def test_solves_match_dense_algebra(name):
    matrix, b, pattern, entries = random_system(GRAPHS[name])
    z = np.eye(SIZE + 1, SIZE, k=-1)
    found = steps_at(pattern, np.tile(entries, (SIZE + 1, 1)), z)
    mean, root = found["u"][0], found["u"][1:] - found["u"][0]
    np.testing.assert_allclose(mean, np.linalg.solve(matrix, b), atol=1e-12)
    np.testing.assert_allclose(root.T @ root, np.linalg.inv(matrix), atol=1e-12)
    np.testing.assert_allclose(found["log_jacobian"], -np.linalg.slogdet(matrix)[1] / 2)
    np.testing.assert_allclose(found["z"], z, atol=1e-12)


@pytest.mark.parametrize("is_definite", [True, False])
@pytest.mark.parametrize("name", ["ring", "crossed"])
def test_slopes_match_differences_even_where_a_pivot_is_raised(name, is_definite):
    _, _, pattern, entries = random_system(GRAPHS[name])
    if not is_definite:
        entries[pattern.starts[[2, 9]]] = 0.1
    point, count = np.r_[np.linspace(-1, 2, SIZE), entries], SIZE + pattern.size
    steps = 1e-6 * np.eye(count, len(point))
    points = np.vstack([point, point + steps, point - steps])
    found = steps_at(pattern, points[:, SIZE:], points[:, :SIZE], least_pivot=2.0)
    above, below = found["value"][1:].reshape(2, count)
    slopes = np.r_[found["in_z"][0], found["in_entries"][0]][:count]
    np.testing.assert_allclose(slopes, (above - below) / 2e-6, atol=1e-6, equal_nan=False)
    np.testing.assert_allclose(found["z"], points[:, :SIZE], atol=1e-9)


def test_a_tree_is_ordered_with_no_fill_in():
    rng = np.random.default_rng(0)
    labels, tree = rng.permutation(200), np.zeros((200, 200), bool)
    tree[labels[1:], labels[rng.integers(np.arange(1, 200))]] = True
    assert pattern_of(tree).size == 200 + 199 + 200  # the diagonal, the edges and b


def test_a_factorisation_that_costs_too_much_is_not_planned():
    products = pattern_of(GRAPHS["dense"]).products
    assert products == sum(k * (k + 3) / 2 for k in range(SIZE))
    assert pattern_of(GRAPHS["dense"], products)
    assert pattern_of(GRAPHS["dense"], products - 1) is None


def target_of(logp, params):
    return Target(logp, Space(params), Calling())


def test_a_sparse_hessian_is_right_at_a_new_point_after_a_few_gradients():
    def walk_about_a_mean(x):
        s, mean, u = x[0], x[1], x[2:]
        return -np.exp(s) * np.sum(np.diff(u) ** 2) / 2 - np.sum(np.cosh(u - mean))

    rng, target = np.random.default_rng(0), target_of(walk_about_a_mean, np.zeros(102))
    first, second = rng.normal(size=(2, 102))
    hessian = SparseHessian.about(target, first, np.arange(102) > 0, np.ones(102), 1e6)
    before, found = target.evaluations, np.zeros((102, 102))
    rows, columns = hessian.rows, hessian.columns
    found[rows, columns] = found[columns, rows] = hessian.at(second)
    assert target.evaluations - before <= 6  # three colours, the mean's, and the point itself

    steps, deviations = np.diff(np.eye(102)[2:], axis=0), np.eye(102)[2:] - np.eye(102)[1]
    exact = np.exp(second[0]) * steps.T @ steps
    exact += deviations.T * np.cosh(deviations @ second) @ deviations
    np.testing.assert_allclose(found, exact, rtol=0.01)


def test_scales_are_told_from_locations_and_from_what_they_govern():
    def two_funnels(x):
        mean, log_sd, log_precision, u, v = x[0], x[1], x[2], x[3:43], x[43:]
        first = np.sum((u - mean) ** 2) * np.exp(-2 * log_sd) / 2 + 40 * log_sd
        second = v @ v * np.exp(log_precision) / 2 - 15 * log_precision
        return -first - second - x[:3] @ x[:3] * 5

    rng, widths = np.random.default_rng(0), np.repeat([0.3, 1], [3, 70])
    draws = rng.normal(size=(200, 73)) * widths
    target = target_of(two_funnels, {"x": fm.real(73)})
    found = find_hyperparameters(target, draws, Metric.diagonal(widths), rng)
    assert {x.coordinate: x.narrowing for x in found} == {1: -1, 2: 1}
    governed = [x.governed for x in sorted(found)]
    assert abs(np.log(np.divide(governed, [40, 30]))).max() < 1
