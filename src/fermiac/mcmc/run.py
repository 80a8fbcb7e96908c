"""The stopping rule: draw until the draws are good enough, or until it is plain that they won't be.

A run warms up, and then draws in legs. After each leg it checks convergence, and from the ESS and
R-hat so far it forecasts the length that the goal needs, which sets the next leg. If that is beyond
the evaluation budget, or trajectories diverge, the sampler may try again, more cautiously.
With `max_evaluations`, a run goes on to that limit, whatever the forecast.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field

from fermiac.mcmc import rationing
from fermiac.mcmc.checks.convergence import ConvergenceCheck
from fermiac.mcmc.checks.function import check_function
from fermiac.mcmc.history import History
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.request import Request
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.run import RUN
from fermiac.model.budget import Limit
from fermiac.model.quota import OutOfEvaluationsError
from fermiac.model.running import Supervisor
from fermiac.numerics.modes.starts import Starts
from fermiac.results.draws import Draws


@dataclass
class RunState:
    """How far a run has come. With the sampler and the draws, it decides all that follows."""

    thin: int
    leg: int | None = None
    """The length that is being drawn towards, or None until warm-up is over."""
    leg_evaluations: float = math.inf
    """The sampler's count at which the leg ends early."""
    warm_up_evaluations: int = 0
    """Its count at the end of warm-up."""
    retries: list[bool] = field(default_factory=list)
    """For each attempt that was given up, whether it had diverged."""
    notes: list[str] = field(default_factory=list)
    warm_up_began_at: int | None = None
    """The run's evaluations in all, when this attempt began."""
    cut_short: str = ""
    cut_short_by: int | None = None
    """The first task that `max_evaluations` ended early, and that limit."""


class Run:
    """The draws so far stay in `history`, whatever interrupts it."""

    def __init__(
        self, request: Request, starts: Starts, sampler: Sampler, supervisor: Supervisor
    ) -> None:
        self.request, self.starts, self.sampler = request, starts, sampler
        self.clock, self._progress = supervisor.clock, supervisor.progress
        self.history, self.state = History(), RunState(request.thin)
        self.check: ConvergenceCheck | None = None
        """Of the draws in `history`, if they have been checked in full."""
        request.apply_limit(sampler.target, sampler)
        self._quota, self._persists = sampler.target.quota, False
        self.is_spent = False
        """Whether `max_evaluations` allows no further draw."""
        self._note_any_cut()

    def draw(self) -> None:
        """Until the goal is met or is out of reach; `check` then says which."""
        while True:
            if self.state.leg is None:
                with self.clock.stage("warmup"):
                    self._warm_up()
            with self.clock.stage("sampling"):
                has_goal = self.request.draws is None
                check = self._draw_towards_the_goal() if has_goal else self._draw_a_fixed_length()
                # A fault in the function or its gradient is not the sampler's to mend.
                check_function(self.sampler, self.history.held())
            if self.is_spent and not (has_goal and check.passed):
                raise self._quota.error()
            if check.passed or not has_goal:
                return
            if not self._retry(check):
                if check.diverges or self.request.max_evaluations is None:
                    return
                self._persists = True

    def _note_any_cut(self) -> None:
        if self._quota.cut_short and not self.state.cut_short:
            self.state.cut_short = self._quota.cut_short
            self.state.cut_short_by = self.request.max_evaluations

    def _warm_up(self) -> None:
        sampler, state = self.sampler, self.state
        length = None if state.retries else self.request.warmup
        if state.warm_up_began_at is None:
            state.warm_up_began_at = self._quota.spent
        if self.request.max_evaluations is None:
            sampler.warm_up(length, self._warming_up)
        else:
            rationing.warm_up(sampler, length, self._warming_up, state.warm_up_began_at)
        sampler.nan_at, state.warm_up_evaluations = None, sampler.evaluations
        if self.request.draws is not None:
            state.leg, state.leg_evaluations = self.request.draws, math.inf
            return
        first = self._first_draws()
        wanted = self.history.length + first * max(sampler.steps_per_draw / state.thin, 1)
        self._plan_leg(wanted, is_reliable=False, is_costly=True)

    def _warming_up(self, evaluations: int) -> None:
        self._note_any_cut()
        self._progress.update("warm-up", evaluations, None)

    def _first_draws(self) -> int:
        if self.sampler.layout.superchains:
            return RUN.first_short_draws
        least = math.ceil(min(self.request.ess, 1000) / self.sampler.chains)
        least *= self.sampler.budget.calls_python
        return max(self.sampler.budget.evaluations(RUN.first_draws), least)

    def _draw_a_fixed_length(self) -> ConvergenceCheck:
        self._draw_leg()
        return self._checked()

    def _draw_towards_the_goal(self) -> ConvergenceCheck:
        sampler = self.sampler
        while True:
            self._draw_leg()
            check = self._checked(subset=not self.is_spent)
            if check.passed or check.diverges or self.is_spent:
                return check
            spent = sampler.evaluations - self.state.warm_up_evaluations
            if self._is_out_of_reach(check, spent):
                return self._checked()
            if self._thin_for_rhat(check):
                continue
            # Where draws cost far more than their diagnostics, an overshoot is the greater waste.
            values = check.chains_diagnosed * self.history.length * sampler.target.space.dimension
            diagnosing = Limit(RUN.diagnostic_work * values, calls=0, least=0)
            is_costly = not sampler.budget.affords(spent, diagnosing)
            is_reliable = check.least_ess > RUN.reliable_ess * sampler.chains
            least, most = RUN.costly_growth if is_costly else RUN.growth
            # R-hat's excess is noisy, so a cheap run allows for more of it than was seen.
            growth = max(check.growth_to_trust, check.growth_for_rhat * (1 if is_costly else least))
            growth *= RUN.costly_margin if is_costly else RUN.margin
            is_steady = check.growth_for_rhat <= 1 or not is_costly
            most = math.inf if is_reliable and is_steady else most
            wanted = self.history.length * min(max(growth, least), most)
            self._plan_leg(wanted, is_reliable, is_costly)

    def _is_out_of_reach(self, check: ConvergenceCheck, spent: int) -> bool:
        evaluations, budget = float(self.sampler.evaluations), self._budget()
        if check.growth_to_trust <= 1:
            budget *= RUN.strict_effort
        elif spent > self._trial():
            evaluations += spent * (check.growth_to_trust * RUN.margin - 1)
        is_slow = check.growth_to_trust > RUN.growth[1]
        return not self._persists and (evaluations > budget or (is_slow and bool(self.pole())))

    def _plan_leg(self, wanted: float, is_reliable: bool, is_costly: bool) -> None:
        state, evaluations = self.state, self.sampler.evaluations
        most = self._enough_to_keep(is_costly)
        if wanted > 2 * most and self.history.may_drop_draws:
            self._thin(factor := int(wanted // most))
            wanted /= factor
        # An unreliable forecast is made again whenever the work has grown fourfold past the trial.
        again = evaluations + max(self._trial(), 3 * (evaluations - state.warm_up_evaluations))
        state.leg = math.ceil(wanted)
        end = self._budget() if evaluations < self._budget() else 2 * evaluations
        state.leg_evaluations = min(end, math.inf if is_reliable else again)

    def _thin_for_rhat(self, check: ConvergenceCheck) -> bool:
        """R-hat allows for the chance differences between chains only if draws are independent.

        So slow chains that have met their goal pass it sooner when thinned. Keeping two draws for
        each effective one loses a twelfth of the ESS, and saves a quarter of the calls.
        """
        sampler, history = self.sampler, self.history
        if sampler.target.compiled or check.growth_to_trust > 1 or not history.may_drop_draws:
            return False
        factor = int(
            min(sampler.chains / check.least_ess / 2, 1 / self._first_draws()) * history.length
        )
        if factor < 2:
            return False
        self.state.leg = history.length // factor
        self._thin(factor)
        return True

    def _thin(self, factor: int) -> None:
        if self.history.length:
            self.check = None
            self.history.thin_out(factor)
        self.state.thin *= factor

    def _enough_to_keep(self, is_costly: bool) -> float:
        """Draws in each chain. A run that would keep over twice as many is thinned."""
        layout, ess = self.sampler.layout, self.request.ess
        if self.sampler.target.space.dimension >= RUN.wide and not (
            is_costly or layout.superchains
        ):
            return max(RUN.first_draws.least, RUN.wide_draws_per_ess * ess / layout.chains)
        return max(RUN.unthinned / layout.scale, 2 * RUN.first_short_draws, 4 * ess / layout.chains)

    def _draw_leg(self) -> None:
        sampler, history, state = self.sampler, self.history, self.state
        assert state.leg is not None
        while history.length < state.leg and (
            history.length < ConvergenceCheck.FEWEST_DRAWS
            or sampler.evaluations <= state.leg_evaluations
        ):
            if (chunk := self._advance_within_the_limit(state.leg - history.length)) is None:
                self.is_spent = True
                return
            self._keep(chunk, state.leg)
            self._progress.update(
                "sampling", history.length * sampler.chains, state.leg * sampler.chains
            )

    def _advance_within_the_limit(self, most: int) -> Chunk | None:
        sampler, quota = self.sampler, self._quota
        if self.request.max_evaluations is None:
            return self._advance(most)
        spent = sampler.evaluations - self.state.warm_up_evaluations
        with suppress(OutOfEvaluationsError), quota.up_to(quota.most - RUN.last_checks):
            if count := rationing.affordable_draws(sampler, spent, self.history.length):
                return self._advance(min(most, count))
        sampler.target.evaluations += quota.spent - quota.counted()  # of launches that were dropped
        if not self.history.length:
            raise quota.error()
        return None

    def _advance(self, most: int) -> Chunk:
        return self.sampler.advance(most, self.state.thin)

    def _keep(self, chunk: Chunk, wanted: int) -> None:
        self.check = None
        self.history.add(chunk, wanted)
        self.sampler.target.blobs.keep(chunk.positions)

    def _checked(self, subset: bool = False) -> ConvergenceCheck:
        """With `subset`, a few components may be enough to show that the run must go on."""
        sampler, draws, full = self.sampler, self.history.held(), self.history.full_diagnostics()
        ess = self.request.ess if self.request.draws is None else None
        arguments = sampler.target.space, draws, sampler.layout, ess, full
        check = ConvergenceCheck(*arguments, subset)
        if check.is_subset and (check.passed or check.diverges):
            check = ConvergenceCheck(*arguments)
        check.include(sampler.shortfall(draws, check.goal))
        self.check = None if check.is_subset else check
        return check

    def _retry(self, check: ConvergenceCheck) -> bool:
        """Drop the draws and get ready for another warm-up, if that is worth its cost."""
        state, most = self.state, self._budget() if check.diverges else 2 * self._trial()
        if len(state.retries) == RUN.retries or self.sampler.evaluations > most:
            return False
        if state.cut_short or self._quota.left < 2 * self._quota.spent:
            return False
        if not self.history.may_drop_draws or self.pole():
            return False
        if not (how := self.sampler.prepare_retry(check.diverges)):
            return False
        self.check = None
        self.history.clear()
        self.state = RunState(
            self.request.thin,
            retries=[*state.retries, check.diverges],
            notes=[*state.notes, f"Started again with {how}, after {check.complaint}."],
        )
        return True

    def pole(self) -> str:
        """The evidence for one at a wall beside the draws, where no step is short enough; or ""."""
        if not self.sampler.walls:
            return ""
        from fermiac.mcmc.checks.causes import tested_cause

        return tested_cause(self.sampler.target, self.history.held(), False, only_a_pole=True)

    def _budget(self) -> float:
        """Evaluations in all."""
        scale = max(self.request.ess / 1000, self.sampler.layout.scale)
        usual = self.sampler.budget.scaled(scale).evaluations(RUN.budget)
        return max(usual, self.request.max_evaluations or 0)

    def _trial(self) -> int:
        """Evaluations before a forecast that the goal is out of reach is believed."""
        return self.sampler.budget.scaled(self.sampler.layout.scale).evaluations(RUN.trial)

    def result(self, held: Draws, is_finished: bool) -> Draws:
        """The run's result, given that of the draws that its history holds."""
        return held
