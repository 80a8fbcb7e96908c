"""What a log density returns after its value, kept as emcee keeps it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import Point, take
from fermiac.tracing.trees import leaves

_RECENT = 20_000  # calls; a draw is kept long before that many more are made


class Blobs:
    """Remembers those of recent calls, and of draws for good, so that no call is made twice."""

    def __init__(self) -> None:
        self._kept: dict[bytes, Any] = {}
        self._recent: dict[bytes, Any] = {}
        self._older: dict[bytes, Any] = {}

    def observe(self, points: Point, results: list[Any]) -> None:
        if tuple not in set(map(type, results)):
            return
        if len(self._recent) > _RECENT:
            self._older, self._recent = self._recent, {}
        for key, result in zip(_keys(points), results, strict=True):
            if isinstance(result, tuple):
                self._recent[key] = result[1:]

    def keep(self, points: Point) -> None:
        for key in _keys(points):
            if blob := self._kept.get(key) or self._recent.get(key) or self._older.get(key):
                self._kept[key] = blob

    def forget(self) -> None:
        """Those of the draws so far, which are safe elsewhere."""
        self._kept = {}

    def missing(self, points: Point) -> dict[bytes, int]:
        """A row for each distinct point whose blobs aren't known."""
        self.keep(points)
        return {key: i for i, key in enumerate(_keys(points)) if key not in self._kept}

    def at(self, points: Point, call: Callable[[Point], list[Any]]) -> NDArray[Any]:
        """A row for each point. `call` gives the function's results at any that were forgotten."""
        if missing := self.missing(points):
            for key, result in zip(missing, call(take(points, [*missing.values()])), strict=True):
                self._kept[key] = result[1:] if isinstance(result, tuple) else ()
        return stacked([self._kept[key] for key in _keys(points)])


def _keys(points: Point) -> list[bytes]:
    table = np.hstack([np.asarray(x, float).reshape(len(x), -1) for x in leaves(points)])
    keys: list[bytes] = np.ascontiguousarray(table).view(f"V{8 * table.shape[1]}")[:, 0].tolist()
    return keys


def stacked(rows: list[Any]) -> NDArray[Any]:
    """A plain array if the blobs are alike, without an axis for a single one."""
    try:
        array = np.array(rows)
        if array.dtype.kind in "US" and not all(isinstance(x, str | bytes) for x in rows[0]):
            raise ValueError("numbers would turn into text")
    except ValueError:
        array = np.empty((len(rows), max(map(len, rows))), dtype=object)
        for i, row in enumerate(rows):
            for j, blob in enumerate(row):
                array[i, j] = blob
    return array[:, 0] if array.shape[1] == 1 else array
