"""The normalised density that a ladder starts from: a mixture for each mode, and a broad part."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chunk
from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.modes.mode import Mode

MOST_COMPONENTS = 24  # in all, unless the modes are many
_EVEN = 0.2  # of the reference is split evenly, so that a mode weighed too light is still tried
_BROAD_FREEDOM = 3.0
_BROADER = 10.0
_BROADEST_LOG = 3.0  # on a logarithmic scale
_MOST_POINTS = 4000
_MOST_EMPHASIS = 3.0  # the log of a weight
_WORTHWHILE = 0.03  # a gain in mean log density


@dataclass
class Reference:
    modes: list[Mode]
    parts: list[Mixture]
    shares: Floats

    @staticmethod
    def at(modes: list[Mode]) -> Reference:
        """Laplace's approximation at each mode, with heavy tails."""
        reference = Reference([], [], np.ones(0))
        reference.include(modes)
        return reference

    def include(self, modes: list[Mode]) -> None:
        """Add modes, and go back to Laplace's estimate of all the shares."""
        # In many dimensions a t with few degrees of freedom has little in common with a normal.
        self.parts += [
            Mixture.of([1.0], [mode.centre], [mode.scale], 5 + len(mode.position) / 2)
            for mode in modes
        ]
        self.modes += modes
        masses = np.array([mode.log_mass for mode in self.modes])
        self.shares = np.exp(masses - np.logaddexp.reduce(masses))

    @property
    def _offered(self) -> Floats:
        return (1 - _EVEN) * self.shares + _EVEN / len(self.shares)

    def guides(self) -> Mixture:
        """The components of all the parts."""
        parts = self.parts
        shares = [share * part.weights for share, part in zip(self._offered, parts, strict=True)]
        columns = zip(
            *((part.centres, part.scales, part.degrees_of_freedom) for part in parts), strict=True
        )
        return Mixture.of(np.concatenate(shares), *map(np.concatenate, columns))

    def mixture(self, broad_share: float, transformed: NDArray[np.bool_]) -> Mixture:
        """All the parts, and a component that is much wider than all of them together."""
        local = self.guides()
        shares, centres, scales, freedom = (
            local.weights,
            local.centres,
            local.scales,
            local.degrees_of_freedom,
        )
        width = np.sqrt(scales.diagonal(axis1=1, axis2=2).max(axis=0))
        extent = np.hypot(centres.std(axis=0), width)
        broad = np.maximum(_BROADER * width, 2 * extent)
        broad = np.where(transformed, np.clip(_BROADEST_LOG, extent, broad), broad)
        return Mixture.of(
            np.append((1 - broad_share) * shares, broad_share),
            np.vstack([centres, centres.mean(axis=0)]),
            np.concatenate([scales, np.diag(broad**2)[None]]),
            np.append(freedom, _BROAD_FREEDOM),
        )

    def labels(self, positions: Floats) -> NDArray[np.intp]:
        """Which mode each position belongs to, for positions with any leading axes."""
        points = positions.reshape(-1, positions.shape[-1])
        labels, best = np.zeros(len(points), np.intp), np.full(len(points), -np.inf)
        for k, share in enumerate(self._offered if len(self.parts) > 1 else []):
            height = np.log(share) + self.parts[k].log_densities(points)
            labels[height > best], best = k, np.fmax(best, height)
        return labels.reshape(positions.shape[:-1])

    def learn_shapes(self, draws: Chunk, most: int) -> float:
        """Refit each mode's part, with up to `most` components. Returns the greatest gain.

        Chains stick wherever the part is too thin, so draws count for more there. A new fit must
        have a higher mean log density than the old, on chains that it wasn't fitted to.
        """
        greatest, labels = 0.0, self.labels(draws.positions)
        for k, part in enumerate(self.parts):
            every = np.count_nonzero(labels == k) // _MOST_POINTS + 1
            points, heights = (
                x[labels == k][::every] for x in (draws.positions, draws.log_densities)
            )
            cut = len(points) * 3 // 4
            if cut < 24 or not (np.ptp(points[:cut], axis=0) > 0).all():
                continue
            with np.errstate(all="ignore"):
                before = part.log_densities(points)
                excess = heights - before - np.median(heights - before)
                weights = np.exp(np.clip(excess - 1, 0, _MOST_EMPHASIS))
                fit = part.refit(points[:cut], weights[:cut], most)
                gain = np.average(fit.log_densities(points[cut:]) - before[cut:], 0, weights[cut:])
            if gain > _WORTHWHILE:
                self.parts[k], greatest = fit, max(greatest, float(gain))
        return greatest

    def learn_shares(self, labels: NDArray[np.intp], worth: float) -> float:
        """From draws worth that many independent ones. Returns the share of mass that moved."""
        seen = np.bincount(labels.ravel(), minlength=len(self.parts)) / labels.size
        # Among many modes, few draws are a worse guide than the estimate so far.
        change = (seen - self.shares) * worth / (worth + 4 * len(self.parts))
        self.shares = self.shares + change
        return float(0.5 * abs(change).sum())
