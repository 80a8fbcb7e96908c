"""The problems of odes.py, and what its contestants share."""

import sys
from typing import NamedTuple

import numpy as np
import posteriors_cases
from contestant import reply
from scipy.integrate import odeint

CHAINS = 4
ROBERTSON_RATES = np.log([0.04, 3e7, 1e4])
ROBERTSON_UNITS = np.array([1.0, 1e4, 1.0])  # the second species is scarce


class Case(NamedTuple):
    rtol: float
    atol: float
    warmup: int
    draws: int
    """For each of a peer's chains."""
    start: dict
    """Where the peers begin, in the bulk of the posterior. fermiac has to find that."""


CASES = {
    "lotka_volterra": Case(
        1e-7,
        1e-7,
        500,
        5000,
        {"theta": [0.55, 0.028, 0.8, 0.024], "z_init": [34.0, 5.9], "sigma": [0.25, 0.25]},
    ),
    "robertson": Case(1e-6, 1e-10, 200, 1000, {"rates": np.exp(ROBERTSON_RATES), "sigma": 0.02}),
}


def kinetics(y, t, rates):
    slow, fast, back = rates[0] * y[0], rates[1] * y[1] ** 2, rates[2] * y[1] * y[2]
    return [back - slow, slow - back - fast, fast]


def concentrations(rates, times):
    case = CASES["robertson"]
    y = odeint(kinetics, [1, 0, 0], np.append(0, times), (rates,), rtol=case.rtol, atol=case.atol)
    return y[1:] * ROBERTSON_UNITS


def robertson(data):
    """Three rates that differ by nine orders of magnitude, each with a lognormal prior."""

    def logp(rates, sigma):
        logs = np.log(np.append(rates, sigma))
        prior = -0.5 * np.sum((logs - data["prior"]) ** 2) - logs.sum()
        misfit = (data["y"] - concentrations(rates, data["ts"])) / sigma
        return prior - 0.5 * np.sum(misfit**2) - misfit.size * np.log(sigma)

    return logp, {"rates": ("positive", (3,)), "sigma": ("positive", ())}


def load_data(folder, name):
    if name != "robertson":
        return posteriors_cases.load_data(folder, name)
    times = np.logspace(-2, 5, 22)
    noise = 0.02 * np.random.default_rng(0).standard_normal((len(times), 3))
    y = concentrations(np.exp(ROBERTSON_RATES), times) + noise
    return {"ts": times, "y": y, "prior": np.append(ROBERTSON_RATES + 0.5, np.log(0.03))}


def load_model(folder, name):
    return robertson if name == "robertson" else posteriors_cases.load_model(folder, name)


def compete(sample):
    """Be a contestant, with the arguments FOLDER NAME SEED FILE.

    `sample(folder, name, seed)` returns a dict of draws, the seconds spent on warm-up and sampling,
    and those spent on compiling.
    """
    folder, name, seed, file = sys.argv[1:]
    draws, seconds, compiling = sample(folder, name, int(seed))
    np.savez(file, **draws)
    reply(seconds=seconds, compiling=compiling)
