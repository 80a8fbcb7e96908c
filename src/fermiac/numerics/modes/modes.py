"""Looks for the modes of a density, by climbing from many widely spread starts.

After the first climbs, many more points are tried, and only those from which the density falls
towards the nearest known mode are climbed from. That costs little where there is one mode. Once a
second shows, the search goes on in larger rounds until they stop finding any.
"""

from __future__ import annotations

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.atlas import Atlas, are_countless, nearest_rows
from fermiac.numerics.modes.profiles import Profiles
from fermiac.numerics.modes.ridges import pieces
from fermiac.numerics.modes.survey import Mode
from fermiac.numerics.modes.trials import (
    around_modes,
    at_constants,
    constants_in,
    spread_about,
)

_SEARCH_WORK = 2e7
_CLIMBS = (32, 128)
_TRIALS = (256, 2048)
_TRIAL_ENTRIES = 16_384
_MOST_ROUNDS = 24


def find_modes(target: Target, starts: Floats, rng: np.random.Generator) -> tuple[list[Mode], int]:
    """The modes of real mass, heaviest first, and how many lighter ones were found.

    There are none if no summit is a fair guide to the mass around it.
    """
    search = _Search(target, atlas := Atlas(target, rng), rng)
    search.begin(starts)
    if not atlas.modes:
        return [], 0
    search.go_on()
    atlas.mark_overshadowed()
    modes = [piece for mode in atlas.heavy() for piece in pieces(mode, atlas.ascend)]
    return modes, atlas.count_light()


def further_modes(
    target: Target, known: list[Mode], points: Floats, rng: np.random.Generator
) -> list[Mode]:
    """Those of real mass that lie above any of these points and are not yet known."""
    search = _Search(target, atlas := Atlas(target, rng), rng)
    atlas.modes = list(known)
    atlas.take(search.promising(points, 2 * search.climbs))
    if len(atlas.heavy()) > len(known):
        search.go_on(slabs=False)
    return [mode for mode in atlas.heavy() if mode not in known]


class _Search:
    """Chooses where to climb from."""

    def __init__(self, target: Target, atlas: Atlas, rng: np.random.Generator) -> None:
        self.target, self.rng, self.size = target, rng, target.space.dimension
        self.atlas = atlas
        calls = 1 + self.size * bool(target.why_no_gradient)
        work = 3 * target.cost * calls + 60 * self.size + 300
        self.climbs = int(np.clip(_SEARCH_WORK / 50 / work, *_CLIMBS)) // 16 * 16
        self._trials = int(np.clip(min(_SEARCH_WORK / work, _TRIAL_ENTRIES / self.size), *_TRIALS))
        if not target.compiled:
            self.climbs, self._trials = int(np.clip(128 // calls, 6, 14)), 160

    def begin(self, starts: Floats) -> None:
        """Climb from some of the starts, and from points at many distances from them."""
        near = starts[: self.climbs // (4 if self.target.compiled else 2)]
        if not self.target.compiled and (np.ptp(near, axis=0) <= 0.2 * abs(near[0])).all():
            near = near[:1]  # a ball of walkers
        centres = np.resize(starts, (4 * self.climbs, self.size))
        trial = spread_about(centres, self.target.space.transformed, self.rng)
        far = trial[np.isfinite(self.target.evaluate(trial))]
        self.atlas.begin(np.concatenate([near, far[: self.climbs - len(near)]]))

    def go_on(self, slabs: bool = True) -> None:
        """Rounds of further trials, for as long as they may find something."""
        profiles = Profiles(self.target, self.atlas.modes[0], self.rng)
        walls, constants, quiet = profiles.walls(), constants_in(self.target), 0
        for _ in range(_MOST_ROUNDS):
            before, rugged = self.atlas.heavy(), self.atlas.is_rugged()
            if are_countless(self.target, before):
                break
            effort = (16 if self.target.compiled else 2) if rugged else 1
            places, widths = self.atlas.columns(before)
            trials = around_modes(
                places,
                widths,
                walls,
                self.target.space.transformed,
                effort * self._trials,
                self.rng,
            )
            named = at_constants(self.target.space, constants, places, len(trials) // 2, self.rng)
            trials = np.concatenate([trials, named])
            self.atlas.take(self.promising(trials, self.climbs * min(effort, 2), blind=rugged))
            news = any(mode not in before for mode in self.atlas.heavy())
            quiet = 0 if news or self.atlas.is_rugged() > rugged else quiet + 1
            if quiet >= (2 if rugged else 1):
                break
        if slabs:
            others = sorted(self.atlas.heavy(), key=lambda mode: -mode.log_density)[:4]
            more = [
                Profiles(self.target, m, self.rng) for m in others if m is not self.atlas.modes[0]
            ]
            for slab in (slab for each in [profiles, *more] for slab in each.slabs()):
                self.atlas.add_slab(slab)

    def promising(self, trials: Floats, count: int, blind: bool = False) -> Floats:
        """Trials that don't slope up to the nearest mode; if `blind`, a few others as well."""
        heights = self.target.evaluate(trials)
        trials, heights = trials[np.isfinite(heights)], heights[np.isfinite(heights)]
        if not len(trials):
            return trials
        places, widths = self.atlas.columns(self.atlas.modes)
        nearest = nearest_rows(places, widths, trials)
        way = places[nearest] - trials
        both = self.target.evaluate(np.concatenate([trials + 0.03 * way, trials + 0.5 * way]))
        closer = both.reshape(2, -1).min(axis=0)
        tops = np.array([mode.log_density for mode in self.atlas.modes])[nearest]
        away = ~(closer > heights - 1e-6 - 1e-12 * abs(heights)) | (heights > tops + 0.1)
        rows = np.flatnonzero(away)[np.argsort(-heights[away])]
        # A narrow mode's foothills are high, and a distant one's may be very low.
        rows = np.concatenate([rows[: count // 2], self.rng.permutation(rows[count // 2 :])])
        others = self.rng.permutation(np.flatnonzero(~away))[: count // 4] if blind else rows[:0]
        return np.asarray(trials[np.concatenate([rows[: count - len(others)], others])])
