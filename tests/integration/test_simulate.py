import ctypes
import math
import time

import numpy as np
import pytest
import scipy.stats
from estimates import holds

import fermiac as fm
from fermiac.integration.call_cost import call_cost


def dart(rng):
    return 4.0 * (rng.random() ** 2 + rng.random() ** 2 < 1)


def test_simulating_pi():
    estimate = fm.simulate(dart, seed=1)
    assert holds(estimate, np.pi) and estimate.compiled and estimate.error < 1e-3 * np.pi
    slow = fm.simulate(dart, n=5001, compile=False, seed=1)
    assert holds(slow, np.pi) and slow.evaluations == 5001 and not slow.compiled
    assert slow.error == pytest.approx((np.pi * (4 - np.pi) / 5001) ** 0.5, rel=0.1)


def test_a_trial_of_random_length_with_arguments():
    def draws_to_pass(rng, level):
        total, count = 0.0, 0
        while total < level:
            total, count = total + rng.random(), count + 1
        return count

    assert holds(fm.simulate(draws_to_pass, args=(1.0,), seed=1), np.e)


def test_a_large_offset_costs_no_digits():
    estimate = fm.simulate(lambda rng: 1e9 + rng.normal(), n=10**7, seed=1)
    assert holds(estimate, 1e9) and estimate.error == pytest.approx(10**-3.5, rel=0.1)


def test_a_rare_prize_is_counted():
    def lottery(rng):
        return rng.normal(1, 0.01) + 500 * (rng.random() < 2e-6)

    assert holds(fm.simulate(lottery, seed=1), 1.001)


def test_values_that_never_come_up_have_an_error_and_a_note():
    estimate = fm.simulate(lambda rng: np.arange(4) == rng.integers(1, 4), rtol=1e-2, seed=1)
    assert holds(estimate, [0, 1 / 3, 1 / 3, 1 / 3]) and estimate.error[0] > 0 and estimate.notes


@pytest.mark.parametrize(
    ("trial", "cause"),
    [
        (lambda rng: rng.random() < 1e-12, "no hits"),
        (lambda rng: rng.random() < 3e-5, "too few hits"),
        (lambda rng: 1e9 + rng.standard_cauchy(), "variance seems infinite"),
    ],
)
def test_a_fixed_length_warns(trial, cause):
    with pytest.warns(fm.ConvergenceWarning, match=cause):
        assert fm.simulate(trial, n=100_000, seed=1).error > 0


def fire(rng):
    cost = rng.normal(50, 0.1)
    if rng.random() < 2e-8:
        cost += 1e7
    return cost


def test_a_run_goes_on_until_it_has_met_a_rare_branch():
    def flood(rng):
        return rng.normal(50, 0.1) + (2e5 if rng.random() < 4e-7 else 0)

    estimate = fm.simulate(flood, rtol=0.01, seed=1)
    assert holds(estimate, 50.08) and estimate.value > 50.04


def test_a_fixed_loss_that_is_met_a_dozen_times_is_no_heavy_tail():
    calls = iter(range(10**9))

    def trial(rng):
        return rng.random() + 1e4 * (next(calls) % 1499 == 1000)

    assert holds(fm.simulate(trial, n=20_000, seed=1), 0.5 + 1e4 / 1499)


def test_a_rare_branch_beyond_the_limit_is_named():
    with pytest.raises(fm.ConvergenceError, match=r"line \d+.*2e-8"):
        fm.simulate(fire, max_evaluations=10**5, seed=1)
    with pytest.warns(fm.ConvergenceWarning, match=r"line \d+.*2e-8"):
        assert fm.simulate(fire, n=10**4, seed=1).evaluations == 10**4


def test_a_rare_branch_that_puts_the_goal_out_of_reach_is_refused_at_once():
    with pytest.raises(fm.ConvergenceError, match=r"line \d+") as caught:
        fm.simulate(lambda rng: rng.normal(50) + 1e11 * (rng.random() < 1e-8), seed=1)
    assert caught.value.result.evaluations < 1e7


def test_a_guard_that_cannot_move_the_answer_is_no_problem():
    def waiting_time(rng):
        u = rng.random()
        return 700.0 if u < 1e-300 else -math.log(u)

    assert holds(fm.simulate(waiting_time, rtol=0.01, seed=1), 1)


def test_a_cheap_uncompiled_trial_meets_a_loss_that_no_plain_test_leads_to():
    def year(rng):
        is_hit = int(rng.random() * 1e12) % 9000 == 1234
        return 10 + 0.01 * rng.random() + 1e5 * is_hit

    with pytest.raises(fm.ConvergenceError) as caught:
        fm.simulate(year, compile=False, max_evaluations=10**5, seed=1)
    so_far = caught.value.result
    assert abs(so_far.value - (10.005 + 1e5 / 9000)) < 4 * so_far.error and so_far.value > 11


def test_a_trial_that_may_be_slow_gets_a_short_run():
    def waits(rng):
        time.sleep(1e-9)
        return rng.normal(1, 0.01)

    estimate = fm.simulate(waits, compile=False, seed=1)
    assert holds(estimate, 1) and estimate.evaluations == 4096


def test_a_value_that_only_the_pilot_met_stays_in_the_error():
    calls = iter(range(10**9))

    def once(rng):
        time.monotonic()
        return 1 + 1e-6 * rng.random() + 2 * (next(calls) == 1000)

    estimate = fm.simulate(once, rtol=0.01, max_evaluations=8192, seed=1)
    assert abs(estimate.value - 1) < 1e-6 and estimate.error > 1 / estimate.evaluations


MATRIX = np.eye(300)
CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double)(float)


@pytest.mark.parametrize(
    ("trial", "is_cheap"),
    [
        (dart, True),
        (lambda rng: len(set(rng.integers(365, size=23).tolist())) + 1_000_000, True),
        (lambda rng: rng.exponential(size=rng.poisson(5000)).sum(), True),
        (lambda rng: scipy.stats.gamma.rvs(2, random_state=rng), True),
        (lambda rng: rng.random(10**6).sum(), False),
        (lambda rng: np.exp(np.arange(10**6) / 1e6).sum(), False),
        (lambda rng: sum(k * k for k in range(10**5)), False),
        (lambda rng: sum(range(10**6)), False),
        (lambda rng: np.linalg.eigvals(MATRIX), False),
        (lambda rng: time.sleep(0), False),
        (lambda rng: CALLBACK(), False),
    ],
)
def test_a_calls_cost_is_judged_without_a_clock(trial, is_cheap):
    """A cheap one takes under 100 µs, and a costly one 2 ms or more."""
    cost = call_cost(trial, most=1e8)
    assert cost < 1e6 if is_cheap else cost > 2e7
    assert cost == call_cost(trial, most=1e8)
