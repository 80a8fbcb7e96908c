"""One quantity's draws: the scale and range in which they can be seen, and their histogram."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fermiac.model.arguments import Seed, whole_number
from fermiac.plots.canvas import AS_TEXT, BLUE, GREY, INK, PALE, short, whole_ticks
from fermiac.results.quantiles import Floats

_LEVELS = np.array([0.5, 0.05, 0.01, 0.001, 0.0002])
_DECADES = 4  # between the 5% and 95% points, beyond which only a logarithm shows the shape
_MOST_BARS = 120


@dataclass(frozen=True)
class Marginal:
    """`values` are as drawn: logarithms, or measured from an `origin`. The view is low to high."""

    label: str
    values: Floats
    low: float
    high: float
    integer: bool
    logarithmic: bool
    heavy: bool
    weights: Floats | None = None
    origin: float = 0.0
    narrowest: float = np.inf
    """The width of the narrowest half of the draws."""

    @classmethod
    def of(cls, label: str, draws: Any, rescale: bool = True) -> "Marginal":
        values, label = np.asarray(draws, float), short(label, 22)
        finite = np.sort(values, axis=None)
        finite = finite[finite.searchsorted(-np.inf, "right") : finite.searchsorted(np.inf)]
        if not finite.size:
            return cls(label, values, -1.0, 1.0, False, False, False)
        least, most = finite[[0, -1]]
        below, above = quantiles(finite, _LEVELS), quantiles(finite, 1 - _LEVELS)
        if rescale and least >= 0 < below[1] < above[1] / 10**_DECADES:
            with np.errstate(divide="ignore"):
                inner = cls.of("", np.log10(values), rescale=False)
            return replace(
                inner, label=f"log₁₀ {label}", integer=False, logarithmic=True, heavy=False
            )
        integer = max(-least, most) < 2**50 and all(
            (x == np.rint(x)).all() for x in (below, finite)
        )
        (low, heavy_below), (high, heavy_above) = _end(below), _end(above)
        if rescale and not integer and 0 < (high - low) * 10**_DECADES < abs(low):
            origin = round(low / 2 + high / 2, -int(np.floor(np.log10(high - low))) - 1)
            inner = cls.of("", values - origin, rescale=False)
            sign = "−" if origin > 0 else "+"
            shifted = f"{label}\n{sign} {abs(origin):.15g}"
            return replace(inner, label=shifted, origin=origin)
        margin = max(0.05 * (high - low), 10 * integer)
        low, high = least if low - least <= margin else low, most if most - high <= margin else high
        if integer:
            low, high = np.floor(low) - 0.5, np.ceil(high) + 0.5
        elif high - low <= 1e-13 * abs(high):
            low, high = low - (abs(low) or 1) / 20, high + (abs(high) or 1) / 20
        points = quantiles(finite, np.linspace(0, 1, 41))
        with np.errstate(over="ignore"):
            narrowest = (points[20:] - points[:-20]).min()
        heavy = heavy_below or heavy_above
        return cls(label, values, low, high, integer, False, heavy, narrowest=narrowest)

    @cached_property
    def constant(self) -> bool:
        return bool(self.values.min() == self.values.max())

    @property
    def measure(self) -> str:
        """What a histogram's heights are."""
        return "probability" if self.integer or self.constant else "density"

    @property
    def fontsize(self) -> str:
        """For the label beside a small panel."""
        return "medium" if len(self.label) <= 15 else "small"

    def edges(self, bins: int) -> Floats:
        """An integer gets a bar of its own, or shares one equally with its neighbours."""
        if not self.integer:
            return np.linspace(self.low, self.high, bins + 1)
        span = self.high - self.low
        width = 1 if span <= _MOST_BARS else np.ceil(span / bins)
        return np.asarray(self.low + width * np.arange(np.ceil(span / width) + 1))

    def padded(self, share: float = 0.04) -> tuple[float, float]:
        margin = share * (self.high - self.low)
        return self.low - margin, self.high + margin

    def natural(self, drawn: Floats) -> Floats:
        return 10**drawn if self.logarithmic else drawn + self.origin

    def histogram(self, ax: Axes, label: str = "draws") -> float:
        """Scaled as a density of all the draws, in view or not. Returns the greatest height."""
        values = self.values.ravel()
        if self.constant:
            ax.vlines(values[0], 0, 1, color=BLUE, linewidth=3, label=label)
            ax.set(xlim=self.padded(), xticks=values[:1], ylim=(0, 1.06))
            return 1.0
        weights = self.weights
        total = values.size if weights is None else float(weights.sum())
        edges = self.edges(
            self._bins(total if weights is None else total**2 / float(weights @ weights))
        )
        # Given edges, NumPy sorts unweighted values, which is the quicker way.
        bins = edges if weights is None else len(edges) - 1
        shares = np.histogram(values, bins, (edges[0], edges[-1]), weights=weights)[0] / total
        heights = shares / np.diff(edges)
        if self.integer and len(heights) <= 40:
            ax.bar((edges[:-1] + edges[1:]) / 2, heights, 0.8, color=PALE, ec=BLUE, label=label)
        else:
            ax.stairs(heights, edges, fill=True, fc=PALE, ec=BLUE, linewidth=0.8, label=label)
        if self.integer:
            whole_ticks(ax.xaxis)
        ax.set_xlim(*self.padded(0.03))
        outside = 1 - shares.sum()
        if outside > 0.002:
            _aside(ax, f"{outside:.1%} out\nof view")
        return float(heights.max())

    def _bins(self, effective: float) -> int:
        """More where the narrowest half of the draws is narrow, as with modes far apart."""
        bins = np.clip(2 * effective ** (1 / 3), 10, 80)
        if self.weights is None:
            with np.errstate(all="ignore"):
                bins *= np.clip(
                    np.nan_to_num(0.12 * (self.high - self.low) / np.float64(self.narrowest)), 1, 3
                )
        return int(min(bins, 150))

    def curve(
        self,
        ax: Axes,
        log_density: Callable[[Floats], Floats],
        normalised: bool,
        top: float,
        label: str = "density",
    ) -> None:
        """Draw a density over a histogram of height `top`, which a pole doesn't flatten."""
        grid = np.linspace(*self.padded(0.03), 1000)
        seen = np.average(
            (self.values >= grid[0]) & (self.values <= grid[-1]), weights=self.weights
        )
        with np.errstate(all="ignore"):
            logs = log_density(self.natural(grid)[:, None]).ravel()
            if self.logarithmic:
                logs = logs + np.log(self.natural(grid) * np.log(10))
            heights = np.exp(logs if normalised else logs - logs.max())
            if not normalised:
                heights *= seen / np.trapezoid(heights, grid)
        ax.plot(grid, heights, color=INK, linewidth=1.4, label=label)
        ax.set_ylim(0, 1.06 * np.clip(np.nan_to_num(heights).max(), top, 1.5 * top))


def quantiles(ordered: Floats, levels: ArrayLike) -> Floats:
    """The nearest of sorted values. A sort takes a fraction of the time of ``np.quantile``."""
    return ordered.take(np.rint(np.multiply(levels, len(ordered) - 1)).astype(int))


def sampled(sampler: Any, n: int, seed: Seed) -> Any:
    """Draws for a picture."""
    return sampler.sample(whole_number("n", n), seed)


def _end(points: Floats) -> tuple[float, bool]:
    """Where the view ends on one side, and whether that cuts a heavy tail short."""
    median, outer, far, farther, last = points
    if outer != median and abs(farther - median) > 2.5 * abs(far - median):
        return float(2 * outer - median), True
    return float(last), False


def _aside(ax: Axes, text: str) -> None:
    place: dict[str, Any] = {"transform": ax.transAxes, "ha": "right", "va": "top"}
    ax.text(0.99, 0.98, text, fontsize="x-small", color=GREY, **place, **AS_TEXT)
