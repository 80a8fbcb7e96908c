"""SciPy's root finders, compiled."""

import math
import warnings

import numpy as np
import pytest
from scipy import optimize
from solving import compare, differences, own_values

import fermiac as fm
from fermiac.model.calling import Calling
from fermiac.model.space import Space
from fermiac.model.target import Target

BRACKETING = ["bisect", "brenth", "brentq", "ridder", "toms748"]

# From Alefeld, Potra and Shi (1995), table 1: a function of (x, n), its bracket, and values of n.
ENCLOSED = [
    (lambda x, n: math.sin(x) - x / n, (math.pi / 2, math.pi), [2, 3]),
    (lambda x, n: -40 * x * math.exp(-n * x), (-9, 31), [1, 2, 3]),
    (lambda x, n: x**n - 0.2, (0, 5), [4, 8, 12]),
    (lambda x, n: 2 * x * np.exp(-n) - 2 * np.exp(-n * x) + 1, (0, 1), [1, 5, 100]),
    (lambda x, n: (1 + (1 - n) ** 4) * x - (1 - n * x) ** 4, (0, 1), [2, 5, 20]),
    (lambda x, n: (n * x - 1) / ((n - 1) * x), (0.01, 1), [2, 5, 20]),
    (lambda x, n: n / 20 * (x / 1.5 + math.sin(x) - 1) if x > 0 else -n / 20, (-1e4, 1.6), [1, 40]),
]


@pytest.mark.parametrize("name", BRACKETING)
def test_bracketing_methods_on_standard_problems(name):
    for f, bracket, values in ENCLOSED:

        def root(p, f=f, bracket=bracket):
            return getattr(optimize, name)(f, *bracket, args=(p[0],)) + 1

        compare(root, values, slopes=differences if name == "brentq" else None)


@pytest.mark.parametrize("name", BRACKETING)
def test_of_many_roots_it_finds_scipys_in_as_many_steps(name):
    def root(p):
        x, report = getattr(optimize, name)(
            lambda x: np.sin(p[0] * x) + x / 20, -30, p[1], xtol=1e-6, full_output=True
        )
        return x + 100 * report.iterations + 1e4 * report.function_calls + report.converged

    compare(root, np.random.default_rng(0).uniform([1, 21], [9, 40], (40, 2)), slopes=None)


def kepler(E, M, e):
    return E - e * np.sin(E) - M


def kepler_slope(E, M, e):
    return 1 - e * np.cos(E)


def kepler_bend(E, M, e):
    return e * np.sin(E)


DERIVATIVES = [{}, {"fprime": kepler_slope}, {"fprime": kepler_slope, "fprime2": kepler_bend}]


@pytest.mark.parametrize("given", DERIVATIVES)
@pytest.mark.parametrize("times", [1.3, np.array([0.7]), np.linspace(0, 6, 700)])
def test_newton_on_keplers_equation(given, times):
    def anomalies(p):
        return np.sum(optimize.newton(kepler, p[0] * times, args=(p[0] * times, p[1]), **given))

    compare(anomalies, [[1.0, 0.1], [0.6, 0.7]])


@pytest.mark.parametrize("given", DERIVATIVES)
def test_newton_stops_where_scipy_does(given):
    def scalar(p):
        x, r = optimize.newton(
            kepler, 1.0, args=tuple(p), maxiter=5, full_output=True, disp=False, **given
        )
        return x + 10 * r.iterations + 100 * r.function_calls + 1e4 * (r.flag == "converged")

    def arrays(p):
        M = p[0] * np.arange(3)
        found = optimize.newton(kepler, M, args=(M, p[1]), maxiter=3, full_output=True, **given)
        return found.root.sum() + 100 * found.converged.sum() + 1e3 * found.zero_der.sum()

    points = np.random.default_rng(0).uniform(0, [3, 0.9], (20, 2))
    compare(scalar, points, slopes=None)
    compare(arrays, points, slopes=None)


def test_newton_on_an_array_whose_equations_are_coupled():
    def root(p):
        def f(x):
            return x + 0.1 * np.roll(x, 1) ** 2 - p

        return optimize.newton(f, np.ones(2), lambda x: np.ones(2), tol=1e-13) @ [1, 3]

    compare(root, [[1.0, 0.5]])


@pytest.mark.parametrize(
    "options",
    [
        {"bracket": [0, 4]},
        {"bracket": (0, 4), "method": "Bisect", "xtol": 1e-13},
        {"x0": 1.0},
        {"x0": 1.0, "x1": 2},
        {"x0": 1, "fprime": kepler_slope},
        {"x0": 1.0, "fprime": kepler_slope, "fprime2": kepler_bend, "rtol": 1e-9},
    ],
)
def test_root_scalar(options):
    def root(p):
        found = optimize.root_scalar(kepler, args=(p[0], p[1]), **options)
        if not found.converged:
            raise RuntimeError(f"no root: {found.flag}")
        return found.root

    compare(root, [[1.0, 0.1], [2.6, 0.7]])


def test_root_scalar_with_a_function_that_returns_its_slope():
    def root(p):
        return optimize.root_scalar(lambda x: (x**3 - p[0], 3 * x**2), x0=1, fprime=True).root

    compare(root, [2, 5])


@pytest.mark.parametrize("method", ["del2", "iteration"])
def test_fixed_point(method):
    def point(p):
        found = optimize.fixed_point(
            lambda x, c: np.sqrt(c / (x + 3)), [1.2, 1.3], args=(p,), method=method
        )
        return found @ [1, 2] + optimize.fixed_point(lambda x: np.cos(x) / p[0], 1, xtol=1e-12)

    compare(point, [[10, 12], [3, 4]])


def helical_valley(x):
    angle = np.arctan(x[1] / x[0]) / (2 * np.pi) + (0.5 if x[0] < 0 else 0)
    return [10 * (x[2] - 10 * angle), 10 * (np.hypot(x[0], x[1]) - 1), x[2]]


def broyden_tridiagonal(x):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


# From Moré, Garbow and Hillstrom (1981), with their starting points.
SYSTEMS = {
    "Rosenbrock": (lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1]),
    "Powell": (lambda x: [1e4 * x[0] * x[1] - 1, np.exp(-x).sum() - 1.0001], [0, 1]),
    "helical valley": (helical_valley, [-1, 0, 0]),
    "Brown": (lambda x: np.append((x + x.sum() - 6)[:-1], x.prod() - 1), [0.5] * 5),
    "Broyden": (broyden_tridiagonal, [-1] * 9),
}


@pytest.mark.parametrize("method", ["hybr", "lm"])
@pytest.mark.parametrize("name", SYSTEMS)
def test_root_on_standard_problems(name, method):
    f, start = SYSTEMS[name]

    def root(p):
        x = optimize.root(lambda x: np.array(f(x)) - p[0], start, method=method, tol=1e-12).x
        return x @ np.arange(1, len(x) + 1)

    compare(root, [0.0, 0.01], slopes=lambda *a: differences(*a, step=1e-8), slope_rtol=1e-3)


@pytest.mark.parametrize(
    "jac", [None, lambda x: np.diag(3 * np.cos(3 * x)) + 0.1 * np.eye(2)[::-1]]
)
def test_of_many_solutions_root_finds_scipys_or_fails_with_it(jac):
    def root(p):
        found = optimize.root(lambda x: np.sin(3 * x) + 0.1 * x[::-1] - 0.3, p, jac=jac)
        return found.x @ [1, 2] + found["fun"].sum() if found.success else -100.0

    compare(root, np.random.default_rng(0).uniform(-3, 3, (60, 2)), rtol=1e-6, slopes=None)


def test_of_many_solutions_the_levenberg_marquardt_method_finds_scipys():
    def root(p):
        found = optimize.root(lambda x: np.sin(3 * x) + 0.1 * x[::-1] / (1 + x * x), p, method="lm")
        return found.x @ [1, 2] + found.success

    compare(root, np.random.default_rng(0).uniform(-3, 3, (60, 2)), rtol=1e-6, slopes=None)


@pytest.mark.parametrize("options", [{}, {"bracket": (-3, -2.5)}, {"bounds": (-9, 7)}])
def test_of_many_minima_it_finds_scipys(options):
    def minimum(p):
        found = optimize.minimize_scalar(
            lambda x: np.sin(p[0] * x) + (x - p[1]) ** 2 / 9, **options
        )
        return found.x + found.fun + found.success

    points = np.random.default_rng(0).uniform([1, -20], [5, 20], (60, 2))
    compare(minimum, points, rtol=1e-6, slopes=None)


@pytest.mark.parametrize(
    "minimum, slopes",
    [
        (lambda p: optimize.minimize_scalar(lambda x: np.exp(x) - p[0] * x, (-9, 0, 9)).x, [0.5]),
        (lambda p: optimize.minimize_scalar(lambda x: np.exp(x) - p[0] * x).fun, [-np.log(2)]),
        (lambda p: optimize.fminbound(lambda x: abs(x - p[0] ** 2) + x / 3, 0, 9), [4]),
        (lambda p: optimize.fminbound(np.log, p[0] / 2, 9, full_output=True)[1], [0.5]),
    ],
)
def test_a_minimum_moves_with_its_parameters_a_kink_or_a_bound(minimum, slopes):
    compare(minimum, [2.0], rtol=1e-6, slopes=lambda *_: [slopes], slope_rtol=1e-4)


def test_fsolve_with_full_output_from_a_singular_start():
    def root(p):
        x, info, status, message = optimize.fsolve(
            lambda x, a: (x[0] * x[1] - a, x[0] - 2), np.zeros(2), p[0], full_output=True
        )
        assert status == 1, message
        return x[1] + info["fvec"][0] + optimize.fsolve(lambda x: x**3 - p[0], 1)[0]

    compare(root, [1, 3], rtol=1e-8)


def test_exceptions_reach_the_handlers():
    def guarded(p):
        try:
            x = optimize.brentq(lambda x: np.log(x + p[1]) - p[0], 0, 5, maxiter=30)
            return x + optimize.newton(lambda y: y * y - x + 1, 1.0, lambda y: 2 * y)
        except ValueError:
            return -1.0
        except RuntimeError:
            return -2.0

    points = np.array([[1, 0.5], [3, 0.5], [1, -1], [0, 0.5]])
    assert list(own_values(guarded, points)[1:]) == [-1, -1, -2]
    compare(guarded, points)


def target_of(logp):
    return Target(logp, Space({"a": fm.real()}), Calling())


def test_python_is_asked_about_an_exception_or_a_warning_that_is_one():
    def raises(a):
        return optimize.fsolve(lambda x: x - math.sqrt(a), 1.0)[0]

    def warns(a):
        with warnings.catch_warnings(action="error"):
            return optimize.fsolve(lambda x: x * x - a, 1.0)[0]

    for target in map(target_of, (raises, warns)):
        assert target.gives_up(np.array([-1.0])) and not target.gives_up(np.array([2.0]))


def test_a_wandering_iteration_gives_scipys_root_or_none():
    def root(a):
        return optimize.newton(lambda x: np.sin(2 * x) + x / 10, a, maxiter=500)

    target, points = target_of(root), np.linspace(-9, 9, 1000)
    with target.probing():
        found = target.evaluate(points[:, None])
    answered = ~np.isnan(found)
    assert 0.9 < answered.mean() < 1
    np.testing.assert_allclose(found[answered], own_values(root, points[answered]), atol=1e-7)


def test_a_fit_with_a_root_for_each_point():
    times = np.linspace(0.1, 6, 40)
    anomalies = optimize.newton(kepler, times, args=(times, 0.4))
    observed = np.cos(anomalies) + np.random.default_rng(0).normal(0, 0.02, 40)

    def logp(e):
        E = np.array([optimize.brentq(kepler, 0, 2 * np.pi, args=(M, e)) for M in times])
        return -0.5 * np.sum((np.cos(E) - observed) ** 2) / 0.02**2

    draws = fm.sample(logp, {"e": fm.interval(0, 0.95)}, seed=1)
    assert draws.compile_note == "" and abs(draws["e"].mean() - 0.4) < 3 * draws["e"].std() < 0.05
