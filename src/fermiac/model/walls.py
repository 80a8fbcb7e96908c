"""Reads from a compiled log density the bounds that it sets by returning -inf.

Interval arithmetic can prove that it is -inf wherever one entry is beyond some value, whatever the
others are. The nearest such value is that entry's bound. So a gap in the support, a slanted wall or
one that moves gives no bound, and no bound cuts off any mass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fermiac.graph.enclosures import Box, as_box, enclose
from fermiac.graph.nodes import FLOAT, Node, const, known, placeholder
from fermiac.graph.program import ancestors, close
from fermiac.model.constants import signed_numbers
from fermiac.model.parameters import Floats

PENALTY = -1e9
"""A branch that gives a constant this low stands for -inf, as -1e30 often does."""

_FAR = 1e100  # no parameter goes further
_MOST_ENTRIES = 2**22  # of all the boxes in one run of the graph
_CHEAP = 2048  # entries, which take hardly longer than one would
_FEW = 100  # constants, whose sums are tried too
_ROUNDING = 1e-15  # relative; so little of a wall may be missed
_LARGEST = 1024  # entries of an array, if the parameters are fewer


def implied_bounds(result: Node, inputs: Sequence[Node]) -> tuple[Floats, Floats]:
    """For the entries of all the inputs in turn: the least and the greatest with any density."""
    size = sum(node.size for node in inputs)
    ends = np.full(2 * size, -np.inf)  # the lower ones, and then minus the upper ones
    if (deciding := _deciding_part(result, inputs)) is not None:
        prover = _Prover(deciding, inputs)
        if len(walls := prover.walled()):
            ends[walls] = _nearest(prover.is_empty_under, walls, prover.constants, size)
    return ends[:size], -ends[size:]


def _deciding_part(result: Node, inputs: Sequence[Node]) -> Node | None:
    """The result, with unknowns for the terms that hold no wall, and -inf for each penalty."""
    walled: dict[Node, Node] = {}
    for node in ancestors([result]):
        if node.op == "const" and not node.shape and abs(float(node.attrs[0])) == np.inf:
            walled[node] = node
        args = [walled.get(arg, arg) for arg in node.args]
        if node.op == "where":
            args[1:] = [const(-np.inf) if _is_penalty(arg) else arg for arg in args[1:]]
        if any(arg in walled or arg is not new for arg, new in zip(node.args, args, strict=True)):
            if node.op in ("add", "subtract", "where") and node.dtype == FLOAT:
                for i, arg in enumerate(node.args):
                    is_term = arg.dtype == FLOAT and arg not in walled and known(arg) is None
                    args[i] = placeholder(*arg.type) if is_term else args[i]
            walled[node] = Node(node.op, tuple(args), node.attrs, *node.type)
    return walled.get(result)


def _is_penalty(node: Node) -> bool:
    return node.op == "const" and not node.shape and node.attrs[0] <= PENALTY


class _Prover:
    """Wall i is the lower one of entry i; wall size + i is the lower one of minus that entry."""

    def __init__(self, result: Node, inputs: Sequence[Node]) -> None:
        own = set(inputs)
        self._graph, others = close(inputs, [result], lambda x: x.op == "input" and x not in own)
        self._data = [None if x.op == "input" else x.attrs[0][None] for x in others]
        self._starts = np.cumsum([0, *(node.size for node in inputs)])
        self._size = int(self._starts[-1])
        self._largest = max(4 * self._size, _LARGEST)
        small = [x for x in self._data if x is not None and x.size <= self._largest]
        self.constants = signed_numbers([x for x in small if x.dtype == FLOAT])

    def walled(self) -> Any:
        """The walls that there are. Many entries are first tried in groups, which most pass."""
        groups = np.arange(2 * self._size).reshape(2, -1)
        parts = max(_CHEAP // self._size, 8)
        waiting, found = [part for side in groups for part in _split(side, parts)], []
        while waiting and len(waiting) * self._size <= 8 * _MOST_ENTRIES:
            lanes = np.repeat(np.arange(len(waiting)), list(map(len, waiting)))
            empty = self._is_empty(lanes, np.concatenate(waiting), np.full(len(lanes), -_FAR / 10))
            guilty = [group for group, is_empty in zip(waiting, empty, strict=True) if is_empty]
            found += [group[0] for group in guilty if len(group) == 1]
            waiting = [part for group in guilty if len(group) > 1 for part in _split(group, parts)]
        return np.array(found, int)

    def is_empty_under(self, walls: Any, ends: Floats) -> Any:
        """For each wall, whether there is surely no density up to that end."""
        return self._is_empty(np.arange(len(walls)), walls, ends)

    def _is_empty(self, lanes: Any, walls: Any, ends: Floats) -> Any:
        answers, most = [], max(_MOST_ENTRIES // self._largest, 1)
        for first in range(0, lanes[-1] + 1, most):
            count, some = (
                min(most, lanes[-1] + 1 - first),
                (lanes >= first) & (lanes < first + most),
            )
            tops = np.full((count, 2 * self._size), _FAR)
            tops[lanes[some] - first, walls[some]] = ends[some]
            boxes = []
            for start, kind in zip(self._starts[:-1], self._graph.inputs, strict=False):
                entries = slice(start, start + int(np.prod(kind.shape)))
                high, low = (x[:, entries].reshape(-1, *kind.shape) for x in np.hsplit(tops, 2))
                boxes.append(Box(-low, high, np.zeros((1, *kind.shape), bool)))
            result = enclose(self._graph, [*boxes, *self._data], self._largest, self._size)[0]
            highest = as_box(result, self._graph.output_types[0]).high
            answers.append(np.broadcast_to(highest.ravel() == -np.inf, count))
        return np.concatenate(answers)


def _split(group: Any, parts: int) -> list[Any]:
    return list(group[:, None]) if len(group) <= parts else np.array_split(group, parts)


def _nearest(
    is_empty_under: Callable[..., Any], walls: Any, constants: Floats, size: int
) -> Floats:
    """Most walls are at a constant of the graph, and SciPy's at a sum of two. Any float may be."""
    last_empty = partial(_last_empty, is_empty_under, max(_CHEAP // (size * len(walls)), 1))
    ends, above, rows = np.empty(len(walls)), np.empty(len(walls)), np.arange(len(walls))
    for with_sums in (False, True)[: 1 + (len(constants) < _FEW)]:
        table = signed_numbers([np.add.outer(constants, constants)]) if with_sums else constants
        table = np.array([-_FAR / 10, *table[abs(table) < _FAR / 10], _FAR])
        slack, first = _ROUNDING * abs(table) + 1e-300, np.zeros(len(rows), int)
        places = last_empty(walls[rows], first, first + len(table) - 1, (table - slack).take)
        ends[rows], above[rows] = table[places], table[places + 1]
        if not len(rows := rows[is_empty_under(walls[rows], (table + slack)[places])]):
            return ends
    ranks = last_empty(walls[rows], _rank(ends[rows]), _rank(above[rows]), _float_of)
    ends[rows] = _float_of(ranks + 1)
    return ends


def _last_empty(
    is_empty_under: Callable[..., Any],
    points: int,
    walls: Any,
    low: Any,
    high: Any,
    end_at: Callable[[Any], Floats],
) -> Any:
    """The greatest integer whose end is empty, given that `low`'s is and `high`'s is not."""
    while len(rows := np.flatnonzero(low + 1 < high)):
        count = int(min(points, max((high[rows].astype(float) - low[rows]).max() - 1, 1)))
        steps = np.maximum(high[rows] // (count + 1) - low[rows] // (count + 1), 1)
        trials = low[rows, None] + steps[:, None] * np.arange(1, count + 1)
        trials = np.minimum(trials, high[rows, None] - 1)
        empty = is_empty_under(walls[rows].repeat(count), end_at(trials.ravel()))
        empty = np.logical_and.accumulate(empty.reshape(trials.shape), axis=1)
        low[rows] = np.where(empty, trials, low[rows, None]).max(axis=1)
        high[rows] = np.where(empty, high[rows, None], trials).min(axis=1)
    return low


def _float_of(ranks: Any) -> Floats:
    return np.asarray(_rank(ranks).view(float))


def _rank(x: Any) -> Any:
    """From floats to integers in the same order, and from those back to the floats' bits."""
    bits = x.view(np.int64)
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
