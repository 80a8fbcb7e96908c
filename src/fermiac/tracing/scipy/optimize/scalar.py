"""The rules for one equation in one unknown, or for an array of such equations."""

from __future__ import annotations

import functools
import operator
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from fermiac.tracing.callback import Call
from fermiac.tracing.kinds import as_python
from fermiac.tracing.python.values import Choice
from fermiac.tracing.rules import implements
from fermiac.tracing.scipy.functions import (
    EPSILON,
    ask_python_if,
    extra_arguments,
    function_of,
    number,
)
from fermiac.tracing.scipy.optimize import bracketing, iterations
from fermiac.tracing.scipy.optimize.implicit import (
    CONVERGED,
    FLAT,
    NOT_CONVERGED,
    SAME_SIGNS,
    Root,
    find_root,
)
from fermiac.tracing.tracer import (
    Array,
    Tracer,
    UntraceableError,
    as_tracer,
    may_warn,
    node_of,
    raise_if_any,
)

_BRACKETING = ("bisect", "brenth", "brentq", "ridder", "toms748")
_SECANT_OFFSET = 1e-4
_CHAOTIC = "which root is found depends on rounding"
_FAILED = "Failed to converge"

_Roots = namedtuple("_Roots", ["root", "converged", "zero_der"])
_Derivatives = Callable[[Call, Array], list[Array]]
"""A function's value, and as many of its derivatives as are known."""


def _reported(root: Root, method: str, full_output: bool) -> Any:
    if not full_output:
        return root.x
    converged = root.status == CONVERGED
    report = optimize.RootResults(root.x, *as_python((root.iterations, root.calls)), 0, method)
    flag = Choice(node_of(converged), report.flag, "convergence error")
    report.update(converged=as_python(converged), flag=flag)
    return root.x, report


def _in_a_bracket(
    method: str,
    f: Any,
    a: Array,
    b: Array,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = 4 * EPSILON,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
    *,
    nan_raises: bool = True,
) -> Any:
    in_python = method == "toms748"  # the others are in C, and pass Python's floats
    raise_if_any(xtol <= 0, ValueError("xtol too small"))
    raise_if_any(rtol < (1 if in_python else 4) * EPSILON, ValueError("rtol too small"))
    if operator.index(maxiter) < 1:
        raise ValueError("maxiter must be positive")
    a, b, args = number(a), number(b), extra_arguments(args)
    if in_python:
        is_interval = (a < b) & np.isfinite(a) & np.isfinite(b)
        raise_if_any(~is_interval, ValueError("a and b are not an interval"))

    def residual(call: Call, x: Array) -> list[Array]:
        value = number(call(f, x if in_python else as_python(x), *args))
        return [np.where(np.isinf(value), np.nan, value) if in_python else value]

    function = function_of(residual, 0.0)
    root = find_root(getattr(bracketing, method), function, a, b, xtol, rtol, maxiter)
    if nan_raises:
        raise_if_any(root.met_nan, ValueError("The function value is NaN"))
    else:
        ask_python_if(root.met_nan, "a root finder meets NaN")
    raise_if_any(root.status == SAME_SIGNS, ValueError("f(a) and f(b) must have different signs"))
    if disp:
        raise_if_any(root.status == NOT_CONVERGED, RuntimeError(_FAILED))
    return _reported(root if in_python else root._replace(x=as_python(root.x)), method, full_output)


for _name in _BRACKETING[:-1]:
    implements(getattr(optimize, _name))(functools.partial(_in_a_bracket, _name))


@implements(optimize.toms748)
def _toms748(
    f: Any, a: Array, b: Array, args: Any = (), k: int = 1, *more: Any, **named: Any
) -> Any:
    if k != 1:
        raise UntraceableError("toms748 can be compiled only with k=1")
    return _in_a_bracket("toms748", f, a, b, args, *more, **named)


@implements(optimize.newton)
def _newton(
    func: Any,
    x0: Array,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Array = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    given = [func] if fprime is None else [f for f in (func, fprime, fprime2) if f is not None]

    def derivatives(call: Call, x: Array) -> list[Array]:
        return [call(f, x, *args) for f in given]

    return _from_a_guess(derivatives, x0, x1, tol, rtol, maxiter, full_output, disp)


def _from_a_guess(
    derivatives: _Derivatives,
    x0: Array,
    x1: Array = None,
    tol: float = 1.48e-8,
    rtol: float = 0.0,
    maxiter: int = 50,
    full_output: bool = True,
    disp: bool = False,
) -> Any:
    raise_if_any(tol <= 0, ValueError("tol too small"))
    if operator.index(maxiter) < 1:
        raise ValueError("maxiter must be positive")
    x0 = as_tracer(x0).astype(float)
    if x0.size > 1:
        return _from_guesses(derivatives, x0, tol, maxiter, full_output)
    shapes = [x0.shape]

    def residual(call: Call, x: Array) -> list[Array]:
        values = derivatives(call, x.reshape(x0.shape))
        shapes.extend(node_of(value).shape for value in values)
        return list(map(number, values))

    function, start = function_of(residual, 0.0), number(x0)
    method = ("secant", "newton", "halley")[len(function.graph.outputs) - 1]
    if method != "secant":
        root = find_root(iterations.newton, function, start, tol, rtol, maxiter)
    else:
        if x1 is None:
            x1 = start * (1 + _SECANT_OFFSET)
            x1 = x1 + np.where(x1 >= 0, _SECANT_OFFSET, -_SECANT_OFFSET)
        else:
            raise_if_any(number(x1) == start, ValueError("x1 and x0 must be different"))
        root = find_root(iterations.secants, function, start, number(x1), tol, rtol, maxiter)
    ask_python_if(root.is_chaotic, _CHAOTIC)
    if disp:
        raise_if_any(root.status != CONVERGED, RuntimeError(_FAILED))
    else:
        may_warn(root.status == FLAT, "Derivative was zero.")
    return _reported(root._replace(x=root.x.reshape(max(shapes, key=len))), method, full_output)


def _from_guesses(
    derivatives: _Derivatives, x0: Tracer, tol: float, maxiter: int, full_output: bool
) -> Any:
    def residual(call: Call, x: Array) -> list[Array]:
        return [np.broadcast_to(as_tracer(value), x0.shape) for value in derivatives(call, x)]

    function = function_of(residual, x0)
    has_slopes = len(function.graph.outputs) > 1
    method = iterations.newton_on_arrays if has_slopes else iterations.secants_on_arrays
    root = find_root(method, function, x0, tol, maxiter)
    ask_python_if(root.is_chaotic, _CHAOTIC)
    raise_if_any((root.status == NOT_CONVERGED).all(), RuntimeError("all failed to converge"))
    may_warn(root.status != CONVERGED, "some failed to converge")
    return _Roots(root.x, root.status == CONVERGED, root.status == FLAT) if full_output else root.x


@implements(optimize.root_scalar)
def _root_scalar(
    f: Any,
    args: Any = (),
    method: str | None = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Array = None,
    x1: Array = None,
    xtol: float | None = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    args, limits = extra_arguments(args), {"xtol": xtol, "rtol": rtol, "maxiter": maxiter}
    settings: dict[str, Any] = {name: x for name, x in limits.items() if x is not None}
    settings |= (options or {}) | {"full_output": True, "disp": False}
    # True says that `f` itself returns that derivative, and any lower one.
    returned = max(i for i, x in enumerate([True, fprime, fprime2]) if x and not callable(x))

    def derivative(order: int, call: Call, x: Array) -> Array:
        if order <= returned:
            return call(f, x, *args)[order] if returned else call(f, x, *args)
        if order == 1 and not fprime:
            step = EPSILON**0.5 * np.where(x >= 0, 1.0, -1.0) * np.maximum(1.0, abs(x))
            return (call(f, x + step, *args) - call(f, x, *args)) / (x + step - x)
        return call(fprime if order == 1 else fprime2, x, *args)

    if not method and bracket is not None:
        method = "brentq"
    elif not method and (fprime or returned):
        method = "halley" if fprime2 else "newton"
    method = (method or ("newton" if x1 is None else "secant")).lower()
    if method in _BRACKETING and not returned:
        a, b = bracket[:2]
        return _in_a_bracket(method, f, a, b, args, **settings, nan_raises=False)[1]
    count = {"secant": 1, "newton": 2, "halley": 3}[method]
    if "xtol" in settings:
        settings["tol"] = settings.pop("xtol")

    def derivatives(call: Call, x: Array) -> list[Array]:
        return [derivative(order, call, x) for order in range(count)]

    return _from_a_guess(derivatives, x0, x1, **settings)[1]


@implements(optimize.fixed_point)
def _fixed_point(
    func: Any,
    x0: Array,
    args: Any = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Array:
    x0, accelerated = as_tracer(x0).astype(float), {"del2": True, "iteration": False}[method]
    raise_if_any(~np.isfinite(x0), ValueError("array must not contain infs or NaNs"))

    def residual(call: Call, x: Array) -> list[Array]:
        value = np.broadcast_to(as_tracer(call(func, x, *args)), x0.shape)
        return [value - x, value]

    function = function_of(residual, x0)
    root = find_root(iterations.fixed_point, function, x0, xtol, maxiter, accelerated)
    raise_if_any(root.status != CONVERGED, RuntimeError(_FAILED))
    return root.x
