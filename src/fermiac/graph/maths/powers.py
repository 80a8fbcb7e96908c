"""Powers. The logarithm carries extra digits, since the exponent multiplies its error."""

import functools
import math

import numpy as np

from fermiac.graph.arithmetic import STRICT, define_shortcut, fma, isfinite, sqrt, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.exponential import exp, exp_of_sum, log, precise_log, split_logarithm
from fermiac.graph.maths.routines import (
    LEAST_NORMAL,
    bits_of,
    copysign,
    floor,
    is_odd,
    is_whole,
    rarely,
    routine,
)
from fermiac.graph.nodes import ELEMENTWISE, Elementwise, Node, as_node, define, elementwise

_MOST_FACTORS = 16  # beyond this, the rounding errors of repeated squaring show
_MOST_EXACT_FACTORS = 1100  # a power of a number beyond 2 or 1/2 is out of range by then

Wide = tuple[Node, Node]
"""A number as a float and what rounding took from it."""


def _exp_of_product(y: Node, high: Node, low: Node) -> Node:
    product = where(high.eq(0.0), 0.0, y * high)
    return exp_of_sum(product, where(high.eq(0.0), 0.0, fma(y, low, fma(y, high, -product))))


@routine(lambda x, y, *_: np.power(x, y), None, lambda z, x, y, high, _: z * high, None, None)
def _power_of_constant(x: Node, y: Node, high: Node, low: Node) -> Node:
    return _exp_of_product(y, high, low)


def _unsigned_ends(x: Node) -> Node:
    """A fractional power of -0 or of minus infinity is that of its size."""
    return where(x.eq(-math.inf), math.inf, x + 0.0)


@routine(lambda x: np.power(x, 1.5), lambda _, x: 1.5 * sqrt(x))
def _root_cubed(x: Node) -> Node:
    return _unsigned_ends(x) * sqrt(_unsigned_ends(x))


def _by_squaring(x: Node, n: int) -> Node:
    if n < 2:
        return x if n else as_node(1.0)
    root = _by_squaring(x, n // 2)
    return root * root * x if n % 2 else root * root


def _simpler_power(x: Node, y: Node) -> Node | None:
    if y.op == "const" and not y.shape:
        exponent = float(y.attrs[0])
        size = abs(exponent)
        if exponent == 0.5:  # of an array, NumPy takes the square root
            return sqrt(x if x.shape else _unsigned_ends(x))
        if exponent in (-1, 0, 1, 2):  # one rounding at most
            return 1.0 / x if exponent < 0 else _by_squaring(x, int(size))
        if size.is_integer() and size <= _MOST_FACTORS:
            positive = _by_squaring(x, int(size))
        elif size in (0.5, 1.5):
            positive = sqrt(_unsigned_ends(x)) if size == 0.5 else _root_cubed(x)
        else:
            return None
        quick = 1.0 / positive if exponent < 0 else positive
        return elementwise(f"quick_power_{exponent:g}", *quick.args, x)
    if x.op == "const" and ((x.attrs[0] >= LEAST_NORMAL) & (x.attrs[0] < math.inf)).all():
        return elementwise("quick_power_of_constant", x, y, *split_logarithm(x), x, y)
    return None


def _slope_in_base(z: Node, x: Node, y: Node) -> tuple[Node, Node]:
    """Where it is infinite at 0, it is taken as 0, like that of `sqrt`."""
    lift = where(abs(x) < 1e-290, 2.0**100, 1.0)  # so that y / x doesn't overflow
    at_zero = where(y.eq(1.0), 1.0, 0.0)
    return where(x.eq(0.0), at_zero, z * lift), where(x.eq(0.0) | z.eq(0.0), 1.0, y / (x * lift))


@routine(
    np.power,
    _slope_in_base,
    lambda z, x, _: where(z.eq(0.0), 0.0, z * log(abs(x))),  # x < 0 needs a fixed, whole y
    simplify=_simpler_power,
)
def power(x: Node, y: Node) -> Node:
    size = where(y.eq(0.0), 1.0, _exp_of_product(y, *precise_log(abs(x))))

    def signed() -> Node:
        real = is_whole(y) | x.eq(0.0) | x.eq(-math.inf)
        return where(real, where(is_odd(y), -size, size), math.nan)

    return rarely(bits_of(x) >= bits_of(-0.0), signed, size)


def _wide_product(a: Wide, b: Wide) -> Wide:
    high = a[0] * b[0]
    return high, fma(a[0], b[1], fma(a[1], b[0], fma(a[0], b[0], -high)))


def _rounded(x: Wide, inverted: Node) -> Node:
    """The float nearest to x, or to 1 / x."""
    inverse = 1.0 / x[0]
    error = inverse * fma(-inverse, x[1], fma(-inverse, x[0], 1.0))
    high, low = where(inverted, inverse, x[0]), where(inverted, error, x[1])
    return where(isfinite(low) & low.ne(0.0), high + low, high)


def _wide_power(x: Node, n: float) -> Wide:
    if n == 0.5:
        root = sqrt(x)
        return root, fma(-root, root, x) / (root + root)
    if n == 1:
        return x, as_node(0.0)
    if n % 2:
        return _wide_product(_wide_power(x, n - 1), (x, as_node(0.0)))
    half = _wide_power(x, n / 2)
    return _wide_product(half, half)


def _strict_constant_power(exponent: float, x: Node) -> Node:
    x = _unsigned_ends(x) if exponent % 1 else x
    return _rounded(_wide_power(x, abs(exponent)), as_node(exponent < 0))


def _define_constant_power(exponent: float) -> None:
    name = f"strict_power_{exponent:g}"
    slope = lambda z, x: _slope_in_base(z, x, as_node(exponent))  # noqa: E731
    code = functools.partial(_strict_constant_power, exponent)
    define(Elementwise(name, lambda x: np.power(x, exponent), [slope], code))
    quick = "divide" if exponent < 0 else "_root_cubed" if exponent == 1.5 else "multiply"
    define_shortcut(f"quick_power_{exponent:g}", quick, name, 1)


@routine(np.power, *ELEMENTWISE["power"].partials)
def strict_power(x: Node, y: Node) -> Node:
    """A whole power is rounded once, as the C library's is."""

    def step(_: Node, state: list[Node]) -> list[Node]:
        n, total, square = state[0], (state[1], state[2]), (state[3], state[4])
        times = [
            where(is_odd(n), *x) for x in zip(_wide_product(total, square), total, strict=True)
        ]
        return [n >= 2.0, floor(0.5 * n), *times, *_wide_product(square, square)]

    whole = is_whole(y) & (abs(y) <= _MOST_EXACT_FACTORS)
    _, high, low, *_ = while_loop(whole, step, [abs(y), 1.0, 0.0, x, 0.0])
    in_range = whole & (abs(high) > 1e-290) & (abs(high) < 1e290)
    return rarely(~in_range, lambda: power(x, y), _rounded((high, low), y < 0.0))


STRICT["power"] = "strict_power"
define_shortcut("quick_power_of_constant", "_power_of_constant", "strict_power", 2)
for _exponent in (*range(-_MOST_FACTORS, -1), -1.5, -0.5, 1.5, *range(3, _MOST_FACTORS + 1)):
    _define_constant_power(_exponent)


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
