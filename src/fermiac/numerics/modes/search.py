"""The distinct modes of a density, by multistart maximisation.

The optima are taken from the highest down. Each is maximised again in its own scale and measured,
and all the others that no valley separates from it are struck off.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.modes.mode import Mode, nearest
from fermiac.numerics.optimisers.line import compass_search
from fermiac.numerics.optimisers.local import maximise
from fermiac.numerics.optimisers.optimum import Optimum
from fermiac.numerics.settings import NUMERICS


@dataclass(frozen=True)
class SearchBudget:
    """When a search stops."""

    steps: int = 200
    """Of each maximisation, as in `maximise`."""
    modes: int = 128
    depth: float = NUMERICS.negligible
    """The log mass below the heaviest mode's at which another is negligible."""
    fruitless: int = 16
    """Optima in a row that add no mode of interest."""
    singletons: float = math.inf
    """Modes that only one start led to. They suggest others that none did (Good 1953)."""


def find_modes(
    density: Density,
    starts: Floats,
    budget: SearchBudget,
    is_of_interest: Callable[[Mode], bool] = lambda mode: True,
) -> ModeSet:
    """The modes above the rows of `starts`, poles included.

    A start from which the density rises without end counts as an optimum itself.
    """
    found = ModeSet(density, budget, is_of_interest)
    if density.dimension == 1 and density.lbfgs is None:
        optima = compass_search(density, starts, min(2 * budget.steps, 80), NUMERICS.tolerance)
    else:
        optima = found.maximise(starts)
    ran_off = ~np.isfinite(optima.value) | (abs(optima.position) > density.limit).any(axis=1)
    optima.put(ran_off, Optimum.at(starts[ran_off], density.values(starts[ran_off]), False))
    found.add(optima.ranked())
    return found


class ModeSet:
    """The modes found so far. A subclass may be stricter, in `refined` and `admit`."""

    def __init__(
        self,
        density: Density,
        budget: SearchBudget,
        is_of_interest: Callable[[Mode], bool] = lambda mode: True,
    ) -> None:
        self.density, self.budget, self._is_of_interest = density, budget, is_of_interest
        self.modes: list[Mode] = []
        self.singletons = 0
        """How many heavy modes of interest were reached from one start only."""

    def heavy(self) -> list[Mode]:
        """Those whose mass isn't negligible, heaviest first."""
        modes = sorted(self.modes, key=lambda mode: -mode.log_mass)
        return [mode for mode in modes if mode.log_mass >= modes[0].log_mass - self.budget.depth]

    def is_full(self) -> bool:
        return len(self.heavy()) >= self.budget.modes

    def is_spent(self) -> bool:
        return self.is_full() or self.singletons >= self.budget.singletons

    def is_complete(self) -> bool:
        """False if there seem to be modes that no start led to."""
        return self.singletons < 3 and not self.is_full()

    def maximise(
        self, starts: Floats, widths: Floats | None = None, tolerance: float = NUMERICS.tolerance
    ) -> Optimum:
        return maximise(self.density, starts, widths, tolerance, self.budget.steps)

    def add(self, optima: Optimum) -> Optimum:
        """Examine optima that are ranked and `unexplained`. Returns any that the budget left."""
        fruitless, reach = 0, self.budget.depth + NUMERICS.wider * self.density.dimension
        while len(optima.value) and fruitless < self.budget.fruitless and not self.is_spent():
            top = max((mode.log_density for mode in self.heavy()), default=-np.inf)
            if optima.value[0] < top - reach:
                break
            count = len(optima.value)
            mode, optima = self.examine_first(optima)
            if mode and mode in self.heavy() and not mode.is_pole and self._is_of_interest(mode):
                is_alone = len(optima.value) == count - 1
                self.singletons += (
                    is_alone and mode.log_mass > self.heavy()[0].log_mass - NUMERICS.unlikely
                )
                fruitless = 0
            else:
                fruitless += 1
        return optima

    def examine_first(self, optima: Optimum) -> tuple[Mode | None, Optimum]:
        """The mode at the first optimum if it is new, and the optima that are still in doubt."""
        known, rest = len(self.modes), optima.take(slice(1, None))
        mode = self.refined(optima.take(0))
        if mode is None:
            return None, rest.take(rest.value < optima.value[0] - NUMERICS.level)
        if not self.admit(mode):
            return None, self.unexplained(rest, min(known, len(self.modes)) - 1)
        return mode, self.unexplained(rest, known)

    def unexplained(self, optima: Optimum, since: int = 0) -> Optimum:
        """Those that belong to no mode. The modes before `since` have been ruled out already."""
        new, closest = np.ones(len(optima.value), bool), nearest(self.modes, optima.position)
        for k in sorted(set(closest[closest >= since].tolist())) if self.modes else ():
            mode, rows = self.modes[k], closest == k
            new[rows] = mode.is_apart_from(self.density, optima.position[rows], optima.value[rows])
            new[rows] |= optima.value[rows] > mode.log_density + NUMERICS.valley
        return optima.take(new)

    def refined(self, optimum: Optimum) -> Mode | None:
        """The mode at an optimum, or None if it is no mode."""
        mode = Mode.at(self.density, optimum.position, optimum.value)
        # A maximisation stalls where the scales are very unequal, until it is told them.
        for _ in range(3 * (mode.widths.max() > 30 * mode.widths.min() and not mode.is_pole)):
            further = self.above(mode)
            if not further or (abs(further.position) > self.density.limit).any():
                break
            optimum, mode = further, Mode.at(self.density, further.position, further.value)
        mode.is_pole |= bool(not optimum.converged and mode.widths.min() < 1e-9)
        return mode

    def above(self, mode: Mode, tolerance: float = NUMERICS.tolerance) -> Optimum | None:
        """A clearly higher point, if maximising again in the mode's own scales finds one."""
        further = self.maximise(mode.position[None], mode.widths, tolerance).take(0)
        return further if mode.log_density + 0.1 < further.value < np.inf else None

    def admit(self, mode: Mode) -> bool:
        """Add it, unless it is one of the known modes again."""
        if self.neighbours(mode):
            return False
        mode.measure_curvature(self.density)
        self.modes.append(mode)
        return True

    def neighbours(self, mode: Mode) -> list[Mode]:
        """The known modes that no valley separates from this one."""
        places = np.reshape([m.position for m in self.modes], (-1, self.density.dimension))
        values = np.array([m.log_density for m in self.modes])
        apart = mode.is_apart_from(self.density, places, values)
        return [self.modes[k] for k in np.flatnonzero(~apart)]
