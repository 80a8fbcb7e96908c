"""Powell's (1970) hybrid method for a system of equations.

The rules and constants are those of MINPACK's HYBRD (Moré, Garbow and Hillstrom 1980): dogleg steps
in a trust region, and Broyden's update of the Jacobian until two steps in a row fail.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fermiac.graph.arrays import arange
from fermiac.graph.linalg import solve_triangular
from fermiac.tracing.control import empty, get_row, loop, repeat, select, set_row, when
from fermiac.tracing.scipy.optimize.implicit import Equation, Root
from fermiac.tracing.tracer import Array, Tracer, node_of

_EPSILON = np.finfo(float).eps
# The statuses, by MINPACK's numbers.
_RUNNING, SOLVED, _OUT_OF_CALLS, _TOO_FINE, _SLOW_JACOBIANS, _SLOW_STEPS = range(6)


class Settings(NamedTuple):
    xtol: Array
    maxfev: Array
    relative_step: Array
    """Of the differences."""
    factor: Array
    """The first radius, relative to the size of the guess."""
    scales: Array
    """Of the unknowns; NaN to take them from the Jacobian."""


class _State(NamedTuple):
    x: Array
    residual: Array
    jacobian: Array
    scales: Array
    radius: Array = 0.0
    size: Array = 0.0
    """The scaled norm of x."""
    has_moved: Array = False
    successes: Array = 0
    failures: Array = 0
    """These two count steps in a row."""
    slow_steps: Array = 0
    slow_jacobians: Array = 0
    calls: Array = 1
    status: Array = _RUNNING
    iterations: Array = 0


def _norm(x: Array, axis: int | None = None) -> Array:
    """Scaled, since residuals in physical units may be too large or small to square."""
    largest = abs(x).max(axis)
    unit = np.where((largest > 0) & (largest < np.inf), largest, 1.0)
    return unit * np.sqrt(((x / unit) ** 2).sum(axis))


def hybrid(f: Equation, x0: Array, *given: Array) -> Root:
    """The equation's second output, if it has one, is the Jacobian."""
    settings, n = Settings(*given), len(x0)

    def advance(i: Array, s: _State) -> tuple[Array, _State]:
        is_fresh = (i == 0) | (s.failures == 2)
        s = when(is_fresh, lambda s: _with_new_jacobian(f, s, settings), s)
        s = _stepped(f, s, is_fresh, settings)
        return s.status == _RUNNING, s

    end = loop(advance, _State(x0, f(x0), np.zeros((n, n)), np.ones(n)))
    return Root(end.x, settings.xtol * end.size / end.scales, end.status, end.iterations)


def _with_new_jacobian(f: Equation, s: _State, settings: Settings) -> _State:
    n = len(s.x)

    def difference(j: Array, columns: Array) -> Array:
        entry = get_row(s.x, j)
        step = settings.relative_step * np.where(entry == 0, 1.0, abs(entry))
        moved = np.where(Tracer(arange(n)) == j, s.x + step, s.x)
        set_row(columns, j, (f(moved) - s.residual) / step)
        return columns

    if f.outputs > 1:
        jacobian, calls = f(s.x, 1), s.calls
    else:
        jacobian, calls = repeat(n, difference, empty((n, n))).T, s.calls + n
    norms = _norm(jacobian, axis=0)
    scales = np.where(s.has_moved, np.fmax(s.scales, norms), np.where(norms == 0, 1.0, norms))
    scales = np.where(np.isnan(settings.scales), scales, settings.scales)
    size: Array = np.where(s.has_moved, s.size, _norm(scales * s.x))
    radius = np.where(s.has_moved, s.radius, settings.factor * np.where(size == 0, 1.0, size))
    return s._replace(jacobian=jacobian, scales=scales, size=size, radius=radius, calls=calls)


def _stepped(f: Equation, s: _State, is_fresh: Array, settings: Settings) -> _State:
    step = -_dogleg(s)
    length, before = _norm(s.scales * step), _norm(s.residual)
    residual, expected = f(s.x + step), s.residual + s.jacobian @ step

    def reduction(after: Array, otherwise: float) -> Array:
        return np.where(after < before, 1 - (after / before) ** 2, otherwise)

    actual, predicted = reduction(_norm(residual), -1.0), reduction(_norm(expected), 0.0)
    ratio = np.where(predicted > 0, actual / predicted, 0.0)
    failed = ratio < 0.1
    radius: Array = np.where(s.has_moved, s.radius, np.fmin(s.radius, length))
    radius = np.select(
        [failed, abs(ratio - 1) <= 0.1, (ratio >= 0.5) | (s.successes > 0)],
        [radius / 2, 2 * length, np.fmax(radius, 2 * length)],
        radius,
    )
    update = np.outer((residual - expected) / length, s.scales * (s.scales * step / length))
    s = s._replace(
        jacobian=s.jacobian + update,
        radius=radius,
        successes=np.where(failed, 0, s.successes + 1),
        failures=np.where(failed, s.failures + 1, 0),
        slow_steps=np.where(actual >= 0.001, 0, s.slow_steps + 1),
        slow_jacobians=np.where(actual >= 0.1, 0, s.slow_jacobians + is_fresh),
        calls=s.calls + 1,
        iterations=s.iterations + 1,
    )
    x = s.x + step
    moved = s._replace(x=x, residual=residual, size=_norm(s.scales * x), has_moved=True)
    s = select(ratio >= 1e-4, moved, s)
    endings = {
        SOLVED: (radius <= settings.xtol * s.size) | (s.residual == 0).all(),
        _SLOW_STEPS: s.slow_steps == 10,
        _SLOW_JACOBIANS: s.slow_jacobians == 5,
        _TOO_FINE: 0.1 * np.fmax(0.1 * radius, length) <= _EPSILON * s.size,
        _OUT_OF_CALLS: s.calls >= settings.maxfev,
    }
    return s._replace(status=np.select(list(endings.values()), list(endings), _RUNNING))


def _dogleg(s: _State) -> Array:
    """Minus the step: Newton's if it is within the radius, or else bent towards the gradient."""
    newton = _newton_step(s.jacobian, s.residual)
    reach = s.radius / _norm(s.scales * newton)
    gradient = s.residual @ s.jacobian / s.scales
    steepness, misfit = _norm(gradient), _norm(s.residual)
    direction = gradient / steepness / s.scales
    # Where the model is least along the gradient, as a share of the radius.
    cauchy = steepness / _norm(s.jacobian @ direction) ** 2 / s.radius
    overlap = (misfit / steepness) * (misfit * reach / s.radius) * cauchy
    root = np.sqrt((overlap - reach) ** 2 + (1 - reach**2) * (1 - cauchy**2))
    share = np.where(cauchy < 1, reach * (1 - cauchy**2) / (overlap - reach * cauchy**2 + root), 0)
    bent = (1 - share) * np.fmin(cauchy, 1) * s.radius * direction + share * newton
    return np.where(reach >= 1, newton, np.where(steepness == 0, reach * newton, bent))


def _newton_step(jacobian: Array, residual: Array) -> Array:
    """By Householder's reflections. A zero pivot is made tiny, so that there is always a step."""
    n = len(residual)
    rows = Tracer(arange(n))

    def reflect(j: Array, columns: Array) -> Array:
        column = np.where(rows >= j, get_row(columns, j), 0.0)
        length = _norm(column)
        normal = column / np.where(get_row(column, j) < 0, -length, length) + (rows == j)
        reflected = columns - np.outer(columns @ normal / get_row(normal, j), normal)
        return np.where(length == 0, columns, reflected)

    columns = repeat(n - 1, reflect, np.vstack([jacobian.T, residual]))
    upper = np.triu(columns[:n].T)
    tiny = _EPSILON * abs(upper).max(axis=0)
    upper = np.where(np.eye(n, dtype=bool) & (upper == 0), np.where(tiny, tiny, _EPSILON), upper)
    return Tracer(solve_triangular(node_of(upper), node_of(columns[n]), lower=False))
