"""`odeint`. After a failure SciPy leaves whatever was in memory, and we leave NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.integrate

from fermiac.tracing.callback import Call
from fermiac.tracing.python.values import LOST, Choice
from fermiac.tracing.rules import implements
from fermiac.tracing.scipy.ode.calling import equations_of, floats, options_of, settle
from fermiac.tracing.scipy.ode.reference import ODEINT_STEPS
from fermiac.tracing.scipy.ode.solve import Problem, solve, solve_in_any_order
from fermiac.tracing.scipy.ode.stepping import SOUND
from fermiac.tracing.scipy.ode.system import Method, system_of
from fermiac.tracing.tracer import Array, is_traced, may_warn, node_of, raise_if_any

_TOLERANCE, _MXSTEP = 1.49012e-8, 500  # SciPy's defaults
_SUCCESS = "Integration successful."
_EXCESS = "Excess work done on this call (perhaps wrong Dfun type)."
_OF_ITS_OWN_STEPS = (
    *("hu", "tcur", "tolsf", "tsw", "nst", "nfe", "nje"),
    *("nqu", "imxer", "lenrw", "leniw", "mused"),
)


@implements(scipy.integrate.odeint)
def _odeint(
    func: Any,
    y0: Array,
    t: Array,
    args: Any = (),
    Dfun: Any = None,
    col_deriv: Any = 0,
    full_output: Any = 0,
    ml: Any = None,
    mu: Any = None,
    rtol: Array = None,
    atol: Array = None,
    tcrit: Array = None,
    h0: Any = 0.0,
    hmax: Array = 0.0,
    hmin: Any = 0.0,
    ixpr: Any = 0,
    mxstep: int = 0,
    mxhnil: Any = 0,
    mxordn: Any = 12,
    mxords: Any = 5,
    printmessg: Any = 0,
    tfirst: Any = False,
) -> Any:
    """The Jacobian is worked out from `func`, and the options that only tune LSODA are ignored."""
    y0, times = np.atleast_1d(floats(y0)), floats(t)
    if not isinstance(args, tuple) or y0.ndim != 1 or times.ndim != 1:
        raise ValueError("args must be a tuple, and y0 and t one-dimensional")
    steps = np.diff(times)
    disorder = ValueError("The values in t must be monotonically increasing or decreasing")
    raise_if_any(~((steps >= 0).all() | (steps <= 0).all()), disorder)

    def slope(call: Call, t: Array, y: Array) -> Array:
        return call(func, *((t, y) if tfirst else (y, t)), *args)

    equations = equations_of(slope, y0)
    system, parameters = system_of(equations)
    rtol, atol = (_TOLERANCE if x is None else x for x in (rtol, atol))
    most = ODEINT_STEPS * int(mxstep or _MXSTEP)
    options = options_of(rtol, atol, np.where(floats(hmax) > 0, hmax, math.inf), times[-1], most)
    problem = Problem(y0, times, options, parameters)
    is_tuned = any(x is not None for x in (Dfun, ml, mu, tcrit)) or is_traced((h0, hmin))
    method = Method("odeint", is_tuned or (h0, hmin, mxordn, mxords) != (0, 0, 12, 5))
    if tcrit is None:
        y, status, work = solve(system, method, problem)
    else:
        stops = np.clip(floats(tcrit).ravel(), times.min(), times.max())
        problem = problem._replace(times=np.concatenate([times, stops]))
        y, status, work = solve_in_any_order(system, method, problem)
        y = y[: len(times)]
    settle(status, work, [equations])
    may_warn(status != SOUND, _EXCESS)
    if not full_output:
        return y
    message = Choice(node_of(status == SOUND), _SUCCESS, _EXCESS)
    return y, dict.fromkeys(_OF_ITS_OWN_STEPS, LOST) | {"message": message}
