"""The checkpoint manifest: the call that a store belongs to, its progress, and its files."""

from __future__ import annotations

import dataclasses
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fermiac.errors import InputError
from fermiac.mcmc.checkpoints import first_release
from fermiac.storage import folder, records
from fermiac.storage.reading import Store
from fermiac.storage.writing import Writer

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Fields = TypeVar("Fields", bound="DataclassInstance")

VERSION = 2
_WAY_OUT = "fm.load opens what it holds; for a new run, choose another path or delete the store"


@dataclass
class Record:
    """The part of a commit that is about the run."""

    settings: dict[str, str]
    seed: list[Any]
    """Its entropy and its spawn key."""
    version: int = VERSION
    fallback: str = ""
    """The note on a function that could be traced, but proved wrong when compiled."""
    goal: list[Any] | None = None
    """`ess` and `draws`, of which one is None."""
    finished: bool = False
    keeps_draws: bool = False
    """The run was extended or continued, so none of its draws may be dropped."""
    state: dict[str, Any] = field(default_factory=dict)
    """The fields of its `RunState`."""
    files: dict[str, str] = field(default_factory=dict)
    """The name of the file in `.resume/` for each purpose."""


class Manifest:
    """A store as of its last commit, and the record and files that the next one will have."""

    def __init__(self, root: Path, new: Record) -> None:
        self.root, self.store = root, Store.at(root)
        self.record = self._recorded(self.store) if self.store else new
        self._written: set[Path] = set()

    def _recorded(self, store: Store) -> Record:
        if store.run is None:
            raise self.refusal("holds draws that .save wrote, which can't be resumed")
        if store.run.get("version", 1) > VERSION:
            raise self.refusal("was begun by a later version of fermiac; upgrade to resume it")
        try:
            fields = store.run if "version" in store.run else first_release.record_fields(store.run)
            return known_fields(Record, fields)
        except (KeyError, TypeError) as error:
            raise folder.damaged(self.root, f"its run has a fault ({error!r})") from None

    def refusal(self, reason: str) -> InputError:
        return InputError(f"the store {self.root} {reason}. {_WAY_OUT}")

    @property
    def has_draws(self) -> bool:
        return bool(self.store and self.store.table)

    def write(self, purpose: str, data: Any) -> None:
        """Under a new name, since the last commit may refer to an older file."""
        name = self.record.files[purpose] = f"{purpose}-{secrets.token_hex(4)}.npz"
        (self.root / folder.RESUME).mkdir(exist_ok=True)
        folder.write_file(path := self.root / folder.RESUME / name, records.packed(data))
        self._written.add(path)

    def read(self, purpose: str) -> Any:
        return records.unpacked(self.content(purpose))

    def content(self, purpose: str) -> bytes:
        try:
            return (self.root / folder.RESUME / self.record.files[purpose]).read_bytes()
        except (KeyError, FileNotFoundError):
            raise records.UnreadableError(f"{folder.RESUME}/{purpose} is missing") from None

    def commit(self, writer: Writer, facts: dict[str, Any]) -> None:
        writer.written |= self._written
        self._written = set()
        writer.commit(facts, asdict(self.record))

    def committed(self) -> Store:
        """Once a commit is in its place: read it, and delete the files that it doesn't name."""
        store = self.store = Store.at(self.root)
        assert store is not None
        for file in (self.root / folder.RESUME).iterdir():
            if file.name not in self.record.files.values():
                file.unlink()
        return store


def known_fields(kind: type[Fields], fields: dict[str, Any]) -> Fields:
    """A dataclass, without any fields that another release has added."""
    names = {field.name for field in dataclasses.fields(kind)}
    return kind(**{name: value for name, value in fields.items() if name in names})
