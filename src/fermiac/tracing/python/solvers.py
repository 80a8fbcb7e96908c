"""A call of one of SciPy's solvers in which nothing is traced, unless it is in a callback.

Only tracing the callback shows whether a closure or a global brings a parameter in. If none does,
SciPy solves the problem once, with the user's own function.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from fermiac.graph.nodes import FLOAT, Node, known
from fermiac.tracing.callback import Body, Call, Callback, callback_hook
from fermiac.tracing.python.origins import module_of
from fermiac.tracing.tracer import UntraceableError, is_traced

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine


def is_solver(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    is_at_home = module_of(function).startswith(("scipy.integrate", "scipy.optimize"))
    return is_at_home and any(map(callable, (*args, *kwargs.values())))


def solved(
    machine: Machine,
    function: Any,
    by_rule: Callable[[], Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """What SciPy gives, or else what the rule does."""
    probe, made = _Probe(), machine.recorder.nodes_made()
    token = callback_hook.set(probe)
    try:
        return by_rule()
    except UntraceableError:
        if probe.found_traced or machine.exhausted:
            raise
    finally:
        callback_hook.reset(token)
    machine.recorder.forget_nodes(made)

    def prepared(x: Any) -> Any:
        if not (type(x) is FunctionType and x in machine.callbacks):
            return x
        # Python wouldn't see what the interpreted code has assigned to a global.
        is_plain = x in probe.on_data and not machine.heap.has_scratch
        return _untraced(machine.callbacks[x] if is_plain else x)

    try:
        named = {name: prepared(x) for name, x in kwargs.items()}
        return machine.natively(function, *map(prepared, args), **named)
    except UntraceableError:
        if machine.exhausted:
            raise
    return by_rule()


class _Probe:
    """Stands in for the callback hook, and stops the rule if its first callback is all data."""

    def __init__(self) -> None:
        self._hook = callback_hook.get()
        self.found_traced = False
        self.on_data: list[Any] = []
        """The user's functions that were seen to be pure, and to reach nothing traced."""

    def __call__(self, body: Body, inputs: list[Node]) -> Callback:
        assert self._hook is not None
        callback_hook.set(self._hook)
        called = []

        def watched(call: Call, *arguments: Any) -> Any:
            def noted(function: Any, /, *args: Any, **kwargs: Any) -> Any:
                called.append(function)
                return call(function, *args, **kwargs)

            return body(noted, *arguments)

        found = self._hook(watched, inputs)
        # The path's condition and the loops' budget are captured too. If the user's own integer or
        # truth value is among those, the attempt by SciPy fails, and the rule is tried again.
        if all(known(x) is not None for x in found.captured if x.shape or x.dtype == FLOAT):
            self.on_data = called
            raise UntraceableError("there is nothing to compile")
        self.found_traced = True
        return found


def _untraced(callback: Callable[..., Any]) -> Callable[..., Any]:
    """SciPy's compiled code would turn our complaint about a traced result into its own."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        if is_traced(result := callback(*args, **kwargs)):
            raise UntraceableError("a traced value was handed to a solver")
        return result

    return checked
