"""What a density's builder returns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Density(NamedTuple):
    """`logp(x, *args)` takes a flat vector, and each row of `points` is one such vector."""

    logp: Callable
    args: tuple
    points: np.ndarray


def points_near(centre, spread, *others):
    """The centre, five points within `spread` of it, then `others`.

    The first six are inside the support. The others are outside it, or on a rarely taken branch.
    """
    centre = np.asarray(centre, dtype=float)
    offsets = np.random.default_rng(0).uniform(-1, 1, (5, centre.size))
    return np.vstack([centre, centre + offsets * spread, *others])
