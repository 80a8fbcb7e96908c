"""The modes found so far, and the tests that a summit must pass to join them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes import differences
from fermiac.numerics.modes.ridges import LEVEL, is_on_a_ridge, joined
from fermiac.numerics.modes.survey import Mode, apart, survey, weigh
from fermiac.numerics.optimisers.lbfgs import LBFGS, Optimum

_EVALUATIONS = 200  # for each climb
_TOLERANCE = 1e-4
_STRICT = 1e-11
_MOST_MODES = 128
_MOST_MODES_AT_CALLS = 40
_MOST_FAILURES = 4
_MOST_FRUITLESS = 16  # summits in a row, from the highest down, before the rest are left unweighed
_LIGHT = 10.0  # log mass below the heaviest's; wide enough for the error of a rough weighing
_WIDER = 10.0  # the log of how much wider than the highest a mode may be, along each coordinate
_PENALTY = 1000.0
_FLAT = 0.02  # the least curvature of a mode that may lie on a ridge


def are_countless(target: Target, modes: list[Mode]) -> bool:
    """Whether the search stopped at its limit, so that there are likely many more."""
    return len(modes) >= (_MOST_MODES if target.compiled else _MOST_MODES_AT_CALLS)


class Atlas:
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng, self.size = target, rng, target.space.dimension
        self._by_gradient = target.compiled and not target.why_no_gradient
        self._climber = LBFGS(target.with_gradient)
        self.modes: list[Mode] = []
        self._slabs: list[Mode] = []
        self._unweighed: set[float] = set()
        """The heights of summits too low to be worth weighing."""
        self._failures: list[InputError | None] = []
        self._passed_over = -np.inf
        """The height of the highest summit that was no guide to its mass."""

    def heavy(self) -> list[Mode]:
        modes = sorted(self.modes + self._slabs, key=lambda mode: -mode.log_mass)
        return [mode for mode in modes if mode.log_mass > modes[0].log_mass - _LIGHT]

    def count_light(self) -> int:
        return len(self._unweighed) + len(set(self.modes) - set(self.heavy()))

    def is_rugged(self) -> bool:
        """Where calls are dear, a mode far below the highest is no reason to look for more."""
        heights = sorted(mode.log_density for mode in self.modes)
        depth = np.inf if self.target.compiled else 3 * _LIGHT + _WIDER * self.size
        return len(heights) > 1 and heights[-2] > heights[-1] - depth

    def add_slab(self, slab: Mode) -> None:
        """Unless a mode about as wide reaches its place."""
        is_known = any(
            np.mean(((slab.position - mode.position) / mode.widths) ** 2) < 16
            and np.log(slab.widths / mode.widths).sum() < self.size**0.5
            for mode in self.modes + self._slabs
        )
        if not is_known:
            self._slabs.append(slab)

    def mark_overshadowed(self) -> None:
        for mode in self.modes:
            mode.overshadowed = self._passed_over > mode.log_density - _LIGHT

    def begin(self, starts: Floats) -> None:
        """Climb from the starts until a first mode is found, or raise what is wrong with them."""
        positions, heights, *_ = self._climb(starts)
        while len(heights) and not self.modes and len(self._failures) < _MOST_FAILURES:
            positions, heights = self._examine_first(positions, heights)
        levels = heights.clip(-1e300, 1e300).round(3)
        _, first, counts = np.unique(levels, return_index=True, return_counts=True)
        if not self.modes and not any(self._failures) and counts.max(initial=0) > 2:
            # Climbs down a funnel end at all heights, and those to a true mode at one.
            self._examine_first(*(x[first[counts.argmax()] :] for x in (positions, heights)))
        faults = [fault for fault in self._failures if fault]
        if faults and not self.modes:
            raise faults[0]
        # Most of the others only stalled on their way, and get there once they know the scales.
        if self.modes:
            self.take(positions)

    def take(self, starts: Floats) -> None:
        """Climb from the starts, and add the modes that are new."""
        if not len(starts):
            return
        highest = max(self.modes, key=lambda mode: mode.log_density)
        positions, heights = self._unknown(*self._climb(starts, highest.widths)[:2])
        if len(heights):
            # Along a curved valley a climb stalls long before the top.
            positions, heights, settled, *_ = self._climb(positions, highest.widths, _STRICT)
            settled |= heights > highest.log_density - _LIGHT
            positions, heights = self._unknown(positions[settled], heights[settled])
        fruitless, allowed = 0, len(self._failures) + _MOST_FAILURES
        while len(heights) and len(self._failures) < allowed:
            heaviest, count = self.heavy(), len(self.modes)
            least = max(mode.log_density for mode in heaviest) - _LIGHT - _WIDER * self.size
            if (
                heights[0] < least
                or fruitless > _MOST_FRUITLESS
                or are_countless(self.target, heaviest)
            ):
                # Far out, rounding stops climbs too. So the rest count only if one is a true mode.
                rounded = heights.clip(min=-1e300).round(1)
                levels = set(rounded.tolist())
                if len(levels) > 2 and count == 1:
                    self._examine_first(positions, heights)
                    levels.remove(rounded[0])
                self._unweighed |= levels if len(self.modes) > 1 else set()
                break
            positions, heights = self._examine_first(positions, heights)
            fruitless = 0 if set(self.heavy()) - set(heaviest) else fruitless + 1

    def _examine_first(self, positions: Floats, heights: Floats) -> tuple[Floats, Floats]:
        """Add the mode at the first summit, if it is one, and return the summits still in doubt."""
        fault = None
        try:
            mode = self._confirmed(positions[0], heights[0])
        except InputError as error:
            mode, fault = None, error
        if mode is None:
            # A penalty such as -1e30 is level without end too, but it lies far below the rest.
            self._failures.append(fault if heights[0] > self._passed_over - _PENALTY else None)
            self._passed_over = max(self._passed_over, heights[0])
            lower = heights < heights[0] - 0.01
            return positions[lower], heights[lower]
        places, tops = self.columns(self.modes)[0], [m.log_density for m in self.modes]
        beside = np.flatnonzero(~apart(self.target, mode, places, np.array(tops)))
        is_new = all(self._is_spike_on(self.modes[k], mode) for k in beside)
        if is_new and self._joins_another(mode):
            return self._unknown(positions[1:], heights[1:])
        if is_new and self._is_real(mode, flatness := weigh(self.target, mode)):
            self.modes.append(mode)
            twins = [top for top in tops if abs(top - mode.log_density) < LEVEL]
            if twins and abs(flatness) < _FLAT and is_on_a_ridge(self.target, mode, self.ascend):
                self.modes = joined(self.modes, mode.log_density)
        return self._unknown(positions[1:], heights[1:], min(len(tops), len(self.modes) - 1))

    def _joins_another(self, mode: Mode) -> bool:
        """Climbs by differences stall along a curved ridge, where a straight path finds a valley.

        So a new summit and the highest climb on. If they meet, that is the one mode.
        """
        twins = [m for m in self.modes if abs(m.log_density - mode.log_density) < _LIGHT]
        if not twins or self._by_gradient or self.target.noise:
            return False
        twin = max(twins, key=lambda m: m.log_density)
        places, widths = self.columns([twin, mode])
        ends, heights = differences.polished(self.target, places, widths)
        have_met = (abs(ends[0] - ends[1]) < widths.max(axis=0)).all() and np.ptp(heights) < LEVEL
        if twin.ridge or not have_met:
            return False
        if top := survey(self.target, ends[0], heights[0], self.rng):
            weigh(self.target, top)
            self.modes[self.modes.index(twin)] = top
        return True

    def _is_spike_on(self, below: Mode, mode: Mode) -> bool:
        """Whether it stands on the side of a much wider mode, with hardly a valley between."""
        if mode.log_density < below.log_density + 1 or np.log(below.widths / mode.widths).sum() < 2:
            return False
        further = self._climb(below.position[None], below.widths, _STRICT)
        return bool((further.height < below.log_density + 0.1).all())

    def _is_real(self, mode: Mode, flatness: float) -> bool:
        """A light summit that isn't level is only a climb that stuck at a wall."""
        if not self.modes or mode.log_mass > self.heavy()[0].log_mass - _LIGHT:
            return True
        steps = 0.1 * np.diag(mode.widths)
        around = self.target.evaluate(mode.position + np.concatenate([steps, -steps]))
        return flatness > 0 and bool((abs(around - mode.log_density) < 0.03).all())

    def _unknown(self, positions: Floats, heights: Floats, since: int = 0) -> tuple[Floats, Floats]:
        """The summits that belong to no mode, of which those before `since` are ruled out."""
        new = np.ones(len(heights), bool)
        nearest = nearest_rows(*self.columns(self.modes), positions)
        for k in sorted(set(nearest[nearest >= since].tolist())):
            rows = nearest == k
            new[rows] = apart(self.target, self.modes[k], positions[rows], heights[rows])
            new[rows] |= heights[rows] > self.modes[k].log_density + 1
        for mode in (mode for mode in self.modes if mode.ridge):
            level = new & (abs(heights - mode.log_density) < LEVEL)
            mode.ridge, new = [*mode.ridge, *positions[level]], new & ~level
        return positions[new], heights[new]

    def columns(self, modes: list[Mode]) -> tuple[Floats, Floats]:
        both = np.array([(mode.position, mode.widths) for mode in modes]).reshape(-1, 2, self.size)
        return both[:, 0], both[:, 1]

    def ascend(
        self, starts: Floats, widths: Floats | None = None, tolerance: float = _TOLERANCE
    ) -> Optimum:
        if self._by_gradient:
            scales = 1.0 if widths is None else widths
            summits = self._climber(starts, _EVALUATIONS, tolerance, scales)
        else:
            top = max((mode.log_density for mode in self.modes), default=-np.inf)
            summits = differences.summits(self.target, starts, 50 + 2 * self.size, widths, top)
        self.target.evaluations += int(summits.evaluations.sum())
        self.target.refuse_infinity(summits.position, summits.height)
        return summits

    def _climb(
        self, starts: Floats, widths: Floats | None = None, tolerance: float = _TOLERANCE
    ) -> Optimum:
        """The summits of finite height, highest first."""
        summits = self.ascend(starts, widths, tolerance)
        order = np.argsort(-summits.height)
        return Optimum(*(column[order[np.isfinite(summits.height[order])]] for column in summits))

    def _confirmed(self, position: Floats, height: float) -> Mode | None:
        """A true mode keeps its widths as the climb goes on; down a funnel they keep shrinking."""
        mode = survey(self.target, position, height, self.rng)
        for _ in range(3):
            if mode is None:
                break
            further = self._climb(
                mode.position[None], mode.widths, _STRICT if self.modes else _TOLERANCE
            )
            if not len(further.height) or further.height[0] < mode.log_density + 0.1:
                return mode
            before, mode = (
                mode,
                survey(self.target, further.position[0], further.height[0], self.rng),
            )
            # The first is only a place to start from, but any other must be a true summit.
            if mode and not self.modes and abs(np.log(mode.widths / before.widths)).max() < 0.5:
                return mode
        return None


def nearest_rows(places: Floats, widths: Floats, points: Floats) -> NDArray[np.intp]:
    """For each point, the row of the place that is the fewest of its own widths away."""
    rows, least = np.zeros(len(points), np.intp), np.full(len(points), np.inf)
    for k in range(len(places) if len(places) > 1 else 0):
        with np.errstate(over="ignore"):
            steps = (points - places[k]) / widths[k]
            distance = np.einsum("ij,ij->i", steps, steps)
        rows[distance < least], least = k, np.minimum(least, distance)
    return rows
