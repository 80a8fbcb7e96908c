"""Means, standard deviations and quantiles of draws, each with its Monte Carlo error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.results.autocorrelation import effective_size
from fermiac.results.blocks import FEWEST_DRAWS, classify, map_components, quantile, split
from fermiac.results.pareto import judge_tails
from fermiac.results.quantiles import Floats, beta_quantile

PROBABILITIES = (0.05, 0.5, 0.95)
_ONE_SIGMA = (0.1586553, 0.8413447)


@dataclass(frozen=True, eq=False)
class Moments:
    """Vectors with an entry per component.

    ``pareto_k`` is that of the heavier tail. Where ``heavy_tailed``, the variance seems not to
    exist, and neither the mean, the sd nor their errors can be trusted.
    """

    mean: Floats
    sd: Floats
    ess_mean: Floats
    mcse_mean: Floats
    mcse_sd: Floats
    pareto_k: Floats
    heavy_tailed: NDArray[np.bool_]


def moments(values: NDArray[Any]) -> Moments:
    """The moments of ``values`` (chain, draw, k)."""
    mean, sd, ess, mcse_mean, mcse_sd, pareto_k, heavy = map_components(_moments, values)
    return Moments(mean, sd, ess, mcse_mean, mcse_sd, pareto_k, heavy == 1)


def quantiles(values: NDArray[Any]) -> tuple[Floats, Floats]:
    """The quantiles at ``PROBABILITIES`` of ``values`` (chain, draw, k), and their errors."""
    points, errors = np.split(map_components(_quantiles, values), 2)
    return points, errors


def _rows(block: Floats) -> Floats:
    return block.reshape(len(block), block.shape[1] * block.shape[2])


def _moments(block: Floats) -> Floats:
    table = np.full((7, len(block)), np.nan)
    if not block.size:
        return table
    mean, sd, ess, mcse_mean, mcse_sd, pareto_k, heavy = table
    varies, constant = classify(block)
    size = block[0].size
    mean[:] = np.where(constant, block[:, 0, 0], block.mean(axis=(1, 2)))
    sd[constant] = 0
    if not varies.any():
        return table

    block = block[varies]
    block -= mean[varies, None, None]
    ordered = np.sort(_rows(block), axis=1)
    scale = np.maximum(-ordered[:, 0], ordered[:, -1])  # squares of 1e-200 would vanish
    block /= scale[:, None, None]
    squares = block * block
    variance = squares.mean(axis=(1, 2))
    sd[varies] = scale * np.sqrt(variance * size / (size - 1))
    if block.shape[2] >= FEWEST_DRAWS:
        squares -= variance[:, None, None]
        ess[varies], ess_squares = effective_size(split(block), split(squares))
        mcse_mean[:] = sd / np.sqrt(ess)
        variance_error = squares.std(axis=(1, 2)) / np.sqrt(ess_squares)
        mcse_sd[varies] = scale * variance_error / (2 * np.sqrt(variance))
    for index, row in zip(np.flatnonzero(varies), ordered, strict=True):
        pareto_k[index], heavy[index] = judge_tails(row, ess[index])
    return table


def _quantiles(block: Floats) -> Floats:
    table = np.full((2 * len(PROBABILITIES), len(block)), np.nan)
    if not block.size:
        return table
    points, errors = np.split(table, 2)
    ordered = np.sort(_rows(block), axis=1)
    found = np.stack([quantile(ordered, probability) for probability in PROBABILITIES])
    points[:] = found.clip(ordered[:, 0], ordered[:, -1])  # NaN sorts last, and spoils them all
    varies, _ = classify(block)
    if block.shape[2] < FEWEST_DRAWS or not varies.any():
        return table

    halves, size = split(block), ordered.shape[1]
    ess = effective_size(*(halves <= point[:, None, None] for point in found))
    p, levels = np.array(PROBABILITIES)[:, None], np.array(_ONE_SIGMA)[:, None, None]
    ess = np.stack([ess, ess])
    low, high = size * beta_quantile(levels, ess * p + 1, ess * (1 - p) + 1)
    below = np.maximum(np.floor(low).astype(int) - 1, 0)
    above = np.minimum(np.ceil(high).astype(int), size) - 1
    rows = np.arange(len(block))
    errors[:] = np.where(varies, (ordered[rows, above] - ordered[rows, below]) / 2, np.nan)
    return table
