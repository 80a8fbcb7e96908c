"""Adaptive approximation of a density by a polynomial on each of many intervals.

An interval is split until its error is negligible beside the mass of the nearer tail, which keeps
relative accuracy however small that is. Masses are kept as logarithms, so no scale overflows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from fermiac.model.pointwise import Floats
from fermiac.numerics.optimisers.line import between, from_ordinal, ordinal
from fermiac.variates.settings import SETTINGS

DEGREE = 16
NODES = chebyshev.chebpts2(DEGREE + 1)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, DEGREE)).T
TO_POWERS = np.array(
    [np.pad(chebyshev.cheb2poly([0] * k + [1]), (0, DEGREE - k)) for k in range(DEGREE + 1)]
)
DERIVATIVE = np.pad(chebyshev.chebder(np.eye(DEGREE + 1), axis=1), ((0, 0), (0, 1)))
_MEAN = np.array([0 if k % 2 else 1 / (1 - k * k) for k in range(DEGREE + 1)])
_SLOPES = TO_SERIES @ DERIVATIVE @ chebyshev.chebvander(NODES, DEGREE).T

NARROW = 512
"""An interval with fewer floats has no room for distinct nodes, and is taken as flat."""

_AT_ONCE = 4096


class Pieces(NamedTuple):
    left: Floats
    right: Floats
    log_mass: Floats
    log_error: Floats
    series: Floats
    """Chebyshev coefficients of each piece's density, scaled to a mean of 1."""
    settled: NDArray[np.bool_]
    """Splitting would gain nothing."""
    ragged: NDArray[np.bool_]
    """It holds an edge of the support."""
    jump: Floats
    """The two nodes around a jump; its own ends if there is none."""
    stalls: Floats
    """For how many generations splitting has not reduced the error."""

    def take(self, which: Any) -> "Pieces":
        return Pieces(*(column[which] for column in self))

    def log_total(self) -> float:
        top = self.log_mass.max()
        return float(top + np.log(np.exp(self.log_mass - top).sum())) if top > -np.inf else top

    def unresolved(self) -> Floats:
        """Each piece's error, as a share of the whole mass, unless floats allow no better."""
        return np.where(self.settled, 0, np.exp(self.log_error - self.log_total()))


Fit = Callable[[Floats, Floats], Pieces]


def joined(*parts: Pieces) -> Pieces:
    whole = Pieces(*map(np.concatenate, zip(*parts, strict=True)))
    return whole.take(np.argsort(whole.left, kind="stable"))


def flat(left: Floats, right: Floats, log_mass: Floats) -> Pieces:
    zeros, series = np.zeros(len(left)), np.eye(1, DEGREE + 1).repeat(len(left), 0)
    ends = np.stack([left, right], 1)
    return Pieces(left, right, log_mass, zeros - np.inf, series, zeros == 0, zeros > 0, ends, zeros)


def nodes(left: Floats, right: Floats) -> Floats:
    x = left[:, None] + (right - left)[:, None] * ((NODES + 1) / 2)
    x[:, -1] = right
    return x


def interpolate(left: Floats, right: Floats, x: Floats, values: Floats) -> Floats:
    """Chebyshev coefficients, allowing for the nodes `x` having been rounded to floats."""
    actual = (x - left[:, None]) / (right - left)[:, None] * 2 - 1
    moved = actual - NODES
    series: Floats = (values - moved * (values @ _SLOPES)) @ TO_SERIES
    far = (abs(moved).max(1) > 1e-8) & (ordinal(right) - ordinal(left) >= NARROW)
    if far.any():
        basis = chebyshev.chebvander(actual[far], DEGREE)
        series[far] = np.linalg.solve(basis, values[far][..., None])[..., 0]
    return series


def truncation(series: Floats) -> Floats:
    return np.asarray(2 * abs(series[:, -3:]).max(1))


def jumps(x: Floats, values: Floats) -> Floats:
    steps = abs(np.diff(values))
    rows, k = np.arange(len(x)), steps.argmax(1)
    sudden = steps[rows, k] > 0.6 * steps.sum(1)
    return np.where(sudden[:, None], x[rows[:, None], k[:, None] + [0, 1]], x[:, [0, -1]])


def fit_density(
    log_density: Callable[[Floats], Floats], log_least: float, left: Floats, right: Floats
) -> Pieces:
    """`log_least` is the logarithm of the smallest step that the density's values can take."""
    x, floats = nodes(left, right), ordinal(right) - ordinal(left)
    wide = floats >= NARROW
    # One float inside each end, so that a jump or an odd value at the very end costs nothing.
    x[wide, 0], x[wide, -1] = np.nextafter(left, right)[wide], np.nextafter(right, left)[wide]
    logs = log_density(x.ravel()).reshape(x.shape)
    top = logs.max(1)
    empty = top == -np.inf
    top[empty] = 0
    values = np.exp(logs - top[:, None])
    ragged, least = (logs.min(1) == -np.inf) & ~empty, values.min(1)
    series = interpolate(left, right, x, values)
    error = np.where(wide, truncation(series) + 2e-16, 1 - least)
    rough = ~wide | (error > 1e-3)
    series[rough] = 0
    series[rough, 0] = np.trapezoid(values[rough], NODES) / 2
    series[floats == 1, 0] = values[floats == 1][:, [0, -1]].mean(1)
    mean = np.where(ragged & (floats == 1), 0, series @ _MEAN)
    rounding = 1e-15 * abs(top) + np.exp(np.minimum(log_least + 3 - top, 0))
    settled = (error <= (1e-12 + rounding) * least) | (error <= rounding) & (least > 1e-3)
    settled |= wide & (floats <= 8 * NARROW) & (error < 1e-9 * least)  # flat parts would be worse
    settled = settled & ~ragged | empty | (floats == 1)
    scale = top + np.log(right - left)
    series /= np.where(mean > 0, mean, 1)[:, None]
    log_mass, log_error = scale + np.log(mean), np.where(empty, -np.inf, scale + np.log(error))
    jump = jumps(x, np.where(ragged[:, None], logs > -np.inf, values))
    return Pieces(left, right, log_mass, log_error, series, settled, ragged, jump, 0 * top)


def refine(fit: Fit, pieces: Pieces, effort: int) -> tuple[Pieces, int]:
    """Split until all is accurate or `effort` pieces have been fitted; also the effort left."""
    spent = 0
    while spent < effort and (log_total := pieces.log_total()) > -np.inf:
        mass, error = np.exp(pieces.log_mass - log_total), pieces.unresolved()
        failing = error > SETTINGS.piece_error
        if spent < SETTINGS.tail_pieces:
            tail = np.minimum(*outside(mass))
            allowed = tail * np.where(
                tail > SETTINGS.far_tail, SETTINGS.u_error, SETTINGS.far_tail_error
            )
            failing |= error > np.maximum(allowed, SETTINGS.negligible)
            failing |= pieces.ragged & (error > 1e-30)
        if failing.sum() > _AT_ONCE:
            failing &= error >= np.partition(error[failing], -_AT_ONCE)[-_AT_ONCE]
        if not failing.any():
            break
        children = _split(fit, pieces.take(failing))
        spent += len(children.left)
        pieces = joined(pieces.take(~failing), children)
    return pieces, effort - spent


def outside(mass: Floats) -> tuple[Floats, Floats]:
    """The mass below each piece and above it, each summed from its own end."""
    return np.append(0, np.cumsum(mass[:-1])), np.append(np.cumsum(mass[:0:-1])[::-1], 0)


def _split(fit: Fit, parents: Pieces) -> Pieces:
    left, right = parents.left, parents.right
    # A round costs more than a few pieces do, so a few are cut finer.
    parts = 8 if len(left) < 8 else 4 if len(left) < 128 else 2
    shares = np.arange(1, parts) / parts
    near, far = np.minimum(abs(left), abs(right)), np.maximum(abs(left), abs(right))
    start = np.where(near > 0, near, far * 2.0 ** -(2 * parts))
    sign = np.where(right > 0, 1.0, -1.0)[:, None]
    geometric = sign * from_ordinal(between(ordinal(start), ordinal(far), shares))
    even = left[:, None] + (right - left)[:, None] * shares
    cuts = np.where((far / 4 > near)[:, None], geometric, even)
    cuts = np.sort(np.hstack([left[:, None], cuts, parents.jump, right[:, None]]))
    real = cuts[:, :-1] < cuts[:, 1:]
    children, counts = fit(cuts[:, :-1][real], cuts[:, 1:][real]), real.sum(1)
    # Noise in the function's values shows in every child, where a kink or a jump shows in one.
    noise = np.exp(children.log_error - children.log_mass)
    quietest = np.minimum.reduceat(noise, np.cumsum(counts) - counts)
    stalled = quietest > np.exp(parents.log_error - parents.log_mass) / 8
    stalls = np.repeat(np.where(stalled, parents.stalls + 1, 0), counts)
    noisy = (stalls >= 1) & (noise < 1e-9) | (stalls >= 3) & (noise < 1e-6)
    floats = ordinal(children.right) - ordinal(children.left)
    noisy |= (stalls >= 1) & (floats >= NARROW) & (noise * floats < 2)  # from rounding x
    return children._replace(settled=children.settled | noisy, stalls=stalls)
