"""Checks that an uncompiled function gives one value at one point, and has the right gradient."""

import numpy as np

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.differences import central
from fermiac.numerics.settings import NUMERICS

_ROUNDING = 1e-6  # of a log density; single precision differs by this much from batch to batch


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
    highest = np.argsort(-values)[: NUMERICS.checked]
    positions, values = positions[highest], values[highest]
    change = measure_noise(target, positions, values)
    target.noise = max(target.noise, change)
    if not target.function.calling.executor or target.noise:
        return
    try:
        change = np.nanmax(abs(target.evaluate_here(positions) - values))
    except Exception:  # it may need what only the workers have
        return
    if change > NUMERICS.level + _ROUNDING * abs(values).max():
        raise InputError(
            f"the executor's workers get log densities that differ by {change:.3g} from this "
            "process's, so they likely hold old copies of global data. Pass the data in args, or "
            "start a new pool"
        )


def vet_gradient(target: Target, positions: Floats, widths: Floats) -> None:
    """Refuse a gradient that differences contradict, at most of the points where they can tell."""
    size, positions = target.space.dimension, positions[:3]
    axes = np.linspace(0, size - 1, min(size, 30)).round().astype(int)
    steps = np.zeros((4, len(positions), size))
    steps[..., axes] = np.array([0.1, 0.03, 3e-3, 3e-4])[:, None, None] * widths[axes]
    with target.probing(), np.errstate(all="ignore"):
        given, here = target.gradients(positions)[:, axes], target.evaluate(positions)
        found = central(
            Density.of(target),
            np.tile(positions, (4, 1)),
            np.tile(here, 4),
            steps.reshape(-1, size),
        )
        slopes, bends = (x.reshape(steps.shape)[..., axes] for x in (found.slope, found.bend))
        # Two steps must agree, and neither may span a kink, a jump or mere rounding.
        rise = abs(2 * slopes * steps[..., axes])
        clean = (abs(bends) < 0.2 * rise) & (rise > 1e-11 * abs(here[:, None]))
        steady = abs(np.diff(slopes, axis=0)) < 0.01 * abs(slopes[1:])
        sure = np.asarray((steady & clean[1:] & clean[:-1]).any(axis=0))
        wrong = sure & ~(abs(slopes - given) < 0.05 * abs(slopes)).any(axis=0)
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
