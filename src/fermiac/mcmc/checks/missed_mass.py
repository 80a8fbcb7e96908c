"""Looks for mass that chains which agree with one another may all have missed."""

from fermiac.mcmc.move import Chunk
from fermiac.mcmc.sampler import Sampler
from fermiac.numerics.modes.mode import Mode


def missed_mass(sampler: Sampler, draws: Chunk, modes: list[Mode], ess: float) -> list[str]:
    """In another of the modes, or down a funnel. `ess` is the draws' least effective sample size.

    Each check is imported only if it applies, since imports are much of a short fit's time.
    """
    if len(modes) < 2 and sampler.may_miss_a_neck():
        from fermiac.mcmc.checks.funnel import missed_neck

        return missed_neck(sampler.target, draws, max(ess, 1))
    if len(modes) > 1 and not sampler.weighs_modes:
        from fermiac.mcmc.checks.mode_weights import unweighed_modes

        return unweighed_modes(sampler.target.space, modes, draws.positions)
    return []
