"""Calling a function written for one draw on many draws."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import take
from fermiac.errors import InputError
from fermiac.model.calling import Calling, MismatchError
from fermiac.model.function import Function

Columns = Mapping[str, NDArray[Any]]

_CHECKED = 12


def apply(f: Callable[..., Any], columns: Columns) -> tuple[NDArray[Any], str]:
    """``f(**row)`` for each row of ``columns`` (n, ...), stacked; and why it wasn't compiled."""
    points = dict(columns)
    if any(column.dtype.kind not in "biuf" for column in points.values()):
        return _uncompiled(f, columns), "The function runs uncompiled: it takes Python objects."
    function = Function(f, take(points, 0), Calling(), pick=_with_marker, returns=0.0)
    if not function.compiled:
        return _uncompiled(f, columns), function.note
    reason = "its compiled form differs."
    try:
        results, marker = both = function.batch(points)
        if marker.any():  # Python would never come back from a loop that doesn't end
            function.witnesses.refuse_failure(take(points, np.isnan(marker).argmax()))
        is_row = isinstance(results, tuple) and len({np.shape(x) for x in results}) == 1
        outputs = np.stack(results, axis=1) if is_row else results
        if isinstance(outputs, np.ndarray) and np.isfinite(outputs).all() and not marker.any():
            sums = outputs.reshape(len(outputs), -1).sum(axis=1)
            rows = [sums.argmin(), sums.argmax(), *range(0, len(sums), len(sums) // _CHECKED + 1)]
            function.check(take(points, rows), take(both, rows))
            return outputs, ""
    except MismatchError as mismatch:
        reason = str(mismatch)
    return _uncompiled(f, columns), f"The function runs uncompiled: {reason}"


def _with_marker(result: Any) -> tuple[Any, float]:
    """A call that fails has NaN in its floats, and a boolean or an integer can't show that."""
    return result, 0.0


def _uncompiled(f: Callable[..., Any], columns: Columns) -> NDArray[Any]:
    # Copies, because f may change its arguments in place.
    rows = zip(*(column.copy() for column in columns.values()), strict=True)
    results = [np.array(f(**dict(zip(columns, row, strict=True)))) for row in rows]
    shapes = {result.shape for result in results}
    if len(shapes) > 1:
        raise InputError(f"f must return one shape at every draw; it returned {sorted(shapes)[:3]}")
    return np.array(results)


def bind(
    f: Callable[..., Any], parameters: Columns, extras: Columns
) -> tuple[Callable[..., Any], Columns]:
    """A function and the columns to ``apply`` it to.

    ``f`` takes those it names. With a single parameter, it may call that one anything.
    """
    if not callable(f):
        raise InputError(f"f must be a function of the parameters, not {type(f).__name__}")
    available = {**extras, **parameters}
    try:
        arguments = list(inspect.signature(f).parameters.values())
    except ValueError:  # some built-in functions have no signature
        arguments = []
    named = [a for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
    columns = {a.name: available[a.name] for a in named if a.name in available}
    unknown = [
        a.name
        for a in arguments
        if a.default is a.empty
        and a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)
        and a.name not in columns
    ]
    takes_all = any(a.kind is a.VAR_KEYWORD for a in arguments)
    if not unknown and takes_all:
        return f, {**parameters, **columns}
    if not unknown and columns:
        return f, columns
    if len(parameters) == 1 and len(unknown) <= 1 and not columns:
        return lambda x: f(x), {"x": next(iter(parameters.values()))}
    fault = f"takes {', '.join(unknown)}, which the draws lack" if unknown else "names no parameter"
    raise InputError(f"f {fault}; name its arguments after any of: {', '.join(available)}")
