"""From a distribution function to a table that can be inverted quickly."""

import functools

import numpy as np

from fermiac.errors import InputError
from fermiac.model.constants import numbers_in
from fermiac.model.pointwise import Floats
from fermiac.numerics.optimisers.line import ordinal
from fermiac.variates.formula import Formula
from fermiac.variates.pieces import (
    DERIVATIVE,
    NARROW,
    Pieces,
    flat,
    interpolate,
    jumps,
    nodes,
    refine,
    truncation,
)
from fermiac.variates.sampler import interval_text
from fermiac.variates.scan import grid, grid_size
from fermiac.variates.settings import SETTINGS
from fermiac.variates.table import Table

_ROUNDING = 1e-11  # a fall, or a step outside [0, 1], that is put down to rounding
_LEAST_SHARE = 1e-6  # of the cdf's own size that must lie in the support, for an error of 1e-10


@np.errstate(all="ignore")
def tabulate_cdf(formula: Formula, support: tuple[float, float]) -> Table:
    """A support that leaves out some of the mass truncates the distribution."""
    ends = [end for end in support if np.isfinite(end)]
    x = np.union1d(grid(support, grid_size(formula) / 16, numbers_in(formula.function)), ends)
    x, values = _trimmed(formula, x, formula(x), support)
    _refuse_faults(formula, x, values)
    for end, value, limit in zip(support, values[[0, -1]], (0, 1), strict=True):
        if np.isinf(end) and abs(value - limit) > SETTINGS.u_error:
            raise InputError(
                f"cdf must tend to {limit} towards {end}, but it comes to {value:.10g}"
            )
    if not values[-1] - values[0] > _LEAST_SHARE * values[-1]:
        raise InputError(
            f"cdf rises by only {values[-1] - values[0]:.3g} over {interval_text(support)}, which "
            "rounding would swamp: give pdf= or logpdf= instead"
        )
    share = (values - values[0]) / (values[-1] - values[0])
    level = np.floor(np.log(np.maximum(np.minimum(share, 1 - share), SETTINGS.negligible)) / 3)
    changes = np.flatnonzero(np.diff(level))
    zero = np.clip(0, x[0], x[-1])
    cuts = np.unique(np.r_[x[changes], x[changes + 1], x[[0, len(x) // 2, -1]], zero])
    fit = functools.partial(_fit, formula)
    pieces, _ = refine(fit, fit(cuts[:-1], cuts[1:]), formula.budget.evaluations(SETTINGS.pieces))
    formula.check(pieces.right[pieces.log_mass > pieces.log_mass.max() - 10])
    return Table(pieces, atoms=True)


def _trimmed(
    formula: Formula, x: Floats, values: Floats, support: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Without the outer points at which a formula overflows, or is out of its domain."""
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        formula.call_once(x[len(x) // 2])
        raise InputError(f"cdf is NaN everywhere in {interval_text(support)}")
    # Beside a NaN, or far out, a cdf that has come to 0 or 1 is taken to stay there.
    odd = np.convolve(np.isnan(values), np.ones(3), "same") > 0
    middle = known[np.argmin(abs(values[known] - 0.5))]
    below = np.flatnonzero(
        (odd & (abs(values) < 1e-15) | (x < -SETTINGS.far) & (values == 0))[: middle + 1]
    )
    above = middle + np.flatnonzero(
        ((odd | (x > SETTINGS.far)) & (abs(values - 1) < 1e-15))[middle:]
    )
    kept = slice(below[-1] if len(below) else known[0], (above[0] if len(above) else known[-1]) + 1)
    return x[kept], values[kept]


def _refuse_faults(formula: Formula, x: Floats, values: Floats) -> None:
    """Each row of `x` is in order."""
    stray = ~(abs(values - 0.5) <= 0.5 + _ROUNDING)
    if stray.any():
        i = np.argmin(abs(abs(x[stray]) - 1))
        formula.check(x[stray][[i]])
        raise InputError(
            f"cdf must lie between 0 and 1, but it is {values[stray][i]:.6g} at "
            f"x = {x[stray][i]:.6g}. Give support= if the formula holds only on an interval"
        )
    running_max = np.maximum.accumulate(values, axis=-1)
    if (running_max - values).max() > _ROUNDING:
        i = np.argmin(np.where(running_max - values > (running_max - values).max() / 2, x, np.inf))
        formula.check(x.ravel()[[i]])
        raise InputError(
            f"cdf must never fall, but it comes down from {running_max.flat[i]:.12g} to "
            f"{values.flat[i]:.12g} by x = {x.flat[i]:.6g}"
        )


def _fit(formula: Formula, left: Floats, right: Floats) -> Pieces:
    x, floats = nodes(left, right), ordinal(right) - ordinal(left)
    values = formula(x.ravel()).reshape(x.shape)
    _refuse_faults(formula, x, values)
    rises = values - values[:, :1]
    mass = np.maximum(rises[:, -1], 0)
    series = interpolate(left, right, x, rises)
    bow = abs(rises - mass[:, None] * ((x - left[:, None]) / (right - left)[:, None])).max(1)
    error = np.where(floats >= NARROW, truncation(series), bow) + 2e-16 * mass
    # Values that are multiples of 2**-54 come of a subtraction, and are no more precise than that.
    coarse = (values * 2.0**54 % 1 == 0).all(1)
    settled = (error <= 2e-15 * np.where(coarse, 1, values[:, 0])) | (floats == 1) | (mass == 0)
    settled |= (error * floats <= 2 * mass) & (floats > 8)  # within two floats in x
    pieces = flat(left, right, np.log(mass))
    smooth = (error < 1e-2 * mass) & (floats >= NARROW)
    pieces.series[smooth] = series[smooth] @ DERIVATIVE * (2 / mass[smooth, None])
    ragged = (np.diff(values) == 0).any(1) & (error > 1e-15)
    return pieces._replace(
        log_error=np.log(error), settled=settled, ragged=ragged, jump=jumps(x, values)
    )
