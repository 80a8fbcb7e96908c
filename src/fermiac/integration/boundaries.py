"""Follows an integrand out to each limit, along the axes through one point.

At a distance δ from a finite limit, or from the point on the way to an infinite one, the mass in
each factor of e is |f| δ. If that falls off as a power α of δ, the integral converges when α > 0,
uniform points have a finite variance when α > 1/2, and the change of variables δ = u^(1/α) makes
it flat.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fermiac.integration.integrand import Integrand
from fermiac.integration.settings import SETTINGS
from fermiac.model.parameters import Floats

_GRID_POINTS = 48  # on the way to a limit, spaced evenly in the logarithm at first and then wider
_WINDOW = 4  # grid points whose greatest value is taken, as an integrand may oscillate
_SLIVER_DEPTH = np.ceil(-np.log(SETTINGS.sliver))


@dataclass
class Boundaries:
    powers: Floats
    """For a `ChangeOfVariables`."""
    lost: float = 0.0
    """The share of the integral that lies too near a limit, or too far out, for a float."""
    lost_at: str = ""
    diverges_at: str = ""
    singular_at: str = ""
    notes: list[str] = field(default_factory=list)


def probe_boundaries(integrand: Integrand, anchor: Floats, widths: Floats) -> Boundaries:
    """It also narrows the integrand's `limits` and `core`. `widths` are of the mass at `anchor`."""
    box, ends = integrand.box, np.array([integrand.box.low, integrand.box.high])
    boundaries = Boundaries(np.ones_like(ends))
    limits, core = integrand.limits.copy(), integrand.limits.copy()
    at_anchor = integrand.sizes(anchor[None])[0]
    for side, axis in np.ndindex(ends.shape):
        end, outward = ends[side, axis], 2 * side - 1
        if bounded := np.isfinite(end):
            gap = max(float(abs(anchor[axis] - end)), 1.0)
            first = float(box.length[axis]) / 2 if box.finite[axis] else gap
            origin, direction = end, -outward
        else:
            first, origin, direction = float(widths[axis]), anchor[axis], outward
        last = np.clip(abs(limits[side, axis] - origin), 1e-300, None)
        octaves = abs(np.log2(last) - np.log2(first))
        steps = 8 * np.expm1(np.linspace(0, np.log1p(octaves / 8), _GRID_POINTS))
        points = np.tile(anchor, (_GRID_POINTS, 1))
        points[:, axis] = origin + direction * np.exp2(
            np.log2(first) + (-steps if bounded else steps)
        )
        distances = np.maximum(abs(points[:, axis] - origin), 1e-300)
        with np.errstate(over="ignore", invalid="ignore"):
            masses = integrand.sizes(points) * distances
            reference = np.nan_to_num(at_anchor * widths[axis], posinf=0)
        name = f"x[{axis}]" if box.shape else "x"
        profile = _Profile(distances, masses, float(reference), bool(bounded))
        if (spoilt := profile.spoilt_early()) is not None:
            integrand.refuse(points[spoilt])
        if (trough := profile.trough()) is not None:
            limits[side, axis] = points[trough, axis]
            profile = _Profile(distances[: trough + 1], masses[: trough + 1], reference, True)
            boundaries.notes.append(
                f"Within {distances[trough]:.0e} of {name} = {end:g} the function blows up, after "
                "settling down further out. That was taken for rounding error, and left out."
            )
        core[side, axis] = points[
            profile.last_above(SETTINGS.sliver if bounded else SETTINGS.negligible, 1), axis
        ]
        where = f"as {name} goes to {end:g}"
        deepest = profile.last_above(SETTINGS.sliver)
        # A bounded function has only a sliver of its mass in a sliver of the axis.
        is_deep = profile.depths[deepest] > _SLIVER_DEPTH
        decay = profile.decay(deepest) if is_deep else np.inf
        # Where the function is bounded, points that round to the limit stand in for those near it.
        is_harmless = box.finite.all() and decay >= SETTINGS.regular_power
        if (lost := profile.lost()) == np.inf:
            boundaries.diverges_at = boundaries.diverges_at or where
        elif lost > max(boundaries.lost, 1e-4 * is_harmless):
            boundaries.lost, boundaries.lost_at = lost, where
        if decay < SETTINGS.regular_power:
            boundaries.powers[side, axis] = (
                1 / max(decay, 1 / SETTINGS.highest_power) if lost < np.inf else 1
            )
            boundaries.singular_at = boundaries.singular_at or (where if bounded else "")
    integrand.limits, integrand.core = limits, core
    return boundaries


class _Profile:
    """The mass in each factor of e along the grid, up to two points that aren't finite."""

    def __init__(self, distances: Floats, masses: Floats, reference: float, bounded: bool) -> None:
        bad = ~np.isfinite(masses)
        ended = bad & np.append(bad[1:], True)
        self.size = int(ended.argmax()) if ended.any() else len(masses)
        self.is_cut, self.bounded = bool(ended.any()), bounded
        self.depths = abs(np.log(distances) - np.log(distances[0]))
        self.masses = np.where(bad, 0, masses)[: max(self.size, 1)]
        self.is_nan = self.is_cut and bool(np.isnan(masses[self.size]))
        area = np.trapezoid(self.masses, self.depths[: len(self.masses)])
        self.whole = max(float(area), reference, 1e-320)

    def spoilt_early(self) -> int | None:
        """The grid point at which the function fails, if that is where it matters."""
        if not self.is_cut:
            return None
        shallow = self.depths[self.size] < _SLIVER_DEPTH
        matters = self.masses[-_WINDOW // 2 :].max() > 1e-7 * self.whole or self.size < 2
        return self.size if shallow and (matters or (self.bounded and self.is_nan)) else None

    def trough(self) -> int | None:
        """The index between a well-behaved integrand and a blow-up very near a finite limit."""
        if not self.bounded or self.lost() < np.inf:
            return None
        deep = self.depths[: len(self.masses)] > _SLIVER_DEPTH
        low = (self.masses > 0) & (
            self.masses < SETTINGS.sliver * np.maximum.accumulate(self.masses)
        )
        return int(np.argmax(deep & low)) if (deep & low).any() else None

    def last_above(self, share: float, beyond: int = 0) -> int:
        above = np.flatnonzero(self.masses > share * self.whole)
        return int(min(max(above, default=0) + beyond, len(self.masses) - 1))

    def decay(self, index: int) -> float:
        """The power α over the grid points that end at this one."""
        if index < 2 * _WINDOW:
            return np.inf
        starts = (index + 1 - 2 * _WINDOW, index + 1 - _WINDOW)
        near, far = (i + int(self.masses[i : i + _WINDOW].argmax()) for i in starts)
        if not (self.masses[far] > 0 and self.masses[near] > 0):
            return np.inf
        fall = np.log(self.masses[near]) - np.log(self.masses[far])
        return float(fall / max(self.depths[far] - self.depths[near], 1e-3))

    def lost(self) -> float:
        """The share of the mass beyond the last grid point."""
        last = self.masses[-2:].max() / self.whole
        if last < SETTINGS.negligible:
            return 0.0
        decay = min(self.decay(len(self.masses) - 1), 1)
        return float(last / decay) if decay > 1e-3 else np.inf
