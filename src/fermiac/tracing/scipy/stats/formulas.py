"""Constants and small formulas that several families use."""

import math
from typing import Any

import numpy as np
from numpy import where

from fermiac.tracing.scipy.stats.family import Level, inf
from fermiac.tracing.tracer import Array

LOG_2, LOG_PI, LOG_ROOT_2PI = math.log(2), math.log(math.pi), 0.5 * math.log(2 * math.pi)
POSITIVE, UNIT = (0, inf), (0, 1)


def is_finite(x: Array) -> Array:
    return abs(x) < inf


def bell(z: Array) -> Array:
    return -0.5 * z * z


def symmetric(u: Level, lower_half: Any) -> Array:
    """A quantile of a symmetric law, from a formula for levels up to a half."""
    z = lower_half(np.minimum(u.p, u.q))
    return where(u.p <= u.q, z, -z)


def softplus(x: Array) -> Array:
    return np.logaddexp(0.0, x)
