"""Finds a log density that rises in steps too fine to see, as one that calls a bisection does.

Such a function is smooth for every practical purpose, but the chain rule gives each step's own
slope, which is zero. Its gradient would hold a search still, and mislead a trajectory. Coarser
steps, as of a box-shaped dip in a time series, do the same if there are many.
"""

from collections.abc import Callable

import numpy as np

from fermiac.model.parameters import Floats

_LINES = 3
_SCALES = np.array([1e-2, 1e-4])
# Uneven, so that neither curvature nor an oscillation gives each interval the same shortfall.
_STENCIL = np.cumsum([0.0, 1.0, 0.53, 1.31, 0.71, 1.13])
_STEADY = 5  # the least ratio of the shortfall to its range along a line
_NOTICEABLE = 0.01  # of the slope
_ROUNDING = 1e-9  # of the value
_SPANS: Floats = 10.0 ** np.arange(-4.0, 1)  # of the lines along which coarser steps are sought
_FURTHER: Floats = 3.0 ** np.arange(1.0, 9)
_JUMPS = 3  # along one line; a narrow peak makes two, and a trajectory can cross one or two
_JUMP = 0.05  # in log density


def is_staircase(
    values_and_gradients: Callable[[Floats], tuple[Floats, Floats]], centres: Floats, free: Floats
) -> bool:
    """Whether, along short lines from these positions, the gradient steadily misses some slope."""
    centres = centres[np.arange(_LINES) % len(centres)]
    directions = np.random.default_rng(0).standard_normal(centres.shape) * free
    steps = _SCALES[:, None, None] * directions
    positions = centres[:, None] + _STENCIL[:, None] * steps[:, :, None]
    values, gradients = values_and_gradients(positions.reshape(-1, len(free)))
    with np.errstate(all="ignore"):
        values = values.reshape(positions.shape[:-1])
        slopes = (gradients.reshape(positions.shape) * steps[:, :, None]).sum(axis=-1)
        seen = np.diff(values) / np.diff(_STENCIL)
        missed = seen - (slopes[..., 1:] + slopes[..., :-1]) / 2
        allowed = _STEADY * np.ptp(missed, axis=-1) + _NOTICEABLE * abs(seen).max(axis=-1)
        moves = (abs(seen) > _ROUNDING * abs(values[..., 1:])).all(axis=-1)
        misses = moves & (abs(missed.mean(axis=-1)) > allowed)
    return bool(misses.any(axis=0).mean() > 0.5)


def has_many_jumps(
    values_and_gradients: Callable[[Floats], tuple[Floats, Floats]],
    centre: Floats,
    spans: Floats = _SPANS,
) -> bool:
    """Whether along some axis it keeps changing by far more than any slope there accounts for."""
    size, stencil = len(centre), np.append(_STENCIL - _STENCIL[-1], _STENCIL[1:])
    offsets = np.outer(spans, stencil / stencil[-1])
    positions = centre + offsets[:, :, None, None] * np.eye(size)
    values, gradients = values_and_gradients(positions.reshape(-1, size))
    with np.errstate(all="ignore"):
        slopes = gradients.reshape(positions.shape).diagonal(axis1=2, axis2=3)
        steps = np.diff(offsets)[:, :, None]
        seen = np.diff(values.reshape(slopes.shape), axis=1)
        missed = abs(seen - steps * (slopes[:, 1:] + slopes[:, :-1]) / 2)
        allowed = _JUMP + 2 * steps * np.ptp(slopes, axis=1, keepdims=True)
        jumps = (missed > allowed + _NOTICEABLE * abs(seen)) & (missed < np.inf)
        jumps &= missed > _ROUNDING * abs(values.reshape(slopes.shape)[:, 1:])
    if (jumps.sum(axis=1) >= _JUMPS).any():
        return True
    # A solver may take for ever far out, so go there only if some axis has shown no slope at all.
    is_level = spans is _SPANS and (slopes == 0).all(axis=(0, 1)).any()
    return bool(is_level and has_many_jumps(values_and_gradients, centre, _FURTHER))
