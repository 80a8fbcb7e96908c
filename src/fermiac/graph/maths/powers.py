"""Powers. The logarithm carries extra digits, since the exponent multiplies its error."""

import math

import numpy as np

from fermiac.graph.arithmetic import fma, sqrt, where
from fermiac.graph.maths.exponential import exp, exp_of_sum, log, precise_log, split_logarithm
from fermiac.graph.maths.routines import (
    LEAST_NORMAL,
    bits_of,
    copysign,
    is_odd,
    is_whole,
    rarely,
    routine,
)
from fermiac.graph.nodes import Node, as_node

_MOST_FACTORS = 16  # beyond this, the rounding errors of repeated squaring show


def _exp_of_product(y: Node, high: Node, low: Node) -> Node:
    product = where(high.eq(0.0), 0.0, y * high)
    return exp_of_sum(product, where(high.eq(0.0), 0.0, fma(y, low, fma(y, high, -product))))


@routine(lambda x, y, *_: np.power(x, y), None, lambda z, x, y, high, _: z * high, None, None)
def _power_of_constant(x: Node, y: Node, high: Node, low: Node) -> Node:
    return _exp_of_product(y, high, low)


@routine(lambda x: x * np.sqrt(x), lambda _, x: 1.5 * sqrt(x))
def _root_cubed(x: Node) -> Node:
    return x * sqrt(x)


def _by_squaring(x: Node, n: int) -> Node:
    if n < 2:
        return x if n else as_node(1.0)
    root = _by_squaring(x, n // 2)
    return root * root * x if n % 2 else root * root


def _simpler_power(x: Node, y: Node) -> Node | None:
    if y.op == "const" and not y.shape:
        exponent = float(y.attrs[0])
        size = abs(exponent)
        if size.is_integer() and size <= _MOST_FACTORS:
            positive = _by_squaring(x, int(size))
        elif size in (0.5, 1.5):
            positive = sqrt(x) if size == 0.5 else _root_cubed(x)
        else:
            return None
        return 1.0 / positive if exponent < 0 else positive
    if x.op == "const" and ((x.attrs[0] >= LEAST_NORMAL) & (x.attrs[0] < math.inf)).all():
        return _power_of_constant(x, y, *split_logarithm(x))
    return None


def _slope_in_base(z: Node, x: Node, y: Node) -> Node:
    at_zero = where((y > 1.0) | y.eq(0.0), 0.0, where(y.eq(1.0), 1.0, y * math.inf))
    return where(x.eq(0.0), at_zero, y * z / x)


@routine(
    np.power,
    _slope_in_base,
    lambda z, x, _: where(z.eq(0.0), 0.0, z * log(x)),
    simplify=_simpler_power,
)
def power(x: Node, y: Node) -> Node:
    size = where(y.eq(0.0), 1.0, _exp_of_product(y, *precise_log(abs(x))))

    def signed() -> Node:
        real = is_whole(y) | x.eq(0.0) | x.eq(-math.inf)
        return where(real, where(is_odd(y), -size, size), math.nan)

    return rarely(bits_of(x) >= bits_of(-0.0), signed, size)


@routine(np.cbrt, lambda y, _: (1 / 3) / (y * y))
def cbrt(x: Node) -> Node:
    """A rough root of a size at which its cube can't overflow, and one step of Newton's method."""
    scale = where(abs(x) > 1.0, 2.0**-60, 2.0**60)
    size = abs(x) * scale
    root = exp(log(size) * (1 / 3))
    square = root * root
    excess = fma(square, root, -size) + fma(root, root, -square) * root
    root = (root - excess / (3.0 * square)) * where(abs(x) > 1.0, 2.0**20, 2.0**-20)
    return where((size > 0.0) & (size < math.inf), copysign(root, x), x)
