"""Gauss's hypergeometric function of real arguments, for x up to 1.

Pfaff's transformation (DLMF 15.8.1) takes a negative x into (0, 1). The Maclaurin series goes as
far as 1/2, and Taylor series of the differential equation go on from there (Pearson, Olver and
Porter, Numer. Algorithms 74, 2017). Unlike the expansions about 1 and infinity, these have no
special cases where parameters differ by whole numbers. An estimate of the rounding error is carried
along.
"""

import math
from typing import NamedTuple

from fermiac.graph.arithmetic import fma, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.differences import central_difference
from fermiac.graph.maths.exponential import log1p
from fermiac.graph.maths.gamma import gamma
from fermiac.graph.maths.powers import power
from fermiac.graph.maths.routines import (
    TOLERANCE,
    at_least,
    at_most,
    is_whole,
    rarely,
    rint,
    routine,
    special,
)
from fermiac.graph.nodes import Node

_LARGEST_PARAMETER = 1000.0
_LARGEST_AT_ONE = 80.0  # no product of gammas overflows
_MOST_TERMS = 20_000
_MOST_STEPS = 5000
_MOST_ROUNDINGS = 1e5  # of the result's last digit, in the estimate of its error


class _Solution(NamedTuple):
    """F and (1 - w) F' at some w, and their errors in units of the rounding error."""

    value: Node
    slope: Node
    value_error: Node
    slope_error: Node


class _Series(NamedTuple):
    """Two neighbouring terms, and the sums so far of tₙ, n tₙ and n |tₙ|."""

    before: Node
    term: Node
    total: Node
    moment: Node
    size: Node

    def add(self, n: Node, term: Node) -> "_Series":
        moment, size = fma(n, term, self.moment), fma(n, abs(term), self.size)
        return _Series(self.term, term, self.total + term, moment, size)

    def goes_on(self, n: Node) -> Node:
        return n * (abs(self.before) + abs(self.term)) > TOLERANCE * self.size


def _ends(a: Node, b: Node) -> Node:
    """Whether the series is a polynomial."""
    return ((a <= 0.0) & is_whole(a)) | ((b <= 0.0) & is_whole(b))


def _maclaurin(needed: Node, a: Node, b: Node, c: Node, w: Node) -> _Solution:
    falling = 3.0 * (abs(a) + abs(b) + 2.0 * at_least(-c, 0.0))  # no later term grows

    def add_term(i: Node, state: list[Node]) -> list[Node]:
        n, series = state[0], _Series(*state[1:])
        series = series.add(n + 1.0, series.term * ((a + n) * (b + n) * w / ((c + n) * (n + 1.0))))
        more = (series.goes_on(n + 1.0) | (n < falling)) & series.term.ne(0.0)
        return [more & (i < _MOST_TERMS), n + 1.0, *series]

    series = _Series(*while_loop(needed, add_term, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0])[1:])
    # The slope is used only at w = 1/2, where (1 - w) / w is 1.
    return _Solution(series.total, series.moment, 1.0 + series.size, series.size)


def _taylor_step(a: Node, b: Node, c: Node, y: Node, to: Node, old: _Solution) -> _Solution:
    """From w = 1 - y to 1 - to. Two unit solutions make the step a matrix, which carries errors."""
    w, step = 1.0 - y, y - to
    share, drift = step / y, fma(a + b + 1.0, y, c - a - b - 1.0)
    scale = share / w

    def add_terms(i: Node, state: list[Node]) -> list[Node]:
        n, common = state[0], scale / ((state[0] + 1.0) * (state[0] + 2.0))
        far = (a + n) * (b + n) * step * common
        near = -fma(y - w, n, drift) * (n + 1.0) * common
        u, v = (
            series.add(n + 2.0, fma(near, series.term, far * series.before))
            for series in (_Series(*state[1:6]), _Series(*state[6:]))
        )
        return [(u.goes_on(n + 2.0) | v.goes_on(n + 2.0)) & (i < _MOST_TERMS), n + 1.0, *u, *v]

    state = while_loop(True, add_terms, [0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, *[share] * 4])
    u, v, stretch = _Series(*state[1:6]), _Series(*state[6:]), to / step
    fresh = u.size * abs(old.value) + v.size * abs(old.slope)
    return _Solution(
        fma(u.total, old.value, v.total * old.slope),
        fma(u.moment, old.value, v.moment * old.slope) * stretch,
        abs(u.total) * old.value_error + abs(v.total) * old.slope_error + fresh + abs(old.value),
        (abs(u.moment) * old.value_error + abs(v.moment) * old.slope_error + fresh) * stretch,
    )


def _on_unit_interval(needed: Node, a: Node, b: Node, c: Node, w: Node, y: Node) -> _Solution:
    """Here y is 1 - w, to full precision."""
    direct = (w <= 0.5) | _ends(a, b)
    share = at_most(4.0 / (abs(a) + abs(b) + abs(c)), 0.5)

    def advance(i: Node, state: list[Node]) -> list[Node]:
        here = state[0]
        to = at_least(fma(-share, here, here), y)
        solution = _taylor_step(a, b, c, here, to, _Solution(*state[1:]))
        return [(to > y) & (i < _MOST_STEPS), to, *solution]

    start = _maclaurin(needed, a, b, c, where(direct, w, 0.5))
    reached, *state = while_loop(needed & ~direct & (y < 0.5), advance, [0.5, *start])
    solution = _Solution(*state)
    return solution._replace(value=where(direct | (reached <= y), solution.value, math.nan))


def _bend(x: Node) -> Node:
    """The scale on which F changes with a parameter, as (1 - x) to its power does."""
    return 1.0 / (1.0 + 0.25 * abs(log1p(-where(x < 1.0, x, 0.0))))


def _slope_in_a(a: Node, b: Node, c: Node, x: Node) -> Node:
    return central_difference(lambda a: gauss_series(a, b, c, x, 0.0), a, _bend(x))


def _slope_in_x(a: Node, b: Node, c: Node, x: Node) -> Node:
    """It counts as 0 where it is infinite, at the edge of the domain."""
    slope = a * b / c * gauss_series(a + 1.0, b + 1.0, c + 1.0, x, 0.0)
    return where(x.eq(1.0) & ((c + 1.0) - (a + 1.0) - (b + 1.0) <= 0.0), 0.0, slope)


def _slope_in_c(a: Node, b: Node, c: Node, x: Node) -> Node:
    scale = at_most(_bend(x), abs(c - at_most(rint(c), 0.0)))
    return central_difference(lambda c: gauss_series(a, b, c, x, 0.0), c, scale)


@routine(
    lambda a, b, c, x, _: special().hyp2f1(a, b, c, x),
    lambda _, a, b, c, x, checked: _slope_in_a(a, b, c, x),
    lambda _, a, b, c, x, checked: _slope_in_a(b, a, c, x),
    lambda _, a, b, c, x, checked: _slope_in_c(a, b, c, x),
    lambda _, a, b, c, x, checked: _slope_in_x(a, b, c, x),
    None,
)
def gauss_series(a: Node, b: Node, c: Node, x: Node, checked: Node) -> Node:
    """NaN outside its range, and if `checked`, wherever too many digits may have been lost."""
    size = abs(a) + abs(b) + abs(c)
    in_range = size < _LARGEST_PARAMETER + 10.0 * (1.0 - checked)
    needed = in_range & (x < 1.0) & (x > -1e300) & ~_ends(c, c)
    negative = x < 0.0
    w, y = where(negative, x / (x - 1.0), x), where(negative, 1.0 / (1.0 - x), 1.0 - x)
    # Of two forms that differ by Euler's transformation, take one that ends or that cancels less.
    first = a, where(negative, c - b, b), where(negative, a, 0.0)
    second = c - a, where(negative, b, c - b), where(negative, b, c - a - b)
    is_kinder = at_most(*second[:2]) > at_most(at_most(*first[:2]), 0.0)
    swap = where(_ends(*first[:2]).eq(_ends(*second[:2])), is_kinder, _ends(*second[:2]))
    p, q, exponent = (where(swap, *pair) for pair in zip(second, first, strict=True))
    found = _on_unit_interval(needed, p, q, c, w, y)
    factor = power(y, exponent)
    sound = (found.value_error < _MOST_ROUNDINGS * abs(found.value)) & (factor > 1e-300)
    value = where(needed & (sound | checked.eq(0.0)), factor * found.value, math.nan)

    def by_gauss() -> Node:
        return gamma(c) * gamma(c - a - b) / (gamma(c - a) * gamma(c - b))

    return rarely(x.eq(1.0) & (c - a - b > 0.0) & (size < _LARGEST_AT_ONE), by_gauss, value)
