"""A grid scan for a function's features on the line, wherever they are and at whatever scale.

The points are spaced geometrically away from 0 and from each end of the support. Every local
maximum among them is then refined, which finds a mode of any width as long as the log density
slopes towards it. The numbers that the function mentions are tried too, as hints.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.constants import numbers_in
from fermiac.model.pointwise import Floats
from fermiac.numerics.optimisers.line import Scan, refine_maxima
from fermiac.variates.formula import Formula
from fermiac.variates.sampler import interval_text
from fermiac.variates.settings import SETTINGS

# Distances from an origin in a grid of 2**17 points: from, to and the step in the logarithm.
_SCALES = (5e-324, 1e307, 0.7), (1e-20, 1e20, 0.02), (1e-4, 1e7, 5e-4)


@functools.lru_cache(16)
def _distances(start: float, stop: float, step: float) -> Floats:
    return np.asarray(np.exp(np.arange(np.log(start), np.log(stop), step)))


def grid_size(formula: Formula) -> int:
    return formula.budget.evaluations(SETTINGS.grid)


def grid(support: tuple[float, float], size: float, extra: Floats) -> Floats:
    """About `size` sorted points strictly inside the support, and those of `extra`."""
    (low, high), sparseness = support, 2**17 / size
    every, likely, usual = (
        _distances(start, stop, min(step * sparseness, 20)) for start, stop, step in _SCALES
    )
    ends = [end for end in support if np.isfinite(end)]
    parts = [extra, -usual, usual, np.nextafter(ends, [high if e == low else low for e in ends])]
    with np.errstate(over="ignore"):
        for origin in {0.0, *ends}:
            parts += [origin + sign * away for sign in (-1, 1) for away in (every, likely)]
    if len(ends) == 2:
        shares = np.linspace(0, 1, int(size / 8) + 9)
        parts.append(low * (1 - shares) + high * shares)
    x: Floats = np.concatenate(parts)
    x = np.unique(x[(low < x) & (x < high)] + 0.0)
    if len(x) < 3:
        raise InputError(f"the support {support} holds too few floating-point numbers")
    return x


def _beside_mass(values: Floats) -> NDArray[np.bool_]:
    """The points of no density next to one whose density is not negligible."""
    heavy = np.pad(values > values[values < np.inf].max() + np.log(SETTINGS.u_error), 1)
    return np.asarray((values == -np.inf) & (heavy[:-2] | heavy[2:]))


def scan_density(formula: Formula, support: tuple[float, float], size: float) -> Scan:
    """The log density on a grid, which is made denser until it meets some mass."""
    hints = numbers_in(formula.function)
    densest = formula.budget.evaluations(SETTINGS.densest_grid)
    while True:
        x = grid(support, size, hints)
        values = formula.logs(x)
        if np.isfinite(values).any():
            sound = _before_overflow(x, values, support)
            formula.raise_if_failing(x[_beside_mass(values)])
            return refine_maxima(formula.logs, x[sound], values[sound], flat=SETTINGS.flat)
        if size >= densest or (values == np.inf).any():
            break
        size = min(32 * size, densest)
    formula.check(x[abs(x) < 100] if (abs(x) < 100).any() else x)
    formula.call_once(x[len(x) // 2])
    if (values == np.inf).any():
        raise overflow(formula, x[np.argmax(values)])
    nothing, way_out = ("-inf", "") if formula.kind == "logpdf" else ("0", ", or give logpdf=")
    raise InputError(
        f"{formula.kind} is {nothing} or NaN at all {len(x):,} points tried in "
        f"{interval_text(support)}. Give a support= close around the mass{way_out}"
    )


def _before_overflow(x: Floats, values: Floats, support: tuple[float, float]) -> slice:
    """A tail that has died away and then comes back without end is an artefact: leave it out."""
    cuts = []
    for step, end in zip((-1, 1), support, strict=True):
        cuts.append(0)
        if np.isinf(end) and values[::step][-1] > -np.inf:
            outward, log_mass = x[::step] * step, (values + np.log(abs(x)))[::step]
            nearer = np.max(log_mass, where=abs(outward) < SETTINGS.far, initial=-np.inf)
            dead = (outward > SETTINGS.far) & (log_mass < nearer - 70)
            if dead.any() and not dead[-1]:
                cuts[-1] = int(np.argmax(dead[::-1]))
    return slice(cuts[0], len(x) - cuts[1])


def refuse_coarse(top: float) -> None:
    if abs(top) > 1e12:
        raise InputError(
            f"logpdf is about {top:.3g} at its highest, where rounding hides its shape: take the "
            "constant out of the formula"
        )


def overflow(formula: Formula, x: float) -> InputError:
    way_out = ", or give logpdf= if it overflows" * (formula.kind == "pdf")
    return InputError(
        f"{formula.kind} is +inf around x = {x:.6g}, so it can't be normalised. Check its sign "
        f"and the support={way_out}"
    )
