"""Judges an `Estimate` against a known answer, in its own standard errors."""

import numpy as np

import fermiac as fm


def holds(estimate, truth):
    close = np.all(abs(estimate.value - np.asarray(truth)) <= 4 * estimate.error)
    return bool(close) and not estimate.problems


def refused_or_holds(run, truth):
    try:
        return holds(run(), truth)
    except fm.ConvergenceError as refusal:
        return bool(refusal.result.problems)
