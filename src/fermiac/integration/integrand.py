"""The user's function as a vector of values, and the same within the limits of an integral."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.backends.plain import Point, describe, take
from fermiac.backends.user_function import Calling, UserFunction
from fermiac.errors import InputError
from fermiac.graph.program import cost
from fermiac.integration.accumulator import MOST_NUMBERS
from fermiac.integration.box import Box, ChangeOfVariables
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import Pointwise
from fermiac.tracing.control import when
from fermiac.tracing.random import Generator
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array, Tracer, is_traced, node_of
from fermiac.tracing.trees import leaves

_MOST_VALUES = 10_000
_CALL_COST = 200_000.0  # of a function called as it is, in units of compiled arithmetic


class Function:
    """`function(point, rng)` in traced code gives the values in one flat vector."""

    def __init__(
        self,
        function: Callable[..., Any],
        example: Point,
        calling: Calling,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        random: bool = False,
    ) -> None:
        self._shape: tuple[int, ...] | None = None
        self._is_traced = False
        self.user = UserFunction(
            function, example, calling, args=args, kwargs=kwargs, random=random, pick=self._pick
        )
        self.is_constant = self.user.compiled and not self._is_traced
        self.shape = self._shape or ()
        self.size = math.prod(self.shape)
        if not 0 < self.size <= _MOST_VALUES:
            raise InputError(
                f"the function returns {self.size:,} values; it may return 1 to {_MOST_VALUES:,}"
            )

    def __call__(self, point: Point, rng: Generator | None = None) -> Array:
        return self.user(point, rng)

    @contextlib.contextmanager
    def probing(self) -> Iterator[None]:
        """For wild points of our own choosing, where a call that fails only gives NaN."""
        self.user.probing = True
        try:
            yield
        finally:
            self.user.probing = False

    def refuse(self, point: Point, value: Any) -> NoReturn:
        """Name a point with a value that isn't finite, unless the function has its own to say."""
        where = "in one of the trials"
        if leaves(point):
            self.user.check(take(point, None))
            self.user.probing = False
            self.user.results(take(point, None))
            where = f"at {describe(point)}"
        worst = "NaN" if np.isnan(value).any() else "infinite"
        advice = (
            "Is that outside its domain? Narrow the limits, or return 0 there"
            if worst == "NaN" and leaves(point)
            else "It must be finite for the mean to exist; if it only overflows, rescale it"
        )
        raise InputError(f"the function is {worst} {where}. {advice}")

    def _pick(self, result: Any) -> Array:
        if isinstance(result, float) and not self._shape:
            self._shape = ()
            return np.array([result])
        self._is_traced |= is_traced(result)
        try:
            value = Tracer(node_of(result)) if is_traced(result) else np.asarray(result)
        except ValueError:
            raise InputError("the function must return values of one shape") from None
        if value.dtype.kind == "c":
            raise InputError(
                "the function returns a complex number; return np.array([z.real, z.imag]) to get "
                "both parts"
            )
        if value.dtype.kind == "O" and hasattr(result, "__float__"):
            value = np.asarray(float(result))
        if value.dtype.kind not in "biuf":
            hint = "; is a return missing?" if result is None else ""
            raise InputError(
                f"the function must return a number or an array, not {result!r:.80}{hint}"
            )
        self._shape = value.shape if self._shape is None else self._shape
        if value.shape != self._shape:
            if value.shape or is_traced(result) or not (value == 0 or np.isnan(value)):
                raise InputError(
                    f"the function must return one shape; it gave {self._shape} and {value.shape}"
                )
            value = np.broadcast_to(value, self._shape)
        return value.astype(float).reshape(-1)


def cost_of(function: Callable[..., Any], *examples: Any) -> tuple[float, bool]:
    """Roughly the arithmetic in one call of traced code, and whether all of it compiles."""
    graph = Subroutine.of(function, *examples).graph
    compiles = all(step.op != "opaque" for step in graph.all_steps())
    return cost(graph) + (0 if compiles else _CALL_COST), compiles


class Integrand:
    """`sign * f(argument(x)) * density(x)` for x in a box. All but `batch` is for traced code."""

    def __init__(
        self,
        function: Function,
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
        arithmetic, self.compiled = cost_of(self, np.zeros(box.dimension))
        self.cost = arithmetic + 20 * box.dimension + 5 * function.size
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

    def check(self, points: Floats) -> None:
        points = points[((points >= self.core[0]) & (points <= self.core[1])).all(axis=1)]
        if self.function.user.compiled and len(points):
            plain = not (self._argument or self._log_density)
            values = self.box.sign * self._batch(None, points) if plain else None
            self.function.user.check(self.arguments(points), values)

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
