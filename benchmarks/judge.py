"""Judges every sampler's draws alike: effective size by ArviZ, and means against a reference.

Draws travel as .npz files of arrays shaped (chain, draw, ...). ArviZ lives with the peers, so
`verdicts` runs this file as a script in their environment.
"""

import sys

import harness
import numpy as np

# In posterior standard deviations: five Monte Carlo errors when two runs have an ESS of 1,000.
LARGEST_GAP = 0.25


def verdicts(peers, paths):
    """For each file, the least bulk "ess", the greatest "rhat", and "moments": means and sds."""
    return harness.run(peers, __file__, *paths)["verdicts"]


def check_means(who, moments, reference):
    """Stop the benchmark if a sampler's answer is wrong, since its speed then means nothing."""
    for name, expected in reference.items():
        gap = np.max(np.abs(np.subtract(moments[name]["mean"], expected["mean"])) / expected["sd"])
        if not gap < LARGEST_GAP:
            sys.exit(f"{who}: the mean of {name} is {gap:.2f} sd from the reference")


def _verdict(path):
    import arviz

    with np.load(path) as file:
        draws = dict(file)
    components = [
        component
        for values in draws.values()
        for component in np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)
    ]
    moments = {
        name: {"mean": values.mean(axis=(0, 1)).tolist(), "sd": values.std(axis=(0, 1)).tolist()}
        for name, values in draws.items()
    }
    sizes = [arviz.ess(component, method="bulk") for component in components]
    rhats = [arviz.rhat(component) for component in components]
    return {"ess": float(np.min(sizes)), "rhat": float(np.max(rhats)), "moments": moments}


if __name__ == "__main__":
    harness.reply(verdicts=[_verdict(path) for path in sys.argv[1:]])
