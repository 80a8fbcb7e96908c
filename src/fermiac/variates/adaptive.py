"""Adaptive rejection sampling (Gilks and Wild 1992), for log-concave densities.

The hull adapts before drawing starts, so lanes share it and every draw is exact. The region under
it is cut into rectangles below the squeeze, which are accepted unseen, and thin caps above them.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.model.calling import Calling
from fermiac.model.pointwise import FEW, Floats, Rows, look_up, one_per_lane, padded
from fermiac.tracing.control import loop, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array, Tracer, node_of
from fermiac.variates.alias import alias_table, draw_index
from fermiac.variates.formula import Formula, FormulaSampler
from fermiac.variates.hull import Hull, first_hull, not_concave, tightened
from fermiac.variates.sampler import Law, interval_text, limits, only_one
from fermiac.variates.scan import grid_size
from fermiac.variates.settings import SETTINGS
from fermiac.variates.table import Table
from fermiac.variates.tabulate import tabulate_density


class AdaptiveRejection(FormulaSampler):
    """Draws from a log-concave density, by adaptive rejection (Gilks and Wild 1992).

    Parameters
    ----------
    logpdf : callable
        The log density at one float, which need not be normalised. It is refused unless
        concave.
    support : (lower, upper), optional
        Restricts the distribution to this interval. The default is the whole line.
    compile : bool, default True
        Whether to compile the function. If False, Python calls it at each point.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> gamma = fm.AdaptiveRejection(lambda x: 2 * np.log(x) - x, support=(0, np.inf))
    >>> print(f"{gamma.sample(100_000, seed=1).mean():.1f}")
    3.0
    """

    _pictures = "hull"

    _hull: Hull

    def __init__(
        self,
        logpdf: Callable[[float], float],
        support: tuple[float | None, float | None] | None = None,
        *,
        compile: bool = True,
    ) -> None:
        kind, function = only_one(logpdf=logpdf)
        self.support: tuple[float, float] = limits(support)

        def set_up(calling: Calling) -> None:
            self._formula = formula = Formula(kind, function, calling)
            hull = first_hull(formula, self.support, grid_size(formula) / 8)
            self._hull = tightened(hull, formula, SETTINGS.loose_hull)

        self._start(set_up, compile)

    @property
    def points(self) -> Floats:
        """Where the first hull touches the log density. Long runs use a tighter one."""
        return self._hull.x.copy()

    @np.errstate(all="ignore")
    def hull(self, x: Any) -> Any:
        """An upper bound on `logpdf`, linear in pieces.

        Parameters
        ----------
        x : float or array_like
            Any points.

        Returns
        -------
        float or ndarray
            The bound at each.

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> gamma = fm.AdaptiveRejection(lambda x: 2 * np.log(x) - x, support=(0, np.inf))
        >>> print(gamma.hull(1.0) >= -1)
        True
        """
        return self._hull.line(self._hull.upper, np.asarray(x, float))[()]

    @np.errstate(all="ignore")
    def squeeze(self, x: Any) -> Any:
        """A lower bound on `logpdf`: the chords between `points`.

        Parameters
        ----------
        x : float or array_like
            Any points.

        Returns
        -------
        float or ndarray
            The bound at each.

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> gamma = fm.AdaptiveRejection(lambda x: 2 * np.log(x) - x, support=(0, np.inf))
        >>> print(gamma.squeeze(1.0) <= -1)
        True
        """
        return self._hull.line(self._hull.lower, np.asarray(x, float))[()]

    def traced_distribution(self) -> Law:
        """Other methods need the normalising constant and quantiles, which a table supplies."""
        return self._table.law(self._table.within(self.support))

    @functools.cached_property
    def _table(self) -> Table:
        return tabulate_density(self._formula, self.support)

    @functools.cached_property
    def _few(self) -> Any:
        draw = _drawer(self._hull, self._formula)
        return one_per_lane(lambda rng: draw(rng, np.nan))

    @functools.cached_property
    def _rows(self) -> Rows:
        hull = first_hull(self._formula, self.support, grid_size(self._formula))
        return Rows.of(
            _drawer(tightened(hull, self._formula, SETTINGS.tight_hull), self._formula), np.nan
        )

    def _sample(self, n: int, seed: np.random.SeedSequence) -> Floats:
        x: Floats
        x, faults = self._rows(n, seed) if n > FEW else self._few(n, seed)
        if not np.isnan(faults).all():
            raise not_concave(np.nanmax(faults))
        return x

    def _facts(self) -> dict[str, str]:
        hull = self._hull
        with np.errstate(all="ignore"):
            inner, outer = (
                np.logaddexp.reduce(hull.log_areas(h)) for h in (hull.lower, hull.upper)
            )
        shape = f"{len(hull.x)} points; the squeeze fills {np.exp(inner - outer):.1%} of it"
        return {"support": interval_text(self.support), "hull": shape} | self._origin()


@np.errstate(all="ignore")
def _drawer(hull: Hull, formula: Formula) -> Callable[[Generator, Array], tuple[Array, Array]]:
    """`draw(rng, fault)`. The fault becomes any point found outside the hull or the squeeze."""
    regions = alias_table(np.stack(hull.parts(), 1).ravel())
    width, rising = hull.right - hull.left, hull.upper[:, 1] > hull.upper[:, 0]
    # Each piece is measured from the end at which its hull is higher.
    upper, lower = (np.where(rising[:, None], h[:, ::-1], h) for h in (hull.upper, hull.lower))
    anchor, reach = np.where(rising, hull.right, hull.left), np.where(rising, -width, width)
    fall = np.maximum(upper[:, 0] - upper[:, 1], 1e-300)
    floor = np.exp(np.minimum(lower.min(1) - upper[:, 0], 0))
    squeeze = np.where(np.isinf(lower[:, :1] + lower[:, 1:]), -1e300, lower)
    columns = upper[:, 0] + hull.top, fall, np.expm1(-fall), floor, *(squeeze - upper[:, :1]).T
    count = len(regions) // 2
    places, shapes = (
        Tracer(node_of(padded(np.stack(part, 1))[:count])) for part in ((anchor, reach), columns)
    )
    allowed = 1e-5 + 100 * hull.noise

    def propose(rng: Generator) -> tuple[Array, Array]:
        region = draw_index(regions, rng)
        anchor, reach = look_up(places, region >> 1)
        return region, anchor + reach * rng.random()

    def try_cap(rng: Generator, piece: Array, fault: Array) -> tuple[Array, Array, Array]:
        anchor, reach = look_up(places, piece)
        peak, fall, span, floor, near, far = look_up(shapes, piece)
        x = anchor - reach * np.minimum(np.log1p(span * rng.random()) / fall, 0.0)
        t = (x - anchor) / reach
        hull, squeeze = -fall * t, near + (far - near) * t
        # The hull scaled by 1 - floor covers what the rectangle leaves of the density.
        level = np.log(floor + (1 - floor) * np.exp(hull) * rng.random())

        def evaluate(state: tuple[Array, Array]) -> tuple[Array, Array]:
            log_pdf = formula.as_logs(formula.traced(x)) - peak
            broken = (log_pdf > hull + allowed) | (log_pdf < squeeze - allowed) & (floor > 0)
            return level < log_pdf, np.where(broken, x, state[1])

        return x, *when((level > squeeze) & (level < hull), evaluate, (level <= squeeze, fault))

    def draw(rng: Generator, fault: Array) -> tuple[Array, Array]:
        def resolve(_: Array, state: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
            x, accepted, fault = try_cap(rng, state[0] >> 1, state[2])
            region, other = propose(rng)
            return ~accepted & (region & 1 == 1), (region, np.where(accepted, x, other), fault)

        region, x = propose(rng)
        _, x, fault = loop(resolve, (region, x, fault), start=region & 1 == 1)
        return x, fault

    return draw
