"""The minimum of a function of one variable, by Brent's (1973, chapter 5) method.

It is differentiated as a root of the function's central difference. That needs no second
derivatives, and is right for a minimum at a kink too.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from fermiac.graph.arithmetic import without_gradient
from fermiac.tracing.callback import Callback
from fermiac.tracing.control import loop, select, when
from fermiac.tracing.python.values import LOST
from fermiac.tracing.rules import implements
from fermiac.tracing.scipy.functions import (
    Function,
    applied,
    ask_python_if,
    composed,
    extra_arguments,
    function_of,
    number,
)
from fermiac.tracing.scipy.optimize.bracketing import Goal, Point
from fermiac.tracing.scipy.optimize.implicit import (
    CONVERGED,
    NOT_CONVERGED,
    Equation,
    Method,
    Root,
    find_root,
)
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, node_of, raise_if_any

# These are SciPy's, to the digit.
_SECTION, _GROWTH = 0.381966, 1.618034
_LONGEST_LEAP, _MOST_LEAPS = 110, 1000
_RESOLUTION = 2.2e-16**0.5

_WIDTH = 8  # of the difference, in tolerances, so that it spans the true minimum
_LEAST_WIDTH = 1e-6  # relative, against rounding


class _Search(NamedTuple):
    low: Array
    high: Array
    best: Point
    second: Point
    third: Point
    step: Array = 0.0
    step_before: Array = 0.0
    steps: Array = 0


def _at(f: Equation, x: Array) -> Point:
    return Point(x, f(x, 1))


def _vertex(p: Point, q: Point, r: Point) -> Array:
    """How far that of the parabola through three points is from the first."""
    left, right = (p.x - q.x) * (p.y - r.y), (p.x - r.x) * (p.y - q.y)
    return ((p.x - r.x) * right - (p.x - q.x) * left) / (2 * (left - right))


def _descended(f: Equation, low: Array, high: Array, start: Point, goal: Goal) -> Root:
    def is_done(s: _Search) -> Array:
        return np.maximum(s.best.x - s.low, s.high - s.best.x) <= 2 * goal.at(s.best.x)

    def goes_on(s: _Search) -> Array:
        return ~is_done(s) & ~f.met_nan & (s.steps < goal.maxiter)

    def advance(_: Array, s: _Search) -> tuple[Array, _Search]:
        x, least, middle = s.best.x, goal.at(s.best.x), (s.low + s.high) / 2
        trial, gap = _vertex(s.best, s.second, s.third), np.where(x >= middle, s.low, s.high) - x
        room = np.minimum(x + trial - s.low, s.high - x - trial)
        trusted = (abs(s.step_before) > least) & (abs(trial) < abs(s.step_before) / 2) & (room > 0)
        trial = np.where(room < 2 * least, np.where(x > middle, -least, least), trial)
        step, before = select(trusted, (trial, s.step), (_SECTION * gap, gap))
        new = _at(f, x + np.where(step < 0, -1, 1) * np.maximum(abs(step), least))
        is_best = new.y <= s.best.y
        kept, dropped = select(is_best, (new, s.best), (s.best, new))
        ends = select(dropped.x < kept.x, (dropped.x, s.high), (s.low, dropped.x))
        is_second = is_best | (new.y <= s.second.y) | (s.second.x == x)
        is_third = (new.y <= s.third.y) | (s.third.x == x) | (s.third.x == s.second.x)
        others = select(is_second, (dropped, s.second), (s.second, select(is_third, new, s.third)))
        s = _Search(*ends, kept, *others, step, before, s.steps + 1)
        return goes_on(s), s

    first = _Search(low, high, start, start, start)
    end = loop(advance, first, goes_on(first))
    status = np.where(end.steps < goal.maxiter, CONVERGED, NOT_CONVERGED)
    return Root(end.best.x, 2 * goal.at(end.best.x), status, end.steps)


def _in_bounds(f: Equation, low: Array, high: Array, *goal: Array) -> Root:
    return _descended(f, low, high, _at(f, low + (3 - 5**0.5) / 2 * (high - low)), Goal(*goal))


def _in_a_bracket(f: Equation, a: Point, b: Point, c: Point, goal: Goal) -> Root:
    """Three points that hold no minimum count as a failure."""
    is_valid = (b.y < np.maximum(a.y, c.y)) & (b.y <= np.minimum(a.y, c.y))
    is_valid &= ((a.x - b.x) * (b.x - c.x) > 0) & np.isfinite(a.x - c.x)
    low, high = np.minimum(a.x, c.x), np.maximum(a.x, c.x)
    failed = Root(b.x, 0.0, NOT_CONVERGED, 0)
    return when(is_valid, lambda _: _descended(f, low, high, b, goal), failed)


def _from_three(f: Equation, a: Array, b: Array, c: Array, *goal: Array) -> Root:
    return _in_a_bracket(f, _at(f, a), _at(f, b), _at(f, c), Goal(*goal))


def _from_two(f: Equation, first: Array, second: Array, *goal: Array) -> Root:
    """Goes downhill, by parabolic or golden leaps, until the function rises again."""

    def beyond(p: Point, q: Point) -> Array:
        return q.x + _GROWTH * (q.x - p.x)

    def leap(i: Array, points: Array) -> tuple[Array, Array]:
        a, b, c = points
        furthest, x = b.x + _LONGEST_LEAP * (c.x - b.x), b.x + _vertex(b, a, c)
        is_between, is_far = (x - c.x) * (b.x - x) > 0, (x - furthest) * (furthest - c.x) >= 0
        is_ahead = (x - furthest) * (c.x - x) > 0
        x = np.where(is_between | is_ahead, x, np.where(is_far, furthest, beyond(b, c)))
        new = _at(f, x)
        is_lower = new.y < c.y
        is_found = is_between & (is_lower | (new.y > b.y))
        found = select(is_lower, (b, new, c), (a, b, new))
        b, c = select(is_ahead & is_lower, (c, new), (b, c))
        again = (is_between & ~is_found) | (is_ahead & is_lower)
        points = select(is_found, found, (b, c, when(again, lambda _: _at(f, beyond(b, c)), new)))
        return (points[2].y < points[1].y) & (i < _MOST_LEAPS), points

    a, b = _at(f, first), _at(f, second)
    a, b = select(a.y < b.y, (b, a), (a, b))
    c = _at(f, beyond(a, b))
    a, b, c = loop(leap, (a, b, c), c.y < b.y)
    return _in_a_bracket(f, a, b, c, Goal(*goal))


def _constant(x: Array) -> Tracer:
    return Tracer(without_gradient(node_of(x)))


def _width(x: Array, goal: Goal) -> Array:
    return _constant(_WIDTH * goal.at(x) + _LEAST_WIDTH * abs(x))


def _minimised(method: Method, objective: Callback, goal: Goal, *starts: Array) -> Array:
    def outputs(f: Function, x: Array) -> list[Array]:
        return [f(x + _width(x, goal)) - f(x - _width(x, goal)), f(x)]

    found = find_root(method, composed(objective, outputs), *starts, *goal)
    ask_python_if(found.met_nan | (found.status != CONVERGED), "a minimum is not found")
    return found.x


@implements(optimize.minimize_scalar)
def _minimize_scalar(
    fun: Any,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: str | None = None,
    tol: float | None = None,
    options: dict[str, Any] | None = None,
) -> Any:
    if (method or "").lower() not in ("", "brent" if bounds is None else "bounded"):
        raise UntraceableError(f"minimize_scalar can't be compiled with method={method!r}")
    args, options = extra_arguments(args), options or {}
    objective = function_of(lambda call, x: [number(call(fun, x, *args))], 0.0)
    most = options.get("maxiter", 500)
    if bounds is None:
        starts = [number(x) for x in ((0, 1) if bracket is None else bracket)]
        goal = Goal(1e-11, options.get("xtol", tol or 1.48e-8), most)
        x = _minimised(_from_two if len(starts) == 2 else _from_three, objective, goal, *starts)
    else:
        low, high = map(number, bounds)
        raise_if_any(~((low <= high) & np.isfinite(high - low)), ValueError("invalid bounds"))
        goal = Goal(options.get("xatol", tol or 1e-5) / 3, _RESOLUTION, most - 1)
        x = _minimised(_in_bounds, objective, goal, low, high)
        # A minimum at a bound moves with it.
        nearest = np.where(x - low < high - x, low, high)
        x = np.where(abs(x - nearest) < _width(x, goal), nearest + _constant(x - nearest), x)
    value = applied(objective.graph, x, *objective.captured)[0]
    report = {"success": True, "status": 0, "message": "Solution found.", "nfev": LOST, "nit": LOST}
    return optimize.OptimizeResult(x=x, fun=value, **report)


@implements(optimize.fminbound)
def _fminbound(
    func: Any,
    x1: Array,
    x2: Array,
    args: Any = (),
    xtol: float = 1e-5,
    maxfun: int = 500,
    full_output: bool = False,
    disp: int = 1,
) -> Any:
    found = _minimize_scalar(func, None, (x1, x2), args, None, xtol, {"maxiter": maxfun})
    return (found.x, found.fun, found.status, found.nfev) if full_output else found.x
