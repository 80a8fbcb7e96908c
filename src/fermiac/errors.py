"""What fermiac raises and warns."""

import warnings
from typing import Any


class InputError(ValueError):
    """An argument, point, row or line is at fault; the message names it and the way out."""


class ConvergenceError(RuntimeError):
    """The goal of a run can't be met or trusted. ``result`` holds all the work so far."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ConvergenceWarning(UserWarning):
    """A result was returned although its ``problems`` are not empty."""


def report_problems(draws: Any, must_meet_goal: bool) -> None:
    """Raise or warn of a result's problems, on behalf of the public function that calls this."""
    text = " ".join(draws.problems)
    if draws.problems and must_meet_goal:
        raise ConvergenceError(text + " The draws are in this error's .result.", draws)
    if draws.problems:
        warnings.warn(text, ConvergenceWarning, stacklevel=3)
