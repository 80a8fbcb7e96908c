"""The normalised density that a ladder starts from: a mixture for each mode, and a broad part."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chunk
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture, evened, laplace_weights
from fermiac.numerics.mixture_fit import cross_validated_refit
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.settings import NUMERICS


@dataclass
class Reference:
    modes: list[Mode]
    parts: list[Mixture]
    weights: Floats
    """The estimate of each mode's share of the mass."""

    @staticmethod
    def at(modes: list[Mode]) -> Reference:
        """Laplace's approximation at each mode, with heavier tails."""
        reference = Reference([], [], np.ones(0))
        reference.include(modes)
        return reference

    def include(self, modes: list[Mode]) -> None:
        """Add modes, and go back to Laplace's estimate of all the weights."""
        self.parts = [*self.parts, *(Mixture.at_modes([mode]) for mode in modes)]
        self.modes = [*self.modes, *modes]
        self.weights = laplace_weights(self.modes)

    def components(self) -> Mixture:
        """Of all the parts."""
        return Mixture.of_mixtures(evened(self.weights), self.parts)

    def broad(self, transformed: NDArray[np.bool_]) -> Mixture:
        """One component that is much wider than all the others together."""
        components = self.components()
        width = np.sqrt(components.scales.diagonal(axis1=1, axis2=2).max(axis=0))
        extent = np.hypot(components.centres.std(axis=0), width)
        broad = np.maximum(SAMPLERS.broad_width * width, 2 * extent)
        broad = np.where(transformed, np.clip(SAMPLERS.broadest_log, extent, broad), broad)
        centre = components.centres.mean(axis=0)
        return Mixture.of([1], [centre], [np.diag(broad**2)], NUMERICS.heavy_tails)

    def labels(self, positions: Floats) -> NDArray[np.intp]:
        """Which mode each position belongs to, for positions with any leading axes."""
        owners = np.repeat(np.arange(len(self.parts)), [part.size for part in self.parts])
        return owners[self.components().labels(positions)]

    def refit(self, draws: Chunk, most: int) -> float:
        """Each mode's part, with up to `most` components. Returns the greatest gain.

        Chains stick wherever a part is too thin, so draws count for more there.
        """
        gains, labels = [], self.labels(draws.positions)
        for k, part in enumerate(self.parts):
            points, log_densities = draws.positions[labels == k], draws.log_densities[labels == k]
            if len(points) < 32:
                continue
            with np.errstate(all="ignore"):
                log_ratios = log_densities - part.log_densities(points)
                weights = np.exp(np.clip(log_ratios - np.median(log_ratios) - 1, 0, 3))
            self.parts[k], gain = cross_validated_refit(part, points, weights, most)
            gains.append(gain)
        return max(gains, default=0.0)

    def reweigh(self, positions: Floats, ess: float) -> None:
        """From draws with that effective sample size."""
        labels = self.labels(positions)
        seen = np.bincount(labels.ravel(), minlength=len(self.parts)) / labels.size
        # The estimate so far is a prior that counts for four draws in each mode.
        self.weights = self.weights + (seen - self.weights) * ess / (ess + 4 * len(self.parts))
