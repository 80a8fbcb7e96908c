"""Opens a store. Large draws stay on the disk, and are read a part at a time."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.results.angles import unwrapped
from fermiac.results.diagnostics import Diagnostics, diagnose
from fermiac.results.draws import Draws
from fermiac.results.estimate import Estimate
from fermiac.results.summary import Summary
from fermiac.storage import folder
from fermiac.storage.chunks import STAMP, ReplacedError, StoredArray, box
from fermiac.storage.layout import FACTS, Columns, Key, Table, named

_IN_MEMORY = 1 << 22  # values; fewer are read at once, and more in slabs of this size
_MOST_JUDGED = 1 << 21  # draws of one component, whose diagnosis needs ten times their room
_TRIES, _PAUSE = 50, 0.1


class Store:
    """What a store held at its latest commit."""

    def __init__(self, root: Path, metadata: dict[str, Any]) -> None:
        self.metadata = metadata
        try:
            record = json.loads(metadata[".zattrs"]["fermiac"])
            self.facts: dict[str, Any] = record["draws"]
            self.run: dict[str, Any] | None = record["run"]
            stamp = json.dumps(metadata.get(STAMP)).encode()
            self.table: Table = {
                Key(v["role"], v["name"], v["column"]): StoredArray.described(
                    root, v["path"], metadata[f"{v['path']}/.zarray"], stamp
                )
                for v in record["variables"]
            }
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise folder.damaged(root, f"its metadata has a fault ({error!r})") from None
        if self.table and not (root / STAMP).exists():
            raise folder.damaged(root, f"{STAMP} is missing")

    @staticmethod
    def at(root: Path) -> "Store | None":
        metadata = folder.read_metadata(root)
        return None if metadata is None else Store(root, metadata)


def load(path: str | PathLike[str]) -> Draws:
    """Open the draws in a store, even while its run goes on or after it was killed.

    Up to some 30 MB are read at once. Beyond that, arrays are read when they are asked for.

    Parameters
    ----------
    path : str or path
        The folder that ``Draws.save`` or ``sample(store=)`` wrote, in this release or before.

    Returns
    -------
    Draws
        As of the last commit. If the run has not finished, its ``problems`` say so.

    Raises
    ------
    InputError
        If there is no store there, or it is damaged, or its run has no draws yet.

    Examples
    --------
    >>> import tempfile
    >>> import fermiac as fm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     draws = fm.sample(lambda x: -x * x, 0.0, draws=500, seed=1, store=folder)
    ...     fm.load(folder)["x"].shape
    (16, 500)
    """
    root = folder.location(path)
    for _ in range(_TRIES):
        with suppress(folder.BusyError, ReplacedError):
            return _load(root)
        time.sleep(_PAUSE)  # a run is putting new draws in the place of the old
    return _load(root)


def _load(root: Path) -> Draws:
    if folder.is_half_replaced(root):
        with folder.claimed(root):
            pass
    store = Store.at(root)
    if store and store.table:
        return assemble(store.table, store.facts)
    if store or folder.is_ours(root):
        raise InputError(
            f"{root} has no draws yet: its run is still in warm-up, or was stopped there. "
            "The same call of fm.sample resumes it"
        )
    raise InputError(f"{root} {'is not a fermiac store' if root.exists() else 'does not exist'}")


def assemble(table: Table, facts: dict[str, Any]) -> Draws:
    evidence = facts["log_evidence"]
    others = {name: facts[name] for name in (*FACTS, "superchains")}
    others["angles"] = [tuple(angle) for angle in facts.get("angles", ())]
    if evidence is not None:
        history = [tuple(entry) for entry in evidence["history"]]
        others["log_evidence"] = Estimate(**evidence | {"history": history})
    others["path"] = dict(_OnDemand(named("path", table))) or None
    values, stats, extras = (named(role, table) for role in ("values", "stats", "extras"))
    if sum(math.prod(a.shape) for key, a in table.items() if key.role != "positions") > _IN_MEMORY:
        return StoredDraws(values, stats, extras, facts["most_judged"], others)
    return Draws(_OnDemand(values), stats=_OnDemand(stats), extras=_OnDemand(extras), **others)


class _OnDemand(Mapping[str, NDArray[Any]]):
    def __init__(self, arrays: dict[str, Any], steps: slice = slice(None)) -> None:
        self.arrays, self._steps = arrays, steps

    def __getitem__(self, name: str) -> NDArray[Any]:
        array = self.arrays[name]
        return array.read(self._steps) if isinstance(array, Columns) else array[:, self._steps]

    def __contains__(self, name: object) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)


class StoredDraws(Draws):
    """Draws too large to hold. ``draws[name]`` reads that array anew each time."""

    def __init__(
        self,
        values: dict[str, Any],
        stats: dict[str, Any],
        extras: dict[str, Any],
        most_judged: int,
        others: dict[str, Any],
    ) -> None:
        size = next(iter(values.values())).shape[:2]
        super().__init__({"": np.broadcast_to(0, size)}, **others)
        self._values, self.most_judged = values, most_judged
        self._stored = {"values": values, "stats": stats, "extras": extras}
        self.stats, self.extras = _OnDemand(stats), _OnDemand(extras)  # type: ignore[assignment]

    def __getitem__(self, name: str) -> NDArray[Any]:
        return np.asarray(super().__getitem__(name))

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self.extras

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(
            unwrapped(Components(self._stored["values"], self.most_judged), self.angles)
        )

    @cached_property
    def divergences(self) -> int:
        return count_true(self._stored["stats"].get("diverging"))

    def summary(self) -> Summary:
        summary, judged = super().summary(), self.diagnostics.values.shape[1]
        if judged == self.draws:
            return summary
        note = f"These figures are of {judged:,} evenly spaced draws in each chain."
        return replace(summary, notes=[*summary.notes, note])

    def _by_role(self) -> dict[str, Any]:
        return self._stored

    def _outputs(self, f: Callable[..., Any]) -> tuple[NDArray[Any], str]:
        values, extras = self._stored["values"], self._stored["extras"]
        width = sum(math.prod(array.shape[2:]) for array in (*values.values(), *extras.values()))
        step, results = max(_IN_MEMORY // (self.chains * width), 1), []
        for start in range(0, self.draws, step):
            steps = slice(start, start + step)
            part = Draws(_OnDemand(values, steps), extras=_OnDemand(extras, steps))
            outputs, note = part._outputs(f)
            results.append(outputs.copy())  # a view would keep its whole block in memory
        return np.concatenate(results, axis=1), note


def count_true(array: StoredArray | None) -> int:
    if array is None:
        return 0
    step = max(_IN_MEMORY // array.shape[0], 1)
    return sum(
        int(np.count_nonzero(array[:, i : i + step])) for i in range(0, array.shape[1], step)
    )


class Components:
    """Stored values for diagnostics: of shape (chain, draw, k), and read as ``[:, :, a:b]``.

    Beyond a limit, which `most_judged` may raise, only evenly spaced draws are seen.
    """

    ndim = 3

    def __init__(self, values: dict[str, StoredArray], most_judged: int) -> None:
        chains, draws = next(iter(values.values())).shape[:2]
        self._steps = slice(0, draws, math.ceil(chains * draws / max(most_judged, _MOST_JUDGED)))
        draws = len(range(draws)[self._steps])
        self._slabs: list[tuple[StoredArray, tuple[slice, ...]]] = []
        ends = [0]
        for array in values.values():
            inner = array.shape[2:]
            sides = box(inner, _IN_MEMORY // (chains * draws))
            for place in np.ndindex(*(-(-n // side) for n, side in zip(inner, sides, strict=True))):
                cuts = [
                    slice(i * s, min(i * s + s, n))
                    for i, s, n in zip(place, sides, inner, strict=True)
                ]
                self._slabs.append((array, tuple(cuts)))
                ends.append(ends[-1] + math.prod(cut.stop - cut.start for cut in cuts))
        self._ends, self.shape = np.array(ends), (chains, draws, ends[-1])
        self._lock = threading.Lock()
        self._held: tuple[int, NDArray[Any]] = -1, np.empty(0)

    def __getitem__(self, index: tuple[slice, slice, slice]) -> NDArray[Any]:
        start, stop, _ = index[2].indices(self.shape[2])
        parts = []
        with self._lock:
            while start < stop:
                number = int(np.searchsorted(self._ends, start, side="right")) - 1
                first = self._ends[number]
                parts.append(self._slab(number)[:, :, start - first : stop - first].astype(float))
                start += parts[-1].shape[2]
            if stop == self.shape[2]:
                self._held = -1, np.empty(0)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def _slab(self, number: int) -> NDArray[Any]:
        if self._held[0] != number:
            self._held = -1, np.empty(0)
            array, cuts = self._slabs[number]
            self._held = (
                number,
                array[(slice(None), self._steps, *cuts)].reshape(*self.shape[:2], -1),
            )
        return self._held[1]
