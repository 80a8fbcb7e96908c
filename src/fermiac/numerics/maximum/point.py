"""The best point so far."""

from __future__ import annotations

from typing import NamedTuple

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.model.space import Space


class Point(NamedTuple):
    position: Floats
    value: float

    @property
    def rounding(self) -> float:
        """A change in value that rounding alone can make."""
        return 2e-15 * (1 + abs(self.value))

    def or_best_of(self, positions: Floats, values: Floats) -> Point:
        best = int(values.argmax())
        return Point(positions[best], float(values[best])) if values[best] > self.value else self


def unbounded(space: Space, position: Floats) -> InputError:
    return InputError(
        f"the density is unbounded near {space.describe(position)}, so it has no mode. "
        "Is its sign flipped, or has it a pole, as where a scale shrinks to 0?"
    )
