"""Scrambled Sobol points, made inside the compiled loop.

A net gets one random linear scramble (Matoušek 1998), and each replicate its own digital shift,
which alone makes it unbiased. A point is then the exclusive or of a lane's bits with a row of each
of two small tables, one for each loop counter.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.nodes import elementwise
from fermiac.integration.accumulator import MOST_NUMBERS, Accumulator, power_of_two
from fermiac.integration.rules import PASSES, Rule
from fermiac.integration.settings import SETTINGS
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.tracing.control import get_row
from fermiac.tracing.tracer import Array, Tracer, node_of

Bits = NDArray[np.uint64]
OnCube = Callable[[Array, Any], tuple[Array, Array]]

TABLE = Path(__file__).with_name("sobol_directions.txt")
DIGITS = 52
_BITS_OF_ONE = np.uint64(0x3FF << DIGITS)
_NEARLY_ONE = 1 - 2.0 ** -(DIGITS + 1)


def direction_numbers(polynomial: int, initial: list[int]) -> list[int]:
    """Sobol's recurrence, for a polynomial whose coefficients are the bits of an integer."""
    numbers, degree = list(initial), len(initial)
    for j in range(degree, DIGITS):
        numbers.append(numbers[j - degree])
        for k in range(1, degree + 1):
            numbers[j] ^= (polynomial >> (degree - k) & 1) * numbers[j - k] << k
    return numbers


@functools.cache
def _table() -> list[str]:
    return [line for line in TABLE.read_text("ascii").splitlines() if not line.startswith("#")]


@functools.cache
def _directions_of(axis: int) -> list[int]:
    numbers = [1] * DIGITS
    if axis:
        polynomial, *initial = map(int, _table()[axis - 1].split())
        numbers = direction_numbers(polynomial, initial)
    return [number << (DIGITS - 1 - j) for j, number in enumerate(numbers)]


def directions(dimension: int) -> Bits:
    """Row j holds the digits of point 2**j."""
    return np.array([_directions_of(axis) for axis in range(dimension)], np.uint64).T


def scrambled(rows: Bits, rng: np.random.Generator) -> Bits:
    places = np.arange(DIGITS, dtype=np.uint64)[:, None]
    digit = np.uint64(1) << places
    columns = digit | (rng.integers(2**DIGITS, size=rows.shape, dtype=np.uint64) % digit)
    return np.asarray(np.bitwise_xor.reduce((rows[:, None] >> places & 1) * columns, axis=1))


def span(rows: Bits, count: int) -> Bits:
    """The first `count` points, a power of two, of the sequence with these directions."""
    points = np.zeros((count, rows.shape[1]), np.uint64)
    for j in range(count.bit_length() - 1):
        points[2**j : 2 ** (j + 1)] = points[: 2**j] ^ rows[j]
    return points


class Design(NamedTuple):
    """How a run's lanes are used: see `Accumulator`. `cells` is passed to each lane."""

    replicates: int
    chunks: int
    strata: tuple[int, ...] = (0,)
    cells: Any = None


class Net(Rule):
    """The mean of `on_cube(u, tables)` over scrambled Sobol points u."""

    is_balanced = True

    def __init__(
        self,
        name: str,
        on_cube: OnCube,
        tables: Any,
        budget: Budget,
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        """`shape` is the number of coordinates and of values."""
        super().__init__(name, self._trial, tables, budget, shape[1])
        self.on_cube, self.dimension = on_cube, shape[0]
        self._directions = scrambled(directions(self.dimension), rng)

    def _trial(self, _: None, own: Any, tables: Any, counters: Any) -> tuple[Array, Array]:
        (shift, cell), (outer, inner, rest) = own, tables
        bits = shift ^ get_row(outer, counters[0]) ^ get_row(inner, counters[1])
        u = Tracer(elementwise("from_bits", node_of(bits))) - _NEARLY_ONE
        return self._in_cell(u, cell, rest)

    def _in_cell(self, u: Array, cell: Any, tables: Any) -> tuple[Array, Array]:
        return self.on_cube(u, tables)

    def _whole_cells(self, lanes: int) -> Any:
        return None

    def scattered(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Independent points, and the sum of the absolute values at each, or 0 if not finite."""
        shifts = rng.bit_generator.random_raw((count, self.dimension)) >> 12 | _BITS_OF_ONE
        origins = np.zeros((PASSES, self.dimension), np.uint64)
        shared, sizes = (1, 1, self.centre, (origins, origins, self.tables)), []
        for part in np.array_split(shifts, -(-count * len(self.centre) // MOST_NUMBERS)):
            sums = self._kernel(None, (part, self._whole_cells(len(part))), shared)
            sizes.append(sums.magnitude.sum(axis=1))
        return shifts.view(float) - _NEARLY_ONE, np.nan_to_num(np.concatenate(sizes), posinf=0)

    def _design(self, n: int) -> tuple[Design, int]:
        """And the points in each lane."""
        least = SETTINGS.replicates_on_a_line if self.dimension == 1 else SETTINGS.replicates
        each = power_of_two(n / least)
        chunks = min(each, self.lanes // least)
        return Design(n // each, chunks), each // chunks

    def run(self, n: int, seed: np.random.SeedSequence, stepwise: bool) -> Iterator[Accumulator]:
        (design, each), rng = self._design(n), np.random.default_rng(seed)
        shifts = rng.integers(2**DIGITS, size=(design.replicates, self.dimension), dtype=np.uint64)
        own = ((shifts | _BITS_OF_ONE)[:, None] ^ span(self._directions, design.chunks)).reshape(
            -1, self.dimension
        )
        rows = self._directions[design.chunks.bit_length() - 1 :]
        inner, outer = span(rows, PASSES), span(rows[PASSES.bit_length() - 1 :], PASSES)

        def launch(lanes: int, done: int, count: int) -> Any:
            base = np.bitwise_xor.reduce(rows[(done >> np.arange(len(rows))) % 2 == 1])
            cells = None if design.cells is None else design.cells[:lanes]
            return self._launch(
                None, (own[:lanes], cells), count, (outer ^ base, inner, self.tables)
            )

        accumulator = None
        for done, count in self._counts(each, stepwise):
            sums, counts = launch(len(own), done, count), np.full(len(own), count)
            accumulator = (
                accumulator.plus(sums, count)
                if accumulator
                else Accumulator(sums, counts, *design[1:3])
            )
            yield accumulator
        assert accumulator is not None
        if spare := n - accumulator.points:
            for done, count in self._counts(spare // len(own), False):
                launch(len(own), each + done, count)
            if spare % len(own):
                launch(spare % len(own), 2 * each, 1)
            yield replace(accumulator, spare=spare)
