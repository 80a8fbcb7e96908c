"""Compiled code in the coordinates of a `Bijection`, as plain NumPy sees it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.mcmc.move import Chain, Move, Plan
from fermiac.mcmc.reparameterisation.cholesky import Indices
from fermiac.mcmc.reparameterisation.laplace import Laplace
from fermiac.mcmc.reparameterisation.linearised import Linearised
from fermiac.mcmc.reparameterisation.rescaling import Rescaling
from fermiac.mcmc.reparameterisation.transport import Transport, Transported
from fermiac.mcmc.sampler import Log, Logged
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.tracing.control import ambient, get_row, repeat, set_row
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array
from fermiac.tracing.trees import leaves

Bijection = Transport | Linearised | Rescaling


def blank_like(saved: dict[str, Any]) -> Bijection:
    """Of the kind that has these fields."""
    kinds = Transport, Linearised, Rescaling
    return next(x for x in kinds if saved.keys() >= {*x._fields}).blank()


class Standardised(NamedTuple):
    z: Any
    log_density: Any
    gradient: Any
    log_scales: Any
    is_bent: Any
    """Whether it is beside a bound, where a straightened map makes no claim to fit."""


class Coordinates:
    """It keeps its kernels, so that a new fit of the same form needs no tracing."""

    def __init__(self, target: Target, move: Move, capacity: int, origins: dict[str, Any]) -> None:
        self.target, self._move, self._capacity = target, move, capacity
        self.density = Density.of(target)
        self._kernels: dict[Any, Kernel] = {}
        self._approximations: dict[str, Laplace] = {}
        self._origins = origins

    def laplace(self, hyperparameters: Indices) -> Laplace:
        if (key := str(hyperparameters.tolist())) not in self._approximations:
            origin = self._origins.setdefault(key, [])
            self._approximations[key] = Laplace(self.target, self.density, hyperparameters, origin)
        return self._approximations[key]

    def standardised(
        self, positions: Floats, bijection: Bijection, are_z: bool = False
    ) -> Standardised:
        """For the user's positions with any leading axes, or for points that `are_z` already."""
        rows = positions.reshape(-1, positions.shape[-1])
        self.target.evaluations += len(rows) * (1 + bijection.gradients)
        found = self._kernel(self._standardise, bijection)(None, rows, (bijection, are_z))
        return Standardised(*(x.reshape(positions.shape[:-1] + x.shape[1:]) for x in found))

    def run(
        self, streams: Any, own: Any, shared: tuple[Any, int, int], bijection: Bijection
    ) -> Any:
        """As the kernel of `Chains`. The state is in z, and the draws are the user's positions."""
        chain, log, stacks = self._kernel(self._run, bijection)(streams, own, (*shared, bijection))
        converting = shared[1] * (bijection.gradients > 1)
        log = log._replace(evaluations=bijection.gradients * log.evaluations + converting)
        return chain, log, stacks

    def _kernel(self, function: Callable[..., Any], bijection: Bijection) -> Kernel:
        bijection.prepare()
        key = function, *map(np.shape, leaves(bijection))
        return self._kernels.setdefault(key, Kernel(function))

    def _standardise(self, _: None, position: Array, shared: Any) -> Standardised:
        bijection, is_z = shared
        density = bijection.density(self.target, self.target)
        z, log_scales = density.standardised(position)
        z = np.where(is_z, position, z)
        value, gradient = density.with_gradient(z)
        is_bent = isinstance(density, Transported) and density.is_bent(z)
        return Standardised(z, value, gradient, log_scales, is_bent)

    def _run(self, rng: Generator, own: tuple[Chain, Log], shared: Any) -> Any:
        (chain, log), (tuning, count, thin, bijection) = own, shared
        logged, plan = Logged(self.target, log), Plan(count, thin, self._capacity)
        density = bijection.density(logged, self.target)
        with ambient(logged):
            chain, stacks = self._move.run(rng, density, chain, tuning, plan)

        def convert(i: Array, draws: Any) -> Any:
            z, value = get_row(draws, i)
            position, log_jacobian = density.position(z)
            set_row(draws, i, (position, value - log_jacobian))
            return draws

        return chain, logged.value, (*repeat(count, convert, stacks[:2]), stacks[2])
