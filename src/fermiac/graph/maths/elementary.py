"""The remainder and the hypotenuse, whose last digits often decide a comparison."""

import math

import numpy as np

from fermiac.graph.arithmetic import STRICT, fma, sqrt, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.routines import (
    LEAST_NORMAL,
    at_least,
    at_most,
    bits_of,
    copysign,
    floor,
    from_bits,
    rint,
    routine,
)
from fermiac.graph.nodes import INT, Node, cast

_BITS_A_PASS = 40


def _short_remainder(size: Node, unit: Node) -> Node:
    """Exact while the quotient is below 2**53."""
    times = floor(size / unit)
    rough = fma(-times, unit, size)
    times = times + where(rough < 0.0, -1.0, where(rough >= unit, 1.0, 0.0))
    return where(size < unit, size, fma(-times, unit, size))


@routine(np.fmod, lambda *_: 1, lambda rest, a, b: -rint((a - rest) / b))
def fmod(a: Node, b: Node) -> Node:
    """A long quotient is taken off some bits at a time, by multiples of the divisor."""
    unit = abs(b)

    def is_long(size: Node) -> Node:
        return (size > unit * 2.0**52) & (size < math.inf) & (unit > 0.0)

    def shorten(_: Node, state: list[Node]) -> list[Node]:
        normal = where(unit < LEAST_NORMAL, unit * 2.0**52, unit)
        bits, size_bits = (cast(bits_of(x), INT) for x in (normal, state[0]))
        shift = at_least((size_bits >> 52) - (bits >> 52) - _BITS_A_PASS, 0)
        size = _short_remainder(state[0], from_bits(bits + (shift << 52)))
        return [is_long(size), size]

    [size] = while_loop(is_long(abs(a)), shorten, [abs(a)])
    return copysign(_short_remainder(size, unit), a)


def _scaled_hypotenuse(a: Node, b: Node, corrected: bool) -> Node:
    """Scaling by a power of two is exact, and keeps the squares in range."""
    a, b = abs(a), abs(b)
    large, small = a + b > 1e100, a + b < 1e-100
    scale = where(large, 2.0**-600, where(small, 2.0**600, 1.0))
    x, y = at_least(a, b) * scale, at_most(b, a) * scale
    length = sqrt(fma(x, x, y * y))
    if corrected:  # one step of Newton's method, on the exact excess of the square (Borges 2020)
        square, long = length * length, x * x
        excess = fma(-y, y, square - long) + fma(length, length, -square) - fma(x, x, -long)
        length = where(length > 0.0, length - excess / (length + length), length)
    length = length * where(large, 2.0**600, where(small, 2.0**-600, 1.0))
    return where(a.eq(math.inf) | b.eq(math.inf), math.inf, length)


_HYPOT_SLOPES = (
    lambda length, a, _: where(length.eq(0.0), 0.0, a / length),
    lambda length, _, b: where(length.eq(0.0), 0.0, b / length),
)


@routine(np.hypot, *_HYPOT_SLOPES)
def hypot(a: Node, b: Node) -> Node:
    return _scaled_hypotenuse(a, b, corrected=False)


@routine(np.hypot, *_HYPOT_SLOPES)
def strict_hypot(a: Node, b: Node) -> Node:
    return _scaled_hypotenuse(a, b, corrected=True)


STRICT["hypot"] = "strict_hypot"
