"""A user's function that one of our solvers calls, such as an integrand, traced once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from fermiac.graph.nodes import Node, const, placeholder
from fermiac.graph.program import Graph, trace
from fermiac.tracing.events import current_budget
from fermiac.tracing.subroutine import type_of
from fermiac.tracing.tracer import Array, Tracer, node_of

Call = Callable[..., Any]
"""`call(function, *args, **kwargs)` calls anything of the user's, as their own code would."""
Body = Callable[..., Sequence[Array]]


class Callback(NamedTuple):
    graph: Graph
    """From the arguments and then the `captured` values, to arrays that are NaN where it raises."""
    captured: list[Node]
    """The parameters, data and constants that it reaches in any other way."""
    may_fail: bool
    """Whether it can raise. If so, Python must be asked about a solution that comes out NaN."""


callback_hook: ContextVar[Callable[[Body, list[Node]], Callback] | None] = ContextVar(
    "callback", default=None
)


def trace_callback(body: Body, *examples: Array) -> Callback:
    """Trace `body(call, *arguments)` for arrays like these. It returns a sequence of arrays."""
    types = list(map(type_of, examples))
    if hook := callback_hook.get():
        return hook(body, [placeholder(*type) for type in types])

    def natively(*inputs: Node) -> list[Node]:
        return list(map(node_of, body(lambda f, *a, **k: f(*a, **k), *map(Tracer, inputs))))

    return Callback(*trace(natively, types), may_fail=False)


class Meter:
    """What a solver may know of the call that it is part of. This one is for plain traced code."""

    def is_reached(self) -> Node:
        """Compiled code runs both sides of a branch, but a solver need only work on Python's."""
        return const(True)

    def rules_out(self, condition: Node) -> bool:
        """Whether the user's own tests have plainly shown that it is false."""
        return False

    def allowance(self) -> Node:
        """The arithmetic that is left for loops of unknown length."""
        return current_budget()

    def spend(self, work: Node, ran_out: Node) -> None:
        """Use up some allowance. A call that `ran_out` is repeated with more, if it matters."""


meter_hook: ContextVar[Meter | None] = ContextVar("meter", default=None)


def meter() -> Meter:
    return meter_hook.get() or Meter()
