import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
from estimates import holds

import fermiac as fm
from fermiac.integration import sobol
from fermiac.integration.box import MOST_DIMENSIONS

inf = np.inf
METHODS = ["auto", "hit-or-miss", "mean", "qmc", "vegas"]


def cube(dimension):
    return [(0, 1)] * dimension


def peak(x, centre, sd):
    return np.exp(-0.5 * np.sum((x - centre) ** 2) / sd**2) / (sd * (2 * np.pi) ** 0.5) ** x.size


def two_peaks(x):
    return 0.5 * peak(x, 0.25, 0.03) + 0.5 * peak(x, 0.75, 0.03)


def classic(x):
    return 3 * x**2 + 4 * np.cos(x) - 4 * x * np.sin(x)


@pytest.mark.parametrize("method", METHODS)
def test_the_classic_integrals(method):
    curve = fm.integrate(classic, (10, 15), method=method, seed=1)
    disc = fm.integrate(lambda x: x @ x < 1, [(-1, 1)] * 2, method=method, seed=1)
    assert holds(curve, 2362.98158639) and holds(disc, np.pi)
    assert curve.compiled and curve.error <= 1e-3 * curve.value


KNOWN = {
    "two peaks": (two_peaks, cube(8), 1),
    "central peak": (lambda x: peak(x, 0.5, 0.01), cube(8), 1),
    "peak on a plateau": (lambda x: 1 + peak(x, 0.3, 0.02), cube(6), 2),
    "thin ridge": (lambda x: peak(x[0] - x[1], 0, 1e-5), cube(2), 1 - 1e-5 * (2 / np.pi) ** 0.5),
    "singular limit": (lambda x: x**-0.9, (0, 1), 10),
    "singular corner": (lambda x: x.sum() ** -1.5, cube(2), 8 - 4 * 2**0.5),
    "slow tail": (lambda x: x**-1.1, (1, inf), 10),
    "ball": (lambda x: x @ x < 1, [(-1, 1)] * 20, 0.02580689139),
    "bell": (lambda x: np.exp(-(x**2)), (-inf, inf), np.pi**0.5),
    "distant bell": (lambda x: x * peak(x, 800, 1), (-inf, inf), 800),
    "bell in a vast box": (lambda x: np.exp(-(x**2)), (-1e8, 1e9), np.pi**0.5),
    "overflow far out": (lambda x: x**3 / (math.exp(x) - 1), (0, inf), np.pi**4 / 15),
    "rounding near a limit": (lambda x: (np.exp(x) - 1 - x) / x**2, (0, 1), 0.5996203229953587),
    "countless ripples": (lambda x: np.sin(1e5 * x) ** 2, (0, 1), 0.5 - np.sin(2e5) / 4e5),
    "backwards": (lambda x: x, (1, 0), -0.5),
    "huge": (lambda x: 1e200 * x, (0, 1), 5e199),
    "tiny": (lambda x: 1e-200 * x, (0, 1), 5e-201),
    "100 dimensions": (lambda x: x @ x, cube(100), 100 / 3),
    "array": (lambda x: [[x, x * x], [x < 0.3, 1]], (0, 1), [[1 / 2, 1 / 3], [0.3, 1]]),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_integrals(name):
    f, limits, truth = KNOWN[name]
    estimate = fm.integrate(f, limits, rtol=3e-3, seed=1)
    assert holds(estimate, truth)
    assert np.all(estimate.error <= 3e-3 * abs(estimate.value))


@pytest.mark.parametrize("method", ["auto", "hit-or-miss"])
def test_an_integral_of_zero_ends(method):
    estimate = fm.integrate(np.sin, (-1, 1), method=method, rtol=1e-2, seed=1)
    assert holds(estimate, 0) and 0 < estimate.error < 1e-3


def test_vegas_keeps_both_of_two_peaks():
    assert holds(fm.integrate(two_peaks, cube(8), method="vegas", rtol=1e-2, seed=1), 1)


@pytest.mark.parametrize("method", ["hit-or-miss", "mean", "qmc"])
def test_even_points_that_miss_two_peaks_are_refused(method):
    with pytest.raises(fm.ConvergenceError, match="narrow peak at"):
        fm.integrate(two_peaks, cube(8), method=method, rtol=1e-2, max_evaluations=4e6, seed=1)


@pytest.mark.parametrize("seed", range(3))
def test_rounding_where_there_is_no_mass_is_no_mismatch(seed):
    def f(x):
        return (1 + 0.7 * x[0]) * (1 + 0.3 * x[1]) - 1

    estimate = fm.integrate(lambda x: f(x) / (0.01 + x[0]), cube(2), seed=seed)
    assert estimate.compiled and holds(estimate, 0.805 + (0.15 - 0.00805) * math.log(101))


def test_a_peak_that_a_fixed_run_misses_is_named():
    with pytest.warns(fm.ConvergenceWarning, match="narrow peak at"):
        fm.integrate(lambda x: 1 + peak(x, 0.3, 0.02), cube(6), method="mean", n=1000, seed=1)


@pytest.mark.parametrize(
    ("f", "limits", "cause"),
    [
        (lambda x: 1 / x, (0, 1), "diverges as x goes to 0"),
        (lambda x: 1 / (1 + x), (0, inf), "diverges as x goes to inf"),
        (lambda x: x, (-inf, inf), "diverges"),
        (lambda x: 1 / (x @ x), cube(2), "diverge"),
        (lambda x: 1 / (x - 0.3), (0, 1), "diverges as x goes to 0.3"),
        (np.tan, (0, 3), "diverges as x goes to 1.57"),
        (lambda x: abs(x[0] - x[1]) ** -0.75, cube(2), "variance seems infinite"),
        (lambda x: (1 - x) ** -0.9, (0, 1), "out of a float's reach"),
        (lambda x: 0.0, (0, 1), "no hits"),
    ],
)
def test_refusals_name_the_cause(f, limits, cause):
    with pytest.raises(fm.ConvergenceError, match=cause) as caught:
        fm.integrate(f, limits, max_evaluations=4e6, seed=1)
    assert caught.value.result.problems and caught.value.result.error > 0


@pytest.mark.parametrize(
    ("f", "limits", "truth"),
    [
        (lambda x: abs(x) ** -0.9, (2, -1), -10 - 10 * 2**0.1),
        (lambda x: abs(np.sin(x)) ** -0.5, (0, 3 * np.pi), 3 * 5.24411510858424),
        (lambda x: np.exp(-abs(x - 2)) / abs(x - 2) ** 0.5, (-inf, inf), 2 * np.pi**0.5),
        (lambda x: (x - 0.3) ** -0.6 if x > 0.3 else 0.0, (0, 1), 0.7**0.4 / 0.4),
        (lambda x: abs(x[0] - 0.3) ** -0.6 * x[1], cube(2), (0.3**0.4 + 0.7**0.4) / 0.8),
    ],
)
def test_a_pole_inside_the_limits(f, limits, truth):
    assert holds(fm.integrate(f, limits, seed=1), truth)


def test_the_parts_beside_a_pole_share_the_goal():
    def f(x):
        return np.sign(x) * abs(x) ** -0.6

    estimate = fm.integrate(f, (-1, 2), method="mean", seed=1)
    assert holds(estimate, (2**0.4 - 1) / 0.4) and estimate.error < 1e-3 * estimate.value
    assert fm.integrate(f, (-1, 2), n=10_001, seed=1).evaluations == 10_001


def test_a_goal_out_of_reach_is_refused_early():
    with pytest.raises(fm.ConvergenceError, match="would take about") as caught:
        fm.integrate(classic, (10, 15), method="mean", rtol=1e-10, seed=1)
    assert caught.value.result.evaluations < 1e9


@pytest.mark.parametrize(
    ("f", "limits", "options", "cause"),
    [
        (lambda x: np.sqrt(x - 0.1), (0, 1), {}, r"NaN at x = 0\.0"),
        (lambda x: math.sqrt(x - 0.1), (0, 1), {"compile": False}, r"NaN at x = 0\.0"),
        (lambda x: np.exp(1j * x), (0, 1), {}, "complex"),
        (lambda x, y: x * y, cube(2), {}, "one vector"),
        (lambda x: None, (0, 1), {}, "return missing"),
        (lambda x: x**-0.9, (0, 1), {"method": "hit-or-miss"}, "unbounded"),
        (np.sin, (0, 1, 2), {}, "limits must be"),
        (np.sin, (0, np.nan), {}, "NaN"),
        (np.sin, (0, 1), {"method": "simpson"}, "method must be"),
        (np.sin, (0, 1), {"rtol": -1}, "rtol"),
        (np.sin, (0, 1), {"n": 0.5}, "n must be"),
        (np.sin, (0, 1), {"args": 3}, "args must be"),
        (np.sin, (-1, 1), {"proposal": scipy.stats.expon()}, "would miss part"),
    ],
)
def test_bad_input(f, limits, options, cause):
    with pytest.raises(fm.InputError, match=cause):
        fm.integrate(f, limits, seed=1, **options)


def test_a_proposal():
    def f(x, rate):
        return x * np.exp(-rate * x)

    options = {"proposal": scipy.stats.expon(), "seed": 1}
    assert holds(fm.integrate(f, (0, inf), args=(1,), **options), 1)
    with pytest.raises(fm.ConvergenceError, match="variance seems infinite"):
        fm.integrate(f, (0, inf), args=(0.2,), max_evaluations=4e6, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [100, 12_345])
def test_a_fixed_length_is_exact(method, n):
    estimate = fm.integrate(lambda x: x @ x, cube(2), method=method, n=n, seed=1)
    assert estimate.evaluations == estimate.history[-1][0] == n and holds(estimate, 2 / 3)


def test_a_long_run_keeps_its_digits_and_a_short_history():
    estimate = fm.integrate(np.exp, (0, 1), n=2**27, seed=1)
    assert holds(estimate, math.e - 1) and estimate.error < 1e-11
    counts, _, errors = zip(*estimate.history, strict=True)
    assert 10 < len(counts) < 30 and counts == tuple(sorted(counts)) and errors[-1] < errors[0]


def test_a_function_that_cannot_be_traced():
    def f(x):
        return float(f"{two_peaks(x):.17g}")

    estimate = fm.integrate(f, cube(3), rtol=1e-2, seed=1)
    assert holds(estimate, 1) and not estimate.compiled and estimate.compile_note


def test_a_seed_gives_one_answer_however_the_work_is_shared(monkeypatch):
    def value(seed=1, **options):
        return fm.integrate(classic, (10, 15), n=5000, seed=seed, **options).value

    first = value()
    monkeypatch.setenv("FERMIAC_THREADS", "3")
    assert value() == first != value(2)
    with ThreadPoolExecutor(2) as pool:
        assert value(compile=False, executor=pool) == value(compile=False)


def test_an_interrupt_keeps_the_work():
    calls = iter(range(10**9))

    def f(x):
        if next(calls) == 30_000:
            raise KeyboardInterrupt
        return x

    with pytest.warns(fm.ConvergenceWarning, match="interrupted"):
        estimate = fm.integrate(f, (0, 1), method="mean", compile=False, seed=1)
    assert abs(estimate.value - 0.5) < 4 * estimate.error < 0.05
    assert pickle.loads(pickle.dumps(estimate)).value == estimate.value


def test_the_table_holds_scipys_direction_numbers():
    """In Gray code order, point 2**j - 1 is the j-th. No polynomial's degree is above 13."""
    sequence = scipy.stats.qmc.Sobol(MOST_DIMENSIONS, scramble=False)
    sequence.random()
    for j, row in enumerate(sobol.directions(MOST_DIMENSIONS)[:16], 1):
        sequence.fast_forward(2**j - 1 - sequence.num_generated)
        assert (sequence.random()[0] == row / 2**sobol.DIGITS).all()


def test_the_sequence_is_sobols_and_stays_a_net_when_scrambled():
    rows = sobol.directions(100)
    theirs = scipy.stats.qmc.Sobol(100, scramble=False).random(256)
    assert {*map(tuple, sobol.span(rows, 256) / 2**sobol.DIGITS)} == {*map(tuple, theirs)}
    points = sobol.span(sobol.scrambled(rows, np.random.default_rng(1)), 256)
    assert (np.arange(256) == np.sort(points >> sobol.DIGITS - 8, axis=0).T).all()


def test_a_peak_that_the_pilot_misses_on_a_background():
    def f(x):
        return 1 + np.exp(-np.sum((x - 0.37) ** 2) / 2e-4) / (2e-4 * np.pi) ** 2

    assert holds(fm.integrate(f, [(0, 1)] * 4, seed=1), 2)


@pytest.mark.parametrize(
    ("f", "limits", "truth"),
    [
        (lambda x: np.exp(-x @ x), (0, 1), 0.746824132812427**100),
        (lambda x: np.exp(-np.sum(x)), (0, inf), 1),
        (lambda x: peak(x, 0.4, 0.03), (0, 1), 1),
    ],
)
def test_a_product_in_many_dimensions_needs_no_mixture(f, limits, truth):
    estimate = fm.integrate(f, [limits] * 100, rtol=5e-3, seed=1)
    assert holds(estimate, truth) and estimate.method != "mixture"


def test_a_correlated_peak_in_many_dimensions():
    covariance = 0.5 ** abs(np.subtract.outer(np.arange(100), np.arange(100)))
    precision, truth = np.linalg.inv(covariance), np.linalg.det(2 * np.pi * covariance) ** 0.5
    limits = [(-inf, inf)] * 100
    assert holds(
        fm.integrate(lambda x: np.exp(-x @ precision @ x / 2), limits, rtol=0.01, seed=1), truth
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_narrow_peak_on_the_flank_of_a_broad_one(seed):
    broad, narrow = np.array([0.4, 0.6] * 4), np.array([0.8, 0.2, 0.2, 0.8] * 2)

    def peak(x, centre, sd):
        return np.exp(-np.sum((x - centre) ** 2) / (2 * sd**2)) / (2 * np.pi * sd**2) ** 4

    def f(x):
        return peak(x, broad, 0.08) + peak(x, narrow, 0.016)

    assert holds(fm.integrate(f, [(0, 1)] * 8, rtol=0.02, seed=seed), 2)
