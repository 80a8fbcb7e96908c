"""Finds where the chains should begin."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.differences import foothold
from fermiac.numerics.modes.modes import find_modes
from fermiac.numerics.modes.survey import Mode
from fermiac.numerics.modes.vetting import vet_gradient, vet_starts

_MOST_SEARCHED = 200  # dimensions; beyond it a mode says little about where the mass is
_NOISY = 0.01  # beyond this, noise makes summits of its own
_PASSES = 40
_CHECKED = 4
_STARTED_IN = 7.0  # log mass below the heaviest mode's
_FAR = 1e60
_ABOUT_SHAPES = re.compile(r"shape|unpack|dimension|index|indices|subscript|iterable|len\(|scalar")
_SPREADS = (2.0, 0.3, 8.0, 30.0, 0.01, 200.0, 1e4, 1e-5, 1e7)


@dataclass
class Starts:
    positions: Floats
    widths: Floats
    """A guess at the target's standard deviation along each coordinate, the others held fixed."""
    modes: list[Mode] = field(default_factory=list)
    """Those that hold real mass, heaviest first; empty if no search was possible."""
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def from_data(data: dict[str, Any]) -> Starts:
        """Rebuild it from what `storage.state.to_data` made of it."""
        modes = [Mode(**mode) for mode in data["modes"]]
        return Starts(data["positions"], data["widths"], modes, list(data["notes"]))


def find_starts(
    target: Target, given: Floats | None, count: int, stay: bool, rng: np.random.Generator
) -> Starts:
    """`count` positions of finite density. With `stay`, those that the user gave are used as is."""
    space = target.space
    given = np.full((1, space.dimension), np.nan) if given is None else given
    try:
        positions, values = finite_positions(target, given, count, rng)
    except (IndexError, TypeError, ValueError) as error:
        if isinstance(error, InputError) or not _ABOUT_SHAPES.search(str(error)):
            raise
        shapes = ", ".join(f"{name} {p.shape}" for name, p in space.parameters.items())
        detail = " ".join([str(error).strip(), *getattr(error, "__notes__", [])])
        raise InputError(
            f"the function doesn't fit the shapes in params ({shapes}): {detail}"
        ) from error
    target.check(positions[:_CHECKED], values[:_CHECKED])
    if not target.function.compiled:
        vet_starts(target, positions, values)
    starts = Starts(positions, np.ones(space.dimension))
    frugal = not target.compiled or bool(target.why_no_gradient)
    if frugal and (space.discrete.any() or not target.has_density):
        return starts
    own_gradient = not (target.function.compiled or target.why_no_gradient)
    if own_gradient:  # before it can mislead the search, and again where it will be used
        vet_gradient(target, positions, 0.05 * abs(positions[0]) + 0.05 * (positions[0] == 0))
    with target.probing():
        _improve(target, starts, values, stay and not np.isnan(given).all(), frugal, rng)
    if own_gradient:
        vet_gradient(target, starts.positions, starts.widths)
    return starts


def _improve(
    target: Target,
    starts: Starts,
    values: Floats,
    stay: bool,
    frugal: bool,
    rng: np.random.Generator,
) -> None:
    """Find the modes and the widths, and unless they must `stay`, move the starts there."""
    space, positions = target.space, starts.positions
    most = _MOST_SEARCHED // 3 if frugal else _MOST_SEARCHED
    if space.dimension <= most and not space.discrete.any() and target.noise < _NOISY:
        starts.modes, light = find_modes(target, positions, rng)
        if light:
            starts.notes.append(f"Left behind {light} mode{'s' * (light > 1)} of negligible mass.")
    if starts.modes:
        starts.widths = starts.modes[0].widths
        if not stay:
            # A chain that began in a very light mode would only be stuck there.
            heavy = [m for m in starts.modes if m.log_mass > starts.modes[0].log_mass - _STARTED_IN]
            shares = np.resize(np.arange(len(heavy)), len(positions))
            if any(mode.overshadowed for mode in heavy):
                shares[-len(shares) // 4 :] = -1  # these stay, to show any mass elsewhere
            for i, mode in enumerate(heavy[: len(positions)]):
                starts.positions[shares == i] = mode.scatter(target, (shares == i).sum(), rng)
    elif frugal and space.dimension <= 2 * _MOST_SEARCHED:
        place, starts.widths = foothold(target, positions[np.argsort(-values)[:2]], _PASSES)
        height = target.evaluate(place[None])[0]
        changes = abs(target.evaluate(place + np.diag(starts.widths)) - height)
        _refuse_the_endless(target, place, height, np.flatnonzero(changes == 0))
        if not stay:
            starts.positions = Mode(place, height, starts.widths, 0).scatter(
                target, len(values), rng
            )
    elif not target.why_no_gradient:
        steepness = np.median(abs(np.nan_to_num(target.gradients(positions[:64]))), axis=0)
        starts.widths = 1 / np.sqrt(np.maximum(steepness, 1))
        _refuse_the_endless(target, positions[0], values[0], np.flatnonzero(steepness == 0))


def _refuse_the_endless(
    target: Target, position: Floats, value: float, suspects: NDArray[np.intp]
) -> None:
    """The plainest signs of an improper density, for when its modes can't be surveyed.

    `suspects` are the axes that may be level.
    """
    space = target.space
    free = ~space.transformed & ~space.discrete
    axes = suspects[free[suspects]][:16]
    moved = np.array([free, *(np.arange(space.dimension) == axis for axis in axes)])
    trials = np.concatenate([position + _FAR * moved, position - _FAR * moved])
    rises = target.evaluate(trials).reshape(2, -1).min(axis=0) - value
    if rises[0] > _FAR:
        raise InputError(
            f"the log density rises without end along {space.label(int(free.argmax()))} and "
            "others. Is its sign flipped, or a prior improper?"
        )
    for axis in axes[rises[1:] >= 0]:
        raise InputError(
            f"the density doesn't fall off along {space.label(int(axis))}, however far that goes, "
            "so it is improper. Give it a proper prior or bounds"
        )


def finite_positions(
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
        with target.probing() if free.any() else contextlib.nullcontext():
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
    kept = np.resize(np.arange(len(values)), count)
    return positions[kept], values[kept]
