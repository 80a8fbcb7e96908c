"""Says whether draws can be trusted, and if not, which parameter is at fault and likely why."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fermiac.mcmc.checks.causes import FUNNEL_ADVICE, likely_cause
from fermiac.mcmc.many_chains import JUDGING, SUPERCHAINS, are_many, stride
from fermiac.mcmc.move import Chunk
from fermiac.model.parameters import Correlation, Integer, Simplex
from fermiac.model.space import Space
from fermiac.results.columns import Columns
from fermiac.results.diagnostics import Diagnostics, diagnose, rhat_limit
from fermiac.results.display import component_labels
from fermiac.results.nested import nested_rhat

_EXACT_RHAT = 1.01
_SHORT_RHAT = 1.1  # for each chain in a crowd: it has moved, and nested R-hat judges the rest
_EXACT_NESTED_RHAT = 1.001
_SAMPLED_ESS = 0.9  # so that a count over all the chains is unlikely to be lower
_LEAST_ESS = 100.0  # of a run whose length the user fixed; below it even the ESS is unreliable
_RARE_DIVERGENCES = 2e-4  # of all transitions: far less mass than the draws' own error
_GLANCED = 32  # components
_FAR_OUT = 1e8  # times as far as another draw
_STUCK_ADVICE = "If the density has a pole at a bound, declare that bound in params."


class FullDiagnostics(NamedTuple):
    """Of a run that is too long to hold in memory."""

    diagnostics: Diagnostics
    length: int
    divergences: int


class ConvergenceCheck:
    """With `ess=None` there is no goal, and only draws that can't be trusted have problems.

    A `glance` at many components looks at a few. It can say that a run must go on, but no more.
    """

    def __init__(
        self,
        space: Space,
        draws: Chunk,
        ess: float | None,
        exacting: bool,
        census: FullDiagnostics | None,
        glance: bool = False,
    ) -> None:
        self._space, self._draws = space, draws
        chains, length = draws.log_densities.shape
        self.values = space.values(draws.positions)
        self._size = chains * (length := census.length if census else length)
        columns = Columns(x[:: stride(chains, JUDGING)] for x in self.values.values())
        self.is_partial = glance and not census and columns.shape[2] > 4 * _GLANCED
        seen = _a_few(columns) if self.is_partial else slice(None)
        d = (
            census.diagnostics
            if census
            else diagnose(columns[:, :, seen] if self.is_partial else columns)
        )
        self.diagnostics = d
        self.covers_all = d.values.shape[0] == chains
        judged = ~(d.constant & _may_be_constant(space)[seen])
        # Integers are the sampler's to judge, and a glance may have met only a matrix's diagonal.
        if not (judged.any() or space.discrete.any() or self.is_partial):
            judged[:] = True
        rhat = np.where(judged, np.nan_to_num(d.rhat, nan=np.inf, posinf=np.inf), 1)
        effective = np.where(judged, np.nan_to_num(np.minimum(d.ess_bulk, d.ess_tail)), np.inf)
        if not self.covers_all:
            effective *= _SAMPLED_ESS * chains / d.values.shape[0]
        self.least_ess = float(effective.min())
        self.goal = goal = ess or _LEAST_ESS
        expected = ess or max(min(self.least_ess, chains * length), 25 * chains)
        limit = _EXACT_RHAT if exacting else rhat_limit(chains, length, expected, judged.sum())
        limit = _SHORT_RHAT if are_many(chains) else limit
        divergences = int(draws.reports.get("diverging", np.zeros(1)).sum())
        divergences = census.divergences if census else divergences
        self.diverges = divergences > _RARE_DIVERGENCES * chains * length
        self.growth_needed = max(
            goal / max(self.least_ess, 1), (rhat.max() - 1) / (limit - 1) * 1.2
        )
        """By what factor the run would have to grow, if length is all that it lacks."""
        self._faults: list[Callable[[], str]] = []
        """Finding a cause takes time, so each is put into words only when it is asked for."""
        self.complaint = f"{divergences:,} divergences" if self.diverges else "slow mixing"
        if self.diverges:
            self._faults.append(partial(self._divergence_problem, divergences))
        if rhat.max() >= limit or self.least_ess < goal:
            worst = int(rhat.argmax() if rhat.max() >= limit else effective.argmin())
            figures = rhat[worst], limit, effective[worst], goal
            self._faults.append(partial(self._mixing_problem, worst, *figures))
        self.nested_rhat: float | None = None
        """The largest, in a crowd."""
        if are_many(chains):
            self._judge_superchains(judged)

    @property
    def passed(self) -> bool:
        return not self._faults

    @property
    def problems(self) -> list[str]:
        return [fault() for fault in self._faults]

    def _judge_superchains(self, judged: np.ndarray) -> None:
        values = self.diagnostics.values
        found = np.where(judged, np.nan_to_num(nested_rhat(values, SUPERCHAINS), nan=1), 1)
        each = math.prod(values.shape[:2]) // SUPERCHAINS
        ess = self.least_ess * values.shape[0] / len(self._draws.positions)
        limit = rhat_limit(SUPERCHAINS, each, ess, judged.sum(), _EXACT_NESTED_RHAT)
        self.nested_rhat = worst = float(found.max())
        if worst >= limit:
            self.growth_needed = max(self.growth_needed, 1.2 * (worst - 1) / (limit - 1))
            label = self._label(int(found.argmax()))
            self._faults.append(
                lambda: (
                    f"The chains haven't forgotten where {label} started: "
                    f"nested R-hat is {worst:.4f}, over {limit:.4f}. They need a longer warm-up."
                )
            )

    def include(self, shortfall: list[tuple[float, str]]) -> None:
        """Add what the sampler itself finds lacking."""
        self.growth_needed = max([self.growth_needed, *(growth for growth, _ in shortfall)])
        self._faults[:0] = [partial(str, problem) for _, problem in shortfall]

    def _label(self, component: int) -> str:
        shapes = {name: p.shape for name, p in self._space.parameters.items()}
        return [label for item in shapes.items() for label in component_labels(*item)][component]

    def _divergence_problem(self, count: int) -> str:
        positions, diverging = self._draws.positions, self._draws.reports["diverging"]
        with np.errstate(all="ignore"):
            shift = (
                positions[diverging].mean(axis=0) - positions.mean(axis=(0, 1))
            ) / positions.std(axis=(0, 1))
        worst = int(np.nan_to_num(abs(shift)).argmax())
        return (
            f"{count:,} of {self._size:,} trajectories diverged, most where "
            f"{self._space.label(worst)} is {'large' if shift[worst] > 0 else 'small'}, so part of "
            "the distribution is out of reach. The likely cause is a funnel, a pole or an "
            f"improper density. {FUNNEL_ADVICE}"
        )

    def _mixing_problem(
        self, worst: int, rhat: float, limit: float, ess: float, goal: float
    ) -> str:
        columns = Columns(self.values.values())
        label, values = self._label(worst), columns[:, :, [worst]][..., 0]
        if values.shape[1] < 8:
            return f"{values.shape[1]} draws a chain are too few to judge."
        if not np.isfinite(values).all():
            return f"{label} ran off to infinity: the density is likely improper."
        cause = likely_cause(columns[:, :, :], worst, rhat, self._label)
        if (np.ptp(values, axis=1) == 0).any() and not math.isfinite(rhat):
            if (furthest := abs(values).max()) > _FAR_OUT * max(abs(values).min(), 1):
                return (
                    f"A chain never moved in {label}, whose draws reach {furthest:.3g}: no one "
                    "step suits such tails, and the density is likely improper."
                )
            cause = cause if FUNNEL_ADVICE in cause else _STUCK_ADVICE
            return f"A chain never moved in {label}: every proposal was rejected. {cause}"
        size = f"an effective sample size of {ess:,.0f}"
        if rhat < limit:
            return f"{label} has {size}, short of {goal:,.0f}. {cause}"
        return f"The chains disagree about {label}: R-hat is {rhat:.3f}, with {size}. {cause}"


def _a_few(columns: Columns) -> np.ndarray:
    """Evenly spaced components, and one of each of the smallest parameters."""
    spaced = np.linspace(0, columns.shape[2] - 1, _GLANCED).astype(int)
    firsts = columns.starts[np.argsort(np.diff(columns.starts), kind="stable")[:_GLANCED]]
    return np.union1d(spaced, firsts[firsts < columns.shape[2]])


def _may_be_constant(space: Space) -> np.ndarray:
    parts = [
        np.eye(p.shape[0], dtype=bool).ravel()
        if type(p) is Correlation
        else np.full(
            math.prod(p.shape), isinstance(p, Integer) or (isinstance(p, Simplex) and not p.size)
        )
        for p in space.parameters.values()
    ]
    return np.concatenate(parts)
