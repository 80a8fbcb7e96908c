"""A script in the manner of MATLAB: NumPy's `sum`, `any` and `abs` hide Python's."""

# ruff: noqa: F403, F405

from numpy import *

from .record import Density, points_near

t = arange(0, 10, 0.125)
data = 2 * exp(-0.3 * t) * cos(2.5 * t + 0.4) + random.default_rng(21).normal(0, 0.1, size(t))


def displacement(p):
    A, damping, w0, phase = p[0], p[1], p[2], p[3]
    if damping < w0:
        y = A * exp(-damping * t) * cos(sqrt(w0**2 - damping**2) * t + phase)
    else:
        y = A * exp(-damping * t) * cosh(sqrt(damping**2 - w0**2) * t) * cos(phase)
    return y


def logprob(p):
    p = array(p, dtype=float)
    p[4] = 10 ** p[4]
    if any(p[[0, 1, 2]] <= 0) or abs(p[3]) > pi:
        return -inf
    chisq = sum(power(data - displacement(p), 2)) / p[4] ** 2
    return -chisq / 2.0 - len(t) * log(p[4])


def damped_oscillator():
    """Global data, a copy of the vector changed in place, and a model with two regimes."""
    others = [[2, 3, 2.5, 0.4, -1], [-2, 0.3, 2.5, 0.4, -1], [2, 0.3, 2.5, 4, -1]]
    return Density(logprob, (), points_near([2, 0.3, 2.52, 0.4, -1], 0.04, *others))
