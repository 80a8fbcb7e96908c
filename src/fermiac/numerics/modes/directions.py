"""Among many coordinates, the few lines along which another mode is likely to lie.

Most coordinates of a large model are effects or states, each with one hump. The others show
themselves: their slope turns outwards far from the centre, or the rest depend on them, or they are
declared apart. Each of those is moved alone, and also with the rest following it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.differences import SIDES
from fermiac.numerics.optimisers.variational import Normals, Variational
from fermiac.numerics.settings import NUMERICS

Axes = NDArray[np.intp]
_FEW = 8  # entries of a parameter that is likely to govern others
_AT_AN_END = 3  # entries at each end of a model's only vector, where such parameters are written
_APART = 8.0  # widths, over all coordinates
_NUDGE = 5.0  # widths: enough for the rest to follow clearly, and still nearly in proportion


def axes_that_matter(fit: Variational, space: Space, normal: Normals, is_rugged: bool) -> Axes:
    """The likeliest first. If the density `is_rugged`, as many as can be afforded."""
    size = space.dimension
    apart = np.concatenate([np.full(p.size, p.size <= _FEW) for p in space.parameters.values()])
    if len(space.parameters) == 1:
        apart[:_AT_AN_END] = apart[-_AT_AN_END:] = True
    turns, coupling = _probed(fit, normal)
    score = 2 * (turns > 0) + 2 * apart + (turns + coupling) / (1 + turns + coupling)
    order = np.argsort(-score, kind="stable")
    order = order[(fit.free | apart)[order]]
    most = _line(fit).evaluations(NUMERICS.lines)
    likely = size if is_rugged else int(((turns > 0) | apart).sum())
    return np.asarray(order[: max(_followed(fit), min(likely, most))])


def _line(fit: Variational) -> Budget:
    """The price of a point each way along a line."""
    budget = fit.density.budget.with_overhead(60 * fit.density.dimension, times=3)
    return budget.with_overhead(0, times=2)


def _followed(fit: Variational) -> int:
    return _line(fit).evaluations(NUMERICS.directions)


@np.errstate(all="ignore")
def _probed(fit: Variational, normal: Normals) -> tuple[Floats, Floats]:
    """How steeply each slope ever turns outwards, and how much it changes as the others move.

    A gradient has every coordinate's slope, so many are moved at once, though no two neighbours.
    """
    density, size = fit.density, fit.density.dimension
    assert density.gradients
    distances = np.append(1, np.geomspace(3, NUMERICS.line_reach / 10, 14))
    count = min(_line(fit).evaluations(NUMERICS.probed_groups), size)
    groups = (np.arange(size) % count == np.arange(count)[:, None]) * fit.free
    signs = groups * np.sign(fit.draws[0])
    steps = _capped(fit, np.multiply.outer(np.outer(SIDES, distances), signs * normal.widths))
    slopes = density.gradients(normal.centre + steps.reshape(-1, size)).reshape(steps.shape)
    slopes = np.nan_to_num(slopes * normal.widths, posinf=0, neginf=0)
    turns = ((slopes * np.sign(steps))[:, 1:].max(axis=(0, 1, 2)) - 0.01).clip(0, 1e100)
    return turns, (~groups * (slopes[0, 0] - slopes[1, 0]) ** 2).sum(axis=0).clip(max=1e100) / 4


def _capped(fit: Variational, steps: Floats) -> Floats:
    """On a logarithmic scale, a distance of 10 is already enormous."""
    logarithmic = fit.density.logarithmic
    steps[..., logarithmic] = 4 * np.arcsinh(steps[..., logarithmic] / 4)
    steps[..., ~fit.free] = np.rint(steps[..., ~fit.free])
    return steps


def humps_about(
    fit: Variational, space: Space, normal: Normals, axes: Axes, rng: np.random.Generator
) -> Normals:
    """Copies of the normal beyond each valley on the way out, and its mirror images.

    The lines pass through a draw. Through the centre, a funnel's scale would rise into its neck.
    """
    ways, size, density = _ways(fit, space, normal, axes), space.dimension, fit.density
    count, draw = _line(fit).evaluations(NUMERICS.line_points), normal.widths * fit.draws[0]
    distances = 3 * (NUMERICS.line_reach / 3) ** ((np.arange(count) + rng.random()) / count)
    here, centres = density.values(normal.centre + draw), []
    for some in np.array_split(ways, 1 + len(ways) * count * size // 2**16):
        lines = _capped(fit, np.multiply.outer(distances, np.concatenate([some, -some])))
        lines += normal.centre
        centres.append(lines[_beyond_a_valley(float(here), density.values(lines + draw))])
    humps = fit.at(np.concatenate(centres), normal.widths).joined(_mirrored(fit, space, normal))
    humps = humps.ranked().joined(_other_integers(fit, normal, axes))
    # Where several coordinates each gain by moving alone, they may gain most by moving together.
    moved = humps.centre != normal.centre
    gains = moved[(moved.sum(axis=1) == 1) & (humps.bound > normal.bound)]
    if gains.any(axis=0).sum() > 1:
        rows = (moved & (moved.sum(axis=1) == 1)[:, None]).argmax(axis=0)
        together = np.where(gains.any(axis=0), humps.centre[rows, np.arange(size)], normal.centre)
        humps = humps.joined(fit.at(together[None], normal.widths)).ranked()
    return humps


@np.errstate(invalid="ignore")
def _beyond_a_valley(first: float, values: Floats) -> NDArray[np.bool_]:
    """Which are local maxima of their column, with a clear dip between them and its beginning."""
    padded = np.pad(values, ((1, 1), (0, 0)), constant_values=((first, -np.inf), (0, 0)))
    is_top = (values >= padded[:-2]) & (values >= padded[2:])
    is_low = padded < np.maximum.accumulate(padded, axis=0) - NUMERICS.deep_valley / 2
    floors = np.minimum.accumulate(np.where(is_low, padded, np.inf), axis=0)[:-2]
    return np.asarray(is_top & (values - floors > NUMERICS.valley + 1e-9 * abs(values)))


def _ways(fit: Variational, space: Space, normal: Normals, axes: Axes) -> Floats:
    """Steps of about one width: along each axis, with the rest following it, and of all at once."""
    size, widths = space.dimension, np.where(fit.free, normal.widths, 1 / 3)
    alone = (np.arange(size) == axes[:, None]) * widths
    leaders = alone[: _followed(fit)][fit.free[axes[: _followed(fit)]]]
    nudged = fit.at(normal.centre + _NUDGE * leaders, normal.widths)
    here = fit.at(normal.centre[None], normal.widths)
    moving = np.hstack(
        [np.vstack([leaders == 0, np.ones(size)]), np.zeros((len(leaders) + 1, size))]
    )
    ends = fit.improved(nudged.joined(here), moving).centre
    followed = (ends[:-1] - ends[-1]) / _NUDGE
    # What moves by less is the optimiser's noise, which the length of a line would magnify.
    followed *= abs(followed) > 0.03 * widths
    followed = followed[(followed != 0).sum(axis=1) > 1]
    plain = fit.free & ~space.transformed
    shifts = [plain * way for way in (np.ones(size), normal.centre)]
    shifts = [x / np.linalg.norm(x / widths) for x in shifts if x.any()]
    return np.vstack([alone, followed, *shifts])


def are_apart(steps: Floats) -> NDArray[np.bool_]:
    """For rows in widths. Many short steps together are as far as one long one."""
    steps = abs(steps).clip(max=1e100)
    return np.asarray((steps.max(axis=1) > 3) | (np.linalg.norm(steps, axis=1) > _APART))


def _other_integers(fit: Variational, normal: Normals, axes: Axes) -> Normals:
    """However low they are now, since an integer may choose a model in which the rest differ."""
    moves = np.arange(len(fit.free)) == axes[~fit.free[axes]][:, None]
    steps = np.concatenate([step * moves for step in (1, -1, 2, -2)])
    return fit.at(normal.centre + steps, normal.widths).ranked()


def _mirrored(fit: Variational, space: Space, normal: Normals) -> Normals:
    """With the signs of one parameter changed, or of all, if that leaves it about as high."""
    plain, places = fit.free & ~space.transformed, np.arange(space.dimension)
    parts = [(places >= part.start) & (places < part.stop) for part in space.slices.values()]
    flips = plain & np.array([plain, *parts[: _FEW * (len(parts) > 1)]])
    flips = flips[are_apart(flips * normal.centre / normal.widths)]
    images = fit.at(np.where(flips, -normal.centre, normal.centre), normal.widths)
    return images.take(images.bound > normal.bound - NUMERICS.negligible - space.dimension)
