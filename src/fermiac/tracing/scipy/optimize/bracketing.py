"""Methods that narrow a bracket: two points at which a function has opposite signs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fermiac.tracing.control import loop, select, when
from fermiac.tracing.scipy.functions import EPSILON
from fermiac.tracing.scipy.optimize.implicit import (
    CONVERGED,
    NOT_CONVERGED,
    SAME_SIGNS,
    Equation,
    Method,
    Root,
)
from fermiac.tracing.tracer import Array


class Point(NamedTuple):
    x: Array
    y: Array


class Goal(NamedTuple):
    xtol: Array
    rtol: Array
    maxiter: Array

    def at(self, x: Array) -> Array:
        return self.xtol + self.rtol * abs(x)


Found = tuple[Array, Array, Array]
"""The root, whether it meets the goal, and the number of iterations."""


def _from_ends(narrow: Callable[[Equation, Point, Point, Goal], Found]) -> Method:
    """A method of (equation, a, b, *goal), which first looks at the ends."""

    def method(f: Equation, a: Array, b: Array, *settings: Array) -> Root:
        goal, low, high = Goal(*settings), Point(a, f(a)), Point(b, f(b))
        at_an_end = (low.y == 0) | (high.y == 0)
        straddles = _opposite(low, high)
        x, converged, iterations = when(
            straddles & ~f.met_nan,
            lambda _: narrow(f, low, high, goal),
            (np.where(low.y == 0, a, b), at_an_end, 0),
        )
        status = np.where(converged, CONVERGED, np.where(straddles, NOT_CONVERGED, SAME_SIGNS))
        return Root(x, goal.at(x), status, iterations)

    return method


def _opposite(p: Point, q: Point) -> Array:
    return ((p.y < 0) & (q.y > 0)) | ((p.y > 0) & (q.y < 0))


def _slope(p: Point, q: Point) -> Array:
    return (p.y - q.y) / (p.x - q.x)


def secant(p: Point, q: Point) -> Array:
    """Where the line through two points crosses zero, worked out so that nothing overflows."""
    near, far = select(abs(q.y) > abs(p.y), (p, q), (q, p))
    ratio = near.y / far.y
    return (near.x - ratio * far.x) / (1 - ratio)


@_from_ends
def bisect(f: Equation, low: Point, high: Point, goal: Goal) -> Found:
    def halve(i: Array, state: tuple[Array, Array, Found]) -> tuple[Array, tuple[Array, ...]]:
        start, width = state[0], state[1] / 2
        middle = Point(start + width, f(start + width))
        done = (middle.y == 0) | (abs(width) < goal.at(middle.x))
        start = np.where(_opposite(middle, low), start, middle.x)
        found = np.where(done, middle.x, start), done, i + 1
        return ~done & ~f.met_nan & (i + 1 < goal.maxiter), (start, width, found)

    found: Found = loop(halve, (low.x, high.x - low.x, (low.x, False, 0)), goal.maxiter > 0)[2]
    return found


@_from_ends
def ridder(f: Equation, low: Point, high: Point, goal: Goal) -> Found:
    """Ridders (1979): false position, once an exponential factor has lined up three points."""

    def step(i: Array, state: tuple[Point, Point, Array, Found]) -> tuple[Array, tuple[Array, ...]]:
        a, b, tolerance, _ = state
        half = (b.x - a.x) / 2
        middle = Point(a.x + half, f(a.x + half))
        shift = np.where(b.y > a.y, half, -half) * middle.y / np.sqrt(middle.y**2 - a.y * b.y)
        length = np.fmin(abs(shift), abs(half) - tolerance / 2)
        x = middle.x - np.where(shift > 0, length, -length)
        new = Point(x, f(x))
        a, b = select(
            _opposite(new, middle), (new, middle), select(_opposite(new, a), (a, new), (new, b))
        )
        done = (new.y == 0) | (abs(b.x - a.x) < goal.at(x))
        return ~done & ~f.met_nan & (i + 1 < goal.maxiter), (a, b, goal.at(x), (x, done, i + 1))

    tolerance = goal.at(np.minimum(abs(low.x), abs(high.x)))
    found: Found = loop(step, (low, high, tolerance, (0.0, False, 0)), goal.maxiter > 0)[3]
    return found


class _Brent(NamedTuple):
    best: Point
    previous: Point
    contrapoint: Point
    """The root lies between this and the best."""
    step: Array
    step_before: Array
    steps: Array


def _brent(is_hyperbolic: bool, f: Equation, low: Point, high: Point, goal: Goal) -> Found:
    """Brent (1973), chapter 4; with a hyperbola, algorithm M of Bus and Dekker (1975)."""

    def arranged(s: _Brent) -> _Brent:
        gap = s.best.x - s.previous.x
        crossed = s._replace(contrapoint=s.previous, step=gap, step_before=gap)
        s = select(_opposite(s.previous, s.best), crossed, s)
        swapped = s._replace(best=s.contrapoint, previous=s.best, contrapoint=s.best)
        return select(abs(s.contrapoint.y) < abs(s.best.y), swapped, s)

    def is_done(s: _Brent) -> Array:
        return (s.best.y == 0) | (abs(s.contrapoint.x - s.best.x) < goal.at(s.best.x))

    def goes_on(s: _Brent) -> Array:
        return ~is_done(s) & ~f.met_nan & (s.steps < goal.maxiter)

    def interpolated(best: Point, p: Point, c: Point) -> Array:
        to_p, to_c = _slope(p, best), _slope(c, best)
        if is_hyperbolic:
            curved = (c.y - p.y) / (c.y * to_p - p.y * to_c)
        else:
            curved = (c.y * to_c - p.y * to_p) / (to_c * to_p * (c.y - p.y))
        return -best.y * np.where(p.x == c.x, 1 / to_p, curved)

    def advance(_: Array, s: _Brent) -> tuple[Array, _Brent]:
        least, half = goal.at(s.best.x) / 2, (s.contrapoint.x - s.best.x) / 2
        trial = interpolated(s.best, s.previous, s.contrapoint)
        trusted = (abs(s.step_before) > least) & (abs(s.best.y) < abs(s.previous.y))
        trusted &= 2 * abs(trial) < np.minimum(abs(s.step_before), 3 * abs(half) - least)
        step, step_before = select(trusted, (trial, s.step), (half, half))
        x = s.best.x + np.where(abs(step) > least, step, np.copysign(least, half))
        s = _Brent(Point(x, f(x)), s.best, s.contrapoint, step, step_before, s.steps + 1)
        s = select(s.steps < goal.maxiter, arranged(s), s)
        return goes_on(s), s

    start = arranged(_Brent(high, low, low, 0.0, 0.0, 0))
    end = loop(advance, start, goes_on(start))
    converged = is_done(end) & (end.steps < goal.maxiter)
    return end.best.x, converged, end.steps + converged


brentq = _from_ends(functools.partial(_brent, False))
brenth = _from_ends(functools.partial(_brent, True))


class _Enclosure(NamedTuple):
    """The bracket, and the last two points that were dropped from it."""

    a: Point
    b: Point
    d: Point
    e: Point

    @property
    def middle(self) -> Array:
        return (self.a.x + self.b.x) / 2

    def holds(self, x: Array) -> Array:
        return (self.a.x < x) & (x < self.b.x)

    def split(self, f: Equation, x: Array) -> _Enclosure:
        """A point that is a root becomes both ends, and nothing is evaluated after it."""
        a, b, d, _ = self
        is_open = a.x != b.x
        new = Point(x, f(x, counts=is_open))
        after = select(_opposite(new, b), _Enclosure(new, b, a, d), _Enclosure(a, new, b, d))
        return select(is_open, select(new.y == 0, _Enclosure(new, new, d, d), after), self)


@_from_ends
def toms748(f: Equation, low: Point, high: Point, goal: Goal) -> Found:
    """Algorithm 4.1 of Alefeld, Potra and Shi (1995), with one interpolation in each iteration."""

    def iterate(i: Array, state: tuple[_Enclosure, Found]) -> tuple[Array, tuple[Array, ...]]:
        s = state[0]
        width = s.b.x - s.a.x
        cubic = _inverse_cubic(s)
        s = s.split(f, np.where(s.holds(cubic), cubic, _newton_quadratic(s)))
        s = s.split(f, _double_secant(s, goal))
        s = when(s.b.x - s.a.x > width / 2, lambda s: s.split(f, s.middle), s)
        done = s.b.x - s.a.x <= goal.at(s.b.x)
        return ~done & ~f.met_nan & (i + 2 < goal.maxiter), (s, (s.middle, done, i + 2))

    nowhere = Point(np.nan, np.nan)
    start, x = _Enclosure(low, high, nowhere, nowhere), secant(low, high)
    start = start.split(f, np.where(start.holds(x), x, start.middle))
    found: Found = loop(iterate, (start, (start.middle, True, 0)), start.a.x != start.b.x)[1]
    return found


def _inverse_cubic(s: _Enclosure) -> Array:
    """By Neville's scheme; NaN unless the four values are well apart."""
    xs, ys = [p.x for p in s], [p.y for p in s]
    apart = np.True_
    for gap in (1, 2, 3):
        pairs = list(zip(ys, ys[gap:], strict=False))
        xs = [xs[i] + (xs[i + 1] - xs[i]) * p / (p - q) for i, (p, q) in enumerate(pairs)]
        for p, q in pairs:
            apart = apart & (abs(p - q) > 32 * EPSILON)
    return np.where(apart, xs[0], np.nan)


def _newton_quadratic(s: _Enclosure) -> Array:
    """Two of Newton's steps towards the zero of the parabola through three points."""
    a, b, d, _ = s
    slope = _slope(b, a)
    bend = (_slope(d, b) - slope) / (d.x - a.x)
    x: Array = np.where(np.sign(bend) * np.sign(a.y) > 0, a.x, b.x)
    inside = np.True_
    for _step in range(2):
        value = (bend * (x - b.x) + slope) * (x - a.x) + a.y
        moved = x - value / (slope + bend * (2 * x - a.x - b.x))
        inside = inside & s.holds(moved)
        x = np.where(inside, moved, x)
    return np.where(bend == 0, a.x - a.y / slope, np.where(s.holds(x), x, s.middle))


def _double_secant(s: _Enclosure, goal: Goal) -> Array:
    """Twice the secant's step from the better end, so as to land beyond the root."""
    near, far = select(abs(s.a.y) < abs(s.b.y), (s.a, s.b), (s.b, s.a))
    x = near.x - 2 * near.y / _slope(s.b, s.a)
    is_lopsided = np.frexp(near.y)[1] < np.frexp(far.y)[1] - 50
    nudged = near.x + np.copysign(goal.at(x), far.x - near.x)
    nudged = np.where(is_lopsided, (31 * near.x + far.x) / 32, nudged)
    nudged = np.where(s.holds(nudged), nudged, s.middle)
    moved = abs(x - near.x)
    x = np.where(moved <= EPSILON * abs(near.x), nudged, x)
    return np.where(moved > (s.b.x - s.a.x) / 2, s.middle, x)
