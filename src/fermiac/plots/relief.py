"""The density of two quantities on a grid: from the function itself, or from the draws."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fermiac.plots.canvas import BLUE, BLUES, spaced
from fermiac.plots.marginal import Marginal
from fermiac.results.draws import Draws
from fermiac.results.quantiles import Floats

_FINEST, _COARSEST = 400, 40  # points along a side of the grid
_SECONDS = 3.0  # for calls of a function that isn't compiled
_BLOCK = 2**15  # draws counted at a time, in cache
_RIDGE = 0.9  # a correlation that a square grid would blur


@dataclass(frozen=True)
class Relief:
    """Arrays of one shape, with a row for each y. `shares` is the probability of each cell.

    `heights` are those smoothed, if they come from draws; over a cell's `area`, they are a density.
    """

    x: Floats
    y: Floats
    heights: Floats
    shares: Floats
    area: float

    @classmethod
    def smoothed(cls, x: Marginal, y: Marginal) -> Relief:
        from scipy.ndimage import gaussian_filter

        slope = _ridge_slope(x, y)
        y = _across(x, y, slope)
        bins = int(np.clip(9 * x.values.size ** (1 / 6), 20, 90))
        edges = y.edges(bins), x.edges(bins)
        shares = _counts(y.values.ravel(), x.values.ravel(), edges) / x.values.size
        blurred = gaussian_filter(shares, [1.3 * (not each.integer) for each in (y, x)])
        # The view's own ends take the outer cells' heights, so that contours reach a wall.
        xs, ys = np.meshgrid(*(np.r_[e[0], (e[1:] + e[:-1]) / 2, e[-1]] for e in edges[::-1]))
        area = float(np.diff(edges[0])[0]) * float(np.diff(edges[1])[0])
        ys = ys + slope * (xs - x.low)
        return cls(xs, ys, np.pad(blurred, 1, "edge"), np.pad(shares, 1), area)

    @classmethod
    def of(cls, draws: Draws, pair: dict[str, Any], x: Marginal, y: Marginal) -> Relief:
        """From the density itself, if it is a function of just these two and cheap enough."""
        side = min(_FINEST, int(evaluation_budget(draws) ** 0.5))
        if draws.log_density is None or side < _COARSEST or set(pair) != set(draws.labels):
            return cls.smoothed(x, y)
        slope = _ridge_slope(x, y)
        across = _across(x, y, slope)
        xs, ys = np.meshgrid(np.linspace(*x.padded(), side), np.linspace(*across.padded(), side))
        area = float(xs[0, 1] - xs[0, 0]) * float(ys[1, 0] - ys[0, 0])
        grids = dict(zip(pair, (xs, ys := ys + slope * (xs - x.low)), strict=True))
        points = np.stack([grids[label].ravel() for label in draws.labels], 1)
        logs = draws.log_density.at(points).reshape(side, side)
        rows, columns = (np.flatnonzero(np.isfinite(logs).any(axis=axis)) for axis in (1, 0))
        if min(len(rows), len(columns)) < 2:
            return cls.smoothed(x, y)
        inside = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        shares = np.exp(logs[inside] - logs.max())
        shares /= shares.sum()
        return cls(xs[inside], ys[inside], shares, shares, area)

    def contours(self, ax: Axes, masses: tuple[float, ...], darkest: float) -> None:
        """Each contour encloses one of these shares of the probability, if the view holds it."""
        order = np.argsort(self.heights.ravel())[::-1]
        ordered, held = self.heights.flat[order], np.cumsum(self.shares.flat[order])
        levels = np.unique(ordered[np.searchsorted(held, [m for m in masses if m < held[-1]])])
        if not levels.size:
            return
        levels = np.r_[levels * (1 - 1e-9), 2 * ordered[0]]
        colors = BLUES(np.linspace(0.12, darkest, len(levels) - 1))
        ax.contourf(self.x, self.y, self.heights, levels, colors=colors)
        if (lines := levels[:-1][levels[:-1] > ordered[-1]]).size:
            ax.contour(self.x, self.y, self.heights, lines, colors=BLUE, linewidths=0.5)


@np.errstate(all="ignore")
def _counts(y: Floats, x: Floats, edges: tuple[Floats, Floats]) -> Floats:
    """As ``np.histogram2d``, which doesn't use that the edges are evenly spaced."""
    counts = np.zeros([len(each) - 1 for each in edges])
    for start in range(0, len(x), _BLOCK):
        cells: Any = 0
        inside: Any = True
        for values, (low, *rest) in zip((y, x), edges, strict=True):
            block = values[start : start + _BLOCK]
            inside &= (block >= low) & (block <= rest[-1])
            place = ((block - low) / (rest[-1] - low) * len(rest)).astype(int)
            cells = cells * len(rest) + np.minimum(place, len(rest) - 1)
        counts += np.bincount(cells[inside], None, counts.size).reshape(counts.shape)
    return counts


def evaluation_budget(draws: Draws) -> float:
    """Of the run's log density, for a picture."""
    seconds = draws.seconds["warmup"] + draws.seconds["sampling"]
    return _SECONDS * draws.evaluations / max(seconds, 1e-9) + (2 * _COARSEST) ** 2 * draws.compiled


@np.errstate(all="ignore")
def _ridge_slope(x: Marginal, y: Marginal) -> float:
    """Of the line along which the draws lie, if they do; and otherwise 0."""
    if x.integer or y.integer or x.heavy or y.heavy or x.values.size < 3:
        return 0.0
    some = spaced(x.values.size, 100_000)
    (xx, xy), (_, yy) = np.cov(x.values.flat[some], y.values.flat[some])
    return float(xy / xx) if _RIDGE**2 < xy / xx * xy / yy < 1 - 1e-12 else 0.0


def _across(x: Marginal, y: Marginal, slope: float) -> Marginal:
    """y, measured from a line of this slope."""
    return Marginal.of("", y.values - slope * (x.values - x.low), rescale=False) if slope else y
