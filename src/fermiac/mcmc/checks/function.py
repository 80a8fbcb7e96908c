"""Checks of the user's function at the draws: that it is what was sampled, and was all reached."""

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.run import RUN
from fermiac.model.calling import MismatchError
from fermiac.model.failures import check_nan, refuse_nan_gradient
from fermiac.model.parameters import LOG_RANGE, Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.vetting import measure_noise


def check_function(sampler: Sampler, draws: Chunk) -> None:
    """Compare with the user's own function at the most extreme draws and at some ordinary ones.

    Then look into any point at which the density or its gradient was NaN.
    """
    target, (chains, length) = sampler.target, draws.log_densities.shape
    some = draws.positions[..., :2].reshape(chains * length, -1)
    ordinary = np.linspace(0, len(some) - 1, RUN.end_checks // 2).astype(int)
    places = np.divmod([*ordinary, *some.argmin(axis=0), *some.argmax(axis=0)], length)
    positions, values = draws.positions[places], draws.log_densities[places]
    try:
        target.check(positions, values)
    except MismatchError:
        with target.probing():
            if not np.allclose(target.evaluate(positions), values, 1e-6, RUN.changed):
                raise InputError(
                    f"the log densities that {sampler.name} gives are not those of its positions; "
                    "a kernel must change the two together"
                ) from None
        raise
    if target.function.budget.calls_python and target.has_density:  # only Python can keep state
        target.change = measure_noise(target, positions, values)
    if sampler.nan_gradient_at is not None:
        refuse_nan_gradient(target, sampler.nan_gradient_at)
    if sampler.nan_at is not None and not target.budget.calls_python:
        check_nan(target, sampler.nan_at, draws.log_densities.min())


def beyond_floats(target: Target, positions: Floats) -> list[str]:
    """A pole can hold mass nearer to its bound than floats can tell, and the draws then miss it."""
    space, size = target.space, positions[..., 0].size
    chain, draw = np.divmod(np.arange(0, size, size // 20_000 + 1), positions.shape[1])
    watched = positions[chain[:, None], draw[:, None], np.flatnonzero(space.transformed)]
    if not (abs(watched) > RUN.rounding_edge).any():
        return []
    some = positions[chain, draw]
    outward = some + 4 * np.sign(some) * space.transformed  # e-folds
    lost = ~np.isfinite(target.evaluate(outward))
    for name, values in space.natural(outward)[0].items():
        at_edge = ~np.isfinite(space.unconstrain(name, values)).all(axis=1)
        at_edge |= (outward[:, space.slices[name]] < -LOG_RANGE).any(axis=1)
        if (lost & at_edge).sum() > RUN.lost_mass * len(some) + 2:
            return [
                f"Much of the mass of {name} lies closer to its bound than floating point can "
                "tell, so the draws miss it. Sample its logarithm or logit as a real parameter."
            ]
    return []
