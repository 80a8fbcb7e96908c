"""Reads a log density's graph as a sum of terms, so that an update can drop the idle ones."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import gather, reduce, reshape
from fermiac.graph.nodes import (
    BOOL,
    ELEMENTWISE,
    FLOAT,
    INT,
    Node,
    c_strides,
    const,
    elementwise,
    known,
    placeholder,
    unexpanded,
)
from fermiac.graph.program import ancestors, inline
from fermiac.mcmc.settings.gibbs import GIBBS


class Term(NamedTuple):
    """It adds `weight * entries.sum()`, where the weight is a scalar."""

    weight: Node
    entries: Node


def dependents(outputs: Iterable[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and the nodes between them and the outputs."""
    found = set(sources)
    for node in ancestors(outputs):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def total(terms: Sequence[Term]) -> Node:
    return sum((weight * reduce("sum", entries) for weight, entries in terms), const(0.0))


def changing_terms(root: Node, source: Node, open_loops: bool = False) -> list[Term]:
    """Terms that add up to `root`, but for those that don't depend on `source`.

    Where `root` is -inf or NaN, their sum is not finite either. With `open_loops`, a loop that
    only adds to a total gives a term with an entry for each pass.
    """
    terms = _Splitter(root, source, open_loops).terms
    moving = dependents((term.entries for term in terms), [source])
    return [term for term in terms if term.entries in moving]


class _Splitter:
    def __init__(self, root: Node, source: Node, open_loops: bool) -> None:
        self._source, self._open_loops = source, open_loops
        self._moving = dependents([root], [source])
        self._forms: dict[Node, tuple[Term, ...]] = {}
        self.one = const(1.0)
        for node in ancestors([root], lambda node: not self._splits(node)):
            if self._splits(node) and len(terms := self._split(node)) <= GIBBS.most_terms:
                self._forms[node] = terms
        self.terms = self._form(root)

    def _splits(self, node: Node) -> bool:
        if node not in self._moving or node.dtype not in (FLOAT, INT):
            return False
        if node.op in ("multiply", "divide"):
            factors = node.args[node.op == "divide" :]
            return any(x.size == 1 and x not in self._moving for x in factors)
        if node.op == "view":
            return node.size == node.args[0].size and node.attrs[0] == c_strides(node.shape)
        if node.op == "where":
            return node.args[0].size == 1
        if node.op == "result":
            return self._open_loops and node.args[0].op == "scan"
        is_sum = node.op == "reduce" and node.attrs[0] == "sum"
        return is_sum or node.op in ("add", "subtract", "negative", "concatenate", "to_float64")

    def _form(self, node: Node, size: int = 0) -> tuple[Term, ...]:
        """The terms of a node's total, once it is broadcast to that size."""
        terms = self._forms.setdefault(node, (Term(self.one, node),))
        return _scaled(terms, const(size / node.size)) if size > node.size else terms

    def _split(self, node: Node) -> tuple[Term, ...]:
        first, last, size = node.args[0], node.args[-1], node.size
        if node.op in ("reduce", "view", "to_float64"):
            return self._form(first)
        if node.op == "concatenate":
            return tuple(term for part in node.args for term in self._form(part))
        if node.op == "add":
            return self._form(first, size) + self._form(last, size)
        if node.op in ("subtract", "negative"):
            kept = self._form(first, size) if node.op == "subtract" else ()
            return kept + _scaled(self._form(last, size), const(-1.0))
        if node.op == "where":
            return self._split_choice(node)
        if node.op == "result":
            return self._split_loop(first, node.attrs[0]) or self._form(node)
        factor, other = (last, first) if first in self._moving else (first, last)
        factor = reshape(factor, ())
        return _scaled(self._form(other, size), 1.0 / factor if node.op == "divide" else factor)

    def _split_choice(self, node: Node) -> tuple[Term, ...]:
        condition, *branches = reshape(node.args[0], ()), *node.args[1:]
        for wanted, branch, other in zip((True, False), branches, branches[::-1], strict=True):
            value = known(unexpanded(other))
            if value is not None and not value.shape and not value > -math.inf:
                guards = (
                    Term(self.one, where(x, 0.0, value)) for x in self._needs(condition, wanted)
                )
                return *self._form(branch, node.size), *guards
        a, b = (self._form(branch, node.size) for branch in branches)
        shared = next((i for i, (s, t) in enumerate(zip(a, b, strict=False)) if s is not t), None)
        shared = min(len(a), len(b)) if shared is None else shared
        return a[:shared] + tuple(
            Term(self.one, where(taken, weight * entries, 0.0))
            for taken, terms in ((condition, a), (~condition, b))
            for weight, entries in terms[shared:]
        )

    def _needs(self, condition: Node, wanted: bool) -> list[Node]:
        """Arrays that are all true just if the condition has the wanted value."""
        found: list[Node] = []
        pending = [(condition, wanted, const(False))]
        while pending:
            x, wanted, excuse = pending.pop()
            if x not in self._moving:
                continue
            fixed = [arg for arg in x.args if arg not in self._moving and not arg.shape]
            moving = [arg for arg in x.args if arg in self._moving]
            truths = _counted(x)
            if len(found) + len(pending) > GIBBS.most_terms:
                found.append(excuse | (x if wanted else ~x))
            elif x.op == "bitwise_xor" and fixed and known(fixed[0]) is not None:
                pending.append((moving[0], wanted != bool(known(fixed[0])), excuse))
            elif x.op == ("bitwise_and" if wanted else "bitwise_or"):
                pending += [(arg, wanted, excuse) for arg in x.args]
                # An excuse may leave a fixed part false, so that it can't be taken for granted.
                found += [excuse | (arg if wanted else ~arg) for arg in x.args if arg not in moving]
            elif x.op in ("bitwise_and", "bitwise_or") and fixed:
                pending.append((moving[0], wanted, excuse | (fixed[0] if wanted else ~fixed[0])))
            elif truths and truths[1] == wanted:
                pending.append((truths[0], truths[2], excuse))
            else:
                found.append(excuse | (x if wanted else ~x))
        return found

    def _split_loop(self, scan: Node, k: int) -> tuple[Term, ...]:
        """The terms of the k-th value that a loop carries, if each pass only adds to it."""
        (body, count), length = scan.attrs, known(scan.args[0])
        if length is None or not length or scan.args[1 + k].shape:
            return ()
        index, *carried = (placeholder(*type) for type in body.inputs[: 1 + count])
        before, after = carried[k], inline(body, [index, *carried, *scan.args[1 + count :]])[k]
        inner = _Splitter(after, before, False)
        carrying = dependents((term.entries for term in inner.terms), carried)
        if [term for term in inner.terms if term.entries in carrying] != [(inner.one, before)]:
            return ()
        added = [weight * entries for weight, entries in inner.terms if entries is not before]
        stacked = _for_all_passes(added, index, int(length))
        if stacked is None or not dependents(added, carried).isdisjoint(added):
            return ()
        start = _Splitter(scan.args[1 + k], self._source, True).terms
        return *start, *(Term(self.one, x) for x in stacked)


def _scaled(terms: tuple[Term, ...], factor: Node) -> tuple[Term, ...]:
    return tuple(Term(weight * factor, entries) for weight, entries in terms)


def _counted(x: Node) -> tuple[Node, bool, bool] | None:
    """(array, a, b) if x is a just when all that array's entries are b, as for `any` and `all`."""
    if x.op not in ("less", "equal"):
        return None
    limit, count = x.args if x.op == "less" else x.args[::-1]
    if count.op != "reduce" or count.attrs[0] != "sum" or count.args[0].op != "to_int64":
        return None
    truths, value = count.args[0].args[0], known(limit)
    if truths.dtype != BOOL or value is None or value.shape:
        return None
    if value == 0:
        return truths, x.op == "equal", False
    return (truths, True, True) if x.op == "equal" and value * count.size == truths.size else None


def _for_all_passes(outputs: list[Node], index: Node, length: int) -> list[Node] | None:
    """The outputs with a leading axis over the values of `index`, if they are simple enough."""
    stacks = {index: const(np.arange(length))}

    def aligned(x: Node, rank: int) -> Node:
        return reshape(stacks[x], (length, *(1,) * (rank - x.ndim), *x.shape)) if x in stacks else x

    for node in ancestors(outputs):
        if stacks.keys().isdisjoint(node.args):
            continue
        if node.size * length > GIBBS.most_entries:
            return None
        if node.op in ELEMENTWISE:
            stacks[node] = elementwise(node.op, *(aligned(x, node.ndim) for x in node.args))
        elif node.op == "reduce":
            kind, axes = node.attrs
            stacks[node] = reduce(kind, stacks[node.args[0]], [axis + 1 for axis in axes])
        elif node.op in ("view", "gather"):
            base, places = node.args[0], aligned(node.args[1], node.ndim)
            if node.op == "view":
                places = places + np.tensordot(node.attrs[0], np.indices(node.shape), 1).astype(int)
            if base in stacks:
                places = places + aligned(index, node.ndim) * base.size
            stacks[node] = gather(stacks.get(base, base), places)
        else:
            return None
    return [stacks[x] if x in stacks else x * length for x in outputs]
