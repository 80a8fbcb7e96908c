"""Everything that one interpretation keeps track of, and its limits."""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import Node, next_serial
from fermiac.graph.program import ancestors
from fermiac.tracing.callback import callback_hook, meter_hook
from fermiac.tracing.events import Failure, Interpretation
from fermiac.tracing.intervals import Intervals
from fermiac.tracing.python import calls, float_errors, outcome, text
from fermiac.tracing.python.callbacks import CallMeter, callback
from fermiac.tracing.python.frames import Frame
from fermiac.tracing.python.heap import Heap, Version
from fermiac.tracing.python.memory import Memory
from fermiac.tracing.python.origins import Origin, origin_of, package_of
from fermiac.tracing.python.paths import Path, Paths
from fermiac.tracing.python.recorder import Recorder
from fermiac.tracing.python.stacked import Lists
from fermiac.tracing.python.ties import Ties
from fermiac.tracing.python.values import ATOMS, LocatedError, Raised
from fermiac.tracing.tracer import (
    EscalatedError,
    InexactError,
    Storage,
    Tracer,
    UntraceableError,
    promote_hook,
    raise_hook,
    write_hook,
)

MOST_STEPS = 1_000_000
MOST_NODES = 200_000
DEEPEST_CALL = 50
_MOST_LIBRARY_STEPS = 30_000  # in NumPy's or SciPy's own code, when there is no rule for it
_AHEAD = "a generator raises an exception in an item that may not be wanted"


class Fork(NamedTuple):
    """A path on which an exception has been raised."""

    path: Path
    version: Version
    exception: BaseException


def _reason(error: Exception) -> str:
    """Why a function can't be compiled. A fault of the tracer's own is one more reason."""
    if isinstance(error, UntraceableError):
        return str(error)
    return f"this can't be compiled ({type(error).__name__}: {error})"


class Machine:
    def __init__(self, shortest_rolled: int, with_events: bool) -> None:
        self.paths = Paths()
        self.heap = Heap(self.paths.root)
        self.memory = Memory(self.heap, lambda: self.place)
        self.lists = Lists(self.memory)
        self.frames: list[Frame] = []
        self.callbacks: dict[Any, Any] = {}
        """The user's functions, by the stand-ins that libraries were given for them."""
        self.settings: dict[str, Any] = self.heap.born(dict(float_errors.DEFAULTS))
        self.has_stand_in_text = False
        self.forks: list[Fork] = []
        """Those that the current instruction has made."""
        self.shortest_rolled = shortest_rolled
        self.rolled: list[float] = []
        """The lengths of the loops that were rolled."""
        self.obstacle: UntraceableError | None = None
        """Why a loop could not be."""
        self.steps, self.exhausted, self.loop_depth = 0, False, 0
        self._most_steps, self._start = MOST_STEPS, next_serial()
        self.recorder, self.intervals = Recorder(self, with_events), Intervals()
        self.ties = Ties()
        self._most_nodes = self.recorder.nodes_made() + MOST_NODES
        self.varying: dict[Node, bool] = {}
        """Whether each node can differ between calls. A loop's counter doesn't."""
        self._package: str | None = None
        self._ahead: int | None = None  # the first frame that is `running_ahead`
        self._raised_at: dict[int, tuple[BaseException, str]] = {}

    @property
    def path(self) -> Path:
        return self.heap.path

    def resume(self, path: Path, version: Version) -> None:
        self.memory.enter(path)
        self.heap.restore(version)

    def fork(self, path: Path, exception: BaseException) -> Fork:
        if id(exception) not in self._raised_at:
            self._raised_at[id(exception)] = exception, self.place
            self.recorder.raised(path, exception)
        return Fork(path, self.heap.save(), exception)

    @property
    def place(self) -> str:
        """The innermost line of the user's that is running."""
        return next((f.place for f in reversed(self.frames) if f.is_users), "")

    @property
    def catches(self) -> bool:
        """Whether a `try` block is running."""
        return any(frame.catches for frame in self.frames)

    @property
    def lets_integers_grow(self) -> bool:
        """Whether a product of Python's integers is better held in a float than in 64 bits.

        In a loop it may grow without bound, unless the code takes remainders or works on bits.
        """
        return self.loop_depth > 0 and not any(frame.flow.is_modular for frame in self.frames)

    def varies(self, x: Node) -> bool:
        """Whether a value may depend on the function's arguments, and not on data alone."""
        for node in ancestors([x], self.varying.__contains__):
            if node not in self.varying:
                self.varying[node] = node.op == "input" or any(map(self.varying.get, node.args))
        return self.varying[x]

    def is_users(self, function: FunctionType) -> bool:
        """An installed package is the user's if the function that we were given comes from it."""
        origin = origin_of(function)
        if origin is Origin.INSTALLED and package_of(function) != "fermiac":
            self._package = self._package or (None if self.frames else package_of(function))
            return package_of(function) == self._package
        return origin is Origin.USER

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._most_steps or self.recorder.nodes_made() > self._most_nodes:
            self.exhausted = self._most_steps == MOST_STEPS
            cause = f"; it could not be kept as a loop: {self.obstacle}" if self.obstacle else ""
            raise UntraceableError("the function takes too many steps to unroll" + cause)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call anything, as the interpreted code would."""
        return calls.call(self, function, args, kwargs)

    def by_numpy(self, function: Any, /, *args: Any) -> Any:
        """Apply an operator as it applies to NumPy's arrays."""
        return calls.library(self, function, args, {})

    def natively(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Let Python make a call, whose exceptions are then the interpreted code's."""
        if self.has_stand_in_text:
            text.check_only_a_message(function, (*args, *kwargs.values()))
        try:
            box = [function(*args, **kwargs)]
        except (UntraceableError, Raised, RecursionError):
            raise
        except Exception as error:
            raise Raised(error) from None
        if type(box[0]) not in ATOMS:
            self.heap.adopt(box)
        return box[0]

    def interpreted(self, function: FunctionType, locals: dict[str, Any]) -> Any:
        if len(self.frames) >= DEEPEST_CALL:
            raise UntraceableError(f"calls are nested more than {DEEPEST_CALL} deep")
        self.spend(0)
        frame, earlier, limit = Frame(self, function), self.forks, self._most_steps
        if origin_of(function) is Origin.CORE:
            self._most_steps = min(limit, self.steps + _MOST_LIBRARY_STEPS)
        elif self.is_users(function):
            self._most_steps = MOST_STEPS
        self.frames.append(frame)
        self.forks = []
        try:
            state = frame.run(locals)
        except (LocatedError, Raised, RecursionError):
            raise
        except Exception as error:
            kind = LocatedError if frame.is_users else UntraceableError
            raise kind(f"{frame.place}: " * frame.is_users + _reason(error)) from error
        finally:
            self.frames.pop()
            if frame.is_users and self.frames:
                self.recorder.reach(self.place)
            self.forks, self._most_steps = earlier, limit
        self.forks += frame.escaped
        if state is None:
            last = self.forks.pop()
            self.resume(last.path, last.version)
            raise Raised(last.exception)
        self.resume(state.path, state.version)
        return state.stack[0]

    @contextlib.contextmanager
    def running_ahead(self) -> Iterator[None]:
        """Around a generator that is run to its end, though Python may stop sooner.

        Python might not meet an exception from it, or not yet, so it has to be asked.
        """
        outer, self._ahead, earlier = self._ahead, len(self.frames), len(self.forks)
        try:
            yield
        except Raised:
            raise UntraceableError(_AHEAD) from None
        finally:
            self._ahead = outer
        for fork in self.forks[earlier:]:
            raised = fork.path.condition(self.paths.root)
            failure = Failure("inexact", self.place, InexactError(_AHEAD))
            self.recorder.fail(raised, failure, self.paths.root)
        del self.forks[earlier:]

    def _may_raise(self, condition: Node, exception: Exception) -> None:
        """The raise hook."""
        if isinstance(exception, EscalatedError) and self.settings[float_errors.STRICT] is False:
            return
        if self.intervals.never(condition):
            return
        if self._ahead is not None and not any(f.catches for f in self.frames[self._ahead :]):
            exception = exception if isinstance(exception, InexactError) else InexactError(_AHEAD)
        if isinstance(exception, InexactError):
            self.recorder.fail(condition, Failure("inexact", self.place, exception))
        elif not self.catches:
            self.recorder.fail(condition, Failure("raise", self.place, exception))
        else:
            raising, going = self.paths.split(self.path, condition)
            self.forks.append(self.fork(raising, exception))
            self.memory.enter(going)

    def run(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Interpretation:
        before: dict[Storage, Node] = {}

        def before_write(storage: Storage) -> Node | None:
            if storage.serial < self._start:
                before.setdefault(storage, storage.node)
            return self.memory.before_write(storage)

        def hooked() -> Interpretation:
            self.memory.enter(self.paths.root)
            write_hook.set(before_write)
            promote_hook.set(self.memory.target)
            raise_hook.set(self._may_raise)
            callback_hook.set(functools.partial(callback, self))
            meter_hook.set(CallMeter(self))
            with np.errstate(all="ignore"):
                return self._result(function, args, kwargs)

        try:
            return contextvars.copy_context().run(hooked)
        except BaseException:
            for storage, node in before.items():
                storage.node = node
            raise
        finally:
            self.heap.undo()

    def _result(self, function: Any, args: Any, kwargs: Any) -> Interpretation:
        name = calls.name_of(function)
        try:
            args, kwargs = self._own_copy(args), self._own_copy(kwargs)
            return outcome.settled(self, self.call(function, *args, **kwargs), self._start)
        except Raised as raised:
            _, place = self._raised_at.get(id(raised.exception), (None, ""))
            message = f"{place or name}: the function always raises {raised.exception!r}"
            raise UntraceableError(message) from raised.exception
        except RecursionError:
            raise UntraceableError(f"{name}: values or calls are nested too deeply") from None
        except Exception as error:
            message = str(error) if isinstance(error, LocatedError) else f"{name}: {_reason(error)}"
            raise UntraceableError(message) from error

    def _own_copy(self, x: Any) -> Any:
        """Lists and dicts of parameters belong to this call, which may change them."""
        if type(x) not in (list, tuple, dict):
            return x
        items = list(x.values() if type(x) is dict else x)
        copies = [self._own_copy(item) for item in items]
        if not any(isinstance(b, Tracer) or a is not b for a, b in zip(items, copies, strict=True)):
            return x
        return self.heap.born(
            dict(zip(x, copies, strict=True)) if type(x) is dict else type(x)(copies)
        )
