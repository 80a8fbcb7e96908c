"""The draws of a run so far, in memory."""

from __future__ import annotations

from typing import Any

from fermiac.backends.memory import limit, reserved
from fermiac.backends.threads import copy_into
from fermiac.mcmc.checks.convergence import FullDiagnostics
from fermiac.mcmc.move import Chunk
from fermiac.tracing.trees import tree_map

_MANY_PAGES = 1 << 18  # bytes


class History:
    """Draws go into arrays that have room for more, so that Ctrl-C leaves nothing to join."""

    may_drop_draws = True
    """By thinning, or by starting again."""

    def __init__(self) -> None:
        self._draws: Chunk | None = None
        self._room: Any = None

    @property
    def length(self) -> int:
        """Draws in each chain."""
        return 0 if self._draws is None else int(self._draws.positions.shape[1])

    @property
    def keeps_blobs(self) -> bool:
        return False

    def held(self) -> Chunk:
        """The draws that are in memory, which here is all of them."""
        assert self._draws is not None
        return self._draws

    def full_diagnostics(self) -> FullDiagnostics | None:
        """Of all the draws, if only some are held."""
        return None

    def add(self, chunk: Chunk, wanted: int) -> None:
        """`wanted` is the length that the run is heading for."""
        start = self.length
        end = start + chunk.positions.shape[1]
        if self._room is None or end > self._room[0].shape[1]:
            room, width = max(wanted, end), chunk.positions[0, 0].nbytes
            if room * width > _MANY_PAGES:  # pages that are never written cost nothing
                room = max(room, min(4 * room, int(limit() / 4 / width / len(chunk.positions))))
            self._room = tree_map(
                lambda x: reserved((len(x), room, *x.shape[2:]), x.dtype), chunk.arrays()
            )
            if start:
                self._write(self.held(), slice(start))
        self._write(chunk, slice(start, end))
        self._draws = Chunk(*tree_map(lambda x: x[:, :end], self._room))

    def thin_out(self, factor: int) -> None:
        """Keep one draw in `factor`, among them the last."""
        kept = slice((self.length - 1) % factor, None, factor)
        self._draws = Chunk(*tree_map(lambda x: x[:, kept], self.held().arrays()))
        self._room = None

    def clear(self) -> None:
        self._draws = self._room = None

    def _write(self, chunk: Chunk, rows: slice) -> None:
        tree_map(lambda room, x: copy_into(room[:, rows], x), self._room, chunk.arrays())
