"""The results of slow kernel calls in set-up and warm-up, which a replay reads back."""

import hashlib
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import memo, stopwatch
from fermiac.mcmc.checkpoints.snapshot import digest, pack, unpack
from fermiac.storage.folder import naming

_HEADER = struct.Struct("<32sQI")  # the call's key, and the length and checksum of its results
_SLOW = 0.002  # seconds
_BYTES_A_SECOND = 2e6  # results that come faster than this are not worth their room
_SYNC_EVERY = 5.0  # seconds


class Journal:
    """A call is known by its number and its arguments. Any that is missing is simply made again."""

    def __init__(self, path: Path) -> None:
        self._path, self._calls, self._synced = path, 0, time.monotonic()
        self._places: dict[bytes, tuple[int, int]] = {}
        self._end = 0
        self.is_open = False
        """To new entries: not until the function is known to be the one that made the others."""
        self.keeps_all = False
        """For a noisy function, whose calls can't be repeated."""
        path.touch()
        with path.open("rb") as file:
            total = path.stat().st_size
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                key, size, checksum = _HEADER.unpack(header)
                if not 0 < size <= total or zlib.crc32(file.read(size)) != checksum:
                    break
                self._places[key], self._end = (file.tell() - size, size), file.tell()

    def __len__(self) -> int:
        return len(self._places)

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = memo.set(self._results)
        try:
            yield
        finally:
            memo.reset(token)

    def _results(self, name: str, args: list[Any], call: Callable[[], list[Any]]) -> list[Any]:
        self._calls += 1
        text = digest([self._calls, name], [np.asarray(x) for x in args])
        key = hashlib.sha256(text.encode()).digest()
        if key in self._places:
            return self._read(*self._places[key])
        token, start = memo.set(None), _working_time()  # the user's function may run kernels too
        try:
            results = call()
        finally:
            memo.reset(token)
        spent = _working_time() - start
        is_slow = spent > _SLOW + sum(x.nbytes for x in results) / _BYTES_A_SECOND
        if self.is_open and (is_slow or self.keeps_all):
            self._write(key, pack(results))
        return results

    def _read(self, start: int, size: int) -> list[NDArray[Any]]:
        with self._path.open("rb") as file:
            file.seek(start)
            return unpack(file.read(size))

    def _write(self, key: bytes, data: bytes) -> None:
        with naming(self._path), self._path.open("r+b") as file:
            file.seek(self._end)  # over any entry that a crash cut short
            file.write(_HEADER.pack(key, len(data), zlib.crc32(data)) + data)
            file.flush()
            if time.monotonic() > self._synced + _SYNC_EVERY:
                os.fsync(file.fileno())
                self._synced = time.monotonic()
            self._places[key], self._end = (file.tell() - len(data), len(data)), file.tell()


def _working_time() -> float:
    watch = stopwatch.get()
    return time.perf_counter() - (watch.compiling if watch else 0)
