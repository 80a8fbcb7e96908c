"""On a curved ridge, such as a ring, every point is a maximum. Each ridge becomes one mode."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.search import ModeSet
from fermiac.numerics.settings import NUMERICS


def are_level(mode: Mode, values: Any) -> Any:
    return abs(values - mode.log_density) < NUMERICS.level


def is_on_a_ridge(search: ModeSet, mode: Mode) -> bool:
    """Whether starts along its flattest direction lead to other maxima that are just as high."""
    values, vectors = np.linalg.eigh(mode.scale / mode.widths / mode.widths[:, None])
    step = min(values[-1] ** 0.5, 300) * vectors[:, -1] * mode.widths
    shares = np.outer([-1, 1], 0.5 ** np.arange(8))
    ends = search.maximise(mode.position + np.outer(shares, step), mode.widths)
    ends = ends.take(are_level(mode, ends.value))
    return bool(mode.is_apart_from(search.density, ends.position, ends.value).sum() > 1)


def merged(modes: list[Mode], log_density: float) -> list[Mode]:
    """The modes, with those of that log density as one ridge."""
    first, *others = (mode for mode in modes if are_level(mode, log_density))
    first.ridge += [point for mode in others for point in (mode.position, *mode.ridge)]
    # Laplace's estimate means little on a ridge, and the least is the least wild.
    first.log_mass = min(mode.log_mass for mode in (first, *others))
    return [mode for mode in modes if mode not in others]


def components(search: ModeSet, mode: Mode) -> list[Mode]:
    """The connected parts of a ridge.

    Two of its points are neighbours if no third is nearer to both (the relative neighbourhood
    graph), and are joined if maximising from between them ends between them.
    """
    if len(mode.ridge) < 8:
        return [mode]
    points = np.array([mode.position, *mode.ridge[:127]])
    unit = points.std(axis=0) + mode.widths

    def distance(a: Floats, b: Floats) -> Floats:
        return np.asarray(np.linalg.norm((a - b) / unit, axis=-1))

    gaps = distance(points[:, None], points)
    i, j = np.nonzero(np.triu(np.maximum(gaps[:, None], gaps).min(axis=2) >= gaps, 1))
    linked = np.eye(len(points))
    linked[i, j] = is_short = gaps[i, j] < 0.3
    i, j = i[~is_short], j[~is_short]
    if len(i):
        middle = search.maximise((points[i] + points[j]) / 2, mode.widths)
        left = np.maximum(
            distance(middle.position, points[i]), distance(middle.position, points[j])
        )
        is_high = middle.value > mode.log_density - NUMERICS.valley
        linked[i, j] = is_high & (left < 0.85 * gaps[i, j])
    labels = (np.linalg.matrix_power(linked + linked.T, 128) > 0).argmax(axis=1)
    groups = [points[labels == label] for label in np.flatnonzero(np.bincount(labels) > 2)]
    if len(groups) < 2:
        return [mode]
    return [replace(mode, position=group[0], ridge=list(group[1:])) for group in groups]
