"""A parameter whose entries differ in kind: free, bounded, or angles.

An angle has one of three forms. On a *ring* it is the direction of a point in the plane, whose
distance from the origin has a density of its own; that has no seam, and is right for any density.
On an *arc* it is the turn from a centre, with walls half a turn away; that is straight and has one
coordinate, and serves where no mass comes near those walls. On a *line* it is the logit of that
turn, which puts the seam at infinity. A fitted mixture can jump across a seam, but fits no ring.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.model.parameters import Bounded, Floats, Interval, Parameter, Positive
from fermiac.tracing.tracer import Array

_THICKNESS = 0.15
"""The standard deviation of a ring's log radius. A thinner ring needs shorter steps, and a thicker
one bends the angle's correlations with other parameters."""
_OFF_CENTRE = 0.1
"""The ring is a little nearer the origin on one side, and so denser there. That gives a uniform
angle one mode, where a search would take any point for one."""


class Ranges(NamedTuple):
    """A vector each, with an item for each entry of a parameter."""

    lower: Floats
    upper: Floats
    is_angle: NDArray[np.bool_]
    centre: Floats
    """Of an angle's arc or line, or NaN."""
    is_line: NDArray[np.bool_]

    @staticmethod
    def between(lower: Floats, upper: Floats, are_angles: bool = False) -> Ranges:
        every = np.ones(len(lower), bool)
        return Ranges(lower, upper, every & are_angles, np.full(len(lower), np.nan), ~every)

    def copy(self) -> Ranges:
        return Ranges._make(x.copy() for x in self)

    @staticmethod
    def of(parameter: Parameter) -> Ranges | None:
        """None for a kind whose entries are not free of one another, or are integers."""
        if isinstance(parameter, Entrywise):
            return parameter.ranges.copy()
        if type(parameter) not in (Parameter, Positive, Interval):
            return None
        ends: Any = 0.0 if type(parameter) is Positive else -np.inf, np.inf
        if isinstance(parameter, Bounded):
            ends = parameter.lower, parameter.upper
        lower, upper = (np.broadcast_to(end, parameter.shape).flatten() for end in ends)
        return Ranges.between(lower, upper)


class _Arc(Bounded):
    """Its coordinates are in radians."""

    def __init__(self, ranges: Ranges, reach: float) -> None:
        super().__init__(ranges.lower.shape, ranges.lower, ranges.upper)
        self._period, self._reach = ranges.upper - ranges.lower, reach
        self._centre = np.where(np.isnan(ranges.centre), ranges.lower, ranges.centre)
        self._unit = self._period / (2 * np.pi)

    def constrain(self, z: Array) -> tuple[Array, Array]:
        inside = np.where(abs(z) <= self._reach, 0.0, -np.inf)
        return self.wrapped(z), inside.sum() + np.log(self._unit).sum()

    def wrapped(self, radians: Array) -> Array:
        x = self._centre + self._unit * radians
        x = x - self._period * np.floor((x - self.lower) / self._period)
        return np.where((x < self.lower) | (x >= self.upper), self.lower, x)  # by rounding

    def unconstrain(self, x: Array) -> Array:
        turns = (x - self._centre) / self._period
        return 2 * np.pi * (turns - np.rint(turns))


class _Ring(_Arc):
    """The first coordinates of all its angles, and then the second ones."""

    def constrain(self, z: Array) -> tuple[Array, Array]:
        u, v = z[: self.shape[0]], z[self.shape[0] :]
        log_radius = 0.5 * np.log(u * u + v * v + 1e-300)
        usual = _OFF_CENTRE * (0.6 * u + 0.8 * v) * np.exp(-log_radius)
        terms = -0.5 * ((log_radius - usual) / _THICKNESS) ** 2 - 2 * log_radius
        constant = np.log(self._unit / (_THICKNESS * math.sqrt(2 * np.pi))).sum()
        return self.wrapped(np.arctan2(v, u)), terms.sum() + constant

    def unconstrain(self, x: Array) -> Array:
        radians = super().unconstrain(x)
        return np.concatenate([np.cos(radians), np.sin(radians)])


class _Line(_Arc):
    def __init__(self, ranges: Ranges, reach: float) -> None:
        super().__init__(ranges, reach)
        self._turn = Interval(self.shape, np.full(self.shape, -np.pi), np.full(self.shape, np.pi))

    def constrain(self, z: Array) -> tuple[Array, Array]:
        radians, log_jacobian = self._turn.constrain(z)
        return self.wrapped(radians), log_jacobian + np.log(self._unit).sum()

    def unconstrain(self, x: Array) -> Array:
        return self._turn.unconstrain((1 - 1e-12) * super().unconstrain(x))


class _Group(NamedTuple):
    kind: Parameter
    entries: NDArray[np.intp]
    coordinates: NDArray[np.intp]


@dataclass(frozen=True, eq=False, repr=False)
class Entrywise(Parameter):
    """It has a coordinate for each entry, and after those a second one for each ring."""

    ranges: Ranges
    declared: Parameter
    """The user's own kind, in whose terms log densities are reported."""
    reach: float = np.pi
    """Of its arcs. An optimiser needs no walls there."""

    @cached_property
    def entry_of(self) -> NDArray[np.intp]:
        """For each coordinate."""
        rings = np.flatnonzero(self.ranges.is_angle & np.isnan(self.ranges.centre))
        return np.concatenate([np.arange(math.prod(self.shape)), rings])

    @property
    def size(self) -> int:
        return len(self.entry_of)

    @cached_property
    def _groups(self) -> list[_Group]:
        """Entries of one kind go together, so that a free one costs no arithmetic."""
        lower, upper, is_angle, centre, is_line = self.ranges
        walls = 1 * np.isfinite(lower) + np.isfinite(upper)
        forms = np.where(is_line, 6, 4 + np.isnan(centre))
        kinds = np.where(is_angle, forms, walls + 2 * ((lower == 0) & (walls == 1)))
        groups = []
        for code in sorted(set(kinds.tolist())):
            entries = np.flatnonzero(kinds == code)
            own, shape = Ranges._make(x[entries] for x in self.ranges), entries.shape
            kind = {0: Parameter(shape), 3: Positive(shape)}.get(code)
            kind = {4: _Arc, 5: _Ring, 6: _Line}[code](own, self.reach) if code > 3 else kind
            coordinates = np.flatnonzero(kinds[self.entry_of] == code)
            groups.append(_Group(kind or Interval(shape, *own[:2]), entries, coordinates))
        return groups

    def transformed(self) -> Any:
        lower, upper, is_angle, _, is_line = self.ranges
        return ((np.isfinite(lower) | np.isfinite(upper)) & ~is_angle | is_line)[self.entry_of]

    def constrain(self, z: Array) -> tuple[Array, Array]:
        parts = [group.kind.constrain(_taken(z, group.coordinates)) for group in self._groups]
        values = _merged([part[0] for part in parts], [group.entries for group in self._groups])
        return values.reshape(self.shape), sum(part[1] for part in parts)

    def unconstrain(self, x: Array) -> Array:
        parts = [g.kind.unconstrain(_taken(np.ravel(x), g.entries)) for g in self._groups]
        return _merged(parts, [group.coordinates for group in self._groups])

    def off_the_edge(self, x: Array) -> Array:
        parts = [g.kind.off_the_edge(_taken(np.ravel(x), g.entries)) for g in self._groups]
        return _merged(parts, [group.entries for group in self._groups]).reshape(self.shape)

    def undeclared_jacobian(self, z: Array) -> Array:
        """Traced: what the log of the Jacobian has beyond that of the declared kind."""
        (x, whole), kind = self.constrain(z), self.declared
        return whole - kind.constrain(np.ravel(kind.unconstrain(kind.off_the_edge(x))))[1]

    def __repr__(self) -> str:
        if type(self) is not Periodic:
            return repr(self.declared)
        ends = (end.reshape(self.shape) for end in self.ranges[:2])
        return f"periodic({Bounded(self.shape, *ends)._arguments()})"


class Periodic(Entrywise):
    """Angles, as the user declares them."""

    @staticmethod
    def between(shape: tuple[int, ...], lower: Floats, upper: Floats) -> Periodic:
        low, high = (np.broadcast_to(end, shape).flatten() for end in (lower, upper))
        return Periodic(shape, Ranges.between(low, high, are_angles=True), Parameter(shape))


def _taken(vector: Array, places: NDArray[np.intp]) -> Array:
    is_run = places[-1] - places[0] == len(places) - 1 and (np.diff(places) == 1).all()
    return vector[int(places[0]) : int(places[-1]) + 1] if is_run else vector[places]


def _merged(parts: list[Array], places: list[NDArray[np.intp]]) -> Array:
    """One vector, with each part at its places."""
    if len(parts) == 1:
        return parts[0]
    return _taken(np.concatenate(parts), np.argsort(np.concatenate(places)))
