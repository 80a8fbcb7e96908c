"""The user's own limit on evaluations. A `Budget` guides a method; this one it can't pass."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fermiac.errors import ConvergenceError


class OutOfEvaluationsError(ConvergenceError):
    """It is raised before the evaluations that would pass the limit are made."""


class Quota:
    """Of one call of a public function. There is no limit until `most` is set."""

    def __init__(self) -> None:
        self.most = math.inf
        self.calls = 0
        """Of the user's own function, by Python, including those of an attempt that was dropped."""
        self.counted: Callable[[], int] = int
        """The evaluations that the result would report, compiled or not."""
        self.cut_short = ""
        """The first task that had to end early, to leave evaluations for the others."""
        self._ceiling = math.inf

    @property
    def spent(self) -> int:
        return max(self.calls, self.counted())

    @property
    def left(self) -> float:
        return min(self.most, self._ceiling) - self.spent

    def admit(self, evaluations: int) -> None:
        """Raise unless so many more are allowed."""
        if evaluations > self.left:
            raise self.error()

    def call(self, calls: int, may_refuse: bool) -> None:
        """Count calls that are about to be made. `counted` may include them already."""
        if may_refuse and self.calls + calls > min(self.most, self._ceiling):
            raise self.error()
        self.calls += calls

    @contextmanager
    def up_to(self, total: float) -> Iterator[None]:
        """A lower limit for one task, so that some evaluations are left for the next."""
        before, self._ceiling = self._ceiling, min(self._ceiling, total)
        try:
            yield
        finally:
            self._ceiling = before

    def cut(self, task: str) -> None:
        self.cut_short = self.cut_short or task

    def error(self) -> OutOfEvaluationsError:
        return OutOfEvaluationsError(
            f"The run reached max_evaluations={self.most:.0f} before it was done; raise that."
        )
