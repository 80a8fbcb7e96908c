"""Follows mass outwards from the edge of a proposal, as along the arms of a curved ridge.

A fit to past draws ends where they did. Beyond that, p / q rises so steeply that no leap lands
there and no chain walks in, and yet all the chains agree. So scouts are put at the outermost draws
and at those with the highest ratio. Each is fitted by importance sampling to the mass that q leaves
uncovered about it, and its own draws then lie further out (after Raftery and Bao's incremental
mixture importance sampling).
"""

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.mixture import Mixture

_UNCOVERED, _SUSPECT, _UNREACHED = 4.0, 10.0, 40.0  # ratios of p to q
_WORTH_COVERING, _NEGLIGIBLE, _MISSABLE = 1e-5, 1e-4, 3e-3  # of the mass, for one scout
_RECENT = 8  # scouts
_ENDLESS = 1000.0  # standard deviations of the draws
_MOST_CALLS = 50_000
_MOST_FITS = 4  # of one scout
_POINTS = 32  # that a scout draws, for each dimension and two more
_ENOUGH = 4  # points to give a shape, for each dimension and one more
_REACHES = 4  # sizes of neighbourhood, since a chain that stuck leaves a tiny cluster
_FREEDOM = 4.0
_GENEROUS = 2.0  # a scout's share, over the mass that it found


class Frontier:
    """`mixture` grows by a component for each scout that finds mass.

    The `points` are typical of the density, with these log densities, which `log_total` normalises.
    """

    def __init__(
        self, target: Target, mixture: Mixture, points: Floats, heights: Floats, log_total: float
    ) -> None:
        self._target, self._log_total, self.mixture = target, log_total, mixture
        self._size = points.shape[1]
        self._whole = _student(points.mean(axis=0), np.atleast_2d(np.cov(points.T)))
        self._points, distinct = np.unique(points, return_index=True, axis=0)
        self._heights = heights[distinct] - log_total
        """The log of p at each point, or -inf once it needs no scout."""
        self._covers = mixture.log_densities(self._points)
        """The log of q."""
        self._finders: dict[int, Floats] = {}
        """By row, the scale matrix of the scout that drew the point."""

    def push(self, misses: int, rng: np.random.Generator) -> Floats | None:
        """Until that many scouts, and one more for each that succeeds, have found nothing.

        If they still find much that was out of reach when the calls run out, or at an enormous
        distance, it returns where.
        """
        barren = [self._whole.centres[0]]
        finds: list[tuple[float, Floats]] = []
        end, by_ratio = self._target.evaluations + _MOST_CALLS, True
        while misses and self._heights.max() > -np.inf:
            if self._target.evaluations > end:
                masses, places = zip(*finds[-_RECENT:], strict=True)
                return places[np.argmax(masses)] if np.median(masses) > _MISSABLE else None
            ratios, known = self._heights - self._covers, len(self._points)
            by_ratio = not by_ratio and ratios.max() > np.log(_SUSPECT)
            row = int(ratios.argmax()) if by_ratio else self._most_remote(barren)
            scout, self._heights[row] = self._scout_at(row), -np.inf
            finds.append((unreached := self._send(scout, rng), self._points[row]))
            if unreached > _MISSABLE and abs(self._standard(self._points[row])).max() > _ENDLESS:
                return np.asarray(self._points[row])
            misses += 1 if unreached > _NEGLIGIBLE else -1
            if len(self._points) > known:
                continue
            if by_ratio:
                self._heights[scout.terms(self._points)[1][0] < self._size] = -np.inf
            else:
                barren.append(self._points[row])
        return None

    def _standard(self, points: Floats) -> Floats:
        return np.asarray((points - self._whole.centres[0]) @ self._whole.inverses[0].T)

    def _most_remote(self, places: list[Floats]) -> int:
        """The row furthest from them all, on a scale on which one long arm can't hide another."""
        both = self._standard(np.concatenate([places, self._points]))
        radii = np.linalg.norm(both, axis=1, keepdims=True) + 1e-9
        ends, points = np.split(both * np.log1p(radii) / radii, [len(places)])
        nearest = ((ends**2).sum(axis=1) - 2 * points @ ends.T).min(axis=1)
        squares = (points**2).sum(axis=1) + nearest
        return int(np.where(self._heights > -np.inf, squares, -np.inf).argmax())

    def _scout_at(self, row: int) -> Mixture:
        """Shaped like the scout that drew the point, or else like its neighbourhoods."""
        if row in self._finders:
            return _student(self._points[row], self._finders[row])
        standard = self._standard(self._points)
        order = np.argsort(np.linalg.norm(standard - standard[row], axis=1))
        offsets = self._points[order] - self._points[row]
        least = _ENOUGH * (self._size + 1)
        counts = np.geomspace(least, max(len(order) // 8, least), _REACHES).astype(int)
        scales = [offsets[:n].T @ offsets[:n] / len(offsets[:n]) for n in counts]
        return Mixture.of(np.ones(_REACHES), [self._points[row]] * _REACHES, scales, _FREEDOM)

    def _send(self, scout: Mixture, rng: np.random.Generator) -> float:
        """Fit it to uncovered mass and add it, if there is any. Returns how much was unreached."""
        found: list[tuple[Floats, Floats]] = []
        unreached, enough = 0.0, _ENOUGH * (self._size + 1)
        for fit in range(_MOST_FITS):
            wide = scout.widened(0.5, 1 + 2 / self._size, _FREEDOM)
            points = wide.sample(_POINTS * (self._size + 2) * min(scout.size, 2), rng)
            scout = _student(scout.centres[0], scout.scales[scout.size // 2])
            heights = Density.of(self._target).values(points) - self._log_total
            ratios = heights - self.mixture.log_densities(points)
            whole = np.nan_to_num(np.exp(heights - wide.log_densities(points)))
            unreached = max(unreached, float(np.mean(whole * (ratios > np.log(_UNREACHED)))))
            weights = whole * np.fmax(1 - _UNCOVERED * np.exp(-ratios), 0)
            mass = float(weights.mean())
            if mass > _WORTH_COVERING:
                share = min(_GENEROUS * mass, 0.1)
                typical = _truncated(weights) > 3 * mass * rng.random(len(weights))
                found.append((points[typical], heights[typical]))
                scout = scout.refit(points, _truncated(weights), steps=2)
                if len(found) > 1 and _worth(weights) > enough:
                    break
            elif found or fit > 1 or not 0 < _worth(whole) < enough:
                break
            else:  # its shape was too poor to tell
                shape = scout.refit(points, _truncated(whole), steps=2).scales[0]
                scout = _student(scout.centres[0], shape)
        if found:
            self._add(scout, share, *map(np.concatenate, zip(*found, strict=True)))
        return unreached

    def _add(self, scout: Mixture, share: float, points: Floats, heights: Floats) -> None:
        first, self._points = len(self._points), np.concatenate([self._points, points])
        self._finders |= dict.fromkeys(range(first, len(self._points)), scout.scales[0])
        self._heights = np.concatenate([self._heights, heights])
        rest = np.concatenate([self._covers, self.mixture.log_densities(points)]) + np.log1p(-share)
        self._covers = np.logaddexp(rest, scout.log_densities(self._points) + np.log(share))
        self.mixture = self.mixture.joined(scout, share)


def _truncated(weights: Floats) -> Floats:
    """So that one lucky point doesn't decide a shape (Ionides 2008)."""
    return weights.clip(max=weights.sum() / len(weights) ** 0.5)


def _worth(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _student(centre: Floats, scale: Floats) -> Mixture:
    return Mixture.of([1.0], [centre], [scale], _FREEDOM)
