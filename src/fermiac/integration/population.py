"""Fits a mixture to a density by population Monte Carlo: draw, weigh, refit, and again.

This is the M-PMC of Cappé, Douc, Guillin, Marin and Robert (2008), with tempered weights.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fermiac.integration.accumulator import power_of_two
from fermiac.integration.settings import SETTINGS
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.mixture_fit import refit
from fermiac.numerics.weights import tempered
from fermiac.results.weighted import effective_size, normalised


class PopulationMonteCarlo:
    """`defensive` is a broad mixture that is always in the proposal, so that no weight is huge."""

    def __init__(
        self,
        evaluate: Callable[[Floats], Floats],
        start: Mixture,
        defensive: Mixture,
        budget: Budget,
    ) -> None:
        self._evaluate, self._defensive = evaluate, defensive
        self._start, self._dimension = start, start.centres.shape[1]
        self._most = start.size + min(SETTINGS.most_splits, 100 // self._dimension)
        self.rows = 2 * power_of_two(self._most + defensive.size)
        """Enough to pad any `proposal` to."""
        each = budget.evaluations(SETTINGS.population_per_dimension) * self._dimension
        self._count = min(max(each * start.size, budget.evaluations(SETTINGS.population)), 2**15)
        self.proposal = self._defended(start)

    def _defended(self, mixture: Mixture) -> Mixture:
        """With the defensive part, and a Cauchy component that spans the mixture."""
        centre, scale = mixture.moments()
        defensive = self._defensive.joined(Mixture.of([1], [centre], [scale], 1), 0.6)
        return mixture.joined(defensive, SETTINGS.defensive_weight)

    def draw(self, count: int, seed: np.random.SeedSequence) -> tuple[Floats, Floats, Floats]:
        """Positions from `proposal`, the log density at them, and the proposal's."""
        positions = self.proposal.sample(count, np.random.default_rng(seed))
        return positions, self._evaluate(positions), self.proposal.log_densities(positions)

    def run(self, seed: np.random.SeedSequence) -> None:
        """Leaves the best `proposal` found."""
        mixture, best, best_efficiency, stalled = self._start, self.proposal, 0.0, 0.0
        count = self._count
        for round_seed in seed.spawn(SETTINGS.most_rounds):
            positions, log_p, log_q = self.draw(count, round_seed)
            with np.errstate(invalid="ignore"):
                log_weights = np.where(np.isfinite(log_p - log_q), log_p - log_q, -np.inf)
            if not np.isfinite(log_weights).any():
                break
            efficiency = effective_size(normalised(log_weights)) / count
            weights, power = tempered(log_weights, max(count / 40, 8 * self._dimension))
            is_comparable = best_efficiency * count > SETTINGS.least_ess
            if is_comparable and efficiency < 1.15 * best_efficiency:
                stalled += 1 if power == 1 else 0.5
            # A later fit has seen more of the tails, so it is preferred even if it seems worse.
            if efficiency > 0.8 * best_efficiency or not is_comparable:
                best, best_efficiency = self.proposal, max(efficiency, best_efficiency)
            is_even = weights.max() * count < SETTINGS.good_weight
            if stalled >= 3 or (is_even and efficiency > SETTINGS.good_efficiency):
                break
            most = self._most if power > 0.3 else 0
            mixture = refit(mixture, positions, weights, most, steps=3)
            self.proposal = self._defended(mixture)
        self.proposal = best
