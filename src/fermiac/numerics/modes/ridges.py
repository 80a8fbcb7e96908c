"""On a curved ridge, such as a ring, every point is a summit. These tell ridges apart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.survey import Mode, apart
from fermiac.numerics.optimisers.lbfgs import Optimum

LEVEL = 0.01  # summits whose heights differ by less may share a ridge
_MOST_POINTS = 192
_UNBRIDGED = 0.85  # of a gap, left after climbing from its middle

Climb = Callable[[Floats, Floats], Optimum]
"""From starts and widths, to summits in the same order."""


def is_on_a_ridge(target: Target, mode: Mode, climb: Climb) -> bool:
    """Whether climbs from along its flattest direction end at other summits just as high."""
    values, vectors = np.linalg.eigh(mode.scale / mode.widths / mode.widths[:, None])
    step = min(values[-1] ** 0.5, 300) * vectors[:, -1] * mode.widths
    shares = np.outer([-1, 1], 0.5 ** np.arange(8))
    ends = climb(mode.position + np.outer(shares, step), mode.widths)
    level = abs(ends.height - mode.log_density) < LEVEL
    return bool(apart(target, mode, ends.position[level], ends.height[level]).sum() > 1)


def joined(modes: list[Mode], height: float) -> list[Mode]:
    """The modes, with those of that height as one ridge."""
    first, *others = (mode for mode in modes if abs(mode.log_density - height) < LEVEL)
    first.ridge += [point for mode in others for point in (mode.position, *mode.ridge)]
    # Laplace's estimate means little on a ridge, and the least is the least wild.
    first.log_mass = min(mode.log_mass for mode in (first, *others))
    return [mode for mode in modes if mode not in others]


def pieces(mode: Mode, climb: Climb) -> list[Mode]:
    """The mode's connected ridges: its points' shortest spanning tree, cut at each true gap."""
    if len(mode.ridge) < 8:
        return [mode]
    points = np.array([mode.position, *mode.ridge[:_MOST_POINTS]])
    unit = points.std(axis=0) + mode.widths

    def distance(a: Floats, b: Floats) -> Floats:
        return np.asarray(np.linalg.norm((a - b) / unit, axis=-1))

    children, parents = _spanning_tree(distance(points[:, None], points))
    a, b = points[children], points[parents]
    middle, heights, *_ = climb((a + b) / 2, mode.widths)
    left = np.maximum(distance(middle, a), distance(middle, b))
    bridged = (left < _UNBRIDGED * distance(a, b)) & (heights > mode.log_density - 1)
    cut = ~bridged & (distance(a, b) > 0.3)
    labels = np.zeros(len(points), int)
    for child, parent, is_cut in zip(children, parents, cut, strict=True):
        labels[child] = child if is_cut else labels[parent]
    groups = [points[labels == label] for label in np.unique(labels)]
    groups = [group for group in groups if len(group) > 2]
    if len(groups) < 2:
        return [mode]
    return [replace(mode, position=group[0], ridge=list(group[1:])) for group in groups]


def _spanning_tree(distances: Floats) -> tuple[list[int], list[int]]:
    """Prim's algorithm: the points in the order in which they join point 0, and their parents."""
    waiting, nearest = np.arange(1, len(distances)), np.zeros(len(distances), int)
    children = []
    while len(waiting):
        child = int(waiting[distances[waiting, nearest[waiting]].argmin()])
        children.append(child)
        waiting = waiting[waiting != child]
        nearest[waiting[distances[waiting, child] < distances[waiting, nearest[waiting]]]] = child
    return children, nearest[children].tolist()
