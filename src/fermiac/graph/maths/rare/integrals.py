"""The generalised exponential integral, the sine and cosine integrals, and Fresnel's."""

import math

import numpy as np

from fermiac.graph.arithmetic import fma, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.complex_plane import Pair
from fermiac.graph.maths.complex_special import wofz
from fermiac.graph.maths.exponential import exp, log
from fermiac.graph.maths.incomplete import exp1, upper_gamma_fraction
from fermiac.graph.maths.routines import (
    at_least,
    at_most,
    copysign,
    floor,
    inside_domain,
    polynomial,
    rarely,
    routine,
    special,
)
from fermiac.graph.maths.trigonometric import cos, cospi, sin, sinpi
from fermiac.graph.nodes import Node

_HIGH_ORDER = 20.0  # from here on, the fraction for Eₙ converges quickly at any x
_SICI_SERIES_END = 4.0
_FRESNEL_LIMIT = 1e17  # beyond this both integrals round to a half


def _expn_slope(y: Node, n: Node, x: Node) -> Node:
    return -inside_domain(where(n > 0.0, expn(at_least(n - 1.0, 0.0), x), y + y / x))


@routine(None, None, _expn_slope)
def expn(n: Node, x: Node) -> Node:
    """For whole n from 0. Up to x = 1, the recurrence from E₁ is stable (DLMF 8.19.12)."""
    decay, near = exp(-x), (x <= 1.0) & (n < _HIGH_ORDER)

    def up(_: Node, state: list[Node]) -> list[Node]:
        k, value = state
        return [k + 1.0 < n, k + 1.0, fma(-x, value, decay) / k]

    def by_recurrence() -> Node:
        return while_loop(near & (n > 1.0), up, [1.0, exp1(at_most(x, 1.0))])[1]

    far = decay / upper_gamma_fraction(~near & (x > 0.0) & (x < 750.0), 1.0 - n, x)
    value = where(n.eq(0.0), decay / x, rarely(near, by_recurrence, far))
    return where(x > 0.0, value, where(x.eq(0.0), 1.0 / at_least(n - 1.0, 0.0), math.nan))


def _integrated_wave(square: Node, first: int, divisor: int, offset: int) -> Node:
    """The sum of (-square)ᵏ / (j! (divisor j + offset)), where j = first + 2k."""
    powers = range(first, first + 32, 2)
    return polynomial(-square, [1 / (math.factorial(j) * (divisor * j + offset)) for j in powers])


def _exp1_of_imaginary(x: Node) -> Pair:
    """E₁(ix) = -Ci + i (Si - π/2), by the even part of the fraction in DLMF 6.9.1."""

    def down(_: Node, state: list[Node]) -> list[Node]:
        k, below = state[0], Pair(*state[1:])
        share = k * k / fma(below.x, below.x, below.y * below.y)
        return [k > 1.0, k - 1.0, fma(-share, below.x, 2.0 * k - 1.0), fma(share, below.y, x)]

    depth = floor(200.0 / x) + 5.0
    needed = (x > _SICI_SERIES_END) & (x < math.inf)
    fraction = Pair(*while_loop(needed, down, [depth, 2.0 * depth + 1.0, x])[1:])
    return Pair(cos(x), -sin(x)) / fraction


@routine(lambda x: special().sici(x)[0], lambda _, x: where(x.eq(0.0), 1.0, sin(x) / x))
def sine_integral(x: Node) -> Node:
    size, near = abs(x), x * _integrated_wave(x * x, 1, 1, 0)

    def far() -> Node:
        return copysign(where(size < math.inf, _exp1_of_imaginary(size).y, 0.0) + math.pi / 2, x)

    return rarely(size > _SICI_SERIES_END, far, near)


@routine(lambda x: special().sici(x)[1], lambda _, x: inside_domain(cos(x) / x))
def cosine_integral(x: Node) -> Node:
    size = abs(x)
    near = fma(-x * x, _integrated_wave(x * x, 2, 1, 0), log(size) + np.euler_gamma)
    value = rarely(size > _SICI_SERIES_END, lambda: -_exp1_of_imaginary(size).x, near)
    return where(x.eq(math.inf), 0.0, value)


def _fresnel_far(x: Node) -> Pair:
    """C + i S, from Faddeeva's function on the diagonal (DLMF 7.5.8)."""
    size = at_most(abs(x), _FRESNEL_LIMIT)
    along, turns = size * (math.sqrt(math.pi) / 2), 0.5 * size * size
    rest = (-(Pair(cospi(turns), sinpi(turns)) * wofz(Pair(along, along)))).shifted(1.0)
    return (rest + rest.turned()).scaled(copysign(0.5, x))


@routine(lambda x: special().fresnel(x)[0], lambda _, x: sinpi(0.5 * x * x))
def fresnel_sine(x: Node) -> Node:
    phase = x * x * (math.pi / 2)
    near = x * phase * _integrated_wave(phase * phase, 1, 2, 1)
    return rarely(abs(x) > 1.5, lambda: _fresnel_far(x).y, near)


@routine(lambda x: special().fresnel(x)[1], lambda _, x: cospi(0.5 * x * x))
def fresnel_cosine(x: Node) -> Node:
    phase = x * x * (math.pi / 2)
    near = x * _integrated_wave(phase * phase, 0, 2, 1)
    return rarely(abs(x) > 1.5, lambda: _fresnel_far(x).x, near)
