"""Random bits, and the variates that take a fixed number of them.

Each lane runs SplitMix64 with an increment of its own (Steele, Lea and Flood 2014, "Fast splittable
pseudorandom number generators"). Word `i` is a function of `counter + i * increment` alone, so an
array of draws is one entry-by-entry expression.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import sqrt, where
from fermiac.graph.arrays import arange, concatenate, reshape
from fermiac.graph.nodes import UINT, Node, Shape, c_strides, cast, const, elementwise, view

_MIXER = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)))
_FEWEST_BIT_CHANGES = 24  # an increment with long runs of equal bits mixes badly
_ALTERNATING = np.uint64(0xAAAAAAAAAAAAAAAA)
_BITS_OF_ONE = 0x3FF << 52


def streams(
    seed_sequence: np.random.SeedSequence, lanes: int
) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """A counter and an odd increment for each lane, the same however many lanes follow it."""
    words: Any = np.random.PCG64(seed_sequence).random_raw((lanes, 2))
    increment = words[:, 1] | np.uint64(1)
    weak = np.bitwise_count(increment ^ (increment >> np.uint64(1))) < _FEWEST_BIT_CHANGES
    return words[:, 0].copy(), np.where(weak, increment ^ _ALTERNATING, increment)


@dataclass(eq=False)
class Stream:
    """A lane's place in its sequence. Every draw moves `counter` on."""

    counter: Node
    increment: Node

    def words(self, shape: Shape = ()) -> Node:
        count = math.prod(shape)
        z = self.counter + self.increment
        if count == 1:
            self.counter = z
        else:
            z = z + cast(arange(count), UINT) * self.increment
            self.counter = self.counter + count * self.increment
        for shift, multiplier in _MIXER:
            z = (z ^ (z >> shift)) * multiplier
        return reshape(z ^ (z >> 31), shape)

    def uniform(self, shape: Shape = ()) -> Node:
        """The midpoint of one of 2**52 equal parts of (0, 1), so never 0 or 1."""
        return elementwise("from_bits", (self.words(shape) >> 12) | _BITS_OF_ONE) - (1 - 2.0**-53)

    def exponential(self, shape: Shape = ()) -> Node:
        return -elementwise("log", self.uniform(shape))

    def normal(self, shape: Shape = ()) -> Node:
        """Box and Muller's transform, which has no branches. It reaches 8.57."""
        count = math.prod(shape)
        first, second = self.normal_pairs(((count + 1) // 2,) if count > 2 else ())
        if count == 1:
            return reshape(first, shape)
        both = concatenate([reshape(part, (part.size,)) for part in (first, second)])
        return view(both, shape, c_strides(shape))

    def normal_pairs(self, shape: Shape = ()) -> tuple[Node, Node]:
        radius = sqrt(-2.0 * elementwise("log", self.uniform(shape)))
        half_turns = 2.0 * self.uniform(shape)
        return radius * elementwise("cospi", half_turns), radius * elementwise("sinpi", half_turns)

    def below(self, span: Node, shape: Shape = ()) -> Node:
        """Unsigned integers under `span`, which stands for 2**64 where it is 0.

        They are the whole part of span times a 128-bit fraction. No two values' probabilities
        differ by over one part in 2**64, and nothing has to be rejected.
        """
        span, high, low = cast(span, UINT), self.words(shape), self.words(shape)
        fraction = high * span
        carry = fraction + _high_product(low, span) < fraction
        return where(span.eq(0), high, _high_product(high, span) + carry)


def _high_product(a: Node, b: Node) -> Node:
    """The upper 64 bits of a * b, from 32-bit halves."""
    half = const(0xFFFFFFFF, UINT)
    a1, a0, b1, b0 = a >> 32, a & half, b >> 32, b & half
    middle = a1 * b0 + ((a0 * b0) >> 32)
    return a1 * b1 + (middle >> 32) + (((middle & half) + a0 * b1) >> 32)
