"""Stands for what `solve_ivp` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fermiac.graph.nodes import Node, Shape
from fermiac.tracing.callback import Callback, meter
from fermiac.tracing.complex.values import Complex
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.values import LOST, Choice
from fermiac.tracing.scipy.ode.calling import floats, from_halves, settle
from fermiac.tracing.scipy.ode.events import Event, moving, search
from fermiac.tracing.scipy.ode.solve import Problem, solve, solve_in_any_order
from fermiac.tracing.scipy.ode.stepping import SOUND, STOPPED
from fermiac.tracing.scipy.ode.system import Method, system_of
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Layout,
    Tracer,
    UntraceableError,
    as_tracer,
    node_of,
    raise_if_any,
)

_FINISHED = "The solver successfully reached the end of the integration interval."
_TERMINATED = "A termination event occurred."
_FAILED = "Required step size is less than spacing between numbers."
_OWN_STEPS = "without t_eval, only the first and last of solve_ivp's points can be compiled"
_MARGIN = 1e-9  # of the span, within which a dense solution is extrapolated


class Result:
    """After a failure SciPy's arrays stop short. Code that reads ours then has to ask Python."""

    def __init__(
        self,
        callbacks: Sequence[Callback],
        method: Method,
        problem: Problem,
        t_eval: Array,
        events: Sequence[Event] | None,
        is_dense: bool,
    ) -> None:
        system, parameters = system_of(callbacks[0])
        self._solver, self._problem = (system, method), problem._replace(parameters=parameters)
        self._start, self._end = (as_tracer(problem.times)[i] for i in (0, 1))
        self._stopped: Array = False
        self._events = events
        self._occurrences: list[tuple[Array, Array, Array]] = []
        if events:
            status, work = self._find_events(callbacks, events)
        span = np.stack([self._start, self._end])
        times = span if t_eval is None else np.concatenate([span[:1], t_eval, span[1:]])
        self._is_kept = None
        if t_eval is not None and any(event.terminal for event in events or ()):
            is_early = abs(times - self._start) <= abs(self._end - self._start)
            times, self._is_kept = np.where(is_early, times, self._end), node_of(is_early[1:-1])
        solution = solve(*self._solver, self._problem._replace(times=times))
        if not events:
            status, work = solution.status, solution.work
        settle(status, work, callbacks)
        self._failed = (status != SOUND) & (status != STOPPED)
        y = self._as_given(solution.y.T)
        if t_eval is None:
            self._t, self._y = _Ends(times, 0), _Ends(y, 1)
        else:
            self._t, self._y = t_eval, y[:, 1:-1]
        self.success = ~self._failed
        self.status = as_tracer(np.where(self._failed, -1, 1 * self._stopped))
        self.success.python = self.status.python = True
        message = Choice(node_of(self._stopped), _TERMINATED, _FINISHED) if events else _FINISHED
        self.message = Choice(node_of(self._failed), _FAILED, message)
        self.sol = self._dense if is_dense else None
        self.nfev = self.njev = self.nlu = LOST

    def _find_events(self, callbacks: Sequence[Callback], events: Sequence[Event]) -> Any:
        system, parameters = system_of(*callbacks)
        found = search(
            system, self._solver[1], events, self._problem._replace(parameters=parameters)
        )
        # The solves that retrace the search's steps must not run out of work where it didn't.
        options = self._problem.options
        self._problem = self._problem._replace(
            options=options._replace(most_work=64 * options.most_work)
        )
        self._stopped = found.status == STOPPED
        self._end = np.where(found.status == SOUND, self._end, found.end)
        for number, event in enumerate(events):
            times, count = found.times[number, : event.capacity], found.counts[number]
            # Rows that weren't filled repeat the last one, so that the times stay in order.
            is_filled = np.arange(event.capacity) < count
            times = np.where(is_filled, times, times[np.clip(count, 1, event.capacity) - 1])
            problem = self._problem._replace(times=np.append(self._start, times))
            times, ys = moving(
                system, number, times, solve(*self._solver, problem).y[1:], parameters
            )
            self._occurrences.append((times, self._as_given(ys.T).T, count))
            if event.terminal:
                self._end = np.where(count == event.terminal, times[-1], self._end)
        return found.status, found.work

    def _as_given(self, y: Array) -> Array:
        return from_halves(y) if self._solver[1].is_complex else y

    def _unless_failed(self, x: Array) -> Array:
        raise_if_any(self._failed, InexactError("solve_ivp fails, and its results are then read"))
        if self._is_kept is None or meter().rules_out(node_of(self._stopped)):
            return x
        return _selection(as_tracer(x), self._is_kept)

    @property
    def t(self) -> Array:
        return self._unless_failed(self._t)

    @property
    def y(self) -> Array:
        return self._unless_failed(self._y)

    @property
    def t_events(self) -> list[Array] | None:
        return self._of_events(0)

    @property
    def y_events(self) -> list[Array] | None:
        return self._of_events(1)

    def _of_events(self, part: int) -> list[Array] | None:
        selections: list[Array] = []
        for *parts, count in self._occurrences:
            x = parts[part]
            raise_if_any(count > len(x), InexactError(f"an event happens over {len(x)} times"))
            is_filled = np.arange(len(x)).reshape(-1, *[1] * part) < count
            selections.append(_selection(x, node_of(is_filled)))
        return None if self._events is None else selections

    def _dense(self, t: Array) -> Array:
        """It is solved afresh for these times."""
        times, span = floats(t), np.stack([self._start, self._end])
        if times.ndim > 1:
            raise ValueError("`t` must be a float or a 1-D array")
        within = np.clip(times, span.min(), span.max())
        beyond = abs(times - within) > _MARGIN * abs(span[1] - span[0])
        raise_if_any(beyond, InexactError("a dense solution is read beyond its end"))
        # The clipping only mends rounding, and must not move the gradient from a time to an end.
        times = np.append(self._start, np.where(times == within, times, within))
        options = self._problem.options
        options = options._replace(most_work=64 * options.most_work)
        y = solve_in_any_order(
            *self._solver, self._problem._replace(times=times, options=options)
        ).y
        return self._as_given(y[1:].T if np.ndim(within) else y[1])

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def _selection(x: Tracer, mask: Node) -> Tracer:
    if isinstance(x, Complex):
        return Complex(Masked(x.real, mask), Masked(x.imag, mask))
    return Masked(x, mask)


class _Ends(Tracer):
    """An array along SciPy's own steps, of which only the first and the last are known."""

    __slots__ = ("_axis", "_ends")

    def __init__(self, ends: Array, axis: int) -> None:
        super().__init__(node_of(ends.real))
        self._ends, self._axis = ends, axis

    @property
    def dtype(self) -> Any:
        return self._ends.dtype

    @property
    def node(self) -> Node:
        raise UntraceableError(_OWN_STEPS)

    @property
    def layout(self) -> Layout:
        raise UntraceableError(_OWN_STEPS)

    @property
    def shape(self) -> Shape:
        return tuple(LOST if i == self._axis else n for i, n in enumerate(self._ends.shape))  # type: ignore[misc]

    @property
    def T(self) -> _Ends:
        return _Ends(self._ends.T, self._ends.ndim - 1 - self._axis)

    def __len__(self) -> int:
        if not self._axis:
            raise UntraceableError(_OWN_STEPS)
        return len(self._ends)

    def alias(self) -> Tracer:
        return self

    def __getitem__(self, index: Any) -> Any:
        items = list(index) if isinstance(index, tuple) else [index]
        if items and items[0] is Ellipsis:
            items[:1] = [slice(None)] * (self._ends.ndim - len(items) + 1)
        items += [slice(None)] * (self._ends.ndim - len(items))
        along = items[self._axis]
        if len(items) == self._ends.ndim and not any(x is None or x is ... for x in items):
            if isinstance(along, int | np.integer) and along in (0, -1):
                return self._ends[index]
            if isinstance(along, slice) and along == slice(None):
                part = self._ends[index]
                return _Ends(part, self._axis and part.ndim - 1)
        raise UntraceableError(_OWN_STEPS)
