"""Two Metropolis-Hastings moves whose proposals are reversible for one Student t mixture q.

So both accept by the ratio of the weights p / q. An independence proposal is a fresh draw from q
(Tierney 1994); it doesn't depend on where a chain is, so many are evaluated in one batch. A
preconditioned Crank-Nicolson step stays near the chain (Cotter, Roberts, Stuart and White 2013),
and works however poor the fit is. A surrogate may tilt q for the first kind, and so its weights.

They are plain NumPy across all chains: beside a call to Python, a compiled loop would gain nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.fitted.surrogate import Surrogate, far_square
from fermiac.mcmc.kernels.metropolis import metropolis_test
from fermiac.mcmc.move import Chain, Chunk
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.parameters import Floats
from fermiac.numerics.mixture import Mixture

Mask = NDArray[np.bool_]
Evaluate = Callable[[Floats, Mask], Floats]
"""The log density at each row, finite or -inf. The mask marks those far out in the tails of q."""
Adapt = Callable[[Floats, Mask, Floats], Floats]
"""New step sizes, from the old, which steps were sparse, and their probabilities of acceptance."""


class Tuning(NamedTuple):
    mixture: Mixture
    is_independent: Mask
    """For each step of a block, whether it is an independence proposal."""
    surrogate: Surrogate = Surrogate()


class Points(NamedTuple):
    positions: Floats
    log_densities: Floats
    log_weights: Floats
    """The log of p / q."""
    distances: Floats
    """The squared Mahalanobis distance from the nearest component."""
    tilts: Floats
    """The log of the factor by which the surrogate changes q, for independence proposals."""


def block(
    rng: np.random.Generator, evaluate: Evaluate, chains: Chain, tuning: Tuning, adapt: Adapt | None
) -> tuple[Chain, Chunk, Points]:
    """The chains after a block of steps, those steps, and the independence proposals among them.

    The chains share their `own`, which is the step sizes of `crank_nicolson`.
    """
    (count, size), (mixture, is_independent, surrogate) = chains.position.shape, tuning
    steps, step_sizes, lanes = len(is_independent), chains.own, np.arange(count)
    far = far_square(size)

    def scored(positions: Floats, far: Floats | float) -> Points:
        log_q, distances = log_proposal(mixture, positions)
        log_p = evaluate(positions, ~(distances < far))
        return Points(positions, log_p, log_p - log_q, distances, surrogate.tilts(positions, log_q))

    # Row i holds what step i proposes, and the last row the starts. A state is a row's number.
    table = Points(np.empty((steps + 1, count, size)), *np.empty((4, steps + 1, count)))
    rows, probabilities = np.full((steps + 1, count), -1), np.empty((steps, count))
    log_q, distances = log_proposal(mixture, chains.position)
    log_weights, tilts = chains.log_density - log_q, surrogate.tilts(chains.position, log_q)
    _put(table, -1, Points(chains.position, chains.log_density, log_weights, distances, tilts))
    fresh = scored(surrogate.sample(mixture, count * is_independent.sum(), rng), far)
    _put(table, np.flatnonzero(is_independent), fresh)

    for i, independent in enumerate(is_independent):
        if not independent:
            here = rows[i], lanes
            proposed, is_sparse = crank_nicolson(rng, mixture, table.positions[here], step_sizes)
            _put(table, i, scored(proposed, far + 2 * table.distances[here]))
        log_ratios = table.log_weights[i] - log_weights
        if independent:
            log_ratios -= table.tilts[i] - table.tilts[rows[i], lanes]
        accepted, probabilities[i] = metropolis_test(rng, log_ratios)
        log_weights = np.where(accepted, table.log_weights[i], log_weights)
        rows[i + 1] = np.where(accepted, i, rows[i])
        if adapt and not independent:
            step_sizes = adapt(step_sizes, is_sparse, probabilities[i])

    kept = rows[1:].T, lanes[:, None]
    positions, log_densities = table.positions[kept], table.log_densities[kept]
    draws = Chunk(positions, log_densities, {"acceptance_rate": probabilities.T})
    return Chain(positions[:, -1], log_densities[:, -1], step_sizes), draws, fresh


def _put(table: Points, rows: int | NDArray[np.intp], points: Points) -> None:
    for column, values in zip(table, points, strict=True):
        column[rows] = values.reshape(-1, *column.shape[1:])


def log_proposal(mixture: Mixture, positions: Floats) -> tuple[Floats, Floats]:
    """The log of q, and the squared distance from the nearest component that isn't defensive."""
    terms, squares = mixture.terms(positions)
    top, nu = terms.max(axis=0), mixture.degrees_of_freedom
    return top + np.log(np.exp(terms - top).sum(axis=0)), squares[nu >= nu[0]].min(axis=0)


def crank_nicolson(
    rng: np.random.Generator, mixture: Mixture, x: Floats, step_sizes: Floats
) -> tuple[Floats, Mask]:
    """A proposal for each row of x, and whether it is sparse.

    In a normal's standard coordinates the step is z' = √(1 - β²) z + β ξ. A dense one has β² near
    the first step size in every coordinate. A sparse one renews the second's share of them.
    """
    (count, size), least = x.shape, SAMPLERS.least_share
    # A t is a normal of random variance. Draw the component and the variance, given the point.
    terms, squares = mixture.terms(x)
    k = (terms + rng.gumbel(size=terms.shape)).argmax(axis=0)
    nu = mixture.degrees_of_freedom[k]
    variance = (nu + squares[k, np.arange(count)]) / rng.chisquare(nu + size)

    (dense, sparse), (kind, jitter, short) = step_sizes, rng.random((3, count, 1))
    is_sparse = kind < min(max(sparse / (dense + sparse), least), 1 - least)
    chosen = rng.random(x.shape) < sparse - 1 / size
    chosen |= np.arange(size) == (jitter * size).astype(int)
    beta2 = np.minimum(
        np.where(is_sparse, chosen * (sparse * size), dense * 9 ** (jitter - 0.5)), 1
    )
    beta2 *= np.minimum(short / least, 1) ** 4  # for narrow places

    z = _times(mixture.inverses, k, x - mixture.centres[k])
    noise = np.sqrt(beta2 * variance[:, None]) * rng.standard_normal(x.shape)
    return x + _times(mixture.factors, k, (np.sqrt(1 - beta2) - 1) * z + noise), is_sparse[:, 0]


def _times(matrices: Floats, chosen: NDArray[np.intp], rows: Floats) -> Floats:
    """Each row times the matrix chosen for it."""
    if rows.shape[1] < 40:
        return np.asarray((matrices[chosen] @ rows[:, :, None])[:, :, 0])
    products = np.empty_like(rows)
    for k in set(chosen.tolist()):  # a copy of a large matrix for each row would cost far more
        products[chosen == k] = rows[chosen == k] @ matrices[k].T
    return products
