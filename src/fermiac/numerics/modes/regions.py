"""The search by mass, for where a density's maxima say little: in funnels, and in many dimensions.

Normals are fitted from widely spread starts, and then from any humps along the few directions that
matter. Those that no deep valley separates make one region, which stands in for a mode.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.modes.directions import are_apart, axes_that_matter, humps_about
from fermiac.numerics.modes.mode import Findings, Mode
from fermiac.numerics.modes.propriety import proper_mode
from fermiac.numerics.modes.trials import spread_about
from fermiac.numerics.optimisers.variational import Normals, Variational
from fermiac.numerics.settings import NUMERICS

if TYPE_CHECKING:
    from fermiac.numerics.modes.labelling import Labelling


def find_regions(
    target: Target, starts: Floats, rng: np.random.Generator, relabels: bool, maxima: Findings
) -> Findings | None:
    """From the first few of the starts, and from points far from them. It needs a gradient.

    Each of the modes that it gives is a fitted normal. It gives None if they show no more mass than
    the `maxima` do. A fault seen at those is raised, unless the density is sound where its mass is.
    """
    search = _Search(target, rng, relabels)
    search.add(search.first_normals(np.vstack([*(m.position for m in maxima.modes[:2]), starts])))
    if maxima.fault and not search.is_sound():
        raise maxima.fault
    known = maxima.modes[0].log_mass if maxima.modes else -np.inf
    if not search.normals or not search.holds(known - NUMERICS.negligible):
        return None
    axes: list[int] = []
    for _ in range(NUMERICS.rounds):
        if not (search.may_go_on() or search.rises_with_more_draws()):
            break
        normal = search.waiting.pop(0)
        some = axes_that_matter(search.fit, target.space, normal, len(search.light) > 2)
        axes += [axis for axis in some.tolist() if axis not in axes]
        search.add(humps_about(search.fit, target.space, normal, some, rng))
    is_complete = not search.waiting or len(search.normals) == 1
    modes, are_weighed = search.weighed()
    are_more = are_weighed and len(modes) > len(maxima.modes)
    if not search.holds(known + NUMERICS.clear_gain * (-1 if are_more else 1)):
        return None
    light = len(search.light) * are_weighed
    return Findings(modes, light, search.labelling, axes, is_complete, is_in_doubt=not are_weighed)


class _Search:
    def __init__(self, target: Target, rng: np.random.Generator, relabels: bool) -> None:
        self._target, self._space, self._rng = target, target.space, rng
        self.fit, size = Variational(Density.of(target), rng), target.space.dimension
        step = target.budget.with_overhead(180 * size, times=3 * NUMERICS.fixed_draws)
        self._count = step.evaluations(NUMERICS.fits) // 8 * 8  # whole vectors of lanes
        self._legs = step.with_overhead(0, self._count * NUMERICS.leg).evaluations(NUMERICS.legs)
        self.legs_left = 2 * self._legs
        """Each region that turns up adds to them."""
        self._signs = np.sign(rng.random((NUMERICS.fresh_draws, size)) - 0.5)
        self._relabels = relabels
        self.labelling: Labelling | None = None
        self.normals: list[Normals] = []
        """The best of each region that may hold real mass, highest first."""
        self.light: list[Normals] = []
        self.waiting: list[Normals] = []
        """Those of `normals` that have not been searched from."""

    def first_normals(self, starts: Floats) -> Normals:
        near = starts[: self._count // 2]
        centres = np.resize(near, (self._count, starts.shape[1]))
        far = spread_about(centres, self._space.transformed, self._rng)
        # Whichever way another mode lies, one of a pair of opposite starts is on its side.
        wide = self._rng.normal(size=starts.shape[1]) * np.where(self._space.transformed, 0, 1e3)
        far = np.vstack([near[0] + wide, near[0] - wide, far])
        far = np.where(self.fit.free, far, np.resize(near, far.shape))
        normals = self.fit.about(np.concatenate([near, far]))
        return normals.take(np.flatnonzero(np.isfinite(normals.bound))[: self._count])

    def add(self, starts: Normals) -> None:
        """Fit from the best of these, and keep what is new."""
        if not len((starts := self._unknown(starts)).bound):
            return
        fits, is_settled = self._settled(starts)
        before = len(self.normals)
        if self._relabels and not self.normals and np.isfinite(fits.bound).any():
            self._look_for_relabellings(fits.ranked())
        for row in np.argsort(-fits.bound, kind="stable"):
            normal = self._ordered(fits.take(row))
            is_best = not self.normals or normal.bound > self.normals[0].bound
            if np.isfinite(normal.bound) and (is_settled[row] or is_best):
                self._admit(normal)
        for normal in self.normals[1:]:
            if self._is_light(normal):
                self._drop(normal)
                self.light.append(normal)
        self.legs_left += self._legs * max(len(self.normals) - max(before, 1), 0)

    def may_go_on(self) -> bool:
        """The best is always searched from, since its mirror image may be as good."""
        has_room = len(self.normals) < NUMERICS.regions and self.legs_left > 0
        return bool(self.waiting) and (has_room or self.waiting[0] is self.normals[0])

    def rises_with_more_draws(self) -> bool:
        """Among several, one may be held below the best only by the few fixed draws."""
        if len(self.normals) < 2:
            return False
        best, (centres, widths, _) = self.normals[0], zip(*self._finer(self.normals), strict=True)
        again = self.fit.at(np.array(centres), np.array(widths)).ranked()
        self.add(again.take(again.bound > best.bound + NUMERICS.clear_gain))
        return self.normals[0] is not best

    def holds(self, log_mass: float) -> bool:
        """Whether the best normal surely covers that much."""
        best = self.normals[0]
        if log_mass == -np.inf or self.fit.judged(best, self._signs)[0] > log_mass:
            return True
        return (
            best.bound > log_mass
            and self.fit.judged(self._finer([best])[0], self._signs)[0] > log_mass
        )

    def _finer(self, normals: list[Normals]) -> list[Normals]:
        """Fitted again, to more draws."""
        fit, (centres, widths, _) = self._finer_fit, map(np.array, zip(*normals, strict=True))
        finer = fit.improved(fit.improved(fit.at(centres, widths)))
        return [finer.take(i) if np.isfinite(finer.bound[i]) else x for i, x in enumerate(normals)]

    @functools.cached_property
    def _finer_fit(self) -> Variational:
        return Variational(self.fit.density, self._rng, NUMERICS.finer_draws)

    def is_sound(self) -> bool:
        """Whether the best fit has stopped spreading, and the density falls off all round it."""
        if not self.normals:
            return False
        best, density = self.normals[0], self.fit.density
        again = self.fit.improved(self.fit.at(best.centre[None], best.widths)).take(0)
        if not (again.bound < best.bound + NUMERICS.valley and again.widths.max() < 1e12):
            return False
        point = best.centre + best.widths * self.fit.draws[0]
        try:
            proper_mode(density, self._space, point, float(density.values(point)), self._rng)
        except InputError:
            return False
        return True

    def _look_for_relabellings(self, fits: Normals) -> None:
        """Only if the fits differ, so that other models pay nothing."""
        best = fits.take(0)
        others = fits.take((abs(fits.centre - best.centre) > 3 * best.widths).any(axis=1))
        if len(others.bound):
            from fermiac.numerics.modes.symmetry import find_labelling

            twins = others.centre[others.bound > best.bound - NUMERICS.negligible]
            self.labelling = find_labelling(self._target, self._as_a_mode(best), twins, self._rng)

    def _ordered(self, normal: Normals) -> Normals:
        """In the one labelling. The fixed draws aren't symmetric, so it is then fitted again."""
        if not self.labelling or not np.isfinite(normal.bound):
            return normal
        order = np.argsort(self.labelling.keys(self._space, normal.centre))
        if (np.diff(order) > 0).all():
            return normal
        points = normal.centre + normal.widths * self._signs
        points = np.vstack([normal.centre, points])
        images = self.labelling.relabelled(self._space, points, np.tile(order, (len(points), 1)))
        widths = np.sqrt(np.mean((images[1:] - images[0]) ** 2, axis=0))
        return self.fit.improved(self.fit.at(images[:1], widths)).take(0)

    def _as_a_mode(self, normal: Normals) -> Mode:
        values = self.fit.density.values(normal.centre + normal.widths * self.fit.draws)
        return Mode(normal.centre, float(values.mean()), normal.widths, float(normal.bound))

    def _unknown(self, starts: Normals) -> Normals:
        """As many as are fitted side by side, without those that lie in a known region."""
        is_new = np.ones(len(starts.bound), bool)
        for known in self.normals:
            is_new &= are_apart((starts.centre - known.centre) / known.widths)
        return starts.take(np.flatnonzero(is_new)[: self._count])

    def _settled(self, fits: Normals) -> tuple[Normals, NDArray[np.bool_]]:
        """Improved until each has arrived, or rises too slowly to catch up; and which arrived."""
        fits = Normals(*map(np.array, fits))
        gains, going = np.full(len(fits.bound), np.inf), np.arange(len(fits.bound))
        for leg in range(self._legs):
            if not len(going):
                break
            self.legs_left -= 1
            better = self.fit.improved(fits.take(going))
            with np.errstate(invalid="ignore"):
                gains[going] = better.bound - fits.bound[going]
            for column, new in zip(fits, better, strict=True):
                column[going] = new
            top = max([fits.bound.max(), *(known.bound for known in self.normals)])
            hope = fits.bound + gains * (self._legs - leg) > top - NUMERICS.negligible
            going = np.flatnonzero((gains > NUMERICS.settled) & hope)
        return fits, gains <= NUMERICS.settled

    def _admit(self, normal: Normals) -> None:
        if self.normals and self._is_light(normal):
            seen = self.normals + self.light
            self.light += [normal] * all(self._has_a_valley(normal, other) for other in seen)
            return
        same = [known for known in self.normals if self._are_joined(normal, known)]
        if same and normal.bound < same[0].bound + 2 * NUMERICS.valley:
            return
        for known in same:
            self._drop(known)
        self.normals = sorted([*self.normals, normal], key=lambda known: -known.bound)
        self.waiting = sorted([*self.waiting, normal], key=lambda known: -known.bound)

    def _drop(self, normal: Normals) -> None:
        self.normals = [known for known in self.normals if known is not normal]
        self.waiting = [known for known in self.waiting if known is not normal]

    def _is_light(self, normal: Normals) -> bool:
        """Even allowing for what its bound misses by leaving out correlations."""
        gap = self.normals[0].bound - normal.bound - NUMERICS.negligible
        if gap <= 0 or gap > 3 * self._space.dimension:
            return bool(gap > 0)
        (own, misfit), (best, usual) = (
            self.fit.judged(x, self._signs) for x in (normal, self.normals[0])
        )
        doubt = 6 * max(misfit - 1.5 * usual, 0) + 2 * (misfit + usual) ** 0.5
        return bool(best - own > NUMERICS.negligible + doubt)

    def _has_a_valley(self, a: Normals, b: Normals) -> bool:
        path = self._between(a, b, np.array([0.52, 0.23, 0.79, 0.1, 0.37, 0.66, 0.9]))
        return not path.bound.min() > min(a.bound, b.bound) - NUMERICS.deep_valley

    def _between(self, a: Normals, b: Normals, shares: Floats) -> Normals:
        centres = a.centre + shares[:, None] * (b.centre - a.centre)
        centres = np.where(self.fit.free, centres, np.rint(centres))
        return self.fit.at(centres, a.widths * (b.widths / a.widths) ** shares[:, None])

    def _are_joined(self, a: Normals, b: Normals, bends: int = 2) -> bool:
        """A straight path leaves a curved ridge, but a fit from its middle then stays between."""
        if not self._has_a_valley(a, b):
            return True
        if not bends:
            return False
        middle = self.fit.improved(self._between(a, b, np.array([0.5]))).take(0)
        unit = np.maximum(a.widths, b.widths)
        gaps = np.linalg.norm(np.array([a.centre, b.centre])[:, None] / unit
                              - np.array([middle.centre, a.centre]) / unit, axis=2)  # fmt: skip
        return bool(
            middle.bound > min(a.bound, b.bound) - NUMERICS.deep_valley
            and gaps[:, 0].max() < 0.85 * gaps[1, 1]
            and all(self._are_joined(end, middle, bends - 1) for end in (a, b))
        )

    def weighed(self) -> tuple[list[Mode], bool]:
        """The regions, heaviest first; and whether normals fit well enough to tell them apart.

        Several are compared on the same fresh draws, and with their correlations if affordable.
        """
        size, modes, best = self._space.dimension, list[Mode](), self.normals[0]
        is_alone = len(self.normals) == 1 and not self.light
        fits_well = is_alone or self.fit.judged(best, self._signs)[1] < NUMERICS.misfit * size
        if len(self.normals) == 1 or not fits_well:
            return [self._as_a_mode(normal) for normal in self.normals], fits_well
        has_curvature = size <= NUMERICS.newton_dimensions and self.fit.free.all()
        for normal in self._finer(self.normals):
            if not all(are_apart((m.position - normal.centre)[None] / m.widths) for m in modes):
                continue  # a fit that had stalled on its way to another
            modes.append(mode := self._as_a_mode(normal))
            mode.log_mass = self.fit.judged(normal, self._signs)[0]
            if has_curvature:
                mode.measure_curvature(self.fit.smoothed(normal.widths))
            mode.widths = normal.widths
        modes.sort(key=lambda mode: -mode.log_mass)
        least = modes[0].log_mass - NUMERICS.negligible - size**0.5
        heavy = [mode for mode in modes if mode.log_mass >= least or not has_curvature]
        self.light += self.normals[len(heavy) : len(modes)]
        return heavy, True
