"""`solve_ivp`. Whichever method is named, the solver chooses its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.integrate

from fermiac.tracing.callback import Call, trace_callback
from fermiac.tracing.rules import implements
from fermiac.tracing.scipy.ode.calling import (
    equations_of,
    floats,
    for_both_halves,
    from_halves,
    in_halves,
    joined,
    options_of,
)
from fermiac.tracing.scipy.ode.events import Event
from fermiac.tracing.scipy.ode.reference import ONLY_REAL
from fermiac.tracing.scipy.ode.result import Result
from fermiac.tracing.scipy.ode.solve import Problem
from fermiac.tracing.scipy.ode.system import Method
from fermiac.tracing.tracer import Array, UntraceableError, holds_complex, raise_if_any

_METHODS = ("RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA")


@implements(scipy.integrate.solve_ivp)
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Array,
    method: Any = "RK45",
    t_eval: Array = None,
    dense_output: Any = False,
    events: Any = None,
    vectorized: Any = False,
    args: Any = None,
    *,
    rtol: Array = 1e-3,
    atol: Array = 1e-6,
    max_step: Array = math.inf,
    **tuning: Any,
) -> Result:
    """The Jacobian is worked out from `fun`, and options that only tune a method are ignored."""
    name = next((x for x in _METHODS if method in (x, getattr(scipy.integrate, x))), None)
    if name is None:
        raise UntraceableError(f"solve_ivp can't be compiled with the method {method}")
    if is_complex := holds_complex([y0]):
        if name in ONLY_REAL:
            raise ValueError(f"{name} does not support integration in a complex domain")
        y0, rtol, atol = in_halves(y0), for_both_halves(rtol), for_both_halves(atol)
    y0, span, args = floats(y0), floats([*t_span]), () if args is None else (*args,)
    if y0.ndim != 1 or span.shape != (2,):
        raise ValueError("y0 must be one-dimensional, and t_span a pair")
    if t_eval is not None:
        _check_times(t_eval := floats(t_eval), span)
    raise_if_any(~np.isfinite(y0), ValueError("All components of `y0` must be finite."))
    raise_if_any(floats(max_step) <= 0, ValueError("`max_step` must be positive."))
    raise_if_any(floats(atol) < 0, ValueError("`atol` must be positive."))
    functions = [events] if callable(events) else events

    def slope(call: Call, t: Array, y: Array) -> Array:
        y = from_halves(y) if is_complex else y
        found = call(fun, t, y[:, None] if vectorized else y, *args)
        return in_halves(found) if is_complex else found

    def gaps(call: Call, t: Array, y: Array) -> list[Array]:
        y = from_halves(y) if is_complex else y
        return [joined(call(function, t, y, *args), 1) for function in functions]

    callbacks = [equations_of(slope, y0), *([trace_callback(gaps, 0.0, y0)] if functions else [])]
    problem = Problem(y0, span, options_of(rtol, atol, max_step, span[1]), ())
    kinds = None if functions is None else _kinds(functions)
    chosen = Method(name, bool(tuning), is_complex)
    return Result(callbacks, chosen, problem, t_eval, kinds, bool(dense_output))


def _check_times(times: Array, span: Array) -> None:
    if times.ndim != 1 or not len(times):
        raise ValueError("t_eval must be a vector")
    outside = (times < span.min()) | (times > span.max())
    raise_if_any(outside, ValueError("Values in `t_eval` are not within `t_span`."))
    disorder = (np.diff(times) * np.sign(span[1] - span[0]) <= 0) & (span[0] != span[1])
    raise_if_any(disorder, ValueError("Values in `t_eval` are not properly sorted."))


def _kinds(functions: Sequence[Any]) -> list[Event]:
    counts = [getattr(function, "terminal", None) or 0 for function in functions]
    if any(count != int(count) or count < 0 for count in counts):
        raise ValueError("an event's `terminal` must be a boolean or a positive integer")
    directions = [float(getattr(function, "direction", 0)) for function in functions]
    return list(map(Event, directions, map(int, counts)))
