"""Paths of a chain, one in each lane, at one random number and one table entry a draw.

Each draw must wait for the one before, so a chain of few states draws several steps at once, as
the digits of one outcome.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.backends import memory
from fermiac.backends.kernel import Kernel, Streams
from fermiac.errors import InputError
from fermiac.graph.nodes import INT
from fermiac.markov.alias import OUTCOME_BITS, SHARE_BITS, alias_table
from fermiac.markov.common import Floats, Indices, Matrix, dense, is_dense, sparse
from fermiac.markov.labels import Labels
from fermiac.markov.settings import SETTINGS
from fermiac.tracing.control import empty, get_row, repeat, set_row
from fermiac.tracing.tracer import Array

_OUTCOME = 2**OUTCOME_BITS - 1
_DRAW_BITS = 10  # several steps share an outcome of up to this many bits
_CHUNK = 2**19  # steps of all paths together, where they must be copied into place
_FEW_PATHS = 3  # too few to be worth a vector
_WORTH_COMPILING = 2**21  # steps, for a kernel of exactly their length


class _Tables(NamedTuple):
    aliases: Array
    starts: Array = None  # of rows that have slots only for their nonzero entries
    columns: Array = None


class _Form(NamedTuple):
    """The numbers that are compiled in."""

    width: int  # slots in a row, if all rows have the same
    digits: int  # steps in an outcome
    bits: int  # of one step


@dataclass(frozen=True)
class Walker:
    """The tables from which a chain's moves are drawn."""

    form: _Form
    tables: _Tables

    @staticmethod
    def of(matrix: Matrix) -> "Walker":
        size = matrix.shape[0]
        if size > _OUTCOME:
            raise InputError(f"simulate takes {_OUTCOME:,} states at most, not {size:,}.")
        bits = max((size - 1).bit_length(), 1)
        count = np.count_nonzero(matrix) if is_dense(matrix) else matrix.nnz
        if size**2 > max(3 * count, 2 * SETTINGS.cached):
            stored = sparse(matrix)
            starts, columns = stored.indptr.astype(np.int64), stored.indices.astype(np.int64)
            tables = _Tables(alias_table(stored.data, columns, starts), starts, columns)
            return Walker(_Form(0, 1, bits), tables)
        digits = max(_DRAW_BITS // bits, 1)
        chances = dense(matrix) if digits == 1 else _runs(dense(matrix), digits, bits)
        width = chances.shape[1]
        outcomes, starts = np.tile(np.arange(width), size), np.arange(size + 1) * width
        return Walker(
            _Form(width, digits, bits), _Tables(alias_table(chances.ravel(), outcomes, starts))
        )

    def simulate(
        self, law: Floats, steps: int, paths: int, seed: np.random.SeedSequence, labels: Labels
    ) -> NDArray[Any]:
        names = labels.array
        is_numbered = names.dtype == np.int64 and np.array_equal(names, np.arange(len(names)))
        memory.require(
            paths * ((steps + 1) * (8 + (0 if is_numbered else names.itemsize)) + 100),
            f"Keeping {paths:,} x {steps + 1:,} states",
            "Simulate fewer steps or paths at a time.",
        )
        for_starts, for_moves = seed.spawn(2)
        possible = np.flatnonzero(law)
        starts = np.random.default_rng(for_starts).choice(possible, paths, p=law[possible])
        visited = self._walk(Streams.new(for_moves, paths), starts, steps + 1)
        return visited if is_numbered else names.take(visited)

    def _walk(self, streams: Streams, states: Indices, length: int) -> Indices:
        paths = len(states)
        alone = paths <= _FEW_PATHS
        visited = np.empty((paths, length), np.int64)
        if length <= SETTINGS.cached and visited.size >= _WORTH_COMPILING:
            chunk, room = length, visited
        else:
            # Few lengths, so that few kernels are compiled; and whole draws, so that runs join up.
            wanted = min(
                max(length, 8), _CHUNK if alone else SETTINGS.cached, max(_CHUNK // paths, 256)
            )
            draws = 1 << ((wanted - 1) // self.form.digits).bit_length()
            chunk = draws * self.form.digits
            room = np.empty((paths, chunk), np.int64)
        shapes = tuple(np.shape(table) for table in self.tables)
        kernel = _kernel(chunk, self.form, alone, shapes)
        for time in range(0, length, chunk):
            _, states = kernel(streams, states, self.tables, out=(room, None))
            if room is not visited:
                visited[:, time : time + chunk] = room[:, : length - time]
        return visited


def _runs(matrix: Floats, digits: int, bits: int) -> Floats:
    """From each state, the chance of each run of steps. The last step is the lowest digit."""
    step = np.pad(matrix, (0, 2**bits - len(matrix)))
    chances = step[: len(matrix)]
    for _ in range(digits - 1):
        chances = chances.reshape(len(matrix), -1, 2**bits, 1) * step
    return chances.reshape(len(matrix), -1)


def _draw(state: Array, uniform: Array, tables: _Tables, width: Array) -> Array:
    if tables.starts is None:
        first = state * width
    else:
        first = get_row(tables.starts, state)
        width = get_row(tables.starts, state + 1) - first
    spot = uniform * width
    slot = spot.astype(np.int64)
    within = (np.maximum(spot - slot, 0.0) * 2.0**SHARE_BITS).astype(np.int64)
    entry = get_row(tables.aliases, first + slot)
    own = slot if tables.columns is None else get_row(tables.columns, first + slot)
    # Chosen by a mask of bits, since a branch here would be a coin toss for the processor.
    keep = ((within << OUTCOME_BITS | _OUTCOME) - entry) >> 63
    return (own & keep) | (entry & _OUTCOME & ~keep)


@lru_cache(64)
def _kernel(length: int, form: _Form, alone: bool, _shapes: object) -> Kernel:
    """A kernel fits tables of one shape, so their shapes are part of the key."""
    draws = -(-length // form.digits)

    def walk(rng: Any, start: Array, tables: _Tables) -> tuple[Array, Array]:
        def advance(draw: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            path, state = now
            outcome = _draw(state, rng.random(), tables, form.width)
            for digit in range(form.digits):
                set_row(path, draw * form.digits + digit, state)
                state = outcome >> form.bits * (form.digits - 1 - digit) & 2**form.bits - 1
            return path, state

        path, state = repeat(draws, advance, (empty((draws * form.digits,), INT), start))
        return path[:length], state

    return Kernel(walk, alone=alone)
