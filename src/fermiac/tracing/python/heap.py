"""Lists, dicts, cells and objects as each path sees them.

They are changed for real, and put back whenever another path takes its turn, and at the end. What
existed before the call is *captured*; reading a part of it and then writing that part would carry
state from one call to the next, and is refused.
"""

from __future__ import annotations

import contextlib
import copyreg
import sys
from collections import deque
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.nodes import Node
from fermiac.tracing.python.paths import Path
from fermiac.tracing.python.values import ATOMS, SPOILED, undecided
from fermiac.tracing.tracer import Tracer, UntraceableError

CONTAINERS = (list, dict, set, deque)
KEEPS_STATE = "the function keeps state between calls"
WHOLE = -1  # parts of a container or array are the bits of an integer


class Assignment(NamedTuple):
    """Parts of the captured object with this `id` are written where all the conditions hold."""

    key: int
    parts: int
    conditions: tuple[Node, ...] = ()


class Version(NamedTuple):
    """The heap of one path. It is never changed."""

    contents: dict[int, Any]
    assigned: dict[int, int]
    """The parts of captured objects that this call has certainly written."""
    conditional: tuple[Assignment, ...] = ()
    """What only some of the paths that met here had written."""


def keeps_state() -> UntraceableError:
    return UntraceableError(KEEPS_STATE)


def _slots(obj: Any) -> list[str]:
    return ["cell_contents"] if type(obj) is CellType else copyreg._slotnames(type(obj))  # type: ignore[attr-defined]


def snapshot(obj: Any) -> Any:
    if isinstance(obj, dict):
        return dict(dict.items(obj))
    if isinstance(obj, CONTAINERS):
        return set(obj) if isinstance(obj, set) else list(obj)
    fields = {}
    for name in _slots(obj):
        with contextlib.suppress(AttributeError, ValueError):
            fields[name] = object.__getattribute__(obj, name)
    return fields


def builtin_base(container: Any) -> Any:
    """The standard class whose methods change a container, passing over any of the user's."""
    return next(c for c in type(container).__mro__ if c.__module__ in ("builtins", "collections"))


def _put_back(obj: Any, contents: Any) -> None:
    if isinstance(obj, CONTAINERS):
        base = builtin_base(obj)
        if isinstance(obj, dict):
            if list(obj) != list(contents):
                base.clear(obj)
            for key, value in contents.items():
                base.__setitem__(obj, key, value)
        else:
            base.clear(obj)
            getattr(base, "update" if isinstance(obj, set) else "extend")(obj, contents)
        return
    for name in snapshot(obj).keys() - contents.keys():
        object.__delattr__(obj, name)
    for name in contents.keys() - {SPOILED}:
        object.__setattr__(obj, name, contents[name])


def check_shape(container: Any) -> None:
    """Refuse a container whose length or keys differ between the paths that met."""
    if isinstance(container, list | deque):
        if container and container[0] is SPOILED:
            raise undecided()
    elif isinstance(container, dict | set) and SPOILED in container:
        raise undecided()


def _holders(box: list[Any]) -> int:
    return sys.getrefcount(box[-1])


_ALONE = _holders([object()])


class Heap:
    def __init__(self, root: Path) -> None:
        self.root = self.path = root
        self.frozen: dict[int, Any] = {}
        """Containers that a copy stands for, and such copies: a change would miss the other."""
        self.touched: dict[int, Any] = {}
        self._births: dict[int, tuple[Path, Any]] = {}
        self._array_births: dict[int, Path] = {}
        self._originals: dict[int, Any] = {}
        self._version = Version({}, {})
        self._dirty: set[int] = set()
        self._seen: dict[int, int] = {}
        self._written: dict[int, int] = {}
        self._places: dict[int, dict[Any, int]] = {}
        self._shadows: dict[int, tuple[dict[str, Any], Any]] = {}

    def born(self, obj: Any) -> Any:
        """Record that an object was made by this call, on the current path."""
        if isinstance(obj, np.ndarray):
            self._array_births[id(obj)] = self.path  # not kept alive, as it may be large
        else:
            self._births[id(obj)] = (self.path, obj)
            if type(fields := instance_dict(obj)) is dict:
                self.born(fields)
        return obj

    def adopt(self, box: list[Any], others: int = 0) -> None:
        """Record as new the last item of `box`, and what it holds, if nothing else refers to it."""
        if type(box[-1]) in ATOMS or isinstance(box[-1], Tracer) or _holders(box) > _ALONE + others:
            return
        obj = self.born(box[-1])
        if isinstance(obj, np.ndarray):
            parts = [obj.base]
        elif isinstance(obj, (*CONTAINERS, tuple)):
            parts = list(obj.values() if isinstance(obj, dict) else obj)
        else:
            parts = list((instance_dict(obj) or {}).values())
        while parts:
            self.adopt(parts, 1)
            parts.pop()

    def birth(self, obj: Any) -> Path | None:
        """The path on which it was made, or None if it is captured."""
        if isinstance(obj, np.ndarray):
            return self._array_births.get(id(obj))
        return self._births.get(id(obj), (None,))[0]

    def exclusive(self, obj: Any) -> bool:
        """Whether it can be changed for good: no other path, pass or call can see it."""
        birth = self.birth(obj)
        return birth is not None and birth.branches == self.path.branches

    def shadow(self, obj: Any) -> dict[str, Any]:
        """What this call has assigned to a module's globals or a table, which are never changed."""
        if id(obj) not in self._shadows:
            shadow: dict[str, Any] = {}
            self._shadows[id(obj)] = shadow, obj
            if birth := self.birth(obj):
                self._births[id(shadow)] = birth, shadow
        return self._shadows[id(obj)][0]

    def part(self, obj: Any, key: Any) -> int:
        places = self._places.setdefault(id(obj), {})
        return 1 << places.setdefault(key, len(places))

    def read(self, obj: Any, key: Any = ...) -> None:
        """Note that a container's entry, or the whole of it, is read."""
        if id(obj) not in self._births:
            self.read_parts(obj, WHOLE if key is ... else self.part(obj, key))

    def read_parts(self, obj: Any, parts: int) -> None:
        parts &= ~self._version.assigned.get(id(obj), 0)
        if parts & self._written.get(id(obj), 0):
            for some in self._version.conditional:
                concerned = some.key == id(obj) and some.parts & parts
                if concerned and all(self.path.implies(c, self.root) for c in some.conditions):
                    self.assign_parts(obj, some.parts)
                    parts &= ~some.parts
        if parts & self._written.get(id(obj), 0):
            raise keeps_state()
        self._seen[id(obj)] = self._seen.get(id(obj), 0) | parts

    def was_read(self, obj: Any) -> bool:
        """Whether what a captured object held before the call has been used."""
        return bool(self._seen.get(id(obj)))

    def assign_parts(self, obj: Any, parts: int) -> None:
        if parts & self._seen.get(id(obj), 0):
            raise keeps_state()
        self._written[id(obj)] = self._written.get(id(obj), 0) | parts
        assigned = dict(self._version.assigned)
        assigned[id(obj)] = assigned.get(id(obj), 0) | parts
        self._version = self._version._replace(assigned=assigned)

    def write(self, obj: Any, key: Any = ..., same: bool = False) -> None:
        """Get ready for a change to a container's entry, or to the whole of it.

        After `self.buffer += x`, the entry is given the `same` object that was read from it.
        """
        if same and self._seen.get(id(obj), 0) & self.part(obj, key):
            return
        if id(obj) in self.frozen:
            raise UntraceableError("a container is changed that may be one of several")
        birth = self.birth(obj)
        if birth is None:
            self.assign_parts(obj, WHOLE if key is ... else self.part(obj, key))
        if id(obj) not in self.touched:
            if birth is self.path:
                return
            self.touched[id(obj)], self._originals[id(obj)] = obj, snapshot(obj)
        self._dirty.add(id(obj))

    @property
    def has_scratch(self) -> bool:
        """Whether a captured object may now hold traced values."""
        return bool(self._written)

    def contents(self, obj: Any, version: Version) -> Any:
        if id(obj) in self.touched:
            return version.contents.get(id(obj), self._originals[id(obj)])
        return snapshot(obj)

    def save(self) -> Version:
        if self._dirty:
            changes = {key: snapshot(self.touched[key]) for key in self._dirty}
            self._version = self._version._replace(contents=self._version.contents | changes)
            self._dirty = set()
        return self._version

    def restore(self, version: Version) -> None:
        present = self.save().contents
        if present is not version.contents:
            for key in present.keys() | version.contents.keys():
                if present.get(key) is not (wanted := version.contents.get(key)):
                    _put_back(self.touched[key], self._originals[key] if wanted is None else wanted)
        self._version = version

    def undo(self) -> None:
        """Leave every captured object as it was."""
        for key, obj in self.touched.items():
            if key not in self._births:
                _put_back(obj, self._originals[key])


def instance_dict(obj: Any) -> Any:
    """An object's `__dict__`, or None, found without running any of its code."""
    return object.__getattribute__(obj, "__dict__") if type(obj).__dictoffset__ else None
