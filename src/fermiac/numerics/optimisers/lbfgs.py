"""Limited-memory BFGS in traced code, with one start in each lane.

Nocedal and Wright, "Numerical Optimization", algorithm 7.4, with one evaluation in each pass: a
step that fails is shortened in the next, so no lane waits for another's line search.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.model.parameters import Floats
from fermiac.numerics.optimisers.optimum import Optimum
from fermiac.tracing.control import get_row, loop, repeat, set_row, when
from fermiac.tracing.tracer import Array

_MEMORY = 8  # Nocedal and Wright advise 3 to 20
_SUFFICIENT_RISE = 1e-4  # their value of Armijo's constant


class _Pairs(NamedTuple):
    """Recent steps, oldest first, with the fall in the gradient over each."""

    step: Array
    change: Array
    weight: Array


class _State(NamedTuple):
    best: Optimum
    gradient: Array
    direction: Array
    length: Array
    scale: Array
    pairs: _Pairs


class LBFGS:
    def __init__(self, with_gradient: Callable[[Array], tuple[Array, Array]]) -> None:
        self._with_gradient = with_gradient
        self._kernel = Kernel(self._maximise)

    def __call__(
        self, starts: Floats, evaluations: int, tolerance: float, widths: Any = 1.0
    ) -> Optimum:
        """Each lane stops once a step promises a rise below `tolerance`.

        `widths` is a guess at the density's width along each coordinate; 0 holds it fixed.
        """
        own = starts, np.broadcast_to(np.asarray(widths, float), starts.shape)
        optima: Optimum = self._kernel(None, own, (evaluations, float(tolerance)))
        return optima

    def _maximise(self, _: None, own: tuple[Array, Array], limits: tuple[Array, Array]) -> Optimum:
        (start, widths), (most, tolerance) = own, limits

        def attempt(i: Array, state: _State) -> tuple[Array, _State]:
            position = state.best.position + state.length * state.direction
            value, gradient = self._with_gradient(start + widths * position)
            gradient = np.where(widths > 0, widths * gradient, 0.0)
            promised = state.length * (state.gradient @ state.direction)
            higher = value - state.best.value > _SUFFICIENT_RISE * promised
            rose = higher & np.isfinite(gradient @ gradient)
            blocked = higher & ~np.all(np.isfinite(gradient))
            blocked = ~rose & (blocked | state.best.nan_gradient)
            state = state._replace(length=0.25 * state.length)
            state = when(rose, lambda state: _moved(state, position, value, gradient), state)
            gain = state.gradient @ state.direction
            # A small promise alone may come from a poor scale, so the last step must agree.
            level = rose & (i > 0) & (gain < tolerance) & (promised < 10 * tolerance)
            ended = level | (state.length < 1e-14) | ~(gain > 0)
            best = state.best._replace(
                converged=ended & ~blocked, evaluations=i + 1, nan_gradient=blocked
            )
            return ~ended & (i + 1 < most) & (best.value < np.inf), state._replace(best=best)

        rest, history = np.zeros(len(start)), np.zeros((_MEMORY, len(start)))
        pairs = _Pairs(history, history, np.zeros(_MEMORY))
        state = _State(Optimum(rest, -np.inf, False, 0, False), rest, rest, 1.0, 0.0, pairs)
        best = loop(attempt, state).best
        return best._replace(position=start + widths * best.position)


def _moved(state: _State, position: Array, value: Array, gradient: Array) -> _State:
    step, change = position - state.best.position, state.gradient - gradient
    curvature, square = step @ change, change @ change
    curved = curvature > 1e-12 * np.sqrt((step @ step) * square)

    def remember(pairs: _Pairs) -> _Pairs:
        latest = step[None], change[None], (1 / curvature)[None]
        return _Pairs(*(np.concatenate([x[1:], new]) for x, new in zip(pairs, latest, strict=True)))

    pairs = when(curved, remember, state.pairs)
    # The first step has length 1, and on a slope that doesn't bend each is longer than the last.
    longer = np.where(
        state.scale > 0, 16 * state.length * state.scale, 1 / np.sqrt(gradient @ gradient)
    )
    scale = np.where(curved, curvature / square, longer)
    pairs = pairs._replace(weight=np.where(curved, pairs.weight, 0.0))
    best = state.best._replace(position=position, value=value)
    return _State(best, gradient, _direction(gradient, pairs, scale), 1.0, scale, pairs)


def _direction(gradient: Array, pairs: _Pairs, scale: Array) -> Array:
    def newest_first(i: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (vector, weights), k = state, _MEMORY - 1 - i
        pair = get_row(pairs, k)
        weight = pair.weight * (pair.step @ vector)
        set_row(weights, k, weight)
        return vector - weight * pair.change, weights

    vector, weights = repeat(_MEMORY, newest_first, (gradient, np.zeros(_MEMORY)))

    def oldest_first(k: Array, vector: Array) -> Array:
        pair = get_row(pairs, k)
        return vector + (get_row(weights, k) - pair.weight * (pair.change @ vector)) * pair.step

    return repeat(_MEMORY, oldest_first, scale * vector)
