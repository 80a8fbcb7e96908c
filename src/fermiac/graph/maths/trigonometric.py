"""Sine, cosine and tangent, from x = n π/2 + r with r within π/4 of zero."""

import math
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import fma, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.coefficients import COS, HALF_PI, SIN, TWO_OVER_PI_DIGITS
from fermiac.graph.maths.routines import (
    ROUNDER,
    at_least,
    bits_of,
    exact_sum,
    floor,
    from_bits,
    polynomial,
    rarely,
    rint,
    routine,
)
from fermiac.graph.nodes import Node, as_node

_FAR = 1e9  # up to here, three parts of π/2 leave r with all its digits


def _reduced_far(x: Node) -> tuple[Node, Node]:
    """Payne and Hanek: of the base 2⁴⁸ digits of 2/π, only five bear on 2x/π modulo 4."""
    exponent = from_bits((bits_of(abs(x)) >> 52) | bits_of(2.0**52)) - (2.0**52 + 1023)
    first = at_least(floor((exponent - 53.5) * (1 / 48)), 0.0)
    shift = from_bits(bits_of(fma(first, -48.0, ROUNDER + 1023 - 48)) << 52)

    def add_digit(i: Node, state: list[Node]) -> list[Node]:
        place, scaled, n, high, low = state
        digit = as_node(0.0)
        for j, value in enumerate(TWO_OVER_PI_DIGITS):
            digit = where(place.eq(j), value, digit)
        product = scaled * digit
        for term in (product, fma(scaled, digit, -product)):
            high, error = exact_sum(high, fma(rint(0.25 * term), -4.0, term))
            whole = rint(high)
            n, (high, low) = n + whole, exact_sum(high - whole, low + error)
        return [i < 4, place + 1.0, scaled * 2.0**-48, n, high, low]

    *_, n, high, low = while_loop(True, add_digit, [first, x * shift, ROUNDER, 0.0, 0.0])
    return bits_of(n), fma(high, HALF_PI[0], fma(high, HALF_PI[1], low * HALF_PI[0]))


def _reduced(x: Node) -> tuple[Node, Node]:
    """Bits that end in n, and r."""
    rounded, r = fma(x, 2 / math.pi, ROUNDER), x
    for part in HALF_PI:
        r = fma(rounded - ROUNDER, -part, r)
    return bits_of(rounded), r


def _reduced_turns(x: Node) -> tuple[Node, Node]:
    """`_reduced` of πx."""
    x = fma(rint(0.5 * x), -2.0, x)
    rounded = fma(x, 2.0, ROUNDER)
    return bits_of(rounded), fma(rounded - ROUNDER, -0.5, x) * math.pi


def _small_sin_cos(r: Node) -> tuple[Node, Node]:
    z = r * r
    return fma(r * z, polynomial(z, SIN), r), polynomial(z, (1.0, -0.5, *COS), chains=1)


def _sine(n: Node, r: Node) -> Node:
    sine, cosine = _small_sin_cos(r)
    return from_bits(bits_of(where((n & 1).eq(0), sine, cosine)) ^ ((n >> 1) << 63))


def _cosine(n: Node, r: Node) -> Node:
    return _sine(n + 1, r)


@routine(lambda x, cosine: np.where(cosine, np.cos(x), np.sin(x)))
def _far_wave(x: Node, cosine: Node) -> Node:
    """An entry of its own, so that it is compiled once for all its uses."""
    n, r = _reduced_far(x)
    return _sine(where(cosine > 0.0, n + 1, n), r)


@routine(np.sin, lambda _, x: cos(x))
def sin(x: Node) -> Node:
    near = where(x.eq(0.0), x, _sine(*_reduced(x)))
    return rarely(abs(x) > _FAR, lambda: _far_wave(x, 0.0), near)


@routine(np.cos, lambda _, x: -sin(x))
def cos(x: Node) -> Node:
    return rarely(abs(x) > _FAR, lambda: _far_wave(x, 1.0), _cosine(*_reduced(x)))


@routine(np.tan, lambda y, _: 1.0 + y * y)
def tan(x: Node) -> Node:
    n, r = _reduced(x)
    (sine, cosine), even = _small_sin_cos(r), (n & 1).eq(0)
    near = where(x.eq(0.0), x, where(even, sine, -cosine) / where(even, cosine, sine))
    return rarely(abs(x) > _FAR, lambda: _far_wave(x, 0.0) / _far_wave(x, 1.0), near)


def _sin_of_turns(x: Any, quarters: int) -> Any:
    x = np.fmod(x, 2.0)
    n = np.rint(2 * x)
    r, n = np.pi * (x - n / 2), (n + quarters) % 4
    return np.where(n % 2 == 0, np.sin(r), np.cos(r)) * np.where(n < 2, 1.0, -1.0)


@routine(lambda x: _sin_of_turns(x, 0), lambda _, x: math.pi * cospi(x))
def sinpi(x: Node) -> Node:
    return _sine(*_reduced_turns(x))


@routine(lambda x: _sin_of_turns(x, 1), lambda _, x: -math.pi * sinpi(x))
def cospi(x: Node) -> Node:
    return _cosine(*_reduced_turns(x))
