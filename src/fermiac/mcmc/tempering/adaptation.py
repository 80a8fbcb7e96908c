"""The warm-up of `Tempering`: fits the reference, and tunes the schedule of βs.

It has three kinds of stage, all run by one kernel. Chains kept within each mode give the reference
its shapes. Ladders from a broad reference look for further modes. Ladders from the fitted reference
then tune its weights, the number of rungs and their places. If a new mode turns up, the shapes are
fitted again.
"""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from fermiac.mcmc.adaptation.warm_up import Span, Stage, once
from fermiac.mcmc.move import Chunk, Window
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.mcmc.tempering import schedule
from fermiac.model.budget import Limit
from fermiac.model.parameters import Floats
from fermiac.model.state import Stateful
from fermiac.numerics.modes.exploration import further_modes
from fermiac.numerics.modes.starts import Starts
from fermiac.tracing.trees import tree_map

if TYPE_CHECKING:
    from fermiac.mcmc.tempering.sampler import Ladders


class LadderAdaptation(Stateful):
    checkpointed = (
        *("effort", "_starts", "_points", "_visited", "_is_stale"),
        *("_log_steps", "_barrier", "_gain"),
    )

    def __init__(self, ladders: Ladders, starts: Starts) -> None:
        self._ladders, self._starts, self._has_modes = ladders, starts.positions, bool(starts.modes)
        self._budget = ladders.budget  # as it is now, so that a restored run has the same limits
        self._thoroughness = self._budget.evaluations(SAMPLERS.thoroughness)
        self.effort = 1
        """A factor on the length of every stage. It is raised after a failed run."""
        self._points = self._starts
        """Some from every mode: where the next stage begins."""
        self._visited = self._starts[:0]
        self._is_stale = True
        """Whether the reference has yet to be fitted to those points."""
        self._log_steps, self._barrier, self._gain = ladders.log_steps, 0.0, 0.0

    def stages(self, length: int | None) -> list[Stage]:
        ladders = self._ladders
        if length == 0:
            shape = ladders.lanes, 1, self._starts.shape[1]
            return [once(lambda: ladders.place(np.resize(self._starts, shape)))]
        most = self._limit(SAMPLERS.stage)
        shapes = Stage(self._plan_shapes, self._fit_shapes, most, cuts_short=True)
        exploration = Stage(
            self._plan_exploration, self._explore, self._limit(SAMPLERS.exploration)
        )
        rounds = Stage(
            functools.partial(self._plan_round, length),
            functools.partial(self._end_round, length),
            2 * most if length is None else math.inf,
            cuts_short=True,
        )
        last = Stage(self._plan_step_sizes, evaluations=most, cuts_short=True)
        tuning = [rounds, last] if length is None else [rounds]
        stages = [
            *(once(self._begin), shapes, exploration, once(self._after_exploration)),
            *(self._if_stale(shapes), *tuning, once(self._look_for_modes)),
            *(*map(self._if_stale, [shapes, *tuning]), once(self._freeze)),
        ]
        return [stage._replace(draw=ladders.scan) for stage in stages]

    def _limit(self, limit: Limit) -> int:
        return self._budget.scaled(self.effort * self._ladders.layout.scale).evaluations(limit)

    def _if_stale(self, stage: Stage) -> Stage:
        return stage._replace(plan=lambda index: stage.plan(index) if self._is_stale else None)

    def _begin(self) -> None:
        if self.effort > 1:  # chains may be stuck in a mode that they came upon by luck
            self._look_for_modes()
        self._scatter()

    def _scatter(self) -> None:
        ladders, self._points = self._ladders, self._starts
        if self._has_modes:
            modes = ladders.reference.modes
            counts = [max(16 if len(modes) < 5 else 8, min(len(m.ridge), 128)) for m in modes]
            with ladders.target.probing():
                pairs = zip(modes, counts, strict=True)
                pools = [mode.scatter(ladders.target, count, ladders.rng) for mode, count in pairs]
            self._points = np.concatenate(pools)

    def _look_for_modes(self, points: Floats | None = None) -> None:
        """Add to the reference any new ones above the points, or above the top rungs."""
        ladders, self._is_stale = self._ladders, False
        if self._has_modes and not ladders.has_too_many_modes:
            points = ladders.tops() if points is None else points
            with ladders.target.probing():
                found = further_modes(ladders.target, ladders.reference.modes, points, ladders.rng)
            if found:
                ladders.include(found)
                self._scatter()
                self._is_stale = True

    @property
    def _most_components(self) -> int:
        """For one mode."""
        if self._ladders.has_too_many_modes:
            return 0
        share = self._thoroughness * SAMPLERS.reference_components
        return max(share // len(self._ladders.reference.parts), self._thoroughness)

    # The shape of each mode, from chains that stay in it

    def _plan_shapes(self, index: int) -> Span | None:
        ladders, (count, size) = self._ladders, self._points.shape
        if ladders.has_too_many_modes or index == SAMPLERS.most_rounds:
            return None
        if index == 0:
            ladders.place(self._points[:, None])
        ladders.tune(swaps=False, rate=0.5 if index < 3 else 0.2)
        wanted = (200 + 30 * size) * self.effort * self._thoroughness
        draws = max(wanted * len(ladders.reference.parts) // count, 8)
        # A mode of known shape needs a long look only if a short one finds fault with it.
        return 8 + (draws if index else draws // 2), 1 if ladders.move.uses_gradient else 3

    def _fit_shapes(self, window: Window) -> bool:
        ladders, is_first = self._ladders, self._ladders.warming.window == 1
        burn_in = min(8, window.positions.shape[1] // 2)  # while the step sizes adapt
        draws = Chunk(*tree_map(lambda x: x[:, burn_in:], window.arrays()))
        gain = ladders.reference.refit(draws, 0 if is_first else self._most_components)
        self._points = ladders.tops()
        return gain < (0.05 if is_first else 0.15)

    # Ladders from the broad component alone, whose points may lead to further modes

    def _plan_exploration(self, index: int) -> Span | None:
        ladders = self._ladders
        if ladders.has_too_many_modes or index == 12 * self.effort:
            return None
        if index == 0:
            self._spread()
            self._move_rungs(np.append(0, np.geomspace(1e-4, 1, 8)))
        elif index % 3 == 0:
            self._move_rungs(schedule.even_betas(ladders.betas, self._barriers()))
        if index % 3 == 0:
            ladders.tune(broad_weight=1 - 1e-9, rate=0.5)
        return 1, 4

    def _explore(self, window: Window) -> None:
        positions = self._ladders.state.rungs.position[:, 1 : len(self._ladders.betas)]
        self._visited = np.concatenate([self._visited, *positions])

    def _after_exploration(self) -> None:
        self._look_for_modes(self._visited)
        self._visited = self._visited[:0]
        if not self._has_modes:
            self._points, self._is_stale = self._ladders.tops(), True

    # Rounds of doubling length, until the communication barrier stays as it is

    def _plan_round(self, length: int | None, index: int) -> Span | None:
        ladders = self._ladders
        if index == 0:
            self._spread()
            self._log_steps, self._barrier, self._gain = ladders.log_steps, 0.0, 0.0
        scans = self._thoroughness * SAMPLERS.first_round << min(index, SAMPLERS.most_rounds - 1)
        if length is not None:
            scans = min(scans, length - ladders.warming.steps)
        ladders.tune(self._log_steps, rate=0.3 if index < 2 else 0.1)
        return scans, 1

    def _end_round(self, length: int | None, window: Window) -> bool:
        ladders, before, done = self._ladders, self._barrier, self._ladders.warming.window
        barriers, trips = self._barriers(), ladders.state.round_trips.sum()
        betas, self._barrier = schedule.even_betas(ladders.betas, barriers), float(barriers.sum())
        self._log_steps = schedule.next_guesses(
            ladders.state.sums, window.positions.shape[1], ladders.betas, self._log_steps, betas
        )
        self._move_rungs(betas)
        ladders.steps_per_draw = 1 + round(self._barrier)
        fits = done > 4 + self.effort // 2 or not self._gain > 0.1
        is_settled = fits and abs(self._barrier - before) < 0.1 + 0.15 * before
        wanted = self._thoroughness * SAMPLERS.warm_up_trips * ladders.lanes * self.effort
        if length is None and ((is_settled and trips > wanted) or done == SAMPLERS.most_rounds):
            return True
        if length is not None and ladders.warming.steps >= length:
            return True
        ladders.reference.reweigh(window.positions, float(trips))
        if done > 1:
            self._gain = ladders.reference.refit(window, self._most_components)
        return False

    def _plan_step_sizes(self, index: int) -> Span | None:
        """One short window at the final βs."""
        if index:
            return None
        self._ladders.tune(self._log_steps, rate=0.1)
        return 4 * len(self._ladders.betas), 1

    def _freeze(self) -> None:
        self._move_rungs(self._ladders.betas)
        self._ladders.tune(self._log_steps)

    def _spread(self) -> None:
        """Ladders with points of every mode, so that one that is hard to enter or leave shows."""
        ladders = self._ladders
        rows = np.resize(ladders.rng.permutation(len(self._points)), (ladders.lanes, 2))
        ladders.place(self._points[rows])

    def _barriers(self) -> Floats:
        return schedule.barriers(self._ladders.state.sums, len(self._ladders.betas) - 1)

    def _move_rungs(self, betas: Floats) -> None:
        """Each new rung takes the point, and the median step size, of the next old one up."""
        ladders, rows = self._ladders, np.ones(SAMPLERS.most_rungs, int)
        rows[: len(betas)] = np.searchsorted(ladders.betas, betas).clip(1, len(ladders.betas) - 1)
        step_sizes = np.median(ladders.state.step_sizes, axis=0)[rows]
        ladders.state = ladders.state._replace(
            rungs=tree_map(lambda x: x[:, rows], ladders.state.rungs),
            step_sizes=np.tile(step_sizes, (len(ladders.streams), 1)),
        )
        ladders.betas = betas
