"""Loops: run pass by pass while that is cheap, and otherwise rolled into one loop of the graph.

To roll a loop, its body is traced on a counter and on a template of the state, until the template
has a slot for everything that changes. The ways out (`break`, `return`, an exception) are part of
that state: a hidden local says which was taken, and once one is, later passes change nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.arithmetic import maximum, where
from fermiac.graph.control import carry
from fermiac.graph.nodes import (
    ELEMENTWISE,
    INT,
    SEVERAL,
    Node,
    const,
    known,
    next_serial,
    placeholder,
)
from fermiac.graph.program import ancestors, cost
from fermiac.tracing.events import Failure
from fermiac.tracing.numpy.ranges import counting
from fermiac.tracing.python.bytecode import KEEPS_CURSOR, Instruction
from fermiac.tracing.python.iteration import SPENT, Cursor
from fermiac.tracing.python.merging import State, merged
from fermiac.tracing.python.template import Template
from fermiac.tracing.tracer import InexactError, Tracer, UntraceableError, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.frames import Frame

_EXIT = "<exit>"  # 0 while the loop goes on, and then the position that it left for
_MOST_PASSES = 12  # to find what changes
_CONCRETE_STEPS = 300_000  # after which even a loop on data alone is rolled
_LONGEST_COUNT = 1_000_000  # of a `while` loop whose counter bounds it
_FEW = 300  # passes that are unrolled if that keeps the gradient
_SMALL = 64  # entries of carried arrays, up to which passes after an exit are skipped
_ROUTINE = 20  # operations in a function such as exp, as `cost` has it
_USUAL_PASSES = 8  # of a loop whose length `cost` can't see
_IN_PART = ("update", "scatter", "gather")  # they touch only part of their first operand


def exhausted(instruction: Instruction, state: State) -> State:
    """Take the way out of a `for` loop that has no more items."""
    state.at = instruction.arg
    if not KEEPS_CURSOR:
        state.stack.pop()
    return state


def run_loop(frame: Frame, state: State) -> list[State]:
    """The states that leave the loop at whose head `state` is."""
    machine, head, entry = frame.machine, state.at, state.path
    instruction, first_step = frame.flow.instructions[head], machine.steps
    exits: dict[int, State] = {}
    traced_passes, tried = 0, False
    while True:
        machine.spend(0)
        made = machine.recorder.nodes_made()
        results = frame.once_round(state)
        traced_passes += machine.recorder.nodes_made() > made
        again = results.pop(head, None)
        for result in results.values():
            frame.deposit(exits, result)
        if again is None:
            return list(exits.values())
        state = again
        if tried or not (traced_passes or machine.steps > first_step + _CONCRETE_STEPS):
            continue
        machine.resume(state.path, state.version)
        count, diverges = math.inf, state.path.branches != entry.branches
        if instruction.op == "next":
            if not isinstance(cursor := state.stack[-1], Cursor):
                continue
            count = cursor.source.extent()[1] - cursor.position
        if count < machine.shortest_rolled:
            continue
        if count < math.inf or diverges or traced_passes >= machine.shortest_rolled:
            tried = True
            if (rolled := _Roller(frame, state, count, diverges).attempt()) is not None:
                for result in rolled:
                    frame.deposit(exits, result)
                return list(exits.values())


class _Roller:
    def __init__(self, frame: Frame, state: State, count: Any, diverges: bool) -> None:
        self.frame, self.machine, self.entry = frame, frame.machine, frame.pruned(state)
        self.instruction = frame.flow.instructions[state.at]
        self.count, self.diverges = count, diverges
        self.earlier_loops = len(self.machine.rolled)
        self.has_gradient = math.inf not in self.machine.rolled
        self.exits: set[int] = set()
        self.start = next_serial()
        self.index = placeholder((), INT)
        self.machine.varying[self.index] = False
        self.body_start = next_serial()
        state = replace(state, locals={**state.locals, _EXIT: 0})
        self.template = Template(self.machine, state, self.start)

    def attempt(self) -> list[State] | None:
        """The states after the loop, or None if its body needs to know which pass it is in."""
        machine, checkpoint = self.machine, self.machine.memory.checkpoint()
        events = machine.recorder.checkpoint()
        try:
            with counting(self.index, 0, self.count - 1):
                return self._rolled()
        except UntraceableError as error:
            if machine.exhausted:
                raise
            machine.obstacle = error
            self.template.abandon()
            machine.memory.roll_back(checkpoint)
            machine.recorder.roll_back(events)
            del machine.rolled[self.earlier_loops :]
            machine.resume(self.entry.path, self.entry.version)
            return None

    def _rolled(self) -> list[State]:
        template = self.template
        for _ in range(_MOST_PASSES):
            with template.recording():
                again, end, goes_on = self._pass()
            count = min(self.count, self._counted(again, goes_on))
            settled = template.widen(end, count)
            if settled and count == math.inf and not self.diverges:
                raise UntraceableError("a loop's length is not known in advance")
            if settled:
                self._check_worth_rolling(count)
                growth, status = template.growth(again), node_of(end.locals[_EXIT])
                flow = self.frame.flow
                body = (flow.instructions[at] for at in flow.loops[self.entry.at])
                self.frame.reach(min(body, key=lambda instruction: instruction.line or math.inf))
                if count == math.inf or (count > _LONGEST_COUNT + 1 and self.exits):
                    self.machine.rolled.append(math.inf)
                    self._until_done(count, status)
                else:
                    self.machine.rolled.append(count)
                    template.finish(self._scan(count))
                return self._ways_out(end, growth)
        raise UntraceableError("what a loop carries from pass to pass keeps changing in type")

    def _check_worth_rolling(self, count: float) -> None:
        if self.has_gradient and count <= _FEW and math.inf in self.machine.rolled:
            raise UntraceableError("a `while` loop inside has a known length only if unrolled")
        if count <= _FEW and self.template.has_big_data(self.index):
            raise UntraceableError("integers may outgrow a float, and are exact if unrolled")

    def _pass(self) -> tuple[State, State, Node]:
        """Trace the body: the state that goes round again, all states merged, and the condition."""
        machine, frame, before = self.machine, self.frame, self.template.state
        inside = active = machine.paths.inside(before.path)
        status, idle = before.locals[_EXIT], None
        if isinstance(status, Tracer):
            active, idle = machine.paths.split(inside, status.node.eq(0))
        stack = list(before.stack)
        if self.instruction.op == "next":
            cursor = stack[-1]
            stack[-1] = Cursor(cursor.source, Tracer(self.index + cursor.position))
        results = frame.once_round(
            State(before.at, active, before.version, dict(before.locals), stack)
        )
        if before.at not in results:
            raise UntraceableError("a loop never goes round again")
        again = end = self._at_head(results.pop(before.at), 0)
        self.exits = set(results)
        for at, result in results.items():
            end = merged(machine, end, self._at_head(result, at))
        if idle:
            kept = {_EXIT}.union(*({_stack_name(at), *frame.flow.live[at]} for at in self.exits))
            locals = {name: x for name, x in before.locals.items() if name in kept}
            end = merged(machine, end, replace(before, path=idle, locals=locals))
        return again, end, again.path.condition(inside)

    def _at_head(self, state: State, status: int) -> State:
        before = self.template.state
        locals = {**self.frame.pruned(state).locals, _EXIT: status}
        if status:
            outer = [*before.stack, *[SPENT] * len(state.stack)]
            pairs = zip(state.stack, outer, strict=False)
            locals[_stack_name(status)] = tuple(y if type(x) is Cursor else x for x, y in pairs)
        return State(before.at, state.path, state.version, locals, before.stack)

    def _counted(self, again: State, goes_on: Node) -> float:
        """The most passes that a `while` loop can make, if a counter in its condition says."""
        if self.count < math.inf:
            return math.inf
        counters = {}
        for x, after in _variables(self.template.state, again):
            if type(x) is type(after) is Tracer and not x.shape + after.shape:
                slot, node = x.node, after.node
                first = known(self.template.initial.get(slot, slot))
                counts = node.op in ("add", "subtract") and node.args[0] is slot
                if counts and first is not None and (step := known(node.args[1])) is not None:
                    counters[slot] = (first, step if node.op == "add" else -step)
        for passes in (1000, _LONGEST_COUNT) if counters else ():
            values = {
                slot: np.cumsum(np.concatenate([[first], np.full(passes, step)]))
                for slot, (first, step) in counters.items()
            }
            values[self.index] = np.arange(passes + 1)
            if (stop := _first_failure(goes_on, values, self.start)) is not None:
                return stop + 1
        return math.inf

    def _until_done(self, count: float, status: Node) -> None:
        """Make a loop that each lane leaves when it is done, has failed or has spent its budget."""
        template, machine, recorder = self.template, self.machine, self.machine.recorder
        reached = self.entry.path.condition(machine.paths.root)
        reached &= template.before(recorder.status).eq(0)
        goes_on = status.eq(0) & template.after(recorder.status).eq(0)
        if count < 2**63:
            goes_on &= self.index < int(count) - 1
        if template.room < math.inf:
            goes_on &= self.index < int(template.room) - 1
        price = _price([goes_on, *template.ends.values()], self.start)
        ends, initial = dict(template.ends), dict(template.initial)
        if (budget := template.slots.get(recorder.budget)) is None:  # no such loop is inside it
            budget = placeholder((), INT)
            ends[budget], initial[budget] = budget, recorder.budget.node
        left = ends[budget] - price
        ends[budget] = where(goes_on, left, maximum(left, 0))  # negative only if it was cut short
        results = [goes_on & (left >= 0), *ends.values()]
        state = [initial[slot] for slot in ends]
        finals = _carry("while", reached, state, self.index, list(ends), results, self.start)
        template.finish(finals[: len(template.ends)])
        left = finals[list(ends).index(budget)]
        recorder.set_budget(left)
        recorder.fail(left < 0, Failure("loop", machine.place))
        if template.room < math.inf:
            full = InexactError(f"a list grows for more than {template.room:,} passes")
            unfinished = reached & node_of(template.state.locals[_EXIT]).eq(0)
            recorder.fail(unfinished, Failure("inexact", machine.place, full), machine.paths.root)

    def _scan(self, count: float) -> list[Node]:
        """The final value of each slot, after a fixed number of passes."""
        template, index = self.template, self.index
        slots, ends = list(template.ends), list(template.ends.values())
        initial = [template.initial[slot] for slot in slots]
        status_slot = self.template.state.locals[_EXIT]
        converging = isinstance(status_slot, Tracer) and all(x.size <= _SMALL for x in slots)
        if converging and index not in ancestors(ends, lambda node: node.serial < self.start):
            outer = [placeholder(*slot.type) for slot in slots]
            active = outer[slots.index(status_slot.node)].eq(0)
            ends = _carry("when", active, outer, placeholder((), INT), slots, ends, self.body_start)
            slots = outer
        return _carry("scan", const(int(count)), initial, index, slots, ends, self.start)

    def _ways_out(self, end: State, growth: dict[int, int]) -> list[State]:
        final, paths = self.template.state, self.machine.paths
        path, states = paths.resumed(self.entry.path, end.path), []
        runs_out = self.count < math.inf
        if not (runs_out or self.exits):
            raise UntraceableError("a loop never ends")
        for turn, at in enumerate(sorted(self.exits), 1):
            leaving = path
            if runs_out or turn < len(self.exits):
                leaving, path = paths.split(path, node_of(final.locals[_EXIT]).eq(at))
            stack = list(final.locals[_stack_name(at)])
            states.append(State(at, leaving, final.version, dict(final.locals), stack))
        if runs_out:
            version = self.template.completed(growth)
            state = State(final.at, path, version, dict(final.locals), list(final.stack))
            states.append(exhausted(self.instruction, state))
        return [self.frame.pruned(state) for state in states]


def _variables(before: State, after: State) -> Iterator[tuple[Any, Any]]:
    """Each local and attribute, in two states."""
    heaps = before.version.contents, after.version.contents
    scopes = [(fields, heaps[1].get(key)) for key, fields in heaps[0].items()]
    for old, new in [(before.locals, after.locals), *scopes]:
        if isinstance(old, dict) and isinstance(new, dict):
            yield from ((x, new.get(name)) for name, x in old.items())


def _carry(*args: Any) -> list[Node]:
    try:
        return carry(*args)
    except ValueError as error:
        raise UntraceableError(str(error)) from None


def _price(ends: list[Node], start: int) -> int:
    """The rough arithmetic in one pass. An inner loop of unknown length pays for itself."""
    total = 1.0
    for node in ancestors(ends, lambda node: node.serial < start):
        if node.serial < start or node.op in ("const", "input", "view", "result", "empty"):
            continue
        if node.dtype == SEVERAL:
            fixed = known(node.args[0]) if node.op == "scan" else None
            total += cost(node.attrs[0], _USUAL_PASSES) * (1 if fixed is None else int(fixed))
        elif node.op in ELEMENTWISE:
            total += node.size * (_ROUTINE if callable(ELEMENTWISE[node.op].code) else 1)
        else:
            total += max((x.size for x in node.args[node.op in _IN_PART :]), default=1)
    return int(total)


def _stack_name(at: int) -> str:
    return f"<stack {at}>"


def _first_failure(condition: Node, values: dict[Node, Any], start: int) -> int | None:
    """The first pass in which the counters alone make a condition false, given their values."""
    fails: dict[Node, Any] = {}
    for node in ancestors([condition], lambda node: node.serial < start):
        if node.op == "const" and not node.shape:
            values[node] = known(node)
        elif node.op in ELEMENTWISE and all(arg in values for arg in node.args):
            values[node] = ELEMENTWISE[node.op].value(*(values[arg] for arg in node.args))
        if node in values:
            fails[node] = np.logical_not(values[node])
        elif node.op in ("bitwise_and", "bitwise_or"):
            a, b = (fails.get(arg, False) for arg in node.args)
            fails[node] = a | b if node.op == "bitwise_and" else a & b
    passes = np.flatnonzero(fails.get(condition, False))
    return int(passes[0]) if len(passes) else None
