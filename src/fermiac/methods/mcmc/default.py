"""The method that `sample` uses when the user names none."""

from fermiac.methods.mcmc.method import Method
from fermiac.methods.mcmc.moves.nuts import NUTS
from fermiac.methods.mcmc.search.atlas import are_countless
from fermiac.methods.mcmc.search.starts import Starts
from fermiac.methods.target import Target


def default_method(target: Target, starts: Starts) -> Method:
    """Each is imported only if chosen, since a short fit spends most of its time starting up."""
    if target.space.discrete.any():
        from fermiac.methods.mcmc.gibbs.scouting import Scouted

        return Scouted()
    if target.why_no_gradient and not are_countless(target, starts.modes):
        from fermiac.methods.mcmc.fitted.sampler import Fitted

        return Fitted()
    if len(starts.modes) > 1:
        from fermiac.methods.mcmc.tempering.sampler import Tempering

        return Tempering()
    return NUTS()
