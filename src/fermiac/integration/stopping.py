"""How long to run, and whether to believe the result.

Stopping when the error looks small is biased, since it looks smallest when the large values have
been missed. So earlier runs only choose a length, and the answer comes from a run of fresh points,
as in Stein's two-stage procedure.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.integration.accumulator import Accumulator, power_of_two
from fermiac.integration.estimator import Estimator
from fermiac.integration.goal import Goal
from fermiac.integration.settings import SETTINGS
from fermiac.model.budget import Limit
from fermiac.model.parameters import Floats
from fermiac.model.progress import Progress
from fermiac.results.tails import FEWEST_HITS

_SHORTEST = 2**16  # a final run is no shorter than this, unless its pilot was


class Runs:
    """The work towards one answer. `best` is the run to report, whenever the work ends."""

    def __init__(self, goal: Goal, seed: np.random.SeedSequence, progress: Progress) -> None:
        self.goal, self._seed, self._progress = goal, seed, progress
        self.check: Callable[[Accumulator], None] = lambda _: None
        """Compares the compiled function with the user's, at a run's most extreme points."""
        self.evaluations = self._checked_at = 0
        self.best: tuple[Estimator, Accumulator] | None = None
        self.history: list[tuple[int, Floats, Floats]] = []
        self.shortfall = ""
        """Why the goal was not met, if that was only for want of evaluations."""

    def branch(self, goal: Goal) -> Runs:
        return Runs(goal, self.seed(), self._progress)

    def seed(self) -> np.random.SeedSequence:
        return self._seed.spawn(1)[0]

    def pilot(self, estimator: Estimator, limit: Limit = SETTINGS.pilot) -> Accumulator:
        """The estimator's first run, which is made only once."""
        if not estimator.runs:
            n = min(estimator.rule.budget.evaluations(limit), estimator.limit / 4)
            self._run(estimator, power_of_two(max(n, 2)))
        return estimator.runs[0]

    def finish(self, estimator: Estimator, least: float = 0, hopeless: bool = False) -> Accumulator:
        """Run for the fixed length, or until the goal is met or is plainly out of reach.

        A run that meets the goal has at `least` so many points, if the limit allows. One that is
        `hopeless` is only a pilot.
        """
        if self.goal.n is not None:
            self._run(estimator, self.goal.n, final=True)
        else:
            self.pilot(estimator)
            self.best, self.shortfall = (estimator, estimator.runs[-1]), ""
            if not hopeless:
                self.shortfall = self._reach_goal(estimator, min(least, estimator.limit))
        assert self.best is not None
        self.check(self.best[1])
        return self.best[1]

    def _reach_goal(self, estimator: Estimator, least: float) -> str:
        """Makes longer and longer runs, and returns any shortfall."""
        pilot, run, rate = estimator.runs[0], estimator.runs[-1], 0.5
        is_net, limit = estimator.rule.is_balanced, estimator.limit
        # While a run is unreliable its error means nothing, and runs grow blindly up to this.
        blind_limit = min(max(estimator.brief, _SHORTEST), limit)
        while True:
            needed = max(estimator.needed(run, rate), least)
            is_known = run.is_reliable and needed < math.inf
            may_grow = run.points < max(blind_limit / 2, 0 if is_known else least)
            step = min(SETTINGS.growth * run.points, max(blind_limit, least) if may_grow else limit)
            is_feasible = is_known and needed <= limit
            if not (is_feasible or may_grow):
                return _too_long(needed, limit) if is_known else ""
            # A run says little about a far longer one of a net, or if it has few hits.
            is_near = needed <= step or (not is_net and (run.error <= 0.1 * run.magnitude).all())
            if final := bool(is_feasible and is_near):
                n = max(needed, min(run.points, _SHORTEST) if run is pilot else run.points)
            elif is_known and is_net:
                # This run won't be reported, so it stays well short of the one that will.
                n = min(step, max(4 * run.points, estimator.needed(run, rate=1) / 8))
            else:
                n = step
            n = min(_net_length(n, rate if final else 1), limit) if is_net else n
            # A net's error may drop all at once. Far under the goal, that is no trick of chance.
            is_costly = n * estimator.rule.budget.price > SETTINGS.growth * SETTINGS.pilot.work
            may_do = is_net and is_costly
            earlier, run = run, self._run(estimator, math.ceil(n), final or may_do)
            final |= may_do and run.is_reliable and estimator.meets_goal(run, share=0.5)
            if final and (shortfall := _final_shortfall(estimator, run, blind_limit)) is not None:
                return shortfall
            if is_net and run.points > 2 * earlier.points:
                rates = _rate(earlier, run), _rate(pilot, run)
                rate = float(np.clip(np.mean(rates) - 0.1, 0.5, 1))

    def _run(self, estimator: Estimator, n: int, final: bool = False) -> Accumulator:
        history: list[tuple[int, Floats, Floats]] = []
        before, rival = self.evaluations, self.best[1].points if self.best else 0
        for run in estimator.rule.run(n, self.seed(), final):
            done = run.points + run.spare
            self.evaluations = before + done
            if done == n or (final and (not history or done >= 2 * history[-1][0])):
                history.append((done, run.value, estimator.error(run)))
            if done >= rival or done == n:
                self.best, self.history = (estimator, run), history
            # A mismatch starts the whole run again, so a long run looks for one early and often.
            if self.evaluations > max(2 * self._checked_at, estimator.brief / 4):
                self.check(run)
                self._checked_at = self.evaluations
            self._progress.update(estimator.rule.name if final else "pilot", done, n)
        estimator.runs.append(run)
        return run

    def problems(self, describe: Callable[[Any], str], modes: Any = None) -> list[str]:
        """What is wrong with the best run. `describe` names a point, such as a row of `modes`."""
        assert self.best is not None
        (estimator, run), found = self.best, []
        shapes, heavy = run.tails
        if not run.hits.any():
            found.append(
                f"There were no hits: the function was 0 at all {run.points:,} points, which "
                "shows only that it is rarely anything else. Aim the points where it isn't 0, with "
                "narrower limits or a proposal."
            )
        elif run.has_few_hits.any():
            found.append(
                f"There were too few hits: the function was other than 0 at only about "
                f"{run.hits[run.has_few_hits].min()} of the {run.points:,} points, and an error "
                f"needs {FEWEST_HITS}."
            )
        elif heavy.any():
            k = shapes[heavy].max()
            verdict = "the integral or mean may diverge" if k > 0.85 else "the error is too small"
            place = describe(run.extremes(1)[0])
            found.append(
                f"The variance seems infinite (Pareto k = {k:.2f}), so {verdict}: a few huge "
                f"values dominate{place and ', near ' + place}. If they have a bound, they are too "
                "rare for this run."
            )
        allowed = SETTINGS.lost_share * self.goal.tolerance(run, is_slow=True)
        if (mode := estimator.missed_mode(run, run.error if self.goal.n else allowed)) is not None:
            found.append(
                f"The points may have missed a narrow peak at {describe(modes[mode])}, which "
                f"holds about {estimator.masses[mode].sum():.2g}."
            )
        return [*found, *filter(None, [self.shortfall])]


def _final_shortfall(estimator: Estimator, run: Accumulator, blind_limit: float) -> str | None:
    """After a run that was meant to be the last: any shortfall, or None if a longer one may do."""
    is_long = run.points > blind_limit / 2
    if not run.is_reliable:
        return "" if is_long else None
    needed = estimator.needed(run)
    if estimator.meets_goal(run):
        return "" if estimator.rule.is_balanced or is_long or needed < 8 * run.points else None
    is_last = run.points > estimator.limit / 2 or needed <= run.points
    return "The goal was not met; raise max_evaluations." if is_last else None


def _too_long(needed: float, limit: float) -> str:
    return (
        f"The goal would take about {needed:.1g} evaluations, and the limit is {limit:.1g}. Raise "
        "rtol, atol or max_evaluations, or give n."
    )


@np.errstate(all="ignore")
def _rate(earlier: Accumulator, later: Accumulator) -> float:
    """The power of n by which the error fell."""
    gain = np.nanmin(np.log(earlier.error / later.error), initial=np.inf)
    return float(gain / np.log(later.points / earlier.points))


def _net_length(points: float, rate: float) -> float:
    """At least as good as so many, though what is past a power of two only adds replicates."""
    whole = power_of_two(points)
    return whole * min(math.ceil(8 * (points / whole) ** (2 * rate)) / 8, 2)
