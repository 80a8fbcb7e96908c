"""A rare outcome that could move a mean is found from the trial itself, and a guard is not."""

import math

import numpy as np
import pytest
from scipy import stats

from fermiac.integration.rare_branches import unseen_branch
from fermiac.model.calling import Calling
from fermiac.model.function import Function

TRIALS, LOSS = 10**6, 1e10


def nested(rng):
    if rng.random() < 1e-4 and rng.normal() > 3.5:
        return LOSS
    return 0.0


def any_day(rng):
    for _ in range(365):
        if rng.random() < 1e-10:
            return LOSS
    return 0.0


def both_at_once(rng):
    u, v = rng.random(), rng.random()
    return LOSS * ((u < 1e-4) & (v < 1e-4))


def fails(rng, chance):
    return rng.random() < chance


def one_helper(rng):
    return 0.0 if fails(rng, 0.5) else LOSS * fails(rng, 2e-8)


def behind_a_window(rng):
    u, v = rng.random(2)
    return LOSS if 0.4 < u < 0.6 and v > 1 - 1e-7 else 0.0


def all_heads(rng):
    heads = 0
    while heads < 25 and rng.random() < 0.5:
        heads += 1
    return LOSS * (heads == 25)


RARE = {
    "a test": (lambda rng: LOSS if rng.random() < 1e-7 else 0, 1e-7),
    "no if": (lambda rng: LOSS * (100 * rng.uniform(0, 2) > 200 - 2e-5), 1e-7),
    "a normal tail": (lambda rng: LOSS * (abs(rng.normal(0, 2)) > 11), 1.9e-8),
    "one ticket": (lambda rng: LOSS * (rng.integers(10**7) == 42), 1e-7),
    "a window": (lambda rng: LOSS * (0.1 < rng.random() < 0.1000001), 1e-7),
    "a count": (lambda rng: LOSS * rng.poisson(1e-7), 1e-7),
    "a coin": (lambda rng: LOSS * rng.binomial(1, 1e-8), 1e-8),
    "a choice": (lambda rng: rng.choice([0, LOSS, 0], p=[0.5, 1e-7, 0.5 - 1e-7]), 1e-7),
    "SciPy's draw": (lambda rng: LOSS * (stats.gamma.rvs(2, random_state=rng) > 22), 6.4e-9),
    "one entry": (lambda rng: LOSS * (rng.random(50)[17] < 1e-7), 1e-7),
    "three failures": (lambda rng: LOSS * (rng.random(3) < 1e-3).all(), 1e-9),
    "nested tests": (nested, 2.3e-8),
    "any day": (any_day, 3.65e-8),
    "both at once": (both_at_once, 1e-8),
    "one helper for two tests": (one_helper, 1e-8),
    "opposite tails": (lambda rng: LOSS * ((rng.random() < 1e-4) & (rng.normal() > 3.5)), 2.3e-8),
    "two tickets": (lambda rng: LOSS * (rng.integers(10**4) == 7 == rng.integers(10**4)), 1e-8),
    "a row of digits": (lambda rng: LOSS * (rng.integers(100, size=4) == [3, 1, 4, 9]).all(), 1e-8),
    "a key": (lambda rng: LOSS * (int(rng.integers(10**8)) in {1234}), 1e-8),
    "a window in an array": (lambda rng: LOSS * (rng.integers(10**9, size=10) == 77).any(), 1e-8),
    "a distance": (lambda rng: LOSS * (abs(100 * rng.random() - 37) < 5e-7), 1e-8),
    "a square": (lambda rng: LOSS * (rng.uniform(-1, 1) ** 2 < 1e-16), 1e-8),
    "a name": (lambda rng: LOSS * (rng.choice(["ok", "doom"], p=[1 - 1e-8, 1e-8]) == "doom"), 1e-8),
    "not the rarest": (lambda rng: rng.choice([0, 1, LOSS], p=[1 - 1e-8, 1e-12, 1e-8]), 1e-8),
    "a row of a table": (lambda rng: rng.choice([[0, 0], [LOSS, 1]], p=[1 - 1e-8, 1e-8])[0], 1e-8),
    "a multinomial": (lambda rng: LOSS * rng.multinomial(1, [1e-8, 0.5, 0.5 - 1e-8])[0], 1e-8),
    "five failures": (lambda rng: LOSS * (rng.random(5) < 0.025).all(), 1e-8),
    "all heads": (all_heads, 3e-8),
    "a sum": (lambda rng: LOSS * (rng.normal(size=25).sum() > 28), 1.1e-8),
}


def guarded(rng):
    x, u = rng.exponential(), rng.random()
    if x < 0:
        raise ValueError("impossible")
    if u < 1e-12:
        u = 1e-12
    return min(x, 1e6) + math.log(u)


HARMLESS = {
    "guards": guarded,
    "a small effect": lambda rng: 50 if rng.random() < 1e-9 else 0,
    "too rare to matter": lambda rng: 1e6 * (rng.random() < 1e-14),
    "a smooth tail": lambda rng: rng.lognormal(0, 1) - 1.65,
    "common enough": lambda rng: 1e3 * (rng.random() < 1e-3) - 1,
    "a long sum": lambda rng: np.exp(0.1 * rng.normal(size=100).sum()) - 1.65,
}


def shortfall(trial):
    def noisy(rng):
        return rng.normal() + trial(rng)

    function = Function(noisy, (), Calling(compile=False), random=True, pick=np.atleast_1d)
    return unseen_branch(function, TRIALS, np.zeros(1), np.array([TRIALS**-0.5]))


@pytest.mark.parametrize("name", RARE)
def test_a_rare_outcome_is_found_with_its_chance(name):
    trial, chance = RARE[name]
    assert 20 < shortfall(trial).trials * chance < 80


@pytest.mark.parametrize("name", HARMLESS)
def test_an_outcome_that_cannot_move_the_answer_is_let_be(name):
    assert shortfall(HARMLESS[name]) is None


def test_a_rare_test_of_one_entry_behind_a_test_of_another_is_found():
    assert "v > 1 - 1e-7" in shortfall(behind_a_window).text


def test_a_forced_size_is_not_drawn():
    sizes = []

    def family(rng):
        alive = 1
        while alive:
            sizes.append(len(children := rng.poisson(0.5, alive)))
            alive = children.sum()
        return 0.0

    assert shortfall(family) is None
    assert max(sizes) < 10**6


def test_the_line_is_that_of_the_test_and_not_of_the_draw():
    def trial(rng):
        u = rng.random()
        if u < 1e-9:
            return LOSS
        return 0.0

    assert "`if u < 1e-9:`" in shortfall(trial).text


def test_the_search_gives_up_on_a_trial_of_millions_of_draws():
    steps = []

    def walk(rng):
        steps.append(0)
        for _ in range(10**7):
            steps[-1] += 1 + 0 * rng.random()
        return 1.0

    function = Function(walk, (), Calling(compile=False), random=True, returns=0.0)
    assert unseen_branch(function, TRIALS, np.ones(1), np.ones(1)) is None
    assert sum(steps) < 10**6
