"""Arrays that are changed in place.

A real array stays real until it has to hold a traced value, or is written on only some paths. Then
its base gets a `Storage`, and every view of that base is read through it. Storages are shared by
all paths: a write takes effect under the condition of the path that makes it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.graph.nodes import Node, known, next_serial, placeholder
from fermiac.tracing.complex.values import Complex
from fermiac.tracing.kinds import is_big
from fermiac.tracing.narrow import narrow_type
from fermiac.tracing.numpy.indexing import positions_of, select
from fermiac.tracing.numpy.masked import Masked
from fermiac.tracing.python.heap import WHOLE, Heap, keeps_state
from fermiac.tracing.python.paths import Path
from fermiac.tracing.python.values import Raised, is_array, is_numeric
from fermiac.tracing.tracer import (
    Layout,
    Storage,
    Tracer,
    UntraceableError,
    as_tracer,
    birthplace,
    node_of,
    real_array,
)

ALIASED = "an array is changed in place while it may be known by another name"


def base_of(array: NDArray[Any]) -> NDArray[Any]:
    owner: Any = array
    while (owner := getattr(owner, "base", None)) is not None:
        if isinstance(owner, np.ndarray):
            array = owner
    return array


def _address(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


class Memory:
    def __init__(self, heap: Heap, place: Callable[[], str]) -> None:
        self.heap, self._place = heap, place
        self.spoiled: dict[Node, str] = {}
        """The values that must not be used, and the lines that made them so."""
        self.promoted: dict[int, Storage] = {}
        self.logs: list[dict[Storage, Node]] = []
        """For each loop being rolled: the storages written in this pass, and what they held."""
        self._bases: dict[Storage, NDArray[Any]] = {}
        self._first: dict[Storage, Node] = {}
        self._start = next_serial()
        self._links: dict[int, list[Any]] = {}
        self._frozen: dict[int, Any] = {}

    def enter(self, path: Path) -> None:
        self.heap.path = path
        birthplace.set(path)

    def checkpoint(self) -> Any:
        links = {key: list(linked) for key, linked in self._links.items()}
        return dict(self.promoted), links, dict(self._frozen), dict(self.heap.frozen)

    def roll_back(self, checkpoint: Any) -> None:
        """Forget the copies that were made in a failed attempt to roll a loop."""
        self.promoted, self._links, self._frozen, self.heap.frozen = checkpoint

    def birth(self, storage: Storage) -> Path:
        if storage in self._bases:
            return self.heap.birth(self._bases[storage]) or self.heap.root
        born: Path = storage.birth if storage.serial > self._start else self.heap.root
        return born

    def made_since(self, array: NDArray[Any], path: Path) -> bool:
        return not path.follows(self.heap.birth(base_of(array)) or self.heap.root)

    def current(self, x: Any) -> Any:
        """The Tracer that stands for a real array that has been written, or else the value."""
        if not self.promoted or not isinstance(x, np.ndarray):
            return x
        base = base_of(x)
        storage = self.promoted.get(id(base))
        return x if storage is None or storage.node is self._first[storage] else self._over(x)

    def _over(self, x: NDArray[Any]) -> Tracer:
        base = base_of(x)
        steps = [s if n > 1 else 0 for n, s in zip(x.shape, x.strides, strict=True)]
        offset, within = divmod(_address(x) - _address(base), base.itemsize)
        is_skewed = any(step % base.itemsize for step in steps)
        is_whole = x.dtype == base.dtype and not within
        is_part = base.dtype == complex and x.dtype == float
        if not (is_whole or is_part) or type(x) is not np.ndarray or is_skewed:
            raise UntraceableError("an array that holds traced values is viewed as another type")
        if x.dtype.kind == "c":
            return Complex(self._over(x.real), self._over(x.imag))
        # The storage of a complex array has all its real parts, and then all its imaginary ones.
        strides, offset = (
            tuple(s // base.itemsize for s in steps),
            offset + base.size * bool(within),
        )
        return Tracer.over(self.promoted[id(base)], Layout(x.shape, strides, offset))

    def node(self, x: Any) -> Node:
        self.read(x)
        return node_of(float(x) if type(x) is int and is_big(x) else self.current(x))

    def snapshot(self, array: NDArray[Any]) -> Tracer:
        """A real array's present value, to be read at traced positions."""
        base = base_of(array)
        if self.heap.birth(base) and base.flags.forc and base.dtype == array.dtype:
            return self.promote(array)  # a row of it may be about to be written
        if array.dtype.kind == "c":
            return Complex(self.snapshot(array.real), self.snapshot(array.imag))
        self.read(array)
        return self.link(as_tracer(array), array)

    def promote(self, array: NDArray[Any]) -> Tracer:
        base = base_of(array)
        if id(base) not in self.promoted:
            real_array(array.real)
            in_memory_order = base.transpose(np.argsort(base.strides, stable=True)[::-1])
            flat = base if base.flags.c_contiguous else in_memory_order
            if not flat.flags.c_contiguous:
                raise UntraceableError("an array with gaps in its memory is written to")
            flat = np.stack([flat.real, flat.imag]) if base.dtype == complex else flat
            storage = self.promoted[id(base)] = Storage(node_of(np.asarray(flat)))
            self._bases[storage], self._first[storage] = base, storage.node
            storage.declared = narrow_type(base.dtype)
        return self._over(array)

    def views_of_one_array(self, a: Any, b: Any) -> list[Tracer]:
        """Both as Tracers if they share their entries, and could be written; otherwise neither."""
        if not (is_array(a) and is_array(b) and is_numeric(a) and is_numeric(b)):
            return []
        views = [self.current(a), self.current(b)]
        only_data = self._captured(a) is not None and not isinstance(views[0], Tracer)
        if self._owner(a) is not self._owner(b) or only_data:
            return []
        return [x if isinstance(x, Tracer) else self.promote(x) for x in views]

    def _owner(self, x: Any) -> Any:
        """The real base array or the storage that holds an array's entries."""
        if isinstance(x, np.ndarray):
            return base_of(x)
        storage = x.storage if isinstance(x, Tracer) else x
        return self._bases.get(storage, storage)

    def _captured(self, x: Any) -> NDArray[Any] | None:
        owner = self._owner(x) if isinstance(x, np.ndarray | Tracer) else None
        return owner if isinstance(owner, np.ndarray) and not self.heap.birth(owner) else None

    def _parts(self, x: Tracer, index: Any) -> int | None:
        """The entries of its storage that `x[index]` covers, if they are fixed."""
        if isinstance(x, Complex):
            real, imag = self._parts(x.real, index), self._parts(x.imag, index)
            return None if real is None or imag is None else real | imag
        place = select((x.full if isinstance(x, Masked) else x).layout, index).place
        positions = known(positions_of(place) if isinstance(place, Layout) else place)
        if positions is None:
            return None
        covered = np.zeros(x.storage.node.size, bool)
        covered[positions] = True
        return int.from_bytes(np.packbits(covered, bitorder="little").tobytes(), "little")

    def read(self, x: Any, index: Any = ...) -> None:
        """Note that the entries `x[index]` are read."""
        if (base := self._captured(x)) is not None:
            x = self.current(x)
            parts = self._parts(x, index) if isinstance(x, Tracer) else WHOLE
            self.heap.read_parts(base, parts or 0)

    def target(self, x: Any, index: Any = ...) -> Any:
        """The Tracer through which `x[index]` is about to be written."""
        if isinstance(x, np.ndarray):
            if not x.flags.writeable:
                raise Raised(ValueError("assignment destination is read-only"))
            x = self.promote(x)
        if (base := self._captured(x)) is not None:
            parts = self._parts(x, index)
            self.heap.assign_parts(base, WHOLE if parts is None else parts)
        return x

    def is_unwritten_data(self, x: NDArray[Any]) -> bool:
        return (base := self._captured(x)) is not None and id(base) not in self.promoted

    def is_private(self, x: Any) -> bool:
        """Whether it is a real array that may simply be changed."""
        if not isinstance(x, np.ndarray):
            return False
        key = id(base := base_of(x))
        shared = key in self.promoted or key in self._links or key in self._frozen
        return not shared and self.heap.exclusive(base)

    def before_write(self, storage: Storage) -> Node | None:
        """The write hook."""
        if self._frozen and self.is_frozen(storage):
            raise UntraceableError(ALIASED)
        if self._links:
            self._spoil_links(self._owner(storage))
        self.note_write(storage)
        birth = self.birth(storage)
        if birth is self.heap.path:
            return None
        condition = self.heap.path.condition(birth)
        return None if condition.op == "const" and condition.attrs[0] else condition

    def note_write(self, storage: Storage) -> None:
        for log in self.logs:
            log.setdefault(storage, storage.node)

    def freeze(self, x: Any) -> None:
        """Refuse later changes to an array, because a copy has taken its place."""
        if is_array(x):
            self._frozen[id(self._owner(x))] = self._owner(x)

    def is_frozen(self, x: Any) -> bool:
        return id(self._owner(x)) in self._frozen

    def link(self, copy: Tracer, *sources: Any) -> Tracer:
        """Record that a new array stands for one of some others.

        A write to any of them would have to show in the rest, so it makes the rest unusable.
        """
        for source in filter(is_array, sources):
            a, b = self._owner(copy), self._owner(source)
            self._links.setdefault(id(a), [a]).append(b)
            self._links.setdefault(id(b), [b]).append(a)
        return copy

    def _spoil_links(self, written: Any) -> None:
        """The links stay, since a write to a spoiled array would have to show in the rest too."""
        pending, seen = list(self._links.get(id(written), ())), {id(written)}
        while pending:
            if id(owner := pending.pop()) not in seen:
                seen.add(id(owner))
                pending += self._links.get(id(owner), ())
                self.spoil(owner)

    def spoil(self, x: Any) -> None:
        """Give an array a value that no graph accepts."""
        owner = self._owner(x)
        if self.is_frozen(owner):
            raise UntraceableError(ALIASED)
        if isinstance(owner, np.ndarray) and not self.heap.birth(owner):
            raise keeps_state()
        storage = self.promote(owner).storage if isinstance(owner, np.ndarray) else owner
        storage.node = placeholder(*storage.node.type)
        self.spoiled[storage.node] = self._place()
