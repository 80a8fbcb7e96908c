"""Spreads the calls of a user's function over an executor's workers."""

import contextlib
import os
import pickle
import traceback
from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

from fermiac.backends.plain import Plain, Point, take
from fermiac.backends.workers import Parcel, Workers, gathered
from fermiac.errors import InputError

_TASKS_PER_WORKER = 2


class Remote:
    """Like `Plain`, on an executor. Closures and lambdas travel by cloudpickle."""

    def __init__(self, plain: Plain, executor: Executor) -> None:
        self._plain, self._executor, self._workers = plain, executor, Workers(executor)
        self._parcel = None
        if not getattr(executor, "has_threads", isinstance(executor, ThreadPoolExecutor)):
            try:
                # A new key for each run, since a function may change its own copy of its data.
                self._parcel = Parcel(os.urandom(16), _dumps(plain))
            except (TypeError, ValueError, pickle.PicklingError) as error:
                raise InputError(
                    f"the function or its args can't be sent to the executor: {error}. "
                    "Define it in a module that the workers can import"
                ) from error

    def map(self, points: Point, seeds: Sequence[Any], time_limit: float = 0) -> list[Any]:
        count = min(_TASKS_PER_WORKER * self._workers.slots(), len(seeds))
        size, longer = divmod(len(seeds), count)
        ends = [i * size + min(i, longer) for i in range(count + 1)]
        tasks = [(take(points, slice(a, b)), seeds[a:b], time_limit) for a, b in pairwise(ends)]
        if self._parcel is None:
            parts = gathered(self._executor.submit(self._plain.map, *task) for task in tasks)
            return [result for part in parts for result in part]
        try:
            replies = self._workers.map(_work, [self._parcel], tasks)
        except (ImportError, AttributeError) as error:  # the function's own come as replies
            raise InputError(f"the executor's workers can't load the function: {error}") from error
        return [result for reply in replies for result in _opened(reply)]


def _work(contents: list[Plain], task: tuple[Any, ...]) -> bytes:
    """In a worker: the pickled results or exception."""
    [plain] = contents
    try:
        return _dumps(plain.map(*task))
    except Exception as error:
        error.add_note(f"In the worker:\n{_traceback(error)}")
        # An exception whose class takes arguments of its own can't be rebuilt by calling that.
        with contextlib.suppress(Exception):
            pickle.loads(pickled := _dumps(error))
            return pickled
        return _dumps((type(error), tuple(map(str, error.args)), error.__notes__))


def _traceback(error: Exception) -> str:
    frames = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if file.startswith("<"):  # cloudpickle drops the names of files from code
            file = frame.f_globals.get("__file__", file)
        frames.append(traceback.FrameSummary(file, line, frame.f_code.co_name))
    return "".join(traceback.format_list(frames)).rstrip()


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
