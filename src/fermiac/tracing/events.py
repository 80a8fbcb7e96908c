"""What happened during one call of a compiled function, besides its result.

Compiled code can't raise, and runs both sides of most branches. So each call also gives a status,
and the set of branches that Python would have taken. Both are constants, and cost nothing, for a
function with no branch and no way to fail.
"""

import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from fermiac.graph.nodes import INT, Node, cast

DEFAULT_LOOP_BUDGET = 10**10
"""Some seconds' work. A random walk of 10**7 steps takes a tenth of it."""

_budget: ContextVar[Node | int] = ContextVar("budget", default=DEFAULT_LOOP_BUDGET)


@contextmanager
def loop_budget(operations: Node | int) -> Iterator[None]:
    """Set how much rough arithmetic one call may do in all its loops of unknown length.

    It applies to the functions interpreted inside the block, and may be known only at run time.
    """
    token = _budget.set(operations)
    try:
        yield
    finally:
        _budget.reset(token)


def current_budget() -> Node:
    return cast(_budget.get(), INT)


class Failure(NamedTuple):
    """One way in which a call can end without the result that Python gives."""

    kind: Literal["raise", "inexact", "loop"]
    """An exception that no handler caught; a value that compiled code can't hold, such as a Python
    integer beyond 64 bits, so that Python must be asked; or a loop that spent its budget."""
    place: str
    """The user's file and line, as in notes."""
    error: BaseException | None = None
    """Like the one that Python raises."""


class Outcome(NamedTuple):
    """One side of a test in the user's code."""

    place: str
    truth: bool
    is_exception: bool = False
    """Whether it is instead an exception that was raised there, inside a `try` block."""


class Interpretation(NamedTuple):
    value: Any
    """NaN, or some integer, wherever the status isn't 0."""
    status: Node
    """An int64: 0, or k for `failures[k - 1]`."""
    failures: tuple[Failure, ...]
    taken: tuple[Node, ...]
    """Words of uint64. Bit k % 64 of word k // 64 is set if the call met `outcomes[k]`."""
    outcomes: tuple[Outcome, ...]
    places: tuple[tuple[int, str], ...] = ()
    """In order, each serial from which the nodes come from another of the user's lines."""

    def place_of(self, node: Node) -> str:
        """The line that made a node, or "". A rolled loop is one node, at its first line."""
        after = bisect.bisect(self.places, node.serial, key=lambda entry: entry[0])
        return self.places[after - 1][1] if after else ""
