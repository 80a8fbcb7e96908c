"""The Voigt profile, from Faddeeva's function w(x + iy).

w is an integral of exp(-t²) / (z - t), which the trapezoidal rule gives to full precision once the
pole's residue is added (Matta and Reichel, 1971). Of two grids, the one farther from x is used.
"""

import math

from fermiac.graph.arithmetic import fma, where
from fermiac.graph.maths.exponential import exp
from fermiac.graph.maths.routines import composite, rint, routine, special
from fermiac.graph.maths.trigonometric import cospi, sinpi
from fermiac.graph.nodes import Node, as_node

_SPACING, _PAIRS = 0.5, 13


def _faddeeva(x: Node, y: Node) -> tuple[Node, Node]:
    steps = x * (1 / _SPACING)
    staggered = abs(steps - rint(steps)) < 0.25
    radius2, y2 = fma(x, x, y * y), y * y
    real = imaginary = as_node(0.0)
    for k in reversed(range(_PAIRS)):  # the nodes at t and -t together
        on, off = k * _SPACING, (k + 0.5) * _SPACING
        t = where(staggered, off, on)
        weight = where(staggered, math.exp(-off * off), math.exp(-on * on) if k else 0.5)
        share = weight / (fma(x - t, x - t, y2) * fma(x + t, x + t, y2))
        real = fma(share, fma(t, t, radius2), real)
        imaginary = fma(share, fma(-t, t, radius2), imaginary)

    # The residue is 2 exp(-z²) / (1 ± exp(-2πi z / spacing)), and doesn't count far above the line.
    growth = where(staggered, 1.0, -1.0) * exp(y * (2 * math.pi / _SPACING))
    a, b = fma(growth, cospi(2.0 * steps), 1.0), growth * sinpi(2.0 * steps)
    size, turns = 2.0 * exp(fma(-x, x, y2)) / fma(a, a, b * b), x * y * (2 / math.pi)
    cosine, sine, near = cospi(turns), sinpi(turns), y < math.pi / _SPACING
    scale = 2 * _SPACING / math.pi
    return (
        fma(scale * y, real, where(near, size * fma(cosine, a, sine * b), 0.0)),
        fma(scale * x, imaginary, where(near, size * fma(cosine, b, -sine * a), 0.0)),
    )


def _real_slope(x: Node, y: Node) -> Node:
    """Of w' = 2i / √π - 2 z w."""
    return 2.0 * (y * _faddeeva_imaginary(x, y) - x * _faddeeva_real(x, y))


def _imaginary_slope(x: Node, y: Node) -> Node:
    return 2 / math.sqrt(math.pi) - 2.0 * (x * _faddeeva_imaginary(x, y) + y * _faddeeva_real(x, y))


@routine(
    lambda x, y: special().wofz(x + 1j * y).real,
    lambda _, x, y: _real_slope(x, y),
    lambda _, x, y: -_imaginary_slope(x, y),
)
def _faddeeva_real(x: Node, y: Node) -> Node:
    return _faddeeva(x, y)[0]


@routine(
    lambda x, y: special().wofz(x + 1j * y).imag,
    lambda _, x, y: _imaginary_slope(x, y),
    lambda _, x, y: _real_slope(x, y),
)
def _faddeeva_imaginary(x: Node, y: Node) -> Node:
    return _faddeeva(x, y)[1]


@composite
def voigt_profile(x: Node, sigma: Node, gamma: Node) -> Node:
    """Far out it is Lorentz's profile and one correction, whose derivatives don't cancel."""
    shrink = math.sqrt(0.5) / sigma
    near = _faddeeva_real(x * shrink, gamma * shrink) * (shrink * (1 / math.sqrt(math.pi)))
    inverse = 1.0 / (x * x + gamma * gamma)
    blur = sigma * sigma * inverse
    lorentz = gamma * (1 / math.pi) * inverse * (1.0 + blur * (3.0 - 4.0 * gamma * gamma * inverse))
    value = where(blur < 1e-8, lorentz, near)
    return where(sigma.eq(0.0) & inverse.eq(math.inf), math.inf, value)
