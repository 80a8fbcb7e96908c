"""Finds the unbounded parameters in which a density repeats itself, from its values alone.

Such a density has no finite integral, and what its author means is one period of it. A proper
density falls ever further along each axis, which a few evaluations show.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.settings.coordinates import COORDINATES
from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density

Line = Callable[[Floats], Floats]
"""The log density at offsets along one axis."""


def periods(
    density: Density, position: Floats, value: float, axes: NDArray[np.intp]
) -> dict[int, float]:
    """The least period along each of those axes that has one."""
    found = {}
    for axis, far in _never_falling(density, position, value, axes).items():
        line = partial(along, density, position, axis)
        if period := _period(line, max(abs(position[axis]), 1), far):
            found[axis] = period
    return found


def along(density: Density, position: Floats, axes: Any, offsets: Floats) -> Floats:
    """The log density at offsets along one axis, or each along its own."""
    points = np.tile(position, (offsets.size, 1))
    points[np.arange(offsets.size), axes] += offsets.ravel()
    return density.values(points).reshape(offsets.shape)


def _never_falling(
    density: Density, position: Floats, value: float, axes: NDArray[np.intp]
) -> dict[int, Floats]:
    """The axes that show no wall and no steady fall, with the log densities far along each."""
    falls = np.zeros((len(axes), 0))
    for rung in range(1, COORDINATES.rungs + 1):
        offsets = np.maximum(abs(position[axes]), 1) * COORDINATES.rung**rung
        falls = np.column_stack([falls, value - along(density, position, axes, offsets)])
        last = falls[:, -4:]
        is_walled = np.isinf(falls[:, -COORDINATES.empty_rungs :]).all(axis=1)
        is_walled &= rung >= COORDINATES.empty_rungs
        is_steep = (last[:, 1:] > 0.8 * COORDINATES.rung * abs(last[:, :-1])).all(axis=1) & (
            rung > 3
        )
        is_steep &= falls[:, -1] > COORDINATES.deep
        axes, falls = axes[~(is_walled | is_steep)], falls[~(is_walled | is_steep)]
        if not len(axes):
            return {}
    is_steady = (falls[:, 1:] > falls[:, :-1]).all(axis=1)
    return dict(zip(axes[~is_steady].tolist(), value - falls[~is_steady], strict=True))


def period_along(line: Line, size: float) -> float | None:
    """`size` is that of the parameter's value."""
    return _period(line, size, line(size * COORDINATES.rung ** np.arange(1.0, 13)))


def _period(line: Line, size: float, far: Floats) -> float | None:
    offsets = np.append(0, size * np.geomspace(1e-8, 1e6, 48))
    values = line(offsets)
    finite = values[values > -np.inf]
    spread = max(np.ptp(finite), len(finite) < len(values))
    if spread < COORDINATES.level + 1e-9 * abs(finite).max():
        return None
    # Under a wide prior or between wide walls it nearly repeats, but is far lower in the end.
    behind = line(-size * COORDINATES.rung ** np.arange(7.0, 13))
    if min(far[-6:].max(), behind.max()) < finite.min() - 10 * spread:
        return None
    order = np.argsort(-values, kind="stable")
    rows = [order[0], order[len(finite) - 1], *range(len(order) // 2, len(order), 8)]
    allowed = COORDINATES.level * (min(spread, 1) + 0.1 * (finite.max() - values))
    first = int(np.argmax(~(abs(values - values[0]) < 0.3 * spread)))
    moved = offsets[first]
    allowed += COORDINATES.rounding * (size + offsets) * spread / max(moved, offsets[1])

    def is_period(length: float) -> bool:
        """On a square wave, a few points agree by chance. So the last test takes many."""
        for multiple, some in ((1, rows[:1]), (-7, rows), (1, np.arange(first - 1, len(values)))):
            here, there = values[some], line(offsets[some] + multiple * length)
            if not np.isclose(there, here, 1e-11, np.nan_to_num(allowed[some], posinf=0)).all():
                return False
        return True

    period = next(filter(is_period, _candidates(line, moved)), None)
    for factor in (2, 3, 5, 7) if period else ():
        while period and period > factor * moved / 4 and is_period(period / factor):
            period /= factor
    return period


def _candidates(line: Line, moved: float) -> Iterator[float]:
    """Then the distances between the places where the density rises through one level.

    `moved` is a distance over which it has changed by much of its range.
    """
    yield from COORDINATES.usual_periods
    for step in moved * np.array([0.25, 4, 64]):
        grid = step * np.arange(COORDINATES.scanned)
        values = line(grid)
        level = (values.max() + values[values > -np.inf].min()) / 2
        rises = np.flatnonzero((values[:-1] < level) & (values[1:] >= level))[:8]
        if len(rises) < 2:
            continue
        low, high = grid[rises], grid[rises + 1]
        for _ in range(50):
            is_under = line(middle := (low + high) / 2) < level
            low, high = np.where(is_under, middle, low), np.where(is_under, high, middle)
        for length in high[1:] - high[0]:
            yield from (float(f"{length:.8g}"), float(length))
