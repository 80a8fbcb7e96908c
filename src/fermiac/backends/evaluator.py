"""Runs a graph with NumPy, on a batch of lanes at a time.

It is the reference that compiled code is tested against, and the way that graphs with opaque calls
are run. Every array has a leading axis of lanes, of length 1 where all lanes agree. Loops and
branches run their bodies on the lanes that take them only.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.nodes import ELEMENTWISE, OPS
from fermiac.graph.program import Graph, Step, literal_value

Batch = NDArray[Any]


def evaluate(graph: Graph, args: Sequence[Batch]) -> list[Batch]:
    with np.errstate(all="ignore"):
        return _run(graph, args)


def _run(graph: Graph, args: Sequence[Batch]) -> list[Batch]:
    values: list[Any] = list(args)
    for step in graph.steps:
        operands = [values[arg] for arg in step.args]
        if entry := ELEMENTWISE.get(step.op):
            if rank := len(step.shape):
                operands = [
                    x if x.ndim > rank else x.reshape(-1, *(1,) * (rank + 1 - x.ndim), *x.shape[1:])
                    for x in operands
                ]
            values.append(entry.value(*operands))
        else:
            run = _STRUCTURAL.get(step.op) or OPS[step.op].value
            assert run is not None
            values.append(run(step, *operands))
    return [values[output] for output in graph.outputs]


def _scan(step: Step, length: Batch, *args: Batch) -> list[Batch]:
    body, count = step.attrs
    state = list(args[:count])
    for i in range(length[0]):
        state = _run(body, [np.array([i]), *state, *args[count:]])
    return state


def _while(step: Step, go: Batch, *args: Batch) -> list[Batch]:
    """A "when" is a loop that every lane leaves after one pass."""
    body, count = step.attrs
    lanes = max(map(len, (go, *args)))
    active = np.flatnonzero(np.broadcast_to(go, lanes))
    if not len(active):
        return list(args[:count])
    finals = [np.array(np.broadcast_to(x, (lanes, *x.shape[1:]))) for x in args[:count]]
    live = [_take(x, active) for x in args] if len(active) < lanes else list(args)
    for i in range(2**63):
        results = _run(body, [np.array([i]), *live])
        go = results.pop(0) if step.op == "while" else np.array([False])
        live[:count] = results
        if go.all():
            continue
        go = np.broadcast_to(go, active.shape)
        for final, result in zip(finals, results, strict=True):
            final[active[~go]] = _take(result, ~go)
        if not go.any():
            break
        active, live = active[go], [_take(x, go) for x in live]
    return finals


def _take(x: Batch, lanes: Batch) -> Batch:
    return x if len(x) == 1 else x[lanes]


def _opaque(step: Step, *args: Batch) -> Sequence[Batch]:
    lanes = max(map(len, args))
    copies = [np.array(np.broadcast_to(x, (lanes, *x.shape[1:]))) for x in args]
    results: Sequence[Batch] = step.attrs[0].batch(*copies)
    return results


_STRUCTURAL: dict[str, Any] = {
    "literal": lambda step: literal_value(step)[None],
    "result": lambda step, several: several[step.attrs[0]],
    "call": lambda step, *args: _run(step.attrs[0], args),
    "scan": _scan,
    "while": _while,
    "when": _while,
    "opaque": _opaque,
}
