"""Pictures that show whether chains have mixed."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fermiac.model.arguments import whole_number
from fermiac.plots import canvas
from fermiac.plots.canvas import BLUE, GREY, INK, PALE, RED
from fermiac.plots.marginal import Marginal
from fermiac.plots.selection import Names, Selection, select
from fermiac.results.autocorrelation import products_by_transform
from fermiac.results.draws import Draws
from fermiac.results.quantiles import Floats

_MOST_CHAINS = 16
_USUAL = 6  # components
_RANK_BINS = 20
_SMALL = (3.1, 2.4)


def trace(draws: Draws, *, names: Names = None, ax: Any = None) -> Any:
    """Each chain's draws in order, beside their histogram unless the axes are the user's."""
    chosen = _select(draws, names)
    marginals = chosen.marginals()
    if ax is None:
        size = (4.4, 1.35 if len(marginals) > 1 else 2.4)
        sides, axes = canvas.grid(len(marginals), 2, size, width_ratios=[1, 2.6]).T
        for side, marginal in zip(sides, marginals, strict=True):
            marginal.histogram(side)
            side.set_yticks([])
            side.spines["left"].set_visible(False)
            side.locator_params(axis="x", nbins=4)
            side.set_xlabel(
                marginal.label, fontsize=marginal.fontsize, labelpad=1, **canvas.AS_TEXT
            )
    else:
        axes = canvas.panels(ax, len(marginals), canvas.PANEL)
    diverged = np.unique(np.nonzero(draws.stats.get("diverging", [[]]))[1])
    for each, marginal in zip(axes, marginals, strict=True):
        _trace(each, marginal, diverged)
        each.set_ylabel(marginal.label, fontsize=marginal.fontsize, **canvas.AS_TEXT)
    axes[-1].set_xlabel("draw", labelpad=1)
    axes[0].figure.align_ylabels(axes)
    marks = "Red ticks mark divergences." * bool(diverged.size)
    canvas.footnote(axes[0], " ".join(filter(None, [chosen.note, _chain_note(draws), marks])))
    return canvas.whole(axes) if ax is not None else axes[0].figure


def _select(draws: Draws, names: Names) -> Selection:
    """If a run has problems and too many components to show, those that mixed worst."""
    chosen = select(draws, names, _USUAL, 24)
    if names is not None or not (chosen.note and draws.problems):
        return chosen
    found = draws.diagnostics
    ess = np.where(found.constant, np.inf, np.nan_to_num(np.fmin(found.ess_bulk, found.ess_tail)))
    worst = [draws.labels[i] for i in np.sort(np.argsort(ess)[:_USUAL])]
    note = f"The {_USUAL} of {len(ess):,} components that mixed worst; names= chooses others."
    return Selection(select(draws, worst, _USUAL, _USUAL).columns, note)


def _trace(ax: Axes, marginal: Marginal, diverged: Any) -> None:
    chains = marginal.values[_telling_chains(marginal.values)]
    count, length = chains.shape
    most = 4000 // max(count, 2)
    lines = [np.c_[kept, x[kept]] for x in chains for kept in [canvas.outline(x, most)]]
    many = count > 6
    colors = colormaps["viridis"](np.linspace(0.9, 0, count)) if many else canvas.COLOURS[:count]
    width, alpha = 0.5 if length > 200 else 0.9, 0.55 if many else 0.8
    ax.add_collection(LineCollection(lines, colors=colors, lw=width, alpha=alpha, rasterized=True))
    if marginal.heavy and marginal.low <= 0 <= marginal.high:
        linear = 10 ** np.ceil(np.log10((marginal.high - marginal.low) / 10))
        ax.set_yscale("symlog", linthresh=linear)
        far = max(linear, 10 ** np.floor(np.log10(abs(chains[np.isfinite(chains)]).max())))
        ax.set_yticks([-far, 0, far] if chains.min() < 0 else [0, far])
    elif marginal.integer:
        canvas.whole_ticks(ax.yaxis)
    ax.autoscale_view()
    ax.set_xlim(0, max(length - 1, 1))
    canvas.whole_ticks(ax.xaxis)
    if diverged.size:
        at = diverged[canvas.spaced(len(diverged), 1000)]
        ax.vlines(at, 0, 0.07, color=RED, linewidth=0.9, transform=ax.get_xaxis_transform())


def _telling_chains(values: Floats) -> Any:
    """All, or some from the lowest to the highest, so that a stray chain is never hidden."""
    if len(values) <= _MOST_CHAINS:
        return np.arange(len(values))
    order = np.argsort(np.nan_to_num(values, posinf=0, neginf=0).mean(axis=1))
    return np.sort(order[canvas.spaced(len(order), _MOST_CHAINS)])


def _chain_note(draws: Draws) -> str:
    some = f"{_MOST_CHAINS} of {draws.chains:,} chains, the lowest and highest among them."
    return some * (draws.chains > _MOST_CHAINS)


def rank(draws: Draws, *, names: Names = None, ax: Any = None) -> Any:
    """Each chain's histogram of ranks among all draws, which is level if the chains agree."""
    chosen = _select(draws, names)
    height = 1.5 + 0.12 * min(draws.chains, _MOST_CHAINS)
    axes = canvas.panels(ax, len(chosen.columns), (_SMALL[0], height))
    bins = int(np.clip(draws.draws // 25, 2, _RANK_BINS))
    for each, (label, values) in zip(axes, chosen.columns.items(), strict=True):
        counts = _rank_counts(values, bins)
        shown = _telling_chains(values)
        level = draws.draws / bins
        scale = 0.92 / max(counts[shown].max(), 1.4 * level)
        for row, heights in enumerate(counts[shown] * scale):
            edges = np.linspace(0, 1, bins + 1)
            each.stairs(row + heights, edges, baseline=row, fill=True, fc=PALE, ec=BLUE, lw=0.5)
        rows = np.arange(len(shown))
        each.hlines(rows + level * scale, 0, 1, color=INK, linewidth=0.5, linestyle=(0, (4, 3)))
        each.set_yticks(rows + 0.4, map(str, shown), fontsize="x-small")
        each.tick_params(axis="y", length=0)
        each.set(xlim=(0, 1), ylim=(0, len(shown)), xlabel="rank / draws", ylabel="chain")
        canvas.caption(each, canvas.short(label))
    canvas.footnote(axes[0], f"{chosen.note} {_chain_note(draws)}".strip())
    return canvas.whole(axes)


def _rank_counts(values: Floats, bins: int) -> Floats:
    """A row per chain. Ties, as among integers, are shared among the bins that they span."""
    chains, ranks = np.sort(values), np.linspace(0, values.size, bins + 1)
    borders = np.sort(chains, axis=None).take(ranks.astype(int), mode="clip")
    under = np.array([chain.searchsorted(borders) for chain in chains])
    tied = np.array([chain.searchsorted(borders, "right") for chain in chains]) - under
    return np.asarray(np.diff(under + tied * (ranks - under.sum(axis=0)) / tied.sum(axis=0)))


def autocorrelation(
    draws: Draws, *, names: Names = None, lags: int | None = None, ax: Any = None
) -> Any:
    """Averaged over chains, about their common mean: chains that disagree never reach zero."""
    chosen = _select(draws, names)
    curves = [_autocorrelation(values) for values in chosen.columns.values()]
    if lags is None:
        faded = max(np.argmin(np.r_[curve > 0.05, False]) for curve in curves)
        lags = min(max(20, 2 * int(faded)), draws.draws // 2)
    lags = min(whole_number("lags", lags, least=0), draws.draws - 1)
    axes = canvas.panels(ax, len(curves), _SMALL if len(curves) > 1 else canvas.PANEL)
    least = min(np.nan_to_num(curve[: lags + 1]).min() for curve in curves)
    for each, label, curve in zip(axes, chosen.columns, curves, strict=True):
        at = canvas.spaced(lags + 1, 1000)
        if lags <= 50:
            each.bar(at, curve[at], 0.6, color=BLUE)
        else:
            each.fill_between(at, curve[at], facecolor=PALE, edgecolor=BLUE)
        each.axhline(0, color=GREY, linewidth=0.8)
        each.set(xlim=(-0.7, lags + 0.7), ylim=(min(least, 0) - 0.05, 1.05))
        canvas.whole_ticks(each.xaxis)
        canvas.name_axes(each, "lag", "autocorrelation")
        canvas.caption(each, canvas.short(label) + " (undefined)" * bool(np.isnan(curve[0])))
    canvas.footnote(axes[0], chosen.note)
    return canvas.whole(axes)


def _autocorrelation(values: Floats) -> Floats:
    """NaN for a constant."""
    with np.errstate(all="ignore"):
        centred = (values - values.mean()) / np.ptp(values.astype(float))
        products = products_by_transform(centred[None])[0, : values.shape[1]]
        return np.asarray(products / products[0])
