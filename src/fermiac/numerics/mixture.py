"""A normalised mixture of multivariate Student t components, for use as a proposal.

It is fitted in NumPy, by the weighted EM algorithm of Cappé, Douc, Guillin, Marin and Robert (2008,
"Adaptive importance sampling in general mixture classes"), and drawn from in traced code.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fermiac.model.parameters import Floats
from fermiac.tracing.control import get_row, repeat, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_LEAST_SHARE = 1e-4
_SLIGHT = 1e-3  # of the mean weight: a point that a component owns less of doesn't move it
_POINTS_PER_DIMENSION = 10  # effective points that a component needs before it may be split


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
    """Of each component at its centre, times its share."""

    @staticmethod
    def of(shares: ArrayLike, centres: ArrayLike, scales: ArrayLike, freedom: ArrayLike) -> Mixture:
        """From shares (k,) in any units, centres (k, d) and scale matrices (k, d, d)."""
        shares, centres = np.asarray(shares, float), np.asarray(centres, float)
        shares, (size, dimension) = shares / shares.sum(), centres.shape
        nu = np.broadcast_to(np.asarray(freedom, float), size).copy()
        factors, inverses = _roots(np.asarray(scales, float))
        gammas = [math.lgamma((v + dimension) / 2) - math.lgamma(v / 2) for v in nu]
        log_volumes = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        heights = np.log(shares) + gammas - dimension / 2 * np.log(nu * math.pi) - log_volumes
        return Mixture(size, shares, centres, factors, inverses, nu, heights)

    @property
    def scales(self) -> Floats:
        return np.asarray(self.factors @ self.factors.transpose(0, 2, 1))

    def padded(self, rows: int) -> Mixture:
        """For a kernel only: the same law in tables of this many rows."""
        return Mixture(self.size, *(np.resize(x, (rows, *x.shape[1:])) for x in self[1:]))

    def joined(self, other: Mixture, share: float) -> Mixture:
        """With another's components, which hold `share`."""
        return Mixture.of(
            np.concatenate([(1 - share) * self.weights, share * other.weights]),
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.scales, other.scales]),
            np.concatenate([self.degrees_of_freedom, other.degrees_of_freedom]),
        )

    def widened(self, share: float, factor: float, freedom: float) -> Mixture:
        """With a copy of each component, `factor` times as wide; the copies hold `share`."""
        wide = Mixture.of(self.weights, self.centres, factor**2 * self.scales, freedom)
        return self.joined(wide, share)

    def draw(self, rng: Generator) -> Array:
        """Traced: one point."""
        z, u = rng.standard_normal(self.centres.shape[1]), rng.random()

        def visit(k: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            left, chosen = state[0], state[1:]
            share, centre, factor, nu = get_row(
                (self.weights, self.centres, self.factors, self.degrees_of_freedom), k
            )
            here = (left >= 0) & ((left < share) | (k == self.size - 1))
            return left - share, *when(here, lambda _: (centre, factor @ z, nu), chosen)

        origin = np.zeros(len(z))
        _, centre, step, nu = repeat(self.size, visit, (u, origin, origin, 1.0))
        return centre + step * np.sqrt(0.5 * nu / rng.standard_gamma(0.5 * nu))

    def log_density(self, x: Array) -> Array:
        """Traced: at one point."""

        def add(k: Array, total: Array) -> Array:
            centre, inverse, nu, height = get_row(
                (self.centres, self.inverses, self.degrees_of_freedom, self.log_coefficients), k
            )
            z = inverse @ (x - centre)
            return np.logaddexp(total, height - 0.5 * (nu + len(x)) * np.log1p(z @ z / nu))

        return repeat(self.size, add, -np.inf)

    def log_densities(self, points: Floats) -> Floats:
        """In NumPy: at each row."""
        terms = self.terms(points)[0]
        top = np.nan_to_num(terms.max(axis=0), neginf=0)
        with np.errstate(divide="ignore"):
            return np.asarray(top + np.log(np.exp(terms - top).sum(axis=0)))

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

    def refit(self, points: Floats, weights: Floats, most: int = 0, steps: int = 4) -> Mixture:
        """Moved towards weighted points, and split, up to `most` components, while that pays."""
        counts = weights > _SLIGHT * weights.mean()
        # Column by column, NumPy's inner loops are long however few the dimensions are.
        points, weights = np.asfortranarray(points[counts]), weights[counts] / weights[counts].sum()
        dimension, worth = points.shape[1], 1 / (weights @ weights)
        price = (dimension + 1) * (dimension + 2) / 2 / worth
        best = self._improved(points, weights, steps)
        while best.size < most and worth > _POINTS_PER_DIMENSION * dimension * (best.size + 1):
            trial = best._split(most)._improved(points, weights, 3 * steps)
            gain = weights @ (trial.log_densities(points) - best.log_densities(points))
            if not (trial.size > best.size and gain > 0.01 + price * (trial.size - best.size)):
                break
            best = trial
        return best

    def terms(self, points: Floats) -> tuple[Floats, Floats]:
        """Each component's term of the log density, and the squared distances from it: (k, n)."""
        columns, squares = np.ascontiguousarray(points.T), np.empty((self.size, len(points)))
        offsets, z = np.empty((2, *columns.shape))
        with np.errstate(over="ignore"):
            for centre, inverse, row in zip(self.centres, self.inverses, squares, strict=True):
                np.matmul(inverse, np.subtract(columns, centre[:, None], out=offsets), out=z)
                np.einsum("ij,ij->j", z, z, out=row)
        nu = self.degrees_of_freedom[:, None]
        falls = 0.5 * (nu + points.shape[1]) * np.log1p(squares / nu)
        return self.log_coefficients[:, None] - falls, squares

    def _improved(self, points: Floats, weights: Floats, steps: int) -> Mixture:
        mixture, dimension = self, points.shape[1]
        for _ in range(steps):
            terms, squares = mixture.terms(points)
            owned = np.exp(terms - terms.max(axis=0))
            owned *= weights / owned.sum(axis=0)
            shares, fits = owned.sum(axis=1), []
            kept = np.flatnonzero(shares > _LEAST_SHARE)
            for k, old in zip(kept, mixture.scales[kept], strict=True):
                nu = mixture.degrees_of_freedom[k]
                own = np.flatnonzero(owned[k] > _SLIGHT * shares[k] / len(points))
                pull = owned[k, own] / (nu + squares[k, own])
                pull /= pull.sum()
                # Few effective points say little, so the old fit counts for some of them.
                trust = 1 / (1 + (dimension + 1) * (pull @ pull))
                offsets = points.T.take(own, axis=1)
                offsets -= mixture.centres[k, :, None]
                shift = trust * (offsets @ pull)
                offsets -= shift[:, None]
                offsets *= np.sqrt(trust * pull)
                scale = offsets @ offsets.T + (1 - trust) * old
                noise = trust**2 * (pull @ pull)
                scale = _shrunk(scale, mixture.factors[k], mixture.inverses[k], noise)
                fits.append((mixture.centres[k] + shift, scale))
            centres, scales = zip(*fits, strict=True)
            mixture = Mixture.of(shares[kept], centres, scales, mixture.degrees_of_freedom[kept])
        return mixture

    def _split(self, most: int) -> Mixture:
        """The heaviest components each as two, apart along their longest standardised axis."""
        parts, chosen = [], np.argsort(-self.weights)[: most - self.size]
        for k, scale in enumerate(self.scales):
            share, centre, nu = self.weights[k], self.centres[k], self.degrees_of_freedom[k]
            if k not in chosen:
                parts.append((share, centre, scale, nu))
                continue
            widths = np.sqrt(scale.diagonal())
            values, vectors = np.linalg.eigh(scale / widths / widths[:, None])
            step = 0.8 * np.sqrt(values[-1]) * vectors[:, -1] * widths
            narrower = scale - np.outer(step, step)
            parts += [(share / 2, centre + side * step, narrower, nu) for side in (-1, 1)]
        return Mixture.of(*zip(*parts, strict=True))


def _shrunk(scale: Floats, factor: Floats, inverse: Floats, noise: float) -> Floats:
    """Without the share of its change in correlations that is noise, after James and Stein.

    `factor` and `inverse` are of the old scale, and `noise` is the variance of a correlation.
    """
    relative = inverse @ scale @ inverse.T
    sizes = relative.diagonal()
    change, count = relative - np.diag(sizes), len(scale) * (len(scale) - 1)
    chance = noise * max(count - 4, 0) * sizes.mean() ** 2
    kept = max(1 - chance / max((change**2).sum(), 1e-300), 0)
    return np.asarray(kept * scale + (1 - kept) * (factor * sizes) @ factor.T)


def _roots(scales: Floats) -> tuple[Floats, Floats]:
    """The Cholesky factors and their inverses, of matrices made just positive definite."""
    widths = np.sqrt(np.maximum(scales.diagonal(0, 1, 2), 1e-300))[:, None]
    correlations = scales / widths / widths.mT
    lifts = 2 * np.maximum(1e-13 - np.linalg.eigvalsh(correlations)[:, :1, None], 0)
    factors = np.linalg.cholesky(correlations + lifts * np.eye(scales.shape[1]))
    return factors * widths.mT, np.tril(np.linalg.inv(factors)) / widths


def curvature_scale(
    gradients: Callable[[Floats], Floats], position: Floats, widths: Floats
) -> Floats:
    """The inverse Hessian, rescaled to a mode's widths, which hold at a kink or a wall too."""
    steps = 1e-3 * np.diag(widths)
    ahead, behind = np.split(gradients(position + np.concatenate([steps, -steps])), 2)
    with np.errstate(invalid="ignore", over="ignore"):
        hessian = np.nan_to_num((behind - ahead) * widths / 2e-3, posinf=0, neginf=0)
    hessian = 0.5 * (hessian + hessian.T)
    np.fill_diagonal(hessian, np.maximum(hessian.diagonal(), 0.5))
    root = np.sqrt(hessian.diagonal())
    values, vectors = np.linalg.eigh(hessian / root / root[:, None])
    values = np.where(values > 1e-12, values, 1.0)
    return np.asarray((vectors / values) @ vectors.T * np.outer(widths, widths))
