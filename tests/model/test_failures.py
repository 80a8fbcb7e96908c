"""Whatever raises, overflows or never ends in Python does the same in a compiled run."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import fermiac as fm
from fermiac.backends.plain import is_out_of_domain
from fermiac.model import witnesses

ERRORS = 4.5


def assert_near(estimate, truth):
    assert abs(estimate.value - truth) < ERRORS * estimate.error


def sample_by(conditional):
    return fm.sample(None, {"x": fm.real()}, method=fm.Gibbs({"x": conditional}), seed=0)


def least_positive(rng):
    x = rng.normal(size=9)
    return x[x > 0].min()


RAISING = {
    "a chance over 1": (lambda rng: rng.binomial(9, rng.normal(0.7, 0.1)) > 5, ValueError),
    "an empty range": (lambda rng: rng.integers(1, rng.poisson(9)), ValueError),
    "a negative scale": (lambda rng: rng.normal(0, rng.normal(3)) > 0, ValueError),
    "a ratio of counts": (lambda rng: 1 / rng.poisson(7) > 0.2, ZeroDivisionError),
    "a remainder": (lambda rng: 9 % rng.poisson(7), ZeroDivisionError),
    "a power": (lambda rng: 10.0 ** (110 * rng.normal()) > 1, OverflowError),
    "a logarithm": (lambda rng: math.log(rng.normal(3)) > 1, ValueError),
    "an index": (lambda rng: [1, 2, 3, 4, 5, 6][rng.poisson(1)], IndexError),
    "the least of nothing": (least_positive, ValueError),
}


@pytest.mark.parametrize("run", [lambda f: fm.simulate(f, seed=0), sample_by])
@pytest.mark.parametrize("name", RAISING)
def test_code_that_draws_raises_its_own_exception(name, run):
    trial, kind = RAISING[name]
    with pytest.raises(kind) as caught:
        run(trial)
    assert type(caught.value) is kind
    assert any(entry.path.name == "test_failures.py" for entry in caught.traceback[2:])


def test_a_conditional_raises_with_the_point():
    def conditional(rng, x):
        return rng.normal() + 1 / int(abs(x) < 3)

    with pytest.raises(ZeroDivisionError) as caught:
        sample_by(conditional)
    assert "called at x = " in caught.value.__notes__[0]


def test_a_density_raises_where_it_has_mass():
    def logp(k):
        return -1 / int(k) - k

    with pytest.raises(ZeroDivisionError):
        fm.sample(logp, {"k": fm.integer(0, 9)}, start=3, seed=0)


def test_a_densitys_exception_is_not_hidden_by_nan_elsewhere():
    def logp(x):
        if x > 2:
            raise KeyError("mine")
        return np.log(x + 0.5) - x * x / 2

    with pytest.raises(KeyError, match="mine"):
        fm.sample(logp, 0.0, seed=0)


def test_a_handler_is_reached():
    def trial(rng):
        try:
            return 1 / rng.poisson(2)
        except ZeroDivisionError:
            return -1

    counts = np.arange(1, 50)
    estimate = fm.simulate(trial, seed=0)
    assert estimate.compiled
    assert_near(estimate, stats.poisson.pmf(counts, 2) @ (1 / counts) - math.exp(-2))


def test_an_integer_beyond_64_bits_does_not_wrap():
    def trial(rng):
        stake = 1
        for _ in range(60):
            stake *= 3 if rng.random() < 0.6 else 1
        return stake > 3**33

    assert_near(fm.simulate(trial, rtol=0.01, seed=0), stats.binom.sf(33, 60, 0.6))


def test_a_factorial_by_a_loop():
    def trial(rng):
        product = 1
        for i in range(rng.poisson(15)):
            product *= i + 1
        return 1e18 / product < 1

    assert_near(fm.simulate(trial, rtol=0.03, seed=0), stats.poisson.sf(19, 15))


def test_a_large_integer_in_a_density():
    def logp(k):
        return 0.0 if 5 ** int(k) > 0 else -np.inf

    draws = fm.sample(logp, {"k": fm.integer(20, 39)}, seed=0)
    assert_near(draws.expect(lambda k: k), 29.5)


def test_narrow_integers_wrap_as_in_numpy():
    counts = np.array([3, 200, 150, 90], np.uint8)
    estimate = fm.simulate(lambda rng: counts[rng.integers(4)] * np.uint8(2) > 170, seed=0)
    assert_near(estimate, 0.25)


def test_a_decimal_comparison_is_pythons():
    def is_spent(k):
        return 2.1 - 0.7 * k < 0 or 1.0 - 0.2 * k < 0

    estimate = fm.simulate(lambda rng: is_spent(rng.integers(1, 7)), seed=0)
    assert_near(estimate, np.mean([is_spent(k) for k in range(1, 7)]))


def test_a_loop_that_never_ends_far_away_is_no_density():
    def logp(angle):
        wrapped = angle
        while abs(wrapped) > math.pi:
            wrapped -= math.copysign(2 * math.pi, wrapped)
        return -50 * (wrapped - 1) ** 2 - angle**2 / 2

    draws = fm.sample(logp, {"angle": fm.real()}, seed=0)
    assert draws.compiled
    assert_near(draws.expect(lambda angle: angle), 100 / 101)


@pytest.fixture
def short_loops(monkeypatch):
    monkeypatch.setattr("fermiac.model.witnesses._LAST_LOOP_LIMIT", 2**26)


def test_a_loop_that_never_ends_where_there_is_mass_is_named(short_loops):
    def logp(x):
        y = 0.0
        while x > 1 and y < 1:
            y *= 2
        return -x * x / 2 + y

    with pytest.raises(fm.InputError, match=r"`while x > 1.*had not ended.*x = 1\."):
        fm.sample(logp, 0.0, ess=200, seed=0)


def test_a_trial_that_never_ends_is_named(short_loops):
    def trial(rng):
        x = rng.normal()
        while x > 3:
            x += 1
        return x

    with pytest.raises(fm.InputError, match=r"`while x > 3:`.*had not ended"):
        fm.simulate(trial, seed=0)


def test_an_integrand_that_never_ends_is_named(short_loops):
    def f(x):
        while x > 0.9:
            x += 1
        return x

    with pytest.raises(fm.InputError, match=r"`while x > 0.9:`.*had not ended"):
        fm.integrate(f, (0, 1), seed=0)


def test_a_long_loop_that_does_end_is_given_its_time():
    def trial(rng):
        left = 3e5 if rng.random() < 0.01 else 1.0
        steps = 0.0
        while steps < left:
            steps += 1
        return steps > 2

    estimate = fm.simulate(trial, n=4000, seed=0)
    assert estimate.compiled
    assert_near(estimate, 0.01)


def test_a_density_whose_loop_is_long_everywhere():
    def logp(x):
        if abs(x) > 8:
            return -np.inf
        t = 0.0
        while t < 1 + x * x / 100:
            t += 1e-4
        return -x * x / 2 + 0 * t

    draws = fm.sample(logp, 0.0, method=fm.Metropolis(), ess=100, chains=4, seed=0)
    assert draws.compiled
    assert_near(draws.expect(lambda x: x * x), 1)


def nan_slope(x, y):
    tilt = np.log(1e-310 * (2 + np.tanh(y)))  # the reciprocal of a subnormal overflows
    return -((x - 1) ** 2 + y * y) / 2 + tilt


@pytest.mark.parametrize("solve", [fm.sample, fm.mode])
def test_a_gradient_that_is_not_finite_is_reported_with_its_line(solve):
    with pytest.raises(fm.InputError, match=r"`tilt = np.log.*gradient is NaN"):
        solve(nan_slope, {"x": fm.real(), "y": fm.real()}, seed=0)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_an_angle_has_a_gradient_where_the_squares_of_its_sides_are_out_of_range(unit):
    def logp(x, y):
        return -((x - 1) ** 2 + y * y) / 2 + np.arctan2(unit * y, unit * (9 + x))

    found = fm.mode(logp, {"x": fm.real(), "y": fm.real()}, seed=0)
    best = optimize.minimize(lambda p: -logp(*p), [0, 0]).x
    np.testing.assert_allclose([found["x"], found["y"]], best, atol=1e-4)


def test_a_rare_loss_is_weighed_or_named():
    def trial(rng, chance):
        cost = rng.normal(100, 1)
        if rng.random() < chance:
            cost += 1 / chance
        return cost

    assert_near(fm.simulate(trial, args=(2e-7,), rtol=0.01, seed=0), 101)
    with pytest.raises(fm.ConvergenceError, match=r"`if rng.random\(\) < chance:`"):
        fm.simulate(trial, args=(1e-14,), seed=0)


def set_on_two_branches(rng):
    roll = rng.integers(100)
    if roll < 50:
        prize = 1
    if roll > 50:
        prize = 2
    return prize


def set_before_a_break(rng):
    for day in range(30):
        if rng.random() < 0.2:
            first = day
            break
    return first


@pytest.mark.parametrize("trial", [set_on_two_branches, set_before_a_break])
def test_a_variable_that_is_seldom_left_unset_raises(trial):
    with pytest.raises(UnboundLocalError):
        fm.simulate(trial, n=20_000, seed=0)


def test_a_variable_that_is_read_only_where_it_was_set_stays_compiled():
    def trial(rng):
        found = False
        for day in range(30):
            if rng.random() < 0.5:
                found, last = True, day
        return last if found else 0

    estimate = fm.simulate(trial, n=20_000, seed=0)
    assert estimate.compile_note == ""
    assert_near(estimate, 28)


@np.errstate(divide="raise")
def strict_inverse(k):
    return 1 / k


def inverse_after_seterr(k):
    before = np.seterr(divide="raise")
    try:
        return 1 / k
    finally:
        np.seterr(**before)


def inverse_with_warnings_as_errors(k):
    with warnings.catch_warnings(action="error"):
        return 1 / k


def underflowing(k):
    with np.errstate(all="raise"):
        return np.exp(-800.0 * (k == 0))


def overflowing_product(k):
    with np.errstate(over="raise"):
        return np.prod(np.full(2, 1e200) ** (k == 0))


def from_a_series(k):
    return pd.Series(np.arange(29.0))[k - 1]


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (strict_inverse, FloatingPointError),
        (inverse_after_seterr, FloatingPointError),
        (inverse_with_warnings_as_errors, RuntimeWarning),
        (underflowing, FloatingPointError),
        (overflowing_product, FloatingPointError),
        (lambda k: np.vectorize(lambda x: 1 / x)(np.array([1, k])), ZeroDivisionError),
        (from_a_series, KeyError),
    ],
)
def test_an_error_of_numpys_or_pandas_reaches_its_handler(function, error):
    def trial(rng):
        try:
            function(rng.integers(30))
        except error:
            return True
        return False

    estimate = fm.simulate(trial, n=5000, seed=0)
    assert (estimate.compile_note == "") == (function is not overflowing_product)
    assert_near(estimate, 1 / 30)


def test_an_exact_test_keeps_the_probability_of_its_tie():
    observed, chances = stats.poisson.pmf(7, 4), stats.poisson.pmf(np.arange(40), 4)
    p_value = fm.simulate(
        lambda rng: stats.poisson.pmf(rng.poisson(4), 4) <= observed, n=2000, seed=0
    )
    assert_near(p_value, chances[chances <= observed].sum())
    assert "tie" in p_value.compile_note
    smooth = fm.simulate(lambda rng: stats.norm.cdf(rng.normal()) <= observed, n=2000, seed=0)
    assert smooth.compile_note == ""


def test_a_search_does_not_stop_where_integers_outgrow_compiled_code():
    def logp(n):
        return n * math.log(200.5) - math.log(math.factorial(n))

    assert fm.mode(logp, {"n": fm.integer(0, 500)}) == {"n": 200}


def test_a_loop_of_unknown_length_keeps_its_gradient_inside_another_loop():
    def logp(x):
        total = -x * x
        for y in np.linspace(1, 2, 20):
            root = 2.0
            while abs(root * root - y - x * x) > 1e-9:
                root = (root + (y + x * x) / root) / 2
            total -= root
        return total

    draws = fm.sample(logp, {"x": fm.real()}, seed=0)
    assert (draws.method, draws.compile_note) == ("NUTS", "")


def test_a_bisection_of_fixed_length_has_no_gradient_to_trust():
    def logp(x, y):
        low, high = -10.0, 10.0
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (low, middle) if middle**3 + middle > x else (middle, high)
        return -10 * (low - 1) ** 2 - (y - 3) ** 2

    params = {"x": fm.real(), "y": fm.real()}
    assert fm.mode(logp, params) == pytest.approx({"x": 2, "y": 3}, abs=1e-4)
    assert "fine steps" in fm.sample(logp, params, seed=0).compile_note


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, u: rng.multivariate_normal([0, 0], [[1, u], [u, 1]])[1],
        lambda rng, u: rng.multivariate_normal([0, 0], np.outer([1, u], [1, u]))[1],
        lambda rng, u: rng.choice([u, 1, 2]),
        lambda rng, u: np.bincount(rng.choice(np.int8([0, 1, 2]), 4), minlength=3)[0],
    ],
)
def test_a_draw_with_traced_arguments_stays_compiled(draw):
    assert fm.simulate(lambda rng: draw(rng, rng.random()), n=2000, seed=0).compile_note == ""


def test_an_endless_loop_in_a_function_of_draws_is_named(monkeypatch):
    def doublings(x):
        count = 0
        while x < 1:
            x, count = 2 * x, count + 1
        return count

    monkeypatch.setattr(witnesses, "_LAST_LOOP_LIMIT", 2**22)
    with pytest.raises(fm.InputError, match="`while x < 1:`"):
        sample_by(lambda rng: rng.normal()).expect(doublings)


@pytest.mark.parametrize(
    ("name", "x"),
    [
        *[("log", 0), ("sqrt", -1), ("acos", 2), ("atanh", 2), ("acosh", 0), ("log1p", -2)],
        *[("lgamma", 0), ("sin", math.inf)],
    ],
)
def test_a_domain_error_is_known_in_this_pythons_words(name, x):
    with pytest.raises(ValueError) as raised:
        getattr(math, name)(x)
    assert is_out_of_domain(raised.value)


@pytest.mark.parametrize(
    "kept",
    [
        lambda mu, sd: 1 - stats.norm.cdf(1, mu, sd),
        lambda mu, sd: integrate.quad(stats.norm.pdf, 1, np.inf, args=(mu, sd))[0],
    ],
)
def test_a_normalising_constant_may_underflow_far_from_the_mass(kept):
    x = stats.truncnorm.rvs(-1, np.inf, 2, size=150, random_state=0)

    def logp(mu, sd):
        return stats.norm.logpdf(x, mu, sd).sum() - len(x) * np.log(kept(mu, sd)) - mu**2 / 8 - sd

    params = {"mu": fm.real(), "sd": fm.positive()}
    best = optimize.minimize(lambda p: -logp(*p), [2, 1], method="Nelder-Mead").x
    np.testing.assert_allclose(list(fm.mode(logp, params).values()), best, atol=1e-3)
    draws = fm.sample(logp, params, ess=200, seed=1)
    assert draws.compile_note == "" and abs(draws["mu"].mean() - best[0]) < draws["mu"].std()
