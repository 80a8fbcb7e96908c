"""Raises a point by changing its integers."""

from __future__ import annotations

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.density import Density
from fermiac.numerics.differences import along_axes
from fermiac.numerics.maximum.point import Point, unbounded
from fermiac.numerics.optimisers.local import maximise
from fermiac.numerics.settings import NUMERICS


def best_integers(density: Density, space: Space, point: Point) -> Point:
    """A point that no change of one integer improves, even with the rest fitted again."""
    last, most = point.position, density.budget.evaluations(NUMERICS.integer_values)
    steps = density.budget.evaluations(NUMERICS.mode_steps)
    for _ in range(200):
        if abs(point.position[space.discrete]).max() > 2**52:
            break
        axes, values = _changes(space, point.position, most)
        if not len(axes):
            return point
        gains = along_axes(density, point.position, axes, values) - point.value
        better = _with_the_rest_fixed(density, point, axes, values, gains)
        # Along a ridge, as of a count and its rate, only a joint move gains much.
        order, count = np.argsort(-gains), max(most // 32, 8)
        spread = np.geomspace(1, len(order), 2 * count).astype(int) - 1
        tried = np.union1d(order[:count], order[spread])
        rows = np.tile(point.position, (len(tried), 1))
        rows[np.arange(len(tried)), axes[tried]] = values[tried]
        onwards = point.position + 2.0 ** np.arange(10)[:, None] * (point.position - last)
        onwards = np.where(space.discrete, np.clip(onwards, *space.bounds()), onwards)
        rows = np.vstack([better.position, rows, onwards])
        better = better.or_best_of(
            *maximise(density, rows, None, NUMERICS.strict_tolerance, steps)[:2]
        )
        if better.value <= point.value + 1e-9:
            return point
        point, last = better, point.position
    raise unbounded(space, point.position)


def _changes(space: Space, position: Floats, most: int) -> tuple[np.ndarray, Floats]:
    """Other values for each integer: all of a modest range, or else some at every distance."""
    lower, upper = space.bounds()
    steps = np.unique(np.rint(1.5 ** np.arange(45)))
    axes, values = [], []
    for axis in np.flatnonzero(space.discrete):
        low, high, here = lower[axis], upper[axis], position[axis]
        options = here + np.r_[steps, -steps, np.rint(here * np.array([-0.5, 0.5, 1, 30]))]
        if high - low < np.inf:
            options = np.r_[
                options, np.rint(np.linspace(low, high, int(min(high - low + 1, most))))
            ]
        values.append(np.unique(options[(options >= low) & (options <= high) & (options != here)]))
        axes.append(np.full(len(values[-1]), axis))
    return np.concatenate(axes), np.concatenate(values)


def _with_the_rest_fixed(
    density: Density, point: Point, axes: np.ndarray, values: Floats, gains: Floats
) -> Point:
    """The best of making the 1, 2, 4, ... most promising changes together."""
    order = np.argsort(-gains)[: (gains > point.rounding).sum()]
    order = order[np.sort(np.unique(axes[order], return_index=True)[1])]
    if not len(order):
        return point
    rows = np.tile(point.position, (len(order).bit_length() + 1, 1))
    for doublings, row in enumerate(rows):
        row[axes[order[: 2**doublings]]] = values[order[: 2**doublings]]
    return point.or_best_of(rows, density.values(rows))
