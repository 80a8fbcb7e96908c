"""The inverses of the incomplete gamma functions.

The logarithm of either tail is concave in log x, so Newton's method on it converges from anywhere.
It starts at the approximation of Wilson and Hilferty (1931), or at the root of the leading term.
"""

import math

import numpy as np

from fermiac.graph.arithmetic import sqrt, where
from fermiac.graph.control import while_loop
from fermiac.graph.maths.exponential import exp, log, log1p
from fermiac.graph.maths.gamma import gammaln, gammaln1p
from fermiac.graph.maths.incomplete import gamma_density, gamma_slope_in_shape, gamma_tail
from fermiac.graph.maths.normal import ndtri
from fermiac.graph.maths.routines import at_least, inside_domain, routine, special
from fermiac.graph.nodes import Node

_MOST_STEPS = 100
_UNDERFLOW = 1e-305
_LEADING_TERM_IS_EXACT = 1e-17


def _over_density(change: Node | float, x: Node, a: Node, upper: Node) -> Node:
    """The shift of the quantile that adds this much to its tail."""
    slope = inside_domain((1.0 - 2.0 * upper) * change / gamma_density(a, x))
    return where(x.eq(0.0) | x.eq(math.inf), 0.0, slope)


@routine(
    lambda a, p, upper: np.where(upper, special().gammainccinv(a, p), special().gammaincinv(a, p)),
    lambda x, a, p, upper: _over_density(-gamma_slope_in_shape(p, a, x, upper), x, a, upper),
    lambda x, a, p, upper: _over_density(1.0, x, a, upper),
    None,
)
def gamma_quantile(a: Node, p: Node, upper: Node) -> Node:
    """The x whose lower or upper tail is p. It is NaN also where the search fails."""
    level, side = where(p > 0.5, 1.0 - p, p), where(p > 0.5, 1.0 - upper, upper)
    sign = 1.0 - 2.0 * side
    log_below = where(side > 0.0, log1p(-level), log(level))
    leading = exp((log_below + where(a < 1.0, gammaln1p(a), gammaln(a + 1.0))) / a)
    root = 1.0 - 1.0 / (9.0 * a) + sign * ndtri(level) / (3.0 * sqrt(a))
    tolerance = 1e-9 / sqrt(1.0 + a) + 1e-15

    def step(i: Node, state: list[Node]) -> list[Node]:
        x, safe, _ = state
        tail = gamma_tail(a, x, side)
        change = sign * log(level / tail) * (tail / (x * gamma_density(a, x)))
        moved = x * exp(change)
        usable = (tail > _UNDERFLOW) & (moved > 0.0) & (moved < math.inf)
        more = ~(usable & (abs(change) < tolerance))
        moved = where(usable, moved, sqrt(x) * sqrt(safe))
        return [more & (i < _MOST_STEPS), moved, where(usable, x, safe), more]

    valid = (a > 0.0) & (a < math.inf) & (level >= 0.0)
    needed = valid & (level > 0.0) & (leading > _LEADING_TERM_IS_EXACT)
    start = where(needed, at_least(a * root * root * root, leading), leading)
    x, _, failed = while_loop(needed, step, [start, at_least(a, 1.0), False])
    x = where(level.eq(0.0), where(side > 0.0, math.inf, 0.0), x)
    return where(valid & ~failed, x, math.nan)
