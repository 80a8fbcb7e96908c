"""Judges whether chains pass between the modes often enough to weigh them."""

from __future__ import annotations

import numpy as np

from fermiac.mcmc.tempering.reference import Reference
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.results.diagnostics import diagnose
from fermiac.results.display import rounded

_JUDGED = 0.002  # a smaller share is below the error of the others
_SURELY_VISITED = 30.0  # visits that Laplace's estimate must promise before none is a fault
_NAMED = 6


class Crossings:
    """The share of the draws in each mode, with the effective sample size of being there."""

    def __init__(self, space: Space, reference: Reference, positions: Floats) -> None:
        self._space, self._modes = space, reference.modes
        labels = reference.labels(positions)
        self.shares = np.bincount(labels.ravel(), minlength=len(self._modes)) / labels.size
        self.ess = np.full(len(self._modes), np.inf)
        judged = np.flatnonzero(np.minimum(self.shares, 1 - self.shares) > _JUDGED)
        for some in np.array_split(judged, len(judged) // 16 + 1) if len(judged) else []:
            self.ess[some] = np.nan_to_num(diagnose(1.0 * (labels[..., None] == some)).ess_bulk)
        masses = np.array([mode.log_mass for mode in self._modes])
        promised = np.exp(masses - np.logaddexp.reduce(masses)) * min(labels.size / 4, 1000)
        promised *= not any(mode.ridge for mode in self._modes)
        self._missed = np.flatnonzero((self.shares == 0) & (promised > _SURELY_VISITED))
        self._count = labels.size

    def shortfall(self, goal: float, advice: str) -> list[tuple[float, str]]:
        """What is wrong, if anything, after the factor by which the run would have to grow."""
        if len(self._missed):
            where = self._place(self._missed[0])
            return [
                (4.0, f"The density has another mode, at {where}, which no chain visited. {advice}")
            ]
        if self.ess.min() >= goal:
            return []
        problem = (
            f"The density has {len(self._modes)} modes, at {self._listed(False)}. The chains pass "
            "between them too seldom to weigh them: their shares have an effective sample size of "
            f"{self.ess.min():,.0f}, short of {goal:,.0f}. {advice}"
        )
        return [(goal / max(self.ess.min(), 1), problem)]

    def note(self, how: str = "tempered") -> str:
        return f"Found {len(self._modes)} modes, and {how} to weigh them: {self._listed(True)}."

    def _place(self, k: int) -> str:
        mode = self._modes[k]
        # Digits far below the mode's width are the climb's noise.
        unit = 10.0 ** np.floor(np.log10(mode.widths) - 0.7)
        return self._space.describe(np.round(mode.position / unit) * unit + 0.0)

    def _listed(self, weighed: bool) -> str:
        order = np.argsort(-self.shares, kind="stable") if weighed else np.arange(len(self.shares))
        errors = np.sqrt(self.shares * (1 - self.shares) / np.clip(self.ess, 1, self._count))
        items = []
        for k in order[:_NAMED]:
            share, error = 100 * self.shares[k], 100 * errors[k]
            weight = f"{rounded(share, error)}% ± {rounded(error, error)}" if share else "no draws"
            items.append(f"{weight} at " * weighed + self._place(k))
        if len(rest := order[_NAMED:]):
            weight = f", with {self.shares[rest].sum():.1%} in all" if weighed else ""
            items.append(f"and {len(rest)} more{weight}")
        return "; ".join(items)
