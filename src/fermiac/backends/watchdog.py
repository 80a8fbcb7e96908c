"""Ends a call that takes far too long, as an ODE solver's does at an absurd point."""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Sized
from typing import TypeVar

Result = TypeVar("Result")

AFTER_A_HANG = 20  # once a probe has hung, the others get this much less time
_PAUSE = 0.025  # seconds between looks
_LEAST_SECONDS = 1.0  # for a probe, or as long as this many ordinary calls:
_ORDINARY_CALLS = 400


class TimeLimit:
    """How long a probe of one function may take, learnt from its ordinary calls."""

    def __init__(self) -> None:
        self._seconds_per_call, self._has_hung = 0.0, False

    def timed(self, calls: Callable[[float], Result], count: int, are_probes: bool) -> Result:
        """`calls(seconds)` makes `count` calls, each within that time; 0 is no limit."""
        limit = 0.0
        if are_probes:  # until a call has been timed, there is no telling what is too long
            limit = max(_LEAST_SECONDS, _ORDINARY_CALLS * (self._seconds_per_call or 1e3))
            limit /= AFTER_A_HANG if self._has_hung else 1
        start = time.perf_counter()
        result = calls(limit)
        seconds = time.perf_counter() - start
        if not (are_probes and self._seconds_per_call):
            self._seconds_per_call = seconds / count
        elif seconds > limit + 20 * count * self._seconds_per_call:
            self._has_hung = True
        return result


class Watchdog:
    """Raises `Overdue` in this thread if `done` doesn't grow for `seconds`; never, if they are 0.

    It takes effect when Python code next runs. Only probes are watched: points that a search
    tries, or that lie far beyond all draws.
    """

    class Overdue(BaseException):
        """Not an Exception, so that the function's own handlers let it through."""

    def __init__(self, seconds: float, done: Sized) -> None:
        self._seconds, self._done, self._thread = seconds, done, threading.get_ident()
        self._count, self._since = -1, 0.0

    def __enter__(self) -> None:
        if self._seconds:
            _patrol.add(self)

    def __exit__(self, *_: object) -> None:
        if self._seconds:
            _patrol.discard(self)

    def bites(self, now: float) -> bool:
        if len(self._done) > self._count:
            self._count, self._since = len(self._done), now
        if now - self._since < self._seconds:
            return False
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self._thread), ctypes.py_object(self.Overdue)
        )
        return True


class _Patrol:
    """One thread serves batch after batch, since starting one costs as much as many cheap calls."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._running = threading.Lock(), False
        self._dogs: set[Watchdog] = set()

    def add(self, dog: Watchdog) -> None:
        with self._lock:
            if not self._running:
                threading.Thread(target=self._watch, daemon=True).start()
                self._running = True
            self._dogs.add(dog)

    def discard(self, dog: Watchdog) -> None:
        with self._lock:
            self._dogs.discard(dog)

    def _watch(self) -> None:
        while True:
            time.sleep(_PAUSE)
            with self._lock:
                self._dogs = {dog for dog in self._dogs if not dog.bites(time.monotonic())}
                if not self._dogs:
                    self._running = False
                    return


_patrol = _Patrol()
if hasattr(os, "register_at_fork"):  # a child has none of the threads
    os.register_at_fork(after_in_child=_patrol.reset)
