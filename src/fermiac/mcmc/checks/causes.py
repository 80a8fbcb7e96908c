"""Looks for the cause of a failed run, by tests on the density.

Chains that have not mixed can't prove a cause. They only suggest where to test for one, and a cause
is named, with its evidence, only if its test finds it.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from fermiac.backends.placement import off_the_gpu
from fermiac.errors import InputError
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.settings.run import RUN
from fermiac.model.parameters import Floats
from fermiac.model.quota import OutOfEvaluationsError
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.differences import half_widths
from fermiac.numerics.optimisers.local import maximise
from fermiac.numerics.settings import NUMERICS

POLE = "The density has a pole at an edge of its support"


def tested_cause(
    target: Target, draws: Chunk, chose_method: bool, only_a_pole: bool = False
) -> str:
    """What is wrong with the density and what to do about it, or "" if no test finds anything."""
    if not (target.has_density and np.isfinite(draws.positions).all()) or target.noise:
        return ""
    quota = target.quota
    end = quota.spent + max(quota.spent // 2, target.budget.evaluations(RUN.cause_tests))
    with off_the_gpu(), quota.up_to(end), target.probing(), np.errstate(all="ignore"):
        tests = _Tests(target, draws, chose_method)
        by_shape = [] if target.has_jumps else [tests.pole_at_an_edge, tests.funnel]
        every = [tests.endless_mass, *by_shape, tests.several_modes]
        for test in by_shape[:1] if only_a_pole else every:
            with suppress(OutOfEvaluationsError, InputError):
                if found := test():
                    return found
    return ""


class _Tests:
    def __init__(self, target: Target, draws: Chunk, chose_method: bool) -> None:
        self._space, self._density, self._chose_method = (
            target.space,
            Density.of(target),
            chose_method,
        )
        every = draws.log_densities.size // RUN.unthinned + 1
        every = min(every, draws.positions.shape[1])
        self._chains, self._levels = draws.positions[:, ::every], draws.log_densities[:, ::every]
        self._points = self._chains.reshape(self._levels.size, -1)
        self._values, self._spread = self._levels.ravel(), self._points.std(axis=0)
        self._moving = np.flatnonzero(~self._space.discrete & (self._spread > 0))
        means = self._chains.mean(axis=1)
        self._disagreement = np.nan_to_num(means.std(axis=0) / self._spread)

    def _foremost(self, scores: Floats, count: int) -> list[int]:
        order = np.argsort(-np.nan_to_num(scores[self._moving]), kind="stable")
        return [*map(int, self._moving[order[:count]])]

    def endless_mass(self) -> str:
        """Along the coordinates that mix worst, and that which has gone furthest."""
        suspects = self._foremost(self._disagreement, 2) + self._foremost(self._spread, 1)
        for axis in dict.fromkeys(suspects):
            for side in (1, -1):
                start = self._points[(side * self._points[:, axis]).argmax()]
                if (end := self._end_of_level_mass(start, axis, side)) is None:
                    continue
                label, moved = self._space.label(axis), abs(end - start) / self._spread
                sizes = abs(np.log(abs(end / start)))
                others = np.flatnonzero((moved > 30) | ((sizes > 10) & (abs(end) > 0)))
                along = [self._space.label(int(k)) for k in others if k != axis][:4]
                return (
                    f"The density is improper: its mass doesn't fall off along {label}, as far as "
                    f"{self._space.describe(end)}. "
                    + f"{', '.join([label, *along])} are not identified apart. " * bool(along)
                    + f"Give {'them' if along else label} a proper prior or bounds."
                )
        return ""

    def _end_of_level_mass(self, start: Floats, axis: int, side: int) -> Floats | None:
        """Follow the ridge outwards, for as long as each step holds as much mass as the first.

        A step multiplies the distance by ten, or the parameter if it is on a logarithmic scale. The
        mass is the height times the widths, which is no more than Laplace's estimate.
        """
        density, centre = self._density, np.median(self._points[:, axis])
        others = self._moving[self._moving != axis]
        reach = max(abs(start[axis] - centre), self._spread[axis])
        is_log, path, masses = bool(density.logarithmic[axis]), list[Floats](), list[float]()
        for step in range(RUN.decades + 1):
            distance = reach + 10 * step if is_log else reach * 10.0**step
            last, before = (path or [start])[-1], (path[:-1] or path or [start])[-1]
            guesses = np.array([last, 2 * last - before, 11 * last - 10 * before, last**2 / before])
            guesses = np.where(np.isfinite(guesses) & ~self._space.discrete, guesses, last)
            guesses[:, axis] = centre + side * distance
            values = density.values(guesses)
            point, value = guesses[values.argmax()], values.max()
            if len(others) and value > -np.inf:
                widths = np.zeros(len(point))
                widths[others] = self._widths(point, value, others[: RUN.tested_axes]).min()
                if len(others) <= RUN.tested_axes:
                    widths[others] = self._widths(point, value, others)
                point, value = maximise(density, point[None], widths).take(0)[:2]
            path.append(point)
            masses.append(value + (0 if is_log else np.log(distance)))
            if not masses[-1] > masses[0] - RUN.level_mass:
                return None
        tops = zip(
            path[:: RUN.decades], density.values(np.array(path[:: RUN.decades])), strict=True
        )
        near, far = (np.log(self._widths(*top, others)).sum() for top in tops)
        return path[-1] if masses[-1] + far > masses[0] + near - RUN.level_mass else None

    def _widths(self, point: Floats, value: float, axes: np.ndarray) -> Floats:
        if not len(axes):
            return np.ones(0)
        return np.asarray(half_widths(self._density, point, value, axes).mean(axis=0))

    def pole_at_an_edge(self) -> str:
        """Bisect for an edge of the support beside the highest draw, and then step back from it."""
        top, axes = self._points[self._values.argmax()], self._foremost(self._disagreement, 4)
        ways = np.eye(len(top))[axes] * self._spread if len(top) < 1000 else np.zeros((0, len(top)))
        ways = np.concatenate([ways, -ways])
        ways = ways[self._density.values(top + ways) == -np.inf]
        inside, outside = np.zeros((len(ways), 1)), np.ones((len(ways), 1))
        for _ in range(50 * bool(len(ways))):
            middle = (inside + outside) / 2
            is_inside = (self._density.values(top + middle * ways) > -np.inf)[:, None]
            inside, outside = np.where(is_inside, [middle, outside], [inside, middle])
        for way, edge in zip(ways, inside, strict=True):
            points = top + (edge - 10.0 ** -np.arange(3, 10, 2)[:, None]) * way
            rises = np.diff(self._density.values(points))
            if np.isfinite(rises).all() and (rises > RUN.pole_rise).all():
                return (
                    f"{POLE}: it grows by a factor of "
                    f"{np.exp(rises[-1] / 2):.2g} whenever the distance shrinks tenfold, "
                    f"as near {self._space.describe(points[-1])}. No step is short enough there. "
                    "Make that distance a parameter of its own, declared as fm.positive()."
                )
        return ""

    def funnel(self) -> str:
        """One coordinate sets the widths of others, and the density rises as they narrow."""
        points = self._points
        link = abs(_standard(self._values) @ _standard(points))
        for axis in dict.fromkeys(self._foremost(link, 2) + self._foremost(self._disagreement, 1)):
            others = self._moving[self._moving != axis]
            axes = np.append(others[:: len(others) // RUN.tested_axes + 1], axis)
            order = np.argsort(points[:, axis])
            # A width also depends on where the point lies, so one pair may differ by chance.
            ranks = len(order) // 50 + np.arange(3) * (len(order) // 100)
            low, high = (
                np.array([self._widths(points[row], self._values[row], axes) for row in rows])
                for rows in (order[ranks], order[-1 - ranks])
            )
            changes = np.median(np.log(high / low), axis=0)
            side = np.sign(changes[:-1].sum())
            narrowed = side * changes[:-1] > np.log(RUN.narrowing)
            factor = np.median(side * changes[:-1][narrowed]) if narrowed.any() else 0
            # Beside a wall or a pole, every coordinate is narrow.
            if not side * changes[-1] < factor / 2 or not narrowed.any():
                continue
            # A neck keeps its mass by growing higher. A ridge or a corner narrows at one height.
            first, last = (x.mean() for x in np.array_split(self._values[order], 10)[::9])
            if not side * (first - last) > RUN.neck_rise * side * changes[:-1][narrowed].sum():
                continue
            label = self._space.label(int(axes[:-1][narrowed][0]))
            label += " and others narrow" if narrowed.sum() > 1 else " narrows"
            return (
                f"The density has a funnel: {label} by a factor of {np.exp(factor):,.0f} as "
                f"{self._space.label(axis)} {'falls' if side > 0 else 'rises'} across its draws. "
                + ("Leave method= out, or write" if self._chose_method else "Write")
                + " them in non-centred form, as in mu + tau * z."
            )
        return ""

    def several_modes(self) -> str:
        """Two chains that keep apart climb to different tops, with a valley between them."""
        density, axis = self._density, int(self._disagreement.argmax())
        means = self._chains[..., axis].mean(axis=1)
        pair = [means.argmin(), means.argmax()]
        ends = self._chains[pair, self._levels[pair].argmax(axis=1)]
        along = self._chains[pair] @ np.nan_to_num((ends[1] - ends[0]) / self._spread**2)
        if not along[0].max() < along[1].min():
            return ""
        widths = self._chains[pair].std(axis=1) + 1e-9 * self._spread
        tops = maximise(density, ends, widths, NUMERICS.strict_tolerance, 1000)
        if not (np.isfinite(tops.value).all() and tops.converged.all()):
            return ""
        path = np.linspace(tops.position[0], tops.position[1], 17)
        # Integers change over one by one, and not all at the middle.
        dither = np.random.default_rng(0).random(path.shape[1])
        path = np.where(self._space.discrete, np.floor(path + dither), path)
        if not (depth := tops.value.min() - density.values(path).min()) > RUN.valley:
            return ""
        between = "is 0" if depth == np.inf else f"falls by a factor of e^{depth:.0f}"
        return (
            f"The density has several modes: chains settled apart in {self._space.label(axis)}, "
            f"and it {between} on the way between them. fm.Tempering() can weigh modes."
        )


def _standard(x: Floats) -> Floats:
    return np.asarray(np.nan_to_num((x - x.mean(axis=0)) / x.std(axis=0)))
