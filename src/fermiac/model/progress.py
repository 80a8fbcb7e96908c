"""A progress bar that appears only once the work has proved long."""

import sys
import threading
import time
from typing import Any, Self

_QUIET_SECONDS = 2.0
_TICK_SECONDS = 1.0
_OPEN_ENDED = "{desc}: {postfix[0]} so far"
_MEASURED = "{desc}: {percentage:3.0f}%|{bar}| {postfix[0]} so far, {remaining} left"


class Progress:
    """By default it shows in a terminal or notebook; `show` forces it on or off.

    Inside its `with` block the clock keeps ticking, since a slow function can take minutes between
    updates, or before the first.
    """

    def __init__(self, show: bool | None) -> None:
        watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._show = watched if show is None else show
        self._began, self._quiet = time.monotonic(), 0 if show else _QUIET_SECONDS
        self._state: tuple[str, float, float | None] = "starting", 0, None
        self._bar: Any = None
        self._remark = ""
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def update(self, stage: str, done: float, total: float | None) -> None:
        """`total` may be an estimate that changes."""
        self._state = stage + self._remark, done, total
        if self._show:
            self._draw()

    def restart(self, remark: str) -> None:
        """The work begins again, and every stage from now on says why."""
        self._remark = f" ({remark})"
        self.update("starting", 0, None)

    def _tick(self) -> None:
        while not self._ended.wait(_TICK_SECONDS):
            self._draw(refresh=True)

    def _draw(self, refresh: bool = False) -> None:
        if (seconds := time.monotonic() - self._began) < self._quiet:
            return
        from tqdm import tqdm

        with self._lock:
            stage, done, total = self._state
            clock, layout = [tqdm.format_interval(seconds)], _MEASURED if total else _OPEN_ENDED
            if self._bar is None or stage != self._bar.desc or done < self._bar.n:
                self._close_bar()
                self._bar = tqdm(
                    desc=stage,
                    initial=done,
                    total=total,
                    bar_format=layout,
                    postfix=clock,
                    leave=False,
                )
            self._bar.total, self._bar.bar_format, self._bar.postfix = total, layout, clock
            if done > self._bar.n:
                self._bar.update(done - self._bar.n)
            if refresh:
                self._bar.refresh()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def __enter__(self) -> Self:
        if self._show:
            self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._ticker.is_alive():
            self._ticker.join()
        self._close_bar()
