"""How a run calls the user's functions, and how it starts again if compiled code proves wrong."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import TypeVar

from fermiac.backends.placement import placed
from fermiac.errors import InputError, warn
from fermiac.model.quota import Quota

Result = TypeVar("Result")

_NOTICEABLE_SECONDS = 2.0


@dataclass(frozen=True)
class Calling:
    """How a run calls the user's functions."""

    compile: bool = True
    note: str = "compile=False: the function runs uncompiled."
    executor: Executor | None = None
    vectorized: bool = False
    device: str = "cpu"
    quota: Quota = field(default_factory=Quota, compare=False)

    def why_not_compiled(self, reason: Exception) -> str:
        """The note for a function that has to run uncompiled, which a GPU can't do."""
        if self.device != "cpu":
            raise InputError(
                f"device={self.device!r} runs only compiled code, and the function can't be "
                f"compiled: {str(reason).rstrip('.')}. Rewrite that, or use device='cpu'"
            ) from reason
        return f"The function runs uncompiled: {reason}"


class MismatchError(Exception):
    """A compiled function disagrees with the user's own."""


def checked(job: Callable[[Calling], Result], calling: Calling) -> Result:
    """The job's result; from a second, uncompiled attempt if its compiled function proves wrong."""
    start = time.monotonic()
    with placed(calling.device, calling.executor):
        try:
            return job(calling)
        except MismatchError as mismatch:
            note = calling.why_not_compiled(mismatch)
        if time.monotonic() - start > _NOTICEABLE_SECONDS:
            warn(f"The run is starting again, and will be slower. {note}")
        return job(replace(calling, compile=False, note=note))
