"""Times what `store=` costs a run, and what can be done with draws beside ArviZ and pandas.

    python benchmarks/stored_runs.py

A stored run of a standard normal density is compared with the same run in memory, and its peak
memory is shown at two lengths. Then the summary, the exports, saving and loading are timed on
autocorrelated draws. ArviZ, pandas, xarray and zarr come from this environment.
"""

import argparse
import resource
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import harness
import numpy as np

import fermiac as fm

RUNS = ((4, 256), (4, 50_000), (200, 2000))  # parameters, and draws in each chain
SHAPES = ((16, 2000, 10), (16, 500, 500))  # chain, draw, component


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def run(dimension, draws, store=None):
    fm.sample(lambda x: -0.5 * x @ x, np.zeros(dimension), draws=draws, seed=1, store=store)


def stored(dimension, draws):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        return seconds(lambda: run(dimension, draws, folder))


def time_runs(repeats):
    for draws in (2000, 8000):  # first, since the peak never falls
        stored(200, draws)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{16 * 200 * 8 * draws / 2**20:4.0f} MB of draws: peak memory {peak:.0f} MB")
    for size in RUNS:
        pairs = [(stored(*size), seconds(lambda s=size: run(*s))) for _ in range(repeats)]
        kept, plain = map(statistics.median, zip(*pairs, strict=True))
        print(f"{size[0]:3} parameters, {size[1]:6} draws: {kept:.2f} s, {kept / plain:.2f}x")


def jobs(x, folder):
    """By name, ours and the peer's. Each starts from draws of which nothing is known yet."""
    import arviz as az
    import xarray as xr

    def draws():
        return fm.Draws({"x": x})

    data = draws().to_arviz()
    posterior = xr.Dataset({"x": data.posterior["x"]})
    ours, theirs = folder / "ours", folder / "theirs"
    return {
        "summary": (lambda: draws().summary(), lambda: az.summary(data)),
        "R-hat and ESS": (
            lambda: draws().rhat,
            lambda: (az.rhat(data), az.ess(data), az.ess(data, method="tail", prob=(0.05, 0.95))),
        ),
        "expect(x**2)": (
            lambda: draws().expect(lambda x: x**2),
            lambda: ((posterior**2).mean(["chain", "draw"]), az.mcse(posterior**2)),
        ),
        "to_pandas": (
            lambda: draws().to_pandas(),
            lambda: posterior["x"].stack(row=["chain", "draw"]).T.to_pandas().copy(),
        ),
        "save": (
            lambda: draws().save(ours, overwrite=True),
            lambda: posterior.to_zarr(theirs, mode="w"),
        ),
        "load": (lambda: fm.load(ours)["x"], lambda: xr.open_zarr(theirs, chunks=None).load()),
    }


def time_results(repeats):
    rows = {}
    for shape in SHAPES:
        x = np.random.default_rng(0).standard_normal(shape)
        x[:, 1:] += 0.3 * x[:, :-1]
        with tempfile.TemporaryDirectory(dir=".") as folder:
            for name, pair in jobs(x, Path(folder)).items():
                times = [statistics.median(seconds(f) for _ in range(repeats)) for f in pair]
                rows[f"{name}, {shape}"] = dict(zip(("fermiac", "peer"), times, strict=True))
    harness.print_ratios("Seconds", rows, higher_is_better=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=3, help="of each timing; the median counts")
    parser.add_argument("--only", choices=("runs", "results"), help="one of the two parts")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.only != "results":
        time_runs(options.repeats)
    if options.only != "runs":
        time_results(options.repeats)
