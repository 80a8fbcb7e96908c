"""Maximises a function that may have walls and jumps, from a cloud of points, with no gradient.

Every move is along differences between points of the cloud, so a search that starts in a plane,
such as the simplex, stays in it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.model.pointwise import Floats

_POPULATION = 48
_GENERATIONS = 30
_MOST_STEPS = 300
_RISE = 1e-6  # too small to be worth another step
_NUDGE = 1e-6  # of the cloud's spread, for central differences
_LENGTHS = 2.0 ** np.arange(-20, 8, 0.5)[:, None]

Function = Callable[[NDArray[Any]], Floats]
Feasible = Callable[[Floats], NDArray[Any]]


class Optimum(NamedTuple):
    point: Any
    log_ratio: float


def evolve(function: Function, feasible: Feasible, x: NDArray[Any]) -> Optimum:
    """Differential evolution, which finds the right hill but is slow to reach its top."""
    rng, values = np.random.default_rng(0), function(x)
    for _ in range(_GENERATIONS):
        best = np.argsort(-values, kind="stable")[:_POPULATION]
        x, values = x[best], values[best]
        if not (values[0] - values[-1] > _RISE and values[0] < np.inf):
            break
        a, b, c = rng.integers(len(x), size=(3, 3 * len(x)))
        factors = 2 ** rng.uniform(-2.5, 1, (len(a), *(1,) * (x.ndim - 1)))
        tried = feasible((x[0] + x[c // 2]) / 2 + factors * (x[a] - x[b]))
        x, values = np.concatenate([x, tried]), np.append(values, function(tried))
    return Optimum(x[values.argmax()], float(values.max()))


def polish(function: Function, feasible: Feasible, summit: Optimum, cloud: Floats) -> Optimum:
    """Steepest ascent along the cloud's axes, also trying the direction of the last two steps."""
    shape, flat = cloud.shape[1:], cloud.reshape(len(cloud), -1)
    offsets = flat - flat[0]
    # Of unit length, so that a heavy tail doesn't set the axes.
    lengths = np.linalg.norm(offsets[1:], axis=1, keepdims=True)
    _, spreads, axes = np.linalg.svd(offsets[1:] / (lengths + 1e-300), full_matrices=False)
    axes = (axes * (spreads / spreads[0] * np.median(lengths))[:, None])[
        spreads > 1e-12 * spreads[0]
    ]
    path, height = [np.ravel(summit.point)] * 2, summit.log_ratio
    for _ in range(_MOST_STEPS):
        around = feasible((path[-1] + _NUDGE * np.vstack([axes, -axes])).reshape(-1, *shape))
        changes = function(around) - height
        up, down = np.where(np.isfinite(changes), changes, 0).reshape(2, -1)
        if not (size := np.linalg.norm(up - down)) > 0:
            break
        before = height
        for last_two in (False, True):
            direction = path[-1] - path[-3] if last_two else (up - down) / size @ axes
            tried = feasible((path[-1] + _LENGTHS * direction).reshape(-1, *shape))
            values = function(tried)
            best = tried[values.argmax()].ravel() if values.max() > height else path[-1]
            path, height = [*path[-3 : -1 if last_two else None], best], max(height, values.max())
        if not height - before > _RISE:
            break
    return Optimum(path[-1].reshape(shape)[()], float(height))
