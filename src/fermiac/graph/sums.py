"""Sums that round as NumPy's and Python's do, written out for the compiled back ends."""

from fermiac.graph.arithmetic import isfinite, where
from fermiac.graph.arrays import reduce, reshape, row, zeros
from fermiac.graph.control import scan
from fermiac.graph.maths.routines import exact_sum
from fermiac.graph.nodes import Node, view

# NumPy keeps 8 running totals over a block of up to 128 terms, and halves anything longer.
_TOTALS, _BLOCK = 8, 128


def pairwise_sum(x: Node) -> Node:
    """The sum of all entries, in NumPy's order."""
    flat = reshape(x, (x.size,))

    def part(first: int, n: int) -> Node:
        if n > _BLOCK:
            half = n // 2 - n // 2 % _TOTALS
            return part(first, half) + part(first + half, n - half)
        rows = view(flat, (n // _TOTALS, _TOTALS), (_TOTALS, 1), first)
        running = reduce("in_turn", rows, [0])
        totals = [row(running, i) for i in range(_TOTALS)]
        while len(totals) > 1:
            totals = [a + b for a, b in zip(totals[::2], totals[1::2], strict=True)]
        return sum((row(flat, first + i) for i in range(rows.size, n)), totals[0])

    return reduce("in_turn", flat) if x.size < _TOTALS else part(0, x.size)


def compensated_sum(x: Node) -> Node:
    """The sum of the rows, with what each addition rounded away added back (Neumaier)."""

    def step(i: Node, state: list[Node]) -> list[Node]:
        total, error = exact_sum(state[0], row(x, i))
        return [total, state[1] + error]

    total, error = scan(x.shape[0], step, [zeros(x.shape[1:])] * 2)
    return where(isfinite(error), total + error, total)
