"""Takes a point near a maximum to the maximum itself, be it smooth, a corner, a wall or a bound."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import ConvergenceError, InputError
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.density import Density
from fermiac.numerics.differences import (
    SIDES,
    along_axes,
    central,
    gradient,
    half_widths,
    hessian,
    smooth_widths,
)
from fermiac.numerics.maximum.point import Point, unbounded
from fermiac.numerics.optimisers.evolution import evolve
from fermiac.numerics.optimisers.line import refine_maxima
from fermiac.numerics.optimisers.local import maximise
from fermiac.numerics.settings import NUMERICS

Axes = NDArray[np.intp]


def polished(density: Density, space: Space, point: Point, rng: np.random.Generator) -> Point:
    """Coordinates at a bound, wall or corner are searched alone, and the smooth rest together."""
    first_widths, steps = None, density.budget.evaluations(NUMERICS.mode_steps)
    for _ in range(100):
        before = point
        point, axes = _at_bounds(density, space, point)
        if not len(axes):
            return point
        known = np.zeros(space.dimension)
        if density.gradients and len(axes) > NUMERICS.newton_dimensions:
            # Probing every axis alone takes time in the square of their number.
            known[axes] = np.maximum(abs(point.position[axes]), 1)
            known = smooth_widths(density.gradients, point.position, known, rng)
        probed, level = _widths(density, space, point, axes[known[axes] == 0])
        widths = known + probed
        first_widths = widths if first_widths is None else first_widths
        if (widths < 1e-13 * np.maximum(abs(point.position), first_widths))[axes].any():
            raise unbounded(space, point.position)
        rough = _rough_axes(density, point, probed)
        for axis in np.flatnonzero(rough):
            point = _along_one(density, point, int(axis), widths[axis])
        if (smooth := widths * ~rough).any():
            point = point.or_best_of(
                *maximise(density, point.position[None], smooth, 1e-16, steps)[:2]
            )
        if point.value > before.value + 1e-6:
            continue
        if rough.sum() > 1 and len(axes) <= NUMERICS.evolved_dimensions:
            point = _evolved(density, point, widths, rng)  # the wall or crease may be oblique
        if point.value <= before.value + 1e-9 + 10 * point.rounding:
            _refuse_no_peak(density, space, point, level)
            return _newton(density, point, smooth)
    raise ConvergenceError(
        f"The density was still rising at {space.describe(point.position)}; it may be "
        "unbounded. That point is in this error's .result.",
        space.natural(point.position)[0],
    )


def _at_bounds(density: Density, space: Space, point: Point) -> tuple[Point, Axes]:
    """The point with coordinates put on a bound where that is best, and the axes left free."""
    z, near_edge, far = point.position, NUMERICS.log_limit / 2, NUMERICS.limit**0.6
    beyond = abs(z) > np.where(space.transformed, near_edge, far)
    nearer = np.where(beyond, z / 2, z)
    if beyond.any() and (point.value > far or density.values(nearer) < point.value - 0.01):
        raise unbounded(space, z)
    free, (lower, upper) = ~space.discrete, space.bounds()
    for axis in np.flatnonzero(space.transformed & (abs(z) > 6)):
        # Near a bound the slope vanishes, whether or not the bound is the best place. At 800 an
        # exponential has underflowed, so the value is the bound exactly.
        has_bound = z[axis] < 0 or upper[axis] - lower[axis] < np.inf
        first = 800 if has_bound else abs(z[axis])
        tried = np.sign(z[axis]) * np.r_[first, np.geomspace(1, near_edge, 48), 0]
        values = along_axes(density, point.position, axis, tried)
        favoured = values + 10 * point.rounding * has_bound * (np.arange(len(tried)) == 0)
        if favoured[best := favoured.argmax()] >= point.value:
            position = np.where(np.arange(len(z)) == axis, tried[best], point.position)
            point, free[axis] = Point(position, values[best]), not (best == 0 and has_bound)
    return point, np.flatnonzero(free)


def _widths(density: Density, space: Space, point: Point, axes: Axes) -> tuple[Floats, Axes]:
    """The width along each of the axes, and 0 along others; and those that never fall one way."""
    here, transformed, (lower, upper) = (
        point.position[axes],
        space.transformed[axes],
        space.bounds(),
    )
    most = np.where(transformed, 60.0, 1e30 * (1 + abs(here)))
    reach = half_widths(density, *point, axes, most)
    endless = ~transformed | ((SIDES[:, None] > 0) & ~(upper - lower < np.inf)[axes])
    sides, rows = np.nonzero((reach > 0.3 * most) & endless)
    ends = along_axes(density, point.position, axes[rows], here[rows] + SIDES[sides] * most[rows])
    level = rows[ends >= point.value - 10 * point.rounding]
    # The nearer side, unless that is a wall; a coordinate on a log scale bends within a unit.
    near, far = np.sort(np.minimum(reach, np.where(transformed, 1, np.inf)), axis=0)
    widths = np.zeros(space.dimension)
    widths[axes] = np.where(near < 1e-2 * far, far, near)
    widths[axes[level]] = near[level]
    return widths, axes[level]


def _refuse_no_peak(density: Density, space: Space, point: Point, level: Axes) -> None:
    """Along an axis, or straight outwards as for separated data."""
    z = point.position
    outwards = ~space.transformed & ~space.discrete & (abs(z) > 1)
    further = np.where(outwards, 1e3 * z, z)
    if not len(level) and outwards.any() and density.values(further) >= point.value - 1e-9:
        level = np.array([abs(z * outwards).argmax()])
    if len(level):
        label = space.label(int(level[0]))
        raise InputError(
            f"the density has no peak: it doesn't fall off along {label}, however far that goes. "
            f"Give {label} a proper prior or bounds"
        )


def _rough_axes(density: Density, point: Point, widths: Floats) -> NDArray[np.bool_]:
    """Those that bend far more over a short step than their width accounts for.

    BFGS stops a difference's length short of a wall, so a longer step is tried as well.
    """
    shares = np.array([[1e-4], [1e-2]])
    bends = central(density, np.array([point.position] * 2), point.value, shares * widths).bend
    is_sharp = (abs(bends) > 30 * shares**2 + 10 * point.rounding).any(axis=0)
    is_unresolved = 1e-4 * widths < 1e-15 * abs(point.position)
    return np.asarray((widths > 0) & (is_unresolved | is_sharp))


def _along_one(density: Density, point: Point, axis: int, width: float) -> Point:
    """The best value of one coordinate, within a width."""

    def moved(u: Floats) -> Floats:
        """Between 2 and 4 the floats are evenly spaced."""
        return np.asarray(point.position[axis] + width * (u - 3))

    def values(u: Floats) -> Floats:
        return along_axes(density, point.position, axis, moved(u))

    grid = np.array([2.0, 3.0, 4.0])
    best = refine_maxima(values, grid, values(grid), flat=0, most=1).maxima
    rows = np.tile(point.position, (1 + len(best), 1))
    rows[:, axis] = [0, *moved(best)]  # a corner is often at 0
    return point.or_best_of(rows, density.values(rows))


def _evolved(density: Density, point: Point, widths: Floats, rng: np.random.Generator) -> Point:
    size = int(np.count_nonzero(widths))
    count = 24 + size * density.budget.evaluations(NUMERICS.population)
    population = point.position + 0.1 * widths * rng.normal(size=(count, len(widths)))
    population[0] = point.position
    return Point(*evolve(density.values, population, rng, 300 + 100 * size, point.rounding, 30))


@np.errstate(all="ignore")
def _newton(density: Density, point: Point, widths: Floats) -> Point:
    """Values tell places apart only to the root of their rounding error. Slopes do far better."""
    axes = np.flatnonzero(widths)
    if not 0 < len(axes) <= NUMERICS.newton_dimensions:
        return point
    bends = hessian(density, *point, widths, step=0.01)
    if bends is None or not np.isfinite(bends).all():
        return point
    inverse = np.linalg.pinv(bends, 1e-11, hermitian=True)
    for _ in range(4):
        position = point.position.copy()
        position[axes] += widths[axes] * (
            inverse @ (gradient(density, *point, widths) * widths)[axes]
        )
        if not np.isfinite(position).all():
            break
        if (value := float(density.values(position))) < point.value - 100 * point.rounding:
            break
        point = Point(position, value)
    return point
