"""Judges from a window of warm-up whether the chains have arrived."""

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chunk, Window
from fermiac.mcmc.settings.kernels import KERNELS


def have_mixed(window: Chunk, spared: float = 0.0) -> bool:
    """Whether nothing drifts, and the chains agree in all but a `spared` share of coordinates."""
    if isinstance(window, Window) and len(window.healthy) < len(window.positions):
        return False
    values = np.concatenate([window.positions, window.log_densities[..., None]], axis=2)
    chains, draws, size = values.shape
    with np.errstate(all="ignore"):
        values = values - values.mean(axis=(0, 1))
        values /= abs(values).max(axis=(0, 1))
        total = values.var(axis=(0, 1))
        ratio = total / values.var(axis=1).mean(axis=0)
        drift = values[:, : draws // 2].mean(axis=(0, 1)) ** 2 / total
    # Among many coordinates, some look slow by chance.
    allowed = KERNELS.mixed + 0.03 * np.log(size)
    return not ((ratio > allowed).mean() > spared or (drift > 0.06 + 2 / (chains * draws)).any())


def steps_per_effective_draw(window: Chunk) -> float:
    """Of the slowest coordinate, from its mean squared jump, as if it were an autoregression."""
    with np.errstate(all="ignore"):
        positions = window.positions / window.positions.std(axis=(0, 1))
        jump = np.nan_to_num((np.diff(positions, axis=1) ** 2).mean(axis=(0, 1))).min()
    return float(window.reports["n_steps"].mean() * max(4 / max(jump, 1e-9) - 1, 1))


def is_stuck(window: Chunk) -> NDArray[np.bool_]:
    """For each chain, whether it is somewhere of negligible mass.

    A low density alone proves nothing, since a wide mode can be low and heavy. So a chain is
    credited for every coordinate along which it roams further than the highest chain does.
    """
    recent = window.log_densities[:, window.log_densities.shape[1] // 2 :]
    best = recent.mean(axis=1).argmax()
    margin = KERNELS.negligible + 3 * window.positions.shape[2] ** 0.5
    shortfall = recent[best].min() - recent.max(axis=1) - margin
    if (shortfall > 0).any():
        with np.errstate(all="ignore"):
            is_whole = (window.positions % 1 == 0).all(axis=(0, 1))  # an integer is a unit wide
            spread = np.log(np.ptp(window.positions, axis=1) + is_whole)
            shortfall -= np.fmax(spread - spread[best], 0).sum(axis=1)
    return np.asarray(shortfall > 0)
