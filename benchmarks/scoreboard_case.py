"""What a row of the scoreboard is made of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Answer:
    value: ArrayLike
    truth: ArrayLike | None
    error: ArrayLike = 0.0
    tolerance: ArrayLike = 0.0
    evaluations: int = 0
    problems: Sequence[str] = ()


@dataclass(frozen=True)
class Case:
    solve: Callable[[int, int], Answer]
    """Takes the spelling, 0 or 1, and a seed."""
    answerable: bool = True


class Counted:
    """Counts the calls of an uncompiled function, where the result doesn't."""

    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, x):
        self.calls += 1
        return self.function(x)
