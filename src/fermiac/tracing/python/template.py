"""The state at the head of a rolled loop, with a placeholder, or slot, for whatever changes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from fermiac.graph.arrays import zeros
from fermiac.graph.nodes import Node, Type, cast, common_dtype, placeholder
from fermiac.graph.program import ancestors
from fermiac.tracing.complex.values import Complex, is_complex_value
from fermiac.tracing.kinds import BIG, NUMPY, Kind, kind_of, relabelled, with_kind
from fermiac.tracing.python.bitsets import Bits
from fermiac.tracing.python.heap import Version
from fermiac.tracing.python.memory import ALIASED
from fermiac.tracing.python.merging import State, Zipper
from fermiac.tracing.python.others import StandIn
from fermiac.tracing.python.stacked import Stacked, is_stacked, joint_types
from fermiac.tracing.python.values import (
    LOST,
    SPOILED,
    RealOrComplex,
    Undecided,
    is_array,
    is_numeric,
    tuple_like,
    undecided,
)
from fermiac.tracing.tracer import Storage, Tracer, UntraceableError, node_of

if TYPE_CHECKING:
    from fermiac.tracing.python.machine import Machine

_ROOM = 1024  # passes of a loop with no bound, in which it may add to a list


class _Growing(NamedTuple):
    """A list that the loop adds to."""

    first: Stacked
    most_added: int
    """In one pass."""
    passes: float


class Template:
    def __init__(self, machine: Machine, state: State, start: int) -> None:
        self.machine, self.memory, self.state, self.start = machine, machine.memory, state, start
        self.initial: dict[Node, Node] = {}
        """Each slot's value before the loop."""
        self.ends: dict[Node, Node] = {}
        """Each slot's value after the latest pass."""
        self.slots: dict[Storage, Node] = {}
        """The storages that hold a slot: the template's own, and arrays that the loop writes."""
        self.sources: dict[Storage, Any] = {}
        """For the template's own: the value that each stands for before the loop."""
        self.growing: dict[Stacked, _Growing] = {}
        self._log: dict[Storage, Node] = {}
        self.copies: dict[int, Any] = {}
        """By the `id` of each of its own containers, the one it stands for before the loop."""
        self._changed_copies: set[int] = set()
        self.passes = math.inf
        self.room = math.inf
        """The passes that its lists have room for, if the loop has no bound."""
        self._last: dict[Storage, Any] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Around a pass, whose writes to older arrays are undone by `widen` or `abandon`."""
        self._log = {}
        self.memory.logs.append(self._log)
        try:
            yield
        finally:
            self.memory.logs.pop()

    def _rewind(self) -> None:
        for storage, node in (self._log | self.slots).items():
            if self.state.path.follows(self.memory.birth(storage)):
                storage.node = node

    def abandon(self) -> None:
        self._rewind()
        for storage, slot in self.slots.items():
            storage.node = self.initial[slot]

    def new_slot(self, type: Type, initial: Node, source: Any = None, kind: Kind = NUMPY) -> Any:
        if initial in self.initial:
            initial = self.initial[initial]
        elif any(x.op == "input" and x.serial > self.start for x in self._made_of(initial)):
            raise undecided()
        tracer = with_kind(slot := placeholder(*type), kind)
        self.initial[slot] = cast(initial, type.dtype)
        self.slots[tracer.storage] = slot
        inherited = isinstance(source, Tracer) and source.storage in self.sources
        self.sources[tracer.storage] = self.sources[source.storage] if inherited else source
        return tracer

    def before(self, storage: Storage) -> Node:
        """What an older array held when the loop was entered."""
        if storage in self.slots:
            return self.initial[self.slots[storage]]
        return self._log.get(storage, storage.node)

    def after(self, storage: Storage) -> Node:
        """What an older array holds after a pass."""
        return self.ends[self.slots[storage]] if storage in self.slots else storage.node

    def has_big_data(self, index: Node) -> bool:
        """Whether it carries a big integer that is made from the counter and data alone."""
        return any(
            all(x in (slot, index) for x in ancestors([self.ends[slot]]) if x.op == "input")
            for storage, slot in self.slots.items()
            if storage.declared is BIG
        )

    def _made_of(self, node: Node) -> list[Node]:
        return ancestors([node], lambda x: x.serial < self.start)

    def widen(self, end: State, passes: float) -> bool:
        """Make room for the state after a pass. Returns whether there was room already."""
        self.passes, self.ends = passes, {}
        widener = _Widener(self, end)
        state = widener.state(self.state.path)
        for storage, before in self._log.items():
            if not self.state.path.follows(self.memory.birth(storage)):
                continue
            if storage not in self.slots:
                self.slots[storage] = slot = placeholder(*before.type)
                self.initial[slot], widener.changed = before, True
            elif storage not in self.sources or self.slots[storage] not in self.ends:
                self.ends[self.slots[storage]] = storage.node
        self._last = widener.arrays
        older = self.slots.keys() - self.sources.keys()
        if any(storage.node in self.memory.spoiled for storage in older):
            raise UntraceableError(ALIASED)
        self._rewind()
        if widener.changed or _spoiled(state) != _spoiled(self.state):
            self.state = state
            return False
        self.room = _ROOM if widener.unbounded else math.inf
        self._check_aliases()
        self._check_copies(widener)
        for slot in self.slots.values():
            self.ends.setdefault(slot, slot)
        return True

    def _check_aliases(self) -> None:
        """A slot carries an array's value but not its identity, so that must not matter."""
        owners = [x.storage if isinstance(x, Tracer) else id(x) for x in self._last.values()]
        for (storage, x), owner in zip(self._last.items(), owners, strict=True):
            x, source = map(self.memory.current, (x, self.sources[storage]))
            is_kept = isinstance(x, Tracer) and x.storage is storage
            if is_kept and isinstance(source, Tracer) and source.storage in self._log:
                raise UntraceableError(ALIASED)
            if isinstance(x, Tracer):
                older = self.state.path.follows(self.memory.birth(x.storage))
                older &= x.storage not in self.sources
                moving = isinstance(x.layout.offset, Node)
                if older and x.storage in self._log and not moving:
                    raise UntraceableError(ALIASED)
            else:
                older = not self.memory.made_since(x, self.state.path)
            if any(s in self._log for s in self._last):
                shared = owners.count(owner) > 1 or self.memory.is_frozen(x)
                if (older and storage in self._log) or shared:
                    raise UntraceableError(ALIASED)

    def _check_copies(self, widener: _Widener) -> None:
        """The same for a list or object that is changed, and then replaced by a new one."""
        self._changed_copies = widener.changed_copies
        ends = [id(b) for _, b in widener.replaced]
        replaced = {
            id(a) for a, b in widener.replaced if widener.is_new(b) and ends.count(id(b)) == 1
        }
        if self._changed_copies - replaced:
            raise UntraceableError("a container is changed that may be one of several")

    def finish(self, finals: list[Node]) -> None:
        """Turn the template into the state after the loop."""
        results = dict(zip(self.ends, finals, strict=True))
        for storage, slot in self.slots.items():
            storage.node = results[slot]
        for storage, last in self._last.items():
            source = self.sources[storage]
            if is_array(source) and any(s in self._log for s in self._last):
                self.memory.spoil(source)
            else:  # it may still be the array that it was before the loop, or a view of that
                is_slot = isinstance(last, Tracer) and last.storage in self.sources
                self.memory.link(Tracer.over(storage), source, None if is_slot else last)
        self.machine.resume(self.state.path, self.state.version)
        for source in (self.copies[key] for key in self._changed_copies):
            self.machine.heap.write(source)
            if isinstance(source, list):
                source[:] = [SPOILED]
            else:
                source.update(dict.fromkeys(source, LOST))
        self.state.version = self.machine.heap.save()
        for items, growing in self.growing.items():
            object.__setattr__(items, "most", items.most + growing.most_added)

    def growth(self, again: State) -> dict[int, int]:
        """How many items each list is sure to gain in a pass that goes round again."""
        growth = {}
        for key, before in self.state.version.contents.items():
            if is_stacked(before) and before[0] in self.growing:
                after = self.machine.lists.packed(again.version.contents[key])
                growth[key] = after.least - before[0].least
        return growth

    def completed(self, growth: dict[int, int]) -> Version:
        """The heap after the loop, for a path that made every pass."""
        contents = dict(self.state.version.contents)
        for key, added in growth.items():
            [items] = contents[key]
            least = items.least + added * int(self.passes)
            length = least if least == items.most else items.length
            contents[key] = [replace(items, least=least, length=length)]
        return self.state.version._replace(contents=contents)


def _spoiled(state: State) -> set[int]:
    known = state.version.contents.items()
    return {key for key, contents in known if any(item is SPOILED for item in contents)}


class _Widener(Zipper):
    """Compares the template with the state after a pass."""

    grows = True

    def __init__(self, template: Template, end: State) -> None:
        super().__init__(template.machine, template.state, end)
        self.template, self.memory = template, template.memory
        self.changed = self.unbounded = False
        self.changed_copies: set[int] = set()
        self.replaced: list[tuple[Any, Any]] = []
        """Each container of the template that the pass replaced, and its replacement."""
        self.arrays: dict[Storage, Any] = {}
        """For each slot of an array that is replaced in the loop, the array that replaces it."""

    def _slot_of(self, x: Any) -> Node | None:
        own = isinstance(x, Tracer) and x.storage in self.template.sources
        return self.template.slots[x.storage] if own else None

    def _fits(self, x: Any, end: Node) -> bool:
        """Whether `x` is a slot that can take a value; if so, it does."""
        slot = self._slot_of(x)
        if slot is None or slot.type != (end.shape, common_dtype([slot.dtype, end.dtype])):
            return False
        return self.template.ends.setdefault(slot, end) is end

    def numbers(self, a: Any, b: Any, kind: Kind) -> Any:
        end = self.memory.node(b)
        if kind_of(a).dtype is kind.dtype and self._fits(a, end):
            if is_array(b):
                self.arrays[a.storage] = b
            if a.python is kind.python:
                return a
            self.changed = True
            return relabelled(a, kind.labels, kind.python)
        self.changed = True
        initial = self._before(a)
        dtype = common_dtype([initial.dtype, end.dtype])
        return self.template.new_slot(Type(end.shape, dtype), initial, a, kind)

    def _before(self, a: Any) -> Node:
        """The value that a number or array had when the loop was entered."""
        if (slot := self._slot_of(a)) is not None:
            return slot
        a = self.memory.current(a)
        if not isinstance(a, Tracer):
            return self.memory.node(a)
        before = self.template.before(a.storage)
        return Tracer.over(Storage(before), a.layout).node

    def only_second(self, b: Any) -> Any:
        self.changed = True
        if is_numeric(b) and (isinstance(b, Tracer) or is_array(b)):
            type, kind = self.memory.node(b).type, kind_of(b)
            kind = kind._replace(python=self.only_second(kind.python))
            return self.template.new_slot(type, zeros(*type), None, kind)
        if isinstance(b, StandIn):
            return b.holding(self.only_second(b.parts)) if b.parts else LOST
        if isinstance(b, Bits):
            return Bits(self.only_second(b.words), b.inverted)
        if is_complex_value(b) and (isinstance(b, Tracer) or is_array(b)):
            return Complex(*self.only_second((b.real, b.imag)))
        if isinstance(b, RealOrComplex):
            return RealOrComplex(*self.only_second(RealOrComplex.fields(b)))
        if isinstance(b, tuple):
            return tuple_like(b, map(self.only_second, b))
        return LOST if isinstance(b, Undecided) else b

    def unlike(self, a: Any, b: Any) -> Any:
        self.changed |= a is not LOST
        return LOST

    def copied(self, copy: Any, a: Any, b: Any) -> None:
        copies = self.template.copies
        copies[id(copy)] = copies.get(id(a), a)
        self.replaced.append((a, b))
        if not self.is_new(b):
            self.heap.frozen[id(copy)] = copy

    def is_new(self, container: Any) -> bool:
        older = self.a.path.follows(self.heap.birth(container) or self.heap.root)
        own = id(container) in self.template.copies
        return (own or not older) and id(container) not in self.heap.frozen

    def ignores(self, key: int) -> bool:
        if key in self.template.copies:
            self.changed_copies.add(key)
        return key in self.template.copies

    def stacks(self, a: Stacked, b: Stacked) -> Stacked:
        template = self.template
        form, types, kind = joint_types(a, b)
        added = b.most - a.most
        if b.least < a.least:
            raise undecided()
        first, room, passes = template.growing.get(a, (a, -1, None))
        if (
            added <= room
            and passes == template.passes
            and (types, kind[:2]) == (a.types, a.kind[:2])
        ):
            self.unbounded |= bool(room) and passes == math.inf
            ends = [*b.rows(a.capacity, types), node_of(b.length)]
            for column, end in zip([*a.columns, a.length], ends, strict=True):
                self._fits(column, end)
            return a
        self.changed = True
        added = max(added, room, 0)
        if template.passes == math.inf and added > _ROOM // 8:
            raise undecided()
        count = _ROOM if template.passes == math.inf else max(int(template.passes), 2)
        capacity = first.most + added * count
        rows = first.rows(max(capacity, first.capacity), types)
        columns = tuple(template.new_slot(x.type, x) for x in rows)
        length = first.length
        if added or not first.exact:
            length = template.new_slot(node_of(length).type, node_of(length))
        items = Stacked(form, columns, length, first.least, capacity - added, kind)
        template.growing[items] = _Growing(first, added, template.passes)
        return items
