"""Runs one call of a function along all its paths.

A condition on traced values splits a state in two. The state that is furthest behind always runs
next, so states that will meet do meet, and are merged: the work grows with the length of the code,
not with the number of paths through it.
"""

from __future__ import annotations

import linecache
from collections.abc import Iterable
from types import FunctionType
from typing import TYPE_CHECKING, Any

from fermiac.graph.nodes import Node
from fermiac.tracing.python import operations
from fermiac.tracing.python.bytecode import NULL, Handler, Instruction
from fermiac.tracing.python.flow import flow_of
from fermiac.tracing.python.iteration import Cursor
from fermiac.tracing.python.loops import exhausted, run_loop
from fermiac.tracing.python.merging import State, merged
from fermiac.tracing.python.values import (
    UNBOUND,
    Choice,
    Raised,
    RealOrComplex,
    Undecided,
    undecided,
)
from fermiac.tracing.tracer import Tracer, may_raise

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Fork, Machine

States = dict[int, State]

_MOST_PATHS = 256  # into which one statement may divide, since each choice doubles them


class Frame:
    def __init__(self, machine: Machine, function: FunctionType) -> None:
        self.machine, self.function = machine, function
        self.flow = flow_of(function.__code__, function.__code__.co_filename)
        self.instruction = self.flow.instructions[0]
        self.escaped: list[Fork] = []
        self.is_users = machine.is_users(function)
        self.may_suppress = False
        """Whether it has entered a `with` block whose manager may swallow an exception."""
        self._places: dict[int, str] = {}

    @property
    def place(self) -> str:
        """The file, line and source text that it has reached."""
        code = self.function.__code__
        line = self.instruction.line or code.co_firstlineno
        if line not in self._places:
            text = linecache.getline(code.co_filename, line, self.function.__globals__).strip()
            self._places[line] = f"{code.co_filename}, line {line}" + f" (`{text}`)" * bool(text)
        return self._places[line]

    @property
    def catches(self) -> bool:
        """Whether an exception raised now may be caught in this frame."""
        handler = self.instruction.handler
        while not (handler.catches or (handler.leaves_with and self.may_suppress)):
            if self.flow.instructions[handler.target].op == "escape":
                return False
            handler = self.flow.instructions[handler.target].handler
        return True

    def reach(self, instruction: Instruction) -> None:
        moved = instruction.line != self.instruction.line
        self.instruction = instruction
        if self.is_users and (moved or not self._places):
            self.machine.recorder.reach(self.place)

    def run(self, locals: dict[str, Any]) -> State | None:
        """The state in which the function returns, if any path does."""
        locals = dict.fromkeys(self.flow.bound_flags.values(), False) | locals
        start = State(0, self.machine.path, self.machine.heap.save(), locals, [])
        return self._region([start], None).get(len(self.flow.instructions) - 1)

    def once_round(self, state: State) -> States:
        """The states that get back to the head of a loop, or leave it, in one pass."""
        head = state.at
        self.machine.loop_depth += 1
        try:
            return self._region(self._blocks(state), head)
        finally:
            self.machine.loop_depth -= 1

    def _region(self, arrivals: Iterable[State], head: int | None) -> States:
        flow, end = self.flow, len(self.flow.instructions) - 1
        pending: States = {}
        finished: States = {}
        while True:
            for state in arrivals:
                at = state.at
                done = at == end if head is None else at == head or at not in flow.loops[head]
                self.deposit(finished if done else pending, state)
            if not pending:
                return finished
            state = pending.pop(min(pending, key=flow.rank.__getitem__))
            arrivals = run_loop(self, state) if state.at in flow.loops else self._blocks(state)

    def deposit(self, states: States, state: State) -> None:
        if other := states.get(state.at):
            state = merged(self.machine, self.pruned(other), self.pruned(state))
        states[state.at] = state

    def pruned(self, state: State) -> State:
        """Without the locals that will never be read."""
        live = self.flow.live[state.at]
        state.locals = {name: x for name, x in state.locals.items() if name in live}
        return state

    def _blocks(self, state: State) -> list[State]:
        """Run until each path that comes of a state has branched, or could meet another."""
        work, arrivals, meet_soon = [state], [], False
        while work:
            state = work.pop()
            choice = next((x for x in state.stack if isinstance(x, Undecided)), None)
            if choice is None:
                arrivals += self._block(state, work, meet_soon)
            else:
                meet_soon |= isinstance(choice, RealOrComplex)
                work += self._decided(state, choice)
                if len(work) + len(arrivals) > _MOST_PATHS:
                    raise undecided()
        return arrivals

    def _decided(self, state: State, choice: Undecided) -> list[State]:
        if not isinstance(choice, Choice):
            raise undecided()
        holds, root = state.path.decides(choice.condition), self.machine.paths.root
        if holds is None and state.path.implies(choice.condition, root):
            holds = True
        elif holds is None and state.path.implies(~choice.condition, root):
            holds = False
        if holds is None:
            paths = self.machine.paths.split(state.path, choice.condition)
            cases = list(zip(paths, (choice.then, choice.otherwise), strict=True))
        else:
            cases = [(state.path, choice.then if holds else choice.otherwise)]
        states = []
        for path, value in cases:
            locals = {name: value if x is choice else x for name, x in state.locals.items()}
            stack = [value if x is choice else x for x in state.stack]
            states.append(State(state.at, path, state.version, locals, stack))
        return states

    def _block(self, state: State, work: list[State], meet_soon: bool) -> list[State]:
        """With `meet_soon`, it stops after an assignment, lest the paths go on dividing."""
        machine, instructions, joins = self.machine, self.flow.instructions, self.flow.joins
        machine.resume(state.path, state.version)
        arrivals: list[State] = []
        going = True
        while going:
            self.reach(instruction := instructions[state.at])
            state.at += 1
            machine.steps += 1
            try:
                going = self._step(instruction, state, arrivals)
            except Raised as raised:
                machine.forks.append(machine.fork(machine.path, raised.exception))
                going = False
            while machine.forks:
                arrivals.append(self._handling(instruction.handler, state, machine.forks.pop()))
            if going and (state.at in joins or (meet_soon and instruction.op == "store")):
                return [*arrivals, self._paused(state)]
            must_decide = going and state.stack and isinstance(state.stack[-1], Undecided)
            if must_decide and instructions[state.at].op != "store":
                work.append(self._paused(state))
                break
        return arrivals

    def _paused(self, state: State) -> State:
        state.path, state.version = self.machine.path, self.machine.heap.save()
        return state

    def _handling(self, handler: Handler, state: State, fork: Fork) -> State:
        stack = [*state.stack[: handler.depth], *[0] * handler.pushes_position, fork.exception]
        return State(handler.target, fork.path, fork.version, dict(state.locals), stack)

    def _step(self, instruction: Instruction, state: State, arrivals: list[State]) -> bool:
        """Carry out an instruction. Returns whether the state goes on."""
        machine, stack, (op, arg) = self.machine, state.stack, instruction[:2]
        match op:
            case "load":
                stack.append(self._loaded(state, arg))
            case "const":
                stack.append(arg)
            case "apply":
                stack.append(machine.call(arg[0], *_popped(stack, arg[1])))
            case "store":
                state.locals[arg] = value = stack.pop()
                if flag := self.flow.bound_flags.get(arg):
                    state.locals[flag] = value is not UNBOUND
            case "do":
                stack.append(getattr(operations, arg[0])(machine, *_popped(stack, arg[1])))
            case "global":
                stack.append(operations.load_global(machine, self.function, arg))
            case "call":
                count, names = arg
                kwargs = dict(zip(names, _popped(stack, len(names)), strict=True))
                values = [x for x in _popped(stack, count - len(names) + 2) if x is not NULL]
                stack.append(operations.call_here(machine, state.locals, values, kwargs))
            case "pop":
                stack.pop()
            case "copy":
                stack.append(stack[-arg])
            case "swap":
                stack[-1], stack[-arg] = stack[-arg], stack[-1]
            case "take":
                stack.append(state.locals.pop(arg, UNBOUND))
            case "spread":
                stack += stack.pop()[::-1]
            case "jump":
                state.at = arg
            case "branch" | "unless":
                truth = operations.truth(machine, stack.pop())
                site = (id(self.flow), instruction.site)
                if isinstance(truth, Node):
                    targets = (arg, state.at) if op == "branch" else (state.at, arg)
                    arrivals += (sides := self._split(state, truth, *targets))
                    if self.is_users:
                        machine.recorder.tested(site, truth, sides[0].path, sides[1].path)
                    return False
                if self.is_users:
                    machine.recorder.decided(site, truth)
                state.at = arg if truth == (op == "branch") else state.at
            case "next":
                self._next(instruction, state, arrivals)
            case "return":
                state.at, state.stack = len(self.flow.instructions) - 1, stack[-1:]
            case "raise":
                raise Raised(operations.exception(machine, stack.pop()))
            case "escape":
                self.escaped.append(machine.fork(machine.path, stack.pop()))
                return False
        return True

    def _loaded(self, state: State, name: str) -> Any:
        """Paths that meet keep the value of a local that only one has set, so its flag decides."""
        value = state.locals.get(name, UNBOUND)
        is_bound = state.locals.get(self.flow.bound_flags.get(name, ""), True)
        if value is UNBOUND or is_bound is False:
            raise Raised(UnboundLocalError(f"{name} has no value"))
        if isinstance(is_bound, Tracer):
            may_raise(~is_bound.node, UnboundLocalError(f"{name} has no value"))
        return value

    def _split(self, state: State, condition: Node, *targets: int) -> list[State]:
        version = self.machine.heap.save()
        paths = self.machine.paths.split(self.machine.path, condition)
        return [
            State(at, path, version, dict(state.locals), list(state.stack))
            for at, path in zip(targets, paths, strict=True)
        ]

    def _next(self, instruction: Instruction, state: State, arrivals: list[State]) -> None:
        # CPython loops over a generator that it has just made without asking for an iterator.
        if state.stack[-1] is NULL:
            state.stack[-2:] = NULL, state.stack[-2]
        cursor = operations.cursor(self.machine, state.stack[-1])
        source, position = cursor.source, cursor.position
        length, most = source.extent()
        if isinstance(position, int) and position >= most:
            exhausted(instruction, state)
            return
        if not isinstance(length, int | float):
            more = operations.truth(self.machine, position < length)
            if more is False:
                exhausted(instruction, state)
                return
            if isinstance(more, Node):
                going, done = self._split(state, more, state.at, state.at)
                arrivals.append(exhausted(instruction, done))
                self.machine.memory.enter(going.path)
        state.stack[-1] = Cursor(source, position + 1)
        state.stack.append(source.item(position))


def _popped(stack: list[Any], count: int) -> list[Any]:
    values = stack[len(stack) - count :]
    del stack[len(stack) - count :]
    return values
