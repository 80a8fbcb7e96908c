"""Accept-reject sampling: a proposal x is kept with probability f(x) / (bound q(x)).

That is exact only while the bound holds, so every proposal is checked against it. A breach of the
user's bound is refused. A breach of one found here raises it, and the sample starts again.
"""

import contextlib
import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import describe
from fermiac.errors import InputError
from fermiac.model.budget import Limit
from fermiac.model.calling import Calling
from fermiac.model.pointwise import Floats
from fermiac.tracing.distribution import as_distribution
from fermiac.tracing.tracer import Array
from fermiac.variates.formula import FormulaSampler
from fermiac.variates.proposing import Proposer
from fermiac.variates.ratio import Optimum, Ratio, log_sum
from fermiac.variates.sampler import Law, entrywise, limits, only_one
from fermiac.variates.settings import SETTINGS
from fermiac.variates.table import Table
from fermiac.variates.tabulate import tabulate_density

_BATCH = 2**17  # numbers proposed at a time from NumPy


class Rejection(FormulaSampler):
    """Draws from a density in any dimension, by accepting or rejecting proposals.

    Parameters
    ----------
    pdf, logpdf : callable, optional
        Exactly one: the density or its logarithm, at one draw of the proposal. It need not be
        normalised.
    proposal : distribution
        A SciPy distribution, or another sampler.
    bound : float, optional
        A number M with density <= M * proposal density, also for `logpdf`. It is found if left
        out.
    support : (lower, upper), optional
        Restricts the density to an interval or a box.
    compile : bool, default True
        Whether to compile the function. If False, Python calls it at each point.

    Examples
    --------
    >>> from scipy import stats
    >>> import fermiac as fm
    >>> round(fm.Rejection(pdf=stats.norm.pdf, proposal=stats.cauchy()).bound, 4)
    1.5203
    """

    _pictures = "rejection"

    def __init__(
        self,
        *,
        pdf: Callable[[Any], float] | None = None,
        logpdf: Callable[[Any], float] | None = None,
        proposal: Any,
        bound: float | None = None,
        support: tuple[Any, Any] | None = None,
        compile: bool = True,
    ) -> None:
        kind, function = only_one(pdf=pdf, logpdf=logpdf)
        if not (bound is None or (isinstance(bound, numbers.Real) and 0 < float(bound) < np.inf)):
            raise InputError(
                f"bound must be a positive number, not {bound!r}; it bounds the density over the "
                "proposal's, not the logarithm of that"
            )
        self.proposal, self._given = proposal, bound
        self.shape = as_distribution(proposal, "proposal").shape
        self.support = limits(support, self.shape)
        self._start(functools.partial(self._set_up, kind, function), compile)

    @property
    def bound(self) -> float:
        """The bound M in use. It overflows if `logpdf` is large; `log_bound` doesn't."""
        with np.errstate(over="ignore"):
            return float(self._given or np.exp(self.log_bound))

    @property
    def acceptance(self) -> float:
        """The share of proposals accepted: by quadrature on the line, and otherwise estimated."""
        log_mass = self._closer_log_mass
        return float(np.exp(min(log_mass - self.log_bound, 0))) or self._rate

    def _set_up(self, kind: str, function: Any, calling: Calling) -> None:
        for cached in ("_proposer", "_table"):  # from an attempt whose compiled code was wrong
            vars(self).pop(cached, None)
        self._ratio = ratio = Ratio(kind, function, calling, self.proposal, self.support)
        self._formula = ratio.formula
        self.log_bound = float(np.log(self._given)) if self._given else -np.inf
        optimum, masses = ratio.explore()
        self._cover(optimum)
        self._log_mass = self._integral(masses) if ratio.on_the_line else self._first_estimate()
        if self._log_mass == -np.inf:
            ratio.formula.call_once(ratio.pilot[0])
            raise InputError(
                "the density is 0 or NaN at every proposal tried, so the acceptance rate is below "
                "1e-07 or so. Use a proposal that lies over the mass"
            )
        self._refuse_slow()

    def _cover(self, optimum: Optimum) -> None:
        """Make the bound hold at this point, unless it is the user's."""
        self._optimum = optimum
        if self._given and optimum.log_ratio > np.log(self._given) + SETTINGS.margin:
            self._ratio.formula.check(np.array([optimum.point]))
            need = _from_log(optimum.log_ratio + SETTINGS.margin / 10, digits=7)
            raise InputError(
                f"bound={self._given} is too low: the density is {need} times the proposal's at "
                f"{describe((optimum.point,))}. Leave bound= out to have it found"
            )
        margin = (
            SETTINGS.margin if self._given or self._ratio.on_the_line else SETTINGS.search_margin
        )
        self.log_bound = max(
            self.log_bound, optimum.log_ratio + margin + 1e-14 * abs(optimum.log_ratio)
        )

    def _first_estimate(self) -> float:
        """Of the logarithm of the density's integral, off the line."""
        ratio = self._ratio
        log_total = log_sum(ratio(ratio.pilot))
        if log_total - self.log_bound > np.log(20):
            return float(log_total - np.log(len(ratio.pilot)))
        nearby = max(ratio.log_mass_near(self._optimum.point), log_total - np.log(len(ratio.pilot)))
        if nearby - self.log_bound < np.log(SETTINGS.least_rate) - 20 and nearby > -np.inf:
            return float(nearby)
        return float(max(nearby, self._measured(0.25, SETTINGS.rate_estimate)))

    def _measured(self, error: float, limit: Limit) -> float:
        """The log of the mean ratio: to that relative error, or up to a limit on numbers drawn."""
        ratio, seed, sums = self._ratio, np.random.SeedSequence(1), np.zeros(3)
        most = ratio.budget.evaluations(limit) / ratio.pilot[0].size
        while sums[0] < most:
            log_bound = self.log_bound if self.log_bound > -np.inf else 0.0
            count = int(min(max(sums[0], 2**14), most - sums[0] + 1))
            more, best = self._proposer.accumulate(count, seed.spawn(1)[0], log_bound)
            if ratio(best).max() > self.log_bound:
                self._cover(ratio.maximum(best))
                most, sums = most - more[0], np.zeros(3)
                continue
            sums += more
            if sums[2] and sums[2] / sums[1] / sums[1] - 1 / sums[0] < error**2:
                break
        return float(np.log(sums[1] / sums[0]) + self.log_bound) if sums[1] else -np.inf

    def _integral(self, log_masses: Floats) -> float:
        """On the line a sum over the probes serves, unless a few of them hold much of it."""
        rough = log_sum(log_masses)
        if log_masses.max() > rough + np.log(0.01):
            with contextlib.suppress(InputError):
                return self._table.log_total
        return rough

    @functools.cached_property
    def _proposer(self) -> Proposer:
        return Proposer(self._ratio)

    @property
    def _rate(self) -> float:
        """The first estimate of the acceptance rate, by which work is planned."""
        return float(np.exp(min(self._log_mass - self.log_bound, 0)))

    def _refuse_slow(self) -> None:
        if self._rate >= SETTINGS.least_rate:
            return
        ratio, (point, log_ratio) = self._ratio, self._optimum
        ratio.formula.check(np.array([point]))
        if self._given and self.log_bound > log_ratio + 1:
            cause = f"bound={self._given:g} is far above the {_from_log(log_ratio)} that is needed"
        elif (
            log_ratio > 1e4 + abs(self._log_mass)
            or ratio.logs(np.array([point]))[1][0] < ratio.logs(ratio.pilot)[1].min() - 20
        ):
            cause = (
                f"The proposal's tails are too light, or it lies away from the mass: it falls "
                f"far short of the density at {describe((point,))}"
            )
        else:
            cause = (
                f"The density has a peak or a pole at {describe((point,))} that the proposal lacks"
            )
        rate = _from_log(self._log_mass - self.log_bound)
        raise InputError(
            f"the acceptance rate would be about {rate}, which is too low to draw from. {cause}. "
            f"Use a proposal more like the density, or {'fm.sample' if self.shape else 'Inversion'}"
        )

    @property
    def _batch(self) -> int:
        return max(_BATCH // self._ratio.pilot[0].size, 64)

    def _sample(self, n: int, seed: np.random.SeedSequence) -> NDArray[Any]:
        ratio = self._ratio
        for restarts in range(SETTINGS.restarts):
            proposals = n / self._rate
            if proposals > ratio.budget.evaluations(SETTINGS.proposals):
                raise InputError(
                    f"at an acceptance rate of {self._rate:.2g}, {n:,} draws would take "
                    f"{proposals:.1g} proposals. Use a proposal more like the density"
                )
            if proposals > self._batch and not ratio.budget.calls_python:
                draws, breaches = self._proposer.sample(
                    n, seed.spawn(1)[0], self.log_bound, self._rate
                )
            else:
                draws, breaches = self._in_batches(n, seed.spawn(1)[0], self.log_bound)
            if not len(breaches):
                return draws
            del draws
            optimum = ratio.maximum(np.concatenate([breaches, ratio.pilot]))
            self._cover(optimum)
            self.log_bound += 0.01 * 2**restarts * (restarts > 0)
            self._refuse_slow()
        raise InputError(f"the density exceeds every bound tried, as at {describe((breaches[0],))}")

    def _in_batches(self, n: int, seed: Any, log_bound: float) -> tuple[Any, Any]:
        ratio, done = self._ratio, 0
        draws = np.empty((n, *self.shape), ratio.pilot.dtype)
        while done < n:
            count = min(int((n - done + 2 * (n - done) ** 0.5) / self._rate), self._batch)
            x, u = ratio.draws(count, seed.spawn(1)[0])
            ratios = ratio(x) - log_bound
            if ratios.max() > 0:
                return None, x[ratios > 0]
            kept = x[np.log(u) < ratios][: n - done]
            draws[done : done + len(kept)] = kept
            done += len(kept)
        return draws, ()

    def traced_distribution(self) -> Law:
        """On the line a table supplies the normalising constant and quantiles."""
        ratio, law = self._ratio, self._ratio.law
        ends = ratio.ends
        if ratio.on_the_line:
            return self._table.law(self._table.within(ends))
        log_constant = self._log_constant

        def log_density(x: Array) -> Array:
            log_pdf = ratio.formula.as_logs(ratio.traced_value(x)) - log_constant
            return np.where(law.log_density(x) > -np.inf, log_pdf, -np.inf)

        return Law(
            ends,
            functools.partial(self._proposer.draw, log_bound=self.log_bound),
            log_density if self.shape else entrywise(log_density),
            None,
            self.shape,
            law.discrete,
            compiled=not ratio.budget.calls_python,
        )

    @functools.cached_property
    def _table(self) -> Table:
        return tabulate_density(self._formula, self._ratio.ends)

    @functools.cached_property
    def _log_constant(self) -> float:
        return self._measured(1e-4, SETTINGS.constant_estimate)

    @functools.cached_property
    def _closer_log_mass(self) -> float:
        return (
            self._log_mass
            if self._ratio.on_the_line
            else self._measured(1e-3, SETTINGS.acceptance_estimate)
        )

    def _facts(self) -> dict[str, str]:
        return {
            **({"one draw": f"shape {self.shape}"} if self.shape else {}),
            "bound": _from_log(self.log_bound, 6) + (" (given)" if self._given else " (found)"),
            "acceptance": f"{self.acceptance:.3g}",
            **self._origin(),
        }


def _from_log(log: float, digits: int = 2) -> str:
    """A number that may be too large or too small for a float."""
    return f"{np.exp(log):.{digits}g}" if abs(log) < 700 else f"exp({log:.6g})"
