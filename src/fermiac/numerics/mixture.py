"""A normalised mixture of multivariate Student t components, for use as a proposal.

It can be drawn from and evaluated both in NumPy and in traced code. `mixture_fit` fits it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fermiac.model.parameters import Floats
from fermiac.numerics.settings import NUMERICS
from fermiac.results.weighted import normalised
from fermiac.tracing.control import get_row, repeat, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

if TYPE_CHECKING:
    from fermiac.numerics.modes.mode import Mode


def degrees_of_freedom(dimension: int) -> float:
    """Of a component that is fitted to a mode.

    A t resembles a normal only if they are about as many as the dimensions. Heavy tails are left to
    the defensive components.
    """
    return 5.0 + dimension


def laplace_weights(modes: Sequence[Mode]) -> Floats:
    """Each mode's share of the mass, by Laplace's approximation."""
    return normalised(np.array([mode.log_mass for mode in modes]))


def evened(weights: Floats, even: float = NUMERICS.even_weight) -> Floats:
    """With a share `even` of the weight spread equally."""
    return (1 - even) * weights + even / len(weights)


class Mixture(NamedTuple):
    """A record of arrays: pass it to a kernel as a `shared` value, and call `draw` and
    `log_density` there. Only the first `size` rows count, so that `padded` ones can share code.
    """

    size: Any
    weights: Any
    centres: Any
    factors: Any
    """Lower triangular: a component's scale matrix is `factor @ factor.T`."""
    inverses: Any
    degrees_of_freedom: Any
    log_coefficients: Any
    """The log of each component's density at its centre, times its weight."""

    @staticmethod
    def of(
        weights: ArrayLike, centres: ArrayLike, scales: ArrayLike, nu: ArrayLike | None = None
    ) -> Mixture:
        """From weights (k,) in any units, centres (k, d), scale matrices (k, d, d), and degrees of
        freedom if they aren't the usual ones.
        """
        weights, centres = np.asarray(weights, float), np.asarray(centres, float)
        weights, (size, dimension) = weights / weights.sum(), centres.shape
        nus = np.full(size, degrees_of_freedom(dimension) if nu is None else nu, float)
        factors, inverses = _roots(np.asarray(scales, float))
        gammas = [math.lgamma((v + dimension) / 2) - math.lgamma(v / 2) for v in nus]
        log_volumes = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        logs = np.log(weights) + gammas - dimension / 2 * np.log(nus * math.pi) - log_volumes
        return Mixture(size, weights, centres, factors, inverses, nus, logs)

    @staticmethod
    def at_modes(modes: Sequence[Mode], even: float = NUMERICS.even_weight) -> Mixture:
        """Laplace's approximation at each, with heavier tails and `evened` weights."""
        centres, scales = [mode.centre for mode in modes], [mode.scale for mode in modes]
        return Mixture.of(evened(laplace_weights(modes), even), centres, scales)

    @staticmethod
    def of_mixtures(weights: ArrayLike, parts: Sequence[Mixture]) -> Mixture:
        """All the components of several mixtures, each of which has one of these weights."""
        columns = [
            (weight * part.weights, part.centres, part.scales, part.degrees_of_freedom)
            for weight, part in zip(np.asarray(weights), parts, strict=True)
        ]
        return Mixture.of(*map(np.concatenate, zip(*columns, strict=True)))

    @property
    def scales(self) -> Floats:
        return np.asarray(self.factors @ self.factors.mT)

    def moments(self) -> tuple[Floats, Floats]:
        """The centre and the scale matrix of one component that spans them all."""
        centre = self.weights @ self.centres
        offsets = self.centres - centre
        within = np.tensordot(self.weights, self.scales, 1)
        return centre, within + (offsets.T * self.weights) @ offsets

    def padded(self, rows: int) -> Mixture:
        """For a kernel only: the same law in tables of this many rows."""
        return Mixture(self.size, *(np.resize(x, (rows, *x.shape[1:])) for x in self[1:]))

    def joined(self, other: Mixture, weight: float) -> Mixture:
        """With another's components, which have that weight in all."""
        return Mixture.of_mixtures([1 - weight, weight], [self, other])

    def widened(self, factor: float) -> Mixture:
        """A defensive copy (Hesterberg 1995): `factor` times as wide, and with heavy tails."""
        nu = min(NUMERICS.heavy_tails, *self.degrees_of_freedom)
        return Mixture.of(self.weights, self.centres, factor**2 * self.scales, nu)

    def draw(self, rng: Generator) -> Array:
        """Traced: one point."""
        z, u = rng.standard_normal(self.centres.shape[1]), rng.random()

        def visit(k: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            left, chosen = state[0], state[1:]
            weight, centre, factor, nu = get_row(
                (self.weights, self.centres, self.factors, self.degrees_of_freedom), k
            )
            here = (left >= 0) & ((left < weight) | (k == self.size - 1))
            return left - weight, *when(here, lambda _: (centre, factor @ z, nu), chosen)

        origin = np.zeros(len(z))
        _, centre, step, nu = repeat(self.size, visit, (u, origin, origin, 1.0))
        return centre + step * np.sqrt(0.5 * nu / rng.standard_gamma(0.5 * nu))

    def term(self, k: Array, x: Array) -> tuple[Array, Array]:
        """Traced: the log of one component's weighted density at a point, and its gradient."""
        centre, inverse, nu, coefficient = get_row(
            (self.centres, self.inverses, self.degrees_of_freedom, self.log_coefficients), k
        )
        z = inverse @ (x - centre)
        value = coefficient - 0.5 * (nu + len(x)) * np.log1p(z @ z / nu)
        return value, -(nu + len(x)) / (nu + z @ z) * (z @ inverse)

    def log_density(self, x: Array) -> Array:
        """Traced: at one point."""
        return repeat(self.size, lambda k, total: np.logaddexp(total, self.term(k, x)[0]), -np.inf)

    def with_gradient(self, x: Array) -> tuple[Array, Array]:
        """Traced: the log density at one point, and its gradient."""

        def add(k: Array, before: tuple[Array, Array]) -> tuple[Array, Array]:
            value, gradient = self.term(k, x)
            total = np.logaddexp(before[0], value)
            return total, before[1] + np.exp(value - total) * (gradient - before[1])

        return repeat(self.size, add, (-np.inf, np.zeros(len(x))))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """In NumPy: a point in each row."""
        chosen = rng.choice(self.size, count, p=self.weights)
        nu = self.degrees_of_freedom[chosen, None]
        points = rng.standard_normal((count, self.centres.shape[1]))
        points *= np.sqrt(nu / rng.chisquare(nu))
        for k in range(self.size):
            rows = np.flatnonzero(chosen == k)
            points[rows] = self.centres[k] + points[rows] @ self.factors[k].T
        return points

    def terms(self, points: Floats) -> tuple[Floats, Floats]:
        """In NumPy: each `term` at each row, and the squared Mahalanobis distances; both (k, n)."""
        columns, squares = np.ascontiguousarray(points.T), np.empty((self.size, len(points)))
        offsets, z = np.empty((2, *columns.shape))
        with np.errstate(over="ignore"):
            for centre, inverse, row in zip(self.centres, self.inverses, squares, strict=True):
                np.matmul(inverse, np.subtract(columns, centre[:, None], out=offsets), out=z)
                np.einsum("ij,ij->j", z, z, out=row)
        nu = self.degrees_of_freedom[:, None]
        falls = 0.5 * (nu + points.shape[1]) * np.log1p(squares / nu)
        return self.log_coefficients[:, None] - falls, squares

    def log_densities(self, points: Floats) -> Floats:
        """In NumPy: at each row."""
        terms = self.terms(points)[0]
        top = np.nan_to_num(terms.max(axis=0), neginf=0)
        with np.errstate(divide="ignore"):
            return np.asarray(top + np.log(np.exp(terms - top).sum(axis=0)))

    def labels(self, positions: Floats) -> NDArray[np.intp]:
        """In NumPy: the likeliest component for each position. They may have any leading axes."""
        points = positions.reshape(-1, positions.shape[-1])
        batches = np.array_split(points, len(points) // NUMERICS.most_points + 1)
        labels = np.concatenate([self.terms(batch)[0].argmax(axis=0) for batch in batches])
        return labels.reshape(positions.shape[:-1])


def _roots(scales: Floats) -> tuple[Floats, Floats]:
    """The Cholesky factors and their inverses, of matrices made just positive definite."""
    widths = np.sqrt(np.maximum(scales.diagonal(0, 1, 2), 1e-300))[:, None]
    correlations = scales / widths / widths.mT
    lifts = 2 * np.maximum(1e-13 - np.linalg.eigvalsh(correlations)[:, :1, None], 0)
    factors = np.linalg.cholesky(correlations + lifts * np.eye(scales.shape[1]))
    return factors * widths.mT, np.tril(np.linalg.inv(factors)) / widths
