"""Finite differences: slopes, Hessians, and the widths that set their steps.

A step is a share of the density's width along its axis, and not of the coordinate's size. So a
difference is as good at any scale or offset, and a long step outlasts the noise of a solver.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.settings import NUMERICS

SIDES = np.array([1.0, -1.0])


def along_axes(
    density: Density, positions: Floats, axes: Any, values: Any, rows: Any = 0
) -> Floats:
    """The log density at `positions[rows]`, with the coordinate `axes` set to `values`.

    The last three broadcast. The points are made a few megabytes at a time.
    """
    axes, values, rows = np.broadcast_arrays(axes, values, rows)
    shape, size = axes.shape, max(2**19 // density.dimension, 16)
    axes, values, rows = axes.ravel(), values.ravel(), rows.ravel()
    found = np.empty(len(axes))
    for part in (slice(i, i + size) for i in range(0, len(axes), size)):
        points = np.atleast_2d(positions)[rows[part]]
        points[np.arange(len(points)), axes[part]] = values[part]
        found[part] = density.values(points)
    return found.reshape(shape)


class Differences(NamedTuple):
    """The rise in log density over a step each way along each axis; -inf beyond the support."""

    ahead: Floats
    behind: Floats
    steps: Floats

    @property
    def slope(self) -> Floats:
        """The central difference. Beside a wall, only a slope that leads away from it counts."""
        away = np.fmax(self.ahead, 0) - np.fmax(self.behind, 0)
        with np.errstate(all="ignore"):
            rise = np.where(self.bend < np.inf, 0.5 * (self.ahead - self.behind), away)
            return np.where(self.steps > 0, rise / self.steps, 0)

    @property
    def bend(self) -> Floats:
        """Minus the second difference: the square of the step, in widths, at a smooth mode."""
        return -(self.ahead + self.behind)


def central(density: Density, positions: Floats, values: Any, steps: Floats) -> Differences:
    """About each row, whose log density is in `values`. An axis whose step is 0 is left out."""
    steps = np.broadcast_to(steps, positions.shape)
    rows, axes = np.nonzero(steps)
    moved = positions[rows, axes] + SIDES[:, None] * steps[rows, axes]
    rises = np.zeros((2, *positions.shape))
    here = np.broadcast_to(values, len(positions))[rows]
    rises[:, rows, axes] = along_axes(density, positions, axes, moved, rows) - here
    return Differences(rises[0], rises[1], steps)


def gradient(density: Density, position: Floats, value: float, widths: Floats) -> Floats:
    """The exact one if it is at hand, or else by Richardson's extrapolation, to fourth order."""
    if density.gradients:
        return np.where(widths > 0, density.gradients(position[None])[0], 0)
    steps = 2e-3 * np.array([widths, 2 * widths])
    short, long = central(density, np.array([position] * 2), value, steps).slope
    return np.asarray((4 * short - long) / 3)


@np.errstate(all="ignore")
def hessian(
    density: Density, position: Floats, value: float, widths: Floats, step: float = 0.1
) -> Floats | None:
    """Of minus the log density, in units of the widths, over the axes whose width isn't 0.

    Values are differenced over `step` widths, and gradients over a hundredth of that. Entries that
    reach beyond the support aren't finite. It is None if it would cost too much.
    """
    axes = np.flatnonzero(widths)
    size = len(axes)
    steps = np.zeros((size, len(widths)))
    steps[np.arange(size), axes] = step * widths[axes]
    if gradients := density.gradients_in_place_of(size * (size + 1)):
        ahead, behind = np.split(gradients(position + 0.01 * np.concatenate([steps, -steps])), 2)
        bends = ((behind - ahead) * widths)[:, axes] / (0.02 * step)
        return np.asarray(0.5 * (bends + bends.T))
    if not density.budget.affords(size * (size + 1), NUMERICS.hessian):
        return None
    i, j = np.triu_indices(size)
    bends = np.zeros((size, size))
    for part in np.array_split(np.arange(len(i)), 1 + len(i) * len(widths) // 2**19):
        a, b = i[part], j[part]
        both = SIDES[:, None, None] * (steps[a] + steps[b] * (a != b)[:, None])
        bends[a, b] = bends[b, a] = (value - density.values(position + both)).sum(axis=0) / step**2
    alone = bends.diagonal()
    return np.where(np.eye(size), bends, (bends - alone - alone[:, None]) / 2)


@np.errstate(all="ignore")
def half_widths(
    density: Density,
    position: Floats,
    value: float,
    axes: NDArray[np.intp] | None = None,
    most: Floats | None = None,
) -> Floats:
    """How far each axis goes before the log density falls by a half: a row ahead, and one behind.

    For a normal density that is the conditional standard deviation, and it still has a meaning at
    a wall, a cusp or a plateau. The logarithm of the distance is found by bisection, after a few
    steps that would be exact for a parabola. `most` bounds it, by default at the density's limit.
    """
    axes = np.arange(density.dimension) if axes is None else axes
    here, sides = np.tile(position[axes], 2), SIDES.repeat(len(axes))
    low = np.log(resolution(here))
    high = np.log(np.tile(density.limit[axes] if most is None else most, 2))
    # Nearer points are tried too, if they are cheap, so that the next ripple isn't mistaken for it.
    price = density.budget.with_overhead(NUMERICS.work_per_coordinate * density.dimension)
    shares = 0.57 ** np.arange(
        np.clip(price.evaluations(NUMERICS.batch) // max(len(here), 1), 1, 12)
    )
    guess, miss = np.clip(0.0, low + 5, high), np.full(len(here), np.inf)
    axes, open_ = np.tile(axes, 2), np.arange(len(here))
    fall = np.zeros(len(here))
    for attempt in range(16):
        tried = here[open_] + shares[:, None] * (sides * np.exp(guess))[open_]
        fall[open_] = value - along_axes(density, position, axes[open_], tried).min(axis=0)
        miss = 0.5 * np.log(0.5 / fall)
        low, high = np.where(fall < 0.5, guess, low), np.where(fall < 0.5, high, guess)
        found = (abs(miss) < 0.2) | (high - low < 0.4)
        if not len(open_ := np.flatnonzero(~found)):
            break
        aimed, margin = guess + miss, 0.05 * np.minimum(high - low, 2)
        useful = (aimed > low + margin) & (aimed < high - margin) & (attempt < 5)
        guess = np.where(found, guess, np.where(useful, aimed, 0.5 * (low + high)))
    return np.asarray(np.exp(np.where(abs(miss) < 0.2, guess, low))).reshape(2, -1)


@np.errstate(all="ignore")
def smooth_widths(
    gradients: Callable[[Floats], Floats], position: Floats, guess: Floats, rng: np.random.Generator
) -> Floats:
    """Rough widths along all the axes from 100 gradients, where `half_widths` needs 6 values each.

    They scale the Hessian's rows to length 1, as measured by steps in random directions. An axis
    gets 0 unless it has no slope, and bends alike both ways.
    """
    widths, here = guess, gradients(position[None])[0]
    for _ in range(6):
        steps = 1e-3 * widths * rng.choice(SIDES, (8, len(widths)))
        ahead, behind = np.split(gradients(position + np.concatenate([steps, -steps])) - here, 2)
        change, skew = (np.sqrt(np.mean(x**2, axis=0)) for x in (ahead - behind, ahead + behind))
        bend = change * widths / 2e-3
        widths = np.where((bend > 0) & (bend < np.inf), widths / np.sqrt(bend), 0)
    is_smooth = (abs(np.log(bend)) < 2) & (skew < 0.1 * change) & (abs(here) * widths < 1e-2)
    return np.where(is_smooth, widths, 0)


def resolution(position: Floats) -> Floats:
    """About the least step that changes each coordinate."""
    return 1e-16 * abs(position) + 1e-16 / NUMERICS.limit
