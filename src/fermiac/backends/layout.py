"""Chooses whether a kernel's vectors run across replicas, or across the arrays of one.

With long vectors of state, a block of replicas overflows the cache, and each waits on the others'
branches. The choice changes the order of sums, so it depends on the graph and never on the host.
"""

import math
from collections.abc import Sequence

from fermiac.graph.nodes import ELEMENTWISE, FLOAT
from fermiac.graph.program import Graph, Step, cost

_LONG_STATE = 129  # entries
_LONG = 32
_MOST_SHORT_WORK = 0.1  # of all; it gets no vectors
_COPIES = ("empty", "view", "update", "result", "literal", "arange", "concatenate")
_CONTROL = ("scan", "while", "when", "call")


def suits_one_lane(graph: Graph, shared: Sequence[bool]) -> bool:
    own = [type.shape for type, common in zip(graph.inputs, shared, strict=True) if not common]
    if max(map(math.prod, own), default=0) < _LONG_STATE:
        return False
    short = _short_steps(graph)
    return short is not None and cost(short, 1) < _MOST_SHORT_WORK * cost(graph, 1)


def _short_steps(graph: Graph) -> Graph | None:
    """The graph with its long steps made free; None if one of them has no vector form."""
    steps = []
    for step in graph.steps:
        if step.op in _CONTROL:
            if (body := _short_steps(step.attrs[0])) is None:
                return None
            step = step._replace(attrs=(body, *step.attrs[1:]))
        elif step.op != "literal":
            shapes = [step.shape, *(graph.type_of(arg).shape for arg in step.args)]
            if max(map(math.prod, shapes)) >= _LONG:
                if not _has_vectors(step, shapes):
                    return None
                step = step._replace(op="empty")
        steps.append(step)
    return graph._replace(steps=tuple(steps))


def _has_vectors(step: Step, shapes: list[tuple[int, ...]]) -> bool:
    if step.op in _COPIES:
        return True
    # A sum of this logarithm becomes a running product.
    entrywise = step.op in ELEMENTWISE and step.op != "_small_log1p"
    is_sum = step.op == "reduce" and (step.attrs[0], step.dtype) == ("sum", FLOAT)
    return (entrywise or is_sum) and max(map(len, shapes)) == 1
