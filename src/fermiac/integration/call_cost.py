"""Estimates what a call of an uncompiled function costs, by watching a few calls.

A clock would make a seed's result depend on the machine. So this counts the lines that run, the
arrays that they reach or make, and the numbers that they draw. What can't be watched, such as a
sleep, a file or another library's compiled solver, has an infinite cost.
"""

from __future__ import annotations

import dis
import functools
import itertools
import math
import sys
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

import numpy as np

from fermiac.collector import collector_paused
from fermiac.integration.settings import SETTINGS

_MAY_WAIT = {"ctypes", "io", "nt", "posix", "select", "socket", "sqlite3", "thread", "time"}
_OURS = ("fermiac.", "contextlib", "warnings")  # what wraps every call
_WATCHED = (sys.stdlib_module_names - _MAY_WAIT) | {"numpy", "scipy"}


def call_cost(call: Callable[[np.random.Generator], Any], most: float) -> float:
    """The mean arithmetic of `call(rng)`, or infinity as soon as that is above `most`."""
    bits, count = np.random.SFC64(0), SETTINGS.watched_calls
    rng, meter = np.random.Generator(bits), _Meter()
    try:
        call(rng)  # a first call may import modules and fill caches
        for _ in range(count):
            before, meter.most = _words_drawn(bits), meter.most + most
            with meter.watching():
                call(rng)
            meter.work += SETTINGS.draw_cost * (_words_drawn(bits) - before)
            if meter.work > meter.most:
                return math.inf
    except Exception:  # it may run only on an executor's workers, and the run reports any fault
        return math.inf
    return meter.work / count


def _words_drawn(bits: np.random.SFC64) -> int:
    """The last word of SFC64's state is a counter."""
    return int(bits.state["state"]["state"][-1])


class _Meter:
    """Adds up `work`, and stops watching once that is above `most`."""

    def __init__(self) -> None:
        self.work = self.most = 0.0
        self._lines: Counter[FrameType] = Counter()
        self._line_costs: dict[CodeType, list[float]] = defaultdict(list)
        self._stop = ExitStack()

    @contextmanager
    def watching(self) -> Iterator[None]:
        # The collector is paused, or finalisers would be counted at no fixed time.
        with collector_paused(), self._stop as stop:
            if not tracemalloc.is_tracing():
                tracemalloc.start()
                stop.callback(tracemalloc.stop)
            tracemalloc.reset_peak()
            stop.callback(self._add_temporaries, tracemalloc.get_traced_memory()[0])
            stop.callback(sys.settrace, sys.gettrace())
            sys.settrace(self._trace)
            yield

    def _add_temporaries(self, before: int) -> None:
        """Arrays with no name. Only large ones count, since small blocks come and go."""
        peak = tracemalloc.get_traced_memory()[1] - before
        self.work += SETTINGS.entry_cost * (peak >> 18 << 18)

    def _trace(self, frame: FrameType, event: str, _: Any) -> Any:
        costs = self._line_costs[frame.f_code]
        if event == "call":
            if frame.f_globals.get("__name__", "").startswith(_OURS):
                return None
            self.work += SETTINGS.line_cost / 10 * _longest_range(frame)
        elif event == "line":
            self._lines[frame] += 1
            self.work += SETTINGS.line_cost
        elif event == "return":
            if len(costs) < 16:  # looking a frame over takes far longer than running it
                costs.append(max(map(_cost, _named(frame)), default=0))
            self.work += (self._lines.pop(frame, 0) or 1) * max(costs)
        if self.work > self.most:
            self._stop.close()
            return None
        return self._trace


def _named(frame: FrameType) -> list[Any]:
    """The variables that a frame's code mentions, and the attributes of those that it mentions."""
    names, scope = frame.f_code.co_names, frame.f_globals
    values = [*frame.f_locals.values(), *(scope[name] for name in names if name in scope)]
    values += [frame.f_builtins[name] for name in names if name in frame.f_builtins]
    seen = set(map(id, values))
    for value in values:  # which grows
        attributes = value if type(value) is dict else getattr(value, "__dict__", {})
        for name in (*names, *(x for x in frame.f_code.co_consts if isinstance(x, str))):
            if name in attributes and id(attributes[name]) not in seen:
                seen.add(id(attributes[name]))
                values.append(attributes[name])
    return values


def _longest_range(frame: FrameType) -> int:
    """Of those that no `for` loop runs through, as in `sum(range(n))`, where no line is counted."""
    loads = _range_arguments(frame.f_code)
    scope = frame.f_globals | dict(frame.f_locals) if loads else {}
    values = (scope.get(x) if isinstance(x, str) else x for x in loads)
    return max((x for x in values if isinstance(x, int)), default=0)


@functools.lru_cache(1024)
def _range_arguments(code: CodeType) -> list[Any]:
    """The names and constants that they are made from."""
    steps = dis.get_instructions(code) if "range" in code.co_names else iter(())
    found = []
    for step in steps:
        if step.argval == "range":
            loads = list(itertools.takewhile(lambda step: step.opname != "CALL", steps))
            if next(steps, step).opname != "GET_ITER":
                found += [load.argval for load in loads]
    return found


def _cost(value: Any) -> float:
    """Of a line that uses this value, beyond the interpreter's own work."""
    if isinstance(value, np.ndarray):
        # A matrix may be multiplied or factored, which vector instructions do for 8 rows at once.
        passes = max(min(value.shape[-2:]) / 8, 1) if value.ndim > 1 else 1
        return SETTINGS.entry_cost * value.size * passes
    if not callable(value) or isinstance(value, FunctionType | MethodType | type | np.ufunc):
        return 0
    if isinstance(type(value).__call__, FunctionType):
        return 0
    module = (
        getattr(value, "__module__", None) or type(getattr(value, "__self__", value)).__module__
    )
    package = module.partition(".")[0].lstrip("_")
    return 0 if package in _WATCHED else math.inf
