"""A run whose draws go to a store, and which takes up where that left off."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.checkpoints import identity, snapshot
from fermiac.mcmc.checkpoints.manifest import Attempt, Manifest
from fermiac.mcmc.checkpoints.tables import public, stretch_of
from fermiac.mcmc.checkpoints.write_buffer import WriteBuffer
from fermiac.mcmc.checks.convergence import FullDiagnostics
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.run import Run
from fermiac.mcmc.sampler import Sampler
from fermiac.model.curves import log_density_curve
from fermiac.results.diagnostics import diagnose
from fermiac.results.draws import Draws
from fermiac.storage.layout import Key, facts_of, keyed, named, objects_note
from fermiac.storage.reading import Components, assemble, count_true

_HELD, _FEWEST_HELD = 1 << 21, 256  # values, and draws in each chain
_DRAWS_PER_ESS = 8  # the most that a run keeps
_PAUSE, _PATIENCE = 0.5, 20  # between commits: seconds, and as a multiple of the last one's time
_LONGEST_PAUSE = 60.0
_CHUNK_STEPS = 1024  # at least, unless the draws are wide
_STORED_ROUNDING = 1e-6  # a sampler sums a log density in its own way
_OUTSIDE = "target/evaluations"  # a path that no walk of the sampler gives
_UNFINISHED = "The run has not finished, so its draws are unchecked; the same call resumes it."


class StoredRun(Run):
    """`chunks` holds evenly spaced draws, as many as fit; the store has them all."""

    def __init__(self, run: Run, manifest: Manifest, ess: float, draws: int | None) -> None:
        sampler = run.sampler
        super().__init__(sampler, run.clock, run.progress, run.thin)
        self._ledger, self._record, self._target = manifest, manifest.record, sampler.target
        self._goal = [None, draws] if draws else [ess, None]
        self._spool = WriteBuffer(manifest, self._target, max(_CHUNK_STEPS, (draws or 0) // 16))
        self._most_judged = 0 if draws else math.ceil(_DRAWS_PER_ESS * ess)
        width = sampler.chains * (self._target.space.dimension + 8)
        self._room = max(_HELD // width, _FEWEST_HELD)
        if type(sampler).shortfall is not Sampler.shortfall:  # it judges the draws that are held
            self._room = max(self._room, self._most_judged // sampler.chains)

        store = manifest.store if manifest.has_draws else None
        self._length = self._spool.stored_length
        self._resuming, self._thinning = store is not None, 1
        self._states: list[snapshot.State] = []
        self._earlier: dict[str, float] = store.facts["seconds"] if store else {}
        self._due = time.monotonic() + _PAUSE
        self.stores_blobs = self._spool.takes_blobs

    @property
    def length(self) -> int:
        return self._length

    @property
    def _spacing(self) -> int:
        return 1 << (max(self._length - 1, 0) // self._room).bit_length()

    def finished(self) -> Draws | None:
        """The stored draws, if they are this call's answer already."""
        record, store = self._record, self._ledger.store
        if self._resuming and store:
            self._check_stored_draws()
            if record.finished and record.goal == self._goal:
                draws = assemble(store.table, store.facts)
                draws.log_density = log_density_curve(self._target)
                return draws
            if (self._goal[1] or math.inf) < self._length:
                raise InputError(
                    f"the store {self._ledger.root} already has {self._length:,} draws in each "
                    f"chain, more than draws={self._goal[1]}; fm.load opens them"
                )
            if record.goal != self._goal:
                record.extended, record.leg = True, None
            self._states = snapshot.unpacked(self._ledger.read(record.states))
        record.goal = self._goal
        return None

    def _check_stored_draws(self) -> None:
        count, target = 2 * identity.few_or_many(self._target), self._target
        last = max(count // self.sampler.chains, 16)
        some = stretch_of(self._spool.stored, target.space, slice(-last, None))
        old = some.log_densities.ravel()
        rows = np.argsort(old)[np.linspace(0, len(old) - 1, count).astype(int)]
        points = some.positions.reshape(len(old), -1)[rows]
        new = identity.densities(target, points)
        self._ledger.check_values(target, points, old[rows], new, rounding=_STORED_ROUNDING)

    # Replay

    def _warm_up(self, length: int | None) -> None:
        attempts = self._record.attempts
        while True:
            with self._ledger.journal.recording():
                super()._warm_up(length)
            self._baseline = snapshot.Baseline(self.sampler)
            if len(attempts) < self.attempt:
                attempts.append(Attempt(self._baseline.digest))
            past = attempts[self.attempt - 1]
            saved = self._states[self.attempt - 1 : self.attempt]
            if past.baseline != self._baseline.digest or not all(map(self._baseline.fits, saved)):
                raise self._ledger.refusal(
                    "can't be resumed, since its warm-up goes another way now: the model, the "
                    "version of fermiac or NumPy, or the kind of machine has changed"
                )
            if len(attempts) == self.attempt:
                return
            self._restore(self._states[self.attempt - 1])
            super()._start_again(past.diverged, past.complaint)
            length = None

    def _restore(self, state: snapshot.State) -> None:
        self._baseline.restore(state)
        self._target.evaluations = state[_OUTSIDE][0]

    def _state(self) -> snapshot.State:
        return self._baseline.changes() | {_OUTSIDE: (self._target.evaluations, [])}

    def _start_again(self, diverged: bool, complaint: str) -> bool:
        state = self._state()
        if self._record.extended or not super()._start_again(diverged, complaint):
            return False
        attempts = self._record.attempts
        attempts[-1] = Attempt(attempts[-1].baseline, diverged, complaint)
        self._states[-1], self._spool.stored, self._length = state, {}, 0
        return True

    # Drawing

    def _thin_out(self, factor: int) -> int:
        if self._record.extended or self._resuming:
            return 1
        if not self._length:
            return super()._thin_out(factor)
        self._thinning = factor  # done by `_extend`, which knows what comes next
        return factor

    def _extend(self, length: int, patience: float = math.inf) -> None:
        record = self._record
        if self._resuming:
            self._restore(self._states[-1])
            self.thin, self._resuming = record.thin, False
            length, patience = record.leg or (length, patience)
            self._read_back()
            self._ledger.journal.is_open = True
        record.leg = [length, patience]
        if self._thinning > 1 or record.finished:
            self._commit()
        super()._extend(length, patience)
        if not self._spool.is_committed:
            self._commit()

    def _keep(self, chunk: Chunk) -> None:
        start, before = self._length, self._spacing
        self._spool.pending.append(chunk := public(chunk))
        self._length, self.verdict = start + chunk.positions.shape[1], None
        spacing = self._spacing
        if spacing > before and self.chunks:
            self.chunks = [public(self.whole(), slice(0, None, spacing // before))]
        if spacing == 1:
            self.chunks.append(chunk)
        elif -start % spacing < chunk.positions.shape[1]:
            self.chunks.append(public(chunk, slice(-start % spacing, None, spacing)))
        self._target.keep_blobs(chunk.positions)
        if time.monotonic() > self._due or (self._spool.is_full and not self._spool.unload()):
            self._commit()

    def _read_back(self) -> None:
        self.chunks, self.verdict = [], None
        steps = slice(0, None, self._spacing)
        self.chunks = [stretch_of(self._spool.stored, self._target.space, steps)]

    def _census(self) -> FullDiagnostics | None:
        if self._spacing == 1:
            return None
        diagnostics = diagnose(Components(named("values", self._spool.stored), self._most_judged))
        divergences = count_true(self._spool.stored.get(Key("stats", "diverging")))
        return FullDiagnostics(diagnostics, self._length, divergences)

    # Writing

    def _commit(self) -> None:
        """Put the draws so far in the store, with the state that the next one follows from."""
        start, manifest, record, factor = (
            time.monotonic(),
            self._ledger,
            self._record,
            self._thinning,
        )
        self._states[self.attempt - 1 :] = [self._state()]
        fresh = self._spool.fresh()
        record.states = manifest.write("states", snapshot.packed(self._states))
        record.thin, record.finished = self.thin * factor, False
        self._spool.commit(fresh, self._unfinished_facts(), factor)
        self.stores_blobs = self._spool.takes_blobs
        if factor > 1:
            self.thin, self._thinning, self._length = record.thin, 1, self._spool.stored_length
            self._read_back()
        now = time.monotonic()
        self._due = now + min(max(_PAUSE, _PATIENCE * (now - start)), _LONGEST_PAUSE)

    def _unfinished_facts(self) -> dict[str, Any]:
        sampler, target = self.sampler, self._target
        blank = Draws(
            {"": np.empty((0, 0))},
            method=sampler.name,
            problems=[_UNFINISHED],
            notes=sampler.notes,
            evaluations=sampler.evaluations + target.evaluations,
            compiled=target.compiled,
            compile_note=target.note,
        )
        return self._facts(blank)

    def _facts(self, draws: Draws) -> dict[str, Any]:
        seconds = {name: x + self._earlier.get(name, 0) for name, x in self.clock.seconds().items()}
        return facts_of(draws) | {"seconds": seconds, "most_judged": self._most_judged}

    def completed(self, held: Draws, whole: bool) -> Draws:
        facts, manifest = self._facts(held), self._ledger
        if whole:
            if held.extras:
                facts["notes"] = [*held.notes, objects_note("blobs")]
            writer = self._spool.writer()
            writer.append(keyed("path", held.path or {}))
            self._record.finished = True
            manifest.commit(writer, facts)
            draws = assemble(manifest.committed().table, facts)
        else:
            draws = assemble(self._spool.everything(), facts)
        draws.log_density, draws.path = held.log_density, held.path
        if held.extras and self._spacing == 1:
            draws.extras = held.extras
        if self.verdict:
            draws.diagnostics = self.verdict.diagnostics
        return draws
