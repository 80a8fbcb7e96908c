"""Lists that are too long, or too changeable, to hold one object for each item.

Such a list holds a `Stacked` first, standing for any number of items, and then ordinary items.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import (
    arange,
    clamped,
    concatenate,
    reduce,
    reshape,
    row,
    stack,
    update,
    window,
    with_row,
    zeros,
)
from fermiac.graph.control import while_loop
from fermiac.graph.nodes import Node, Type, broadcast, c_strides, cast, common_dtype, view
from fermiac.tracing.complex.values import Complex, Parts, is_complex_value
from fermiac.tracing.kinds import NUMPY, Kind, joint_kind, kind_of, numbers_kind, with_kind
from fermiac.tracing.numpy.indexing import in_range
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.numpy.ranges import bounds
from fermiac.tracing.python.heap import check_shape
from fermiac.tracing.python.memory import Memory
from fermiac.tracing.python.values import RealOrComplex, is_numeric, tuple_like, undecided
from fermiac.tracing.tracer import Tracer, may_raise, node_of

Form = Any
"""The structure of an item: None for a number or array, `[form]` for a list of like items, or a
tuple of forms. Each None has a column. A complex number or array is its two `Parts`."""


class _Mixed(NamedTuple):
    """The form of numbers or arrays of which only some are complex."""

    real: None = None
    imag: None = None
    is_real: None = None


def _mixed(columns: list[Node]) -> list[Node]:
    """The columns of real or complex items, as those of mixed ones."""
    shape, count = columns[0].shape, len(columns)
    return [*columns, *[zeros(shape), broadcast(count == 1, shape)][count - 1 :]]


def _mixed_form(forms: Sequence[Form]) -> Form:
    """For items of unlike forms, if they differ only in that some are complex."""
    if all(type(form) is list for form in forms):
        return [_mixed_form([form[0] for form in forms])]
    if all(form is None or type(form) in (Parts, _Mixed) for form in forms):
        return _Mixed()
    raise undecided()


@dataclass(frozen=True, eq=False)
class Stacked:
    form: Form
    columns: tuple[Tracer, ...]
    """Item `i` is made of row `i` of each. There may be spare rows."""
    length: Any
    least: int
    most: int
    kind: Kind = NUMPY
    """Of all its numbers."""

    @property
    def exact(self) -> bool:
        return self.least == self.most

    def rows(self, capacity: int, types: list[Type]) -> list[Node]:
        """The columns with so many rows, for items of some types."""
        if not self.most:
            return [zeros((capacity, *shape), dtype) for shape, dtype in types]
        nodes = [x.node for x in self.columns]
        nodes = nodes if len(nodes) == len(types) else _mixed(nodes)
        nodes = [cast(x, t.dtype) for x, t in zip(nodes, types, strict=True)]
        return [_resized(node, capacity) for node in nodes]

    @property
    def capacity(self) -> int:
        return self.columns[0].shape[0] if self.columns else 0

    @property
    def types(self) -> list[Type]:
        return [Type(x.shape[1:], x.node.dtype) for x in self.columns]

    def position(self, index: Any) -> Node:
        node = node_of(index)
        if self.exact:
            return node_of(in_range(node, self.most))
        length = node_of(self.length)
        if not -self.least <= bounds(node)[0] <= bounds(node)[1] < self.least:
            may_raise((node >= length) | (node < -length), IndexError("list index out of range"))
        return clamped(where(node < 0, node + length, node), self.capacity)


EMPTY = Stacked(None, (), 0, 0, 0)


def _resized(x: Node, rows: int) -> Node:
    if rows <= x.shape[0]:
        return view(x, (rows, *x.shape[1:]), c_strides(x.shape))
    return concatenate([x, zeros((rows - x.shape[0], *x.shape[1:]), x.dtype)])


def whole(form: Form, columns: list[Node], kind: Kind) -> Stacked:
    n = columns[0].shape[0]
    return Stacked(form, tuple(map(Tracer, columns)), n, n, n, kind)


def place_of(wanted: Node, rows: Node, count: Node) -> Node:
    """The first of `count` rows that equals another, or else `count`. Spare rows cost nothing."""

    def step(k: Node, _: list[Node]) -> list[Node]:
        differs = reduce("sum", row(rows, clamped(k, rows.shape[0])).ne(wanted)) > 0
        return [differs & (k + 1 < count) & (k + 1 < rows.shape[0]), where(differs, count, k)]

    return while_loop(count > 0, step, [count])[0]


def is_stacked(x: Any) -> bool:
    return type(x) is list and bool(x) and type(x[0]) is Stacked


def _joint(parts: list[tuple[Kind, list[Any]]]) -> Kind:
    """The kind of all the numbers in some parts, given the kind and the columns of each."""
    kind = joint_kind([(kind, x.dtype) for kind, columns in parts for x in columns])
    if kind is None:
        raise undecided()
    return kind._replace(python=None) if isinstance(kind.python, Tracer) else kind


def joint_types(a: Stacked, b: Stacked) -> tuple[Form, list[Type], Kind]:
    """The form, the types and the kind that suit the items of both."""
    if not (a.most and b.most):
        return (a.form, a.types, a.kind) if a.most else (b.form, b.types, b.kind)
    if not _same_form(a.form, b.form):
        form = _mixed_form([a.form, b.form])
        a, b = (
            replace(x, form=form, columns=tuple(map(Tracer, _mixed([c.node for c in x.columns]))))
            for x in (a, b)
        )
    if [t.shape for t in a.types] != [t.shape for t in b.types]:
        raise undecided()
    pairs = zip(a.types, b.types, strict=True)
    types = [Type(s.shape, common_dtype([s.dtype, t.dtype])) for s, t in pairs]
    return a.form, types, _joint([(a.kind, a.types), (b.kind, b.types)])


class Lists:
    """Packs and unpacks lists."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.heap = memory, memory.heap

    def _taken_apart(self, item: Any) -> tuple[Form, list[Node], Kind]:
        if is_numeric(item):
            self.memory.freeze(item)
            return None, [self.memory.node(item)], kind_of(item)
        if isinstance(item, RealOrComplex):
            return self._either(item)
        item = Parts(item.real, item.imag) if is_complex_value(item) else item
        if isinstance(item, tuple) and item:
            forms, columns, kinds = zip(*map(self._taken_apart, item), strict=True)
            kind = _joint(list(zip(kinds, columns, strict=True)))
            if kind.dtype is not None and any(other.dtype is None for other in kinds):
                raise undecided()
            return tuple_like(item, forms), [node for nodes in columns for node in nodes], kind
        if type(item) is list and (inner := self.packed(item)).exact and inner.most:
            self.heap.frozen[id(item)] = item
            return [inner.form], inner.rows(inner.most, inner.types), inner.kind
        raise undecided()

    def _either(self, item: RealOrComplex) -> tuple[Form, list[Node], Kind]:
        forms, parts, kinds = zip(*map(self._taken_apart, (item.then, item.otherwise)), strict=True)
        if parts[0][0].shape != parts[1][0].shape:
            raise undecided()
        columns = [where(item.condition, *pair) for pair in zip(*map(_mixed, parts), strict=True)]
        return _mixed_form(forms), columns, _joint(list(zip(kinds, parts, strict=True)))

    def _assembled(self, form: Form, nodes: list[Node], kind: Kind) -> Any:
        """An item, using up some nodes. It is a copy, so it must not be changed."""
        if form is None:
            node = nodes.pop(0)
            item = with_kind(node, kind._replace(python=False) if node.shape else kind)
            self.memory.freeze(item)
            return item
        if type(form) is _Mixed:
            z = self._assembled(Parts(None, None), nodes, kind)
            return RealOrComplex(Tracer(nodes.pop(0)).all(), z.real, z)
        if isinstance(form, tuple):
            parts = [self._assembled(part, nodes, kind) for part in form]
            return Complex(*parts) if type(form) is Parts else tuple_like(form, parts)
        inner = self.heap.born([whole(form[0], [nodes.pop(0) for _ in range(_width(form))], kind)])
        self.heap.frozen[id(inner)] = inner
        return inner

    def _of(self, items: list[Any]) -> Stacked:
        if set(map(type, items)) <= {float, int}:
            kind, values = numbers_kind(items)
            return whole(None, [values], kind)
        forms, parts, kinds = zip(*map(self._taken_apart, items), strict=True)
        if not all(_same_form(form, forms[0]) for form in forms):
            forms, parts = (_mixed_form(forms),), tuple(map(_mixed, parts))
        columns = list(zip(*parts, strict=True))
        if any(node.shape != nodes[0].shape for nodes in columns for node in nodes):
            raise undecided()
        return whole(
            forms[0],
            [stack(nodes) for nodes in columns],
            _joint(list(zip(kinds, parts, strict=True))),
        )

    def packed(self, items: list[Any]) -> Stacked:
        """The whole of a list as one `Stacked`."""
        check_shape(items)
        head, tail = (items[0], items[1:]) if is_stacked(items) else (EMPTY, items)
        return self.joined(head, self._of(tail)) if tail else head

    def joined(self, a: Stacked, b: Stacked) -> Stacked:
        if not (a.most and b.most):
            return a if a.most else b
        form, types, kind = joint_types(a, b)
        most, added = a.most + b.most, b.rows(b.most, types)
        if a.exact:
            columns = [concatenate(pair) for pair in zip(a.rows(a.most, types), added, strict=True)]
        else:
            columns = a.rows(max(a.capacity, most), types)
            start = clamped(node_of(a.length), len(Tracer(columns[0])) - b.most + 1)
            columns = [_with_rows(x, start, y) for x, y in zip(columns, added, strict=True)]
        return Stacked(
            form, tuple(map(Tracer, columns)), a.length + b.length, a.least + b.least, most, kind
        )

    def item(self, items: Stacked, index: Any) -> Any:
        position = items.position(index)
        return self._assembled(
            items.form, [row(x.node, position) for x in items.columns], items.kind
        )

    def with_item(self, items: Stacked, index: Any, value: Any) -> Stacked:
        single = self._of([value])
        (_, types, kind), position = joint_types(items, single), items.position(index)
        pairs = zip(items.rows(items.capacity, types), single.rows(1, types), strict=True)
        return replace(
            items,
            columns=tuple(Tracer(with_row(x, position, row(y, 0))) for x, y in pairs),
            kind=kind,
        )

    def sliced(self, items: Stacked, index: slice) -> Stacked:
        rows = items.rows(items.capacity, items.types)
        if items.exact:
            columns = [Tracer(x)[: items.most][index].node for x in rows]
        else:
            back = _reach_from_end(index, items.least)
            start = node_of(items.length) - back
            ends = [
                window(x, (back, *x.shape[1:]), c_strides(x.shape), start * c_strides(x.shape)[0])
                for x in rows
            ]
            columns = [Tracer(x)[index].node for x in ends]
        return whole(items.form, columns, items.kind) if columns[0].shape[0] else EMPTY

    def plain(self, items: Any) -> Any:
        """A list with an object for each item."""
        check_shape(items)
        if not is_stacked(items):
            return items
        if not items[0].exact:
            raise undecided()
        return self.heap.born([*(self.item(items[0], i) for i in range(items[0].most)), *items[1:]])

    def array(self, items: list[Any]) -> Tracer | RealOrComplex | None:
        """What `np.array` would make of a stacked list, if its items' parts are of one shape."""
        packed = self.packed(items)
        columns = packed.rows(packed.most, packed.types)
        one_shape = len({x.shape for x in columns}) == 1
        if type(packed.form) is tuple and not any(packed.form) and one_shape:
            columns = [
                concatenate([reshape(x, (packed.most, 1, *x.shape[1:])) for x in columns], 1)
            ]
        elif not _is_array(packed.form):
            return None
        parts: list[Tracer] = [with_kind(x, Kind(dtype=packed.kind.dtype)) for x in columns]
        if not packed.exact:
            mask = arange(packed.most) < node_of(packed.length)
            mask = reshape(mask, (packed.most, *(1,) * (columns[0].ndim - 1)))
            parts = [Masked(part, mask) for part in parts]
        if len(parts) == 1:
            return parts[0]
        z = Complex(*parts[:2])
        return z if len(parts) == 2 else RealOrComplex(parts[2].all(), z.real, z)


def _reach_from_end(index: slice, least: int) -> int:
    """How many last items a slice such as `[-3:]` needs, of a list that is known to have them."""
    near, far = (index.stop, index.start) if (index.step or 1) > 0 else (index.start, index.stop)
    counted_back = all(isinstance(end, int) and end < 0 for end in (near or -1, far)) and near != 0
    back = -far - ((index.step or 1) < 0) if counted_back else 0
    if not 0 < back <= least:
        raise undecided()
    return int(back)


def is_mixed(items: Any) -> bool:
    """Whether it is a list of numbers of which the parameters decide which are complex."""
    if type(items) is not list:
        return False
    if not is_stacked(items):
        return RealOrComplex in map(type, items)
    return _is_array(items[0].form) and len(items[0].columns) == len(_Mixed())


def _same_form(a: Form, b: Form) -> bool:
    """Equal tuples aren't enough, since a complex number must not pass for a pair."""
    return type(a) is type(b) and (a is None or (len(a) == len(b) and all(map(_same_form, a, b))))


def _is_array(form: Form) -> bool:
    return (
        form is None or type(form) in (Parts, _Mixed) or (type(form) is list and _is_array(form[0]))
    )


def _width(form: Form) -> int:
    return 1 if form is None else sum(map(_width, form))


def _with_rows(x: Node, start: Node, rows: Node) -> Node:
    strides = c_strides(x.shape)
    return update(x, rows, strides, start * strides[0])
