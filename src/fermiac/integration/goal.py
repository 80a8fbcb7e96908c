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

from fermiac.backends.placement import placement
from fermiac.integration.accumulator import Accumulator, power_of_two
from fermiac.integration.peaks import miss_chance, points_to_see
from fermiac.integration.rules import Rule
from fermiac.model.parameters import Floats
from fermiac.model.progress import Progress
from fermiac.results.tails import FEWEST_HITS

_BRIEF_WORK = 3e10  # arithmetic that takes under a second
_MOST_WORK = 1.5e13  # and a few minutes
_PILOT_WORK = 1e8
_LOOKING_WORK = 6e8  # for a pilot that is the only search for rare, large values
_ZERO_SHARE = 0.1  # of rtol: the default atol, as a share of the integral of abs(f)
_GROWTH = 16
_AMPLY = 0.5  # of the error allowed
_FEWEST_LARGE = 20
MOST_LOST = 0.5  # of the error allowed, that may be mass left out


@dataclass(frozen=True)
class Goal:
    n: int | None
    rtol: float
    atol: Any
    most: int | None

    def tolerance(self, tally: Accumulator, hurried: bool) -> Floats:
        return self.allowed(tally.value, tally.magnitude, hurried)

    def allowed(self, value: Floats, magnitude: Floats, hurried: bool) -> Floats:
        """Without an `atol`, a slow function that cancels is held to less."""
        if self.atol is not None:
            return np.asarray(self.atol + self.rtol * abs(value))
        floor = magnitude * (1 if hurried else _ZERO_SHARE)
        return np.asarray(self.rtol * np.maximum(abs(value), floor))

    def shared(self, part: int, parts: int) -> Goal:
        """For one of several independent runs that are to be summed."""
        n, most = (x and max((x + part) // parts, 2) for x in (self.n, self.most))
        atol = None if self.atol is None else self.atol / math.sqrt(parts)
        return Goal(n, self.rtol, atol, most)


@dataclass
class Plan:
    """A rule, and what is known beforehand about the mass that it could miss."""

    rule: Rule
    log_shares: Floats = field(default_factory=lambda: np.zeros(0))
    """Of its points, that fall on each peak."""
    masses: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    lost: float = 0.0
    """The share of the integral that no point can reach."""
    is_surveyed: bool = False
    pilot: Accumulator | None = None

    def unseen(self, tally: Accumulator) -> Floats:
        return np.asarray(miss_chance(self.log_shares, tally.points) @ self.masses)

    def error(self, tally: Accumulator) -> Floats:
        error = np.hypot(tally.error, self.unseen(tally) + self.lost * tally.magnitude)
        # A value that was always 0 might have been as large as the others at the next point.
        return np.where(tally.hits > 0, error, np.maximum(error, tally.unseen_step))

    def missed_peak(self, tally: Accumulator, allowed: Floats) -> int | None:
        """The peak most in doubt, if they matter beside this error."""
        if not (self.unseen(tally) > allowed).any():
            return None
        doubts = miss_chance(self.log_shares, tally.points) * self.masses.sum(axis=1)
        return int(doubts.argmax())


@np.errstate(all="ignore")
def _rate(earlier: Accumulator, later: Accumulator) -> float:
    """The power of n by which the error fell."""
    gain = np.nanmin(np.log(earlier.error / later.error), initial=np.inf)
    return float(gain / np.log(later.points / earlier.points))


def _net_length(points: float, rate: float) -> float:
    """At least as good as so many, though what is past a power of two only adds replicates."""
    whole = power_of_two(points)
    return whole * min(math.ceil(8 * (points / whole) ** (2 * rate)) / 8, 2)


class Runs:
    """The work towards one answer. `best` is the run to report, whenever the work ends."""

    def __init__(self, goal: Goal, seed: np.random.SeedSequence, progress: Progress) -> None:
        self.goal, self._seed, self._progress = goal, seed, progress
        self.evaluations = 0
        self.best: tuple[Plan, Accumulator] | None = None
        self.history: list[tuple[int, Floats, Floats]] = []
        self.shortfall = ""

    def branch(self, goal: Goal) -> Runs:
        return Runs(goal, self.seed(), self._progress)

    def seed(self) -> np.random.SeedSequence:
        return self._seed.spawn(1)[0]

    def limit(self, rule: Rule) -> float:
        return self.goal.n or self.goal.most or _MOST_WORK * placement.get().speed / rule.cost

    def pilot(self, plan: Plan) -> Accumulator:
        if plan.pilot is None:
            n = np.clip(
                _PILOT_WORK / plan.rule.cost, 1024, 2**18 if plan.rule.is_balanced else 2**16
            )
            if not plan.is_surveyed:
                n = np.clip(_LOOKING_WORK / plan.rule.cost, n, 2**22)
            plan.pilot = self._run(plan, power_of_two(max(min(n, self.limit(plan.rule) / 4), 2)))
        return plan.pilot

    def look_again(self, plan: Plan) -> None:
        """With a longer pilot, if that is cheap: it may meet a peak, or the end of a tail."""
        n = _GROWTH * self.pilot(plan).points
        if n * plan.rule.cost <= _GROWTH * _PILOT_WORK and n <= self.limit(plan.rule) / 4:
            plan.pilot = self._run(plan, n)

    def needed(self, plan: Plan, tally: Accumulator, rate: float = 0.5) -> float:
        """The points that would meet the goal with a margin, if errors fall as n ** -rate."""
        seen = tally.hits > 0
        if not seen.any():
            return math.inf
        margin = 0.7 if plan.rule.is_balanced else 0.88

        def for_error(hurried: bool) -> float:
            with np.errstate(all="ignore"):
                excess = (tally.error / (margin * self.goal.tolerance(tally, hurried)))[seen].max()
                return float(tally.points * excess ** (1 / rate))

        points = max(for_error(True), min(for_error(False), _BRIEF_WORK / plan.rule.cost))
        if not plan.rule.is_balanced:
            # A rare, large value that has been seen must turn up often enough to be weighed.
            share = (tally.sums.largest.max(axis=0) / tally.points / tally.error.clip(1e-320)).max()
            rare = _FEWEST_LARGE * min(share, 1) ** 2 * tally.points
            points = max(points, min(rare, _BRIEF_WORK / plan.rule.cost, self.limit(plan.rule)))
        # A peak is worth finding even when it is a little lighter than the error allowed.
        allowed = 0.1 * self.goal.tolerance(tally, False) / max(len(plan.masses), 1)
        matters = (plan.masses > allowed).any(axis=1)
        return max(points, points_to_see(plan.log_shares[matters]).max(initial=0))

    def is_out_of_reach(self, plan: Plan) -> bool:
        """Whether the mass that no point can reach is too much for the goal."""
        pilot = self.pilot(plan)
        allowed = MOST_LOST * self.goal.tolerance(pilot, True)
        return bool((plan.lost * pilot.magnitude > allowed).any())

    def is_shaky(self, tally: Accumulator) -> bool:
        return bool(tally.tails[1].any() or ((tally.hits > 0) & tally.has_few_hits).any())

    def finish(self, plan: Plan, hopeless: bool = False) -> None:
        """Run for the fixed length, or until the goal is met or is plainly out of reach."""
        if self.goal.n is not None:
            self._run(plan, self.goal.n, final=True)
            return
        tally, rate, limit = self.pilot(plan), 0.5, self.limit(plan.rule)
        self.best, self.shortfall = (plan, tally), ""
        patience = min(max(_BRIEF_WORK / plan.rule.cost, 2**16), limit)
        while not hopeless:
            needed, shaky = self.needed(plan, tally, rate), self.is_shaky(tally)
            step = min(_GROWTH * tally.points, limit if tally.points > patience / 2 else patience)
            is_known = not shaky and needed < math.inf
            # A pilot says little about a far longer run of a net, or one that it has few hits for.
            is_near = needed <= step or (
                not plan.rule.is_balanced and (tally.error <= 0.1 * tally.magnitude).all()
            )
            if final := bool(is_known and is_near and needed <= limit):
                n = max(
                    needed, tally.points if tally is not plan.pilot else min(tally.points, 2**16)
                )
            elif tally.points < patience / 2 or (is_known and needed <= limit):
                n = step
                if is_known and plan.rule.is_balanced:
                    # This run won't be reported, so it stays well short of the one that will.
                    n = min(step, max(4 * tally.points, self.needed(plan, tally, 1) / 8))
            else:
                if is_known:
                    self.shortfall = (
                        f"The goal would take about {needed:.1g} evaluations, and the limit is "
                        f"{limit:.1g}. Raise rtol or max_evaluations, or give n."
                    )
                return
            n = min(_net_length(n, rate if final else 1), limit) if plan.rule.is_balanced else n
            # A net's error may drop all at once. Far under the goal, that is no trick of chance.
            may_do = plan.rule.is_balanced and n * plan.rule.cost > _GROWTH * _PILOT_WORK
            earlier, tally = tally, self._run(plan, math.ceil(n), final or may_do)
            final |= may_do and self._is_met(plan, tally, _AMPLY) and not self.is_shaky(tally)
            if final and self._is_over(plan, tally, patience):
                return
            if plan.rule.is_balanced and tally.points > 2 * earlier.points:
                rates = _rate(earlier, tally), _rate(self.pilot(plan), tally)
                rate = float(np.clip(np.mean(rates) - 0.1, 0.5, 1))

    def _is_over(self, plan: Plan, tally: Accumulator, patience: float) -> bool:
        """After a run that was meant to be the last: whether it will do, or no other would."""
        met, shaky = self._is_met(plan, tally), self.is_shaky(tally)
        needed = self.needed(plan, tally)
        if met and not shaky:
            return plan.rule.is_balanced or needed < 8 * tally.points or tally.points > patience / 2
        is_last = tally.points > (patience if shaky else self.limit(plan.rule)) / 2
        if is_over := is_last or (not shaky and needed <= tally.points):
            self.shortfall = "" if met or shaky else "The goal was not met; raise max_evaluations."
        return is_over

    def _is_met(self, plan: Plan, tally: Accumulator, share: float = 1.0) -> bool:
        hurried = tally.points * plan.rule.cost > _BRIEF_WORK / 2
        allowed = share * self.goal.tolerance(tally, hurried)
        return bool((plan.error(tally) <= allowed)[tally.hits > 0].all())

    def _run(self, plan: Plan, n: int, final: bool = False) -> Accumulator:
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
