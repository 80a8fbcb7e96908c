"""Logarithms and exponentials with a removable singularity, as statistics uses them."""

import math

from fermiac.graph.arithmetic import isnan, where
from fermiac.graph.maths.exponential import exp, expm1, log, log1p
from fermiac.graph.maths.routines import (
    at_most,
    composite,
    copysign,
    inside_domain,
    polynomial,
    rarely,
    routine,
)
from fermiac.graph.nodes import Node


def _times_logarithm(x: Node, logarithm: Node, y: Node) -> Node:
    """The logarithm stays a node of its own, to be done once if y is data or a single number."""
    void = ~(abs(logarithm) < math.inf) & ~isnan(y)
    return x * where(x.eq(0.0) & void, 0.0, logarithm)


@composite
def xlogy(x: Node, y: Node) -> Node:
    return _times_logarithm(x, log(y), y)


@composite
def xlog1py(x: Node, y: Node) -> Node:
    return _times_logarithm(x, log1p(y), y)


@composite
def entr(x: Node) -> Node:
    return where(x < 0.0, -math.inf, -xlogy(x, x))


@routine(
    None,
    lambda _, x, y: where(x.eq(0.0), 0.0, inside_domain(log(x / y) + 1.0)),
    lambda _, x, y: where(x.eq(0.0), 0.0, -x / y),
)
def rel_entr(x: Node, y: Node) -> Node:
    size = log1p(abs(x - y) / at_most(x, y))
    logarithm = rarely(~(size < math.inf), lambda: log(x) - log(y), copysign(size, x - y))
    edge = where(isnan(x) | isnan(y), math.nan, where(x.eq(0.0) & (y >= 0.0), 0.0, math.inf))
    return where((x > 0.0) & (y > 0.0), x * logarithm, edge)


@routine(None, lambda _, p: 1.0 / (p * (1.0 - p)))
def logit(p: Node) -> Node:
    lead = 2.0 * p - 1.0
    value = copysign(log1p(abs(lead) / at_most(p, 1.0 - p)), lead)
    return rarely(p < 1e-300, lambda: log(p), value)


def _exprel_slope(y: Node, x: Node) -> Node:
    near = polynomial(x, [(k + 1) / math.factorial(k + 2) for k in range(7)])
    return where(abs(x) < 0.03, near, (exp(x) - y) / x)


@routine(None, _exprel_slope)
def exprel(x: Node) -> Node:
    return where(x.eq(0.0), 1.0, where(x.eq(math.inf), x, expm1(x) / x))


def _boxcox_of_logarithm(logarithm: Node, power: Node) -> Node:
    """Through `exprel`, so that the derivative in the power is right at 0."""
    limit = where(power * logarithm < 0.0, -1.0 / power, logarithm)
    return where(abs(logarithm).eq(math.inf), limit, logarithm * exprel(power * logarithm))


@composite
def boxcox(x: Node, power: Node) -> Node:
    return _boxcox_of_logarithm(log(x), power)


@composite
def boxcox1p(x: Node, power: Node) -> Node:
    return _boxcox_of_logarithm(log1p(x), power)
