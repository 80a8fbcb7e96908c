"""Finds the tests in an integrand, at which it may have a kink or a jump."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fermiac.graph.arrays import concatenate, reshape
from fermiac.graph.nodes import FLOAT, SEVERAL, Node, known, placeholder
from fermiac.graph.program import Graph, ancestors, inline, seal
from fermiac.tracing.callback import Callback

_MOST = 64  # tests that are followed, since each one that flips is located by bisection
_ORDERINGS = ("less", "less_equal")
_STEPS = ("floor", "ceil", "trunc", "rint", "fmod", "to_int64")
_SIGNED = {"absolute": 0, "arctan2": 0, "copysign": 1}  # the argument whose sign is tested


class Switches(NamedTuple):
    graph: Graph | None
    """From the integrand's inputs, to the margin by which each test holds and whether it does."""
    moved_by: tuple[int, ...]
    """The inputs on which those depend."""
    hidden: tuple[int, ...]
    """The inputs that may move a jump that can't be located, such as one of `floor`."""
    is_complete: bool
    """Whether the integrand is smooth between the tests that were found."""


def switches_of(integrand: Callback) -> Switches:
    inputs = [placeholder(*type) for type in integrand.graph.inputs]
    constants = dict(zip(inputs[1:], map(known, integrand.captured), strict=True))
    tests: list[tuple[Node, Node]] = []
    hidden: list[Node] = []
    nodes = _deciding(inline(integrand.graph, inputs)[0], constants)
    for node in nodes:
        if node.op in _ORDERINGS and node.args[0].dtype == FLOAT:
            if not any(_is_all(np.isinf, constants.get(x)) for x in node.args):
                tests.append((node.args[0] - node.args[1], node))
        elif node.op in _SIGNED:
            tests.append((margin := node.args[_SIGNED[node.op]], margin < 0))
        elif node.op in _STEPS or (node.dtype == SEVERAL and _has_tests(node)):
            hidden.extend(x for x in node.args if x.dtype == FLOAT)
    if sum(margin.size for margin, _ in tests) > _MOST:
        hidden, tests = [*hidden, *(margin for margin, _ in tests)], []

    def reaching(outputs: list[Node]) -> tuple[int, ...]:
        found = set(ancestors(outputs, _is_declared_continuous))
        return tuple(i for i, x in enumerate(inputs) if x in found)

    columns = [concatenate([reshape(x, (x.size,)) for x in c]) for c in zip(*tests, strict=True)]
    graph = seal(inputs, columns, arrays_too=True)[0] if tests else None
    is_complete = not (hidden or any(map(_is_declared_continuous, nodes)))
    return Switches(graph, reaching(columns), reaching(hidden), is_complete)


def _is_declared_continuous(node: Node) -> bool:
    """Interpolation looks for its interval with such a value."""
    return node.op == "without_gradient"


def _is_all(test: np.ufunc, constant: np.ndarray | None) -> bool:
    return constant is not None and bool(test(constant).all())


def _deciding(output: Node, constants: dict[Node, np.ndarray | None]) -> list[Node]:
    """The nodes that the value depends on, oldest first, but for tests of whether it is NaN."""
    seen, pending = {output}, [output]
    while pending:
        node = pending.pop()
        args = () if _is_declared_continuous(node) else node.args
        if node.op == "approximately":
            args = args[:1]
        elif node.op == "where" and any(_is_all(np.isnan, constants.get(x)) for x in args[1:]):
            args = args[1:]
        pending.extend(set(args) - seen)
        seen.update(args)
    return sorted(seen, key=lambda node: node.serial)


def _has_tests(node: Node) -> bool:
    """Of a loop or call. A solver's result is smooth, whatever steps it took."""

    def within(op: str, attrs: tuple[Graph, ...]) -> bool:
        if op == "call" and len(attrs) > 1:
            return False
        graph = attrs[0]
        return any(
            within(step.op, step.attrs)
            if step.dtype == SEVERAL
            else step.op in (*_ORDERINGS, *_STEPS, "copysign")
            and graph.type_of(step.args[0]).dtype == FLOAT
            for step in graph.steps
        )

    return within(node.op, node.attrs)
