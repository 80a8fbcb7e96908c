"""A run that commits its draws and a checkpoint to a store, about twice a second."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import Any

import numpy as np

from fermiac.mcmc.checkpoints.history import StoredHistory
from fermiac.mcmc.checkpoints.manifest import Manifest, known_fields
from fermiac.mcmc.checks.report import facts_about
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.race import RacingRun
from fermiac.mcmc.request import Request
from fermiac.mcmc.run import RunState
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.checkpoints import CHECKPOINTS
from fermiac.model.running import Supervisor
from fermiac.numerics.modes.starts import Starts
from fermiac.results.draws import Draws
from fermiac.storage.layout import facts_of, keyed, objects_note
from fermiac.storage.reading import assemble

_UNFINISHED = "The run has not finished, so its draws are unchecked; the same call resumes it."


class StoredRun(RacingRun):
    """It takes up the draws and the state of the manifest; its sampler must be ready for those."""

    history: StoredHistory

    def __init__(
        self,
        request: Request,
        starts: Starts,
        sampler: Sampler,
        supervisor: Supervisor,
        manifest: Manifest,
    ) -> None:
        super().__init__(request, starts, sampler, supervisor)
        self._manifest, self.history = manifest, StoredHistory(manifest, request, sampler)
        self.state = known_fields(RunState, asdict(self.state) | manifest.record.state)
        self._earlier = manifest.store.facts.get("seconds", {}) if manifest.store else {}
        self._due = time.monotonic() + CHECKPOINTS.pause
        self._is_saved, self._is_first_chunk = True, False

    def _warming_up(self, evaluations: int) -> None:
        super()._warming_up(evaluations)
        if self.sampler.warming.under_way and time.monotonic() >= self._due:
            self.commit()

    def _warm_up(self) -> None:
        super()._warm_up()
        if self.history.length and self.request.draws and self.sampler.weighs_modes:
            # Few draws may be left to make, and it needs more for its weights and its evidence.
            left = self.request.draws - self.history.length
            lacking = min(self._first_draws(), self.request.draws) - left
            while lacking > 0:
                lacking -= super()._advance(lacking).positions.shape[1]
        self._manifest.record.files.pop("first_draw", None)
        self._is_saved, self._is_first_chunk = False, not self.sampler.target.budget.calls_python

    def _advance(self, most: int) -> Chunk:
        """The first draw is kept with the state before it, to test a restored sampler by."""
        before = self.sampler.checkpoint() if self._is_first_chunk else None
        chunk = super()._advance(most)
        if before is not None:
            test = {"sampler": before, "thin": self.state.thin, "draw": chunk.positions[:, 0]}
            self._manifest.write("first_draw", test)
        self._is_first_chunk = False
        return chunk

    def _keep(self, chunk: Chunk, wanted: int) -> None:
        super()._keep(chunk, wanted)
        buffer, self._is_saved = self.history.buffer, False
        if time.monotonic() >= self._due or (buffer.is_full and not buffer.unload()):
            self.commit()

    def _draw_leg(self) -> None:
        if self.history.awaits_thinning:
            self.commit()
        super()._draw_leg()
        if not self._is_saved:
            self.commit()

    def commit(self, with_sampler: bool = True) -> None:
        """Put the draws so far in the store, with the state that the next one follows from."""
        start, sampler, record = time.monotonic(), self.sampler, self._manifest.record
        checkpoint = {
            "method": sampler.name,
            "sampler": sampler.checkpoint() if with_sampler else None,
            "compiled": sampler.target.function.compiled,
            "race": asdict(self.race),
            "target": sampler.target.checkpoint(),
        }
        self._manifest.write("checkpoint", checkpoint)
        record.state, record.finished = asdict(self.state), False
        unfinished = Draws({"": np.empty((0, 0))}, problems=[_UNFINISHED], **facts_about(self))
        self.history.commit(self._facts(unfinished))
        now, self._is_saved = time.monotonic(), True
        pause = max(CHECKPOINTS.pause, (now - start) / CHECKPOINTS.overhead)
        self._due = now + min(pause, CHECKPOINTS.longest_pause)

    def _facts(self, draws: Draws) -> dict[str, Any]:
        seconds = {name: x + self._earlier.get(name, 0) for name, x in draws.seconds.items()}
        return facts_of(draws) | {"seconds": seconds, "most_judged": self.history.most_diagnosed}

    def result(self, held: Draws, is_finished: bool) -> Draws:
        facts, manifest, buffer = self._facts(held), self._manifest, self.history.buffer
        path = manifest.read("path") if "path" in manifest.record.files else held.path
        if is_finished:
            if held.extras:
                facts["notes"] = [*held.notes, objects_note("blobs")]
            writer = buffer.writer()
            writer.append(keyed("path", path or {}))
            manifest.record.finished = True
            manifest.commit(writer, facts)
            draws = assemble(manifest.committed().table, facts)
        else:
            draws = assemble(buffer.everything(), facts)
        draws.log_density, draws.path = held.log_density, path
        if held.extras and self.history.spacing == 1:
            draws.extras = held.extras
        if self.check:
            draws.diagnostics = self.check.diagnostics
        return draws
