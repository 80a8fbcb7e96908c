"""Notes that traced code keeps in each lane, for Python to read after the launch.

Code deep inside a method's loop asks for its observer's `notebook`, and the kernel carries that
through every loop and branch. So no method has to know what is being watched.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from fermiac.tracing.control import Cell


class Observer(Protocol):
    def settings(self) -> Any:
        """A record of arrays for the next launch, shared by all lanes."""

    def blank(self, settings: Any) -> Any:
        """Traced: a lane's notes at the start of a launch."""

    def merge(self, first: Any, second: Any) -> Any:
        """Traced: the notes of a lane that was run in two parts."""

    def review(self, notes: Any, can_repeat: bool) -> bool:
        """Read the notes, a row for each lane. True asks for the launch to be made again."""


class Notebook(NamedTuple):
    settings: Any
    notes: Cell


class MissingNotebook(BaseException):
    """The kernel must be traced again with this observer. Methods' handlers let it through."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer


_notebooks: ContextVar[dict[Observer, Notebook] | None] = ContextVar("notebooks", default=None)


@contextmanager
def observing(notebooks: dict[Observer, Notebook] | None) -> Iterator[None]:
    """With None, nothing is noted: a subroutine's graph has no way to hand notes out."""
    token = _notebooks.set(notebooks)
    try:
        yield
    finally:
        _notebooks.reset(token)


def notebook(observer: Observer) -> Notebook | None:
    notebooks = _notebooks.get()
    if notebooks is not None and observer not in notebooks:
        raise MissingNotebook(observer)
    return None if notebooks is None else notebooks[observer]
