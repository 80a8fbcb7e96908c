"""A piecewise polynomial distribution function, and its inverse by Newton's method.

Pieces below the median measure from their left end, and the others from their right, so that both
tails keep relative accuracy. A share t of the way across a piece lies the share t g(2t - 1) of its
mass, where g is a polynomial.
"""

import functools
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre

from fermiac.errors import InputError
from fermiac.model.pointwise import Floats, Pointwise, padded
from fermiac.numerics.optimisers.line import ordinal
from fermiac.tracing.control import get_row, loop, select
from fermiac.tracing.tracer import Array, Tracer, node_of
from fermiac.variates.pieces import (
    DEGREE,
    NODES,
    TO_POWERS,
    TO_SERIES,
    Pieces,
    outside,
)
from fermiac.variates.sampler import Law, entrywise, without_caches
from fermiac.variates.settings import SETTINGS

_MOST_STEPS = 100


@functools.cache
def _averaging() -> Any:
    """Takes a density's Chebyshev coefficients to those of its mean from -1 to s, as powers."""
    points, weights = legendre.leggauss(DEGREE // 2 + 1)
    inner = np.outer(NODES + 1, points + 1) / 2 - 1
    means = weights / 2 @ chebyshev.chebvander(inner, DEGREE)
    return np.tril(means.T @ TO_SERIES) @ TO_POWERS


class Table:
    """With `atoms`, a piece one float wide is a jump of the distribution function."""

    def __init__(self, pieces: Pieces, atoms: bool = False) -> None:
        self.log_total = pieces.log_total()
        errors = pieces.unresolved()
        self.error = float(errors.sum())
        """An estimate of the error in u, beyond that of rounding."""
        self.worst = float(pieces.left[errors.argmax()])
        if self.error > SETTINGS.worst_u_error:
            raise InputError(
                f"the function is too rough or noisy to tabulate, as near x = {self.worst:.6g}. "
                "Try Rejection, which needs no smoothness"
            )
        pieces = pieces.take(pieces.log_mass - self.log_total > np.log(SETTINGS.negligible))
        left, mass = pieces.left, np.exp(pieces.log_mass - self.log_total)
        right, mass = _over_slivers(left, pieces.right, mass)
        below, above = outside(mass)
        upper = (below > above) & (below > 0)
        jump = atoms & (ordinal(right) - ordinal(left) == 1)
        self._ends = float(right[0] if jump[0] else left[0]), float(right[-1])
        self.breaks = np.concatenate([[0, 1], below[1:][left[1:] > right[:-1]]])
        """The probabilities at which the support starts, stops or has a gap."""
        self._middle = below[upper][0] if upper.any() else 1.0
        mirrored = np.where(upper[:, None], (-1.0) ** np.arange(DEGREE + 1), 1)
        columns = [
            np.where(upper, above, below),
            mass,
            np.where(upper | jump, right, left),
            np.where(jump, 0, np.where(upper, left - right, right - left)),
            upper,
            pieces.series * mirrored @ _averaging(),
        ]
        self._rows = padded(np.column_stack(columns))
        self._lefts = padded(left, np.inf)
        self._keys = padded(np.where(upper, 1 / (above + mass), below), np.inf)
        self._end_masses = mass[[0, -1]]

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @functools.cached_property
    def ppf(self) -> Pointwise:
        return Pointwise(self._quantile)

    @functools.cached_property
    def cdf(self) -> Pointwise:
        return Pointwise(self._probability)

    @functools.cached_property
    def logpdf(self) -> Pointwise:
        return Pointwise(self._log_density)

    def within(self, support: tuple[float, float]) -> tuple[float, float]:
        """The support, drawn in where the density stops rather than fades away."""
        ends = list(support)
        for i, (end, mass) in enumerate(zip(self._ends, self._end_masses, strict=True)):
            if np.isinf(ends[i]) and abs(end) < 1e-30 * min(abs(self._ends[1 - i]), 1):
                ends[i] = 0.0
            elif np.isinf(ends[i]) and mass > 1e-100 and abs(end) < SETTINGS.far:
                ends[i] = end
        return ends[0], ends[1]

    def law(self, support: tuple[float, float]) -> Law:
        quantile = self.ppf.routine
        return Law(
            support,
            lambda rng: quantile(rng.random()),
            entrywise(self.logpdf.routine),
            entrywise(quantile),
        )

    def _piece(self, edges: Any, key: Array, side: Any = "right") -> list[Array]:
        index = np.searchsorted(Tracer(node_of(edges)), key, side=side) - 1
        return list(get_row(self._rows, index))

    def _quantile(self, u: Array) -> Array:
        # A probability at the very edge of a piece belongs to the piece on its left.
        key = np.where(u > self._middle, 1 / (1 - u), u)
        beyond, mass, anchor, width, upper, *g = self._piece(self._keys, key, "left")
        goal = np.clip((np.where(upper > 0, 1 - u, u) - beyond) / mass, 0.0, 1.0)

        def newton(i: Array, state: Any) -> tuple[Array, Any]:
            t, low, high = state
            share, slope = _share_and_slope(g, t)
            low, high = select(share < goal, t, low), select(share > goal, t, high)
            step = np.where(share == goal, 0.0, (goal - share) / slope)
            close = abs(step) <= 1e-8 * t
            inside = close | (low < t + step) & (t + step < high)
            go = ~close & (high - low > 1e-15 * high) & (i < _MOST_STEPS)
            return go, (np.where(inside, t + step, (low + high) / 2), low, high)

        return anchor + width * np.minimum(loop(newton, (goal, 0.0, 1.0))[0], 1.0)

    def _probability(self, x: Array) -> Array:
        beyond, mass, anchor, width, upper, *g = self._piece(self._lefts, x)
        t = np.where(width == 0, (x >= anchor) != (upper > 0), (x - anchor) / width)
        tail = beyond + mass * np.where(t >= 1, 1.0, _share_and_slope(g, np.maximum(t, 0.0))[0])
        inner = np.clip(np.where(upper > 0, 1 - tail, tail), 0.0, 1.0)
        return np.where(x >= self._ends[1], 1.0, inner)

    def _log_density(self, x: Array) -> Array:
        _, mass, anchor, width, _, *g = self._piece(self._lefts, x)
        t = (x - anchor) / width
        density = mass * _share_and_slope(g, t)[1]
        inside = (t >= 0) & (t <= 1) & (density > 0)
        return np.where(inside, np.log(density) - np.log(abs(width)), -np.inf)


@np.errstate(over="ignore", under="ignore")
def _over_slivers(left: Floats, right: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Each piece's end and mass, stretched over a gap that was too narrow to hold any mass.

    Pieces about 0 may be that narrow where the density is at its highest.
    """
    gap = np.append(left[1:] - right[:-1], 0)
    more = mass * (gap / (right - left))
    is_sliver = (
        (gap < 1e-200) & (ordinal(right) - ordinal(left) > 1) & (more < 1e6 * SETTINGS.negligible)
    )
    return np.where(is_sliver, np.append(left[1:], right[-1]), right), np.where(
        is_sliver, mass + more, mass
    )


def _share_and_slope(g: list[Array], t: Array) -> tuple[Array, Array]:
    s, value, derivative = 2 * t - 1, g[-1], 0.0
    for coefficient in g[-2::-1]:
        value, derivative = value * s + coefficient, derivative * s + value
    return t * value, value + 2 * t * derivative
