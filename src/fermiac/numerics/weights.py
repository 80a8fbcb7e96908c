"""Two ways to even out importance weights, so that a few points don't decide a fit."""

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.results.weighted import effective_size, normalised


def tempered(log_weights: Floats, ess: float) -> tuple[Floats, float]:
    """The weights to the greatest power, up to 1, at which they have this effective sample size.

    Returns them, normalised, and the power (Koblents and Míguez 2015).
    """
    ess = min(ess, 0.7 * np.isfinite(log_weights).sum())
    power = 1.0
    while effective_size(weights := normalised(power * log_weights)) < ess:
        power *= 0.7
    return weights, power


def truncated(weights: Floats) -> Floats:
    """None is left above √n times their mean (Ionides 2008)."""
    return weights.clip(max=weights.sum() / len(weights) ** 0.5)
