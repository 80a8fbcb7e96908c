"""One ladder of tempered densities, and a scan of non-reversible parallel tempering over it.

Rung i has the density q^(1-β_i) p^β_i, from the reference q at β = 0 to the target p at β = 1. A
scan draws the first rung afresh, moves the others, and offers swaps to the even pairs of neighbours
or to the odd ones, in turn (Syed, Bouchard-Côté, Deligiannidis and Doucet 2022).

Modes differ in size and shape, so the components fitted to them serve as guides. A local move
draws a guide k by its share r_k(x) of their sum, and then keeps q^(1-β) p^β r_k invariant, in the
coordinates that make k standard.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.kernels.leapfrog import Refinement
from fermiac.mcmc.kernels.nuts import Settings
from fermiac.mcmc.move import Chain, Density, Move, Plan, Report, StepTuning, followed
from fermiac.numerics.mixture import Mixture
from fermiac.tracing.control import get_row, repeat, select, set_row, stack_for, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

MOST_RUNGS = 32
_BRIEF = Settings(4, Refinement(tolerance=1.5, halvings=3))  # for rungs below the top
_COVERED = 2.0  # up to this log of p / q, draws from the reference reach what a local move can't


class Rung(NamedTuple):
    position: Any
    log_target: Any
    log_reference: Any
    fresh: Any
    """Whether it has been on the first rung since it was last on the top one."""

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
    steps: Any
    scans: Any
    round_trips: Any
    sums: Sums


class Schedule(NamedTuple):
    reference: Mixture
    guides: Mixture
    top: Any
    betas: Any
    bridges: Any
    """A guess at the log of each rung's normalising constant over the one below."""
    swaps: Any
    moves: Any
    """How many local moves a rung makes in a scan."""
    local: StepTuning


class _Level(NamedTuple):
    """A log density and its gradient."""

    value: Array
    gradient: Array


def _component(mixture: Mixture, k: Array, x: Array) -> _Level:
    centre, inverse, nu, height = get_row(
        (mixture.centres, mixture.inverses, mixture.degrees_of_freedom, mixture.log_coefficients), k
    )
    z = inverse @ (x - centre)
    value = height - 0.5 * (nu + len(x)) * np.log1p(z @ z / nu)
    return _Level(value, -(nu + len(x)) / (nu + z @ z) * (z @ inverse))


def _level(mixture: Mixture, x: Array) -> _Level:
    def add(k: Array, before: _Level) -> _Level:
        part = _component(mixture, k, x)
        total = np.logaddexp(before.value, part.value)
        change = np.exp(part.value - total) * (part.gradient - before.gradient)
        return _Level(total, before.gradient + change)

    return repeat(mixture.size, add, _Level(-np.inf, np.zeros(len(x))))


class _Frame:
    """A rung's density times one guide's share, of the standard step z from the origin.

    The guide is drawn by its share at the origin.
    """

    def __init__(
        self, rng: Generator, density: Density, schedule: Schedule, beta: Array, origin: Rung
    ) -> None:
        self._density, self._schedule, self._beta = density, schedule, beta
        self._origin, guides = origin.position, schedule.guides

        def consider(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            part = _component(guides, k, self._origin).value
            total = np.logaddexp(state[0], part)
            return total, np.where(rng.random() < np.exp(part - total), k, state[1])

        shared, k = repeat(guides.size, consider, (-np.inf, 0))
        centre, self._factor, inverse, self._freedom = get_row(
            (guides.centres, guides.factors, guides.inverses, guides.degrees_of_freedom), k
        )
        self._offset = inverse @ (self._origin - centre)
        self.at_origin = self._joint(self._offset, origin.log_target, origin.log_reference, shared)

    def _joint(self, z: Array, target: Array, reference: Array, shared: Array) -> Array:
        """With z measured from the guide's centre."""
        own = -0.5 * (self._freedom + len(z)) * np.log1p(z @ z / self._freedom)
        value = self._beta * target + (1 - self._beta) * reference + own - shared
        return np.where(np.isfinite(value), value, -np.inf)

    def rung(self, z: Array) -> tuple[Rung, Array]:
        x = self._origin + self._factor @ z
        rung = Rung(x, self._density.log_density(x), self._schedule.reference.log_density(x), False)
        shared = self._schedule.guides.log_density(x)
        return rung, self._joint(z + self._offset, rung.log_target, rung.log_reference, shared)

    def log_density(self, position: Array) -> Array:
        return self.rung(position)[1]

    def with_gradient(self, position: Array) -> tuple[Array, Array]:
        x, z, beta = self._origin + self._factor @ position, position + self._offset, self._beta
        target, slope = self._density.with_gradient(x)
        nothing = _Level(0.0, np.zeros(len(x)))
        reference = when(beta < 1, lambda _: _level(self._schedule.reference, x), nothing)
        shared = _level(self._schedule.guides, x)
        slope = beta * slope + (1 - beta) * reference.gradient - shared.gradient
        own = -(self._freedom + len(z)) / (self._freedom + z @ z) * z
        return self._joint(z, target, reference.value, shared.value), slope @ self._factor + own


def swap_chance(gap: Array, lower: Rung, upper: Rung) -> Array:
    odds = np.exp(gap * (lower.log_ratio - upper.log_ratio))
    return np.where(odds >= 1, 1.0, np.where(odds >= 0, odds, 0.0))


@dataclass
class Scanner:
    """Traced, for one ladder. Local moves are `move`'s, or a random walk's if that is None."""

    rng: Generator
    density: Density
    move: Move | None
    schedule: Schedule

    def run(self, ladder: Ladder, plan: Plan) -> tuple[Ladder, Any]:
        """The last state, and the stacked (position, log density, report) of the top rung."""
        report = {"diverging": False} if self.move else {}

        def draw(i: Array, state: tuple[Ladder, Any]) -> tuple[Ladder, Any]:
            ladder, diverged = repeat(plan.thin, lambda _, s: self._scan(*s), (state[0], False))
            top = get_row(ladder.rungs, self.schedule.top)
            kept: Report = dict.fromkeys(report, diverged)
            set_row(state[1], i, (top.position, top.log_target, kept))
            return ladder, state[1]

        stacks = stack_for((ladder.rungs.position[0], 0.0, report), plan.capacity)
        return repeat(plan.count, draw, (ladder, stacks))

    def _scan(self, ladder: Ladder, diverged: Array) -> tuple[Ladder, Array]:
        schedule = self.schedule

        def explore(i: Array, state: tuple[Ladder, Array]) -> tuple[Ladder, Array]:
            ladder, i = state[0], i + 1
            before = get_row(ladder.rungs, i), get_row(ladder.steps, i), False
            beta = get_row(schedule.betas, i)
            rung, step, lost = repeat(schedule.moves, lambda _, s: self._move(beta, *s), before)
            set_row((ladder.rungs, ladder.steps), i, (rung, step))
            return ladder, state[1] | (lost & (i == schedule.top))

        ladder, diverged = repeat(schedule.top, explore, (ladder, diverged))
        return when(schedule.swaps, self._communicate, ladder), diverged

    def _move(self, beta: Array, rung: Rung, step: Array, lost: Array) -> tuple[Rung, Array, Array]:
        rng, schedule, here = self.rng, self.schedule, np.zeros(len(rung.position))
        frame = _Frame(rng, self.density, schedule, beta, rung)
        joint = frame.at_origin
        if self.move:
            settings = select(beta < 1, _BRIEF, schedule.local.settings)
            tuning = schedule.local._replace(settings=settings)
            chain, report = self.move.step(rng, frame, Chain(here, joint, step), tuning)
            uncovered = rung.log_ratio - schedule.bridges.sum() > _COVERED
            after = frame.rung(chain.position)[0]._replace(fresh=rung.fresh)
            return after, chain.own, lost | (report["diverging"] & uncovered)
        # Some steps are much shorter, for the narrow places that no guide fits.
        length = step * np.exp(-4 * rng.random() ** 4)
        proposed, proposed_joint = frame.rung(length * rng.standard_normal(len(here)))
        chance = np.exp(np.minimum(proposed_joint - joint, 0))
        chance = np.where(chance >= 0, chance, 0.0)
        after = select(rng.random() < chance, proposed._replace(fresh=rung.fresh), rung)
        return after, followed(step, chance, schedule.local), lost

    def _communicate(self, ladder: Ladder) -> Ladder:
        rng, schedule = self.rng, self.schedule
        x = schedule.reference.draw(rng)
        first = Rung(x, self.density.log_density(x), schedule.reference.log_density(x), True)
        set_row(ladder.rungs, 0, first)

        def measure(i: Array, sums: Sums) -> Sums:
            gap, lower, upper = pair(ladder.rungs, i)
            inside, guess = lower.log_target > -np.inf, get_row(schedule.bridges, i)
            terms = (
                inside,
                inside * (1 - swap_chance(gap, lower, upper)),
                1 / (1 + np.exp(guess - gap * lower.log_ratio)),
                1 / (1 + np.exp(gap * upper.log_ratio - guess)),
                upper.log_ratio,
            )
            set_row(sums, i, Sums(*(a + b for a, b in zip(get_row(sums, i), terms, strict=True))))
            return sums

        def pair(rungs: Rung, i: Array) -> tuple[Array, Rung, Rung]:
            gap = get_row(schedule.betas, i + 1) - get_row(schedule.betas, i)
            return gap, get_row(rungs, i), get_row(rungs, i + 1)

        def offer(i: Array, rungs: Rung) -> Rung:
            gap, lower, upper = pair(rungs, i)
            in_turn = ((i + ladder.scans) & 1 == 0) | (schedule.top == 1)
            swap = in_turn & (rng.random() < swap_chance(gap, lower, upper))
            lower, upper = select(swap, (upper, lower), (lower, upper))
            set_row(rungs, i, lower)
            set_row(rungs, i + 1, upper)
            return rungs

        sums = repeat(schedule.top, measure, ladder.sums)
        rungs = repeat(schedule.top, offer, ladder.rungs)
        arrived = get_row(rungs.fresh, schedule.top)
        set_row(rungs.fresh, schedule.top, False)
        return Ladder(rungs, ladder.steps, ladder.scans + 1, ladder.round_trips + arrived, sums)
