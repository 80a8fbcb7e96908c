"""How heavy a tail is: the shape k of a generalised Pareto law fitted to the largest values.

Moments below order 1/k exist, so a variance needs k < 0.5 and a mean k < 1. The fit is that of
Zhang and Stephens (2009), with the tail length and weak prior of Pareto smoothed importance
sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from fermiac.results.quantiles import Floats

_SHORTEST_TAIL = 5
_PRIOR_SHAPE, _PRIOR_WEIGHT = 0.5, 10
_FEWEST_KEPT = 1000
_SAFE_SHAPE = 0.35  # a lognormal(0, 1) looks no heavier than this at any sample size
_NOISE = 2.6  # two standard errors of such a k, times the root of the tail's length
_EXTREMES, _GROWTH = 12, 1.25  # at k = 0.5, the largest is about 4 times the twelfth largest
_WIDE_GAP = 0.1  # of the range of a cluster beyond it


def tail_length(size: int) -> int:
    """How many of ``size`` values count as a tail."""
    return math.ceil(min(size / 5, 3 * math.sqrt(size)))


def fit_pareto(excess: Floats) -> tuple[float, float]:
    """The shape k and the scale for sorted positive amounts by which a threshold is exceeded."""
    size = excess.size
    quartile = excess[int(size / 4 + 0.5) - 1]
    excess = excess / quartile
    points = 30 + math.isqrt(size)
    # The grid is on theta = k / scale, given which the likeliest k has a closed form.
    grid = (np.sqrt(points / (np.arange(points) + 0.5)) - 1) / 3 - 1 / excess[-1]
    grid = grid[grid != 0]
    terms = np.multiply.outer(grid, excess)
    shapes = np.log1p(terms, out=terms).mean(axis=1)
    likelihood = size * (np.log(grid / shapes) - shapes)
    weights = np.exp(likelihood - likelihood.max())
    theta = (grid * weights).sum() / weights.sum()
    shape = np.log1p(theta * excess).mean()
    shrunk = (size * shape + _PRIOR_WEIGHT * _PRIOR_SHAPE) / (size + _PRIOR_WEIGHT)
    return float(shrunk), float(quartile * shape / theta)


def weights_k(log_weights: ArrayLike) -> float:
    """Pareto k of importance weights.

    It is inf when too few weights carry the mass to fit a tail, and -inf when the largest
    weights are equal, as bounded weights can be.
    """
    logs = np.asarray(log_weights, dtype=np.float64).ravel()
    length = tail_length(logs.size)
    if length < _SHORTEST_TAIL or not np.isfinite(logs.max()):
        return math.inf
    top = np.sort(np.partition(logs, -length - 1)[-length - 1 :])
    top -= top[-1]
    if top[-_SHORTEST_TAIL] > -1e-9:
        return -math.inf
    threshold = max(top[0], math.log(np.finfo(np.float64).tiny))
    excess = np.exp(top[top > threshold]) - math.exp(threshold)
    excess = excess[excess > 0]
    if excess.size < _SHORTEST_TAIL:
        return math.inf
    with np.errstate(all="ignore"):
        shape = fit_pareto(excess)[0]
    return math.inf if math.isnan(shape) else shape


def judge_tails(ordered: Floats, ess: float) -> tuple[float, bool]:
    """The larger k of the two tails of sorted, centred draws, and whether it rules out a variance.

    k is nan where neither tail can be fitted.
    """
    # Correlated draws say less about a tail: keep about as many as their effective sample size.
    step = max(1, int(ordered.size / np.fmax(ess, _FEWEST_KEPT)))
    length = tail_length(ordered.size // step)
    if length < _SHORTEST_TAIL:
        return math.nan, False
    largest, heavy = math.nan, False
    for outermost_first in (ordered[::-step][: length + 1], -ordered[::step][: length + 1]):
        tail = outermost_first[::-1]
        # A small distant mode or a bound also gives a large k, but there the extremes bunch up.
        keeps_growing = tail[-1] > _GROWTH * tail[-min(_EXTREMES, length)]
        for part in _clusters(tail):
            if np.count_nonzero(np.diff(part)) < _SHORTEST_TAIL:  # a few levels are not a tail
                continue
            shape, _ = fit_pareto(part[part > part[0]] - part[0])
            largest = float(np.fmax(largest, shape))
            heavy |= bool(keeps_growing and shape > _SAFE_SHAPE + _NOISE / math.sqrt(part.size - 1))
    return largest, heavy


def _clusters(tail: Floats) -> list[Floats]:
    """A rising tail, cut at a gap that is wide beside the values on both sides of it."""
    gaps = np.diff(tail)[:-_SHORTEST_TAIL]
    below, beyond = tail[: gaps.size] - tail[0], tail[-1] - tail[1 : gaps.size + 1]
    cuts = np.flatnonzero((gaps > below) & (gaps > _WIDE_GAP * beyond))
    return np.split(tail, cuts[:1] + 1)
