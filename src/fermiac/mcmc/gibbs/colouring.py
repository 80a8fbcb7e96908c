"""Finds the coordinates of a block that share no term, and so can be updated at the same time.

Coordinates of one colour are independent given the rest: mixture labels and group effects take one
colour, a chain in time two. One pass over the terms then serves a whole colour.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arrays import reshape, row, scatter, zeros
from fermiac.graph.nodes import ELEMENTWISE, OPS, Node, Shape, const, known, view
from fermiac.graph.program import ancestors
from fermiac.mcmc.gibbs.terms import Term
from fermiac.mcmc.settings.gibbs import GIBBS

Reads = NDArray[np.int32]
"""Of shape (slots, *shape): the coordinates that each entry depends on, padded with -1."""


class _TangledError(Exception):
    """Some entry depends on too many coordinates."""


class Colouring(NamedTuple):
    colours: NDArray[Any]
    terms: list[tuple[Node, Reads]]

    def by_coordinate(self, colour: Node) -> Node:
        """For each coordinate of that colour, the sum of the entries that depend on it."""
        size, count = len(self.colours), self.colours.max() + 1
        result, others = zeros((size,)), zeros((size + 1,))
        for entries, reads in self.terms:
            if np.array_equal(reads, [np.arange(size)]):
                result = result + entries
                continue
            owners = [np.where(self.colours[reads] == c, reads, -1).max(0) for c in range(count)]
            table = np.array(owners if len(reads) > 1 else reads) % (size + 1)
            places = row(const(table), colour if len(table) > 1 else 0)
            others = scatter(others, places, entries, add=True)
        return result + view(others, (size,), (1,)) if known(others) is None else result


def colouring(terms: list[Term], source: Node) -> Colouring | None:
    """None if updating by colours would save little."""
    try:
        reads = _reads([term.entries for term in terms], source)
    except _TangledError:
        return None
    alike: dict[tuple[Shape, bytes], tuple[Node, Reads]] = {}
    for weight, entries in terms:
        table = reads[entries].reshape(-1, entries.size)
        key, value = (table.shape, table.tobytes()), reshape(weight * entries, (entries.size,))
        alike[key] = (alike[key][0] + value if key in alike else value), table
    colours = _greedy_colours([table for _, table in alike.values()], source.size)
    return Colouring(colours, list(alike.values())) if 2 * colours.max() + 1 < source.size else None


def _greedy_colours(tables: list[Reads], size: int) -> NDArray[Any]:
    earlier: dict[int, set[int]] = defaultdict(set)
    for table in tables:
        for group in np.unique(table, axis=1).T.tolist() if len(table) > 1 else ():
            for coordinate in group:
                earlier[coordinate].update(other for other in group if 0 <= other < coordinate)
    colours = [0] * size
    for coordinate in sorted(earlier.keys() - {-1}):
        taken = {colours[other] for other in earlier[coordinate]}
        colours[coordinate] = min(set(range(len(taken) + 1)) - taken)
    return np.array(colours)


def _reads(outputs: list[Node], source: Node) -> dict[Node, Reads]:
    reads = {source: np.arange(source.size, dtype=np.int32)[None]}
    for node in ancestors(outputs):
        if not reads.keys().isdisjoint(node.args):
            reads[node] = _step(node, reads)
    return reads


def _step(node: Node, reads: dict[Node, Reads]) -> Reads:
    moving = [reads[arg] for arg in node.args if arg in reads]
    if node.op in ELEMENTWISE:
        return _union(moving, node.shape)
    if node.op == "reduce":
        return _union([_pooled(moving[0], node.attrs[1])], node.shape)
    if node.op == "matmul":
        sides = [(reads[x], 1 - i) for i, x in enumerate(node.args) if x in reads]
        return _union([np.expand_dims(_pooled(x, [a]), a + 1) for x, a in sides], node.shape)
    if node.op in ("view", "gather") and known(node.args[1]) is None:
        base, places = node.args
        whole = [_pooled(reads[base], range(base.ndim))] if base in reads else []
        return _union(whole + ([reads[places]] if places in reads else []), node.shape)
    if node.op in ("view", "gather", "concatenate") or (
        node.op in ("update", "scatter") and not node.attrs[-1] and known(node.args[2]) is not None
    ):
        return _rearranged(node, reads)
    return _union([_pooled(x, range(x.ndim - 1)) for x in moving], node.shape)


def _rearranged(node: Node, reads: dict[Node, Reads]) -> Reads:
    """The operation itself moves the lists about, with their slots in place of lanes."""
    arrays = node.args if node.op == "concatenate" else node.args[:-1]
    slots = max(len(reads[x]) for x in arrays if x in reads)
    padded = [np.full((slots, *x.shape), -1, np.int32) for x in arrays]
    for table, x in zip(padded, arrays, strict=True):
        if x in reads:
            table[: len(reads[x])] = reads[x]
    places = [np.asarray(known(x))[None] for x in node.args[len(arrays) :]]
    value = OPS[node.op].value
    assert value is not None
    return _union([value(node, *padded, *places)], node.shape)


def _pooled(table: Reads, axes: Any) -> Reads:
    """What the entries along some axes depend on between them."""
    moved = np.moveaxis(table, [axis + 1 for axis in axes], range(1, len(axes) + 1))
    return _distinct(moved.reshape(-1, *moved.shape[len(axes) + 1 :]))


def _union(tables: list[Reads], shape: Shape) -> Reads:
    if sum(map(len, tables)) * math.prod(shape) > GIBBS.most_entries:
        raise _TangledError
    aligned = (x.reshape(len(x), *(1,) * (len(shape) + 1 - x.ndim), *x.shape[1:]) for x in tables)
    return _distinct(np.concatenate([np.broadcast_to(x, (len(x), *shape)) for x in aligned]))


def _distinct(table: Reads) -> Reads:
    if len(table) == 1:
        return table
    table = np.sort(table, axis=0)
    table[:-1][table[:-1] == table[1:]] = -1
    if (slots := max((table >= 0).sum(axis=0).max(), 1)) > GIBBS.most_read:
        raise _TangledError
    return np.sort(table, axis=0)[-slots:]
