"""Gauss-Kronrod rules, and QUADPACK's estimate of their error."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fermiac.tracing.control import map_rows
from fermiac.tracing.scipy.functions import EPSILON, Function
from fermiac.tracing.tracer import Array


class Rule(NamedTuple):
    """On [-1, 1]."""

    nodes: tuple[float, ...]
    kronrod: tuple[float, ...]
    gauss: tuple[float, ...]


def _symmetric(*rows: tuple[float, float, float]) -> Rule:
    """From a node and its two weights in each row, down to the node at 0."""
    return Rule(*zip(*[(-x, *weights) for x, *weights in rows[:-1]], *rows[::-1], strict=True))


GK15 = _symmetric(
    (0.9914553711208126, 0.022935322010529224, 0.0),
    (0.9491079123427585, 0.06309209262997856, 0.1294849661688697),
    (0.8648644233597691, 0.10479001032225019, 0.0),
    (0.7415311855993945, 0.14065325971552592, 0.27970539148927664),
    (0.5860872354676911, 0.1690047266392679, 0.0),
    (0.4058451513773972, 0.19035057806478542, 0.3818300505051189),
    (0.20778495500789848, 0.20443294007529889, 0.0),
    (0.0, 0.20948214108472782, 0.4179591836734694),
)
GK21 = _symmetric(
    (0.9956571630258081, 0.011694638867371874, 0.0),
    (0.9739065285171717, 0.032558162307964725, 0.06667134430868814),
    (0.9301574913557082, 0.054755896574351995, 0.0),
    (0.8650633666889845, 0.07503967481091996, 0.1494513491505806),
    (0.7808177265864169, 0.0931254545836976, 0.0),
    (0.6794095682990244, 0.10938715880229764, 0.21908636251598204),
    (0.5627571346686047, 0.12349197626206584, 0.0),
    (0.4333953941292472, 0.13470921731147334, 0.26926671930999635),
    (0.2943928627014602, 0.14277593857706009, 0.0),
    (0.14887433898163122, 0.14773910490133849, 0.29552422471475287),
    (0.0, 0.1494455540029169, 0.0),
)


class Estimate(NamedTuple):
    value: Array
    error: Array
    size: Array
    """The integral of the absolute value."""
    is_resolved: Array
    """Whether the error is less than the integrand's whole variation."""


def heights(rule: Rule, f: Function, left: Array, right: Array) -> Array:
    centre, half = (left + right) / 2, (right - left) / 2
    return map_rows(lambda node: f(centre + half * node), np.array(rule.nodes))


def estimate(rule: Rule, values: Array, width: Array, norm: Callable[..., Array]) -> Estimate:
    """From the integrand's `heights` on an interval."""
    half = width / 2

    def summed(weights: tuple[float, ...], terms: Array) -> Array:
        return (np.reshape(weights, (-1, *[1] * (terms.ndim - 1))) * terms).sum(axis=0)

    total = summed(rule.kronrod, values)
    gap = norm(half * (total - summed(rule.gauss, values)))
    size = norm(half * summed(rule.kronrod, abs(values)))
    variation = norm(half * summed(rule.kronrod, abs(values - total / 2)))
    ratio = np.minimum(200 * gap / variation, 1.0)
    error = np.where(variation == 0, gap, variation * ratio * np.sqrt(ratio))
    error = np.maximum(error, 50 * EPSILON * size)
    return Estimate(half * total, error, size, error != variation)
