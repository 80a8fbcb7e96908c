"""Judges whether chains pass between the modes often enough to weigh them."""

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.mixture import Mixture, laplace_weights
from fermiac.numerics.modes.mode import Cells, Mode
from fermiac.numerics.settings import NUMERICS
from fermiac.results.diagnostics import diagnose
from fermiac.results.display import rounded


def unweighed_modes(space: Space, modes: list[Mode], positions: Floats) -> list[str]:
    """The problems of chains that can only walk from one mode to another."""
    weights = ModeWeights(space, modes, labels_of(modes, positions))
    advice = "Leave method= out, or use fm.Tempering()."
    return [problem for _, problem in weights.shortfall(SAMPLERS.least_mode_ess, advice)]


def labels_of(modes: list[Mode], positions: Floats) -> NDArray[np.intp]:
    """The mode that each belongs to. With many coordinates, correlations would cost too much."""
    is_small = positions.shape[-1] <= NUMERICS.dimensions
    return (Mixture.at_modes(modes) if is_small else Cells(modes)).labels(positions)


class ModeWeights:
    """The share of the draws in each mode, with the effective sample size of being there.

    `labels` says which mode each draw is in, by chain and draw.
    """

    def __init__(self, space: Space, modes: list[Mode], labels: NDArray[np.intp]) -> None:
        self._space, self._modes, self._count = space, modes, labels.size
        self.weights = np.bincount(labels.ravel(), minlength=len(modes)) / labels.size
        self.ess = np.full(len(modes), np.inf)
        judged = np.flatnonzero(np.minimum(self.weights, 1 - self.weights) > SAMPLERS.least_judged)
        for some in np.array_split(judged, len(judged) // 16 + 1) if len(judged) else []:
            self.ess[some] = np.nan_to_num(diagnose(1.0 * (labels[..., None] == some)).ess_bulk)

    def shortfall(self, goal: float, advice: str) -> list[tuple[float, str]]:
        """What is wrong, if anything, after the factor by which the run would have to grow."""
        promised = laplace_weights(self._modes) * min(self._count / 4, 1000)
        missed = (self.weights == 0) & (promised > SAMPLERS.sure_visits)
        # Laplace's estimate says little of a ridge.
        if missed.any() and not any(mode.ridge for mode in self._modes):
            where = self._place(int(missed.argmax()))
            return [
                (4.0, f"The density has another mode, at {where}, which no chain visited. {advice}")
            ]
        if self.ess.min() >= goal:
            return []
        problem = (
            f"The density has {len(self._modes)} modes, at {self._listed(False)}. The chains pass "
            "between them too seldom to weigh them: their weights have an effective sample size of "
            f"{self.ess.min():,.0f}, short of {goal:,.0f}. {advice}"
        )
        return [(goal / max(self.ess.min(), 1), problem)]

    def note(self, how: str) -> str:
        return f"Found {len(self._modes)} modes, and {how} to weigh them: {self._listed(True)}."

    def _place(self, k: int) -> str:
        mode = self._modes[k]
        # Digits far below the mode's width are the optimiser's noise.
        unit = 10.0 ** np.floor(np.log10(mode.widths) - 0.7)
        return self._space.describe(np.round(mode.position / unit) * unit + 0.0)

    def _listed(self, weighed: bool, most: int = 6) -> str:
        weights = self.weights
        order = np.argsort(-weights, kind="stable") if weighed else np.arange(len(weights))
        errors = np.sqrt(weights * (1 - weights) / np.clip(self.ess, 1, self._count))
        items = []
        for k in order[:most]:
            share, error = 100 * weights[k], 100 * errors[k]
            weight = f"{rounded(share, error)}% ± {rounded(error, error)}" if share else "no draws"
            items.append(f"{weight} at " * weighed + self._place(k))
        if len(rest := order[most:]):
            weight = f", with {weights[rest].sum():.1%} in all" if weighed else ""
            items.append(f"and {len(rest)} more{weight}")
        return "; ".join(items)
