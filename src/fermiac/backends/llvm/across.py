"""Vectors across the entries of one replica's arrays, in code that has one lane.

A loop whose passes are independent, but for sums, does `SPAN` of them at a time. Its body is
written by an emitter of that width, to which all the replica's values are uniform.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fermiac.backends.llvm.memory import Place, Value
from fermiac.backends.llvm.writer import SPAN, Scalar
from fermiac.graph.nodes import ELEMENTWISE, FLOAT
from fermiac.graph.program import Graph

if TYPE_CHECKING:
    from fermiac.backends.llvm.emitter import Emitter


def is_entrywise(body: Graph, count: int) -> bool:
    """Whether a lowered loop only adds to its scalars, and stores at its index plus a constant."""
    steps = dict(enumerate(body.steps, len(body.inputs)))
    uses = Counter([*body.outputs, *(arg for step in body.steps for arg in step.args)])
    carried = range(1, count + 1)

    def follows_index(value: int) -> bool:
        step = steps.get(value)
        if step is None or step.op != "add":
            return value == 0
        return min(step.args) == 0 and count < max(step.args) < len(body.inputs)

    def is_total(before: int, after: int) -> bool:
        step = steps.get(after)
        adds = step is not None and (step.op, step.dtype) == ("add", FLOAT) and before in step.args
        return adds and uses[before] == uses[after] == 1

    def stays(before: int, after: int) -> bool:
        """Whether an array is only stored to, and never exchanged for another."""
        while after in steps and steps[after].op == "store":
            after = steps[after].args[0]
        return after == before

    return all(
        follows_index(step.args[2])
        if step.op == "store"
        else not step.shape and (step.op in ELEMENTWISE or step.op in ("view", "literal"))
        for step in body.steps
    ) and all(
        (stays if body.inputs[i].shape else is_total)(i, body.outputs[i - 1]) for i in carried
    )


def spans(outer: Emitter, body: Graph, count: int, end: int, args: Sequence[Value]) -> list[Value]:
    """Emit the passes before `end`, a multiple of `SPAN`, and return the loop's state."""
    inner = type(outer)(replace(outer.writer.module, width=SPAN), None)
    w, vector = inner.writer, inner.writer.type(FLOAT)
    inner.memory.mask, inner.inlines_routines = "splat (i1 true)", outer.inlines_routines
    # Both write to one function.
    w.entry, w.lines, w.block, w.names = (getattr(outer.writer, x) for x in _SHARED)
    given: list[Any] = [
        x._replace(uniform=True) if isinstance(x, Scalar) else _flat(x, inner.memory.mask)
        for x in args
    ]
    totals = [i for i in range(count) if isinstance(given[i], Scalar)]
    with w.loop("true", [("i64", "0"), *((vector, "zeroinitializer") for _ in totals)]) as loop:
        first, *sums = loop.current
        state = list(given)
        for i, total in zip(totals, sums, strict=True):
            state[i] = Scalar(total, FLOAT, False)
        results = inner.run(body, [w.run_from(first), *state], [None] * count, range(1, count + 1))
        loop.after = [w.let(f"add i64 {first}, {SPAN}"), *(results[i].text for i in totals)]
        loop.again = w.let(f"icmp slt i64 {loop.after[0]}, {end}")
    final = list(args[:count])
    for i, total in zip(totals, loop.final[1:], strict=True):
        in_order = w.declare(
            f"llvm.vector.reduce.fadd.{w.suffix(FLOAT)}", "double", "double", vector
        )
        final[i] = Scalar(w.let(f"{in_order}({w.typed(given[i])}, {vector} {total})"), FLOAT, False)
    assert not inner.memory.size, "a body on scalars needs no workspace"
    outer.writer.block = w.block
    return final


_SHARED = ("entry", "lines", "block", "names")


def _flat(x: Place, mask: str) -> Place:
    return x._replace(interleaved=False, buffer=x.buffer and replace(x.buffer, mask=mask))
