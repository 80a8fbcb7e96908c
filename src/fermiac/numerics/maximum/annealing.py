"""Anneals a population of local optima, where a density has too many for chance to find the best.

It is basin hopping (Wales and Doye 1997): each member is disturbed and maximised again, and the
result is accepted by the Metropolis rule at a falling temperature. The disturbances come from the
population itself, so they need no scale.
"""

from __future__ import annotations

import numpy as np

from fermiac.model.parameters import Floats
from fermiac.model.space import Space
from fermiac.numerics.density import Density
from fermiac.numerics.differences import along_axes
from fermiac.numerics.optimisers.local import maximise
from fermiac.numerics.optimisers.optimum import Optimum
from fermiac.numerics.settings import NUMERICS


def is_rugged(optima: Optimum) -> bool:
    """Whether ranked optima lie at many heights, and few of them at the greatest."""
    values = optima.value[optima.converged]
    is_new = -np.diff(values) > NUMERICS.tolerance
    return bool(is_new.sum() >= NUMERICS.rugged_levels and is_new.argmax() < len(values) / 8)


def annealed(density: Density, space: Space, optima: Optimum, rng: np.random.Generator) -> Optimum:
    """From ranked optima, the population at the end with the best that it ever held, ranked."""
    calls = 3 if density.gradients else 2 * space.dimension
    step = density.budget.with_overhead(60 * space.dimension, times=calls)
    count, best, idle = step.evaluations(NUMERICS.annealed), optima.take([0]), 0
    members = optima.take(np.arange(count) % len(optima.value))
    spread = np.subtract(*np.percentile(optima.position, [90, 10], axis=0))
    temperature = (members.value[0] - np.median(members.value)) / 2
    for _ in range(step.with_overhead(0, count * NUMERICS.hop).evaluations(NUMERICS.generations)):
        trials = _disturbed(members.position, spread, space, rng)
        trials[-1] = _swept(density, space, best.take(0), spread, rng)
        trials = np.where(density.free, trials, members.position)
        hops = maximise(density, trials, None, NUMERICS.tolerance**2, NUMERICS.hop)
        accepted = hops.value > members.value + temperature * np.log(rng.random(count))
        members.put(accepted, hops.take(accepted))
        members, temperature = members.ranked(), temperature * NUMERICS.cooling
        idle = 0 if members.value[0] > best.value[0] + NUMERICS.tolerance else idle + 1
        best = members.take([0]) if members.value[0] > best.value[0] else best
        if idle == density.budget.evaluations(NUMERICS.idle_generations):
            break
        # The lowest give way to copies of the others.
        members.put(
            slice(-(count // 8), None), members.take(rng.integers(count // 2, size=count // 8))
        )
    members.put([-1], best)
    return members.ranked()


def _disturbed(places: Floats, spread: Floats, space: Space, rng: np.random.Generator) -> Floats:
    """A trial for each of the places, which are ranked."""
    count, size = places.shape
    one, other = places[rng.integers(count, size=(2, count))]
    few = rng.random(places.shape) < 1 / size
    few[np.arange(count), rng.integers(size, size=count)] = True
    elite = places[: max(count // 4, 4)]
    blend = rng.normal(size=(count, len(elite))) @ (elite - elite.mean(axis=0)) / len(elite) ** 0.5
    kinds = [
        places + one - other,  # ripples often repeat, in whatever direction
        np.where(few, one, places),
        np.where(few, _redrawn(places, spread, space, rng), places),
        elite.mean(axis=0) + blend * rng.random((count, 1)),  # they often lie on one broad hill
    ]
    return np.asarray(np.array(kinds)[rng.integers(len(kinds), size=count), np.arange(count)])


def _redrawn(places: Floats, spread: Floats, space: Space, rng: np.random.Generator) -> Floats:
    """Each coordinate at any distance; or half the time, anywhere between its bounds."""
    steps = spread * rng.normal(size=places.shape) * 10 ** rng.uniform(-2, 1, places.shape)
    is_uniform = np.isfinite(np.subtract(*space.bounds())) & (rng.random(places.shape) < 0.5)
    return np.where(is_uniform, rng.logistic(size=places.shape), places + steps)


def _swept(
    density: Density, space: Space, best: Optimum, spread: Floats, rng: np.random.Generator
) -> Floats:
    """The best member with every change that raises it when made alone."""
    axes = np.flatnonzero(np.broadcast_to(density.free, space.dimension))
    axes = rng.permutation(axes)[: NUMERICS.evolved_dimensions]
    price = density.budget.with_overhead(NUMERICS.work_per_coordinate * space.dimension)
    count = price.with_overhead(0, len(axes)).evaluations(NUMERICS.swept)
    tried = _redrawn(np.tile(best.position, (count, 1)), spread, space, rng)[:, axes]
    values, position = along_axes(density, best.position, axes, tried), best.position.copy()
    gains = values.max(axis=0) > best.value
    position[axes[gains]] = tried[values.argmax(axis=0), np.arange(len(axes))][gains]
    return np.asarray(position)
