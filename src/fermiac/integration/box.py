"""The limits of an integral, and two ways to cover them: from all of space, and from a unit cube.

The maps work on one traced point, or in NumPy on a row for each.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.tracing.tracer import Array

MOST_DIMENSIONS = 1000
FAR = 1e100  # no point lies beyond this on an infinite axis
NEAR = 1e-200  # nor closer than this to a limit


class Box:
    """A position is a point's logit, logarithm or own value, as an axis has 2, 1 or 0 ends."""

    def __init__(self, low: Any, high: Any) -> None:
        self.shape: tuple[int, ...] = np.shape(low)
        """Of the point that the user's function takes."""
        self.low: Floats = np.minimum(low, high).ravel().astype(float)
        self.high: Floats = np.maximum(low, high).ravel().astype(float)
        self.sign = float(np.prod(np.where(np.less_equal(low, high), 1, -1)))
        self.dimension = len(self.low)
        self.finite = np.isfinite(self.low) & np.isfinite(self.high)
        self.line = np.isinf(self.low) & np.isinf(self.high)
        self.half = ~(self.finite | self.line)
        self.start = np.where(self.line, 0, np.where(np.isinf(self.low), self.high, self.low))
        """A finite limit, if there is one."""
        self.stop = np.where(self.finite, self.high, self.start + 1)
        self.length = np.where(self.finite, self.stop - self.start, 1)
        self.direction = np.where(self.half & np.isinf(self.low), -1.0, 1.0)

    @staticmethod
    def of(limits: Any) -> Box:
        try:
            pairs = np.array(limits, dtype=float)
        except (TypeError, ValueError):
            pairs = np.empty(0)
        if pairs.ndim not in (1, 2) or pairs.shape[-1] != 2 or not pairs.size:
            raise InputError(
                "limits must be a pair of numbers (lower, upper), or a list with a pair for each "
                f"coordinate, not {limits!r:.200}. For a region that isn't a box, integrate over "
                "a box around it and return 0 outside"
            )
        if np.isnan(pairs).any():
            raise InputError(f"limits has NaN or None in it: {limits!r:.200}; infinity is np.inf")
        if len(pairs) > MOST_DIMENSIONS:
            raise InputError(f"limits has {len(pairs):,} pairs; the most is {MOST_DIMENSIONS:,}")
        with np.errstate(all="ignore"):
            box = Box(pairs[..., 0], pairs[..., 1])
            if not (box.is_empty or 0 < np.prod(box.length) < np.inf):
                raise InputError("the volume inside limits is beyond a float's range; rescale x")
        return box

    def part(self, pairs: Floats) -> Box:
        """Between a rising pair of limits on each axis, and of the same sign."""
        part = Box(*(ends.reshape(self.shape) for ends in pairs.T))
        part.sign = self.sign
        return part

    @property
    def is_empty(self) -> bool:
        return bool((self.low == self.high).any())

    @property
    def reachable(self) -> Floats:
        """The least and greatest coordinates that a float can tell from the limits: (2, d)."""
        ends = np.array([self.low, self.high])
        with np.errstate(invalid="ignore"):
            gap = np.maximum(np.spacing(abs(ends)), NEAR * np.minimum(self.length, 1))
            inward = np.array([[1], [-1]])
            far = -inward * np.maximum(FAR, 1e6 * abs(self.start))
            return np.asarray(np.where(np.isfinite(ends), ends + inward * gap, far))

    def point(self, position: Array) -> tuple[Array, Array]:
        """The point, and the logarithm of the Jacobian."""
        x, logs = position, 0.0 * position
        if self.half.any():
            x = np.where(self.half, self.start + self.direction * np.exp(position), x)
            logs = np.where(self.half, position, logs)
        if self.finite.any():
            odds = np.exp(-abs(position))
            gap = self.length * odds / (1 + odds)
            placed = np.where(position < 0, self.start + gap, self.stop - gap)
            if (self.finite & (self.low < 0) & (self.high > 0)).any():  # keep the digits near 0
                middle = (self.start + self.stop + self.length * np.tanh(position / 2)) / 2
                placed = np.where(abs(position) < 1, middle, placed)
            x = np.where(self.finite, placed, x)
            slope = np.log(self.length) - abs(position) - 2 * np.log1p(odds)
            logs = np.where(self.finite, slope, logs)
        return x, np.sum(logs, axis=-1)

    def position(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            logs = np.log(abs(x - self.start))
            centred = (2 * x - (self.start + self.stop)) / self.length
            logit = np.where(
                abs(centred) < 0.5, 2 * np.arctanh(centred), logs - np.log(self.stop - x)
            )
        return np.where(self.finite, logit, np.where(self.half, logs, x))


class ChangeOfVariables(NamedTuple):
    """A map from the unit cube. Each half of an axis is `origin + reach * z**power`, where z runs
    from 0 at the cube's face to 1 in its middle. A power above 1 flattens a singularity at a limit,
    and a negative one reaches infinity. The arrays are (2, d), for the lower and upper halves.
    """

    origin: Any
    reach: Any
    power: Any

    @staticmethod
    def of(box: Box, centre: Floats, scale: Floats, powers: Floats) -> ChangeOfVariables:
        """`centre` and `scale` say where the mass is on the infinite axes."""
        ends, outward = np.array([box.low, box.high]), np.array([[-1.0], [1.0]])
        bounded = np.isfinite(ends)
        middle = np.where(box.finite, (box.start + box.stop) / 2, centre)
        origin = np.where(bounded, ends, middle - outward * scale)
        return ChangeOfVariables(origin, middle - origin, np.where(bounded, powers, -powers))

    @property
    def is_linear(self) -> bool:
        return bool((self.power == 1).all())

    def point(self, u: Array) -> tuple[Array, Array]:
        """The point, and the Jacobian."""
        origin, reach, power = (np.where(u < 0.5, *pair) for pair in self)
        z = 2 * np.minimum(u, 1 - u)
        offset = reach * np.exp(power * np.log(z))
        return origin + offset, np.prod(abs(2 * power * offset / z), axis=-1)

    def inverse(self, x: Floats) -> Floats:
        lower = x < self.origin[0] + self.reach[0]
        origin, reach, power = (np.where(lower, *pair) for pair in self)
        with np.errstate(all="ignore"):
            z = np.minimum(abs((x - origin) / reach) ** (1 / power), 1)
        return np.asarray(np.where(lower, z / 2, 1 - z / 2))
