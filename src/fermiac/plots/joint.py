"""Two quantities together: a corner plot, a density's contours or surface, a chain's path."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from fermiac.errors import InputError
from fermiac.model.arguments import whole_number
from fermiac.plots import canvas
from fermiac.plots.canvas import BLUE, BLUES, INK, RED
from fermiac.plots.marginal import Marginal, quantiles
from fermiac.plots.relief import Relief
from fermiac.plots.selection import Names, components, select
from fermiac.results.draws import Draws
from fermiac.results.quantiles import Floats

_MOST_DOTS = 100_000
_MOST_NUMBERED = 200
_MASSES = (0.95, 0.8, 0.6, 0.4, 0.2)
_CORNER_MASSES = (0.95, 0.8, 0.5)


def corner(draws: Draws, *, names: Names = None, ax: Any = None) -> Any:
    """Histograms, and for each pair the regions that hold 50%, 80% and 95% of the draws."""
    chosen = select(draws, names, 5, 12)
    marginals, diverged = chosen.marginals(), np.flatnonzero(draws.stats.get("diverging", []))
    size = len(marginals)
    if ax is None:
        axes = canvas.grid(size, size, (1.35 + 1.6 / size, 1.25 + 1.6 / size))
    else:
        axes = np.reshape(np.array(canvas.panels(ax, size**2, canvas.PANEL)), (size, size))
    for (row, column), each in np.ndenumerate(axes):
        x, y = marginals[column], marginals[row]
        if column > row:
            each.set_visible(False)
            continue
        if column == row:
            x.histogram(each)
            each.set_yticks([])
            each.spines["left"].set_visible(False)
        else:
            _cloud(each, x, y)
            if diverged.size:
                at = diverged[canvas.spaced(len(diverged), 1000)]
                canvas.dots(each, x.values.flat[at], y.values.flat[at], color=RED, markersize=2.5)
            each.yaxis.set_major_locator(_few_ticks(y))
        each.set_xlim(*x.padded())
        each.xaxis.set_major_locator(_few_ticks(x))
        bottom, left = row == size - 1, column == 0 < row
        each.tick_params(labelbottom=bottom, labelleft=left, labelsize="small")
        each.tick_params(axis="x", labelrotation=45)
        each.xaxis.offsetText.set(visible=bottom, fontsize="small")
        each.yaxis.offsetText.set(visible=left, fontsize="small")
        each.set_xlabel(x.label * bottom, fontsize=x.fontsize, **canvas.AS_TEXT)
        each.set_ylabel(y.label * left, fontsize=y.fontsize, **canvas.AS_TEXT)
    axes[0, 0].figure.align_labels(axes.ravel())
    marks = " Red dots are divergences." * bool(diverged.size and size > 1)
    canvas.footnote(axes[0, 0], (chosen.note + marks).strip())
    return canvas.whole(list(axes.flat))


def _few_ticks(marginal: Marginal) -> MaxNLocator:
    return MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=marginal.integer, min_n_ticks=1)


def _cloud(ax: Axes, x: Marginal, y: Marginal) -> None:
    """Contours over some of the points; or cells, where a quantity takes only a few values."""
    relief = Relief.smoothed(x, y)
    has_few = any(each.integer and each.high - each.low <= 30 for each in (x, y))
    if has_few and not (x.constant or y.constant):
        extent = (relief.x.min(), relief.x.max(), relief.y.min(), relief.y.max())
        cells = relief.heights[1:-1, 1:-1]
        ax.imshow(
            cells,
            BLUES,
            aspect="auto",
            interpolation="nearest",
            origin="lower",
            extent=extent,
            vmin=0,
        )
    else:
        some = canvas.spaced(x.values.size, 2000)
        canvas.dots(
            ax, x.values.flat[some], y.values.flat[some], color=BLUE, zorder=0.5, markersize=1.5
        )
        if x.values.size >= 200 and not (x.constant or y.constant):
            relief.contours(ax, _CORNER_MASSES, 0.62)
    ax.set(xlim=x.padded(), ylim=y.padded())


def contour(draws: Draws, *, names: Names = None, points: int = 1000, ax: Any = None) -> Axes:
    """The density's contours, with the first `points` draws, chain after chain."""
    each, _, x, y = _backdrop(draws, names, ax)
    first = min(whole_number("points", points, least=0), x.values.size)
    some = canvas.spaced(first, _MOST_DOTS)
    canvas.dots(each, x.values.flat[some], y.values.flat[some])
    canvas.caption(each, f"{len(some):,} draw{'s' * (first != 1)}" if first else "")
    return each


def path(
    draws: Draws, *, names: Names = None, steps: int = 20, chain: int = 0, ax: Any = None
) -> Axes:
    """A chain's first steps, numbered; a recorded path has one for every single update."""
    steps = whole_number("steps", steps, most=_MOST_NUMBERED)
    chain = whole_number("chain", chain, least=0, most=draws.chains - 1)
    each, labels, x, y = _backdrop(draws, names, ax)
    columns = components(draws if draws.path is None else draws.path)
    points = np.stack([columns[label][chain, : steps + 1] for label in labels], 1).astype(float)
    # A rejected proposal leaves the chain where it was: that point takes a range of numbers.
    firsts = np.flatnonzero(np.r_[True, (points[1:] != points[:-1]).any(axis=1)])
    lasts, points = np.r_[firsts[1:], len(points)] - 1, points[firsts]
    for start, end in pairwise(points):
        style: dict[str, Any] = {"mutation_scale": 8, "shrinkA": 0, "shrinkB": 2, "zorder": 3}
        each.add_patch(FancyArrowPatch(start, end, arrowstyle="-|>", color=RED, lw=0.9, **style))
    each.plot(*points.T, "o", color=RED, markersize=3.5, zorder=4)
    each.plot(*points[0], "o", color=RED, markerfacecolor="white", markersize=6.5, zorder=4)
    bulk = np.array([quantiles(np.sort(m.values, axis=None), [0.02, 0.98]) for m in (x, y)]).T
    low, high = np.minimum(bulk[0], points.min(axis=0)), np.maximum(bulk[1], points.max(axis=0))
    margin = np.where(high > low, 0.1 * (high - low), 0.5)
    low, high = low - margin, high + margin
    each.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    texts = [f"{a}–{b}" if b > a else f"{a}" for a, b in zip(firsts, lasts, strict=True)]
    _number(each, points, texts)
    canvas.caption(each, f"{draws.method}: {lasts[-1]} steps".lstrip(": "))
    return each


def _number(ax: Axes, points: Floats, texts: list[str]) -> None:
    """Put each text on the side of its point that is farthest from all else."""
    at = ax.transData.transform(points) * 72 / ax.figure.dpi
    turns = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    shares = np.linspace(0, 1, 12)[:, None, None]
    lines = (at[:-1] * shares + at[1:] * (1 - shares)).reshape(-1, 2)
    taken = at
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 7.5, "color": INK}
    style["path_effects"] = [withStroke(linewidth=2, foreground="white")]
    for point, here, text in zip(points, at, texts, strict=True):
        reach = np.array([5.5 + 2.3 * len(text), 8])
        offsets = reach * np.c_[np.cos(turns), np.sin(turns)]
        room = sum(
            share * np.hypot(*((here + offsets[:, None] - others) / reach).T).min(0, initial=2)
            for share, others in [(1, taken[(taken != here).any(axis=1)]), (0.3, lines)]
        )
        offset = offsets[np.argmax(room)]
        taken = np.vstack([taken, here + offset + [[-2 * len(text), 0], [2 * len(text), 0]]])
        ax.annotate(text, point, offset, textcoords="offset points", zorder=5, **style)


def surface(draws: Draws, *, names: Names = None, ax: Any = None) -> Axes:
    pair, x, y = _pair(draws, names)
    if ax is None:
        ax = canvas.sheet(5.4, 4.4).add_subplot(projection="3d")
    elif getattr(ax, "name", "") != "3d":
        raise InputError("a surface needs 3-D axes: make ax with projection='3d'")
    relief = Relief.of(draws, pair, x, y)
    heights = relief.heights / np.clip(relief.area, 1e-200, 1e200)
    mesh = {"rcount": 54, "ccount": 54, "linewidth": 0.25, "edgecolor": (BLUE, 0.6), "vmin": 0}
    ax.plot_surface(relief.x, relief.y, heights, cmap=BLUES, rasterized=True, clip_on=False, **mesh)
    ax.grid(False)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color((1, 1, 1, 0))
        axis.set_major_locator(MaxNLocator(4))
    canvas.name_axes(ax, x.label, y.label)
    canvas.caption(ax, "density")
    ax.view_init(elev=35, azim=-62)
    ax.set_box_aspect((1, 1, 0.6), zoom=0.92)
    result: Axes = ax
    return result


def _pair(draws: Draws, names: Names) -> tuple[dict[str, Any], Marginal, Marginal]:
    chosen = select(draws, names, 2, 3)
    if len(chosen.columns) != 2:
        raise InputError(
            "this picture needs exactly two components, as in names=['mu', 'z[0]']; "
            "kind='hist' shows one, and kind='corner' more"
        )
    if not all(np.isfinite(values).all() for values in chosen.columns.values()):
        raise InputError("some of these draws are not finite; use kind='trace' or 'corner'")
    x, y = chosen.marginals(rescale=False)
    return chosen.columns, x, y


def _backdrop(draws: Draws, names: Names, ax: Any) -> tuple[Axes, list[str], Marginal, Marginal]:
    pair, x, y = _pair(draws, names)
    each = canvas.panel(ax, canvas.SQUARE)
    Relief.of(draws, pair, x, y).contours(each, _MASSES, 0.5)
    each.set(xlim=x.padded(), ylim=y.padded())
    canvas.name_axes(each, x.label, y.label)
    return each, list(pair), x, y
