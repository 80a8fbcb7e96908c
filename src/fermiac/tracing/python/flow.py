"""The shape of a function's control flow: its order, its loops and the locals that matter."""

import inspect
import operator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from fermiac.tracing.python.bytecode import JUMPS, YIELDED, Instruction, normalised

_FINAL = ("jump", "raise", "return", "escape", "leave")
_MAY_RAISE = ("load", "global", "apply", "do", "call", "branch", "unless", "next", "raise")
_MODULAR = [
    getattr(operator, f"__{prefix}{name}__")
    for name in ("mod", "floordiv", "and", "xor", "rshift")
    for prefix in ("", "i")
]


class Flow(NamedTuple):
    instructions: list[Instruction]
    rank: dict[int, int]
    """An order in which every jump goes forward, except those back to the head of a loop."""
    joins: frozenset[int]
    """The positions that can be reached in more than one way, or on leaving a loop."""
    loops: dict[int, frozenset[int]]
    """For each loop's head, the positions from which the loop can go round again."""
    live: dict[int, frozenset[str]]
    """At each position, the locals that may be read before they are next set."""
    bound_flags: dict[str, str]
    """For each local that may be read before it is set, a hidden one that says whether it is."""
    is_modular: bool
    """Whether it has an operator that needs every digit of an integer."""
    stops_early: bool
    """Whether one of its `for` loops has a way out, such as `break`, before the last item."""


@lru_cache(maxsize=1024)
def flow_of(code: CodeType, filename: str) -> Flow:
    """Code objects compare equal across files, so `filename` tells them apart."""
    instructions = normalised(code)
    successors = [_successors(instructions, at) for at in range(len(instructions))]
    order = _reverse_postorder(successors)
    rank = {at: place for place, at in enumerate(order)}
    sources: dict[int, list[int]] = {at: [] for at in order}
    for at in order:
        for target in successors[at]:
            sources[target].append(at)
    loops = {}
    for head in order:
        if ends := [at for at in sources[head] if rank[at] >= rank[head]]:
            loops[head] = _loop(head, ends, sources)
    joins = {at for at in order if sources[at] != [at - 1]}
    for body in loops.values():
        joins.update(target for at in body for target in successors[at] if target not in body)
    live = _live(instructions, successors, order)
    arguments = inspect.getargs(code)
    given = {*arguments.args, arguments.varargs, arguments.varkw}
    read = {x.arg for x in instructions if x.op == "load" and x.arg in code.co_varnames}
    flags = {name: f"<bound {name}>" for name in sorted(live[0] & read - given)}
    for at, names in live.items() if flags else ():
        live[at] = names.union(flags[name] for name in names if name in flags)
    stops_early = any(
        target not in body and target != instructions[at].handler.target
        for head, body in loops.items()
        if instructions[head].op == "next"
        for at in body - {head}
        for target in successors[at]
    )
    is_modular = any(x.op == "apply" and x.arg[0] in _MODULAR for x in instructions)
    return Flow(instructions, rank, frozenset(joins), loops, live, flags, is_modular, stops_early)


def _successors(instructions: list[Instruction], at: int) -> list[int]:
    instruction = instructions[at]
    targets = [] if instruction.op in _FINAL else [at + 1]
    if instruction.op in JUMPS:
        targets.append(instruction.arg)
    if instruction.op == "return":
        targets.append(len(instructions) - 1)
    if instruction.op in _MAY_RAISE:
        targets.append(instruction.handler.target)
    return targets


def _reverse_postorder(successors: list[list[int]]) -> list[int]:
    finished, seen = [], {0}
    trail = [(0, reversed(successors[0]))]
    while trail:
        at, targets = trail[-1]
        target = next((target for target in targets if target not in seen), None)
        if target is None:
            finished.append(at)
            trail.pop()
        else:
            seen.add(target)
            trail.append((target, reversed(successors[target])))
    return finished[::-1]


def _loop(head: int, ends: list[int], sources: dict[int, list[int]]) -> frozenset[int]:
    body, pending = {head}, list(ends)
    while pending:
        if (at := pending.pop()) not in body:
            body.add(at)
            pending += sources[at]
    return frozenset(body)


def _live(
    instructions: list[Instruction], successors: list[list[int]], order: list[int]
) -> dict[int, frozenset[str]]:
    always = frozenset([YIELDED])
    if any(i.op == "global" and i.arg in ("locals", "vars", "eval", "super") for i in instructions):
        always |= {i.arg for i in instructions if i.op in ("load", "store")}
    live = dict.fromkeys(order, always)
    changed = True
    while changed:
        changed = False
        for at in reversed(order):
            op, name = instructions[at][:2]
            names = always.union(*(live[target] for target in successors[at]))
            if op == "store" and name not in always:
                names -= {name}
            elif op in ("load", "take"):
                names |= {name}
            if names != live[at]:
                live[at], changed = names, True
    return live
