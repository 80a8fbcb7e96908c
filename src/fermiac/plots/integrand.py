"""What was integrated: the function of one or two numbers, and hits and misses under it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

from fermiac.errors import InputError
from fermiac.model.arguments import Seed, seed_sequence, whole_number
from fermiac.plots import canvas
from fermiac.plots.canvas import BLUE, BLUES, GREEN, GREY, INK, ORANGE, PALE
from fermiac.results.estimate import Estimate
from fermiac.results.plottable import Curve
from fermiac.results.quantiles import Floats

_UNSEEN_MASS = 0.001  # beyond the view, towards an infinite limit


def integrand(estimate: Estimate, *, ax: Any = None) -> Axes:
    """The area under a curve, or the heights over a rectangle."""
    curve = _curve(estimate)
    axes, heights = _on_grid(curve, _view(curve, estimate.compiled), estimate.compiled)
    each = canvas.panel(ax)
    # A pole at a limit would flatten all the rest.
    low, high = np.quantile(np.nan_to_num(heights), [0.01, 0.99])
    bottom, top = _range(heights)
    if len(axes) == 1 and np.argmax(np.nan_to_num(abs(heights))) in (0, len(heights) - 1):
        bottom, top = max(bottom, min(1.5 * low, 0)), min(top, max(1.5 * high, 0))
    if len(axes) == 1:
        each.fill_between(axes[0], np.maximum(heights, 0), color=PALE, linewidth=0)
        each.fill_between(axes[0], np.minimum(heights, 0), color=ORANGE, alpha=0.4, linewidth=0)
        each.plot(*axes, heights, color=BLUE, linewidth=1.5)
        each.axhline(0, color=GREY, linewidth=0.8)
        margin = 0.05 * (top - bottom) or 1
        each.set_ylim(bottom - margin * (bottom < 0), top + margin)
        canvas.name_axes(each, "x", "f(x)")
    else:
        signed = bottom < 0
        norm = CenteredNorm(0, max(top, -bottom)) if signed else Normalize(0, top or 1)
        colours = "RdBu" if signed else BLUES
        mesh = each.pcolormesh(*axes, heights, cmap=colours, norm=norm, rasterized=True)
        each.figure.colorbar(mesh, ax=each, label="f(x)")
        canvas.name_axes(each, "x[0]", "x[1]")
    return each


def hits(estimate: Estimate, *, points: int = 2000, seed: Seed = 0, ax: Any = None) -> Axes:
    """Points thrown at a box around the function. A run keeps none of its own, so these are new."""
    curve, points = _curve(estimate), whole_number("points", points, most=1_000_000)
    if not has_box(estimate):
        raise InputError("hits and misses need finite limits; use kind='integrand'")
    box, rng = _view(curve, estimate.compiled), np.random.default_rng(seed_sequence(seed))
    axes, heights = _on_grid(curve, box, estimate.compiled)
    bottom, top = _range(heights)
    x, y = rng.uniform(box[:, 0], box[:, 1], (points, len(box))), rng.uniform(bottom, top, points)
    hit = (y < curve.at(x).ravel()) == (y >= 0)
    each = canvas.panel(ax, canvas.PANEL if len(box) == 1 else (4.8, 5))
    groups = [(hit & (y >= 0), BLUE, "hits"), (hit & (y < 0), GREEN, "hits below 0")]
    for chosen, color, label in [*groups, (~hit, ORANGE, "misses")]:
        if chosen.any():
            size = np.clip(22 / points**0.25, 1, 5)
            canvas.dots(each, *np.c_[x, y][chosen, :2].T, color=color, markersize=size, alpha=0.85)
            canvas.swatch(each, color, f"{chosen.sum():,} {label}")
    if len(box) == 1:
        each.plot(*axes, heights, color=INK, linewidth=1.4)
        each.set_ylim(bottom, top if top > bottom else 1)
        canvas.name_axes(each, "x", "f(x)")
    else:
        if len(np.unique(heights)) == 2:
            each.contour(*axes, heights, [(bottom + top) / 2], colors=INK, linewidths=1.2)
        sides = np.ptp(box, axis=1)
        each.set(ylim=box[1], aspect="equal" if sides.max() < 3 * sides.min() else "auto")
        canvas.name_axes(each, "x[0]", "x[1]")
    each.set_xlim(*box[0])
    each.locator_params(nbins=5)
    each.spines[:].set_visible(True)
    canvas.legend(each)
    return each


def has_box(estimate: Estimate) -> bool:
    curve = estimate.integrand
    return bool(curve and np.isfinite(np.asarray(curve.limits)).all())


def _curve(estimate: Estimate) -> Curve:
    if estimate.integrand is None or np.size(estimate.value) > 1:
        raise InputError(
            "only fm.integrate of one value over one or two coordinates keeps its function to "
            "draw, and not through a pickle or an executor; use kind='convergence'"
        )
    return estimate.integrand


def _on_grid(curve: Curve, box: Floats, quick: bool) -> tuple[list[Floats], Floats]:
    """At the middles of cells, since the function need not exist at a limit."""
    side = [(500, 2000), (50, 400)][len(box) - 1][quick]
    axes = [low + (high - low) * (np.arange(side) + 0.5) / side for low, high in box]
    return axes, _heights(curve, axes)


def _range(heights: Floats) -> tuple[float, float]:
    return float(np.nanmin(heights, initial=0)), float(np.nanmax(heights, initial=0))


def _heights(curve: Curve, axes: list[Floats]) -> Floats:
    grids = np.meshgrid(*axes)
    heights = curve.at(np.stack([x.ravel() for x in grids], 1)).reshape(grids[0].shape)
    return np.where(np.isfinite(heights), heights, np.nan)


def _view(curve: Curve, quick: bool) -> Floats:
    """The limits, with an infinite one brought in to where the function has faded."""
    box = np.sort(np.array(curve.limits), axis=1)
    if np.isfinite(box).all():
        return box
    side = [(400, 20_000), (50, 500)][len(box) - 1][quick]
    axes, u = [], (np.arange(side) + 0.5) / side
    for low, high in box:
        if np.isfinite(high - low):
            axes.append(low + (high - low) * u)
        elif np.isfinite(low) or np.isfinite(high):
            reach = np.exp(40 * u - 20)
            axes.append(low + reach if np.isfinite(low) else high - reach[::-1])
        else:
            axes.append(1e-6 * np.sinh(60 * u - 30))
    cells = np.prod(np.meshgrid(*map(np.gradient, axes)), axis=0)
    mass = np.nan_to_num(abs(_heights(curve, axes))) * cells
    for ends, axis, share in zip(box, axes, [mass.sum(0), mass.sum(-1)], strict=False):
        held = np.cumsum(mass if len(box) == 1 else share)
        levels = np.array([_UNSEEN_MASS, 0.1, 0.9, 1 - _UNSEEN_MASS]) * held[-1]
        # A narrow peak far from 0 may fall between points, so each level takes a point to spare.
        places = np.searchsorted(held, levels) + np.array([-1, -1, 1, 1])
        first, low, high, last = axis[places.clip(0, side - 1)]
        reach = 1.5 * (high - low) or 1
        faded = max(first, low - reach) - reach / 20, min(last, high + reach) + reach / 20
        ends[:] = np.where(np.isfinite(ends), ends, faded)
    return box
