"""What a log density returns after its value, kept as emcee keeps it."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import Point, take
from fermiac.model.calling import MismatchError
from fermiac.model.function import Function
from fermiac.model.parameters import Floats
from fermiac.model.returns import numeric_blobs
from fermiac.model.space import Space
from fermiac.tracing.tracer import UntraceableError
from fermiac.tracing.trees import leaves

Values = dict[str, NDArray[Any]]

_RECENT = 20_000  # calls; a draw is kept long before that many more are made
_CHECKED, _ERROR = 8, 1e-6  # draws at which compiled ones are compared, and how nearly


class Blobs:
    """Compiled code works them out again for the draws. An uncompiled function's are remembered,
    for recent calls and for the draws, so that no call is made twice.
    """

    def __init__(self, function: Function, space: Space) -> None:
        self._function, self._space = function, space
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

    def keep(self, positions: Floats) -> None:
        """These are draws, whose blobs will be asked for."""
        if self._recent:
            self._missing(self._points(self._space.natural(positions)[0]))

    def forget(self) -> None:
        """Those of the draws so far, which are safe elsewhere."""
        self._kept = {}

    def are_known(self, values: Values) -> bool:
        """Whether `at` needs no call of the function."""
        return not self._missing(self._points(values))

    def at(self, values: Values) -> NDArray[Any]:
        """For values with the axes (chain, draw), which the result has too."""
        points, rows = self._points(values), None
        if self._function.compiled:
            # Blobs that aren't numbers, or that disagree, come from the function itself.
            with contextlib.suppress(MismatchError, UntraceableError):
                rows = self._compiled(points)
        rows = self._uncompiled(points) if rows is None else rows
        return rows.reshape(*leaves(values)[0].shape[:2], *rows.shape[1:])

    def _compiled(self, points: Point) -> NDArray[Any]:
        function = self._function.reading(numeric_blobs)
        columns = function.batch(points)
        some = np.linspace(0, len(columns[0]) - 1, _CHECKED).astype(int)
        function.check(take(points, some), take(columns, some), _ERROR)
        if len({column.shape for column in columns}) > 1:
            return _stacked(list(zip(*columns, strict=True)))
        return np.asarray(columns[0] if len(columns) == 1 else np.stack(columns, 1))

    def _uncompiled(self, points: Point) -> NDArray[Any]:
        if missing := self._missing(points):
            results = self._function.results(take(points, [*missing.values()]))
            for key, result in zip(missing, results, strict=True):
                self._kept[key] = result[1:] if isinstance(result, tuple) else ()
        return _stacked([self._kept[key] for key in _keys(points)])

    def _missing(self, points: Point) -> dict[bytes, int]:
        """Keep those that are remembered, and give a row for each other distinct point."""
        missing = {}
        for i, key in enumerate(_keys(points)):
            if blob := self._kept.get(key) or self._recent.get(key) or self._older.get(key):
                self._kept[key] = blob
            elif key not in self._kept:
                missing[key] = i
        return missing

    def _points(self, values: Values) -> Point:
        return self._space.point({name: x.reshape(-1, *x.shape[2:]) for name, x in values.items()})


def _keys(points: Point) -> list[bytes]:
    table = np.hstack([np.asarray(x, float).reshape(len(x), -1) for x in leaves(points)])
    keys: list[bytes] = np.ascontiguousarray(table).view(f"V{8 * table.shape[1]}")[:, 0].tolist()
    return keys


def _stacked(rows: list[Any]) -> NDArray[Any]:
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
