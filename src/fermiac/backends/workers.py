"""Runs tasks on an executor, and sends what they have in common to each worker once.

A task names its parcels by key. A worker that lacks one says so, is sent it, and keeps it. Nothing
is assumed of a worker beforehand, so one may join or die at any time.
"""

from __future__ import annotations

import contextvars
import hashlib
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

_LIGHT = 20_000  # bytes; a lighter parcel goes with every task
_SPARE = 2**28  # bytes that a worker keeps, beyond twice what its heaviest task needs
_OVERHEAD = 1000  # bytes that keeping any parcel takes
_DELIVERIES = 2  # after which a task carries its parcels, so that it can't miss again
_ASSUMED_SLOTS = 32
_RECOUNT = 2.0  # seconds


class Parcel(NamedTuple):
    key: bytes
    pickled: bytes

    @staticmethod
    def of(value: Any) -> Parcel:
        pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        return Parcel(hashlib.sha256(pickled).digest(), pickled)


class _Miss(NamedTuple):
    worker: str | int
    """Its address in a Dask cluster, or else its process."""
    keys: frozenset[bytes]


class Workers:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._slots, self._counted = 0, -_RECOUNT

    def slots(self) -> int:
        """How many tasks can run at once. No executor has a public name for that."""
        if time.monotonic() - self._counted >= _RECOUNT:
            client = getattr(self._executor, "_client", None)
            threads = sum(client.nthreads().values()) if hasattr(client, "nthreads") else 0  # type: ignore[union-attr]
            self._slots = threads or getattr(self._executor, "_max_workers", _ASSUMED_SLOTS)
            self._counted = time.monotonic()
        return self._slots

    def map(
        self, function: Callable[..., Any], parcels: Sequence[Parcel], tasks: Sequence[Any]
    ) -> list[Any]:
        """`function(the parcels' contents, task)` for each task, in order."""
        keys = [parcel.key for parcel in parcels]
        carried = [parcel for parcel in parcels if len(parcel.pickled) < _LIGHT]
        replies: dict[int, Any] = {}
        waiting, deliveries = list(range(len(tasks))), 0
        while True:
            sent = (self._submit(keys, carried, function, tasks[i]) for i in waiting)
            replies.update(zip(waiting, gathered(sent), strict=True))
            waiting = [i for i in waiting if isinstance(replies[i], _Miss)]
            if not waiting:
                return list(replies.values())
            if deliveries == _DELIVERIES:
                carried = list(parcels)
                continue
            deliveries += 1
            gathered(
                self._submit(keys, [p for p in parcels if p.key in lacking], worker=worker)
                for worker, lacking in dict(replies[i] for i in waiting).items()
            )

    def _submit(self, *args: Any, worker: str | int | None = None) -> Future[Any]:
        aim = {"workers": [worker], "allow_other_workers": True} if isinstance(worker, str) else {}
        # Dask would take two equal tasks for one, and answer the second with the first's miss.
        return self._executor.submit(_work, os.urandom(16), _Sealed(args), **aim)


class _Sealed:
    """Hides a task's arguments from Dask, which would search them for tasks of its own."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self.args = args

    def __dask_tokenize__(self) -> int:
        return 0


def gathered(sent: Iterable[Future[Any]]) -> list[Any]:
    """The results. Whatever interrupts the wait cancels the tasks that are left."""
    futures: list[Future[Any]] = []
    try:
        futures.extend(sent)
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


class _Kept(NamedTuple):
    value: Any
    size: int
    task_size: int = 0


_kept: dict[bytes, _Kept] = {}
"""In a worker, with the least recently used first."""
_keeping = threading.Lock()


def _work(_: bytes, sealed: _Sealed) -> Any:
    keys, carried, *job = sealed.args
    with _keeping:
        for key, pickled in carried:
            if key not in _kept:
                _kept[key] = _Kept(pickle.loads(pickled), len(pickled))
        if lacking := frozenset(keys) - _kept.keys():
            return _Miss(_address(), frozenset(lacking))
        task_size = sum(_kept[key].size for key in keys)
        for key in keys:
            _kept[key] = _kept.pop(key)._replace(task_size=task_size)
        contents = [_kept[key].value for key in keys]
        if carried:
            _forget_the_oldest()
    # A forked worker would otherwise inherit the placement of the run that started it.
    return contextvars.Context().run(job[0], contents, job[1]) if job else None


def _forget_the_oldest() -> None:
    allowed = _SPARE + 2 * max(kept.task_size for kept in _kept.values())
    excess = sum(kept.size + _OVERHEAD for kept in _kept.values()) - allowed
    while excess > 0:
        excess -= _kept.pop(next(iter(_kept))).size + _OVERHEAD


def _address() -> str | int:
    try:
        return str(sys.modules["distributed"].get_worker().address)
    except (KeyError, ValueError):
        return os.getpid()
