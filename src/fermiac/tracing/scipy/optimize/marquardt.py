"""The Levenberg-Marquardt method for a system of equations, as in MINPACK (Moré 1978)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fermiac.tracing.control import loop, select, when
from fermiac.tracing.scipy.optimize.implicit import NOT_CONVERGED, Equation, Root
from fermiac.tracing.scipy.optimize.jacobians import (
    Model,
    Settings,
    norm,
    substituted,
    triangulated,
    with_new_jacobian,
)
from fermiac.tracing.tracer import Array

_RUNNING, _ORTHOGONAL = 0, 4  # MINPACK's statuses; 1 to 3 say which tolerances were met
_SLACK = 0.1  # in the length of a step that is meant to reach the radius
_MOST_TRIALS = 10
_NEAR_ZERO = 1e-6  # a residual, relative to the size of the problem's terms


class _State(NamedTuple):
    model: Model
    damping: Array = 0.0
    is_stale: Array = True
    status: Array = _RUNNING


def marquardt(f: Equation, x0: Array, ftol: Array, *given: Array) -> Root:
    """A least residual that isn't zero is `NOT_CONVERGED`, as it has no implicit gradient."""
    settings = Settings(*given)

    def advance(_: Array, s: _State) -> tuple[Array, _State]:
        model = when(s.is_stale, lambda model: with_new_jacobian(f, model, settings), s.model)
        stopped = _State(model, status=_ORTHOGONAL)
        is_sloped = (model.residual @ model.jacobian != 0).any()
        s = when(is_sloped, lambda _: _stepped(f, model, s.damping, ftol, settings), stopped)
        return s.status == _RUNNING, s

    start = Model.at(f, x0)
    model, _, _, status = loop(advance, _State(start))
    is_root = norm(model.residual) <= _NEAR_ZERO * np.maximum(model.size, norm(start.residual))
    error = settings.xtol * model.size / model.scales
    return Root(model.x, error, np.where(is_root, status, NOT_CONVERGED), 0)


def _stepped(f: Equation, model: Model, damping: Array, ftol: Array, settings: Settings) -> _State:
    step, damping = _damped_step(model, damping)
    length, before = norm(model.scales * step), norm(model.residual)
    residual = f(model.x - step)
    is_wild = ~(norm(residual) < 10 * before)
    actual = np.where(is_wild, -1.0, 1 - (norm(residual) / before) ** 2)
    linear, damped = (norm(model.jacobian @ step) / before) ** 2, damping * (length / before) ** 2
    predicted, descent = linear + 2 * damped, linear + damped
    ratio = np.where(predicted != 0, actual / predicted, 0.0)
    radius: Array = np.where(model.has_moved, model.radius, np.fmin(model.radius, length))
    shrink = np.where(actual >= 0, 0.5, descent / (2 * descent - actual))
    shrink = np.where(is_wild, 0.1, np.maximum(shrink, 0.1))
    grown = select((damping == 0) | (ratio >= 0.75), (2 * length, damping / 2), (radius, damping))
    shrunk = shrink * np.minimum(radius, 10 * length), damping / shrink
    radius, damping = select(ratio <= 0.25, shrunk, grown)
    model = model._replace(radius=radius, calls=model.calls + 1)
    model = select(ratio >= 1e-4, model.moved(model.x - step, residual), model)
    is_level = (abs(actual) <= ftol) & (predicted <= ftol) & (ratio <= 2)
    status = is_level + 2 * (radius <= settings.xtol * model.size)
    gives_up = (status == _RUNNING) & (model.calls >= settings.maxfev) | ~np.isfinite(length)
    return _State(model, damping, ratio >= 1e-4, np.where(gives_up, NOT_CONVERGED, status))


class _Trial(NamedTuple):
    damping: Array
    step: Array
    excess: Array
    """Of the step's length over the radius."""
    correction: Array
    """To the damping, by Newton's method on the reciprocal of that length."""


def _damped_step(model: Model, guess: Array) -> tuple[Array, Array]:
    """Minus the best step that is about within the radius, and its damping."""
    scales, radius = model.scales, model.radius

    def attempt(damping: Array) -> _Trial:
        matrix = np.vstack([model.jacobian, np.diag(np.sqrt(damping) * scales)])
        upper, target = triangulated(matrix, np.append(model.residual, np.zeros(len(scales))))
        step = substituted(upper, target)
        length = norm(scales * step)
        rate = norm(substituted(upper.T, scales * (scales * step / length), lower=True))
        return _Trial(damping, step, length - radius, (length - radius) / radius / rate**2)

    def refine(i: Array, state: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
        _, damping, low, high = state
        new = attempt(damping)
        low, high = select(
            new.excess > 0, (np.maximum(low, damping), high), (low, np.minimum(high, damping))
        )
        goes_on = (abs(new.excess) > _SLACK * radius) & (i + 1 < _MOST_TRIALS)
        return goes_on, (new, np.maximum(low, damping + new.correction), low, high)

    newton = attempt(0.0)
    low, high = newton.correction, norm(model.residual @ model.jacobian / scales) / radius
    start = newton, np.minimum(np.maximum(guess, low), high), low, high
    found = loop(refine, start, newton.excess > _SLACK * radius)[0]
    return found.step, found.damping
