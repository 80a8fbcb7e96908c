"""The posteriors that posteriors.py times, and the command line of its contestants."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
from contestant import reply
from posteriors_simulated import SIMULATED

NAMES = (
    "eight_schools_noncentered",
    "kidiq_momiq",
    "sblrc_blr",
    "diamonds",
    "arK",
    "low_dim_gauss_mix",
    "logistic",
)
WIDE = ("hierarchy", "many_schools")
LARGE = ("large_logistic", *WIDE, "gaussian_process")
PEER_CHAINS = 4


def load_data(folder, name, group="models"):
    if name in SIMULATED:
        return SIMULATED[name][0]()
    path = Path(folder, "data", description(folder, name, group)["data"] + ".json")
    data = json.loads(path.read_bytes())
    return {key: np.array(item) if isinstance(item, list) else item for key, item in data.items()}


def load_model(folder, name, group="models"):
    """The function `model(data)` that gives the NumPy log density and its parameters."""
    if name in SIMULATED:
        return SIMULATED[name][1]
    return runpy.run_path(str(Path(folder, group, f"{name}.py")))["model"]


def load_reference(folder, name):
    """Each parameter's mean and sd, or None where the data are simulated."""
    return None if name in SIMULATED else description(folder, name)["reference"]


def compete(sample):
    """Be a contestant, with the arguments FOLDER NAME SEED [FILE].

    `sample(folder, name, seed, long)` returns a dict of draws and the seconds spent on warm-up and
    sampling. The run is long if there is a FILE to save the draws in.
    """
    folder, name, seed, *file = sys.argv[1:]
    draws, seconds = sample(folder, name, int(seed), long=bool(file))
    if file:
        np.savez(*file, **draws)
    reply(seconds=seconds)


def peer_draws(name, long):
    return 5000 if long and name not in LARGE else 1000


def goal(name, long):
    """fermiac's ESS: as many effective draws as the peers take draws."""
    return PEER_CHAINS * peer_draws(name, long) if long else 1000


def lagged(y, order):
    """The design matrix of an autoregression, newest lag first, and the values it predicts."""
    return np.column_stack([y[order - lag : -lag] for lag in range(1, order + 1)]), y[order:]


def description(folder, name, group="models"):
    return json.loads(Path(folder, group, f"{name}.json").read_bytes())


if __name__ == "__main__":  # with FOLDER NAME: only what precedes any sampler
    load_model(*sys.argv[1:])(load_data(*sys.argv[1:]))
    reply()
