"""The gradient of a solution, by the discrete adjoint of the steps that were taken.

Its cost doesn't grow with the number of parameters. The solve keeps its state at each time that was
asked for. From the last to the first, each stretch is solved again onto a tape, which is read back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fermiac.graph.gradient import NotDifferentiableError
from fermiac.tracing.control import empty, get_row, loop, repeat, select, set_row, when
from fermiac.tracing.scipy.ode.methods import dormand_prince, jacobian, rodas_stages
from fermiac.tracing.scipy.ode.stepping import (
    SOUND,
    State,
    Stepper,
    has_stiff_method,
)
from fermiac.tracing.scipy.ode.system import Options, Parameters, System, subroutine, vjp
from fermiac.tracing.tracer import Array

_TAPE = 1024  # steps, a power of 2; a longer stretch is solved again for each tapeful


class Form(NamedTuple):
    system: System
    wanted: tuple[bool, ...]
    """For each parameter."""


class Cotangents(NamedTuple):
    y: Array
    parameters: Parameters
    """Of those that are wanted."""

    def plus(self, y: Array, parameters: Sequence[Array]) -> Cotangents:
        """With another cotangent of y, and more for the parameters."""
        return Cotangents(y, tuple(map(np.add, self.parameters, parameters)))


@subroutine
def adjoint(
    form: Form, states: State, seeds: Array, options: Options, parameters: Parameters
) -> tuple[Cotangents, Array]:
    """The cotangents of y0 and the parameters, and those of the times, from those of each y."""
    stepper, last = Stepper(form.system, options, parameters), len(seeds) - 1
    seeds = np.where((states.status == SOUND)[:, None], seeds, 0.0)

    def stretch(i: Array, total: Cotangents) -> Cotangents:
        total = total._replace(y=total.y + get_row(seeds, last - i))
        start, end = get_row(states, last - i - 1), get_row(states.t, last - i)
        return _back_over(form, stepper, start, end, total)

    zeros = [np.zeros(x.shape) for x, w in zip(parameters, form.wanted, strict=True) if w]
    total = repeat(last, stretch, Cotangents(np.zeros(form.system.size), tuple(zeros)))
    moved = np.concatenate([-total.y[None], seeds[1:]])
    of_times = np.where(moved == 0, 0.0, moved * states.slope).sum(1)
    return total._replace(y=total.y + seeds[0]), of_times


class _Entry(NamedTuple):
    """An attempted step, which ends where the next one starts."""

    t: Array
    y: Array
    is_stiff: Array
    crossed: Array


def _back_over(
    form: Form, stepper: Stepper, start: State, end: Array, total: Cotangents
) -> Cotangents:
    system, parameters = form.system, stepper.parameters
    may_be_stiff, has_switches = has_stiff_method(system), start.approach is not None

    def record(
        i: Array, before: State, after: State, crossed: Array, notes: tuple[Array, _Entry]
    ) -> tuple[State, tuple[Array, _Entry]]:
        entry = _Entry(before.t, before.y, before.is_stiff, crossed if has_switches else None)
        set_row(notes[1], i & _TAPE - 1, entry)
        return after, (i + 1, notes[1])

    def tapeful(_: Array, carried: tuple[Array, Cotangents]) -> tuple[Array, tuple[Array, ...]]:
        most, total = carried
        crossings = empty((_TAPE,), "bool") if has_switches else None
        tape = _Entry(
            empty((_TAPE,)), empty((_TAPE, system.size)), empty((_TAPE,), "bool"), crossings
        )
        state, (count, tape) = stepper.advance(start, end, most, record, (0, tape))

        def step_back(i: Array, carried: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
            there, after, total = carried
            t, y, is_stiff, crossed = get_row(tape, (count - 1 - i) & _TAPE - 1)
            if has_switches:
                jump = (t, there, y, after, parameters)
                total = when(crossed, lambda total: _over_a_jump(form, *jump, total), total)
            step = (t, there, y, parameters)
            total = select(is_stiff, total, _over_explicit(form, *step, total))
            if may_be_stiff:
                total = when(is_stiff & (t != there), lambda x: _over_stiff(form, *step, x), total)
            return i + 1 < np.minimum(count, _TAPE), (t, y, total)

        total = loop(step_back, (state.t, state.y, total), count > 0)[2]
        return count > _TAPE, (count - _TAPE, total)

    matters = (total.y != 0).any()
    result: Cotangents = loop(tapeful, (stepper.most_steps, total), matters)[1]
    return result


def _over_explicit(
    form: Form, t: Array, there: Array, y: Array, parameters: Parameters, total: Cotangents
) -> Cotangents:
    def step(y: Array, *parameters: Array) -> Array:
        slope = form.system.slope(t, y, parameters)
        return dormand_prince(form.system, t, there, y, slope, parameters).y

    of_y, *others = vjp(step, (y, *parameters), (True, *form.wanted))[1](total.y)
    return total.plus(of_y, others)


@subroutine
def _over_stiff(
    form: Form, t: Array, there: Array, y: Array, parameters: Parameters, total: Cotangents
) -> Cotangents:
    system, args, wanted = form.system, (y, *parameters), (True, *form.wanted)
    derivatives, pull = vjp(lambda y, *rest: jacobian(system, t, y, rest), args, wanted)

    def step(derivatives: Array, y: Array, *parameters: Array) -> Array:
        return rodas_stages(system, t, there, y, derivatives, parameters)[0]

    of_derivatives, of_y, *others = vjp(step, (derivatives, *args), (True, *wanted))[1](total.y)
    total = total.plus(of_y, others)
    try:
        of_y, *others = map(_finite, pull(of_derivatives))
    except NotDifferentiableError:  # the term vanishes with the step, so the gradient is near
        return total
    return total.plus(total.y + of_y, others)


@subroutine
def _over_a_jump(
    form: Form,
    t: Array,
    there: Array,
    y: Array,
    after: Array,
    parameters: Parameters,
    total: Cotangents,
) -> Cotangents:
    """If a switch comes later, the old slope holds for longer (Rozenvasser, 1967)."""
    system = form.system
    old, new = system.switches(t, y, parameters), system.switches(there, after, parameters)

    def gaps(t: Array, y: Array, *parameters: Array) -> Array:
        return system.switches(t, y, parameters).gap(new.level > old.level)

    pull = vjp(gaps, (t, y, *parameters), (True, True, *form.wanted))[1]
    of_t, of_y, *others = pull(1.0 * old.first_changed(new))
    slope = system.slope(t, y, parameters)
    jump = system.slope(there, after, parameters) - slope
    weight = (total.y * jump).sum() / (of_t + (of_y * slope).sum())
    return total.plus(total.y + _finite(weight * of_y), [_finite(weight * x) for x in others])


def _finite(x: Array) -> Array:
    return np.where(np.isfinite(x), x, 0.0)
