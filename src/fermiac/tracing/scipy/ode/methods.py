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


# Steinebach's Rodas5P (2023), a Rosenbrock method in the form of Hairer and Wanner's (IV.7.25).
_GAMMA = 0.21193756319429014
_SIXTH = (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
          0.030198172008377946)  # fmt: skip
_A = _lower_triangle(
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    _SIXTH,
    (*_SIXTH, 1.0),
    (*_SIXTH, 1.0, 1.0),
)
_C = _lower_triangle(
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627),
)  # fmt: skip
_RESULT = np.array([*_SIXTH, 1.0, 1.0, 1.0])
_DRIFTS = np.linalg.solve(np.eye(8) / _GAMMA - _C, np.ones(8))
_STIFF_NODES = (_A @ _DRIFTS).round(13)

_MARKUP = 8  # a long solve holds up all the lanes of its vector, and is then differentiated


class Step(NamedTuple):
    y: Array
    slope: Array
    error: Array
    stiffness: Array
    """An estimate of |hλ|², for the Jacobian's greatest eigenvalue."""


def explicit_cost(system: System) -> float:
    """What one step is charged, in operations."""
    return _MARKUP * (6 * cost(system.equations) + 40 * system.size + 60)


def stiff_cost(system: System) -> float:
    n = system.size
    return _MARKUP * ((10 + 2 * n) * cost(system.equations) + n**3 + 8 * n**2 + 200 * n + 60)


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
    stiffness = (rise * rise).sum() / (run * run).sum()
    return Step(points[-1], slopes[-1], h * _sum(_ERROR, slopes), stiffness)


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
    stiffness = (end - t) ** 2 * abs(square * square.T).sum()
    return Step(after, system.slope(end, after, parameters), error, stiffness)
