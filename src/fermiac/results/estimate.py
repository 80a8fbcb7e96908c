"""A Monte Carlo answer with its standard error."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fermiac.errors import InputError
from fermiac.model.labels import component_labels
from fermiac.results.display import as_html, as_text, remarks, rounded
from fermiac.results.plottable import Curve, Plottable
from fermiac.results.quantiles import normal_quantile, student_quantile
from fermiac.results.tails import UNSEEN, score_reach

_MOST_ROWS = 30


@dataclass(eq=False, repr=False)
class Estimate(Plottable):
    """A Monte Carlo answer with its standard error. Every argument becomes an attribute.

    Parameters
    ----------
    value, error : float, or ndarray of one shape
        The answer, and one standard error.
    evaluations : int, optional
        How often the function was evaluated.
    method : str, optional
        The estimator's name.
    problems : list of str, optional
        Why it can't be trusted, in plain sentences; empty if it can.
    notes : list of str, optional
        What the run did.
    compiled : bool, optional
        Whether the function was compiled.
    compile_note : str, optional
        Why it was not.
    degrees_of_freedom : float, optional
        Of an error that comes from a few replicates.
    skew : float or ndarray, optional
        Of a mean that rests on few draws: its third central moment over its variance. The
        `interval` then reaches further to that side, whose width `error` allows for.
    history : list of tuple, optional
        (evaluations, value, error) as the run went on.
    integrand : Curve, optional
        The function of one or two numbers, for pictures.

    Examples
    --------
    >>> import fermiac as fm
    >>> fm.Estimate(3.14182, 0.0016)
    3.1418 ± 0.0016
    """

    _pictures = "estimate"

    value: Any
    error: Any
    _: KW_ONLY
    evaluations: int = 0
    method: str = ""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    compiled: bool = False
    compile_note: str = ""
    degrees_of_freedom: float | None = None
    skew: Any = 0.0
    history: list[tuple[int, Any, Any]] = field(default_factory=list)
    integrand: Curve | None = None

    def __post_init__(self) -> None:
        value = np.array(self.value, dtype=np.float64)
        error = np.broadcast_to(self.error, value.shape).astype(np.float64)
        self.value, self.error = (value, error) if value.ndim else (float(value), float(error))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """A confidence interval: Student's if there are `degrees_of_freedom`, or else normal.

        For a rare event among the draws of a chain, it is Wilson's, and is not symmetric.

        Parameters
        ----------
        level : float, default 0.95
            The probability that it holds the truth.

        Returns
        -------
        lower, upper : float or ndarray
            Its ends, in the shape of `value`.

        Examples
        --------
        >>> import fermiac as fm
        >>> [round(end, 2) for end in fm.Estimate(10.0, 1.0).interval()]
        [8.04, 11.96]
        """
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95; got {level!r}")
        tail = (1 - level) / 2
        if self.degrees_of_freedom is None:
            reach = -float(normal_quantile(np.array([tail]))[0])
        else:
            reach = student_quantile(tail, self.degrees_of_freedom)
        if not np.any(self.skew):
            return self.value - reach * self.error, self.value + reach * self.error
        step = abs(self.skew)  # what one more hit would add
        variance = self.error * (self.error - UNSEEN * step)
        variance = np.where(variance > 1e-9 * step**2, variance, 0)  # with no hits, exactly
        # Towards no hits at all, it starts from half a hit fewer: the correction for continuity.
        half = np.where(variance > step**2 / 2, step / 2, variance / np.maximum(step, 1e-300))
        short = half + score_reach(np.maximum(variance - half * step, 0), -step, reach)
        short = np.where(variance > 0, short, 0)
        long = score_reach(variance, step, reach)
        below, above = np.where(self.skew < 0, [long, short], [short, long])
        return self.value - below, self.value + above

    def __float__(self) -> float:
        if np.size(self.value) != 1:
            raise TypeError(f"this estimate has the shape {np.shape(self.value)}; use .value")
        return float(np.ravel(self.value)[0])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.value, dtype=dtype, copy=copy)

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        return f"{float(self):{spec}} ± {np.ravel(self.error)[0]:{spec}}"

    def __repr__(self) -> str:
        table, footer = self._table(), remarks(self.notes, self.problems)
        if np.ndim(self.value):
            return as_text("", table, footer)
        return "\n".join([" ± ".join(table[1][1:]), *footer])

    def _repr_html_(self) -> str:
        facts = [self.method, f"{self.evaluations:,} evaluations" if self.evaluations else ""]
        title = ", ".join(filter(None, facts))
        return as_html(title, self._table(), remarks(self.notes, self.problems))

    def _table(self) -> list[list[str]]:
        labels = component_labels("", np.shape(self.value))
        shown = zip(labels[:_MOST_ROWS], np.ravel(self.value), np.ravel(self.error), strict=False)
        table = [["", "value", "error"]]
        table += [[label, rounded(x, error), rounded(error, error)] for label, x, error in shown]
        if len(labels) > _MOST_ROWS:
            table.append([f"... {len(labels) - _MOST_ROWS:,} more", "", ""])
        return table
