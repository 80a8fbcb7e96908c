"""Sums of two exponentials, and the logistic function.

All are rewritten in terms of t = exp(-|x|), so that a value and its derivative share one
exponential. The entries that are given t account for its part, and for that of the log(1 + t)
added to them, in their partial in x.
"""

import numpy as np

from fermiac.graph.arithmetic import fma, isfinite, where
from fermiac.graph.arrays import reduce
from fermiac.graph.maths.coefficients import LOG_UP_TO_2
from fermiac.graph.maths.exponential import exp_of_negative, log1p, log1p_shortfall
from fermiac.graph.maths.routines import at_least, composite, routine
from fermiac.graph.nodes import Node, Operand, broadcast, elementwise

_FEWEST_COMPOUNDED = 8
MOST_COMPOUNDED = 1000  # factors of up to 2 that can't overflow
_DEEPEST = 8


@routine(lambda x: np.exp(-np.abs(x)))
def _decay(x: Node) -> Node:
    return exp_of_negative(-abs(x))


@routine(lambda a, b: np.where(a == b, 0.0, a - b), lambda *_: 1, lambda *_: -1)
def _gap(a: Node, b: Node) -> Node:
    """Equal infinities are no distance apart."""
    return where(a.eq(b), 0.0, a - b)


@routine(np.log1p)
def _small_log1p(t: Node) -> Node:
    return fma(*log1p_shortfall(t, LOG_UP_TO_2), t)


@routine(
    lambda x, t: np.where(x < 0, t, 1.0) / (1.0 + t), lambda y, x, t: y * _expit_given(-x, t), None
)
def _expit_given(x: Node, t: Node) -> Node:
    return where(x < 0.0, t, 1.0) * (1.0 / (1.0 + t))


@routine(lambda x, _: np.maximum(x, 0.0), lambda _, x, t: _expit_given(x, t), None)
def _ramp_given(x: Node, t: Node) -> Node:
    return at_least(x, 0.0)


@routine(
    lambda a, b, _: np.maximum(a, b),
    lambda _, a, b, t: _expit_given(_gap(a, b), t),
    lambda _, a, b, t: _expit_given(-_gap(a, b), t),
    None,
)
def _greater_given(a: Node, b: Node, t: Node) -> Node:
    return at_least(a, b)


def _softplus_given(x: Node, t: Node) -> Node:
    return _ramp_given(x, t) + _small_log1p(t)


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
    t = _decay(_gap(a, b))
    return _greater_given(a, b, t) + _small_log1p(t)


def sum_with_one_logarithm(x: Node) -> Node:
    """The sum of x, with any sum of log(1 + t) in it as the logarithm of a product.

    For compiled code only: the result has no gradient.
    """
    is_worthwhile = _FEWEST_COMPOUNDED <= x.size <= MOST_COMPOUNDED
    if is_worthwhile and (found := _without_logarithms(x, _DEEPEST)):
        return reduce("sum", broadcast(found[0], x.shape), quick=True) + found[1]
    return reduce("sum", x, quick=True)


def _without_logarithms(x: Node, depth: int) -> tuple[Operand, Operand] | None:
    """The rest of x, and the sum of its logarithms, if it has any.

    The rest stays one array, so that huge terms still cancel within a row, as those of
    y x - log(1 + exp x) do. Summed apart, they would swamp all the other rows.
    """
    if x.op == "_small_log1p":
        return 0, log1p(Node("reduce", x.args, ("compound", tuple(range(x.ndim))), (), x.dtype))
    scales = x.op == "multiply" and not all(arg.shape for arg in x.args)
    if not (depth and (scales or x.op in ("add", "subtract", "negative"))):
        return None
    found = [_without_logarithms(a, depth - 1) if a.shape == x.shape else None for a in x.args]
    if not any(found):
        return None
    pairs = [pair or (a, a if scales else 0) for a, pair in zip(x.args, found, strict=True)]
    rests, totals = zip(*pairs, strict=True)
    return elementwise(x.op, *rests), elementwise(x.op, *totals)


@routine(lambda x: np.where(np.isfinite(x), x, 0.0))
def shift_by(x: Node) -> Node:
    """What to take from exponents whose greatest is x. It cancels, so it has no derivative."""
    return where(isfinite(x), x, 0.0)
