"""Finds what each scale spreads the other coordinates about, whatever the shape of their prior.

As a scale h changes, only the terms that hold it change the gradient. If those are a function of
w = W x, such as x - μ, the changes span the rows of W. And if they are a scale family about b, the
change in h's own slope is a multiple of (w - b) · Δg plus a constant, which a regression solves.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.reparameterisation.cholesky import Indices
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.tracing.tracer import Array

_ROUNDING = 1e-7  # of a change in the gradient
_VAST = 12.0  # in a scale's logarithm


class Locations(NamedTuple):
    """The offsets are `matrix @ x - origin`. By default they are x itself. It can be traced."""

    matrix: Any = 0
    inverse: Any = 0
    origin: Any = 0

    @property
    def is_used(self) -> bool:
        return np.ndim(self.matrix) > 0

    def offsets(self, position: Array) -> Array:
        return position @ self.matrix.T - self.origin if self.is_used else position

    def position(self, offsets: Array) -> Array:
        return self.inverse @ (offsets + self.origin) if self.is_used else offsets

    def slopes(self, gradient: Array) -> Array:
        """In the offsets."""
        return gradient @ self.inverse if self.is_used else gradient


class Family(NamedTuple):
    """Offsets whose prior has the scale exp(power × parent)."""

    parent: int
    children: Indices
    power: float
    local: tuple[Indices, Indices, Floats]
    """Children, further parents and powers, where each has a scale of its own too."""


def find_families(target: Target, draws: Floats, scales: Indices) -> tuple[Locations, list[Family]]:
    """Of these coordinates, from draws as rows."""
    size, families = draws.shape[1], []
    matrix, origin, is_taken = np.eye(size), np.zeros(size), np.zeros(size, bool)
    points, widths = draws[:: max(len(draws) // (2 * size + 16), 1)], draws.std(axis=0)

    def change(scale: int) -> Floats:
        ends = draws[:, scale].mean() + widths[scale] * np.array([1, -1])
        moved = [np.where(np.arange(size) == scale, end, points) for end in ends]
        with np.errstate(all="ignore"):
            return np.asarray(np.subtract(*map(target.gradients, moved)))

    every = {scale: change(scale) for scale in scales.tolist()}
    # The noise's scale may hold every coordinate, and so takes only what the others leave.
    for scale in sorted(every, key=lambda scale: every[scale].any(axis=0).sum()):
        is_finite = np.isfinite(every[scale]).all(axis=1)
        at, changes = points[is_finite], every[scale][is_finite]
        if len(at) < size + 8:
            continue
        own = changes[:, scale].copy()
        # Scales that multiply this one, for all its children and for single ones, aren't offsets.
        changes[:, [scale, *_multiples(own[:, None], changes)[1]]] = 0
        local = _multiples(at * changes, -changes)
        changes[:, local[1]] = 0
        if len(children := _independent(changes, is_taken)) < 2:
            continue
        rows = np.linalg.lstsq(slopes := changes[:, children], changes)[0]
        fit = _origin_and_power(at @ rows.T, slopes, own)
        if fit and not is_taken[[scale, *children]].any():
            matrix[children], origin[children] = rows, fit[0]
            is_taken[[scale, *children, *local[1]]] = True
            families.append(Family(scale, children, fit[1], local))
    if not families or np.linalg.cond(matrix * widths / widths[:, None]) > 1 / _ROUNDING:
        return Locations(), []
    if np.allclose(draws @ matrix.T - origin, draws, 0, _ROUNDING * widths.min()):
        return Locations(), families
    return Locations(matrix, np.linalg.inv(matrix), origin), families


def prior_shares(
    target: Target, draws: Floats, slopes: Floats, locations: Locations, families: list[Family]
) -> Floats:
    """Of each offset's precision. What is left of its slope under a vast scale is the data's."""
    shares, size = np.ones(draws.shape[1]), draws.shape[1]
    for parent, children, power, _ in families:
        step = (np.arange(size) == parent) * _VAST / power
        with np.errstate(all="ignore"):
            data = locations.slopes(target.gradients(draws + step))
            # A funnel's gradients have heavy tails, and a few draws would decide everything.
            weights = slopes / (slopes**2 + np.sort(slopes**2, axis=0)[len(slopes) // 2])
            found = 1 - np.nansum(weights * data, axis=0) / np.nansum(weights * slopes, axis=0)
        shares[children] = np.fmin(found, 1).clip(min=REPARAMETERISATION.least_share)[children]
    return shares


def _independent(changes: Floats, is_taken: Any) -> Indices:
    """Columns that span the rest, smallest first, since a location's is its children's sum."""
    norms, left, chosen = np.linalg.norm(changes, axis=0), changes, []
    for column in np.lexsort([norms, is_taken]):
        length = np.linalg.norm(left[:, column])
        if length > _ROUNDING * max(norms[column], _ROUNDING * norms.max()):
            unit = left[:, column] / length
            left = left - np.outer(unit, unit @ left)
            chosen.append(column)
    return np.array(chosen)


def _multiples(a: Floats, b: Floats) -> tuple[Indices, Indices, Floats]:
    """The columns i and j such that b's is a multiple of a's, and the multiples."""
    unit = abs(b).max(axis=1, keepdims=True) + 1e-300  # lest one row decide
    a, b = a / unit, b / unit
    products, squares = a.T @ b, (a * a).sum(axis=0)
    least = (1 - _ROUNDING) * np.outer(squares, (b * b).sum(axis=0))
    i, j = np.nonzero(products**2 > least)
    return i, j, products[i, j] / squares[i]


def _origin_and_power(offsets: Floats, slopes: Floats, own: Floats) -> tuple[Floats, float] | None:
    """Or None, if these changes are not those of a scale family."""
    centre = offsets.mean(axis=0)
    terms = np.column_stack([((offsets - centre) * slopes).sum(axis=1), slopes, np.ones(len(own))])
    units = np.linalg.norm(terms, axis=0)
    fit = np.linalg.lstsq(terms / units, own)[0] / units
    # A location's changes need no first term, and would pass for those of a scale with no power.
    rest = (terms / units)[:, 1:]
    without = own - rest @ np.linalg.lstsq(rest, own)[0]
    left = (own - terms @ fit).std() + _ROUNDING * own.std()
    if not left < REPARAMETERISATION.scale_family * without.std():
        return None
    return centre - fit[1:-1] / fit[0], -fit[0]
