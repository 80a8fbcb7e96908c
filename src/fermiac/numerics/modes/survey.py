"""Measures the shape of a density about a summit, and refuses one that shows no end."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.mode import Mode as Mode

_FAR = 1e100
_EDGE = 600.0  # of a logarithmic scale, near where its exponential overflows
_LEVEL = 8.0  # a proper density falls by more than this over 1e12 widths
_LEVEL_AT_EDGE = 3.0  # and by this within the range of floats, if its mass is to lie there
_SINGULAR = 1e-9
_VALLEY = 1.0  # the fall in log density that separates two modes
_PATH = np.array([0.02, 0.1, 0.23, 0.37, 0.52, 0.66, 0.79, 0.9, 0.98])


def survey(
    target: Target, position: Floats, height: float, rng: np.random.Generator
) -> Mode | None:
    """The mode at a summit, or None if it is a poor guide to the mass, like the tip of a funnel."""
    space, size = target.space, len(position)
    limit = np.where(space.transformed, _EDGE, _FAR)
    runaway = int((abs(position) / limit).argmax())
    if (space.transformed & (position < -_EDGE / 2)).any():
        return None
    if abs(position[runaway]) > limit[runaway] or height > _FAR:
        raise InputError(
            f"the log density rises without end along {space.label(runaway)}, as far as "
            f"{space.describe(position)}. Is its sign flipped, or a prior improper?"
        )
    axes = np.concatenate([np.eye(size), -np.eye(size)])

    def falls(distances: Floats) -> Floats:
        return _falls(target, height, position + distances[:, None] * axes)

    reach = reach_of(falls, np.tile(1e-16 * abs(position) + 1e-200, 2), np.tile(limit, 2))
    far = np.minimum(np.maximum(1e12 * reach, 1e6), np.tile(limit, 2))
    if not target.compiled:  # a solver may take for ever out there, so go only where in doubt
        far = np.where(falls(near := np.minimum(30 * reach, far)) < _LEVEL, far, near)
    least = np.tile(np.where(space.transformed, _LEVEL_AT_EDGE, _LEVEL), 2)
    level = (fall := falls(far)) < least
    if (space.transformed & (fall[size:] < -_EDGE / 2)).any():
        return None  # only rounding stopped the climb towards a bound
    if level.any() and (level := level & (falls(0.31 * far) < least)).any():
        label = space.label(int(level.argmax()) % size)
        raise InputError(
            f"the density is improper: it doesn't fall off along {label}, however far that goes "
            f"from {space.describe(position)}. Give {label} a proper prior or bounds, and check "
            "that the function returns the log of the density"
        )
    widths = 0.5 * (reach[:size] + reach[size:])
    # About a sound mode, moving all coordinates at once costs what moving each alone adds up to.
    steps = rng.normal(size=(32, size))
    trial = position + np.where(steps > 0, reach[:size], reach[size:]) * steps
    excess = _falls(target, height, trial) / (0.5 * (steps**2).sum(axis=1) + 2)
    is_funnel = size > 2 and ((excess > 8) & (excess < np.inf)).mean() > 0.15
    if is_funnel or (widths < 1e-13 * abs(position) + 1 / _FAR).any():
        return None
    inward = np.trunc(0.55 * (reach[:size] - reach[size:]) / widths)
    return Mode(position, height, widths, height + np.log(widths).sum(), inward=inward)


def apart(target: Target, mode: Mode, positions: Floats, heights: Floats) -> NDArray[np.bool_]:
    """Which summits have a valley between them and the mode."""
    far = np.asarray((abs(positions - mode.position) > 0.5 * mode.widths).any(axis=1))
    lower = np.minimum(heights, mode.log_density)
    doubtful = np.flatnonzero(far)
    # Calls are dear, and the middle of the way settles most.
    for shares in [_PATH] if target.compiled else [_PATH[4:5], np.delete(_PATH, 4)]:
        if len(doubtful):
            path = mode.position + shares[:, None, None] * (positions[doubtful] - mode.position)
            along = target.evaluate(path.reshape(-1, path.shape[2])).reshape(path.shape[:2])
            doubtful = doubtful[along.min(axis=0) > lower[doubtful] - _VALLEY]
    far[doubtful] = False
    return far


def weigh(target: Target, mode: Mode) -> float:
    """Take correlations into the mode's mass. Returns its least curvature: 0 on a ridge."""
    measure = _second_differences if target.why_no_gradient else _gradient_differences
    with np.errstate(all="ignore"):
        hessian = np.nan_to_num(measure(target, mode), posinf=0, neginf=0)
    hessian = 0.5 * (hessian + hessian.T)
    # At a wall or a cusp the widths know better than the second derivatives.
    scale = np.sqrt(np.maximum(hessian.diagonal(), 0.5))
    mode.curvature = hessian / scale / scale[:, None]
    np.fill_diagonal(mode.curvature, 1)
    # Elsewhere they are the more exact, and strong correlations leave no room for error.
    exact = np.where((hessian.diagonal() > 0.5) & (hessian.diagonal() < 2), scale, 1)
    mode.widths, mode.log_mass = mode.widths / exact, mode.log_mass - np.log(exact).sum()
    values, vectors = np.linalg.eigh(mode.curvature)
    mode.log_mass -= 0.5 * np.log(np.maximum(abs(values), 1e-12)).sum()
    if abs(values[0]) < _SINGULAR:
        _refuse_a_ridge(target, mode, vectors[:, 0] * exact / scale)
    return float(values[0])


def _gradient_differences(target: Target, mode: Mode) -> Floats:
    steps = 1e-3 * np.diag(mode.widths)
    ahead, behind = np.split(target.gradients(mode.position + np.concatenate([steps, -steps])), 2)
    return np.asarray((behind - ahead) * mode.widths / 2e-3)


def _second_differences(target: Target, mode: Mode) -> Floats:
    size, short = len(mode.widths), 0.1
    i, j = np.triu_indices(size)
    steps = short * np.diag(mode.widths)
    steps = steps[i] + steps[j] * (i != j)[:, None]
    falls = _falls(target, mode.log_density, mode.position + np.concatenate([steps, -steps]))
    bends = np.zeros((size, size))
    bends[i, j] = bends[j, i] = falls.reshape(2, -1).sum(axis=0) / short**2
    alone = bends.diagonal()
    return np.where(np.eye(size), bends, (bends - alone - alone[:, None]) / 2)


def _refuse_a_ridge(target: Target, mode: Mode, direction: Floats) -> None:
    distances = np.array([-1e9, -1e7, 1e7, 1e9])[:, None]
    if (
        _falls(target, mode.log_density, mode.position + distances * mode.widths * direction) < 1
    ).all():
        involved = np.flatnonzero(abs(direction) > 0.2 * abs(direction).max())
        labels = ", ".join(dict.fromkeys(map(target.space.label, involved[:6].tolist())))
        raise InputError(
            f"{labels} are not identified: the density stays level as they move together, without "
            "end, so it is improper. Give them proper priors, or fix one of them"
        )


def _falls(target: Target, height: float, positions: Floats) -> Floats:
    values = target.evaluate(positions)
    return np.asarray(height - np.where(values < np.inf, values, -np.inf))


def reach_of(falls: Callable[[Floats], Floats], least: Floats, most: Floats) -> Floats:
    """The distances at which `falls` is about a half, by bracketing their logarithms."""
    low, high = np.log(least), np.log(most)
    guess = np.clip(0.0, low + 5, high)
    for attempt in range(16):
        with np.errstate(all="ignore"):
            fall = falls(np.exp(guess))
            miss = 0.5 * np.log(0.5 / fall)  # exact for a parabola
        low, high = np.where(fall < 0.5, guess, low), np.where(fall < 0.5, high, guess)
        found = (abs(miss) < 0.2) | (high - low < 0.4)
        if found.all():
            break
        aimed, margin = guess + miss, 0.05 * np.minimum(high - low, 2)
        useful = (aimed > low + margin) & (aimed < high - margin) & (attempt < 5)
        guess = np.where(found, guess, np.where(useful, aimed, 0.5 * (low + high)))
    return np.asarray(np.exp(np.where(abs(miss) < 0.2, guess, low)))
