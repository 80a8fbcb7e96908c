"""Tests one cause of a failed run: a density that is unbounded at a wall which is no bound.

At a bound the logarithm of the distance makes such a pole harmless. At a wall that moves with the
parameters, as at the end of a shifted Weibull's support, no coordinate does.
"""

import numpy as np

from fermiac.mcmc.move import Chunk
from fermiac.mcmc.settings.coordinates import COORDINATES
from fermiac.model.target import Target
from fermiac.numerics.density import Density


def pole_at_a_wall(target: Target, draws: Chunk) -> str:
    """The problem, if near the highest draw it rises as a power of the distance to a wall."""
    space, density, values = target.space, Density.of(target), draws.log_densities.ravel()
    positions = draws.positions.reshape(len(values), -1)
    top = positions[values.argmax()]
    axes = np.flatnonzero(~space.discrete)[: COORDINATES.pole_axes]
    steps = (np.eye(1, space.dimension, axis)[0] * positions[:, axis].std() for axis in axes)
    with target.probing(), np.errstate(all="ignore"):
        for step in (sign * step for step in steps for sign in (1, -1)):
            inside, outside = 0.0, 1.0
            if density.values(top + step) > -np.inf:
                continue
            for _ in range(45):
                is_inside = (
                    density.values(top + (middle := (inside + outside) / 2) * step) > -np.inf
                )
                inside, outside = (middle, outside) if is_inside else (inside, middle)
            nearer = top + np.outer(inside - np.array([1e-5, 1e-7, 1e-9]), step)
            powers = np.diff(density.values(nearer)) / np.log(100)
            if powers.min() > 0.02 and np.ptp(powers) < 0.2 * powers.min():
                return _worded(space.describe(top + inside * step), float(powers.mean()))
    return ""


def _worded(place: str, power: float) -> str:
    verdict = "That piles mass into a thin sheet, which chains can hardly follow"
    verdict = verdict if power < 0.98 else "So steep a rise holds infinite mass"
    return (
        f"The density rises without bound towards a wall near {place}, as the distance to the "
        f"power -{power:.2g}. {verdict}. Make the distance from the wall a parameter of its own, "
        "declared as fm.positive(), or keep the prior away from this region."
    )
