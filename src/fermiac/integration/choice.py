"""Chooses the plan whose pilot promises the least work, trying the plainer ones first."""

from __future__ import annotations

import functools
import math

import numpy as np

from fermiac.integration.accumulator import Accumulator
from fermiac.integration.estimators import DRAWING_COST, Estimators
from fermiac.integration.goal import Estimator

_NOT_WORTH_TUNING = 4e9  # arithmetic that takes about as long as fitting another rule
_IDEAL_VARIANCE = 0.2  # of a mixture's weights, over their squared mean
_EVEN = 0.2  # a point's share of the error, over the mean absolute value
_FITTING_COST = 5e6  # of a mixture, for each entry of a scale matrix


def best_estimator(estimators: Estimators) -> Estimator:
    runs, compiled = estimators.runs, estimators.integrand.compiled
    tried, n, work_of = [estimators.qmc()], runs.goal.n, functools.partial(_work, estimators)
    if (n and n < (2**10 if compiled else 2**15)) or _is_even(estimators, tried[0]):
        return tried[0]
    slight = _NOT_WORTH_TUNING if compiled else 2e4 * estimators.cost
    work, sound = work_of(tried[0])
    if not (sound and work < slight):
        tried.append(mapped := estimators.mapped())
        if _is_doubtful(estimators, mapped):
            runs.look_again(mapped)
        work, sound = work_of(leader := min(tried, key=work_of))
        if not sound or (work >= slight and (n or work > _ideal_work(estimators, leader))):
            tried.append(estimators.mixture)
    # Missing some of the mass makes a rule look efficient, so those that found less are out.
    steady = [pilot for pilot in map(runs.pilot, tried) if not runs.is_unreliable(pilot)]
    fair = [
        estimator
        for estimator in tried
        if not any(_falls_short(runs.pilot(estimator), x) for x in steady)
    ]
    return min(fair or tried, key=work_of)


def _is_doubtful(estimators: Estimators, estimator: Estimator) -> bool:
    # A pilot that has not met a peak says nothing of the variance that it will add.
    pilot = estimators.runs.pilot(estimator)
    missed = estimator.missed_mode(pilot, estimators.runs.goal.tolerance(pilot, False))
    return estimators.runs.is_unreliable(pilot) or missed is not None


def _is_even(estimators: Estimators, estimator: Estimator) -> bool:
    """So even already that it would gain less from a fitted rule than fitting one costs."""
    pilot = estimators.runs.pilot(estimator)
    is_even = (pilot.error * math.sqrt(pilot.points) < _EVEN * pilot.magnitude).all()
    is_sound = not (
        estimators.runs.is_unreliable(pilot) or estimators.runs.is_out_of_reach(estimator)
    )
    return bool(is_even and is_sound and estimator.missed_mode(pilot, pilot.error) is None)


def _falls_short(pilot: Accumulator, other: Accumulator) -> bool:
    noise = 5 * np.hypot(pilot.error, other.error)
    return bool(
        ((abs(pilot.value - other.value) > noise) & (pilot.magnitude < other.magnitude)).any()
    )


def _ideal_work(estimators: Estimators, leader: Estimator) -> float:
    """Of a mixture that fits as well as one ever does. Tight goals leave it behind a net."""
    pilot = estimators.runs.pilot(leader)
    allowed = estimators.runs.goal.tolerance(pilot, False).clip(1e-320)
    with np.errstate(over="ignore"):
        points = _IDEAL_VARIANCE * ((pilot.magnitude / allowed) ** 2).max()
    dimension = estimators.box.dimension
    each = estimators.cost + DRAWING_COST * dimension + 1000
    return float(points * each + _FITTING_COST * dimension**2)


def _work(estimators: Estimators, estimator: Estimator) -> tuple[float, bool]:
    """An estimate, and whether the pilot was sound."""
    pilot, n = estimators.runs.pilot(estimator), estimators.runs.goal.n
    unreliable = _is_doubtful(estimators, estimator)
    rate = 0.5 + 0.5 / math.sqrt(1 + estimators.box.dimension) * estimator.rule.is_balanced
    work = (
        estimators.runs.needed(estimator, pilot, rate)
        * estimator.rule.cost
        * (1000 if unreliable else 1)
    )
    if estimators.runs.is_out_of_reach(estimator):
        return math.inf, False
    if n is None:
        return work, not unreliable
    # With a fixed length, a better rule is worth its tuning once the run costs as much.
    is_brief = n * estimator.rule.cost < _NOT_WORTH_TUNING
    return work, is_brief and not unreliable and estimator.missed_mode(pilot, pilot.error) is None
