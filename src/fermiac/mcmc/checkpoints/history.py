"""The draws of a stored run: all of them on the disk, and evenly spaced ones in memory."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from fermiac.mcmc.checkpoints.manifest import Manifest
from fermiac.mcmc.checkpoints.tables import blank, chunk_of, public
from fermiac.mcmc.checkpoints.write_buffer import WriteBuffer
from fermiac.mcmc.checks.convergence import FullDiagnostics
from fermiac.mcmc.history import History
from fermiac.mcmc.move import Chunk, joined
from fermiac.mcmc.request import Request
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.checkpoints import CHECKPOINTS
from fermiac.mcmc.settings.run import RUN
from fermiac.results.angles import unwrapped
from fermiac.results.diagnostics import diagnose
from fermiac.storage.layout import Key, named
from fermiac.storage.reading import Components, count_true


class StoredHistory(History):
    def __init__(self, manifest: Manifest, request: Request, sampler: Sampler) -> None:
        self._space = sampler.target.space
        self.may_drop_draws = not manifest.record.keeps_draws
        steps = max(CHECKPOINTS.chunk_draws, (request.draws or 0) // 16)
        self.buffer = WriteBuffer(manifest, sampler.target, steps)
        self.most_diagnosed = math.ceil(CHECKPOINTS.draws_per_ess * request.ess) * (
            not request.draws
        )
        width = sampler.chains * (self._space.dimension + 8)
        self._most_held = max(CHECKPOINTS.held // width, int(RUN.first_draws.least))
        if type(sampler).shortfall is not Sampler.shortfall:  # it judges the draws that are held
            self._most_held = max(self._most_held, self.most_diagnosed // sampler.chains)
        self._length, self._thinning = self.buffer.stored_length, 1
        self._held: list[Chunk] = []
        self._read_back()

    @property
    def length(self) -> int:
        return self._length

    @property
    def keeps_blobs(self) -> bool:
        return self.buffer.takes_blobs

    @property
    def spacing(self) -> int:
        """One draw in this many is held."""
        return 1 << (max(self._length - 1, 0) // self._most_held).bit_length()

    @property
    def awaits_thinning(self) -> bool:
        return self._thinning > 1

    def held(self) -> Chunk:
        if len(self._held) > 1:
            self._held = [joined(self._held)]
        return self._held[0]

    def full_diagnostics(self) -> FullDiagnostics | None:
        if self.spacing == 1:
            return None
        stored = self.buffer.stored
        columns = Components(named("values", stored), self.most_diagnosed)
        diagnostics = diagnose(unwrapped(columns, self._space.angles))
        divergences = count_true(stored.get(Key("stats", "diverging")))
        return FullDiagnostics(diagnostics, self._length, divergences)

    def add(self, chunk: Chunk, wanted: int) -> None:
        start, before, chunk = self._length, self.spacing, self._matched(public(chunk))
        self.buffer.pending.append(chunk)
        self._length = start + chunk.positions.shape[1]
        if (spacing := self.spacing) > before and self._held:
            self._held = [public(self.held(), slice(0, None, spacing // before))]
        if spacing == 1:
            self._held.append(chunk)
        elif -start % spacing < chunk.positions.shape[1]:
            self._held.append(public(chunk, slice(-start % spacing, None, spacing)))

    def _matched(self, chunk: Chunk) -> Chunk:
        """A run that was continued by another sampler has the statistics of both, with blanks."""
        if not self._held or _shapes(self._held[0]) == _shapes(chunk):
            return chunk
        held = self.held()
        shapes = _shapes(chunk) | _shapes(held)

        def padded(draws: Chunk, other: Chunk) -> Chunk:
            own = {name: x for name, x in draws.reports.items() if x.shape[2:] == shapes[name]}
            length = draws.positions.shape[1]
            return replace(
                draws,
                reports={
                    n: own[n] if n in own else blank(other.reports[n], length) for n in shapes
                },
            )

        self._held = [padded(held, chunk)]
        return padded(chunk, held)

    def thin_out(self, factor: int) -> None:
        """It is done by the next commit, together with the state that goes with it."""
        self._thinning = factor

    def clear(self) -> None:
        self.buffer.clear()
        self._held, self._length, self._thinning = [], 0, 1

    def commit(self, facts: dict[str, Any]) -> None:
        self.buffer.commit(facts, self._thinning)
        if self.awaits_thinning:
            self._length, self._thinning = self.buffer.stored_length, 1
            self._read_back()

    def _read_back(self) -> None:
        if self._length:
            self._held = [chunk_of(self.buffer.stored, self._space, slice(0, None, self.spacing))]


def _shapes(chunk: Chunk) -> dict[str, tuple[int, ...]]:
    return {name: x.shape[2:] for name, x in chunk.reports.items()}
