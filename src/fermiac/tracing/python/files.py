"""Files that the function reads. They are data, and so are read once, while tracing."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fermiac.tracing.python.effects import is_data_file
from fermiac.tracing.python.handlers import handles
from fermiac.tracing.tracer import UntraceableError

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine


class TextFile:
    """An open file, whose position may move only where no other path can see it."""

    def __init__(self, machine: Machine, text: str) -> None:
        self._heap, self._text, self._taken = machine.heap, io.StringIO(text, "\n"), False

    def _rest(self) -> io.StringIO:
        if self._taken or not self._heap.exclusive(self):
            raise UntraceableError("how much of a file has been read isn't known")
        return self._text

    def read(self, size: int = -1) -> str:
        return self._rest().read(size)

    def readline(self) -> str:
        return self._rest().readline()

    def readlines(self) -> Any:
        return self._heap.born(self._rest().readlines())

    def close(self) -> None:
        return None

    def __next__(self) -> str:
        return next(self._rest())

    def __iter__(self) -> Iterator[str]:
        lines, self._taken = self._rest().readlines(), True  # a loop may stop at any of them
        return iter(lines)


def _text(file: str | os.PathLike[str], **options: Any) -> str:
    with open(file, **options) as opened:
        return str(opened.read())


@handles(open)
def _open(machine: Machine, file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
    if args or mode not in ("r", "rt") or not is_data_file(file):
        return NotImplemented
    return machine.heap.born(TextFile(machine, machine.natively(_text, file, **options)))
