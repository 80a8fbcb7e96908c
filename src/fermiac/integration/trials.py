"""The plain mean of independent random trials, or of a function of independent draws.

A run's error says nothing of an outcome that it never met. So a trial gets many tries where they
are cheap, and is searched for rare outcomes before the run ends.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.backends.plain import Point, describe
from fermiac.integration.accumulator import Accumulator, power_of_two
from fermiac.integration.estimator import Estimator
from fermiac.integration.integrand import budget_of
from fermiac.integration.job import Job
from fermiac.integration.rare_branches import Shortfall, unseen_branch
from fermiac.integration.rules import Independent, NotFiniteError
from fermiac.integration.settings import SETTINGS
from fermiac.integration.vector_function import VectorFunction
from fermiac.model.budget import Budget
from fermiac.model.pointwise import one_per_lane
from fermiac.results.estimate import Estimate
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


def over_trials(
    job: Job, function: VectorFunction, draw: Callable[[Generator], Array] | None
) -> Estimate:
    """The mean of the function at draws, or else of the function of the generator itself."""

    def trial(rng: Generator, _: Any = None) -> tuple[Array, Array]:
        if draw is None:
            return np.zeros(()), function((), rng)
        x = draw(rng)
        return x, function((x,))

    def point(x: Any) -> Point:
        return (np.asarray(x)[()],) if draw else ()

    runs = job.runs()
    budget = budget_of(lambda *state: trial(Generator(*state)), np.uint64(0), np.uint64(1))
    examples = () if draw is None else (one_per_lane(draw)(4, runs.seed()),)
    function.check(examples)
    loops = function.witnesses.long_loops() if function.compiled and draw is None else 0.0
    budget = budget.with_overhead(5 * function.size + loops)
    estimator = Estimator(Independent("mean", trial, None, budget, function.size), job.goal)
    if draw is not None:
        runs.check = lambda run: function.check_beside(run.magnitude, (run.extremes(2),))

    def work() -> list[str]:
        if job.goal.n is None:
            runs.pilot(estimator, SETTINGS.trial_pilot)
        run = runs.finish(estimator, 0 if job.goal.n else _least_length(function, examples))
        while True:
            problems = runs.problems(lambda x: describe(point(x)))
            if not (rare := _rare_outcome(function, estimator, run)):
                return problems
            if runs.shortfall or not _is_within_reach(rare, estimator, run):
                return [*problems, rare.text]
            run = runs.finish(estimator, least=rare.trials)

    try:
        return job.estimate(runs, function, work)
    except NotFiniteError as fault:
        function.refuse(point(fault.point), fault.value)


def _rare_outcome(
    function: VectorFunction, estimator: Estimator, run: Accumulator
) -> Shortfall | None:
    """One that could move the mean, and that the run is too short to weigh."""
    if not function.random:
        return None
    # The search calls the trial some dozens of times, which would show in a short and slow run.
    is_short = run.points < estimator.rule.budget.evaluations(SETTINGS.pilot)
    if is_short and function.budget.calls_python and _least_length(function, ()) < run.points:
        return None
    return unseen_branch(function, run.points, run.value, estimator.error(run))


def _is_within_reach(rare: Shortfall, estimator: Estimator, run: Accumulator) -> bool:
    """Whether the limit allows a run that weighs the outcome, and then one that meets the goal."""
    # An outcome of chance p that moves the mean by s adds s² / p to the variance of a trial,
    # and `rare.trials` is 30 / p.
    shift = rare.shift * estimator.error(run)
    allowed = estimator.goal.allowed(abs(run.value) + shift, run.magnitude + shift, is_slow=True)
    needed = rare.trials * max(1, float((shift / allowed).min()) ** 2 / 30)
    return run.points < rare.trials and needed <= estimator.limit


def _least_length(function: VectorFunction, examples: Point) -> int:
    """A pilot is short for any call into Python, since it may be slow. A cheap one gets more."""
    limit = SETTINGS.python_trials
    if not function.budget.calls_python:
        return 0
    from fermiac.integration.call_cost import call_cost  # which a compiled run needn't load

    first = tuple(x[:1] for x in examples)
    cost = call_cost(
        lambda rng: function.plain.map(first, [rng if function.random else None]),
        most=limit.work / (SETTINGS.trial_pilot.calls or 1),
    )
    count = min(Budget(cost, calls_python=True).evaluations(limit), limit.most)
    # Rounded, so that a cache or an executor, which may change the cost a little, changes nothing.
    return power_of_two(count)
