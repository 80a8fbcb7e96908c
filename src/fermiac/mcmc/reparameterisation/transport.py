"""The map from standard coordinates z to the user's, and the density that it induces on z.

How Q and m depend on the hyperparameters is not guessed, but read from the density. Its gradient at
a fixed `centre` of the latent coordinates is made of the same few functions of h as Q is, such as
1 / τ² or ρ / (1 - ρ²). So Q is a linear function of that gradient, and m is one Newton step.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.kernel import compiling
from fermiac.graph.nodes import Type
from fermiac.mcmc.move import Density
from fermiac.mcmc.reparameterisation import cholesky
from fermiac.mcmc.reparameterisation.cholesky import Pattern, add_to, at
from fermiac.mcmc.reparameterisation.overflow import unless_overflowed
from fermiac.mcmc.reparameterisation.straightening import Straightening
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.tracing.control import loop, repeat
from fermiac.tracing.subroutine import Subroutine, type_of
from fermiac.tracing.tracer import Array
from fermiac.tracing.trees import leaves, refill


class Terms(NamedTuple):
    """Each adds to an entry a multiple of the change in one coordinate's gradient."""

    entries: Any
    sources: Any
    multiples: Any
    used: Any


class Transport(NamedTuple):
    """A hyperparameter has a column of the identity in Q, and so is left as it is."""

    is_hyperparameter: Any
    centre: Any
    """0 for a hyperparameter."""
    widths: Any
    """Of each coordinate, with the others held fixed."""
    gradient: Any
    """At the centre, for the typical hyperparameters."""
    entries: Any
    """Of Q and the gradient there."""
    least_pivots: Any
    pattern: Pattern
    terms: Terms
    straightening: Straightening = Straightening()
    """All of the above are in its coordinates."""

    @staticmethod
    def blank() -> Transport:
        """Of the right form, with 0 for every array."""
        return Transport(0, 0, 0, 0, 0, 0, Pattern(0, 0, 0, 0, 0), Terms(0, 0, 0, 0))

    @property
    def own_widths(self) -> Floats:
        """A guess at those of z."""
        return np.where(self.is_hyperparameter, self.widths, 1.0)

    @property
    def gradients(self) -> int:
        """Of the user's density, for each of its own."""
        return 3

    @property
    def work(self) -> float:
        """Besides those gradients."""
        entries = self.pattern.size + self.terms.used
        counts = self.pattern.products, entries, len(self.centre)
        return float(np.dot(REPARAMETERISATION.work, counts))

    def prepare(self) -> None:
        """Before a kernel uses it, since its steps must be traced with nothing ambient."""
        _steps_of(self)

    def density(self, density: Density, target: Target) -> Transported:
        return Transported(density, target, self)


class _Steps(NamedTuple):
    factor: Subroutine
    solve: Subroutine
    unsolve: Subroutine
    solve_slopes: Subroutine
    factor_slopes: Subroutine


class Transported:
    """Traced: a `Density` of z."""

    def __init__(self, density: Density, target: Target, transport: Transport) -> None:
        self._density, self._target = map(transport.straightening.density, (density, target))
        self._transport, self._steps = transport, _steps_of(transport)

    def position(self, z: Array) -> tuple[Array, Array]:
        """The user's, and the log of the Jacobian."""
        t, log_jacobian = self._straight(z)
        position, log_slopes, _ = self._transport.straightening.bent(t)
        return position, log_jacobian + log_slopes.sum()

    def standardised(self, position: Array) -> tuple[Array, Array]:
        """z, and the log scale of each column."""
        factor, log_scales = self._factor(position)
        u = self._transport.straightening.straight(position) - self._transport.centre
        return self._steps.unsolve(self._transport.pattern, factor, u), log_scales

    def log_density(self, z: Array) -> Array:
        t, log_jacobian = self._straight(z)
        return self._density.log_density(t) + log_jacobian

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        transport, steps = self._transport, self._steps
        change = self._change_at(reference := self._reference(z))
        factor, log_scales = steps.factor(transport, change)
        u = steps.solve(transport.pattern, factor, z)
        value, gradient = self._density.with_gradient(transport.centre + u[:-1])
        gradient, in_factor = steps.solve_slopes(transport.pattern, factor, u, gradient)
        slopes = self._slopes(reference, change, steps.factor_slopes(transport, factor, in_factor))
        gradient = gradient + np.where(transport.is_hyperparameter, slopes, 0.0)
        offsets = np.where(transport.is_hyperparameter, 0.0, u[:-1] / transport.widths)
        value = unless_overflowed(value, offsets)
        return value + log_scales.sum(), gradient

    def _slopes(self, reference: Array, change: Array, way: Array) -> Array:
        """The chain rule's second derivative, by differences. Errors only lower the acceptance.

        Down a funnel its terms are huge and cancel. There it takes one more gradient, for a central
        difference, which is exact for a normal prior with any step.
        """
        transport, (forward, central) = self._transport, REPARAMETERISATION.slope_steps
        unit = 1 / (abs(way / transport.widths).max() + 1e-300)
        sizes = abs(change + transport.gradient) * transport.widths * transport.is_hyperparameter
        is_central = sizes.max() * 1e-16 > REPARAMETERISATION.slope_error * forward * unit
        step = unit * np.where(is_central, central, forward)

        def side(i: Array, sides: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            moved = self._change_at(reference + (1 - 2 * i) * step * way)
            return is_central & (i == 0), (moved, sides[0])

        last, before = loop(side, (change, change))
        return (last - before) / np.where(is_central, -2 * step, step)

    def is_bent(self, z: Array) -> Array:
        straightening = self._transport.straightening
        return straightening.is_used and straightening.is_bent(self._straight(z)[0])

    def _straight(self, z: Array) -> tuple[Array, Array]:
        factor, log_scales = self._factor(z)
        u = self._steps.solve(self._transport.pattern, factor, z)
        return self._transport.centre + u[:-1], log_scales.sum()

    def _factor(self, z: Array) -> Any:
        return self._steps.factor(self._transport, self._change_at(self._reference(z)))

    def _reference(self, z: Array) -> Array:
        return np.where(self._transport.is_hyperparameter, z, self._transport.centre)

    def _change_at(self, reference: Array) -> Array:
        """In the gradient. Where the centre has none, the map is the typical one."""
        value, gradient = self._target.with_gradient(reference)
        change = gradient - self._transport.gradient
        return np.where(np.isfinite(value + change.sum()), change, 0.0)


def _steps_of(transport: Transport) -> _Steps:
    return _traced_steps(tuple(map(type_of, leaves(transport))))


@functools.lru_cache(16)
@compiling()
def _traced_steps(types: tuple[Type, ...]) -> _Steps:
    transport = refill(Transport.blank(), (np.zeros(*type) for type in types))
    pattern, entries, vector = transport.pattern, transport.entries, transport.centre
    return _Steps(
        Subroutine.of(_factor, transport, vector),
        Subroutine.of(cholesky.solved, pattern, entries, vector),
        Subroutine.of(cholesky.unsolved, pattern, entries, vector),
        Subroutine.of(cholesky.solved_slopes, pattern, entries, np.append(vector, 0), vector),
        Subroutine.of(_factor_slopes, transport, entries, entries),
    )


def _factor(transport: Transport, change: Array) -> tuple[Array, Array]:
    """With the log scale of each column."""

    def add(i: Array, entries: Array) -> Array:
        entry, source, multiple = (at(x, i) for x in transport.terms[:3])
        return add_to(entries, entry, multiple * at(change, source))

    entries = repeat(transport.terms.used, add, transport.entries.copy())
    factor = cholesky.factorised(transport.pattern, entries, transport.least_pivots)
    return factor, cholesky.log_scales(transport.pattern, factor)


def _factor_slopes(transport: Transport, factor: Array, slopes: Array) -> Array:
    """In the gradient that the factor was read from, given those in the factor."""
    slopes = cholesky.factorised_slopes(transport.pattern, factor, transport.least_pivots, slopes)

    def add(i: Array, in_change: Array) -> Array:
        entry, source, multiple = (at(x, i) for x in transport.terms[:3])
        return add_to(in_change, source, multiple * at(slopes, entry))

    return repeat(transport.terms.used, add, np.zeros(len(transport.centre)))
