"""A refusal names a cause only if a test found it, and a density is told from its log."""

import math
import re

import numpy as np
import pytest
from scipy import stats

import fermiac as fm

pytestmark = pytest.mark.filterwarnings("ignore::fermiac.ConvergenceWarning")

CAUSES = ("improper", "not identified", "funnel", "several modes", "pole")
X, XY = {"x": fm.real()}, {"x": fm.real(), "y": fm.real()}
SLOW = {"method": fm.Metropolis(scale=0.01)}
WALK = {"method": fm.Metropolis()}
SPINS = {"s": fm.integer(0, 1, (6, 6))}
DATA = np.random.default_rng(0).normal(2, 1, 600)


def funnel(v, x):
    return -(v**2) / 50 - 2 * v - 0.5 * np.sum(x**2) * np.exp(-v)


def moving_pole(x, y):
    return -np.inf if y <= x else -0.9 * np.log(y - x) - y + x - x * x / 2


def lattice(s):
    s = 2 * s - 1
    return 0.8 * np.sum(s * (np.roll(s, 1, 0) + np.roll(s, 1, 1)))


FAILURES = {
    "short steps": (lambda x: -x @ x, np.zeros(3), SLOW, []),
    "heavy but proper tails": (lambda x: -0.7 * np.log1p(x * x), X, SLOW, []),
    "a narrow ridge": (lambda x, y: -1e4 * (x - y) ** 2 - x * x / 1e6, XY, SLOW, []),
    "a curved ridge": (lambda x, y: -1e3 * (y - x * x) ** 2 - x * x / 8, XY, WALK, []),
    "endless tails": (lambda x: -0.5 * np.log1p(x * x), X, {}, ["improper"]),
    "a product": (lambda x, y: -50 * (x * y - 1) ** 2, XY, WALK, ["improper", "not identified"]),
    "a funnel": (funnel, {"v": fm.real(), "x": fm.real(4)}, WALK, ["funnel"]),
    "a pole that moves": (moving_pole, XY, SLOW, ["pole"]),
    "a cold lattice": (lattice, SPINS, {"method": fm.Gibbs()}, ["several modes"]),
}


@pytest.mark.parametrize("name", FAILURES)
def test_only_the_true_cause_is_named(name):
    logp, params, options, causes = FAILURES[name]
    text = " ".join(fm.sample(logp, params, draws=300, seed=0, **options).problems)
    assert re.search(r"\d|never moved", text)
    assert [cause for cause in CAUSES if cause in text] == causes, text
    assert ("No cause was found. To go on, " in text) == (not causes)


def between(lower, upper, shape=()):
    return {"x": fm.interval(lower, upper, shape)}


def walled_likelihood(x):
    return np.prod(np.exp(-0.5 * (DATA - x) ** 2) / 2.5) if 5 < x < 9 else -np.inf


def looped_likelihood(x):
    return math.prod(math.exp(-abs(y - x)) for y in DATA[:20])


DENSITIES = {
    "normal": (lambda x: np.exp(-x * x / 2), between(-8, 8)),
    "normal, near its top": (lambda x: np.exp(-x * x / 2), between(-1, 1)),
    "narrow": (lambda x: 30 * np.e ** (-1e3 * x * x), between(-9, 9)),
    "Cauchy": (lambda x: 1 / (1 + x * x), between(-60, 60)),
    "binomial": (lambda x: x**7 * (1 - x) ** 3, between(0, 1)),
    "SciPy's": (lambda x: stats.beta.pdf(x, 2, 2), between(0, 1)),
    "twenty coordinates": (lambda x: np.exp(-x @ x / 2), between(-5, 5, 20)),
    "a loop": (looped_likelihood, between(0, 4)),
    "underflow": (lambda x: np.prod(stats.norm.pdf(DATA, x)), between(5, 9)),
    "underflow within walls": (walled_likelihood, 7.0),
    "exp of the log": (lambda x: np.exp(np.sum(stats.norm.logpdf(DATA[:9], x))), between(-9, 9)),
    "integers": (lambda x: stats.poisson.pmf(x, 3), {"x": fm.integer(0, 20)}),
}
LOGS = {
    "flat": (lambda x: 0.0, between(0, 1)),
    "flat under a curve": (lambda x: 0.0 if np.exp(x[0]) < x[1] else -np.inf, between(0, 3, 2)),
    "von Mises": (lambda x: 3 * (1 + np.cos(x)), between(-np.pi, np.pi)),
    "a tilt": (lambda x: 2 * x.sum(), between(0, 1, 3)),
    "a slight tilt": (lambda x: 0.05 * x, between(0, 1)),
    "a square": (lambda x: x * x, between(-1, 1)),
    "a sparse simplex": (lambda x: -0.5 * np.log(x).sum(), {"x": fm.simplex(3)}),
    "a step": (lambda x: 1.0 * (x > 0.5), between(0, 1)),
    "a peak on a floor": (lambda x: np.log1p(9 * np.exp(-x * x)), between(-9, 9)),
    "a precise fit": (lambda x: stats.norm.logpdf(x, 0, 1e-3), X),
    "a constant added": (lambda x: 100 + x - np.exp(x), between(-3, 3)),
}


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("name", DENSITIES | LOGS)
def test_a_density_is_told_from_its_log(name, compile):
    logp, params = (DENSITIES | LOGS)[name]
    method = fm.Gibbs() if name == "integers" else fm.Fitted()
    draws = fm.sample(logp, params, method=method, draws=20, warmup=0, compile=compile, seed=0)
    assert ("looks like a density" in " ".join(draws.problems)) == (name in DENSITIES)


def test_a_density_for_its_log_is_refused_by_default():
    with pytest.raises(fm.ConvergenceError, match=r"never negative.*logpdf"):
        fm.sample(stats.norm().pdf, between(-10, 10), seed=0)
