"""The kinds of parameter, each a map from unconstrained numbers onto its own set of values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.maths.logistic import expit, log_expit
from fermiac.graph.nodes import Shape
from fermiac.tracing.tracer import Array, Tracer

Floats = NDArray[np.float64]

LOG_RANGE = 700.0  # below exp(-700) a reciprocal overflows, and gradients with it

_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Parameter:
    """Any real values. The other kinds override the two maps."""

    shape: Shape

    @property
    def size(self) -> int:
        """How many unconstrained numbers it takes."""
        return math.prod(self.shape)

    def constrain(self, z: Array) -> tuple[Array, Array]:
        """Traced: the value for a vector of `size` numbers, and the log of the Jacobian."""
        return z.reshape(self.shape), 0

    def unconstrain(self, x: Array) -> Array:
        """Traced: the inverse, in any shape. It isn't finite if the value is not allowed."""
        return x

    def off_the_edge(self, x: Array) -> Array:
        """Traced: the value, moved just inside if it has been rounded onto the edge of the set."""
        return x

    def transformed(self) -> Any:
        """Which of its unconstrained numbers are on a logarithmic scale, or one like it."""
        return type(self) not in (Parameter, Integer)

    def __repr__(self) -> str:
        name = {Parameter: "real", PositiveOrdered: "positive_ordered"}.get(type(self))
        return f"{name or type(self).__name__.lower()}({self._arguments()})"

    def _arguments(self) -> str:
        return str(self.shape[0] if len(self.shape) == 1 else self.shape or "")


class Positive(Parameter):
    def constrain(self, z: Array) -> tuple[Array, Array]:
        return np.exp(z).reshape(self.shape), np.where(z < -LOG_RANGE, -np.inf, z).sum()

    def unconstrain(self, x: Array) -> Array:
        return np.log(x)

    def off_the_edge(self, x: Array) -> Array:
        return np.where(x == 0, _TINY, x)


@dataclass(frozen=True, eq=False, repr=False)
class Bounded(Parameter):
    lower: Floats
    upper: Floats

    def _arguments(self) -> str:
        ends = (
            end.flat[0] if (end == end.flat[0]).all() else end.tolist()
            for end in (self.lower, self.upper)
        )
        return ", ".join(filter(None, [*map(str, ends), super()._arguments()]))


class Interval(Bounded):
    def transformed(self) -> Any:
        return np.broadcast_to(
            np.isfinite(self.lower) | np.isfinite(self.upper), self.shape
        ).ravel()

    def constrain(self, z: Array) -> tuple[Array, Array]:
        z = z.reshape(self.shape)
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        both = has_lower & has_upper
        width = np.where(both, self.upper - self.lower, 1.0)
        # Measured from the nearer end, so that mass piled against either keeps its digits.
        distance = np.where(z < 0, z, -z)
        gap = width * Tracer(expit(distance.node))
        between = np.where(z < 0, self.lower + gap, self.upper - gap)
        slope = np.log(width) + 2.0 * Tracer(log_expit(distance.node)) - distance
        beyond = np.where(has_lower, self.lower + np.exp(z), self.upper - np.exp(z))
        one = has_lower != has_upper
        value = np.where(both, between, np.where(one, beyond, z))
        return value, np.where(both, slope, np.where(one, z, 0.0)).sum()

    def unconstrain(self, x: Array) -> Array:
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        above = np.where(has_lower, np.log(x - self.lower), 0)
        below = np.where(has_upper, np.log(self.upper - x), 0)
        return np.where(has_lower, above - below, np.where(has_upper, below, x))

    def off_the_edge(self, x: Array) -> Array:
        for end, other in ((self.lower, self.upper), (self.upper, self.lower)):
            inside = np.where(end == 0, np.sign(other) * _TINY, np.nextafter(end, other))
            x = np.where(np.isfinite(end) & (x == end), inside, x)
        return x


class Integer(Bounded):
    """Its coordinates are the integers themselves, and only discrete moves change them."""

    def constrain(self, z: Array) -> tuple[Array, Array]:
        z = np.rint(z).reshape(self.shape)
        inside = np.clip(z, self.lower, self.upper)
        return inside.astype(int), np.where(inside == z, 0.0, -np.inf).sum()

    def unconstrain(self, x: Array) -> Array:
        return np.where((x >= self.lower) & (x <= self.upper) & (np.rint(x) == x), x, np.nan)


class Simplex(Parameter):
    """The softmax of a point in the plane where the logits sum to zero, so no entry is special."""

    @property
    def size(self) -> int:
        return math.prod(self.shape[:-1]) * (self.shape[-1] - 1)

    def constrain(self, z: Array) -> tuple[Array, Array]:
        k = self.shape[-1]
        if k == 1:
            return np.ones(self.shape), 0
        z = z.reshape((*self.shape[:-1], k - 1))
        # The reflection that takes the last axis to the diagonal, applied to (z, 0).
        total = z.sum(axis=-1, keepdims=True)
        logits = np.concatenate([z - total / (k - math.sqrt(k)), total / math.sqrt(k)], axis=-1)
        logits = logits - logits.max(axis=-1, keepdims=True)
        weights = np.exp(logits)
        norm = weights.sum(axis=-1, keepdims=True)
        return weights / norm, (logits - np.log(norm)).sum() + norm.size * 0.5 * math.log(k)

    def unconstrain(self, x: Array) -> Array:
        if not self.size:
            return np.zeros(0)
        root = math.sqrt(self.shape[-1])
        logits = np.where(abs(x.sum(axis=-1, keepdims=True) - 1) < 1e-6, np.log(x), np.nan)
        logits = logits - logits.mean(axis=-1, keepdims=True)
        return logits[..., :-1] + logits[..., -1:] / (root - 1)

    def off_the_edge(self, x: Array) -> Array:
        return Positive(self.shape).off_the_edge(x)


class Ordered(Parameter):
    def transformed(self) -> Any:
        return np.arange(self.size) % self.shape[-1] > 0

    def constrain(self, z: Array) -> tuple[Array, Array]:
        z = z.reshape(self.shape)
        steps = np.concatenate([z[..., :1], np.exp(z[..., 1:])], axis=-1)
        return np.cumsum(steps, axis=-1), z[..., 1:].sum()

    def unconstrain(self, x: Array) -> Array:
        return np.concatenate([x[..., :1], np.log(np.diff(x))], axis=-1)


class PositiveOrdered(Parameter):
    def constrain(self, z: Array) -> tuple[Array, Array]:
        return np.cumsum(np.exp(z).reshape(self.shape), axis=-1), z.sum()

    def unconstrain(self, x: Array) -> Array:
        return np.log(np.concatenate([x[..., :1], np.diff(x)], axis=-1))


class Correlation(Parameter):
    """L Lᵀ, where each row of L is a row of a unit lower triangle scaled to length 1."""

    @property
    def size(self) -> int:
        return math.comb(self.shape[0], 2)

    def _arguments(self) -> str:
        return str(self.shape[0])

    def constrain(self, z: Array) -> tuple[Array, Array]:
        k = self.shape[0]
        if k == 1:
            return np.ones(self.shape), 0
        places = np.zeros(self.shape, dtype=int)
        places[np.tril_indices(k, -1)] = range(self.size)
        # Scaled so that the sum of squares stays near 1 for z near 1, however large k is.
        rows = z[places] * (np.tri(k, k, -1) / math.sqrt(k)) + np.eye(k)
        squares = (rows * rows).sum(axis=1)
        factor = rows / np.sqrt(squares)[:, None]
        matrix = np.where(np.eye(k, dtype=bool), 1.0, factor @ factor.T)
        return matrix, -0.5 * ((k + 1) * np.log(squares).sum() + self.size * math.log(k))

    def unconstrain(self, x: Array) -> Array:
        k = self.shape[0]
        factor = np.linalg.cholesky(x)
        rows = factor / np.diagonal(factor)[:, None] * math.sqrt(k)
        allowed = (abs(np.diagonal(x) - 1) < 1e-8).all() & (abs(x - x.T) < 1e-6).all()
        return np.where(allowed, rows[np.tril_indices(k, -1)], np.nan)


class Covariance(Correlation):
    """Standard deviations and a correlation matrix, so that its scales don't bend the geometry."""

    @property
    def size(self) -> int:
        return math.comb(self.shape[0] + 1, 2)

    def constrain(self, z: Array) -> tuple[Array, Array]:
        k = self.shape[0]
        matrix, log_jacobian = Correlation(self.shape).constrain(z[k:])
        scales = np.exp(z[:k])
        log_jacobian = log_jacobian + (k + 1) * z[:k].sum() + k * math.log(2)
        return matrix * (scales[:, None] * scales), log_jacobian

    def unconstrain(self, x: Array) -> Array:
        scales = np.sqrt(np.diagonal(x))
        rest = Correlation(self.shape).unconstrain(x / scales[:, None] / scales)
        return np.concatenate([np.log(scales), rest])
