"""Looks an integrand over before any rule is trusted with it: for its peaks, and at its limits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel, Streams
from fermiac.backends.plain import describe, take
from fermiac.integration.accumulator import power_of_two
from fermiac.integration.boundaries import Boundaries, probe_boundaries
from fermiac.integration.box import FAR, Box, ChangeOfVariables
from fermiac.integration.integrand import Integrand
from fermiac.integration.modes import Mode, Surface, find_peaks
from fermiac.model.parameters import Floats
from fermiac.results.weighted import effective_size
from fermiac.tracing.control import repeat, when
from fermiac.tracing.tracer import Array

_LOOKING_WORK = 8e8
_CLIMBING_WORK = 3e8
_FEWEST_LOOKS, _MOST_LOOKS = 2**13, 2**22
_DEEPEST = 460.0  # a position that is as near to a limit as any point may be
_NUDGE = 1e-3  # of the way across a window, over which a slope is measured
_SIBLINGS = 100  # that each peak may stand for, when there are more than could be found
_MILD = 1.6  # a warp's power, below which the variance is safely finite without it
_DEAR = 1.3  # a product of the mean squares of Jacobians
_ORDINARY = np.log(1e-3)  # a peak that gets this share of uniform points needs no care


@dataclass
class PilotSearch:
    integrand: Integrand
    modes: list[Mode]
    """Over the box's positions, heaviest first; none if the integrand was 0 wherever it looked."""
    complete: bool
    """False if there seem to be more peaks, which only evenly spread points would find."""
    boundaries: Boundaries
    change: ChangeOfVariables
    masses: Floats
    """Of each peak, for each of the integrand's values."""

    def log_shares(self, to_cube: Callable[[Floats], Floats]) -> Floats:
        """The share of points that falls on each peak, if `to_cube` makes the points uniform."""
        return _log_shares(self.integrand.box, to_cube, self.modes)

    @property
    def locations(self) -> Floats:
        box = self.integrand.box
        return _points(box, np.reshape([mode.position for mode in self.modes], (-1, box.dimension)))

    def place(self, mode: int) -> str:
        return describe(take(self.integrand.arguments(self.locations), mode))


def surface_of(integrand: Integrand) -> Surface:
    box = integrand.box

    def log_density(position: Array) -> Array:
        x, log_jacobian = box.point(position)
        values = integrand(np.clip(x, *integrand.limits))
        inside = np.all((x >= integrand.limits[0]) & (x <= integrand.limits[1]))
        return np.where(inside, np.log(np.sum(abs(values))) + log_jacobian, -np.inf)

    def evaluate(positions: Floats) -> Floats:
        with np.errstate(all="ignore"):
            x, log_jacobian = box.point(positions)
            inside = ((x >= integrand.limits[0]) & (x <= integrand.limits[1])).all(axis=1)
            heights = np.full(len(x), -np.inf)
            heights[inside] = np.log(integrand.sizes(x[inside]))
            return np.asarray(heights + np.where(inside, log_jacobian, 0))

    return Surface(log_density, evaluate, integrand.cost, np.where(box.line, FAR, _DEEPEST))


def pilot_search(
    integrand: Integrand, seed: np.random.SeedSequence, n: int | None, hints: Floats | None = None
) -> PilotSearch:
    """`hints` are points near the mass. A small fixed `n` limits the calls of a slow function."""
    box, rng = integrand.box, np.random.default_rng(seed)
    size = box.dimension
    looks = np.clip(_LOOKING_WORK / integrand.cost, _FEWEST_LOOKS, _MOST_LOOKS)
    looks *= 1 if box.finite.all() or size > 3 else 4
    climbs = np.clip(_CLIMBING_WORK / (30 * (3 * integrand.cost + 100 * size + 600)), 24, 4096)
    climbs = min(climbs, 512) if size == 1 else climbs
    if not integrand.compiled and n is not None:
        looks, climbs = np.clip(n / 4, 64, looks), np.clip(n / (100 * size), 2, climbs)
    lows, highs = _windows(box, power_of_two(min(looks / 4, 4096, 2**18 / size)), rng, hints)
    usual = lows[:4] + (highs[:4] - lows[:4]) * rng.random((4, size))
    usual = usual if hints is None else hints[:4]
    integrand.check(usual)
    integrand.batch(usual)  # an exception here is no fault of a wild point
    with integrand.function.probing():
        return _searched(integrand, usual, lows, highs, looks, climbs, rng)


def _searched(
    integrand: Integrand,
    usual: Floats,
    lows: Floats,
    highs: Floats,
    looks: float,
    climbs: float,
    rng: np.random.Generator,
) -> PilotSearch:
    box, size, surface = integrand.box, integrand.box.dimension, surface_of(integrand)
    points = _look(integrand, lows, highs, power_of_two(looks / len(lows)), rng)
    starts = box.position(points)
    starts = starts[np.isfinite(starts).all(axis=1)]
    if len(starts) > climbs:
        starts = _varied(starts, surface.evaluate(starts), int(climbs), rng)
    plain = ChangeOfVariables.of(
        box, box.start + box.direction * box.half, np.ones(size), np.ones((2, size))
    )
    modes: list[Mode] = []
    complete = True
    if len(starts):
        modes, complete, evaluations = find_peaks(
            surface,
            starts,
            200 if integrand.compiled else 40,
            lambda mode: _log_shares(box, plain.inverse, [mode])[0] > _ORDINARY,
        )
        integrand.evaluations += evaluations
    if not modes:
        for point in usual[~np.isfinite(integrand.batch(usual)).all(axis=1)]:
            integrand.refuse(point)
        return PilotSearch(
            integrand, [], True, Boundaries(np.ones((2, size))), plain, np.zeros((0, 1))
        )
    boundaries = probe_boundaries(integrand, *_extent(box, modes))
    locations = _points(box, np.array([mode.position for mode in modes]))
    kept = ((locations >= integrand.limits[0]) & (locations <= integrand.limits[1])).all(axis=1)
    if boundaries.notes and not kept.all():
        again = _searched(integrand, usual, lows, highs, looks, climbs, rng)
        again.boundaries.notes[:0] = boundaries.notes
        return again
    integrand.check(locations[:2])
    values = abs(integrand.batch(locations))
    masses = np.exp(np.minimum([mode.log_mass for mode in modes], 700))[:, None]
    masses *= 1 if complete else _SIBLINGS
    masses = masses * (values / values.sum(axis=1, keepdims=True))
    change = _better_change(
        integrand, ChangeOfVariables.of(box, *_extent(box, modes), boundaries.powers), rng
    )
    return PilotSearch(integrand, modes, complete, boundaries, change, masses)


def _better_change(
    integrand: Integrand, change: ChangeOfVariables, rng: np.random.Generator
) -> ChangeOfVariables:
    """Mild singularities on many axes are worth flattening in a product, but not in a sum.

    There the Jacobian's variance, which is multiplied over the axes, is all that is gained.
    """
    is_mild = (change.power > 1) & (change.power < _MILD)
    if np.prod((change.power**2 / (2 * change.power - 1))[is_mild]) < _DEAR:
        return change
    u = rng.random((1024, integrand.box.dimension))

    @np.errstate(all="ignore")
    def evenness(change: ChangeOfVariables) -> float:
        x, jacobian = change.point(u)
        values = np.nan_to_num(integrand.sizes(x) * jacobian, posinf=0)
        return effective_size(values / values.sum())

    return max(change, change._replace(power=np.where(is_mild, 1, change.power)), key=evenness)


def _varied(starts: Floats, heights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """The highest, then those farthest from the ones taken, and the rest at random."""
    taken = np.argsort(-heights, kind="stable")[: count // 4 + 1].tolist()
    places, nearest = np.arcsinh(starts), np.full(len(starts), np.inf)
    latest = taken[0]
    for _ in range(min(count // 3, 16)):
        nearest = np.minimum(nearest, abs(places - places[latest]).sum(axis=1))
        taken.append(latest := int(nearest.argmax()))
    return np.asarray(starts[[*taken, *rng.permutation(len(starts))[: count - len(taken)]]])


def _points(box: Box, positions: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(box.point(positions)[0])


def _extent(box: Box, modes: list[Mode]) -> tuple[Floats, Floats]:
    """The heaviest true peak as a point, and a standard deviation along each axis."""
    mode = next((mode for mode in modes if not mode.is_pole), modes[0])
    centre = _points(box, mode.position)
    spread = np.ones(box.dimension) if mode.is_pole else np.sqrt(mode.scale.diagonal())
    slope = np.where(box.line, 1, abs(centre - box.start))
    slope = slope * np.where(box.finite, (box.stop - centre) / box.length, 1)
    widths = slope * np.where(box.line, np.minimum(spread, 1e-6 * FAR), np.minimum(spread, 1))
    return centre, np.maximum(widths, 4 * np.spacing(abs(centre)))


def _log_shares(box: Box, to_cube: Callable[[Floats], Floats], modes: list[Mode]) -> Floats:
    # The factors are such that a peak as wide as the points' own density has them all.
    ends = [mode.position + side * mode.widths for mode in modes for side in (-1.1, 1.1)]
    u = to_cube(_points(box, np.reshape(ends, (-1, box.dimension))))
    shares = np.clip(1.5 * abs(u[1::2] - u[::2]), 1e-300, 1)
    gains = [mode.log_volume - np.log(np.sqrt(2 * np.pi) * mode.widths).sum() for mode in modes]
    return np.asarray(np.log(shares).sum(axis=1) + gains)


def _windows(
    box: Box, lanes: int, rng: np.random.Generator, hints: Floats | None
) -> tuple[Floats, Floats]:
    """A box for each lane to look in: the whole one, or a part about a place of note at any scale.

    The first few are plain ones.
    """
    shape, column = (lanes, box.dimension), (lanes, 1)
    origin = np.clip(0, box.low, box.high)
    middle = np.where(box.finite, (box.start + box.stop) / 2, origin)
    lower, upper = (np.where(np.isfinite(end), end, origin) for end in (box.low, box.high))
    places = np.array([middle, origin, lower, upper])
    anchors = np.where(
        rng.random(column) < 0.7,
        places[rng.integers(4, size=lanes)],
        np.take_along_axis(places, rng.integers(4, size=shape), axis=0),
    )

    def decades(*ranges: tuple[float, float]) -> Floats:
        low, high = np.array(ranges)[rng.integers(len(ranges), size=lanes)].T[:, :, None]
        shares = np.where(rng.random(column) < 0.75, rng.random(column), rng.random(shape))
        return np.asarray(10.0 ** (low + (high - low) * shares))

    zoomed = (np.arange(lanes) % 4 == 3)[:, None] & (
        (rng.random(column) < 0.6) | (rng.random(shape) < 1.5 / box.dimension)
    )
    near = np.where(zoomed, decades((-2, 0), (-2, 0), (-17, 0), (-17, 0), (-60, 0)), 1) * box.length
    far = decades((-1, 2), (0, 4), (2, 7), (-4, 9), (-35, 35))
    far[:4] = 1
    reach = np.where(box.finite, near, far * np.maximum(1, 1e-12 * abs(box.start)))
    if hints is not None:
        hinted = (np.arange(lanes) % 4 == 1)[:, None]
        anchors = np.where(hinted, np.resize(hints, shape), anchors)
        spread = np.subtract(*np.percentile(hints, [75, 25], axis=0))
        reach = np.where(hinted, spread * decades((-1, 2)), reach)
    least, most = box.reachable
    return np.clip(anchors - reach, least, most), np.clip(anchors + reach, least, most)


def _look(
    integrand: Integrand, lows: Floats, highs: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """From each window where the integrand isn't 0: the greatest of many points, or of a few, or
    the one where its logarithm is steepest.

    The last two are better for reaching the foot of a narrow peak beside a broad one.
    """

    def lane(rng: Any, own: Any, count: Array) -> tuple[Array, Array]:
        low, length, patience, by_slope = own

        def step(i: Array, state: Any) -> Any:
            best, (last_size, last_x) = state
            is_paired = by_slope & (i % 2 == 1) & (last_size > 0)
            x = low + length * rng.random(len(low))
            x = np.where(is_paired, last_x + _NUDGE * (x - last_x), x)
            size = np.sum(abs(integrand(x)))
            ratio = np.maximum(size, last_size) / np.minimum(size, last_size)
            score = np.where(by_slope & (size > 0), np.where(is_paired, ratio, 1.0), size)
            better = (score > best[0]) & (score < np.inf) & (size < np.inf)
            better &= (i < patience) | (best[0] == 0)
            return when(better, lambda _: (score, x), best), (size, x)

        return repeat(count, step, ((0.0, low), (0.0, low)))[0]

    lanes = len(lows)
    lows, highs = np.clip(lows, *integrand.limits), np.clip(highs, *integrand.limits)
    kind = rng.random(lanes)
    patience = np.where(kind < 0.7, count, count ** (rng.random(lanes) ** 2))
    streams = Streams.new(np.random.SeedSequence(rng.integers(2**63)), lanes)
    sizes, points = Kernel(lane)(streams, (lows, highs - lows, patience, kind < 0.4), count)
    integrand.evaluations += lanes * count
    return np.asarray(points[sizes > 0])
