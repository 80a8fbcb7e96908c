"""The picture of `Discrete`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fermiac.model.arguments import Seed
from fermiac.plots import canvas
from fermiac.plots.canvas import INK
from fermiac.plots.marginal import sampled
from fermiac.variates.discrete import Discrete


def masses(sampler: Discrete, *, n: int = 10_000, seed: Seed = 0, ax: Any = None) -> Axes:
    """Each outcome's probability and, unless they are very many, its share of `n` draws."""
    chances, each = sampler.probabilities, canvas.panel(ax)
    canvas.masses(each, chances, sampler.values)
    if len(chances) <= canvas.MOST_BARS:
        indices = sampled(Discrete(chances), n, seed)
        shares = np.bincount(indices, minlength=len(chances)) / len(indices)
        size = 4.5 if len(chances) <= 30 else 2.5
        each.plot(shares, "o", color=INK, markersize=size, label=f"share of {len(indices):,} draws")
        each.set_ylim(0, 1.06 * max(shares.max(), chances.max()))
        canvas.legend(each)
    canvas.name_axes(each, "outcome", "probability")
    return each


KINDS = {"masses": masses}
