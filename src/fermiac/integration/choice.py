"""Chooses the plan whose pilot promises the least work, trying the plainer ones first."""

from __future__ import annotations

import functools
import math

import numpy as np

from fermiac.integration.accumulator import Accumulator
from fermiac.integration.goal import Plan
from fermiac.integration.plans import DRAWING_COST, Plans

_NOT_WORTH_TUNING = 4e9  # arithmetic that takes about as long as fitting another rule
_IDEAL_VARIANCE = 0.2  # of a mixture's weights, over their squared mean
_EVEN = 0.2  # a point's share of the error, over the mean absolute value
_FITTING_COST = 5e6  # of a mixture, for each entry of a scale matrix


def best_plan(plans: Plans) -> Plan:
    runs, compiled = plans.runs, plans.integrand.compiled
    tried, n, work_of = [plans.qmc()], runs.goal.n, functools.partial(_work, plans)
    if (n and n < (2**10 if compiled else 2**15)) or _is_even(plans, tried[0]):
        return tried[0]
    slight = _NOT_WORTH_TUNING if compiled else 2e4 * plans.cost
    work, sound = work_of(tried[0])
    if not (sound and work < slight):
        tried.append(mapped := plans.mapped())
        if _is_doubtful(plans, mapped):
            runs.look_again(mapped)
        work, sound = work_of(leader := min(tried, key=work_of))
        if not sound or (work >= slight and (n or work > _ideal_work(plans, leader))):
            tried.append(plans.mixture)
    # Missing some of the mass makes a rule look efficient, so those that found less are out.
    steady = [pilot for pilot in map(runs.pilot, tried) if not runs.is_shaky(pilot)]
    fair = [plan for plan in tried if not any(_falls_short(runs.pilot(plan), x) for x in steady)]
    return min(fair or tried, key=work_of)


def _is_doubtful(plans: Plans, plan: Plan) -> bool:
    # A pilot that has not met a peak says nothing of the variance that it will add.
    pilot = plans.runs.pilot(plan)
    missed = plan.missed_peak(pilot, plans.runs.goal.tolerance(pilot, False))
    return plans.runs.is_shaky(pilot) or missed is not None


def _is_even(plans: Plans, plan: Plan) -> bool:
    """So even already that it would gain less from a fitted rule than fitting one costs."""
    pilot = plans.runs.pilot(plan)
    is_even = (pilot.error * math.sqrt(pilot.points) < _EVEN * pilot.magnitude).all()
    is_sound = not (plans.runs.is_shaky(pilot) or plans.runs.is_out_of_reach(plan))
    return bool(is_even and is_sound and plan.missed_peak(pilot, pilot.error) is None)


def _falls_short(pilot: Accumulator, other: Accumulator) -> bool:
    noise = 5 * np.hypot(pilot.error, other.error)
    return bool(
        ((abs(pilot.value - other.value) > noise) & (pilot.magnitude < other.magnitude)).any()
    )


def _ideal_work(plans: Plans, leader: Plan) -> float:
    """Of a mixture that fits as well as one ever does. Tight goals leave it behind a net."""
    pilot = plans.runs.pilot(leader)
    allowed = plans.runs.goal.tolerance(pilot, False).clip(1e-320)
    with np.errstate(over="ignore"):
        points = _IDEAL_VARIANCE * ((pilot.magnitude / allowed) ** 2).max()
    dimension = plans.box.dimension
    each = plans.cost + DRAWING_COST * dimension + 1000
    return float(points * each + _FITTING_COST * dimension**2)


def _work(plans: Plans, plan: Plan) -> tuple[float, bool]:
    """An estimate, and whether the pilot was sound."""
    pilot, n = plans.runs.pilot(plan), plans.runs.goal.n
    shaky = _is_doubtful(plans, plan)
    rate = 0.5 + 0.5 / math.sqrt(1 + plans.box.dimension) * plan.rule.is_balanced
    work = plans.runs.needed(plan, pilot, rate) * plan.rule.cost * (1000 if shaky else 1)
    if plans.runs.is_out_of_reach(plan):
        return math.inf, False
    if n is None:
        return work, not shaky
    # With a fixed length, a better rule is worth its tuning once the run costs as much.
    is_brief = n * plan.rule.cost < _NOT_WORTH_TUNING
    return work, is_brief and not shaky and plan.missed_peak(pilot, pilot.error) is None
