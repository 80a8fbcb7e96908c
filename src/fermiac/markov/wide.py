"""Non-negative numbers with a 64-bit exponent.

The top of a walk on a million states can have probability 1e-954242, and the balance between two
deep wells rests on numbers as small. These neither underflow nor overflow.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fermiac.markov.common import Floats, Indices

_EXPONENT_OF_ZERO = -(2**60)


@dataclass(frozen=True)
class Wide:
    """An array of ``mantissa * 2**exponent``."""

    mantissa: Floats
    exponent: Indices

    @staticmethod
    def of(values: Floats, exponent: Indices | int = 0) -> "Wide":
        mantissa, shift = np.frexp(values)
        total = shift.astype(np.int64) + exponent
        total[mantissa == 0] = _EXPONENT_OF_ZERO
        return Wide(mantissa, total)

    @staticmethod
    def join(*parts: "Wide") -> "Wide":
        return Wide(
            np.concatenate([part.mantissa for part in parts]),
            np.concatenate([part.exponent for part in parts]),
        )

    def __getitem__(self, index: Any) -> "Wide":
        return Wide(self.mantissa[index], self.exponent[index])

    def __setitem__(self, index: Any, values: "Wide") -> None:
        self.mantissa[index] = values.mantissa
        self.exponent[index] = values.exponent

    def __add__(self, other: "Wide") -> "Wide":
        top = np.maximum(self.exponent, other.exponent)
        return Wide.of(self.floats(top) + other.floats(top), top)

    def __mul__(self, other: "Wide") -> "Wide":
        return Wide.of(self.mantissa * other.mantissa, self.exponent + other.exponent)

    def __truediv__(self, other: "Wide") -> "Wide":
        return Wide.of(self.mantissa / other.mantissa, self.exponent - other.exponent)

    def sum_by(self, groups: Indices, count: int) -> "Wide":
        """The sum within each of ``count`` groups."""
        top = np.full(count, _EXPONENT_OF_ZERO)
        np.maximum.at(top, groups, self.exponent)
        sums = np.bincount(groups, self.floats(top[groups]), count)
        return Wide.of(sums.astype(float, copy=False), top)

    def floats(self, unit: Indices | int = 0) -> Floats:
        """The nearest floats, in units of ``2**unit``: 0 or inf beyond their range."""
        shift = np.clip(self.exponent - unit, -2000, 2000).astype(np.int32)
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(np.ldexp(self.mantissa, shift))

    def normalised(self) -> Floats:
        """Each number over the sum of all."""
        scaled = self.floats(int(self.exponent.max()))
        return scaled / float(scaled.sum())
