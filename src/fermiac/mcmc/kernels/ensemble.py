"""The moves of an affine-invariant ensemble: one walker's step, given the walkers that rest.

Those are the complementary ensemble of Goodman and Weare (2010). While it stands still, each moving
walker is an ordinary Metropolis-Hastings chain.
"""

from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.kernels import metropolis
from fermiac.mcmc.move import Chain, Density, Report
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.tracing.control import get_row
from fermiac.tracing.random import Generator


class Complement(NamedTuple):
    positions: Any
    stretch: Any
    """The share of the moves that are stretch moves."""
    jitter: Any
    """For each coordinate. It lets walkers that begin at one point, or in one plane, leave it."""


def step(
    rng: Generator, density: Density, chain: Chain, others: Complement
) -> tuple[Chain, Report]:
    """A stretch move (Goodman and Weare 2010), or else differential evolution (ter Braak 2006)."""
    (count, size), x = others.positions.shape, chain.position
    u = rng.random(5)
    first = (count * u[0]).astype(int)
    second = first + 1 + ((count - 1) * u[1]).astype(int)
    a = get_row(others.positions, first)
    b = get_row(others.positions, np.where(second < count, second, second - count))

    z = ((SAMPLERS.stretch_scale - 1) * u[2] + 1) ** 2 / SAMPLERS.stretch_scale
    stretched = a + z * (x - a)

    # Steps of many lengths, mostly near the best for a normal target.
    gamma = np.where(
        u[3] < SAMPLERS.mode_jumps, 1.0, 2.38 / (2 * size) ** 0.5 * 1.3 * np.sqrt(u[2])
    )
    evolved = x + gamma * (a - b) + others.jitter * (rng.random(size) - 0.5)

    is_stretch = u[4] < others.stretch
    proposed = np.where(is_stretch, stretched, evolved)
    log_ratio = np.where(is_stretch, (size - 1) * np.log(z), 0.0)
    chain, probability = metropolis.accept_or_stay(rng, density, chain, proposed, log_ratio)
    return chain, {"acceptance_rate": probability}
