"""What fermiac raises and warns."""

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
