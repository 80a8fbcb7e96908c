"""What happened during one call of a compiled function, besides its result.

Compiled code can't raise, and runs both sides of most branches. So each call also gives a status,
and the set of branches that Python would have taken. Both are constants, and cost nothing, for a
function with no branch and no way to fail.
"""

from typing import Any, Literal, NamedTuple

from fermiac.graph.nodes import Node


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


class Interpretation(NamedTuple):
    value: Any
    """NaN, or some integer, wherever the status isn't 0."""
    status: Node
    """An int64: 0, or k for `failures[k - 1]`."""
    failures: tuple[Failure, ...]
    taken: tuple[Node, ...]
    """Words of uint64. Bit k % 64 of word k // 64 is set if the call met `outcomes[k]`."""
    outcomes: tuple[Outcome, ...]
