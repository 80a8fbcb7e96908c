"""Parallel tempering from a fitted reference (Surjanovic, Syed, Bouchard-Côté and Campbell 2022).

Warm-up has three stages, all run by one kernel. Chains kept within each mode give the reference its
shapes. Ladders from a broad reference look for further modes. Ladders from the fitted reference
then settle its shares, the number of rungs and their places.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel, Streams
from fermiac.errors import InputError
from fermiac.methods.mcmc import crowd
from fermiac.methods.mcmc.chains import joined
from fermiac.methods.mcmc.method import Method
from fermiac.methods.mcmc.move import Plan, Stretch
from fermiac.methods.mcmc.moves.nuts import NoUTurn
from fermiac.methods.mcmc.moves.walks import RandomWalk
from fermiac.methods.mcmc.sampler import Log, Logged, Sampler
from fermiac.methods.mcmc.search.modes import are_countless, further_modes
from fermiac.methods.mcmc.search.starts import Starts
from fermiac.methods.mcmc.search.survey import Mode
from fermiac.methods.mcmc.tempering import schedule
from fermiac.methods.mcmc.tempering.crossing import Crossings
from fermiac.methods.mcmc.tempering.ladder import MOST_RUNGS, Ladder, Rung, Scanner, Schedule, Sums
from fermiac.methods.mcmc.tempering.reference import Reference
from fermiac.methods.parameters import Floats
from fermiac.methods.target import Target
from fermiac.results.estimate import Estimate
from fermiac.tracing.control import ambient
from fermiac.tracing.random import Generator
from fermiac.tracing.trees import tree_map

_MOST_DIMENSIONS = 500  # each component of the reference is a dense matrix
_FEWEST_LADDERS = 8  # the evidence's error comes from their differences
_BROAD_SHARE = 0.03
_MOST_COMPONENTS = 24  # in all, unless the modes are many
_DEPTH = 6
_WAITING = 3.0  # on each rung, every ladder waits for the one with the longest trajectory
_STRETCH_WORK = 2e9
_STRETCH_CALLS = 2048
_STAGE_WORK = 1e10  # beyond this, a stage of warm-up ends with what it has
_STAGE_EVALUATIONS = 300_000
_STAGE_CALLS = 30_000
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
        self._lanes = max(chains, _FEWEST_LADDERS)
        unit = np.ones(self._size)
        # An integer is the rounding of a continuous coordinate, which has no gradient.
        smooth = not (target.why_no_gradient or target.space.discrete.any())
        self._move = NoUTurn(unit, 0.8, _DEPTH) if smooth else RandomWalk(unit)
        self._move.take_more_care(diverged=False)  # one step size has to serve every mode
        self._move.freeze(None, unit)
        self._moves = 1 if smooth else self._size if target.compiled else 1 + self._size // 3
        guess = Mode(starts.positions[0], 0.0, starts.widths, 0.0)
        self._countless = are_countless(target, starts.modes)
        self.reference = Reference.at(starts.modes or [guess])
        if self._countless:
            self._cover(starts.modes)
        self._capacity = int(np.clip(16_384 // (self._size + 8), 8, 256))
        self._rows = 0
        self._evaluations_per_scan = 0.0
        self._effort = 1
        self._shortfall: list[tuple[float, str]] = []
        self._note = ""
        self.place(starts.positions[:, None], np.array([0.0, 1.0]))

    def _cover(self, modes: list[Mode]) -> None:
        """One component for all the modes, since more would favour those that were found."""
        whole = replace(modes[0], ridge=[mode.position for mode in modes[1:]])
        self.reference, self._countless = Reference.at([whole]), True

    def _run(self, rng: Generator, own: tuple[Ladder, Log], shared: Any) -> Any:
        (ladder, log), (settings, count, thin) = own, shared
        density = Logged(self.target, log)
        move = self._move if self._move.uses_gradient else None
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
        steps = np.tile(self._move.initial(MOST_RUNGS), (lanes, 1))
        counts = np.zeros(lanes, int)
        self.ladders = Ladder(rungs, steps, counts, counts, Sums(*[zeros] * 5))
        self.streams = Streams.new(self._seed.spawn(1)[0], lanes)
        self._betas, self._evaluations_per_scan = betas, 0.0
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
        top, rungs = len(self._betas) - 1, self.ladders.rungs
        self._mixture = mixture = self.reference.mixture(broad_share, self.target.space.transformed)
        if mixture.size > self._rows:
            most = max(2 * len(self.reference.parts), _MOST_COMPONENTS, mixture.size)
            self._rows = 1 << most.bit_length()
            self._kernel = Kernel(self._run)
        self._bridges = np.zeros(top) if bridges is None else bridges
        betas, padded = np.ones(MOST_RUNGS), np.zeros(MOST_RUNGS)
        betas[: top + 1], padded[:top] = self._betas, self._bridges
        local = self._move.tuning._replace(rate=rate)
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
        own = self.target.cost * (3 if self._move.uses_gradient else 1)
        self.work_per_evaluation = _WAITING * (own + mixing + self._move.work * (self._size + 8))

    def advance(self, count: int, thin: int) -> Stretch:
        stretch = self._scan(count, thin)
        arrays = stretch.positions, stretch.log_densities, stretch.reports
        return Stretch(*tree_map(lambda x: x[: self.chains], arrays))

    def _scan(self, count: int, thin: int) -> Stretch:
        lanes, compiled = len(self.streams), self.target.compiled
        allowed = _STRETCH_WORK / self.work_per_evaluation if compiled else _STRETCH_CALLS
        allowed *= crowd.allowance(self.chains)
        each = self._evaluations_per_scan or 8 * len(self._betas)
        # Steps may shrink as they adapt, so warm-up looks at its costs often.
        count = min(count, 8 + int(self.ladders.scans[0])) if self._schedule.local.rate else count
        count = int(min(count, self._capacity, max(allowed / (lanes * thin * each), 1)))
        own, shared = (self.ladders, self.new_log(lanes)), (self._schedule, count, thin)
        with self.target.probing():
            self.ladders, log, stacks = self._kernel(self.streams, own, shared)
        self._evaluations_per_scan = log.evaluations.mean() / (count * thin)
        self.read_log(log)
        return Stretch(*tree_map(lambda x: x[:, :count], stacks))

    def read_log(self, log: Log) -> None:
        """The reference reaches wild points, so a fault counts only as far out as the draws are."""
        if not np.isfinite(log.odd_value).all():
            guides = self._guides
            with np.errstate(all="ignore"):
                bulk = guides.log_heights.min() - self._size / 2 - self._size**0.5 - 3
                edge = min(bulk, guides.log_densities(self._tops()).min())
                near = guides.log_densities(log.odd_position) > edge
            log = log._replace(odd_value=np.where(near, log.odd_value, 0.0))
        super().read_log(log)
        if np.isnan(log.odd_value).any() and self.nan_at is not None and not self.target.compiled:
            self.target.call(self.nan_at)

    def _round(self, count: int, thin: int = 1, end: float = np.inf) -> Stretch:
        """That many draws, or fewer if the evaluations pass `end`."""
        stretches: list[Stretch] = []
        while count and not (stretches and self.evaluations > end):
            stretches.append(self._scan(count, thin))
            count -= stretches[-1].positions.shape[1]
            self._progress(self.evaluations)
        return joined(stretches)

    def _stage_end(self, share: float = 1.0) -> float:
        affordable = max(_STAGE_WORK / self.work_per_evaluation, _STAGE_EVALUATIONS)
        affordable *= crowd.allowance(self.chains)
        allowed = affordable if self.target.compiled else _STAGE_CALLS
        return self.evaluations + share * self._effort * allowed

    def warm_up(self, length: int | None, progress: Callable[[int], None]) -> None:
        self._progress = progress
        if length == 0:
            self.place(self._at_starts(), self._betas)
            return
        # After a failed run, chains may be stuck in a mode that they came upon by luck.
        if self._effort > 1:
            self._take_up(self._tops())
        pools = self._fit_shapes(self._first_pools())
        explored = self._explore(pools)
        if self._take_up(explored.reshape(-1, self._size)):
            pools = self._fit_shapes(self._first_pools())
        elif not self._starts.modes:
            pools = self._fit_shapes([self._tops()])
        self._spread_over(pools)
        self._settle(length)
        if self._take_up(self._tops()):
            self._spread_over(self._fit_shapes(self._first_pools()))
            self._settle(length)
        rungs = self.ladders.steps
        self.ladders = self.ladders._replace(
            steps=np.broadcast_to(np.median(rungs, 0), rungs.shape)
        )
        self.tune(self._bridges)

    def _at_starts(self) -> Floats:
        return np.resize(self._starts.positions, (self._lanes, 1, self._size))

    def _scattered(self, mode: Mode) -> Floats:
        count = 16 if len(self.reference.modes) < 5 else 8
        with self.target.probing():
            return mode.scatter(self.target, max(count, min(len(mode.ridge), 128)), self._rng)

    def _first_pools(self) -> list[Floats]:
        if not self._starts.modes:
            return [self._starts.positions]
        return [self._scattered(mode) for mode in self.reference.modes]

    @property
    def _components(self) -> int:
        """The most for one mode. Each costs time at every step, and far more on the evaluator."""
        if self._countless:
            return 1
        most = _MOST_COMPONENTS if self.target.compiled else _MOST_COMPONENTS // 2
        return max(most // len(self.reference.parts), 2 if self.target.compiled else 1)

    def _fit_shapes(self, pools: list[Floats]) -> list[Floats]:
        """Fit each mode's part to chains that begin at its pool, and return where they end."""
        if self._countless:
            return pools
        self.place(np.concatenate(pools)[:, None], np.array([0.0, 1.0]))
        end, smooth = self._stage_end(), self._move.uses_gradient
        wanted = (200 + 30 * self._size) * self._effort * (2 if self.target.compiled else 1)
        count, thin = max(wanted // len(pools[0]), 8), 1 if smooth else 3
        for attempt in range(12):
            self.tune(swaps=False, rate=0.5 if attempt < 3 else 0.2)
            self._round(8, thin)
            # A mode of known shape needs a long look only if a short one finds fault with it.
            draws = self._round(count // 2 if attempt == 0 else count, thin, end)
            gain = self.reference.learn_shapes(draws, self._components if attempt else 1)
            if self.evaluations > end or gain < (0.15 if attempt else 0.05):
                break
        ends = np.cumsum([len(pool) for pool in pools])[:-1]
        return np.split(self.ladders.rungs.position[:, 1], ends)

    def _spread_over(self, pools: list[Floats]) -> None:
        """Ladders with points of every mode, so that one that is hard to enter or leave shows."""
        points = np.concatenate(pools)
        rows = np.resize(self._rng.permutation(len(points)), (self._lanes, 2))
        self.place(points[rows], np.array([0.0, 1.0]))

    def _explore(self, pools: list[Floats]) -> Floats:
        """The points that ladders from the broad component alone pass through."""
        if self._countless:
            return pools[0]
        self._spread_over(pools)
        self._move_rungs(np.append(0, np.geomspace(1e-4, 1, 8)))
        end, visited = self._stage_end(0.3 if self.target.compiled else 0.1), []
        for _ in range(4 * self._effort):
            self.tune(broad_share=1 - 1e-9, rate=0.5)
            for _ in range(3):
                self._round(1, 4)
                visited.append(self.ladders.rungs.position[:, 1 : len(self._betas)])
            self._move_rungs(schedule.even_betas(self._betas, self._barriers()))
            if self.evaluations > end:
                break
        return np.concatenate(visited, axis=1)

    def _tops(self) -> Floats:
        return np.asarray(self.ladders.rungs.position[:, len(self._betas) - 1])

    def _take_up(self, points: Floats) -> bool:
        """Add any new modes above the points to the reference, and say whether there were any."""
        if self._countless or not self._starts.modes:
            return False
        with self.target.probing():
            found = further_modes(self.target, self.reference.modes, points, self._rng)
        if found:
            self.reference.include(found)
        if are_countless(self.target, self.reference.modes):
            self._cover(self.reference.modes)
        return bool(found)

    def _barriers(self) -> Floats:
        return schedule.barriers(self.ladders.sums, len(self._betas) - 1)

    def _move_rungs(self, betas: Floats) -> None:
        """Each new rung takes over the point and the step size of the next old one up."""
        rows = np.ones(MOST_RUNGS, int)
        rows[: len(betas)] = np.searchsorted(self._betas, betas).clip(1, len(self._betas) - 1)
        steps = np.median(self.ladders.steps, axis=0)[rows]
        self.ladders = self.ladders._replace(
            rungs=tree_map(lambda x: x[:, rows], self.ladders.rungs),
            steps=np.tile(steps, (len(self.streams), 1)),
        )
        self._betas = betas

    def _settle(self, length: int | None) -> None:
        """Rounds of growing length, until the barrier stays as it is."""
        end, bridges, barrier, done = self._stage_end(2), self._bridges, 0.0, 0
        scans, gain = 24 if self.target.compiled else 12, 0.0
        for attempt in range(10):
            scans = scans if length is None else max(min(scans, length - done), 1)
            self.tune(bridges, rate=0.3 if attempt < 2 else 0.1)
            draws = self._round(scans, end=end if length is None else np.inf)
            scans = draws.positions.shape[1]
            done += scans
            parts, trips = self._barriers(), self.ladders.round_trips.sum()
            betas = schedule.even_betas(self._betas, parts)
            bridges = schedule.next_bridges(self.ladders.sums, scans, self._betas, bridges, betas)
            self._move_rungs(betas)
            self._bridges, self.steps_per_draw = bridges, 1 + round(parts.sum())
            settled = abs(parts.sum() - barrier) < 0.1 + 0.15 * barrier
            settled &= attempt > 3 + self._effort // 2 or not (gain > 0.1 or self._is_thin(draws))
            settled &= trips > (12 if self.target.compiled else 6) * self._lanes * self._effort
            if (settled or self.evaluations > end) if length is None else done >= length:
                break
            self.reference.learn_shares(self.reference.labels(draws.positions), float(trips))
            if attempt:
                gain = self.reference.learn_shapes(draws, self._components)
            barrier, scans = parts.sum(), 2 * scans
        if length is not None and length > done:
            self._round(1, length - done)
        elif length is None:
            self.tune(bridges, rate=0.1)
            self._round(4 * len(self._betas), end=end)

    def _is_thin(self, draws: Stretch) -> bool:
        """Whether some draws lie where the reference has far too little density."""
        heights = self._mixture.log_densities(draws.positions.reshape(-1, self._size))
        ratios = draws.log_densities.ravel() - heights
        return bool(np.mean(ratios > np.median(ratios) + 3) > 0.002)

    def take_more_care(self, diverged: bool) -> str:
        if self._effort > 1:
            return ""
        self._effort = 4
        care = self._move.take_more_care(diverged)
        return care or "a longer warm-up"

    def shortfall(self, draws: Stretch, goal: float) -> list[tuple[float, str]]:
        faults, top = [], len(self._betas) - 1
        trips, needed = int(self.ladders.round_trips[: self.chains].sum()), _TRIPS * goal
        notes = [f"Each chain is the top of {top + 1} rungs; they made {trips:,} round trips."]
        advice = "Run for longer, or reparametrise so that the modes are nearer to normal."
        if len(self.reference.modes) > 1:
            crossings = Crossings(self.target.space, self.reference, draws.positions)
            faults = crossings.shortfall(goal, advice)
            notes.insert(0, crossings.note())
        if self._countless:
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
            schedule.log_steps(sums, self._bridges).sum(),
            schedule.evidence_error(sums, len(self._bridges)),
            evaluations=self.evaluations,
            method="bridge sampling",
            problems=[problem for _, problem in self._shortfall],
            compiled=self.target.compiled,
            degrees_of_freedom=len(self.streams) - 1,
        )
