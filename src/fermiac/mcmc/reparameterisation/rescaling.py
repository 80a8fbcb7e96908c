"""The second map: each coordinate is scaled by powers of the few that govern it.

It suits what no normal precision describes: a scale for every coefficient, as in the horseshoe, or
scales that act through a likelihood that isn't normal. With x = exp(A h) y, an exponent of 1 makes
a centred coordinate non-centred, -1 does the reverse, and those between are partial centring
(Gorinova, Moore and Hoffman 2020).

The gradient in h, with y fixed, gains Σ A (x ∂/∂x + 1). The less that varies, the less h is held by
the others; so the exponents are a linear regression of h's gradient on those terms.

A power that suits the draws so far would leave some of the funnel further down its neck. So where a
prior is known to be a scale family, x is the offset from its location, and the scale levels off as
a normal's would: the prior's own in the neck, and constant where the data take over.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.move import Density
from fermiac.mcmc.reparameterisation.cholesky import add_to, at, padded
from fermiac.mcmc.reparameterisation.locations import Family, Locations
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.tracing.control import repeat
from fermiac.tracing.tracer import Array


class Rescaling(NamedTuple):
    typical: Any
    """The position at which every scale is 1."""
    widths: Any
    children: Any
    parents: Any
    exponents: Any
    """The entries of A. No child is a parent."""
    used: Any
    shares: Any = 0
    """With scale families: the prior's share of each coordinate's precision, at `typical`."""
    locations: Locations = Locations()

    @staticmethod
    def blank() -> Rescaling:
        return Rescaling(0, 0, 0, 0, 0, 0)

    @property
    def own_widths(self) -> Floats:
        return np.asarray(self.widths)

    @property
    def governed(self) -> int:
        """The most coordinates that one scale has."""
        return int(np.bincount(self.parents[: self.used]).max(initial=0))

    @property
    def gradients(self) -> int:
        return 1

    @property
    def work(self) -> float:
        counts = 0, self.used, len(self.typical)
        return float(np.dot(REPARAMETERISATION.work, counts) + 4 * np.size(self.locations.matrix))

    def prepare(self) -> None:
        pass

    def density(self, density: Density, _: Target) -> Rescaled:
        return Rescaled(density, self)


class Rescaled:
    """Traced: a `Density` of y."""

    def __init__(self, density: Density, rescaling: Rescaling) -> None:
        self._density, self._map = density, rescaling

    def position(self, y: Array) -> tuple[Array, Array]:
        log_scales = self._log_scales(y)[0]
        return self._map.locations.position(np.exp(log_scales) * y), log_scales.sum()

    def standardised(self, position: Array) -> tuple[Array, Array]:
        log_scales = self._log_scales(offsets := self._map.locations.offsets(position))[0]
        return offsets * np.exp(-log_scales), log_scales

    def log_density(self, y: Array) -> Array:
        position, log_jacobian = self.position(y)
        return self._density.log_density(position) + log_jacobian

    def with_gradient(self, y: Array) -> tuple[Array, Array]:
        log_scales, rates = self._log_scales(y)
        scales = np.exp(log_scales)
        locations, offsets = self._map.locations, scales * y
        value, gradient = self._density.with_gradient(locations.position(offsets))
        gradient = locations.slopes(gradient)
        in_logs = rates * (offsets * gradient + 1)
        in_parents = self._times(self._map.parents, self._map.children, in_logs)
        return value + log_scales.sum(), scales * gradient + in_parents

    def _log_scales(self, y: Array) -> tuple[Array, Array]:
        """And their slopes in A h."""
        logs = self._times(self._map.children, self._map.parents, y - self._map.typical)
        if not np.ndim(self._map.shares):
            return logs, 1.0
        prior = self._map.shares * np.exp(-2 * logs)
        precision = 1 - self._map.shares + prior
        return -0.5 * np.log(precision), prior / precision

    def _times(self, rows: Array, columns: Array, vector: Array) -> Array:
        def add(i: Array, total: Array) -> Array:
            term = at(self._map.exponents, i) * at(vector, at(columns, i))
            return add_to(total, at(rows, i), term)

        return repeat(self._map.used, add, np.zeros(len(vector)))


def fit_rescaling(
    draws: Floats, gradients: Floats, widths: Floats, families: Sequence[Family] = ()
) -> Rescaling | None:
    """From rows of draws; or None, if they are too few or no coordinate is a scale."""
    count, size = draws.shape
    if count < REPARAMETERISATION.draws_per_exponent * size:
        return None
    with np.errstate(all="ignore"):
        both = np.hstack([gradients, draws * gradients + 1])
        # A funnel's gradients have heavy tails, and a few draws would decide everything.
        units = np.sort(abs(both), axis=0)[count // 2]
        both /= units
        both /= np.sqrt(1 + (both**2).mean(axis=1, keepdims=True))
        products = both.T @ both + REPARAMETERISATION.ridge * count * np.eye(2 * size)
    if not np.isfinite(products).all():
        return None

    def regression(on: Any, of: Any) -> tuple[Floats, Floats, Floats]:
        """The coefficients, their standard errors, and the variances that are left."""
        inverse = np.linalg.inv(products[np.ix_(on, on)])
        coefficients = inverse @ (cross := products[np.ix_(on, of)])
        left = (products[of, of] - (cross * coefficients).sum(axis=0)) / (count - len(on))
        return coefficients, np.sqrt(np.outer(inverse.diagonal(), left)), left

    # A scale's gradient follows these terms better than it does the other gradients.
    axes, is_parent, is_free = np.arange(size), np.zeros(size, bool), np.ones(size, bool)
    pairs = []
    for parent, its, power, local in families:
        is_parent[[parent, *local[1]]], is_free[its] = True, False
        pairs += [(its, np.full(len(its), parent), np.full(len(its), power)), local]
    coefficients, errors, left = regression(size + axes, axes)
    own = (coefficients.diagonal() / errors.diagonal()) ** 2
    left *= 1 + own / (count - size)  # as if without its own term
    while len(rest := axes[~is_parent]):
        linear = 1 / np.linalg.inv(products[np.ix_(rest, rest)]).diagonal() / (count - len(rest))
        if not (
            is_new := is_free[rest] & (left[rest] < REPARAMETERISATION.explained * linear)
        ).any():
            break
        is_parent[rest[is_new]] = True
    if is_parent.all() or not is_parent.any() or (is_parent & ~is_free).any():
        return None
    children, parents = axes[~is_parent], axes[is_parent]
    coefficients, errors, _ = regression(size + children, parents)
    for parent, is_clear in zip(parents, (abs(coefficients) > 3 * errors).T, strict=True):
        its = children[is_clear & is_free[children]]
        if parent not in [family.parent for family in families]:
            fit = regression(size + its, [parent])[0][:, 0]
            pairs.append((its, np.full(len(its), parent), -fit * units[parent] / units[size + its]))
    terms = [np.concatenate(x) for x in zip(*pairs, strict=True)]
    typical = np.sort(draws, axis=0)[count // 2]
    entries = *map(padded, terms), len(terms[0])
    return Rescaling._make([typical, widths, *entries, 0, Locations()])
