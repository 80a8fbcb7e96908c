"""The rules for `quad` and its kin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate, special

from fermiac.graph.arithmetic import approximately, without_gradient
from fermiac.tracing.callback import Call, Callback
from fermiac.tracing.kinds import as_python
from fermiac.tracing.python.values import LOST, Choice
from fermiac.tracing.rules import implements
from fermiac.tracing.scipy.functions import (
    EPSILON,
    Function,
    applied,
    ask_python_if,
    composed,
    extra_arguments,
    function_of,
    number,
)
from fermiac.tracing.scipy.quadrature.adaptive import Scheme
from fermiac.tracing.scipy.quadrature.integral import Result
from fermiac.tracing.scipy.quadrature.kronrod import GK15, GK21
from fermiac.tracing.scipy.quadrature.ranges import is_infinite, over_range
from fermiac.tracing.tracer import (
    Array,
    Tracer,
    UntraceableError,
    as_tracer,
    may_warn,
    node_of,
    raise_if_any,
)

_TOLERANCE, _LIMIT = 1.49e-8, 50  # SciPy's defaults
_SMALL = 1e-6  # an error that is of no account in an integral that cancels
_MOST_INTERVALS = 500  # Python is asked about an integral that needs more, if it was allowed them
_MOST_INNER_ROWS = 50
_TOO_HARD = "an integral is too hard for the compiled method"
_INACCURATE = "The requested accuracy of an integral was not reached"
_UNKNOWN = dict.fromkeys(["neval", "last", "iord", "alist", "blist", "rlist", "elist"], LOST)
"""Details of QUADPACK's own work. A function that reads one is not compiled."""


def _marked(found: Result, allowed: Array) -> tuple[Tracer, Tracer]:
    """The value and its error, each of which may differ from SciPy's by that much."""
    ask_python_if(~np.isfinite(found.value), "an integrand is not finite, or raises")
    allowed = without_gradient(node_of(np.maximum(allowed, found.error)))
    value, error = (Tracer(approximately(node_of(x), allowed)) for x in found[:2])
    return value, error


def _warn(found: Result, limit: int) -> None:
    """A search goes where SciPy's value is meaningless, and mustn't find a false mode there."""
    may_warn(found.has_failed, _INACCURATE)
    has_no_digit = found.has_failed & (found.error > np.maximum(abs(found.value) / 10, _SMALL))
    if limit >= _LIMIT:  # or else the user has asked for a rough value
        ask_python_if(found.diverges | has_no_digit, "an integral may have no right digit")


def _integrated(
    integrand: Callback,
    a: Array,
    b: Array,
    epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
    limit: int = _LIMIT,
    points: Array = None,
    weight: str | None = None,
    wvar: Any = None,
    is_nested: bool = False,
) -> Result:
    a, b = number(a), number(b)
    raise_if_any((epsabs <= 0) & (epsrel < 50 * EPSILON), ValueError("epsrel is too small"))
    if limit < 1 or (points is not None and len(points) >= limit):
        raise ValueError("limit is too small")
    if weight or points is not None:
        is_open = is_infinite(a) | is_infinite(b)
        if weight and node_of(is_open).op == "const" and is_open:
            raise UntraceableError("quad can't be compiled with a weight on an infinite range")
        ask_python_if(is_open, "an infinite range has a weight or break points")
    added = 0.0
    if weight:
        integrand, added, points = _weighted(integrand, a, b, weight, wvar)
    scheme = Scheme(GK21, _MOST_INTERVALS if weight else min(int(limit), _MOST_INTERVALS))
    points = None if points is None else as_tracer(points).ravel()
    found = over_range(scheme, integrand, a, b, points, epsabs, epsrel)
    found = found._replace(value=found.value + added) if weight else found
    if weight or limit > scheme.limit:
        is_cut_short = found.has_failed & (bool(weight) | (found.rows >= 2 * scheme.limit - 1))
        ask_python_if(is_cut_short, _TOO_HARD)
    # Where the steps are SciPy's own, only rounding can part the two.
    is_alike = points is None and not (weight or is_nested)
    value, error = _marked(
        found, 0.0 if is_alike else np.maximum(epsabs, epsrel * abs(found.value))
    )
    return found._replace(value=as_python(value), error=as_python(error))


def _weighted(
    integrand: Callback, a: Array, b: Array, weight: str, wvar: Any
) -> tuple[Callback, Array, Array]:
    """An integrand with the weight in it, what to add to its integral, and its break points."""
    if weight in ("cos", "sin"):
        wave = np.cos if weight == "cos" else np.sin
        return composed(integrand, lambda f, x: f(x) * wave(wvar * x)), 0.0, None
    low, high = np.minimum(a, b), np.maximum(a, b)
    if weight == "cauchy":
        raise_if_any((wvar == a) | (wvar == b), ValueError("wvar must not equal a limit"))
        nearest = np.where((low < wvar) & (wvar < high), wvar, (a + b) / 2)
        residue = applied(integrand.graph, nearest, *integrand.captured)[0]
        regular = composed(integrand, lambda f, x: (f(x) - residue) / (x - wvar))
        return regular, residue * np.log(abs((b - wvar) / (a - wvar))), [nearest]
    at_low, at_high = {"alg": (0, 0), "alg-loga": (1, 0), "alg-logb": (0, 1), "alg-log": (1, 1)}[
        weight
    ]
    raise_if_any((wvar[0] <= -1) | (wvar[1] <= -1), ValueError("wvar must exceed -1"))

    def factor(distance: Array, power: Array, has_log: int) -> Array:
        return distance**power * (np.log(distance) if has_log else 1)

    def weighted(f: Function, x: Array) -> Array:
        return f(x) * factor(x - low, wvar[0], at_low) * factor(high - x, wvar[1], at_high)

    return composed(integrand, weighted), 0.0, [(a + b) / 2]


@implements(integrate.quad)
def _quad(
    func: Any,
    a: Array,
    b: Array,
    args: Any = (),
    full_output: bool = False,
    epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
    limit: int = _LIMIT,
    points: Array = None,
    weight: str | None = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: int = 50,
    limlst: int = 50,
    complex_func: bool = False,
) -> Any:
    args = extra_arguments(args)

    def integral(part: Function) -> Result:
        integrand = function_of(
            lambda call, x: [number(part(call(func, as_python(x), *args)))], 0.0
        )
        return _integrated(integrand, a, b, epsabs, epsrel, limit, points, weight, wvar)

    if complex_func:
        if full_output:
            raise UntraceableError("quad can't be compiled with both complex_func and full_output")
        ask_python_if(number(b) < number(a), "some releases of SciPy ignore the order of limits")
        real, imag = integral(np.real), integral(np.imag)
        may_warn(real.has_failed | imag.has_failed, _INACCURATE)
        return as_python(real.value + 1j * imag.value), as_python(real.error + 1j * imag.error)
    found = integral(lambda value: value)
    if not full_output:
        _warn(found, limit)
        return found.value, found.error
    details = dict(_UNKNOWN)
    if points is None and not weight:
        sides = 1 * is_infinite(number(a)) + is_infinite(number(b))
        calls = found.rows * np.where(sides, sides * len(GK15.nodes), len(GK21.nodes))
        details.update(neval=as_python(calls), last=as_python((found.rows + 1) // 2))
    result = found.value, found.error, details
    return Choice(node_of(found.has_failed), (*result, _INACCURATE), result)


def _directly(function: Any, /, *args: Any) -> Any:
    return function(*args)


def _given(call: Call, x: Any, *args: Any) -> Any:
    """SciPy takes limits and options as they are, or as functions of the outer variables."""
    return call(x, *args) if callable(x) else x


def _nested(
    call: Call,
    func: Any,
    ranges: Sequence[Callable[..., Any]],
    options: Sequence[Any],
    args: tuple[Any, ...],
    depth: int = 0,
) -> tuple[Array, Array]:
    """The last range is the outermost. Each is a function of `call` and the outer variables."""

    def inner(own_call: Call, x: Array) -> list[Array]:
        # The outermost callback's `call` serves all, so that it is known what they called.
        outermost = call if depth else own_call
        given = (as_python(x), *args)
        if len(ranges) == 1:
            return [number(outermost(func, *given))]
        return [_nested(outermost, func, ranges[:-1], options[:-1], given, depth + 1)[0]]

    integrand, (a, b) = function_of(inner, 0.0), ranges[-1](call, *args)
    found = _integrated(integrand, a, b, **_given(call, options[-1], *args), is_nested=True)
    may_warn(found.has_failed, _INACCURATE)
    if depth > 1:  # or else one wild point could cost 10**10 evaluations
        ask_python_if(found.has_failed & (found.rows > _MOST_INNER_ROWS), _TOO_HARD)
    return found.value, found.error


@implements(integrate.nquad)
def _nquad(
    func: Any, ranges: Any, args: Any = None, opts: Any = None, full_output: bool = False
) -> tuple[Any, ...]:
    options = [opts or {}] * len(ranges) if opts is None or isinstance(opts, dict) else opts
    limits = [lambda call, *outer, x=x: _given(call, x, *outer) for x in ranges]
    result = _nested(_directly, func, limits, options, () if args is None else tuple(args))
    return (*result, {"neval": LOST}) if full_output else result


def _between(low: Any, high: Any, variables: int) -> Callable[..., Any]:
    """Limits that are functions of so many outer variables, the outermost first."""
    return lambda call, *outer: [_given(call, x, *outer[:variables][::-1]) for x in (low, high)]


@implements(integrate.dblquad)
def _dblquad(
    func: Any,
    a: Array,
    b: Array,
    gfun: Any,
    hfun: Any,
    args: Any = (),
    epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
) -> tuple[Array, Array]:
    ranges = [_between(gfun, hfun, 1), _between(a, b, 0)]
    return _nested(_directly, func, ranges, [{"epsabs": epsabs, "epsrel": epsrel}] * 2, tuple(args))


@implements(integrate.tplquad)
def _tplquad(
    func: Any,
    a: Array,
    b: Array,
    gfun: Any,
    hfun: Any,
    qfun: Any,
    rfun: Any,
    args: Any = (),
    epsabs: float = _TOLERANCE,
    epsrel: float = _TOLERANCE,
) -> tuple[Array, Array]:
    ranges = [_between(qfun, rfun, 2), _between(gfun, hfun, 1), _between(a, b, 0)]
    return _nested(_directly, func, ranges, [{"epsabs": epsabs, "epsrel": epsrel}] * 3, tuple(args))


@implements(integrate.quad_vec)
def _quad_vec(
    f: Any,
    a: Array,
    b: Array,
    epsabs: float = 1e-200,
    epsrel: float = 1e-8,
    norm: str | None = "2",
    cache_size: float = 100e6,
    limit: int = 10_000,
    workers: int = 1,
    points: Array = None,
    quadrature: str | None = None,
    full_output: bool = False,
    *,
    args: Any = (),
) -> tuple[Array, Array]:
    if full_output or norm not in ("2", "max", None):
        raise UntraceableError("quad_vec can't be compiled with full_output or a norm of your own")
    args = extra_arguments(args)
    integrand = function_of(lambda call, x: [as_tracer(call(f, as_python(x), *args))], 0.0)
    scheme = Scheme(GK21, min(int(limit), _MOST_INTERVALS), norm or "max")
    points = None if points is None else as_tracer(points).ravel()
    # SciPy aims at an eighth of the tolerance.
    found = over_range(scheme, integrand, number(a), number(b), points, epsabs / 8, epsrel / 8)
    allowed = np.maximum(epsabs, epsrel * scheme.norm(found.value))
    is_cut_short = (found.rows >= 2 * scheme.limit - 1) & (found.error > allowed)
    ask_python_if(is_cut_short, _TOO_HARD)
    return _marked(found, allowed)


@implements(integrate.fixed_quad)
def _fixed_quad(func: Any, a: Array, b: Array, args: Any = (), n: int = 5) -> tuple[Array, None]:
    raise_if_any(np.isinf(a) | np.isinf(b), ValueError("the limits must be finite"))
    nodes, weights = special.roots_legendre(n)
    values = func((b - a) * (nodes + 1) / 2 + a, *args)
    return (b - a) / 2 * np.sum(weights * values, axis=-1), None
