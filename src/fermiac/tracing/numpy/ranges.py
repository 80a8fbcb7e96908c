"""What can be proved about traced integers: their bounds, and the differences between them."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from fermiac.graph.nodes import BOOL, INT, Node, as_node

Bounds = tuple[float, float]
_DEPTH = 8  # how far back to look; indices are short expressions
_LARGEST = 2**40  # coefficient; larger ones are no part of an index, and may wrap

_declared: ContextVar[Mapping[Node, Bounds] | None] = ContextVar("ranges", default=None)


@contextmanager
def counting(counter: Node, low: int, high: int) -> Iterator[None]:
    """Promise that `low <= counter <= high` in every lane, while a loop's body is traced.

    Indices that are then provably in range are neither wrapped nor clamped.
    """
    token = _declared.set({**(_declared.get() or {}), counter: (low, high)})
    try:
        yield
    finally:
        _declared.reset(token)


def declared_bounds(x: Node) -> Bounds:
    return (_declared.get() or {}).get(x, (-math.inf, math.inf))


def _linear(x: Node | int, depth: int) -> tuple[dict[Node, int], int]:
    """Coefficients of other nodes, and a constant, that add up to `x`."""
    if isinstance(x, int):
        return {}, x
    if x.op == "const" and not x.shape:
        return {}, int(x.attrs[0])
    linear = x.op in ("add", "subtract", "negative", "multiply") and x.dtype == INT
    if not (linear and depth > 0) or x in (_declared.get() or ()):
        return {x: 1}, 0
    parts = [_linear(arg, depth - 1) for arg in x.args]
    if x.op == "multiply":
        parts.sort(key=lambda part: not part[0])
        if parts[1][0]:
            return {x: 1}, 0
        weights = [parts.pop()[1]]
    else:
        weights = {"add": [1, 1], "subtract": [1, -1], "negative": [-1]}[x.op]
    terms: dict[Node, int] = {}
    for weight, (part, _) in zip(weights, parts, strict=True):
        for node, coefficient in part.items():
            terms[node] = terms.get(node, 0) + weight * coefficient
    constant = sum(weight * part[1] for weight, part in zip(weights, parts, strict=True))
    if max(map(abs, [constant, *terms.values()])) > _LARGEST:
        return {x: 1}, 0
    return {node: c for node, c in terms.items() if c}, constant


def bounds(x: Node | int, depth: int = _DEPTH) -> Bounds:
    """The least and the greatest value that the entries of an integer can take."""
    terms, constant = _linear(x, depth)
    choice = next((node for node in terms if node.op == "where"), None)
    if choice is not None and depth > 0:
        weight = terms.pop(choice)
        rest = sum((node * c for node, c in terms.items()), as_node(constant))
        lows, highs = zip(
            *(bounds(rest + a * weight, depth - 2) for a in choice.args[1:]), strict=True
        )
        pick = {1: max, -1: min}.get(_extremity(choice) * (1 if weight > 0 else -1))
        return (pick or min)(lows), (pick or max)(highs)
    low = high = float(constant)
    for node, coefficient in terms.items():
        ends = [coefficient * end for end in _term_bounds(node, depth)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _extremity(choice: Node) -> int:
    """1 if a select takes the greater of its operands, -1 if the lesser, and otherwise 0."""
    condition, *operands = choice.args
    if condition.op not in ("less", "less_equal") or condition.args[0].dtype != INT:
        return 0
    compared, chosen = ([_linear(x, _DEPTH) for x in pair] for pair in (condition.args, operands))
    return -1 if compared == chosen else int(compared == chosen[::-1])


def _term_bounds(x: Node, depth: int) -> Bounds:
    if declared := (_declared.get() or {}).get(x):
        return declared
    if x.op == "const":
        return (int(x.attrs[0].min()), int(x.attrs[0].max())) if x.size else (0, 0)
    if x.op == "arange":
        return 0, x.size - 1
    if x.op == "to_int64" and x.args[0].dtype == BOOL:
        return 0, 1
    if depth > 0 and x.op == "reduce" and x.attrs[0] == "sum":
        low, high = bounds(x.args[0], depth - 1)
        return low * (x.args[0].size / x.size), high * (x.args[0].size / x.size)
    if depth > 0 and x.op in ("view", "gather", "rank"):
        return bounds(x.args[0], depth - 1)
    return -math.inf, math.inf
