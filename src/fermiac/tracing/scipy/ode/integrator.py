"""What the class `ode` does in one call of `integrate`, which is a solve of its own.

VODE and LSODA step beyond the time that they are asked for, and go on from there in the next call.
That is the same as a fresh solve only if nothing has changed in between.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.integrate

from fermiac.tracing.callback import Call
from fermiac.tracing.scipy.functions import ask_python_if
from fermiac.tracing.scipy.ode.calling import (
    equations_of,
    floats,
    for_both_halves,
    from_halves,
    in_halves,
    options_of,
    settle,
)
from fermiac.tracing.scipy.ode.reference import ODEINT_STEPS
from fermiac.tracing.scipy.ode.solve import Problem, solve
from fermiac.tracing.scipy.ode.stepping import SOUND
from fermiac.tracing.scipy.ode.system import Method, system_of
from fermiac.tracing.tracer import Array, UntraceableError, as_tracer

_MULTISTEP, _ONE_STEP = ("vode", "zvode", "lsoda"), ("dopri5", "dop853")
_ROUNDING = 1e-9
ASKED = "ode fails, or is to go on from its own steps though the problem has changed"
"""One line of the user's has room for only one such reason."""


class Integrator(NamedTuple):
    method: Method
    """Its name is "ode", then the integrator's, and then VODE's method."""
    is_multistep: bool
    overwrites: bool
    """Whether each result is written into the array that held the last."""
    rtol: Array
    atol: Array
    nsteps: int
    max_step: Array


def chosen(name: str, options: dict[str, Any]) -> Integrator:
    """Options that only tune a method are ignored."""
    if (name := name.lower()) not in _MULTISTEP + _ONE_STEP:
        raise UntraceableError(f"ode can't be compiled with the integrator {name!r}")
    scipy.integrate.ode(None).set_integrator(name, **options)  # which refuses bad options
    label = f"ode vode {options.get('method', 'adams')}" if "vode" in name else f"ode {name}"
    given = {"rtol": 1e-6, "atol": 1e-12, "nsteps": 500, "max_step": 0.0}
    limits = [options.get(key, default) for key, default in given.items()]
    return Integrator(
        Method(label, True, name == "zvode"), name in _MULTISTEP, _overwrites(name), *limits
    )


@functools.cache
def _overwrites(name: str) -> bool:
    """It depends on SciPy's release."""
    solver = scipy.integrate.ode(lambda t, y: -y).set_integrator(name).set_initial_value([1.0])
    return np.shares_memory(solver.y, solver.integrate(1.0))


def refuse_own_steps(step: Any, relax: Any) -> None:
    if step or relax:
        raise UntraceableError("ode's own steps can't be compiled")


def advanced(
    integrator: Integrator, f: Any, args: Any, y: Array, span: Any, junction: Array
) -> tuple[Array, Array]:
    """The new state, and what the next call must find unchanged. That is None at the start."""
    method, is_multistep, _, rtol, atol, nsteps, max_step = integrator
    if method.is_complex:
        y, rtol, atol = in_halves(y), for_both_halves(rtol), for_both_halves(atol)
    y, span = floats(y), floats(span)
    if y.ndim != 1:
        raise ValueError("the state must be one-dimensional")

    def slope(call: Call, t: Array, y: Array) -> Array:
        if method.is_complex:
            return in_halves(call(f, t, from_halves(y), *args))
        return call(f, t, y, *args)

    equations = equations_of(slope, y)
    system, parameters = system_of(equations)
    most = ODEINT_STEPS * int(nsteps)
    options = options_of(rtol, atol, abs(max_step) or math.inf, span[1], most)
    ys, status, work = solve(system, method, Problem(y, span, options, parameters))
    settle(status, work, [equations])
    ask_python_if(status != SOUND, ASKED)
    if is_multistep:
        direction = np.sign(as_tracer(span[1] - span[0]))
        first, last = (
            np.hstack([direction, t, y, system.slope(t, y, parameters)])
            for t, y in zip(span, ys, strict=True)
        )
        if junction is None:
            ask_python_if(direction == 0, ASKED)
        else:
            is_changed = abs(first - junction) > _ROUNDING * abs(junction)
            ask_python_if(is_changed, ASKED)
        junction = last
    return from_halves(ys[1]) if method.is_complex else ys[1].copy(), junction
