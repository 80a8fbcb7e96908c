"""What the user asks of a run: a fixed length, or an error."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from fermiac.errors import InputError
from fermiac.integration.accumulator import Accumulator
from fermiac.integration.settings import SETTINGS
from fermiac.model.arguments import whole_number
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats

_MOST_POINTS = 10**15  # a count that a float still holds exactly


@dataclass(frozen=True)
class Goal:
    n: int | None
    rtol: float = 1e-3
    atol: Any = None
    max_evaluations: int | None = None

    @staticmethod
    def of(n: Any, rtol: Any, atol: Any, most: Any) -> Goal:
        """From the user's arguments. With `n`, the tolerances are ignored."""
        if not (isinstance(rtol, numbers.Real) and 0 <= float(rtol) < np.inf):
            raise InputError(f"rtol must be a number of 0 or more, such as 1e-3, not {rtol!r}")
        if not (atol is None or (isinstance(atol, numbers.Real) and 0 <= float(atol) < np.inf)):
            raise InputError(f"atol must be a number of 0 or more, not {atol!r}")
        most = None if most is None else whole_number("max_evaluations", most, 16, _MOST_POINTS)
        if n is not None:
            return Goal(whole_number("n", n, 2, _MOST_POINTS), max_evaluations=most)
        if not atol and float(rtol) < 1e-14:
            raise InputError(
                f"rtol={rtol!r} is below a float's precision; raise it, or give atol or n"
            )
        return Goal(None, float(rtol), None if atol is None else float(atol), most)

    def limit(self, budget: Budget) -> int:
        """The most points in one run."""
        default = budget.on_the_device().evaluations(SETTINGS.longest)
        return self.n or self.max_evaluations or default

    def tolerance(self, run: Accumulator, is_slow: bool) -> Floats:
        return self.allowed(run.value, run.magnitude, is_slow)

    def allowed(self, value: Floats, magnitude: Floats, is_slow: bool) -> Floats:
        """The error allowed. Without an `atol`, a slow function that cancels is held to less."""
        if self.atol is not None:
            return np.asarray(self.atol + self.rtol * abs(value))
        floor = magnitude * (1 if is_slow else SETTINGS.zero_share)
        return np.asarray(self.rtol * np.maximum(abs(value), floor))

    def shared(self, part: int, parts: int) -> Goal:
        """For one of several independent runs that are to be summed."""
        n, most = (x and max((x + part) // parts, 2) for x in (self.n, self.max_evaluations))
        atol = None if self.atol is None else self.atol / math.sqrt(parts)
        return Goal(n, self.rtol, atol, most)
