"""The command line of gpu.py's contestants."""

import sys

import harness
import numpy as np

DRAWS = 200  # in each chain
JUDGED = 512  # chains, since ArviZ would take minutes over all of them


def compete(sample, integrate):
    """Be a contestant: DEVICE SEED SIZE, and then FOLDER NAME FILE, or else POINTS.

    `sample(device, seed, chains, folder, name)` returns a dict of draws and the seconds;
    `integrate(device, seed, batch, points)` returns the value and the seconds.
    """
    device, seed, size, *rest = sys.argv[1:]
    if len(rest) == 1:
        value, seconds = integrate(device, int(seed), int(size), int(rest[0]))
        harness.reply(value=value, seconds=seconds)
        return
    draws, seconds = sample(device, int(seed), int(size), *rest[:2])
    stride = max(int(size) // JUDGED, 1)
    np.savez(rest[2], **{key: np.asarray(values[::stride]) for key, values in draws.items()})
    harness.reply(seconds=seconds, share=1 / stride)
