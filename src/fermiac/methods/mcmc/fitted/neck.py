"""Weighs the neck of a funnel, which chains without a gradient can all miss and still agree.

A shift and a rescaling T carries middling draws to the highest ones, and so carries those further
down the neck. The mean of p(Tx) |T| / p(x) over the draws that land above a level is the mass there
that T reaches, which is a lower bound on all of it.
"""

import numpy as np

from fermiac.methods.mcmc.move import Stretch
from fermiac.methods.mcmc.running.causes import FUNNEL_ADVICE
from fermiac.methods.mcmc.search.differences import finite_or_lowest
from fermiac.methods.target import Target

_STRATA = (0.6, 0.75, 0.87, 0.97)  # quantiles of the log density: T carries one pair to the other
_HIGHEST = 0.001  # the share of the draws above the level
_MISSABLE = 0.004
_PROBES = 2000
_GREATEST_RATIO = 6.0  # so that a few probes can't raise a false alarm


def missed_neck(target: Target, draws: Stretch) -> list[str]:
    values = draws.log_densities.ravel()
    positions = draws.positions.reshape(len(values), -1)
    if len(values) < 1 / _HIGHEST:
        return []
    order = np.argsort(values)
    _, middling, _, high, _ = np.split(order, (np.array(_STRATA) * len(order)).astype(int))
    rows = order[np.linspace(_STRATA[1] * len(order), len(order) - 1, _PROBES).astype(int)]
    before, after = positions[middling], positions[high]
    with target.probing(), np.errstate(all="ignore"):
        scale = np.nan_to_num(after.std(axis=0) / before.std(axis=0), nan=1, posinf=1)
        shift = after.mean(axis=0) - before.mean(axis=0)
        # The coordinate that runs along the funnel is only shifted.
        along = abs(shift) > before.std(axis=0)
        scale = np.where(along, 1, scale)
        carried = after.mean(axis=0) + scale * (positions[rows] - before.mean(axis=0))
        heights = finite_or_lowest(target, carried)
        ratios = np.minimum(np.exp(heights - values[rows] + np.log(scale).sum()), _GREATEST_RATIO)
    above = heights > np.quantile(values, 1 - _HIGHEST)
    mass = (1 - _STRATA[1]) * np.mean(ratios * above)
    if not mass > _HIGHEST + _MISSABLE:
        return []
    place = target.space.describe(carried[np.argmax(ratios * above)])
    return [
        f"About {mass:.1%} or more of the mass lies in a narrow region that the chains hardly "
        f"enter, as at {place}. The likely cause is a funnel. {FUNNEL_ADVICE}"
    ]
