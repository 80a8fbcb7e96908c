"""Judges from a window of warm-up whether the chains have arrived."""

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chunk

_MIXED = 1.35  # total over within-chain variance
_NEGLIGIBLE = 25.0  # log mass


def have_mixed(window: Chunk) -> bool:
    """Whether the chains cover the same ground, and the log density has stopped drifting."""
    values = np.concatenate([window.positions, window.log_densities[..., None]], axis=2)
    chains, draws, size = values.shape
    with np.errstate(all="ignore"):
        values = values - values.mean(axis=(0, 1))
        values /= abs(values).max(axis=(0, 1))
        total = values.var(axis=(0, 1))
        ratio = total / values.var(axis=1).mean(axis=0)
        drift = values[:, : draws // 2].mean(axis=(0, 1)) ** 2 / total
    # Among many coordinates, some look slow by chance.
    allowed = _MIXED + 0.03 * np.log(size)
    return not ((ratio > allowed) | (drift > 0.06 + 2 / (chains * draws))).any()


def stuck_chains(window: Chunk) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The chains that are somewhere of negligible mass, and the others.

    A low density alone proves nothing, since a wide mode can be low and heavy. So a chain is
    credited for every coordinate along which it roams further than the highest chain does.
    """
    recent = window.log_densities[:, window.log_densities.shape[1] // 2 :]
    best = recent.mean(axis=1).argmax()
    shortfall = (
        recent[best].min() - recent.max(axis=1) - _NEGLIGIBLE - 3 * window.positions.shape[2] ** 0.5
    )
    if (shortfall > 0).any():
        with np.errstate(all="ignore"):
            is_whole = (window.positions % 1 == 0).all(axis=(0, 1))  # an integer is a unit wide
            spread = np.log(np.ptp(window.positions, axis=1) + is_whole)
            shortfall -= np.fmax(spread - spread[best], 0).sum(axis=1)
    return np.flatnonzero(shortfall > 0), np.flatnonzero(~(shortfall > 0))
