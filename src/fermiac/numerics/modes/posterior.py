"""The modes of a density that is to be sampled. Each must be a fair guide to the mass about it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.differences import central
from fermiac.numerics.modes import ridges
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.propriety import is_in_a_neck, proper_mode, refuse_unidentified
from fermiac.numerics.modes.search import ModeSet, SearchBudget
from fermiac.numerics.optimisers.local import maximise
from fermiac.numerics.optimisers.optimum import Optimum
from fermiac.numerics.settings import NUMERICS

if TYPE_CHECKING:
    from fermiac.numerics.modes.labelling import Labelling


class PosteriorModes(ModeSet):
    labelling: Labelling | None

    def __init__(self, target: Target, rng: np.random.Generator, relabels: bool = False) -> None:
        most = target.budget.evaluations(NUMERICS.modes)
        super().__init__(Density.of(target), SearchBudget(modes=most))
        self._target, self._space, self._rng = target, target.space, rng
        self.relabels, self.labelling = relabels, None
        """Whether to look for relabellings, and any that were found. All modes are then in one."""
        # Differences can't resolve so small a rise.
        self._strict = NUMERICS.strict_tolerance if self.density.lbfgs else NUMERICS.tolerance
        self._unweighed: set[float] = set()
        """The log densities of optima too low to be worth weighing."""
        self._faults: list[InputError | None] = []
        """For each optimum that was no mode, any reason to refuse the density."""
        self.passed_over = -np.inf
        """The highest log density among those optima."""
        self.agreement = 1.0
        """The share of the first maximisations that came as high as the first mode."""

    def count_light(self) -> int:
        return len(self._unweighed) + len(self.modes) - len(self.heavy())

    def begin(self, starts: Floats, yields_to_funnels: bool = False) -> InputError | None:
        """Maximise until there is a first mode, or else return what is wrong with the optima.

        If it `yields_to_funnels`, only the highest optimum is tried.
        """
        optima, self._faults = self.maximise(starts).ranked(), []
        ends = optima.value
        while len(optima.value) and not self.modes and len(self._faults) < NUMERICS.failures:
            optima = self.examine_first(optima)[1]
            if yields_to_funnels and self._faults:
                return self._faults[0]
        if (
            yields_to_funnels
            and self.modes
            and is_in_a_neck(self.density, self.modes[0], self._rng)
        ):
            self.passed_over = self.modes[0].log_density
            return None
        levels = optima.value.clip(-1e300, 1e300).round(3)
        _, first, counts = np.unique(levels, return_index=True, return_counts=True)
        if not self.modes and not any(self._faults) and counts.max(initial=0) > 2:
            # Maximisations down a funnel end at all heights, and those to a true mode at one.
            self.examine_first(optima.take(slice(first[counts.argmax()], None)))
        if not self.modes:
            return next(filter(None, self._faults), None)
        self.agreement = float(np.mean(ends > self.modes[0].log_density - NUMERICS.valley))
        # Most of the others only stalled on their way, and get there once they know the scales.
        self.extend(optima.position)
        return None

    def is_overshadowed(self, mode: Mode) -> bool:
        return bool(self.passed_over > mode.log_density - self.budget.depth)

    def extend(self, starts: Floats) -> None:
        """Maximise in the scales of the highest mode, and add the modes that are new."""
        if not len(starts):
            return
        highest = max(self.modes, key=lambda mode: mode.log_density)
        optima = self.unexplained(self.maximise(starts, highest.widths).ranked())
        if self._finds_relabellings(optima, highest):
            highest = self.modes[0]
            optima = self.unexplained(optima._replace(position=self.ordered(optima.position)))
        if len(optima.value):
            # Along a curved valley a maximisation stalls long before the top.
            optima = self.maximise(optima.position, highest.widths, self._strict).ranked()
            is_high = optima.value > highest.log_density - self.budget.depth
            optima = self.unexplained(optima.take(optima.converged | is_high))
        self._faults = []
        low = self.add(optima)
        # Far out, rounding stops maximisations too. So the rest count only if one is a true mode.
        rounded = low.value.clip(min=-1e300).round(1)
        levels = set(rounded.tolist())
        if len(levels) > 2 and len(self.modes) == 1:
            self.examine_first(low)
            levels.remove(rounded[0])
        self._unweighed |= levels if len(self.modes) > 1 else set()

    def _finds_relabellings(self, optima: Optimum, highest: Mode) -> bool:
        """Looked for only once there is a second optimum, so that other fits pay nothing."""
        is_high = optima.value > highest.log_density - self.budget.depth
        if self.labelling or not self.relabels or not is_high.any() or highest.ridge:
            return False
        from fermiac.numerics.modes.symmetry import find_labelling

        level = [m.position for m in self.modes if ridges.are_level(highest, m.log_density)]
        twins = np.vstack([*level, optima.position[ridges.are_level(highest, optima.value)]])
        self.labelling = find_labelling(self._target, highest, twins[:32], self._rng)
        if not self.labelling:
            return False
        self.budget = replace(self.budget, modes=NUMERICS.labelled_modes, fruitless=4)
        known, self.modes = sorted(self.modes, key=lambda mode: -mode.log_density), []
        for mode in known:
            image = Mode.at(self.density, self.ordered(mode.position), mode.log_density)
            super().admit(image)
        return True

    def ordered(self, positions: Floats) -> Floats:
        return self.labelling.ordered(self._space, positions) if self.labelling else positions

    def maximise(
        self, starts: Floats, widths: Floats | None = None, tolerance: float = NUMERICS.tolerance
    ) -> Optimum:
        best = max((mode.log_density for mode in self.modes), default=-np.inf)
        optima = maximise(self.density, starts, widths, tolerance, self.budget.steps, best)
        with np.errstate(all="ignore"):
            return optima._replace(position=self.ordered(optima.position))

    def is_spent(self) -> bool:
        return super().is_spent() or len(self._faults) >= NUMERICS.failures

    def refined(self, optimum: Optimum) -> Mode | None:
        """A true mode keeps its widths as maximising goes on; down a funnel they keep shrinking."""
        fault = None
        try:
            mode = self._measured(optimum)
            for _ in range(3):
                tolerance = self._strict if self.modes else NUMERICS.tolerance
                if mode is None:
                    break
                if not (further := self.above(mode, tolerance)):
                    return mode
                before, mode = mode, self._measured(further)
                # The first is only a place to start from, but any other must be a true maximum.
                if mode and not self.modes and abs(np.log(mode.widths / before.widths)).max() < 0.5:
                    return mode
        except InputError as error:
            fault = error
        # A penalty such as -1e30 is level without end too, but it lies far below the rest.
        self._faults.append(fault if optimum.value > self.passed_over - 1000 else None)
        self.passed_over = max(self.passed_over, optimum.value)
        return None

    def _measured(self, optimum: Optimum) -> Mode | None:
        return proper_mode(self.density, self._space, optimum.position, optimum.value, self._rng)

    def admit(self, mode: Mode) -> bool:
        if not all(self._is_spike_on(other, mode) for other in self.neighbours(mode)):
            return False
        if self._meets_another(mode):
            return False
        curvature, flattest = mode.measure_curvature(self.density)
        if abs(curvature) < 1e-9:
            refuse_unidentified(self.density, self._space, mode, flattest)
        if not self._is_real(mode, curvature):
            return False
        has_twin = any(ridges.are_level(mode, other.log_density) for other in self.modes)
        self.modes.append(mode)
        if has_twin and abs(curvature) < 0.02 and ridges.is_on_a_ridge(self, mode):
            self.modes = ridges.merged(self.modes, mode.log_density)
        return mode in self.modes

    def unexplained(self, optima: Optimum, since: int = 0) -> Optimum:
        optima = super().unexplained(optima, since)
        for mode in (mode for mode in self.modes if mode.ridge):
            level = ridges.are_level(mode, optima.value)
            mode.ridge, optima = [*mode.ridge, *optima.position[level]], optima.take(~level)
        return optima

    def _meets_another(self, mode: Mode) -> bool:
        """BFGS by differences stalls along a curved ridge, where a straight path finds a valley.

        So a new optimum and the highest go on together. If they meet, that is the one mode.
        """
        twins = [m for m in self.modes if abs(m.log_density - mode.log_density) < self.budget.depth]
        if not twins or self.density.lbfgs or self.density.noise:
            return False
        twin = max(twins, key=lambda m: m.log_density)
        places, widths = np.array([[twin.position, mode.position], [twin.widths, mode.widths]])
        ends = maximise(self.density, places, widths, NUMERICS.tolerance**2, 4 * self.budget.steps)
        are_near = (np.ptp(ends.position, axis=0) < widths.max(axis=0)).all()
        if twin.ridge or not (are_near and np.ptp(ends.value) < NUMERICS.level):
            return False
        if top := self._measured(ends.take(0)):
            top.measure_curvature(self.density)
            self.modes[self.modes.index(twin)] = top
        return True

    def _is_spike_on(self, below: Mode, mode: Mode) -> bool:
        """Whether it stands on the side of a much wider mode, with hardly a valley between."""
        is_higher = mode.log_density > below.log_density + NUMERICS.valley
        is_narrower = np.log(below.widths / mode.widths).sum() > 2
        return bool(is_higher and is_narrower and not self.above(below, self._strict))

    def _is_real(self, mode: Mode, curvature: float) -> bool:
        """A light optimum that isn't level is only a maximisation that stuck at a wall.

        Taken for a mode, it would set off the longer search, at four times the cost of a line fit.
        """
        if not self.modes or mode.log_mass > self.heavy()[0].log_mass - self.budget.depth:
            return True
        around = central(self.density, mode.position[None], mode.log_density, 0.1 * mode.widths)
        return curvature > 0 and bool((np.abs([around.ahead, around.behind]) < 0.03).all())
