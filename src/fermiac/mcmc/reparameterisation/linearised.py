"""The map for thousands of latent coordinates: a `Transport` to first order in the hyperparameters.

So many coordinates hold their hyperparameters h within a narrow range. Over it, the latent ones are
about m + U⁻¹ D z, where U is a sparse unit triangle, D is diagonal, and m, U and log D are linear
in h. A step then needs no factorisation. With no hyperparameters, it is a sparse mass matrix.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.move import Density
from fermiac.mcmc.reparameterisation.cholesky import add_to, at
from fermiac.mcmc.reparameterisation.overflow import unless_overflowed
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.tracing.control import repeat
from fermiac.tracing.tracer import Array


class Linearised(NamedTuple):
    """The next three have a column for their typical values, and one for each hyperparameter."""

    locations: Any
    log_scales: Any
    weights: Any
    """The entries of U, in the order in which a solve takes them."""
    children: Any
    parents: Any
    used: Any
    hyperparameters: Any
    typical: Any
    reach: Any
    """Further than this from typical, the map stays as it is, lest its scales run away."""
    margin: Any
    """How far the hyperparameters' log density has fallen at that reach."""
    is_hyperparameter: Any
    widths: Any

    @staticmethod
    def blank() -> Linearised:
        return Linearised._make([0] * len(Linearised._fields))

    @property
    def own_widths(self) -> Floats:
        return np.where(self.is_hyperparameter, self.widths, 1.0)

    @property
    def gradients(self) -> int:
        return 1

    @property
    def work(self) -> float:
        counts = (self.used + len(self.widths)) * (len(self.typical) + 1), len(self.widths)
        return float(np.dot(REPARAMETERISATION.linear_work, counts))

    def prepare(self) -> None:
        pass

    def density(self, density: Density, _: Target) -> LinearisedDensity:
        return LinearisedDensity(density, self)


class LinearisedDensity:
    """Traced: a `Density` of z."""

    def __init__(self, density: Density, linearised: Linearised) -> None:
        self._density, self._map = density, linearised

    def position(self, z: Array) -> tuple[Array, Array]:
        changes = self._changes(z)
        log_scales = _value(self._map.log_scales.T, changes)
        u = self._solved(np.exp(log_scales) * z, changes)
        return _value(self._map.locations.T, changes) + u, log_scales.sum()

    def standardised(self, position: Array) -> tuple[Array, Array]:
        changes = self._changes(position)
        u = position - _value(self._map.locations.T, changes)

        def add(i: Array, total: Array) -> Array:
            child, parent, weights = self._entry(i)
            return add_to(total, child, _value(weights, changes) * at(u, parent))

        log_scales = _value(self._map.log_scales.T, changes)
        return repeat(self._map.used, add, u.copy()) * np.exp(-log_scales), log_scales

    def log_density(self, z: Array) -> Array:
        position, log_jacobian = self.position(z)
        return self._density.log_density(position) + log_jacobian

    def with_gradient(self, z: Array) -> tuple[Array, Array]:
        own, changes = self._map, self._changes(z)
        scales = np.exp(log_scales := _value(own.log_scales.T, changes))
        u = self._solved(scales * z, changes)
        value, gradient = self._density.with_gradient(_value(own.locations.T, changes) + u)

        def undo(step: Array, state: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
            child, parent, weights = self._entry(own.used - 1 - step)
            slope = at(state[0], child)
            product = slope * at(u, parent)
            in_changes = [x - product * weights[k] for k, x in enumerate(state[1], 1)]
            return add_to(state[0], parent, -slope * _value(weights, changes)), in_changes

        in_changes = [column @ gradient for column in own.locations.T[1:]]
        gradient, in_changes = repeat(own.used, undo, (gradient.copy(), in_changes))
        gradient = scales * gradient
        in_log_scales = gradient * z + 1
        ways = z[own.hyperparameters] - own.typical
        for k, rate in enumerate((1 + (ways / own.reach) ** 4) ** -1.25):
            slope = in_changes[k] + own.log_scales.T[k + 1] @ in_log_scales
            gradient = add_to(gradient, own.hyperparameters[k], rate * slope)
        value = unless_overflowed(value, np.where(own.is_hyperparameter, 0.0, u / own.widths))
        return value + log_scales.sum(), gradient

    def _changes(self, z: Array) -> list[Array]:
        ways = z[self._map.hyperparameters] - self._map.typical
        return list(ways * (1 + (ways / self._map.reach) ** 4) ** -0.25)

    def _entry(self, i: Array) -> tuple[Array, Array, Array]:
        return at(self._map.children, i), at(self._map.parents, i), at(self._map.weights, i)

    def _solved(self, u: Array, changes: list[Array]) -> Array:
        def subtract(i: Array, u: Array) -> Array:
            child, parent, weights = self._entry(i)
            return add_to(u, child, -_value(weights, changes) * at(u, parent))

        return repeat(self._map.used, subtract, u)


def _value(terms: Array, changes: list[Array]) -> Array:
    return sum((terms[k] * change for k, change in enumerate(changes, 1)), terms[0])
