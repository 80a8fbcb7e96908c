"""Chooses the optimiser that suits a density."""

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.optimisers.bfgs import BFGS, first_widths
from fermiac.numerics.optimisers.optimum import Optimum
from fermiac.numerics.settings import NUMERICS


def maximise(
    density: Density,
    starts: Floats,
    widths: Floats | None = None,
    tolerance: float = NUMERICS.tolerance,
    steps: int = 200,
    best: float | None = None,
) -> Optimum:
    """The local maximum above each row of `starts`, in the same order.

    `widths` is a guess at the density's width along each coordinate, for all rows or for each; 0
    holds it fixed. `steps` limits L-BFGS's evaluations, and the other optimisers in proportion.
    Given the `best` value known, costly maximisations that stall far below it end at -inf.
    """
    passes = steps // 4 + 2 * density.dimension
    if not np.any(density.free):
        return Optimum.at(starts.copy(), density.values(starts))
    if widths is None:
        widths = np.ones(density.dimension) if density.lbfgs else first_widths(starts)
    widths = widths * density.free
    if density.lbfgs is None:
        # Its tolerance is on the rise that a pass made, which overstates what remains.
        return BFGS(density, starts, widths, 100 * tolerance).run(passes, best)
    allowed = int(min(steps, max((density.quota.left - 1) / len(starts), 1)))
    optima = density.lbfgs(starts, allowed, tolerance, widths)
    density.count(int(optima.evaluations.sum()))
    if allowed < steps and (optima.evaluations == allowed).any():
        density.evaluate(optima.ranked().position[:1])  # the chains will start from the highest
        raise density.quota.error()
    if (infinite := optima.value == np.inf).any():
        density.evaluate(optima.position[infinite])  # which may refuse it
    if optima.nan_gradient.any():
        # Differences need no gradient, so they take the highest of those lanes the rest of the way.
        rows = np.flatnonzero(optima.nan_gradient)
        values = density.values(optima.position[rows])
        others = optima.value[~optima.nan_gradient]
        rank = np.argsort(-values)[:8]
        if len(others) > len(rows):
            rank = rank[values[rank] > others.max() - NUMERICS.wider * density.dimension]
        rows = rows[rank]
        if len(rows) and density.budget.affords(passes * density.dimension, NUMERICS.hessian):
            free = np.broadcast_to(widths, starts.shape)[rows] > 0
            stopped = optima.position[rows]
            further = BFGS(density, stopped, free * first_widths(stopped), 100 * tolerance)
            optima.put(rows, further.run(passes)._replace(nan_gradient=True))
    return optima
