"""Poles, whose mass lies partly closer to them than floats can reach.

Beside a pole the density is taken to be a power of the distance, measured just outside that zone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.model.pointwise import Floats
from fermiac.numerics.optimisers.line import from_ordinal, ordinal
from fermiac.variates.pieces import NARROW, Pieces, flat

_REACHES_AT_ZERO = (1e-290, 1e-140, 1e-60, 1e-12)  # a formula may overflow at the nearer ones
_STEPS = 16.0 ** np.arange(3)


class Pole(NamedTuple):
    """On one side of `place`: log density = log_pdf - power * log(distance / reach)."""

    place: float
    side: int
    reach: float
    log_pdf: float
    power: float
    farther_power: float

    def log_density(self, distance: Floats) -> Floats:
        return np.asarray(self.log_pdf - self.power * (np.log(distance) - np.log(self.reach)))

    def log_mass(self, power: float) -> float:
        """Within reach, were that the power."""
        return float(self.log_pdf + np.log(self.reach) - np.log(max(1 - power, 0)))

    def ladder(self) -> Floats:
        """Cuts from the pole outwards, between which polynomials fit with no need to split."""
        return from_ordinal(
            ordinal(self.place) + self.side * NARROW * np.array([0, 1, 2, 4, 8, 16])
        )

    def pieces(self) -> Pieces:
        """The nearest floats, each with its exact mass."""
        edges = from_ordinal(ordinal(self.place) + self.side * np.arange(NARROW + 1))
        distance, rise = abs(edges - self.place), 1 - self.power
        within = self.log_mass(self.power) + rise * (np.log(distance[1:]) - np.log(self.reach))
        log_mass = within + np.log(-np.expm1(rise * np.log(distance[:-1] / distance[1:])))
        return flat(np.minimum(edges[:-1], edges[1:]), np.maximum(edges[:-1], edges[1:]), log_mass)


def find_poles(
    log_density: Callable[[Floats], Floats], peaks: Floats, support: tuple[float, float]
) -> list[Pole]:
    """Among the peaks, 0 and the ends of the support."""
    low, high = support

    def inside(x: Floats) -> Floats:
        values, within = np.full(x.shape, -np.inf), (low < x) & (x < high)
        values[within] = log_density(x[within])
        return values

    # A formula gives no finite value at its pole, so a maximisation stops one float short of it.
    peaks = peaks[abs(peaks) > _REACHES_AT_ZERO[-1]]
    around = from_ordinal(ordinal(peaks)[:, None] + np.array([0, -1, 1]))
    peaks = around[np.arange(len(peaks)), np.isfinite(inside(around)).argmin(1)]
    places = np.union1d(peaks, [end for end in support if 0 < abs(end) < np.inf])
    reaches = np.append(NARROW * np.spacing(abs(places)), _REACHES_AT_ZERO)
    places = np.append(places, np.zeros(len(_REACHES_AT_ZERO)))
    poles: dict[tuple[float, int], Pole] = {}
    for side in (-1, 1):
        x = places[:, None] + side * reaches[:, None] * _STEPS
        log_pdfs, distances = inside(x), abs(x - places[:, None])
        near, far = (-np.diff(log_pdfs) / np.diff(np.log(distances))).T
        steady = (near > 1e-3) & (abs(near - far) < 0.1 * near)
        for i in np.flatnonzero(steady):
            # Farther from 0, a power law counts only if the formula breaks down nearer in.
            if places[i] == 0 and np.isfinite(log_pdfs[:i][places[:i] == 0]).all(1).any():
                continue
            pole = Pole(places[i], side, distances[i, 0], log_pdfs[i, 0], near[i], far[i])
            if pole.power > 1 - 1e-9:
                raise InputError(
                    f"the density has no finite integral: near x = {pole.place:.10g} it grows as "
                    f"the distance to the power -{pole.power:.4g}"
                )
            poles[pole.place, side] = pole
    return list(poles.values())


def patched(poles: list[Pole], x: Floats, values: Floats) -> Floats:
    """The log density with each pole's power law in its place."""
    for pole in poles:
        distance = pole.side * (x - pole.place)
        near = (distance > 0) & (distance < pole.reach)
        values[near] = pole.log_density(distance[near])
        # Rounding in the formula can spread the pole's own infinity over a few floats.
        values[(abs(distance) < pole.reach) & (values == np.inf)] = -np.inf
    return values
