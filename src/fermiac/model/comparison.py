"""Compares one call of a compiled function with the user's own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.agreement import COMPARED, Replay, agree, flat, look_alike
from fermiac.backends.kernel import Streams
from fermiac.backends.plain import Point, describe, take
from fermiac.backends.rounding import Variants
from fermiac.model.allowances import covers, for_rounding, for_solvers
from fermiac.tracing.trees import leaves, tree_map

if TYPE_CHECKING:
    from fermiac.model.function import Function

_RELATIVE_ERROR = 1e-7

Measured = list[tuple[NDArray[Any], NDArray[Any]]]
"""Results at other points of a batch, each with what was allowed there for SciPy's own error."""


class Call(NamedTuple):
    """What compiled code was given, and what it gave."""

    point: Point
    state: Any
    """The generator's (counter, increment), if the function draws."""
    result: NDArray[np.float64]
    log_jacobian: float = 0.0
    """Of a log density: what is added to it, on the scale on which it is sampled."""


class Disagreement(NamedTuple):
    call: Call
    own: NDArray[np.float64]
    """The user's function's result; NaN if it raised."""
    text: str


def own_result(function: Function, call: Call, users: set[str] | None = None) -> NDArray[Any]:
    """The user's function, with the same random numbers. `users` learns who drew them."""
    rng = call.state and Replay(set() if users is None else users, *call.state)
    return flat(function.picked(take(call.point, None), [rng])[0])


def disagreement(
    function: Function, call: Call, atol: float, measured: Measured
) -> Disagreement | None:
    """None if the two agree, or differ only by rounding. NaN, -inf and an exception are alike."""
    got, users = call.result, set[str]()

    def own() -> tuple[NDArray[Any], Exception | None]:
        try:
            return own_result(function, call, users), None
        except Exception as error:
            return np.where(np.isfinite(got).all(), np.nan, got), error

    try:
        want, error = own()
    except Replay.TooLong:
        return None
    allowed = atol + _RELATIVE_ERROR * np.max(abs(want), where=np.isfinite(want), initial=0)
    # Measuring that error is slow, and one point speaks for those whose results are as large.
    borrowed = [wider for result, wider in measured if (abs(result) <= 2 * abs(got)).all()]
    if any(agree(got, want, wider) for wider in (allowed, *borrowed)):
        return None
    where = describe(call.point) or "a random trial"
    arguments = [*leaves((call.point, call.state)), function.witnesses.loop_limit]
    variants = Variants(lambda *x: function.trace.inlined(function.traced_result, [*x]), arguments)
    if variants.has_references and not _gives_up(function, call):
        wider = for_solvers(variants, got, want, allowed)
        if wider is not None:
            measured += [(got, wider)] if np.isfinite(wider).all() else []
            return None
    if not agree(own()[0], want, 0):
        return Disagreement(call, want, f"it gave two different values at {where}.")
    if "scipy" in users and _draws_alike(function, call.point):
        return None
    if not variants.has_references and covers(got, want, allowed + for_rounding(variants)):
        return None
    values = f"at {where} it gives {want.squeeze()}, and compiled {got.squeeze()}."
    return Disagreement(call, want, f"it raises {error!r} at {where}." if error else values)


def _gives_up(function: Function, call: Call) -> bool:
    is_nan = np.isnan(call.result).all()
    return bool(is_nan and function.witnesses.gives_up(call.point, call.state))


def _draws_alike(function: Function, point: Point) -> bool:
    """SciPy's `rvs` makes other use of the same numbers, so only distributions can agree."""
    points = tree_map(lambda x: np.repeat(x[None], COMPARED, axis=0), point)
    with function.probing():
        ours = function.batch(points, Streams.new(np.random.SeedSequence(0), COMPARED))
    ours = np.hstack([np.reshape(x, (COMPARED, -1)) for x in leaves(ours)])
    theirs = np.array([flat(x) for x in function.picked(points, range(COMPARED))])
    return look_alike(ours, theirs)
