"""The error function, the normal distribution function, and their inverses.

Every tail is exp(-x²) times erfcx(x), which one ratio of polynomials gives for all positive x.
"""

import math

from fermiac.graph.arithmetic import fma, sqrt, where
from fermiac.graph.maths import coefficients as c
from fermiac.graph.maths.exponential import exp, exp_of_negative, exp_of_sum, expm1, log
from fermiac.graph.maths.routines import at_most, copysign, polynomial, rarely, routine
from fermiac.graph.nodes import Node

_ERF_SLOPE, _ROOT_HALF = 2 / math.sqrt(math.pi), math.sqrt(0.5)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def _erfcx_ratio(x: Node) -> Node:
    """For x from 0 to where the polynomials overflow."""
    return polynomial(x, c.ERFCX_ABOVE) / polynomial(x, c.ERFCX_BELOW)


def _erfcx_of_positive(x: Node) -> Node:
    return rarely(x > 1e8, lambda: 0.5 * _ERF_SLOPE / x, _erfcx_ratio(x))


def _exp_of_square(x: Node, factor: float) -> Node:
    """exp(factor x²), for a factor that is a power of two, without the square's rounding."""
    square = factor * x * x
    return exp_of_sum(square, fma(factor * x, x, -square))


def _erfcx_slope(y: Node, x: Node) -> Node:
    z = 1.0 / (x * x)
    return where(x > 100.0, y / x * polynomial(z, (-1.0, 1.0, -2.5)), 2.0 * x * y - _ERF_SLOPE)


@routine(None, _erfcx_slope)
def erfcx(x: Node) -> Node:
    positive = _erfcx_of_positive(abs(x))
    return rarely(x < 0.0, lambda: 2.0 * _exp_of_square(x, 1.0) - positive, positive)


@routine(None, lambda _, x: _ERF_SLOPE * exp(-x * x))
def erf(x: Node) -> Node:
    size = at_most(abs(x), 6.0)
    z = size * size
    near = fma(size, _ERF_SLOPE, size * z * polynomial(z, c.ERF))
    return copysign(where(size < 0.75, near, fma(-exp_of_negative(-z), _erfcx_ratio(size), 1.0)), x)


@routine(None, lambda _, x: -_ERF_SLOPE * exp(-x * x))
def erfc(x: Node) -> Node:
    tail = _exp_of_square(x, -1.0) * _erfcx_ratio(at_most(abs(x), 30.0))
    return where(x < 0.0, 2.0 - tail, tail)


@routine(None, lambda _, x: exp(-0.5 * x * x) * (1 / _ROOT_TWO_PI))
def ndtr(x: Node) -> Node:
    tail = _exp_of_square(x, -0.5) * (0.5 * _erfcx_ratio(at_most(abs(x) * _ROOT_HALF, 30.0)))
    return where(x > 0.0, 1.0 - tail, tail)


@routine(None, lambda _, x: (2 / _ROOT_TWO_PI) / erfcx(-_ROOT_HALF * x))
def log_ndtr(x: Node) -> Node:
    """One logarithm serves both sides. On the right, what 1 - tail rounds away is added back."""
    scaled = 0.5 * _erfcx_of_positive(abs(x) * _ROOT_HALF)
    tail = _exp_of_square(x, -0.5) * scaled
    rest = 1.0 - tail
    return log(where(x > 0.0, rest, scaled)) + where(x > 0.0, (1.0 - rest) - tail, -0.5 * x * x)


def _erfinv(x: Node, one_less_square: Node) -> Node:
    """x times a smooth function of w = -log(1 - x²), the variable that Giles (2011) uses."""
    w = -log(one_less_square)

    def far() -> Node:
        t = sqrt(w) - 3.0
        ratio = polynomial(t, c.ERFINV_FAR_ABOVE) / polynomial(t, c.ERFINV_FAR_BELOW)
        return where(w < math.inf, ratio, w)

    return x * rarely(w > 9.0, far, polynomial(w, c.ERFINV_ABOVE) / polynomial(w, c.ERFINV_BELOW))


@routine(None, lambda y, _: exp(y * y) * (1 / _ERF_SLOPE))
def erfinv(x: Node) -> Node:
    return _erfinv(x, fma(-x, x, 1.0))


@routine(None, lambda y, _: exp(y * y) * (-1 / _ERF_SLOPE))
def erfcinv(x: Node) -> Node:
    return _erfinv(1.0 - x, x * (2.0 - x))


@routine(None, lambda y, _: _ROOT_TWO_PI * exp(0.5 * y * y))
def ndtri(p: Node) -> Node:
    return _erfinv(fma(p, 2.0, -1.0) * math.sqrt(2), p * fma(p, -4.0, 4.0))


@routine(None, lambda y, _: (0.5 * _ROOT_TWO_PI) * erfcx(-_ROOT_HALF * y))
def ndtri_exp(x: Node) -> Node:
    def past_underflow() -> Node:
        size = sqrt(-x)
        for _ in range(5):  # each pass gains three digits
            size = sqrt(log(0.5 * erfcx(size)) - x)
        return where(x > -math.inf, size * -math.sqrt(2), x)

    lead = expm1((x + c.LN2[0]) + c.LN2[1]) * math.sqrt(2)
    return rarely(x < -700.0, past_underflow, _erfinv(lead, -4.0 * exp(x) * expm1(x)))
