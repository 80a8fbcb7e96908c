"""A progress bar that appears only once the work has proved long."""

import sys
import time
from typing import Any, Self

_QUIET_SECONDS = 2.0


class Progress:
    """By default it shows in a terminal or notebook; `show` forces it on or off."""

    def __init__(self, show: bool | None, unit: str) -> None:
        watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._show = watched if show is None else show
        self._from = time.monotonic() + (0 if show else _QUIET_SECONDS)
        self._unit = unit
        self._bar: Any = None
        self._stage = ""

    def update(self, stage: str, done: float, total: float | None) -> None:
        """`total` may be an estimate that changes."""
        if not self._show or time.monotonic() < self._from:
            return
        if self._bar is None or stage != self._stage:
            from tqdm import tqdm

            self.close()
            self._bar = tqdm(
                desc=stage, initial=done, unit=self._unit, unit_scale=True, leave=False
            )
        self._stage, self._bar.total = stage, total
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
