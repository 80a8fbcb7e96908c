"""The loops of accept-reject sampling, for one lane."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Kernel, Streams
from fermiac.graph import arrays
from fermiac.graph.nodes import c_strides, dtype_for
from fermiac.model.pointwise import ROW, Floats, Rows
from fermiac.tracing.control import ambient, empty, get_row, loop, repeat, select, set_row
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array, Tracer, node_of
from fermiac.variates.ratio import Ratio

_SUM_LANES = 1024
_STAGED = 128  # numbers that a lane proposes before it weighs any


class Proposer:
    def __init__(self, ratio: Ratio) -> None:
        self._ratio = ratio
        self._blank = np.zeros_like(ratio.pilot[0])
        self._staged = max(_STAGED // self._blank.size, 1)
        self._rows: dict[int, Rows] = {}
        self._accumulate = Kernel(self._sums)

    def sample(
        self, n: int, seed: np.random.SeedSequence, log_bound: float, rate: float
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The draws, which mean nothing if there are any breaches of the bound; and those."""
        # Short rows keep every lane busy when the draws are few and costly.
        longest = max(ROW // self._blank.size, 1)
        length = longest if n >= 64 * longest else min(16, longest) if n >= 1024 else 1
        held = min(length, 2 if self._blank.size > 1 else 8)
        rows = self._rows.setdefault(length, Rows(functools.partial(self._fill, length, held)))
        burst = int(np.clip(0.085 * held**2 / rate, held, 2**16))
        groups = -(-burst // self._staged)
        draws, notes = rows(n, seed, (log_bound, groups, burst // groups))
        breaches = notes[notes[:, 0] > 0, 1:].reshape(-1, *self._blank.shape)
        return draws, breaches.astype(draws.dtype)

    def accumulate(
        self, count: int, seed: np.random.SeedSequence, log_bound: float
    ) -> tuple[Floats, NDArray[Any]]:
        """How many were proposed, their chances' sum and sum of squares; and each lane's best."""
        each = -(-count // _SUM_LANES)
        total, squares, _, best = self._accumulate(
            Streams.new(seed, _SUM_LANES), None, (log_bound, each)
        )
        return np.array([each * _SUM_LANES, total.sum(), squares.sum()]), best

    def draw(self, rng: Generator, log_bound: float) -> Array:
        """One draw inside another method's kernel, where a breach can only be marked by NaN."""

        def step(_: Array, __: Array) -> tuple[Array, Array]:
            x, chance = self._propose(rng, log_bound)
            marked = x if self._ratio.law.discrete else np.where(_breaks(chance), np.nan, x)
            return ~(rng.random() < chance), marked

        with ambient(rng):
            return loop(step, self._blank)

    def _propose(self, rng: Generator, log_bound: Array) -> tuple[Array, Array]:
        x = self._ratio.law.draw(rng)
        return x, self._chance(x, log_bound)

    def _chance(self, x: Array, log_bound: Array) -> Array:
        """Of accepting a proposal, or NaN where there is no density."""
        ratio = self._ratio
        value, proposed = ratio.traced_value(x), ratio.log_proposal_at_draw(x)
        if ratio.formula.kind == "pdf":
            scale = np.clip(ratio.typical, -700, 700)
            chance = value * np.exp(-scale) * np.exp(scale - log_bound - proposed)
        else:
            chance = np.exp(value - proposed - log_bound)
        return np.where(proposed > -np.inf, chance, np.nan)

    def _fill(self, length: int, held: int, rng: Generator, shared: Any) -> tuple[Array, Array]:
        """Storing at a lane's own place is slow, so it is done once in a burst of proposals.

        Only the last few accepted in a burst are held. Which those are doesn't depend on their
        values, so dropping the others biases nothing. Proposing, weighing and accepting each have
        a loop, since a processor overlaps the passes of a short loop but not those of a long one.
        """
        log_bound, groups, size = shared
        shape, dtype = self._blank.shape, dtype_for(self._blank.dtype)

        def staged(entry: Callable[[Array], Array], buffer: Array) -> Array:
            def step(i: Array, buffer: Array) -> Array:
                set_row(buffer, i, entry(i))
                return buffer

            return repeat(size, step, buffer)

        def group(_: Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
            def accept(i: Array, state: tuple[Any, ...]) -> tuple[Any, ...]:
                (queue, accepted, breach), (x, chance) = state, get_row((xs, chances), i)
                keep = rng.random() < chance
                queue = select(keep, (x, *queue[:-1]), queue)
                return queue, accepted + keep, select(_breaks(chance), (1, x), breach)

            xs = staged(lambda _: self._ratio.law.draw(rng), empty((self._staged, *shape), dtype))
            chances = staged(lambda i: self._chance(get_row(xs, i), log_bound), empty((len(xs),)))
            return repeat(size, accept, state)

        def store(_: Array, state: tuple[Any, ...]) -> tuple[Array, tuple[Any, ...]]:
            row, count, breach = state
            queue, accepted, breach = repeat(groups, group, ((self._blank,) * held, 0, breach))
            block, start = node_of(np.stack(queue)), count * self._blank.size
            row = Tracer(arrays.update(row.node, block, c_strides(block.shape), start.node))
            count = count + np.minimum(accepted, held)
            return (count < length) & (breach[0] == 0), (row, count, breach)

        row, _, breach = loop(store, (empty((length + held, *shape), dtype), 0, (0, self._blank)))
        return row[:length], np.concatenate([np.ravel(part) for part in breach])

    def _sums(self, rng: Generator, _: None, shared: Any) -> tuple[Array, ...]:
        log_bound, count = shared

        def add(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            total, squares, greatest, best = state
            x, chance = self._propose(rng, log_bound)
            chance = np.where(chance > 0, chance, 0.0)
            top = select(chance > greatest, (chance, x), (greatest, best))
            return total + chance, squares + chance * chance, *top

        return repeat(count, add, (0.0, 0.0, -1.0, self._blank))


def _breaks(chance: Array) -> Array:
    """Over 1, or negative by more than rounding."""
    return (chance > 1) | (chance < -1e-9)
