import numpy as np
import pytest
import scipy.linalg
from snippets import check, traced_graph

from fermiac.backends.evaluator import evaluate
from fermiac.backends.runner import Runner
from fermiac.tracing.tracer import Tracer, traced

SIZES = [1, 2, 4, 5, 9, 11, 16]  # less than a tile, whole tiles of either width, and a part over


def covariance(p, n):
    return p.reshape(n, n) @ p.reshape(n, n).T + np.eye(n)


def triangular(*args, **options):
    function = scipy.linalg.solve_triangular
    return (
        traced(function, *args, **options)
        if isinstance(args[0], Tracer)
        else function(*args, **options)
    )


@pytest.mark.parametrize("n", SIZES)
def test_cholesky(n):
    check(lambda p: [np.linalg.cholesky(covariance(p, n))], n * n)


@pytest.mark.parametrize("n", SIZES)
def test_triangular_solves(n):
    def solves(p):
        t, b = p[: n * n].reshape(n, n) + 5 * np.eye(n), p[n * n :].reshape(n, 5)
        return [triangular(t, b, lower=True), triangular(t, b[:, 0], unit_diagonal=True)]

    check(solves, n * n + 5 * n)


@pytest.mark.parametrize("n", SIZES)
def test_pivoting_differs_between_lanes(n):
    def results(p):
        a = p.reshape(n, n)
        return [np.linalg.solve(a, np.arange(n) / n), np.linalg.inv(a) / 10, *np.linalg.slogdet(a)]

    check(results, n * n)


@pytest.mark.parametrize("n", [1, 2, 7, 18])
def test_eigen(n):
    def results(p):
        values, vectors = np.linalg.eigh(p.reshape(n, n))
        return [values, vectors * np.sin(values) @ vectors.T]

    check(results, n * n)


def both_ways(function, points):
    graph, data = traced_graph(function, points.shape[1])
    yield evaluate(graph, [points, *(x[None] for x in data)])
    yield Runner(graph, [False] + [True] * len(data))(len(points), [points, *data])


def test_a_failure_stays_in_its_lane_and_out_of_an_unused_gradient():
    def results(p):
        factor = np.linalg.cholesky(p.reshape(5, 5))
        return [
            np.linalg.solve(factor, np.ones(5)).sum(),
            np.linalg.solve(p.reshape(5, 5), p[:5])[0],
        ]

    points = np.stack([np.eye(5), np.ones((5, 5))]).reshape(2, -1)
    for first, second, gradient in both_ways(results, points):
        np.testing.assert_array_equal([first, second], [[5, np.nan], [1, np.nan]])
        assert gradient[0].any()
        assert not gradient[1].any()


def test_a_singular_matrix_has_determinant_zero():
    for det, sign, size, _ in both_ways(
        lambda p: [np.linalg.det(p.reshape(4, 4)), *np.linalg.slogdet(p.reshape(4, 4))],
        np.ones((1, 16)),
    ):
        assert (det, sign, size) == (0, 0, -np.inf)


def test_a_cholesky_factor_needs_no_pivoting():
    def results(p):
        factor = np.linalg.cholesky(covariance(p, 4))
        return [np.linalg.solve(factor.T, p[:4]), np.linalg.inv(factor), np.linalg.det(factor)]

    assert "lu" not in {step.op for step in traced_graph(results, 16)[0].steps}
