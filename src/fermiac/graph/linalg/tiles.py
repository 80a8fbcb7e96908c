"""The scalar loops that the factorisations share.

Each works on small square tiles that stay in registers, so that an entry is used several times once
loaded and many sums are in flight. Loops start and stop at the diagonal.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import update
from fermiac.graph.control import scan
from fermiac.graph.nodes import Node, as_node

Index: TypeAlias = Node | int
Reader: TypeAlias = Callable[[Index, Index], Node]
Tile: TypeAlias = dict[tuple[int, int], Node]
"""Entries by their place within a tile."""


class Band(NamedTuple):
    """The `number`th group of adjacent rows or columns."""

    number: Index
    indices: list[Index]

    @property
    def start(self) -> Index:
        return self.indices[0]


def band_width(n: int) -> int:
    """A width that divides `n` needs no code for a narrower last band."""
    return n if n < 4 else 3 if n % 4 and not n % 3 else 4


def loop(count: Index, body: Callable[[Index, Node], Node], state: Node) -> Node:
    """`for i in range(count): state = body(i, state)`."""
    if isinstance(count, int) and count < 2:
        return body(0, state) if count == 1 else state
    return scan(count, lambda i, carried: [body(i, carried[0])], [state])[0]


def band(number: Index, width: int, size: int | None = None) -> Band:
    start = number * width
    return Band(number, [start + i for i in range(size or width)])


def bands(n: int, body: Callable[[Band, Node], Node], state: Node, first: Index = 0) -> Node:
    """Run `body` on the bands that cover range(n), from the `first` on. If there is a narrower
    last band and `first` is computed, it must not lie beyond that one."""
    width = band_width(n)
    whole, rest = divmod(n, width)
    state = loop(whole - first, lambda i, state: body(band(first + i, width), state), state)
    if rest and not (isinstance(first, int) and first > whole):
        state = body(band(whole, width, rest), state)
    return state


def remainders(
    given: Reader,
    left: Reader,
    right: Reader,
    rows: Band,
    columns: Band,
    count: Index,
    lower: bool = False,
) -> Tile:
    """`given[i, j] - left[i, :count] @ right[:count, j]` over a tile, or its lower triangle."""
    places = {
        (a, b): (i, j)
        for a, i in enumerate(rows.indices)
        for b, j in enumerate(columns.indices)
        if b <= a or not lower
    }

    def subtract(k: Node, sums: list[Node]) -> list[Node]:
        across, down = [left(i, k) for i in rows.indices], [right(k, j) for j in columns.indices]
        return [total - across[a] * down[b] for total, (a, b) in zip(sums, places, strict=True)]

    sums = [given(i, j) for i, j in places.values()]
    if not isinstance(count, int) or count:
        sums = scan(count, subtract, sums)
    return dict(zip(places, sums, strict=True))


def substituted(tile: Tile, t: Reader, rows: Band, scale: Callable[[Index], Node] | None) -> Tile:
    """Solve a tile against the lower triangle of `t[rows, rows]`. `scale` gives the reciprocals of
    its diagonal, unless these are ones."""
    solved: Tile = {}
    for a, i in enumerate(rows.indices):
        weights, factor = [t(i, k) for k in rows.indices[:a]], scale(i) if scale else 1
        for b in (b for row, b in tile if row == a):
            terms = (weight * solved[k, b] for k, weight in enumerate(weights))
            solved[a, b] = less(tile[a, b], terms) * factor
    return solved


def less(total: Node, terms: Iterable[Node]) -> Node:
    for term in terms:
        total = total - term
    return total


def stored(x: Node, tile: Tile, corner: Index, down: int, across: int) -> Node:
    """`x` with a tile written at a flat position, with those strides."""
    for (a, b), value in tile.items():
        x = update(x, value, (), corner + (a * down + b * across))
    return x


def flipped(read: Reader, rows: int, columns: int | None = None) -> Reader:
    """A reader that counts the rows, and the columns if given, from the last."""
    return lambda i, j: read(rows - 1 - i, j if columns is None else columns - 1 - j)


def transposed(read: Reader) -> Reader:
    return lambda i, j: read(j, i)


def reciprocal(x: Node) -> Node:
    return where(x.eq(0.0), as_node(math.nan), 1.0 / x)
