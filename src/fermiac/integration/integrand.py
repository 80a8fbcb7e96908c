"""The user's function within the limits of an integral."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.backends.plain import Point, describe, take
from fermiac.integration.accumulator import MOST_NUMBERS
from fermiac.integration.box import Box, ChangeOfVariables
from fermiac.integration.vector_function import VectorFunction
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import Pointwise
from fermiac.tracing.control import when
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array


def budget_of(function: Callable[..., Any], *examples: Any) -> Budget:
    """For calls of traced code with arguments like these."""
    return Budget.of(Subroutine.of(function, *examples).graph)


class Integrand:
    """`sign * f(argument(x)) * density(x)` for x in a box. A call is for traced code."""

    def __init__(
        self,
        function: VectorFunction,
        box: Box,
        argument: Callable[[Array], Array] | None = None,
        log_density: Callable[[Array], Array] | None = None,
    ) -> None:
        self.function, self.box = function, box
        self._argument = argument and Pointwise(argument, np.zeros(box.shape))
        self._log_density = log_density
        self.limits = box.reachable
        """Beyond these the integrand counts as 0."""
        self.core = self.limits
        """Beyond these it has been seen to be negligible, so overflow and 0/0 count as 0."""
        self.evaluations = 0
        """Those made before the points that the answer rests on."""
        overhead = 20 * box.dimension + 5 * function.size
        self.budget = budget_of(self, np.zeros(box.dimension)).with_overhead(overhead)
        self._batch = Kernel(lambda _, x, __: self(x))

    def __call__(self, x: Array) -> Array:
        x = x.reshape(self.box.shape)
        if self._log_density is None:
            x = self._argument.routine(x) if self._argument else x
            return self.box.sign * self.function((x,))
        density = np.exp(self._log_density(x))
        zeros = np.zeros(self.function.size)
        return when(density > 0, lambda _: density * self.function((x,)), zeros)

    def over(self, box: Box) -> Integrand:
        argument = self._argument and self._argument.routine
        return Integrand(self.function, box, argument, self._log_density)

    def batch(self, points: Floats) -> Floats:
        self.evaluations += len(points)
        values: Floats = self._batch(None, points)
        return values

    def sizes(self, points: Floats) -> Floats:
        """The sum of the absolute values at each point."""
        rows = MOST_NUMBERS // self.function.size
        parts = (self.batch(points[i : i + rows]) for i in range(0, len(points), rows))
        return np.concatenate([[], *(abs(part).sum(axis=1) for part in parts)])

    def arguments(self, points: Floats) -> Point:
        """What the user's function is given at these points."""
        points = points.reshape(-1, *self.box.shape)
        return (self._argument(points) if self._argument else points,)

    def holds(self, x: Array) -> Array:
        """Whether a point, or each row of points, is within the `limits`."""
        return np.all((x >= self.limits[0]) & (x <= self.limits[1]), axis=-1)

    def describe(self, point: Floats) -> str:
        return describe(take(self.arguments(point), 0))

    def check(self, points: Floats, magnitude: Floats, height: float = np.inf) -> None:
        """Compare the compiled function with the user's, ignoring what can't move the integral.

        `magnitude` is the integral of each absolute value, and `height` their usual size where the
        mass is. A difference is judged beside the smaller of that and the mean over the box.
        """
        if self._log_density is None:
            magnitude = np.minimum(magnitude / self.box.length.prod(), height)
        points = points[((points >= self.core[0]) & (points <= self.core[1])).all(axis=1)]
        if len(points) and not self.function.budget.calls_python:
            plain = not (self._argument or self._log_density)
            values = self.box.sign * self._batch(None, points) if plain else None
            self.function.check_beside(magnitude, self.arguments(points), values)

    def refuse(self, point: Floats) -> NoReturn:
        value = self.batch(point[None])
        self.function.refuse(take(self.arguments(point), 0), value)

    def weighted(self, x: Array, weight: Array, bounds: tuple[Array, Array]) -> Array:
        """The values times a weight, at any point. `bounds` is (limits, core)."""
        limits, core = bounds
        inside = np.all((x >= limits[0]) & (x <= limits[1]))
        values = when(inside, lambda _: self._excused(x, core), np.zeros(self.function.size))
        return np.where(values == 0, 0.0, values * weight)

    def on_cube(
        self, change: ChangeOfVariables
    ) -> tuple[Callable[[Array, Any], tuple[Array, Array]], Any]:
        """`function(u, tables)`, which gives a point and its weighted values, and those tables."""

        def linear(u: Array, tables: Any) -> tuple[Array, Array]:
            start, length, volume, core = tables
            x = start + length * u
            return x, volume * self._excused(x, core)

        def changed(u: Array, tables: Any) -> tuple[Array, Array]:
            x, jacobian = tables[0].point(u)
            return x, self.weighted(x, jacobian, tables[1])

        if change.is_linear:
            return linear, (self.box.start, self.box.length, self.box.length.prod(), self.core)
        return changed, (change, (self.limits, self.core))

    def _excused(self, x: Array, core: Array) -> Array:
        def excuse(values: Array) -> Array:
            return np.where(np.all((x >= core[0]) & (x <= core[1])), values, 0.0)

        values = self(x)
        return when(~np.all(abs(values) < np.inf), excuse, values)
