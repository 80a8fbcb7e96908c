"""What `odeint` and `solve_ivp` have in common: their arguments, and the ways that they fail."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import where
from fermiac.graph.nodes import FLOAT, INT, cast, known
from fermiac.graph.ordering import marks_ranks
from fermiac.tracing.callback import Call, Callback, meter, trace_callback
from fermiac.tracing.complex.registry import parts
from fermiac.tracing.complex.values import Complex
from fermiac.tracing.scipy.ode.stepping import NOT_FINITE, TOO_MUCH_WORK
from fermiac.tracing.scipy.ode.system import Options
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    may_raise,
    node_of,
)


def floats(x: Array) -> Array:
    """A new array, which is NumPy's own if it is data."""
    node = cast(node_of(x), FLOAT)
    return Tracer(node) if (value := known(node)) is None else np.array(value)


def in_halves(z: Array) -> Array:
    """A complex state is solved for as its real parts, and then its imaginary ones."""
    return np.concatenate([np.atleast_1d(floats(part)) for part in parts(z)])


def from_halves(y: Array) -> Array:
    half = len(y) // 2
    return Complex(y[:half].copy(), y[half:].copy())


def for_both_halves(tolerance: Array) -> Array:
    tolerance = floats(tolerance)
    return np.tile(tolerance, 2) if tolerance.size > 1 else tolerance


def equations_of(slope: Callable[[Call, Array, Array], Array], y0: Array) -> Callback:
    def body(call: Call, t: Array, y: Array) -> list[Array]:
        return [joined(slope(call, t, y), len(y0))]

    token = marks_ranks.set(True)
    try:
        return trace_callback(body, 0.0, y0)
    finally:
        marks_ranks.reset(token)


def joined(result: Any, size: int) -> Array:
    """What a function returned, as a vector."""
    vector = Tracer(cast(node_of(result), FLOAT))
    if vector.size != size or vector.size != max(vector.shape, default=1):
        raise UntraceableError(f"a function of an ODE returns an array of shape {vector.shape}")
    return vector.reshape(size)


def options_of(
    rtol: Array, atol: Array, max_step: Array, end: Array, most_steps: int = 2**62
) -> Options:
    """A solve draws on the budget of the user's loops, which keeps wild points cheap."""
    work = Tracer(where(meter().is_reached(), meter().allowance(), 0.0))
    return Options(floats(rtol), floats(atol), floats(max_step), most_steps, work, end)


def settle(status: Array, work: Array, callbacks: Sequence[Callback]) -> None:
    """Report the ends of a solve that are not SciPy's own ways to fail."""
    meter().spend(cast(node_of(work), INT), node_of(status == TOO_MUCH_WORK))
    if any(callback.may_fail for callback in callbacks):
        reason = "a function that is given to an ODE solver may raise"
        may_raise(node_of(status == NOT_FINITE), InexactError(reason))
