"""The linear map A under which the target looks most like a standard normal, and how it is fitted.

A = diag(scale) (I + Σ (stretch_k - 1) u_k u_kᵀ): a scale for each coordinate, and a stretch along
each of a few orthonormal directions u. Only directions that need it are kept, so one form is dense
for correlated parameters, diagonal for independent ones, and of low rank in high dimension.

With gradients, the fit minimises the Fisher divergence (Seyboldt, Carlson and Carpenter,
arXiv 2603.18845). It is exact for a normal target from any draws, even before they have mixed.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.tracing.control import get_row, repeat
from fermiac.tracing.subroutine import Subroutine
from fermiac.tracing.tracer import Array

_DENSE_UP_TO = 128
_LOW_RANK_UP_TO = 20_000
_LOW_RANK = 24
_LEAST_STRETCH = 1.2  # a direction nearer to 1 than this gains less than it costs
_LEAST_LOW_RANK_STRETCH = 1.4
_GROUP = 4  # directions that share one pass over a vector
_RIDGE = 1e-10


class Metric(NamedTuple):
    scale: Any
    directions: Any
    stretch: Any
    rank: Any
    """How many of the directions are in use."""

    @staticmethod
    def diagonal(scale: Floats) -> Metric:
        size = len(scale)
        room = size if size <= _DENSE_UP_TO else _LOW_RANK if size <= _LOW_RANK_UP_TO else 1
        room += (_first_group(size) - room) % min(size, _GROUP)
        return Metric(scale, np.zeros((room, size)), np.ones(room), 0)

    def times(self, z: Array) -> Array:
        """Traced: A z, a step from a standard one."""
        return self.scale * self._stretched(z)

    def transposed_times(self, gradient: Array) -> Array:
        """Traced: Aᵀ g, the gradient in standard coordinates."""
        return self._stretched(self.scale * gradient)

    def _stretched(self, x: Array) -> Array:
        if len(x) == 1:
            return x
        stretching = _stretching(len(x), len(self.stretch))
        return stretching.inlined(x, self.directions, self.stretch, self.rank)

    def widths(self) -> Floats:
        """The standard deviation that it expects of each coordinate."""
        return np.asarray(self.scale * np.sqrt(1 + (self.stretch**2 - 1) @ self.directions**2))


def _first_group(size: int) -> int:
    """The directions that are applied even if unused. Long vectors seldom need many."""
    return min(size, _GROUP if size <= _DENSE_UP_TO else 2)


@functools.lru_cache(16)
def _stretching(size: int, room: int) -> Subroutine:
    """Traced once, since a sampler applies its metric in many places."""
    first = _first_group(size)

    def stretched(x: Array, directions: Array, stretch: Array, rank: Array) -> Array:
        def added(start: Array, count: int, x: Array, total: Array) -> Array:
            for k in range(count):
                u, factor = get_row((directions, stretch), start + k)
                total = total + (factor - 1) * (u @ x) * u
            return total

        def further(i: Array, total: Array) -> Array:
            return added(first + i * _GROUP, _GROUP, total, total)

        # The directions are orthogonal, so a group's shares of x are the same at any stage. The
        # first stays out of the loop, and so shares its passes with the caller's.
        rest = x if room == first else repeat((rank - first + _GROUP - 1) // _GROUP, further, x)
        return added(0, first, x, rest)

    return Subroutine.of(stretched, np.zeros(size), np.zeros((room, size)), np.zeros(room), 0)


def fit_metric(old: Metric, draws: Floats, gradients: Floats | None, walls: bool) -> Metric:
    """From arrays of shape (chain, draw, dimension). What they don't tell stays as in `old`.

    A wall narrows the target without showing in its gradient, so with `walls` the metric may not
    be much wider than the draws.
    """
    x, spread = _centred(draws)
    moved = (spread > 0) & (spread < np.inf)
    g = None
    with np.errstate(all="ignore"):
        scale = np.where(moved, spread, 0.1 * old.widths())
        if gradients is not None:
            g, slope = _centred(np.nan_to_num(gradients, posinf=0, neginf=0))
            slope = np.hypot(slope, (0.5 if walls else 1e-4) / scale)
            scale = np.where(moved & np.isfinite(slope), np.sqrt(scale) / np.sqrt(slope), scale)
    metric = Metric.diagonal(scale)
    if not moved.all() or not 1 < len(scale) <= _LOW_RANK_UP_TO:
        return metric
    try:
        with np.errstate(all="ignore"):
            stretch, directions = _spectrum(x / scale, None if g is None else g * scale, walls)
            size = abs(np.log(stretch))
    except np.linalg.LinAlgError:
        return metric
    least = _LEAST_STRETCH if len(scale) <= _DENSE_UP_TO else _LEAST_LOW_RANK_STRETCH
    kept = np.argsort(-size)[: min((size > np.log(least)).sum(), len(metric.stretch))]
    if not np.isfinite(size).all():
        return metric
    metric.directions[: len(kept)], metric.stretch[: len(kept)] = directions[kept], stretch[kept]
    return metric._replace(rank=len(kept))


def _centred(values: Floats) -> tuple[Floats, Floats]:
    """Rows whose products sum to the covariance within chains, and the standard deviations."""
    chains, draws, size = values.shape
    rows = (values - values.mean(axis=1, keepdims=True)).reshape(-1, size)
    rows /= np.sqrt(chains * max(draws - 1, 1))
    largest = abs(rows).max(axis=0)  # squares of scales like 1e-200 would vanish
    with np.errstate(all="ignore"):
        return rows, np.nan_to_num(largest * np.linalg.norm(rows / largest, axis=0))


def _spectrum(x: Floats, g: Floats | None, walls: bool) -> tuple[Floats, Floats]:
    """The stretches and directions of Σ, where Σ Cov(g) Σ = Cov(x), or Σ = Cov(x) without g."""
    count, size = x.shape
    if g is None and (size > _DENSE_UP_TO or count < 4 * size):
        return np.ones(0), np.zeros((0, size))
    basis = None
    if g is not None and (size > _DENSE_UP_TO or count < 2 * size):
        # For a standard normal x + g is 0, so it shows what is amiss with no noise from the rest.
        basis = _leading(x + g, min(_LOW_RANK + 8, count // 3, size))
        x, g = x @ basis, g @ basis
    ridge = np.eye(x.shape[1])
    covariance = x.T @ x
    covariance += _RIDGE * 1e-3 * np.trace(covariance) * ridge
    if g is not None:
        lower = np.linalg.cholesky(covariance)
        # With Cov(x) = L Lᵀ, the solution is L (Lᵀ Cov(g) L)^(-1/2) Lᵀ.
        values, vectors = np.linalg.eigh((g @ lower).T @ (g @ lower))
        factor = (
            lower
            @ vectors
            * (abs(values) + (0.25 if walls else _RIDGE * 1e-6 * values[-1])) ** -0.25
        )
        covariance = factor @ factor.T
    values, vectors = np.linalg.eigh(covariance)
    return np.sqrt(abs(values)), (vectors if basis is None else basis @ vectors).T


def _leading(rows: Floats, count: int) -> Floats:
    """Roughly the leading principal directions, as columns, by subspace iteration."""
    basis = rows[np.linspace(0, len(rows) - 1, count).astype(int)].T
    for _ in range(3):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    return np.asarray(basis)
