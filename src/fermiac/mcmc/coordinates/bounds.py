"""Takes the walls that a log density sets by returning -inf as if they had been declared."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import describe, take
from fermiac.mcmc.settings.coordinates import COORDINATES
from fermiac.model.entrywise import Ranges
from fermiac.model.parameters import Floats
from fermiac.model.space import Space, Support
from fermiac.model.target import Target
from fermiac.model.walls import PENALTY, implied_bounds
from fermiac.numerics.density import Density
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.starts import Starts
from fermiac.tracing.tracer import node_of


def found_walls(target: Target, given: Floats | None) -> Support:
    """Of a compiled target in its declared space, with the user's starts."""
    space, function, support = target.space, target.function, {}
    inputs = dict(zip(space.parameters, function.trace.point, strict=True))
    found = implied_bounds(node_of(function.traced_result), list(inputs.values()))
    if not np.isfinite(found).any():
        return {}
    starts = space.values(np.full((1, space.dimension), np.nan) if given is None else given)
    ends = np.cumsum([node.size for node in inputs.values()])[:-1]
    for name, (lower, upper) in zip(inputs, np.split(np.array(found), ends, axis=1), strict=True):
        if (own := Ranges.of(space.parameters[name])) is None:
            continue
        lower, upper = _worth_using(lower, upper, starts[name].reshape(len(starts[name]), -1))
        lower, upper = np.maximum(lower, own.lower), np.minimum(upper, own.upper)
        is_new = ((lower > own.lower) | (upper < own.upper)) & (lower < upper) & ~own.is_angle
        if is_new.any():
            own.lower[is_new], own.upper[is_new] = lower[is_new], upper[is_new]
            support[name] = own
    return support


def _worth_using(lower: Floats, upper: Floats, starts: Floats) -> tuple[Floats, Floats]:
    """Walls far beyond the parameter's likely size do no harm, and are left as they are."""
    size = abs(starts).max(axis=0)
    is_vague = np.isnan(size) & (np.minimum(-lower, upper) > COORDINATES.vague)
    size = np.maximum(np.where(size > 0, size, 1), abs(np.clip(0, lower, upper)))
    reach = np.where(is_vague, 0, COORDINATES.distant * size)
    return np.where(lower < -reach, -np.inf, lower), np.where(upper > reach, np.inf, upper)


def starts_inside(space: Space, given: Floats) -> Floats:
    """Those of the user's starts that are within the walls of the space, as its positions."""
    values, is_inside = space.declared.values(given), np.ones(len(given), bool)
    positions = space.carried(space.declared, given)
    for name, (lower, upper, is_angle, *_) in space.support.items():
        x = values[name].reshape(len(given), -1)
        is_inside &= ~(((x < lower) | (x > upper)) & ~is_angle).any(axis=1)
        nudge = COORDINATES.nudge * np.where(upper - lower < np.inf, upper - lower, 1)
        x = x + nudge * ~is_angle * (1.0 * (x == lower) - (x == upper))
        positions[:, space.slices[name]] = space.unconstrain(name, x.reshape(values[name].shape))
    return positions[is_inside]


def undeclared_walls(space: Space) -> Iterator[tuple[str, int, int, float]]:
    """For each: its parameter, its entry, the way out, and its value."""
    for name, ranges in space.support.items():
        own = Ranges.of(space.declared.parameters[name])
        assert own is not None
        for side, ends, declared in ((-1, ranges.lower, own.lower), (1, ranges.upper, own.upper)):
            for entry in np.flatnonzero((ends != declared) & ~ranges.is_angle).tolist():
                yield name, entry, side, ends[entry]


def breach(target: Target, position: Floats, most: float = np.inf) -> str:
    """A point just beyond a wall where the user's own function has density, in words; or ""."""
    space, function = target.space, target.function
    points = [
        (name, entry, wall + side * (1e-9 * abs(wall) + 1e-100))
        for name, entry, side, wall in undeclared_walls(space)
    ]
    if not points:
        return ""
    points = points[:: int(len(points) / most) + 1]
    values, log_jacobian = space.natural(np.tile(position, (len(points) + 1, 1)))
    for row, (name, entry, beyond) in enumerate(points, 1):
        values[name].reshape(len(log_jacobian), -1)[row, entry] = beyond
    with target.probing():
        found = np.ravel(function.picked(space.point(values), [None] * len(log_jacobian)))
    target.evaluations += len(found) * (not function.compiled)
    if not (has_density := found > min(found[0], 0) + PENALTY / 10)[1:].any():
        return ""
    return describe(take(values, 1 + int(has_density[1:].argmax())))


def sound_walls(target: Target, starts: Starts) -> Support:
    """The support without any walls that the search has shown to be false or harmful."""
    space, support = target.space, {}
    is_false = bool(breach(target, starts.positions[0], COORDINATES.walls_checked))
    is_harmful = starts.widths < COORDINATES.finest
    if starts.modes and starts.modes[0].curvature is not None:
        is_harmful |= _bend_a_ridge(target, starts.modes[0])
    for name, ranges in space.support.items():
        own = Ranges.of(space.declared.parameters[name])
        assert own is not None
        is_dropped = (
            is_false | is_harmful[space.slices[name]][: len(own.lower)]
        ) & ~ranges.is_angle
        support[name] = ranges._replace(
            lower=np.where(is_dropped, own.lower, ranges.lower),
            upper=np.where(is_dropped, own.upper, ranges.upper),
        )
    return support


def _bend_a_ridge(target: Target, mode: Mode) -> NDArray[np.bool_]:
    """The coordinates along a thin ridge that is straight in the user's terms, and not in these."""
    space, none = target.space, np.zeros(len(mode.widths), bool)
    variances, axes = np.linalg.eigh(mode.scale / np.outer(mode.widths, mode.widths))
    if variances[-1] < COORDINATES.thin**2 or space.dimension != space.declared.dimension:
        return none
    step = axes[:, -1] * mode.widths * variances[-1] ** 0.5
    sides, tangent = np.array([[1.0], [-1.0]]), 1e-4
    here, near = space.declared.carried(space, mode.position + np.outer([0, tangent], step))
    straight = space.carried(space.declared, here + sides * (near - here) / tangent)
    points = np.vstack([mode.position + sides * step, straight[np.isfinite(straight).all(axis=1)]])
    falls = mode.log_density - Density.of(target).values(points)
    if len(falls) == 2 or falls[:2].min() < COORDINATES.bent * max(falls[2:].max(), 1):
        return none
    return np.asarray(abs(axes[:, -1]) > 0.1 * abs(axes[:, -1]).max())
