"""Maximises a function of one variable, with no gradient and nothing to compile."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.optimisers.optimum import Optimum

Integers = NDArray[np.int64]


class Scan(NamedTuple):
    x: Floats
    """Every point that was tried, sorted."""
    values: Floats
    maxima: Floats
    """The places of the local maxima."""


def ordinal(x: Any) -> Integers:
    """Floats as integers in the same order, with neighbours differing by 1."""
    bits = np.asarray(x, float).view(np.int64)
    return np.where(bits < 0, -(bits & (2**63 - 1)), bits)


def from_ordinal(k: Integers) -> Floats:
    return np.asarray(np.copysign(abs(k).view(float), k))


def between(low: Integers, high: Integers, shares: Floats) -> Integers:
    """A row of ordinals for each pair, those shares of the way."""
    return np.asarray(low[:, None] + ((high - low)[:, None] * shares).astype(np.int64))


def refine_maxima(
    function: Callable[[Floats], Floats], x: Floats, values: Floats, flat: float, most: int = 2048
) -> Scan:
    """Section search about the `most` highest local maxima of a sorted grid.

    Each ends when its neighbours are within `flat` of it, or are the next floats. Sections are cut
    evenly among the floats, so a maximum at any scale takes 22 rounds at most.
    """
    padded = np.concatenate([[-np.inf], np.where(values < np.inf, values, -np.inf), [-np.inf]])
    tops = np.flatnonzero((padded[1:-1] > padded[:-2]) & (padded[1:-1] >= padded[2:]))
    tops = tops[np.argsort(-values[tops], kind="stable")[:most]]
    around = np.clip(tops[:, None] + np.arange(-1, 2), 0, len(x) - 1)
    places, levels, cuts = ordinal(x[around]), padded[around + 1], np.arange(8) / 8
    xs, found, maxima = [], [], []
    while True:
        level = levels[:, 1] - levels.min(1) <= flat + 1e-14 * abs(levels[:, 1])
        done = level | (np.diff(places).max(1) <= 1)
        maxima.append(from_ordinal(places[done, 1]))
        if done.all():
            break
        left, middle, right = places[~done].T
        tried = np.hstack(
            [between(left, middle, cuts), between(middle, right, cuts), right[:, None]]
        )
        xs.append(from_ordinal(tried).ravel())
        found.append(function(xs[-1]))
        levels = np.where(found[-1] < np.inf, found[-1], -np.inf).reshape(tried.shape)
        rows = np.arange(len(tried))[:, None]
        best = tried[rows, levels.argmax(1)[:, None]]
        before, upto = (tried < best).sum(1), (tried <= best).sum(1)
        around = np.clip(np.stack([before - 1, before, upto], 1), 0, tried.shape[1] - 1)
        places, levels = tried[rows, around], levels[rows, around]
    if xs:
        x, first = np.unique(np.concatenate([x, *xs]), return_index=True)
        values = np.concatenate([values, *found])[first]
    return Scan(x, values, np.concatenate(maxima))


def compass_search(density: Density, starts: Floats, steps: int, tolerance: float) -> Optimum:
    """From each row of one entry, try a step each way: longer after a rise, or else shorter."""
    x, values = starts.copy(), density.values(starts)
    step = 0.05 * abs(x[:, 0]) + np.where(density.logarithmic, 0.1, 1e-100)
    going = np.flatnonzero(np.isfinite(values))
    for _ in range(steps):
        if not len(going):
            break
        trials = x[going, 0] + np.array([[-1], [1]]) * step[going]
        found = density.values(trials[..., None])
        best, rises = found.argmax(axis=0), found - values[going]
        rose = rises.max(axis=0) > 0
        x[going[rose], 0] = np.choose(best, trials)[rose]
        values[going[rose]] = found.max(axis=0)[rose]
        step[going] *= np.where(rose, 1.5, 0.2)
        level = abs(rises).max(axis=0) < np.where(rose, tolerance, 100 * tolerance)
        going = going[~level & (step[going] > 1e-16 * abs(x[going, 0]))]
    converged = np.ones(len(x), bool)
    converged[going] = False
    return Optimum.at(x, values, converged)
