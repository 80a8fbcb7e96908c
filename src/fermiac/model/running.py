"""What every long call does around its statistics: progress, timing, Ctrl-C and reporting.

A public function makes one `Supervisor`, and hands its work to `Supervisor.run`. When to stop, and
what counts as a problem, are the method's own rules and are not decided here.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol, TypeVar

from fermiac.backends.kernel import Stopwatch, stopwatch
from fermiac.errors import ConvergenceError, report_problems
from fermiac.model.calling import Calling, MismatchError, checked
from fermiac.model.progress import Progress
from fermiac.model.quota import OutOfEvaluationsError


class HasProblems(Protocol):
    @property
    def problems(self) -> list[str]: ...


Result = TypeVar("Result", bound=HasProblems)

INTERRUPTED = "The run was interrupted before it was checked."


class Clock:
    """Seconds in each stage, with tracing and compiling counted apart. It is only for reports."""

    def __init__(self) -> None:
        self.watch = Stopwatch()
        self._spent: defaultdict[str, float] = defaultdict(float)
        self._stage, self._since = "", 0.0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        outer = self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def seconds(self, *stages: str) -> dict[str, float]:
        """Of compiling, and of these stages, up to this moment."""
        self._switch(self._stage)
        return {"compile": self.watch.compiling} | {name: self._spent[name] for name in stages}

    def _switch(self, stage: str) -> str:
        now, before = time.perf_counter() - self.watch.compiling, self._stage
        self._spent[before] += now - self._since
        self._stage, self._since = stage, now
        return before


class Supervisor:
    """Oversees one call of a public function. `progress` is that call's argument."""

    def __init__(self, progress: bool | None) -> None:
        self.progress, self.clock = Progress(progress), Clock()
        self.interrupted = False
        """Whether Ctrl-C has cut some work short."""

    def run(
        self, attempt: Callable[[Calling], Result], calling: Calling, must_meet_goal: bool
    ) -> Result:
        """Make the `attempt`, and again uncompiled if its compiled function proves wrong.

        The result's problems are raised as a `ConvergenceError` if it `must_meet_goal`. If not, or
        after Ctrl-C, they are a warning.
        """

        def shown(now: Calling) -> Result:
            if calling.compile and not now.compile:
                self.progress.restart("started again, uncompiled")
            return attempt(now)

        token = stopwatch.set(self.clock.watch)
        try:
            with self.progress:
                result = checked(shown, calling)
        except OutOfEvaluationsError as error:
            raise ConvergenceError(f"{error} It had made no draws yet.") from None
        finally:
            stopwatch.reset(token)
        report_problems(result, must_meet_goal and not self.interrupted)
        return result

    def keeping_work(
        self, work: Callable[[], Result], so_far: Callable[[str], Result | None]
    ) -> Result:
        """Do the `work`, but lose none of it if it is cut short.

        `so_far(problem)` is the result of what has been done, with that among its problems, or None
        if there is nothing yet. It must not call the user's function. Ctrl-C returns it. Any
        exception carries it as `.result`, as does the `ConvergenceError` at the user's limit.
        """
        try:
            return work()
        except KeyboardInterrupt:
            if (result := so_far(INTERRUPTED)) is None:
                raise
            self.interrupted = True
            return result
        except MismatchError:  # `run` starts again, and this work was wrong
            raise
        except OutOfEvaluationsError as error:
            if (result := so_far(str(error))) is None:
                raise
        except Exception as error:
            with suppress(AttributeError):  # some exceptions take no attributes
                error.result = so_far(f"The run was ended by {error!r}.")  # type: ignore[attr-defined]
            raise
        report_problems(result, must_meet_goal=True)
        return result
