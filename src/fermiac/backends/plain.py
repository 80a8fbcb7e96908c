"""Calls a user's function as it is, on a batch of points."""

import functools
import inspect
import os
import pickle
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fermiac.errors import InputError

Point: TypeAlias = tuple[Any, ...] | dict[str, Any]
"""A function's arguments, by position or by name."""

_TASKS_PER_CORE = 4


def describe(point: Point) -> str:
    with np.printoptions(threshold=12, edgeitems=3, linewidth=10_000):
        shown = [np.array2string(np.asarray(x), separator=", ") for x in _values(point)]
    names = list(point) if isinstance(point, dict) else ["x"] if len(point) == 1 else []
    return ", ".join(map("{} = {}".format, names, shown) if names else shown)


def _values(point: Point) -> list[Any]:
    return list(point.values() if isinstance(point, dict) else point)


def is_out_of_domain(error: BaseException) -> bool:
    """Whether `math` raised where NumPy would have given NaN or infinity."""
    text = str(error)
    domain = "math domain error" in text or text.startswith(
        ("expected a positive", "expected a nonneg")
    )
    return isinstance(error, OverflowError) or (type(error) is ValueError and domain)


@dataclass(frozen=True)
class Plain:
    """`function([rng,] *point, *args, **kwargs)`, with the point by name if it is a dict."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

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

    def __call__(self, point: Point, rng: Any = None) -> Any:
        """The result, or NaN out of the function's domain. It may change its copy of the point."""
        copies = [x.copy() for x in _values(point)]
        own = dict(zip(point, copies, strict=True)) if isinstance(point, dict) else tuple(copies)
        args, kwargs = self.arguments(own, rng)
        try:
            return self.function(*args, **kwargs)
        except Exception as error:
            if is_out_of_domain(error):
                return np.nan
            error.add_note(f"The function was called at {describe(point)}.")
            raise

    def map(self, points: Sequence[Point], seeds: Sequence[Any]) -> list[Any]:
        """With a seed that isn't None, the function gets a NumPy generator."""
        # Searches reach wild points on purpose, and NaN is dealt with where it matters.
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [
                self(point, None if seed is None else np.random.Generator(np.random.SFC64(seed)))
                for point, seed in zip(points, seeds, strict=True)
            ]

    def map_on(
        self, executor: Executor, points: Sequence[Point], seeds: Sequence[Any]
    ) -> list[Any]:
        size = -(-len(points) // (_TASKS_PER_CORE * (os.cpu_count() or 1)))
        futures = [
            executor.submit(_map_pickled, self._pickled, points[i : i + size], seeds[i : i + size])
            for i in range(0, len(points), size)
        ]
        try:
            return [result for future in futures for result in future.result()]
        finally:
            for future in futures:
                future.cancel()

    @functools.cached_property
    def _pickled(self) -> bytes:
        import cloudpickle

        try:
            return bytes(cloudpickle.dumps(self))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(f"the function can't be sent to the executor: {error}") from error


_unpickled = functools.lru_cache(4)(pickle.loads)


def _map_pickled(pickled: bytes, points: Sequence[Point], seeds: Sequence[Any]) -> list[Any]:
    plain: Plain = _unpickled(pickled)
    return plain.map(points, seeds)
