"""A polynomial that stands in for the log density, and screens proposals before they cost a call.

Warm-up has the exact log density at every point that it proposed, and a regression on those values
learns a smooth shape far sooner than a mixture that is fitted to the points alone. Draws from the
mixture q are thinned by rejection, which makes the proposal q exp(tilt). The tilt is bounded, and
is 0 in the far tails, so a poor surrogate can slow the chains but can't hide any mass from them.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture


def far_square(dimension: int) -> float:
    """A squared Mahalanobis distance that a normal draw seldom passes."""
    return float(dimension + 4 * (2 * dimension) ** 0.5 + 8)


class Surrogate(NamedTuple):
    """With no coefficients, it screens nothing."""

    centre: Floats = np.zeros(0)
    whitening: Floats = np.zeros((0, 0))
    bend: float = 0.0
    """A coordinate z enters as z / (1 + bend z²)^¼."""
    reach: float = 0.0
    """The squared distance from the centre beyond which there is no tilt."""
    factors: NDArray[np.intp] = np.zeros((0, 0), np.intp)
    """For each monomial, the coordinates that it multiplies. One past the last stands for 1."""
    coefficients: Floats = np.zeros(0)
    """Of the log density, normalised as q is."""

    def tilts(self, points: Floats, log_q: Floats) -> Floats:
        if not len(self.coefficients):
            return np.zeros(len(points))
        terms, is_near = self._monomials(points)
        return _bounded(terms @ self.coefficients - log_q, is_near)

    def sample(self, mixture: Mixture, count: int, rng: np.random.Generator) -> Floats:
        """From q exp(tilt), normalised."""
        if not len(self.coefficients):
            return mixture.sample(count, rng)
        highest, kept = SAMPLERS.tilts[1], np.empty((0, len(self.centre)))
        while len(kept) < count:
            points = mixture.sample(int(1.1 * math.exp(highest) * (count - len(kept) + 8)), rng)
            tilts = self.tilts(points, mixture.log_densities(points))
            kept = np.concatenate([kept, points[rng.random(len(points)) < np.exp(tilts - highest)]])
        return kept[:count]

    def _monomials(self, points: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """A row for each point, and whether it is near enough for them to be trusted."""
        z = self.whitening @ (points - self.centre).T
        is_near = (z * z).sum(axis=0) < self.reach
        z = z / np.sqrt(np.sqrt(1 + self.bend * z * z))
        z = np.vstack([np.where(is_near, z, 0), np.ones(len(points))])
        return functools.reduce(np.multiply, (z[rows] for rows in self.factors.T)).T, is_near


def _bounded(tilts: Floats, is_near: NDArray[np.bool_]) -> Floats:
    return np.where(is_near, np.clip(tilts, *SAMPLERS.tilts), 0)


def fitted_surrogate(
    fit: Mixture, mixture: Mixture, points: Floats, log_p: Floats, log_weights: Floats
) -> tuple[Surrogate, float]:
    """The best for the proposal `mixture`, and the efficiency of importance sampling with it.

    The points are importance draws with these weights, and `fit` says where their mass is. Each
    degree is judged by leaving one point out at a time, which least squares gives for nothing.
    """
    every, size = len(points) // SAMPLERS.surrogate_points + 1, points.shape[1]
    points, log_p, log_weights = points[::every], log_p[::every], log_weights[::every]
    log_evidence = np.logaddexp.reduce(log_weights) - np.log(len(points))
    if not np.isfinite(log_evidence):
        return Surrogate(), 0.0
    inside, log_q = log_p > -np.inf, mixture.log_densities(points)
    weights, log_p = np.exp(log_weights - log_evidence), log_p - log_evidence

    def efficiency(tilts: Floats) -> float:
        """1 / E(p / q), under p. The calls that find no density are allowed for by the weights."""
        return float(1 / np.mean((weights * np.exp(log_p - log_q - tilts))[inside]) / inside.mean())

    centre, scale = fit.moments()
    whitening = Mixture.of([1], [centre], [scale]).inverses[0]
    best, highest = Surrogate(), efficiency(np.zeros(len(points)))
    fresh = mixture.sample(SAMPLERS.surrogate_points, np.random.default_rng(0))
    for degree, bend, reach in SAMPLERS.surrogates:
        if math.comb(size + degree, degree) * SAMPLERS.points_per_monomial > inside.sum():
            break
        factors = itertools.combinations_with_replacement(range(size + 1), degree)
        trial = Surrogate(
            centre, whitening, bend, reach * far_square(size), np.array([*factors], np.intp)
        )
        terms, is_near = trial._monomials(points)
        # An error matters where there is mass, and up to the point at which the tilt is cut off.
        emphasis = np.sqrt(np.minimum(weights, 1)) * is_near
        design, values = terms * emphasis[:, None], np.where(inside, log_p, 0)
        inverse = np.linalg.pinv(design.T @ design, hermitian=True)
        coefficients = inverse @ (design.T @ (emphasis * values))
        leverage = np.minimum(((design @ inverse) * design).sum(axis=1), 0.99)
        left_out = values - (values - terms @ coefficients) / (1 - leverage)
        trial = trial._replace(coefficients=coefficients)
        log_total = np.log(np.exp(trial.tilts(fresh, mixture.log_densities(fresh))).mean())
        found = efficiency(_bounded(left_out - log_q, is_near) - log_total)
        if found > SAMPLERS.surrogate_gain * highest:
            best, highest = trial, found
    return best, highest
