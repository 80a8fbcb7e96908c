"""Finds where the chains should begin."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fermiac.errors import InputError
from fermiac.methods.mcmc.modes import find_modes
from fermiac.methods.mcmc.survey import Mode
from fermiac.methods.parameters import Floats
from fermiac.methods.target import Target

_MOST_SEARCHED = 200  # dimensions; beyond it a mode says little about where the mass is
_CHECKED = 4
_SPREADS = (2.0, 0.3, 8.0, 30.0, 0.01, 200.0, 1e4, 1e-5, 1e7)


@dataclass
class Starts:
    positions: Floats
    widths: Floats
    """A guess at the target's standard deviation along each coordinate, the others held fixed."""
    modes: list[Mode] = field(default_factory=list)
    """Those that hold real mass, heaviest first; empty if no search was possible."""
    notes: list[str] = field(default_factory=list)


def find_starts(
    target: Target, given: Floats | None, count: int, stay: bool, rng: np.random.Generator
) -> Starts:
    """`count` positions of finite density. With `stay`, those that the user gave are used as is."""
    space = target.space
    given = np.full((1, space.dimension), np.nan) if given is None else given
    positions, values = _finite_positions(target, given, count, rng)
    target.check(positions[:_CHECKED], values[:_CHECKED])
    starts = Starts(positions, np.ones(space.dimension))
    if not target.compiled or target.why_no_gradient:
        return starts
    if space.dimension <= _MOST_SEARCHED and not space.discrete.any():
        starts.modes, light = find_modes(target, positions, rng)
        if light:
            starts.notes.append(f"Left behind {light} mode{'s' * (light > 1)} of negligible mass.")
    if starts.modes:
        starts.widths = starts.modes[0].widths
        if not (stay and not np.isnan(given).all()):
            shares = np.resize(np.arange(len(starts.modes)), count)
            for i, mode in enumerate(starts.modes[:count]):
                starts.positions[shares == i] = mode.scatter(target, (shares == i).sum(), rng)
    else:
        steepness = np.median(abs(np.nan_to_num(target.gradients(positions[:64]))), axis=0)
        starts.widths = 1 / np.sqrt(np.maximum(steepness, 1))
    return starts


def _finite_positions(
    target: Target, given: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The given starts, completed at random where they are NaN, with their log densities."""
    space = target.space
    given = np.resize(given, (max(count, len(given)), space.dimension))
    free, centre = np.isnan(given), np.nan_to_num(given)
    tried, found = [], []
    for attempt, spread in enumerate(_SPREADS * (1 if free.any() else 0) or (0.0,)):
        rows = (
            len(given)
            if attempt == 0
            else max(len(given), min(2**22 // space.dimension, 4096 if target.compiled else 64))
        )
        chosen = np.resize(np.arange(len(given)), rows)
        noise = rng.uniform(-spread, spread, (rows, space.dimension))
        # Half of the later tries are positive, for densities that say so only by returning -inf.
        noise[1::2] = abs(noise[1::2]) if attempt else noise[1::2]
        trial = np.where(free[chosen], space.random_integers(noise, rng), centre[chosen])
        values = target.evaluate(trial)
        tried.append((trial[:_CHECKED], values[:_CHECKED]))
        found.append((trial[np.isfinite(values)], values[np.isfinite(values)]))
        if sum(len(values) for _, values in found) >= count:
            break
    positions, values = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
    if not len(values):
        position, value = tried[0][0][0], tried[0][1][0]
        target.check(*tried[0])
        target.call(position)
        where = "at any of the points tried, such as" if free.any() else "at the start,"
        raise InputError(
            f"the log density is not finite {where} {space.describe(position)}, where it is "
            f"{value}. Give a start where it is finite, or declare the bounds in params"
        )
    rows = np.resize(np.arange(len(values)), count)
    return positions[rows], values[rows]
