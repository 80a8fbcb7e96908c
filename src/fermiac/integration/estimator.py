"""An estimator's error: the scatter of its values, and the mass that its points could miss."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from fermiac.integration.accumulator import Accumulator
from fermiac.integration.goal import Goal
from fermiac.integration.missed_mass import miss_chance, points_to_see
from fermiac.integration.rules import Rule
from fermiac.integration.settings import SETTINGS
from fermiac.model.parameters import Floats


@dataclass
class Estimator:
    """A rule for placing points, and what is known about it besides any one run."""

    rule: Rule
    goal: Goal
    log_shares: Floats = field(default_factory=lambda: np.zeros(0))
    """Of its points, that fall on each mode."""
    masses: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    """Of each mode, for each of the function's values."""
    lost: float = 0.0
    """The share of the integral that no point can reach."""
    runs: list[Accumulator] = field(default_factory=list)
    """Those that have ended, from the pilot on."""

    @property
    def limit(self) -> int:
        return self.goal.limit(self.rule.budget)

    @property
    def brief(self) -> int:
        """The points that it can try in a second or so."""
        return self.rule.budget.evaluations(SETTINGS.brief)

    def scatter(self, run: Accumulator) -> Floats:
        """The standard error, allowing for rare values that only an earlier run has met.

        Independent points have one variance, so that is pooled over the runs if it is then larger.
        """
        if self.rule.is_balanced:
            return run.error
        runs = [run, *(other for other in self.runs if other is not run)]
        scale = math.sqrt(run.points * sum(other.points for other in runs))
        pooled = np.hypot.reduce([other.error * (other.points / scale) for other in runs])
        return np.asarray(np.maximum(run.error, pooled))

    def error(self, run: Accumulator) -> Floats:
        error = np.hypot(self.scatter(run), self._unseen(run) + self.lost * run.magnitude)
        # A value that was always 0 might have been as large as the others at the next point.
        return np.where(run.hits > 0, error, np.maximum(error, run.unseen_step))

    def missed_mode(self, run: Accumulator, allowed: Floats) -> int | None:
        """The mode most in doubt, if they matter beside this error."""
        if not (self._unseen(run) > allowed).any():
            return None
        doubts = miss_chance(self.log_shares, run.points) * self.masses.sum(axis=1)
        return int(doubts.argmax())

    def _unseen(self, run: Accumulator) -> Floats:
        return np.asarray(miss_chance(self.log_shares, run.points) @ self.masses)

    def is_out_of_reach(self, run: Accumulator) -> bool:
        """Whether the mass that no point can reach is too much for the goal."""
        allowed = SETTINGS.lost_share * self.goal.tolerance(run, is_slow=True)
        return bool((self.lost * run.magnitude > allowed).any())

    def meets_goal(self, run: Accumulator, share: float = 1.0) -> bool:
        """Whether the error is within this share of the tolerance."""
        allowed = share * self.goal.tolerance(run, is_slow=run.points > self.brief / 2)
        return bool((self.error(run) <= allowed)[run.hits > 0].all())

    def needed(self, run: Accumulator, rate: float = 0.5) -> float:
        """The points that would meet the goal with a margin, if errors fall as n ** -rate."""
        if not (seen := run.hits > 0).any():
            return math.inf
        # The margin covers the noise in an error: 13% from 32 replicates, and 2% from 1,024.
        error = self.scatter(run) / (0.7 if self.rule.is_balanced else 0.88)

        def for_error(is_slow: bool) -> float:
            with np.errstate(all="ignore"):
                excess = (error / self.goal.tolerance(run, is_slow))[seen].max()
                return float(run.points * excess ** (1 / rate))

        points = max(for_error(is_slow=True), min(for_error(is_slow=False), self.brief))
        if not self.rule.is_balanced:
            # A value that makes up this share of the error has turned up 1 / share² times.
            share = (run.sums.largest.max(axis=0) / run.points / run.error.clip(1e-320)).max()
            for_largest = SETTINGS.fewest_large * min(share, 1) ** 2 * run.points
            points = max(points, min(for_largest, self.brief, self.limit))
        # A mode is worth finding even when it is a little lighter than the error allowed.
        allowed = 0.1 * self.goal.tolerance(run, is_slow=False) / max(len(self.masses), 1)
        matters = (self.masses > allowed).any(axis=1)
        return max(points, points_to_see(self.log_shares[matters]).max(initial=0))
