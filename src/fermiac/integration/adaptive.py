"""Fits a mixture to a density by population Monte Carlo: draw, weigh, refit, and again."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fermiac.integration.accumulator import power_of_two
from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture
from fermiac.results.weighted import effective_size, normalised

GUARD_FREEDOM = 3.0
TELLING = 30  # effective points, below which one round can't be told to be better than another
_GUARD_SHARE = 0.15
_MOST_ROUNDS = 30
_GOOD_SHARE = 0.5  # of the points, that the effective ones make up
_GOOD_WEIGHT = 12  # times the mean: a greater one shows a part that the fit has yet to cover
_SPLITS = 14


def freedom_for(dimension: int) -> float:
    """Heavy tails cost more in more dimensions, where the guard is left to provide them."""
    return max(4.0, dimension / 2)


def tempered(log_weights: Floats, worth: float) -> tuple[Floats, float]:
    """The weights to the greatest power, up to 1, at which they are worth this many points."""
    worth = min(worth, 0.7 * np.isfinite(log_weights).sum())
    power = 1.0
    while effective_size(weights := normalised(power * log_weights)) < worth:
        power *= 0.7
    return weights, power


class Adaptation:
    """`guard` is a broad mixture that always has a share, so that no weight can be huge."""

    def __init__(
        self, evaluate: Callable[[Floats], Floats], start: Mixture, guard: Mixture, compiled: bool
    ) -> None:
        self._evaluate, self._guard = evaluate, guard
        self._start, self._dimension = start, start.centres.shape[1]
        self._most = start.size + min(_SPLITS, 100 // self._dimension)
        self.rows = 2 * power_of_two(self._most + guard.size)
        least, each = (8192, 400) if compiled else (1024, 100)
        self._count = int(np.clip(each * self._dimension * start.size, least, 2**15))
        self.proposal = self._guarded(start)

    def _guarded(self, mixture: Mixture) -> Mixture:
        """With the guard, and a Cauchy component of the mixture's own centre and spread."""
        centre = mixture.weights @ mixture.centres
        offsets = mixture.centres - centre
        spread = (
            np.tensordot(mixture.weights, mixture.scales, 1)
            + (offsets.T * mixture.weights) @ offsets
        )
        return mixture.joined(
            self._guard.joined(Mixture.of([1], [centre], [spread], 1), 0.6), _GUARD_SHARE
        )

    def draw(self, count: int, seed: np.random.SeedSequence) -> tuple[Floats, Floats, Floats]:
        """Positions from `proposal`, the log density at them, and the proposal's."""
        positions = self.proposal.sample(count, np.random.default_rng(seed))
        return positions, self._evaluate(positions), self.proposal.log_densities(positions)

    def run(self, seed: np.random.SeedSequence) -> None:
        """Leaves the best `proposal` found."""
        mixture, best, best_share, stalled = self._start, self.proposal, 0.0, 0.0
        for round_seed in seed.spawn(_MOST_ROUNDS):
            positions, target, own = self.draw(self._count, round_seed)
            with np.errstate(invalid="ignore"):
                logs = np.where(np.isfinite(target - own), target - own, -np.inf)
            if not np.isfinite(logs).any():
                break
            share = effective_size(normalised(logs)) / len(logs)
            weights, power = tempered(logs, max(len(logs) / 40, 8 * self._dimension))
            is_telling = best_share * len(logs) > TELLING
            stalled += (is_telling and share < 1.15 * best_share) * (1 if power == 1 else 0.5)
            if share > 0.8 * best_share or not is_telling:
                best, best_share = self.proposal, max(share, best_share)
            if stalled >= 3 or (share > _GOOD_SHARE and weights.max() * len(logs) < _GOOD_WEIGHT):
                break
            most = self._most if power > 0.3 and self._may_repay_a_split(weights) else 0
            mixture = mixture.refit(positions, weights, most, steps=3)
            self.proposal = self._guarded(mixture)
        self.proposal = best

    def _may_repay_a_split(self, weights: Floats) -> bool:
        """No fit can gain more than the proposal's divergence, and some of that is the guard's."""
        divergence = weights @ np.log(len(weights) * weights + 1e-300)
        return bool(divergence - _GUARD_SHARE > self._dimension**2 / 2 / effective_size(weights))
