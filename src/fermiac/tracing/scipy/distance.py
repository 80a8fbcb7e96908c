"""`scipy.spatial.distance`, as the kernels of Gaussian processes use it."""

import math
from typing import Any

import numpy as np
from scipy.spatial import distance

from fermiac.tracing.numpy.creation import asarray
from fermiac.tracing.numpy.linalg import norm
from fermiac.tracing.numpy.rearranging import by_positions
from fermiac.tracing.numpy.ufuncs import choose
from fermiac.tracing.rules import implements
from fermiac.tracing.tracer import Array, UntraceableError

_ORDERS = {"euclidean": 2, "cityblock": 1, "chebyshev": math.inf}


def _lengths(differences: Array, metric: Any, p: float) -> Array:
    if metric == "sqeuclidean":
        return (differences * differences).sum(-1)
    if metric not in (*_ORDERS, "minkowski"):
        raise UntraceableError(f"distances can't be compiled with metric={metric!r}")
    return norm(differences, _ORDERS.get(metric, p), -1)


@implements(distance.cdist)
def _cdist(XA: Array, XB: Array, metric: Any = "euclidean", *, p: float = 2) -> Array:
    return _lengths(asarray(XA, float)[:, None, :] - XB, metric, p)


@implements(distance.pdist)
def _pdist(X: Array, metric: Any = "euclidean", *, p: float = 2) -> Array:
    points = asarray(X, float)
    first, second = np.triu_indices(len(points), 1)
    return _lengths(points[first] - points[second], metric, p)


@implements(distance.squareform)
def _squareform(X: Array, *, checks: bool = True) -> Array:
    result = by_positions(lambda positions: distance.squareform(positions, checks=False))(X)
    return result if result.ndim == 1 else choose(np.eye(len(result), dtype=bool), 0, result)
