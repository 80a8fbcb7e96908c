"""The pilot search: an integrand's modes and its behaviour at the limits, before any rule is run.

The modes are those of |f| as a density over the box's unconstrained positions, so that a singular
limit or a long tail has one too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fermiac.integration.accumulator import power_of_two
from fermiac.integration.boundaries import Boundaries, probe_boundaries
from fermiac.integration.box import FAR, NEAR, Box, ChangeOfVariables
from fermiac.integration.integrand import Integrand
from fermiac.integration.random_search import best_points, windows_in
from fermiac.integration.settings import SETTINGS
from fermiac.model.budget import Limit
from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.search import find_modes
from fermiac.results.weighted import effective_size
from fermiac.tracing.tracer import Array


@dataclass
class PilotSearch:
    integrand: Integrand
    modes: list[Mode]
    """Over the box's positions, heaviest first; none if the integrand was 0 wherever it looked."""
    is_complete: bool
    """False if there seem to be more modes, which only evenly spread points would find."""
    boundaries: Boundaries
    change: ChangeOfVariables

    @functools.cached_property
    def locations(self) -> Floats:
        """Of the modes, as points."""
        return _points(self.integrand.box, [mode.position for mode in self.modes])

    @functools.cached_property
    def _heights(self) -> Floats:
        return abs(self.integrand.batch(self.locations)) if self.modes else np.zeros((0, 1))

    @functools.cached_property
    def masses(self) -> Floats:
        """Of each mode, for each of the integrand's values."""
        masses = np.exp(np.minimum([mode.log_mass for mode in self.modes], 700))[:, None]
        masses *= 1 if self.is_complete else SETTINGS.unfound_modes
        return np.asarray(masses * (self._heights / self._heights.sum(axis=1, keepdims=True)))

    def log_shares(self, to_cube: Callable[[Floats], Floats]) -> Floats:
        """The share of points that falls on each mode, if `to_cube` makes the points uniform."""
        return _log_shares(self.integrand.box, to_cube, self.modes)

    def check(self, points: Floats, magnitude: Floats) -> None:
        # At a typical point of a normal density, each axis takes a half from its logarithm.
        height = self._heights[:1].sum() * np.exp(-self.integrand.box.dimension / 2)
        self.integrand.check(points, magnitude, height or np.inf)


def density_of(integrand: Integrand) -> Density:
    """The sum of the integrand's absolute values, over positions."""
    box = integrand.box

    def evaluate(positions: Floats) -> Floats:
        with np.errstate(all="ignore"):
            x, log_jacobian = box.point(positions)
            inside = integrand.holds(x)
            values = np.full(len(x), -np.inf)
            values[inside] = np.log(integrand.sizes(x[inside])) + log_jacobian[inside]
            return values

    def count(evaluations: int) -> None:
        integrand.evaluations += evaluations

    return Density(evaluate, integrand.budget, np.where(box.line, FAR, -np.log(NEAR)), count=count)


def pilot_search(
    integrand: Integrand, seed: np.random.SeedSequence, n: int | None, hints: Floats | None = None
) -> PilotSearch:
    """`hints` are points near the mass. A small fixed `n` limits the calls of a slow function."""
    box, rng, size = integrand.box, np.random.default_rng(seed), integrand.box.dimension
    tries, count = _effort(integrand, n)
    hints = None if hints is None else np.clip(hints, *integrand.limits)
    lanes = power_of_two(min(tries / 4, SETTINGS.starts.most, 2**18 / size))
    lows, highs = windows = windows_in(box, lanes, rng, hints)
    usual = lows[:4] + (highs[:4] - lows[:4]) * rng.random((4, size))
    usual = usual if hints is None else hints[:4]
    # An exception or a mismatch here is no fault of a wild point.
    integrand.check(usual, abs(integrand.batch(usual)).max(axis=0) * box.length.prod())

    def search() -> PilotSearch:
        points, slopes = best_points(integrand, windows, power_of_two(tries / lanes), rng)
        return _search_from(integrand, _starts(integrand, points, slopes, count, rng), rng)

    with integrand.function.probing():
        found = search()
        if not integrand.holds(found.locations).all():  # a mode of rounding error was cut off
            notes, found = found.boundaries.notes, search()
            found.boundaries.notes[:0] = notes
        if found.modes:
            found.check(found.locations[:2], found.masses.sum(axis=0))
        else:
            for point in usual[~np.isfinite(integrand.batch(usual)).all(axis=1)]:
                integrand.refuse(point)
    return found


def _effort(integrand: Integrand, n: int | None) -> tuple[int, int]:
    """How many random points to try, and from how many of them to maximise."""
    box, size = integrand.box, integrand.box.dimension
    # Infinite axes have many scales to cover, and with few axes more points can cover them.
    budget = integrand.budget.scaled(1 if box.finite.all() or size > 3 else 4)
    # A maximisation takes about 30 steps, each with a gradient.
    each = integrand.budget.with_overhead(30 * (100 * size + 600), times=30 * 3)
    tries, count = budget.evaluations(SETTINGS.search), each.evaluations(SETTINGS.starts)
    if n is not None:
        tries = min(tries, budget.evaluations(Limit(calls=max(n / 4, 64) / budget.scale)))
        count = min(count, each.evaluations(Limit(calls=max(n / (100 * size), 2))))
    # In one dimension they are maximised by NumPy, and fewer cover the line.
    return tries, min(count, 512) if size == 1 else count


def _starts(
    integrand: Integrand, points: Floats, slopes: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """The positions of `count` points: the highest quarter, the steepest, and others at random."""
    positions = integrand.box.position(points)
    rows = np.flatnonzero(np.isfinite(positions).all(axis=1))
    if len(rows) > count:
        rows = rows[np.argsort(-density_of(integrand).values(positions[rows]), kind="stable")]
        others = rows[count // 4 + 1 :]
        others[:] = others[np.argsort(-slopes[others], kind="stable")]
        rng.shuffle(others[count // 4 :])
    return np.asarray(positions[rows[:count]])


def _search_from(integrand: Integrand, starts: Floats, rng: np.random.Generator) -> PilotSearch:
    box, density, ones = integrand.box, density_of(integrand), np.ones((2, integrand.box.dimension))
    plain = ChangeOfVariables.of(box, box.start + box.direction * box.half, ones[0], ones)

    def log_density(position: Array) -> Array:
        x, log_jacobian = box.point(position)
        size = np.sum(abs(integrand(np.clip(x, *integrand.limits))))
        return np.where(integrand.holds(x), np.log(size) + log_jacobian, -np.inf)

    def needs_care(mode: Mode) -> bool:
        return bool(_log_shares(box, plain.inverse, [mode])[0] < np.log(SETTINGS.ordinary_share))

    budget = replace(SETTINGS.modes, steps=integrand.budget.evaluations(SETTINGS.steps))
    found = len(starts) and find_modes(
        density.differentiated(log_density), starts, budget, needs_care
    )
    if not (found and (modes := found.heavy())):
        return PilotSearch(integrand, [], True, Boundaries(ones), plain)
    centre, widths = _extent(box, modes)
    boundaries = probe_boundaries(integrand, centre, widths)
    change = ChangeOfVariables.of(box, centre, widths, boundaries.powers)
    change = _better_change(integrand, change, rng)
    return PilotSearch(integrand, modes, found.is_complete(), boundaries, change)


def _better_change(
    integrand: Integrand, change: ChangeOfVariables, rng: np.random.Generator
) -> ChangeOfVariables:
    """Mild singularities on many axes are worth flattening in a product, but not in a sum.

    There the Jacobian's variance, which is multiplied over the axes, is all that is gained.
    """
    # The variance is safely finite without these.
    is_mild = (change.power > 1) & (change.power < 1.6)
    mean_square = np.prod((change.power**2 / (2 * change.power - 1))[is_mild])  # of the Jacobian
    if mean_square < 1.3:
        return change
    u = rng.random((1024, integrand.box.dimension))

    @np.errstate(all="ignore")
    def evenness(change: ChangeOfVariables) -> float:
        x, jacobian = change.point(u)
        values = np.nan_to_num(integrand.sizes(x) * jacobian, posinf=0)
        return effective_size(values / values.sum())

    return max(change, change._replace(power=np.where(is_mild, 1, change.power)), key=evenness)


def _points(box: Box, positions: Any) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(box.point(np.reshape(positions, (-1, box.dimension)))[0])


def _extent(box: Box, modes: list[Mode]) -> tuple[Floats, Floats]:
    """The heaviest mode that is no pole, as a point, and a standard deviation along each axis."""
    mode = next((mode for mode in modes if not mode.is_pole), modes[0])
    centre = _points(box, mode.position)[0]
    spread = np.ones(box.dimension) if mode.is_pole else np.sqrt(mode.scale.diagonal())
    slope = np.where(box.line, 1, abs(centre - box.start))
    slope = slope * np.where(box.finite, (box.stop - centre) / box.length, 1)
    widths = slope * np.where(box.line, np.minimum(spread, 1e-6 * FAR), np.minimum(spread, 1))
    return centre, np.maximum(widths, 4 * np.spacing(abs(centre)))


def _log_shares(box: Box, to_cube: Callable[[Floats], Floats], modes: list[Mode]) -> Floats:
    # The factors are such that a mode as wide as the points' own density has them all.
    ends = [mode.position + side * mode.widths for mode in modes for side in (-1.1, 1.1)]
    u = to_cube(_points(box, ends))
    shares = np.clip(1.5 * abs(u[1::2] - u[::2]), 1e-300, 1)
    # Correlations make a mode larger than its widths along the axes.
    gains = [
        m.log_mass - m.log_density - np.log(np.sqrt(2 * np.pi) * m.widths).sum() for m in modes
    ]
    return np.asarray(np.log(shares).sum(axis=1) + gains)
