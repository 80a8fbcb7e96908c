"""Chooses the estimator whose pilot promises the least work, trying the plainer ones first."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fermiac.integration.accumulator import Accumulator
from fermiac.integration.estimator import Estimator
from fermiac.integration.estimators import Estimators
from fermiac.integration.settings import SETTINGS


class _Candidate(NamedTuple):
    estimator: Estimator
    pilot: Accumulator
    work: float
    """The arithmetic that it would take to meet the goal."""
    is_sound: bool
    """Whether its pilot can be trusted."""


def best_estimator(estimators: Estimators) -> Estimator:
    """Of a plain Sobol net, the net through a VEGAS grid, and a mixture fitted to the modes."""
    search, n, plain = estimators.search, estimators.runs.goal.n, estimators.qmc()
    # A fitted rule would be aimed at the modes that were found, and away from any others.
    if search.boundaries.diverges_at or not (search.is_complete and estimators.modes):
        return plain
    if n and n < estimators.budget.evaluations(SETTINGS.untuned):
        return plain
    best = _tried(estimators, plain)
    if _will_do(best):
        return plain
    best = _cheaper(best, _tried(estimators, estimators.mapped()))
    if _will_do(best) or (best.is_sound and not n and best.work <= _ideal_work(estimators, best)):
        return best.estimator
    return _cheaper(best, _tried(estimators, estimators.mixture())).estimator


def _tried(estimators: Estimators, estimator: Estimator) -> _Candidate:
    pilot, goal, rule = estimators.runs.pilot(estimator), estimator.goal, estimator.rule
    if estimator.is_out_of_reach(pilot):
        return _Candidate(estimator, pilot, math.inf, is_sound=False)
    # A net's advantage over independent points fades with the dimension.
    rate = 0.5 + 0.5 / math.sqrt(1 + estimators.box.dimension) * rule.is_balanced
    points, allowed = estimator.needed(pilot, rate), goal.tolerance(pilot, is_slow=False)
    if has_missed := estimator.missed_mode(pilot, allowed) is not None:
        # The pilot says nothing of that mode's error, which is its mass over a power of its hits.
        with np.errstate(all="ignore"):
            hits = np.nan_to_num((estimator.masses / allowed) ** (1 / rate))
            points = max(points, (np.exp(-estimator.log_shares.clip(-600, 0)) @ hits).max())
    work = points * rule.budget.price * (1 if pilot.is_reliable else 1000)
    return _Candidate(estimator, pilot, work, pilot.is_reliable and not has_missed)


def _cheaper(first: _Candidate, second: _Candidate) -> _Candidate:
    return second if second.work < first.work else first


def _will_do(candidate: _Candidate) -> bool:
    """Whether its whole run would cost less than fitting another rule."""
    estimator, pilot, work, is_sound = candidate
    if n := estimator.goal.n:
        work = max(work, n * estimator.rule.budget.price)
        is_sound = is_sound and estimator.missed_mode(pilot, pilot.error) is None
    return is_sound and work < SETTINGS.tuning.work


def _ideal_work(estimators: Estimators, best: _Candidate) -> float:
    """Of a mixture that fits as well as one ever does. Tight goals leave it behind a net."""
    allowed = best.estimator.goal.tolerance(best.pilot, is_slow=False).clip(1e-320)
    with np.errstate(over="ignore"):
        points = SETTINGS.ideal_variance * ((best.pilot.magnitude / allowed) ** 2).max()
    fitting = SETTINGS.fitting_cost * estimators.box.dimension**2
    return float(points * estimators.mixture_budget(components=5).price + fitting)
