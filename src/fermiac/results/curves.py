"""The user's function in the form in which a result keeps it for pictures."""

import math

import numpy as np

from fermiac.backends.plain import Point
from fermiac.model.function import Function
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.results.plottable import Curve

_MOST_COORDINATES = 2


def log_density_curve(target: Target) -> Curve | None:
    """On the natural scale, and -inf outside the parameters' sets."""
    space, function = target.space, target.function
    sizes = [math.prod(parameter.shape) for parameter in space.parameters.values()]
    is_plain = sum(sizes) == space.dimension and not space.discrete.any()
    if not (target.has_density and is_plain and _can_keep(function, space.dimension)):
        return None

    def at(rows: Floats) -> Floats:
        values = {
            name: rows[:, space.slices[name]].reshape(-1, *parameter.shape)
            for name, parameter in space.parameters.items()
        }
        inside = np.isfinite(np.hstack([space.unconstrain(*item) for item in values.items()]))
        allowed, logs = inside.all(axis=1), np.full(len(rows), -np.inf)
        if allowed.any():
            points = space.point({name: x[allowed] for name, x in values.items()})
            logs[allowed] = _probe(function, points)
        return np.where(np.isfinite(logs), logs, -np.inf)

    return Curve(at)


def integrand_curve(function: Function, shape: tuple[int, ...], limits: Floats) -> Curve | None:
    """`shape` is that of the function's argument."""
    if not _can_keep(function, len(limits)):
        return None
    return Curve(lambda rows: _probe(function, (rows.reshape(-1, *shape),)), limits)


def _can_keep(function: Function, coordinates: int) -> bool:
    """An executor may have been shut down by the time a picture is made."""
    return coordinates <= _MOST_COORDINATES and (function.compiled or not function.calling.executor)


def _probe(function: Function, points: Point) -> Floats:
    with function.probing(), np.errstate(all="ignore"):
        return np.asarray(function.batch(points))
