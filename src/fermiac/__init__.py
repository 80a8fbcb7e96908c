"""Fast, checked Monte Carlo for functions written in ordinary NumPy and SciPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fermiac.collector import collector_paused
from fermiac.errors import ConvergenceError as ConvergenceError
from fermiac.errors import ConvergenceWarning as ConvergenceWarning
from fermiac.errors import InputError as InputError

if TYPE_CHECKING:
    from fermiac.methods.independent.adaptive import AdaptiveRejection as AdaptiveRejection
    from fermiac.methods.independent.discrete import Discrete as Discrete
    from fermiac.methods.independent.generators import LCG as LCG
    from fermiac.methods.independent.generators import box_muller as box_muller
    from fermiac.methods.independent.inversion import Inversion as Inversion
    from fermiac.methods.independent.rejection import Rejection as Rejection
    from fermiac.methods.integration.expect import expect as expect
    from fermiac.methods.integration.expect import simulate as simulate
    from fermiac.methods.integration.importance import importance as importance
    from fermiac.methods.integration.integrate import integrate as integrate
    from fermiac.methods.markov import MarkovChain as MarkovChain
    from fermiac.methods.maximum import mode as mode
    from fermiac.methods.mcmc.gibbs.methods import Gibbs as Gibbs
    from fermiac.methods.mcmc.gibbs.methods import Griddy as Griddy
    from fermiac.methods.mcmc.gibbs.methods import Slice as Slice
    from fermiac.methods.mcmc.moves.ensemble import Ensemble as Ensemble
    from fermiac.methods.mcmc.moves.hmc import HMC as HMC
    from fermiac.methods.mcmc.moves.metropolis import Metropolis as Metropolis
    from fermiac.methods.mcmc.moves.nuts import NUTS as NUTS
    from fermiac.methods.mcmc.sample import sample as sample
    from fermiac.methods.mcmc.tempering.sampler import Tempering as Tempering
    from fermiac.methods.parameters import correlation as correlation
    from fermiac.methods.parameters import covariance as covariance
    from fermiac.methods.parameters import integer as integer
    from fermiac.methods.parameters import interval as interval
    from fermiac.methods.parameters import ordered as ordered
    from fermiac.methods.parameters import positive as positive
    from fermiac.methods.parameters import positive_ordered as positive_ordered
    from fermiac.methods.parameters import real as real
    from fermiac.methods.parameters import simplex as simplex
    from fermiac.results.draws import Draws as Draws
    from fermiac.results.estimate import Estimate as Estimate
    from fermiac.results.store.reading import load as load
    from fermiac.results.weighted import Weighted as Weighted

# A family is imported when first used, so that a program pays only for what it calls.
_FAMILIES: dict[str, tuple[str, ...]] = {
    "methods.independent.inversion": ("Inversion",),
    "methods.independent.discrete": ("Discrete",),
    "methods.independent.rejection": ("Rejection",),
    "methods.independent.adaptive": ("AdaptiveRejection",),
    "methods.independent.generators": ("LCG", "box_muller"),
    "methods.integration.integrate": ("integrate",),
    "methods.integration.expect": ("expect", "simulate"),
    "methods.integration.importance": ("importance",),
    "methods.markov": ("MarkovChain",),
    "methods.mcmc.sample": ("sample",),
    "methods.mcmc.moves.ensemble": ("Ensemble",),
    "methods.mcmc.moves.nuts": ("NUTS",),
    "methods.maximum": ("mode",),
    "methods.mcmc.moves.hmc": ("HMC",),
    "methods.mcmc.gibbs.methods": ("Gibbs", "Griddy", "Slice"),
    "methods.mcmc.moves.metropolis": ("Metropolis",),
    "methods.mcmc.tempering.sampler": ("Tempering",),
    "methods.parameters": (
        "real",
        "positive",
        "interval",
        "simplex",
        "ordered",
        "positive_ordered",
        "correlation",
        "covariance",
        "integer",
    ),
    "results.draws": ("Draws",),
    "results.estimate": ("Estimate",),
    "results.store.reading": ("load",),
    "results.weighted": ("Weighted",),
}
_HOMES = {name: module for module, names in _FAMILIES.items() for name in names}

__all__ = ["ConvergenceError", "ConvergenceWarning", "InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fermiac' has no attribute {name!r}")
    with collector_paused():
        return getattr(import_module(f"fermiac.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
