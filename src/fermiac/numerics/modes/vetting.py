"""Checks that a function called as it is keeps its word, and that its gradient is right."""

import numpy as np

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.target import Target

_ROUNDING = 1e-6  # of a log density; single precision differs by this much from batch to batch
_REPEATED = 4
_POINTS = 3
_MOST_AXES = 30
_SPANS = np.array([0.1, 0.03, 3e-3, 3e-4])  # of a width
_AGREEMENT = 0.01
_WRONG = 0.05


def measure_noise(target: Target, positions: Floats, values: Floats) -> float:
    """Call again where it gave these values, and raise `target.noise` to what two calls differ by.

    Returns how far the values have changed since, beyond that noise.
    """
    first, second = target.evaluate(positions), target.evaluate(positions)
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(abs(np.array([first - second, first - values])), posinf=0)
    # A solver that fails may return rubbish, so an odd point or two proves nothing.
    differ = gaps > _ROUNDING * (1 + abs(values))
    noise, change = gaps.max(axis=1) * (differ.mean(axis=1) > 0.4)
    target.noise = max(target.noise, noise)
    return float(change) if change > 20 * target.noise else 0.0


def vet_starts(target: Target, positions: Floats, values: Floats) -> None:
    highest = np.argsort(-values)[:_REPEATED]
    positions, values = positions[highest], values[highest]
    change = measure_noise(target, positions, values)
    target.noise = max(target.noise, change)
    if not target.function.calling.executor or target.noise:
        return
    try:
        change = np.nanmax(abs(target.evaluate_here(positions) - values))
    except Exception:  # it may need what only the workers have
        return
    if change > _AGREEMENT + _ROUNDING * abs(values).max():
        raise InputError(
            f"the executor's workers get log densities that differ by {change:.3g} from this "
            "process's, so they likely hold old copies of global data. Pass the data in args, or "
            "start a new pool"
        )


def vet_gradient(target: Target, positions: Floats, widths: Floats) -> None:
    """Refuse a gradient that differences contradict, at most of the points where they can tell."""
    size, positions = target.space.dimension, positions[:_POINTS]
    axes = np.unique(np.linspace(0, size - 1, _MOST_AXES).round().astype(int))
    lengths = _SPANS[:, None, None] * widths[axes]
    shifts = lengths[..., None] * (np.arange(size) == axes[:, None])
    points = positions[:, None] + np.array([shifts, -shifts])
    with target.probing(), np.errstate(all="ignore"):
        given = target.gradients(positions)[:, axes]
        ahead, behind = target.evaluate(points.reshape(-1, size)).reshape(points.shape[:-1])
        here = target.evaluate(positions)[:, None]
        slopes = (ahead - behind) / (2 * lengths)
        # Two spans must agree, and neither may hold a kink, a step or mere rounding.
        rise = abs(ahead - behind)
        clean = (abs(ahead + behind - 2 * here) < 0.2 * rise) & (rise > 1e-11 * abs(here))
        steady = abs(np.diff(slopes, axis=0)) < _AGREEMENT * abs(slopes[1:])
        sure = (steady & clean[1:] & clean[:-1]).any(axis=0)
        wrong = sure & ~(abs(slopes - given) < _WRONG * abs(slopes)).any(axis=0)
    guilty = wrong.sum(axis=0) > np.maximum(sure.sum(axis=0) / 2, len(positions) > 1)
    if guilty.any() and not target.noise:
        axis = int(guilty.argmax())
        row = int(wrong[:, axis].argmax())
        label, coordinate = target.space.label(int(axes[axis])), axes[axis]
        scale = " on the unconstrained scale" if target.space.transformed[coordinate] else ""
        raise InputError(
            f"the gradient is wrong in {label}: at {target.space.describe(positions[row])} it "
            f"comes to {given[row, axis]:.6g}{scale}, but differences of the log density give "
            f"{slopes[1, row, axis]:.6g}. It must be the gradient of the log density, not of its "
            "negative, in the values that the function takes"
        )
