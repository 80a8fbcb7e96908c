"""A witness for each branch and each failure that a run meets, checked against the user's function.

Every call of a compiled function gives its events (see `Trace`). A lane that meets one not yet
known keeps that call's arguments and result, and after the launch Python makes the same call.
While the function is `probing`, the points are wild ones of our own, and a failure is only NaN.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.agreement import Replay, flat
from fermiac.backends.kernel import Kernel
from fermiac.backends.plain import Point, describe, take
from fermiac.errors import InputError
from fermiac.model.calling import MismatchError
from fermiac.model.comparison import Call, Disagreement, Measured, disagreement, own_result
from fermiac.model.state import Stateful
from fermiac.model.trace import FINITE
from fermiac.tracing.control import select, when
from fermiac.tracing.events import Failure
from fermiac.tracing.observation import notebook
from fermiac.tracing.random import streams
from fermiac.tracing.subroutine import type_of
from fermiac.tracing.tracer import Array
from fermiac.tracing.trees import leaves, tree_map

if TYPE_CHECKING:
    from fermiac.model.function import Function

# The arithmetic that the loops of one call may do. It starts at that of a thousand passes, so that
# a search's wild points cost little, and is raised whenever a point that matters needs more.
_BRIEF_LOOP_LIMIT = 2**25  # milliseconds, which one call in each launch can be given
_LAST_LOOP_LIMIT = 2**35  # several seconds
_LOOP_LIMIT_GROWTH = 32
_TYPICAL_TRIALS = 5  # the median of their lengths is taken

Locate = Callable[[Any, Any], Call]
"""From the arguments and result that a lane kept, to the call of the user's function."""


class Witnesses(Stateful):
    checkpointed = ("loop_limit", "failed", "_suspect")

    def __init__(self, function: Function) -> None:
        self._function, self._trace = function, function.trace
        self.loop_limit = int(_LOOP_LIMIT_GROWTH * function.budget.cost)
        self.lowest: float | None = None
        """Set for a log density: the level under which it has no mass worth the name."""
        self.failed: dict[str, Any] = {}
        """By the failure's number, the arguments of a call that raised or whose loop didn't end,
        other than a probe, or of a probe that compiled code couldn't match."""
        self.is_closed = False
        """Set once the user's function may have changed, so that it proves nothing."""
        self._atol, self._gives_up = 0.0, self._trace.events_of("loop", "inexact")
        self._known = 0  # events that have been checked, and never need be again
        self._examined = 0  # those of which a witness has ever been looked at
        self._passed_over = 0  # those that a repeated launch should ignore
        self._has_finished = self._has_hung = False
        self._suspect = -np.inf, ""  # the weightiest disagreement so far, and its text
        self._observers: dict[Locate, _Observer] = {}

    def watch(
        self, call: Callable[[Array], tuple[Any, Any]], arguments: Any, locate: Locate | None = None
    ) -> Any:
        """Traced: the result of `call(loop limit)`, which also gives its events.

        The result is a record like the function's own, and `locate` says what call it stands for.
        """
        if not self._trace.words:
            return call(self.loop_limit)[0]
        if (locate := locate or _as_given) not in self._observers:
            example = tree_map(_zeros, (arguments, self._function.traced_result))
            self._observers[locate] = _Observer(self, locate, example)
        if not (book := notebook(self._observers[locate])):
            return call(self.loop_limit)[0]
        result, events = call(book.settings.loop_limit)
        notes = book.notes.value

        def keep(notes: _Notes) -> _Notes:
            seen = tuple(map(operator.or_, notes.seen, events))
            return _Notes(
                seen,
                select(
                    self._is_failure(notes.witness[0]), notes.witness, (events, arguments, result)
                ),
            )

        book.notes.value = when(_any_besides(events, notes.seen), keep, notes)
        return result

    def _is_failure(self, events: tuple[Array, ...]) -> Array:
        return _any_besides(events[: self._trace.failure_words], self._words(FINITE))

    def settings(self) -> _Settings:
        return _Settings(self._words(self._known | self._passed_over), self.loop_limit)

    def _words(self, events: int) -> tuple[np.uint64, ...]:
        return tuple(np.uint64((events >> 64 * i) % 2**64) for i in range(self._trace.words))

    def review(self, notes: _Notes, locate: Locate, can_repeat: bool) -> bool:
        """Look at a witness of each new event. True asks for the launch to be made again."""
        passed_over, self._passed_over = self._passed_over, 0
        new = _bits(map(np.bitwise_or.reduce, notes.seen)) & ~self._known & ~passed_over
        if self._trace.failures and new & FINITE:
            self._has_finished, self._known, new = True, self._known | FINITE, new ^ FINITE
        if self._function.is_probing or self.is_closed:
            new &= self._gives_up
        while new and (lane := self._tamest(notes.witness, new)) is not None:
            words, arguments, result = take(notes.witness, lane)
            events, limit = _bits(words), self.loop_limit
            if np.isfinite(flat(arguments)).all():  # or else the fault is whoever's made them
                self._examine(events, locate(arguments, result), arguments)
            if self.loop_limit > limit:
                return True
            new, passed_over = new & ~events, passed_over | events
            self._examined |= events
        # A lane has room for one witness, so an event may have been crowded out.
        if can_repeat and new & ~self._examined:
            self._passed_over = passed_over
            return True
        return False

    def _tamest(self, witness: Any, events: int) -> int | None:
        """The lane with a witness of one of these events whose arguments are the smallest."""
        words, arguments, _ = witness
        has = functools.reduce(operator.or_, map(operator.and_, words, self._words(events)))
        if not len(lanes := np.flatnonzero(has)):
            return None
        sizes = np.zeros(len(lanes))
        for x in leaves(arguments):
            if x.dtype.kind == "f":
                sizes += abs(x[lanes]).reshape(len(lanes), -1).sum(axis=1)
        return int(lanes[np.nan_to_num(sizes, nan=np.inf).argmin()])

    def _examine(self, events: int, call: Call, arguments: Any) -> None:
        function, failure = self._function, self._trace.failure_in(events)
        if failure and failure.kind == "loop":
            self._allow_longer(failure, call, arguments)
        elif failure and function.is_probing and self._has_finished:
            # Python may take very long over the huge integers of a wild point, so it isn't asked.
            if self.lowest is not None:
                self._note(failure, arguments)
        elif failure and function.random:
            self._raise(failure, call)
        else:
            with function.probing(not function.random):
                found = disagreement(function, call, self._atol, [])
            if failure and failure.kind == "inexact":
                if found:
                    self._doubt(found._replace(text=_inexact(failure)), not self._has_finished)
                elif self.lowest is not None:
                    self._note(failure, arguments)
            elif found:
                self._doubt(found, function.random)
            else:
                self._known |= events
                if failure:
                    self._note(failure, arguments)

    def _note(self, failure: Failure, arguments: Any) -> None:
        self.failed[str(self._trace.failures.index(failure))] = arguments

    def _doubt(self, found: Disagreement, is_sure: bool) -> None:
        """Whether it matters may not be known until the run has found where the mass is."""
        if is_sure:
            raise MismatchError(found.text)
        self._suspect = max(self._suspect, (self._weight(found), found.text))

    def _weight(self, found: Disagreement) -> float:
        """The higher of the two log densities, or for other functions the gap between the two."""
        got, want = found.call.result, found.own
        if self.lowest is not None:
            return float(np.fmax(np.fmax(got, want), -np.inf).max()) + found.call.log_jacobian
        return float(abs(np.nan_to_num(got) - np.nan_to_num(want)).max())

    def _matters(self, weight: float) -> bool:
        return weight > (self._atol if self.lowest is None else self.lowest)

    def judge(self, atol: float) -> None:
        """Raise MismatchError if a witness has shown a difference that matters."""
        self._atol = atol
        if self._matters(self._suspect[0]):
            raise MismatchError(self._suspect[1])

    def _raise(self, failure: Failure, call: Call) -> NoReturn:
        """The user's own exception, from their own code."""
        if failure.kind == "inexact":
            raise MismatchError(_inexact(failure))
        try:
            with self._function.probing(False):
                own_result(self._function, call)
        except Replay.TooLong:
            assert failure.error is not None
            failure.error.add_note(f"It was raised at {failure.place}.")
            raise failure.error from None
        raise MismatchError(f"compiled, it raises {failure.error!r} at {failure.place}.")

    def _allow_longer(self, failure: Failure, call: Call, arguments: Any) -> None:
        """Raise the limit on loops if this call then ends, with a result that matters."""
        function = self._function
        is_needed = not (self._has_finished and (function.is_probing or self.lowest is not None))
        most = max(
            _BRIEF_LOOP_LIMIT, _LOOP_LIMIT_GROWTH * self.loop_limit * (not function.is_probing)
        )
        limit, result = self._finish(
            call, _LAST_LOOP_LIMIT if is_needed and not self._has_hung else most
        )
        if result is None:
            self._has_hung |= is_needed
            if function.random and not function.is_probing:
                raise _endless(failure, call)
            if not function.is_probing:
                self._note(failure, arguments)
        elif function.random or not self._has_finished:
            self.loop_limit = min(_LOOP_LIMIT_GROWTH * limit, _LAST_LOOP_LIMIT)
        elif self._matters(self._weight(Disagreement(call, result, ""))):
            self.loop_limit = limit

    def _finish(self, call: Call, most: int) -> tuple[int, NDArray[Any] | None]:
        """The least limit, up to `most`, under which a call ends, and its result if it does."""
        limit = self.loop_limit
        while limit < min(most, _LAST_LOOP_LIMIT):
            limit = min(_LOOP_LIMIT_GROWTH * limit, most, _LAST_LOOP_LIMIT)
            result, failure = self._outcome(call.point, call.state, limit)
            if not (failure and failure.kind == "loop"):
                return limit, result
        return limit, None

    def long_loops(self) -> float:
        """The arithmetic in the loops of a typical trial, if they have outgrown their first limit.

        A graph's `cost` takes a loop of unknown length to be short.
        """
        least = int(_LOOP_LIMIT_GROWTH * self._function.budget.cost)
        if self.loop_limit <= least:
            return 0.0
        states = list(zip(*streams(np.random.SeedSequence(0), _TYPICAL_TRIALS), strict=True))
        limit = least
        while limit < self.loop_limit:
            failures = (self._outcome((), state, limit)[1] for state in states)
            states = [x for x, f in zip(states, failures, strict=True) if f and f.kind == "loop"]
            if 2 * len(states) <= _TYPICAL_TRIALS:
                break
            limit *= 2
        return float(limit) if limit > least else 0.0

    def _outcome(self, point: Point, state: Any, limit: int) -> tuple[NDArray[Any], Failure | None]:
        """Of one compiled call."""
        result, _, words = take(self._alone(None, take((point, state), None), limit), 0)
        return flat(result), self._trace.failure_in(_bits(words))

    @functools.cached_property
    def _alone(self) -> Kernel:
        return Kernel(
            lambda _, own, limit: self._function.with_events(own[0], own[1], limit), alone=True
        )

    def gives_up(self, point: Point, state: Any = None) -> Failure | None:
        """Why compiled code has no result at a point, if that isn't for an exception."""
        if not self._gives_up:
            return None
        failure = self._outcome(point, state, self.loop_limit)[1]
        return None if failure is None or failure.kind == "raise" else failure

    def check(self, call: Call, atol: float, measured: Measured) -> None:
        """Raise MismatchError unless the user's own function agrees with a call."""
        failure = self.gives_up(call.point, call.state) if np.isnan(call.result).any() else None
        if failure and failure.kind == "loop":  # Python might never come back
            return
        if found := disagreement(self._function, call, atol, measured):
            raise MismatchError(_inexact(failure) if failure else found.text)

    def refuse_failure(self, point: Point) -> None:
        """At a point that matters: raise if compiled code has no result there but Python may."""
        failure = self.gives_up(point)
        if failure and failure.kind == "inexact":
            raise MismatchError(_inexact(failure))
        if failure and failure.kind == "loop":
            if self._finish(call := Call(point, None, np.empty(0)), _LAST_LOOP_LIMIT)[1] is None:
                raise _endless(failure, call)
            raise MismatchError(
                f"{failure.place}: this loop is far longer at some points than at most."
            )


def _inexact(failure: Failure) -> str:
    return f"{failure.place}: compiled code can't match Python here, where {failure.error}."


def _endless(failure: Failure, call: Call) -> InputError:
    where = f"at {describe(call.point)}" if leaves(call.point) else "in one of the trials"
    return InputError(
        f"{failure.place}: this loop had not ended after about {_LAST_LOOP_LIMIT:.0e} operations, "
        f"{where}. Check its condition, or give it a limit on the number of passes"
    )


class _Settings(NamedTuple):
    known: tuple[Any, ...]
    loop_limit: Any


class _Notes(NamedTuple):
    seen: tuple[Any, ...]
    """The events that were known, and those that the lane has met."""
    witness: Any
    """The events, arguments and result of its first new failure, or else of its last new event."""


class _Observer:
    """Keeps the witnesses of one way of calling the function."""

    def __init__(self, witnesses: Witnesses, locate: Locate, example: Any) -> None:
        self._witnesses, self._locate, self._example = witnesses, locate, example

    def settings(self) -> _Settings:
        return self._witnesses.settings()

    def blank(self, settings: _Settings) -> _Notes:
        return _Notes(settings.known, ((np.uint64(0),) * len(settings.known), *self._example))

    def merge(self, first: _Notes, second: _Notes) -> _Notes:
        witness = select(_any_besides(second.seen, first.seen), second.witness, first.witness)
        return _Notes(tuple(map(operator.or_, first.seen, second.seen)), witness)

    def review(self, notes: _Notes, can_repeat: bool) -> bool:
        return self._witnesses.review(notes, self._locate, can_repeat)


def _as_given(arguments: Any, result: Any) -> Call:
    return Call(arguments[0], arguments[1], flat(result))


def _any_besides(events: tuple[Array, ...], others: tuple[Array, ...]) -> Array:
    return (
        functools.reduce(
            operator.or_, (x & ~y for x, y in zip(events, others, strict=False)), np.uint64(0)
        )
        != 0
    )


def _bits(words: Any) -> int:
    return sum(int(word) << 64 * i for i, word in enumerate(words))


def _zeros(x: Array) -> NDArray[Any]:
    return np.zeros(*type_of(x))
