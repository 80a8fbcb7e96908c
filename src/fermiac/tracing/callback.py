"""A user's function that one of our solvers calls, such as an integrand, traced once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from fermiac.graph.nodes import Node, placeholder
from fermiac.graph.program import Graph, trace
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
