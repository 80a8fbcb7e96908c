"""The pictures of a `MarkovChain`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, PowerNorm

from fermiac.markov import MarkovChain
from fermiac.markov.common import Floats, entries
from fermiac.model.arguments import whole_number
from fermiac.plots import canvas
from fermiac.plots.canvas import BLUE, BLUES, COLOURS, GREY, INK, PALE
from fermiac.plots.state_graph import graph

_MOST_GRAPHED = 12  # by default
_MOST_WRITTEN = 10
_MOST_CELLS = 250  # along a side
_EVERY_STEP = 60  # beyond this many, times are spread on a logarithmic axis
_QUICK_POWERS = 200  # states
_WORK = 5e8  # multiplications, when the number of steps is ours to choose
_BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1.01, 0.5), "title": "state"}


def matrix(chain: MarkovChain, *, ax: Any = None) -> Axes:
    """The transition matrix. A large one is shown as the moves between blocks of states."""
    size = chain.matrix.shape[0]
    block = -(-size // _MOST_CELLS)
    side = -(-size // block)
    rows, columns, values = entries(chain.matrix)
    cells = np.bincount(rows // block * side + columns // block, values, side**2).reshape(side, -1)
    cells = cells / cells.sum(axis=1, keepdims=True)
    each = canvas.panel(ax, (5.6, 4.6))
    ends = -0.5, side * block - 0.5
    written = size <= _MOST_WRITTEN
    norm = Normalize(0, 1) if written else PowerNorm(0.5, 0)
    image = each.imshow(cells, BLUES, norm, interpolation="none", extent=(*ends, *ends[::-1]))
    if written:
        for i, j, p in zip(rows, columns, values, strict=True):
            color, fontsize = "white" if p > 0.55 else INK, min(10, 64 / size)
            each.text(j, i, f"{p:.3g}", ha="center", va="center", color=color, fontsize=fontsize)
    else:
        label = "probability" + f", between blocks of {block:,} states" * (block > 1)
        each.figure.colorbar(image, ax=each, label=label, shrink=0.85)
    for axis in (each.xaxis, each.yaxis):
        canvas.name_ticks(axis, chain.states)
    each.spines[:].set_visible(True)
    canvas.name_axes(each, "to", "from")
    return each


def stationary(chain: MarkovChain, *, ax: Any = None) -> Axes:
    """The stationary law; with several closed classes, each one's on its own states."""
    law = 1 / chain.return_time()
    each = canvas.panel(ax)
    canvas.masses(each, law, chain.states)
    canvas.name_axes(each, "state", "stationary probability")
    if len(chain.closed_classes) > 1:
        each.set_ylabel("probability within its closed class")
    return each


def convergence(
    chain: MarkovChain, *, start: Any = None, steps: int | None = None, ax: Any = None
) -> Axes:
    """Each state's probability step by step, and (dashed) its long-run share."""
    times, laws, _, limit, shown = _evolution(chain, start, steps, 0.002)
    each = canvas.panel(ax)
    marker = "o" if len(times) <= 31 else ""
    lines = []
    for state, law, color in zip(shown, laws.T, COLOURS, strict=False):
        each.axhline(limit[state], color=color, linewidth=0.8, linestyle=(0, (4, 3)))
        label = canvas.short(chain.states[state], 20)
        lines += each.plot(times, law, marker=marker, ms=3.5, lw=1.4, color=color, label=label)
    lines += each.plot([], [], color=GREY, linewidth=0.8, linestyle=(0, (4, 3)), label="long run")
    canvas.legend(each, lines, **_BESIDE)
    _time_axis(each, times, "probability")
    canvas.caption(each, f"{len(shown)} of {len(limit):,} states" * (len(shown) < len(limit)))
    return each


def distance(
    chain: MarkovChain, *, start: Any = None, steps: int | None = None, ax: Any = None
) -> Axes:
    """The total variation distance from the long-run law."""
    times, _, distances, *_ = _evolution(chain, start, steps, 1e-6)
    each = canvas.panel(ax)
    each.plot(times, distances, marker="o" if len(times) <= 31 else "", ms=3.5, color=BLUE)
    if 1e-14 < distances.min() < 0.01 * distances.max():
        each.set_yscale("log")
    else:
        each.set_ylim(0, 1.03)
    _time_axis(each, times, "total variation distance")
    return each


def generations(chain: MarkovChain, *, start: Any = None, steps: int = 10, ax: Any = None) -> Axes:
    """The law at each step as a stacked bar, and the long-run law after them."""
    steps = whole_number("steps", steps, most=_EVERY_STEP)
    times, laws, _, limit, shown = _evolution(chain, start, steps, 0)
    each = canvas.panel(ax, (6.4, 3.7))
    at, shares = np.r_[times, steps + 1.6], np.vstack([laws, limit[shown]])
    labels = [canvas.short(chain.states[state], 20) for state in shown]
    bars, bottom = [], np.zeros(len(at))
    for label, share, color in zip(labels, shares.T, COLOURS, strict=False):
        bars.append(each.bar(at, share, 0.85, bottom, color=color))
        bars[-1].set_label(label)
        if steps <= 12:
            texts = [f"{p:.2f}"[-3:] if 0.06 < p < 0.995 else "" for p in share]
            each.bar_label(bars[-1], texts, label_type="center", color="white", fontsize="x-small")
        bottom = bottom + share
    if len(shown) < len(limit):
        bars.append(each.bar(at, 1 - bottom, 0.85, bottom, color=PALE, label="others"))
    ticks = times[:: -(-steps // 12)]
    each.set_xticks([*ticks, at[-1]], [*map(str, ticks), "long\nrun"])
    each.set(ylim=(0, 1), xlim=(-0.7, at[-1] + 0.7), xlabel="step", ylabel="probability")
    canvas.legend(each, bars[::-1], **_BESIDE)
    return each


def _evolution(
    chain: MarkovChain, start: Any, steps: int | None, near: float
) -> tuple[Any, Floats, Floats, Floats, Any]:
    """Times, the chances then of the states shown, the distances, the long-run law, those states.

    Without `steps`, it goes on until the law is `near` the long-run one, or the work is too much.
    """
    size = chain.matrix.shape[0]
    law = chain.distribution(chain.states[0] if start is None else start, 0)
    if len(chain.closed_classes) == 1:
        limit = chain.stationary()
    else:
        limit = law @ chain.absorption() @ chain.stationaries()
    shown = np.sort(np.argsort(-np.maximum(law, limit), kind="stable")[: len(COLOURS)])
    if steps is not None:
        last, near = whole_number("steps", steps), -1
    elif chain.period > 1:
        last = max(12, min(3 * chain.period, _EVERY_STEP))
    else:
        last = 10**18 if size <= _QUICK_POWERS else max(10, int(_WORK / chain.matrix.size))
    if size > _QUICK_POWERS and steps is None:
        last = min(last, 20_000)

    now, rows = 0, []
    while True:
        gap = abs(law - limit).sum() / 2
        rows.append((now, law[shown], gap))
        if now == last or (gap < near and now >= 5):
            times, laws, distances = map(np.array, zip(*rows, strict=True))
            return times, laws, distances, limit, shown
        stride = 1 if now < _EVERY_STEP else min(now // 10, last - now)
        law = law @ chain.matrix if stride == 1 else chain.distribution(law, stride)
        now += stride


def _time_axis(ax: Axes, times: Any, quantity: str) -> None:
    if times[-1] > 5 * _EVERY_STEP:
        ax.set_xscale("symlog", linthresh=1, linscale=0.5)
        ax.set_xticks(10.0 ** np.arange(0, 19, 1 + int(np.log10(times[-1])) // 7))
        ax.set_xlim(0, times[-1])
    else:
        canvas.whole_ticks(ax.xaxis)
    canvas.name_axes(ax, "step", quantity)


KINDS = {
    "graph": graph,
    "matrix": matrix,
    "stationary": stationary,
    "convergence": convergence,
    "distance": distance,
    "generations": generations,
}


def default(chain: MarkovChain, options: dict[str, Any]) -> str:
    if options.keys() & {"start", "steps"}:
        return "convergence"
    return "graph" if chain.matrix.shape[0] <= _MOST_GRAPHED else "matrix"
