"""What `store=` costs a fast run, as a ratio to the same run in memory, and its peak memory."""

import resource
import statistics
import tempfile
import time

import numpy as np

import fermiac as fm


def seconds(dimension, draws, store):
    start = time.perf_counter()
    fm.sample(lambda x: -0.5 * x @ x, np.zeros(dimension), draws=draws, seed=1, store=store)
    return time.perf_counter() - start


def stored(dimension, draws):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        return seconds(dimension, draws, folder)


if __name__ == "__main__":
    for draws in (2000, 8000):  # first, since the peak never falls
        stored(200, draws)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{16 * 200 * 8 * draws / 2**20:4.0f} MB of draws: peak memory {peak:.0f} MB")
    for size in ((4, 256), (4, 50_000), (200, 2000)):
        pairs = [(stored(*size), seconds(*size, None)) for _ in range(3)]
        kept, plain = map(statistics.median, zip(*pairs, strict=True))
        print(f"{size[0]:3} parameters, {size[1]:6} draws: {kept:.2f} s, {kept / plain:.2f}x")
