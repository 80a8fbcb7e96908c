"""Adapts the metric (the mass matrix) to a window of draws.

With gradients, the fit minimises the Fisher divergence (Seyboldt, Carlson and Carpenter,
arXiv 2603.18845). It is exact for a normal target from any draws, even before they have mixed.
Without them, it is the draws' covariance (Haario, Saksman and Tamminen 2001).
"""

from __future__ import annotations

import numpy as np

from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.parameters import Floats

_RIDGE = 1e-10


def fit_variances(old: Metric, draws: Floats, gradients: Floats | None, walls: bool) -> Metric:
    """A diagonal metric of the draws' variances, which is Stan's default."""
    spread = _centred(draws)[1]
    return Metric.diagonal(np.where((spread > 0) & (spread < np.inf), spread, 0.1 * old.widths()))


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
    if not moved.all() or not 1 < len(scale) <= KERNELS.low_rank_up_to:
        return metric
    try:
        with np.errstate(all="ignore"):
            eigenvalues, directions = _spectrum(x / scale, None if g is None else g * scale, walls)
            size = abs(np.log(eigenvalues))
    except np.linalg.LinAlgError:
        return metric
    least = KERNELS.least_eigenvalue[len(scale) > KERNELS.dense_up_to]
    kept = np.argsort(-size)[: min((size > np.log(least)).sum(), len(metric.eigenvalues))]
    if not np.isfinite(size).all():
        return metric
    metric.directions[: len(kept)], metric.eigenvalues[: len(kept)] = (
        directions[kept],
        eigenvalues[kept],
    )
    return metric._replace(rank=len(kept))


def _centred(values: Floats) -> tuple[Floats, Floats]:
    """Rows whose products sum to the covariance within chains, and the standard deviations."""
    chains, draws, size = values.shape
    with np.errstate(all="ignore"):
        rows = (values - np.einsum("cdi->ci", values)[:, None] / draws).reshape(-1, size)
        rows /= np.sqrt(chains * max(draws - 1, 1))
        total = np.einsum("ri->i", abs(rows))  # squares of scales like 1e-200 would vanish
        shares = rows / total
        return rows, np.nan_to_num(total * np.sqrt(np.einsum("ri,ri->i", shares, shares)))


def _spectrum(x: Floats, g: Floats | None, walls: bool) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of √Σ, where Σ Cov(g) Σ = Cov(x), or is Cov(x) without g."""
    count, size = x.shape
    if g is None and (size > KERNELS.dense_up_to or count < 4 * size):
        return np.ones(0), np.zeros((0, size))
    basis = None
    if g is not None and (size > KERNELS.dense_up_to or count < 2 * size):
        # For a standard normal x + g is 0, so it shows what is amiss with no noise from the rest.
        basis = leading_directions(x + g, min(KERNELS.low_rank + 8, count // 3, size))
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


def leading_directions(rows: Floats, count: int) -> Floats:
    """Roughly the leading principal directions, as columns, by subspace iteration."""
    basis = rows[np.linspace(0, len(rows) - 1, count).astype(int)].T
    for _ in range(3):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    return np.asarray(basis)
