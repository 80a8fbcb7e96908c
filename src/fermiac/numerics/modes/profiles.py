"""Follows a density outwards from a summit, to find its walls and any slab beneath a spike.

A narrow mode on top of a wide one makes a single summit, yet chains pass between them as seldom as
if a valley lay there. It shows in the mass at each distance r, which along m coordinates goes as
the density times r^m, and which then has two humps.
"""

from __future__ import annotations

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.search import ModeSet
from fermiac.numerics.settings import SETTINGS

_DIP = 3.0  # in log mass, between the humps
_MOST_AXES = 50
_NEAR = 20.0  # widths
_NEGLIGIBLE = 15.0  # log mass


class Profiles:
    def __init__(self, density: Density, mode: Mode, rng: np.random.Generator) -> None:
        self._density, self.mode, size = density, mode, len(mode.position)
        thorough = density.budget.affords(1000, SETTINGS.profile)
        steps, fine = (np.arange(22.0), 1) if thorough else (np.arange(8.0), 2)
        self._radii = np.exp(fine * steps * min(0.7, 2 / size**0.5))
        self._distances = np.exp(fine * steps * 0.7)
        rays = np.sign(rng.random((4 if thorough else 1, size)) - 0.5)
        self._axes = np.eye(size)[: _MOST_AXES if thorough else _MOST_AXES // 5]
        self._along_rays = self._heights(np.array([-rays, rays])[:, :, None] * self._radii[:, None])
        self._along_axes = self._follow(np.array([-self._axes, self._axes]))

    def _follow(self, ways: Floats) -> Floats:
        """The heights at each distance, except along ways that end in neither a slab nor a wall."""
        offsets, first = ways[:, :, None] * self._distances[:, None], self._distances < _NEAR
        first[-1] = True
        heights = np.full(offsets.shape[:-1], np.finfo(float).min)
        heights[..., first] = near = self._heights(offsets[:, :, first])
        deepest = self.mode.log_density - np.log(self._distances[-1]) - _NEGLIGIBLE
        may_have_slab = near[..., :-1].min(axis=(0, 2)) > deepest
        for_more = np.flatnonzero(may_have_slab | (near == -np.inf).any(axis=2).all(axis=0))
        if len(for_more):
            rest = np.ix_(np.arange(2), for_more, np.flatnonzero(~first))
            heights[rest] = self._heights(offsets[rest])
        return heights

    def _heights(self, offsets: Floats) -> Floats:
        return self._density.values(self.mode.position + offsets * self.mode.widths)

    def walls(self) -> Floats:
        """The (lower, upper) ends of the support along each axis, or infinities."""
        mode, sides = self.mode, np.array([-1.0, 1.0])[:, None]
        ends = np.full((2, len(mode.position)), np.inf)
        outside = self._along_axes == -np.inf
        walled = np.flatnonzero(outside.any(axis=2).all(axis=0))
        if len(walled):
            beyond = self._distances[outside.argmax(axis=2)][:, walled]
            tried = beyond[..., None] * np.linspace(0.125, 1, 8)
            offsets = (sides[..., None] * tried)[..., None] * self._axes[walled, None]
            ends[:, walled] = beyond * ((self._heights(offsets) > -np.inf).sum(axis=2) + 0.3) / 8
        return np.asarray(mode.position + sides * ends * mode.widths)

    def slabs(self) -> list[Mode]:
        """A wide mode under all of this one, or else one for each axis that has its own."""
        typical = np.sort(self._along_rays.min(axis=0), axis=0)[self._along_rays.shape[1] // 2]
        every = np.ones((1, len(self.mode.position)))
        return self._humps(typical[None], self._radii, every) or self._humps(
            self._along_axes.min(axis=0), self._distances, self._axes
        )

    def _humps(self, heights: Floats, radii: Floats, widened: Floats) -> list[Mode]:
        mode, counts = self.mode, widened.sum(axis=1)
        # Beyond a valley lies another summit, which a climb will find.
        valley = (heights > np.minimum.accumulate(heights, axis=1) + 1).cumsum(axis=1) > 0
        masses = np.where(valley, -np.inf, heights) + counts[:, None] * np.log(radii)
        dips = np.minimum.accumulate(masses, axis=1)
        second = np.where(np.minimum(masses, masses[:, :1]) > dips + _DIP, masses, -np.inf)
        slabs = []
        for row in np.flatnonzero(second.max(axis=1) > -np.inf):
            peak = second[row].argmax()
            if peak + 1 < len(radii):
                widths = mode.widths * radii[peak] ** widened[row]
                log_mass = mode.log_mass + masses[row, peak] - masses[row, 0]
                height = heights[row, peak] + counts[row] / 2
                slabs.append(Mode(mode.position, height, widths, log_mass))
        return slabs


def with_slabs(found: ModeSet, first: Profiles, rng: np.random.Generator) -> list[Mode]:
    """The modes, and any slabs under the highest few that no mode about as wide accounts for."""
    modes, size = list(found.modes), found.density.dimension
    highest = sorted(found.heavy(), key=lambda mode: -mode.log_density)[:4]
    others = [Profiles(found.density, mode, rng) for mode in highest if mode is not first.mode]
    for slab in (slab for profiles in [first, *others] for slab in profiles.slabs()):
        if not any(
            np.mean(((slab.position - mode.position) / mode.widths) ** 2) < 16
            and np.log(slab.widths / mode.widths).sum() < size**0.5
            for mode in modes
        ):
            modes.append(slab)
    return modes
