"""Finds when the user's events happen. A solve to those times then gives the states."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import approximately, without_gradient
from fermiac.graph.control import Pull, Rerun, call_ruled
from fermiac.graph.nodes import Node
from fermiac.tracing.control import map_rows, when
from fermiac.tracing.scipy.ode import reference
from fermiac.tracing.scipy.ode.methods import explicit_cost
from fermiac.tracing.scipy.ode.solve import USUAL_STEPS, Problem
from fermiac.tracing.scipy.ode.stepping import (
    SOUND,
    STEP_TOO_SMALL,
    STOPPED,
    State,
    Stepper,
    tolerances,
)
from fermiac.tracing.scipy.ode.system import Method, Parameters, System, subroutine, vjp
from fermiac.tracing.tracer import Array, Tracer, node_of

_MOST_KEPT = 64  # times of an event that doesn't end the solve


class Event(NamedTuple):
    direction: float
    terminal: int
    """The count at which it ends the solve, or 0."""

    @property
    def capacity(self) -> int:
        return self.terminal or _MOST_KEPT


class Found(NamedTuple):
    times: Array
    """A row for each event, filled up with the starting time."""
    counts: Array
    end: Array
    status: Array
    work: Array


@dataclass(frozen=True)
class Search:
    """Its results have no gradient; `moving` gives them one."""

    system: System
    method: Method
    events: tuple[Event, ...]

    @property
    def cost(self) -> float:
        return USUAL_STEPS * explicit_cost(self.system)

    @property
    def width(self) -> int:
        return max(event.capacity for event in self.events)

    def __call__(self, *args: Node) -> Sequence[Node]:
        return [node_of(x) for x in _search(self, Problem.of(list(map(Tracer, args))))]

    def linearised(self, wanted: list[bool], *args: Node) -> tuple[Sequence[Node], Pull]:
        return self(*args), lambda _: [None] * len(args)

    def by_reference(self, rerun: Rerun, *args: NDArray[Any]) -> list[Any]:
        problem = Problem.of(args)
        times, end, status = reference.events(
            self.system, self.method, self.events, rerun, *problem
        )
        rows = [[*found, *[problem.times[0]] * self.width][: self.width] for found in times]
        return [rows, list(map(len, times)), end, (SOUND, STOPPED, STEP_TOO_SMALL)[status], 0.0]


@subroutine
def _search(form: Search, problem: Problem) -> Found:
    y0, (start, end), options, parameters = problem
    stepper, count = Stepper(form.system, options, parameters), len(form.events)
    directions, terminal = map(np.array, zip(*form.events, strict=True))

    def watch(_: Array, before: State, after: State, __: Array, found: Found) -> tuple[State, Any]:
        assert before.approach is not None and after.approach is not None
        old, new = before.approach.switches, after.approach.switches
        change = (new.level - old.level)[:count]
        # A function that lands on 0 has had its event, and doesn't have another as it leaves.
        is_fresh = (old.level[:count] != 0) | (before.t == start)
        happens = (abs(change) > 0) & (change * directions >= 0) & is_fresh

        def note(found: Found) -> Found:
            times = before.t + (after.t - before.t) * old.share(new)[:count]
            is_next = happens[:, None] & (found.counts[:, None] == np.arange(form.width))
            counts = found.counts + happens
            stops = happens & (counts == terminal)
            return found._replace(
                times=np.where(is_next, times[:, None], found.times),
                counts=counts,
                end=np.where(stops.any(), times[stops.argmax()], found.end),
                status=np.where(stops.any(), STOPPED, SOUND),
            )

        found = when(happens.any(), note, found)
        return after._replace(status=np.maximum(after.status, found.status)), found

    nothing = Found(start * np.ones((count, form.width)), np.zeros(count, int), end, SOUND, 0.0)
    first = stepper.start(start, y0, end)
    state, found = stepper.advance(first, end, stepper.most_steps, watch, nothing)
    last = np.where(state.status == STOPPED, found.end, state.t)
    return Found(found.times, found.counts, last, state.status, state.work)


def search(system: System, method: Method, events: Sequence[Event], problem: Problem) -> Found:
    found = Found(*map(Tracer, call_ruled(Search(system, method, tuple(events)), problem.nodes())))
    error = tolerances(problem.options)[0].max() * abs(found.times - problem.times[0])
    return found._replace(times=Tracer(approximately(node_of(found.times), node_of(error))))


@subroutine
def _rates(
    form: tuple[System, int], times: Array, ys: Array, parameters: Parameters
) -> tuple[Array, Array]:
    """At each time, the slope, and how fast one event's function changes."""
    system = form[0]

    def rates(point: tuple[Array, Array]) -> tuple[Array, Array]:
        slope = system.slope(*point, parameters)
        pull = vjp(lambda t, y: _gap(form, t, y, parameters), point, (True, True))[1]
        of_t, of_y = pull(1.0)
        return slope, of_t + (of_y * slope).sum()

    result: tuple[Array, Array] = map_rows(rates, (times, ys))
    return result


def _gap(form: tuple[System, int], t: Array, y: Array, parameters: Parameters) -> Array:
    return form[0].switches(t, y, parameters).position[form[1]]


@subroutine
def _gaps(form: tuple[System, int], times: Array, ys: Array, parameters: Parameters) -> Array:
    return map_rows(lambda point: _gap(form, point[0], point[1], parameters), (times, ys))


def moving(
    system: System, number: int, times: Array, ys: Array, parameters: Parameters
) -> tuple[Array, Array]:
    """The same times and states of one event, with gradients by the implicit function theorem."""

    def fixed(x: Array) -> Array:
        return Tracer(without_gradient(node_of(x)))

    slopes, rates = map(fixed, _rates((system, number), times, ys, parameters))
    gaps = _gaps((system, number), times, ys, parameters)
    is_regular = (abs(rates) > 0) & (abs(gaps) < math.inf)
    delays = np.where(is_regular, (fixed(gaps) - gaps) / rates, 0.0)
    return times + delays, ys + delays[:, None] * slopes
