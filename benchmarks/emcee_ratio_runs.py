"""The contestants of emcee_ratio.py. Arguments: SAMPLER NAME SEED FILE."""

import sys
import time
from pathlib import Path

import emcee_ratio_supernovae as supernovae
import harness
import numpy as np

# Cheap functions, since emcee needs some 100,000 calls of each.
CHEAP = ("line_fit", "line_with_outliers", "lorentzian_peaks", "poisson_regression")
NAMES = (*CHEAP, *supernovae.MODELS)
FERMIAC = ("compiled", "uncompiled")
EMCEE = ("emcee stretch", "emcee DE")
# A supernova fit takes milliseconds a call, so it has fewer walkers.
WALKERS = dict.fromkeys(CHEAP, 32) | dict.fromkeys(supernovae.MODELS, 16)
# The stretch move's autocorrelation time is about 12 steps per dimension, and emcee asks for a run
# of 50 such times. A tenth of it is burn-in. Differential evolution needs a third as long.
STEPS_PER_DIMENSION = {"emcee stretch": 600, "emcee DE": 200}


def load(name):
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    from densities import DENSITIES
    from densities.record import Density, points_near

    if name in DENSITIES:
        return DENSITIES[name]()
    if name in supernovae.MODELS:
        logp, truth, spread = supernovae.MODELS[name]
        return Density(logp, supernovae.simulated(), points_near(truth, spread))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10)) + rng.normal(size=(200, 1))
    truth = rng.normal(0, 0.2, 10)
    counts = rng.poisson(np.exp(X @ truth))
    return Density(poisson_regression, (X, counts), points_near(truth, 0.1))


def poisson_regression(beta, X, counts):
    log_rate = X @ beta
    return np.sum(counts * log_rate - np.exp(log_rate)) - 0.5 * np.sum(beta**2)


def run_fermiac(sampler, density, walkers, seed):
    import fermiac as fm

    compiled = sampler == "compiled"
    settings = {} if compiled else {"compile": False}
    draws = fm.sample(density.logp, walkers, args=density.args, seed=seed, **settings)
    if compiled and not draws.compiled:
        sys.exit(f"The function was not compiled: {draws.compile_note}")
    return draws["x"], draws.seconds["warmup"] + draws.seconds["sampling"]


def run_emcee(sampler, density, walkers, seed):
    import emcee

    move = emcee.moves.DEMove() if sampler == "emcee DE" else emcee.moves.StretchMove()
    ensemble = emcee.EnsembleSampler(*walkers.shape, density.logp, args=density.args, moves=move)
    start = emcee.State(walkers, random_state=np.random.RandomState(seed).get_state())
    steps = STEPS_PER_DIMENSION[sampler] * walkers.shape[1]
    started = time.perf_counter()
    ensemble.run_mcmc(start, steps)
    seconds = time.perf_counter() - started
    return ensemble.get_chain(discard=steps // 10).swapaxes(0, 1), seconds


def main(sampler, name, seed, file):
    density = load(name)
    inside = density.points[:6]
    ball = np.random.default_rng(int(seed)).normal(size=(WALKERS[name], inside.shape[1]))
    walkers = inside[0] + 0.3 * inside.std(axis=0) * ball
    run = run_fermiac if sampler in FERMIAC else run_emcee
    draws, seconds = run(sampler, density, walkers, int(seed))
    np.savez(file, x=draws)
    harness.reply(seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
