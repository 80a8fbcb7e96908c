"""Adds draws to a store, and commits them."""

import json
import math
import warnings
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.results.draws import Draws
from fermiac.storage import folder
from fermiac.storage.chunks import STAMP, StoredArray, box
from fermiac.storage.layout import GROUP_OF, Table, facts_of, free_name, keyed, objects_note
from fermiac.storage.reading import Store

BLOCK = 1 << 20
"""Values, over all the arrays, that are written at a time."""
_CHUNK = 1 << 15  # values; a wide array has several side by side, so that its parts read quickly
_FEWEST_STEPS = 8


class Writer:
    """Nothing that it writes counts until `commit`. New chunks hold up to `steps` draws."""

    def __init__(self, root: Path, steps: int, store: Store | None = None) -> None:
        self._root, self._steps = root, steps
        self.written: set[Path] = set()
        """Files that must be on the disk before the commit."""
        self._metadata = dict(store.metadata) if store else {".zgroup": {"zarr_format": 2}}
        self._arrays: Table = dict(store.table) if store else {}
        self._changed = set() if store else {".zgroup"}
        self._arrays = {key: array for key, array in self._arrays.items() if key.role != "path"}
        self._metadata = {k: v for k, v in self._metadata.items() if not k.startswith("path/")}

    @property
    def table(self) -> Table:
        """The arrays as written so far."""
        return dict(self._arrays)

    def append(self, table: Table, kept: slice = slice(None), like: Table | None = None) -> None:
        """Add those draws, a block at a time. New arrays get a type that also holds `like`'s."""
        if not table:
            return
        chains, length = next(iter(table.values())).shape[:2]
        width = sum(math.prod(array.shape[2:]) for array in table.values())
        most = max(BLOCK // max(chains * width, 1), _FEWEST_STEPS)
        self._create({k: a for k, a in table.items() if k not in self._arrays}, most, like or table)
        rows, start = range(length)[kept], self._arrays[next(iter(table))].stored[1]
        for first in range(0, len(rows), most):
            some = rows[first : first + most]
            for key, array in table.items():
                block = array[:, some.start : some.stop : some.step]
                self._arrays[key] = self._noted(self._arrays[key].appended(block, 1, self.written))
        for group in dict.fromkeys(GROUP_OF[key.role] for key in table):
            path = f"{group}/{_axes(group)[1]}"
            index = StoredArray.described(self._root, path, self._metadata[f"{path}/.zarray"], b"")
            for first in range(start, start + len(rows), BLOCK):
                numbers = np.arange(first, min(first + BLOCK, start + len(rows)))
                index = self._noted(index.appended(numbers, 0, self.written))

    def commit(self, facts: dict[str, Any], run: dict[str, Any] | None = None) -> None:
        variables = [{**key._asdict(), "path": array.path} for key, array in self._arrays.items()]
        # As text, since netCDF and other homes of attributes take nothing nested.
        record = _json({"draws": facts, "variables": variables, "run": run})
        self._set(".zattrs", {folder.FORMAT: folder.VERSION, "fermiac": record})
        for name in self._changed:
            folder.write_file(self._root / name, _json(self._metadata[name]).encode())
        self.written |= {self._root / STAMP} if STAMP in self._changed else set()
        folder.sync(self.written | {path.parent for path in self.written})
        whole = {"zarr_consolidated_format": 1, "metadata": self._metadata}
        folder.write_file(self._root / folder.METADATA, _json(whole).encode(), durable=True)

    def _create(self, table: Table, most_steps: int, like: Table) -> None:
        steps = max(min(self._steps, most_steps), 1)
        for group in dict.fromkeys(GROUP_OF[key.role] for key in table):
            members = {key: array for key, array in table.items() if GROUP_OF[key.role] == group}
            chains, lead = next(iter(members.values())).shape[0], _axes(group)
            self._create_group(group)
            self._coordinate(group, lead[0], chains, chains)
            self._coordinate(group, lead[1], 0, max(steps, min(self._steps, _CHUNK)))
            taken = set(lead)
            names = [
                free_name(key.name if key.column is None else f"{key.name}_{key.column}", taken)
                for key in members
            ]
            for name, (key, array) in zip(names, members.items(), strict=True):
                inner = array.shape[2:]
                axes = [free_name(f"{name}_dim_{i}", taken) for i in range(len(inner))]
                for axis, size in zip(axes, inner, strict=True):
                    self._coordinate(group, axis, size, size)
                chunks = max(chains, 1), steps, *box(inner, _CHUNK // max(chains * steps, 1))
                dtype = np.result_type(array.dtype, like[key].dtype)
                empty = StoredArray(
                    self._root, f"{group}/{name}", (chains, 0, *inner), chunks, dtype
                )
                self._arrays[key] = self._declared(empty, [*lead, *axes])
        self._arrays = {key: self._arrays[key] for key in (*table, *self._arrays)}

    def _create_group(self, group: str) -> None:
        (self._root / group).mkdir(exist_ok=True)
        self._set(f"{group}/.zgroup", {"zarr_format": 2})
        created = datetime.now(UTC).isoformat()
        self._set(f"{group}/.zattrs", {"inference_library": "fermiac", "created_at": created})

    def _coordinate(self, group: str, axis: str, size: int, chunk: int) -> None:
        empty = StoredArray(self._root, f"{group}/{axis}", (0,), (max(chunk, 1),), np.dtype("<i8"))
        self._noted(self._declared(empty, [axis]).appended(np.arange(size), 0, self.written))

    def _declared(self, array: StoredArray, axes: list[str]) -> StoredArray:
        (self._root / array.path).mkdir(exist_ok=True)
        self._set(f"{array.path}/.zattrs", {"_ARRAY_DIMENSIONS": axes})
        return self._noted(array)

    def _noted(self, array: StoredArray) -> StoredArray:
        self._set(f"{array.path}/.zarray", array.zarray())
        return array

    def _set(self, name: str, value: dict[str, Any]) -> None:
        self._metadata[name] = value
        self._changed.add(name)


def save(draws: Draws, arrays: dict[str, Any], path: Any, overwrite: bool) -> None:
    """`arrays` has the draws' own by role, so that those on a disk are never read whole."""
    root, facts = folder.location(path), facts_of(draws)
    table: Table = {}
    for role, group in arrays.items():
        table |= (kept := keyed(role, group))
        for name in group.keys() - {key.name for key in kept}:
            if role == "values":
                raise InputError(f"{name} can't be saved: it holds neither numbers nor text")
            facts["notes"] = [*facts["notes"], objects_note(name)]
            warnings.warn(objects_note(name), stacklevel=3)
    with folder.claimed(root):
        folder.check_free(root, overwrite)
        with folder.replacement(root) as stage:
            writer = Writer(stage, draws.draws)
            writer.append(table)
            writer.append(keyed("path", draws.path or {}))
            writer.commit(facts)
        folder.forget_progress(root)


def _axes(group: str) -> tuple[str, str]:
    return "chain", "step" if group == "path" else "draw"


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist())
