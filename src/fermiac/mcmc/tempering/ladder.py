"""One ladder of tempered densities, and a scan of non-reversible parallel tempering over it.

Rung i has the density q^(1-β_i) p^β_i, from the reference q at β = 0 to the target p at β = 1. A
scan explores each rung with a local move, draws the first afresh, and offers swaps to the even
pairs of neighbours or to the odd ones, in turn (Syed, Bouchard-Côté, Deligiannidis, Doucet 2022).

Modes differ in size and shape, so local moves are preconditioned by the components fitted to them.
A move draws a component k by its responsibility r_k(x), and then keeps q^(1-β) p^β r_k invariant,
in the coordinates that make k standard.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.adaptation.step_size import StepTuning, adapted_step_size
from fermiac.mcmc.kernels.metropolis import acceptance_probability, metropolis_test
from fermiac.mcmc.move import Chain, Density, Move, Plan, Report
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.numerics.mixture import Mixture
from fermiac.tracing.control import get_row, repeat, select, set_row, stack_for, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


class Rung(NamedTuple):
    position: Any
    log_target: Any
    log_reference: Any
    rising: Any
    """Whether this state has been on the first rung since it was last on the top one."""

    @property
    def log_ratio(self) -> Any:
        return np.where(self.log_target > -np.inf, self.log_target - self.log_reference, -np.inf)


class Sums(NamedTuple):
    """Over scans, with an entry for each pair of neighbours."""

    pairs: Any
    """How often both lay where the target has density."""
    rejections: Any
    below: Any
    above: Any
    """The terms of a bridge sampling estimate, from the lower rung and from the upper."""
    log_ratios: Any
    """Of the upper rung."""


class Ladder(NamedTuple):
    rungs: Rung
    step_sizes: Any
    scans: Any
    round_trips: Any
    sums: Sums


class Tuning(NamedTuple):
    reference: Mixture
    components: Mixture
    """The reference without its broad part."""
    top: Any
    betas: Any
    log_steps: Any
    """A guess at the log of each rung's normalising constant over the one below."""
    swaps: Any
    """If false, each rung is a chain on its own."""
    moves: Any
    """How many local moves a rung makes in a scan."""
    local: StepTuning


class _Preconditioned:
    """q^(1-β) p^β r_k, as a density of the standardised step z from a rung's position."""

    def __init__(
        self, rng: Generator, density: Density, tuning: Tuning, beta: Array, origin: Rung
    ) -> None:
        self._density, self._tuning, self._beta = density, tuning, beta
        self._origin, components = origin, tuning.components

        def consider(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            term = components.term(k, origin.position)[0]
            total = np.logaddexp(state[0], term)
            return total, np.where(rng.random() < np.exp(term - total), k, state[1])

        total, k = repeat(components.size, consider, (-np.inf, 0))
        centre, self._factor, inverse, self._nu = get_row(
            (
                components.centres,
                components.factors,
                components.inverses,
                components.degrees_of_freedom,
            ),
            k,
        )
        self._offset = inverse @ (origin.position - centre)
        self.at_origin = self._joint(self._offset, origin.log_target, origin.log_reference, total)

    def _joint(self, z: Array, target: Array, reference: Array, total: Array) -> Array:
        """With z measured from the component's centre, and the log of all the components' sum."""
        responsibility = -0.5 * (self._nu + len(z)) * np.log1p(z @ z / self._nu) - total
        value = self._beta * target + (1 - self._beta) * reference + responsibility
        return np.where(np.isfinite(value), value, -np.inf)

    def rung(self, z: Array) -> tuple[Rung, Array]:
        """The state after that step, and this density there."""
        x, tuning = self._origin.position + self._factor @ z, self._tuning
        logs = self._density.log_density(x), tuning.reference.log_density(x)
        joint = self._joint(z + self._offset, *logs, tuning.components.log_density(x))
        return Rung(x, *logs, self._origin.rising), joint

    def log_density(self, position: Array) -> Array:
        return self.rung(position)[1]

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        x, z = self._origin.position + self._factor @ position, position + self._offset
        tuning, beta = self._tuning, self._beta
        target = self._density.with_gradient(x)
        nothing = 0.0, np.zeros(len(x))
        reference = when(beta < 1, lambda _: tuning.reference.with_gradient(x), nothing)
        total = tuning.components.with_gradient(x)
        gradient = (beta * target[1] + (1 - beta) * reference[1] - total[1]) @ self._factor
        gradient -= (self._nu + len(z)) / (self._nu + z @ z) * z
        return self._joint(z, target[0], reference[0], total[0]), gradient


def swap_log_ratio(gap: Array, lower: Rung, upper: Rung) -> Array:
    """Of the Metropolis test, for neighbours whose βs differ by `gap`."""
    return gap * (lower.log_ratio - upper.log_ratio)


@dataclass
class Scanner:
    """Traced, for one ladder. Local moves are those of `nuts`, or a random walk's if it is None."""

    rng: Generator
    density: Density
    nuts: Move | None
    tuning: Tuning

    def run(self, ladder: Ladder, plan: Plan) -> tuple[Ladder, Any]:
        """The last state, and the stacked (position, log density, report) of the top rung."""
        report = {"diverging": False} if self.nuts else {}

        def draw(i: Array, state: tuple[Ladder, Any]) -> tuple[Ladder, Any]:
            ladder, diverged = repeat(plan.thin, lambda _, s: self._scan(*s), (state[0], False))
            top = get_row(ladder.rungs, self.tuning.top)
            kept: Report = dict.fromkeys(report, diverged)
            set_row(state[1], i, (top.position, top.log_target, kept))
            return ladder, state[1]

        stacks = stack_for((ladder.rungs.position[0], 0.0, report), plan.capacity)
        return repeat(plan.count, draw, (ladder, stacks))

    def _scan(self, ladder: Ladder, diverged: Array) -> tuple[Ladder, Array]:
        tuning, move = self.tuning, self._nuts if self.nuts else self._random_walk

        def explore(i: Array, state: tuple[Ladder, Array]) -> tuple[Ladder, Array]:
            ladder, i = state[0], i + 1
            before = get_row(ladder.rungs, i), get_row(ladder.step_sizes, i), False
            beta = get_row(tuning.betas, i)
            rung, step_size, diverged = repeat(tuning.moves, lambda _, s: move(beta, *s), before)
            set_row((ladder.rungs, ladder.step_sizes), i, (rung, step_size))
            return ladder, state[1] | (diverged & (i == tuning.top))

        ladder, diverged = repeat(tuning.top, explore, (ladder, diverged))
        return when(tuning.swaps, self._communicate, ladder), diverged

    def _nuts(self, beta: Array, rung: Rung, step_size: Array, diverged: Array) -> Any:
        assert self.nuts
        density = _Preconditioned(self.rng, self.density, self.tuning, beta, rung)
        # Below the top no draw is kept, so trajectories are short and few steps are halved.
        full = self.tuning.local.settings
        brief = full._replace(
            max_depth=SAMPLERS.depths[0], within_orbit=full.within_orbit._replace(halvings=3)
        )
        local = self.tuning.local._replace(settings=select(beta < 1, brief, full))
        chain = Chain(np.zeros(len(rung.position)), density.at_origin, step_size)
        chain, report = self.nuts.step(self.rng, density, chain, local)
        uncovered = rung.log_ratio - self.tuning.log_steps.sum() > SAMPLERS.covered
        diverged |= report["diverging"] & uncovered
        return density.rung(chain.position)[0], chain.own, diverged

    def _random_walk(self, beta: Array, rung: Rung, step_size: Array, diverged: Array) -> Any:
        rng = self.rng
        density = _Preconditioned(rng, self.density, self.tuning, beta, rung)
        # Some steps are much shorter, for the narrow places that no component fits.
        length = step_size * np.exp(-4 * rng.random() ** 4)
        proposed, joint = density.rung(length * rng.standard_normal(len(rung.position)))
        accepted, probability = metropolis_test(rng, joint - density.at_origin)
        step_size = adapted_step_size(step_size, probability, self.tuning.local)
        return select(accepted, proposed, rung), step_size, diverged

    def _communicate(self, ladder: Ladder) -> Ladder:
        rng, tuning = self.rng, self.tuning
        x = tuning.reference.draw(rng)
        first = Rung(x, self.density.log_density(x), tuning.reference.log_density(x), True)
        set_row(ladder.rungs, 0, first)

        def pair(rungs: Rung, i: Array) -> tuple[Array, Rung, Rung]:
            gap = get_row(tuning.betas, i + 1) - get_row(tuning.betas, i)
            return gap, get_row(rungs, i), get_row(rungs, i + 1)

        def measure(i: Array, sums: Sums) -> Sums:
            gap, lower, upper = pair(ladder.rungs, i)
            inside, guess = lower.log_target > -np.inf, get_row(tuning.log_steps, i)
            terms = (
                inside,
                inside * (1 - acceptance_probability(swap_log_ratio(gap, lower, upper))),
                1 / (1 + np.exp(guess - gap * lower.log_ratio)),
                1 / (1 + np.exp(gap * upper.log_ratio - guess)),
                upper.log_ratio,
            )
            set_row(sums, i, Sums(*(a + b for a, b in zip(get_row(sums, i), terms, strict=True))))
            return sums

        def offer(i: Array, rungs: Rung) -> Rung:
            gap, lower, upper = pair(rungs, i)
            in_turn = ((i + ladder.scans) & 1 == 0) | (tuning.top == 1)
            accepted, _ = metropolis_test(rng, swap_log_ratio(gap, lower, upper))
            lower, upper = select(in_turn & accepted, (upper, lower), (lower, upper))
            set_row(rungs, i, lower)
            set_row(rungs, i + 1, upper)
            return rungs

        sums = repeat(tuning.top, measure, ladder.sums)
        rungs = repeat(tuning.top, offer, ladder.rungs)
        round_trips = ladder.round_trips + get_row(rungs.rising, tuning.top)
        set_row(rungs.rising, tuning.top, False)
        return Ladder(rungs, ladder.step_sizes, ladder.scans + 1, round_trips, sums)
