"""Builds a call's status, its record of branches and the budget of its loops.

Each is a hidden scalar that is written like an array of the user's, so it passes through branches
and rolled loops with no help. A failure that no handler could catch doesn't split the path: it sets
the status, the lane goes on with values that mean nothing, and it enters no further `while` loop.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.graph.arithmetic import where
from fermiac.graph.nodes import UINT, Node, const, next_serial
from fermiac.tracing.events import Failure, Interpretation, Outcome, current_budget
from fermiac.tracing.python.paths import Path
from fermiac.tracing.tracer import Storage

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine


def _is_zero(x: Node) -> bool:
    return x.op == "const" and not x.attrs[0]


class Recorder:
    def __init__(self, machine: Machine, records_branches: bool) -> None:
        self.machine, self.records_branches = machine, records_branches
        self.status = self._hidden(const(0))
        self.poison = self._hidden(const(-0.0))
        """NaN where the status is set. As a term of a sum, it leaves the gradient as it was."""
        self.budget = self._hidden(current_budget())
        self._latest = self._hidden(const(0))  # the last exception, which may have been caught
        self._words: list[Storage] = []
        self._failures: dict[Any, tuple[int, Failure]] = {}
        self._outcomes: dict[Any, tuple[int, Outcome]] = {}
        self._decided: dict[Any, Path] = {}
        self._places: list[tuple[int, str]] = []
        self._serials_used = 0

    def _hidden(self, node: Node) -> Storage:
        storage = Storage(node)
        storage.birth = self.machine.paths.root
        return storage

    @contextlib.contextmanager
    def apart(self) -> Iterator[list[Storage]]:
        """For a callback, which has hidden scalars of its own and records no branches."""
        before = self.status, self.poison, self.budget, self._latest
        failures, records_branches = self._failures, self.records_branches
        own = [self._hidden(x) for x in (const(0), const(-0.0), current_budget(), const(0))]
        self.status, self.poison, self.budget, self._latest = own
        self._failures, self.records_branches = {}, False
        try:
            yield own
        finally:
            self.status, self.poison, self.budget, self._latest = before
            self._failures, self.records_branches = failures, records_branches

    def _here(self, storage: Storage, path: Path | None = None) -> Node:
        """Get ready to change a hidden scalar. Returns whether a lane is on the path."""
        self.machine.memory.note_write(storage)
        return (path or self.machine.path).condition(self.machine.paths.root)

    def _code(self, failure: Failure) -> int:
        key = (failure.kind, failure.place, type(failure.error))
        return self._failures.setdefault(key, (len(self._failures) + 1, failure))[0]

    @property
    def alive(self) -> Node:
        return self.status.node.eq(0)

    @property
    def may_fail(self) -> bool:
        return not _is_zero(self.status.node)

    def fail(self, condition: Node, failure: Failure, path: Path | None = None) -> None:
        """End the call where a condition holds, past any handler."""
        self._here(self.poison)
        fails = self._here(self.status, path) & condition
        self.status.node = where(fails & self.alive, self._code(failure), self.status.node)
        self.poison.node = self.poison.node + where(fails, math.nan, -0.0)

    def raised(self, path: Path, error: BaseException) -> None:
        """Note an exception on a path of its own, which may yet reach a handler."""
        failure, here = Failure("raise", self.machine.place, error), self._here(self._latest, path)
        self._latest.node = where(here, self._code(failure), self._latest.node)
        if self.records_branches and here.op != "const" and self.machine.catches:
            outcome = Outcome(failure.place, True, is_exception=True)
            self._mark((failure.place, type(error)), outcome, path)

    def set_budget(self, left: Node) -> None:
        self.budget.node = where(self._here(self.budget), left, self.budget.node)

    def tested(self, site: Any, condition: Node, yes: Path, no: Path) -> None:
        """Note a test in the user's code, and the paths on which it holds and fails."""
        if self.records_branches and self.machine.varies(condition):
            for truth, path in ((True, yes), (False, no)):
                self._mark((site, truth), Outcome(self.machine.place, truth), path)

    def decided(self, site: Any, truth: bool) -> None:
        """Note a test of known values. It counts if it tests traced ones at another time."""
        if self.records_branches and not self.machine.memory.logs:
            self._decided.setdefault((site, truth), self.machine.path)

    def _mark(self, key: Any, outcome: Outcome, path: Path) -> None:
        word, bit = divmod(self._outcomes.setdefault(key, (len(self._outcomes), outcome))[0], 64)
        if word == len(self._words):
            self._words.append(self._hidden(const(0, UINT)))
        storage = self._words[word]
        met = self._here(storage, path) & self.alive
        storage.node = storage.node | where(met, np.uint64(1 << bit), np.uint64(0))

    def checkpoint(self) -> Any:
        return dict(self._failures), dict(self._outcomes)

    def roll_back(self, checkpoint: Any) -> None:
        """Forget what was met in a failed attempt to roll a loop."""
        self._failures, self._outcomes = checkpoint

    def reach(self, place: str) -> None:
        """Note that the nodes made from now on come from a line."""
        serial, self._serials_used = next_serial(), self._serials_used + 1
        if self._places and self._places[-1][0] == serial - 1:
            self._places.pop()
        self._places.append((serial, place))

    def nodes_made(self) -> int:
        """A count that grows by one with each node."""
        self._serials_used += 1
        return next_serial() - self._serials_used

    def forget_nodes(self, count: int) -> None:
        """Set that count back, after a trace that was thrown away."""
        unused = self.nodes_made() - count
        self._serials_used += unused

    def interpretation(self, value: Any) -> Interpretation:
        """Everything, for a function that has returned on the present path."""
        returned = self.machine.path.condition(self.machine.paths.root)
        status = where(self.alive, where(returned, 0, self._latest.node), self.status.node)
        for key, path in self._decided.items():
            if key in self._outcomes:
                self._mark(key, self._outcomes[key][1], path)
        failures = [] if _is_zero(status) else [x for _, x in self._failures.values()]
        outcomes = tuple(outcome for _, outcome in self._outcomes.values())
        taken = tuple(word.node for word in self._words[: math.ceil(len(outcomes) / 64)])
        self.reach("")
        return Interpretation(value, status, tuple(failures), taken, outcomes, tuple(self._places))
