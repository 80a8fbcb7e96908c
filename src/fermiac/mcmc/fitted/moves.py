"""Two Metropolis-Hastings moves whose proposals are reversible for one mixture q of Student t's.

So both accept by the ratio of p / q. A leap is a fresh draw from q; it doesn't depend on where a
chain is, so many are evaluated in one batch. A shift is a preconditioned Crank-Nicolson step within
one component (Cotter, Roberts, Stuart and White 2013), and works however poor the fit is.

They are plain NumPy across all chains: beside a call to Python, a compiled loop would gain nothing.
"""

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chunk
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.mixture import Mixture

_ACCEPTANCE = 0.3  # of shifts
_LONGEST_SHIFT = 0.3  # any longer, and it would fail wherever a leap does
_LARGE = 40  # dimensions
_TINY_SHIFTS = 0.15  # this share is far shorter than the rest, for narrow places


class Walkers:
    """A chain at each position. They share one generator."""

    def __init__(
        self, target: Target, positions: Floats, mixture: Mixture, rng: np.random.Generator
    ) -> None:
        self.target, self.rng, size = target, rng, positions.shape[1]
        self.positions, self.log_densities = positions, target.evaluate(positions)
        self.mixture = mixture
        self.sizes = np.full(2, min(2 / size, _LONGEST_SHIFT))
        """The variance that a shift renews: of all coordinates a little, or of a few entirely."""
        self.tuning = False
        self.tried: list[tuple[Floats, Floats, Floats]] = []
        """While tuning, the leaps proposed: their points, and the logs of p and q there."""
        self.nan_at: Floats | None = None
        self._tame = size + 4 * (2 * size) ** 0.5 + 8  # a squared distance that draws seldom pass

    def keep(self, chains: NDArray[np.intp]) -> None:
        self.positions, self.log_densities = self.positions[chains], self.log_densities[chains]

    def run(self, leaps: NDArray[np.bool_]) -> Chunk:
        """A step for each entry: a leap if it is true, and otherwise a shift."""
        (chains, size), rng, count = self.positions.shape, self.rng, int(leaps.sum())
        # A chain's state is a row of these tables, which hold every proposal.
        points = np.empty((len(leaps) + 1, chains, size))
        values, weights, squares = np.empty((3, len(leaps) + 1, chains))
        points[-1], values[-1] = self.positions, self.log_densities
        weights[-1], squares[-1] = self._weigh(self.positions)
        weights[-1] = values[-1] - weights[-1]
        if count:
            fresh = self.mixture.sample(count * chains, rng)
            judged = self._judged(fresh, self._tame)
            for table, column in zip((points, values, weights, squares), judged, strict=True):
                table[np.flatnonzero(leaps)] = column.reshape(count, *table.shape[1:])
            if self.tuning:
                self.tried.append((fresh, judged[1], judged[1] - judged[2]))
        slack = rng.standard_exponential((len(leaps), chains))
        rows, lanes = np.full((len(leaps) + 1, chains), -1), np.arange(chains)
        weight = weights[-1]
        for i, leap in enumerate(leaps):
            if not leap:
                shifted, sparse = self._shifted(points[rows[i], lanes])
                tame = self._tame + 2 * squares[rows[i], lanes]
                points[i], values[i], weights[i], squares[i] = self._judged(shifted, tame)
            moved = weights[i] + slack[i] > weight
            weight, rows[i + 1] = np.where(moved, weights[i], weight), np.where(moved, i, rows[i])
            if self.tuning and not leap:
                pull = np.bincount(sparse, moved - _ACCEPTANCE, 2) * (2 / chains)
                self.sizes = np.clip(self.sizes * np.exp(pull), 1e-30, _LONGEST_SHIFT)
        kept = rows[1:].T, lanes[:, None]
        moves = (kept[0] == np.arange(len(leaps))).astype(float)
        stretch = Chunk(points[kept], values[kept], {"acceptance_rate": moves})
        self.positions, self.log_densities = stretch.positions[:, -1], stretch.log_densities[:, -1]
        return stretch

    def _weigh(self, points: Floats) -> tuple[Floats, Floats]:
        """The log of q, and the squared distance from the likeliest component."""
        terms, squares = self.mixture.terms(points)
        top = terms.max(axis=0)
        # The wide components would make any point look near.
        narrow = squares[self.mixture.degrees_of_freedom >= self.mixture.degrees_of_freedom[0]]
        return top + np.log(np.exp(terms - top).sum(axis=0)), narrow.min(axis=0)

    def _judged(self, points: Floats, tame: Floats | float) -> tuple[Floats, ...]:
        """The points, their log densities, the log of p / q, and their squared distances."""
        log_q, squares = self._weigh(points)
        wild = ~(squares < tame)
        if wild.any():
            values = np.empty(len(points))
            if not wild.all():
                values[~wild] = self.target.evaluate(points[~wild])
            with self.target.probing():
                values[wild] = self.target.evaluate(points[wild])
        else:
            values = self.target.evaluate(points)
        if (odd := ~(values < np.inf)).any():
            nans = points[np.isnan(values) & ~wild]
            self.nan_at = nans[0] if len(nans) else self.nan_at
            values[odd] = -np.inf
        return points, values, values - log_q, squares

    def _shifted(self, here: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """A proposal for each chain, and whether it moves only a few coordinates."""
        (chains, size), rng, mixture = here.shape, self.rng, self.mixture
        # A t is a normal of random variance. Draw the component and the variance, given the point.
        terms, squares = mixture.terms(here)
        k = (terms + rng.gumbel(size=terms.shape)).argmax(axis=0)
        nu, centres = mixture.degrees_of_freedom[k], mixture.centres[k]
        variance = (nu + squares[k, np.arange(chains)]) / rng.chisquare(nu + size)
        kind, jitter, tiny = rng.random((3, chains, 1))
        sparse = kind < min(max(self.sizes[1] / self.sizes.sum(), 0.15), 0.85)
        dense = self.sizes[0] * 9 ** (jitter - 0.5)
        few = (rng.random(here.shape) < self.sizes[1] - 1 / size) | (
            np.arange(size) == (jitter * size).astype(int)
        )
        renewed = np.minimum(np.where(sparse, few * (self.sizes[1] * size), dense), 1)
        renewed *= np.minimum(tiny / _TINY_SHIFTS, 1) ** 4
        z = _times(mixture.inverses, k, here - centres)
        noise = np.sqrt(renewed * variance[:, None]) * rng.standard_normal(here.shape)
        step = noise + (np.sqrt(1 - renewed) - 1) * z
        return here + _times(mixture.factors, k, step), sparse[:, 0]


def _times(matrices: Floats, chosen: NDArray[np.intp], rows: Floats) -> Floats:
    """Each row times the matrix chosen for it."""
    if rows.shape[1] < _LARGE:
        return np.asarray((matrices[chosen] @ rows[:, :, None])[:, :, 0])
    products = np.empty_like(rows)
    for k in set(chosen.tolist()):  # a copy of a large matrix for each row would cost far more
        products[chosen == k] = rows[chosen == k] @ matrices[k].T
    return products
