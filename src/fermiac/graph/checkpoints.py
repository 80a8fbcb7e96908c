"""Goes back through a loop of unknown length in bounded memory.

The states of a few passes are kept on a stack, and the others are worked out from the nearest.
A stretch too long for the stack is halved (Griewank 1992), so n passes cost about n log n.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import clamped, empty, row, with_row
from fermiac.graph.control import while_loop
from fermiac.graph.nodes import Node, const
from fermiac.graph.program import inline

_CHECKPOINTS = 40  # enough for 2**39 passes, which is more than any call's budget allows

StepBack = Callable[[Node, list[Node], list[Node]], list[Node]]
"""From a pass's number, the state before it and the cotangents after it, to those before it."""


class Reversible:
    """A "while" node, run so that it counts its passes."""

    def __init__(self, loop: Node) -> None:
        self._body, count = loop.attrs
        self._initial, self._captured = loop.args[1 : 1 + count], loop.args[1 + count :]

        def counting(i: Node, carried: list[Node]) -> list[Node]:
            return [*self._pass(i, carried[:-1]), i + 1]

        *self.results, self._passes = while_loop(loop.args[0], counting, [*self._initial, 0])

    def _pass(self, i: Node, state: Sequence[Node]) -> list[Node]:
        return inline(self._body, [i, *state, *self._captured])

    def backward(self, step_back: StepBack, cotangents: list[Node]) -> list[Node]:
        """A checkpoint is a pass's number and then the state before it, a row of each stack."""
        count = len(cotangents)

        def undo(done: Node, carried: list[Node]) -> list[Node]:
            last = self._passes - 1 - done
            top, *stacks = self._reach(last, carried[count], carried[count + 1 :])
            earlier = step_back(last, _rows(stacks, top)[1:], carried[:count])
            return [last > 0, *earlier, top - 1, *stacks]

        first = [const(0), *self._initial]
        stacks = [with_row(empty((_CHECKPOINTS, *x.shape), x.dtype), 0, x) for x in first]
        return while_loop(self._passes > 0, undo, [*cotangents, 0, *stacks])[:count]

    def _reach(self, goal: Node, top: Node, stacks: list[Node]) -> list[Node]:
        """The new top and stacks, once checkpoints are added up to the pass `goal`."""

        def push(_: Node, carried: list[Node]) -> list[Node]:
            top, *stacks = carried
            checkpoint = _rows(stacks, top)
            gap = goal - checkpoint[0]
            target = checkpoint[0] + where(gap < _CHECKPOINTS - top, 1, (gap + 1) >> 1)

            def advance(_: Node, point: list[Node]) -> list[Node]:
                i, *state = point
                return [i + 1 < target, i + 1, *self._pass(i, state)[1:]]

            new, place = while_loop(True, advance, checkpoint), clamped(top + 1, _CHECKPOINTS)
            pushed = [with_row(stack, place, x) for stack, x in zip(stacks, new, strict=True)]
            return [target < goal, top + 1, *pushed]

        return while_loop(_rows(stacks, top)[0] < goal, push, [top, *stacks])


def _rows(stacks: Sequence[Node], top: Node) -> list[Node]:
    return [row(stack, clamped(top, _CHECKPOINTS)) for stack in stacks]
