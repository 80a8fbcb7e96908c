"""The pictures of `Inversion`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fermiac.model.arguments import Seed
from fermiac.plots import canvas
from fermiac.plots.canvas import BLUE, INK, RED
from fermiac.plots.marginal import Marginal, sampled
from fermiac.variates.inversion import Inversion

_ARROWS = 9


def hist(sampler: Inversion, *, n: int = 10_000, seed: Seed = 0, ax: Any = None) -> Axes:
    """A histogram of `n` draws on the density."""
    marginal = Marginal.of("x", sampled(sampler, n, seed))
    each = canvas.panel(ax)
    top = marginal.histogram(each, label=f"{marginal.values.size:,} draws")
    if not marginal.integer:
        marginal.curve(each, sampler.logpdf, True, top)
    canvas.name_axes(each, marginal.label, marginal.measure)
    canvas.legend(each)
    return each


def cdf(sampler: Inversion, *, ax: Any = None) -> Axes:
    """How evenly spaced values of u pass through the cdf to become values of x."""
    levels = (np.arange(5000) + 0.5) / 5000
    marginal = Marginal.of("x", sampler.ppf(levels))
    left, right = marginal.padded()
    each = canvas.panel(ax)
    for i in len(levels) * np.arange(1, _ARROWS + 1) // (_ARROWS + 1):
        x, u = marginal.values[i], levels[i]
        each.plot([left, x, x], [u, u, 0], color=BLUE, linewidth=0.7)
        each.plot(x, 0, "o", color=RED, markersize=4, clip_on=False, zorder=3)
    each.plot(marginal.values, levels, color=INK, linewidth=1.5)
    each.set(xlim=(left, right), ylim=(0, 1.02))
    canvas.name_axes(each, marginal.label, "u = cdf(x)")
    return each


KINDS = {"hist": hist, "cdf": cdf}
