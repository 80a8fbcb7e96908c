"""Finds the local maxima above many starts at once, by limited-memory BFGS in each lane.

Nocedal and Wright, "Numerical Optimization", algorithm 7.4, with one evaluation in each pass: a
step that fails is shortened in the next, so no lane waits for another's line search.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.model.parameters import Floats
from fermiac.tracing.control import get_row, loop, repeat, set_row, when
from fermiac.tracing.tracer import Array

_MEMORY = 8
_SUFFICIENT_RISE = 1e-4
_SHORTEST_STEP = 1e-14  # as a share of the step first tried


class Optimum(NamedTuple):
    position: Any
    height: Any
    settled: Any
    """Whether it ended because no step could rise further, rather than for want of evaluations."""
    evaluations: Any


class _Pairs(NamedTuple):
    """Recent steps, oldest first, with the fall in the gradient over each."""

    step: Array
    change: Array
    weight: Array


class _State(NamedTuple):
    summit: Optimum
    gradient: Array
    direction: Array
    length: Array
    scale: Array
    pairs: _Pairs


class LBFGS:
    def __init__(self, with_gradient: Callable[[Array], tuple[Array, Array]]) -> None:
        self._with_gradient = with_gradient
        self._kernel = Kernel(self._climb)

    def __call__(
        self, starts: Floats, evaluations: int, tolerance: float, widths: Any = 1.0
    ) -> Optimum:
        """Each climb ends once a step promises a rise below `tolerance`.

        `widths` is a guess at the hill's width along each coordinate.
        """
        own = starts, np.broadcast_to(np.asarray(widths, float), starts.shape)
        summit: Optimum = self._kernel(None, own, (evaluations, float(tolerance)))
        return summit

    def _climb(self, _: None, own: tuple[Array, Array], limits: tuple[Array, Array]) -> Optimum:
        start, widths = own

        def attempt(i: Array, state: _State) -> tuple[Array, _State]:
            position = state.summit.position + state.length * state.direction
            height, gradient = self._with_gradient(start + widths * position)
            gradient = widths * gradient
            promised = state.length * (state.gradient @ state.direction)
            rose = height - state.summit.height > _SUFFICIENT_RISE * promised
            rose &= np.isfinite(gradient @ gradient)
            state = state._replace(length=0.25 * state.length)
            state = when(rose, lambda state: _moved(state, position, height, gradient), state)
            gain = state.gradient @ state.direction
            # A small promise alone may come from a poor scale, so the last step must agree.
            level = rose & (i > 0) & (gain < limits[1]) & (promised < 10 * limits[1])
            stuck = (state.length < _SHORTEST_STEP) | ~(gain > 0)
            summit = state.summit._replace(settled=level | stuck, evaluations=i + 1)
            go = ~summit.settled & (i + 1 < limits[0]) & (summit.height < np.inf)
            return go, state._replace(summit=summit)

        rest, history = np.zeros(len(start)), np.zeros((_MEMORY, len(start)))
        pairs = _Pairs(history, history, np.zeros(_MEMORY))
        state = _State(Optimum(rest, -np.inf, False, 0), rest, rest, 1.0, 0.0, pairs)
        summit = loop(attempt, state).summit
        return summit._replace(position=start + widths * summit.position)


def _moved(state: _State, position: Array, height: Array, gradient: Array) -> _State:
    step, change = position - state.summit.position, state.gradient - gradient
    curvature, square = step @ change, change @ change
    curved = curvature > 1e-12 * np.sqrt((step @ step) * square)

    def remember(pairs: _Pairs) -> _Pairs:
        def shift(k: Array, pairs: _Pairs) -> _Pairs:
            set_row(pairs, k, get_row(pairs, k + 1))
            return pairs

        pairs = repeat(_MEMORY - 1, shift, pairs)
        set_row(pairs, _MEMORY - 1, _Pairs(step, change, 1 / curvature))
        return pairs

    pairs = when(curved, remember, state.pairs)
    # The first step has length 1, and on a slope that doesn't bend each is longer than the last.
    bolder = np.where(
        state.scale > 0, 16 * state.length * state.scale, 1 / np.sqrt(gradient @ gradient)
    )
    scale = np.where(curved, curvature / square, bolder)
    pairs = pairs._replace(weight=np.where(curved, pairs.weight, 0.0))
    summit = state.summit._replace(position=position, height=height)
    return _State(summit, gradient, _direction(gradient, pairs, scale), 1.0, scale, pairs)


def _direction(gradient: Array, pairs: _Pairs, scale: Array) -> Array:
    def newest_first(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (vector, shares), k = state, _MEMORY - 1 - i
        pair = get_row(pairs, k)
        share = pair.weight * (pair.step @ vector)
        set_row(shares, k, share)
        return vector - share * pair.change, shares

    vector, shares = repeat(_MEMORY, newest_first, (gradient, np.zeros(_MEMORY)))

    def oldest_first(k: Array, vector: Array) -> Array:
        pair = get_row(pairs, k)
        return vector + (get_row(shares, k) - pair.weight * (pair.change @ vector)) * pair.step

    return repeat(_MEMORY, oldest_first, scale * vector)
