"""Walker's alias table, built in whole numbers so that no rounding accumulates.

There are K cells of equal probability, K a power of two. Cell i keeps a share for outcome i and
gives the rest to one other. One word holds both, so a draw takes one look-up.
"""

import numpy as np

from fermiac.methods.independent.lanes import Floats, Integers, look_up, padded, random_bits
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_WHOLE = 2**62


def alias_table(probabilities: Floats) -> Integers:
    """Each probability is rounded to a multiple of 2**-62."""
    mass = padded(np.rint(probabilities * _WHOLE).astype(np.int64), 0)
    mass[mass.argmax()] += _WHOLE - mass.sum()
    cells = len(mass)
    full = _WHOLE // cells
    light, heavy = np.flatnonzero(mass < full), np.flatnonzero(mass >= full)
    # Heavy outcomes fill the light cells in order. One that gives too much is filled by the next.
    lacking = np.append(0, np.cumsum(full - mass[light]))
    spare = np.cumsum(mass[heavy] - full)
    served = np.searchsorted(lacking, spare)
    mass[heavy] = full - (lacking[served] - spare)
    mass *= cells
    mass[light] |= heavy.repeat(np.diff(served, prepend=0))
    mass[heavy[:-1]] |= heavy[1:]
    return mass


def draw_index(table: Array, rng: Generator) -> Array:
    bits, last = random_bits(rng), len(table) - 1
    cell = bits & last
    entry = look_up(table, cell)
    return np.where(bits < entry & ~last, cell, entry & last)
