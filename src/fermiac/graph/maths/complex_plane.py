"""Arithmetic and the elementary functions of complex numbers, each held as two real nodes.

The sign of a zero says which side of a branch cut is meant, so no term is left out for being zero.
The inverse functions are Kahan's ("Branch cuts for complex elementary functions", 1987). Each
formula is smooth wherever its function is, so that it can be differentiated as it stands.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from fermiac.graph.arithmetic import isfinite, where
from fermiac.graph.infinities import operation
from fermiac.graph.maths.routines import at_least, at_most, copysign
from fermiac.graph.nodes import FLOAT, INT, Node, Operand, cast, elementwise, known

_MULTIPLIED = 100  # NumPy's limit for a whole power to be worked out by products
_FLAT = 354.0  # beyond it, the square of sinh would overflow, and tanh is 1


@dataclass(frozen=True)
class Pair:
    """The parts broadcast together, and may differ in shape."""

    x: Node
    y: Node

    @staticmethod
    def of(x: Operand, y: Operand = 0.0) -> Pair:
        return Pair(cast(x, FLOAT), cast(y, FLOAT))

    def __iter__(self) -> Iterator[Node]:
        return iter((self.x, self.y))

    def __neg__(self) -> Pair:
        return Pair(-self.x, -self.y)

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.x + other.x, self.y + other.y)

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.x - other.x, self.y - other.y)

    def __mul__(self, other: Pair) -> Pair:
        return Pair(self.x * other.x - self.y * other.y, self.x * other.y + self.y * other.x)

    def __truediv__(self, other: Pair) -> Pair:
        """By the ratio of the divisor's parts, whose squares could overflow (Smith, 1962)."""
        (x, y), is_flat = self, abs(other.x) >= abs(other.y)
        major, minor = choose(is_flat, other, other.swapped())
        ratio = minor / major
        flat, steep = Pair(x + y * ratio, y - x * ratio), Pair(x * ratio + y, y * ratio - x)
        above = choose(other.is_zero(), self, choose(is_flat, flat, steep))
        return above.scaled(1.0 / where(other.is_zero(), 0.0, major + minor * ratio))

    def __abs__(self) -> Node:
        return elementwise("hypot", self.x, self.y)

    def scaled(self, factor: Operand) -> Pair:
        return Pair(self.x * factor, self.y * factor)

    def shifted(self, term: Operand) -> Pair:
        return Pair(self.x + term, self.y)

    def conjugate(self) -> Pair:
        return Pair(self.x, -self.y)

    def swapped(self) -> Pair:
        return Pair(self.y, self.x)

    def turned(self) -> Pair:
        """Times i."""
        return Pair(-self.y, self.x)

    def is_zero(self) -> Node:
        return self.x.eq(0.0) & self.y.eq(0.0)

    def is_finite(self) -> Node:
        return isfinite(self.x) & isfinite(self.y)


_NAN = Pair.of(math.nan, math.nan)


def choose(condition: Node, a: Pair, b: Pair) -> Pair:
    return Pair(where(condition, a.x, b.x), where(condition, a.y, b.y))


def _vanishes(x: Node, depth: int = 12) -> bool:
    """Whether it can only be zero or NaN, as the real part of `1j * t` can."""
    if x.op == "const":
        return not (x.shape or x.attrs[0])
    parts, name = (_vanishes(arg, depth - 1) for arg in x.args[:2]), operation(x)
    if depth and name == "multiply":
        return any(parts)
    if depth and name in ("add", "subtract"):
        return all(parts)
    return bool(depth) and name in ("negative", "view", "divide") and next(parts)


def _wave(size: Node, sine: Node) -> Node:
    """Their product, in which a size that has overflowed leaves a real number real."""
    return where(sine.eq(0.0) & ~isfinite(size), copysign(1.0, size), size) * sine


def polar(size: Node, angle: Node) -> Pair:
    return Pair(size * elementwise("cos", angle), _wave(size, elementwise("sin", angle)))


def exp(z: Pair) -> Pair:
    if _vanishes(z.x):
        return Pair(elementwise("cos", z.y), elementwise("sin", z.y)).scaled(z.x + 1.0)
    return polar(elementwise("exp", z.x), where(z.x.eq(-math.inf) & ~isfinite(z.y), 0.0, z.y))


def expm1(z: Pair) -> Pair:
    half = elementwise("sin", 0.5 * z.y)
    real = elementwise("expm1", z.x) * elementwise("cos", z.y) - 2.0 * half * half
    return Pair(real, elementwise("exp", z.x) * elementwise("sin", z.y))


def log(z: Pair) -> Pair:
    return Pair(elementwise("log", abs(z)), elementwise("arctan2", z.y, z.x))


def sqrt(z: Pair) -> Pair:
    (x, y), is_large = z, abs(z.x) + abs(z.y) > 1.0
    near = z.scaled(where(is_large, 2.0**-3, 2.0**105))  # neither overflowing nor subnormal
    root = elementwise("sqrt", abs(near) + abs(near.x)) * where(is_large, 2.0, 2.0**-53)
    major = where(x < 0.0, copysign(root, y), root)
    minor = where(root.eq(0.0), y, 0.5 * (y / major))
    result = choose(x < 0.0, Pair(minor, major), Pair(major, minor))
    return choose(abs(y).eq(math.inf), Pair.of(math.inf, y), result)


def _by_products(z: Pair, n: Node) -> Pair:
    """Repeated squaring, for a whole exponent below `_MULTIPLIED` in size."""
    count, fixed = abs(n), known(n)
    bits = (_MULTIPLIED if fixed is None else int(abs(fixed).max(initial=0))).bit_length()
    result, square = Pair.of(1.0), z
    for bit in range(bits):
        is_first = (count & ((1 << bit) - 1)).eq(0)
        result = choose((count & 1 << bit).ne(0), choose(is_first, square, result * square), result)
        square = square * square
    return choose(n < 0, choose(z.is_zero(), _NAN, Pair.of(1.0) / result), result)


def power(z: Pair, w: Pair) -> Pair:
    at_zero = choose(w.x > 0.0, Pair.of(0.0), _NAN)
    return choose(z.is_zero(), choose(w.is_zero(), Pair.of(1.0), at_zero), exp(w * log(z)))


def real_power(z: Pair, n: Node) -> Pair:
    if n.dtype == FLOAT and known(n) is None:
        return power(z, Pair.of(n))
    n = cast(n, FLOAT)
    is_whole = elementwise("floor", n).eq(n) & (abs(n) < _MULTIPLIED)
    whole = _by_products(z, cast(where(is_whole, n, 0.0), INT))
    return choose(is_whole, whole, power(z, Pair.of(n)))


def sinh(z: Pair) -> Pair:
    real = elementwise("sinh", z.x) * elementwise("cos", z.y)
    return Pair(real, _wave(elementwise("cosh", z.x), elementwise("sin", z.y)))


def cosh(z: Pair) -> Pair:
    imaginary = _wave(elementwise("sinh", z.x), elementwise("sin", z.y))
    return Pair(elementwise("cosh", z.x) * elementwise("cos", z.y), imaginary)


def tanh(z: Pair) -> Pair:
    x = at_least(at_most(z.x, _FLAT), -_FLAT)
    odd, cosine = elementwise("sinh", x), elementwise("cos", z.y)
    below = odd * odd + cosine * cosine
    return Pair(odd * elementwise("cosh", x) / below, elementwise("sin", z.y) * cosine / below)


def sin(z: Pair) -> Pair:
    return sinh(z.swapped()).swapped()


def cos(z: Pair) -> Pair:
    return cosh(z.turned())


def tan(z: Pair) -> Pair:
    return tanh(z.swapped()).swapped()


def arcsin(z: Pair) -> Pair:
    a, b = sqrt((-z).shifted(1.0)), sqrt(z.shifted(1.0))
    real = elementwise("arctan2", z.x, (a * b).x)
    return Pair(real, elementwise("arcsinh", (a.conjugate() * b).y))


def arccos(z: Pair) -> Pair:
    a, b = sqrt((-z).shifted(1.0)), sqrt(z.shifted(1.0))
    real = 2.0 * elementwise("arctan2", a.x, b.x)
    return Pair(real, elementwise("arcsinh", (b.conjugate() * a).y))


def arccosh(z: Pair) -> Pair:
    a, b = sqrt(z.shifted(-1.0)), sqrt(z.shifted(1.0))
    real = elementwise("arcsinh", (a.conjugate() * b).x)
    return Pair(real, 2.0 * elementwise("arctan2", a.y, b.x))


def arctanh(z: Pair) -> Pair:
    """It is odd, and is worked out on the right, where nothing cancels."""
    side, y = copysign(1.0, z.x), z.y
    x = z.x * side
    gap = abs(Pair(1.0 - x, y))
    real = 0.25 * side * elementwise("log1p", 4.0 * (x / gap) / gap)
    return Pair(real, 0.5 * elementwise("arctan2", 2.0 * y, (1.0 - x) * (1.0 + x) - y * y))


def arcsinh(z: Pair) -> Pair:
    return arcsin(z.swapped()).swapped()


def arctan(z: Pair) -> Pair:
    return arctanh(z.swapped()).swapped()


def sign(z: Pair) -> Pair:
    size = abs(z)
    return choose(z.is_zero(), Pair.of(0.0), Pair(z.x / size, z.y / size))


def less(a: Pair, b: Pair, or_equal: bool = False) -> Node:
    """NumPy's order: by real parts, and then by imaginary ones."""
    ordered = a.y.eq(a.y) & b.y.eq(b.y)
    return ((a.x < b.x) & ordered) | (a.x.eq(b.x) & (a.y <= b.y if or_equal else a.y < b.y))
