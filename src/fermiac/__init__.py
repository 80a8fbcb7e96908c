"""Fast, checked Monte Carlo for functions written in ordinary NumPy and SciPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fermiac.collector import collector_paused
from fermiac.errors import ConvergenceError as ConvergenceError
from fermiac.errors import ConvergenceWarning as ConvergenceWarning
from fermiac.errors import InputError as InputError

if TYPE_CHECKING:
    from fermiac import extend as extend
    from fermiac.integration.expect import expect as expect
    from fermiac.integration.expect import simulate as simulate
    from fermiac.integration.importance import importance as importance
    from fermiac.integration.integrate import integrate as integrate
    from fermiac.markov import MarkovChain as MarkovChain
    from fermiac.mcmc.fitted.sampler import Fitted as Fitted
    from fermiac.mcmc.gibbs.methods import Gibbs as Gibbs
    from fermiac.mcmc.gibbs.methods import Griddy as Griddy
    from fermiac.mcmc.gibbs.methods import Slice as Slice
    from fermiac.mcmc.methods.ensemble import Ensemble as Ensemble
    from fermiac.mcmc.methods.hmc import HMC as HMC
    from fermiac.mcmc.methods.metropolis import Metropolis as Metropolis
    from fermiac.mcmc.methods.nuts import NUTS as NUTS
    from fermiac.mcmc.sample import sample as sample
    from fermiac.mcmc.tempering.sampler import Tempering as Tempering
    from fermiac.model.declarations import correlation as correlation
    from fermiac.model.declarations import covariance as covariance
    from fermiac.model.declarations import integer as integer
    from fermiac.model.declarations import interval as interval
    from fermiac.model.declarations import ordered as ordered
    from fermiac.model.declarations import periodic as periodic
    from fermiac.model.declarations import positive as positive
    from fermiac.model.declarations import positive_ordered as positive_ordered
    from fermiac.model.declarations import real as real
    from fermiac.model.declarations import simplex as simplex
    from fermiac.numerics.maximum import mode as mode
    from fermiac.results.draws import Draws as Draws
    from fermiac.results.estimate import Estimate as Estimate
    from fermiac.results.weighted import Weighted as Weighted
    from fermiac.storage.reading import load as load
    from fermiac.variates.adaptive import AdaptiveRejection as AdaptiveRejection
    from fermiac.variates.discrete import Discrete as Discrete
    from fermiac.variates.generators import LCG as LCG
    from fermiac.variates.generators import box_muller as box_muller
    from fermiac.variates.inversion import Inversion as Inversion
    from fermiac.variates.rejection import Rejection as Rejection

# A family is imported when first used, so that a program pays only for what it calls.
_FAMILIES: dict[str, tuple[str, ...]] = {
    "variates.inversion": ("Inversion",),
    "variates.discrete": ("Discrete",),
    "variates.rejection": ("Rejection",),
    "variates.adaptive": ("AdaptiveRejection",),
    "variates.generators": ("LCG", "box_muller"),
    "integration.integrate": ("integrate",),
    "integration.expect": ("expect", "simulate"),
    "integration.importance": ("importance",),
    "markov": ("MarkovChain",),
    "mcmc.sample": ("sample",),
    "mcmc.methods.ensemble": ("Ensemble",),
    "mcmc.methods.nuts": ("NUTS",),
    "numerics.maximum": ("mode",),
    "mcmc.methods.hmc": ("HMC",),
    "mcmc.gibbs.methods": ("Gibbs", "Griddy", "Slice"),
    "mcmc.methods.metropolis": ("Metropolis",),
    "mcmc.fitted.sampler": ("Fitted",),
    "mcmc.tempering.sampler": ("Tempering",),
    "model.declarations": (
        "real",
        "positive",
        "interval",
        "periodic",
        "simplex",
        "ordered",
        "positive_ordered",
        "correlation",
        "covariance",
        "integer",
    ),
    "results.draws": ("Draws",),
    "results.estimate": ("Estimate",),
    "storage.reading": ("load",),
    "results.weighted": ("Weighted",),
}
_HOMES = {name: module for module, names in _FAMILIES.items() for name in names}

__all__ = ["ConvergenceError", "ConvergenceWarning", "InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "extend":
        return import_module("fermiac.extend")
    if name not in _HOMES:
        raise AttributeError(f"module 'fermiac' has no attribute {name!r}")
    with collector_paused():
        return getattr(import_module(f"fermiac.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
