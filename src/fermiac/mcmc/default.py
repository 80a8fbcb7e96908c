"""The method that `sample` uses when the user names none."""

from fermiac.mcmc.method import Method
from fermiac.mcmc.methods.nuts import NUTS
from fermiac.model.target import Target
from fermiac.numerics.modes.exploration import are_too_many
from fermiac.numerics.modes.starts import Starts


def default_method(target: Target, starts: Starts) -> Method:
    """Each is imported only if chosen, since a short fit spends most of its time starting up."""
    if starts.is_folded:
        from fermiac.mcmc.folding.method import Folded

        return Folded()
    if target.space.discrete.any():
        from fermiac.mcmc.gibbs.jumps import GibbsWithJumps

        return GibbsWithJumps()
    if target.why_no_gradient and not are_too_many(target, starts.modes):
        from fermiac.mcmc.fitted.sampler import Fitted

        return Fitted()
    if len(starts.modes) > 1:
        from fermiac.mcmc.tempering.sampler import Tempering

        return Tempering()
    return NUTS()
