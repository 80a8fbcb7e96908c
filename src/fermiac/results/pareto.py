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


def tail_length(size: int) -> int:
    """How many of ``size`` values count as a tail."""
    return math.ceil(min(size / 5, 3 * math.sqrt(size)))


def fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """The shape k and the scale for positive values over a threshold, sorted on the last axis."""
    size = excess.shape[-1]
    quartile = excess[..., int(size / 4 + 0.5) - 1, None]
    excess = excess / quartile
    points = 30 + math.isqrt(size)
    # The grid is on theta = k / scale, given which the likeliest k has a closed form.
    grid = (np.sqrt(points / (np.arange(points) + 0.5)) - 1) / 3 - 1 / excess[..., -1:]
    terms = grid[..., None] * excess[..., None, :]
    shapes = np.log1p(terms, out=terms).mean(axis=-1)
    with np.errstate(invalid="ignore"):
        rates = np.where(shapes == 0, 1 / excess.mean(axis=-1, keepdims=True), grid / shapes)
    likelihood = size * (np.log(rates) - shapes)
    weights = np.exp(likelihood - likelihood.max(axis=-1, keepdims=True))
    theta = (grid * weights).sum(axis=-1) / weights.sum(axis=-1)
    shape = np.log1p(theta[..., None] * excess).mean(axis=-1)
    shrunk = (size * shape + _PRIOR_WEIGHT * _PRIOR_SHAPE) / (size + _PRIOR_WEIGHT)
    return shrunk, quartile[..., 0] * shape / theta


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
        shape = float(fit_pareto(excess)[0])
    return math.inf if math.isnan(shape) else shape


def tails_k(ordered: Floats) -> Floats:
    """The larger Pareto k of the two tails of each sorted row; nan where neither can be fitted."""
    length = tail_length(ordered.shape[1])
    if length < _SHORTEST_TAIL:
        return np.full(len(ordered), np.nan)
    tails = np.stack((ordered[:, -length - 1 :], -ordered[:, length::-1]))
    excess = tails[..., 1:] - tails[..., :1]
    shapes = np.full(excess.shape[:2], np.nan)
    # Draws tied with the threshold are not beyond it, and a handful of levels is not a tail.
    beyond = (excess > 0).sum(axis=-1)
    beyond[(np.diff(tails) > 0).sum(axis=-1) < _SHORTEST_TAIL] = 0
    for count in set(beyond[beyond > 0].tolist()):
        shapes[beyond == count] = fit_pareto(excess[beyond == count, -count:])[0]
    return np.asarray(np.fmax(*shapes))
