"""What fermiac raises and warns."""

import inspect
import warnings
from typing import Any


class InputError(ValueError):
    """An argument, point, row or line is at fault; the message names it and the way out.

    Parameters
    ----------
    *args
        The message, as for any `ValueError`.

    Examples
    --------
    >>> import fermiac as fm
    >>> try:
    ...     fm.sample(lambda x: -x * x, 0.0, ess=-1)
    ... except fm.InputError as error:
    ...     print(error)
    ess must be a number of 1 or more, not -1
    """


class ConvergenceError(RuntimeError):
    """The goal of a run can't be met, or its result can't be trusted.

    Parameters
    ----------
    message : str
        What is wrong, and what to try.
    result : Draws, Estimate, Weighted or None
        All the work so far, kept as the attribute ``result``. Its ``problems`` list the faults.

    Examples
    --------
    >>> import fermiac as fm
    >>> try:
    ...     fm.integrate(lambda x: 1 / x, (0, 1), seed=1)
    ... except fm.ConvergenceError as error:
    ...     print("diverges" in error.result.problems[0])
    True
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ConvergenceWarning(UserWarning):
    """A result was returned although its ``problems`` are not empty.

    It takes the place of `ConvergenceError` when the length of a run was fixed, or after Ctrl-C.

    Parameters
    ----------
    *args
        The message, as for any `UserWarning`.

    Examples
    --------
    >>> import warnings
    >>> import fermiac as fm
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     draws = fm.sample(lambda x: -x * x, 0.0, draws=4, seed=1)
    >>> caught[0].category.__name__, draws.problems
    ('ConvergenceWarning', ['4 draws a chain are too few to judge.'])
    """


def report_problems(result: Any, must_meet_goal: bool) -> None:
    """Raise or warn of a result's problems."""
    text = " ".join(result.problems)
    if result.problems and must_meet_goal:
        raise ConvergenceError(text + " The work so far is in this error's .result.", result)
    if result.problems:
        warn(text, ConvergenceWarning)


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line of the user's code that called fermiac."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("fermiac.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)
