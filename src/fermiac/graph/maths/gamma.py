"""The gamma function and its kin: a ratio of polynomials up to 8, and Stirling's series beyond."""

import math

from fermiac.graph.arithmetic import fma, isnan, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths import coefficients as c
from fermiac.graph.maths.differences import central_difference
from fermiac.graph.maths.exponential import exp, log, log1p
from fermiac.graph.maths.routines import (
    at_least,
    at_most,
    copysign,
    floor,
    is_odd,
    is_whole,
    polynomial,
    rarely,
    rint,
    routine,
    special,
)
from fermiac.graph.maths.trigonometric import cospi, sinpi
from fermiac.graph.maths.zeta import hurwitz_zeta, zeta_sum
from fermiac.graph.nodes import Node, as_node

_FAR = 8.0
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_CANCELLING = 64.0  # from here on, a difference of two `gammaln` loses too many digits


def _stirling_series(reciprocal: Node) -> Node:
    return reciprocal * polynomial(reciprocal * reciprocal, c.STIRLING)


def _gammaln1p_ratio(t: Node) -> tuple[Node, Node]:
    """Both roots are factors, which keeps the relative error small next to them."""
    return t * (t - 1.0) * polynomial(t, c.GAMMALN_ABOVE), polynomial(t, c.GAMMALN_BELOW)


def gammaln1p(t: Node) -> Node:
    """log Γ(1 + t), for t from 0 to 7."""
    above, below = _gammaln1p_ratio(t)
    return above / below


def stirling_error(x: Node) -> Node:
    """log Γ(x) less (x - 1/2) log x - x + log √2π, for positive x."""

    def near() -> Node:
        return where(x < _FAR, gammaln(x) - (fma(x - 0.5, log(x), -x) + _LOG_ROOT_TWO_PI), far)

    far = _stirling_series(1.0 / x)
    return rarely(x < _FAR, near, far)


@routine(None, lambda _, x: psi(x))
def gammaln(x: Node) -> Node:
    size = abs(x)
    near, small, logarithm = size < _FAR, size < 1.0, log(size)
    above, below = _gammaln1p_ratio(where(small, size, size - 1.0))
    ratio = where(near, above, 1.0) / where(near, below, size)
    far = fma(size - 0.5, logarithm - 1.0, _stirling_series(ratio) + (_LOG_ROOT_TWO_PI - 0.5))
    positive = where(near, where(small, ratio - logarithm, ratio), far)

    def reflected() -> Node:
        value = math.log(math.pi) - log(abs(sinpi(x))) - logarithm - positive
        value = where(is_whole(x), math.inf, value)
        return where(size < 1e-20, positive, where(size < math.inf, value, x))

    return rarely(x < 0.0, reflected, positive)


@routine(None, lambda _, x: hurwitz_zeta(2.0, x))
def psi(x: Node) -> Node:
    size = abs(x)
    small, reciprocal = size < 1.0, 1.0 / size
    t, z = where(small, size, size - 1.0), reciprocal * reciprocal
    from_root = (t - c.PSI_ROOT_LESS_1[0]) - c.PSI_ROOT_LESS_1[1]
    ratio = from_root * polynomial(t, c.PSI_ABOVE) / polynomial(t, c.PSI_BELOW)
    far = log(size) - fma(z, polynomial(z, c.PSI_FAR), 0.5 * reciprocal)
    positive = where(size < _FAR, where(small, ratio - reciprocal, ratio), far)

    def reflected() -> Node:
        value = where(small, ratio, positive + reciprocal) - math.pi * cospi(x) / sinpi(x)
        return where(x.eq(0.0), -1.0 / x, where(is_whole(x), math.nan, value))

    return rarely(x <= 0.0, reflected, positive)


def _sign(x: Node) -> Node:
    return where((x < 0.0) & is_odd(floor(x)), -1.0, 1.0)


def _is_pole(x: Node) -> Node:
    return (x <= 0.0) & is_whole(x)


@routine(None)
def gammasgn(x: Node) -> Node:
    undefined = isnan(x) | ((x < 0.0) & is_whole(x))
    return where(undefined, math.nan, where(x.eq(0.0), copysign(1.0, x), _sign(x)))


@routine(None, lambda y, x: y * psi(x))
def gamma(x: Node) -> Node:
    """Steps down by Γ(t + 1) = t Γ(t), which is exact for factorials while they fit a float."""

    def step_down(_: Node, state: list[Node]) -> list[Node]:
        t, product = state
        return [t >= 2.0, t - 1.0, product * t]

    size = at_most(abs(x), 172.0)
    start = where(size < 1.0, size, size - 1.0)
    t, product = while_loop(start >= 1.0, step_down, [start, 1.0])
    value = product * exp(gammaln1p(t))

    def reflected() -> Node:
        value_at_next = where(size < 1.0, value, value * size)
        return where(is_whole(x), math.nan, math.pi / sinpi(x) / value_at_next)

    return rarely(x < 0.0, reflected, where(size < 1.0, value / x, value))


def _log_rise(x: Node, m: Node) -> Node:
    """log |Γ(x + m) / Γ(x)|."""
    end = x + m

    def by_stirling() -> Node:
        errors = _stirling_series(1.0 / end) - _stirling_series(1.0 / x)
        return fma(x - 0.5, log1p(m / x), fma(m, log(end) - 1.0, errors))

    cancels = (x > _CANCELLING) & (end > _CANCELLING) & (end < math.inf)
    return rarely(cancels, by_stirling, gammaln(end) - gammaln(x))


def _poles_cancel(a: Node, b: Node) -> Node:
    """If so, and a is the negative one, B(a, b) is (-1)ᵇ B(1 - a - b, b)."""
    return is_whole(a) & is_whole(b) & (a * b < 0.0) & (a + b <= 0.0)


@routine(None, lambda _, a, b: psi(a) - psi(a + b), lambda _, a, b: psi(b) - psi(a + b))
def betaln(a: Node, b: Node) -> Node:
    least, most = at_most(a, b), at_least(b, a)
    cancel = _poles_cancel(a, b)
    other = where(cancel, 1.0 - a - b, least)
    value = where(most.eq(math.inf), -most * least, gammaln(other) - _log_rise(most, other))
    return where((_is_pole(a) | _is_pole(b)) & ~cancel, math.inf, value)


@routine(None, lambda y, a, b: y * (psi(a) - psi(a + b)), lambda y, a, b: y * (psi(b) - psi(a + b)))
def beta(a: Node, b: Node) -> Node:
    sign = where(_is_pole(a) | _is_pole(b), 1.0, _sign(a) * _sign(b) * _sign(a + b))
    return where(_poles_cancel(a, b) & is_odd(at_least(a, b)), -1.0, sign) * exp(betaln(a, b))


@routine(None, lambda y, x, m: y * (psi(x + m) - psi(x)), lambda y, x, m: y * psi(x + m))
def poch(x: Node, m: Node) -> Node:
    """Between two poles the factors are those from 1 - x - m on, negated."""
    poles = _is_pole(x) & _is_pole(x + m)
    sign = where(poles, where(is_odd(m), -1.0, 1.0), _sign(x) * _sign(x + m))
    sign = where(_is_pole(x + m) & ~poles, 1.0, sign)
    return _exact_if_whole(sign * exp(_log_rise(where(poles, 1.0 - x - m, x), m)), x, m)


def _exact_if_whole(value: Node, x: Node, count: Node) -> Node:
    return where(is_whole(x) & is_whole(count) & (count >= 0.0), rint(value), value)


@routine(
    None,
    lambda y, n, k: where(y.eq(0.0), 0.0, y * (psi(n + 1.0) - psi(n - k + 1.0))),
    lambda y, n, k: where(y.eq(0.0), 0.0, y * (psi(n - k + 1.0) - psi(k + 1.0))),
)
def binom(n: Node, k: Node) -> Node:
    few = where(abs(k) < abs(n - k), k, n - k)
    sign = _sign(n + 1.0) * _sign(k + 1.0) * _sign(n - k + 1.0)
    value = sign * exp(_log_rise(n - few + 1.0, few) - gammaln(few + 1.0))
    return where(_is_pole(n + 1.0), math.nan, _exact_if_whole(value, n, k))


def _riemann_slope(_: Node, s: Node) -> Node:
    return central_difference(riemann_zeta, s, at_most(abs(s - 1.0), 1.0))


@routine(lambda s: special().zeta(s), _riemann_slope)
def riemann_zeta(s: Node) -> Node:
    """Riemann's functional equation gives the negative side from the positive."""
    mirror, negative = 1.0 - s, s < -0.01
    value = zeta_sum(~isnan(s), where(negative, mirror, s), as_node(1.0))

    def reflected() -> Node:
        return 2.0 * sinpi(0.5 * s) * exp(gammaln(mirror) - mirror * math.log(2 * math.pi)) * value

    return rarely(negative, reflected, value)
