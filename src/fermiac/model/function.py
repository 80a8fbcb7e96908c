"""A user's function, for any method: compiled if it can be, and called uncompiled if not.

It is traced once, into a subroutine whose data are arguments. Nothing traced is trusted: every
kernel that calls it keeps `witnesses` of its branches, and a method calls `check` at some of its
first and last points. If the user's own function disagrees, `checked` starts again uncompiled.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.agreement import flat
from fermiac.backends.kernel import Kernel, Streams, compiling
from fermiac.backends.plain import Plain, Point, describe, take
from fermiac.backends.watchdog import TimeLimit
from fermiac.errors import InputError
from fermiac.graph.control import Opaque, call_opaque
from fermiac.graph.program import Graph
from fermiac.model.budget import Budget
from fermiac.model.calling import Calling
from fermiac.model.comparison import Call, Measured
from fermiac.model.trace import Trace
from fermiac.model.witnesses import Witnesses
from fermiac.tracing.random import Generator
from fermiac.tracing.subroutine import Subroutine, type_of
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, node_of
from fermiac.tracing.trees import leaves, leaves_like, refill, tree_map

if TYPE_CHECKING:
    from fermiac.backends.remote import Remote

Pick = Callable[[Any], Any]

_TRIALS_CHECKED = 4


class Function:
    """Call it in traced code with a point like `example`, and the lane's `rng` if it is `random`.

    `pick` turns whatever the function returns, traced or not, into a record of arrays; it is where
    a method checks shapes. `returns` is a record like that one. Without it, a function that
    can't be traced is called at `example` to find out. With `has_gradient`, `pick` gives a scalar
    and then its gradient in each array of the point, and the function is never traced. A `lazy`
    one is compiled only for a batch that is large enough to pay for it.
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
        pick: Pick = lambda result: result,
        returns: Any = None,
        has_gradient: bool = False,
        lazy: bool = False,
    ) -> None:
        if not callable(function):
            raise InputError(f"expected a function, not {type(function).__name__}")
        self.plain = Plain(function, tuple(args), kwargs or {}, calling.vectorized)
        self.example = tree_map(lambda x: np.asarray(x)[()], example)
        self.calling, self.random, self.pick, self._lazy = calling, random, pick, lazy
        self.observe: Callable[[Point, list[Any]], None] | None = None
        """Told of each batch at which the function is called uncompiled, and what it returned."""
        self.note = "" if calling.compile else calling.note
        """Why it isn't `compiled`."""
        self.is_probing = False
        self._time_limit = TimeLimit()
        self._caller: Plain | Remote = self.plain
        self._subroutine: Subroutine | None = None
        self._batch = Kernel(lambda rng, point, _: self(point, rng), lazy=lazy)
        if calling.compile and not has_gradient:
            try:
                with compiling():
                    self._compile(Trace(self.plain, self.example, random))
                return
            except UntraceableError as error:
                self.note = calling.why_not_compiled(error)
        if calling.executor:
            from fermiac.backends.remote import Remote

            self._caller = Remote(self.plain, calling.executor)
        if returns is None:
            returns = self.picked(take(self.example, None), [0 if random else None])[0]
        self._returns = tree_map(np.asarray, returns)
        self._opaque = Opaque(self._called, tuple(map(type_of, leaves(returns))), has_gradient)
        self.budget = Budget(0.0, calls_python=True)

    def _compile(self, trace: Trace) -> None:
        self.trace, self.traced_result = trace, trace.voided(self.pick(trace.value))
        """What `pick` made of the trace, before any sum was shortened."""
        self._subroutine = trace.subroutine(self.traced_result)
        self.budget = Budget.of(self._subroutine.graph)
        self.witnesses = Witnesses(self)

    def reading(self, pick: Pick) -> Function:
        """The compiled function with another `pick`, from the same trace."""
        other = copy.copy(self)
        other.pick, other._batch = pick, Kernel(lambda rng, point, _: other(point, rng))
        other._compile(self.trace)
        return other

    @property
    def compiled(self) -> bool:
        return self._subroutine is not None

    @property
    def is_constant(self) -> bool:
        """Whether it is compiled, and depends on nothing."""
        return self.compiled and self.trace.is_constant

    @property
    def graph(self) -> Graph:
        assert self._subroutine is not None
        return self._subroutine.graph

    @property
    def data(self) -> list[NDArray[Any]]:
        """The numbers that the compiled function is given besides its point."""
        return [node.attrs[0] for node in self._subroutine.data] if self._subroutine else []

    def __call__(self, point: Point, rng: Generator | None = None) -> Any:
        point = refill(self.example, leaves_like(self.example, point))
        if not self.compiled:
            seed = rng.integers(2**63) if rng and self.random else None
            results = call_opaque(self._opaque, [node_of(x) for x in leaves((point, seed))])
            return refill(self._returns, map(Tracer, results))
        state = (rng.counter, rng.increment) if rng and self.random else None

        def call(loop_limit: Array) -> tuple[Any, Any]:
            result, counter, events = self.with_events(point, state, loop_limit)
            if rng and state:
                rng.counter = counter
            return result, events

        return self.witnesses.watch(call, (point, state))

    def with_events(self, point: Point, state: Any, loop_limit: Array) -> tuple[Any, Any, Any]:
        """Traced and unwatched: the result, the generator's counter, and the call's events."""
        assert self._subroutine is not None
        return self._subroutine(point, state, loop_limit)  # type: ignore[no-any-return]

    def inlined(self, point: Point) -> Any:
        """Like a call of a compiled function, but as its own nodes, with no sums shortened."""
        arguments = [*leaves_like(self.example, point), self.witnesses.loop_limit]
        return self.trace.inlined(self.traced_result, arguments)

    def batch(self, points: Point, streams: Streams | None = None) -> Any:
        """The results for a point whose arrays have a leading axis, from outside any kernel."""
        return self._batch(streams, points)

    @contextmanager
    def probing(self, is_probing: bool = True) -> Iterator[None]:
        """For wild points of our own choosing: a call that raises or never ends gives NaN."""
        before, self.is_probing = self.is_probing, is_probing
        try:
            yield
        finally:
            self.is_probing = before

    def check(self, points: Point, results: Any = None, atol: float = 0.0) -> None:
        """Raise MismatchError unless the user's own function gives these results at these points.

        Both have a leading axis, and the results are computed if they aren't given. A `random`
        function is given the very numbers that the compiled one draws. A difference under `atol`
        is of no account, here and from now on at the witnesses of branches.
        """
        if not self.compiled:
            return
        count = len(leaves(points)[0]) if leaves(points) else _TRIALS_CHECKED
        streams = Streams.new(np.random.SeedSequence(0), count) if self.random else None
        states = (streams.counter, streams.increment) if streams else None
        if results is None:
            with self.probing():
                results = self.batch(points, streams)
        measured: Measured = []
        for i in range(count):
            point, state, result = tree_map(
                lambda x, i=i: np.asarray(x)[i], (points, states, results)
            )
            self.witnesses.check(Call(point, state, flat(result)), atol, measured)
        self.witnesses.judge(atol)

    def explain(self, point: Point) -> None:
        """At one point where the result isn't finite, raise whatever the cause calls for.

        That is the user's own exception, an error for a loop that doesn't end, or MismatchError.
        It returns only if the function really has that value.
        """
        if self.compiled:
            self.witnesses.refuse_failure(point)
            self.check(take(point, None))
        with self.probing(False):
            self.results(take(point, None))

    def results(
        self, points: Point, seeds: Sequence[Any] | None = None, here: bool = False
    ) -> list[Any]:
        """Just what the user's own function returns, at points with a leading axis.

        With `here` it is called in this very process, and whatever it raises is heard.
        """
        seeds = [None] * len(leaves(points)[0]) if seeds is None else seeds
        if not self.random:  # a conditional or a proposal is not the log density
            self.calling.quota.call(len(seeds), may_refuse=not self.compiled)
        if here:
            return self.plain.map(points, seeds)
        call = functools.partial(self._caller.map, points, seeds)
        return self._time_limit.timed(call, len(seeds), self.is_probing)

    def picked(self, points: Point, seeds: Sequence[Any]) -> list[Any]:
        """The same, each through `pick`."""
        results = self.results(points, seeds)
        picked: list[Any] = []
        try:
            picked.extend(map(self.pick, results))
        except InputError as error:
            where = describe(take(points, len(picked))) or "a random trial"
            raise InputError(f"{error} (at {where})") from None
        if self.observe:
            self.observe(points, results)
        return picked

    def _called(self, *columns: NDArray[Any]) -> list[NDArray[Any]]:
        count = len(columns[0])
        seeds = columns[-1].tolist() if self.random else [None] * count
        picked = self.picked(refill(self.example, columns), seeds)
        outputs = [np.empty((count, *shape), dtype) for shape, dtype in self._opaque.types]
        if isinstance(self._returns, np.ndarray) and not self._returns.shape:
            outputs[0][:] = picked
            return outputs
        for i, result in enumerate(picked):
            for output, value in zip(outputs, leaves_like(self._returns, result), strict=True):
                output[i] = value
        return outputs
