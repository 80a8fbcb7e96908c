"""The rules for a system of equations."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from fermiac.tracing.callback import Call
from fermiac.tracing.kinds import as_python
from fermiac.tracing.python.values import LOST, Choice
from fermiac.tracing.rules import implements
from fermiac.tracing.scipy.functions import (
    EPSILON,
    applied,
    ask_python_if,
    extra_arguments,
    function_of,
)
from fermiac.tracing.scipy.optimize.hybrid import SOLVED, hybrid
from fermiac.tracing.scipy.optimize.implicit import NOT_CONVERGED, find_root
from fermiac.tracing.scipy.optimize.jacobians import Settings
from fermiac.tracing.scipy.optimize.marquardt import marquardt
from fermiac.tracing.tracer import Array, UntraceableError, as_tracer, may_warn, node_of

_TOLERANCE = 1.49012e-8
_STALLED = "The iteration is not making good progress"
_UNKNOWN = dict.fromkeys(["nfev", "fjac", "r", "qtf", "cov_x", "ipvt"], LOST)
"""Details of MINPACK's own work. A function that reads one is not compiled."""


def _solved(
    method: str,
    func: Any,
    x0: Array,
    args: Any,
    jac: Any,
    col_deriv: bool = False,
    xtol: float = _TOLERANCE,
    maxfev: int = 0,
    band: Any = None,
    eps: float | None = None,
    factor: float = 100,
    diag: Array = None,
    ftol: float = _TOLERANCE,
) -> Any:
    if band is not None:
        raise UntraceableError("a banded Jacobian can't be compiled")
    x0, args = as_tracer(x0).astype(float).ravel(), extra_arguments(args)
    n = len(x0)

    def residual(call: Call, x: Array) -> list[Array]:
        value = call(func, x.copy(), *args)
        if not jac:
            return [as_tracer(value).reshape(n)]
        value, slopes = (value, call(jac, x.copy(), *args)) if callable(jac) else value
        jacobian = as_tracer(slopes).reshape(n, n)
        return [as_tracer(value).reshape(n), jacobian.T if col_deriv else jacobian]

    function = function_of(residual, x0)
    settings = Settings(
        xtol,
        maxfev or (100 if jac else 200) * (n + 1),
        max(eps or 0, EPSILON) ** 0.5,
        factor,
        np.nan if diag is None else diag,
    )
    if method == "hybr":
        root = find_root(hybrid, function, x0, *settings)
        success = root.status == SOLVED
    else:
        root = find_root(marquardt, function, x0, ftol, *settings)
        success = root.status != NOT_CONVERGED
        ask_python_if(~success, "the Levenberg-Marquardt method finds no root")
    return optimize.OptimizeResult(
        x=root.x,
        success=as_python(success),
        status=as_python(root.status),
        method=method,
        fun=applied(function.graph, root.x, *function.captured)[0],
        message=Choice(node_of(success), "The solution converged.", _STALLED),
        **_UNKNOWN,
    )


@implements(optimize.fsolve)
def _fsolve(
    func: Any,
    x0: Array,
    args: Any = (),
    fprime: Any = None,
    full_output: bool = False,
    col_deriv: bool = False,
    xtol: float = _TOLERANCE,
    maxfev: int = 0,
    band: Any = None,
    epsfcn: float | None = None,
    factor: float = 100,
    diag: Array = None,
) -> Any:
    options = col_deriv, xtol, maxfev, band, epsfcn, factor, diag
    found = _solved("hybr", func, x0, args, fprime, *options)
    if full_output:
        return found.x, _UNKNOWN | {"fvec": found.fun}, found.status, found.message
    may_warn(found.status != SOLVED, _STALLED)
    return found.x


@implements(optimize.root)
def _root(
    fun: Any,
    x0: Array,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    tol: float | None = None,
    callback: Any = None,
    options: dict[str, Any] | None = None,
) -> Any:
    if (method := method.lower()) not in ("hybr", "lm"):
        raise UntraceableError("root can be compiled only with the methods 'hybr' and 'lm'")
    settings: dict[str, Any] = ({} if tol is None else {"xtol": tol}) | (options or {})
    if method == "lm":
        settings["maxfev"] = settings.pop("maxiter", 0)
    return _solved(method, fun, x0, args, jac, **settings)
