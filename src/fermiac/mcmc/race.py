"""A default fit whose gradient is of little use changes to the method that needs none.

Steps, slanted walls and thin curved ridges all show in one way: the gradient method's work is
forecast to be far more than `Fitted` usually takes. `Fitted` is then warmed up on a share of that
work, and takes over if its own forecast is the lower. If its draws turn out not to be sound, the
first method gets the run back. It never takes over a funnel, whose neck it would miss.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fermiac.mcmc.checks.convergence import ConvergenceCheck
from fermiac.mcmc.checks.missed_mass import missed_mass
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.request import Request
from fermiac.mcmc.run import Run, RunState
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.race import RACE
from fermiac.model.parameters import Floats
from fermiac.model.quota import OutOfEvaluationsError
from fermiac.model.running import Supervisor
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts

if TYPE_CHECKING:
    from fermiac.mcmc.fitted.sampler import FittedChains


@dataclass
class Race:
    """Part of a run's checkpoint."""

    forecast: float = 0.0
    """The first method's arithmetic, as of the last trial."""
    needs: float = 0.0
    """The rival's evaluations after warm-up, once a trial has measured them."""
    step: float = 0.0
    """Its evaluations for one step of one chain, lately."""
    window: int = 0
    """The window of its warm-up in which that was measured."""
    positions: Floats | None = None
    """Some of its latest draws, which are a better start for the rival than the search's."""
    has_changed: bool = False
    is_over: bool = False


class _PauseError(Exception):
    """Stops a sampler at a point from which it can go on."""


def may_change_method(request: Request, target: Target) -> bool:
    """Whether the choice is ours, and `Fitted` could serve."""
    is_ours = request.method is None and request.warmup != 0 and not target.space.discrete.any()
    is_here = not (request.layout.superchains or target.function.calling.executor)
    return (
        is_ours and is_here and target.compiled and target.space.dimension <= RACE.most_dimensions
    )


def rival(request: Request, target: Target, starts: Starts, race: Race) -> FittedChains:
    from fermiac.mcmc.fitted.sampler import FittedChains

    if len(starts.modes) < 2 and race.positions is not None:
        starts = Starts(np.resize(race.positions, starts.positions.shape), starts.widths)
    sampler = FittedChains(target, starts, request.layout.chains, request.stream(3))
    sampler.layout = request.layout
    return sampler


class RacingRun(Run):
    def __init__(
        self, request: Request, starts: Starts, sampler: Sampler, supervisor: Supervisor
    ) -> None:
        super().__init__(request, starts, sampler, supervisor)
        target = sampler.target
        may_change = may_change_method(request, target) and not starts.labelling
        self.race = Race(is_over=not (may_change and sampler.name == "NUTS"))
        self._price = target.budget.with_overhead(RACE.overhead).cost
        least, each = RACE.usual_evaluations
        self._usual = (least + each * target.space.dimension) * max(request.ess / 1000, 1)
        if not self.race.is_over:
            setattr(sampler, "advance", partial(self._measured, sampler.advance))  # noqa: B010

    def _measured(self, advance: Callable[[int, int], Chunk], count: int, thin: int) -> Chunk:
        """With its new tuning a window's steps may cost far more, so it opens with only a few."""
        sampler, race = self.sampler, self.race
        if sampler.warming.window != race.window:
            safe = sampler.budget.evaluations(RACE.opening) // (sampler.chains * thin)
            count, race.window = min(count, max(safe, 1)), sampler.warming.window
        before, chunk = sampler.evaluations, advance(count, thin)
        race.step = (sampler.evaluations - before) / (chunk.log_densities.size * thin)
        race.positions = np.concatenate(chunk.positions.swapaxes(0, 1)[:-5:-1])
        return chunk

    def draw(self) -> None:
        while True:
            try:
                super().draw()
            except _PauseError:
                with self.clock.stage("warmup"):
                    self._try_the_rival()
                continue
            if not (self.race.has_changed and self.history.may_drop_draws) or self._is_sound():
                return
            self.race.has_changed = self.sampler.target.needs_values_only = False
            first = self.request.sampler(self.sampler.target, self.starts)
            self._hand_over(
                first, f"Went back to {first.name}, since Fitted's draws weren't sound."
            )

    def _warming_up(self, evaluations: int) -> None:
        if self.sampler.warming.under_way:
            # The first windows say little, since NUTS has yet to learn its coordinates.
            self._watch(self._steps() * self.race.step * (self.race.window > RACE.first_windows))
        super()._warming_up(evaluations)

    def _advance(self, most: int) -> Chunk:
        self._watch(self.sampler.chains * most * self.state.thin * self.race.step)
        return super()._advance(most)

    def _checked(self, subset: bool = False) -> ConvergenceCheck:
        check = super()._checked(subset)
        if self.request.draws is None and not (check.passed or check.diverges or self.is_spent):
            spent = self.sampler.evaluations - self.state.warm_up_evaluations
            self._watch(spent * (max(check.growth_to_trust, check.growth_for_rhat) - 1))
        return check

    def _steps(self) -> float:
        """Of all the chains after warm-up, if all goes well."""
        request = self.request
        fixed = self.sampler.chains * (request.draws or 0) * request.thin
        return fixed or RACE.steps_per_ess * max(request.ess, 1000)

    def _watch(self, to_come: float) -> None:
        """Pause for a trial, if so many more evaluations make one worth its cost."""
        race, sampler = self.race, self.sampler
        if race.is_over or sampler.has_funnel or not self.history.may_drop_draws:
            return
        if self.state.leg is None:  # whatever has taken long may well take as long again
            to_come = max(to_come, sampler.evaluations)
        forecast = min(to_come, RACE.most_growth * sampler.evaluations) * sampler.budget.cost
        least = max(RACE.lead * self._usual, race.needs) * self._price
        is_slow = sampler.evaluations + to_come > RACE.healthy * self._steps()
        if is_slow and forecast > max(least, RACE.again * race.forecast):
            race.forecast = forecast
            raise _PauseError

    def _try_the_rival(self) -> None:
        first, target, race = self.sampler, self.sampler.target, self.race
        target.needs_values_only = True
        target.evaluations += first.evaluations  # for the limit on them, while the trial lasts
        other = self._warmed_rival(race.forecast / self._price)
        target.evaluations -= first.evaluations
        is_quicker = False
        if other and other.warming.stage:
            race.needs = self._needs(other)
            race.is_over = race.needs > RACE.hopeless * self._usual
            is_quicker = not race.is_over and race.needs * self._price < race.forecast
        if other and is_quicker:
            race.has_changed = race.is_over = True
            note = (
                f"Changed from {first.name} to Fitted, which needs no gradient, since {first.name} "
                f"was forecast to be slower after {first.evaluations:,} gradients."
            )
            self._hand_over(other, note)
            return
        target.needs_values_only = False
        target.evaluations += other.evaluations if other else 0
        self.request.apply_limit(target, first)

    def _warmed_rival(self, worth: float) -> FittedChains | None:
        """As far as it gets, short of freezing. `worth` is the forecast, in its evaluations."""
        target, other = self.sampler.target, None

        def pause(evaluations: int) -> None:
            assert other is not None
            self._progress.update("warm-up", target.evaluations + evaluations, None)
            allowed = worth * (RACE.promising if self._needs(other) < worth else 1 / RACE.lead)
            if other.warming.stage or evaluations > allowed:
                raise _PauseError

        share = self._quota.up_to(RACE.share * self._quota.most)
        with suppress(_PauseError, OutOfEvaluationsError), share:
            self.request.apply_limit(target)
            other = rival(self.request, target, self.starts, self.race)
            self.request.apply_limit(target, other)
            other.warm_up(self.request.warmup, pause)
        return other

    def _needs(self, other: FittedChains) -> float:
        """Its evaluations after warm-up."""
        return other.adaptation.steps_per_draw * max(self.request.ess, RACE.least_ess)

    def _hand_over(self, sampler: Sampler, note: str) -> None:
        sampler.target.evaluations += self.sampler.evaluations
        self.sampler, self.check, self._persists = sampler, None, False
        self.request.apply_limit(sampler.target, sampler)
        self.history.clear()
        self.state = RunState(self.request.thin, notes=[*self.state.notes, note])

    def _is_sound(self) -> bool:
        sampler, check = self.sampler, self.check
        if not (check and check.passed) or sampler.problems():
            return False
        with self.clock.stage("sampling"):
            return not missed_mass(sampler, self.history.held(), [], check.least_ess)
