"""All the parameters of a model as one unconstrained vector, called a position."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.evaluator import evaluate
from fermiac.backends.plain import Point, describe
from fermiac.errors import InputError
from fermiac.graph.nodes import Shape, placeholder
from fermiac.graph.program import Graph, seal
from fermiac.model.declarations import real
from fermiac.model.entrywise import Entrywise, Ranges
from fermiac.model.labels import component_labels
from fermiac.model.parameters import Bounded, Floats, Integer, Parameter
from fermiac.tracing.tracer import Array, Tracer, node_of

MOST_PARAMETERS = 1_000_000

Support = dict[str, Ranges]
"""What was found out about parameters, beyond what the user declared: walls and periods."""


_MODEST = 256  # values of an integer


class Space:
    """Made from a dict of parameters, or from `x0`, the start of one real parameter "x"."""

    def __init__(self, params: Any) -> None:
        self.named = isinstance(params, Mapping)
        self.parameters = _checked(params) if self.named else {"x": _like(params)}
        self.declared = self
        """The space as the user gave it."""
        self.support: Support = {}
        self.slices: dict[str, slice] = {}
        self.dimension = 0
        for name, parameter in self.parameters.items():
            self.slices[name] = slice(self.dimension, self.dimension + parameter.size)
            self.dimension += parameter.size
        if not 0 < self.dimension <= MOST_PARAMETERS:
            raise InputError(
                f"params has {self.dimension:,} free numbers; it needs 1 to {MOST_PARAMETERS:,}"
            )
        self.discrete = np.zeros(self.dimension, dtype=bool)
        """Which coordinates are integers."""
        self.transformed = np.zeros(self.dimension, dtype=bool)
        """Which are on a logarithmic scale, or one like it."""
        for name, parameter in self.parameters.items():
            self.discrete[self.slices[name]] = isinstance(parameter, Integer)
            self.transformed[self.slices[name]] = parameter.transformed()
        self._whole = _in_numpy(self._values_and_jacobian, (self.dimension,))
        self._each = {
            name: _in_numpy(lambda x, p=p: p.constrain(x)[:1], (p.size,))  # type: ignore[misc]
            for name, p in self.parameters.items()
            if type(p) is not Parameter
        }

    def within(self, support: Support) -> Space:
        """The declared parameters, in coordinates that suit this support."""
        kinds = dict(self.declared.parameters)
        for name, ranges in support.items():
            if isinstance(own := kinds[name], Entrywise):
                kinds[name] = replace(own, ranges=ranges)
            else:
                kinds[name] = Entrywise(own.shape, ranges, own)
        return self._of_kinds(kinds, support) if support else self.declared

    def unrolled(self) -> Space:
        """With each angle on an endless line, which suits an optimiser and no sampler."""
        kinds = {
            name: replace(p, ranges=p.ranges._replace(centre=p.ranges.lower), reach=np.inf)
            for name, p in self.parameters.items()
            if isinstance(p, Entrywise)
        }
        return self._of_kinds(self.parameters | kinds, {}) if kinds else self

    def _of_kinds(self, kinds: dict[str, Parameter], support: Support) -> Space:
        space = Space(kinds)
        space.named, space.declared, space.support = self.named, self.declared, support
        return space

    def carried(self, other: Space, positions: Floats) -> Floats:
        """Rows of positions in another space of these parameters, as positions in this one."""
        parts, values = [], other.values(positions)
        for name, parameter in self.parameters.items():
            is_same = parameter is other.parameters[name]
            own = positions[:, other.slices[name]]
            parts.append(own if is_same else self.unconstrain(name, values[name]))
        return np.hstack(parts)

    def undeclared_jacobian(self, positions: Floats) -> Floats | float:
        """The part of a log density that is due to coordinates which the user didn't ask for."""
        return self._undeclared(positions)[0] if self._undeclared else 0.0

    @cached_property
    def _undeclared(self) -> Callable[[Floats], list[NDArray[Any]]] | None:
        kinds = {name: p for name, p in self.parameters.items() if isinstance(p, Entrywise)}

        def total(z: Array) -> list[Array]:
            return [sum(p.undeclared_jacobian(z[self.slices[name]]) for name, p in kinds.items())]

        return _in_numpy(total, (self.dimension,)) if kinds else None

    @property
    def owners(self) -> NDArray[np.intp]:
        """For each coordinate, its place among those there would be if no angle had two."""
        parts, first = [], 0
        for p in self.parameters.values():
            parts.append(first + (p.entry_of if isinstance(p, Entrywise) else np.arange(p.size)))
            first = parts[-1].max(initial=first - 1) + 1
        return np.concatenate(parts)

    @property
    def angles(self) -> list[tuple[int, float, float]]:
        """The place of each angle among all the components, and the ends of its range."""
        found, first = [], 0
        for p in self.parameters.values():
            if isinstance(p, Entrywise):
                for i in np.flatnonzero(p.ranges.is_angle).tolist():
                    found.append((first + i, float(p.ranges.lower[i]), float(p.ranges.upper[i])))
            first += math.prod(p.shape)
        return found

    def constrain(self, position: Array) -> tuple[dict[str, Array], Array]:
        """Traced: the values by name, and the log of the Jacobian."""
        parts = {
            name: p.constrain(position[self.slices[name]]) for name, p in self.parameters.items()
        }
        log_jacobian = sum(part[1] for part in parts.values())
        return {name: part[0] for name, part in parts.items()}, log_jacobian

    def natural(self, positions: Floats) -> tuple[dict[str, NDArray[Any]], Floats]:
        """`constrain` for an array of positions, with any leading axes."""
        *values, log_jacobian = map(np.array, self._whole(positions))
        return dict(zip(self.parameters, values, strict=True)), log_jacobian

    def _values_and_jacobian(self, position: Array) -> list[Array]:
        values, log_jacobian = self.constrain(position)
        return [*values.values(), log_jacobian]

    def values(self, positions: Floats) -> dict[str, NDArray[Any]]:
        """The values alone. Those of real parameters are views of the positions."""
        values = {}
        for name, parameter in self.parameters.items():
            part = positions[..., self.slices[name]]
            part = self._each[name](part)[0] if name in self._each else part
            values[name] = part.reshape(positions.shape[:-1] + parameter.shape)
        return values

    def unconstrain(self, name: str, values: Floats) -> Floats:
        """The coordinates of values of one parameter, with a leading axis; NaN if not allowed."""
        parameter = self.parameters[name]
        inverse = _in_numpy(lambda x: [parameter.unconstrain(x)], parameter.shape)
        return inverse(np.asarray(values, float))[0].reshape(len(values), parameter.size)

    def random_integers(self, positions: Floats, rng: np.random.Generator) -> Floats:
        """The positions with each integer made valid: uniform, if its range is modest."""
        positions = positions.copy()
        for name, parameter in self.parameters.items():
            if isinstance(parameter, Integer):
                part = positions[:, self.slices[name]]
                low, high = (
                    np.broadcast_to(end, parameter.shape).ravel()
                    for end in (parameter.lower, parameter.upper)
                )
                span = np.where(high - low < np.inf, high - low + 1, 0)
                nearest = np.clip(0, low, high)
                unbounded = nearest + np.where(
                    nearest == low, abs(part), np.where(nearest == high, -abs(part), part)
                )
                shares = rng.random(part.shape)
                if (is_wide := (span > _MODEST) & (nearest == low)).any():
                    # Such a bound is seldom meant as a scale, so half the rows take another.
                    powers = np.minimum(2 * rng.random((len(part), 1)) - 1, 0)
                    shares *= np.where(is_wide, span, 1.0) ** powers
                part[:] = np.where(span > 0, low + np.floor(shares * span), np.rint(unbounded))
        return positions

    def bounds(self) -> tuple[Floats, Floats]:
        """The bounds that were declared for each coordinate's value."""
        lower, upper = np.full(self.dimension, -np.inf), np.full(self.dimension, np.inf)
        for name, parameter in self.parameters.items():
            if isinstance(parameter, Bounded):
                lower[self.slices[name]] = np.broadcast_to(parameter.lower, parameter.shape).ravel()
                upper[self.slices[name]] = np.broadcast_to(parameter.upper, parameter.shape).ravel()
        return lower, upper

    def point(self, values: dict[str, Any]) -> Point:
        """The arguments of the user's function."""
        return values if self.named else (values["x"],)

    def describe(self, position: Floats) -> str:
        return describe(self.natural(position)[0])

    def label(self, coordinate: int) -> str:
        """The name of the component that a coordinate moves, or else of its whole parameter."""
        name = next(name for name, part in self.slices.items() if coordinate < part.stop)
        parameter, own = self.parameters[name], coordinate - self.slices[name].start
        labels = component_labels(name, parameter.shape)
        if isinstance(parameter, Entrywise):
            return labels[int(parameter.entry_of[own])]
        return labels[own] if len(labels) == parameter.size else name

    def given(self, start: Any) -> Floats:
        """Positions, a row each, for the user's start or starts. What they leave out is NaN."""
        if not isinstance(start, Mapping):
            if len(self.parameters) > 1:
                raise InputError(f"start must be a dict with any of: {', '.join(self.parameters)}")
            start = dict.fromkeys(self.parameters, start)
        parts = {name: self._given(name, value) for name, value in start.items()}
        counts = {len(part) for part in parts.values()} - {1}
        if len(counts) > 1:
            raise InputError(f"the parameters have different numbers of starts: {sorted(counts)}")
        positions = np.full((max(counts, default=1), self.dimension), np.nan)
        for name, part in parts.items():
            positions[:, self.slices[name]] = part
        return positions

    def _given(self, name: str, value: Any) -> Floats:
        if name not in self.parameters:
            raise InputError(
                f"start names {name!r}; the parameters are {', '.join(self.parameters)}"
            )
        parameter, array = self.parameters[name], _numbers(f"the start of {name}", value)
        if not array.shape or array.shape == parameter.shape:
            array = np.broadcast_to(array, (1, *parameter.shape))
        if array.shape[1:] != parameter.shape or not len(array):
            raise InputError(
                f"the start of {name} has the shape {array.shape}; it needs {parameter.shape}, "
                "or a row of that shape for each chain"
            )
        coordinates = self.unconstrain(name, array)
        if not (allowed := np.isfinite(coordinates).all(axis=1)).all():
            where = describe({name: array[np.argmin(allowed)]})
            raise InputError(f"the start {where} is not inside {parameter!r}")
        return coordinates


def _in_numpy(
    function: Callable[[Array], Sequence[Array]], shape: Shape
) -> Callable[[Floats], list[NDArray[Any]]]:
    """A traced function of one array, as one of arrays with any further leading axes."""
    argument = placeholder(shape)
    return partial(_evaluated, *seal([argument], [node_of(x) for x in function(Tracer(argument))]))


def _evaluated(graph: Graph, data: list[Any], array: Floats) -> list[NDArray[Any]]:
    shape = graph.inputs[0].shape
    lead = array.shape[: array.ndim - len(shape)]
    rows = math.prod(lead)
    columns = evaluate(graph, [array.reshape(rows, *shape), *(x[None] for x in data)])
    columns = [x if len(x) == rows else x.repeat(rows, 0) for x in columns]
    return [x.reshape(lead + x.shape[1:]) for x in columns]


def _numbers(what: str, value: Any) -> Floats:
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a number or an array of numbers, not {value!r}") from None


def _like(x0: Any) -> Parameter:
    if isinstance(x0, Parameter):
        raise InputError(f"a parameter needs a name, as in {{'x': fm.{x0!r}}}")
    shape = _numbers("params, if it isn't a dict,", x0).shape
    if len(shape) > 2 or 0 in shape:
        raise InputError(
            f"x0 has the shape {shape}; give a number, a vector, or a row for each walker. "
            "A matrix parameter needs the dict form, as in {'x': fm.real((2, 3))}"
        )
    return real(shape[-1:])


def _checked(params: Mapping[Any, Any]) -> dict[str, Parameter]:
    for name, parameter in params.items():
        if not isinstance(name, str):
            raise InputError(f"the names in params must be strings, not {name!r}")
        if not isinstance(parameter, Parameter):
            hint = "; add the parentheses" if callable(parameter) else "; starts go in start="
            raise InputError(
                f"params[{name!r}] must be a kind of parameter such as fm.real() or "
                f"fm.positive(3), not {parameter!r}{hint}"
            )
    return dict(params)
