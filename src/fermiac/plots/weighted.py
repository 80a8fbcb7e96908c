"""The pictures of importance sampling."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fermiac.plots import canvas
from fermiac.plots.canvas import BLUE, GREY, INK, RED
from fermiac.plots.marginal import Marginal
from fermiac.plots.selection import Names, components, select
from fermiac.results.weighted import Weighted

_MOST_DOTS = 3000


def overview(w: Weighted, *, names: Names = None, ax: Any = None) -> Any:
    """Target and proposal above the weights, along one component."""
    if ax is None:
        ax = canvas.grid(2, 1, (5.6, 2.3), sharex=True, height_ratios=[3, 2])
    above, below = canvas.panels(ax, 2, canvas.PANEL)
    first = next(iter(select(w.values, names, 1, 1, lead=1).columns))
    densities(w, names=first, ax=above)
    weights(w, names=first, ax=below)
    above.set_xlabel("")
    canvas.caption(below, "")
    canvas.captioned_legend(above, _worth(w))
    return above.figure


def densities(w: Weighted, *, names: Names = None, ax: Any = None) -> Any:
    """The weighted draws, which follow the target, and the proposal that they came from."""
    chosen = select(w.values, names, 6, 24, lead=1)
    size = (3.7, 2.7) if len(chosen.columns) > 1 else canvas.PANEL
    axes = canvas.panels(ax, len(chosen.columns), size)
    is_lone = len(components(w.values, lead=1)) == 1
    for each, (label, values) in zip(axes, chosen.columns.items(), strict=True):
        marginal = _both(w, label, values, widely=is_lone)
        top = marginal.histogram(each, "weighted draws")
        if is_lone and not (marginal.integer or marginal.logarithmic):
            some = np.r_[canvas.spaced(len(w), 100_000), values.argmin(), values.argmax()]
            order = some[np.argsort(values[some])]
            x = np.linspace(*marginal.padded(0.03), 1000)
            logs = np.interp(x, marginal.values[order], w.log_proposal[order], -np.inf, -np.inf)
            heights = np.exp(logs)
            each.plot(x, heights, color=RED, linewidth=1.4, label="proposal")
        else:
            edges = marginal.edges(50)
            heights = np.histogram(marginal.values, edges)[0] / len(w) / np.diff(edges)
            each.stairs(heights, edges, color=RED, linewidth=1.2, label="proposal")
        top = max(top, min(heights.max(), 3 * top))
        each.set_ylim(0, 1.06 * top)
        if w.log_density is not None and is_lone:
            marginal.curve(each, w.log_density.at, False, top, "target")
        canvas.name_axes(each, marginal.label, marginal.measure)
    canvas.legend(axes[0])
    canvas.footnote(axes[0], chosen.note)
    return canvas.whole(axes)


def weights(w: Weighted, *, names: Names = None, ax: Any = None) -> Axes:
    """Each draw's weight, in units of their mean. The heaviest draws are always among the dots."""
    [(label, values)] = select(w.values, names, 1, 1, lead=1).columns.items()
    marginal = _both(w, label, values, widely=len(components(w.values, lead=1)) == 1)
    heaviest = np.argpartition(w.weights, first := max(len(w) - _MOST_DOTS // 10, 0))[first:]
    shown = np.union1d(canvas.spaced(len(w), _MOST_DOTS), heaviest)
    each, ratios = canvas.panel(ax), len(w) * w.weights[shown]
    canvas.dots(each, marginal.values[shown], ratios, color=BLUE, markersize=2.5)
    each.axhline(1, color=GREY, linewidth=0.8, linestyle="--")
    each.set(xlim=marginal.padded(0.03), ylim=(-0.03 * ratios.max(), 1.08 * ratios.max()))
    canvas.name_axes(each, marginal.label, "weight / mean weight")
    canvas.caption(each, _worth(w))
    return each


def concentration(w: Weighted, *, ax: Any = None) -> Axes:
    """The share of all the weight that the heaviest draws hold, in any number of dimensions."""
    held = np.cumsum(np.sort(w.weights)[::-1])
    counts = np.unique(np.geomspace(1, len(w), 500).round().astype(int))
    each = canvas.panel(ax)
    each.plot(counts, held[counts - 1], color=BLUE, linewidth=1.5, label="these weights")
    each.plot(counts, counts / len(w), color=INK, lw=0.9, linestyle="--", label="equal weights")
    each.set(xscale="log", ylim=(0, 1.02))
    canvas.name_axes(each, "heaviest draws", "share of the weight")
    canvas.captioned_legend(each, _worth(w))
    return each


def _both(w: Weighted, label: str, values: Any, widely: bool) -> Marginal:
    """A view of the target and, if `widely`, of the proposal too unless that would dwarf it."""
    levels = (np.arange(20_000) + 0.5) / 20_000
    resampled = values[np.searchsorted(np.cumsum(w.weights), levels).clip(max=len(w) - 1)]
    target = Marginal.of(label, resampled)
    with np.errstate(all="ignore"):
        drawn = np.log10(values) if target.logarithmic else values - target.origin
    proposal = Marginal.of("", drawn, rescale=False)
    # Where the proposal has thinned out, the target may go on beyond its last draws.
    width = target.high - target.low
    beyond, reach = 0.3 * width * (w.ess < len(w) / 20), (2 if widely else 0.25) * width
    low = min(target.low - beyond, max(proposal.low, target.low - reach))
    high = max(target.high + beyond, min(proposal.high, target.high + reach))
    integer = target.integer and proposal.integer
    if integer:
        low, high = np.floor(low + 0.5) - 0.5, np.ceil(high - 0.5) + 0.5
    return replace(target, values=drawn, low=low, high=high, integer=integer, weights=w.weights)


def _worth(w: Weighted) -> str:
    doubt = " (not to be trusted)" * bool(w.problems)
    return f"ESS {w.ess:,.0f} of {len(w):,} draws{doubt}"


KINDS = {
    "overview": overview,
    "densities": densities,
    "weights": weights,
    "concentration": concentration,
}


def default(w: Weighted, options: dict[str, Any]) -> str:
    is_one = isinstance(options.get("ax"), Axes)
    if len(select(w.values, options.get("names"), 2, 2, lead=1).columns) == 1:
        return "densities" if is_one else "overview"
    return "concentration" if is_one and "names" not in options else "densities"
