"""Hands out draws in any number, from a sampler that makes its steps in blocks of fixed length."""

from collections.abc import Callable

import numpy as np

from fermiac.mcmc.move import Chunk
from fermiac.model.state import Stateful
from fermiac.tracing.trees import tree_map


class Buffer(Stateful):
    checkpointed = ("_steps",)

    def __init__(self, block: Callable[[], Chunk]) -> None:
        self._block = block
        self.clear()

    def clear(self) -> None:
        """Forget the steps that have not been handed out."""
        self._steps = Chunk(np.empty((0, 0, 0)), np.empty((0, 0)), {})

    def take(self, count: int, thin: int) -> Chunk:
        """At least one draw for each chain and at most `count`, each the last of `thin` steps."""
        skip = thin - 1
        while skip >= _length(self._steps):
            skip -= _length(self._steps)
            self._steps = self._block()
        draws = _part(self._steps, slice(skip, skip + count * thin, thin))
        self._steps = _part(self._steps, slice(skip + (_length(draws) - 1) * thin + 1, None))
        return draws


def _length(chunk: Chunk) -> int:
    return int(chunk.positions.shape[1])


def _part(chunk: Chunk, steps: slice) -> Chunk:
    return Chunk(*tree_map(lambda x: x[:, steps].copy(), chunk.arrays()))
