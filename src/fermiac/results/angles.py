"""Lets angles be diagnosed and summarised as other numbers are, by moving their seam."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fermiac.results.quantiles import Floats

Angles = Sequence[Sequence[float]]
"""For each angle: its place among all the components, and the two ends of its range."""

_SAMPLED = 500  # draws in each chain, for the circular mean


def unwrapped(columns: Any, angles: Angles) -> Any:
    """Like `Columns`, but with each angle within half a turn of its circular mean."""
    return _Unwrapped(columns, angles) if len(angles) and columns.shape[1] else columns


def about_the_mean(x: Floats, weights: Floats, lower: float, upper: float) -> Floats:
    """The same for one weighted angle."""
    turns = (x - _circular_mean(x, lower, upper, weights)) / (upper - lower)
    return np.asarray(x - (upper - lower) * np.rint(turns))


def _circular_mean(x: Floats, lower: float, upper: float, weights: Any = 1.0) -> float:
    unit = (upper - lower) / (2 * np.pi)
    return float(
        lower + unit * (np.angle(np.sum(weights * np.exp(1j * (x - lower) / unit))) % (2 * np.pi))
    )


class _Unwrapped:
    def __init__(self, columns: Any, angles: Angles) -> None:
        self._columns, self.shape, self.ndim = columns, columns.shape, 3
        self.starts = getattr(columns, "starts", None)
        self._periods, self._means = np.zeros((2, self.shape[2]))
        for place, lower, upper in angles:
            place = int(place)
            x = columns[:, :, place : place + 1][:, :: self.shape[1] // _SAMPLED + 1]
            self._periods[place], self._means[place] = (
                upper - lower,
                _circular_mean(x, lower, upper),
            )

    def __getitem__(self, index: tuple[slice, slice, Any]) -> Floats:
        values: Floats = self._columns[index]
        periods, means = self._periods[index[2]], self._means[index[2]]
        if len(own := np.flatnonzero(periods)):
            values, periods = values.copy(), periods[own]
            values[..., own] -= periods * np.rint((values[..., own] - means[own]) / periods)
        return values
