"""Follows each scale towards 0, where a centred hierarchy rises without end beside any optimum."""

from __future__ import annotations

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.density import Density
from fermiac.numerics.differences import along_axes
from fermiac.numerics.maximum.point import Point, unbounded
from fermiac.numerics.optimisers.local import maximise
from fermiac.numerics.settings import NUMERICS

_STRIDE = 4.0  # in the log of a scale
_STRIDES = 6  # to 4e-11 of it, which floats still resolve
_STEEP = 1.5  # for each unit: two or more values collapse, and not just a prior of 1 / scale


def down_any_neck(density: Density, space: Space, point: Point) -> Point:
    """The point, or a higher one at a far smaller scale. A rise that goes on is refused."""
    axes, factors, shifts = _scales(density, space, point)
    if not len(axes):
        return point
    rows, steps = np.arange(len(axes)), density.budget.evaluations(NUMERICS.mode_steps) // 4
    held = np.arange(space.dimension) == axes[:, None]
    places, values, best = (
        np.tile(point.position, (len(axes), 1)),
        np.full(len(axes), -np.inf),
        point,
    )
    for depth in range(2, _STRIDES + 1):
        moved = point.position[axes] * factors**depth + shifts * depth
        starts = np.where(held, moved[:, None], places)[rows]
        places[rows], after = maximise(density, starts, 1.0 * ~held[rows], steps=steps)[:2]
        best = best.or_best_of(places[rows], np.nan_to_num(after, nan=-np.inf))
        with np.errstate(invalid="ignore"):
            is_rising = after - values[rows] > _STRIDE * np.where(after > point.value, 0.4, _STEEP)
        values[rows], rows = after, rows[is_rising]
        if not len(rows):
            return best
    raise unbounded(space, places[rows[0]])


def _scales(density: Density, space: Space, point: Point) -> tuple[np.ndarray, Floats, Floats]:
    """The axes along which the density falls exponentially, each with a stride's factor and shift.

    A scale or a precision may be written by its value or by its logarithm.
    """
    size, ends = space.dimension, NUMERICS.dimensions // 2
    axes = np.flatnonzero(~space.discrete)
    axes = axes if len(axes) <= 2 * ends else np.r_[axes[:ends], axes[-ends:]]
    small = [np.arange(size)[part] for part in space.slices.values() if part.stop - part.start <= 8]
    axes = np.array(
        sorted({*axes, *(a for x in small for a in x if not space.discrete[a])}), np.intp
    )
    ways = np.array([[1, -_STRIDE], [1, _STRIDE], [np.exp(-_STRIDE), 0], [np.exp(_STRIDE), 0]])
    rows, columns = np.nonzero(
        np.c_[np.ones((len(axes), 2)), np.tile(~space.transformed[axes, None], 2)]
    )
    axes, (factors, shifts) = axes[rows], ways[columns].T
    depths = np.array([[1], [2]])
    tried = point.position[axes] * factors**depths + shifts * depths
    near, far = point.value - along_axes(density, point.position, axes, tried)
    # Far from 0 any coordinate falls as its square, but a precision only in proportion.
    is_scale = (near > 1) & (far > 20 * near) & (far < np.where(factors > 1, 200, 1e5) * near)
    chosen = np.flatnonzero(is_scale & (size > 2))[: density.budget.evaluations(NUMERICS.necks)]
    return axes[chosen], factors[chosen], shifts[chosen]
