"""Cuts a box at the poles inside it, which are then limits that a change of variables flattens.

Only a pole along a whole plane of one coordinate is cut at. One at a single point would become a
corner, which nothing flattens, and the errors of the many parts would all be too small together.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fermiac.integration.box import FAR, Box
from fermiac.integration.integrand import Integrand
from fermiac.integration.search import PilotSearch
from fermiac.integration.settings import SETTINGS
from fermiac.model.parameters import Floats
from fermiac.numerics.optimisers.line import from_ordinal, ordinal, refine_maxima
from fermiac.results.estimate import Estimate

_NEAR, _FARTHER = 1e-11, 1e-7  # of the way from a pole to the nearer limit, or to a distance of 1
_ASIDE = 0.01  # likewise, by which the other coordinates are moved


def parts_of(found: PilotSearch) -> list[Box]:
    """Just the whole box if it has no poles, or too many."""
    box = found.integrand.box
    cuts: list[set[float]] = [set() for _ in range(box.dimension)]
    for mode, location in zip(found.modes, found.locations, strict=True):
        for axis in np.flatnonzero(mode.widths < 100 * _FARTHER):  # a wider mode is no pole
            with found.integrand.function.probing(), np.errstate(all="ignore"):
                cuts[axis].update(_poles(found.integrand, location, int(axis)))
        if math.prod(len(places) + 1 for places in cuts) > SETTINGS.most_parts:
            return [box]
    ends = (sorted({low, *xs, high}) for low, xs, high in zip(box.low, cuts, box.high, strict=True))
    return [
        box.part(np.array(pairs)) for pairs in itertools.product(*map(itertools.pairwise, ends))
    ]


def _poles(integrand: Integrand, location: Floats, axis: int) -> list[float]:
    """The very float near a mode at which the function grows as a power, if there is one."""
    box = integrand.box
    rooms = np.minimum.reduce([location - box.low, box.high - location, 1 + abs(location)])
    x, room = location[axis], rooms[axis]
    if _NEAR * room < 8 * np.spacing(abs(x)):
        return []

    def log_sizes(x: Floats) -> Floats:
        points = np.tile(location + _ASIDE * rooms, (x.size, 1))
        points[:, axis] = x.ravel()
        return np.log(integrand.sizes(points).reshape(x.shape))

    around = x + room * _ASIDE / 10 * np.arange(-1, 2)
    if not len(tops := refine_maxima(log_sizes, around, log_sizes(around), flat=1e-3).maxima):
        return []
    # A formula gives no finite value at its pole, so the search stops one float short of it.
    beside = from_ordinal(ordinal(tops[0]) + np.array([0, -1, 1]))
    x = beside[(log_sizes(beside) < np.inf).argmin()] if abs(tops[0]) > room / FAR else 0.0
    near, farther = log_sizes(x + room * np.outer([_NEAR, _FARTHER], [-1, 1])).max(axis=1)
    return [float(x)] if near - farther > SETTINGS.pole_power * np.log(_FARTHER / _NEAR) else []


def summed(parts: Sequence[Estimate]) -> Estimate:
    """Of independent estimates, with the fewest degrees of freedom that any has."""
    value, error = sum(x.value for x in parts), np.hypot.reduce([x.error for x in parts])
    evaluations = sum(x.evaluations for x in parts)
    return Estimate(
        value,
        error,
        evaluations=evaluations,
        method=parts[0].method,
        problems=list(dict.fromkeys(problem for x in parts for problem in x.problems)),
        notes=list(dict.fromkeys(note for x in parts for note in x.notes)),
        compiled=parts[0].compiled,
        compile_note=parts[0].compile_note,
        degrees_of_freedom=min(filter(None, (x.degrees_of_freedom for x in parts)), default=None),
        history=[(evaluations, value, error)],
    )
