"""Bisects the interval with the largest error, and extrapolates where that lies at a singularity.

The rules and constants are those of QUADPACK's QAGS. Intervals are only ever added: bisection
number k, which is *stage* k, makes rows 2k - 1 and 2k. So every lane works on the same row.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fermiac.tracing.control import get_row, loop, repeat, select, set_row, stack_for, when
from fermiac.tracing.scipy.functions import EPSILON, Function
from fermiac.tracing.scipy.quadrature.extrapolation import Limit, Sequence, extrapolated
from fermiac.tracing.scipy.quadrature.kronrod import Estimate, Rule, estimate, heights
from fermiac.tracing.tracer import Array

NEVER = 2**62


class Scheme(NamedTuple):
    rule: Rule
    limit: int
    """The most intervals."""
    vector_norm: str | None = None
    """For `quad_vec`, "2" or "max". It always bisects once, and never extrapolates."""

    def norm(self, x: Array) -> Array:
        return np.sqrt((x * x).sum()) if x.shape and self.vector_norm == "2" else abs(x).max()


class Interval(NamedTuple):
    left: Array
    right: Array
    depth: Array
    bisected_at: Array = NEVER


class _Acceleration(NamedTuple):
    """Each round bisects down to one more level, and adds the sum that it reaches to a sequence."""

    sequence: Sequence
    best: Limit
    source: Sequence
    """The sequence as it was when it gave the best limit."""
    level: Array = 2
    is_levelling: Array = False
    """Whether this round has reached its level, and now attends to the wider intervals."""
    is_on: Array = True
    idle_rounds: Array = 0
    tolerance: Array = 0.0
    neglected: Array = 0.0
    """The error of the wider intervals, at the best limit."""


class Integral(NamedTuple):
    intervals: Interval
    estimates: Estimate
    rows: Array
    value: Array
    error: Array
    acceleration: _Acceleration
    parent: Array = 0
    """The row that was last bisected."""
    stalls: Array = np.zeros(3, int)
    """Bisections that gained nothing, before and while levelling, and those that lost."""
    is_running: Array = True
    has_failed: Array = False
    is_extrapolated: Array = False
    diverges: Array = False


class Goal(NamedTuple):
    scheme: Scheme
    epsabs: Array
    epsrel: Array

    def tolerance(self, value: Array) -> Array:
        return np.maximum(self.epsabs, self.epsrel * self.scheme.norm(value))

    def needs_more(self, first: Estimate) -> Array:
        """Given the rule's estimate for the whole range."""
        is_met = (first.error <= self.tolerance(first.value)) & first.is_resolved
        is_met = (is_met | (first.error == 0)) & (self.scheme.vector_norm is None)
        return ~is_met & np.isfinite(first.value).all()


def integrate(goal: Goal, f: Function, a: Array, b: Array, first: Estimate) -> Integral:
    scheme, tolerance = goal.scheme, goal.tolerance

    def add_row(row: Array, s: Integral) -> Integral:
        left, right, *_ = get_row(s.intervals, row)
        new = estimate(scheme.rule, heights(scheme.rule, f, left, right), right - left, scheme.norm)
        set_row(s.estimates, row, new)
        is_running = s.is_running & np.isfinite(new.value).all()
        return s._replace(rows=row + 1, value=s.value + new.value, is_running=is_running)

    def advance(stage: Array, s: Integral) -> tuple[Array, Integral]:
        s = _reviewed(scheme, s, 2 * stage, tolerance)
        s = when(
            s.is_running, lambda s: repeat(2, lambda j, s: add_row(2 * stage + 1 + j, s), s), s
        )
        return s.is_running, s

    rows = stack_for((Interval(a, b, 0), first), 2 * scheme.limit + 1)
    set_row(rows, 0, (Interval(a, b, 0), first))
    acceleration = _Acceleration(Sequence(), Limit(0.0, np.inf, 0), Sequence())
    start = Integral(*rows, 1, first.value, first.error, acceleration)
    end = loop(advance, start, goal.needs_more(first))
    if scheme.vector_norm:
        return end
    return when(end.acceleration.best.error < np.inf, lambda s: _concluded(s, tolerance), end)


def _reviewed(scheme: Scheme, s: Integral, i: Array, tolerance: Callable[..., Array]) -> Integral:
    """At the end of a stage: stop, or choose an interval and write its halves."""
    stage = i >> 1
    s = when(i > 0, lambda s: _with_stalls(scheme, s, i), s)
    value, error, worst, wide = _survey(s, i)
    is_met = (error <= tolerance(value)) & (i > 0)
    at_roundoff = (i == 0) & (error <= 100 * EPSILON * s.estimates.size[0])
    failed = s.has_failed | (stage + 1 >= scheme.limit) | (at_roundoff & (error > tolerance(value)))
    s = s._replace(value=value, error=error, parent=worst, has_failed=failed)
    s = s._replace(is_running=~is_met & ~failed)
    if not scheme.vector_norm:
        goes_on = s.is_running & s.acceleration.is_on
        s = when(goes_on, lambda s: _accelerated(s, stage, wide, tolerance), s)

    def bisected(intervals: Interval) -> Interval:
        left, right, depth, _ = get_row(intervals, s.parent)
        middle = (left + right) / 2
        set_row(intervals.bisected_at, s.parent, stage + 1)
        set_row(intervals, i + 1, Interval(left, middle, depth + 1))
        set_row(intervals, i + 2, Interval(middle, right, depth + 1))
        return intervals

    return s._replace(intervals=when(s.is_running, bisected, s.intervals))


def _with_stalls(scheme: Scheme, s: Integral, i: Array) -> Integral:
    """Notes whether rounding has kept the last bisection from helping."""
    old, first, second = (get_row(s.estimates, row) for row in (s.parent, i - 1, i))
    value, error = first.value + second.value, first.error + second.error
    is_stalled = scheme.norm(old.value - value) <= 1e-5 * scheme.norm(value)
    is_stalled &= error >= 0.99 * old.error
    levelling, has_lost = s.acceleration.is_levelling, (i >= 20) & (error > old.error)
    signs = np.stack([is_stalled & ~levelling, is_stalled & levelling, has_lost])
    stalls = s.stalls + (signs & first.is_resolved & second.is_resolved)
    left, right, *_ = get_row(s.intervals, s.parent)
    is_a_point = np.maximum(abs(left), abs(right)) <= (1 + 100 * EPSILON) * abs(left + right) / 2
    failed = (stalls[0] + stalls[1] >= 10) | (stalls[2] >= 20) | is_a_point
    return s._replace(stalls=stalls, has_failed=failed)


class _Worst(NamedTuple):
    """Of some intervals: the row with the largest error, that error, and the sum of them all."""

    row: Array = 0
    largest: Array = -1.0
    total: Array = 0.0

    def including(self, is_one: Array, row: Array, error: Array) -> _Worst:
        chosen = select(error > self.largest, (row, error), self[:2])
        return select(is_one, _Worst(*chosen, self.total + error), self)


def _survey(s: Integral, i: Array) -> tuple[Array, Array, Array, _Worst]:
    """The sum, its error, the worst row, and the worst of the intervals above the round's level."""

    def include(row: Array, state: tuple[Array, _Worst, _Worst]) -> tuple[Array, _Worst, _Worst]:
        interval, (value, error, *_) = get_row(s.intervals, row), get_row(s.estimates, row)
        is_whole = interval.bisected_at == NEVER
        is_wide = is_whole & (interval.depth < s.acceleration.level)
        total = state[0] + np.where(is_whole, value, 0.0)
        return (
            total,
            state[1].including(is_whole, row, error),
            state[2].including(is_wide, row, error),
        )

    value, worst, wide = repeat(i + 1, include, (np.zeros(s.value.shape), _Worst(), _Worst()))
    return value, worst.total, worst.row, wide


def _accelerated(
    s: Integral, stage: Array, wide: _Worst, tolerance: Callable[..., Array]
) -> Integral:
    def appended(x: _Acceleration) -> _Acceleration:
        return x._replace(sequence=x.sequence.appended(s.value, stage))

    def end_round(s: Integral) -> Integral:
        x = s.acceleration
        limit, sequence = extrapolated(x.sequence)
        is_stuck = (x.idle_rounds >= 5) & (x.best.error < 1e-3 * s.error)
        improved = x._replace(
            best=limit,
            source=x.sequence,
            idle_rounds=0,
            tolerance=tolerance(limit.value),
            neglected=wide.total,
        )
        x = select(limit.error < x.best.error, improved, x._replace(idle_rounds=x.idle_rounds + 1))
        x = x._replace(
            sequence=sequence, level=x.level + 1, is_levelling=False, is_on=sequence.length > 1
        )
        is_running = ~is_stuck & (x.best.error > x.tolerance)
        return s._replace(acceleration=x, is_running=is_running, has_failed=is_stuck)

    x = s.acceleration
    levelling = x.is_levelling | (get_row(s.intervals.depth, s.parent) >= x.level)
    allowed = np.where(stage <= 1, tolerance(s.value), x.tolerance)
    ends = levelling & ((wide.total <= allowed) | (s.stalls[1] >= 5))
    x = when((stage <= 1) | ends, appended, x._replace(is_levelling=levelling, tolerance=allowed))
    parent = np.where(levelling & ~ends, wide.row, s.parent)
    return when(ends, end_round, s._replace(acceleration=x, parent=parent))


def _concluded(s: Integral, tolerance: Callable[..., Array]) -> Integral:
    """Chooses between the sum and its limit, and tests the limit for signs of divergence."""
    value, error, _ = s.acceleration.best
    has_stalled = s.stalls[1] >= 5
    error, failed = error + has_stalled * s.acceleration.neglected, s.has_failed | has_stalled
    has_zero = (value == 0) | (s.value == 0)
    is_worse = np.where(has_zero, error > s.error, error / abs(value) > s.error / abs(s.value))
    first = get_row(s.estimates, 0)
    cancels = abs(first.value) < (1 - 50 * EPSILON) * first.size
    cancels &= np.maximum(abs(value), abs(s.value)) <= first.size / 100
    diverges = (value / s.value < 0.01) | (value / s.value > 100) | (s.error > abs(s.value))
    keeps_sum = ~(s.error > tolerance(s.value)) | (failed & is_worse)
    diverges &= ~cancels & ~keeps_sum
    s, failed = s._replace(diverges=diverges), failed | diverges
    ours = s.value, s.error, s.has_failed
    value, error, failed = select(keeps_sum, ours, (value, error, failed))
    return s._replace(value=value, error=error, has_failed=failed, is_extrapolated=~keeps_sum)
