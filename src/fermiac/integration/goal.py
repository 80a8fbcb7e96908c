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
from fermiac.integration.modes import miss_chance, points_to_see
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

    def tolerance(self, run: Accumulator, is_slow: bool) -> Floats:
        return self.allowed(run.value, run.magnitude, is_slow)

    def allowed(self, value: Floats, magnitude: Floats, is_slow: bool) -> Floats:
        """Without an `atol`, a slow function that cancels is held to less."""
        if self.atol is not None:
            return np.asarray(self.atol + self.rtol * abs(value))
        floor = magnitude * (1 if is_slow else _ZERO_SHARE)
        return np.asarray(self.rtol * np.maximum(abs(value), floor))

    def shared(self, part: int, parts: int) -> Goal:
        """For one of several independent runs that are to be summed."""
        n, most = (x and max((x + part) // parts, 2) for x in (self.n, self.most))
        atol = None if self.atol is None else self.atol / math.sqrt(parts)
        return Goal(n, self.rtol, atol, most)


@dataclass
class Estimator:
    """A rule, and what is known beforehand about the mass that it could miss."""

    rule: Rule
    log_shares: Floats = field(default_factory=lambda: np.zeros(0))
    """Of its points, that fall on each peak."""
    masses: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    lost: float = 0.0
    """The share of the integral that no point can reach."""
    is_searched: bool = False
    pilot: Accumulator | None = None

    def unseen(self, run: Accumulator) -> Floats:
        return np.asarray(miss_chance(self.log_shares, run.points) @ self.masses)

    def error(self, run: Accumulator) -> Floats:
        error = np.hypot(run.error, self.unseen(run) + self.lost * run.magnitude)
        # A value that was always 0 might have been as large as the others at the next point.
        return np.where(run.hits > 0, error, np.maximum(error, run.unseen_step))

    def missed_mode(self, run: Accumulator, allowed: Floats) -> int | None:
        """The peak most in doubt, if they matter beside this error."""
        if not (self.unseen(run) > allowed).any():
            return None
        doubts = miss_chance(self.log_shares, run.points) * self.masses.sum(axis=1)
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
        self.best: tuple[Estimator, Accumulator] | None = None
        self.history: list[tuple[int, Floats, Floats]] = []
        self.shortfall = ""

    def branch(self, goal: Goal) -> Runs:
        return Runs(goal, self.seed(), self._progress)

    def seed(self) -> np.random.SeedSequence:
        return self._seed.spawn(1)[0]

    def limit(self, rule: Rule) -> float:
        return self.goal.n or self.goal.most or _MOST_WORK * placement.get().speed / rule.cost

    def pilot(self, estimator: Estimator) -> Accumulator:
        if estimator.pilot is None:
            n = np.clip(
                _PILOT_WORK / estimator.rule.cost,
                1024,
                2**18 if estimator.rule.is_balanced else 2**16,
            )
            if not estimator.is_searched:
                n = np.clip(_LOOKING_WORK / estimator.rule.cost, n, 2**22)
            estimator.pilot = self._run(
                estimator, power_of_two(max(min(n, self.limit(estimator.rule) / 4), 2))
            )
        return estimator.pilot

    def look_again(self, estimator: Estimator) -> None:
        """With a longer pilot, if that is cheap: it may meet a peak, or the end of a tail."""
        n = _GROWTH * self.pilot(estimator).points
        if n * estimator.rule.cost <= _GROWTH * _PILOT_WORK and n <= self.limit(estimator.rule) / 4:
            estimator.pilot = self._run(estimator, n)

    def needed(self, estimator: Estimator, run: Accumulator, rate: float = 0.5) -> float:
        """The points that would meet the goal with a margin, if errors fall as n ** -rate."""
        seen = run.hits > 0
        if not seen.any():
            return math.inf
        margin = 0.7 if estimator.rule.is_balanced else 0.88

        def for_error(is_slow: bool) -> float:
            with np.errstate(all="ignore"):
                excess = (run.error / (margin * self.goal.tolerance(run, is_slow)))[seen].max()
                return float(run.points * excess ** (1 / rate))

        points = max(for_error(True), min(for_error(False), _BRIEF_WORK / estimator.rule.cost))
        if not estimator.rule.is_balanced:
            # A rare, large value that has been seen must turn up often enough to be weighed.
            share = (run.sums.largest.max(axis=0) / run.points / run.error.clip(1e-320)).max()
            rare = _FEWEST_LARGE * min(share, 1) ** 2 * run.points
            points = max(
                points, min(rare, _BRIEF_WORK / estimator.rule.cost, self.limit(estimator.rule))
            )
        # A peak is worth finding even when it is a little lighter than the error allowed.
        allowed = 0.1 * self.goal.tolerance(run, False) / max(len(estimator.masses), 1)
        matters = (estimator.masses > allowed).any(axis=1)
        return max(points, points_to_see(estimator.log_shares[matters]).max(initial=0))

    def is_out_of_reach(self, estimator: Estimator) -> bool:
        """Whether the mass that no point can reach is too much for the goal."""
        pilot = self.pilot(estimator)
        allowed = MOST_LOST * self.goal.tolerance(pilot, True)
        return bool((estimator.lost * pilot.magnitude > allowed).any())

    def is_unreliable(self, run: Accumulator) -> bool:
        return bool(run.tails[1].any() or ((run.hits > 0) & run.has_few_hits).any())

    def finish(self, estimator: Estimator, hopeless: bool = False) -> None:
        """Run for the fixed length, or until the goal is met or is plainly out of reach."""
        if self.goal.n is not None:
            self._run(estimator, self.goal.n, final=True)
            return
        run, rate, limit = self.pilot(estimator), 0.5, self.limit(estimator.rule)
        self.best, self.shortfall = (estimator, run), ""
        patience = min(max(_BRIEF_WORK / estimator.rule.cost, 2**16), limit)
        while not hopeless:
            needed, unreliable = (
                self.needed(estimator, run, rate),
                self.is_unreliable(run),
            )
            step = min(
                _GROWTH * run.points,
                limit if run.points > patience / 2 else patience,
            )
            is_known = not unreliable and needed < math.inf
            # A pilot says little about a far longer run of a net, or one that it has few hits for.
            is_near = needed <= step or (
                not estimator.rule.is_balanced and (run.error <= 0.1 * run.magnitude).all()
            )
            if final := bool(is_known and is_near and needed <= limit):
                n = max(
                    needed,
                    run.points if run is not estimator.pilot else min(run.points, 2**16),
                )
            elif run.points < patience / 2 or (is_known and needed <= limit):
                n = step
                if is_known and estimator.rule.is_balanced:
                    # This run won't be reported, so it stays well short of the one that will.
                    n = min(
                        step,
                        max(4 * run.points, self.needed(estimator, run, 1) / 8),
                    )
            else:
                if is_known:
                    self.shortfall = (
                        f"The goal would take about {needed:.1g} evaluations, and the limit is "
                        f"{limit:.1g}. Raise rtol or max_evaluations, or give n."
                    )
                return
            n = (
                min(_net_length(n, rate if final else 1), limit)
                if estimator.rule.is_balanced
                else n
            )
            # A net's error may drop all at once. Far under the goal, that is no trick of chance.
            may_do = estimator.rule.is_balanced and n * estimator.rule.cost > _GROWTH * _PILOT_WORK
            earlier, run = run, self._run(estimator, math.ceil(n), final or may_do)
            final |= may_do and self._is_met(estimator, run, _AMPLY) and not self.is_unreliable(run)
            if final and self._is_over(estimator, run, patience):
                return
            if estimator.rule.is_balanced and run.points > 2 * earlier.points:
                rates = _rate(earlier, run), _rate(self.pilot(estimator), run)
                rate = float(np.clip(np.mean(rates) - 0.1, 0.5, 1))

    def _is_over(self, estimator: Estimator, run: Accumulator, patience: float) -> bool:
        """After a run that was meant to be the last: whether it will do, or no other would."""
        met, unreliable = self._is_met(estimator, run), self.is_unreliable(run)
        needed = self.needed(estimator, run)
        if met and not unreliable:
            return (
                estimator.rule.is_balanced or needed < 8 * run.points or run.points > patience / 2
            )
        is_last = run.points > (patience if unreliable else self.limit(estimator.rule)) / 2
        if is_over := is_last or (not unreliable and needed <= run.points):
            self.shortfall = (
                "" if met or unreliable else "The goal was not met; raise max_evaluations."
            )
        return is_over

    def _is_met(self, estimator: Estimator, run: Accumulator, share: float = 1.0) -> bool:
        is_slow = run.points * estimator.rule.cost > _BRIEF_WORK / 2
        allowed = share * self.goal.tolerance(run, is_slow)
        return bool((estimator.error(run) <= allowed)[run.hits > 0].all())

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
            self._progress.update(estimator.rule.name if final else "pilot", done, n)
        return run

    def problems(self, place: Callable[[Any], str], mode_place: Callable[[int], str]) -> list[str]:
        """What is wrong with the best run."""
        assert self.best is not None
        (estimator, run), found = self.best, []
        shapes, heavy = run.tails
        if not run.hits.any():
            found.append(
                f"There were no hits: the function was 0 at all {run.points:,} points, which "
                "shows only that it is rarely anything else. Aim the points where it isn't 0, with "
                "narrower limits or a proposal."
            )
        elif (few := (run.hits > 0) & run.has_few_hits).any():
            found.append(
                f"There were too few hits: the function was other than 0 at only about "
                f"{run.hits[few].min()} of the {run.points:,} points, and an error needs "
                f"{FEWEST_HITS}."
            )
        elif heavy.any():
            k = shapes[heavy].max()
            verdict = "the integral or mean may diverge" if k > 0.85 else "the error is too small"
            found.append(
                f"The variance seems infinite (Pareto k = {k:.2f}), so {verdict}: a few huge "
                f"values dominate{place(run.extremes(1)[0])}."
            )
        allowed = run.error if self.goal.n else self.goal.tolerance(run, True) / 2
        if (mode := estimator.missed_mode(run, allowed)) is not None:
            found.append(
                f"The points may have missed a narrow peak at {mode_place(mode)}, which holds "
                f"about {estimator.masses[mode].sum():.2g}."
            )
        return [*found, *filter(None, [self.shortfall])]
