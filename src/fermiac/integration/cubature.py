"""An integral over a box: search the integrand, cut at its poles, choose an estimator, and run."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fermiac.backends.placement import off_the_gpu
from fermiac.errors import InputError
from fermiac.integration.choice import best_estimator
from fermiac.integration.estimator import Estimator
from fermiac.integration.estimators import Estimators
from fermiac.integration.goal import Goal
from fermiac.integration.integrand import Integrand
from fermiac.integration.job import Job
from fermiac.integration.rules import NotFiniteError
from fermiac.integration.search import PilotSearch, pilot_search
from fermiac.integration.settings import SETTINGS
from fermiac.integration.splitting import parts_of, summed
from fermiac.integration.stopping import Runs
from fermiac.model.parameters import Floats
from fermiac.results.estimate import Estimate
from fermiac.tracing.distribution import Distribution


def over_box(
    job: Job,
    integrand: Integrand,
    method: str = "auto",
    proposal: Distribution | None = None,
    hints: Floats | None = None,
) -> Estimate:
    """`hints` are points near the mass."""
    runs, n = job.runs(), job.goal.n

    def search(integrand: Integrand) -> PilotSearch:
        with off_the_gpu():
            return pilot_search(integrand, runs.seed(), n, hints)

    whole = search(integrand)
    boxes = [] if proposal or whole.boundaries.diverges_at else parts_of(whole)
    if len(boxes) <= 1 or (n or math.inf) < 2 * len(boxes):
        return _over_part(job, whole, runs, method, proposal)
    parts = [part for box in boxes if (part := search(integrand.over(box))).modes]
    estimate = _over_parts(job, parts or [whole], runs, method)
    estimate.evaluations += 0 if n else integrand.evaluations
    return estimate


def _over_parts(job: Job, parts: list[PilotSearch], runs: Runs, method: str) -> Estimate:
    def each(goal: Goal) -> Iterator[Estimate]:
        for i, part in enumerate(parts):
            # After Ctrl-C, the parts that are left get only a short run.
            own = Goal(n=1024) if job.supervisor.interrupted else goal.shared(i, len(parts))
            yield _over_part(job, part, runs.branch(own), method)

    whole = summed(estimates := list(each(job.goal)))
    magnitude = np.abs([estimate.value for estimate in estimates]).sum(axis=0)
    is_slow = not parts[0].integrand.budget.affords(SETTINGS.pilot.most, SETTINGS.brief)
    allowed = job.goal.allowed(whole.value, magnitude, is_slow)
    if job.goal.n or whole.problems or np.all(whole.error <= allowed):
        return whole
    # The parts cancel, so each needs more than the goal's own digits.
    return summed(list(each(replace(job.goal, rtol=0, atol=0.7 * np.ravel(allowed)))))


def _over_part(
    job: Job, search: PilotSearch, runs: Runs, method: str, proposal: Distribution | None = None
) -> Estimate:
    integrand = search.integrand
    job.diverges |= bool(search.boundaries.diverges_at)
    runs.check = lambda run: search.check(run.extremes(2), run.magnitude)

    def work() -> list[str]:
        estimators = Estimators(search, runs)
        if proposal:
            estimator = estimators.under(proposal)
        else:
            estimator = best_estimator(estimators) if method == "auto" else estimators.named(method)
        problems = _boundary_problems(search, estimator, runs)
        is_zero = not (search.modes or runs.pilot(estimator).hits.any())
        runs.finish(estimator, hopeless=bool(problems) or is_zero)
        return problems or runs.problems(integrand.describe, search.locations)

    try:
        estimate = job.estimate(runs, integrand.function, work)
    except NotFiniteError as fault:
        if np.isfinite(integrand.batch(fault.point[None])).all():
            raise InputError(
                f"the integral overflows a float, near {integrand.describe(fault.point)}; scale "
                "the function down"
            ) from None
        integrand.refuse(fault.point)
    estimate.notes += search.boundaries.notes
    estimate.evaluations += 0 if job.goal.n else integrand.evaluations
    return estimate


def _boundary_problems(search: PilotSearch, estimator: Estimator, runs: Runs) -> list[str]:
    boundaries = search.boundaries
    if boundaries.diverges_at:
        return [
            f"The integral diverges {boundaries.diverges_at}: the function's absolute value has no "
            "finite integral there."
        ]
    if estimator.lost < 1e-15 or not estimator.is_out_of_reach(runs.pilot(estimator)):
        return []
    if estimator.lost > boundaries.lost:
        return [
            "The integral may diverge in a corner of the limits: it is still growing where a "
            "float can no longer follow it."
        ]
    return [
        f"About {boundaries.lost:.1g} of the integral lies out of a float's reach, "
        f"{boundaries.lost_at}. Change variables so that a singular limit is at 0, or the tail "
        "falls faster."
    ]
