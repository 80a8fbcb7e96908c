"""Answers that need no random points: for a constant, and a sum over a discrete law's outcomes."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import take
from fermiac.errors import InputError
from fermiac.integration.settings import SETTINGS
from fermiac.integration.vector_function import VectorFunction
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import Pointwise
from fermiac.results.estimate import Estimate
from fermiac.tracing.distribution import Distribution

_ROUNDING = 1e-13
_DISCREPANCY = 1e-8  # the most that is passed over, as a share of the probability or of the sum
_NEVER = 1e-16  # a chance at which a value that isn't finite is passed over, as draws would
_UNDERFLOWING = 1e-290


@runtime_checkable
class Finite(Protocol):
    """A table of outcomes, such as `fm.Discrete`."""

    def __init__(self, weights: Floats) -> None:
        """Makes a table whose values are 0, 1, 2 and so on."""

    @property
    def values(self) -> NDArray[Any]: ...

    @property
    def probabilities(self) -> Floats: ...


class Outcomes(NamedTuple):
    values: NDArray[Any]
    chances: Floats
    fringe: NDArray[np.bool_]
    """Those next to the ones left out, whose terms show how much that loses."""


def of_a_constant(function: VectorFunction, volume: float = 1.0) -> Estimate | None:
    """None unless the function's graph shows it to be a finite constant other than 0."""
    if not (function.is_constant and np.isfinite(volume)):
        return None
    points = take(function.example, None)
    function.check(points)
    with np.errstate(over="ignore"):
        value = volume * function.picked(points, [0 if function.random else None])[0]
    return _exact(function, value, 0, 1) if np.isfinite(value).all() and value.any() else None


def outcomes_of(distribution: Any, law: Distribution, typical: Any) -> Outcomes | None:
    """None if they are spread too widely, or aren't on a lattice."""
    if isinstance(distribution, Finite):
        possible = distribution.probabilities > 0
        values = distribution.values[possible].astype(typical.dtype)
        return Outcomes(values, distribution.probabilities[possible], ~possible[possible])
    if law.shape:
        return None
    log_chances = Pointwise(law.log_density, typical)
    low, high = np.subtract(law.support, typical)
    budget = Budget.of(log_chances.routine.graph)
    reaches = [x for x in SETTINGS.reaches if budget.affords(2 * x, SETTINGS.outcomes)]
    for reach in reaches:
        if reach < high - low <= reaches[-1]:  # a table may have outcomes beyond a gap
            continue
        steps = np.arange(round(max(low, -reach)), round(min(high, reach)) + 1)
        chances = np.exp(log_chances(typical + steps))
        is_cut = (low < -reach and chances[0]) or (high > reach and chances[-1])
        if (reach == reaches[-1] or not is_cut) and abs(chances.sum() - 1) < _DISCREPANCY:
            fringe = abs(steps) > reach / 4 if is_cut else chances < _UNDERFLOWING
            return Outcomes(*(x[chances > 0] for x in (typical + steps, chances, fringe)))
    return None


def over_outcomes(function: VectorFunction, outcomes: Outcomes, rtol: float) -> Estimate | None:
    """None if that is too much work, or if the sum may not be what it seems."""
    points, chances, fringe = outcomes
    is_held = len(points) * function.size <= SETTINGS.outcomes.most
    if not (is_held and function.budget.affords(len(points), SETTINGS.outcomes)):
        return None
    values, is_likely = np.empty((len(points), function.size)), chances > _NEVER
    for part, are_probes in (is_likely, False), (~is_likely, True):
        with function.probing(are_probes):
            values[part] = function.batch((points[part],)) if part.any() else 0
    failed = ~np.isfinite(values).all(axis=1)
    for row in np.flatnonzero(failed & is_likely)[:1]:
        function.refuse((points[row],), values[row])
    if failed.any():
        return None
    terms = chances * values.T
    sizes = abs(terms).sum(axis=0)
    heavy = [sizes.argmax(), chances.argmax()]
    magnitude, lost = abs(terms).sum(axis=1), abs(terms[:, fringe]).sum(axis=1)
    function.check_beside(magnitude, (points[heavy],), values[heavy])
    is_cut = (chances[fringe] > _UNDERFLOWING).any()
    allowed = np.maximum(SETTINGS.lost_share * rtol * abs(terms.sum(axis=1)), _ROUNDING * magnitude)
    if (lost > allowed).any() or (is_cut and not magnitude.all()):
        return None
    rows = np.r_[np.repeat(heavy, 16), np.geomspace(1, len(points), 32).astype(int) - 1]

    def called(rows: NDArray[Any], kind: Any) -> Floats:
        with function.probing():  # one that needs an integer, as an index does, gives NaN
            return np.array(function.picked((points[rows].astype(kind),), [None] * len(rows)))

    def changed(rows: NDArray[Any], kind: Any, before: Floats) -> NDArray[Any]:
        change = chances[rows] * abs(called(rows, kind) - before).sum(axis=1)
        return np.asarray(rows[(change > _DISCREPANCY * sizes.sum()) & (change < np.inf)])

    if len(changed(rows, points.dtype, called(rows, points.dtype))):  # the function is noisy
        return None
    # Python's integers never overflow, and are safe to try where floats have stayed finite.
    suspects = changed(rows, float, values[rows])[:1]
    if len(suspects) and len(changed(suspects, object, values[suspects])):
        raise InputError(
            f"the function overflows a 64-bit integer at x = {points[suspects[0]]}; compute with "
            "floats, as in 2.0**x"
        )
    error = (_ROUNDING + abs(chances.sum() - 1)) * magnitude + lost
    return _exact(function, terms.sum(axis=1), error, len(points))


def _exact(function: VectorFunction, value: Floats, error: Any, evaluations: int) -> Estimate:
    estimate = Estimate(
        value.reshape(function.shape),
        np.broadcast_to(error, value.shape).reshape(function.shape),
        evaluations=evaluations,
        method="exact",
        compiled=function.compiled,
        compile_note=function.note,
    )
    estimate.history = [(evaluations, estimate.value, estimate.error)]
    return estimate
