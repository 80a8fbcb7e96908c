"""Fits the reference, and settles the rungs.

Warm-up has three stages, all run by one kernel. Chains kept within each mode give the reference its
shapes. Ladders from a broad reference look for further modes. Ladders from the fitted reference
then settle its shares, the number of rungs and their places.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from fermiac.mcmc import many_chains
from fermiac.mcmc.chains import joined
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.tempering import schedule
from fermiac.mcmc.tempering.ladder import MOST_RUNGS
from fermiac.mcmc.tempering.reference import MOST_COMPONENTS
from fermiac.model.parameters import Floats
from fermiac.numerics.modes.exploration import are_too_many, further_modes
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.starts import Starts
from fermiac.tracing.trees import tree_map

if TYPE_CHECKING:
    from fermiac.mcmc.tempering.sampler import Ladders

_STAGE_WORK = 1e10  # beyond this, a stage of warm-up ends with what it has
_STAGE_EVALUATIONS = 300_000
_STAGE_CALLS = 30_000


class WarmUp:
    """`effort` is 1 at first, and more after a failed run."""

    def __init__(
        self,
        sampler: Ladders,
        starts: Starts,
        rng: np.random.Generator,
        effort: int,
        progress: Callable[[int], None],
    ) -> None:
        self._sampler, self._target, self._size = sampler, sampler.target, len(starts.widths)
        self._starts, self._rng, self._effort, self._progress = starts, rng, effort, progress

    def run(self, length: int | None) -> None:
        if length == 0:
            self._sampler.place(self._at_starts(), self._sampler.betas)
            return
        # After a failed run, chains may be stuck in a mode that they came upon by luck.
        if self._effort > 1:
            self._take_up(self._sampler.tops())
        pools = self._fit_shapes(self._first_pools())
        explored = self._explore(pools)
        if self._take_up(explored.reshape(-1, self._size)):
            pools = self._fit_shapes(self._first_pools())
        elif not self._starts.modes:
            pools = self._fit_shapes([self._sampler.tops()])
        self._spread_over(pools)
        self._settle(length)
        if self._take_up(self._sampler.tops()):
            self._spread_over(self._fit_shapes(self._first_pools()))
            self._settle(length)
        rungs = self._sampler.ladders.steps
        self._sampler.ladders = self._sampler.ladders._replace(
            steps=np.broadcast_to(np.median(rungs, 0), rungs.shape)
        )
        self._sampler.tune(self._sampler.bridges)

    def _round(self, count: int, thin: int = 1, end: float = np.inf) -> Chunk:
        """That many draws, or fewer if the evaluations pass `end`."""
        stretches: list[Chunk] = []
        while count and not (stretches and self._sampler.evaluations > end):
            stretches.append(self._sampler.scan(count, thin))
            count -= stretches[-1].positions.shape[1]
            self._progress(self._sampler.evaluations)
        return joined(stretches)

    def _stage_end(self, share: float = 1.0) -> float:
        affordable = max(_STAGE_WORK / self._sampler.work_per_evaluation, _STAGE_EVALUATIONS)
        affordable *= many_chains.allowance(self._sampler.chains)
        allowed = affordable if self._target.compiled else _STAGE_CALLS
        return self._sampler.evaluations + share * self._effort * allowed

    def _at_starts(self) -> Floats:
        return np.resize(self._starts.positions, (self._sampler.lanes, 1, self._size))

    def _scattered(self, mode: Mode) -> Floats:
        count = 16 if len(self._sampler.reference.modes) < 5 else 8
        with self._target.probing():
            return mode.scatter(self._target, max(count, min(len(mode.ridge), 128)), self._rng)

    def _first_pools(self) -> list[Floats]:
        if not self._starts.modes:
            return [self._starts.positions]
        return [self._scattered(mode) for mode in self._sampler.reference.modes]

    @property
    def _components(self) -> int:
        """The most for one mode. Each costs time at every step, and far more on the evaluator."""
        if self._sampler.countless:
            return 1
        most = MOST_COMPONENTS if self._target.compiled else MOST_COMPONENTS // 2
        return max(most // len(self._sampler.reference.parts), 2 if self._target.compiled else 1)

    def _fit_shapes(self, pools: list[Floats]) -> list[Floats]:
        """Fit each mode's part to chains that begin at its pool, and return where they end."""
        if self._sampler.countless:
            return pools
        self._sampler.place(np.concatenate(pools)[:, None], np.array([0.0, 1.0]))
        end, smooth = self._stage_end(), self._sampler.move.uses_gradient
        wanted = (200 + 30 * self._size) * self._effort * (2 if self._target.compiled else 1)
        count, thin = max(wanted // len(pools[0]), 8), 1 if smooth else 3
        for attempt in range(12):
            self._sampler.tune(swaps=False, rate=0.5 if attempt < 3 else 0.2)
            self._round(8, thin)
            # A mode of known shape needs a long look only if a short one finds fault with it.
            draws = self._round(count // 2 if attempt == 0 else count, thin, end)
            gain = self._sampler.reference.learn_shapes(draws, self._components if attempt else 1)
            if self._sampler.evaluations > end or gain < (0.15 if attempt else 0.05):
                break
        ends = np.cumsum([len(pool) for pool in pools])[:-1]
        return np.split(self._sampler.ladders.rungs.position[:, 1], ends)

    def _spread_over(self, pools: list[Floats]) -> None:
        """Ladders with points of every mode, so that one that is hard to enter or leave shows."""
        points = np.concatenate(pools)
        rows = np.resize(self._rng.permutation(len(points)), (self._sampler.lanes, 2))
        self._sampler.place(points[rows], np.array([0.0, 1.0]))

    def _explore(self, pools: list[Floats]) -> Floats:
        """The points that ladders from the broad component alone pass through."""
        if self._sampler.countless:
            return pools[0]
        self._spread_over(pools)
        self._move_rungs(np.append(0, np.geomspace(1e-4, 1, 8)))
        end, visited = self._stage_end(0.3 if self._target.compiled else 0.1), []
        for _ in range(4 * self._effort):
            self._sampler.tune(broad_share=1 - 1e-9, rate=0.5)
            for _ in range(3):
                self._round(1, 4)
                visited.append(
                    self._sampler.ladders.rungs.position[:, 1 : len(self._sampler.betas)]
                )
            self._move_rungs(schedule.even_betas(self._sampler.betas, self._barriers()))
            if self._sampler.evaluations > end:
                break
        return np.concatenate(visited, axis=1)

    def _take_up(self, points: Floats) -> bool:
        """Add any new modes above the points to the reference, and say whether there were any."""
        if self._sampler.countless or not self._starts.modes:
            return False
        with self._target.probing():
            found = further_modes(self._target, self._sampler.reference.modes, points, self._rng)
        if found:
            self._sampler.reference.include(found)
        if are_too_many(self._target, self._sampler.reference.modes):
            self._sampler.cover(self._sampler.reference.modes)
        return bool(found)

    def _barriers(self) -> Floats:
        return schedule.barriers(self._sampler.ladders.sums, len(self._sampler.betas) - 1)

    def _move_rungs(self, betas: Floats) -> None:
        """Each new rung takes over the point and the step size of the next old one up."""
        rows = np.ones(MOST_RUNGS, int)
        rows[: len(betas)] = np.searchsorted(self._sampler.betas, betas).clip(
            1, len(self._sampler.betas) - 1
        )
        steps = np.median(self._sampler.ladders.steps, axis=0)[rows]
        self._sampler.ladders = self._sampler.ladders._replace(
            rungs=tree_map(lambda x: x[:, rows], self._sampler.ladders.rungs),
            steps=np.tile(steps, (len(self._sampler.streams), 1)),
        )
        self._sampler.betas = betas

    def _settle(self, length: int | None) -> None:
        """Rounds of growing length, until the barrier stays as it is."""
        end, bridges, barrier, done = self._stage_end(2), self._sampler.bridges, 0.0, 0
        scans, gain = 24 if self._target.compiled else 12, 0.0
        for attempt in range(10):
            scans = scans if length is None else max(min(scans, length - done), 1)
            self._sampler.tune(bridges, rate=0.3 if attempt < 2 else 0.1)
            draws = self._round(scans, end=end if length is None else np.inf)
            scans = draws.positions.shape[1]
            done += scans
            parts, trips = self._barriers(), self._sampler.ladders.round_trips.sum()
            betas = schedule.even_betas(self._sampler.betas, parts)
            bridges = schedule.next_bridges(
                self._sampler.ladders.sums, scans, self._sampler.betas, bridges, betas
            )
            self._move_rungs(betas)
            self._sampler.bridges, self._sampler.steps_per_draw = bridges, 1 + round(parts.sum())
            settled = abs(parts.sum() - barrier) < 0.1 + 0.15 * barrier
            settled &= attempt > 3 + self._effort // 2 or not (gain > 0.1 or self._is_thin(draws))
            settled &= (
                trips > (12 if self._target.compiled else 6) * self._sampler.lanes * self._effort
            )
            if (settled or self._sampler.evaluations > end) if length is None else done >= length:
                break
            self._sampler.reference.learn_shares(
                self._sampler.reference.labels(draws.positions), float(trips)
            )
            if attempt:
                gain = self._sampler.reference.learn_shapes(draws, self._components)
            barrier, scans = parts.sum(), 2 * scans
        if length is not None and length > done:
            self._round(1, length - done)
        elif length is None:
            self._sampler.tune(bridges, rate=0.1)
            self._round(4 * len(self._sampler.betas), end=end)

    def _is_thin(self, draws: Chunk) -> bool:
        """Whether some draws lie where the reference has far too little density."""
        heights = self._sampler.mixture.log_densities(draws.positions.reshape(-1, self._size))
        ratios = draws.log_densities.ravel() - heights
        return bool(np.mean(ratios > np.median(ratios) + 3) > 0.002)
