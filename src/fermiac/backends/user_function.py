"""A user's function inside a kernel: compiled if it can be, and called as it is if not.

Nothing traced is trusted. A method calls `check` at its first points and at some of its last, and
runs under `checked`, which starts again with the function called as it is if the two disagree.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.agreement import COMPARED, Replay, agree, flat, look_alike
from fermiac.backends.kernel import Kernel, Streams, compiling
from fermiac.backends.placement import placed
from fermiac.backends.plain import Plain, Point, describe, rows_of, take
from fermiac.backends.watchdog import IMPATIENCE
from fermiac.errors import InputError, warn
from fermiac.graph.control import Opaque, call_opaque
from fermiac.graph.nodes import Node, placeholder
from fermiac.graph.program import Graph, close, inline
from fermiac.tracing.python import interpret
from fermiac.tracing.random import Generator
from fermiac.tracing.subroutine import Subroutine, type_of
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of
from fermiac.tracing.trees import leaves, leaves_like, refill, tree_map

if TYPE_CHECKING:
    from fermiac.backends.remote import Remote

Result = TypeVar("Result")

_NOTICEABLE_SECONDS = 2.0
_RELATIVE_ERROR = 1e-7
_LEAST_PATIENCE = 1.0  # seconds for a probe, or as long as this many ordinary calls:
_PATIENCE = 400
_NUDGE = 1e-13  # how far a point is moved to learn how sensitive the function is to rounding


@dataclass(frozen=True)
class Calling:
    """How a run calls the user's functions."""

    compile: bool = True
    note: str = "compile=False: the function is called as it is."
    executor: Executor | None = None
    vectorized: bool = False
    device: str = "cpu"

    def why_not_compiled(self, reason: Exception) -> str:
        """The note for a function that has to be called as it is, which a GPU can't do."""
        if self.device != "cpu":
            raise InputError(
                f"device={self.device!r} runs only compiled code, and the function can't be "
                f"compiled: {str(reason).rstrip('.')}. Rewrite that, or use device='cpu'"
            ) from reason
        return f"The function is called as it is: {reason}"


class MismatchError(Exception):
    """A compiled function disagrees with the user's own."""


def checked(job: Callable[[Calling], Result], calling: Calling) -> Result:
    """The job's result; from a second, uncompiled attempt if its compiled function proves wrong."""
    start = time.monotonic()
    with placed(calling.device, calling.executor):
        try:
            return job(calling)
        except MismatchError as mismatch:
            note = calling.why_not_compiled(mismatch)
        if time.monotonic() - start > _NOTICEABLE_SECONDS:
            warn(f"The run is starting again, and will be slower. {note}")
        return job(replace(calling, compile=False, note=note))


class UserFunction:
    """Call it in traced code with a point like `example`, and the lane's `rng` if it is `random`.

    `pick` turns whatever the function returns, traced or not, into a record of arrays; it is where
    a method checks shapes. `returns` is a record like that one. Without it, a function that
    can't be traced is called at `example` to find out. With `has_gradient`, `pick` gives a scalar
    and then its gradient in each array of the point, and the function is never traced.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        example: Point,
        calling: Calling,
        *,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
        random: bool = False,
        pick: Callable[[Any], Any] = lambda result: result,
        returns: Any = None,
        has_gradient: bool = False,
    ) -> None:
        if not callable(function):
            raise InputError(f"expected a function, not {type(function).__name__}")
        self.plain = Plain(function, tuple(args), kwargs or {}, calling.vectorized)
        self.example = tree_map(lambda x: np.asarray(x)[()], example)
        self.calling, self.random, self.pick = calling, random, pick
        self.observe: Callable[[Point, list[Any]], None] | None = None
        """Told of each batch at which the function is called as it is, and what it returned."""
        self.probing = False
        """While set, a call that raises or never ends gives NaN: the points are ours, and wild."""
        self._seconds_per_call, self._has_hung = 0.0, False
        self._caller: Plain | Remote = self.plain
        self.note = "" if calling.compile else calling.note
        self._subroutine = None
        self._batch = Kernel(lambda rng, point, _: self(point, rng))
        if calling.compile and not has_gradient:
            try:
                with compiling():
                    state = (np.uint64(0), np.uint64(1)) if random else None
                    self._subroutine = Subroutine.of(self._traced, self.example, state)
                return
            except UntraceableError as error:
                self.note = calling.why_not_compiled(error)
        if calling.executor:
            from fermiac.backends.remote import Remote

            self._caller = Remote(self.plain, calling.executor)
        if returns is None:
            returns = self._picked(take(self.example, None), [0 if random else None])[0]
        self._returns = tree_map(np.asarray, returns)
        self._opaque = Opaque(self._called, tuple(map(type_of, leaves(returns))), has_gradient)

    @property
    def compiled(self) -> bool:
        return self._subroutine is not None

    def __call__(self, point: Point, rng: Generator | None = None) -> Any:
        point = refill(self.example, leaves_like(self.example, point))
        if self._subroutine is None:
            seed = rng.integers(2**63) if rng and self.random else None
            results = call_opaque(self._opaque, [node_of(x) for x in leaves((point, seed))])
            return refill(self._returns, map(Tracer, results))
        if not (rng and self.random):
            return self._subroutine(point)[0]
        result, rng.counter = self._subroutine(point, (rng.counter, rng.increment))
        return result

    def inlined(self, point: Point) -> Any:
        """Like a call of a compiled function, but as its own nodes, with no sums shortened."""
        graph, constants = self._as_written
        nodes = [node_of(x) for x in leaves_like(self.example, point)]
        assert self._subroutine is not None
        return refill(self._subroutine.structure[0], map(Tracer, inline(graph, nodes + constants)))

    @functools.cached_property
    def _as_written(self) -> tuple[Graph, list[Node]]:
        inputs = [placeholder(*type_of(x)) for x in leaves(self.example)]
        result = self._traced(refill(self.example, map(Tracer, inputs)), None)
        return close(inputs, [node_of(x) for x in leaves(result)], lambda _: False)

    def batch(self, points: Point, streams: Streams | None = None) -> Any:
        """The results for a point whose arrays have a leading axis, from outside any kernel."""
        return self._batch(streams, points)

    def check(self, points: Point, results: Any = None, atol: float = 0.0) -> None:
        """Raise MismatchError unless the user's own function gives these results at these points.

        Both have a leading axis, and the results are computed if they aren't given. A `random`
        function is given the very numbers that the compiled one draws. `atol` is for logarithms,
        whose absolute error matters. NaN and -inf count as alike, being ways to say "not here".
        """
        if not self.compiled:
            return
        count = len(leaves(points)[0]) if leaves(points) else 4
        streams = Streams.new(np.random.SeedSequence(0), count) if self.random else None
        starts = streams and list(zip(streams.counter, streams.increment, strict=True))
        results = self.batch(points, streams) if results is None else results
        for i in range(count):
            point, got = tree_map(lambda x, i=i: np.asarray(x)[i], (points, results))
            self._check_point(point, flat(got), starts[i] if starts else None, atol)

    def _check_point(self, point: Point, got: NDArray[Any], state: Any, atol: float) -> None:
        def own(point: Point) -> NDArray[Any]:
            try:
                return flat(self._picked(take(point, None), [state and Replay(users, *state)])[0])
            except Exception as error:
                if np.isfinite(got).all():
                    raise MismatchError(f"it raises {error!r} at {describe(point)}.") from error
                return got

        users: set[str] = set()
        want = own(point)
        allowed = atol + _RELATIVE_ERROR * np.max(abs(want), where=np.isfinite(want), initial=0)
        if agree(got, want, allowed):
            return
        if not agree(own(point), want, 0):
            raise MismatchError(f"it gave two different values at {describe(point)}.")
        if "scipy" in users and self._draws_alike(point):
            return
        for nudge in (1 + _NUDGE, 1 - _NUDGE):
            nearby = own(tree_map(lambda x, k=nudge: x * k if x.dtype.kind == "f" else x, point))
            with np.errstate(invalid="ignore"):
                allowed = allowed + 100 * np.nan_to_num(abs(nearby - want), posinf=0)
        if not agree(got, want, allowed):
            raise MismatchError(
                f"at {describe(point)} it gives {want.squeeze()}, and compiled {got.squeeze()}."
            )

    def _draws_alike(self, point: Point) -> bool:
        """SciPy's `rvs` makes other use of the same numbers, so only distributions can agree."""
        points = tree_map(lambda x: np.repeat(x[None], COMPARED, axis=0), point)
        ours = self.batch(points, Streams.new(np.random.SeedSequence(0), COMPARED))
        ours = np.hstack([np.reshape(x, (COMPARED, -1)) for x in leaves(ours)])
        theirs = np.array([flat(x) for x in self._picked(points, range(COMPARED))])
        return look_alike(ours, theirs)

    def _traced(self, point: Point, state: Any) -> Any:
        rng, vectorized = Generator(*state) if state else None, self.calling.vectorized
        args, kwargs = self.plain.arguments(take(point, None if vectorized else ()), rng)
        result = interpret(self.plain.function, *args, **kwargs)
        result = rows_of(result, 1)[0] if vectorized else result
        return self.pick(result), rng.counter if rng else None

    def results(self, points: Point, seeds: Sequence[Any] | None = None) -> list[Any]:
        """Just what the user's own function returns, at points with a leading axis."""
        seeds = [None] * len(leaves(points)[0]) if seeds is None else seeds
        patience = 0.0
        if self.probing:  # until a call has been timed, there is no telling what is too long
            patience = max(_LEAST_PATIENCE, _PATIENCE * (self._seconds_per_call or 1e3))
            patience /= IMPATIENCE if self._has_hung else 1
        start = time.perf_counter()
        results = self._caller.map(points, seeds, patience)
        seconds = time.perf_counter() - start
        if not (self.probing and self._seconds_per_call):
            self._seconds_per_call = seconds / len(seeds)
        elif seconds > patience + 20 * len(seeds) * self._seconds_per_call:
            self._has_hung = True
        return results

    def _picked(self, points: Point, seeds: Sequence[Any]) -> list[Any]:
        results = self.results(points, seeds)
        picked: list[Any] = []
        try:
            picked.extend(map(self.pick, results))
        except InputError as error:
            raise InputError(f"{error} (at {describe(take(points, len(picked)))})") from None
        if self.observe:
            self.observe(points, results)
        return picked

    def _called(self, *columns: NDArray[Any]) -> list[NDArray[Any]]:
        count = len(columns[0])
        seeds = columns[-1].tolist() if self.random else [None] * count
        picked = self._picked(refill(self.example, columns), seeds)
        outputs = [np.empty((count, *shape), dtype) for shape, dtype in self._opaque.types]
        if isinstance(self._returns, np.ndarray) and not self._returns.shape:
            outputs[0][:] = picked
            return outputs
        for i, result in enumerate(picked):
            for output, value in zip(outputs, leaves_like(self._returns, result), strict=True):
                output[i] = value
        return outputs
