"""A run's draws on their way to its store."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.checkpoints.manifest import Manifest
from fermiac.mcmc.checkpoints.tables import blank, length_of, table_of
from fermiac.mcmc.move import Chunk, joined
from fermiac.model.target import Target
from fermiac.storage import folder
from fermiac.storage.layout import Table
from fermiac.storage.writing import BLOCK, Writer


class WriteBuffer:
    """`stored` has the draws on the disk, and `pending` those since. Files hold `steps` draws."""

    def __init__(self, manifest: Manifest, target: Target, steps: int) -> None:
        self._manifest, self._target, self._steps = manifest, target, steps
        table = manifest.store.table if manifest.store else {}
        self.stored: Table = {key: array for key, array in table.items() if key.role != "path"}
        self.pending: list[Chunk] = []
        self._writer: Writer | None = None
        """While some of the `stored` draws await a commit."""
        self.takes_blobs = not table or any(key.role == "extras" for key in table)

    @property
    def stored_length(self) -> int:
        return length_of(self.stored)

    @property
    def is_full(self) -> bool:
        shapes = [chunk.positions.shape for chunk in self.pending]
        return sum(chains * steps * (size + 8) for chains, steps, size in shapes) > BLOCK

    def clear(self) -> None:
        """The store keeps its draws until the next commit replaces them."""
        self.stored, self.pending, self._writer = {}, [], None

    def writer(self) -> Writer:
        return self._writer or Writer(self._manifest.root, self._steps, self._manifest.store)

    def unload(self) -> bool:
        """Free the memory of the pending draws without waiting for the disk, if that can be."""
        if not self.stored or self._target.has_blobs:  # those may call for new arrays
            return False
        if not self._fits(fresh := self._pending_table(with_blobs=False)):
            return False
        self._writer = self.writer()
        self._writer.append(fresh)
        self.stored, self.pending = self._writer.table, []
        return True

    def commit(self, facts: dict[str, Any], thinning: int) -> None:
        """Add the pending draws to one in `thinning` of those that are stored.

        It may call the user's function, for blobs.
        """
        manifest = self._manifest
        fresh = self._pending_table(self.takes_blobs and self._target.has_blobs)
        if self.stored and thinning == 1 and self._fits(fresh):
            writer = self.writer()
            writer.append(fresh)
            manifest.commit(writer, facts)
        else:
            with folder.replacement(manifest.root) as stage:
                writer = Writer(stage, self._steps)
                kept = slice((self.stored_length - 1) % thinning, None, thinning)
                writer.append(self.stored | self._blanks(fresh), kept, like=fresh)
                writer.append(fresh)
                manifest.commit(writer, facts)
        self.stored, self.pending, self._writer = manifest.committed().table, [], None
        self.takes_blobs = not self.stored or any(key.role == "extras" for key in self.stored)
        if self.stored and self.takes_blobs:
            self._target.blobs.forget()

    def everything(self) -> Table:
        """Every draw of a run that was cut short, for which its function is not called again."""
        if not self.pending:
            return self.stored
        values = self._target.space.natural(joined(self.pending).positions)[0]
        has_blobs = self.takes_blobs and self._target.has_blobs
        fresh = self._pending_table(has_blobs and self._target.blobs.are_known(values))
        if not self.stored:
            return fresh
        return {
            key: replace(array, tail=fresh[key])
            for key, array in self.stored.items()
            if key in fresh
            and fresh[key].dtype == array.dtype
            and fresh[key].shape[2:] == array.shape[2:]
        }

    def _pending_table(self, with_blobs: bool) -> Table:
        return table_of(joined(self.pending), self._target, with_blobs) if self.pending else {}

    def _blanks(self, fresh: Table) -> Table:
        """For statistics that the stored draws lack, having been made by another sampler."""
        new = [key for key in fresh if key.role == "stats" and key not in self.stored]
        return {key: blank(fresh[key], self.stored_length) for key in new if self.stored}

    def _fits(self, fresh: Table) -> bool:
        """Not so of new statistics, or of blobs that were whole numbers or shorter text."""
        blanks = self._blanks(fresh)
        old, new = (
            {key: (x.shape[2:], x.dtype.kind in "US") for key, x in table.items()}
            for table in (self.stored | blanks, fresh)
        )
        if fresh and old != new:
            raise InputError("to be stored, blobs must be of one shape and kind at every draw")
        return not blanks and all(
            np.can_cast(x.dtype, self.stored[key].dtype) for key, x in fresh.items()
        )
