import numpy as np
import pytest
from agreement import assert_mean
from scipy import stats

import fermiac as fm
from fermiac.backends.kernel import Kernel
from fermiac.model.space import Space

KINDS = [
    (fm.real((2, 2)), np.ravel),
    (fm.positive(3), np.ravel),
    (fm.interval([-1, 2, -np.inf, -np.inf], [3, np.inf, 5, np.inf]), np.ravel),
    (fm.simplex(4), lambda x: x[:-1]),
    (fm.simplex((2, 3)), lambda x: x[:, :-1].ravel()),
    (fm.ordered((2, 3)), np.ravel),
    (fm.positive_ordered(3), np.ravel),
    (fm.correlation(2), lambda x: x[1, :1]),
    (fm.correlation(4), lambda x: x[np.tril_indices(4, -1)]),
    (fm.covariance(1), np.ravel),
    (fm.covariance(3), lambda x: x[np.tril_indices(3)]),
]
"""Each with the entries of its value that the density is one of."""
each_kind = pytest.mark.parametrize(("kind", "free"), KINDS, ids=[repr(k) for k, _ in KINDS])


def positions(space, count=20):
    return np.random.default_rng(0).normal(0, 1.5, (count, space.dimension))


@each_kind
def test_round_trip_on_both_back_ends(kind, free):
    space = Space({"x": kind})
    z = positions(space)
    values = space.natural(z)[0]["x"]
    compiled = Kernel(lambda _, x, __: np.ravel(kind.unconstrain(x)))(None, values)
    np.testing.assert_allclose(space.unconstrain("x", values), z, atol=1e-8)
    np.testing.assert_allclose(compiled, z, atol=1e-8)


@each_kind
def test_jacobian_is_the_numerical_determinant(kind, free):
    space = Space({"x": kind})
    for z in positions(space, 4):
        steps = 1e-5 * np.eye(len(z))
        ahead, behind = (space.natural(z + sign * steps)[0]["x"] for sign in (1, -1))
        slopes = [(free(a) - free(b)) / 2e-5 for a, b in zip(ahead, behind, strict=True)]
        assert space.natural(z)[1] == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (fm.positive(), 0),
        (fm.interval(0, 1), 1.5),
        (fm.integer(0, 5), 2.5),
        (fm.integer(0, 5), 6),
        (fm.simplex(3), [0.5, 0.5, 0.5]),
        (fm.simplex(3), [1.2, -0.1, -0.1]),
        (fm.ordered(2), [1, 0]),
        (fm.positive_ordered(2), [-1, 1]),
        (fm.correlation(2), [[1, 1.1], [1.1, 1]]),
        (fm.correlation(2), [[2, 0], [0, 1]]),
        (fm.covariance(2), [[1, 0.5], [0.2, 1]]),
        (fm.covariance(3), np.eye(3) * 1.9 - 0.9),
    ],
    ids=repr,
)
def test_a_value_outside_the_set_has_no_coordinates(kind, value):
    values = np.array([value], float)
    assert not np.isfinite(Space({"x": kind}).unconstrain("x", values)).all()
    assert not np.isfinite(Kernel(lambda _, x, __: kind.unconstrain(x))(None, values)).all()


def test_dirichlet_is_recovered():
    alpha = np.array([0.5, 2, 4, 1])
    w = fm.sample(lambda w: np.sum((alpha - 1) * np.log(w)), {"w": fm.simplex(4)}, seed=1)["w"]
    assert_mean(w, alpha / 7.5)
    assert_mean(w**2, alpha * (alpha + 1) / (7.5 * 8.5))


def test_lkj_is_recovered():
    """Under LKJ(eta), each correlation of a k by k matrix has variance 1 / (2 eta + k - 1)."""
    r = fm.sample(lambda r: np.linalg.slogdet(r)[1], {"r": fm.correlation(4)}, seed=1)["r"]
    below = r[..., *np.tril_indices(4, -1)]
    assert_mean(below, 0)
    assert_mean(below**2, 1 / 7)


def test_wishart_is_recovered():
    scale = np.array([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 0.5]])
    law = stats.wishart(6, scale)
    s = fm.sample(lambda s: law.logpdf(s), {"s": fm.covariance(3)}, seed=1)["s"]
    assert_mean(s, law.mean())
    assert_mean((s - law.mean()) ** 2, law.var())


def test_order_statistics_are_recovered():
    params = {"x": fm.ordered(2), "t": fm.positive_ordered(3)}
    draws = fm.sample(lambda x, t: -0.5 * x @ x - t.sum(), params, seed=1)
    assert_mean(draws["x"], np.array([-1, 1]) / np.pi**0.5)
    assert_mean(draws["t"], np.cumsum([1 / 3, 1 / 2, 1]))
