"""BFGS for costly functions, from several starts at once, with differences for the gradient.

Nocedal and Wright, "Numerical Optimization", algorithm 6.1. A difference spans a good share of the
density's width, not the usual sliver, so it isn't misled by a solver's tolerance or by single
precision. It also measures that width, which sets the scales. Each pass makes two batches of
evaluations, which an executor can share out.
"""

import numpy as np
from numpy.typing import NDArray

from fermiac.model.parameters import Floats
from fermiac.numerics.density import Density
from fermiac.numerics.differences import central
from fermiac.numerics.optimisers.optimum import Optimum
from fermiac.numerics.settings import NUMERICS

_LENGTHS = np.array([3.0, 1.0, 0.25, 0.03])  # of the line search, as multiples of Newton's step
_LONGEST_LOG_STEP = 2.0


class BFGS:
    """Its arrays have a row for each start. A coordinate whose width is 0 is held fixed."""

    def __init__(self, density: Density, starts: Floats, widths: Floats, tolerance: float) -> None:
        self._density, self._tolerance = density, tolerance
        self.position, self.value = starts.copy(), density.values(starts)
        self.widths = np.broadcast_to(widths, starts.shape).copy()
        self.heaviest = np.full(len(starts), -np.inf), starts.copy(), self.widths.copy()
        """The log mass, position and widths where value and widths together came to most.

        Down a funnel, that is not at the top.
        """
        self._free = np.flatnonzero(self.widths.any(axis=0))
        count, size = len(starts), len(self._free)
        # The inverse Hessian is A diag(widths²) Aᵀ + B, so that it follows the latest widths.
        self._a, self._b = np.tile(np.eye(size), (count, 1, 1)), np.zeros((count, size, size))
        self._step, self._gradient = np.zeros((2, *starts.shape))
        self._walls = np.zeros((2, *starts.shape), bool)  # just ahead, and just behind
        self._length, self._idle = np.ones(count), np.zeros(count, int)

    @np.errstate(all="ignore")
    def run(self, passes: int, best: float | None = None) -> Optimum:
        """Given the `best` value known, a lane that stalls far below it or the others gets -inf."""
        values = self.value
        going, past = np.isfinite(values), [values.copy()]
        for count in range(passes):
            if not going.any():
                break
            going[going] = self._pass(np.flatnonzero(going), count)
            past.append(values.copy())
            if best is not None:
                gap, stalled = max(best, values.max()) - values, ~going
                if len(past) > 6:
                    gain, earlier = values - past[-4], past[-4] - past[-7]
                    stalled |= (gain < 0.1 * gap) & (gain < 2 * earlier)
                hopeless = stalled & (gap > 1.5 * NUMERICS.wider * (10 + len(self._free)))
                values[hopeless], going[hopeless] = -np.inf, False
        return Optimum.at(self.position, values, ~going)

    def _pass(self, lanes: NDArray[np.intp], count: int) -> NDArray[np.bool_]:
        """One gradient and one line search. Returns which of the lanes need another."""
        density, gradient = self._density, None
        measured = np.ones(len(lanes), bool)
        if density.gradients and count >= 3 and count % 8:  # the other passes renew the widths
            gradient = np.where(self.widths[lanes] > 0, density.gradients(self.position[lanes]), 0)
        if gradient is None or not np.isfinite(gradient).all():
            gradient, measured = self._differences(lanes)
        step = self._length[lanes, None] * self._direction(lanes, gradient)
        step[np.where(step > 0, *self._walls[:, lanes])] = 0
        longest = (abs(step) * density.logarithmic).max(axis=1, keepdims=True)
        step /= np.maximum(longest / _LONGEST_LOG_STEP, 1)
        steps = _LENGTHS[:, None] * np.nan_to_num(step)[:, None]
        values = density.values(self.position[lanes, None] + steps)
        rows, best = np.arange(len(lanes)), values.argmax(axis=1)
        gain = values[rows, best] - self.value[lanes]
        rose, failed = gain > 0, lanes[~(gain > 0)]
        self._step[lanes], self._gradient[lanes] = steps[rows, best] * rose[:, None], gradient
        self.position[lanes] += self._step[lanes]
        self.value[lanes[rose]] = values[rows, best][rose]
        self._a[failed], self._b[failed] = np.eye(len(self._free)), 0
        length, rose = self._length[lanes], rose | ~step.any(axis=1)
        self._length[lanes] = np.where(
            rose,
            np.where((best == 0) & (gain > 0), 2 * length, length**0.5),
            _LENGTHS[-1] * np.minimum(length, 1),
        )
        level = ~(gain > self._tolerance) & ~(rose & (best == 0) & (gain > 1e-3 * self._tolerance))
        measured &= (values[:, 1] > -np.inf) | ~step.any(axis=1)  # or a wall cut it short
        # It ends after two level passes, or six if the widths were wrong.
        self._idle[lanes] = np.where(level, self._idle[lanes] + np.where(measured, 3, 1), 0)
        return np.asarray((self._idle[lanes] < 6) & (self.value[lanes] < 10 * NUMERICS.limit))

    def _differences(self, lanes: NDArray[np.intp]) -> tuple[Floats, NDArray[np.bool_]]:
        """The gradient, and whether the widths were about right. It corrects them."""
        density, x, widths = self._density, self.position[lanes], self.widths[lanes]
        value, free = self.value[lanes], widths > 0
        # The second difference to aim for. Its square is about what the slope's bias loses.
        aim = max(min(0.02, 20 * self._tolerance**0.5), 10 * density.noise)
        aim = np.maximum(aim, 1e-9 * abs(value[:, None]))
        found = central(density, x, value, np.maximum(widths * aim**0.5, 1e-14 * abs(x)) * free)
        gradient = found.slope
        self._walls[:, lanes] = found.ahead == -np.inf, found.behind == -np.inf
        inside = found.bend < np.inf
        bend = np.where(inside, abs(found.bend), np.fmax(found.ahead, found.behind) ** 2)
        change = np.clip(np.sqrt(aim / bend), np.where(bend < np.inf, 1e-3, 0.1), 30)
        change = np.where(inside, change, np.minimum(change, 1))
        # On a slope that doesn't bend, a step need only be long enough to show it.
        change = np.minimum(change, np.maximum(10 * aim / abs(gradient * found.steps), 1))
        widest = np.where(density.logarithmic, _LONGEST_LOG_STEP, NUMERICS.limit)
        new = self.widths[lanes] = free * np.clip(widths * change, 1e-200, widest)
        measured = ~(abs(np.log(new / widths)) >= 1).any(axis=1)
        masses = value + np.log(np.where(free, new, 1)).sum(axis=1)
        better = measured & (masses > self.heaviest[0][lanes])
        for kept, latest in zip(self.heaviest, (masses, x, new), strict=True):
            kept[lanes[better]] = latest[better]
        return gradient, np.asarray(measured)

    def _direction(self, lanes: NDArray[np.intp], slopes: Floats) -> Floats:
        part = np.ix_(lanes, self._free)
        widths, step, gradient = self.widths[part], self._step[part], slopes[:, self._free]
        change = self._gradient[part] - gradient
        curvature = (step * change).sum(axis=1)
        sizes = np.nansum((step / widths) ** 2, axis=1) * ((change * widths) ** 2).sum(axis=1)
        weight = np.where(curvature > 1e-6 * np.sqrt(sizes), 1 / curvature, 0)[:, None, None]

        def projected(matrices: Floats) -> Floats:
            """Times I - weight step changeᵀ on the left, as an update of rank one."""
            return np.asarray(matrices - weight * step[:, :, None] * (change[:, None] @ matrices))

        a = self._a[lanes] = projected(self._a[lanes])
        b = projected(projected(self._b[lanes]).transpose(0, 2, 1))
        b = self._b[lanes] = b + weight * step[:, :, None] * step[:, None]
        inner = widths**2 * (gradient[:, None] @ a)[:, 0]
        direction = np.zeros(slopes.shape)
        direction[:, self._free] = (a @ inner[:, :, None] + b @ gradient[:, :, None])[:, :, 0]
        return direction


def first_widths(positions: Floats) -> Floats:
    """A guess that errs on the small side, so that the first evaluations stay near."""
    return np.asarray(0.05 * np.where(positions == 0, 1, abs(positions)))
