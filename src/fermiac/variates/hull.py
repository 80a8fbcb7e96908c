"""An upper hull and a squeeze for a concave log density, from its values alone.

Between two points a concave function lies above its chord, the squeeze, and below the neighbouring
chords extended, the hull (Gilks 1992, "Derivative-free adaptive rejection sampling").
"""

from typing import Any, NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.model.pointwise import Floats
from fermiac.variates.formula import Formula
from fermiac.variates.scan import overflow, refuse_coarse, scan_density

_DEPTH = 400.0  # this far below its top, a concave log density holds no mass and is not checked
_MOST_ROUNDS = 200


class Hull(NamedTuple):
    """Two pieces between each pair of points, and one out to each wall. Values are less `top`."""

    x: Floats
    log_pdf: Floats
    walls: tuple[float, float]
    top: float
    noise: float
    left: Floats
    right: Floats
    upper: Floats
    """The hull at both ends of each piece."""
    lower: Floats
    """The squeeze, likewise."""

    def log_areas(self, log_pdfs: Floats) -> Floats:
        """Under the exponential of a line on each piece."""
        fall = np.maximum(np.nan_to_num(abs(log_pdfs[:, 1] - log_pdfs[:, 0])), 1e-300)
        return np.asarray(
            log_pdfs.max(1) + np.log(-np.expm1(-fall) / fall) + np.log(self.right - self.left)
        )

    def parts(self) -> tuple[Floats, Floats]:
        """The areas of the rectangle under each squeeze and of the cap over it, summing to 1."""
        floor = self.lower.min(1)
        rectangles = floor + np.log(self.right - self.left)
        caps = self.log_areas(self.upper) + np.log(
            -np.expm1(np.minimum(floor - self.upper.max(1), 0))
        )
        areas = np.exp([rectangles, caps] - max(rectangles.max(), caps.max()))
        return areas[0] / areas.sum(), areas[1] / areas.sum()

    def coarsened(self, kept: Any) -> "Hull":
        """Through only the points at these indices, in rising order."""
        return _through(self.x[kept], self.log_pdf[kept], self.walls, self.top, self.noise)

    def line(self, log_pdfs: Floats, x: Floats) -> Floats:
        """The hull or the squeeze at any points."""
        i = np.clip(np.searchsorted(self.left, x, "right") - 1, 0, len(self.left) - 1)
        t = (x - self.left[i]) / (self.right - self.left)[i]
        values = log_pdfs[i, 0] + t * (log_pdfs[i, 1] - log_pdfs[i, 0]) + self.top
        return np.where((t >= 0) & (t <= 1) & (values > -np.inf), values, -np.inf)


def _noise(formula: Formula, x: Floats, log_pdf: Floats, top: float) -> float:
    """The rounding in the log density, measured by third differences over a tiny interval."""
    low, high = x[log_pdf > -1][[0, -1]]
    values = formula.logs(low + (high - low) * (0.31 + 1e-5 * np.arange(12)))
    measured = 4 * np.sort(np.nan_to_num(abs(np.diff(values, 3)), posinf=0))[-4]
    return float(min(measured, 1e-3) + 2e-15 * (1 + abs(top)))


def _doubt(log_pdf: Floats, noise: float) -> Floats:
    """Far below the top a formula may lose all its digits, as log(1 - cdf) does."""
    return np.asarray(noise + np.minimum(2e-15 * np.exp(-log_pdf), 2))


@np.errstate(all="ignore")
def first_hull(formula: Formula, support: tuple[float, float], size: float) -> Hull:
    x, values, _ = scan_density(formula, support, size)
    top = float(values.max(where=values < np.inf, initial=-np.inf))
    first, last = np.flatnonzero((values >= top - _DEPTH) & (values < np.inf))[[0, -1]]
    infinite = x[values.argmax()] if np.inf in values[max(first - 1, 0) : last + 2] else None
    low, high = np.concatenate([support[:1], x, support[1:]])[[first, last + 2]]
    x, log_pdf = x[first : last + 1], values[first : last + 1] - top
    noise = _noise(formula, x, log_pdf, top)
    _refuse_convex(formula, x, log_pdf, noise)
    if infinite is not None:
        raise overflow(formula, infinite)
    if np.isinf([low, high]).any():
        raise InputError(
            "the density has no finite integral: logpdf must fall towards each infinite end of the "
            "support. Check its sign and the support="
        )
    refuse_coarse(top)
    if len(x) < 3:
        raise InputError(
            f"the density is positive only at x = {x[0]:.17g}, or within rounding of it"
        )
    formula.check(x[log_pdf > -20])
    steps = np.flatnonzero(np.diff(np.floor(3 * np.sqrt(np.minimum(-log_pdf, 40)))))
    chosen = np.unique([0, len(x) // 2, len(x) - 1, log_pdf.argmax(), *steps, *(steps + 1)])
    return _through(x[chosen], log_pdf[chosen], (low, high), top, noise)


@np.errstate(all="ignore")
def tightened(hull: Hull, formula: Formula, slack: float) -> Hull:
    """With points added where the caps are largest, until they hold a share under `slack`."""
    for _ in range(_MOST_ROUNDS):
        caps = hull.parts()[1]
        worst = (caps >= caps.mean()) | (caps > slack / len(caps))
        parts = 4 if caps.sum() > 4 * slack else 2
        ends = np.concatenate([hull.walls[:1], hull.x, hull.walls[1:]])
        gaps = np.unique(np.searchsorted(ends, hull.left[worst], "right"))
        new = (
            ends[gaps - 1, None]
            + (ends[gaps] - ends[gaps - 1])[:, None] * np.arange(1, parts) / parts
        )
        new = np.unique(new[(ends[gaps - 1, None] < new) & (new < ends[gaps, None])])
        if caps.sum() < slack or not len(new):
            break
        order = np.argsort(x := np.append(hull.x, new))
        x, log_pdf = x[order], np.append(hull.log_pdf, formula.logs(new) - hull.top)[order]
        first, last = np.flatnonzero(log_pdf >= -_DEPTH)[[0, -1]]
        low, high = np.concatenate([hull.walls[:1], x, hull.walls[1:]])[[first, last + 2]]
        x, log_pdf = x[first : last + 1], log_pdf[first : last + 1]
        _refuse_convex(formula, x, log_pdf, hull.noise)
        hull = _through(x, log_pdf, (low, high), hull.top, hull.noise)
    return hull


def _through(
    x: Floats, log_pdf: Floats, walls: tuple[float, float], top: float, noise: float
) -> Hull:
    width, rise = np.diff(x), np.diff(log_pdf)
    # Rounding makes the slope between close points uncertain, and then an earlier chord is tighter.
    doubt = _doubt(log_pdf[1:], noise) + _doubt(log_pdf[:-1], noise)
    after = np.minimum.accumulate((rise + doubt) / width)
    before = np.maximum.accumulate(((rise - doubt) / width)[::-1])[::-1]
    # How far each extended chord ends above the interval's own.
    a = np.maximum(np.append(np.inf, after[:-1]) * width - rise, 1e-300)
    b = np.maximum(rise - np.append(before[1:], -np.inf) * width, 1e-300)
    a, b = np.minimum(a, 1e300), np.minimum(b, 1e300)
    cross = np.minimum(x[:-1] + width / (1 + a / b), x[1:])
    t = (cross - x[:-1]) / width
    chord = log_pdf[:-1] + t * rise
    outer = log_pdf[0] - before[0] * (x[0] - walls[0]), log_pdf[-1] + after[-1] * (walls[1] - x[-1])

    def pairs(
        at_points: Floats, ending: Floats, starting: Floats, first: float, last: float
    ) -> Floats:
        inner = np.stack([at_points[:-1], ending, starting, at_points[1:]], 1).reshape(-1, 2)
        return np.vstack([[first, at_points[0]], inner, [at_points[-1], last]])

    edges = pairs(x, cross, cross, *walls)
    upper = pairs(log_pdf, chord + t * a, chord + (1 - t) * b, *np.clip(outer, -1e300, 1e300))
    lower = pairs(log_pdf, chord, chord, -np.inf, -np.inf)
    real = edges[:, 0] < edges[:, 1]
    return Hull(
        x, log_pdf, walls, top, noise, edges[real, 0], edges[real, 1], upper[real], lower[real]
    )


def _refuse_convex(formula: Formula, x: Floats, log_pdf: Floats, noise: float) -> None:
    """Chords of several lengths, since over a short one a gentle bend hides in the rounding."""
    if log_pdf.min() == -np.inf:
        formula.check(x[[log_pdf.argmin()]])
        raise not_concave(x[log_pdf.argmin()])
    step, allowed = 1, 1e-7 + _doubt(log_pdf - 4, 10 * noise)
    while 2 * step < len(x):
        a, b, c = slice(-2 * step), slice(step, -step), slice(2 * step, None)
        chord = log_pdf[a] + (x[b] - x[a]) / (x[c] - x[a]) * (log_pdf[c] - log_pdf[a])
        sag = np.nan_to_num(chord - log_pdf[b])
        if (sag > allowed[b]).any():
            i = np.argmax(np.where(sag > allowed[b], log_pdf[b], -np.inf))
            formula.check(x[[i, i + step, i + 2 * step]])
            raise not_concave(x[b][i])
        step *= 8


def not_concave(x: float) -> InputError:
    return InputError(
        f"adaptive rejection needs a log-concave density, and logpdf is not concave near "
        f"x = {x:.6g}. Use Inversion(logpdf=...), which takes any shape"
    )
