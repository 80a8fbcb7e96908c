"""One state made out of two, by walking their values side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fermiac.graph.arithmetic import where
from fermiac.graph.arrays import update
from fermiac.graph.nodes import FLOAT, INT, Node, view
from fermiac.tracing.complex.values import Complex, is_complex_value
from fermiac.tracing.kinds import Kind, joint_kind, kind_of, with_kind
from fermiac.tracing.python.bitsets import Bits, as_bits
from fermiac.tracing.python.heap import Assignment, Version, instance_dict
from fermiac.tracing.python.iteration import SPENT, Cursor
from fermiac.tracing.python.numbers import letter
from fermiac.tracing.python.others import StandIn, taken_apart
from fermiac.tracing.python.paths import Path
from fermiac.tracing.python.stacked import Stacked, is_stacked, joint_types
from fermiac.tracing.python.values import (
    ATOMS,
    SPOILED,
    UNBOUND,
    Choice,
    RealOrComplex,
    is_numeric,
    is_pandas,
    is_plain_object,
    tuple_like,
)
from fermiac.tracing.tracer import Tracer, UntraceableError, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_UPDATES = 8  # how many writes to look back through for what two arrays have in common
_ASSIGNMENTS = 64  # how many conditional ones to remember


@dataclass(slots=True)
class State:
    """Where a path has got to in a function, and all that it holds."""

    at: int
    path: Path
    version: Version
    locals: dict[str, Any]
    stack: list[Any]


class Zipper:
    """Walks two states. Subclasses say what becomes of numbers, and of things that don't match."""

    def __init__(self, machine: Machine, a: State, b: State) -> None:
        self.machine, self.heap, self.a, self.b = machine, machine.heap, a, b
        self._done: dict[tuple[int, int], tuple[Any, Any, Any]] = {}

    def numbers(self, a: Any, b: Any, kind: Kind) -> Any:
        """For numbers or arrays of one shape, and the kind of the result."""
        raise NotImplementedError

    def stacks(self, a: Stacked, b: Stacked) -> Stacked:
        """For lists that differ in length, or are stacked."""
        raise NotImplementedError

    def unlike(self, a: Any, b: Any) -> Any:
        raise NotImplementedError

    def views(self, a: Tracer, b: Tracer) -> Tracer | None:
        """For two views of one array, if one view can stand for both."""
        return a if a.layout == b.layout else None

    def ignores(self, key: int) -> bool:
        """Whether changes to the container with this `id` are of no further use."""
        return False

    def only_second(self, b: Any) -> Any:
        return b

    def state(self, path: Path) -> State:
        a, b = self.a, self.b
        self.machine.memory.enter(path)
        version = self._version()
        stack = [self.value(x, y) for x, y in zip(a.stack, b.stack, strict=True)]
        return State(a.at, path, version, self._fields(a.locals, b.locals), stack)

    def _version(self) -> Version:
        a, b = self.a.version, self.b.version
        if a is b:
            return a
        contents = dict(a.contents)
        for key in a.contents | b.contents:
            if a.contents.get(key) is b.contents.get(key) or self.ignores(key):
                continue
            obj = self.heap.touched[key]
            birth = self.heap.birth(obj) or self.heap.root
            x, y = self.heap.contents(obj, a), self.heap.contents(obj, b)
            if not self.a.path.follows(birth):
                contents[key] = y
            elif self.b.path.follows(birth):
                contents[key] = self._contents(x, y, type(obj) is list)
        assigned = a.assigned
        if assigned is not b.assigned:
            assigned = {key: parts & b.assigned.get(key, 0) for key, parts in assigned.items()}
        common = tuple(some for some in a.conditional if some in b.conditional)
        return Version(contents, assigned, common)

    def _fields(self, a: dict[Any, Any], b: dict[Any, Any]) -> dict[Any, Any]:
        return {key: self.value(a.get(key, UNBOUND), b.get(key, UNBOUND)) for key in a | b}

    def _contents(self, a: Any, b: Any, stackable: bool) -> Any:
        if isinstance(a, set):
            return a if a == b else {SPOILED}
        if isinstance(a, dict):
            return self._fields(a, b) | ({} if a.keys() == b.keys() else {SPOILED: None})
        if len(a) == len(b) and (not (is_stacked(a) or is_stacked(b)) or a[0] is b[0]):
            return [SPOILED] if a and b[0] is SPOILED else list(map(self.value, a, b))
        try:
            packed = self.machine.lists.packed
            return [self.stacks(packed(a), packed(b))] if stackable else [SPOILED]
        except UntraceableError:
            return [SPOILED]

    def value(self, a: Any, b: Any) -> Any:
        if a is b or b is UNBOUND:
            return a
        if a is UNBOUND:
            return self.only_second(b)
        key = (id(a), id(b))
        if key not in self._done:
            self._done[key] = (Choice(node_of(True), a, b), a, b)  # met again only in a cycle
            self._done[key] = (self._different(a, b), a, b)
        return self._done[key][0]

    def _different(self, a: Any, b: Any) -> Any:
        alike = type(a) is type(b)
        if alike and (isinstance(a, BaseException) or (type(a) in ATOMS and repr(a) == repr(b))):
            return a
        if alike and type(a) is Cursor and (a.source is b.source or SPENT in (a, b)):
            return a  # they can differ in position only after leaving their loop
        if Bits in (type(a), type(b)):
            return self._bits(a, b)
        if self.grows or isinstance(a, StandIn) or isinstance(b, StandIn):
            first, second = taken_apart(a), taken_apart(b)
            if first is not None and second is not None:
                return self._stand_ins(first, second, a, b)
        x, y = _without_labels(a), _without_labels(b)
        views = self.machine.memory.views_of_one_array(x, y)
        if views and not kind_of(a).labels and (view := self.views(*views)) is not None:
            return view
        if is_numeric(x) and is_numeric(y) and getattr(x, "shape", ()) == getattr(y, "shape", ()):
            kind = self._kind(a, b)
            return self.unlike(a, b) if kind is None else self.numbers(x, y, kind)
        if any(is_complex_value(x) or isinstance(x, RealOrComplex) for x in (a, b)):
            return self._complex(a, b)
        if alike and isinstance(a, tuple) and len(a) == len(b):
            return tuple_like(a, map(self.value, a, b))
        if alike and self.heap.birth(a) and self.heap.birth(b):
            copy = self._copy(a, b)
            if copy is not None:
                return copy
        return self.unlike(a, b)

    def _stand_ins(self, x: StandIn, y: StandIn, a: Any, b: Any) -> Any:
        if type(x) is not type(y) or x.detail != y.detail:
            return self.unlike(a, b)
        parts = self.value(x.parts, y.parts)
        return x.holding(parts) if all(map(is_numeric, parts)) else self.unlike(a, b)

    def _bits(self, a: Any, b: Any) -> Any:
        x, y = as_bits(a), as_bits(b)
        if x is None or y is None or x.inverted != y.inverted:
            return self.unlike(a, b)
        count = max(len(x.words), len(y.words))
        return Bits(tuple(map(self.value, x.padded(count), y.padded(count))), x.inverted)

    def _complex(self, a: Any, b: Any) -> Any:
        if is_complex_value(a) and is_complex_value(b):
            parts = self.value((a.real, a.imag), (b.real, b.imag))
            return Complex.of(*parts) if all(map(is_numeric, parts)) else self.unlike(a, b)
        x, y = RealOrComplex.fields(a), RealOrComplex.fields(b)
        return RealOrComplex(*self.value(x, y)) if x and y else self.unlike(a, b)

    def _kind(self, a: Any, b: Any) -> Kind | None:
        ours, theirs = kind_of(a), kind_of(b)
        kind = joint_kind([(ours, _node_type(a)), (theirs, _node_type(b))])
        if kind and kind.python is None and not (ours.python is None or theirs.python is None):
            return kind._replace(python=self.numbers(ours.python, theirs.python, Kind()))
        return kind

    def _copy(self, a: Any, b: Any) -> Any:
        """A new list, dict or plain object that stands for two."""
        cls: Any = type(a)
        if cls in (list, dict):
            copy = container = cls()
        elif is_plain_object(a) and instance_dict(a):
            copy = cls.__new__(cls)
            container, a, b = map(instance_dict, (copy, a, b))
        else:
            return None
        x, y = self.heap.contents(a, self.a.version), self.heap.contents(b, self.b.version)
        contents = self._contents(x, y, stackable=is_stacked(x) or is_stacked(y) or self.grows)
        if any(item is SPOILED for item in contents):
            return None
        (container.extend if cls is list else container.update)(contents)
        self.heap.born(copy)
        self.copied(container, a, b)
        return copy

    grows = False
    """Whether two lists of different lengths are best seen as one that grows."""

    def copied(self, copy: Any, a: Any, b: Any) -> None:
        raise NotImplementedError


def _node_type(x: Any) -> str:
    return FLOAT if letter(x) == "f" else INT


def _without_labels(x: Any) -> Any:
    return x.to_numpy() if type(x).__name__ == "Series" and is_pandas(x) else x


class _Selector(Zipper):
    """Takes the first state's values where a condition holds."""

    def __init__(self, machine: Machine, a: State, b: State, condition: Node) -> None:
        super().__init__(machine, a, b)
        self.condition = condition

    def _version(self) -> Version:
        version = super()._version()
        conditional = list(version.conditional)
        for side, holds in ((self.a.version, True), (self.b.version, False)):
            own = [some for some in side.conditional if some not in version.conditional]
            if side.assigned is not version.assigned:
                extra = side.assigned.items()
                own += [Assignment(k, x) for k, x in extra if x != version.assigned.get(k, 0)]
            for some in own:
                condition = self.condition if holds else ~self.condition
                conditional.append(some._replace(conditions=(condition, *some.conditions)))
        if len(conditional) == len(version.conditional):
            return version
        return version._replace(conditional=tuple(conditional[-_ASSIGNMENTS:]))

    def numbers(self, a: Any, b: Any, kind: Kind) -> Any:
        memory = self.machine.memory
        chosen = where(self.condition, memory.node(a), memory.node(b))
        return memory.link(with_kind(chosen, kind), a, b)

    def views(self, a: Tracer, b: Tracer) -> Tracer | None:
        if a.layout[:2] != b.layout[:2] or a.layout == b.layout:
            return super().views(a, b)
        offset = where(self.condition, a.layout.offset, b.layout.offset)
        return Tracer.over(a.storage, a.layout._replace(offset=offset))

    def stacks(self, a: Stacked, b: Stacked) -> Stacked:
        form, types, kind = joint_types(a, b)
        capacity, least, most = (
            max(a.capacity, b.capacity),
            min(a.least, b.least),
            max(a.most, b.most),
        )
        pairs = zip(a.rows(capacity, types), b.rows(capacity, types), strict=True)
        columns = tuple(Tracer(_chosen(self.condition, x, y)) for x, y in pairs)
        length = most if least == most else self.value(a.length, b.length)
        return Stacked(form, columns, length, least, most, kind)

    def unlike(self, a: Any, b: Any) -> Any:
        return Choice(self.condition, a, b)

    def copied(self, copy: Any, a: Any, b: Any) -> None:
        births = (self.heap.birth(x) or self.heap.root for x in (b, a))
        if any(map(Path.follows, (self.a.path, self.b.path), births)):
            self.heap.frozen.update({id(x): x for x in (copy, a, b)})


def _earlier_values(x: Node) -> list[Node]:
    values = [x]
    while len(values) < _UPDATES and values[-1].op == "update" and not values[-1].attrs[1]:
        values.append(values[-1].args[0])
    return values


def _chosen(condition: Node, a: Node, b: Node) -> Node:
    """`where(condition, a, b)`, touching only the entries in which they can differ."""
    ours, theirs = _earlier_values(a), _earlier_values(b)
    result = next((x for x in ours if x in theirs), None)
    if result is None:
        return where(condition, a, b)
    sides = [(condition, ours[: ours.index(result)]), (~condition, theirs[: theirs.index(result)])]
    for taken, writes in sides:
        for write in reversed(writes):
            (_, value, offset), (strides, _) = write.args, write.attrs
            old = view(result, value.shape, strides, offset)
            result = update(result, where(taken, value, old), strides, offset)
    return result


def merged(machine: Machine, a: State, b: State) -> State:
    """The state of two paths that have met."""
    path, condition, first = machine.paths.join(a.path, b.path)
    return _Selector(machine, *((a, b) if first else (b, a)), condition).state(path)
