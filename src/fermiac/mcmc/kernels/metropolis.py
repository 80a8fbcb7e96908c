"""The Metropolis-Hastings test (Hastings 1970), and random walks with normal steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chain, Density, Report
from fermiac.tracing.control import select
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


def acceptance_probability(log_ratio: Array) -> Array:
    """min(1, exp(log_ratio)), and 0 for NaN."""
    return np.where(log_ratio > -np.inf, np.exp(np.where(log_ratio < 0, log_ratio, 0.0)), 0.0)


def metropolis_test(rng: Generator | np.random.Generator, log_ratio: Array) -> tuple[Array, Array]:
    """Accept a proposal with the probability min(1, exp(log_ratio)), in traced code or in NumPy.

    Parameters
    ----------
    rng : Generator
        A kernel's, or NumPy's.
    log_ratio : float or array
        log p(y) q(x | y) - log p(x) q(y | x), for a move from x to y. NaN is rejected.

    Returns
    -------
    accepted : bool or array
    probability : float or array
        Of acceptance. It is a less noisy guide to tuning than `accepted`.

    Examples
    --------
    >>> import numpy as np
    >>> from fermiac.extend import metropolis_test
    >>> metropolis_test(np.random.default_rng(1), np.array([2.0, -np.inf]))
    (array([ True, False]), array([1., 0.]))
    """
    # Testing on the log scale spares the next step from waiting for an exponential.
    accepted = log_ratio > -rng.standard_exponential(np.shape(log_ratio))
    return accepted, acceptance_probability(log_ratio)


def accept_or_stay(
    rng: Generator, density: Density, chain: Chain, proposed: Array, log_proposal_ratio: Array = 0
) -> tuple[Chain, Array]:
    """Within a kernel: evaluate a proposed position, and move there if the Metropolis test passes.

    Parameters
    ----------
    rng, density, chain
        As the kernel was given them.
    proposed : array
        A position.
    log_proposal_ratio : float
        log q(here | proposed) - log q(proposed | here), which is 0 for a symmetric proposal.

    Returns
    -------
    chain : Chain
    probability : float
        That it had of moving.

    Examples
    --------
    >>> from fermiac.extend import accept_or_stay
    >>> def reflect(rng, density, chain, tuning):
    ...     chain, probability = accept_or_stay(rng, density, chain, -chain.position)
    ...     return chain, {"acceptance_rate": probability}
    """
    log_density = density.log_density(proposed)
    log_ratio = log_density - chain.log_density + log_proposal_ratio
    accepted, probability = metropolis_test(rng, log_ratio)
    return Chain(*select(accepted, (proposed, log_density), chain[:2]), chain.own), probability


def step(rng: Generator, density: Density, chain: Chain, tuning: Any) -> tuple[Chain, Report]:
    """A random walk that is shaped by a metric. The chain's `own` is its step size."""
    jump = chain.own * tuning.metric.times(rng.standard_normal(len(chain.position)))
    chain, probability = accept_or_stay(rng, density, chain, chain.position + jump)
    return chain, {"acceptance_rate": probability, "step_size": chain.own}


def scaled_step(
    discrete: NDArray[np.bool_], rng: Generator, density: Density, chain: Chain, scale: Any
) -> tuple[Chain, Report]:
    """A random walk with a scale for each coordinate. An integer's step is rounded."""
    jump = scale * rng.standard_normal(len(chain.position))
    jump = np.where(discrete, np.rint(jump), jump)
    chain, probability = accept_or_stay(rng, density, chain, chain.position + jump)
    return chain, {"acceptance_rate": probability}
