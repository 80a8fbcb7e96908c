"""How much of a known mode's mass a set of points may have missed.

The scatter of the values says nothing of a mode that no point came near. So the mode's mass, by
Laplace's approximation, counts as error until enough points can be expected to have fallen on it.
"""

from __future__ import annotations

import numpy as np

from fermiac.integration.settings import SETTINGS
from fermiac.model.parameters import Floats
from fermiac.numerics.modes.mode import Mode


def log_share(mode: Mode, log_density: float) -> float:
    """Of a proposal's points that fall on a mode, given its log density at the top."""
    # A point still counts some way down the sides, which adds to the volume along every axis.
    return float(log_density + mode.log_mass - mode.log_density + 0.2 * len(mode.widths))


def miss_chance(log_shares: Floats, points: float) -> Floats:
    """How much of a mode's mass to doubt, when this share of the points falls on it."""
    seen = points * np.exp(np.minimum(log_shares, 0)) / SETTINGS.enough_hits
    # In many dimensions a guess at a mass may be so far out that no small doubt would be small.
    return np.where(seen < 10, np.exp(-8 * seen), 0)


def points_to_see(log_shares: Floats) -> Floats:
    return np.asarray(SETTINGS.enough_hits * np.exp(-np.clip(log_shares, -600, 0)))
