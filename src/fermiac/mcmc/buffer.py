"""Hands out draws in any number, from a sampler that makes its steps in blocks of fixed length."""

from collections.abc import Callable

from fermiac.mcmc.move import Chunk
from fermiac.tracing.trees import tree_map


class Buffer:
    def __init__(self, block: Callable[[], Chunk]) -> None:
        self._block = block
        self._waiting: list[Chunk] = []

    def take(self, count: int, thin: int) -> Chunk:
        """At least one draw for each chain and at most `count`, each the last of `thin` steps."""
        ready, skip = self._waiting, thin - 1
        while not ready or skip >= _length(ready[0]):
            skip -= _length(ready.pop()) if ready else 0
            ready.append(self._block())
        steps = ready.pop()
        draws = _part(steps, slice(skip, skip + count * thin, thin))
        ready.append(_part(steps, slice(skip + (_length(draws) - 1) * thin + 1, None)))
        return draws


def _length(chunk: Chunk) -> int:
    return int(chunk.positions.shape[1])


def _part(chunk: Chunk, steps: slice) -> Chunk:
    return Chunk(*tree_map(lambda x: x[:, steps].copy(), chunk.arrays()))
