"""Runs a graph with NumPy, on a batch of lanes at a time.

It is the reference that compiled code is tested against, and the way that graphs with opaque calls
are run. Every array has a leading axis of lanes, of length 1 where all lanes agree. Loops and
branches run their bodies on the lanes that take them only.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.control import Opaque
from fermiac.graph.nodes import ELEMENTWISE, OPS
from fermiac.graph.program import Graph, Step, literal_value

Batch = NDArray[Any]


def evaluate(graph: Graph, args: Sequence[Batch]) -> list[Batch]:
    return Evaluator(graph)(args)


class Evaluator:
    """A graph with each step's function looked up beforehand, for running many times."""

    def __init__(self, graph: Graph) -> None:
        self._outputs = graph.outputs
        self._plan = [(_function(graph, step), _getter(step.args)) for step in graph.steps]

    def __call__(self, args: Sequence[Batch]) -> list[Batch]:
        with np.errstate(all="ignore"):
            return self.run(*args)

    def run(self, *args: Batch) -> list[Batch]:
        values = list(args)
        for function, operands in self._plan:
            values.append(function(*operands(values)))
        return [values[output] for output in self._outputs]


def _getter(places: tuple[int, ...]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def _function(graph: Graph, step: Step) -> Callable[..., Any]:
    if entry := ELEMENTWISE.get(step.op):
        missing = [len(step.shape) - len(graph.type_of(arg).shape) for arg in step.args]
        if not any(missing):
            return entry.value
        spread = [(slice(None), *[None] * count) for count in missing]
        return lambda *operands: entry.value(*map(operator.getitem, operands, spread))
    match step.op:
        case "literal":
            value = literal_value(step)[None]
            return lambda: value
        case "result":
            return operator.itemgetter(step.attrs[0])
        case "call":
            return Evaluator(step.attrs[0]).run
        case "opaque":
            return functools.partial(_opaque, step.attrs[0])
        case "scan" | "while" | "when":
            loop = {"scan": _scan, "while": _while, "when": _when}[step.op]
            return functools.partial(loop, Evaluator(step.attrs[0]), step.attrs[1])
    function = OPS[step.op].value
    assert function is not None
    return functools.partial(function, step)


def _scan(body: Evaluator, count: int, length: Batch, *args: Batch) -> list[Batch]:
    state = list(args[:count])
    for i in range(length[0]):
        state = body.run(np.array([i]), *state, *args[count:])
    return state


def _when(body: Evaluator, count: int, go: Batch, *args: Batch) -> list[Batch]:
    active = go.nonzero()[0]
    if not len(active):
        return list(args[:count])
    if len(active) == len(go):
        return body.run(np.array([0]), *args)
    return _put(args[:count], len(go), active, body.run(np.array([0]), *_take(args, active)))


def _while(body: Evaluator, count: int, go: Batch, *args: Batch) -> list[Batch]:
    finals, live = list(args[:count]), list(args)
    active, lanes = None, 0  # None until some lanes have left and others haven't
    for i in range(2**63):
        going = go.nonzero()[0]
        if not len(going):
            break
        if len(going) < len(go):
            if active is None:
                finals, active, lanes = live[:count], going, len(go)
            else:
                finals, active = _put(finals, lanes, active, live), active[going]
            live = _take(live, going)
        go, *live[:count] = body.run(np.array([i]), *live)
    return live[:count] if active is None else _put(finals, lanes, active, live)


def _take(batches: Sequence[Batch], lanes: Batch) -> list[Batch]:
    return [x if len(x) == 1 else x.take(lanes, 0) for x in batches]


def _put(olds: Sequence[Batch], lanes: int, active: Batch, news: Sequence[Batch]) -> list[Batch]:
    """Copies of the old values, with the new ones in the active lanes."""
    merged = [_filled(old, lanes) for old in olds]
    for both, new in zip(merged, news, strict=False):
        both[active] = new
    return merged


def _filled(x: Batch, lanes: int) -> Batch:
    return x.copy() if len(x) == lanes else x.repeat(lanes, 0)


def _opaque(function: Opaque, *args: Batch) -> Sequence[Batch]:
    lanes = max(map(len, args))
    return function.batch(*(_filled(x, lanes) for x in args))
