"""Interprets a function that a solver will call many times, into a graph of its own."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from fermiac.graph.arithmetic import maximum, where
from fermiac.graph.nodes import FLOAT, Node, cast, next_serial
from fermiac.graph.program import close
from fermiac.tracing.callback import Body, Callback, Meter
from fermiac.tracing.events import Failure
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.outcome import check_outputs
from fermiac.tracing.python.paths import Path
from fermiac.tracing.python.values import Raised
from fermiac.tracing.tracer import Storage, Tracer, UntraceableError, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_WHAT = "a function that is given to a solver"


def callback(machine: Machine, body: Body, inputs: list[Node]) -> Callback:
    """How often SciPy would call it is not ours to know, so it may leave no trace of a call."""

    def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return Arguments(machine).ready(machine.call(function, *args, **kwargs))

    start = min((x.serial for x in inputs), default=next_serial())
    path, version, forks = machine.path, machine.heap.save(), machine.forks
    inside, memory, written = machine.paths.inside(path), machine.memory, dict[Storage, Node]()
    machine.forks, logs, memory.logs = [], memory.logs, [written]
    memory.enter(inside)
    try:
        with machine.recorder.apart() as hidden:
            outputs = [cast(node_of(x), FLOAT) for x in body(call, *map(Tracer, inputs))]
            returned, recorder = machine.path.condition(inside), machine.recorder
            if may_fail := returned.op != "const" or recorder.may_fail:
                outputs = [where(returned, x, math.nan) + recorder.poison.node for x in outputs]
        is_pure = all(x in hidden or memory.birth(x).follows(inside) for x in written)
        if not is_pure or _changed_an_object(machine, version.contents, inside):
            raise UntraceableError(f"{_WHAT} changes something outside itself")
    except Raised as raised:
        raise UntraceableError(f"{_WHAT} always raises {raised.exception!r}") from None
    finally:
        machine.forks, memory.logs = forks, logs
        machine.resume(path, version)
    check_outputs(machine, outputs, start, inputs)
    return Callback(*close(inputs, outputs, lambda node: node.serial < start), may_fail)


def _changed_an_object(machine: Machine, before: dict[int, Any], inside: Path) -> bool:
    heap = machine.heap
    return any(
        contents is not before.get(key)
        and not (heap.birth(heap.touched[key]) or heap.root).follows(inside)
        for key, contents in heap.save().contents.items()
    )


class CallMeter(Meter):
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def is_reached(self) -> Node:
        machine = self._machine
        return machine.path.condition(machine.paths.root) & machine.recorder.alive

    def rules_out(self, condition: Node) -> bool:
        return self._machine.path.implies(~condition, self._machine.paths.root)

    def allowance(self) -> Node:
        return self._machine.recorder.budget.node

    def spend(self, work: Node, ran_out: Node) -> None:
        self._machine.recorder.set_budget(maximum(self.allowance() - work, 0))
        self._machine.recorder.fail(ran_out, Failure("loop", self._machine.place))
