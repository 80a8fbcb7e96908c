"""Reverse-mode differentiation, from graph to graph.

A value that a select or an index leaves unused has a cotangent of exactly zero, while its
derivative may be NaN or infinite. So has an infinite value behind an operation that levels off.
Wherever either can happen, zero times anything is zero.

A slope that is infinite at the edge of a domain, as that of `sqrt` at 0, counts as 0, which is
right for any function that is smooth there. Where an infinity may instead stand for a finite slope,
as in `1 / (1 + 1 / x)` at 0, the gradient stays NaN unless a partial of zero comes after it.
"""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from fermiac.graph.arithmetic import isfinite, where, without_gradient
from fermiac.graph.arrays import empty, row, sum_to, with_row, zeros
from fermiac.graph.checkpoints import Reversible
from fermiac.graph.control import Ruled, scan, when
from fermiac.graph.infinities import at_the_limit, is_finite, is_linear, levels_off, operation
from fermiac.graph.nodes import (
    BOOL,
    ELEMENTWISE,
    FLOAT,
    INT,
    OPS,
    SEVERAL,
    Node,
    Partial,
    as_node,
    broadcast,
    const,
    next_serial,
    placeholder,
    unexpanded,
)
from fermiac.graph.program import Graph, close, inline, replay


class NotDifferentiableError(Exception):
    """The graph has an operation with no derivative on the way from its inputs to its result."""


class _Care(enum.Flag):
    """What a cotangent may hold."""

    NONE = 0
    UNUSED = enum.auto()
    """Zeros for entries that have no effect."""
    LEVEL = enum.auto()
    """Zeros from an operation that has levelled off."""
    INVERSE = enum.auto()
    """Zeros from a division by infinity, which vanish no faster than a simple pole grows."""
    STEEP = enum.auto()
    """Infinities or NaN, though the value is finite."""


_ZEROS = _Care.UNUSED | _Care.LEVEL | _Care.INVERSE


class Pullback:
    """One forward pass over a graph, and the cotangents gathered on the way back."""

    def __init__(self, varied: Sequence[Node]) -> None:
        self._active = {node for node in varied if node.dtype == FLOAT}
        self.tape: list[Callable[[], None]] = []
        self._cotangents: dict[Node, Node] = {}
        self._cares: dict[Node, _Care] = {}
        self._care = _Care.NONE
        """For the cotangents that are being passed on."""

    def wants(self, node: Node) -> bool:
        return node in self._active

    def get(self, node: Node) -> Node:
        return self._cotangents[node] if node in self._cotangents else zeros(node.shape)

    def set(self, node: Node, cotangent: Node, partly_zero: bool = False) -> None:
        self._cotangents[node] = cotangent
        if care := self._care | _Care.UNUSED if partly_zero else self._care:
            self._cares[node] = self._cares.get(node, care) | care

    def add(self, node: Node, cotangent: Node, partly_zero: bool = False) -> None:
        if self.wants(node):
            total = self._cotangents[node] + cotangent if node in self._cotangents else cotangent
            self.set(node, total, partly_zero)

    def finite(self, x: Node) -> Node:
        """An operand for a rule that mixes entries, such that a zero cotangent gives zero."""
        return where(isfinite(x), x, 0.0) if self._care & _ZEROS and self.wants(x) else x

    def forward(self, graph: Graph, args: Sequence[Node]) -> list[Node]:
        values: list[Any] = list(args)
        for step in graph.steps:
            values.append(self.apply(step, [values[arg] for arg in step.args]))
        return [values[output] for output in graph.outputs]

    def apply(self, step: Any, operands: list[Any]) -> Any:
        """Repeat a step or node on these operands. That of a loop or call is a list of nodes."""
        if step.op == "result":
            return operands[0][step.attrs[0]]
        node = replay(step, operands)
        if step.dtype == SEVERAL:
            return self._forward_several(node)
        if node.dtype == FLOAT and any(map(self.wants, operands)):
            self._record(node)
        return node

    def backward(self) -> None:
        for pull in reversed(self.tape):
            pull()

    def _record(self, node: Node) -> None:
        entry = ELEMENTWISE.get(node.op)
        if entry is None or entry.partials:
            self._active.add(node)
            self.tape.append(lambda: self._pull(node))

    def _pull(self, node: Node) -> None:
        if node not in self._cotangents:
            return
        cotangent, care = self._cotangents[node], self._cares.get(node, _Care.NONE)
        name, args = operation(node), node.args
        if _Care.INVERSE in care and name != "divide" and not is_linear(node):
            care = care & ~_Care.INVERSE | _Care.LEVEL
        self._care = care
        if node.op in OPS:
            op = OPS[node.op]
            assert op.pull is not None
            if op.selects and (node.op != "view" or node.size < args[0].size):
                self._care |= _Care.UNUSED
            op.pull(self, node, cotangent)
            return
        if name == "multiply" and args[0] is args[1] and args[0].op == "sqrt":
            self.add(args[0].args[0], cotangent)  # right at 0 too
            return
        for position, rule in enumerate(ELEMENTWISE[node.op].partials):
            if not self.wants(arg := args[position]):
                continue
            if rule is None:
                raise NotDifferentiableError(f"{name} has no derivative in that argument")
            partial = rule(node, *args)
            if isinstance(partial, int) and not partial:
                continue
            self._care = care
            term = at_the_limit(node, position, self._times(cotangent, partial))
            if name == "divide" and position and _Care.INVERSE in care and _Care.UNUSED not in care:
                term = where(arg.eq(0.0), math.nan, term)
                self._care |= _Care.STEEP
            if name == "cbrt":
                self._care |= _Care.STEEP
            elif levels_off(node, position):
                self._care |= _Care.INVERSE if name == "divide" else _Care.LEVEL
            self.add(arg, sum_to(broadcast(term, node.shape), arg.shape), name == "where")

    def _times(self, cotangent: Node, partial: Partial) -> Node:
        if isinstance(partial, int):
            return -cotangent if partial == -1 else cotangent * partial
        factors = list(partial) if isinstance(partial, tuple) else [as_node(partial)]
        if factors[0].dtype == BOOL:
            return where(factors[0], cotangent, 0.0)
        distinct = unexpanded(cotangent)
        if distinct.op == "const" and (distinct.attrs[0] == 1).all():
            return functools.reduce(operator.mul, factors)
        product = functools.reduce(operator.mul, factors, cotangent)
        for factor in factors if _Care.STEEP in self._care else ():
            product = where(factor.eq(0.0), 0.0, product)
        if self._care & _ZEROS and not all(map(is_finite, factors)):
            product = where(cotangent.eq(0.0), 0.0, product)
        return product

    def _forward_several(self, node: Node) -> list[Node]:
        first = node.attrs[0]
        is_wanted = any(map(self.wants, node.args))
        if node.op == "call" and is_wanted and len(node.attrs) == 1:
            return self.forward(first, node.args)
        types = first.types if node.op == "opaque" else first.output_types[node.op == "while" :]
        results = [Node("result", (node,), (i,), *type) for i, type in enumerate(types)]
        if not is_wanted:
            return results
        pull: Callable[[], None]
        if node.op == "call":
            results, pull = self._forward_ruled(node.attrs[1], node.args)
        elif node.op == "scan" and node.args[0].op == "const":
            results, pull = self._forward_scan(node)
        elif node.op == "while":
            results, pull = self._forward_while(node)
        else:
            pull = lambda: self._pull_several(node, results)  # noqa: E731

        def pull_if_used() -> None:
            if any(result in self._cotangents for result in results):
                self._care = _Care.UNUSED
                pull()

        self._active.update(result for result in results if result.dtype == FLOAT)
        self.tape.append(pull_if_used)
        return results

    def _forward_ruled(
        self, function: Ruled, args: Sequence[Node]
    ) -> tuple[list[Node], Callable[[], None]]:
        outputs, rule = function.linearised(list(map(self.wants, args)), *args)
        # Each result must be a node of its own, to gather its own cotangent.
        results = [without_gradient(x) if x.dtype == FLOAT else x for x in outputs]

        def pull() -> None:
            for arg, cotangent in zip(args, rule(list(map(self.get, results))), strict=True):
                if cotangent is not None:
                    self.add(arg, cotangent)

        return results, pull

    def _pull_several(self, node: Node, results: list[Node]) -> None:
        if node.op == "opaque" and node.attrs[0].has_gradient:
            for arg, partial in zip(node.args, results[1:], strict=False):
                self.add(arg, self._times(self.get(results[0]), partial))
        elif node.op == "when":
            body = _Body(node, self)
            graph, captured = body.backward_graph(lambda _: False)
            given = [const(0), *node.args[1:], *captured]
            body.pull(
                results,
                lambda state: when(
                    node.args[0], lambda carried: inline(graph, [*carried, *given]), state
                ),
            )
        else:
            what = (
                "a function that isn't traced"
                if node.op == "opaque"
                else "a loop of computed length"
            )
            raise NotDifferentiableError(f"{what} has no derivative")

    def _forward_while(self, node: Node) -> tuple[list[Node], Callable[[], None]]:
        loop = Reversible(node)

        def pull() -> None:
            body = _Body(node, self)
            graph, constants = body.backward_graph(lambda _: False)
            given = [*node.args[1 + body.count :], *constants]

            def step_back(i: Node, state: list[Node], cotangents: list[Node]) -> list[Node]:
                return inline(graph, [*cotangents, i, *state, *given])

            body.pull(loop.results, functools.partial(loop.backward, step_back))

        return loop.results, pull

    def _forward_scan(self, node: Node) -> tuple[list[Node], Callable[[], None]]:
        """Run the loop so that it keeps, from each iteration, what the way back will need."""
        length, count = int(node.args[0].attrs[0]), node.attrs[1]
        state, given = node.args[1 : 1 + count], node.args[1 + count :]
        body = _Body(node, self)
        backward, needed = body.backward_graph(body.worth_saving())
        saved = [x for x in needed if x.op != "const"]
        forward, constants = close(body.inputs, [*body.outputs, *saved], lambda _: False)

        def step(i: Node, carried: list[Node]) -> list[Node]:
            results = inline(forward, [i, *carried[:count], *given, *constants])
            kept = zip(carried[count:], results[count:], strict=True)
            return [*results[:count], *(with_row(stack, i, x) for stack, x in kept)]

        finals = scan(length, step, [*state, *(empty((length, *x.shape), x.dtype) for x in saved)])
        stacks = dict(zip(saved, finals[count:], strict=True))

        def step_back(i: Node, carried: list[Node]) -> list[Node]:
            i = length - 1 - i
            kept = [row(stacks[x], i) if x in stacks else x for x in needed]
            return inline(backward, [*carried, i, *state, *given, *kept])

        results = finals[:count]
        return results, lambda: body.pull(results, lambda state: scan(length, step_back, state))


class _Body:
    """The body of a loop or branch, run forward once on placeholders."""

    def __init__(self, node: Node, outer: Pullback) -> None:
        graph, self.count = node.attrs
        self.outer, self.args = outer, node.args[1:]
        self.start = next_serial()
        self.inputs = [placeholder((), INT), *(placeholder(*arg.type) for arg in self.args)]
        self.real = [i for i in range(self.count) if self.args[i].dtype == FLOAT]
        self.varied = [i for i in range(self.count, len(self.args)) if outer.wants(self.args[i])]
        self.back = Pullback([self.inputs[i + 1] for i in self.real + self.varied])
        # Constants are passed as themselves, so that inner loops still know their lengths.
        seen = [
            arg if i >= self.count and arg.op == "const" else self.inputs[i + 1]
            for i, arg in enumerate(self.args)
        ]
        self.outputs = self.back.forward(graph, [self.inputs[0], *seen])[node.op == "while" :]
        self.end = next_serial()

    def worth_saving(self) -> Callable[[Node], bool]:
        """Positions, and captured entries read at them, are cheaper to work out again."""
        cheap: dict[Node, bool] = dict.fromkeys(
            [self.inputs[0], *self.inputs[1 + self.count :]], True
        )

        def is_cheap(node: Node) -> bool:
            if node not in cheap:
                simple = node.op in ("view", "const") or (
                    node.op in ELEMENTWISE and node.dtype != FLOAT
                )
                cheap[node] = simple and all(map(is_cheap, node.args))
            return cheap[node]

        return lambda node: node.serial < self.end and not is_cheap(node)

    def backward_graph(self, saved: Callable[[Node], bool]) -> tuple[Graph, list[Node]]:
        """Updates the cotangents, given (*cotangents, *the body's inputs, *saved values)."""
        slots = [placeholder(self.args[i].shape) for i in self.real + self.varied]
        for i, slot in zip(self.varied, slots[len(self.real) :], strict=True):
            self.back.set(self.inputs[i + 1], slot)
        for i, slot in zip(self.real, slots, strict=False):
            self.back.add(self.outputs[i], slot, partly_zero=True)
        self.back.backward()
        results = [self.back.get(self.inputs[i + 1]) for i in self.real + self.varied]
        # A carried value differs between iterations, so where it must be saved it is not an input.
        inputs = [placeholder(*x.type) if saved(x) else x for x in self.inputs]
        return close([*slots, *inputs], results, saved)

    def pull(self, results: list[Node], run: Callable[[list[Node]], list[Node]]) -> None:
        """Hand the results' cotangents to `run`, and what it returns to the arguments."""
        back = self.outer
        start = [back.get(results[i]) for i in self.real]
        finals = run(start + [zeros(self.args[i].shape) for i in self.varied])
        for i, final in zip(self.real + self.varied, finals, strict=True):
            back.add(self.args[i], final)


def linearised(
    graph: Graph, args: Sequence[Node], wrt: Sequence[int]
) -> tuple[list[Node], Callable[[Sequence[Node]], list[Node]]]:
    """The graph's outputs, and a function to be called once: from cotangents of the first of those
    to the cotangents of the arguments `wrt`, which must be distinct nodes.
    """
    back = Pullback([args[i] for i in wrt])
    outputs = back.forward(graph, args)

    def pull(cotangents: Sequence[Node]) -> list[Node]:
        for output, cotangent in zip(outputs, cotangents, strict=False):
            back.add(output, cotangent, partly_zero=cotangent.op != "const" or bool(output.shape))
        back.backward()
        return [back.get(args[i]) for i in wrt]

    return outputs, pull


def value_and_gradient(
    graph: Graph, args: Sequence[Node], wrt: Sequence[int]
) -> tuple[list[Node], list[Node]]:
    """The graph's outputs, and the gradient of its first, a scalar, in the arguments `wrt`."""
    outputs, pull = linearised(graph, args, wrt)
    return outputs, pull([const(1.0)])
