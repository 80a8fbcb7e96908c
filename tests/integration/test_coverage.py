"""A small version of benchmarks/error_bars.py."""

import itertools

import numpy as np
import pytest
from genz import FAMILIES, instance

import fermiac as fm

RTOL = {"auto": 1e-3, "qmc": 1e-3, "vegas": 1e-3, "mean": 1e-2, "hit-or-miss": 2e-2}


def are_calibrated(scores):
    """Whether errors in standard errors have a mean square of 1, within four of its own."""
    return abs(np.log(np.mean(np.square(scores)))) < 4 * (2 / len(scores)) ** 0.5


def test_genz_families():
    rng, scores = np.random.default_rng(1), []
    for family, (method, rtol) in itertools.product(FAMILIES, RTOL.items()):
        args, truth = instance(family, 3, rng)
        found = fm.integrate(family, [(0, 1)] * 3, args=args, method=method, rtol=rtol, seed=rng)
        scores.append((found.value - truth) / found.error)
    assert are_calibrated(scores) and not are_calibrated(3 * np.array(scores))


def test_stopping_is_unbiased_for_a_lognormal():
    def trial(rng):
        return rng.lognormal(0, 1.5)

    runs = [fm.simulate(trial, rtol=0.02, max_evaluations=2**20, seed=i) for i in range(100)]
    scores = [(run.value - np.exp(1.125)) / run.error for run in runs]
    assert are_calibrated(scores) and np.mean(scores) == pytest.approx(0, abs=0.4)
