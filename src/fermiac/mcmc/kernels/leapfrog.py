"""Hamiltonian dynamics in the metric's standard coordinates, with steps that shorten where needed.

A step whose energy strays too far is done again as 2, 4, 8, ... shorter ones, and counts only if
the way back would be split just as finely. That keeps the dynamics reversible (Bou-Rabee,
Carpenter, Kleppe and Liu 2025, "The within-orbit adaptive leapfrog no-U-turn sampler").
"""

from typing import NamedTuple

import numpy as np

from fermiac.mcmc.adaptation.metric import Metric
from fermiac.mcmc.move import Density
from fermiac.tracing.control import loop, when
from fermiac.tracing.tracer import Array

_CLIFF = 0.05  # an energy jump with under this share in the momentum is a step in the density
DIVERGENT = 1000.0  # energy error, as in Stan
_LENIENT = 3  # of the halvings
_WALL = 1000.0  # a fall in log density that nothing crosses, such as a penalty of -1e10


class IntegratorState(NamedTuple):
    position: Array
    log_density: Array
    gradient: Array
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


class MacroStep(NamedTuple):
    end: IntegratorState
    energy: Array
    jump: Array
    """The part of the change in energy that comes from steps and walls in the density."""
    halvings: Array = 0
    reversible: Array = True

    def at_wall(self) -> Array:
        return self.jump >= _WALL


def at_rest(density: Density, metric: Metric, position: Array) -> IntegratorState:
    log_density, gradient = density.with_gradient(position)
    return IntegratorState(
        position, log_density, metric.transposed_times(gradient), np.zeros(len(position))
    )


def leapfrog(
    density: Density, metric: Metric, start: IntegratorState, size: Array
) -> IntegratorState:
    halfway = start.momentum + 0.5 * size * start.gradient
    end = at_rest(density, metric, start.position + size * metric.times(halfway))
    return end._replace(momentum=start.momentum + 0.5 * size * (start.gradient + end.gradient))


def refined_step(
    density: Density,
    metric: Metric,
    start: IntegratorState,
    energy: Array,
    size: Array,
    limits: Refinement,
) -> MacroStep:
    """One step of that size from a phase of that energy. An energy of inf means that it failed."""

    def further(step: MacroStep, size: Array) -> MacroStep:
        end = leapfrog(density, metric, step.end, size)
        now, fall = end.energy(), step.end.log_density - end.log_density
        # No shorter step can mend a jump, so it doesn't count against the tolerance.
        jumps = (fall == np.inf) | (abs(now - step.energy - fall) < _CLIFF * abs(fall))
        return step._replace(end=end, energy=now, jump=step.jump + np.where(jumps, fall, 0.0))

    def is_stopped(
        step: MacroStep, origin: IntegratorState, size: Array, tolerance: Array
    ) -> Array:
        """Whether it met a wall, other than by a kick so hard that a shorter step might not."""

        def is_gentle(_: Array) -> Array:
            return size**2 * (origin.gradient @ origin.gradient) <= 8 * tolerance

        return when(step.at_wall(), is_gentle, False)

    def split(origin: IntegratorState, energy: Array, halvings: Array) -> tuple[MacroStep, Array]:
        """The step in 2**halvings parts, and whether that settles it."""
        parts = 1 << halvings
        # At a pole the error is the same at every scale, so the finest steps need only be stable.
        tolerance = np.where(halvings > limits.halvings - _LENIENT, DIVERGENT, limits.tolerance)

        def part(i: Array, state: tuple[MacroStep, Array, Array]) -> tuple[Array, Array]:
            step = further(state[0], size / parts)
            smooth = step.energy - step.jump
            low, high = np.minimum(state[1], smooth), np.maximum(state[2], smooth)
            return (i + 1 < parts) & (high - low <= tolerance), (step, low, high)

        step, low, high = loop(part, (MacroStep(origin, energy, 0.0, halvings), energy, energy))
        return step, is_stopped(step, origin, size / parts, tolerance) | (high - low <= tolerance)

    def refine(result: MacroStep) -> MacroStep:
        """Forwards with ever more halvings until one does; then backwards with each fewer."""

        def attempt(_: Array, state: tuple[MacroStep, Array, Array]) -> tuple[Array, Array]:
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
            go = ~failed & ~(back & result.at_wall()) & result.reversible
            go &= ~back | (halvings < result.halvings)
            return go, (result, halvings, back)

        return loop(attempt, (result, 1, False))[0]

    step = further(MacroStep(start, energy, 0.0), size)
    settled = abs(step.energy - step.jump - energy) <= limits.tolerance
    settled |= is_stopped(step, start, size, limits.tolerance)
    return when(~settled & (limits.halvings > 0), refine, step)
