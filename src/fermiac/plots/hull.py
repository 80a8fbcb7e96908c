"""The pictures of `AdaptiveRejection`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fermiac.model.arguments import Seed, whole_number
from fermiac.plots import canvas
from fermiac.plots.canvas import GREEN, INK, RED
from fermiac.plots.marginal import Marginal, sampled
from fermiac.results.quantiles import Floats
from fermiac.variates.adaptive import AdaptiveRejection
from fermiac.variates.hull import Hull

_DEPTH = 6.0  # of the view, below the greatest log density


def hull(sampler: AdaptiveRejection, *, points: int = 7, ax: Any = None) -> Axes:
    """The log density between hull and squeeze, through few enough `points` to tell them apart."""
    coarse = _coarse(sampler, points)
    x, lines = _lines(sampler, coarse)
    each = canvas.panel(ax)
    _draw(each, x, lines)
    each.plot(coarse.x, coarse.log_pdf + coarse.top, "o", color=INK, mfc="white", ms=4.5)
    top, bottom = lines[1].max(), max(lines[1].max() - _DEPTH, lines[1].min() - 1)
    each.set(xlim=x[[0, -1]], ylim=(bottom, min(lines[0].max(), top + 3) + 0.3))
    canvas.name_axes(each, "x", "log density")
    canvas.captioned_legend(each, f"through {len(coarse.x)} of its {len(sampler.points)} points")
    return each


def hist(
    sampler: AdaptiveRejection, *, points: int = 7, n: int = 10_000, seed: Seed = 0, ax: Any = None
) -> Axes:
    """The same as densities, over a histogram of `n` draws."""
    x, lines = _lines(sampler, _coarse(sampler, points))
    marginal, each = Marginal.of("x", sampled(sampler, n, seed), rescale=False), canvas.panel(ax)
    top = marginal.histogram(each, label=f"{marginal.values.size:,} draws")
    heights = np.exp(np.minimum(lines - lines[1].max(), 1))
    heights /= np.trapezoid(heights[1], x)
    _draw(each, x, heights)
    each.set_ylim(0, 1.06 * max(top, min(heights.max(), 2 * top)))
    canvas.name_axes(each, "x", "density")
    canvas.legend(each)
    return each


@np.errstate(all="ignore")
def _coarse(sampler: AdaptiveRejection, points: int) -> Hull:
    """Points spread like normal scores, with the highest among them."""
    own, points = sampler._hull, whole_number("points", points, least=3)
    peak, indices = own.log_pdf.argmax(), np.arange(len(own.x))
    if points >= len(indices):
        return own
    scores = np.sign(indices - peak) * np.sqrt(2 * (own.log_pdf[peak] - own.log_pdf))
    wanted = np.linspace(max(scores[0], -3), min(scores[-1], 3), points)
    kept = np.unique(abs(scores - wanted[:, None]).argmin(axis=1))
    return own.coarsened(kept if len(kept) >= 3 else canvas.spaced(len(indices), points))


@np.errstate(all="ignore")
def _lines(sampler: AdaptiveRejection, coarse: Hull) -> tuple[Floats, Floats]:
    """A grid that has the hull's corners, and on it the hull, the log density and the squeeze."""
    corners = np.union1d(sampler._hull.left, sampler._hull.right)
    x = np.interp(np.arange(0, len(corners) - 1, 0.01), np.arange(len(corners)), corners)
    above = sampler.hull(x)
    low, high = x[above > above.max() - _DEPTH - 1][[0, -1]]
    x = np.union1d(np.linspace(low, high, 600), np.clip(coarse.left, low, high))
    upper, lower = (coarse.line(heights, x) for heights in (coarse.upper, coarse.lower))
    return x, np.array([upper, sampler._formula.logs(x), lower])


def _draw(ax: Axes, x: Floats, lines: Floats) -> None:
    upper, middle, lower = np.where(np.isfinite(lines), lines, np.nan)
    ax.plot(x, upper, color=RED, linewidth=1.1, label="hull")
    ax.plot(x, middle, color=INK, linewidth=1.4, label="density")
    ax.plot(x, lower, color=GREEN, linewidth=1.1, linestyle=(0, (4, 2)), label="squeeze")


KINDS = {"hull": hull, "hist": hist}
