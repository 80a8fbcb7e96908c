"""Walker's alias table, built in whole numbers so that no rounding accumulates.

There are K cells of equal probability, K a power of two. Cell i keeps a share for outcome i and
gives the rest to one other. One word holds both, so a draw takes one look-up.
"""

import numpy as np

from fermiac.methods.independent.lanes import Floats, Integers, look_up, padded_length, random_bits
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_WHOLE = 2**62


def alias_table(probabilities: Floats) -> Integers:
    """Each probability is rounded down to a multiple of 2**-62."""
    cells = padded_length(len(probabilities))
    mass, full = np.zeros(cells, np.int64), _WHOLE // cells
    np.multiply(probabilities, _WHOLE, out=mass[: len(probabilities)], casting="unsafe")
    mass[mass.argmax()] += _WHOLE - mass.sum()
    light = mass < full
    heavy = np.flatnonzero(~light)
    # Heavy outcomes fill the light cells in order. One that gives too much is filled by the next.
    lacking, spare = np.append(full, mass[light]), mass[heavy]
    np.cumsum(np.subtract(full, lacking, out=lacking), out=lacking)
    np.cumsum(np.subtract(spare, full, out=spare), out=spare)
    served = np.searchsorted(lacking, spare)
    spare -= lacking[served]
    mass[heavy] = np.add(spare, full, out=spare)
    del lacking, spare
    mass *= cells
    mass[light] |= heavy.repeat(np.diff(served, prepend=0))
    mass[heavy[:-1]] |= heavy[1:]
    return mass


def draw_index(table: Array, rng: Generator) -> Array:
    bits, last = random_bits(rng), len(table) - 1
    cell = bits & last
    entry = look_up(table, cell)
    return np.where(bits < entry & ~last, cell, entry & last)
