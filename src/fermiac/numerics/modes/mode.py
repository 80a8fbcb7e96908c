"""A local maximum of a density, and Laplace's approximation about it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.differences import half_widths, hessian, resolution
from fermiac.numerics.settings import NUMERICS

if TYPE_CHECKING:
    from fermiac.model.target import Target
    from fermiac.numerics.modes.labelling import Labelling


@dataclass(eq=False)
class Mode:
    """Plain data: `Mode(**to_data(mode))` rebuilds it."""

    position: Floats
    log_density: float
    widths: Floats
    """How far each coordinate alone can go before the log density falls by a half."""
    log_mass: float
    """Laplace's estimate of the log of the density's integral about it."""
    curvature: Floats | None = None
    """The Hessian of minus the log density in units of `widths`, if it has been measured."""
    ridge: list[Floats] = field(default_factory=list)
    """Other maxima of the same log density, if the mode is a curved ridge."""
    inward: Floats | float = 0.0
    """For each coordinate that lies against a wall, the sign of the way off it; otherwise 0."""
    overshadowed: bool = False
    """Whether a high optimum was passed over as no guide to its mass, like a funnel's tip."""
    is_pole: bool = False
    """Whether it is sharper than floats or the optimiser could resolve."""

    @staticmethod
    def at(density: Density, position: Floats, value: float, reach: Floats | None = None) -> Mode:
        """With its widths, but no correlations yet. `reach` is what `half_widths` gives there."""
        ahead, behind = half_widths(density, position, value) if reach is None else reach
        widths = 0.5 * (ahead + behind)
        return Mode(
            position,
            float(value),
            widths,
            float(value + np.log(math.sqrt(2 * math.pi) * widths).sum()),
            inward=np.trunc(0.55 * (ahead - behind) / widths),
            is_pole=bool((widths < 1e3 * resolution(position)).any()),
        )

    @property
    def centre(self) -> Floats:
        middle = np.mean([self.position, *self.ridge], axis=0)
        return np.asarray(middle + 2 * self.inward * self.widths)

    @property
    def scale(self) -> Floats:
        """The covariance of Laplace's approximation, or one that covers the whole of a ridge."""
        if self.ridge:
            offsets = np.array([self.position, *self.ridge]) - self.centre
            return np.asarray(offsets.T @ offsets / len(offsets) + np.diag(self.widths**2))
        if self.curvature is None:
            return np.diag(self.widths**2)
        values, vectors = np.linalg.eigh(self.curvature)
        values = np.where(values > 1e-12, values, 1.0)
        widths = self.widths * (1 + np.abs(self.inward))
        return np.asarray((vectors / values) @ vectors.T * np.outer(widths, widths))

    def measure_curvature(self, density: Density) -> tuple[float, Floats]:
        """Take correlations into its scale and mass.

        Returns the least curvature, which is 0 on a ridge, and a step of one width that way.
        """
        widths = self.widths
        bends = hessian(density, self.position, self.log_density, widths)
        if bends is None:
            return 1.0, widths
        bends = np.nan_to_num(bends, posinf=0, neginf=0)
        # At a wall or a cusp the widths know better than the second derivatives.
        scale = np.sqrt(np.maximum(bends.diagonal(), 0.5))
        self.curvature = bends / scale / scale[:, None]
        np.fill_diagonal(self.curvature, 1)
        # Elsewhere the derivatives are more exact, and strong correlations leave no room for error.
        exact = np.where((bends.diagonal() > 0.5) & (bends.diagonal() < 2), scale, 1)
        values, vectors = np.linalg.eigh(self.curvature)
        self.widths = widths / exact
        self.log_mass -= np.log(exact).sum() + 0.5 * np.log(np.maximum(abs(values), 1e-12)).sum()
        return float(values[0]), vectors[:, 0] * widths / scale

    def is_apart_from(
        self, density: Density, positions: Floats, values: Floats
    ) -> NDArray[np.bool_]:
        """Which of these optima have a valley on the straight way between them and the mode."""
        apart = np.asarray((abs(positions - self.position) > 0.5 * self.widths).any(axis=1))
        floors = np.minimum(values, self.log_density) - NUMERICS.valley
        joined = np.flatnonzero(apart)
        # Uneven, so as not to keep time with a ripple. The middle settles most, so it comes first.
        shares = np.array([0.52, 0.23, 0.79, 0.98, 0.02, 0.1, 0.37, 0.66, 0.9])
        # A path that ran along a wall would keep falling through it.
        origin = self.position + 0.3 * self.inward * self.widths / len(self.widths)
        at_once = density.budget.affords(len(shares) * len(joined), NUMERICS.batch)
        for part in [shares] if at_once else np.split(shares, [1, 4]):
            path = origin + part[:, None, None] * (positions[joined] - origin)
            joined = joined[density.values(path).min(axis=0) > floors[joined]]
        apart[joined] = False
        return apart

    def scatter(self, density: Density | Target, count: int, rng: np.random.Generator) -> Floats:
        """Positions about the mode, none of them far down its sides."""
        size = len(self.widths)
        positions: Any = np.resize([self.position, *self.ridge], (count, size))
        waiting = np.arange(count)
        for shrink in 0.7 ** np.arange(30):
            steps = rng.normal(size=(len(waiting), size))
            steps = np.where(self.inward, 2 * self.inward * abs(steps), steps)
            trial = positions[waiting] + shrink * self.widths * steps
            near = density.evaluate(trial) > self.log_density - 10 - 2 * size
            positions[waiting[near]], waiting = trial[near], waiting[~near]
            if not len(waiting):
                break
        return np.asarray(positions)


@dataclass(eq=False)
class Findings:
    """Of a search for the modes of a density that is to be sampled."""

    modes: list[Mode] = field(default_factory=list)
    """Those that may hold real mass, heaviest first."""
    light: int = 0
    """How many others there were."""
    labelling: Labelling | None = None
    """If the density has relabellings. The modes are then those of one."""
    axes: list[int] | None = None
    """If the search went along a few coordinates only, those."""
    is_complete: bool = True
    """False if it was still finding modes when it stopped."""
    is_in_doubt: bool = False
    """Whether they may be poor guides to the mass, as there were signs of a funnel."""
    fault: InputError | None = None
    """A sign that the density is improper, which may be only rounding far down a funnel."""


class Cells:
    """A partition of the space: each point belongs to the mode whose normal is highest there."""

    def __init__(self, modes: list[Mode]) -> None:
        self.centres, self.widths = (
            np.array([getattr(mode, name) for mode in modes]) for name in ("position", "widths")
        )
        self.log_volumes = np.log(self.widths).sum(axis=1)

    def scores(self, position: Any) -> Any:
        """Traced: one for each mode."""
        steps = (position - self.centres) / self.widths
        return -0.5 * (steps * steps).sum(axis=1) - self.log_volumes

    def labels(self, positions: Floats) -> NDArray[np.intp]:
        """For positions with any leading axes."""
        with np.errstate(over="ignore"):
            costs = [
                0.5 * (((positions - centre) / widths) ** 2).sum(axis=-1) + volume
                for centre, widths, volume in zip(
                    self.centres, self.widths, self.log_volumes, strict=True
                )
            ]
        return np.asarray(np.argmin(costs, axis=0))


def nearest(modes: list[Mode], points: Floats) -> NDArray[np.intp]:
    """For each point, the index of the mode that is the fewest of its own widths away."""
    rows, least = np.zeros(len(points), np.intp), np.full(len(points), np.inf)
    for k, mode in enumerate(modes if len(modes) > 1 else []):
        with np.errstate(over="ignore"):
            steps = (points - mode.position) / mode.widths
            distance = np.einsum("ij,ij->i", steps, steps)
        rows[distance < least], least = k, np.minimum(least, distance)
    return rows
