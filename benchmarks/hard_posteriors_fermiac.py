"""fermiac's side of hard_posteriors.py, with the arguments FOLDER NAME SEED FILE."""

import os
import sys
import time

import hard_posteriors_cases as cases
import numpy as np
from contestant import reply
from posteriors_fermiac import load

import fermiac as fm


def main(folder, name, seed, file):
    os.environ["FERMIAC_CACHE"] = ""  # so that the whole time includes compiling
    logp, params = load(folder, name, cases.GROUP)
    started = time.perf_counter()
    try:
        draws = fm.sample(logp, params, seed=int(seed))
    except (fm.ConvergenceError, fm.InputError) as error:
        return reply(outcome="refused", why=str(error), whole=time.perf_counter() - started)
    whole = time.perf_counter() - started
    np.savez(file, **cases.one_labelling(name, {key: draws[key] for key in params}))
    return reply(
        outcome="finished",
        whole=whole,
        seconds=draws.seconds["warmup"] + draws.seconds["sampling"],
        gradients=int(draws.evaluations),
        method=draws.method,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
