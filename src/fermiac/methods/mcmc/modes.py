"""Looks for the modes of a density, by climbing from many widely spread starts."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.methods.climbing import Climber, Summit
from fermiac.methods.mcmc.survey import Mode, survey, weigh
from fermiac.methods.parameters import Floats
from fermiac.methods.target import Target

_SPREADS = (1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)
_SEARCH_WORK = 4e7
_CLIMBS = (32, 256)
_EVALUATIONS = 200  # for each climb
_TOLERANCE = 1e-4
_MOST_MODES = 64
_MOST_FAILURES = 4
_VALLEY = 1.0  # the fall in log density that separates two modes
_LIGHT = 12.0  # log mass below the heaviest's; wide enough for the error of a rough weighing
_WIDER = 10.0  # the log of how much wider than the highest a mode may be, along each coordinate


def find_modes(target: Target, starts: Floats, rng: np.random.Generator) -> tuple[list[Mode], int]:
    """The modes of real mass, heaviest first, and how many lighter ones were found.

    There are none if no summit is a fair guide to the mass around it.
    """
    search = _Search(target, rng)
    modes = search.distinct_modes(search.spread_out(starts))
    flatness = [weigh(target, mode) for mode in modes]
    if len(modes) > 4 and np.median(np.abs(flatness)) < 1e-3:
        return modes[:1], 0  # points along one curved ridge
    modes.sort(key=lambda mode: -mode.log_mass)
    heavy = [mode for mode in modes if mode.log_mass > modes[0].log_mass - _LIGHT]
    return heavy, len(modes) - len(heavy)


class _Search:
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng, self.size = target, rng, target.space.dimension
        self._climber = Climber(target.with_gradient)

    def spread_out(self, starts: Floats) -> Floats:
        """Some of the starts, and points of finite density at many distances from them."""
        work = 50 * (3 * self.target.cost + 60 * self.size + 300)
        count = int(np.clip(_SEARCH_WORK / work, *_CLIMBS)) // 16 * 16
        near, centres = starts[: count // 4], np.resize(starts, (4 * count, self.size))

        def either(a: Floats | float, b: Floats | float) -> Floats:
            return np.where(self.rng.random((len(centres), 1)) < 0.5, a, b)

        spread = np.resize(_SPREADS, len(centres))[:, None] * either(1, 0.1 * abs(centres) + 1e-3)
        # On a logarithmic scale, a distance of 10 is already enormous.
        spread = np.where(self.target.space.transformed, np.log1p(spread), spread)
        # Half move along a few coordinates only, and so stay inside the walls of the others.
        moves = self.rng.random(centres.shape) < either(1, 1.5 / self.size)
        trial = centres + moves * spread * self.rng.normal(size=centres.shape)
        far = trial[np.isfinite(self.target.evaluate(trial)) & moves.any(axis=1)]
        return np.concatenate([near, far[: count - len(near)]])

    def distinct_modes(self, starts: Floats) -> list[Mode]:
        positions, heights, *_ = self._climb(starts)
        modes: list[Mode] = []
        failures: list[InputError | None] = []
        while len(heights) and len(modes) < _MOST_MODES and len(failures) < _MOST_FAILURES:
            try:
                mode = self._confirmed(positions[0], heights[0])
            except InputError as fault:
                failures.append(fault)
                mode = None
            else:
                failures += [None] * (mode is None)
            top = (mode.position[None], np.array([mode.log_density])) if mode else None
            left = (
                heights < heights[0] - 0.01
                if mode is None
                else self._apart(mode, positions, heights)
            )
            left[0] = False
            positions, heights = positions[left], heights[left]
            if mode and top and all(self._apart(other, *top)[0] for other in modes):
                modes.append(mode)
                if len(modes) == 1 and len(heights):
                    positions, heights = self._second_chance(mode, positions)
        faults = [fault for fault in failures if fault]
        if faults and not modes:
            raise faults[0]
        return modes

    def _second_chance(self, highest: Mode, positions: Floats) -> tuple[Floats, Floats]:
        """Most of the others only stalled on their way, and get there once they know the scales."""
        positions, heights, settled, _ = self._climb(positions, highest.widths)
        worthy = settled & (heights > highest.log_density - _LIGHT - _WIDER * self.size)
        worthy &= self._apart(highest, positions, heights)
        return positions[worthy], heights[worthy]

    def _climb(self, starts: Floats, widths: Floats | float = 1.0) -> Summit:
        """The summits of finite height, highest first."""
        summits = self._climber(starts, _EVALUATIONS, _TOLERANCE, widths)
        self.target.evaluations += int(summits.evaluations.sum())
        self.target.refuse_infinity(summits.position, summits.height)
        order = np.argsort(-summits.height)
        return Summit(*(column[order[np.isfinite(summits.height[order])]] for column in summits))

    def _confirmed(self, position: Floats, height: float) -> Mode | None:
        """A true mode keeps its widths when the climb goes on; down a funnel they keep shrinking."""
        mode = survey(self.target, position, height, self.rng)
        for _ in range(3):
            if mode is None:
                break
            further = self._climb(mode.position[None], mode.widths)
            if not len(further.height) or further.height[0] < mode.log_density + 0.1:
                return mode
            before, mode = (
                mode,
                survey(self.target, further.position[0], further.height[0], self.rng),
            )
            if mode and abs(np.log(mode.widths / before.widths)).max() < 0.5:
                return mode
        return None

    def _apart(self, mode: Mode, positions: Floats, heights: Floats) -> NDArray[np.bool_]:
        """Which summits have a valley between them and the mode."""
        apart = np.asarray((abs(positions - mode.position) > 0.5 * mode.widths).any(axis=1))
        if apart.any():
            shares = np.array([0.02, 0.1, 0.23, 0.37, 0.52, 0.66, 0.79, 0.9, 0.98])[:, None, None]
            path = mode.position + shares * (positions[apart] - mode.position)
            along = self.target.evaluate(path.reshape(-1, self.size)).reshape(path.shape[:2])
            lower = np.minimum(heights[apart], mode.log_density)
            apart[apart] = ~(along.min(axis=0) > lower - _VALLEY)
        return apart
