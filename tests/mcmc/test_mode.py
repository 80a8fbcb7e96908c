import numpy as np
import pytest
from scipy import stats

import fermiac as fm
from fermiac.model.target import Target

REAL, POSITIVE, UNIT = fm.real(), fm.positive(), fm.interval(0, 1)
SHRUNK, SCALE = np.array([-2, -0.5, 0.3, 1.5]), np.array([[2, 0.5], [0.5, 1]])

ANSWERS = {
    "no Jacobian": (lambda x: 2 * np.log(x) - x, {"x": POSITIVE}, 2, 1),
    "banana": (lambda x: -5 * (x[1] - x[0] ** 2) ** 2 - (1 - x[0]) ** 2 / 20, [0, 0], [1, 1], 1),
    "scales": (
        lambda x: -1e4 - 0.5 * np.sum(((x - [1e6, 1e-3, 5]) / [1, 1e-4, 1e4]) ** 2),
        np.zeros(3),
        [1e6, 1e-3, 5],
        [1, 1e-4, 1e4],
    ),
    "tiny": (lambda x: -0.5 * (x / 1e-20 - 5) ** 2, {"x": POSITIVE}, 5e-20, 1e-20),
    "higher and far": (lambda x: np.logaddexp(-x * x, 1 - (x - 20) ** 2), 0.0, 20, 1),
    "bounds": (lambda x, p: 5 * np.log(p) - x, {"x": POSITIVE, "p": UNIT}, [0, 1], 0),
    "wall": (lambda x: -np.inf if x[0] < 1 else -(x @ x) - x[0] * x[1], [2, 2], [1, -0.5], 1),
    "oblique wall": (lambda x: -np.inf if x[0] + 2 * x[1] < 1 else -x @ x, [2, 2], [0.2, 0.4], 1),
    "curved wall": (lambda x: -np.inf if x @ x > 1 else 3 * x[0] + 4 * x[1], [0, 0], [0.6, 0.8], 1),
    "corners": (
        lambda x: -0.5 * np.sum((x - SHRUNK) ** 2) - np.abs(x).sum(),
        np.ones(4),
        [-1, 0, 0, 0.5],
        1,
    ),
    "face": (lambda w: np.log(w[0] * w[1] ** 3), {"w": fm.simplex(3)}, [0.25, 0.75, 0], 0.1),
    "Wishart": (lambda s: stats.wishart.logpdf(s, 6, SCALE), {"s": fm.covariance(2)}, 3 * SCALE, 1),
    "count": (lambda n: stats.poisson.logpmf(n, 1000.5), {"n": fm.integer(0, np.inf)}, 1000, 0),
    "integer ridge": (
        lambda n, x: -((n - 30 * x) ** 2) - (x - 7) ** 2,
        {"n": fm.integer(0, 10**6), "x": REAL},
        [210, 7],
        0.01,
    ),
}
"""The density, its parameters, its mode and about its width."""
UNCOMPILED = ["no Jacobian", "scales", "bounds", "wall", "curved wall", "count"]


@pytest.mark.parametrize(
    ("name", "compile"), [(name, True) for name in ANSWERS] + [(name, False) for name in UNCOMPILED]
)
def test_the_mode_is_found_to_a_millionth_of_its_width(name, compile):
    logp, params, answer, width = ANSWERS[name]
    found = np.concatenate([np.ravel(x) for x in fm.mode(logp, params, compile=compile).values()])
    assert (abs(found - np.ravel(answer)) <= 1e-6 * np.array(width)).all()


def test_least_squares_with_many_correlated_coefficients():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(400, 60)) + 10 * rng.normal(size=(400, 1)), rng.normal(size=400)

    def logp(beta, sigma, design, y):
        return stats.norm.logpdf(y, design @ beta, sigma).sum()

    found = fm.mode(logp, {"beta": fm.real(60), "sigma": POSITIVE}, args=(design, y))
    beta, squares = np.linalg.lstsq(design, y)[:2]
    np.testing.assert_allclose(found["beta"], beta, atol=1e-8)
    assert found["sigma"] == pytest.approx((squares[0] / 400) ** 0.5, abs=1e-8)


def test_thousands_of_parameters_take_no_more_evaluations_than_they_number(monkeypatch):
    rows, honest = [], Target.evaluate
    monkeypatch.setattr(Target, "evaluate", lambda t, x: rows.append(len(x)) or honest(t, x))
    centres = np.linspace(-2, 5, 3000)

    def logp(x):
        return -np.sum(np.cosh(x - centres)) - 10 * abs(x[0])

    found = fm.mode(logp, {"x": fm.real(3000)})["x"]
    np.testing.assert_allclose(found, [0, *centres[1:]], atol=1e-6)
    assert sum(rows) < 3000


def test_one_level_axis_among_thousands_is_refused():
    with pytest.raises(fm.InputError, match=r"no peak.* x\[0\]"):
        fm.mode(lambda x: -np.logaddexp(0, -x[0]) - x[1:] @ x[1:], {"x": fm.real(1500)})


def test_labels_and_their_centres():
    y = np.random.default_rng(0).normal(np.repeat([-3, 3], 40))
    params = {"z": fm.integer(0, 1, 80), "mu": fm.ordered(2)}
    found = fm.mode(lambda z, mu: -np.sum((y - mu[z]) ** 2), params)
    np.testing.assert_array_equal(found["z"], y > 0)
    np.testing.assert_allclose(found["mu"], [y[y < 0].mean(), y[y > 0].mean()], atol=1e-7)


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize(
    ("logp", "params", "message"),
    [
        (lambda x: x * x, 0.5, "unbounded"),
        (lambda x: -0.5 * np.log(x) - x, {"x": POSITIVE}, "unbounded"),
        (lambda x: -0.5 * np.log(x) - x, 1.0, "unbounded"),
        (lambda x: -0.5 * np.log1p(-x), {"x": UNIT}, "unbounded"),
        (lambda x: -0.5 * np.log(abs(x - 0.3)) - x * x, 1.0, "unbounded"),
        (lambda n: np.log(n), {"n": fm.integer(1, np.inf)}, "unbounded"),
        (lambda x: -np.logaddexp(0, -x), 0.0, "no peak"),
        (lambda x, y: -x * x, {"x": REAL, "y": REAL}, "along y"),
    ],
)
def test_a_density_without_a_mode_is_refused(logp, params, message, compile):
    with pytest.raises(fm.InputError, match=message):
        fm.mode(logp, params, compile=compile)


def test_a_funnel_is_refused_although_it_has_a_local_mode():
    def logp(tau, x):
        return stats.norm.logpdf(x, 0, tau).sum() - tau - 0.5 * np.sum((x - 3 * SHRUNK) ** 2)

    with pytest.raises(fm.InputError, match="unbounded"):
        fm.mode(logp, {"tau": POSITIVE, "x": fm.real(4)})


def test_rastrigins_function_uncompiled_from_one_start():
    def logp(x):
        return np.sum(10 * np.cos(2 * np.pi * (x - 0.3)) - (x - 0.3) ** 2)

    assert fm.mode(logp, np.full(10, 3.0), compile=False)["x"] == pytest.approx(0.3, abs=1e-4)
