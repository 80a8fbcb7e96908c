"""Differences, optimisers and the search for modes, on densities whose answers are known."""

import numpy as np
import pytest

from fermiac.model.budget import Budget
from fermiac.model.state import to_data
from fermiac.numerics.density import Density
from fermiac.numerics.differences import gradient, half_widths, hessian
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.search import SearchBudget, find_modes
from fermiac.numerics.modes.starts import Starts
from fermiac.numerics.optimisers.evolution import evolve
from fermiac.numerics.optimisers.line import from_ordinal, ordinal, refine_maxima
from fermiac.numerics.optimisers.local import maximise

COVARIANCE = np.array([[4e6, 1.8], [1.8, 1e-6]])
PRECISION, CENTRE = np.linalg.inv(COVARIANCE), np.array([300.0, -0.002])
BOTH_WAYS = pytest.mark.parametrize("traced", [True, False], ids=["gradient", "differences"])


def density_of(logp, size, traced=False):
    density = Density(
        lambda rows: np.array([logp(x) for x in rows]), Budget(50), np.full(size, 1e100)
    )
    return density.differentiated(logp) if traced else density


def normal(x):
    return -0.5 * (x - CENTRE) @ PRECISION @ (x - CENTRE)


def test_differences_of_a_normal_density():
    density, widths = density_of(normal, 2), PRECISION.diagonal() ** -0.5
    np.testing.assert_allclose(half_widths(density, CENTRE, 0.0), [widths] * 2, rtol=0.25)
    scaled = PRECISION * np.outer(widths, widths)
    np.testing.assert_allclose(hessian(density, CENTRE, 0.0, widths), scaled, rtol=1e-8)
    slopes = gradient(density, np.zeros(2), normal(np.zeros(2)), widths)
    np.testing.assert_allclose(slopes, PRECISION @ CENTRE, rtol=1e-8)


@pytest.mark.parametrize("frequency", [7.0, 100.0, 6283.0])
def test_the_width_of_a_ripple_is_that_of_one_crest(frequency):
    density = density_of(lambda x: np.log(abs(np.cos(frequency * x[0]))), 1)
    np.testing.assert_allclose(half_widths(density, np.zeros(1), 0.0), 0.92 / frequency, rtol=0.4)


@BOTH_WAYS
def test_rosenbrock(traced):
    density = density_of(lambda x: -100 * (x[1] - x[0] ** 2) ** 2 - (1 - x[0]) ** 2, 2, traced)
    optima = maximise(density, np.array([[-1.2, 1], [2, 2]]), tolerance=1e-14, steps=600)
    assert optima.converged.all()
    np.testing.assert_allclose(optima.position, 1, atol=1e-3)


@BOTH_WAYS
def test_a_width_of_zero_holds_a_coordinate(traced):
    density = density_of(lambda x: -((x[0] - x[1]) ** 2) - x[1] ** 2, 2, traced)
    optima = maximise(density, np.full((2, 2), 4.0), 1 - np.eye(2), tolerance=1e-12)
    np.testing.assert_allclose(optima.position, [[4, 2], [4, 4]], atol=1e-4)


@pytest.mark.parametrize("start", [0.0, 2.0])
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_is_not_convergence(start, fault):
    def logp(x):
        return -np.sum((x - 3) ** 2)

    density, starts = density_of(logp, 2), np.full((1, 2), start)
    density.with_gradient = lambda x: (logp(x), np.where(x[0] > 1, fault, 6 - 2 * x))
    assert not density.lbfgs(starts, 2000, 1e-8).converged.any()
    optima = maximise(density, starts, tolerance=1e-10, steps=2000)
    assert optima.nan_gradient.all()
    np.testing.assert_allclose(optima.position, 3, atol=1e-4)


def test_a_cusp_is_found_to_the_very_float():
    def cusp(x):
        return -np.sqrt(abs(x - 3e-7))

    x = np.array([1e-9, 1e-6, 5.0])
    assert refine_maxima(cusp, x, cusp(x), flat=0).maxima == [3e-7]
    assert from_ordinal(ordinal([1.0]) + 1) == np.nextafter(1, 2)


def test_evolution_stays_in_the_simplex():
    rng = np.random.default_rng(0)

    def logp(p):
        return np.where((p > 0).all(axis=1), np.log(abs(p)) @ [1, 2, 5], -np.inf)

    point, _ = evolve(logp, rng.dirichlet(np.ones(3), 32), rng, 200, 1e-10)
    np.testing.assert_allclose(point, [1 / 8, 2 / 8, 5 / 8], atol=1e-4)


@BOTH_WAYS
@pytest.mark.parametrize("size", [1, 3])
def test_modes_are_told_apart_and_weighed(traced, size):
    def logp(x):
        return np.logaddexp(-0.5 * np.sum((x - 5) ** 2), -2 * np.sum((x + 5) ** 2))

    starts = np.random.default_rng(0).uniform(-9, 9, (40, size))
    found = find_modes(density_of(logp, size, traced), starts, SearchBudget())
    masses = [mode.log_mass for mode in found.heavy()]
    np.testing.assert_allclose(masses, size * np.log([2.5066, 1.2533]), atol=0.2)
    assert found.is_complete()


def test_a_pole_is_marked():
    density = density_of(lambda x: -0.5 * np.log(abs(x[0] - 0.3) + 1e-300) - x[0] ** 2, 1)
    assert find_modes(density, np.array([[0.5]]), SearchBudget()).modes[0].is_pole


def test_starts_are_rebuilt_from_plain_data():
    mode = Mode.at(density := density_of(normal, 2), CENTRE, 0.0)
    mode.measure_curvature(density)
    again = Starts.from_data(to_data(Starts(CENTRE[None], mode.widths, [mode], ["a note"])))
    np.testing.assert_allclose(again.modes[0].scale, COVARIANCE, rtol=1e-6)
