"""Interprets a function that a solver will call many times, into a graph of its own."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from fermiac.graph.arithmetic import maximum, where
from fermiac.graph.nodes import FLOAT, Node, cast, next_serial, placeholder
from fermiac.graph.program import close
from fermiac.tracing.callback import Body, Callback, Meter
from fermiac.tracing.events import Failure
from fermiac.tracing.python.arguments import Arguments
from fermiac.tracing.python.others import StandIn
from fermiac.tracing.python.outcome import check_outputs
from fermiac.tracing.python.scratch import CHANGES, Buffer, changed_fields, forget_fields
from fermiac.tracing.python.values import Raised
from fermiac.tracing.tracer import Storage, Tracer, UntraceableError, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine


class _Run(NamedTuple):
    outputs: list[Node]
    may_fail: bool
    arrays: dict[Storage, Node]
    """Those from outside that it wrote, and what they held."""
    fields: list[tuple[Any, Any]]


def callback(machine: Machine, body: Body, inputs: list[Node]) -> Callback:
    """How often SciPy would call it is not ours to know, so it may keep nothing from a call."""
    start = min((x.serial for x in inputs), default=next_serial())
    run, given = _run(machine, body, inputs), list[Node]()
    if run.arrays or run.fields:
        start = next_serial()
        run, inputs, given = _run_with_scratch(machine, body, inputs, run)
    check_outputs(machine, run.outputs, start, inputs)
    graph, captured = close(inputs, run.outputs, lambda node: node.serial < start)
    return Callback(graph, [*given, *captured], run.may_fail)


def _run_with_scratch(
    machine: Machine, body: Body, inputs: list[Node], first: _Run
) -> tuple[_Run, list[Node], list[Node]]:
    """With what the first run wrote unknown. Also gives its inputs, and the buffers' values."""
    inputs, version = [placeholder(*x.type) for x in inputs], machine.heap.save()
    buffers = [Buffer(machine, *item) for item in first.arrays.items()]
    try:
        forget_fields(machine, first.fields)
        run = _run(machine, body, inputs)
        if run.arrays.keys() != first.arrays.keys() or len(run.fields) != len(first.fields):
            raise UntraceableError(CHANGES)
        given = [buffer.settle(run.outputs, machine.place) for buffer in buffers]
    except UntraceableError:
        machine.resume(machine.path, version)
        for storage, old in first.arrays.items():
            storage.node = old
        raise UntraceableError(CHANGES) from None
    return run, [*inputs, *(buffer.start for buffer in buffers)], given


def _run(machine: Machine, body: Body, inputs: list[Node]) -> _Run:
    def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = machine.call(function, *args, **kwargs)
        result = result.as_result(machine) if isinstance(result, StandIn) else result
        return Arguments(machine).ready(result)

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
        outer = [x for x in written if not (x in hidden or memory.birth(x).follows(inside))]
        fields = changed_fields(machine, version, inside)
    except Raised as raised:
        always = f"a function that is given to a solver always raises {raised.exception!r}"
        raise UntraceableError(always) from None
    finally:
        machine.forks, memory.logs = forks, logs
        machine.resume(path, version)
    return _Run(outputs, may_fail, {x: written[x] for x in outer}, fields)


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
