"""Gives each angle, declared or found, an arc if its mass is clear of a seam.

Any other gets a ring, or a line if the method has no gradient to follow round a ring.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.coordinates.periods import along, period_along, periods
from fermiac.mcmc.settings.coordinates import COORDINATES
from fermiac.model.calling import MismatchError
from fermiac.model.entrywise import Periodic, Ranges
from fermiac.model.parameters import Floats
from fermiac.model.quota import OutOfEvaluationsError
from fermiac.model.space import Space, Support
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.starts import Starts, finite_positions


def first_angles(target: Target, given: Floats | None, rng: np.random.Generator) -> Support:
    """An arc for each unbounded entry that is periodic. Any with no start is turned to the mass."""
    space, support = target.space, {}
    kinds = {name: own for name, p in space.parameters.items() if (own := Ranges.of(p))}
    entries = {
        space.slices[name].start + entry: (name, entry)
        for name, own in kinds.items()
        for entry in np.flatnonzero(
            own.is_angle | (np.isinf(own.lower) & np.isinf(own.upper))
        ).tolist()
    }
    if not 0 < len(entries) <= target.budget.evaluations(COORDINATES.probes):
        return {}
    first = np.full(space.dimension, np.nan) if given is None else given[0]
    arcs = [axis for axis, (name, entry) in entries.items() if kinds[name].is_angle[entry]]
    with target.probing(), np.errstate(all="ignore"):
        position, value = _finite_position(target, first, rng)
        if not np.isfinite(value):  # the search will say why
            return {}
        density, free = Density.of(target), np.setdiff1d(list(entries), arcs, True).astype(int)
        found = periods(density, position, value, free)
        for axis in [*found, *(axis for axis in arcs if np.isnan(first[axis]))]:
            name, entry = entries[axis]
            own = support[name] = kinds[name]
            period, centre = found.get(axis, 2 * np.pi), first[axis]
            if np.isnan(centre):
                grid = period * (np.arange(COORDINATES.directions) / COORDINATES.directions - 0.5)
                centre = grid[along(density, position, axis, grid - position[axis]).argmax()]
            if axis in found:
                own.is_angle[entry] = True
                _fold(own, entry, centre, period)
            else:
                own.centre[entry] += centre * (own.upper[entry] - own.lower[entry]) / period
    return support


def _finite_position(
    target: Target, start: Floats, rng: np.random.Generator
) -> tuple[Floats, float]:
    # Off the very start, at which an amplitude of 0 may hide a phase.
    near = start + 1e-3 * (start == 0) * ~target.space.discrete * rng.random(len(start))
    if not np.isnan(near).any():
        return near, target.evaluate(near[None])[0]
    try:
        (position,), (value,) = finite_positions(target, near[None], 1, rng)
    except (MismatchError, OutOfEvaluationsError):
        raise
    except Exception:  # the search meets it again, and words it for the user
        return near, np.nan
    return position, value


def _fold(ranges: Ranges, entry: int, centre: float, period: float) -> None:
    centre = round(centre, 2 - int(np.floor(np.log10(period))))
    ranges.lower[entry], ranges.upper[entry] = centre - period / 2, centre + period / 2
    ranges.centre[entry] = centre


def first_arcs(space: Space, given: Floats | None) -> Support:
    """For the declared angles: about the start, or else about the middle of the range."""
    support = {}
    for name, parameter in space.parameters.items():
        if isinstance(parameter, Periodic):
            start = np.nan if given is None else space.values(given[:1])[name].ravel()
            middle = (parameter.ranges.lower + parameter.ranges.upper) / 2
            support[name] = parameter.ranges._replace(
                centre=np.where(np.isnan(start), middle, start)
            )
    return support


def suited_angles(
    target: Target,
    starts: Starts,
    support: Support,
    may_turn: bool,
    wrapping: set[str],
    may_jump: bool,
) -> Support:
    """The support, with each arc that doesn't suit the modes turned, or given another form.

    The parameters in `wrapping` are moved on the natural scale, where an arc has no seam. A method
    that `may_jump` across one gets lines.
    """
    space, density, modes = target.space, Density.of(target), starts.modes
    support = {name: ranges.copy() for name, ranges in support.items()}
    spreads = np.array([_spreads(mode) for mode in modes]).reshape(-1, space.dimension)
    for name, ranges in support.items():
        is_found = not isinstance(space.declared.parameters[name], Periodic)
        for entry in np.flatnonzero(np.isfinite(ranges.centre) & ~ranges.is_line).tolist():
            axis = space.slices[name].start + entry
            period = ranges.upper[entry] - ranges.lower[entry]
            varies = is_found and not _repeats(target, starts.positions[:3], name, entry, period)
            if varies and not (period := _own_period(target, starts.positions[0], name, entry)):
                ranges.lower[entry], ranges.upper[entry] = -np.inf, np.inf
                ranges.is_angle[entry], ranges.centre[entry] = False, np.nan
                continue
            turns = np.array([mode.position[axis] for mode in modes])
            is_near = abs(turns) + COORDINATES.clearance * spreads[:, axis] > np.pi
            is_clear = modes and not is_near.any() and _is_deep(density, modes, axis)
            if is_clear or (name in wrapping and not (may_turn and modes)):
                continue
            if varies and not (may_turn and modes):
                raise InputError(
                    f"the density is improper: it is periodic in {space.label(axis)}, with a "
                    f"period that depends on other parameters, and is {period:.6g} at "
                    f"{space.describe(starts.positions[0])}. Give it bounds, or sample a phase in "
                    "its place"
                )
            turn = _opposite_the_widest_gap(turns) if modes else 0.0
            centre = ranges.centre[entry] + turn * period / (2 * np.pi)
            if is_found:
                _fold(ranges, entry, centre, period)
            widths = np.array([mode.widths[axis] for mode in modes])
            room = np.pi - abs(_wrapped(turns - turn))
            may_fit = may_turn and is_near.any() and (room > COORDINATES.clearance * widths).all()
            is_arc = may_fit or varies or name in wrapping
            ranges.centre[entry] = centre if is_arc or may_jump else np.nan
            ranges.is_line[entry] = may_jump and not is_arc
    return support


def _spreads(mode: Mode) -> Floats:
    """Standard deviations, which are large for angles that may turn together."""
    size = len(mode.widths)
    if size > 1 and (mode.curvature is None or np.linalg.eigvalsh(mode.curvature)[0] < 1e-9):
        return np.full(size, np.inf)
    return np.sqrt(mode.scale.diagonal())


def _is_deep(density: Density, modes: list[Mode], axis: int) -> bool:
    seam = np.array([mode.position for mode in modes])
    seam[:, axis] = np.pi
    return bool(density.values(seam).max() < modes[0].log_density - COORDINATES.seam_depth)


def _wrapped(radians: Floats) -> Floats:
    return (radians + np.pi) % (2 * np.pi) - np.pi


def _opposite_the_widest_gap(turns: Floats) -> float:
    turns = np.sort(turns)
    gaps = np.diff(turns, append=turns[0] + 2 * np.pi)
    return float(_wrapped(turns + gaps / 2 + np.pi)[gaps.argmax()])


def _shifted(target: Target, positions: Floats, name: str, entry: int, shifts: Floats) -> Floats:
    """The user's own log density, with one value moved. `positions` are taken in turn."""
    space = target.space
    values = space.natural(np.resize(positions, (len(shifts), space.dimension)))[0]
    values[name].reshape(len(shifts), -1)[:, entry] += shifts
    target.evaluations += len(shifts)
    found = np.ravel(target.function.picked(space.point(values), [None] * len(shifts)))
    return np.where(np.isnan(found), -np.inf, found)


def _repeats(target: Target, positions: Floats, name: str, entry: int, period: float) -> bool:
    """Where the mass is, too: a period may depend on other parameters, or hold only in places."""
    shifts = np.repeat([0, period, -3 * period], len(positions))
    found = _shifted(target, positions, name, entry, shifts).reshape(3, -1)
    return bool(np.allclose(found[1:], found[0], 1e-10, 100 * COORDINATES.level))


@np.errstate(all="ignore")
def _own_period(target: Target, position: Floats, name: str, entry: int) -> float | None:
    size = max(abs(target.space.values(position)[name].flat[entry]), 1)
    return period_along(partial(_shifted, target, position, name, entry), size)


def unrepeated(target: Target, position: Floats) -> str:
    """The label of a folded entry in which the density is not periodic at this position, or ""."""
    for name, entry, label, low, high in _folded(target.space):
        is_fixed = _repeats(target, position[None], name, entry, high - low)
        if not (is_fixed or _own_period(target, position, name, entry)):
            return label
    return ""


def _folded(space: Space) -> list[tuple[str, int, str, float, float]]:
    """For each: its parameter, its entry, its label, and the ends of its range."""
    return [
        (name, i, space.label(space.slices[name].start + i), ranges.lower[i], ranges.upper[i])
        for name, ranges in space.support.items()
        if not isinstance(space.declared.parameters[name], Periodic)
        for i in np.flatnonzero(ranges.is_angle).tolist()
    ]


def notes_on_folding(target: Target, starts: Starts) -> list[str]:
    folded, notes = _folded(target.space), []
    for name, entry, label, low, high in folded[:5]:
        digits = 4 + int(np.log10(1 + abs(low) / (high - low)))
        with target.probing():
            is_fixed = _repeats(target, starts.positions[:1], name, entry, high - low)
        period = f"period {_named(high - low)}" if is_fixed else "a period that others set"
        notes.append(
            f"The density is periodic in {label}, with {period}, so that was "
            f"folded into one period, from {low:.{digits}g} to {high:.{digits}g}."
        )
    more = f"It is periodic in {len(folded) - 5:,} more, which were folded likewise."
    return notes + [more] * (len(folded) > 5)


def _named(period: float) -> str:
    names = {"2π": 2 * np.pi, "π": np.pi}
    return next((name for name, x in names.items() if np.isclose(period, x)), f"{period:.6g}")
