"""Says whether draws can be trusted, and if not, which parameter is at fault."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fermiac.mcmc.many_chains import Layout
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.settings.run import RUN
from fermiac.model.labels import component_labels
from fermiac.model.parameters import Correlation, Integer, Simplex
from fermiac.model.space import Space
from fermiac.results.angles import unwrapped
from fermiac.results.columns import Columns
from fermiac.results.diagnostics import Diagnostics, diagnose, rhat_limit
from fermiac.results.nested import nested_rhat


class FullDiagnostics(NamedTuple):
    """Of a run that is too long to hold in memory."""

    diagnostics: Diagnostics
    length: int
    divergences: int


class ConvergenceCheck:
    """R-hat, the bulk and tail ESS (Vehtari et al. 2021), and the count of divergences.

    With `ess=None` there is no goal, and only draws that can't be trusted have problems. Then, and
    with thousands of components, R-hat may be as high as chance would make it. With `subset`, only
    a few of many components are diagnosed: that can show that a run must go on, but no more.
    """

    FEWEST_DRAWS = 8
    """In each chain, for split R-hat and the autocorrelations to mean anything."""

    def __init__(
        self,
        space: Space,
        draws: Chunk,
        layout: Layout,
        ess: float | None,
        full: FullDiagnostics | None = None,
        subset: bool = False,
    ) -> None:
        self._space, self._draws, self._layout = space, draws, layout
        self._length = full.length if full else draws.positions.shape[1]
        self.values = space.values(draws.positions)
        self.goal = ess or RUN.least_ess
        self._faults: list[Callable[[], str]] = []
        """The evidence takes time to gather, so each is put into words only on demand."""

        stride = layout.stride(RUN.short_chains[1])
        columns = unwrapped(Columns(x[::stride] for x in self.values.values()), space.angles)
        self.is_subset = subset and not full and columns.shape[2] > 4 * RUN.subset
        seen = _a_few(columns) if self.is_subset else slice(None)
        if full:
            self.diagnostics = full.diagnostics
        else:
            self.diagnostics = diagnose(columns[:, :, seen] if self.is_subset else columns)
        self.chains_diagnosed: int = self.diagnostics.values.shape[0]
        judged = ~(self.diagnostics.constant & _may_be_constant(space)[seen])
        # Integers are the sampler's to judge, and a subset may hold only a matrix's diagonal.
        if not (judged.any() or space.discrete.any() or self.is_subset):
            judged[:] = True

        count = full.divergences if full else int(np.sum(draws.reports.get("diverging", 0)))
        self.diverges = count > RUN.rare_divergences * layout.chains * self._length
        self.lacks: list[str] = []
        """What the sampler itself finds lacking."""
        self.complaint = f"{count:,} divergences" if self.diverges else "slow mixing"
        if self.diverges:
            self._faults.append(partial(self._divergence_problem, count))
        self.least_ess, self.growth_to_trust, self.growth_for_rhat = self._check_mixing(
            judged, ess, columns.shape[2]
        )
        """The least ESS; the factor by which the run must grow to reach its goal, with an R-hat
        that chance would explain; and that for an R-hat under its limit."""
        self.nested_rhat = self._check_superchains(judged) if layout.superchains else None
        """The largest."""

    @property
    def passed(self) -> bool:
        return not (self._faults or self.lacks)

    @property
    def covers_all_chains(self) -> bool:
        return self.chains_diagnosed == self._layout.chains

    @property
    def problems(self) -> list[str]:
        return [*self.lacks, *(fault() for fault in self._faults)]

    def _check_mixing(
        self, judged: np.ndarray, goal: float | None, components: int
    ) -> tuple[float, float, float]:
        found, chains = self.diagnostics, self._layout.chains
        rhat = np.where(judged, np.nan_to_num(found.rhat, nan=np.inf, posinf=np.inf), 1)
        if self._space.angles and not self.is_subset:  # ArviZ takes an angle for a plain number
            places = sorted(place for place, *_ in self._space.angles)
            plain = diagnose(Columns(self.values.values())[:, :, places]).rhat
            rhat[places] = np.fmax(rhat[places], plain)
        ess = np.where(judged, np.nan_to_num(np.minimum(found.ess_bulk, found.ess_tail)), np.inf)
        if not self.covers_all_chains:  # a tenth less, so that the full count is hardly lower
            ess *= 0.9 * chains / self.chains_diagnosed
        least = float(ess.min())
        if self._layout.superchains:
            limit = by_chance = RUN.short_rhat
        else:
            expected = goal or max(min(least, chains * self._length), RUN.reliable_ess * chains)
            by_chance = rhat_limit(chains, self._length, expected, components)
            limit = RUN.rhat if goal and components <= RUN.strict_components else by_chance
        if rhat.max() >= limit or least < self.goal or self._length < self.FEWEST_DRAWS:
            worst = int(rhat.argmax() if rhat.max() >= limit else ess.argmin())
            figures = rhat[worst], limit, ess[worst], self.goal
            self._faults.append(partial(self._mixing_problem, worst, *figures))
        growth = max(self.goal / max(least, 1), _growth_for(rhat.max(), by_chance))
        return least, growth, (rhat.max() - 1) / (limit - 1)

    def _check_superchains(self, judged: np.ndarray) -> float:
        values, groups = self.diagnostics.values, self._layout.superchains
        found = np.where(judged, np.nan_to_num(nested_rhat(values, groups), nan=1), 1)
        each = math.prod(values.shape[:2]) // groups
        ess = self.least_ess * self.chains_diagnosed / self._layout.chains
        limit = rhat_limit(groups, each, ess, judged.sum(), RUN.nested_rhat)
        if (worst := float(found.max())) >= limit:
            self.growth_to_trust = max(self.growth_to_trust, _growth_for(worst, limit))
            problem = (
                f"The chains haven't forgotten where {self._label(int(found.argmax()))} started: "
                f"nested R-hat is {worst:.4f}, over {limit:.4f}. They need a longer warm-up."
            )
            self._faults.append(partial(str, problem))
        return worst

    def include(self, shortfall: list[tuple[float, str]]) -> None:
        self.growth_to_trust = max([self.growth_to_trust, *(growth for growth, _ in shortfall)])
        self.lacks = [problem for _, problem in shortfall]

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
            f"{count:,} of {len(positions) * self._length:,} trajectories diverged, most where "
            f"{self._space.label(worst)} is {'large' if shift[worst] > 0 else 'small'}, so part of "
            "the distribution may be out of reach."
        )

    def _mixing_problem(
        self, worst: int, rhat: float, limit: float, ess: float, goal: float
    ) -> str:
        columns = Columns(self.values.values())
        label, values = self._label(worst), columns[:, :, [worst]][..., 0]
        if values.shape[1] < self.FEWEST_DRAWS:
            return f"{values.shape[1]} draws a chain are too few to judge."
        if not np.isfinite(values).all():
            return f"{label} ran off to infinity. Give it a prior that falls off, or bounds."
        if (np.ptp(values, axis=1) == 0).any() and not math.isfinite(rhat):
            return f"A chain never moved in {label}: every proposal was rejected."
        size = f"an effective sample size of {ess:,.0f}"
        if rhat < limit:
            problem = f"{label} has {size}, short of {goal:,.0f}."
        else:
            problem = f"The chains disagree about {label}: R-hat is {rhat:.3f}, with {size}."
        if (values != np.rint(values)).any() and (other := _in_step(columns, worst)) is not None:
            problem += (
                f" It moves in step with {self._label(other)}, so it may help to sample their sum, "
                "difference or ratio in place of one of them."
            )
        return problem


def _in_step(columns: Columns, component: int) -> int | None:
    """Another whose ranks follow this one's, if there is any."""
    some = columns[:, :: math.prod(columns.shape[:2]) // RUN.unthinned + 1, :]
    ranks = some.reshape(-1, some.shape[2]).argsort(axis=0).argsort(axis=0).astype(float)
    ranks -= ranks.mean(axis=0)
    correlation = abs(ranks[:, component] @ ranks) / (ranks[:, component] ** 2).sum()
    correlation[component] = 0
    return int(correlation.argmax()) if correlation.max() > RUN.in_step else None


def _growth_for(rhat: float, limit: float) -> float:
    """R-hat's excess over 1 falls in proportion to the length, but is noisy."""
    return RUN.growth[0] * (rhat - 1) / (limit - 1)


def _a_few(columns: Columns) -> np.ndarray:
    """Evenly spaced components, and one of each of the smallest parameters."""
    spaced = np.linspace(0, columns.shape[2] - 1, RUN.subset).astype(int)
    firsts = columns.starts[np.argsort(np.diff(columns.starts), kind="stable")[: RUN.subset]]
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
