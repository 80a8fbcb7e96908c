"""Accept-reject sampling: a proposal x is kept with probability f(x) / (bound q(x)).

That is exact only while the bound holds, so every proposal is checked against it. A breach of the
user's bound is refused. A breach of a bound found here raises it, and the whole sample starts again.
"""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import describe
from fermiac.backends.user_function import Calling, checked
from fermiac.errors import InputError
from fermiac.graph.nodes import dtype_for
from fermiac.methods.independent.formula import FormulaSampler
from fermiac.methods.independent.lanes import ROW, Rows
from fermiac.methods.independent.ratio import Ratio, Summit, log_sum
from fermiac.methods.independent.sampler import Law, entrywise, limits, only_one
from fermiac.methods.independent.table import Table
from fermiac.methods.independent.tabulate import tabulate_density
from fermiac.tracing.control import empty, get_row, loop, rehearse, set_row
from fermiac.tracing.distribution import as_distribution
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_MARGIN = 1e-6  # of a bound over the greatest ratio found; a user's may be short by as much
_SEARCH_MARGIN = 1e-3  # where the search is less thorough than on the line
_LEAST_RATE = 1e-8
_MOST_PROPOSALS = 1e12  # in one call; a thousandth of that if they aren't compiled
_BATCH = 2**17  # numbers proposed at a time from NumPy
_MOST_RESTARTS = 20
_CONSTANT_ERROR = 1e-4


class Rejection(FormulaSampler):
    """Draws from a density in any dimension, which need not be normalised.

    `proposal` is a SciPy distribution or another sampler, and the function takes one of its draws.
    `bound` is a number M with density <= M * proposal density, also for `logpdf`; it is found if
    left out. `support=(lower, upper)` restricts the density to an interval or a box.

    >>> from scipy import stats
    >>> round(Rejection(pdf=stats.norm.pdf, proposal=stats.cauchy()).bound, 4)
    1.5203
    """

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
        checked(functools.partial(self._set_up, kind, function), Calling(bool(compile)))

    @property
    def bound(self) -> float:
        """It overflows if `logpdf` is large; `log_bound` doesn't."""
        with np.errstate(over="ignore"):
            return float(self._given or np.exp(self.log_bound))

    @property
    def acceptance(self) -> float:
        """The share of proposals accepted: by quadrature on the line, and otherwise estimated."""
        return float(np.exp(min(self._log_mass - self.log_bound, 0)))

    def _set_up(self, kind: str, function: Any, calling: Calling) -> None:
        self._ratio = ratio = Ratio(kind, function, calling, self.proposal, self.support)
        self._formula = ratio.formula
        self.log_bound = float(np.log(self._given)) if self._given else -np.inf
        summit, log_mass = ratio.explore()
        self._cover(summit)
        self._log_mass = self._estimated_mass() if log_mass is None else log_mass
        if self._log_mass == -np.inf:
            ratio.formula.call_once(ratio.pilot[0])
            raise InputError(
                "the density is 0 or NaN at every proposal tried, so the acceptance rate is below "
                "1e-07 or so. Use a proposal that lies over the mass"
            )
        self._refuse_slow()

    def _cover(self, summit: Summit) -> None:
        """Make the bound hold at this point, unless it is the user's."""
        self._summit = summit
        if self._given and summit.log_ratio > np.log(self._given) + _MARGIN:
            self._ratio.formula.check(np.array([summit.point]))
            need = _from_log(summit.log_ratio + _MARGIN / 10, digits=7)
            raise InputError(
                f"bound={self._given} is too low: the density is {need} times the proposal's at "
                f"{describe((summit.point,))}. Leave bound= out to have it found"
            )
        margin = _MARGIN if self._given or self._ratio.on_the_line else _SEARCH_MARGIN
        self.log_bound = max(
            self.log_bound, summit.log_ratio + margin + 1e-14 * abs(summit.log_ratio)
        )

    def _estimated_mass(self) -> float:
        """The mean ratio, from enough proposals to have accepted a good many."""
        ratio, seed = self._ratio, np.random.SeedSequence(1)
        log_total, count = log_sum(ratio(ratio.pilot)), len(ratio.pilot)
        most = 2**23 if ratio.formula.quick and ratio.law.compiled else 2**17
        while count < most and not log_total - self.log_bound > np.log(
            2000 if count < 2**16 else 20
        ):
            x = ratio.draws(min(count, self._batch), seed.spawn(1)[0])[0]
            ratios = ratio(x)
            if ratios.max() > self.log_bound:
                self._cover(ratio.highest(x))
            log_total, count = np.logaddexp(log_total, log_sum(ratios)), count + len(x)
        return float(log_total - np.log(count))

    def _refuse_slow(self) -> None:
        if self.acceptance >= _LEAST_RATE:
            return
        ratio, (point, log_ratio) = self._ratio, self._summit
        ratio.formula.check(np.array([point]))
        if self._given and self.log_bound > log_ratio + 1:
            cause = f"bound={self._given} is far above the {_from_log(log_ratio)} that is needed"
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
        in_lanes = self.compiled and ratio.law.compiled
        for restarts in range(_MOST_RESTARTS):
            proposals = n / self.acceptance
            if proposals > _MOST_PROPOSALS / (1 if in_lanes else 1000):
                raise InputError(
                    f"at an acceptance rate of {self.acceptance:.2g}, {n:,} draws would take "
                    f"{proposals:.1g} proposals. Use a proposal more like the density"
                )
            run = self._in_lanes if in_lanes and proposals > self._batch else self._in_batches
            draws, breaches = run(n, seed.spawn(1)[0], self.log_bound)
            if not len(breaches):
                return draws
            del draws
            summit = ratio.highest(np.concatenate([breaches, ratio.pilot]))
            self._cover(summit)
            self.log_bound += 0.01 * 2**restarts * (restarts > 0)
            self._refuse_slow()
        raise InputError(f"the density exceeds every bound tried, as at {describe((breaches[0],))}")

    def _in_batches(self, n: int, seed: Any, log_bound: float) -> tuple[Any, Any]:
        ratio, done = self._ratio, 0
        draws = np.empty((n, *self.shape), ratio.pilot.dtype)
        while done < n:
            count = min(int((n - done + 2 * (n - done) ** 0.5) / self.acceptance), self._batch)
            x, u = ratio.draws(count, seed.spawn(1)[0])
            ratios = ratio(x) - log_bound
            if ratios.max() > 0:
                return None, x[ratios > 0]
            kept = x[np.log(u) < ratios][: n - done]
            draws[done : done + len(kept)] = kept
            done += len(kept)
        return draws, ()

    def _in_lanes(self, n: int, seed: Any, log_bound: float) -> tuple[Any, Any]:
        # Short rows keep every lane busy when the draws are few and costly.
        longest = max(ROW // self._ratio.pilot[0].size, 1)
        length = longest if n >= 64 * longest else min(16, longest) if n >= 1024 else 1
        rows = self._rows.setdefault(length, Rows(functools.partial(self._fill, length)))
        draws, notes = rows(n, seed, log_bound)
        breaches = notes[notes[:, 0] > 0, 1:].reshape(-1, *self.shape)
        return draws, breaches.astype(draws.dtype)

    @functools.cached_property
    def _rows(self) -> dict[int, Rows]:
        return {}

    def _propose(self, rng: Generator, log_bound: Array) -> tuple[Array, Array, Array]:
        """A proposal, whether it is accepted, and whether it breaks the bound."""
        ratio = self._ratio
        x = ratio.law.draw(rng)
        value, proposed = ratio.traced_value(x), ratio.law.log_density(x)
        if ratio.formula.kind == "pdf":
            scale = np.clip(ratio.typical, -700, 700)
            chance = value * np.exp(-scale) * np.exp(scale - log_bound - proposed)
        else:
            chance = np.exp(value - proposed - log_bound)
        real = proposed > -np.inf
        return x, real & (rng.random() < chance), real & ((chance > 1) | (chance < -1e-9))

    def _fill(self, length: int, rng: Generator, log_bound: Array) -> tuple[Array, Array]:
        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            row, count = state
            x, accepted, breach = self._propose(rng, log_bound)
            set_row(row, count, x)
            count = count + (accepted & ~breach)
            return (count < length) & ~breach, (row, count)

        row = empty((length, *self.shape), dtype_for(self._ratio.pilot.dtype))
        row, count = loop(step, (row, 0))
        return row, np.concatenate([np.ravel(count < length), np.ravel(get_row(row, count))])

    def traced_distribution(self) -> Law:
        """On the line a table supplies the normalising constant and quantiles."""
        ratio, law = self._ratio, self._ratio.law
        ends = (
            np.maximum(self.support[0], law.support[0]),
            np.minimum(self.support[1], law.support[1]),
        )
        if ratio.on_the_line:
            return self._table.law(ends)

        def draw(rng: Generator) -> Array:
            def step(_: Array, __: Array) -> tuple[Array, Array]:
                x, accepted, breach = self._propose(rng, self.log_bound)
                # No bound can be raised from inside a kernel, and NaN is never taken for a draw.
                return ~accepted, x if law.discrete else np.where(breach, np.nan, x)

            return loop(step, rehearse(lambda: law.draw(rng)))

        def log_density(x: Array) -> Array:
            height = ratio.formula.as_logs(ratio.traced_value(x)) - self._log_constant
            return np.where(law.log_density(x) > -np.inf, height, -np.inf)

        self.sample(
            int(min(2**20, 2**23 * self.acceptance) / (1 if self.compiled else 256)) + 1, seed=0
        )
        density = log_density if self.shape else entrywise(log_density)
        return Law(
            ends, draw, density, None, self.shape, law.discrete, self.compiled and law.compiled
        )

    @functools.cached_property
    def _table(self) -> Table:
        low, high = self._ratio.law.support
        return tabulate_density(
            self._formula, (max(self.support[0], low), min(self.support[1], high))
        )

    @functools.cached_property
    def _log_constant(self) -> float:
        """The logarithm of the density's integral, as the mean ratio over many proposals."""
        ratio, seed = self._ratio, np.random.SeedSequence(2)
        total = squares = count = 0.0
        while count < (2**28 if self.compiled and ratio.law.compiled else 2**21):
            chances = np.exp(ratio(ratio.draws(self._batch, seed.spawn(1)[0])[0]) - self.log_bound)
            total, squares, count = (
                total + chances.sum(),
                squares + chances @ chances,
                count + len(chances),
            )
            if (
                total
                and (error := np.sqrt(max(squares / total**2 - 1 / count, 0))) < _CONSTANT_ERROR
            ):
                break
        return float(np.log(total / count) + self.log_bound)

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
