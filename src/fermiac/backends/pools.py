"""Makes an executor of a `multiprocessing` pool, which is what emcee's users have."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

from fermiac.errors import InputError

_PAUSE = 0.2  # seconds between looks for a dead worker


class PoolExecutor(Executor):
    """The pool stays the user's to close. It may also be one of the `multiprocess` package."""

    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self.has_threads = any(kind.__name__ == "ThreadPool" for kind in type(pool).__mro__)
        if size := getattr(pool, "_processes", None):
            self._max_workers = size

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = _Task(list(getattr(self._pool, "_pool", ())))
        future.set_running_or_notify_cancel()  # a pool can't take a task back
        try:
            self._pool.apply_async(fn, args, kwargs, future.set_result, future.set_exception)
        except ValueError as error:
            raise InputError(
                "the pool that was given as executor is closed; make the call inside its with block"
            ) from error
        return future


class _Task(Future[Any]):
    """A pool replaces a worker that dies, and would wait for its task for ever."""

    def __init__(self, workers: list[Any]) -> None:
        super().__init__()
        self._workers = [worker for worker in workers if worker.exitcode is None]

    def result(self, timeout: float | None = None) -> Any:
        while timeout is None and not self._has_ended():
            for code in filter(None, (worker.exitcode for worker in self._workers)):
                raise BrokenExecutor(f"a worker of the pool died, with exit code {code}")
        return super().result(timeout)

    def _has_ended(self) -> bool:
        try:
            self.exception(_PAUSE)
        except TimeoutError:
            return False
        return True
