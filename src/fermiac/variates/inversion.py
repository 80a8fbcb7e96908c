"""The inverse transform: a quantile function applied to uniform draws."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.errors import ConvergenceWarning, InputError
from fermiac.model.calling import Calling
from fermiac.model.pointwise import FEW, Floats, Pointwise, Rows
from fermiac.tracing.control import when
from fermiac.variates.cells import quick_quantile
from fermiac.variates.formula import Formula, FormulaSampler
from fermiac.variates.given_quantile import GivenQuantile
from fermiac.variates.sampler import Law, interval_text, limits, only_one
from fermiac.variates.settings import SETTINGS
from fermiac.variates.table import Table
from fermiac.variates.tabulate import tabulate_density
from fermiac.variates.tabulate_cdf import tabulate_cdf

_MANY = 2**20  # quantiles that are worth a table of short cuts
_TAIL = 0.005
_SET_UP: dict[str, Callable[[Formula, tuple[float, float]], Table | GivenQuantile]] = {
    "ppf": GivenQuantile,
    "cdf": tabulate_cdf,
    "pdf": tabulate_density,
    "logpdf": tabulate_density,
}


class Inversion(FormulaSampler):
    """Draws from a distribution on the line, by the inverse transform.

    Give exactly one of the four functions, written for one float. The error in u, abs(F(x) -
    u), is under 1e-10, or else x is within a few floats.

    Parameters
    ----------
    ppf : callable, optional
        The quantile function.
    cdf : callable, optional
        The distribution function.
    pdf, logpdf : callable, optional
        The density or its logarithm. It need not be normalised, and NaN counts as no density.
        Prefer `logpdf` for mass that is far off or narrow.
    support : (lower, upper), optional
        Restricts the distribution to this interval. The default is the whole line.
    compile : bool, default True
        Whether to compile the function. If False, Python calls it at each point.

    Attributes
    ----------
    problems : list of str
        Why the stated accuracy was not reached; empty if it was.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> expon = fm.Inversion(pdf=lambda x: np.exp(-2 * x), support=(0, np.inf))
    >>> print(f"{expon.sample(100_000, seed=1).mean():.1f}")
    0.5
    """

    _pictures = "inversion"

    _law: Table | GivenQuantile

    def __init__(
        self,
        *,
        ppf: Callable[[float], float] | None = None,
        cdf: Callable[[float], float] | None = None,
        pdf: Callable[[float], float] | None = None,
        logpdf: Callable[[float], float] | None = None,
        support: tuple[float | None, float | None] | None = None,
        compile: bool = True,
    ) -> None:
        kind, function = only_one(ppf=ppf, cdf=cdf, pdf=pdf, logpdf=logpdf)
        self.support: tuple[float, float] = limits(support)

        def set_up(calling: Calling) -> None:
            self._formula = Formula(kind, function, calling)
            self._law = _SET_UP[kind](self._formula, self.support)

        self._start(set_up, compile)
        self.problems: list[str] = []
        if kind != "cdf":
            self.support = self._law.within(self.support)
        if isinstance(self._law, Table) and self._law.error > SETTINGS.u_error:
            self.problems.append(
                f"The function is too rough to follow everywhere, as near x = "
                f"{self._law.worst:.6g}: probabilities may be off by {self._law.error:.1g}."
            )
            warnings.warn(self.problems[0], ConvergenceWarning, stacklevel=2)

    def ppf(self, u: Any) -> Any:
        """The quantile function.

        Parameters
        ----------
        u : float or array_like
            Probabilities.

        Returns
        -------
        float or ndarray
            The quantile at each: NaN outside [0, 1].

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> expon = fm.Inversion(pdf=lambda x: np.exp(-2 * x), support=(0, np.inf))
        >>> print(f"{expon.ppf(0.5):.6f}")
        0.346574
        """
        u = np.asarray(u, float)
        law = self._law
        ppf = self._many_quantiles if u.size > _MANY and isinstance(law, Table) else law.ppf
        return _applied(ppf, u, (u > 0) & (u < 1), lambda: ([u == 0, u == 1], self.support))

    @functools.cached_property
    def _many_quantiles(self) -> Pointwise:
        exact, quick = self._law.ppf.routine, self._quantile

        def quantile(u: Any) -> Any:
            # The short cut's error is absolute, so it would cost the tails their digits.
            return when(abs(u - 0.5) > 0.5 - _TAIL, lambda _: exact(u), quick(u))

        return Pointwise(quantile)

    @functools.cached_property
    def _quantile(self) -> Callable[[Any], Any]:
        return quick_quantile(self._law) if isinstance(self._law, Table) else self._law.quantile

    def cdf(self, x: Any) -> Any:
        """The distribution function.

        Parameters
        ----------
        x : float or array_like
            Any points.

        Returns
        -------
        float or ndarray
            The probability at or below each.

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> expon = fm.Inversion(pdf=lambda x: np.exp(-2 * x), support=(0, np.inf))
        >>> print(f"{expon.cdf(1):.6f}")
        0.864665
        """
        return self._inside(self._law.cdf, x, above=1.0)

    def logpdf(self, x: Any) -> Any:
        """The logarithm of the normalised density.

        Parameters
        ----------
        x : float or array_like
            Any points.

        Returns
        -------
        float or ndarray
            Its value at each: -inf outside the support.

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> expon = fm.Inversion(pdf=lambda x: np.exp(-2 * x), support=(0, np.inf))
        >>> print(f"{expon.logpdf(1):.6f}")
        -1.306853
        """
        law, formula = self._law, self._formula
        if isinstance(law, Table) and formula.kind != "cdf":
            return self._inside(lambda x: formula.logs(x) - law.log_total, x, -np.inf, -np.inf)
        return self._inside(law.logpdf, x, -np.inf, -np.inf)

    def pdf(self, x: Any) -> Any:
        """The normalised density.

        Parameters
        ----------
        x : float or array_like
            Any points.

        Returns
        -------
        float or ndarray
            Its value at each: 0 outside the support.

        Examples
        --------
        >>> import numpy as np
        >>> import fermiac as fm
        >>> expon = fm.Inversion(pdf=lambda x: np.exp(-2 * x), support=(0, np.inf))
        >>> print(f"{expon.pdf(1):.6f}")
        0.270671
        """
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def _inside(
        self, function: Callable[[Floats], Floats], x: Any, below: float = 0.0, above: float = 0.0
    ) -> Any:
        x, (low, high) = np.asarray(x, float), self.support
        inside = (x >= low) & (x <= high) & np.isfinite(x)
        return _applied(function, x, inside, lambda: ([x <= low, x >= high], (below, above)))

    def traced_distribution(self) -> Law:
        return self._law.law(self.support)

    @functools.cached_property
    def _rows(self) -> Rows:
        law, quantile = self._law, self._quantile

        def draw(rng: Any, fault: Any) -> tuple[Any, Any]:
            x = quantile(u := rng.random())
            return x, fault if isinstance(law, Table) else np.where(np.isnan(x), u, fault)

        return Rows.of(draw, 0.0)

    def _sample(self, n: int, seed: np.random.SeedSequence) -> Floats:
        if n > FEW and (self.compiled or isinstance(self._law, Table)):
            x, faults = self._rows(n, seed)
        else:
            u = (np.random.Generator(np.random.SFC64(seed)).integers(2**52, size=n) + 0.5) / 2**52
            x = np.array(self._law.ppf(u))
            faults = u[np.isnan(x)]
        if faults.any():
            raise InputError(f"ppf({faults.max():.17g}) is NaN")
        return x

    def _facts(self) -> dict[str, str]:
        quartiles = ", ".join(f"{x:.10g}" for x in self.ppf([0.25, 0.5, 0.75]))
        problem = {"problem": self.problems[0]} if self.problems else {}
        return (
            {"support": interval_text(self.support), "quartiles": quartiles}
            | self._origin()
            | problem
        )


def _applied(
    function: Callable[[Floats], Floats], x: Floats, inside: Any, edges: Callable[[], Any]
) -> Any:
    """`function` inside. Elsewhere NaN, unless it is among `edges()`: conditions, and values."""
    if x.size and inside.all():
        return np.asarray(function(x.flatten())).reshape(x.shape)[()]
    conditions, choices = edges()
    values = np.select(conditions, choices, np.nan)
    values[inside] = function(x[inside])
    return values[()]
