"""Judges the points at which a log density, or its gradient, had no value.

Chains can't enter such a region, so their draws say nothing of it. The density at its edge does.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import numpy as np
from numpy.linalg import LinAlgError

from fermiac.backends.plain import is_out_of_domain, take
from fermiac.errors import InputError
from fermiac.model.parameters import Floats
from fermiac.tracing.trees import leaves

if TYPE_CHECKING:
    from fermiac.model.target import Target

NEGLIGIBLE = 20.0  # in log density, below the lowest of some typical points
_LEVEL = 1.0  # in log density
_JITTER = 1e-9  # takes a point off a corner or a cusp
_POINTS, _ROUNDS = 16, 12  # of the search for an edge: enough to come in from 1e14 widths away
_HALVINGS = 48  # which go as far


def refuse_failed_calls(target: Target, typical: Floats) -> None:
    """A compiled call that fails counts as no density, which is right only where there is none."""
    function = target.function
    while function.witnesses.failed:
        number, position = function.witnesses.failed.popitem()
        failure = function.trace.failures[int(number)]
        if failure.kind == "raise" and failure.error and _means_no_density(failure.error):
            continue
        with target.probing():
            value, peak, position = _edge_between(target, typical, position)
        if failure.kind == "inexact" and value > target.lowest:
            with function.probing(False), contextlib.suppress(ArithmeticError, LinAlgError):
                target.call(position)  # since it may stand for an exception inside a solver
        if failure.kind == "loop" and value > target.lowest:
            function.witnesses.refuse_failure(target.point(position))
        elif failure.kind == "inexact" and value > peak - _LEVEL:
            # The density rises to the edge, where a search will have stopped short.
            with contextlib.suppress(InputError), target.probing():
                if not np.isfinite(function.picked(take(target.point(position), None), [None])[0]):
                    continue
                function.witnesses.refuse_failure(target.point(position))
        elif failure.kind == "raise" and value > target.lowest + NEGLIGIBLE:
            with function.probing(False):
                target.call(position)


def is_cut_off(target: Target, position: Floats) -> bool:
    """Whether the density falls to nothing on the way to a point where it is +inf.

    That is how a normalising constant underflows, or an integral misses its peak, far from any fit.
    """
    height, inside = target.highest
    if height == -np.inf:
        return False
    if target.function.is_probing and target.lowest == -np.inf:  # first guesses may all be poor
        return True
    with target.probing():
        for _ in range(_HALVINGS):
            middle = (inside + position) / 2
            middle = np.where(target.space.discrete, np.round(middle), middle)
            value = target.unjudged(middle[None])[0]
            if value < height - NEGLIGIBLE - len(position):
                return True
            inside, position = (middle, position) if value < np.inf else (inside, middle)
    return False


def check_nan(target: Target, position: Floats, lowest: float) -> None:
    """Where compiled code gave NaN, the user's may raise, and then they must hear of it.

    It may also have a value, which is a mismatch unless that is negligible beside the `lowest` of
    the draws. An error of arithmetic counts as no density.
    """
    if target.gives_up(position):  # `refuse_failed_calls` has judged those
        return
    with contextlib.suppress(ArithmeticError, LinAlgError), np.errstate(all="ignore"):
        if lowest - NEGLIGIBLE < target.evaluate_here(position[None])[0] < np.inf:
            target.check(position[None], np.array([np.nan]))


def refuse_nan_gradient(target: Target, position: Floats) -> None:
    """Raise, naming the line, if the gradient is NaN all about a point that has mass."""
    jitter = 1 + _JITTER * np.random.default_rng(0).standard_normal(position.shape)
    position = np.where(target.space.discrete, position, (position + _JITTER) * jitter)
    with target.probing():
        value, gradient = target.values_and_gradients(None, position[None])
    if not value[0] > target.lowest or np.isfinite(gradient).all():
        return
    place, function = "", target.function
    if function.compiled:
        arguments = [*leaves(target.point(position)), function.witnesses.loop_limit]
        place = function.trace.place_of_nan_gradient(function.traced_result, arguments)
    raise InputError(
        f"{place}{': ' * bool(place)}the gradient is NaN or infinite at "
        f"{target.space.describe(position)}, although the log density is finite. Rewrite that so "
        "that nothing in it is infinite or 0 / 0, or pass compile=False to do without the gradient"
    )


def _edge_between(target: Target, inside: Floats, outside: Floats) -> tuple[float, float, Floats]:
    """Along a line: the last log density before it turns NaN, the highest, and the first NaN."""
    value = peak = -np.inf
    for _ in range(_ROUNDS):
        line = np.linspace(inside, outside, _POINTS + 1)
        values = target.evaluate(line[:-1])
        first = int(np.append(np.isnan(values), True).argmax())
        if not first:
            break
        inside, outside, value = line[first - 1], line[first], values[first - 1]
        peak = max(peak, values[:first].max())
    return value, peak, outside


def _means_no_density(error: BaseException) -> bool:
    """Whether it is only how a library says NaN."""
    return is_out_of_domain(error) or isinstance(error, FloatingPointError | LinAlgError)
