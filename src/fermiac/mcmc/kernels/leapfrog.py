"""The leapfrog integrator (Neal 2011), in the coordinates that the metric makes standard.

`macro_step` adds two things to it.

*Within-orbit step adaptation* (Bou-Rabee, Carpenter, Kleppe and Liu 2025, "The within-orbit
adaptive leapfrog no-U-turn sampler"). A step whose energy strays too far is done again as 2, 4,
8, ... shorter ones. It counts only if the way back would be split just as finely, which keeps the
dynamics reversible.

*Discontinuities and walls* (our own rule). Where the density jumps, or falls to zero, the energy
changes however short the step. That change is kept apart, so that it neither splits the step nor
counts as a divergence. It still counts in the point's weight, so the target is unchanged.
"""

from typing import NamedTuple

import numpy as np

from fermiac.mcmc.kernels.metric import Metric
from fermiac.mcmc.move import Density
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.tracing.control import loop, when
from fermiac.tracing.tracer import Array


class IntegratorState(NamedTuple):
    position: Array
    log_density: Array
    gradient: Array
    """In standard coordinates, like the momentum."""
    momentum: Array

    def energy(self) -> Array:
        return 0.5 * (self.momentum @ self.momentum) - self.log_density

    def reversed(self) -> "IntegratorState":
        return self._replace(momentum=-self.momentum)


class WithinOrbit(NamedTuple):
    tolerance: Array
    """How far the energy may range within one step."""
    halvings: Array
    """How often a step may be halved."""

    def tolerance_after(self, halvings: Array) -> Array:
        """The finest splits need only be stable. The whole step is never one of them."""
        finest = (halvings > self.halvings - KERNELS.lenient_halvings) & (halvings > 0)
        return np.where(finest, KERNELS.divergent, self.tolerance)


class MacroStep(NamedTuple):
    """The outcome of a step that may have been split."""

    end: IntegratorState
    energy: Array
    jump: Array = 0.0
    """The part of the change in energy that comes from discontinuities and walls."""
    halvings: Array = 0
    reversible: Array = np.True_

    def at_wall(self) -> Array:
        """A wall may also be a penalty, such as a log density of -1e10."""
        return np.greater_equal(self.jump, KERNELS.divergent)


def at_rest(density: Density, metric: Metric, position: Array) -> IntegratorState:
    log_density, gradient = density.with_gradient(position)
    momentum = np.zeros(len(position))
    return IntegratorState(position, log_density, metric.transposed_times(gradient), momentum)


def leapfrog(
    density: Density, metric: Metric, start: IntegratorState, size: Array
) -> IntegratorState:
    halfway = start.momentum + 0.5 * size * start.gradient
    end = at_rest(density, metric, start.position + size * metric.times(halfway))
    return end._replace(momentum=start.momentum + 0.5 * size * (start.gradient + end.gradient))


def macro_step(
    density: Density,
    metric: Metric,
    start: IntegratorState,
    energy: Array,
    size: Array,
    limits: WithinOrbit | None,
) -> MacroStep:
    """One step of that size from a state of that energy. An energy of inf means that it failed.

    Without `limits` it is a plain leapfrog step.
    """
    if limits is None:
        end = leapfrog(density, metric, start, size)
        return MacroStep(end, end.energy())

    def micro_step(step: MacroStep, size: Array) -> MacroStep:
        end = leapfrog(density, metric, step.end, size)
        now, fall = end.energy(), step.end.log_density - end.log_density
        kinetic_change = abs(now - step.energy - fall)
        jumps = (fall == np.inf) | (kinetic_change < KERNELS.discontinuous * abs(fall))
        return step._replace(end=end, energy=now, jump=step.jump + np.where(jumps, fall, 0.0))

    def is_stopped(step: MacroStep, origin: IntegratorState, size: Array, limit: Array) -> Array:
        """Whether it met a wall, unless by a gradient so steep that a shorter step might not."""

        def is_gentle(_: Array) -> Array:
            return size**2 * (origin.gradient @ origin.gradient) <= 8 * limit

        return when(step.at_wall(), is_gentle, False)

    def split(origin: IntegratorState, energy: Array, halvings: Array) -> tuple[MacroStep, Array]:
        """The step in 2**halvings parts, and whether it is within the tolerance."""
        parts, tolerance = 1 << halvings, limits.tolerance_after(halvings)

        def part(i: Array, state: tuple[MacroStep, Array, Array]) -> tuple[Array, Array]:
            step = micro_step(state[0], size / parts)
            smooth = step.energy - step.jump
            low, high = np.minimum(state[1], smooth), np.maximum(state[2], smooth)
            return (i + 1 < parts) & (high - low <= tolerance), (step, low, high)

        first = MacroStep(origin, energy, 0.0, halvings)
        step, low, high = loop(part, (first, energy, energy))
        return step, is_stopped(step, origin, size / parts, tolerance) | (high - low <= tolerance)

    def halve(result: MacroStep) -> MacroStep:
        """Forwards with ever more halvings until one does; then backwards with each fewer.

        Both are one loop, so that the density's code is there only once.
        """

        def attempt(_: Array, state: tuple[MacroStep, Array, Array]) -> tuple[Array, Array]:
            result, halvings, back = state
            origin = when(back, lambda _: (result.end.reversed(), result.energy), (start, energy))
            trial, tolerable = split(*origin, halvings)
            found = tolerable & ~back
            result = when(found, lambda _: trial, result)
            failed = ~tolerable & ~back & (halvings >= limits.halvings)
            result = result._replace(
                energy=np.where(failed, np.inf, result.energy), reversible=~(tolerable & back)
            )
            halvings, back = np.where(found, 0, halvings + 1), back | found
            go = ~failed & ~(back & result.at_wall()) & result.reversible
            go &= ~back | (halvings < result.halvings)
            return go, (result, halvings, back)

        return loop(attempt, (result, 1, False))[0]

    step = micro_step(MacroStep(start, energy), size)
    tolerable = abs(step.energy - step.jump - energy) <= limits.tolerance
    tolerable |= is_stopped(step, start, size, limits.tolerance)
    return when(~tolerable & (limits.halvings > 0), halve, step)
