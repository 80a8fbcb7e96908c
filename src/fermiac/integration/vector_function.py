"""A user's function whose results are to be averaged."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from fermiac.backends.plain import Point, describe
from fermiac.errors import InputError
from fermiac.integration.settings import SETTINGS
from fermiac.model.calling import Calling
from fermiac.model.function import Function
from fermiac.model.parameters import Floats
from fermiac.model.returns import numbers
from fermiac.tracing.tracer import Array, is_traced
from fermiac.tracing.trees import leaves

_MOST_VALUES = 10_000  # each lane keeps three sums for each


class VectorFunction(Function):
    """It returns real values of one `shape`, which a call gives as a flat vector of `size`."""

    def __init__(
        self, function: Callable[..., Any], example: Point, calling: Calling, **options: Any
    ) -> None:
        self._shape: tuple[int, ...] | None = None
        super().__init__(function, example, calling, pick=self._flattened, **options)
        self.shape = self._shape or ()
        self.size = math.prod(self.shape)
        if not 0 < self.size <= _MOST_VALUES:
            raise InputError(
                f"the function returns {self.size:,} values; it may return 1 to {_MOST_VALUES:,}"
            )

    def check_beside(self, sizes: Floats, points: Point, results: Any = None) -> None:
        """Like `check`, but rounding is of no account beside values of these typical sizes."""
        sizes = sizes[(sizes > 0) & (sizes < np.inf)]
        self.check(points, results, SETTINGS.rounding * float(sizes.min()) if sizes.size else 0.0)

    def refuse(self, point: Point, value: Any) -> NoReturn:
        """Name a point with a value that isn't finite, unless the function has its own to say."""
        where = "in one of the trials"
        if leaves(point):
            self.explain(point)
            where = f"at {describe(point)}"
        worst = "NaN" if np.isnan(value).any() else "infinite"
        advice = (
            "Is that outside its domain? Narrow the limits, or return 0 there"
            if worst == "NaN" and leaves(point)
            else "It must be finite for the mean to exist; if it only overflows, rescale it"
        )
        raise InputError(f"the function is {worst} {where}. {advice}")

    def _flattened(self, result: Any) -> Array:
        if isinstance(result, float) and not self._shape:
            self._shape = ()
            return np.array([result])
        try:
            value = numbers(result, "the function")
        except InputError:
            if is_traced(result) or not any(map(np.iscomplexobj, leaves(result))):
                raise
            raise InputError(
                "the function returns a complex number; return np.array([z.real, z.imag]) to get "
                "both parts"
            ) from None
        self._shape = value.shape if self._shape is None else self._shape
        if value.shape != self._shape:
            # A plain 0 outside a region, or the NaN of a failed call, stands for all the values.
            if value.shape or is_traced(result) or not (value == 0 or np.isnan(value)):
                raise InputError(
                    f"the function must return one shape; it gave {self._shape} and {value.shape}"
                )
            value = np.broadcast_to(value, self._shape)
        return value.reshape(-1)
