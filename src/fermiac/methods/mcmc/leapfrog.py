"""Hamiltonian dynamics in the metric's standard coordinates, with steps that shorten where needed.

A step whose energy strays too far is done again as 2, 4, 8, ... shorter ones, and counts only if
the way back would be split just as finely. That keeps the dynamics reversible (Bou-Rabee,
Carpenter, Kleppe and Liu 2025, "The within-orbit adaptive leapfrog no-U-turn sampler").
"""

from typing import NamedTuple

import numpy as np

from fermiac.methods.mcmc.metric import Metric
from fermiac.methods.mcmc.move import Density
from fermiac.tracing.control import loop, when
from fermiac.tracing.tracer import Array

_CLIFF = 0.05  # an energy jump with under this share in the momentum is a step in the density


class Phase(NamedTuple):
    position: Array
    log_density: Array
    force: Array
    """The gradient, in standard coordinates like the momentum."""
    momentum: Array

    def energy(self) -> Array:
        return 0.5 * (self.momentum @ self.momentum) - self.log_density

    def reversed(self) -> "Phase":
        return self._replace(momentum=-self.momentum)


class Refinement(NamedTuple):
    tolerance: Array
    """How far the energy may range within one step."""
    halvings: Array
    """How often a step may be halved."""


class Stepped(NamedTuple):
    end: Phase
    energy: Array
    halvings: Array
    at_wall: Array
    """The density jumps or vanishes here, which shorter steps can't mend."""
    reversible: Array


def at_rest(density: Density, metric: Metric, position: Array) -> Phase:
    log_density, gradient = density.with_gradient(position)
    return Phase(position, log_density, metric.transposed_times(gradient), np.zeros(len(position)))


def leapfrog(density: Density, metric: Metric, start: Phase, size: Array) -> Phase:
    halfway = start.momentum + 0.5 * size * start.force
    end = at_rest(density, metric, start.position + size * metric.times(halfway))
    return end._replace(momentum=halfway + 0.5 * size * end.force)


def refined_step(
    density: Density, metric: Metric, start: Phase, energy: Array, size: Array, limits: Refinement
) -> Stepped:
    """One step of that size from a phase of that energy. An energy of inf means that it failed."""

    def split(origin: Phase, energy: Array, halvings: Array) -> tuple[Stepped, Array]:
        """The step in 2**halvings parts, and whether that settles it."""
        parts = 1 << halvings

        def part(i: Array, state: tuple[Phase, Array, Array, Array]) -> tuple[Array, Array]:
            phase = leapfrog(density, metric, state[0], size / parts)
            now = phase.energy()
            low, high = np.minimum(state[2], now), np.maximum(state[3], now)
            return (i + 1 < parts) & (high - low <= limits.tolerance), (phase, now, low, high)

        end, now, low, high = loop(part, (origin, energy, energy, energy))
        at_wall = (halvings == 0) & _at_wall(origin, energy, end, now)
        return Stepped(end, now, halvings, at_wall, True), at_wall | (
            high - low <= limits.tolerance
        )

    def refine(result: Stepped) -> Stepped:
        """Forwards with ever more halvings until one does; then backwards with each fewer."""

        def attempt(_: Array, state: tuple[Stepped, Array, Array]) -> tuple[Array, Array]:
            result, halvings, back = state
            origin = when(back, lambda _: (result.end.reversed(), result.energy), (start, energy))
            trial, settled = split(*origin, halvings)
            found = settled & ~back
            result = when(found, lambda _: trial, result)
            failed = ~settled & ~back & (halvings >= limits.halvings)
            result = result._replace(
                energy=np.where(failed, np.inf, result.energy), reversible=~(settled & back)
            )
            halvings, back = np.where(found, 0, halvings + 1), back | found
            go = ~failed & result.reversible & (~back | (halvings < result.halvings))
            return go, (result, halvings, back)

        return loop(attempt, (result, 1, False))[0]

    end = leapfrog(density, metric, start, size)
    now = end.energy()
    at_wall = _at_wall(start, energy, end, now)
    rough = ~(at_wall | (abs(now - energy) <= limits.tolerance)) & (limits.halvings > 0)
    return when(rough, refine, Stepped(end, now, 0, at_wall, True))


def _at_wall(start: Phase, before: Array, end: Phase, after: Array) -> Array:
    fall = start.log_density - end.log_density
    return (fall == np.inf) | (abs(after - before - fall) < _CLIFF * abs(fall))
