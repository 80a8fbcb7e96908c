"""Walker's alias tables, for many distributions at once.

Each of a row's slots is equally likely. It gives its own outcome with some probability, and
otherwise its alias.
"""

from itertools import pairwise

import numpy as np

from fermiac.markov.common import Floats, Indices
from fermiac.markov.settings import SETTINGS
from fermiac.numerics.alias import pair_off

OUTCOME_BITS = 26
SHARE_BITS = 63 - OUTCOME_BITS


def alias_table(chances: Floats, outcomes: Indices, starts: Indices) -> Indices:
    """For each slot, its own share above the bits of its alias. Rows begin at ``starts``."""
    table = np.empty(len(chances), np.int64)
    batches = np.unique(
        np.append(
            np.searchsorted(starts, range(0, len(table), 4 * SETTINGS.cached)), len(starts) - 1
        )
    )
    for first, last in pairwise(batches):
        slots = slice(starts[first], starts[last])
        share = _whole_shares(chances[slots], starts[first : last + 1] - starts[first])
        alias = pair_off(share, 2**SHARE_BITS)
        table[slots] = np.minimum(share, 2**SHARE_BITS - 1) << OUTCOME_BITS | outcomes[slots][alias]
    return table


def _whole_shares(chances: Floats, starts: Indices) -> Indices:
    """In units of which a slot holds 2**SHARE_BITS. A row's largest takes up its rounding."""
    widths = np.diff(starts).astype(np.int64)
    rows = np.repeat(np.arange(len(widths)), widths)
    shares = np.rint(chances * (widths * 2.0**SHARE_BITS)[rows]).astype(np.int64)
    tops = np.flatnonzero(shares == np.maximum.reduceat(shares, starts[:-1])[rows])
    largest = np.empty_like(widths)
    largest[rows[tops]] = tops
    shares[largest] += (widths << SHARE_BITS) - np.add.reduceat(shares, starts[:-1])
    return shares
