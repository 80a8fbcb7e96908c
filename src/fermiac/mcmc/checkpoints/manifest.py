"""The record of a stored run: which call it is, and how far it has come."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fermiac.backends.user_function import Calling, MismatchError
from fermiac.errors import InputError
from fermiac.mcmc.checkpoints import identity, snapshot
from fermiac.mcmc.checkpoints.journal import Journal
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts
from fermiac.storage import folder
from fermiac.storage.reading import Store
from fermiac.storage.writing import Writer

_WAY_OUT = "fm.load opens what it holds; for a new run, choose another path or delete the store"


@dataclass
class Attempt:
    baseline: str
    """The digest of the sampler after this attempt's warm-up."""
    diverged: bool = False
    complaint: str = ""
    """Why it was given up, if it was."""


@dataclass
class Record:
    """The part of a commit that is about the run."""

    settings: dict[str, str]
    seed: list[Any]
    mismatch: str = ""
    """Why the function is called as it is, although it could be traced."""
    noise: float = 0.0
    witnesses: dict[str, str] = field(default_factory=dict)
    """Files of points, and of the values there."""
    goal: list[Any] | None = None
    extended: bool = False
    """The goal has changed, so the draws belong to the user and none may be dropped."""
    finished: bool = False
    attempts: list[Attempt] = field(default_factory=list)
    states: str = ""
    """The file with the sampler's state in each attempt."""
    thin: int = 1
    leg: list[Any] | None = None
    """The length being drawn towards, and the evaluations allowed for it."""


class Manifest:
    def __init__(self, root: Path, settings: dict[str, Any], seed: Any, is_given: bool) -> None:
        self.root, self.store = root, Store.at(root)
        self.is_new = self.store is None
        words = {name: identity.described(value) for name, value in settings.items()}
        origin = [np.array(seed.entropy, object).tolist(), [int(key) for key in seed.spawn_key]]
        self.record = Record(words, origin)
        if self.store:
            self.record = self._recorded(self.store)
            self._check_settings(words, origin if is_given else None)
        entropy, spawn_key = self.record.seed
        self.seed = np.random.SeedSequence(entropy, spawn_key=spawn_key)
        (root / folder.RESUME).mkdir(exist_ok=True)
        self.journal = Journal(root / folder.RESUME / "journal")
        self._tries = 0
        self._written: set[Path] = set()

    def _recorded(self, store: Store) -> Record:
        if store.run is None:
            raise self.refusal("holds draws that .save wrote, which can't be resumed")
        try:
            attempts = [Attempt(**attempt) for attempt in store.run["attempts"]]
            return replace(Record(**store.run), attempts=attempts)
        except (KeyError, TypeError):
            raise self.refusal("was begun by another version of fermiac") from None

    def _check_settings(self, words: dict[str, str], seed: list[Any] | None) -> None:
        for name, new in words.items():
            if (old := self.record.settings.get(name)) != new:
                raise self.refusal(f"holds a run with {name} {old}, not {new}")
        if seed is not None and seed != self.record.seed:
            raise self.refusal("holds a run with another seed (without one, it would go on)")

    def refusal(self, reason: str) -> InputError:
        return InputError(f"the store {self.root} {reason}. {_WAY_OUT}")

    @property
    def has_draws(self) -> bool:
        return bool(self.store and self.store.table)

    def begin(self, calling: Calling) -> None:
        """Called again if the compiled function proves wrong, and the run starts afresh."""
        self._tries += 1
        record = self.record
        if self._tries == 1 and record.mismatch and calling.compile:
            raise MismatchError(record.mismatch)
        if self._tries > 1 and not record.mismatch:
            if record.extended or record.finished:
                raise self.refusal(
                    f"was drawn by compiled code, which is now in doubt. {calling.note}"
                )
            self.record = Record(record.settings, record.seed, calling.note.partition(": ")[2])
            (self.root / folder.RESUME / "journal").unlink()
            self.journal = Journal(self.root / folder.RESUME / "journal")
            self._commit_record()

    @contextmanager
    def setting_up(self, target: Target, given: Floats | None) -> Iterator[None]:
        """The function is compared first, so that the journal can't stand in for another."""
        if "density" not in self.record.witnesses:
            points = identity.first_points(target, given)
            values = identity.densities(target, points)
            if not target.compiled:
                self.record.noise = identity.gap(values, identity.densities(target, points))
            self._add_witness("density", points, values)
        else:
            self._witness("density", target, lambda: np.zeros(0), identity.densities)
        self.journal.keeps_all = self.record.noise > 0
        self.journal.is_open = "wide" not in self.record.witnesses
        with self.journal.recording():
            yield

    def check_sampler(self, target: Target, starts: Starts) -> None:
        self._witness(
            "wide", target, lambda: identity.wide_points(target, starts), identity.densities
        )
        if target.helpers:
            self._witness("helpers", target, lambda: starts.positions[:8], identity.helper_values)
        self.journal.is_open = not self.has_draws

    def _witness(
        self,
        name: str,
        target: Target,
        choose: Callable[[], Floats],
        function: Callable[[Target, Floats], Floats],
    ) -> None:
        if name not in self.record.witnesses:
            points = choose()
            self._add_witness(name, points, function(target, points))
            return
        points, old = snapshot.unpack(self.read(self.record.witnesses[name]))
        new = function(target, points)
        if name != "helpers":
            self.check_values(target, points, old, new)
        elif identity.differ(old, new, 0).any():
            raise self.refusal(
                "is from another model or other data: a conditional or proposal differs"
            )

    def check_values(
        self, target: Target, points: Floats, old: Floats, new: Floats, **tolerance: float
    ) -> None:
        if (wrong := identity.differ(old, new, self.record.noise, **tolerance)).any():
            row = int(wrong.argmax())
            raise self.refusal(
                f"is from another model or other data: at {target.space.describe(points[row])} "
                f"the log density is {new[row] - old[row]:+.3g} from what it was"
            )

    def _add_witness(self, name: str, points: Floats, values: Floats) -> None:
        if self.has_draws:
            raise self.refusal("is from another model, or another version of fermiac")
        self.record.witnesses[name] = self.write(name, snapshot.pack([points, values]))
        self._commit_record()

    def _commit_record(self) -> None:
        """Without any draws."""
        with folder.replacement(self.root) as stage:
            self.commit(Writer(stage, 0), {})
        self.committed()

    def commit(self, writer: Writer, facts: dict[str, Any]) -> None:
        writer.written |= self._written
        self._written = set()
        writer.commit(facts, asdict(self.record))

    def committed(self) -> Store:
        store = self.store = Store.at(self.root)
        assert store is not None
        needed = {"journal", self.record.states, *self.record.witnesses.values()}
        for file in (self.root / folder.RESUME).iterdir():
            if file.name not in needed:
                file.unlink()
        return store

    def write(self, purpose: str, data: bytes) -> str:
        """Under a new name, since the last commit may refer to an older file."""
        name = f"{purpose}-{secrets.token_hex(4)}"
        folder.write_file(path := self.root / folder.RESUME / name, data)
        self._written.add(path)
        return name

    def read(self, name: str) -> bytes:
        try:
            return (self.root / folder.RESUME / name).read_bytes()
        except FileNotFoundError:
            raise self.refusal(f"can't be resumed, as {folder.RESUME}/{name} is missing") from None


@contextmanager
def manifest_at(
    path: Any, settings: dict[str, Any], seed: Any, is_given: bool
) -> Iterator[Manifest]:
    root = folder.location(path)
    with folder.claimed(root):
        manifest = Manifest(root, settings, seed, is_given)
        try:
            yield manifest
        except Exception as error:
            # A model with a mistake in it must not keep the path from its mended self.
            worthless = isinstance(error, InputError) or not len(manifest.journal)
            if manifest.is_new and not manifest.has_draws and worthless:
                with suppress(OSError):
                    folder.remove(root)
            raise
