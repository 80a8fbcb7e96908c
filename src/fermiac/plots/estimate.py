"""The pictures of an `Estimate`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from fermiac.errors import InputError
from fermiac.model.labels import component_labels
from fermiac.plots import canvas, integrand
from fermiac.plots.canvas import BLUE, COLOURS, GREY, INK
from fermiac.results.display import rounded
from fermiac.results.estimate import Estimate
from fermiac.results.quantiles import Floats

_MOST_LINES = 6


def overview(estimate: Estimate, *, ax: Any = None) -> Any:
    """The integrand, if it is compiled and can be drawn; the estimate and its error against n."""
    parts: list[Any] = [convergence, error] if len(estimate.history) > 1 else [interval]
    if estimate.integrand and estimate.compiled and not np.ndim(estimate.value):
        parts.insert(0, integrand.integrand)
    axes = canvas.panels(ax, len(parts), (3.7, 3.2) if len(parts) > 1 else canvas.PANEL)
    for part, each in zip(parts, axes, strict=True):
        part(estimate, ax=each)
    return canvas.whole(axes)


def convergence(estimate: Estimate, *, exact: Any = None, ax: Any = None) -> Axes:
    """The estimate as the run went on, with two standard errors to each side."""
    counts, values, errors, labels = _history(estimate)
    each = canvas.panel(ax)
    for value, spread, label, color in zip(values.T, errors.T, labels, COLOURS, strict=False):
        band = value - 2 * spread, value + 2 * spread
        each.fill_between(counts, *band, color=color, alpha=0.18, linewidth=0)
        each.plot(counts, value, "o-", color=color, markersize=3.5, linewidth=1.3, label=label)
    for place, truth in enumerate(_exact(estimate, exact)[:_MOST_LINES]):
        each.axhline(truth, color=INK, lw=0.9, linestyle="--", label="" if place else "exact")
    each.set_xscale("log")
    each.ticklabel_format(axis="y", useOffset=bool(np.ptp(values) < 1e-7 * abs(values).max()))
    canvas.name_axes(each, "n", "estimate ± 2 errors")
    if len(labels) > 1 or exact is not None:
        canvas.legend(each, loc="best")
    canvas.caption(each, _answer(estimate))
    return each


def error(estimate: Estimate, *, exact: Any = None, ax: Any = None) -> Axes:
    """The standard error against n, beside the slope of plain Monte Carlo."""
    counts, values, errors, labels = _history(estimate)
    truths = _exact(estimate, exact)[:_MOST_LINES]
    each = canvas.panel(ax)
    for spread, label, color in zip(errors.T, labels, COLOURS, strict=False):
        label = label if len(labels) > 1 else "standard error"
        each.plot(counts, spread, "o-", color=color, markersize=3.5, linewidth=1.3, label=label)
    if truths.size:
        misses = abs(values - truths)
        each.plot(counts, misses, "x", color=INK, markersize=5)[0].set_label("actual error")
    each.set_xscale("log")
    if (positive := np.flatnonzero(errors.max(axis=1) > 0)).size:
        first = positive[0]
        slope = errors[first].max() * np.sqrt(counts[first] / counts)
        each.plot(counts, slope, color=GREY, linewidth=0.9, linestyle="--", label="1/√n", zorder=1)
        each.set_yscale("log", nonpositive="mask")
        if errors[errors > 0].min() > errors.max() / 30:
            each.yaxis.set_minor_formatter("")
            each.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            each.yaxis.set_major_formatter("{x:g}")
    canvas.name_axes(each, "n", "error")
    canvas.legend(each, loc="lower left")
    canvas.caption(each, estimate.method)
    return each


def interval(estimate: Estimate, *, exact: Any = None, ax: Any = None) -> Axes:
    """Each value with its 95% interval."""
    values, truths = np.ravel(estimate.value), _exact(estimate, exact)
    low, high = map(np.ravel, estimate.interval())
    at, each = np.arange(len(values)), canvas.panel(ax)
    if len(values) <= canvas.MOST_BARS:
        each.errorbar(at, values, [values - low, high - values], fmt="o", c=BLUE, ms=4, capsize=3)
    else:
        each.fill_between(at, low, high, color=BLUE, alpha=0.25, linewidth=0)
        each.plot(at, values, color=BLUE, linewidth=1)
    if truths.size:
        each.plot(at, truths, "x", color=INK, label="exact")
        canvas.legend(each, loc="best")
    each.set_xlim(-0.7, len(values) - 0.3)
    canvas.name_ticks(each.xaxis, component_labels("", np.shape(estimate.value)))
    canvas.name_axes(each, "", "estimate, with its 95% interval")
    canvas.caption(each, "" if np.ndim(estimate.value) else _answer(estimate))
    return each


def _answer(estimate: Estimate) -> str:
    size, doubt = np.size(estimate.value), " (not to be trusted)" * bool(estimate.problems)
    if np.ndim(estimate.value):
        return f"{_MOST_LINES} of {size:,} values" * (size > _MOST_LINES) + doubt
    return " ± ".join(rounded(x, estimate.error) for x in (estimate.value, estimate.error)) + doubt


def _history(estimate: Estimate) -> tuple[Floats, Floats, Floats, list[str]]:
    """The counts, a column of values and of errors for each line, and the lines' labels."""
    history = estimate.history or [(max(estimate.evaluations, 1), estimate.value, estimate.error)]
    counts, values, errors = (np.array(x, float) for x in zip(*history, strict=True))
    values, errors = (x.reshape(len(counts), -1)[:, :_MOST_LINES] for x in (values, errors))
    labels = component_labels("", np.shape(estimate.value))[:_MOST_LINES]
    return counts, values, errors, [label or "estimate" for label in labels]


def _exact(estimate: Estimate, exact: Any) -> Floats:
    shape = np.shape(estimate.value)
    try:
        return np.ravel([] if exact is None else np.broadcast_to(np.asarray(exact, float), shape))
    except (TypeError, ValueError):
        what = f"numbers of the shape {shape}" if shape else "a number"
        raise InputError(f"exact must be {what}, not {exact!r:.80}") from None


KINDS = {
    "overview": overview,
    "convergence": convergence,
    "error": error,
    "interval": interval,
    "integrand": integrand.integrand,
    "hits": integrand.hits,
}


def default(estimate: Estimate, options: dict[str, Any]) -> str:
    if "points" in options:
        return "hits"
    if np.size(estimate.value) > 1:
        return "interval"
    if estimate.method == "hit-or-miss" and "exact" not in options and integrand.has_box(estimate):
        return "hits"
    if isinstance(options.get("ax"), Axes) or "exact" in options:
        return "convergence" if len(estimate.history) > 1 else "interval"
    return "overview"
