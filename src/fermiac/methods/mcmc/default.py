"""The method that `sample` uses when the user names none."""

from fermiac.methods.mcmc.fitted.sampler import Fitted
from fermiac.methods.mcmc.gibbs.scouting import Scouted
from fermiac.methods.mcmc.method import Method
from fermiac.methods.mcmc.moves.nuts import NUTS
from fermiac.methods.mcmc.search.modes import are_countless
from fermiac.methods.mcmc.search.starts import Starts
from fermiac.methods.mcmc.tempering.sampler import Tempering
from fermiac.methods.target import Target


def default_method(target: Target, starts: Starts) -> Method:
    if target.space.discrete.any():
        return Scouted()
    if target.why_no_gradient and not are_countless(target, starts.modes):
        return Fitted()
    if len(starts.modes) > 1:
        return Tempering()
    return NUTS()
