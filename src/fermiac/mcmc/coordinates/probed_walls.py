"""Finds the walls of a function that has no graph, by calling it.

Calls prove nothing, so a wall is taken only if it is near the mass, lies at one value from several
points, and has no density at any of many points beyond it. The search has by then looked for modes
on both sides. More such points are tried once there are draws.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import describe, take
from fermiac.mcmc.coordinates.bounds import undeclared_walls
from fermiac.mcmc.settings.coordinates import COORDINATES
from fermiac.model.entrywise import Ranges
from fermiac.model.parameters import Floats
from fermiac.model.quota import OutOfEvaluationsError
from fermiac.model.space import Support
from fermiac.model.target import Target
from fermiac.model.walls import PENALTY
from fermiac.numerics.modes.starts import Starts


def found_walls(target: Target, starts: Starts, rng: np.random.Generator) -> Support:
    """Only if the limit on evaluations leaves room for them, and for a second search."""
    quota, space = target.quota, target.space
    kinds = {name: own for name, p in space.parameters.items() if (own := Ranges.of(p))}
    entries = {
        space.slices[name].start + entry: (name, entry)
        for name, own in kinds.items()
        for entry in np.flatnonzero(~own.is_angle).tolist()
    }
    if not (0 < len(entries) <= target.budget.evaluations(COORDINATES.probes)):
        return {}
    if target.noise or not target.has_density:
        return {}
    support = {}
    with suppress(OutOfEvaluationsError), quota.up_to(quota.most / 3), target.probing():
        for axis, side, point in _Prober(target, starts, rng).walls(np.array([*entries])):
            name, entry = entries[axis]
            own = support[name] = kinds[name]
            (own.upper if side > 0 else own.lower)[entry] = space.values(point)[name].flat[entry]
    return support


def _is_empty(values: Floats, level: float) -> NDArray[np.bool_]:
    """Not for NaN, which may be a fault that the user should hear of."""
    return values < min(level, 0) + PENALTY / 10


class _Prober:
    def __init__(self, target: Target, starts: Starts, rng: np.random.Generator) -> None:
        self._target, self._rng, self._points = target, rng, starts.positions
        self._known = np.vstack([starts.positions, *(mode.position for mode in starts.modes)])
        self._spread = np.maximum(starts.widths, starts.positions.std(axis=0))
        if starts.modes:
            self._spread = np.maximum(self._spread, np.sqrt(starts.modes[0].scale.diagonal()))
        self._level = float(target.evaluate(self._points[:1])[0])

    def walls(self, axes: NDArray[np.intp]) -> list[tuple[int, int, Floats]]:
        """For each: its axis, the way out, and a point just beyond it."""
        axes, sides = np.tile(axes, 2), np.repeat([-1, 1], len(axes))
        first, middle = self._points[:1], np.median(self._points, axis=0)[axes]
        reach = sides * COORDINATES.near * self._spread[axes]
        is_beyond = self._are_empty(first, axes, middle + reach)
        is_near = np.isin(axes, axes[is_beyond])
        if not is_near.any():
            return []
        for _ in range(2):  # one wall alone would put the other on a logarithmic scale
            if len(rows := np.flatnonzero(is_near & ~is_beyond)):
                reach[rows] *= 4
                is_beyond[rows] = self._are_empty(first, axes[rows], (middle + reach)[rows])
        axes, sides, outside = axes[is_beyond], sides[is_beyond], (middle + reach)[is_beyond]
        inside = self._points[0, axes]
        for _ in range(COORDINATES.halvings):
            is_empty = self._are_empty(first, axes, half := (inside + outside) / 2)
            inside, outside = np.where(is_empty, [inside, half], [half, outside])
        return [
            (axis, side, _placed(first, axis, np.array([beyond]))[0])
            for axis, side, within, beyond in zip(
                axes, sides.tolist(), inside, outside, strict=True
            )
            if self._holds(axis, side, within, beyond)
        ]

    def _holds(self, axis: int, side: int, within: float, beyond: float) -> bool:
        if (side * (self._known[:, axis] - beyond) >= 0).any():
            return False
        others, rng = self._points[1:9], self._rng
        if self._are_empty(others, axis, np.full(len(others), within)).mean() > 0.5:
            return False
        if not self._are_empty(others, axis, np.full(len(others), beyond)).all():
            return False
        # One more coordinate goes far from the mass, where the wall may have an opening.
        points = np.resize(self._points, (COORDINATES.leak_probes, len(self._spread)))
        rows, moved = np.arange(len(points)), rng.integers(len(self._spread), size=len(points))
        steps = rng.uniform(-4, 4, len(rows)) * self._spread[moved]
        points[rows, moved] += steps * ~self._target.space.discrete[moved]
        depths = side * self._spread[axis] * _depths(len(rows), rng)
        return bool(self._are_empty(points, axis, beyond + depths).all())

    def _are_empty(
        self, points: Floats, axes: int | NDArray[np.intp], places: Floats
    ) -> NDArray[np.bool_]:
        return _is_empty(self._target.evaluate(_placed(points, axes, places)), self._level)


def _placed(points: Floats, axes: int | NDArray[np.intp], places: Floats) -> Floats:
    points = np.resize(points, (len(places), points.shape[1]))
    points[np.arange(len(places)), axes] = places
    return points


def _depths(count: int, rng: np.random.Generator) -> Floats:
    """Evenly spaced in their logarithm, so that no island of a fair width is passed over."""
    least, most = COORDINATES.leak_depths
    return least * (most / least) ** ((np.arange(count) + rng.random()) / count)


def mass_beyond_walls(target: Target, positions: Floats, ess: float) -> list[str]:
    """A problem, if any of many draws still has density when it is moved through a wall."""
    space, rng = target.space, np.random.default_rng(0)
    if target.function.compiled or not space.support:
        return []
    count = int(COORDINATES.leak_probes * np.clip(ess / 1000, 1, 100))
    for name, entry, side, wall in undeclared_walls(space):
        if target.quota.left < count:
            break
        values = space.natural(rng.choice(positions.reshape(-1, space.dimension), count))[0]
        values[name] = np.ascontiguousarray(values[name])
        moved = values[name].reshape(count, -1)[:, entry]
        moved[1:] = (wall + side * moved.std() * _depths(count, rng))[1:]
        target.evaluations += count
        with target.probing():
            found = np.ravel(target.function.picked(space.point(values), [None] * count))
        if (leaks := ~(_is_empty(found, found[0]) | np.isnan(found))[1:]).any():
            return [
                f"The density seemed to end at a wall, and the draws keep within it, but it goes "
                f"on beyond, as at {describe(take(values, 1 + int(leaks.argmax())))}. Use "
                "fm.Ensemble(), which assumes no walls."
            ]
    return []
