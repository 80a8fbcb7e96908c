"""Parallel tempering from a fitted reference (Surjanovic, Syed, Bouchard-Côté, Campbell 2022)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel, Streams
from fermiac.errors import InputError
from fermiac.mcmc import many_chains
from fermiac.mcmc.kernels.nuts import NoUTurn
from fermiac.mcmc.kernels.walks import RandomWalk
from fermiac.mcmc.method import Method
from fermiac.mcmc.move import Chunk, Plan
from fermiac.mcmc.sampler import Log, Logged, Sampler
from fermiac.mcmc.tempering import schedule
from fermiac.mcmc.tempering.crossing import Crossings
from fermiac.mcmc.tempering.ladder import MOST_RUNGS, Ladder, Rung, Scanner, Schedule, Sums
from fermiac.mcmc.tempering.reference import MOST_COMPONENTS, Reference
from fermiac.mcmc.tempering.warm_up import WarmUp
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.exploration import are_too_many
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.starts import Starts
from fermiac.results.estimate import Estimate
from fermiac.tracing.control import ambient
from fermiac.tracing.random import Generator
from fermiac.tracing.trees import tree_map

_MOST_DIMENSIONS = 500  # each component of the reference is a dense matrix
_FEWEST_LADDERS = 8  # the evidence's error comes from their differences
_BROAD_SHARE = 0.03
_DEPTH = 6
_WAITING = 3.0  # on each rung, every ladder waits for the one with the longest trajectory
_STRETCH_WORK = 2e9
_STRETCH_CALLS = 2048
_TRIPS = 0.1  # round trips needed for each effective draw


@dataclass(frozen=True)
class Tempering(Method):
    """Non-reversible parallel tempering, for densities with several modes. It tunes itself.

    The draws' `log_evidence` is the log of the density's integral, with its standard error.
    """

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        if target.space.dimension > _MOST_DIMENSIONS:
            raise InputError(
                f"Tempering takes up to {_MOST_DIMENSIONS} parameters, not "
                f"{target.space.dimension:,}; leave method= out"
            )
        return Ladders(target, starts, chains, seed)


class Ladders(Sampler):
    """Independent ladders. A chain's draws are whatever lies on the top rung of one."""

    def __init__(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> None:
        super().__init__("Tempering", target, chains)
        if len(starts.modes) == 1 and starts.modes[0].overshadowed:
            starts = replace(starts, modes=[])  # the reference must cover all of the starts
        self._starts, self._seed, self._size = starts, seed, target.space.dimension
        self._rng = np.random.default_rng(seed.spawn(1)[0])
        self.lanes = max(chains, _FEWEST_LADDERS)
        unit = np.ones(self._size)
        # An integer is the rounding of a continuous coordinate, which has no gradient.
        smooth = not (target.why_no_gradient or target.space.discrete.any())
        self.move = NoUTurn(unit, 0.8, _DEPTH) if smooth else RandomWalk(unit)
        self.move.prepare_retry(diverged=False)  # one step size has to serve every mode
        self.move.freeze(None, unit)
        self._moves = 1 if smooth else self._size if target.compiled else 1 + self._size // 3
        guess = Mode(starts.positions[0], 0.0, starts.widths, 0.0)
        self.countless = are_too_many(target, starts.modes)
        self.reference = Reference.at(starts.modes or [guess])
        if self.countless:
            self.cover(starts.modes)
        self._capacity = int(np.clip(16_384 // (self._size + 8), 8, 256))
        self._rows = 0
        self._evaluations_per_scan = 0.0
        self._effort = 1
        self._shortfall: list[tuple[float, str]] = []
        self._note = ""
        self.place(starts.positions[:, None], np.array([0.0, 1.0]))

    def cover(self, modes: list[Mode]) -> None:
        """One component for all the modes, since more would favour those that were found."""
        whole = replace(modes[0], ridge=[mode.position for mode in modes[1:]])
        self.reference, self.countless = Reference.at([whole]), True

    def _run(self, rng: Generator, own: tuple[Ladder, Log], shared: Any) -> Any:
        (ladder, log), (settings, count, thin) = own, shared
        density = Logged(self.target, log)
        move = self.move if self.move.uses_gradient else None
        with ambient(density):
            ladder, stacks = Scanner(rng, density, move, settings).run(
                ladder, Plan(count, thin, self._capacity)
            )
        return ladder, density.value, stacks

    def place(self, positions: Floats, betas: Floats) -> None:
        """New ladders, from positions (ladder, any number of rungs, dimension)."""
        lanes, given = positions.shape[:2]
        values = self.target.evaluate(positions.reshape(-1, self._size)).reshape(lanes, given)
        rows = np.arange(MOST_RUNGS) % given
        zeros = np.zeros((lanes, MOST_RUNGS))
        rungs = Rung(positions[:, rows], values[:, rows], zeros, zeros > 0)
        steps = np.tile(self.move.initial(MOST_RUNGS), (lanes, 1))
        counts = np.zeros(lanes, int)
        self.ladders = Ladder(rungs, steps, counts, counts, Sums(*[zeros] * 5))
        self.streams = Streams.new(self._seed.spawn(1)[0], lanes)
        self.betas, self._evaluations_per_scan = betas, 0.0
        self.tune()
        ratios = self.ladders.rungs.log_ratio[:, len(betas) - 1]
        self.tune(np.diff(betas) * np.median(ratios))

    def tune(
        self,
        bridges: Floats | None = None,
        *,
        broad_share: float = _BROAD_SHARE,
        swaps: bool = True,
        rate: float = 0.0,
    ) -> None:
        """Take up the reference and the betas as they are now, and start the sums again."""
        top, rungs = len(self.betas) - 1, self.ladders.rungs
        self.mixture = mixture = self.reference.mixture(broad_share, self.target.space.transformed)
        if mixture.size > self._rows:
            most = max(2 * len(self.reference.parts), MOST_COMPONENTS, mixture.size)
            self._rows = 1 << most.bit_length()
            self._kernel = Kernel(self._run)
        self.bridges = np.zeros(top) if bridges is None else bridges
        betas, padded = np.ones(MOST_RUNGS), np.zeros(MOST_RUNGS)
        betas[: top + 1], padded[:top] = self.betas, self.bridges
        local = self.move.tuning._replace(rate=rate)
        self._guides = guides = self.reference.guides()
        self._schedule = Schedule(
            mixture.padded(self._rows),
            guides.padded(self._rows),
            top,
            betas,
            padded,
            swaps,
            self._moves,
            local,
        )
        heights = np.zeros_like(rungs.log_target)
        used = rungs.position[:, : top + 1]
        heights[:, : top + 1] = mixture.log_densities(used.reshape(-1, self._size)).reshape(
            used.shape[:2]
        )
        self.ladders = self.ladders._replace(
            rungs=rungs._replace(log_reference=heights, fresh=np.zeros_like(rungs.fresh)),
            scans=np.zeros_like(self.ladders.scans),
            round_trips=np.zeros_like(self.ladders.scans),
            sums=tree_map(np.zeros_like, self.ladders.sums),
        )
        mixing = (guides.size + 1 + mixture.size * (top - 0.7) / top) * (2 * self._size**2 + 60)
        own = self.target.cost * (3 if self.move.uses_gradient else 1)
        self.work_per_evaluation = _WAITING * (own + mixing + self.move.work * (self._size + 8))

    def advance(self, count: int, thin: int) -> Chunk:
        stretch = self.scan(count, thin)
        arrays = stretch.positions, stretch.log_densities, stretch.reports
        return Chunk(*tree_map(lambda x: x[: self.chains], arrays))

    def scan(self, count: int, thin: int) -> Chunk:
        lanes, compiled = len(self.streams), self.target.compiled
        allowed = _STRETCH_WORK / self.work_per_evaluation if compiled else _STRETCH_CALLS
        allowed *= many_chains.allowance(self.chains)
        each = self._evaluations_per_scan or 8 * len(self.betas)
        # Steps may shrink as they adapt, so warm-up looks at its costs often.
        count = min(count, 8 + int(self.ladders.scans[0])) if self._schedule.local.rate else count
        count = int(min(count, self._capacity, max(allowed / (lanes * thin * each), 1)))
        own, shared = (self.ladders, self.new_log(lanes)), (self._schedule, count, thin)
        with self.target.probing():
            self.ladders, log, stacks = self._kernel(self.streams, own, shared)
        self._evaluations_per_scan = log.evaluations.mean() / (count * thin)
        self.read_log(log)
        return Chunk(*tree_map(lambda x: x[:, :count], stacks))

    def read_log(self, log: Log) -> None:
        """The reference reaches wild points, so a fault counts only as far out as the draws are."""
        if not np.isfinite(log.odd_value).all():
            guides = self._guides
            with np.errstate(all="ignore"):
                bulk = guides.log_coefficients.min() - self._size / 2 - self._size**0.5 - 3
                edge = min(bulk, guides.log_densities(self.tops()).min())
                near = guides.log_densities(log.odd_position) > edge
            log = log._replace(odd_value=np.where(near, log.odd_value, 0.0))
        super().read_log(log)
        if np.isnan(log.odd_value).any() and self.nan_at is not None and not self.target.compiled:
            self.target.call(self.nan_at)

    def warm_up(self, length: int | None, progress: Callable[[int], None]) -> None:
        WarmUp(self, self._starts, self._rng, self._effort, progress).run(length)

    def tops(self) -> Floats:
        return np.asarray(self.ladders.rungs.position[:, len(self.betas) - 1])

    def prepare_retry(self, diverged: bool) -> str:
        # Where calls are dear, ladders that never once connected are not worth four times as many.
        if self._effort > 1 or (self.counts_calls and not self.ladders.round_trips.any()):
            return ""
        self._effort = 4
        care = self.move.prepare_retry(diverged)
        return care or "a longer warm-up"

    def shortfall(self, draws: Chunk, goal: float) -> list[tuple[float, str]]:
        faults, top = [], len(self.betas) - 1
        trips, needed = int(self.ladders.round_trips[: self.chains].sum()), _TRIPS * goal
        notes = [f"Each chain is the top of {top + 1} rungs; they made {trips:,} round trips."]
        advice = "Run for longer, or reparametrise so that the modes are nearer to normal."
        if len(self.reference.modes) > 1:
            crossings = Crossings(self.target.space, self.reference, draws.positions)
            faults = crossings.shortfall(goal, advice)
            notes.insert(0, crossings.note())
        if self.countless:
            notes.insert(0, "Found too many modes to list, and tempered to weigh them.")
        if trips < needed:
            problem = (
                f"The ladders made only {trips:,} round trips from the reference to the target, "
                f"short of {needed:,.0f}, so neither the weights of any modes nor the evidence can "
                f"be trusted. {advice}"
            )
            faults.append((needed / max(trips, 1), problem))
        self.notes = [note for note in self.notes if note != self._note]
        self._note = " ".join(notes)
        self.notes.append(self._note)
        self._shortfall = faults
        return faults

    def log_evidence(self) -> Estimate:
        sums = self.ladders.sums
        return Estimate(
            schedule.log_steps(sums, self.bridges).sum(),
            schedule.evidence_error(sums, len(self.bridges)),
            evaluations=self.evaluations,
            method="bridge sampling",
            problems=[problem for _, problem in self._shortfall],
            compiled=self.target.compiled,
            degrees_of_freedom=len(self.streams) - 1,
        )
