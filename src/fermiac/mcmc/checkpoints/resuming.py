"""Decides what a call of `sample` does with its store: refuse, return, begin, resume or continue.

To resume is to restore the sampler from its checkpoint, and gives the draws of an unbroken run. To
continue is what is left if the checkpoint is stale: a new warm-up, from the last draws.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.checkpoints import fingerprint
from fermiac.mcmc.checkpoints.manifest import VERSION, Manifest, Record, known_fields
from fermiac.mcmc.checkpoints.recognising import (
    check_density,
    check_helpers,
    check_settings,
    settings_of,
    stored_support,
)
from fermiac.mcmc.checkpoints.run import StoredRun
from fermiac.mcmc.checkpoints.search_cache import SearchCache
from fermiac.mcmc.checkpoints.tables import chunk_of, length_of
from fermiac.mcmc.coordinates.search import search
from fermiac.mcmc.race import Race, rival
from fermiac.mcmc.request import Request
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.checkpoints import CHECKPOINTS
from fermiac.model.calling import Calling
from fermiac.model.parameters import Floats
from fermiac.model.running import Supervisor
from fermiac.model.space import Space
from fermiac.model.state import BOOKKEEPING, StaleCheckpointError, to_data
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts
from fermiac.results.curves import log_density_curve
from fermiac.results.draws import Draws
from fermiac.storage import folder
from fermiac.storage.layout import Table, named
from fermiac.storage.reading import Store, assemble
from fermiac.storage.records import UnreadableError

_MISFITS = (
    UnreadableError,
    StaleCheckpointError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
)
"""What may be raised when data of another version is read into today's classes."""


@contextmanager
def stored_fit(
    path: Any, request: Request, space: Space, calling: Calling, has_gradient: bool
) -> Iterator[StoredFit]:
    """Be the store's only writer, if it is new or was made by a call with these settings."""
    root = folder.location(path)
    entropy, key = np.array(request.seed.entropy, object).tolist(), request.seed.spawn_key
    seed = [entropy, [int(part) for part in key]]
    with folder.claimed(root):
        if not request.has_seed:
            seed = SearchCache(root).seed or seed
        settings = request, space, calling, has_gradient
        manifest = Manifest(root, Record(settings_of(*settings, VERSION), seed))
        is_new, record = manifest.store is None, manifest.record
        check_settings(manifest, settings_of(*settings, record.version))
        if request.has_seed and seed != record.seed:
            raise manifest.refusal("holds a run with another seed (without one, it would go on)")
        stored_seed = np.random.SeedSequence(record.seed[0], spawn_key=record.seed[1])
        new = Record(settings_of(*settings, VERSION), record.seed, fallback=record.fallback)
        fit = StoredFit(manifest, new, replace(request, seed=stored_seed), calling)
        try:
            yield fit
        except Exception as error:
            # A model with a mistake in it must not keep the path from its mended self.
            with suppress(OSError):
                if is_new and _is_worthless(Store.at(root), error):
                    folder.remove(root)
            raise


def _is_worthless(store: Store | None, error: Exception) -> bool:
    if store is None:
        return True
    is_cheap = store.facts["seconds"]["warmup"] <= CHECKPOINTS.pause
    return not store.table and (is_cheap or isinstance(error, InputError))


class StoredFit:
    def __init__(self, manifest: Manifest, new: Record, request: Request, calling: Calling) -> None:
        self.manifest, self._new, self._request = manifest, new, request
        note = manifest.record.fallback
        self.calling = replace(calling, compile=False, note=note) if note else calling
        """A run whose compiled function once proved wrong goes on without it."""
        self._goal = [None, request.draws] if request.draws else [request.ess, None]
        self._is_recognised = False

    @property
    def _table(self) -> Table:
        return self.manifest.store.table if self.manifest.store else {}

    def finished_draws(self, target: Target) -> Draws | None:
        """Refuse another model. Give the stored draws, if they are this call's answer already."""
        if "support" in self.manifest.record.files:
            target.place_in(target.space.within(stored_support(self.manifest)))
        if not self._is_recognised:
            check_density(self.manifest, target)
        self._is_recognised = True
        if self.calling.compile and not target.function.calling.compile:
            self._fall_back(target.function.calling.note)
        if self._request.allows_more_than(self.manifest.record.state.get("cut_short_by")):
            self.manifest.record, self.manifest.store = replace(self._new, files={}), None
        store, request = self.manifest.store, self._request
        if not (store and self._is_answered(store)):
            return None
        if "helpers" in self.manifest.record.files:  # they come to light as a sampler is built
            positions = self._last_draws(target, request.layout.chains)
            request.sampler(target, Starts(positions, np.ones(target.space.dimension)))
            check_helpers(self.manifest, target)
        draws = assemble(store.table, store.facts)
        draws.log_density = log_density_curve(target)
        return draws

    def _is_answered(self, store: Store) -> bool:
        """Whether the run has finished with this goal, or has met a higher one."""
        record, request, length = self.manifest.record, self._request, length_of(store.table)
        if (request.draws or math.inf) < length:
            raise InputError(
                f"the store {self.manifest.root} already has {length:,} draws in each chain, more "
                f"than draws={request.draws}; fm.load opens them"
            )
        if not (record.finished and record.goal):
            return False
        if store.facts["problems"] and (request.max_evaluations or 0) > store.facts["evaluations"]:
            return False
        is_met = request.draws == length if request.draws else request.ess < (record.goal[0] or 0)
        return record.goal == self._goal or (is_met and not store.facts["problems"])

    def _fall_back(self, note: str) -> None:
        """The compiled function has proved wrong, so whatever it drew is in doubt."""
        self._new.fallback = note
        manifest = self.manifest = Manifest(self.manifest.root, self._new)  # as last committed
        record, is_old = manifest.record, manifest.record.version < VERSION
        if manifest.store and manifest.has_draws and not manifest.store.facts["compiled"]:
            record.fallback = note
        elif manifest.has_draws and (record.keeps_draws or record.finished or is_old):
            raise manifest.refusal(f"was drawn by compiled code, which is now in doubt. {note}")
        else:
            manifest.record, manifest.store = replace(self._new, files={}), None

    def run(self, target: Target, supervisor: Supervisor) -> StoredRun:
        """The run as of its checkpoint, or else at the start of a warm-up."""
        manifest, request = self.manifest, self._request
        if length_of(self._table):
            request = request.with_chains(
                next(iter(named("values", self._table).values())).shape[0]
            )
        searched, checkpoint = None, None
        with suppress(*_MISFITS):
            searched = Starts.from_data(manifest.read("starts"))
            saved = manifest.read("checkpoint")
            if saved["compiled"] == target.function.compiled:
                target.restore(saved["target"])
                checkpoint = saved
        if searched is None:
            searched = self._search(request, target)
        starts, stream = self._after_the_draws(target, searched)
        if checkpoint:  # as the search would have done
            target.check(starts.positions[:4], target.evaluate(starts.positions[:4]))
        race = known_fields(Race, checkpoint.get("race", {}) if checkpoint else {})
        if race.has_changed:
            sampler: Sampler = rival(request, target, starts, race)
        else:
            sampler = request.sampler(target, starts, stream)
        check_helpers(manifest, target)
        self._take_up_the_goal()
        if checkpoint and self._is_restored(sampler, checkpoint):
            target.restore(checkpoint["target"])  # as if none of that had been done
            run = StoredRun(request, starts, sampler, supervisor, manifest)
            run.race = race if "race" in checkpoint else run.race
            return run
        if checkpoint:  # that sampler may be half restored
            target.helpers.clear()
            target.evaluations, target.needs_values_only = 0, False
            sampler = request.sampler(target, starts, stream)
        self._begin(searched, sampler)
        run = StoredRun(request, starts, sampler, supervisor, manifest)
        run.commit(with_sampler=False)
        return run

    def _search(self, request: Request, target: Target) -> Starts:
        """Any draws that the store has are in the target's present coordinates, so those stay."""
        cache, space = SearchCache(self.manifest.root), target.space

        def once(request: Request, target: Target) -> Starts:
            with cache.answering(target, self.manifest.record.seed):
                return request.search(target)

        if length_of(self._table):
            given = self._last_draws(target, 16) if space.support else request.given
            return once(replace(request, given=given), target)
        if space.support:
            target.place_in(space.declared)
        return search(request, target, once)

    def _after_the_draws(self, target: Target, starts: Starts) -> tuple[Starts, tuple[int, ...]]:
        """The starts and the stream of random numbers for a new sampler.

        Should it fail to declare its positions or its generator, it still goes on from the last
        draws, and with numbers that the run has not used.
        """
        if not (length := length_of(self._table)):
            return starts, (1,)
        state, last = self.manifest.record.state, self._last_draws(target, len(starts.positions))
        stream = 2, len(state["retries"]), length * state["thin"]
        return replace(starts, positions=last), stream

    def _take_up_the_goal(self) -> None:
        record, length = self.manifest.record, length_of(self._table)
        if length and record.goal != self._goal:
            record.keeps_draws = True
            if record.state.get("leg") is not None:
                record.state |= {"leg": self._request.draws or length, "leg_evaluations": math.inf}
        record.goal = self._goal

    def _is_restored(self, sampler: Sampler, checkpoint: dict[str, Any]) -> bool:
        """Give the sampler its saved state, and say whether that is all of its state."""
        saved, state = checkpoint["sampler"], self.manifest.record.state
        if self._request.method is None and checkpoint["method"] != sampler.name:
            return False
        if saved is None:  # its warm-up had not begun
            self._prepare_retries(sampler)
            return True
        if state["leg"] is not None and saved.keys() <= {*BOOKKEEPING, *Sampler.checkpointed}:
            return False
        try:
            if state["leg"] is not None and "first_draw" in self.manifest.record.files:
                test = self.manifest.read("first_draw")
                sampler.restore(test["sampler"])
                again = sampler.advance(1, test["thin"]).positions[:, 0]
                if not np.allclose(again, test["draw"], CHECKPOINTS.gross, 0):
                    return False
            sampler.restore(saved)
        except _MISFITS:
            return False
        return True

    def _begin(self, starts: Starts, sampler: Sampler) -> None:
        """Make the record that of a run at the start of its warm-up, after any draws it has."""
        manifest, target, old = self.manifest, sampler.target, self.manifest.record
        record = manifest.record = replace(self._new, goal=self._goal, files={})
        if manifest.store and (length := length_of(self._table)):
            note = (
                f"Continued from the first {length:,} draws of each chain, after a new warm-up: "
                "their checkpoint is of another version, or lacks some of the sampler's state."
            )
            record.state = {
                "thin": old.state["thin"],
                "retries": old.state["retries"],
                "notes": [*old.state.get("notes", []), note],
            }
            record.keeps_draws = True
            target.evaluations += manifest.store.facts["evaluations"]
            self._prepare_retries(sampler)
            if "path" in old.files:
                record.files["path"] = old.files["path"]
            elif path := named("path", self._table):
                manifest.write("path", {name: np.asarray(x) for name, x in path.items()})
        manifest.write("starts", to_data(starts))
        if target.space.support:
            manifest.write("support", to_data(target.space.support))
        manifest.write("density", fingerprint.of_density(target, starts))
        if target.helpers:
            manifest.write("helpers", fingerprint.of_helpers(target, starts.positions[:8]))

    def _prepare_retries(self, sampler: Sampler) -> None:
        """Make a new sampler as cautious as earlier attempts had shown that it must be."""
        for diverged in self.manifest.record.state["retries"]:
            sampler.prepare_retry(diverged)

    def _last_draws(self, target: Target, count: int) -> Floats:
        last = chunk_of(self._table, target.space, slice(-1, None)).positions[:, 0]
        return np.resize(last, (count, target.space.dimension))
