"""Times the same runs on local Dask clusters of one worker and of two, each with one thread.

    python benchmarks/cluster.py

The likelihood can't be compiled and keeps a core busy for 10 ms a call. With `--sleep` it sleeps
instead, which shows the library's own overhead where no core is spare for the scheduler. The goal
is 1.8x on two workers. The results of the two clusters must be identical.
"""

import argparse
import sys
import time
import warnings

import numpy as np
from distributed import Client, LocalCluster

import fermiac as fm

CALL = 0.010  # seconds


def busy(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def likelihood(x, wait):
    wait(CALL)
    return -0.5 * (x @ x + x[0] * x[1])


def trial(rng, wait):
    return np.exp(likelihood(rng.normal(size=2), wait))


def compiled_trial(rng):
    return np.sin(rng.random(2000)).sum()


def cases(wait):
    calls = {"args": (wait,), "compile": False, "seed": 1}
    return {
        "sample, 10 ms a call": lambda executor: fm.sample(
            likelihood, np.zeros(2), draws=40, warmup=20, executor=executor, **calls
        )["x"],
        "simulate, 10 ms a call": lambda executor: (
            fm.simulate(trial, n=512, executor=executor, **calls).value
        ),
        "simulate, compiled": lambda executor: (
            fm.simulate(compiled_trial, n=2**20, seed=1, executor=executor).value
        ),
    }


def measure(workers, jobs):
    """Each job's seconds and result."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        executor, found = client.get_executor(), {}
        fm.simulate(compiled_trial, n=2**17, executor=executor)  # the workers' imports
        for name, job in jobs.items():
            start = time.perf_counter()
            result = job(executor)
            found[name] = time.perf_counter() - start, result
        return found


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sleep", action="store_true", help="sleep in each call")
    jobs = cases(time.sleep if parser.parse_args().sleep else busy)
    warnings.simplefilter("ignore", fm.ConvergenceWarning)  # the runs are short on purpose
    one, two = measure(1, jobs), measure(2, jobs)
    print("| Case | One worker, s | Two workers, s | Speed-up |\n| --- | ---: | ---: | ---: |")
    for name in jobs:
        (slow, first), (fast, second) = one[name], two[name]
        if not np.array_equal(first, second):
            sys.exit(f"{name}: the results differ")
        print(f"| {name} | {slow:.2f} | {fast:.2f} | {slow / fast:.2f}x |")


if __name__ == "__main__":
    main()
