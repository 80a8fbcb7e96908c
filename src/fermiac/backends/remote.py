"""Spreads the calls of a user's function over an executor's workers."""

import contextlib
import os
import pickle
import traceback
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from fermiac.backends.plain import Plain, Point, hushed, take
from fermiac.errors import InputError

_TASKS_PER_WORKER = 2
_LIGHT = 50_000  # bytes; a heavier function is sent only to workers that ask for it
_MOST_KNOWN = 4
_known: dict[bytes, Plain] = {}


class Remote:
    """Like `Plain`, on an executor. Closures and lambdas travel by cloudpickle."""

    def __init__(self, plain: Plain, executor: Executor) -> None:
        self._plain, self._executor, self._key = plain, executor, os.urandom(16)
        self._pickled = b""
        if not isinstance(executor, ThreadPoolExecutor):
            try:
                self._pickled = _dumps(plain)
            except (TypeError, ValueError, pickle.PicklingError) as error:
                raise InputError(
                    f"the function or its args can't be sent to the executor: {error}. "
                    "Define it in a module that the workers can import"
                ) from error

    def map(self, points: Point, seeds: Sequence[Any], patience: float = 0) -> list[Any]:
        # Executors have no public count of their workers; the standard ones have this.
        workers = getattr(self._executor, "_max_workers", 32)
        size = -(-len(seeds) // (_TASKS_PER_WORKER * workers))
        tasks = [
            (take(points, slice(i, i + size)), seeds[i : i + size], patience)
            for i in range(0, len(seeds), size)
        ]
        futures: list[Future[Any]] = []
        try:
            if not self._pickled:
                with hushed():  # threads share the warning filters, and restore them in any order
                    futures += [self._executor.submit(self._plain.map, *task) for task in tasks]
                    return [result for future in futures for result in future.result()]
            first = self._pickled if len(self._pickled) < _LIGHT else b""
            futures += [self._executor.submit(_work, self._key, first, *task) for task in tasks]
            for i, task in enumerate(tasks):
                if not first and not futures[i].result():
                    futures[i] = self._executor.submit(_work, self._key, self._pickled, *task)
            return [result for future in futures for result in _opened(future.result())]
        finally:
            for future in futures:
                future.cancel()


def _work(key: bytes, pickled: bytes, *task: Any) -> bytes:
    """In a worker: the pickled results or exception, or nothing if it needs the function."""
    if not (plain := _known.get(key)):
        if not pickled:
            return b""
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        plain = _known[key] = pickle.loads(pickled)
    try:
        return _dumps(plain.map(*task))
    except Exception as error:
        note = "In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
        error.add_note(note)
        # An exception whose class takes arguments of its own can't be rebuilt by calling that.
        with contextlib.suppress(Exception):
            pickle.loads(pickled := _dumps(error))
            return pickled
        return _dumps((type(error), tuple(map(str, error.args)), error.__notes__))


def _opened(pickled: bytes) -> list[Any]:
    reply = pickle.loads(pickled)
    if isinstance(reply, list):
        return reply
    if isinstance(reply, tuple):
        kind, args, notes = reply
        reply = kind.__new__(kind, *args)
        reply.__notes__ = notes
    raise reply


def _dumps(value: Any) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(value))
