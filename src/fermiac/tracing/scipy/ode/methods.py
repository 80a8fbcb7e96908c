"""One step of an explicit method, and one of a stiff method. Both are of order 5."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fermiac.graph import control
from fermiac.graph.linalg.general import inverse
from fermiac.graph.nodes import const
from fermiac.graph.program import cost
from fermiac.tracing.control import get_row, repeat, set_row
from fermiac.tracing.scipy.ode.system import Parameters, System, subroutine, vjp
from fermiac.tracing.tracer import Array, Tracer, node_of

# Dormand and Prince (1980). The last row gives the result, at which the next step's first slope is.
_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
_WEIGHTS = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)


def _lower_triangle(*rows: Sequence[float]) -> Array:
    return np.array([[*row, *[0.0] * (len(rows) + 1 - len(row))] for row in ((), *rows)])


# Di Marzo's Rodas5 (1993), a Rosenbrock method in the form of Hairer and Wanner's (IV.7.25).
_GAMMA = 0.19
_SIXTH = (
    -14.09640773051259, 6.925207756232704, -41.47510893210728, 2.343771018586405, 24.13215229196062
)  # fmt: skip
_A = _lower_triangle(
    (2.0,),
    (3.040894194418781, 1.041747909077569),
    (2.576417536461461, 1.622083060776640, -0.9089668560264532),
    (2.760842080225597, 1.446624659844071, -0.3036980084553738, 0.2877498600325443),
    _SIXTH,
    (*_SIXTH, 1.0),
    (*_SIXTH, 1.0, 1.0),
)
_C = _lower_triangle(
    (-10.31323885133993,),
    (-21.04823117650003, -7.234992135176716),
    (32.22751541853323, -4.943732386540191, 19.44922031041879),
    (-20.69865579590063, -8.816374604402768, 1.260436877740897, -0.7495647613787146),
    (-46.22004352711257, -17.49534862857472, -289.6389582892057, 93.60855400400906,
     318.3822534212147),
    (34.20013733472935, -14.15535402717690, 57.82335640988400, 25.83362985412365,
     1.408950972071624, -6.551835421242162),
    (42.57076742291101, -13.80770672017997, 93.98938432427124, 18.77919633714503,
     -31.58359187223370, -6.685968952921985, -5.810979938412932),
)  # fmt: skip
_RESULT = np.array([*_SIXTH, 1.0, 1.0, 1.0])
_DRIFTS = np.linalg.solve(np.eye(8) / _GAMMA - _C, np.ones(8))
_STIFF_NODES = (_A @ _DRIFTS).round(13)

_STIFF = 2.5**2  # of (hλ)², for the greatest eigenvalue; the explicit method is stable up to 3.3²
_MILD = 1.5**2


class Step(NamedTuple):
    y: Array
    slope: Array
    error: Array
    wants_other: Array
    """Whether the other method would be the better one for a step of this length."""


def explicit_cost(system: System) -> float:
    """The rough arithmetic in one step."""
    return 6 * cost(system.equations) + 40 * system.size + 60


def stiff_cost(system: System) -> float:
    n = system.size
    return (10 + 2 * n) * cost(system.equations) + n**3 + 8 * n**2 + 200 * n + 60


def _sum(weights: Sequence[float], slopes: Sequence[Array]) -> Array:
    terms = (weight * slope for weight, slope in zip(weights, slopes, strict=True) if weight)
    return functools.reduce(operator.add, terms)


def _between(t: Array, end: Array, share: Array) -> Array:
    """Exact at both ends, beyond which the equations may not hold."""
    return (1 - share) * t + share * end


def dormand_prince(
    system: System, t: Array, end: Array, y: Array, slope: Array, parameters: Parameters
) -> Step:
    h, points, slopes = end - t, [y], [slope]
    for share, weights in zip(_NODES, _WEIGHTS, strict=True):
        points.append(y + h * _sum(weights, slopes))
        slopes.append(system.slope(end if share == 1 else t + share * h, points[-1], parameters))
    # The last two stages are at one time, so they measure λ (Hairer and Wanner, IV.2).
    rise, run = h * (slopes[-1] - slopes[-2]), points[-1] - points[-2]
    is_stiff = (rise * rise).sum() > _STIFF * (run * run).sum()
    return Step(points[-1], slopes[-1], h * _sum(_ERROR, slopes), is_stiff)


def jacobian(system: System, t: Array, y: Array, parameters: Parameters) -> Array:
    """A row for each equation: its derivatives in y, and then in t."""
    pull = vjp(lambda y, t: system.slope(t, y, parameters), (y, t), (True, True))[1]
    [rows] = control.map_rows(
        lambda unit: [node_of(np.append(*pull(unit)))], const(np.eye(system.size))
    )
    return np.where(np.isfinite(Tracer(rows)), Tracer(rows), 0.0)


def rodas_stages(
    system: System, t: Array, end: Array, y: Array, derivatives: Array, parameters: Parameters
) -> tuple[Array, Array]:
    """The result and its error, given the `jacobian`."""
    h, n = end - t, system.size
    rate, drift = 1 / h, h * derivatives[:, n]
    solver = Tracer(inverse(node_of(np.eye(n) * (rate / _GAMMA) - derivatives[:, :n])))

    def stage(i: Array, changes: Array) -> Array:
        a, c, share, d = get_row((_A, _C, _STIFF_NODES, _DRIFTS), i)
        point = y + (a[:, None] * changes).sum(0)
        slope = system.slope(_between(t, end, share), point, parameters)
        forcing = slope + rate * (c[:, None] * changes).sum(0) + d * drift
        set_row(changes, i, (solver * forcing).sum(1))
        return changes

    changes = repeat(len(_A), stage, np.zeros((len(_A), n)))
    return y + (_RESULT[:, None] * changes).sum(0), changes[-1]


@subroutine
def rodas(system: System, t: Array, end: Array, y: Array, parameters: Parameters) -> Step:
    derivatives = jacobian(system, t, y, parameters)
    after, error = rodas_stages(system, t, end, y, derivatives, parameters)
    # This bounds the sum of the squared eigenvalues, whatever the units of y.
    square = derivatives[:, :-1]
    is_mild = (end - t) ** 2 * abs(square * square.T).sum() < _MILD
    return Step(after, system.slope(end, after, parameters), error, is_mild)
