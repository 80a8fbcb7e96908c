"""Powell's (1970) hybrid method for a system of equations.

The rules and constants are those of MINPACK's HYBRD (Moré, Garbow and Hillstrom 1980): dogleg steps
in a trust region, and Broyden's update of the Jacobian until two steps in a row fail.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fermiac.tracing.control import loop, select, when
from fermiac.tracing.scipy.functions import EPSILON
from fermiac.tracing.scipy.optimize.implicit import Equation, Root
from fermiac.tracing.scipy.optimize.jacobians import (
    Model,
    Settings,
    norm,
    substituted,
    triangulated,
    with_new_jacobian,
)
from fermiac.tracing.tracer import Array

# The statuses, by MINPACK's numbers.
_RUNNING, SOLVED, _OUT_OF_CALLS, _TOO_FINE, _SLOW_JACOBIANS, _SLOW_STEPS = range(6)


class _State(NamedTuple):
    model: Model
    successes: Array = 0
    failures: Array = 0
    """These two count steps in a row."""
    slow_steps: Array = 0
    slow_jacobians: Array = 0
    status: Array = _RUNNING


def hybrid(f: Equation, x0: Array, *given: Array) -> Root:
    settings = Settings(*given)

    def advance(i: Array, s: _State) -> tuple[Array, _State]:
        is_fresh = (i == 0) | (s.failures == 2)
        model = when(is_fresh, lambda model: with_new_jacobian(f, model, settings), s.model)
        s = _stepped(f, s._replace(model=model), is_fresh, settings)
        return s.status == _RUNNING, s

    end = loop(advance, _State(Model.at(f, x0)))
    return Root(end.model.x, settings.xtol * end.model.size / end.model.scales, end.status, 0)


def _stepped(f: Equation, s: _State, is_fresh: Array, settings: Settings) -> _State:
    model = s.model
    step = -_dogleg(model)
    length, before = norm(model.scales * step), norm(model.residual)
    residual, expected = f(model.x + step), model.residual + model.jacobian @ step

    def reduction(after: Array, otherwise: float) -> Array:
        return np.where(after < before, 1 - (after / before) ** 2, otherwise)

    actual, predicted = reduction(norm(residual), -1.0), reduction(norm(expected), 0.0)
    ratio = np.where(predicted > 0, actual / predicted, 0.0)
    failed = ratio < 0.1
    radius: Array = np.where(model.has_moved, model.radius, np.fmin(model.radius, length))
    radius = np.select(
        [failed, abs(ratio - 1) <= 0.1, (ratio >= 0.5) | (s.successes > 0)],
        [radius / 2, 2 * length, np.fmax(radius, 2 * length)],
        radius,
    )
    update = np.outer((residual - expected) / length, model.scales * (model.scales * step / length))
    model = model._replace(jacobian=model.jacobian + update, radius=radius, calls=model.calls + 1)
    model = select(ratio >= 1e-4, model.moved(model.x + step, residual), model)
    s = _State(
        model,
        successes=np.where(failed, 0, s.successes + 1),
        failures=np.where(failed, s.failures + 1, 0),
        slow_steps=np.where(actual >= 0.001, 0, s.slow_steps + 1),
        slow_jacobians=np.where(actual >= 0.1, 0, s.slow_jacobians + is_fresh),
    )
    endings = {
        SOLVED: (radius <= settings.xtol * model.size) | (model.residual == 0).all(),
        _SLOW_STEPS: s.slow_steps == 10,
        _SLOW_JACOBIANS: s.slow_jacobians == 5,
        _TOO_FINE: 0.1 * np.fmax(0.1 * radius, length) <= EPSILON * model.size,
        _OUT_OF_CALLS: model.calls >= settings.maxfev,
    }
    return s._replace(status=np.select(list(endings.values()), list(endings), _RUNNING))


def _dogleg(s: Model) -> Array:
    """Minus the step: Newton's if it is within the radius, or else bent towards the gradient."""
    newton = _newton_step(s.jacobian, s.residual)
    reach = s.radius / norm(s.scales * newton)
    gradient = s.residual @ s.jacobian / s.scales
    steepness, misfit = norm(gradient), norm(s.residual)
    direction = gradient / steepness / s.scales
    # Where the model is least along the gradient, as a share of the radius.
    cauchy = steepness / norm(s.jacobian @ direction) ** 2 / s.radius
    overlap = (misfit / steepness) * (misfit * reach / s.radius) * cauchy
    root = np.sqrt((overlap - reach) ** 2 + (1 - reach**2) * (1 - cauchy**2))
    share = np.where(cauchy < 1, reach * (1 - cauchy**2) / (overlap - reach * cauchy**2 + root), 0)
    bent = (1 - share) * np.fmin(cauchy, 1) * s.radius * direction + share * newton
    return np.where(reach >= 1, newton, np.where(steepness == 0, reach * newton, bent))


def _newton_step(jacobian: Array, residual: Array) -> Array:
    """A zero pivot is made tiny, so that there is always a step."""
    upper, target = triangulated(jacobian, residual)
    tiny = EPSILON * abs(upper).max(axis=0)
    is_void = np.eye(len(upper), dtype=bool) & (upper == 0)
    return substituted(np.where(is_void, np.where(tiny, tiny, EPSILON), upper), target)
