"""Takes a point near a summit to the summit itself, be it smooth, a corner, a wall or a bound."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import ConvergenceError, InputError
from fermiac.model.parameters import Floats
from fermiac.numerics.maximum.surface import Point, Surface, highest
from fermiac.numerics.modes.survey import reach_of

_MOST_ROUNDS = 100
_EDGE = 800.0  # a coordinate at which a transformed value is its bound exactly
_NEAR_EDGE = 300.0
_FAR = 1e60
_COLLAPSED = 1e-13  # a width, beside the coordinate or the first width
_PROBE = 1e-4  # in widths
_DIFFERENCE = 2e-3  # in widths
_MOST_NEWTON = (1000, 40)  # coordinates with a gradient, and without
_MOST_EVOLVED = 50

Axes = NDArray[np.intp]


def polished(surface: Surface, point: Point, rng: np.random.Generator) -> Point:
    """Coordinates at a bound, wall or corner are searched alone, and the smooth rest together."""
    first_widths = None
    for _ in range(_MOST_ROUNDS):
        before = point
        point, axes = _at_bounds(surface, point)
        if not len(axes):
            return point
        widths, is_level = _widths(surface, point, axes)
        first_widths = widths if first_widths is None else first_widths
        least = _COLLAPSED * np.maximum(abs(point.position), first_widths)
        if (widths < least)[axes].any():
            raise surface.unbounded(point.position)
        is_rough = _is_rough(surface, point, axes, widths)
        rough, smooth = axes[is_rough], axes[~is_rough]
        for axis in rough:
            point = _along_one(surface, point, axis, widths[axis])
        if len(smooth):
            only_smooth = widths * np.isin(np.arange(len(widths)), smooth)
            point = highest(point, *surface.climb(point.position[None], 1e-16, only_smooth)[:2])
        if point.height > before.height + 1e-6:
            continue
        if len(rough) > 1 and len(axes) <= _MOST_EVOLVED:  # the wall or crease may be oblique
            point = _evolved(surface, point, axes, widths, rng)
        if point.height <= before.height + 1e-9 + 10 * point.noise:
            _refuse_no_peak(surface, point, axes[is_level])
            return _newton(surface, point, smooth, widths)
    raise ConvergenceError(
        f"The density was still rising at {surface.space.describe(point.position)}; it may be "
        "unbounded. That point is in this error's .result.",
        surface.space.natural(point.position)[0],
    )


def _at_bounds(surface: Surface, point: Point) -> tuple[Point, Axes]:
    """The point with coordinates put on a bound where that is best, and the axes left free."""
    space, z = surface.space, point.position
    if (beyond := abs(z) > np.where(space.transformed, _NEAR_EDGE, _FAR)).any():
        nearer = np.where(beyond, z / 2, z)[None]
        if point.height > _FAR or surface.heights(nearer)[0] < point.height - 0.01:
            raise surface.unbounded(z)
    free, (lower, upper) = ~space.discrete, space.bounds()
    for axis in np.flatnonzero(space.transformed & (abs(z) > 6)):
        # Near a bound the slope vanishes, whether or not the bound is the best place.
        values = np.sign(z[axis]) * np.r_[_EDGE, np.geomspace(1, _NEAR_EDGE, 48), 0]
        values[0] = values[0] if z[axis] < 0 or upper[axis] - lower[axis] < np.inf else z[axis]
        heights = surface.along(point.position, axis, values)
        on_bound = abs(values[0]) == _EDGE
        heights[0] += 10 * point.noise * on_bound
        if heights[best := heights.argmax()] >= point.height:
            position = np.where(np.arange(len(z)) == axis, values[best], point.position)
            point = Point(position, float(surface.heights(position[None])[0]))
            free[axis] = not (best == 0 and on_bound)
    return point, np.flatnonzero(free)


def _widths(surface: Surface, point: Point, axes: Axes) -> tuple[Floats, NDArray[np.bool_]]:
    """How far each axis goes before the height falls by a half, and whether one side never does."""
    space, both, signs = surface.space, np.tile(axes, 2), np.repeat([1, -1], len(axes))
    here, transformed = point.position[both], space.transformed[both]

    def falls(distances: Floats) -> Floats:
        return point.height - surface.along(point.position, both, here + signs * distances)

    most = np.where(transformed, 60.0, 1e30 * (1 + abs(here)))
    sides = reach_of(falls, 1e-16 * abs(here) + 1e-200, most)
    lower, upper = space.bounds()
    endless = ~transformed | ((signs > 0) & ~(upper - lower < np.inf)[both])
    level = (sides > 0.3 * most) & endless
    level &= falls(np.where(level, most, 0)) <= 10 * point.noise
    widths = np.ones(space.dimension)
    # The nearer side, unless that is a wall; a coordinate on a log scale bends within a unit.
    near, far = np.sort(np.minimum(sides, np.where(transformed, 1, np.inf)).reshape(2, -1), axis=0)
    widths[axes] = np.where((near < 1e-2 * far) & ~level.reshape(2, -1).any(axis=0), far, near)
    return widths, np.asarray(level.reshape(2, -1).any(axis=0))


def _refuse_no_peak(surface: Surface, point: Point, level: Axes) -> None:
    """Along an axis, or straight outwards as for separated data."""
    space, z = surface.space, point.position
    outwards = ~space.transformed & ~space.discrete & (abs(z) > 1)
    further = np.where(outwards, 1e3 * z, z)[None]
    if not len(level) and outwards.any() and surface.heights(further)[0] >= point.height - 1e-9:
        level = np.array([abs(z * outwards).argmax()])
    if len(level):
        label = space.label(int(level[0]))
        raise InputError(
            f"the density has no peak: it doesn't fall off along {label}, however far that goes. "
            f"Give {label} a proper prior or bounds"
        )


def _is_rough(surface: Surface, point: Point, axes: Axes, widths: Floats) -> NDArray[np.bool_]:
    values = point.position[axes] + _PROBE * widths[axes] * np.array([[1], [-1]])
    bend = (point.height - surface.along(point.position, axes, values)).sum(axis=0)
    is_unresolved = abs(values[0] - values[1]) < 1e-15 * abs(values[0])
    return np.asarray(is_unresolved | (abs(bend) > 30 * _PROBE**2 + 10 * point.noise))


def _along_one(surface: Surface, point: Point, axis: int, width: float) -> Point:
    """The best value of one coordinate, from ever finer grids."""
    offsets = np.linspace(-1, 1, 32 if surface.target.compiled else 6)
    for _ in range(40):
        rows = np.tile(point.position, (len(offsets) + 1, 1))
        rows[:, axis] = [*(point.position[axis] + width * offsets), 0]  # a corner is often at 0
        point = highest(point, rows, surface.along(point.position, axis, rows[:, axis]))
        if (width := width * (offsets[1] - offsets[0])) < 1e-16 * abs(point.position[axis]):
            break
    return point


def _newton(surface: Surface, point: Point, axes: Axes, widths: Floats) -> Point:
    """Heights tell places apart only to the root of their rounding error. Slopes do far better."""
    if not 0 < len(axes) <= _MOST_NEWTON[not surface.has_gradient]:
        return point

    def slopes(rows: Floats) -> Floats:
        if surface.has_gradient:
            return np.asarray((surface.target.gradients(rows) * widths)[:, axes])
        steps = _DIFFERENCE * widths[axes] * np.array([[-2], [-1], [1], [2]])
        heights = [surface.along(row, axes, row[axes] + steps) for row in rows]
        return np.asarray(np.array([1, -8, 8, -1]) @ heights / (12 * _DIFFERENCE))

    def moved(steps: Floats) -> Floats:
        rows = np.tile(point.position, (len(steps), 1))
        rows[:, axes] += widths[axes] * steps
        return rows

    with np.errstate(all="ignore"):
        steps = _PROBE * np.eye(len(axes))
        bends = (slopes(moved(-steps)) - slopes(moved(steps))) / (2 * _PROBE)
        if not np.isfinite(bends).all():
            return point
        inverse = np.linalg.pinv(bends + bends.T, 1e-11, hermitian=True) * 2
        for _ in range(4):
            [position] = moved(slopes(point.position[None]) @ inverse)
            if not np.isfinite(position).all():
                break
            height = float(surface.heights(position[None])[0])
            if height < point.height - 100 * point.noise:
                break
            point = Point(position, height)
    return point


def _evolved(
    surface: Surface, point: Point, axes: Axes, widths: Floats, rng: np.random.Generator
) -> Point:
    """An evolution strategy that learns its covariance (Hansen 2016, with the rank-mu update)."""
    size = len(axes)
    count = 24 + (24 if surface.target.compiled else 8) * size
    centre, factor = point.position[axes], np.diag(0.1 * widths[axes])
    rows = np.tile(point.position, (count, 1))
    for _ in range(300 + 100 * size):
        noise = rng.standard_normal((count, size))
        rows[:, axes] = centre + noise @ factor.T
        heights = surface.heights(rows)
        point = highest(point, rows.copy(), heights)
        best = np.argsort(-heights)[: min(count // 4, np.isfinite(heights).sum())]
        if len(best) < 2:
            centre, factor = point.position[axes], 0.5 * factor
        elif heights[best[0]] - heights[best[-1]] <= point.noise:
            break
        else:
            weights = np.log((len(best) + 1) / np.arange(1, len(best) + 1))
            weights, rate = weights / weights.sum(), min(0.5, len(best) / (size + 2) ** 2 + 0.02)
            centre = centre + factor @ (weights @ noise[best])
            spread = (1 - rate) * np.eye(size) + rate * (noise[best].T * weights) @ noise[best]
            factor = factor @ np.linalg.cholesky(spread)
        if (abs(factor).max(axis=1) < 1e-14 * widths[axes]).all():
            break
    return point
