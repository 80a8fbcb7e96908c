"""Maximises a function with walls, jumps or integers, by SciPy's differential evolution."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.model.parameters import Floats


def evolve(
    function: Callable[[Floats], Floats],
    population: Floats,
    rng: np.random.Generator,
    generations: int,
    tolerance: float,
    reach: float = 1e3,
) -> tuple[Floats, float]:
    """The highest point found, and its value. `function` takes rows, like those of `population`.

    It ends when the population's values agree to `tolerance`, and goes no further than `reach`
    times the population's radius. It moves within the population's span, so one that starts in a
    plane, such as the simplex, stays there. This imports SciPy's optimisers, which takes 0.3 s.
    """
    from scipy.optimize import differential_evolution

    values = np.nan_to_num(function(population), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    best: list[Any] = [population[values.argmax()], float(values.max())]
    centre, top = best
    units = abs(population - centre).max(axis=0)
    if not (units.any() and np.isfinite(top)):
        return centre, top
    left, spreads, axes = np.linalg.svd(
        (population - centre) / np.where(units > 0, units, 1), full_matrices=False
    )
    kept = spreads > 1e-12 * spreads[0]
    basis = spreads[kept, None] * axes[kept] * units

    def loss(columns: Floats) -> Floats:
        points = centre + columns.T @ basis
        found = np.fmax(function(points), -np.inf)
        if found.max() > best[1]:
            best[:] = points[found.argmax()], float(found.max())
        return np.asarray(np.clip(top - found, -1e100, 1e100))

    differential_evolution(
        loss,
        [(-reach, reach)] * kept.sum(),
        init=np.resize(left[:, kept], (max(len(left), 5), kept.sum())),
        strategy="randtobest1bin",
        recombination=1.0,  # so that no direction is special
        maxiter=generations,
        tol=0,
        atol=tolerance,
        seed=rng,
        polish=False,
        vectorized=True,
        updating="deferred",
    )
    return best[0], best[1]
