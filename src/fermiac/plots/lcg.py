"""The pictures of an `LCG`. They are drawn from a copy, so the generator stays where it is."""

from copy import copy
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fermiac.model.arguments import whole_number
from fermiac.plots import canvas
from fermiac.plots.canvas import BLUE
from fermiac.plots.marginal import Marginal
from fermiac.variates.generators import LCG, box_muller


def hist(lcg: LCG, *, n: int = 10_000, ax: Any = None) -> Axes:
    """The next `n` uniforms on their density."""
    u = copy(lcg).random(whole_number("n", n))
    marginal = Marginal("u", u, 0, 1, integer=False, logarithmic=False, heavy=False)
    return _on_density(marginal, lambda u: np.where((u >= 0) & (u <= 1), 0, -np.inf), ax)


def normal(lcg: LCG, *, n: int = 10_000, ax: Any = None) -> Axes:
    """`n` normals, made from pairs of uniforms by Box and Muller's transform."""
    n = whole_number("n", n)
    z = np.ravel(box_muller(*copy(lcg).random(n + n % 2).reshape(-1, 2).T))[:n]
    marginal = Marginal("z", z, -4, 4, integer=False, logarithmic=False, heavy=False)
    return _on_density(marginal, lambda z: -(z**2 + np.log(2 * np.pi)) / 2, ax)


def pairs(lcg: LCG, *, n: int = 2000, ax: Any = None) -> Axes:
    """Each uniform against the one before, which shows a poor generator's lattice."""
    u = copy(lcg).random(whole_number("n", n, most=1_000_000) + 1)
    each = canvas.panel(ax, canvas.SQUARE)
    canvas.dots(each, u[:-1], u[1:], color=BLUE, markersize=np.clip(20 / len(u) ** 0.25, 0.6, 5))
    each.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="u[i]", ylabel="u[i + 1]")
    each.spines[:].set_visible(True)
    return each


def _on_density(marginal: Marginal, log_density: Any, ax: Any) -> Axes:
    each = canvas.panel(ax)
    top = marginal.histogram(each, label=f"{marginal.values.size:,} draws")
    marginal.curve(each, log_density, True, top)
    canvas.name_axes(each, marginal.label, "density")
    canvas.legend(each)
    return each


KINDS = {"hist": hist, "normal": normal, "pairs": pairs}
