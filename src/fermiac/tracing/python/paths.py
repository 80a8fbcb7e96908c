"""Which of all possible parameter values reach a point of the function.

A traced condition splits a path into two branches. A path is a set of branches; when it holds both
halves of a split they give way to the path that was split, so conditions vanish as control rejoins.
"""

from __future__ import annotations

import functools
import operator

from fermiac.graph.nodes import ELEMENTWISE, Node, const, elementwise
from fermiac.graph.program import ancestors


class Branch:
    """The part of a path in which a condition holds."""

    __slots__ = ("condition", "depth", "leap", "outer", "parent", "sibling")

    def __init__(self, parent: Path | None, condition: Node) -> None:
        self.parent, self.condition = parent, condition
        self.sibling: Branch | None = None
        self.outer: Branch = parent.top if parent else self
        self.depth: int = self.outer.depth + 1 if parent else 0
        self.leap: Branch = self.outer
        """Further out, so that any depth is a logarithmic number of steps away (Myers, 1983)."""
        near = self.outer.leap
        if self.outer.depth - near.depth == near.depth - near.leap.depth:
            self.leap = near.leap


def _enclosing(a: Branch, b: Branch) -> Branch:
    if a.depth < b.depth:
        a, b = b, a
    while a.depth > b.depth:
        a = a.leap if a.leap.depth >= b.depth else a.outer
    while a is not b:
        a, b = (a.outer, b.outer) if a.leap is b.leap else (a.leap, b.leap)
    return a


class Path:
    """One stretch of execution, between splits and joins."""

    __slots__ = ("_conditions", "branches", "history", "mark", "top")

    def __init__(self, branches: frozenset[Branch], top: Branch, history: int, mark: int) -> None:
        self.branches = branches
        self.top = top
        """The innermost branch that encloses the whole path."""
        self.mark = mark
        self.history = history | 1 << mark
        """A bit for each stretch that led here."""
        self._conditions: dict[Path | Branch, Node] = {}

    def follows(self, other: Path) -> bool:
        """Whether what was made on the other stretch can be known on this one."""
        return bool(self.history >> other.mark & 1)

    def decides(self, condition: Node) -> bool | None:
        """Whether a condition holds, if the path has already split on it."""
        branch = self.top
        while branch.parent:
            if branch.condition is condition:
                return True
            if branch.sibling and branch.sibling.condition is condition:
                return False
            branch = branch.outer
        return None

    def implies(self, condition: Node, root: Path) -> bool:
        """Whether the path is plainly never taken unless a condition holds.

        That is so after `if not model.set(x): return`, where `set` chose its result by it.
        """
        taken, supposed = self.condition(root), {condition: const(False)}
        if condition.op == "bitwise_xor" and condition.args[1].op == "const":
            supposed[condition.args[0]] = condition.args[1]
        oldest = min(node.serial for node in supposed)
        for node in ancestors([taken], lambda node: node.serial <= oldest or bool(node.shape)):
            if node.op in ELEMENTWISE and node not in supposed and supposed.keys() & node.args:
                supposed[node] = elementwise(node.op, *(supposed.get(x, x) for x in node.args))
        taken = supposed.get(taken, taken)
        return taken.op == "const" and not taken.attrs[0]

    def condition(self, given: Path | Branch) -> Node:
        """Whether this path is taken, for values that are known to take another."""
        pending = [self]
        while pending:
            path = pending[-1]
            if given not in path._conditions and path._covers(given):
                path._conditions[given] = const(True)
            if given not in path._conditions:
                branches = sorted(path.branches, key=lambda branch: branch.condition.serial)
                parts = [(branch.parent, branch.condition) for branch in branches if branch.parent]
                if unknown := [parent for parent, _ in parts if given not in parent._conditions]:
                    pending += unknown
                    continue
                terms = [parent._conditions[given] & condition for parent, condition in parts]
                path._conditions[given] = functools.reduce(operator.or_, terms)
            pending.pop()
        return self._conditions[given]

    def _covers(self, other: Path | Branch) -> bool:
        if isinstance(other, Path) and other.branches == self.branches:
            return True
        top = other if isinstance(other, Branch) else other.top
        return len(self.branches) == 1 and _enclosing(self.top, top) is self.top


class Paths:
    """Makes the paths of one interpretation."""

    def __init__(self) -> None:
        self.count = 0
        self.root = self._of(Branch(None, const(True)), 0)

    def _new(self, branches: frozenset[Branch], top: Branch, history: int) -> Path:
        self.count += 1
        return Path(branches, top, history, self.count)

    def _of(self, branch: Branch, history: int) -> Path:
        return self._new(frozenset([branch]), branch, history)

    def split(self, path: Path, condition: Node) -> tuple[Path, Path]:
        yes, no = Branch(path, condition), Branch(path, ~condition)
        yes.sibling, no.sibling = no, yes
        return self._of(yes, path.history), self._of(no, path.history)

    def inside(self, path: Path) -> Path:
        """The path through the body of a rolled loop, which stands for many passes."""
        return self._of(Branch(path, const(True)), path.history)

    def resumed(self, path: Path, after: Path) -> Path:
        """The same values as on `path`, knowing what was made on the way to `after`."""
        return self._new(path.branches, path.top, after.history)

    def join(self, a: Path, b: Path) -> tuple[Path, Node, bool]:
        """The union, and a condition that tells the two apart: it holds on `a` if the flag does."""
        top = _enclosing(a.top, b.top)
        first = (len(a.branches), a.top.depth, a.top.condition.serial) <= (
            (len(b.branches), b.top.depth, b.top.condition.serial)
        )
        simple, other = (a, b) if first else (b, a)
        branches, pending = set(other.branches), list(simple.branches)
        given: Path | Branch = top
        while pending:
            branch = pending.pop()
            if branch.sibling in branches:
                assert branch.sibling and branch.parent
                branches.remove(branch.sibling)
                pending += branch.parent.branches
                if branch.parent.branches == branches.union(pending):
                    given = branch.parent
            else:
                branches.add(branch)
        return (
            self._new(frozenset(branches), top, a.history | b.history),
            simple.condition(given),
            first,
        )
