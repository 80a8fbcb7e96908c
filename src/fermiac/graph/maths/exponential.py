"""Exponentials and logarithms: split off a power of two, and leave the rest to a polynomial."""

import math

import numpy as np

from fermiac.graph.arithmetic import fma, where
from fermiac.graph.control import when
from fermiac.graph.maths.coefficients import EXP, LN2, LOG, LOG10_E
from fermiac.graph.maths.routines import (
    LEAST_NORMAL,
    ROUNDER,
    at_least,
    at_most,
    bits_of,
    copysign,
    from_bits,
    polynomial,
    routine,
)
from fermiac.graph.nodes import Node, Operand

_LOG2_E = 1 / math.log(2)
_TWO_BIASES = ROUNDER + 2046  # rounds to the sum of two exponent fields
_FIELD_BIAS = 2.0**52 + 1023
_ROOT_HALF = math.sqrt(0.5)


def _reduced(x: Node, rounder: float) -> tuple[Node, Node]:
    """n + rounder and r, where x = n ln 2 + r."""
    rounded = fma(x, _LOG2_E, rounder)
    n = rounded - rounder
    return rounded, fma(n, -LN2[1], fma(n, -LN2[0], x))


def _small_expm1(r: Node) -> Node:
    return fma(r * r, polynomial(r, EXP), r)


def _scaled_exp(rounded: Node, r: Node) -> Node:
    """Two factors make up 2ⁿ, so that overflow and subnormal results take care of themselves."""
    bits = bits_of(rounded)
    half = (bits >> 1) << 52
    first = from_bits(half)
    return fma(_small_expm1(r), first, first) * from_bits((bits << 52) - half)


def exp_of_sum(high: Node, low: Node) -> Node:
    """exp(high + low), where `low` holds what rounding took from `high`."""
    rounded, r = _reduced(at_least(at_most(high, 710.0), -746.0), _TWO_BIASES)
    return _scaled_exp(rounded, where(abs(high) < 746.0, r + low, r))


def exp_of_negative(x: Node) -> Node:
    """With no overflow to allow for, one of the two factors can be a constant."""
    rounded, r = _reduced(at_least(x, -746.0), ROUNDER + 1023 + 128)
    scale = from_bits(bits_of(rounded) << 52)
    return fma(_small_expm1(r), scale, scale) * 2.0**-128


@routine(np.exp, lambda y, _: y)
def exp(x: Node) -> Node:
    return _scaled_exp(*_reduced(at_least(at_most(x, 710.0), -746.0), _TWO_BIASES))


@routine(np.exp2, lambda y, _: y * LN2[0])
def exp2(x: Node) -> Node:
    x = at_least(at_most(x, 1025.0), -1076.0)
    rounded = x + _TWO_BIASES
    return _scaled_exp(rounded, (x - (rounded - _TWO_BIASES)) * LN2[0])


@routine(np.expm1, lambda _, x: exp(x))
def expm1(x: Node) -> Node:
    rounded, r = _reduced(at_least(at_most(x, 710.0), -40.0), ROUNDER + 1022)
    half_scale = from_bits(bits_of(rounded) << 52)
    half = fma(half_scale, _small_expm1(r), half_scale - 0.5)
    return where(abs(x) < 1e-20, x, half + half)


def _split(x: Node) -> tuple[Node, Node]:
    """The exponent field of n, and m between √½ and √2, where x = 2ⁿ m is normal."""
    moved = bits_of(x) + (bits_of(1.0) - bits_of(_ROOT_HALF))
    return moved >> 52, from_bits((moved & (2**52 - 1)) + bits_of(_ROOT_HALF))


def _exponent(field: Node, bias: Operand) -> Node:
    return from_bits(field | bits_of(2.0**52)) - bias


def _bias_outside(x: Node, otherwise: float) -> Node:
    """A bias that makes the exponent, and so the logarithm, infinite or NaN where it must be."""
    beyond = where(x.eq(0.0), math.inf, where(x > 0.0, -math.inf, math.nan))
    return where((x > 0.0) & (x < math.inf), otherwise, beyond)


def exponent_and_rest(x: Node) -> tuple[Node, Node]:
    """n and f, where x = 2ⁿ (1 + f). Only n is infinite or NaN where log x is."""
    odd = ~((x >= LEAST_NORMAL) & (x < math.inf))
    scaled, bias = when(
        odd, lambda _: [x * 2.0**54, _bias_outside(x, _FIELD_BIAS + 54)], [x, _FIELD_BIAS]
    )
    field, m = _split(scaled)
    return _exponent(field, bias), m - 1.0


def log1p_shortfall(f: Node, coefficients: tuple[float, ...] = LOG) -> tuple[Node, Node]:
    """Two factors of log(1 + f) - f, from the series of 2 artanh(s) with s = f / (2 + f)."""
    s = f / (f + 2.0)
    z = s * s
    return s, fma(z, polynomial(z, coefficients), -f)


def _log_from(n: Node, f: Node) -> Node:
    return fma(n, LN2[0], fma(*log1p_shortfall(f), f))


@routine(np.log, lambda _, x: 1.0 / x)
def log(x: Node) -> Node:
    return _log_from(*exponent_and_rest(x))


@routine(np.log1p, lambda _, x: 1.0 / (1.0 + x))
def log1p(x: Node) -> Node:
    """f comes from x itself, so the rounding of 1 + x only helps to choose n."""

    def extreme(_: list[Node]) -> list[Node]:
        huge = (x > 0.0) & (x < math.inf)
        return [where(huge, x * 2.0**-54, 0.0), _bias_outside(x + 1.0, _FIELD_BIAS - 54)]

    scaled, bias = when(~((x > -1.0) & (x < 1e300)), extreme, [x, _FIELD_BIAS])
    field, _ = _split(scaled + 1.0)
    shrink = from_bits((2046 - field) << 52)
    return copysign(_log_from(_exponent(field, bias), fma(scaled, shrink, shrink - 1.0)), x)


@routine(np.log2, lambda _, x: _LOG2_E / x)
def log2(x: Node) -> Node:
    n, f = exponent_and_rest(x)
    return fma(fma(*log1p_shortfall(f), f), _LOG2_E, n)


def precise_log(x: Node) -> tuple[Node, Node]:
    """log x as the sum of two floats, good to about 58 bits."""
    return _precise_log_from(*exponent_and_rest(x))


@routine(np.log, lambda _, x: 1.0 / x)
def strict_log(x: Node) -> Node:
    """Nearly always the nearest float, as the C library's is."""
    return precise_log(x)[0]


def _precise_log_from(n: Node, f: Node) -> tuple[Node, Node]:
    reciprocal = 1.0 / (f + 2.0)
    s = f * reciprocal
    twice, z = s + s, s * s
    s_error = fma(-s, f, f - twice) * reciprocal
    rest = fma(s * z, polynomial(z, LOG), fma(z, 2.0, 2.0) * s_error)
    whole = n * LN2[0]
    high = whole + twice
    low = ((whole - high) + twice) + (fma(n, LN2[1], fma(n, LN2[0], -whole)) + rest)
    total = high + low
    return where(abs(n) < math.inf, total, n), (high - total) + low


def split_logarithm(x: Node) -> tuple[Node, Node]:
    """`precise_log` of normal, positive numbers. It has no branch, so it folds on constants."""
    field, m = _split(x)
    return _precise_log_from(_exponent(field, _FIELD_BIAS), m - 1.0)


@routine(np.log10, lambda _, x: LOG10_E[0] / x)
def log10(x: Node) -> Node:
    """Carries extra digits so that powers of ten come out whole."""
    high, low = precise_log(x)
    error = fma(low, LOG10_E[0], high * LOG10_E[1])
    return where(abs(high) < math.inf, fma(high, LOG10_E[0], error), high)
