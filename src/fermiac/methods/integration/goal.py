"""How long to run, and whether to believe the result.

Stopping when the error looks small is biased, since it looks smallest when the large values have
been missed. So earlier points only choose a length, and the answer comes from fresh ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fermiac.methods.integration.peaks import miss_chance, points_to_see
from fermiac.methods.integration.rules import Rule
from fermiac.methods.integration.tally import Tally, power_of_two
from fermiac.methods.parameters import Floats
from fermiac.methods.progress import Progress
from fermiac.results.tails import FEWEST_HITS

BRIEF_WORK = 3e10  # arithmetic that takes under a second
_MOST_WORK = 1.5e13  # and a few minutes
_PILOT_WORK = 2e7
_ZERO_SHARE = 0.1  # of rtol: the default atol, as a share of the integral of abs(f)
_GROWTH = 16


@dataclass(frozen=True)
class Goal:
    n: int | None
    rtol: float
    atol: Any
    most: int | None

    def tolerance(self, tally: Tally, hurried: bool) -> Floats:
        """Without an `atol`, a slow function that cancels is held to less."""
        if self.atol is not None:
            return np.asarray(self.atol + self.rtol * abs(tally.value))
        floor = tally.magnitude * (1 if hurried else _ZERO_SHARE)
        return np.asarray(self.rtol * np.maximum(abs(tally.value), floor))


@dataclass
class Plan:
    """A rule, and what is known beforehand about the mass that it could miss."""

    rule: Rule
    log_shares: Floats = field(default_factory=lambda: np.zeros(0))
    """Of its points, that fall on each peak."""
    masses: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    lost: float = 0.0
    """The share of the integral that no point can reach."""
    pilot: Tally | None = None

    def unseen(self, tally: Tally) -> Floats:
        return np.asarray(miss_chance(self.log_shares, tally.points) @ self.masses)

    def error(self, tally: Tally) -> Floats:
        error = np.hypot(tally.error, self.unseen(tally) + self.lost * tally.magnitude)
        # A value that was always 0 might have been as large as the others at the next point.
        return np.where(tally.hits > 0, error, np.maximum(error, tally.unseen_step))

    def missed_peak(self, tally: Tally, allowed: Floats) -> int | None:
        """The peak most in doubt, if they matter beside this error."""
        if not (self.unseen(tally) > allowed).any():
            return None
        doubts = miss_chance(self.log_shares, tally.points) * self.masses.sum(axis=1)
        return int(doubts.argmax())


class Runs:
    """The work towards one answer. `best` is the run to report, whenever the work ends."""

    def __init__(self, goal: Goal, seed: np.random.SeedSequence, progress: Progress) -> None:
        self.goal, self._seed, self._progress = goal, seed, progress
        self.evaluations = 0
        self.best: tuple[Plan, Tally] | None = None
        self.history: list[tuple[int, Floats, Floats]] = []
        self.shortfall = ""

    def seed(self) -> np.random.SeedSequence:
        return self._seed.spawn(1)[0]

    def limit(self, rule: Rule) -> float:
        return self.goal.n or self.goal.most or _MOST_WORK / rule.cost

    def pilot(self, plan: Plan) -> Tally:
        if plan.pilot is None:
            n = np.clip(_PILOT_WORK / plan.rule.cost, 1024, 2**16)
            plan.pilot = self._run(plan, power_of_two(max(min(n, self.limit(plan.rule) / 4), 2)))
        return plan.pilot

    def needed(self, plan: Plan, tally: Tally, rate: float = 0.5) -> float:
        """The points that would meet the goal with a margin, if errors fall as n ** -rate."""
        seen = tally.hits > 0
        if not seen.any():
            return math.inf
        margin = 0.7 if plan.rule.is_balanced else 0.88

        def for_error(hurried: bool) -> float:
            with np.errstate(all="ignore"):
                excess = (tally.error / (margin * self.goal.tolerance(tally, hurried)))[seen].max()
                return float(tally.points * excess ** (1 / rate))

        points = max(for_error(True), min(for_error(False), BRIEF_WORK / plan.rule.cost))
        # A peak is worth finding even when it is a little lighter than the error allowed.
        allowed = 0.1 * self.goal.tolerance(tally, False) / max(len(plan.masses), 1)
        matters = (plan.masses > allowed).any(axis=1)
        return max(points, points_to_see(plan.log_shares[matters]).max(initial=0))

    def is_shaky(self, tally: Tally) -> bool:
        return bool(tally.tails[1].any() or ((tally.hits > 0) & tally.has_few_hits).any())

    def finish(self, plan: Plan, hopeless: bool = False) -> None:
        """Run for the fixed length, or until the goal is met or is plainly out of reach."""
        if self.goal.n is not None:
            self._run(plan, self.goal.n, final=True)
            return
        tally, rate, limit = self.pilot(plan), 0.5, self.limit(plan.rule)
        self.best = plan, tally
        patience = min(max(BRIEF_WORK / plan.rule.cost, 2**16), limit)
        while not hopeless:
            needed, shaky = self.needed(plan, tally, rate), self.is_shaky(tally)
            step = min(_GROWTH * tally.points, limit if tally.points > patience / 2 else patience)
            is_known = not shaky and needed < math.inf
            # A pilot says little about a far longer run of a net, or one that it has few hits for.
            is_near = needed <= step or (
                not plan.rule.is_balanced and (tally.error <= 0.1 * tally.magnitude).all()
            )
            if final := is_known and is_near and needed <= limit:
                n = max(needed, tally.points)
            elif tally.points < patience / 2 or (is_known and needed <= limit):
                n = step
            else:
                if is_known:
                    self.shortfall = (
                        f"The goal would take about {needed:.1g} evaluations, and the limit is "
                        f"{limit:.1g}. Raise rtol or max_evaluations, or give n."
                    )
                return
            n = min(2 * power_of_two(n - 1), limit) if plan.rule.is_balanced else n
            earlier, tally = tally, self._run(plan, math.ceil(n), final)
            if final and not self.is_shaky(tally) and self._is_met(plan, tally):
                return
            if final and (tally.points > limit / 2 or n >= patience / 2 and self.is_shaky(tally)):
                self.shortfall = "" if self._is_met(plan, tally) else "The goal was not met."
                return
            if final and not self._is_met(plan, tally) and self.needed(plan, tally) <= n:
                self.shortfall = "The goal was not met."
                return
            if plan.rule.is_balanced and tally.points > 2 * earlier.points:
                with np.errstate(all="ignore"):
                    gain = np.nanmin(np.log(earlier.error / tally.error), initial=np.inf)
                rate = float(np.clip(gain / np.log(tally.points / earlier.points) - 0.1, 0.5, 1))

    def _is_met(self, plan: Plan, tally: Tally) -> bool:
        hurried = tally.points * plan.rule.cost > BRIEF_WORK / 2
        return bool(
            (plan.error(tally) <= self.goal.tolerance(tally, hurried))[tally.hits > 0].all()
        )

    def _run(self, plan: Plan, n: int, final: bool = False) -> Tally:
        history: list[tuple[int, Floats, Floats]] = []
        before, rival = self.evaluations, self.best[1].points if self.best else 0
        for tally in plan.rule.run(n, self.seed(), final):
            done = tally.points + tally.spare
            self.evaluations = before + done
            if done == n or (final and (not history or done >= 2 * history[-1][0])):
                history.append((done, tally.value, plan.error(tally)))
            if done >= rival or done == n:
                self.best, self.history = (plan, tally), history
            self._progress.update(plan.rule.name if final else "pilot", done, n)
        return tally

    def problems(self, place: Callable[[Any], str], peak_place: Callable[[int], str]) -> list[str]:
        """What is wrong with the best run."""
        assert self.best is not None
        (plan, tally), found = self.best, []
        shapes, heavy = tally.tails
        if not tally.hits.any():
            found.append(
                f"There were no hits: the function was 0 at all {tally.points:,} points, which "
                "shows only that it is rarely anything else. Aim the points where it isn't 0, with "
                "narrower limits or a proposal."
            )
        elif (few := (tally.hits > 0) & tally.has_few_hits).any():
            found.append(
                f"There were too few hits: the function was other than 0 at only about "
                f"{tally.hits[few].min()} of the {tally.points:,} points, and an error needs "
                f"{FEWEST_HITS}."
            )
        elif heavy.any():
            k = shapes[heavy].max()
            verdict = "the integral or mean may diverge" if k > 0.85 else "the error is too small"
            found.append(
                f"The variance seems infinite (Pareto k = {k:.2f}), so {verdict}: a few huge "
                f"values dominate{place(tally.extremes(1)[0])}."
            )
        allowed = tally.error if self.goal.n else self.goal.tolerance(tally, True) / 2
        if (peak := plan.missed_peak(tally, allowed)) is not None:
            found.append(
                f"The points may have missed a narrow peak at {peak_place(peak)}, which holds "
                f"about {plan.masses[peak].sum():.2g}."
            )
        return [*found, *filter(None, [self.shortfall])]
