"""Methods that iterate from a guess: Newton's, Halley's, the secant and Steffensen's.

The equation's outputs after the first are its derivatives, if the user gave any.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fermiac.tracing.control import loop, select, when
from fermiac.tracing.scipy.optimize.bracketing import Goal, Point, secant
from fermiac.tracing.scipy.optimize.implicit import (
    CONVERGED,
    FLAT,
    NOT_CONVERGED,
    Equation,
    Method,
    Root,
)
from fermiac.tracing.tracer import Array

_ARRAY_OFFSET = np.finfo(float).eps ** 0.33  # of the secant's second point
_DIRECT = 10  # iterations, within which rounding has little time to grow
_NUDGE = 1e-11  # relative; far more than rounding
_APART = 1e3  # tolerances, since a multiple root is found only roughly


def _is_close(x: Array, before: Array, goal: Goal) -> Array:
    return ((abs(x - before) <= goal.at(before)) & np.isfinite(before)) | (x == before)


def _goes_on(root: Root, goal: Goal) -> Array:
    return (root.status == NOT_CONVERGED) & (root.iterations < goal.maxiter) & ~np.isnan(root.x)


def _checked_for_chaos(method: Method) -> Method:
    """Wandering amplifies rounding, so a long iteration is repeated from a nearby guess."""

    def checked(f: Equation, x0: Array, *others: Array) -> Root:
        root = method(f, x0, *others)

        def differs(_: Array) -> Array:
            tally = f.tally.value
            again = method(f, x0 + _NUDGE * (abs(x0) + abs(root.x)), *others)
            f.tally.value = tally
            is_apart = abs(again.x - root.x) > _APART * (root.error + _NUDGE * abs(root.x))
            is_apart |= abs(again.iterations - root.iterations) > 1
            return (is_apart & ((root.status == CONVERGED) | (again.status == CONVERGED))).any()

        return root._replace(is_chaotic=when(root.iterations > _DIRECT, differs, False))

    return checked


@_checked_for_chaos
def newton(f: Equation, x0: Array, *settings: Array) -> Root:
    goal = Goal(*settings)

    def advance(i: Array, root: Root) -> tuple[Array, Root]:
        value = f(root.x)
        slope = f(root.x, 1, counts=value != 0)
        step, stays = value / slope, (value == 0) | (slope == 0)
        if f.outputs > 2:
            bend = step * f(root.x, 2, counts=~stays) / slope / 2
            step = np.where(abs(bend) < 1, step / (1 - bend), step)
        x = np.where(stays, root.x, root.x - step)
        status = np.where(_is_close(x, root.x, goal), CONVERGED, NOT_CONVERGED)
        status = np.where(stays & (value != 0), FLAT, status)
        root = Root(x, goal.at(x), status, i + (value != 0))
        return _goes_on(root, goal), root

    return loop(advance, Root(x0, 0.0, NOT_CONVERGED, 0))


@_checked_for_chaos
def secants(f: Equation, x0: Array, x1: Array, *settings: Array) -> Root:
    """The status is `FLAT` where two different points have one value."""
    goal = Goal(*settings)

    def advance(i: Array, state: tuple[Point, Point, Root]) -> tuple[Array, tuple[Array, ...]]:
        older, newer, _ = state
        is_level = older.y == newer.y
        x = np.where(is_level, (older.x + newer.x) / 2, secant(older, newer))
        status = np.where(_is_close(x, newer.x, goal), CONVERGED, NOT_CONVERGED)
        root = Root(x, goal.at(x), np.where(is_level, FLAT, status), i + 1)
        newest = Point(x, f(x, counts=root.status == NOT_CONVERGED))
        return _goes_on(root, goal), (newer, newest, root)

    first, second = Point(x0, f(x0)), Point(x1, f(x1))
    first, second = select(abs(second.y) < abs(first.y), (second, first), (first, second))
    root: Root = loop(advance, (first, second, Root(x0, 0.0, NOT_CONVERGED, 0)))[2]
    return root


class _Entries(NamedTuple):
    """For arrays, all entries go on until the last is done."""

    x: Array
    unsettled: Array
    sloped: Array
    iterations: Array = 0

    @staticmethod
    def starting(x0: Array) -> _Entries:
        return _Entries(x0, np.ones(x0.shape, bool), np.ones(x0.shape, bool))

    def after(self, x: Array, step: Array, sloped: Array, tolerance: Array) -> _Entries:
        unsettled = np.where(sloped, abs(step) >= tolerance, self.unsettled)
        return _Entries(x, unsettled, sloped, self.iterations + 1)

    def is_moving(self) -> Array:
        return (self.unsettled & self.sloped).any()

    def root(self, tolerance: Array) -> Root:
        status = np.where(self.unsettled, np.where(self.sloped, NOT_CONVERGED, FLAT), CONVERGED)
        return Root(self.x, tolerance, status, self.iterations)


@_checked_for_chaos
def newton_on_arrays(f: Equation, x0: Array, tolerance: Array, maxiter: Array) -> Root:
    def advance(i: Array, s: _Entries) -> tuple[Array, _Entries]:
        value, slope = f(s.x), f(s.x, 1)
        step = value / slope
        if f.outputs > 2:
            step = step / (1 - step * f(s.x, 2) / slope / 2)
        s = s.after(np.where(slope != 0, s.x - step, s.x), step, slope != 0, tolerance)
        s = s._replace(unsettled=s.unsettled & (value != 0).any())
        return s.is_moving() & (i + 1 < maxiter), s

    return loop(advance, _Entries.starting(x0)).root(tolerance)


@_checked_for_chaos
def secants_on_arrays(f: Equation, x0: Array, tolerance: Array, maxiter: Array) -> Root:
    def advance(i: Array, state: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
        s, older, x, was_sloped = state
        newer = Point(x, f(x))
        sloped = newer.y != older.y
        step = newer.y * (newer.x - older.x) / (newer.y - older.y)
        level = np.where(was_sloped | ~sloped.any(), (newer.x + older.x) / 2, older.x)
        s = s.after(np.where(sloped, newer.x - step, level), step, sloped, tolerance)
        moving = s.is_moving()
        # Out of iterations, SciPy gives the point before the last.
        given = s._replace(x=np.where(moving, x, s.x))
        return moving & (i + 1 < maxiter), (given, newer, s.x, was_sloped & sloped)

    x1 = x0 * (1 + _ARRAY_OFFSET) + np.where(x0 >= 0, _ARRAY_OFFSET, -_ARRAY_OFFSET)
    start = _Entries.starting(x0)
    end: _Entries = loop(advance, (start, Point(x0, f(x0)), x1, start.sloped))[0]
    return end.root(tolerance)


def fixed_point(f: Equation, x0: Array, xtol: Array, maxiter: Array, accelerated: Array) -> Root:
    """Of the equation's second output, by plain iteration or with Aitken's acceleration."""

    def advance(i: Array, root: Root) -> tuple[Array, Root]:
        once = f(root.x, 1)
        twice = f(once, 1, counts=accelerated != 0)
        bend = twice - 2 * once + root.x
        x = np.where(bend != 0, root.x - (once - root.x) ** 2 / bend, twice)
        x = np.where(accelerated != 0, x, once)
        scale = np.where(root.x != 0, abs(root.x), 1.0)
        done = (abs(x - root.x) / scale < xtol).all()
        root = Root(x, xtol * scale, np.where(done, CONVERGED, NOT_CONVERGED), i + 1)
        return ~done & ~np.isnan(x).any() & (i + 1 < maxiter), root

    return loop(advance, Root(x0, np.zeros(x0.shape), NOT_CONVERGED, 0), maxiter > 0)
