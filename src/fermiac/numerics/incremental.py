"""Incremental mixture importance sampling, after Raftery and Bao (2010).

A mixture q that was fitted to a chain's draws ends where they did. Beyond that, as along the arms
of a curved ridge, p / q rises so steeply that no proposal lands there, and yet all the chains
agree. So new components are put at the outermost draws and at those with the highest ratio. Each is
fitted by importance sampling to the mass that q lacks around it, and its own draws then lie further
out.
"""

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.mixture_fit import refit
from fermiac.numerics.settings import NUMERICS
from fermiac.numerics.weights import truncated
from fermiac.results.weighted import effective_size, normalised


def component_for_gap(
    fit: Mixture, points: Floats, log_densities: Floats, log_weights: Floats
) -> Mixture | None:
    """One for where the fit is too thin, if it is, from importance draws that were made already.

    A likelihood hardly cares about such a region, but a chain that gets there is stuck.
    """
    count, inside = len(points), log_densities > -np.inf
    if inside.sum() < NUMERICS.points_per_dimension * points.shape[1]:
        return None
    points, log_densities, log_weights = points[inside], log_densities[inside], log_weights[inside]
    log_evidence = np.logaddexp.reduce(log_weights) - np.log(count)
    with np.errstate(all="ignore"):
        log_ratios = log_densities - log_evidence - fit.log_densities(points)
    weights = normalised(log_weights) * np.clip(log_ratios - np.log(NUMERICS.thin_ratio), 0, 3)
    if not weights.sum() > 10 * NUMERICS.negligible_mass:
        return None
    # The nearest component stands in for what so few points can't tell.
    k = np.bincount(fit.labels(points), weights).argmax()
    guess = _component(fit.centres[k], 1.5 * fit.scales[k])
    return refit(guess, points, np.minimum(weights, weights.sum() / 4), steps=2)


class IncrementalMixture:
    """`mixture` grows by each new component that finds mass.

    The `points` are draws from the density p, with these log densities. Its integral is about
    exp(`log_evidence`).
    """

    def __init__(
        self,
        density: Density,
        mixture: Mixture,
        points: Floats,
        log_densities: Floats,
        log_evidence: float,
    ) -> None:
        self._density, self._log_evidence, self.mixture = density, log_evidence, mixture
        self._size, self._evaluations = points.shape[1], 0
        self._enough = 4 * (self._size + 1)  # points to give a shape
        self._whole = _component(points.mean(axis=0), np.atleast_2d(np.cov(points.T)))
        self._points, distinct = np.unique(points, return_index=True, axis=0)
        self._log_p = log_densities[distinct] - log_evidence
        """At each point, or -inf once it has been dealt with."""
        self._total = 1.0
        """q is the mixture times this, so that a new component makes it thinner nowhere."""
        self._log_q = self._log_q_at(self._points)
        self._sources: dict[int, Floats] = {}
        """By row, the scale matrix of the new component that drew the point."""

    def grow(self, misses: int, rng: np.random.Generator) -> Floats | None:
        """Until that many components, and one more for each that succeeds, have found nothing.

        If they still find much that was out of reach when the evaluations run out, or at an
        enormous distance, it returns where.
        """
        barren = [self._whole.centres[0]]
        finds: list[tuple[float, Floats]] = []
        by_ratio, newest = True, len(self._points)
        while misses and self._log_p.max() > -np.inf:
            if self._evaluations > NUMERICS.most_evaluations:
                masses, places = zip(*finds[-8:], strict=True)
                is_unfinished = np.median(masses) > NUMERICS.missable_mass
                return places[np.argmax(masses)] if is_unfinished else None
            log_ratios, known = self._log_p - self._log_q, len(self._points)
            by_ratio = not by_ratio and log_ratios.max() > np.log(NUMERICS.suspect_ratio)
            if newest < known:  # the mass just found goes on where its component is thinnest
                row = newest + int(log_ratios[newest:].argmax())
            else:
                row = int(log_ratios.argmax()) if by_ratio else self._most_remote(barren)
            place, guess, self._log_p[row] = self._points[row], self._guess_at(row), -np.inf
            unreached = self._fit_and_add(guess, rng)
            finds.append((unreached, place))
            is_endless = abs(self._standard(place)).max() > NUMERICS.endless
            if is_endless and unreached > NUMERICS.missable_mass:
                return np.asarray(place)
            misses += 1 if unreached > NUMERICS.negligible_mass else -1
            is_follow_up = newest < known
            newest = known if unreached > NUMERICS.missable_mass else len(self._points)
            if len(self._points) > known or is_follow_up:
                continue
            if by_ratio:
                self._log_p[guess.terms(self._points)[1][0] < self._size] = -np.inf
            else:
                barren.append(place)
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
        return int(np.where(self._log_p > -np.inf, squares, -np.inf).argmax())

    def _guess_at(self, row: int) -> Mixture:
        """Shaped like the component that drew the point, or else like its nearest neighbours."""
        if row in self._sources:
            return _component(self._points[row], self._sources[row])
        standard = self._standard(self._points)
        order = np.argsort(np.linalg.norm(standard - standard[row], axis=1))
        offsets = self._points[order] - self._points[row]
        # Neighbourhoods of several sizes, since a chain that stuck leaves a tiny cluster.
        counts = np.geomspace(self._enough, max(len(order) // 8, self._enough), 4).astype(int)
        scales = [offsets[:n].T @ offsets[:n] / len(offsets[:n]) for n in counts]
        centres = [self._points[row]] * len(counts)
        return Mixture.of(np.ones(len(counts)), centres, scales, NUMERICS.heavy_tails)

    def _fit_and_add(self, new: Mixture, rng: np.random.Generator) -> float:
        """Fit it to any mass that q lacks, and add it. Returns the mass that was out of reach."""
        found: list[tuple[Floats, Floats]] = []
        unreached = 0.0
        for attempt in range(4):
            proposal = new.joined(new.widened(1 + 2 / self._size), 0.5)
            count = NUMERICS.points_per_component * (self._size + 2) * min(new.size, 2)
            points, self._evaluations = proposal.sample(count, rng), self._evaluations + count
            new = _component(new.centres[0], new.scales[new.size // 2])
            log_p = self._density.values(points) - self._log_evidence
            ratios = np.exp(log_p - self._log_q_at(points))
            weights = np.nan_to_num(np.exp(log_p - proposal.log_densities(points)))
            unreached = max(unreached, np.mean(weights * (ratios > NUMERICS.unreached_ratio)))
            lacking = weights * np.fmax(1 - NUMERICS.thin_ratio / ratios, 0)
            mass = float(lacking.mean())
            if mass > NUMERICS.negligible_mass / 10:
                weight = min(2 * mass, 0.1)  # generous, since it covers more than that mass
                typical = truncated(lacking) > 3 * mass * rng.random(count)
                found.append((points[typical], log_p[typical]))
                new = refit(new, points, truncated(lacking), steps=2)
                if len(found) > 1 and _ess(lacking) > self._enough:
                    break
            elif found or attempt > 1 or not 0 < _ess(weights) < self._enough:
                break
            else:  # its shape was too poor to tell
                shape = refit(new, points, truncated(weights), steps=2).scales[0]
                new = _component(new.centres[0], shape)
        if found:
            self._add(new, weight, *map(np.concatenate, zip(*found, strict=True)))
        return float(unreached)

    def _add(self, new: Mixture, weight: float, points: Floats, log_p: Floats) -> None:
        first, self._points = len(self._points), np.concatenate([self._points, points])
        self._sources |= dict.fromkeys(range(first, len(self._points)), new.scales[0])
        self._log_p = np.concatenate([self._log_p, log_p])
        old = np.concatenate([self._log_q, self._log_q_at(points)])
        self._log_q = np.logaddexp(old, new.log_densities(self._points) + np.log(weight))
        self._total += weight
        self.mixture = self.mixture.joined(new, weight / self._total)

    def _log_q_at(self, points: Floats) -> Floats:
        return np.asarray(self.mixture.log_densities(points) + np.log(self._total))


def _ess(weights: Floats) -> float:
    return effective_size(weights / weights.sum())


def _component(centre: Floats, scale: Floats) -> Mixture:
    return Mixture.of([1.0], [centre], [scale], NUMERICS.heavy_tails)
