"""Calls a user's function uncompiled, on a batch of points."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fermiac.backends.suppress import suppressed_warnings
from fermiac.backends.watchdog import AFTER_A_HANG, Watchdog
from fermiac.errors import InputError
from fermiac.tracing.trees import leaves, tree_map

Point: TypeAlias = tuple[Any, ...] | dict[str, Any]
"""A function's arguments, by position or by name."""

# From Python 3.14, most of `math`'s functions have words of their own.
_MATH_DOMAIN = re.compile(
    r"math domain error|^expected (a (positive|nonnegative|finite) input|a noninteger or positive"
    r"|a number (in range from|between) -1|argument value )"
)


def describe(point: Point) -> str:
    with np.printoptions(threshold=12, edgeitems=3, linewidth=10_000):
        shown = [np.array2string(np.asarray(x), separator=", ") for x in leaves(point)]
    names = list(point) if isinstance(point, dict) else ["x"] if len(point) == 1 else []
    return ", ".join(map("{} = {}".format, names, shown) if names else shown)


def take(points: Point, rows: Any) -> Any:
    """Some of a batch of points, whose arrays have a leading axis."""
    return tree_map(lambda x: x[rows], points)


def is_out_of_domain(error: BaseException) -> bool:
    """Whether `math` raised where NumPy would have given NaN or infinity."""
    domain = bool(_MATH_DOMAIN.search(str(error)))
    return isinstance(error, OverflowError) or (type(error) is ValueError and domain)


@dataclass(frozen=True, eq=False)
class Plain:
    """`function([rng,] *point, *args, **kwargs)`, with the point by name if it is a dict."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    vectorized: bool = False

    def arguments(self, point: Point, rng: Any = None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        head = () if rng is None else (rng,)
        if not isinstance(point, dict):
            return (*head, *point, *self.args), self.kwargs
        if not self.args:
            return head, {**point, **self.kwargs}
        # The further arguments go, in order, to the names that the point leaves free.
        free = [name for name in self._names[len(head) :] if name not in point]
        return head, {**point, **dict(zip(free, self.args, strict=False)), **self.kwargs}

    @functools.cached_property
    def _names(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)

    def map(self, points: Point, seeds: Sequence[Any], time_limit: float = 0) -> list[Any]:
        """The result at each of a batch of points, or NaN out of the function's domain.

        A function that draws has no domain to be out of, so all its exceptions are raised.
        The function gets a copy of its point, and a NumPy generator for a seed that isn't None.
        With `time_limit` the points are probes: an exception gives NaN, and so does a call that
        lasts longer than that many seconds.
        """
        with suppressed_warnings():
            if self.vectorized:
                return self._all_at_once(points, seeds, time_limit)
            return self._one_by_one(points, seeds, time_limit)

    def _one_by_one(self, points: Point, seeds: Sequence[Any], time_limit: float) -> list[Any]:
        function, args, kwargs = self.function, self.args, self.kwargs
        columns = [np.array(x) for x in leaves(points)]
        rows = zip(seeds, *columns, strict=True)
        simple = seeds[0] is None and isinstance(points, tuple) and len(columns) == 1
        results: list[Any] = []
        seconds = time_limit
        while len(results) < len(seeds):
            try:
                with Watchdog(seconds, results):
                    for row in rows:
                        if simple:
                            result = function(row[1], *args, **kwargs)
                        else:
                            result = self._call(points, row[1:], row[0])
                        results.append(result if isinstance(result, float) else _kept(result))
            except (Exception, Watchdog.Overdue) as error:
                if not (time_limit or (seeds[0] is None and is_out_of_domain(error))):
                    where = describe(take(points, len(results))) or "a random trial"
                    error.add_note(f"The function was called at {where}.")
                    raise
                if isinstance(error, Watchdog.Overdue):
                    seconds = min(seconds, max(time_limit / AFTER_A_HANG, 0.05))
                results.append(np.nan)
        return results[: len(seeds)]

    def _all_at_once(self, points: Point, seeds: Sequence[Any], time_limit: float) -> list[Any]:
        count = len(seeds)
        try:
            with Watchdog(time_limit * count, []):
                whole = _kept(self._call(points, [np.array(x) for x in leaves(points)], seeds[0]))
        except (Exception, Watchdog.Overdue) as error:
            forgiven = time_limit or is_out_of_domain(error)
            if count > 1:  # halving finds the point at fault
                halves = slice(count // 2), slice(count // 2, None)
                parts = [self._all_at_once(take(points, h), seeds[h], time_limit) for h in halves]
                if forgiven:
                    return parts[0] + parts[1]
            elif forgiven:
                return [np.nan]
            error.add_note(f"The function was called at {describe(points)}.")
            raise
        return rows_of(whole, count)

    def _call(self, like: Point, values: Sequence[Any], seed: Any) -> Any:
        point = dict(zip(like, values, strict=True)) if isinstance(like, dict) else tuple(values)
        rng = np.random.Generator(np.random.SFC64(seed)) if isinstance(seed, int) else seed
        args, kwargs = self.arguments(point, rng)
        return self.function(*args, **kwargs)


def rows_of(result: Any, count: int) -> list[Any]:
    """Each point's share of what a vectorized function returned, traced or not."""
    if isinstance(result, dict):
        return [dict(zip(result, row, strict=True)) for row in rows_of((*result.values(),), count)]
    if isinstance(result, tuple):
        return list(zip(*(rows_of(part, count) for part in result), strict=True))
    shape = (len(result),) if isinstance(result, list) else getattr(result, "shape", ())
    if count == 1 and not shape:  # SciPy drops an axis of length 1
        return [result]
    if shape[:1] != (count,):
        raise InputError(
            f"with vectorized=True the function must return a row for each of its {count} "
            f"points, not an array of shape {shape}"
        )
    return list(result)


def _kept(result: Any) -> Any:
    """With arrays of our own, since a function may fill the same one at every call."""
    if type(result) in (tuple, list):
        return type(result)(map(_kept, result))
    if type(result) is dict:
        return {key: _kept(x) for key, x in result.items()}
    if type(result) is np.ndarray:
        return result.copy()
    if hasattr(result, "detach"):  # a PyTorch tensor, which may be on a GPU or need a gradient
        return np.array(result.detach().cpu().numpy())
    return result
