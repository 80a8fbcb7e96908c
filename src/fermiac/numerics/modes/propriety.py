"""Refuses a density whose integral is plainly infinite, and tells a funnel's tip from a mode."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.density import Density
from fermiac.numerics.differences import SIDES, along_axes, half_widths
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.settings import NUMERICS


def proper_mode(
    density: Density, space: Space, position: Floats, value: float, rng: np.random.Generator
) -> Mode | None:
    """The mode at an optimum, or None if it is a poor guide to the mass, like a funnel's tip."""
    size, limit, near_bound = len(position), density.limit, -NUMERICS.log_limit / 2
    if (space.transformed & (position < near_bound)).any():
        return None
    runaway = int((abs(position) / limit).argmax())
    if abs(position[runaway]) > limit[runaway] or value > NUMERICS.limit:
        raise InputError(
            f"the log density rises without end along {space.label(runaway)}, as far as "
            f"{space.describe(position)}. Is its sign flipped, or a prior improper?"
        )

    def falls(distances: Floats) -> Floats:
        moved = position + SIDES[:, None] * distances
        return value - along_axes(density, position, np.arange(size), moved)

    reach = half_widths(density, position, value)
    # A proper density falls by over 8 within 1e12 widths, and by over 3 within the range of floats.
    least = np.where(space.transformed, 3, 8)
    # A solver may take for ever far out, so go there only along axes that are still in doubt.
    fall = falls(far := np.minimum(30 * reach, limit))
    if (fall < 8).any():
        far = np.where(fall < 8, np.clip(1e12 * reach, np.minimum(1e6, limit), limit), far)
        fall = falls(far)
    if (space.transformed & (fall[1] < near_bound)).any():
        return None  # only rounding stopped the rise towards a bound
    if (level := fall < least).any() and (level := level & (falls(0.31 * far) < least)).any():
        label = space.label(int(level.argmax()) % size)
        raise InputError(
            f"the density is improper: it doesn't fall off along {label}, however far that goes "
            f"from {space.describe(position)}. Give {label} a proper prior or bounds, and check "
            "that the function returns the log of the density"
        )
    mode = Mode.at(density, position, value, reach)
    return None if mode.is_pole or _is_a_funnel(density, mode, reach, rng) else mode


def _is_a_funnel(density: Density, mode: Mode, reach: Floats, rng: np.random.Generator) -> bool:
    """About a sound mode, moving all coordinates costs the sum of what moving each does."""
    if density.dimension < 3:
        return False
    steps = rng.normal(size=(32, density.dimension))
    falls = mode.log_density - density.values(mode.position + np.where(steps > 0, *reach) * steps)
    excess = falls / (0.5 * (steps**2).sum(axis=1) + 2)
    return bool(((excess > 8) & (excess < np.inf)).mean() > 0.15)


@np.errstate(all="ignore")
def is_in_a_neck(density: Density, mode: Mode, rng: np.random.Generator) -> bool:
    """Whether the slope along some axis is steadily far from 0, a width away along all of them.

    A prior may give a funnel a true maximum, but the mass then pulls its scale well away from that.
    """
    assert density.gradients
    steps = mode.widths * np.sign(rng.random((4, density.dimension)) - 0.5) * (mode.inward == 0)
    ahead, behind = np.split(density.gradients(mode.position + np.vstack([steps, -steps])), 2)
    pulls = (ahead + behind) * mode.widths * (mode.inward == 0) / 2
    steady = np.maximum(pulls.min(axis=0), -pulls.max(axis=0)) - np.ptp(pulls, axis=0)
    return bool((steady > NUMERICS.displaced).any())


def refuse_unidentified(density: Density, space: Space, mode: Mode, step: Floats) -> None:
    """If the density stays level without end along `step`, in which the mode has no curvature."""
    far = mode.position + np.outer([-1e9, -1e7, 1e7, 1e9], step)
    if (density.values(far) > mode.log_density - NUMERICS.valley).all():
        parts = abs(step / mode.widths)
        involved = np.flatnonzero(parts > 0.2 * parts.max())
        labels = ", ".join(dict.fromkeys(map(space.label, involved[:6].tolist())))
        raise InputError(
            f"{labels} are not identified: the density stays level as they move together, without "
            "end, so it is improper. Give them proper priors, or fix one of them"
        )


def refuse_endless(
    density: Density, space: Space, position: Floats, value: float, suspects: NDArray[np.intp]
) -> None:
    """The plainest signs of an improper density, for when it has no mode to measure.

    `suspects` are the axes that may be level.
    """
    free, far = ~space.transformed & ~space.discrete, NUMERICS.limit**0.6
    axes = suspects[free[suspects]][:16]
    moved = far * np.array([free, *(np.arange(space.dimension) == axis for axis in axes)])
    trials = np.concatenate([position + moved, position - moved])
    rises = density.evaluate(trials).reshape(2, -1).min(axis=0) - value
    if rises[0] > far:
        raise InputError(
            f"the log density rises without end along {space.label(int(free.argmax()))} and "
            "others. Is its sign flipped, or a prior improper?"
        )
    for axis in axes[rises[1:] >= 0]:
        raise InputError(
            f"the density doesn't fall off along {space.label(int(axis))}, however far that goes, "
            "so it is improper. Give it a proper prior or bounds, and check that the function "
            "returns the log of the density"
        )
