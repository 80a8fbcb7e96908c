"""Walker's alias table for one distribution.

There are K cells of equal probability, K a power of two. Cell i keeps a share for outcome i and
gives the rest to one other. One word holds both, so a draw takes one look-up.
"""

import numpy as np

from fermiac.model.pointwise import Floats, Integers, look_up, padded_length, random_bits
from fermiac.numerics.alias import pair_off
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_WHOLE = 2**62


def alias_table(probabilities: Floats) -> Integers:
    """Each probability is rounded down to a multiple of 2**-62."""
    cells = padded_length(len(probabilities))
    mass, full = np.zeros(cells, np.int64), _WHOLE // cells
    np.multiply(probabilities, _WHOLE, out=mass[: len(probabilities)], casting="unsafe")
    mass[mass.argmax()] += _WHOLE - mass.sum()
    alias = pair_off(mass, full)
    mass *= cells
    mass |= alias
    return mass


def draw_index(table: Array, rng: Generator) -> Array:
    bits, last = random_bits(rng), len(table) - 1
    cell = bits & last
    entry = look_up(table, cell)
    return np.where(bits < entry & ~last, cell, entry & last)
