"""The rules of `scipy.integrate` that work on samples. Importing it registers the others."""

from typing import Any

import numpy as np
import scipy.integrate

from fermiac.tracing.numpy.creation import asarray
from fermiac.tracing.numpy.numerical import trapezia, trapezoid, widths
from fermiac.tracing.rules import implements
from fermiac.tracing.scipy import ode as ode  # for `odeint` and `solve_ivp`
from fermiac.tracing.scipy.quadrature import rules as rules  # for `quad` and its kin
from fermiac.tracing.tracer import Array

implements(scipy.integrate.trapezoid)(trapezoid)


@implements(scipy.integrate.cumulative_trapezoid)
def _cumulative_trapezoid(
    y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    if initial not in (None, 0):
        raise ValueError("`initial` must be `None` or `0`.")
    totals = trapezia(y, x, dx, axis).cumsum(-1)
    if initial is not None:
        totals = np.concatenate([np.zeros((*totals.shape[:-1], 1)), totals], -1)
    return np.moveaxis(totals, -1, axis)


@implements(scipy.integrate.simpson)
def _simpson(y: Array, x: Array = None, *, dx: Array = 1.0, axis: int = -1) -> Array:
    """The trapezia, less what each parabola through three samples sags below its chords."""
    heights = np.moveaxis(asarray(y, float), axis, -1)
    h = widths(heights, x, dx, axis) * np.ones(heights.shape[-1] - 1)
    bends = np.diff(np.diff(heights) / h) / (h[..., 1:] + h[..., :-1])
    cubes = h**3 / 6
    sag = (bends[..., ::2] * (cubes[..., :-1:2] + cubes[..., 1::2])).sum(-1)
    if h.shape[-1] % 2 and h.shape[-1] > 1:
        sag = sag + bends[..., -1] * cubes[..., -1]
    return trapezoid(y, x, dx, axis) - sag


@implements(scipy.integrate.romb)
def _romb(y: Array, dx: Array = 1.0, axis: int = -1, show: Any = False) -> Array:
    """Richardson's extrapolation of trapezia that are halved in width again and again."""
    heights = np.moveaxis(asarray(y, float), axis, -1)
    n = heights.shape[-1] - 1
    if n < 1 or n & (n - 1):
        raise ValueError("Number of samples must be one plus a non-negative power of 2.")
    strides = n >> np.arange(n.bit_length())[:, None]
    weights = strides * (np.arange(n + 1) % strides == 0) * np.r_[0.5, np.ones(n - 1), 0.5]
    for order in range(1, len(strides)):
        weights = weights[1:] + np.diff(weights, axis=0) / (4**order - 1)
    return heights @ weights[0] * dx
