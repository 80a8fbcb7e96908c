"""Seconds to reach the same error as vegas, SciPy's qmc_quad and vectorised NumPy.

Each peer does a job of a fixed size with a batch integrand, and fermiac is then asked for the error
that the peer reported. Compilation is counted, with the code cache off; imports are not,
except that of LLVM.
"""

import math
import os
import sys
import time

import harness
import numpy as np


# The coordinates are on the first axis, so each function takes one point or a batch.
def peak(x):
    return np.exp(-200 * np.sum((x - 0.5) ** 2, axis=0)) * (200 / np.pi) ** (len(x) / 2)


def two_peaks(x):
    return sum(np.exp(-100 * np.sum((x - centre) ** 2, axis=0)) for centre in (1 / 3, 2 / 3))


def oscillating(x):
    return 2 + np.cos(1.5 * np.sum(x, axis=0))


def ball(x):
    return 1.0 * (np.sum(x * x, axis=0) < 1)


def keister(x):
    radius = np.sqrt(np.sum(x * x, axis=0))
    return np.cos(radius) * np.exp(-radius)


def dart(rng, size=None):
    return 4.0 * (rng.random(size) ** 2 + rng.random(size) ** 2 < 1)


def asian_option(rng, size=None):
    steps = rng.normal(0.0005, 0.03, (50,) if size is None else (50, size))
    return np.maximum(np.mean(100 * np.exp(np.cumsum(steps, axis=0)), axis=0) - 100, 0)


# (peer, function, dimension, the peer's points)
CASES = {
    "vegas-peak": ("vegas", peak, 8, 2 * 10**7),
    "vegas-two-peaks": ("vegas", two_peaks, 4, 3 * 10**7),
    "vegas-oscillating": ("vegas", oscillating, 6, 2 * 10**7),
    "vegas-ball": ("vegas", ball, 5, 3 * 10**7),
    "sobol-oscillating": ("qmc_quad", oscillating, 6, 2**25),
    "sobol-ball": ("qmc_quad", ball, 5, 2**25),
    "sobol-keister": ("qmc_quad", keister, 20, 2**24),
    "numpy-darts": ("NumPy", dart, 0, 3 * 10**8),
    "numpy-option": ("NumPy", asian_option, 0, 4 * 10**6),
}


def by_vegas(f, dimension, n):
    import vegas

    start = time.perf_counter()
    integrator, batch = vegas.Integrator([(0, 1)] * dimension), vegas.rbatchintegrand(f)
    integrator(batch, nitn=5, neval=n // 50)
    result = integrator(batch, nitn=5, neval=9 * n // 50)
    return start, result.mean, result.sdev


def by_qmc_quad(f, dimension, n):
    from scipy.integrate import qmc_quad
    from scipy.stats.qmc import Sobol

    start, ends = time.perf_counter(), (np.zeros(dimension), np.ones(dimension))
    result = qmc_quad(f, *ends, n_estimates=32, n_points=n // 32, qrng=Sobol(dimension, seed=1))
    return start, result.integral, result.standard_error


def by_numpy(trial, _, n):
    """In batches that fit the cache, which is quicker than all at once."""
    rng, start = np.random.Generator(np.random.SFC64(1)), time.perf_counter()
    size = 20_000 if trial is dart else 1000
    means = [trial(rng, size).mean() for _ in range(n // size)]
    return start, np.mean(means), np.std(means) / math.sqrt(len(means))


def by_fermiac(f, dimension, n, error):
    import fermiac as fm

    integrate, simulate, start = fm.integrate, fm.simulate, time.perf_counter()
    if dimension:
        result = integrate(f, [(0, 1)] * dimension, rtol=0, atol=error, seed=1)
    else:
        result = simulate(f, n=n, seed=1)
    return start, result.value, result.error


def small_integral():
    import fermiac as fm

    integrate, start = fm.integrate, time.perf_counter()
    result = integrate(lambda x: 3 * x**2 + 4 * np.cos(x) - 4 * x * np.sin(x), (10, 15), seed=1)
    return start, result.value, result.error


def contest(case, error=None):
    if case == "small":
        start, value, error = small_integral()
    elif error is None:
        peers = {"vegas": by_vegas, "qmc_quad": by_qmc_quad, "NumPy": by_numpy}
        start, value, error = peers[CASES[case][0]](*CASES[case][1:])
    else:
        start, value, error = by_fermiac(*CASES[case][1:], float(error))
    harness.reply(seconds=time.perf_counter() - start, value=float(value), error=float(error))


def main():
    options = harness.options(__doc__, CASES).parse_args()
    peers, rows = harness.peer_python(options.peers), {}
    os.environ["FERMIAC_CACHE"] = ""
    for case in options.only:
        repeats = []
        for _ in range(options.repeats):
            theirs = harness.run(peers, __file__, "contest", case)
            ours = harness.run(sys.executable, __file__, "contest", case, theirs["error"])
            if abs(ours["value"] - theirs["value"]) > 6 * theirs["error"]:
                print(f"{case}: the answers differ: {ours} and {theirs}", file=sys.stderr)
            repeats.append({"fermiac": ours["seconds"], CASES[case][0]: theirs["seconds"]})
        rows[case] = harness.medians(repeats)
    harness.print_ratios("Seconds to the same error", rows, higher_is_better=False)
    small = harness.run(sys.executable, __file__, "contest", "small")
    print(f"A small integral, the first in its process: {small['seconds']:.3f} s")


if __name__ == "__main__":
    contest(*sys.argv[2:]) if sys.argv[1:2] == ["contest"] else main()
