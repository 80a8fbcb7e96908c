"""Faddeeva's function and Lambert's, on the whole complex plane."""

import math

from fermiac.graph.arithmetic import where, without_gradient
from fermiac.graph.arrays import reduce
from fermiac.graph.control import while_loop
from fermiac.graph.maths.complex_plane import Pair, choose, exp, log, sqrt
from fermiac.graph.nodes import Node, broadcast, elementwise

_FAR = 100.0  # from here on, five terms of the asymptotic series of w are exact
_MOST_STEPS = 100
_SETTLED = 1e-8  # relative; the error after such a step of Halley's is about its cube
_ONE = Pair.of(1.0)


def _polynomial(z: Pair, *coefficients: float) -> Pair:
    """Highest power first."""
    total = z.scaled(coefficients[0]).shifted(coefficients[1])
    for coefficient in coefficients[2:]:
        total = (total * z).shifted(coefficient)
    return total


def wofz(z: Pair) -> Pair:
    """Below the line, w(z) = 2 exp(-z²) - w(-z). Far out, w' = 2i / √π - 2 z w would cancel."""
    is_below = z.y < 0.0
    above = choose(is_below, -z, z)
    near = Pair(*(elementwise(f"_faddeeva_{part}", *above) for part in ("real", "imaginary")))
    inverse = _ONE / above
    series = _polynomial(inverse * inverse, 105 / 16, 15 / 8, 3 / 4, 1 / 2, 1.0)
    far = (inverse * series).turned().scaled(1 / math.sqrt(math.pi))
    value = choose(abs(above.x) + above.y > _FAR, far, near)
    gaussian = exp(Pair((z.y - z.x) * (z.y + z.x), -2.0 * z.x * z.y))
    return choose(is_below, gaussian.scaled(2.0) - value, value)


def _first_guess(z: Pair, branch: Node) -> Pair:
    """Series about the branch point, the origin and infinity, in the regions that SciPy uses."""
    logarithm = log(z) + Pair.of(0.0, branch * (2 * math.pi))
    guess = logarithm - log(logarithm)
    is_real = branch.eq(-1) & z.y.eq(0.0) & (z.x < 0.0) & (z.x >= -1 / math.e)
    guess = choose(is_real, Pair.of(logarithm.x), guess)
    pade = z * _polynomial(z, 604.0, 580.0, 47.0) / _polynomial(z, 1529.0, 674.0, 47.0)
    is_central = (z.x > -1.0) & (z.x < 1.5) & (abs(z.y) < 1.0) & (-2.5 * abs(z.y) - 0.2 < z.x)
    guess = choose(branch.eq(0) & is_central, pade, guess)
    corner = _polynomial(sqrt(z.scaled(2 * math.e).shifted(2.0)), -1 / 3, 1.0, -1.0)
    return choose(branch.eq(0) & (abs(z.shifted(1 / math.e)) < 0.3), corner, guess)


def lambertw(z: Pair, branch: Node) -> Pair:
    """Halley's method on w - z exp(-w) (Corless et al., Adv. Comput. Math. 5, 1996)."""
    fixed = Pair(*map(without_gradient, z))

    def step(i: Node, state: list[Node]) -> list[Node]:
        w = Pair(*state)
        excess, slope = w - fixed * exp(-w), w.shifted(1.0)
        change = excess / (slope - w.shifted(2.0) * excess / slope.scaled(2.0))
        moving = reduce("sum", abs(change) > _SETTLED * abs(w)) > 0
        return [moving & (i < _MOST_STEPS), *(w - change)]

    guess = _first_guess(fixed, branch)
    shape = abs(guess).shape
    w = Pair(*while_loop(True, step, [broadcast(part, shape) for part in guess]))
    # A step of zero along the tangent gives the root its derivative.
    w = w - (fixed - z) / (fixed + exp(w))
    w = choose(z.is_zero() & branch.ne(0), Pair.of(-math.inf), w)
    turns = 2.0 * branch + where(z.x < 0.0, 1.0, 0.0)
    return choose(abs(z.x).eq(math.inf), Pair.of(math.inf, z.y + math.pi * turns), w)
