"""Runs a user's unedited function on Tracers, by interpreting its bytecode.

Python's own machinery can't follow `if`, `math.log` or `np.zeros(n)[t] = ...` on values that are
not known yet; an interpreter can, and it needs no source text and patches nothing.
"""

from collections.abc import Callable
from typing import Any

from fermiac.tracing.events import Interpretation
from fermiac.tracing.python.machine import Machine
from fermiac.tracing.tracer import UntraceableError

__all__ = ["interpret", "interpret_with_events"]

_SHORTEST_ROLLED = 8
_LONGEST_UNROLLED = 2000


def interpret(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What `function(*args, **kwargs)` returns, where some arguments are or hold Tracers.

    The result is NaN wherever the function would raise. Anything that can't be compiled is an
    `UntraceableError` that names the line. Either way, the user's objects are left as they were.
    """
    return _interpreted(function, args, kwargs, with_events=False).value


def interpret_with_events(
    function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Interpretation:
    """As `interpret`, with the call's status and the branches that it took.

    Integers and truth values keep their types, so only the status says that they mean nothing.
    """
    return _interpreted(function, args, kwargs, with_events=True)


def _interpreted(function: Any, args: Any, kwargs: Any, with_events: bool) -> Interpretation:
    machine = Machine(_SHORTEST_ROLLED, with_events)
    try:
        return machine.run(function, args, kwargs)
    except UntraceableError as error:
        if machine.exhausted or all(n >= _LONGEST_UNROLLED for n in machine.rolled):
            raise
        # What a rolled loop works out is traced, though it may be needed as a size or a key.
        machine = Machine(_LONGEST_UNROLLED, with_events)
        try:
            return machine.run(function, args, kwargs)
        except UntraceableError as later:
            raise (error if machine.exhausted else later) from None
