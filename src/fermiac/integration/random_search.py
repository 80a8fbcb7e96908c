"""Finds starts for the search for modes, by trying random points at every scale."""

from __future__ import annotations

from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel, Streams
from fermiac.integration.box import Box
from fermiac.integration.integrand import Integrand
from fermiac.integration.settings import SETTINGS
from fermiac.model.parameters import Floats
from fermiac.tracing.control import repeat, when
from fermiac.tracing.tracer import Array

Windows = tuple[Floats, Floats]


def windows_in(box: Box, lanes: int, rng: np.random.Generator, hints: Floats | None) -> Windows:
    """The lower and upper corners of a box for each lane to look in. The first few are plain ones.

    Most are the whole of a finite box. The others are about its middle, 0, its limits or a hint,
    with sizes that are spread evenly in the logarithm.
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


def best_points(
    integrand: Integrand, windows: Windows, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """One of `count` points from each window where the integrand isn't 0, and its steepness or 0.

    Most windows give their greatest. The others give the one where the logarithm is steepest, which
    is how the foot of a narrow peak shows on the flank of a broad one.
    """

    def lane(rng: Any, own: Any, count: Array) -> tuple[Array, Array]:
        low, length, by_slope = own

        def step(i: Array, state: Any) -> Any:
            best, (last_size, last_x) = state
            is_paired = by_slope & (i % 2 == 1) & (last_size > 0)
            x = low + length * rng.random(len(low))
            x = np.where(is_paired, last_x + 1e-3 * (x - last_x), x)
            size = np.sum(abs(integrand(x)))
            ratio = np.maximum(size, last_size) / np.minimum(size, last_size)
            score = np.where(by_slope & (size > 0), np.where(is_paired, ratio, 1.0), size)
            is_better = (score > best[0]) & (score < np.inf) & (size < np.inf)
            return when(is_better, lambda _: (score, x), best), (size, x)

        return repeat(count, step, ((0.0, low), (0.0, low)))[0]

    lows, highs = (np.clip(corners, *integrand.limits) for corners in windows)
    by_slope = rng.random(len(lows)) < SETTINGS.slope_share
    streams = Streams.new(np.random.SeedSequence(rng.integers(2**63)), len(lows))
    scores, points = Kernel(lane)(streams, (lows, highs - lows, by_slope), count)
    integrand.evaluations += len(lows) * count
    return points[scores > 0], (scores * by_slope)[scores > 0]
