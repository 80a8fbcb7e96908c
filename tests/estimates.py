"""Judges an `Estimate` against a known answer, in its own standard errors."""

import numpy as np


def holds(estimate, truth):
    close = np.all(abs(estimate.value - np.asarray(truth)) <= 4 * estimate.error)
    return bool(close) and not estimate.problems
