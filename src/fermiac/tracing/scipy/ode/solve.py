"""The solution at given times, as a call with its own gradient rule."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import approximately
from fermiac.graph.control import Pull, Rerun, call_ruled
from fermiac.graph.nodes import Node
from fermiac.tracing.control import get_row, repeat, set_row, stack_for
from fermiac.tracing.scipy.ode import reference
from fermiac.tracing.scipy.ode.adjoint import Form, adjoint
from fermiac.tracing.scipy.ode.methods import explicit_cost
from fermiac.tracing.scipy.ode.stepping import SOUND, STEP_TOO_SMALL, State, Stepper, tolerances
from fermiac.tracing.scipy.ode.system import Method, Options, Parameters, System, subroutine
from fermiac.tracing.tracer import Array, Tracer, node_of
from fermiac.tracing.trees import leaves

USUAL_STEPS = 100


class Problem(NamedTuple):
    y0: Array
    times: Array
    """The first is that of `y0`, and the others lead away from it."""
    options: Options
    parameters: Parameters

    @staticmethod
    def of(args: Sequence[Any]) -> Problem:
        first = 2 + len(Options._fields)
        return Problem(args[0], args[1], Options(*args[2:first]), tuple(args[first:]))

    def nodes(self) -> list[Node]:
        return [node_of(x) for x in leaves(self)]


class Solution(NamedTuple):
    y: Array
    """A row for each time, of NaN if it wasn't reached."""
    status: Array
    work: Array


@subroutine
def _states(system: System, problem: Problem) -> State:
    """The solver's state at each time."""
    y0, times, options, parameters = problem
    stepper = Stepper(system, options, parameters)
    first = stepper.start(times[0], y0, times[-1])

    def stretch(i: Array, carried: tuple[State, State]) -> tuple[State, State]:
        state, states = carried
        state = stepper.advance(state, get_row(times, i + 1), stepper.most_steps)[0]
        set_row(states, i + 1, state)
        return state, states

    set_row(states := stack_for(first, len(times)), 0, first)
    return repeat(len(times) - 1, stretch, (first, states))[1]


@subroutine
def _solution(_: None, states: State) -> Solution:
    is_reached = (states.status == SOUND) | (np.arange(len(states.t)) == 0)
    y = np.where(is_reached[:, None], states.y, math.nan)
    return Solution(y, states.status[-1], states.work[-1])


@dataclass(frozen=True)
class Solve:
    system: System
    method: Method
    count: int
    """Of the times."""

    @property
    def cost(self) -> float:
        return (USUAL_STEPS + self.count) * explicit_cost(self.system)

    def __call__(self, *args: Node) -> Sequence[Node]:
        return self.linearised([], *args)[0]

    def linearised(self, wanted: list[bool], *args: Node) -> tuple[Sequence[Node], Pull]:
        problem = Problem.of(list(map(Tracer, args)))
        states = _states(self.system, problem)

        def pull(cotangents: list[Node]) -> list[Node | None]:
            form = Form(self.system, Problem.of(wanted).parameters)
            total, of_times = adjoint(form, states, cotangents[0], *problem[2:])
            found = iter(total.parameters)
            others = [node_of(next(found)) if is_wanted else None for is_wanted in form.wanted]
            return [node_of(total.y), node_of(of_times), *[None] * len(problem.options), *others]

        return [node_of(x) for x in _solution(None, states)], pull

    def by_reference(self, rerun: Rerun, *args: NDArray[Any]) -> list[Any]:
        y = reference.solution(self.system, self.method, rerun, *Problem.of(args))
        return [y, SOUND if np.isfinite(y).all() else STEP_TOO_SMALL, 0.0]


def solve(system: System, method: Method, problem: Problem) -> Solution:
    rule = Solve(system, method, len(problem.times))
    y, status, work = map(Tracer, call_ruled(rule, problem.nodes()))
    rtol, atol = tolerances(problem.options)
    return Solution(Tracer(approximately(y.node, node_of(atol + rtol * abs(y)))), status, work)


def solve_in_any_order(system: System, method: Method, problem: Problem) -> Solution:
    """For times that all lie on one side of the first."""
    order = np.argsort(abs(problem.times - problem.times[0]), kind="stable")
    solution = solve(system, method, problem._replace(times=Tracer(node_of(problem.times))[order]))
    return solution._replace(y=solution.y[np.argsort(order)])
