"""The hyperbolic functions and their inverses, in forms that neither cancel nor overflow."""

import math

import numpy as np

from fermiac.graph.arithmetic import fma, sqrt, where
from fermiac.graph.maths.exponential import exp, expm1, log1p
from fermiac.graph.maths.routines import at_most, copysign, inside_domain, rarely, routine
from fermiac.graph.nodes import Node

_HUGE = 1e150  # squares overflow not far above


def _past_overflow_of_exp(size: Node, otherwise: Node) -> Node:
    def half_exp() -> Node:
        root = exp(0.5 * size)
        return 0.5 * root * root

    return rarely(size > 709.0, half_exp, otherwise)


@routine(np.sinh, lambda _, x: cosh(x))
def sinh(x: Node) -> Node:
    t = expm1(abs(x))
    return copysign(_past_overflow_of_exp(abs(x), 0.5 * (t + t / (t + 1.0))), x)


@routine(np.cosh, lambda _, x: sinh(x))
def cosh(x: Node) -> Node:
    t = exp(abs(x))
    return _past_overflow_of_exp(abs(x), fma(0.5, t, 0.5 / t))


@routine(np.tanh, lambda y, _: (1.0 - y) * (1.0 + y))
def tanh(x: Node) -> Node:
    t = expm1(2.0 * at_most(abs(x), 20.0))
    return copysign(t / (t + 2.0), x)


def _log1p_or_log_of_twice(size: Node, excess: Node) -> Node:
    huge = size > _HUGE
    return log1p(where(huge, size, excess)) + where(huge, math.log(2), 0.0)


@routine(np.arcsinh, lambda y, x: 1.0 / where(abs(x) > _HUGE, abs(x), sqrt(1.0 + x * x)))
def arcsinh(x: Node) -> Node:
    excess = abs(x) + x * x / (1.0 + sqrt(fma(x, x, 1.0)))
    return copysign(_log1p_or_log_of_twice(abs(x), excess), x)


@routine(np.arccosh, lambda _, x: inside_domain(1.0 / (sqrt(x - 1.0) * sqrt(x + 1.0))))
def arccosh(x: Node) -> Node:
    t = where(x < 1.0, math.nan, x - 1.0)
    return _log1p_or_log_of_twice(x, t + sqrt(fma(t, t, t + t)))


@routine(np.arctanh, lambda _, x: 1.0 / ((1.0 - x) * (1.0 + x)))
def arctanh(x: Node) -> Node:
    size = where(abs(x) > 1.0, math.nan, abs(x))
    return copysign(0.5 * log1p((size + size) / (1.0 - size)), x)
