"""fermiac's side of gpu.py."""

import time

import gpu_cases
import numpy as np
from posteriors_fermiac import load

import fermiac as fm


def sample(device, seed, chains, folder, name):
    logp, params = load(folder, name)
    draws = fm.sample(logp, params, chains=chains, draws=gpu_cases.DRAWS, seed=seed, device=device)
    return {key: draws[key] for key in params}, draws.seconds["warmup"] + draws.seconds["sampling"]


def integrate(device, seed, _, points):
    def run(n):
        limits = [(0, 1)] * 8
        return fm.integrate(
            lambda x: np.exp(-x @ x), limits, method="mean", n=n, seed=seed, device=device
        )

    run(2**16)
    started = time.perf_counter()
    return run(points).value, time.perf_counter() - started


if __name__ == "__main__":
    gpu_cases.compete(sample, integrate)
