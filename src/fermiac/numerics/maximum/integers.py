"""Raises a point by changing its integers."""

from __future__ import annotations

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.maximum.surface import Point, Surface, highest

_MOST_ROUNDS = 200
_LARGEST = 2.0**52


def best_integers(surface: Surface, point: Point) -> Point:
    """A point that no change of one integer improves, even with the rest fitted again."""
    last = point.position
    for _ in range(_MOST_ROUNDS):
        if abs(point.position[surface.space.discrete]).max() > _LARGEST:
            break
        axes, values = _changes(surface, point.position)
        if not len(axes):
            return point
        gains = surface.along(point.position, axes, values) - point.height
        better = _with_the_rest_fixed(surface, point, axes, values, gains)
        # Along a ridge, as of a count and its rate, only a joint move gains much.
        order, count = np.argsort(-gains), 64 if surface.target.compiled else 8
        spread = np.geomspace(1, len(order), 2 * count).astype(int) - 1
        tried = np.union1d(order[:count], order[spread])
        rows = np.tile(point.position, (len(tried), 1))
        rows[np.arange(len(tried)), axes[tried]] = values[tried]
        onwards = point.position + 2.0 ** np.arange(10)[:, None] * (point.position - last)
        onwards = np.where(
            surface.space.discrete, np.clip(onwards, *surface.space.bounds()), onwards
        )
        rows = np.vstack([better.position, rows, onwards])
        better = highest(better, *surface.climb(rows, 1e-11)[:2])
        if better.height <= point.height + 1e-9:
            return point
        point, last = better, point.position
    raise surface.unbounded(point.position)


def _changes(surface: Surface, position: Floats) -> tuple[np.ndarray, Floats]:
    """Other values for each integer: all of a modest range, or else some at every distance."""
    (lower, upper), most = surface.space.bounds(), 2048 if surface.target.compiled else 128
    steps = np.unique(np.rint(1.5 ** np.arange(45)))
    axes, values = [], []
    for axis in np.flatnonzero(surface.space.discrete):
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
    surface: Surface, point: Point, axes: np.ndarray, values: Floats, gains: Floats
) -> Point:
    """The best of making the 1, 2, 4, ... most promising changes together."""
    order = np.argsort(-gains)[: (gains > point.noise).sum()]
    order = order[np.sort(np.unique(axes[order], return_index=True)[1])]
    if not len(order):
        return point
    rows = np.tile(point.position, (len(order).bit_length() + 1, 1))
    for doublings, row in enumerate(rows):
        row[axes[order[: 2**doublings]]] = values[order[: 2**doublings]]
    return highest(point, rows, surface.heights(rows))
