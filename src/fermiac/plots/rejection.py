"""The pictures of `Rejection`. A density is scaled to integrate to 1, and its envelope with it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fermiac.errors import InputError
from fermiac.model.arguments import Seed, seed_sequence, whole_number
from fermiac.plots import canvas, joint
from fermiac.plots.canvas import BLUE, INK, ORANGE, RED
from fermiac.plots.marginal import Marginal, sampled
from fermiac.results.draws import Draws
from fermiac.variates.rejection import Rejection

_PROPOSALS = 1e7  # when the number of draws is ours to choose; a hundredth if they aren't compiled


def envelope(sampler: Rejection, *, n: int | None = None, seed: Seed = 0, ax: Any = None) -> Axes:
    """The envelope, the density, and a histogram of `n` draws."""
    _require(sampler, 1, "envelope")
    draws = _draws(sampler, n, seed).ravel()
    marginal, each = Marginal.of("x", draws, rescale=False), canvas.panel(ax)
    top = marginal.histogram(each, label=f"{len(draws):,} draws")
    _curves(sampler, each, marginal, top)
    return each


def hits(sampler: Rejection, *, points: int = 2000, seed: Seed = 0, ax: Any = None) -> Axes:
    """Proposals, accepted or rejected. On the line, at random heights under the envelope."""
    _require(sampler, 2, "hits")
    points = whole_number("points", points, most=1_000_000)
    x, u = sampler._ratio.draws(points, seed_sequence(seed))
    density, roof = _heights(sampler, x)
    accepted, rows = u * roof < density, x.reshape(points, -1)
    each = canvas.panel(ax, canvas.PANEL if rows.shape[1] == 1 else (4.8, 5.2))
    places = np.c_[rows, u * roof][:, :2]
    for chosen, color, label in [(~accepted, ORANGE, "rejected"), (accepted, BLUE, "accepted")]:
        canvas.dots(
            each, *places[chosen].T, color=color, markersize=np.clip(20 / points**0.25, 1, 5)
        )
        canvas.swatch(each, color, f"{chosen.sum():,} {label}")
    views = [Marginal.of("", column, rescale=False) for column in rows.T]
    if len(views) == 1:
        _curves(sampler, each, views[0], 0)
    else:
        each.set(xlim=views[0].padded(), ylim=views[1].padded(), xlabel="x[0]", ylabel="x[1]")
        canvas.captioned_legend(each, _rate(sampler))
    return each


def corner(sampler: Rejection, *, n: int | None = None, seed: Seed = 0, ax: Any = None) -> Any:
    return joint.corner(Draws({"x": _draws(sampler, n, seed)[None]}), ax=ax)


def _curves(sampler: Rejection, ax: Axes, marginal: Marginal, top: float) -> None:
    proposed = Marginal.of("", sampler._ratio.pilot, rescale=False)
    reach = 2 * (marginal.high - marginal.low) * (not proposed.heavy)
    low = min(marginal.low, max(proposed.low, marginal.low - reach))
    high = max(marginal.high, min(proposed.high, marginal.high + reach))
    ends = low - 0.04 * (high - low), high + 0.04 * (high - low)
    x, style = np.linspace(*ends, 1500), "-"
    if proposed.integer:
        x, style = np.unique(x.round()).astype(sampler._ratio.pilot.dtype), "."
    density, roof = _heights(sampler, x.reshape(-1, *sampler.shape))
    ax.plot(x, density, style, color=INK, linewidth=1.4, label="density")
    ax.plot(x, roof, style, color=RED, linewidth=1.4, label="envelope")
    highest = min(np.nan_to_num(roof).max(), 2 * np.quantile(np.nan_to_num(roof), 0.99) or np.inf)
    ax.locator_params(axis="x", nbins=7)
    ax.set(xlim=ends, ylim=(0, 1.06 * max(highest, top)))
    canvas.name_axes(ax, "x", proposed.measure)
    canvas.captioned_legend(ax, _rate(sampler))


def _heights(sampler: Rejection, x: Any) -> tuple[Any, Any]:
    """The density and the envelope."""
    heights, proposed = sampler._ratio.logs(x)
    with np.errstate(over="ignore"):
        density = np.exp(heights - sampler.log_bound) / sampler.acceptance
        return density, np.exp(proposed) / sampler.acceptance


def _draws(sampler: Rejection, n: int | None, seed: Seed) -> Any:
    within_budget = sampler.acceptance * _PROPOSALS / (1 if sampler.compiled else 100)
    return sampled(sampler, int(np.clip(within_budget, 10, 10_000)) if n is None else n, seed)


def _rate(sampler: Rejection) -> str:
    return f"acceptance {100 * sampler.acceptance:.3g}%"


def _require(sampler: Rejection, most: int, kind: str) -> None:
    if (size := sampler._ratio.pilot[0].size) > most:
        raise InputError(f"the {kind!r} plot can't show {size} dimensions; use kind='corner'")


KINDS = {"envelope": envelope, "hits": hits, "corner": corner}


def default(sampler: Rejection, options: dict[str, Any]) -> str:
    size = sampler._ratio.pilot[0].size
    if "points" in options or (size == 2 and "n" not in options):
        return "hits"
    return "envelope" if size == 1 else "corner"
