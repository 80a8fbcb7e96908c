"""SciPy's own solvers, on the equations as they were traced.

They show how far SciPy's solution is from the true one at a point, which no tolerance says: the
checks allow compiled code to differ from the user's function by that much.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import ode, odeint, solve_ivp

from fermiac.graph.control import GarbageError, Rerun
from fermiac.graph.program import Graph
from fermiac.tracing.scipy.ode.stepping import tolerances
from fermiac.tracing.scipy.ode.system import Method, Options, Parameters, System

Floats = NDArray[np.float64]

ODEINT_STEPS = 8
"""Our attempts for each step that `odeint` is allowed, whose methods are of up to order 12."""
ONLY_REAL = ("Radau", "LSODA")
_MOST_CALLS = 30_000  # a second or so
_FINE_STEPS = 5000
_TIGHTER = 0.03  # than the compiled solver's tolerances


class _TooLong(Exception):
    pass


def _function(
    rerun: Rerun, graph: Graph, parameters: Parameters, most: float = _MOST_CALLS
) -> Callable[[float, Floats], Floats]:
    run, given, calls = rerun.evaluator(graph), [x[None] for x in parameters], 0

    def function(t: float, y: Floats) -> Floats:
        nonlocal calls
        if (calls := calls + 1) > most:
            raise _TooLong
        result: Floats = run(np.array([t]), y[None], *given)[0][0].copy()
        return result

    return function


def _tolerances(options: Options, looseness: float) -> dict[str, Any]:
    """The user's, times `looseness`; or if that is 0, ones that leave no error to speak of."""
    rtol, atol = (
        x * (looseness or _TIGHTER) for x in (options[:2] if looseness else tolerances(options))
    )
    return {"rtol": np.maximum(rtol, 1e-13), "atol": atol}


def solution(
    system: System,
    method: Method,
    rerun: Rerun,
    y0: Floats,
    times: Floats,
    options: Options,
    parameters: Parameters,
) -> Floats:
    """NaN where SciPy fails. If the user's method takes too long, LSODA stands in for it."""
    y = np.where(times[:, None] == times[0], y0, math.nan)
    accuracy, max_step = _tolerances(options, rerun.looseness), float(options.max_step)
    if not np.isfinite([*y0, *times]).all() or times[0] == times[-1]:
        return y
    rerun.departures.extend(["options"] * method.is_tuned)
    if method.name.startswith("ode ") and rerun.looseness:
        _, name, *kind = method.name.split()
        solver = ode(_function(rerun, system.equations, parameters, math.inf)).set_integrator(
            name,
            nsteps=min(int(options.most_steps) // ODEINT_STEPS, _MOST_CALLS),
            max_step=max_step if max_step < math.inf else 0.0,
            **({"method": kind[0]} if kind else {}),
            **accuracy,
        )
        end = solver.set_initial_value(y0, times[0]).integrate(times[1])
        return np.stack([y0, end]) if solver.successful() else y
    if method.name != "odeint" and rerun.looseness:

        def arrives(t: float, _: Floats) -> float:
            return float(t - times[-1])

        arrives.terminal = True  # type: ignore[attr-defined]
        slope, span = _function(rerun, system.equations, parameters), [times[0], options.end]
        stop = None if times[-1] == options.end else arrives
        try:
            found = _solve_ivp(slope, span, y0, method, stop, max_step=max_step, **accuracy)
            return found.sol(times).T if found and found.success else y
        except _TooLong:
            rerun.departures.append("method")
    if rerun.is_fine and system.switching:
        max_step = min(max_step, abs(times[-1] - times[0]) / _FINE_STEPS)
    is_as_asked = method.name == "odeint" and rerun.looseness
    most = int(options.most_steps) // ODEINT_STEPS if is_as_asked else _MOST_CALLS
    with contextlib.suppress(_TooLong):
        found, report = odeint(
            _function(rerun, system.equations, parameters),
            y0,
            times,
            tfirst=True,
            full_output=True,
            tcrit=None if is_as_asked else times[-1:],
            hmax=max_step if max_step < math.inf else 0.0,
            mxstep=min(most, _MOST_CALLS),
            **accuracy,
        )
        if "successful" in report["message"]:
            return np.asarray(found)
        if is_as_asked and "Excess work" in report["message"]:
            raise GarbageError
    return y


def _solve_ivp(
    slope: Any, span: Any, y0: Floats, method: Method, events: Any, **options: Any
) -> Any:
    """None if it can't start, or meets a NaN that it can't bear."""
    if not np.isfinite([*span, *y0, *slope(span[0], y0)]).all():
        return None
    solve = _as_complex if method.is_complex and method.name not in ONLY_REAL else solve_ivp
    try:
        return solve(slope, span, y0, method.name, dense_output=True, events=events, **options)
    except ValueError:
        return None


def _as_complex(slope: Any, span: Any, y0: Floats, name: str, events: Any, **options: Any) -> Any:
    """SciPy's steps depend on the moduli of the errors, and not on their parts."""
    n = len(y0) // 2

    def whole(y: Floats) -> Any:
        return y[:n] + 1j * y[n:]

    def of_complex(function: Any) -> Any:
        return functools.wraps(function)(lambda t, z: function(t, np.append(z.real, z.imag)))

    options |= {key: options[key][:n] for key in ("rtol", "atol") if np.ndim(options[key])}
    events = events and list(map(of_complex, [events] if callable(events) else events))
    derivative = of_complex(lambda t, y: whole(slope(t, y)))
    found = solve_ivp(derivative, span, whole(y0), name, events=events, **options)
    dense = found.sol
    found.sol = lambda t: np.concatenate([dense(t).real, dense(t).imag])
    return found


def events(
    system: System,
    method: Method,
    kinds: Sequence[tuple[float, int]],
    rerun: Rerun,
    y0: Floats,
    span: Floats,
    options: Options,
    parameters: Parameters,
) -> tuple[Sequence[Sequence[float]], float, int]:
    """The times of each event, the last time that was reached, and SciPy's status."""
    assert system.switching is not None
    settings = {"max_step": float(options.max_step), **_tolerances(options, rerun.looseness)}
    rerun.departures.extend(["options"] * method.is_tuned)
    for choice in (method.name, "LSODA") if rerun.looseness else ("LSODA", "Radau"):
        slope, gaps = (_function(rerun, graph, parameters) for graph in system if graph)
        functions: list[Any] = [lambda t, y, i=i, f=gaps: f(t, y)[i] for i in range(len(kinds))]
        for function, kind in zip(functions, kinds, strict=True):
            function.direction, function.terminal = kind
        with contextlib.suppress(_TooLong):
            if found := _solve_ivp(
                slope, span, y0, method._replace(name=choice), functions, **settings
            ):
                return found.t_events, found.t[-1], found.status
        rerun.departures.append("method")
    return [[]] * len(kinds), span[0], -1
