"""A density on the natural scale, with the ways of measuring and climbing it."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.optimisers.lbfgs import LBFGS, Optimum
from fermiac.tracing.control import get_row, repeat, set_row
from fermiac.tracing.tracer import Array

_DIFFERENCE = 1e-6


class Point(NamedTuple):
    position: Floats
    height: float

    @property
    def noise(self) -> float:
        """A change in height that rounding alone can make."""
        return 2e-15 * (1 + abs(self.height))


class Surface:
    """Heights are -inf where there is no density, and +inf anywhere is refused."""

    def __init__(self, target: Target) -> None:
        self.target, self.space = target, target.space
        self.has_gradient = not target.why_no_gradient
        self._climber = LBFGS(target.with_gradient if self.has_gradient else self._differenced)
        self._along = Kernel(lambda _, own, position: target.log_density(_with(position, *own)))

    def heights(self, positions: Floats) -> Floats:
        return self._checked(self.target.evaluate(positions), positions.__getitem__)

    def along(self, position: Floats, axes: Any, values: Any) -> Floats:
        """The heights with one coordinate set to each value. `axes` and `values` broadcast."""
        axes, values = np.broadcast_arrays(axes, np.asarray(values, float))
        if not axes.size:
            return np.zeros(axes.shape)

        def place(i: int) -> Floats:
            return np.where(np.arange(len(position)) == axes.flat[i], values.flat[i], position)

        heights = self._along(None, (axes.ravel(), values.ravel()), position)
        return self._checked(heights, place).reshape(axes.shape)

    def climb(self, starts: Floats, tolerance: float, widths: Any = 1.0) -> Optimum:
        """Integers, and coordinates of width 0, stay where they are."""
        if self.space.discrete.all():
            return Optimum(starts, self.heights(starts), True, 1)
        most = 1000 if self.target.compiled else 60 + 4 * self.space.dimension
        climber = self._climber
        if np.ndim(widths) == 1 and not self.has_gradient:
            climber = LBFGS(functools.partial(self._differenced, widths=widths))
        summits = climber(starts, most, tolerance, widths * ~self.space.discrete)
        positions = np.where(np.isfinite(summits.height)[:, None], summits.position, starts)
        return summits._replace(position=positions, value=self.heights(positions))

    def unbounded(self, position: Floats) -> InputError:
        return InputError(
            f"the density is unbounded near {self.space.describe(position)}, so it has no mode. "
            "Is its sign flipped, or has it a pole, as where a scale shrinks to 0?"
        )

    def _checked(self, heights: Floats, place: Any) -> Floats:
        if (heights == np.inf).any():
            position = place(int((heights == np.inf).argmax()))
            self.target.check(position[None], np.array([np.inf]))
            raise self.unbounded(position)
        return np.asarray(np.fmax(heights, -np.inf))

    def _differenced(self, position: Array, widths: Floats | None = None) -> tuple[Array, Array]:
        """Traced: the height, and slopes from central differences, or one-sided at a wall."""
        height = self.target.log_density(position)
        free = np.flatnonzero(~self.space.discrete if widths is None else widths)
        steps = _DIFFERENCE * (abs(position) + 0.1 if widths is None else 100 * widths)

        def slope(i: Array, slopes: Array) -> Array:
            x = get_row(position, axis := get_row(free, i))
            step = get_row(steps, axis)
            ahead, behind = (
                self.target.log_density(_with(position, axis, x + d)) for d in (step, -step)
            )
            sides = np.maximum(1.0 * np.isfinite(ahead) + np.isfinite(behind), 1)
            ahead, behind = (np.where(np.isfinite(h), h, height) for h in (ahead, behind))
            set_row(slopes, axis, (ahead - behind) / (sides * step))
            return slopes

        return height, repeat(len(free), slope, np.zeros(len(position)))


def _with(position: Array, axis: Array, value: Array) -> Array:
    changed = position.copy()
    set_row(changed, axis, value)
    return changed


def highest(point: Point, positions: Floats, heights: Floats) -> Point:
    """The highest of some positions, if it is above the point."""
    best = int(heights.argmax())
    return Point(positions[best], float(heights[best])) if heights[best] > point.height else point
