"""Keeps Python's rounding in every value that decides something in a user's function.

Compiled code may fuse a product with a sum, multiply by a reciprocal, or add in another order.
That changes only last digits, but a last digit can flip a comparison, a rounding or an index.
A backward dataflow analysis finds the values that reach one. Their operations are exchanged for
strict ones, which no later rewrite recognises, and all others for the quick ones.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import SHORTCUTS, STRICT
from fermiac.graph.arrays import LONGEST_ORDERED, SUMS
from fermiac.graph.nodes import ELEMENTWISE, FLOAT, SEVERAL, Node
from fermiac.graph.program import Graph, Step, ancestors

# What must be as in Python. An integer or a truth value is `_EXACT` if it is used at all.
_NOTHING, _SIGN, _EXACT = range(3)

_COMPARISONS = ("less", "less_equal", "equal", "not_equal")
_ROUNDINGS = ("floor", "ceil", "trunc", "rint", "fmod")
_POSITIVE = ("exp", "exp2", "cosh", "ndtr", "_expit_given", "_power_of_constant")
_MOVES = ("view", "gather", "concatenate", "where")
_PRODUCTS = ("multiply", "divide", "negative", "absolute", "sqrt", "hypot", "copysign", *SHORTCUTS)
_LONGEST_SIGNED = 23  # terms of one sign; whether a longer sum of them is 0 is left to rounding


def keep_rounding(outputs: Iterable[Node], start: int) -> None:
    """Choose between quick and strict operations, for the nodes made since the serial `start`.

    The nodes are changed in place, so that whatever refers to them or to their serials still holds.
    """
    outputs = list(outputs)
    nodes = ancestors(outputs, lambda node: node.serial < start)
    number = {node: value for value, node in enumerate(nodes)}
    steps = [
        Step("input", (), (), node.shape, node.dtype)
        if node.serial < start and node.op != "const"
        else Step(node.op, tuple([number[x] for x in node.args]), node.attrs, *node.type)
        for node in nodes
    ]
    needs = [(number[x], _NOTHING if x.dtype == FLOAT else _EXACT) for x in outputs]
    for node, old, new in zip(nodes, steps, _Analysis(steps).run(needs)[0], strict=True):
        if new is not old:
            node.op, node.attrs = new.op, new.attrs
            node.args = tuple(nodes[arg] for arg in new.args)


class _Analysis:
    """Of a list of steps, in which inputs and constants are steps too."""

    def __init__(self, steps: list[Step], in_loop: bool = False) -> None:
        self._steps, self._in_loop = steps, in_loop
        self._unsigned: list[bool] = []
        """Whether a value is never negative."""
        self._discrete: list[bool] = []
        """Whether it is made from integers and constants alone."""
        for step in steps:
            self._unsigned.append(self._is_unsigned(step))
            from_others = step.op not in ("input", "result", "from_bits")
            discrete = from_others and all(self._discrete[arg] for arg in step.args)
            self._discrete.append(discrete or step.dtype != FLOAT)

    def run(self, outputs: Iterable[tuple[int, int]]) -> tuple[list[Step], list[int]]:
        """The new steps and what is needed of each value, given what is needed of some."""
        steps, needs = list(self._steps), [_NOTHING] * len(self._steps)
        results: dict[int, dict[int, int]] = {}
        for value, need in outputs:
            needs[value] = max(needs[value], need)
        for value in reversed(range(len(steps))):
            step, need = steps[value], needs[value]
            if not step.args:
                continue
            if step.op == "result":
                wanted = results.setdefault(step.args[0], {})
                wanted[step.attrs[0]] = max(wanted.get(step.attrs[0], _NOTHING), need)
                continue
            if step.dtype == SEVERAL:
                steps[value], passed = self._several(step, results.get(value, {}))
            else:
                need = self._for_sign(step) if need == _SIGN else need
                steps[value] = step = self._chosen(step, need == _EXACT)
                passed = self._of_arguments(step, need)
            for arg, need in zip(step.args, passed, strict=True):
                needs[arg] = max(needs[arg], need)
        return steps, needs

    def _constant(self, value: int) -> Any:
        step = self._steps[value]
        return step.attrs[0] if step.op == "const" else None

    def _is_unsigned(self, step: Step) -> bool:
        if step.dtype != FLOAT:
            return False
        if step.op == "const":
            return bool(step.attrs[0].min(initial=0) >= 0 if step.shape else step.attrs[0] >= 0)
        step = self._chosen(step, strict=False) if step.op in SHORTCUTS else step
        if step.op in (*_POSITIVE, "absolute", "sqrt", "hypot"):
            return True
        if step.op == "multiply" and step.args[0] == step.args[1]:
            return True
        keeps = step.op in (*_MOVES, "add", "multiply", "divide", "reduce")
        return keeps and all(self._unsigned[x] for x in step.args if self._steps[x].dtype == FLOAT)

    def _terms(self, step: Step) -> int:
        """How many terms go into an entry of a sum or a matrix product, and 0 for other steps."""
        shape = self._steps[step.args[0]].shape
        if step.op == "reduce" and step.attrs[0] in SUMS and step.dtype == FLOAT:
            return int(np.prod([shape[axis] for axis in step.attrs[1]]))
        return shape[1] if step.op == "matmul" else 0

    def _for_sign(self, step: Step) -> int:
        """What is needed of a step's arguments to tell whether it is below, at or above 0."""
        terms = self._terms(step)
        if step.op in _POSITIVE:
            return _NOTHING
        if step.op == "add" or (step.op == "reduce" and terms):
            if not all(self._unsigned[arg] for arg in step.args):
                return _EXACT
            return _SIGN if terms <= _LONGEST_SIGNED else _NOTHING
        overwrites = step.op in ("update", "scatter") and not step.attrs[-1]
        return _SIGN if overwrites or step.op in (*_MOVES, *_PRODUCTS, "reduce") else _EXACT

    def _chosen(self, step: Step, strict: bool) -> Step:
        if step.op in SHORTCUTS:
            quick, count, slow = SHORTCUTS[step.op]
            if strict:
                return step._replace(op=slow, args=step.args[count:])
            return step._replace(op=quick, args=step.args[:count])
        if step.op == "reduce" and (terms := self._terms(step)):
            kind, axes = step.attrs
            if not strict or terms > LONGEST_ORDERED:
                return step if kind == "sum" else step._replace(attrs=("sum", axes))
            return step._replace(attrs=("pairwise", axes)) if kind == "sum" else step
        if strict and step.op == "log" and self._discrete[step.args[0]]:  # as in log(n) / log(10)
            return step._replace(op="strict_log")
        # Only a loop's additions are ever put in another order.
        if strict and step.dtype == FLOAT and (step.op != "add" or self._in_loop):
            return step._replace(op=STRICT[step.op]) if step.op in STRICT else step
        return step

    def _of_arguments(self, step: Step, need: int) -> list[int]:
        args = step.args
        if step.op in _COMPARISONS and need:
            need = self._for_comparison(*args)
        elif step.op in _ROUNDINGS:
            need = _EXACT
        elif self._terms(step) > LONGEST_ORDERED:
            need = _NOTHING
        if step.dtype != FLOAT and step.op in ELEMENTWISE:
            return [need] * len(args)
        passed = [need if self._steps[arg].dtype == FLOAT else _EXACT for arg in args]
        if step.op == "where" and self._is_continuous(*args):
            passed[0] = _NOTHING
        elif step.op == "copysign":
            passed[1] = max(need, _SIGN)
        elif step.op in ELEMENTWISE and (
            step.op in ("sqrt", "divide") or callable(ELEMENTWISE[step.op].code)
        ):
            # The edge of a domain is a comparison too, which only discrete values ever meet.
            return [_EXACT if self._discrete[x] else n for x, n in zip(args, passed, strict=True)]
        return passed

    def _for_comparison(self, a: int, b: int) -> int:
        """Tests for NaN and infinity don't turn on last digits."""
        if a == b:
            return _NOTHING
        for constant in map(self._constant, (a, b)):
            if constant is not None and constant.dtype == FLOAT:
                if not np.isfinite(constant).any():
                    return _NOTHING
                if not constant.any():
                    return _SIGN
        return _EXACT

    def _is_continuous(self, condition: int, a: int, b: int) -> bool:
        """Whether a select is a maximum or minimum, whose sides are equal where it flips."""
        test = self._steps[condition]
        if test.op == "bitwise_or":
            test, other = (self._steps[arg] for arg in test.args)
            if other.op != "not_equal" or other.args[0] != other.args[1]:
                return False
        if test.op not in ("less", "less_equal"):
            return False
        return any(all(map(self._same, test.args, pair)) for pair in ((a, b), (b, a)))

    def _same(self, a: int, b: int) -> bool:
        x, y = self._steps[a], self._steps[b]
        if a == b or x.op != y.op or x.shape != y.shape:
            return a == b
        if x.op == "const":
            return bool(np.array_equal(x.attrs[0], y.attrs[0]))
        return x.op == "view" and x.attrs == y.attrs and all(map(self._same, x.args, y.args))

    def _several(self, step: Step, wanted: dict[int, int]) -> tuple[Step, Sequence[int]]:
        """A loop, branch or call with its body chosen, and what it needs of its arguments."""
        body = step.attrs[0]
        if not isinstance(body, Graph) or step.op == "call":  # shared with other callers
            return step, [_EXACT if any(wanted.values()) else _NOTHING] * len(step.args)
        count, first = step.attrs[1], len(body.inputs)
        inputs = [
            self._steps[arg]
            if position > count and self._steps[arg].op == "const"
            else Step("input", (), (), *type)
            for position, (arg, type) in enumerate(zip(step.args, body.inputs, strict=True))
        ]
        analysis = _Analysis([*inputs, *body.steps], self._in_loop or step.op != "when")
        carried = [wanted.get(i, _NOTHING) for i in range(count)]
        while True:
            outputs = zip(body.outputs, [_EXACT] * (step.op == "while") + carried, strict=True)
            steps, needs = analysis.run(outputs)
            before = list(map(max, carried, needs[1:]))
            if before == carried or step.op == "when":
                break
            carried = before
        new = step._replace(attrs=(body._replace(steps=tuple(steps[first:])), count))
        return new, [_EXACT, *before, *needs[1 + count : first]]
