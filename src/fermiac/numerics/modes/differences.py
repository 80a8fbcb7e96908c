"""Climbs from several starts at once by BFGS, with differences for the gradient.

A difference spans a good share of the hill's width, not the usual sliver, so it isn't misled by
a solver's tolerance or by single precision. It also measures that width, which sets the scales.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.optimisers.lbfgs import Optimum

_BEND = 0.02  # the second difference to aim for
_ROUNDING = 1e-9  # and at least this share of the height
_LENGTHS = np.array([3.0, 1.0, 0.25, 0.03])
_LONGEST_LOG_STEP = 2.0
_LEVEL = 0.01  # a gain too small to matter
_HOPELESS = 15.0  # log density, for each dimension and ten more
_POLISHING_PASSES = 200  # at most; from a true summit it takes two or three
_PACE = 3  # passes over which progress is judged
_SPANS_EVERY = 8  # passes, where the user gives the gradient


@dataclass
class Climbs:
    """A row for each climb."""

    position: Floats
    height: Floats
    widths: Floats
    best_mass: Floats
    """The most that height and widths together came to. Down a funnel, that is not at the top."""
    best_position: Floats
    best_widths: Floats

    @property
    def mass(self) -> Floats:
        return np.asarray(self.height + np.log(self.widths).sum(axis=1))


def finite_or_lowest(target: Target, positions: Floats) -> Floats:
    """The log density at positions with any leading axes, with -inf for NaN or an overflow."""
    values = target.evaluate(positions.reshape(-1, positions.shape[-1]))
    return np.where(values < np.inf, values, -np.inf).reshape(positions.shape[:-1])


def summits(
    target: Target, starts: Floats, passes: int, widths: Floats | None, top: float
) -> Optimum:
    """As from `LBFGS`, except that the target has already counted the evaluations.

    A climb that stalls hopelessly far below the others, or below `top`, gets a height of -inf.
    """
    climbs, settled = _climb(target, starts, passes, widths, top)
    return Optimum.at(climbs.position, climbs.height, settled)


def polished(target: Target, starts: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """The positions and heights of climbs that go on even while they gain very little."""
    climbs = _climb(target, starts, _POLISHING_PASSES, widths, -np.inf, _LEVEL**3)[0]
    return climbs.position, climbs.height


def foothold(target: Target, starts: Floats, passes: int) -> tuple[Floats, Floats]:
    """The position on the way up that seems to hold most mass, and the widths there."""
    climbs = _climb(target, starts, passes, None, -np.inf)[0]
    best = climbs.best_mass.argmax()
    return climbs.best_position[best], climbs.best_widths[best]


def _climb(
    target: Target,
    starts: Floats,
    passes: int,
    widths: Floats | None,
    top: float,
    level: float = _LEVEL,
) -> tuple[Climbs, NDArray[np.bool_]]:
    if widths is None:  # too small rather than too large, so that the first calls stay near
        widths = 0.05 * np.where(starts == 0, 1, abs(starts))
    with np.errstate(all="ignore"):
        state = _Climbing(target, starts, np.broadcast_to(widths, starts.shape), level)
        heights = state.climbs.height
        going, past = np.isfinite(heights), [heights.copy()]
        for count in range(passes):
            if not going.any():
                break
            going[going] = state.go_on(np.flatnonzero(going), count)
            past.append(heights.copy())
            gap = max(top, heights.max()) - heights
            stalled = ~going
            if len(past) > 2 * _PACE:
                gain, earlier = heights - past[-1 - _PACE], past[-1 - _PACE] - past[-1 - 2 * _PACE]
                stalled |= (gain < 0.1 * gap) & (gain < 2 * earlier)
            hopeless = stalled & (gap > _HOPELESS * (10 + starts.shape[1]))
            heights[hopeless], going[hopeless] = -np.inf, False
    return state.climbs, ~going


class _Climbing:
    def __init__(self, target: Target, starts: Floats, widths: Floats, level: float) -> None:
        count, size = starts.shape
        self._target, self._axes, self._level = target, np.eye(size), level
        heights, lowest = finite_or_lowest(target, starts), np.full(count, -np.inf)
        self.climbs = Climbs(
            starts.copy(), heights, widths.copy(), lowest, starts.copy(), widths.copy()
        )
        # The inverse Hessian is A diag(widths²) Aᵀ + B, so that it follows the latest widths.
        self._a, self._b = np.tile(self._axes, (count, 1, 1)), np.zeros((count, size, size))
        self._step, self._gradient = np.zeros((2, count, size))
        self._walls = np.zeros((2, count, size), bool)  # just ahead, and just behind
        self._boldness, self._idle = np.ones(count), np.zeros(count, int)

    def go_on(self, lanes: NDArray[np.intp], count: int) -> NDArray[np.bool_]:
        """One pass. Returns which of the lanes need another."""
        climbs, target = self.climbs, self._target
        measured = np.ones(len(lanes), bool)
        if target.why_no_gradient or count < 3 or count % _SPANS_EVERY == 0:
            gradient, measured = self._differences(lanes)
        else:
            gradient = np.nan_to_num(target.gradients(climbs.position[lanes]), posinf=0, neginf=0)
        step = self._boldness[lanes, None] * self._direction(lanes, gradient)
        step[np.where(step > 0, *self._walls[:, lanes])] = 0
        longest = (abs(step) * target.space.transformed).max(axis=1, keepdims=True)
        step /= np.maximum(longest / _LONGEST_LOG_STEP, 1)
        steps = _LENGTHS[:, None] * np.nan_to_num(step)[:, None]
        heights = finite_or_lowest(target, climbs.position[lanes, None] + steps)
        rows, best = np.arange(len(lanes)), heights.argmax(axis=1)
        gain = heights[rows, best] - climbs.height[lanes]
        rose, failed = gain > 0, lanes[~(gain > 0)]
        self._step[lanes], self._gradient[lanes] = steps[rows, best] * rose[:, None], gradient
        climbs.position[lanes] += self._step[lanes]
        climbs.height[lanes[rose]] = heights[rows, best][rose]
        self._a[failed], self._b[failed] = self._axes, 0
        boldness, rose = self._boldness[lanes], rose | ~step.any(axis=1)
        self._boldness[lanes] = np.where(
            rose,
            np.where((best == 0) & (gain > 0), 2 * boldness, boldness**0.5),
            0.03 * np.minimum(boldness, 1),
        )
        level = ~(gain > self._level) & ~(rose & (best == 0) & (gain > 1e-3 * self._level))
        measured &= (heights[:, 1] > -np.inf) | ~step.any(axis=1)  # or a wall cut it short
        self._idle[lanes] = np.where(level, self._idle[lanes] + np.where(measured, 3, 1), 0)
        return np.asarray((self._idle[lanes] < 6) & (climbs.height[lanes] < 1e101))

    def _differences(self, lanes: NDArray[np.intp]) -> tuple[Floats, NDArray[np.bool_]]:
        """The gradient, and whether the widths were about right. It corrects them."""
        climbs = self.climbs
        x, height, widths = climbs.position[lanes], climbs.height[lanes, None], climbs.widths[lanes]
        aim = np.maximum(max(_BEND, 10 * self._target.noise), _ROUNDING * abs(height))
        span = np.maximum(widths * np.sqrt(aim), 1e-14 * abs(x))
        shifts = span[:, None] * self._axes
        ahead, behind = (
            finite_or_lowest(self._target, x[:, None] + np.array([shifts, -shifts])) - height
        )
        open_ahead, open_behind = ahead > -np.inf, behind > -np.inf
        self._walls[:, lanes] = ~open_ahead, ~open_behind
        both = open_ahead & open_behind
        # Beside a wall, only a slope that leads away from it counts.
        away = np.fmax(ahead, 0) - np.fmax(behind, 0)
        gradient = np.where(both, 0.5 * (ahead - behind), away) / span
        bend = np.where(both, abs(ahead + behind), np.fmax(ahead, behind) ** 2)
        change = np.clip(np.sqrt(aim / bend), np.where(bend < np.inf, 1e-3, 0.1), 30)
        change = np.where(both, change, np.minimum(change, 1))
        # On a slope that doesn't bend, a span need only be long enough to show it.
        change = np.minimum(change, np.maximum(10 * aim / abs(gradient * span), 1))
        widest = np.where(self._target.space.transformed, _LONGEST_LOG_STEP, 1e100)
        climbs.widths[lanes] = np.clip(widths * change, 1e-200, widest)
        measured = (abs(np.log(climbs.widths[lanes] / widths)) < 1).all(axis=1)
        better = lanes[measured & (climbs.mass[lanes] > climbs.best_mass[lanes])]
        climbs.best_mass[better] = climbs.mass[better]
        climbs.best_position[better] = climbs.position[better]
        climbs.best_widths[better] = climbs.widths[better]
        return gradient, np.asarray(measured)

    def _direction(self, lanes: NDArray[np.intp], gradient: Floats) -> Floats:
        widths, step = self.climbs.widths[lanes], self._step[lanes]
        change = self._gradient[lanes] - gradient
        curvature = (step * change).sum(axis=1)
        sizes = ((step / widths) ** 2).sum(axis=1) * ((change * widths) ** 2).sum(axis=1)
        weight = np.where(curvature > 1e-6 * np.sqrt(sizes), 1 / curvature, 0)[:, None, None]

        def projected(matrices: Floats) -> Floats:
            """Times I - weight step changeᵀ on the left, as an update of rank one."""
            return np.asarray(matrices - weight * step[:, :, None] * (change[:, None] @ matrices))

        a = self._a[lanes] = projected(self._a[lanes])
        b = projected(projected(self._b[lanes]).transpose(0, 2, 1))
        b = self._b[lanes] = b + weight * step[:, :, None] * step[:, None]
        inner = widths**2 * (gradient[:, None] @ a)[:, 0]
        return np.asarray((a @ inner[:, :, None] + b @ gradient[:, :, None])[:, :, 0])
