"""Replaces long sums of squares by short ones.

The residuals of a linear model are columns of data times a few coefficients that depend on the
parameters. Where that is found, the pass over the data is made once, while tracing, rather than at
every evaluation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import gather, reduce, reshape
from fermiac.graph.factoring import Columns, Term, fits, inner_product
from fermiac.graph.nodes import FLOAT, Node, broadcast, const, known, unexpanded
from fermiac.graph.program import ancestors

_FEWEST_ROWS = 24
_DEEPEST = 40

Linear = list[Term]
"""The flattened array is the sum of the terms."""


def compress_squares(outputs: Sequence[Node]) -> list[Node]:
    """The same outputs, up to rounding."""
    nodes = ancestors(outputs)
    rewriter = _Rewriter()
    replaced: dict[Node, Node] = {}
    for node in nodes:
        args = tuple(replaced.get(arg, arg) for arg in node.args)
        # Once one node is new, so are all later ones: back ends take the order of birth as a hint.
        renew = replaced and node.op not in ("input", "const")
        new = Node(node.op, args, node.attrs, node.shape, node.dtype) if renew else node
        is_sum = node.op == "reduce" and node.attrs[0] == "sum" and node.type == ((), FLOAT)
        if is_sum and args[0].size >= _FEWEST_ROWS:
            shorter = rewriter.total(args[0], np.ones(args[0].size), 0)
            new = new if shorter is None else shorter
        if new.op == "reduce" and unexpanded(new.args[0]).size < new.args[0].size:
            new = reduce(new.attrs[0], new.args[0], new.attrs[1], quick=True)
        if new is not node:
            replaced[node] = new
    return [replaced.get(node, node) for node in outputs]


def _scalar(x: Node) -> Node | None:
    distinct = unexpanded(x)
    return None if distinct.shape else distinct


def _data(x: Node, shape: tuple[int, ...]) -> Columns | None:
    """The flattened values of a finite constant. Any other would spoil every term."""
    value = known(x)
    if value is None or not np.isfinite(value).all():
        return None
    return np.broadcast_to(value, shape).ravel()


class _Rewriter:
    def __init__(self) -> None:
        self._forms: dict[Node, Linear | None] = {}
        self._visits = 0

    def total(self, x: Node, weights: Columns, depth: int) -> Node | None:
        """The sum of `weights * x`, if it needs no pass over the data."""
        self._visits += 1
        if depth > _DEEPEST or self._visits > 100_000:
            return None
        if (form := self.linear(x, x.shape, depth)) is not None:
            terms = [term.total(weights) for term in form]
            return sum(terms[1:], terms[0])

        def part(arg: Node, weights: Columns = weights) -> Node | None:
            return self.total(broadcast(arg, x.shape), weights, depth + 1)

        if x.op == "negative":
            return None if (a := part(x.args[0])) is None else -a
        if x.op in ("add", "subtract"):
            if (a := part(x.args[0])) is None or (b := part(x.args[1])) is None:
                return None
            return a + b if x.op == "add" else a - b
        if x.op == "where" and (condition := _scalar(x.args[0])) is not None:
            if (a := part(x.args[1])) is None or (b := part(x.args[2])) is None:
                return None
            return where(condition, a, b)
        for factor, other in _factorings(x):
            if (scale := _scalar(factor)) is not None:
                return None if (a := part(other)) is None else a * scale
            if (data := _data(factor, x.shape)) is not None:
                return part(other, weights * data)
        if x.op == "multiply":
            forms = [self.linear(arg, x.shape, depth) for arg in x.args]
            if forms[0] is not None and forms[1] is not None:
                return inner_product(forms[0], forms[1], weights)
        return None

    def linear(self, x: Node, shape: tuple[int, ...], depth: int) -> Linear | None:
        x = broadcast(x, shape)
        if x not in self._forms:
            self._forms[x] = self._linear(x, depth + 1) if depth < _DEEPEST else None
        return self._forms[x]

    def _linear(self, x: Node, depth: int) -> Linear | None:
        if x.dtype != FLOAT:
            return None
        if (scalar := _scalar(x)) is not None:
            return [Term(np.ones((x.size, 1)), reshape(scalar, (1,)))]
        if known(x) is not None:
            data = _data(x, x.shape)
            return None if data is None else [Term(data[:, None], const([1.0]))]
        if x.op in ("add", "subtract", "negative"):
            forms = [self.linear(arg, x.shape, depth) for arg in x.args]
            if forms[0] is None or forms[-1] is None:
                return None
            last = forms[-1] if x.op == "add" else [Term(d, -c, g) for d, c, g in forms[-1]]
            return _merged(last if x.op == "negative" else forms[0] + last)
        for factor, other in _factorings(x):
            scale, data = _scalar(factor), None
            if scale is not None or (data := _data(factor, x.shape)) is not None:
                if (form := self.linear(other, x.shape, depth)) is None:
                    return None
                if scale is not None:
                    return [Term(d, c * scale, g) for d, c, g in form]
                assert data is not None
                return [Term(d * data[:, None], c, g) for d, c, g in form]
        if x.op == "matmul" and 1 in x.shape:
            matrix, vector = x.args if x.shape[1] == 1 else x.args[::-1]
            if (data := _data(matrix, matrix.shape)) is not None and fits(x.size, vector.size):
                columns = data.reshape(matrix.shape)
                columns = columns if x.shape[1] == 1 else columns.T
                return [Term(columns, reshape(vector, (vector.size,)))]
        if x.op in ("view", "gather") and (place := known(x.args[1])) is not None:
            return self._rearranged(x, place, depth)
        return None

    def _rearranged(self, x: Node, place: NDArray[Any], depth: int) -> Linear | None:
        base = x.args[0]
        if x.op == "view":
            axes = np.indices(x.shape, sparse=True)
            place = place + sum(i * stride for i, stride in zip(axes, x.attrs[0], strict=True))
        rows = place.ravel()
        is_read = np.bincount(rows, minlength=base.size) > 0
        if 2 * is_read.sum() <= x.size:
            read = base if is_read.all() else gather(base, np.flatnonzero(is_read))
            groups = (np.cumsum(is_read) - 1)[rows]
            return [Term(np.ones((x.size, 1)), reshape(read, (read.size,)), groups)]
        if (form := self.linear(base, base.shape, depth)) is None:
            return None
        return [Term(d[rows], c, None if g is None else g[rows]) for d, c, g in form]


def _factorings(x: Node) -> list[tuple[Node, Node]]:
    """The ways to write `x` as factor * other in which the factor may be simple."""
    if x.op == "divide" and (_scalar(x.args[1]) is not None or known(x.args[1]) is not None):
        return [(1.0 / x.args[1], x.args[0])]
    is_product = x.op in ("multiply", "divide_by_reciprocal")
    return [(x.args[0], x.args[1]), (x.args[1], x.args[0])] if is_product else []


def _merged(form: Linear) -> Linear | None:
    width = sum(term.columns.shape[1] for term in form)
    return form if fits(len(form[0].columns), width) else None
