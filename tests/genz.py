"""Genz's six families of test integrands on the unit cube, with their exact integrals.

Genz (1984), "Testing multidimensional integration routines". The difficulties, which the entries
of `a` add up to, are those of Barthelmann, Novak and Ritter (2000).
"""

import math

import numpy as np
from scipy.integrate import quad
from scipy.special import erf


def oscillatory(x, a, u):
    return np.cos(2 * np.pi * u[0] + a @ x)


def product_peak(x, a, u):
    return np.prod(1 / (1 + (a * (x - u)) ** 2))


def corner_peak(x, a, u):
    return (1 + a @ x) ** -(len(x) + 1.0)


def gaussian(x, a, u):
    return np.exp(-np.sum((a * (x - u)) ** 2))


def continuous(x, a, u):
    return np.exp(-np.sum(a * abs(x - u)))


def discontinuous(x, a, u):
    return 0.0 if x[0] > u[0] or x[1] > u[1] else np.exp(a @ x)


def _corner_integral(a, u):
    """The power is a gamma integral of exp(-t (1 + a x)), which factors over the axes."""

    def at(t):
        return np.exp(-t) * np.prod(-np.expm1(-t * a) / a)

    return quad(at, 0, 200, epsabs=0, epsrel=1e-13, limit=200)[0] / math.factorial(len(a))


def _discontinuous_integral(a, u):
    return np.prod(np.expm1(a * np.where(np.arange(len(a)) < 2, u, 1)) / a)


FAMILIES = {
    oscillatory: (
        9.0,
        lambda a, u: np.cos(2 * np.pi * u[0] + a.sum() / 2) * np.prod(2 * np.sin(a / 2) / a),
    ),
    product_peak: (7.25, lambda a, u: np.prod((np.arctan(a * (1 - u)) + np.arctan(a * u)) / a)),
    corner_peak: (1.85, _corner_integral),
    gaussian: (7.03, lambda a, u: np.prod(np.pi**0.5 / 2 * (erf(a * (1 - u)) + erf(a * u)) / a)),
    continuous: (20.4, lambda a, u: np.prod((2 - np.exp(-a * u) - np.exp(-a * (1 - u))) / a)),
    discontinuous: (4.3, _discontinuous_integral),
}


def instance(family, dimension, rng):
    """Random arguments (a, u) for the family, and the integral."""
    difficulty, integral = FAMILIES[family]
    a, u = rng.random((2, dimension))
    a *= difficulty / a.sum()
    return (a, u), float(integral(a, u))
