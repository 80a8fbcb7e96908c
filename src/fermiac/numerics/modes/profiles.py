"""Follows a density outwards from a mode, to find any slab beneath a spike.

A narrow mode on top of a wide one makes a single maximum, yet chains pass between them as seldom as
if a valley lay there. It shows in the mass at each distance r, which along m coordinates goes as
the density times r^m, and which then has two humps.
"""

from __future__ import annotations

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.search import ModeSet
from fermiac.numerics.settings import NUMERICS


class Profiles:
    """The log density each way along the axes, and along a few diagonal rays."""

    def __init__(self, density: Density, mode: Mode, rng: np.random.Generator) -> None:
        self._density, self.mode, size = density, mode, density.dimension
        count = density.budget.evaluations(NUMERICS.profile_distances)
        steps = np.arange(count) * round((22 / count) ** 0.5)
        # In many dimensions a hump is narrow, so the radii are closer.
        self._distances, self._radii = np.exp(0.7 * steps), np.exp(min(0.7, 2 / size**0.5) * steps)
        rays = np.sign(rng.random((count // 5, size)) - 0.5)
        self._axes = np.eye(density.budget.evaluations(NUMERICS.profile_axes), size)[:size]
        self._along_rays = self._values(np.array([rays, -rays])[:, :, None] * self._radii[:, None])
        self._along_axes = self._follow(np.array([self._axes, -self._axes]))

    def _follow(self, ways: Floats) -> Floats:
        """The values at each distance, except along ways that fall too fast to have a slab."""
        ways, distances, first = ways[:, :, None], self._distances[:, None], self._distances < 20
        values = np.full((*ways.shape[:2], len(first)), np.finfo(float).min)
        values[..., first] = near = self._values(ways * distances[first])
        deepest = self.mode.log_density - np.log(self._distances[-1]) - 1.5 * NUMERICS.negligible
        for_more = np.flatnonzero(near.min(axis=(0, 2)) > deepest)
        rest = np.ix_(np.arange(2), for_more, np.flatnonzero(~first))
        values[rest] = self._values(ways[:, for_more] * distances[~first])
        return values

    def _values(self, offsets: Floats) -> Floats:
        return self._density.values(self.mode.position + offsets * self.mode.widths)

    def slabs(self) -> list[Mode]:
        """A wide mode under all of this one, or else one for each axis that has its own."""
        typical = np.sort(self._along_rays.min(axis=0), axis=0)[self._along_rays.shape[1] // 2]
        every = np.ones((1, len(self.mode.position)))
        return self._humps(typical[None], self._radii, every) or self._humps(
            self._along_axes.min(axis=0), self._distances, self._axes
        )

    def _humps(self, values: Floats, radii: Floats, widened: Floats) -> list[Mode]:
        mode, counts = self.mode, widened.sum(axis=1)
        # Beyond a valley lies another maximum, which the rounds of trials will find.
        rises = values > np.minimum.accumulate(values, axis=1) + NUMERICS.valley
        masses = np.where(rises.cumsum(axis=1), -np.inf, values) + counts[:, None] * np.log(radii)
        dips = np.minimum.accumulate(masses, axis=1) + 3 * NUMERICS.valley
        second = np.where(np.minimum(masses, masses[:, :1]) > dips, masses, -np.inf)
        slabs = []
        for row in np.flatnonzero(second.max(axis=1) > -np.inf):
            hump = second[row].argmax()
            if hump + 1 < len(radii):
                widths = mode.widths * radii[hump] ** widened[row]
                log_mass = mode.log_mass + masses[row, hump] - masses[row, 0]
                value = values[row, hump] + counts[row] / 2
                slabs.append(Mode(mode.position, value, widths, log_mass))
        return slabs


def with_slabs(found: ModeSet, rng: np.random.Generator) -> list[Mode]:
    """The modes, and any slabs under the highest few that no mode about as wide accounts for."""
    modes, size = list(found.modes), found.density.dimension
    highest = sorted(found.heavy(), key=lambda mode: -mode.log_density)[:4]
    for slab in (slab for mode in highest for slab in Profiles(found.density, mode, rng).slabs()):
        if not any(
            np.mean(((slab.position - mode.position) / mode.widths) ** 2) < 16
            and np.log(slab.widths / mode.widths).sum() < size**0.5
            for mode in modes
        ):
            modes.append(slab)
    return modes
