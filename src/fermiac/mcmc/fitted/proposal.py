"""The mixture that proposes points, and how it learns from the chains."""

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.modes.starts import Starts

_WIDE_SHARE = 0.1
_WIDE_FREEDOM = 3.0
_PATCH_SHARE = 0.25
_EXCESS = 3.0  # a ratio of p to q beyond which chains begin to stick
_ANCHORED = 0.15  # with several modes, this share stays at them whatever the chains do
_MANY = 8  # with this many modes, half of that share spans them all
_MOST_COMPONENTS = 32
_MOST_POINTS = 4000
_WORTHWHILE = 0.01  # a gain in mean log density


class Proposal:
    """`mixture` is `fit`, made safe by heavier tails and by a `patch` where it is too thin."""

    def __init__(self, starts: Starts) -> None:
        modes, size = starts.modes, len(starts.widths)
        # In many dimensions a t with few degrees of freedom has little in common with a normal.
        freedom = 5.0 + size
        self._anchors: Mixture | None = None
        self.patch: Mixture | None = None
        if modes:
            masses = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
            centres, scales = [mode.position for mode in modes], [mode.scale for mode in modes]
            if len(modes) > 1:
                self._anchors = Mixture.of(np.ones(len(modes)), centres, scales, freedom)
                # Among many modes lie ridges and shoulders that none of them covers.
                span = np.diag(2 * np.var(centres, axis=0)) + np.mean(scales, axis=0)
                whole = Mixture.of([1.0], [np.mean(centres, axis=0)], [span], freedom)
                self._anchors = self._anchors.joined(whole, len(modes) / (len(modes) + _MANY))
            self._use(Mixture.of(masses, centres, scales, freedom))
        else:
            centre = np.median(starts.positions, axis=0)
            widths = np.maximum(starts.widths, starts.positions.std(axis=0))
            self._use(Mixture.of([1.0], [centre], [np.diag(widths**2)], freedom))

    def _use(self, fit: Mixture) -> None:
        self.fit, wider = fit, 1 + 1.5 / fit.centres.shape[1] ** 0.5
        self.mixture = fit.widened(_WIDE_SHARE, wider, min(_WIDE_FREEDOM, *fit.degrees_of_freedom))
        if self.patch:
            self.mixture = self.mixture.joined(self.patch, _PATCH_SHARE)
        if self._anchors:
            self.mixture = self.mixture.joined(self._anchors, _ANCHORED)

    def learn(self, positions: Floats, worth: float, elaborate: bool) -> float:
        """From positions (chain, step, dimension) worth that many independent ones.

        A new fit must do better than the old on chains that it hasn't seen. With `elaborate`, it
        may have more components or other tails. Returns the gain in mean log density.
        """
        old, size = self.fit, positions.shape[2]
        points = positions.reshape(-1, size)
        points = points[:: int(len(points) / min(max(4 * worth, 40 * size), _MOST_POINTS)) + 1]
        if len(points) < 8 or not (np.ptp(points, axis=0) > 0).all():
            return 0.0
        seen, unseen = np.split(points, [len(points) * 3 // 4])
        weights = np.ones(len(seen))
        with np.errstate(all="ignore"):
            new = old.refit(seen, weights)
            fits = [old, new]
            if new.size == old.size:  # few points say more about a centre than about a shape
                blends = (share * new.scales + (1 - share) * old.scales for share in (0.15, 0.5))
                fits += [
                    Mixture.of(new.weights, new.centres, x, new.degrees_of_freedom) for x in blends
                ]
            if elaborate:
                for factor in (1 / 3, 3):
                    freedom = np.clip(factor * new.degrees_of_freedom, 1, 5 + size)
                    if (freedom != new.degrees_of_freedom).any():
                        other = Mixture.of(new.weights, new.centres, new.scales, freedom)
                        fits.append(other.refit(seen, weights))
                if worth > 10 * size * new.size:
                    fits.append(new.refit(seen, weights, min(2 * new.size, _MOST_COMPONENTS), 1))
            scores = np.nan_to_num([fit.log_densities(unseen).mean() for fit in fits], nan=-np.inf)
        gain = float(scores.max() - scores[0])
        if not gain > _WORTHWHILE:
            return 0.0
        self._use(fits[scores.argmax()])
        return gain

    def mend(self, points: Floats, log_densities: Floats, log_proposed: Floats) -> None:
        """Add a component where the fit is too thin, given past leaps and their proposal's density.

        A likelihood hardly cares about such a region, but a chain that gets there is stuck.
        """
        size, inside = points.shape[1], log_densities > -np.inf
        if inside.sum() < 10 * size:
            return
        points, log_densities = points[inside], log_densities[inside]
        log_weights = log_densities - log_proposed[inside]
        log_total = np.logaddexp.reduce(log_weights) - np.log(len(inside))
        with np.errstate(all="ignore"):
            excess = log_densities - log_total - self.fit.log_densities(points) - np.log(_EXCESS)
        weights = np.exp(log_weights - log_total) * np.clip(excess, 0, 3)
        self.patch = None
        if weights.sum() > 1e-3 * len(inside):
            # The nearest component stands in for what so few points can't tell.
            near = self.fit.terms(points)[0].argmax(axis=0)
            k = np.bincount(near, weights).argmax()
            start = Mixture.of([1], self.fit.centres[[k]], 1.5 * self.fit.scales[[k]], 4.0)
            self.patch = start.refit(points, np.minimum(weights, weights.sum() / 4), steps=2)
        self._use(self.fit)
