"""Tells a map's own failure from a wall of the user's density."""

import numpy as np

from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.tracing.tracer import Array


def unless_overflowed(value: Array, offsets: Array) -> Array:
    """Traced: NaN in place of -inf, if the map has thrown the point this many widths away.

    NUTS turns back from a wall in silence, which would hide the mass that the map can't reach.
    NaN is a divergence, which is counted.
    """
    is_near = abs(offsets).max() < REPARAMETERISATION.furthest_wall
    return np.where(is_near | (value > -np.inf), value, np.nan)
