"""From a density to a table of its distribution function."""

import functools

import numpy as np

from fermiac.errors import InputError
from fermiac.model.pointwise import Floats
from fermiac.numerics.optimisers.line import Scan, refine_maxima
from fermiac.variates.formula import Formula
from fermiac.variates.pieces import (
    TO_POWERS,
    Fit,
    Pieces,
    fit_density,
    joined,
    refine,
)
from fermiac.variates.poles import Pole, find_poles, patched
from fermiac.variates.scan import (
    grid_size,
    overflow,
    refuse_coarse,
    scan_density,
)
from fermiac.variates.settings import SETTINGS
from fermiac.variates.table import Table

_MOST_CUTS = 3000
_LOG_LEAST_FLOAT = -744.4


@np.errstate(all="ignore")
def tabulate_density(formula: Formula, support: tuple[float, float]) -> Table:
    scan = scan_density(formula, support, grid_size(formula))
    poles = find_poles(formula.logs, scan.maxima, support)

    def log_density(x: Floats) -> Floats:
        values = patched(poles, x, np.full(len(x), np.nan))
        elsewhere = np.isnan(values)
        values[elsewhere] = formula.logs(x[elsewhere])
        return np.where(values < np.inf, values, -np.inf)

    raw = patched(poles, scan.x, scan.values)
    scan = scan._replace(values=np.where(raw < np.inf, raw, -np.inf))
    if formula.kind == "pdf" and scan.values.max() < _LOG_LEAST_FLOAT + 40:
        raise InputError("pdf underflows even at its highest point: give logpdf= instead")
    log_least = _LOG_LEAST_FLOAT if formula.kind == "pdf" else -np.inf
    fit = functools.partial(fit_density, log_density, log_least)
    pieces = _first_pieces(fit, scan, poles, support)
    _refuse_overflow(formula, scan, raw)
    pieces, effort = refine(fit, pieces, formula.budget.evaluations(SETTINGS.pieces))
    if pieces.log_total() == -np.inf:
        raise InputError(
            f"the density is positive only at single points, such as x = {scan.maxima[0]:.17g}; "
            "for a finite distribution, use Discrete"
        )
    _refuse_endless(formula, pieces, support)
    refuse_coarse(scan.values.max())
    bulk = _bulk(pieces, formula.budget.evaluations(SETTINGS.bulk))
    scans = [
        (scan.x, scan.values),
        refine_maxima(log_density, bulk, log_density(bulk), SETTINGS.flat)[:2],
    ]
    while effort > 0 and len(cuts := np.concatenate([_missed(pieces, *one) for one in scans])):
        pieces, effort = refine(fit, _cut(fit, pieces, cuts), effort - 2 * len(cuts) - 1000)
    _refuse_unsteady(poles, pieces.log_total())
    formula.check(bulk[len(bulk) // 16 :])
    return Table(pieces)


def _first_pieces(fit: Fit, scan: Scan, poles: list[Pole], support: tuple[float, float]) -> Pieces:
    x, values = scan.x, scan.values
    log_mass = values + np.log(np.gradient(x))
    alive = log_mass > log_mass.max() + np.log(SETTINGS.negligible)
    level = np.where(alive, np.floor((values - values.max()) / SETTINGS.log_range), 2)
    changes = np.flatnonzero(np.diff(level))
    changes = changes[:: 1 + len(changes) // _MOST_CUTS]
    steep = changes[abs(level[changes + 1] - level[changes]) > 1]
    low, high = np.where(np.isfinite(support), support, x[[0, -1]])
    peaks = scan.maxima[alive[np.searchsorted(x, scan.maxima)]]
    cuts = np.unique(np.r_[x[changes + 1], x[steep], peaks, 0, low, x[len(x) // 2], high])
    for pole in poles:
        ladder = pole.ladder()
        cuts = np.union1d(cuts[(cuts < ladder.min()) | (cuts > ladder.max())], ladder)
    cuts = cuts[(low <= cuts) & (cuts <= high)]
    zones, free = [pole.pieces() for pole in poles], np.ones(len(cuts) - 1, bool)
    for zone in zones:
        free &= (cuts[:-1] < zone.left.min()) | (cuts[:-1] >= zone.right.max())
    return joined(fit(cuts[:-1][free], cuts[1:][free]), *zones)


def _refuse_endless(formula: Formula, pieces: Pieces, support: tuple[float, float]) -> None:
    """Mass must not run on to where floats end, or to where the formula overflows."""
    for end, i in zip(support, np.flatnonzero(pieces.log_mass > -np.inf)[[0, -1]], strict=True):
        x, width = pieces.left[i], pieces.right[i] - pieces.left[i]
        share = np.exp(pieces.log_mass[i] - pieces.log_total() + np.log(abs(x) / width))
        if np.isinf(end) and x * np.sign(end) > SETTINGS.far and share > 100 * SETTINGS.piece_error:
            formula.check(np.array([x]))
            hint = "; is it a density, not its logarithm?" * (formula.kind == "logpdf")
            raise InputError(
                f"the density has no finite integral, or none within floating-point numbers: "
                f"its tail still holds mass at x = {x:.3g}. Check the support={hint}"
            )


def _refuse_overflow(formula: Formula, scan: Scan, raw: Floats) -> None:
    x, values = scan.x, scan.values
    matters = (values + np.log(np.gradient(x))).max() + np.log(SETTINGS.u_error)
    # An infinity where there is next to no mass comes of rounding, as in x / (exp(x) - 1) near 0.
    for start, stop in np.flatnonzero(np.diff(raw == np.inf, prepend=0, append=0)).reshape(-1, 2):
        beside = np.clip([start - 1, stop], 0, len(x) - 1)
        extent = np.minimum(x[stop - 1] - x[start], abs(x[beside]))
        if (log_mass := values[beside] + np.log(extent)).max() > matters:
            formula.check(x[[start]])
            raise overflow(formula, x[beside[log_mass.argmax()]])


def _refuse_unsteady(poles: list[Pole], log_total: float) -> None:
    for pole in poles:
        one, other = (
            np.exp(pole.log_mass(p) - log_total) for p in (pole.power, pole.farther_power)
        )
        if abs(one - other) > 1e-4 * one + 1e-7:
            raise InputError(
                f"the density's mass near x = {pole.place:.10g} can't be measured in "
                "floating-point numbers, and may be infinite. Try a change of variable"
            )


def _bulk(pieces: Pieces, count: int) -> Floats:
    """Points spaced evenly across nearly all the mass, and more spaced evenly in probability."""
    upto = np.cumsum(np.exp(pieces.log_mass - pieces.log_total()))
    low, high = (
        pieces.left[np.searchsorted(upto, 1e-9)],
        pieces.right[np.searchsorted(upto, 1 - 1e-9)],
    )
    shares = (np.arange(count) + 0.382) / count
    by_mass = np.interp(shares[::2], np.append(0, upto), np.append(pieces.left[0], pieces.right))
    return np.union1d(low * (1 - shares) + high * shares, by_mass.clip(low, high))


def _missed(pieces: Pieces, x: Floats, values: Floats) -> Floats:
    """In each piece whose polynomial misses some of these sorted points, the worst of them."""
    log_total, width = pieces.log_total(), pieces.right - pieces.left
    counts = np.diff(np.searchsorted(x, np.append(pieces.left[1:], np.inf)), prepend=0)
    found = np.exp(np.minimum(values + (np.log(width) - log_total).repeat(counts), 600))
    mass, owner = np.exp(pieces.log_mass - log_total), np.arange(len(width)).repeat(counts)
    telling = np.maximum(found, mass.repeat(counts)) > SETTINGS.piece_error
    telling &= (x > pieces.left.repeat(counts)) & (x < pieces.right.repeat(counts))
    x, found, owner = x[telling], found[telling], owner[telling]
    counts = np.bincount(owner, minlength=len(width))
    s = (x - pieces.left.repeat(counts)) / width.repeat(counts) * 2 - 1
    fitted = np.zeros(len(x))
    for coefficient in (pieces.series @ TO_POWERS * mass[:, None]).T[::-1]:
        fitted *= s
        fitted += coefficient.repeat(counts)
    allowed = 100 * np.exp(pieces.log_error - log_total) + 1e-9 * mass + 10 * SETTINGS.piece_error
    wrong = np.flatnonzero(abs(found - fitted) > allowed.repeat(counts))
    wrong = wrong[np.argsort(-abs(found - fitted)[wrong])]
    return x[wrong[np.unique(owner[wrong], return_index=True)[1]]]


def _cut(fit: Fit, pieces: Pieces, cuts: Floats) -> Pieces:
    owners, first = np.unique(np.searchsorted(pieces.left, cuts) - 1, return_index=True)
    left, right, cuts = pieces.left[owners], pieces.right[owners], cuts[first]
    kept = pieces.take(np.delete(np.arange(len(pieces.left)), owners))
    return joined(kept, fit(np.append(left, cuts), np.append(cuts, right)))
