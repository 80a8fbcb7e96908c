"""Compares one call of a compiled function with the user's own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.agreement import COMPARED, Replay, agree, flat, look_alike
from fermiac.backends.kernel import Streams
from fermiac.backends.plain import Point, describe, take
from fermiac.backends.rounding import Variants
from fermiac.tracing.trees import leaves, tree_map

if TYPE_CHECKING:
    from fermiac.model.function import Function

_RELATIVE_ERROR = 1e-7
_SPREADS = 10  # a difference of so many times the spread of random roundings is still rounding
_ERRORS = 2  # and so many times the error of SciPy's solvers is still theirs
_LOOSENESSES = (1.0, 1.3, 0.7, 1.7, 2.2)  # factors on the user's tolerances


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


def disagreement(function: Function, call: Call, atol: float) -> Disagreement | None:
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
    if agree(got, want, allowed):
        return None
    where = describe(call.point) or "a random trial"
    arguments = [*leaves((call.point, call.state)), function.witnesses.loop_limit]
    variants = Variants(lambda *x: function.trace.inlined(function.traced_result, [*x]), arguments)
    if variants.has_references:
        allowed = allowed + _solvers_error(variants, got, want, allowed)
        if np.isinf(allowed).any() or agree(got, want, allowed):
            return None
    if not agree(own()[0], want, 0):
        return Disagreement(call, want, f"it gave two different values at {where}.")
    if "scipy" in users and _draws_alike(function, call.point):
        return None
    if _is_rounding(variants, call, want, allowed):
        return None
    values = f"at {where} it gives {want.squeeze()}, and compiled {got.squeeze()}."
    return Disagreement(call, want, f"it raises {error!r} at {where}." if error else values)


def _solvers_error(variants: Variants, got: NDArray[Any], want: NDArray[Any], allowed: Any) -> Any:
    """What to allow for SciPy's own error here; infinite if that decides whether there is a value.

    One run's error may be small by chance, so others are made until the difference is explained.
    """
    error, exact = 0.0, None
    for looseness in _LOOSENESSES:
        loose = variants.by_references(looseness)
        if np.isfinite(got).all() and not np.isfinite(loose).all():
            return np.inf
        exact = variants.by_references(0.0) if exact is None else exact
        if np.isfinite(loose).all() != np.isfinite(exact).all():
            return np.inf
        with np.errstate(invalid="ignore"):
            error = np.fmax(error, _ERRORS * np.nan_to_num(abs(loose - exact), posinf=0))
        if not np.isfinite(loose).all() or agree(got, want, allowed + error):
            break
    return error


def _is_rounding(variants: Variants, call: Call, want: NDArray[Any], allowed: Any) -> bool:
    """Whether other roundings of the same arithmetic would move the result as far."""
    others = variants.rounded_at_random()
    with np.errstate(invalid="ignore"):
        spread = np.nan_to_num(abs(others - others[0]), posinf=0).max(axis=0)
    allowed = allowed + _SPREADS * spread
    # At the edge of a domain, some roundings give a value and others none.
    has_value = {bool(np.isfinite(other).all()) for other in others}
    return len(has_value) > 1 or agree(call.result, want, allowed)


def _draws_alike(function: Function, point: Point) -> bool:
    """SciPy's `rvs` makes other use of the same numbers, so only distributions can agree."""
    points = tree_map(lambda x: np.repeat(x[None], COMPARED, axis=0), point)
    with function.probing():
        ours = function.batch(points, Streams.new(np.random.SeedSequence(0), COMPARED))
    ours = np.hstack([np.reshape(x, (COMPARED, -1)) for x in leaves(ours)])
    theirs = np.array([flat(x) for x in function.picked(points, range(COMPARED))])
    return look_alike(ours, theirs)
