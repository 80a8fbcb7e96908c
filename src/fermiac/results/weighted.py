"""Draws with importance weights, which are kept as logarithms."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.memory import require
from fermiac.errors import ConvergenceWarning, InputError
from fermiac.model.labels import component_labels
from fermiac.results.angles import Angles, about_the_mean
from fermiac.results.display import as_html, as_text, remarks, rounded
from fermiac.results.estimate import Estimate
from fermiac.results.pareto import weights_k
from fermiac.results.plottable import Curve, Plottable
from fermiac.results.quantiles import Floats
from fermiac.results.tails import FEWEST_HITS, UNSEEN, tail_weight

Arrays = dict[str, NDArray[Any]]

_FEWEST_EFFECTIVE = 50
_MOST_ROWS = 30
_BLOCK = 1 << 14  # draws, so that no temporary is large


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def effective_size(weights: Floats) -> float:
    """Kish's, for weights that sum to 1."""
    return float(1 / np.square(weights).sum())


@dataclass(eq=False, repr=False)
class Weighted(Plottable):
    """Independent draws from a proposal q, weighted towards a target p.

    `fm.importance` returns one. Every argument becomes an attribute.

    Parameters
    ----------
    values : dict of str to ndarray
        The draws, which ``w[name]`` also gives, of shape (n, *shape).
    log_weights : ndarray of shape (n,)
        log p - log q at each draw.
    outputs : callable
        Gives a function's values at some draws, with a note if it couldn't be compiled.
    random : callable
        Gives a generator for a seed; for None, one that follows from the run's own.
    log_proposal : ndarray of shape (n,)
        log q at each draw, on the natural scale.
    log_density : Curve, optional
        The log density of one or two numbers, for pictures.
    angles : sequence of (int, float, float), optional
        As for `Draws`.
    missed : list of (dict, str), optional
        Points at which the target has mass that the proposal misses, each with a sentence.
    most_k : float, default 0.5
        The Pareto k above which the weights are suspect, if they are otherwise even.
    method : str, optional
        How the proposal was chosen.
    notes : list of str, optional
        What the run did.
    evaluations : int, optional
        How often the log density was evaluated.
    compiled : bool, optional
        Whether it was compiled.
    compile_note : str, optional
        Why it was not.

    Examples
    --------
    >>> from scipy import stats
    >>> import fermiac as fm
    >>> w = fm.importance(stats.norm(1).logpdf, proposal=stats.norm(0, 2), n=10_000, seed=1)
    >>> round(w.ess / len(w), 1), w.problems
    (0.6, [])
    """

    _pictures = "weighted"

    values: Arrays
    log_weights: Floats
    _: KW_ONLY
    outputs: Callable[[Callable[..., Any], Mapping[str, NDArray[Any]], bool], tuple[Floats, str]]
    random: Callable[[Any], np.random.Generator]
    log_proposal: Floats
    log_density: Curve | None = None
    angles: Angles = ()
    missed: list[tuple[Arrays, str]] = field(default_factory=list)
    most_k: float = 0.5
    method: str = ""
    notes: list[str] = field(default_factory=list)
    evaluations: int = 0
    compiled: bool = False
    compile_note: str = ""

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self.values:
            raise KeyError(f"no draws of {name!r}; the names are {', '.join(self.values)}")
        return self.values[name]

    def __len__(self) -> int:
        return len(self.log_weights)

    @functools.cached_property
    def weights(self) -> Floats:
        """They sum to 1."""
        return normalised(self.log_weights)

    @functools.cached_property
    def ess(self) -> float:
        """The effective sample size: so many draws from the target would be as precise."""
        return effective_size(self.weights)

    @functools.cached_property
    def pareto_k(self) -> float:
        """The weights have a finite variance if it is under 0.5."""
        return weights_k(self.log_weights)

    @functools.cached_property
    def problems(self) -> list[str]:
        """Why the draws can't be trusted, in plain sentences; empty if they can."""
        found = [sentence for _, sentence in self.missed]
        # Pareto k measures the tail beyond a threshold, even where that is a trifle beside it.
        error = np.sqrt(max(1 / self.ess - 1 / len(self), 1e-20))
        most_k = self.most_k if self.ess > len(self) / 10 else 0.5
        hill, heavy = tail_weight(self.weights[:, None], len(self), error)
        if self.ess < min(_FEWEST_EFFECTIVE, len(self) / 2):
            found.append(
                f"The {len(self):,} draws are worth only {self.ess:.1f} (effective sample size; "
                f"Pareto k = {self.pareto_k:.2f}): the proposal is too far from the target."
            )
        elif heavy[0] or (
            self.pareto_k > most_k and hill[0] > 0.3 and self.weights.max() > 0.15 * error
        ):
            found.append(
                f"The weights' variance seems infinite (Pareto k = {self.pareto_k:.2f}), so errors "
                "will be too small. The proposal needs to cover the target's tails."
            )
        return found

    @functools.cached_property
    def log_evidence(self) -> Estimate:
        """The logarithm of the integral of exp(logp)."""
        top = self.log_weights.max()
        history = _history(np.exp(self.log_weights - top)[None], None)
        with np.errstate(all="ignore"):
            logs = [
                (n, float(top + np.log(z[0])), float(e[0] / z[0] + 1e-15)) for n, z, e in history
            ]
        return self._estimate(logs, list(self.problems), self.compile_note)

    def expect(self, f: Callable[..., Any], self_normalize: bool = True) -> Estimate:
        """The target's mean of a function, with its Monte Carlo error.

        Parameters
        ----------
        f : callable
            Written for one draw. It may return an array.
        self_normalize : bool, default True
            If False, the plain mean of f p / q, for a normalised `logp`. That is the way to
            estimate a rare event from a proposal aimed at it.

        Returns
        -------
        Estimate
            It has problems of its own if a few terms dominate.

        Examples
        --------
        >>> from scipy import stats
        >>> import fermiac as fm
        >>> w = fm.importance(stats.norm(1).logpdf, proposal=stats.norm(0, 2), n=10_000, seed=1)
        >>> round(w.expect(lambda x: x).value, 1)
        1.0
        """
        is_live = self.log_weights > -np.inf
        live = slice(None) if is_live.all() else is_live
        found, note = self.outputs(f, {name: x[live] for name, x in self.values.items()}, True)
        shape, terms = found.shape[1:], np.zeros((found[0].size, len(self)))
        terms[:, live] = found.reshape(len(found), -1).T
        hits, unit = np.count_nonzero(terms, axis=1), np.maximum(terms.max(1), -terms.min(1))
        # The scale is that of the draws that count, however much heavier the others are.
        logs = self.log_weights
        if not self_normalize and hits.any():
            logs = np.where(terms.any(axis=0), logs, -np.inf)
        top, unit = logs.max(), np.where(unit > 0, unit, 1)
        weights = np.exp(logs - top)
        terms /= unit[:, None]
        terms *= weights
        history = _history(terms, weights if self_normalize else None)
        _, value, error = history[-1]
        if not self_normalize:
            terms += value[:, None]
        own = _term_problems(np.abs(terms, out=terms), hits, len(found), self.ess)
        if not self_normalize:
            with np.errstate(over="ignore"):
                unit = np.exp(top + np.log(unit))
            if not np.isfinite(unit).all():
                raise InputError(
                    "the weights overflow; self_normalize=False needs a normalised logp"
                )
            own += [text for point, text in self.missed if self.outputs(f, point, False)[0].any()]
        error[(hits == 0) | (error == 0)] = UNSEEN / self.ess
        if own:
            warnings.warn(" ".join(own), ConvergenceWarning, stacklevel=2)
        shaped = [(n, *((x * unit).reshape(shape)[()] for x in pair)) for n, *pair in history]
        return self._estimate(shaped, self.problems * self_normalize + own, note)

    def resample(self, n: int, seed: Any = None) -> Arrays:
        """Equally weighted draws, by systematic resampling, in a random order.

        Parameters
        ----------
        n : int
            How many.
        seed : int, SeedSequence or Generator, optional
            By default, one that follows from the run's own.

        Returns
        -------
        dict of str to ndarray
            By name, of shape (n, *shape).

        Examples
        --------
        >>> from scipy import stats
        >>> import fermiac as fm
        >>> w = fm.importance(stats.norm(1).logpdf, proposal=stats.norm(0, 2), n=10_000, seed=1)
        >>> w.resample(500)["x"].shape
        (500,)
        """
        if not (isinstance(n, int | float | np.number) and 1 <= n <= 1e10 and n == int(n)):
            raise InputError(f"n must be a whole number of 1 or more, not {n!r}")
        width = sum(x[0].nbytes for x in self.values.values())
        require(n * (width + 24), f"resampling {n:,.0f} draws")
        rng, totals = self.random(seed), np.cumsum(self.weights)
        levels = (np.arange(int(n)) + rng.random()) / n * totals[-1]
        chosen = rng.permutation(np.searchsorted(totals, levels))
        return {name: x[chosen] for name, x in self.values.items()}

    def __repr__(self) -> str:
        return as_text(*self._display())

    def _repr_html_(self) -> str:
        return as_html(*self._display())

    def _estimate(self, history: list[Any], problems: list[str], note: str) -> Estimate:
        return Estimate(
            *history[-1][1:],
            evaluations=len(self),
            method=self.method,
            problems=problems,
            compiled=not note,
            compile_note=note,
            history=history,
        )

    def _display(self) -> tuple[str, list[list[str]], list[str]]:
        title = (
            f"{self.method}: {len(self):,} draws, ESS {self.ess:,.0f}, Pareto k "
            f"{self.pareto_k:.2f}, log evidence {repr(self.log_evidence).splitlines()[0]}"
        )
        table, live = [["", "mean", "sd"]], self.weights > 0
        ranges, first = {place: ends for place, *ends in self.angles}, 0
        for name, x in self.values.items():
            columns = x.reshape(len(x), -1).T[:_MOST_ROWS]
            labelled = zip(component_labels(name, x.shape[1:]), columns, strict=False)
            for place, (label, column) in enumerate(labelled, first):
                if place in ranges:
                    column = about_the_mean(column, self.weights, *ranges[place])
                mean = self.weights[live] @ column[live]
                sd = math.sqrt(self.weights[live] @ (column[live] - mean) ** 2)
                table.append([label, *(rounded(v, sd / math.sqrt(self.ess)) for v in (mean, sd))])
            first += x[0].size
            if (rest := x[0].size - _MOST_ROWS) > 0:
                table.append([f"... {rest:,} more", "", ""])
        notes = [*self.notes, *filter(None, [self.compile_note])]
        return title, table, remarks(notes, self.problems)


def _history(terms: Floats, weights: Floats | None) -> list[tuple[int, Floats, Floats]]:
    """The mean of each row of terms, or its ratio to the weights, and its error, as n doubles.

    The terms are left as their deviations from the last value.
    """
    size = terms.shape[1]
    base = np.broadcast_to(1.0, size) if weights is None else weights
    counts = [size >> halvings for halvings in reversed(range(max(size.bit_length() - 5, 1)))]
    totals = [base[:n].sum() for n in counts]
    with np.errstate(all="ignore"):
        values = [terms[:, :n].sum(axis=1) / total for n, total in zip(counts, totals, strict=True)]
        for start in range(0, size, _BLOCK):
            terms[:, start : start + _BLOCK] -= values[-1][:, None] * base[start : start + _BLOCK]
        history = []
        for n, total, value in zip(counts, totals, values, strict=True):
            r, b, shift = terms[:, :n], base[:n], value - values[-1]
            squares = np.einsum("kn,kn->k", r, r)
            if n < size:
                squares += shift * (shift * np.einsum("n,n", b, b) - 2 * np.einsum("kn,n", r, b))
            history.append((n, value, np.sqrt(np.maximum(squares, 0) * n / (n - 1)) / total))
    return history


def _term_problems(terms: Floats, hits: NDArray[np.intp], live: int, ess: float) -> list[str]:
    """Each row has the absolute contributions to an error, from an f with that many hits."""
    if not hits.any():
        return [
            f"There were no hits: f was 0 at every draw, and these draws can't show what happens "
            f"with a probability below about {min(1, 2 * UNSEEN / ess):.1g}."
        ]
    if (few := (hits > 0) & (hits < min(FEWEST_HITS, live / 2))).any():
        return [f"There were too few hits: f was other than 0 at only {hits[few].min()} draws."]
    error = np.sqrt(np.einsum("kn,kn->k", terms, terms))
    terms[terms <= 1e-12] = 0
    shapes, heavy = tail_weight(terms.T, terms.shape[1], error)
    if heavy.any():
        return [
            f"The variance of f times the weights seems infinite (Pareto k = "
            f"{shapes[heavy].max():.2f}), so the error is too small, and the mean may not exist."
        ]
    return []
