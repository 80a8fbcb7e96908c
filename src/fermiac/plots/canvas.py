"""Figures, colours and text, shared by every picture. Nothing here touches `rcParams`."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from fermiac.errors import InputError
from fermiac.results.display import printable

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = (
    "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
)  # fmt: skip
INK, GREY, PALE = "#222222", "#777777", "#A9CDE6"
COLOURS = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, INK, GREY)
BLUES = LinearSegmentedColormap.from_list("fermiac", ["#FFFFFF", PALE, BLUE, "#03304F"])

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""For anything that holds a user's label."""
MOST_BARS = 60
PANEL = (5.6, 3.7)
SQUARE = (4.8, 4.6)


class Sheet(Figure):
    def _repr_html_(self) -> None:
        # A notebook shows a cell's value and then every open figure, which would be this twice.
        if "inline" in plt.get_backend():
            plt.close(self)


def sheet(width: float, height: float) -> Figure:
    layout = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.06)
    return plt.figure(figsize=(width, height), layout=layout, FigureClass=Sheet)


def grid(rows: int, columns: int, size: tuple[float, float], **options: Any) -> Any:
    """A 2-D array of new axes, each about `size` inches."""
    figure = sheet(columns * size[0], rows * size[1] + 0.4 * (rows > 1))
    axes = figure.subplots(rows, columns, squeeze=False, **options)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def panels(ax: Any, count: int, size: tuple[float, float], columns: int = 3) -> list[Axes]:
    """The user's axes, which must be `count` in number, or new ones."""
    if ax is None:
        rows = math.ceil(count / columns)
        axes = list(grid(rows, math.ceil(count / rows), size).flat)
        for spare in axes[count:]:
            spare.remove()
        return axes[:count]
    axes = list(np.ravel(ax))
    if not all(isinstance(each, Axes) for each in axes):
        raise InputError(f"ax must be Matplotlib axes, not {type(ax).__name__}")
    if len(axes) != count:
        raise InputError(
            f"this picture has {count} panel{'s' * (count > 1)}, but ax has {len(axes)}: "
            "give as many, ask for less, or leave ax out"
        )
    return axes


def panel(ax: Axes | None, size: tuple[float, float] = PANEL) -> Axes:
    return panels(ax, 1, size)[0]


def whole(axes: Sequence[Axes]) -> Any:
    """What a plot returns."""
    return axes[0] if len(axes) == 1 else axes[0].figure


def short(label: object, most: int = 28) -> str:
    """One printable line. The end is kept, since that is where an index is."""
    text = printable(label)
    tail = most // 3
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[-tail:]}"


def name_axes(ax: Axes, x: str = "", y: str = "") -> None:
    ax.set_xlabel(x, **AS_TEXT)
    ax.set_ylabel(y, **AS_TEXT)


def caption(ax: Axes, text: str) -> None:
    """The picture's own figures, in the title's place."""
    ax.set_title(text, fontsize="medium", **AS_TEXT)


def footnote(ax: Axes, text: str) -> None:
    """What a whole figure leaves out."""
    if text and isinstance(ax.figure, Sheet):
        ax.figure.supxlabel(text, fontsize="small", color=GREY, wrap=True, **AS_TEXT)


def legend(ax: Axes, handles: Sequence[Any] | None = None, **options: Any) -> None:
    """By default in a row above the axes, where it can hide nothing."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    options = options or {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4}
    labels = [str(handle.get_label()) for handle in handles]
    options |= {"frameon": False, "fontsize": "small", "handlelength": 1.5, "columnspacing": 1.2}
    for text in ax.legend(handles, labels, borderaxespad=0.1, **options).get_texts():
        text.set(**AS_TEXT)


def captioned_legend(ax: Axes, text: str) -> None:
    legend(ax)
    ax.set_title(text, fontsize="medium", pad=21, **AS_TEXT)


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def name_ticks(axis: Any, labels: Sequence[Any], most: int = 30) -> None:
    """Labels at 0, 1, ..., or at round places among them if they are many."""
    places = np.arange(len(labels))
    if len(labels) > most:
        ticks = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]).tick_values(0, len(labels) - 1)
        places = np.array([tick for tick in ticks if 0 <= tick < len(labels)], int)
    texts = [short(labels[place], 20) for place in places.tolist()]
    crowded = axis.axis_name == "x" and len(texts) * (max(map(len, texts)) + 1) > 48
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    size = "medium" if len(texts) <= 15 else "x-small"
    axis.set_ticks(places, texts, fontsize=size, **slant, **AS_TEXT)


def spaced(count: int, most: int) -> Any:
    """At most `most` indices, evenly spread, with the first and last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def outline(values: Any, most: int = 1000) -> Any:
    """The indices that give a long line its look: the least and greatest of each stretch."""
    if len(values) <= most:
        return np.arange(len(values))
    width = math.ceil(2 * len(values) / most)
    rows = np.pad(values, (0, -len(values) % width), "edge").reshape(-1, width)
    starts = width * np.arange(len(rows))
    ends = [0, len(values) - 1]
    return np.unique(np.r_[starts + rows.argmin(axis=1), starts + rows.argmax(axis=1), ends])


def dots(ax: Axes, *coordinates: Any, color: str = INK, **style: Any) -> Any:
    """A cloud whose dots shrink and fade as they grow in number."""
    count = max(len(coordinates[0]), 1)
    size, alpha = np.clip(14 / count**0.25, 1.2, 4.5), np.clip(5 / count**0.27, 0.25, 0.9)
    style = {"markersize": size, "alpha": alpha, "rasterized": count > 500} | style
    return ax.plot(*coordinates, "o", color=color, markeredgewidth=0, **style)[0]


def swatch(ax: Axes, color: str, label: str) -> None:
    """A legend entry for dots that are too small to show there."""
    ax.plot([], [], "o", color=color, markersize=5, markeredgewidth=0, label=label)


def masses(ax: Axes, chances: Any, labels: Any) -> None:
    """The probabilities of things in a list, as bars or, if they are many, as an outline."""
    # Long stretches at the ends that are too low to see are left out.
    first, last = np.flatnonzero(chances >= 1e-4 * chances.max())[[0, -1]]
    if len(chances) > MOST_BARS and last - first < len(chances) / 2:
        kept = slice(max(first - 2, 0), last + 3)
        caption(ax, f"{len(chances[kept]):,} of {len(chances):,}; the rest are too low to see")
        chances, labels = chances[kept], labels[kept]
    if len(chances) <= MOST_BARS:
        ax.bar(np.arange(len(chances)), chances, 0.8, color=PALE, ec=BLUE, label="probability")
    else:
        at = outline(chances, 2000)
        ax.fill_between(
            at,
            chances[at],
            step="mid",
            fc=PALE,
            ec=BLUE,
            lw=0.8 if len(at) == len(chances) else 0.2,
            label="probability",
        )
    ax.set_ylim(bottom=0)
    name_ticks(ax.xaxis, labels)
