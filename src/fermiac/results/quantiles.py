"""Quantiles of the laws that diagnostics need, in NumPy: SciPy takes too long to import."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_PANELS = 12

# Numerators and denominators of Wichura's algorithm AS 241 (1988), highest power first.
# fmt: off
_CENTRE = (
    (2.5090809287301226727e3, 3.3430575583588128105e4, 6.7265770927008700853e4,
     4.5921953931549871457e4, 1.3731693765509461125e4, 1.9715909503065514427e3,
     1.3314166789178437745e2, 3.3871328727963666080),
    (5.2264952788528545610e3, 2.8729085735721942674e4, 3.9307895800092710610e4,
     2.1213794301586595867e4, 5.3941960214247511077e3, 6.8718700749205790830e2,
     4.2313330701600911252e1, 1.0),
)
_TAIL = (
    (7.74545014278341407640e-4, 2.27238449892691845833e-2, 2.41780725177450611770e-1,
     1.27045825245236838258, 3.64784832476320460504, 5.76949722146069140550,
     4.63033784615654529590, 1.42343711074968357734),
    (1.05075007164441684324e-9, 5.47593808499534494600e-4, 1.51986665636164571966e-2,
     1.48103976427480074590e-1, 6.89767334985100004550e-1, 1.67638483018380384940,
     2.05319162663775882187, 1.0),
)
# fmt: on


def normal_quantile(probability: Floats) -> Floats:
    """The inverse of the normal CDF on a vector, to rounding from 1e-11 to 1 - 1e-11."""
    offset = probability - 0.5
    quantile = offset * _rational(_CENTRE, 0.180625 - offset * offset)
    tail = np.flatnonzero(np.abs(offset) > 0.425)
    depth = np.sqrt(-np.log(np.minimum(probability[tail], 1 - probability[tail])))
    quantile[tail] = np.copysign(_rational(_TAIL, depth - 1.6), offset[tail])
    return quantile


def _rational(coefficients: tuple[tuple[float, ...], ...], x: Floats) -> Floats:
    above, below = (np.full_like(x, row[0]) for row in coefficients)
    for total, row in zip((above, below), coefficients, strict=True):
        for coefficient in row[1:]:
            total *= x
            total += coefficient
    return above / below


def student_quantile(tail: float, df: float) -> float:
    """The value that Student's t exceeds with a chance of `tail`, which is under a half.

    With t = sqrt(df) sinh(u), the density of u goes as cosh(u)^-df. That is smooth and
    log-concave, so Newton's method on the log of its tail converges from anywhere.
    """
    nodes, weights = _gauss_legendre()

    def log_density(u: Any) -> Any:
        return -df * (u + np.log1p(np.expm1(-2 * u) / 2))

    def beyond(u: float) -> float:
        """The mass beyond u, over the density there."""
        length = (40 / df + 9 / df**0.5) / _PANELS
        points = u + length * (np.arange(_PANELS)[:, None] + nodes)
        return float(length * (np.exp(log_density(points) - log_density(u)) @ weights).sum())

    u, goal = 0.0, math.log(2 * tail * beyond(0.0))
    for _ in range(12):
        mass = beyond(u)
        u += mass * (log_density(u) + math.log(mass) - goal)
    return math.sqrt(df) * float(np.sinh(u))


def beta_quantile(probability: ArrayLike, a: Floats, b: Floats) -> Floats:
    """A central quantile (0.1 to 0.9) of Beta(a, b), for a and b of at least 1.

    Newton's method on the logit scale, where the density is smooth and close to normal.
    """
    mode, sd = np.log(a / b), np.sqrt(1 / a + 1 / b)
    nodes, weights = _gauss_legendre()

    def density(t: Floats) -> Floats:
        step = t - mode
        return np.exp(a * step - (a + b) * np.log1p(a / (a + b) * np.expm1(step)))

    def mass_from_mode(t: Floats) -> Floats:
        points = mode + np.multiply.outer(nodes, t - mode)
        return np.asarray((t - mode) * np.einsum("i,i...->...", weights, density(points)))

    below = -mass_from_mode(mode - 7 * sd - 20 / a)
    above = mass_from_mode(mode + 7 * sd + 20 / b)
    target = np.asarray(probability) * (below + above) - below
    t = mode + target
    for _ in range(5):
        t -= (mass_from_mode(t) - target) / density(t)
    return np.asarray(1 / (1 + np.exp(-t)))


@cache
def _gauss_legendre() -> tuple[Floats, Floats]:
    """Nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    return (nodes + 1) / 2, weights / 2
