"""Fits a Student t mixture to weighted points.

The fit is the weighted EM algorithm of Cappé, Douc, Guillin, Marin and Robert (2008, "Adaptive
importance sampling in general mixture classes"), started from the mixture as it stands.
"""

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture, degrees_of_freedom
from fermiac.numerics.settings import NUMERICS
from fermiac.results.weighted import effective_size


def refit(
    mixture: Mixture, points: Floats, weights: Floats, most: int = 0, steps: int = 4
) -> Mixture:
    """After some steps of EM. Components are split, up to `most`, while Akaike's criterion pays."""
    counts = weights > NUMERICS.slight * weights.mean()
    # Column by column, NumPy's inner loops are long however few the dimensions are.
    points, weights = np.asfortranarray(points[counts]), weights[counts] / weights[counts].sum()
    dimension, ess = points.shape[1], effective_size(weights)
    price = (dimension + 1) * (dimension + 2) / 2 / ess  # of one more component's parameters
    best = _em(mixture, points, weights, steps)
    while best.size < most and ess > NUMERICS.points_per_dimension * dimension * (best.size + 1):
        trial = _em(_split(best, most), points, weights, 3 * steps)
        gain = weights @ (trial.log_densities(points) - best.log_densities(points))
        added = trial.size - best.size
        if not (added > 0 and gain > NUMERICS.least_gain + price * added):
            break
        best = trial
    return best


def cross_validated_refit(
    old: Mixture, points: Floats, weights: Floats, most: int = 0
) -> tuple[Mixture, float]:
    """For correlated draws, ordered by chain, whose effective sample size is not known.

    Several fits are made to three quarters of the chains, and the best on the others is returned,
    with its gain in mean log density. It may be the old one. If `most` is given, the fits may also
    have other degrees of freedom, and up to so many components.
    """
    every = len(points) // NUMERICS.most_points + 1
    cut = len(points) // every * 3 // 4
    (seen, unseen), (weights, held_out) = (np.split(x[::every], [cut]) for x in (points, weights))
    if cut < 6 or not (np.ptp(seen, axis=0) > 0).all():
        return old, 0.0
    with np.errstate(all="ignore"):
        new = refit(old, seen, weights)
        fits, nu = [old, new], new.degrees_of_freedom
        for factor in (1 / 3, 3) if most else ():
            other = np.clip(factor * nu, 1, degrees_of_freedom(points.shape[1]))
            if (other != nu).any():
                start = Mixture.of(new.weights, new.centres, new.scales, other)
                fits.append(refit(start, seen, weights))
        if most > new.size:
            fits.append(refit(old, seen, weights, most))
        scores = [np.average(fit.log_densities(unseen), weights=held_out) for fit in fits]
        gains = np.nan_to_num(np.subtract(scores, scores[0]), nan=0)
    best = int(gains.argmax())
    return (fits[best], float(gains[best])) if gains[best] > NUMERICS.least_gain else (old, 0.0)


def _em(mixture: Mixture, points: Floats, weights: Floats, steps: int) -> Mixture:
    dimension = points.shape[1]
    for _ in range(steps):
        terms, squares = mixture.terms(points)
        responsibilities = np.exp(terms - terms.max(axis=0))
        responsibilities *= weights / responsibilities.sum(axis=0)
        totals, nu, fits = responsibilities.sum(axis=1), mixture.degrees_of_freedom, []
        kept = np.flatnonzero(totals > NUMERICS.least_weight)
        for k, old in zip(kept, mixture.scales[kept], strict=True):
            own = np.flatnonzero(responsibilities[k] > NUMERICS.slight * totals[k] / len(points))
            u = responsibilities[k, own] / (nu[k] + squares[k, own])
            u /= u.sum()
            # The old fit is a prior that counts for as many points as there are dimensions.
            trust = 1 / (1 + (dimension + 1) * (u @ u))
            offsets = points.T.take(own, axis=1)
            offsets -= mixture.centres[k, :, None]
            shift = trust * (offsets @ u)
            offsets -= shift[:, None]
            offsets *= np.sqrt(trust * u)
            scale = offsets @ offsets.T + (1 - trust) * old
            scale = _shrunk(scale, mixture.factors[k], mixture.inverses[k], trust**2 * (u @ u))
            fits.append((mixture.centres[k] + shift, scale))
        centres, scales = zip(*fits, strict=True)
        mixture = Mixture.of(totals[kept], centres, scales, nu[kept])
    return mixture


def _shrunk(scale: Floats, factor: Floats, inverse: Floats, noise: float) -> Floats:
    """Without the share of its change in correlations that is noise, after James and Stein.

    `factor` and `inverse` are of the old scale, and `noise` is the variance of a correlation.
    """
    relative = inverse @ scale @ inverse.T
    sizes = relative.diagonal()
    change, count = relative - np.diag(sizes), len(scale) * (len(scale) - 1)
    chance = noise * max(count - 4, 0) * sizes.mean() ** 2
    kept = max(1 - chance / max((change**2).sum(), 1e-300), 0)
    return np.asarray(kept * scale + (1 - kept) * (factor * sizes) @ factor.T)


def _split(mixture: Mixture, most: int) -> Mixture:
    """The heaviest components each as two, apart along their longest standardised axis."""
    parts, chosen = [], np.argsort(-mixture.weights)[: most - mixture.size]
    for k, scale in enumerate(mixture.scales):
        weight, centre, nu = mixture.weights[k], mixture.centres[k], mixture.degrees_of_freedom[k]
        if k not in chosen:
            parts.append((weight, centre, scale, nu))
            continue
        widths = np.sqrt(scale.diagonal())
        values, vectors = np.linalg.eigh(scale / widths / widths[:, None])
        step = np.sqrt(2 / np.pi * values[-1]) * vectors[:, -1] * widths  # a half-normal's mean
        narrower = scale - np.outer(step, step)
        parts += [(weight / 2, centre + side * step, narrower, nu) for side in (-1, 1)]
    return Mixture.of(*zip(*parts, strict=True))
