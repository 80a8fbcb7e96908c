"""Measures a `Transport` from the density: the precision, and how its entries vary."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.reparameterisation.cholesky import Indices, padded
from fermiac.mcmc.reparameterisation.hessian import SparseHessian
from fermiac.mcmc.reparameterisation.transport import Terms, Transport
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target


@dataclass(eq=False)
class Trials:
    """The latent coordinates at a centre, under hyperparameters that range beyond the draws'."""

    is_hyperparameter: NDArray[np.bool_]
    points: Floats
    """The first has the typical hyperparameters."""
    gradients: Floats
    nodes: Indices
    sources: Indices
    """The points and the coordinates from which all those gradients follow."""
    is_exact: bool
    """Whether they follow exactly, as when the hyperparameters are only in a normal prior."""

    @staticmethod
    def about(
        target: Target,
        centre: Floats,
        is_hyperparameter: NDArray[np.bool_],
        draws: Floats,
        widths: Floats,
        rng: np.random.Generator,
    ) -> Trials:
        """`draws` are of the hyperparameters alone."""
        points = np.tile(centre, (REPARAMETERISATION.trials, 1))
        points[:, is_hyperparameter] = widened(draws, len(points), rng)
        gradients = target.gradients(points)
        is_usable = np.isfinite(gradients).all(axis=1)
        points[~is_usable], gradients[~is_usable] = points[0], gradients[0]
        with np.errstate(all="ignore"):
            changes = (gradients - gradients[0]) * (widths * ~is_hyperparameter)
        return Trials(is_hyperparameter, points, gradients, *_cross_approximation(changes))


def widened(draws: Floats, count: int, rng: np.random.Generator) -> Floats:
    """The median of each column, and then rows that range further than the draws do."""
    ranked = np.sort(draws, axis=0)[np.linspace(0, len(draws) - 1, count - 1).astype(int)]
    low, median, high = ranked[np.arange(1, 4) * len(ranked) // 4]
    reach = REPARAMETERISATION.reach * (high - low)
    ranked = rng.permuted(ranked, axis=0)
    return np.vstack([median, ranked + np.clip(ranked - median, -reach, reach)])


def _cross_approximation(matrix: Floats) -> tuple[Indices, Indices, bool]:
    """Rows and columns from which the rest follow, by elimination with complete pivoting."""
    pivots: list[tuple[int, int]] = []
    sizes = [np.inf]
    while True:
        row, column = divmod(int(abs(matrix).argmax()), matrix.shape[1])
        sizes.append(abs(matrix[row, column]))
        is_done = not sizes[-1] > max(REPARAMETERISATION.negligible_change, 1e-13 * sizes[1])
        if is_done or len(pivots) == REPARAMETERISATION.most_terms:
            rows, columns = np.array(pivots, np.intp).reshape(-1, 2).T
            return rows, columns, bool(sizes[-1] < 1e-3 * sizes[-2])
        pivots.append((row, column))
        matrix = matrix - np.outer(matrix[:, column], matrix[row] / matrix[row, column])


def fit_transport(
    target: Target, trials: Trials, widths: Floats, most_products: float
) -> Transport | None:
    """Given a guess at the conditional widths; or None, if it would cost too much."""
    is_latent, centre, gradient = ~trials.is_hyperparameter, trials.points[0], trials.gradients[0]
    if not np.isfinite(gradient).all():
        return None
    if not (hessian := SparseHessian.about(target, centre, is_latent, widths, most_products)):
        return None
    typical = hessian.at(centre)
    sources, multiples = _terms(hessian, trials, typical)
    if not (np.isfinite(typical).all() and np.isfinite(multiples).all()):
        return None

    pattern = hessian.pattern
    places, last = hessian.places, pattern.starts[1:] - 1
    entries = hessian.laid_out(typical)
    entries[last] = (gradient * is_latent)[pattern.order]
    source, entry = np.nonzero(multiples)
    moves = ((trials.gradients != gradient).any(axis=0) & is_latent)[pattern.order]
    terms = (
        np.r_[places[entry], last[moves]],
        np.r_[sources[source], pattern.order[moves]],
        np.r_[multiples[source, entry], np.ones(moves.sum())],
    )
    in_order = np.argsort(terms[0], kind="stable")
    return Transport(
        trials.is_hyperparameter,
        centre * is_latent,
        hessian.widths,
        gradient,
        padded(entries),
        np.zeros(len(centre)),
        pattern,
        Terms._make([*(padded(x[in_order]) for x in terms), len(in_order)]),
    )


def _terms(hessian: SparseHessian, trials: Trials, typical: Floats) -> tuple[Indices, Floats]:
    """The sources, and for each the multiple of its change that is added to each entry."""
    units = hessian.widths[hessian.rows] * hessian.widths[hessian.columns]
    changes = (
        trials.gradients[trials.nodes][:, trials.sources] - trials.gradients[0, trials.sources]
    )
    differences = multiples = np.zeros((0, len(typical)))
    for k, node in enumerate(trials.nodes):
        difference = hessian.at(trials.points[node]) - typical
        difference[abs(difference) * units < 1e-8] = 0
        with np.errstate(all="ignore"):
            errors = (difference - changes[k, :k] @ multiples) * units
            error = np.sqrt(errors @ errors / len(hessian.widths))
        is_cheap = k * len(typical) < REPARAMETERISATION.cheap_terms
        if not (trials.is_exact or is_cheap or error > REPARAMETERISATION.negligible_error):
            break
        differences = np.vstack([differences, difference])
        multiples = np.linalg.solve(changes[: k + 1, : k + 1], differences)
    # What rounding leaves of a term would grow without bound in another term's funnel.
    sizes = abs(multiples) * abs(changes).max(axis=0, initial=0)[: len(multiples), None]
    multiples[sizes * units < 1e-7] = 0
    return trials.sources[: len(multiples)], multiples
