"""Tail areas of the gamma, beta and t distributions, and the exponential integrals.

The tail on the far side of x from the mean is a density times a continued fraction (DiDonato and
Morris, 1992), and the other is its complement. Densities are in the saddle-point form of Loader
(2000), in which nothing cancels for large shapes.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import fma, sqrt, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.coefficients import EXP1
from fermiac.graph.maths.differences import slope_of_positive
from fermiac.graph.maths.exponential import exp, expm1, log, log1p, log1p_shortfall
from fermiac.graph.maths.gamma import betaln, gammaln1p, psi, stirling_error
from fermiac.graph.maths.logarithms import xlogy
from fermiac.graph.maths.normal import ndtr
from fermiac.graph.maths.routines import (
    MOST_TERMS,
    TOLERANCE,
    at_least,
    at_most,
    composite,
    continued_fraction,
    copysign,
    exact_sum,
    inside_domain,
    polynomial,
    rarely,
    routine,
    special,
)
from fermiac.graph.nodes import Node, Operand, as_node

_NEARLY_NORMAL = 1e10  # a fraction takes about 5 ∛shape terms at the mean
_NORMAL_DF = 1e30  # no float tells this t distribution from the normal


def _series(needed: Operand, a: Node, factor: Callable[[Node], Node]) -> Node:
    """The sum of factor(1) ... factor(n) / (n! (a + n)) from n = 1."""

    def step(i: Node, state: list[Node]) -> list[Node]:
        n, power, total = state
        power = power * factor(n) / n
        more = (abs(power) > TOLERANCE * abs(total)) & (i < MOST_TERMS)
        return [more, n + 1.0, power, total + power / (a + n)]

    return while_loop(needed, step, [1.0, 1.0, 0.0])[2]


def _deviance(a: Node, x: Node, excess: Node) -> Node:
    """x - a - a log(x / a), given the excess x - a to full precision."""
    f, ratio = excess / a, x / a
    s, factor = log1p_shortfall(f)
    logarithm = rarely((ratio < 1e-300) | (ratio > 1e300), lambda: log(x) - log(a), log(ratio))
    return where((f > -0.29) & (f < 0.41), -a * (s * factor), fma(-a, logarithm, excess))


def _skewed_normal(deviance: Node, side: Node, skewness: Node) -> Node:
    """A lower tail from the signed root of the deviance, with an error of order 1 / shape."""
    return ndtr(copysign(sqrt(2.0 * deviance), side) + skewness * (1 / 6))


def _gamma_weight(a: Node, deviance: Node) -> Node:
    """xᵃ exp(-x) / Γ(a)."""
    return sqrt(a * (0.5 / math.pi)) * exp(-deviance - stirling_error(a))


def gamma_density(a: Node, x: Node) -> Node:
    inside = _gamma_density_inside(a, x)
    at_zero = where(a > 1.0, 0.0, where(a < 1.0, math.inf, 1.0))
    return where(x.eq(0.0), at_zero, where(x.eq(math.inf), 0.0, inside))


def _reference_gamma_density(a: Any, x: Any) -> Any:
    return np.exp((a - 1) * np.log(x) - x - special().gammaln(a))


@routine(
    _reference_gamma_density,
    lambda y, a, x: y * (log(x) - psi(a)),
    lambda y, a, x: y * ((a - 1.0) / x - 1.0),
)
def _gamma_density_inside(a: Node, x: Node) -> Node:
    return _gamma_weight(a, _deviance(a, x, x - a)) / x


def upper_gamma_fraction(needed: Node, a: Node, x: Node) -> Node:
    first = (x - a) + 1.0
    return continued_fraction(needed, first, lambda m: (m * (a - m), fma(m, 2.0, first)))


def gamma_slope_in_shape(y: Node, a: Node, x: Node, upper: Node) -> Node:
    smaller = where(y < 0.5, upper, 1.0 - upper)
    slope = slope_of_positive(lambda a: gamma_tail(a, x, smaller), a, a / sqrt(1.0 + a))
    return where(y < 0.5, slope, -slope)


@routine(
    lambda a, x, upper: np.where(upper, special().gammaincc(a, x), special().gammainc(a, x)),
    gamma_slope_in_shape,
    lambda _, a, x, upper: (1.0 - 2.0 * upper) * inside_domain(gamma_density(a, x)),
    None,
)
def gamma_tail(a: Node, x: Node, upper: Node) -> Node:
    def lower_terms(m: Node) -> tuple[Node, Node]:
        share, shifted = x / (a + fma(m, 2.0, -1.0)), fma(m, 2.0, 1.0)
        b = fma(m, share, m) + (a + m) / (a + shifted) * ((a - x) + shifted)
        return (a + (m - 1.0)) * m * share * share, b

    def upper_for_small_shape() -> Node:
        rest = log1p(a * _series(True, a, lambda _: -x))
        return -expm1(fma(a, log(x), rest - gammaln1p(a)))

    wants_upper, right = upper > 0.0, x - a >= 0.5
    deviance = _deviance(a, x, x - a)
    weight = _gamma_weight(a, deviance)
    needed = (weight > 0.0) & (a < _NEARLY_NORMAL)
    below = continued_fraction(needed & ~right, a / (a + 1.0) * ((a - x) + 1.0), lower_terms)
    tail = weight / where(right, upper_gamma_fraction(needed & right, a, x), below)
    tail = where(needed, tail, 0.0)
    value = where(right.eq(wants_upper), tail, 1.0 - tail)
    value = rarely(needed & wants_upper & ~right & (a < 0.1), upper_for_small_shape, value)
    sign = where(wants_upper, -1.0, 1.0)
    value = rarely(
        (weight > 0.0) & ~needed,
        lambda: _skewed_normal(deviance, sign * (x - a), 2.0 * sign / sqrt(a)),
        value,
    )
    value = where(a.eq(0.0), 1.0 - upper, value)
    return where((a >= 0.0) & (x >= 0.0) & (abs(x - a) + a > 0.0), value, math.nan)


@composite
def gammainc(a: Node, x: Node) -> Node:
    return gamma_tail(a, x, 0.0)


@composite
def gammaincc(a: Node, x: Node) -> Node:
    return gamma_tail(a, x, 1.0)


def _log_beta_area_for_small_shape(a: Node, b: Node, x: Node) -> Node:
    """Every term is proportional to a, so the complement keeps its digits however near 0 it is."""
    growth = as_node(0.0)  # log Γ(b + a) / Γ(b) is taken at b + 8, by the midpoint rule
    for k in range(8):
        growth = fma(a / (b + k), 1.0 + growth, growth)
    middle = fma(a, 0.5, b + 8.0)
    rise = a * (psi(middle) - (a / middle) * (a / middle) * (1.0 + 1.0 / middle) * (1 / 24))
    rest = log1p(a * _series(True, a, lambda n: (n - b) * x))
    return fma(a, log(x), rise) + (rest - gammaln1p(a)) - log1p(growth)


def _beta_slope_in_shape(area: Node, a: Node, b: Node, x: Node, y: Node) -> Node:
    def smaller_tail(a: Node) -> Node:
        pairs = zip((a, b, x, y), (b, a, y, x), strict=True)
        return beta_tail(*(where(area < 0.5, one, other) for one, other in pairs))

    slope = slope_of_positive(smaller_tail, a, a / sqrt(1.0 + a / (a + b) * b))
    return where(area < 0.5, slope, -slope)


@routine(
    lambda a, b, x, y: np.where(x < y, special().betainc(a, b, x), special().betaincc(b, a, y)),
    _beta_slope_in_shape,
    lambda area, a, b, x, y: -_beta_slope_in_shape(1.0 - area, b, a, y, x),
    lambda _, a, b, x, y: inside_domain(exp(xlogy(a - 1.0, x) + xlogy(b - 1.0, y) - betaln(a, b))),
    lambda *_: np.False_,  # its part is counted with x
)
def beta_tail(a: Node, b: Node, x: Node, y: Node) -> Node:
    """The area below x, where y is 1 - x. The smaller of the two is taken as exact."""
    n, rest = exact_sum(a, b)
    shortfall = where(x < y, fma(-rest, x, fma(-n, x, a)), fma(rest, y, fma(n, y, -b)))  # a - n x
    deviance = _deviance(a, n * x, -shortfall) + _deviance(b, n * y, shortfall)
    errors = stirling_error(n) - stirling_error(a) - stirling_error(b)
    variance = at_most(a, b) * (at_least(a, b) / n)
    weight = sqrt(variance * (0.5 / math.pi)) * exp(errors - deviance)
    left = shortfall + (y - x) > 0.0
    p, q, u, v = (where(left, *pair) for pair in ((a, b), (b, a), (x, y), (y, x)))
    start = where(left, shortfall, -shortfall) + 1.0

    def terms(m: Node) -> tuple[Node, Node]:
        share = u / (p + fma(m, 2.0, -1.0))
        shared = m * ((q - m) * share)
        below = m + shared + (p + m) / (p + fma(m, 2.0, 1.0)) * fma(m, 1.0 + v, start)
        return (p + (m - 1.0)) * share * shared * (n + (m - 1.0)), below

    needed = (weight > 0.0) & (variance < _NEARLY_NORMAL)
    tail = where(needed, weight / continued_fraction(needed, p / (p + 1.0) * start, terms), 0.0)
    value = rarely(
        (weight > 0.0) & ~needed,
        lambda: _skewed_normal(deviance, -shortfall, 2.0 * ((b - a) / n) / sqrt(variance)),
        where(left, tail, 1.0 - tail),
    )

    def for_small_shape() -> Node:
        logarithm = _log_beta_area_for_small_shape(p, q, u)
        return where(left, exp(logarithm), -expm1(logarithm))

    value = rarely((p < 1e-3) & (u > 0.0) & (u < 1.0) & (variance > 0.0), for_small_shape, value)
    # With a shape of 0 or infinity, all the mass is at one end.
    at_zero, at_one = a.eq(0.0) | b.eq(math.inf), b.eq(0.0) | a.eq(math.inf)
    value = where(at_zero, x > 0.0, where(at_one, y.eq(0.0), value))
    defined = (a >= 0.0) & (b >= 0.0) & (x >= 0.0) & (y >= 0.0) & ~(a.eq(b) & at_zero)
    return where(defined, value, math.nan)


@composite
def betainc(a: Node, b: Node, x: Node) -> Node:
    return beta_tail(a, b, x, 1.0 - x)


@composite
def betaincc(a: Node, b: Node, x: Node) -> Node:
    return beta_tail(b, a, 1.0 - x, x)


def _t_density(_: Node, df: Node, t: Node) -> Node:
    df = at_most(df, _NORMAL_DF)
    return exp(-0.5 * (df + 1.0) * log1p(t * t / df) - betaln(0.5 * df, 0.5)) / sqrt(df)


def _t_slope_in_df(_: Node, df: Node, t: Node) -> Node:
    df = at_most(df, _NORMAL_DF)
    slope = slope_of_positive(lambda df: stdtr(df, -abs(t)), df, df)
    return where(t < 0.0, slope, -slope)


@routine(None, _t_slope_in_df, _t_density)
def stdtr(df: Node, t: Node) -> Node:
    df = at_most(df, _NORMAL_DF)
    odds = t * t / df
    tail = 0.5 * beta_tail(0.5 * df, 0.5, 1.0 / (1.0 + odds), 1.0 / (1.0 + 1.0 / odds))
    return where(df > 0.0, where(t < 0.0, tail, 1.0 - tail), math.nan)


@routine(None, lambda _, x: -exp(-x) / x)
def exp1(x: Node) -> Node:
    near = fma(x, polynomial(x, EXP1), -np.euler_gamma) - log(x)
    far = exp(-x) / upper_gamma_fraction((x > 1.0) & (x < 750.0), as_node(0.0), x)
    return where(x > 1.0, far, near)


@routine(None, lambda _, x: exp(x) / x)
def expi(x: Node) -> Node:
    near = _series((x > 0.0) & (x < 50.0), as_node(0.0), lambda _: x) + (log(x) + np.euler_gamma)
    x_or_less = at_most(x, 720.0)
    root, factorials = exp(0.5 * x_or_less), [float(math.factorial(k)) for k in range(24)]
    far = root * (polynomial(1.0 / x_or_less, factorials) / x_or_less) * root
    return where(x < 0.0, -exp1(-x), where(x < 50.0, near, far))
