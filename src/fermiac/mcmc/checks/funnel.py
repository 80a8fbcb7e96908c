"""Weighs the neck of a funnel, which chains without a gradient can all miss and still agree.

It is importance sampling with mapped draws. An affine map T carries the draws of middling density
to the highest ones, and so carries those further down the neck. The mean of p(Tx) |T| / p(x) over
the draws that land above a level is the mass there that T reaches, a lower bound on all of it.
"""

from collections.abc import Iterator

import numpy as np

from fermiac.mcmc.move import Chunk
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.settings import NUMERICS


def missed_neck(target: Target, draws: Chunk, ess: float) -> list[str]:
    values = draws.log_densities.ravel()
    positions = draws.positions.reshape(len(values), -1)
    if len(values) < 1 / SAMPLERS.neck_level or target.noise:
        return []
    # A scale that is kept positive by a wall runs along the funnel only as a logarithm.
    least = positions.min(axis=0)
    scales = (least > 0) & (least < 0.5 * positions.mean(axis=0))
    positions = np.log(positions, out=positions.copy(), where=scales)
    order = np.argsort(values)
    strata = (len(order) * np.array(SAMPLERS.neck_strata)).astype(int)
    _, middling, _, high, _ = np.split(order, strata)
    rows = order[np.linspace(strata[1], len(order) - 1, SAMPLERS.neck_probes).astype(int)]
    level, points = np.quantile(values, 1 - SAMPLERS.neck_level), positions[rows]
    with target.probing(), np.errstate(all="ignore"):
        for moved, log_jacobian in _maps(positions[middling], positions[high], points):
            mapped = np.where(scales, np.exp(moved), moved)
            there = Density.of(target).values(mapped)
            weights = np.exp(there - values[rows] + log_jacobian + (moved - points) @ scales)
            weights = np.where(there > level, np.minimum(weights, SAMPLERS.greatest_neck_weight), 0)
            mass = (1 - SAMPLERS.neck_strata[1]) * weights.mean()
            if mass > SAMPLERS.neck_level + SAMPLERS.neck_draws / min(ess, 1000):
                return [
                    f"About {mass:.1%} or more of the mass lies in a narrow region that the chains "
                    f"hardly enter, as at {target.space.describe(mapped[weights.argmax()])}."
                ]
    return []


def _maps(before: Floats, after: Floats, points: Floats) -> Iterator[tuple[Floats, float]]:
    """Where each T carries the points, and the log of its determinant."""
    offsets, widths = points - before.mean(axis=0), before.std(axis=0)
    scale = np.nan_to_num(after.std(axis=0) / widths, nan=1, posinf=1)
    # A logarithm that runs along the funnel is only shifted.
    along = abs(after.mean(axis=0) - before.mean(axis=0)) > widths
    scale = np.where(along, 1, scale)
    yield after.mean(axis=0) + scale * offsets, np.log(scale).sum()
    if len(after) < NUMERICS.points_per_dimension * len(widths) or not (widths > 0).all():
        return
    # In a centred hierarchy it is the differences that shrink, along no single coordinate.
    wide, narrow = (np.atleast_2d(np.cov((x / widths).T)) for x in (before, after))
    try:
        root = np.linalg.cholesky(wide)
        variances, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, narrow).T))
    except np.linalg.LinAlgError:
        return
    # Calls may be expensive, and the strata of a normal density differ in volume by far less.
    if np.log(variances).sum() / 2 < -1.5 - len(widths) ** 0.5:
        matrix = root @ (axes * np.sqrt(variances)) @ axes.T @ np.linalg.inv(root)
        moved = after.mean(axis=0) + (offsets / widths) @ matrix.T * widths
        yield moved, np.log(variances).sum() / 2
