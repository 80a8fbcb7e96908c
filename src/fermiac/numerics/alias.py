"""The sweep that builds Walker's alias tables, in whole numbers so that no rounding accumulates."""

import numpy as np
from numpy.typing import NDArray


def pair_off(shares: NDArray[np.integer], full: int) -> NDArray[np.intp]:
    """Each slot's alias. `shares`, which average `full`, become what the slots keep for themselves.

    Several tables may be laid end to end: within each, what the light slots lack is exactly what
    the heavy ones have to spare, so no alias crosses from one to the next.
    """
    light, heavy = np.flatnonzero(shares < full), np.flatnonzero(shares > full)
    lacking, spare = np.cumsum(full - shares[light]), np.cumsum(shares[heavy] - full)
    alias = np.arange(len(shares))
    # Heavy slots fill the light ones in order. One that gives too much is filled by the next.
    last_served = np.searchsorted(lacking, spare)
    alias[light] = heavy.repeat(np.diff(last_served, prepend=-1))
    overdrawn = lacking[last_served] - spare
    shares[heavy] = full - overdrawn
    topped = np.flatnonzero(overdrawn)
    alias[heavy[topped]] = heavy[topped + 1]
    return alias
