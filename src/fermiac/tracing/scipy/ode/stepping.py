"""Chooses each step's length and method, and lands on the times where the equations switch.

As in LSODA (Petzold, 1983), a solve starts with the explicit method, and changes method whenever
the other has looked better for some steps.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.gradient import NotDifferentiableError, linearised
from fermiac.graph.nodes import FLOAT, INT, cast, elementwise, placeholder
from fermiac.tracing.control import loop, select, when
from fermiac.tracing.scipy.ode.methods import (
    Step,
    dormand_prince,
    explicit_cost,
    rodas,
    stiff_cost,
)
from fermiac.tracing.scipy.ode.switches import Switches
from fermiac.tracing.scipy.ode.system import Options, Parameters, System
from fermiac.tracing.tracer import Array, Tracer, node_of

SOUND, STEP_TOO_SMALL, NOT_FINITE, TOO_MANY_STEPS, TOO_MUCH_WORK, STOPPED = range(6)

# A looser solve makes a density rough enough to slow a sampler by more than it saves.
_LOOSEST, _TIGHTEST = 1e-6, 2e-14
_SAFETY, _LEAST_FACTOR, _GREATEST_FACTOR = 0.85, 0.2, 10.0
_RESOLUTION = 2e-15  # the shortest step, as a share of t
_PATIENCE = 8  # steps in which the other method looks better, for a small system
_UNSTABLE = 2.5  # |hλ|; the explicit method is stable up to 3.3
_GAIN = 2.0  # how much longer a stiff step must be
_LARGEST_STIFF = 300  # equations; beyond this a dense Jacobian costs more than it can save


class State(NamedTuple):
    t: Array
    y: Array
    slope: Array
    h: Array
    """The length that the error allows."""
    is_stiff: Array
    doubt: Array
    """Rises with each step for which the other method looked better."""
    caution: Array
    """Multiplies the doubt that it takes to go stiff. It rises each time that doesn't pay."""
    work: Array
    status: Array
    approach: Approach | None


class Approach(NamedTuple):
    """The search for a switch, by secants that are aimed just short of it."""

    switches: Switches
    longest: Array
    overshoots: Array


def tolerances(options: Options) -> tuple[Array, Array]:
    """The rtol and atol that are kept to."""
    factor = _LOOSEST / np.maximum(options.rtol, _LOOSEST)
    return np.maximum(options.rtol * factor, _TIGHTEST), np.maximum(options.atol * factor, 1e-150)


def _lesser(a: Array, b: Array) -> Array:
    """`b` if either is NaN."""
    return np.where(a < b, a, b)


def _greater(a: Array, b: Array) -> Array:
    return np.where(a > b, a, b)


def _inverse_tenth_root(x: Array) -> Array:
    """To within a few percent, since the bits of a float are nearly its logarithm."""
    one = float(np.float64(1).view(INT))
    bits = 1.1 * one - 0.1 * cast(elementwise("bits_of", node_of(x)), FLOAT)
    return Tracer(elementwise("from_bits", cast(bits, INT)))


@functools.lru_cache(64)
def has_stiff_method(system: System) -> bool:
    inputs = [placeholder(*type) for type in system.equations.inputs]
    try:
        linearised(system.equations, inputs, [0, 1])[1]([inputs[1]])
    except NotDifferentiableError:
        return False
    return system.size <= _LARGEST_STIFF


class Stepper:
    def __init__(self, system: System, options: Options, parameters: Parameters) -> None:
        self.system, self.options, self.parameters = system, options, parameters
        self.rtol, self.atol = tolerances(options)
        # A mode for which |hλ| is far beyond what the tolerance allows must have died away.
        self._stiffness = _lesser(1e3 * _inverse_tenth_root(1 / self.rtol.min()) ** 4, _UNSTABLE**2)
        # Every switch costs some steps, which SciPy's limit on them doesn't foresee.
        self.most_steps = options.most_steps if system.switching is None else 2**62

    def start(self, t: Array, y: Array, end: Array) -> State:
        """The first step changes y by about a hundredth (Hairer, Nørsett and Wanner, II.4)."""
        slope = self.system.slope(t, y, self.parameters)
        scale = self.atol + self.rtol * abs(y)
        size, speed = (np.sqrt(((x / scale) ** 2).sum()) for x in (y, slope))
        span = abs(end - t)
        h = np.where(size > 1, _lesser(0.01 * size / speed, 0.01 * span), 1e-6 * span)
        h = _greater(h, 10 * _RESOLUTION * abs(t) + 1e-290)
        status = np.where(np.isfinite(slope + y + span).all(), SOUND, NOT_FINITE)
        approach = None
        if self.system.switching:
            approach = Approach(self.system.switches(t, y, self.parameters), math.inf, 0.0)
        return State(t, y, slope, h, False, 0.0, 1.0, 0.0, status, approach)

    def advance(
        self,
        state: State,
        end: Array,
        most: Array,
        watch: Callable[[Array, State, State, Array, Any], tuple[State, Any]] | None = None,
        notes: Any = None,
    ) -> tuple[State, Any]:
        """Reach `end` in at most so many attempts, or else set the status.

        After each, `watch(number, before, after, crossed, notes)` gives the state and the notes.
        """

        def goes_on(state: State) -> Array:
            return (state.t != end) & (state.status == SOUND)

        def attempt(i: Array, carried: tuple[State, Any]) -> tuple[Array, tuple[State, Any]]:
            before, notes = carried
            after, crossed = self._attempt(before, end)
            if watch:
                after, notes = watch(i, before, after, crossed, notes)
            can_afford = (i + 1 < most) & (after.work < self.options.most_work)
            return goes_on(after) & can_afford, (after, notes)

        state, notes = loop(attempt, (state, notes), goes_on(state))
        why = np.where(state.work < self.options.most_work, TOO_MANY_STEPS, TOO_MUCH_WORK)
        return state._replace(status=np.where(goes_on(state), why, state.status)), notes

    def _attempt(self, state: State, end: Array) -> tuple[State, Array]:
        """The state after one step, taken or not, and whether a switch was just crossed."""
        t, y, approach = state.t, state.y, state.approach
        shortest = _RESOLUTION * abs(t) + 1e-300
        length = _lesser(self.options.max_step, state.h)
        length = _lesser(approach.longest, length) if approach else length
        there = np.where(length < abs(end - t), t + np.copysign(length, end - t), end)
        length = abs(there - t)
        step, work = self._step(state, there)
        ratios = step.error / (self.atol + self.rtol * _greater(abs(y), abs(step.y)))
        error = (ratios * ratios).sum()
        is_taken, crossed = error <= 1, False
        factor = _lesser(_SAFETY * _inverse_tenth_root(error), _GREATEST_FACTOR)
        factor = np.where(error < math.inf, _greater(factor, _LEAST_FACTOR), _LEAST_FACTOR)
        h = length * factor
        # A step that was cut short says little of how long one could be.
        h = np.where(is_taken & (length < 0.99 * state.h), _greater(h, state.h), h)
        if approach:
            approach, is_taken, crossed, h = self._approach(state, there, step.y, error, h)
        status = np.where(error < math.inf, STEP_TOO_SMALL, NOT_FINITE)
        status = np.where(is_taken | (h > shortest), SOUND, status)
        t, y, slope = select(is_taken, (there, step.y, step.slope), (t, y, state.slope))
        is_stiff, doubt, caution = self._method(state, step.stiffness, is_taken)
        work = state.work + work
        return State(t, y, slope, h, is_stiff, doubt, caution, work, status, approach), crossed

    def _step(self, state: State, there: Array) -> tuple[Step, Array]:
        system, parameters, t, y = self.system, self.parameters, state.t, state.y
        step = dormand_prince(system, t, there, y, state.slope, parameters)
        if not has_stiff_method(system):
            return step, explicit_cost(system)
        step = when(state.is_stiff, lambda _: rodas(system, t, there, y, parameters), step)
        return step, np.where(state.is_stiff, stiff_cost(system), explicit_cost(system))

    def _method(self, state: State, stiffness: Array, is_taken: Array) -> tuple[Array, ...]:
        """The new `is_stiff`, `doubt` and `caution`."""
        if not has_stiff_method(self.system):
            return False, 0.0, 1.0
        limit = self._stiffness
        wants_other = np.where(state.is_stiff, stiffness < _GAIN**2 * limit, stiffness > limit)
        evidence = np.where(is_taken, np.where(wants_other, 1.0, -0.5), 0.0)
        doubt = _greater(state.doubt + evidence, 0.0)
        dearer = stiff_cost(self.system) / explicit_cost(self.system)
        changes = doubt >= np.where(state.is_stiff, _PATIENCE, (_PATIENCE + dearer) * state.caution)
        caution = np.where(changes, 3 * state.caution, _greater(state.caution * 0.95, 1.0))
        caution = np.where(state.is_stiff, caution, state.caution)
        return state.is_stiff ^ changes, np.where(changes, 0.0, doubt), caution

    def _approach(
        self, state: State, there: Array, y: Array, error: Array, h: Array
    ) -> tuple[Approach, Array, Array, Array]:
        """A step over a switch is taken only if it is so short that the jump can't matter.

        Returns the new approach, whether the step is taken, whether it crossed, and the next `h`.
        """
        assert state.approach is not None
        before, longest, overshoots = state.approach
        after = self.system.switches(there, y, self.parameters)
        length, floor = abs(there - state.t), 4 * _RESOLUTION * abs(state.t) + 1e-290
        hop = _greater(0.1 * self.rtol.min() * state.h, floor)
        # A value that has decayed to nothing may change sign at every step.
        moved = after.position - before.position
        is_noise = before.reads_state & (abs(moved) < self.atol.min())
        changed = before.changed(after) & (error < math.inf)
        is_short = length < 1.5 * hop
        overshot = (changed & ~is_noise).any() & ~is_short
        is_taken = ((error <= 1) & ~overshot) | (changed.any() & (length < 1.5 * floor))
        # Where the secants keep falling beyond the switch, they are drawn back more and more.
        share = np.where(before.first_changed(after), before.share(after), 0.0).sum()
        share = share * _greater(1 - 0.02 * overshoots**2, 0.5)
        ahead = after.gap(moved > 0) / moved
        ahead = np.where((ahead >= 0) & ~is_noise, ahead, _GREATEST_FACTOR).min()
        aim = np.where(overshot, share, _lesser(ahead, _GREATEST_FACTOR)) * length - 0.5 * hop
        is_near = longest < state.h
        crossed = is_taken & changed.any() & (is_short | is_near)
        longest = np.where(is_taken, math.inf, longest)
        is_aimed = overshot | (is_taken & is_near & ~crossed)
        longest = np.where(is_aimed, _greater(aim, hop), longest)
        h = np.where(overshot, _greater(h, 0.5 * state.h), h)
        h = np.where(overshot | crossed, _greater(_lesser(h, state.h), floor), h)
        switches = select(is_taken, after, before)._replace(reads_state=before.reads_state)
        approach = Approach(switches, longest, np.where(overshot, overshoots + 1, 0.0))
        return approach, is_taken, crossed, h
