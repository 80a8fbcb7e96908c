"""Ends a call that takes far too long, as an ODE solver's does at an absurd point."""

import ctypes
import threading
from collections.abc import Sized


class Watchdog:
    """Raises `Overdue` in this thread if `done` doesn't grow for `seconds`; never, if they are 0.

    It takes effect when Python code next runs. Only probes are watched: points that a search
    tries, or that lie far beyond all draws.
    """

    class Overdue(BaseException):
        """Not an Exception, so that the function's own handlers let it through."""

    def __init__(self, seconds: float, done: Sized) -> None:
        self._seconds, self._done = seconds, done

    def __enter__(self) -> None:
        if self._seconds:
            self._ended = threading.Event()
            threading.Thread(target=self._watch, args=(threading.get_ident(),), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        if self._seconds:
            self._ended.set()

    def _watch(self, thread: int) -> None:
        before = -1
        while before < (before := len(self._done)):
            if self._ended.wait(self._seconds):
                return
        if not self._ended.is_set():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread), ctypes.py_object(self.Overdue)
            )
