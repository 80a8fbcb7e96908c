"""Looks for the modes of a density, by climbing from many widely spread starts, and weighs them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fermiac.errors import InputError
from fermiac.methods.climbing import climber
from fermiac.methods.parameters import Floats
from fermiac.methods.target import Target

_SPREADS = (1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)
_SEARCH_WORK = 4e7
_CLIMBS = (32, 256)
_EVALUATIONS = 300  # for each climb
_MOST_MODES = 64
_VALLEY = 1.0  # the fall in log density that separates two modes
_LIGHT = 14.0  # log mass below the heaviest's; wide enough for the error of a rough weighing
_FAR = 1e100
_EDGE = 600.0  # of the unconstrained scale, near where an exponential overflows


@dataclass
class Mode:
    position: Floats
    log_density: float
    widths: Floats
    """How far each coordinate alone can go before the log density falls by a half."""
    log_mass: float
    """Laplace's estimate, up to a constant that all modes share."""

    def scatter(self, target: Target, count: int, rng: np.random.Generator) -> Floats:
        """Positions about the mode, none of them far down its sides."""
        positions = np.tile(self.position, (count, 1))
        waiting = np.arange(count)
        for shrink in 0.7 ** np.arange(30):
            trial = self.position + shrink * self.widths * rng.normal(
                size=(len(waiting), len(self.widths))
            )
            near = target.evaluate(trial) > self.log_density - 10 - 2 * len(self.widths)
            positions[waiting[near]], waiting = trial[near], waiting[~near]
            if not len(waiting):
                break
        return positions


def find_modes(target: Target, starts: Floats, rng: np.random.Generator) -> tuple[list[Mode], int]:
    """The modes of real mass, heaviest first, and how many lighter ones were found.

    There are none if no summit is a fair guide to the mass around it, as at the tip of a funnel.
    """
    size = target.space.dimension
    count = (
        int(np.clip(_SEARCH_WORK / (50 * (3 * target.cost + 60 * size + 300)), *_CLIMBS)) // 8 * 8
    )
    summits = climber(target.with_gradient)(
        _spread_out(target, starts, count, rng), _EVALUATIONS, 1e-4
    )
    target.evaluations += int(summits.evaluations.sum())
    target.refuse_infinity(summits.position, summits.height)
    order = np.argsort(-summits.height)
    left = order[np.isfinite(summits.height[order])]
    modes: list[Mode] = []
    faults: list[InputError] = []
    for _ in range(_MOST_MODES):
        if not len(left) or (
            modes and summits.height[left[0]] < modes[0].log_density - 50 - 15 * size
        ):
            break
        top, left = left[0], left[1:]
        position, height = summits.position[top], float(summits.height[top])
        if modes and not summits.settled[top]:
            continue
        try:
            mode = _surveyed(target, position, height, rng)
        except InputError as fault:
            faults.append(fault)
            mode = None
        if mode is None:
            left = left[abs(summits.height[left] - height) > 0.01]
            if len(faults) > 3:
                break
            continue
        modes.append(mode)
        left = left[_across_a_valley(target, mode, summits.position[left], summits.height[left])]
    if faults and not modes:
        raise faults[0]
    if len(modes) > 1:
        for mode in modes:
            mode.log_mass += _gain_from_correlation(target, mode)
    modes.sort(key=lambda mode: -mode.log_mass)
    heavy = [mode for mode in modes if mode.log_mass > modes[0].log_mass - _LIGHT]
    return heavy, len(modes) - len(heavy)


def _spread_out(target: Target, starts: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Some of the starts, and points of finite density at many distances from them."""
    near, size = starts[: count // 4], starts.shape[1]
    centres = np.resize(starts, (8 * count, size))
    spread = np.resize(_SPREADS, 8 * count)[:, None] * np.where(
        rng.random((8 * count, 1)) < 0.5, 1, 0.1 * abs(centres) + 1e-3
    )
    # On a logarithmic scale, a distance of 10 is already enormous.
    spread = np.where(target.space.transformed, np.minimum(spread, 1 + np.log1p(spread)), spread)
    # Half move along a few coordinates only, and so stay inside the walls of the others.
    moves = rng.random(centres.shape) < np.where(rng.random((8 * count, 1)) < 0.5, 1, 1.5 / size)
    trial = centres + moves * spread * rng.normal(size=centres.shape)
    far = trial[np.isfinite(target.evaluate(trial)) & moves.any(axis=1)]
    return np.concatenate([near, far[: count - len(near)]])


def _across_a_valley(target: Target, mode: Mode, positions: Floats, heights: Floats) -> np.ndarray:
    apart = (abs(positions - mode.position) > 0.5 * mode.widths).any(axis=1)
    if apart.any():
        shares = np.array([0.02, 0.1, 0.23, 0.37, 0.52, 0.66, 0.79, 0.9, 0.98])[:, None, None]
        path = mode.position + shares * (positions[apart] - mode.position)
        along = target.evaluate(path.reshape(-1, path.shape[2])).reshape(path.shape[:2])
        apart[apart] = ~(along.min(axis=0) > heights[apart] - _VALLEY)
    return np.asarray(apart)


def _surveyed(
    target: Target, position: Floats, height: float, rng: np.random.Generator
) -> Mode | None:
    """The mode at a summit, or None if it is a poor guide. One that shows no end is refused."""
    space, size = target.space, len(position)
    limit = np.where(space.transformed, _EDGE, _FAR)
    if (beyond := abs(position) > limit).any() or height > _FAR:
        runaway = int((abs(position) / limit).argmax())
        if space.transformed[runaway] and position[runaway] < 0 and beyond.any():
            return None  # a scale that shrinks to nothing may be a funnel's tip, of little mass
        raise InputError(
            f"the log density rises without end along {space.label(runaway)}, to {height:.3g} at "
            f"{space.describe(position)}. Is its sign flipped, or a prior improper?"
        )
    axes = np.concatenate([np.eye(size), -np.eye(size)])

    def falls(distances: Floats) -> Floats:
        values = target.evaluate(position + distances[:, None] * axes)
        return np.asarray(height - np.where(np.isnan(values), -np.inf, values))

    reach = _reach(falls, np.tile(1e-16 * abs(position) + 1e-200, 2), np.tile(limit, 2))
    far = np.minimum(1e12 * reach, np.tile(limit, 2))
    if (level := (falls(far) < 8) & (falls(0.31 * far) < 8)).any():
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
    excess = (height - target.evaluate(trial)) / (0.5 * (steps**2).sum(axis=1) + 2)
    if (
        size > 1 and (excess[np.isfinite(excess)] > 8).mean() > 0.15
        if np.isfinite(excess).any()
        else False
    ):
        return None
    return Mode(position, height, widths, height + np.log(widths).sum())


def _reach(falls: Callable[[Floats], Floats], least: Floats, most: Floats) -> Floats:
    """The distances at which `falls` is about a half, by bracketing their logarithms."""
    low, high = np.log(least), np.log(most)
    guess = np.clip(0.0, low + 5, high)
    for _ in range(16):
        with np.errstate(all="ignore"):
            fall = falls(np.exp(guess))
            miss = 0.5 * np.log(0.5 / fall)  # exact for a parabola
        low, high = np.where(fall < 0.5, guess, low), np.where(fall < 0.5, high, guess)
        found = (abs(miss) < 0.2) | (high - low < 0.4)
        if found.all():
            break
        aimed = guess + miss
        useful = (aimed > low + 0.05 * np.minimum(high - low, 2)) & (
            aimed < high - 0.05 * np.minimum(high - low, 2)
        )
        guess = np.where(found, guess, np.where(useful & (_ < 5), aimed, 0.5 * (low + high)))
    return np.asarray(np.exp(np.where(abs(miss) < 0.2, guess, low)))


def _gain_from_correlation(target: Target, mode: Mode) -> float:
    """What the log mass gains when the whole Hessian is used, as far as that can be measured."""
    steps = 1e-3 * np.diag(mode.widths)
    ahead, behind = np.split(target.gradients(mode.position + np.concatenate([steps, -steps])), 2)
    hessian = np.nan_to_num((behind - ahead) * mode.widths / 2e-3, posinf=0, neginf=0)
    hessian = 0.5 * (hessian + hessian.T)
    np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), 0.5))
    scale = np.sqrt(hessian.diagonal())
    values = np.linalg.eigvalsh(hessian / scale / scale[:, None])
    return float(-0.5 * np.log(np.maximum(abs(values), 1e-12)).sum())
