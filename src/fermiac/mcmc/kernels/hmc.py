"""Hamiltonian Monte Carlo (Neal 2011): a trajectory of leapfrog steps, and one test at its end."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.kernels.leapfrog import IntegratorState, at_rest, leapfrog
from fermiac.mcmc.kernels.metropolis import metropolis_test
from fermiac.mcmc.move import Chain, Density, Report
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.tracing.control import loop, select
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


class Settings(NamedTuple):
    time: Any
    """The usual length of a trajectory. Each is longer or shorter at random."""
    most_steps: Any
    steps: Any = None
    """A fixed number, in place of those."""


def step(rng: Generator, density: Density, chain: Chain, tuning: Any) -> tuple[Chain, Report]:
    """One trajectory. The chain's `own` is its step size."""
    size = chain.own * rng.uniform(1 - KERNELS.hmc_jitter, 1 + KERNELS.hmc_jitter)
    time, most, steps = tuning.settings
    if steps is None:
        steps = np.ceil(np.minimum(time / size, most) * rng.uniform(0.4, 1.4))
    start = at_rest(density, tuning.metric, chain.position)
    start = start._replace(momentum=rng.standard_normal(len(chain.position)))
    energy = start.energy()

    def advance(i: Array, state: tuple[IntegratorState, Array]) -> tuple[Array, Any]:
        end = leapfrog(density, tuning.metric, state[0], size)
        return (i + 1 < steps) & (end.energy() - energy < KERNELS.divergent), (end, i + 1)

    end, taken = loop(advance, (start, 0))
    error = end.energy() - energy
    accepted, probability = metropolis_test(rng, -error)
    here = select(accepted, end, start)

    at_wall = end.log_density == -np.inf
    report = {
        "acceptance_rate": probability,
        "diverging": ~(error < KERNELS.divergent) & ~at_wall,
        "energy": here.energy(),
        "n_steps": taken,
        "step_size": chain.own,
        # No step size keeps a trajectory from a wall, so meeting one late says nothing about it.
        "_uninformative": at_wall & (taken > 2),
    }
    return Chain(here.position, here.log_density, chain.own), report
