"""The pictures of `Draws`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fermiac.plots import canvas, chains, joint
from fermiac.plots.canvas import BLUE, INK, PALE
from fermiac.plots.marginal import quantiles
from fermiac.plots.relief import evaluation_budget
from fermiac.plots.selection import Names, select
from fermiac.results.draws import Draws

_MOST_LABELLED = 60


def hist(draws: Draws, *, names: Names = None, ax: Any = None) -> Any:
    """Histograms; a lone parameter's has the density on it."""
    chosen = select(draws, names, 9, 36)
    marginals = chosen.marginals()
    axes = canvas.panels(ax, len(marginals), (3.1, 2.3) if len(marginals) > 1 else canvas.PANEL)
    for each, marginal in zip(axes, marginals, strict=True):
        top = marginal.histogram(each)
        is_lone = len(draws.labels) == 1 and draws.labels[0] in chosen.columns
        if is_lone and draws.log_density and evaluation_budget(draws) >= 1000:
            marginal.curve(each, draws.log_density.at, False, top)
            canvas.legend(each)
        canvas.name_axes(each, marginal.label, marginal.measure)
    canvas.footnote(axes[0], chosen.note)
    return canvas.whole(axes)


def forest(draws: Draws, *, names: Names = None, ax: Any = None) -> Axes:
    """Medians with 50% and 90% intervals: a row each, or bands along an axis if they are many."""
    chosen = select(draws, names, 10_000, 100_000)
    labels, levels = list(chosen.columns), [0.05, 0.25, 0.5, 0.75, 0.95]
    rows = [quantiles(np.sort(x, axis=None), levels) for x in chosen.columns.values()]
    lowest, low, median, high, highest = np.array(rows, float).T
    at = np.arange(len(labels))
    if len(labels) <= _MOST_LABELLED:
        each = canvas.panel(ax, (5.6, 1.2 + 0.22 * len(labels)))
        each.hlines(at, lowest, highest, color=BLUE, linewidth=1, label="90%")
        each.hlines(at, low, high, color=BLUE, linewidth=3.5, label="50%")
        each.plot(median, at, "o", color=INK, markerfacecolor="white", ms=5, label="median")
        canvas.name_ticks(each.yaxis, labels, _MOST_LABELLED)
        each.set_ylim(len(labels) - 0.4, -0.6)
    else:
        each = canvas.panel(ax, (8, 3.7))
        band: dict[str, Any] = {"step": "mid", "linewidth": 0, "rasterized": True}
        each.fill_between(at, lowest, highest, color=PALE, label="90%", **band)
        each.fill_between(at, low, high, color=BLUE, label="50%", **band)
        each.plot(at, median, color=INK, lw=0.6, drawstyle="steps-mid", label="median")
        canvas.name_ticks(each.xaxis, labels)
        each.set_xlim(0, len(labels) - 1)
    canvas.legend(each)
    canvas.footnote(each, chosen.note)
    return each


KINDS = {
    "trace": chains.trace,
    "rank": chains.rank,
    "autocorrelation": chains.autocorrelation,
    "hist": hist,
    "forest": forest,
    "corner": joint.corner,
    "contour": joint.contour,
    "path": joint.path,
    "surface": joint.surface,
}


def default(draws: Draws, options: dict[str, Any]) -> str:
    """Traces; or, for one axes of the user's, what fits in one."""
    for option, kind in [("steps", "path"), ("points", "contour"), ("lags", "autocorrelation")]:
        if option in options:
            return kind
    if not isinstance(options.get("ax"), Axes):
        return "trace"
    count = len(select(draws, options.get("names"), 3, 3).columns)
    return ["hist", "contour", "forest"][count - 1]
