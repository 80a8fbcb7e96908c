"""Sums of two exponentials, and the logistic function.

All are rewritten in terms of t = exp(-|x|), so that a value and its derivative share one
exponential. The entries that are given t account for its part in their partial in x.
"""

import numpy as np

from fermiac.graph.arithmetic import fma, isfinite, where
from fermiac.graph.maths.coefficients import LOG_UP_TO_2
from fermiac.graph.maths.exponential import exp_of_negative, log1p_shortfall
from fermiac.graph.maths.routines import at_least, composite, routine
from fermiac.graph.nodes import Node


@routine(lambda x: np.exp(-np.abs(x)))
def _decay(x: Node) -> Node:
    return exp_of_negative(-abs(x))


@routine(lambda a, b: np.where(a == b, 0.0, a - b), lambda *_: 1, lambda *_: -1)
def _gap(a: Node, b: Node) -> Node:
    """Equal infinities are no distance apart."""
    return where(a.eq(b), 0.0, a - b)


def _small_log1p(t: Node) -> Node:
    return fma(*log1p_shortfall(t, LOG_UP_TO_2), t)


@routine(
    lambda x, t: np.where(x < 0, t, 1.0) / (1.0 + t), lambda y, x, t: y * _expit_given(-x, t), None
)
def _expit_given(x: Node, t: Node) -> Node:
    return where(x < 0.0, t, 1.0) * (1.0 / (1.0 + t))


@routine(lambda x, t: np.maximum(x, 0.0) + np.log1p(t), lambda _, x, t: _expit_given(x, t), None)
def _softplus_given(x: Node, t: Node) -> Node:
    return at_least(x, 0.0) + _small_log1p(t)


@routine(
    lambda a, b, _: np.logaddexp(a, b),
    lambda _, a, b, t: _expit_given(_gap(a, b), t),
    lambda _, a, b, t: _expit_given(-_gap(a, b), t),
    None,
)
def _logaddexp_given(a: Node, b: Node, t: Node) -> Node:
    return at_least(a, b) + _small_log1p(t)


def softplus(x: Node) -> Node:
    """log(1 + exp x)."""
    return _softplus_given(x, _decay(x))


@composite
def expit(x: Node) -> Node:
    return _expit_given(x, _decay(x))


@composite
def log_expit(x: Node) -> Node:
    return -_softplus_given(-x, _decay(x))


@composite
def logaddexp(a: Node, b: Node) -> Node:
    for one, other in ((a, b), (b, a)):
        if one.op == "const" and not one.attrs[0].any():
            return softplus(other)
    return _logaddexp_given(a, b, _decay(_gap(a, b)))


@routine(lambda x: np.where(np.isfinite(x), x, 0.0))
def shift_by(x: Node) -> Node:
    """What to take from exponents whose greatest is x. It cancels, so it has no derivative."""
    return where(isfinite(x), x, 0.0)
