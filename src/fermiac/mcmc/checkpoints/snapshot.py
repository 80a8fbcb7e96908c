"""The numbers that a sampler holds, found by walking its attributes, and saved without pickle."""

import dataclasses
import hashlib
import io
import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WALKED = ("fermiac.mcmc.", "fermiac.numerics.modes.")
_RECORDS = ("fermiac.mcmc.", "fermiac.numerics.", "fermiac.model.", "fermiac.backends.kernel")
_LAYOUT = "baseline/layout"  # a path that no walk gives

State = dict[str, tuple[Any, list[NDArray[Any]]]]
"""By the path to each value: its form in JSON, and the arrays that this refers to."""


class _NotDataError(Exception):
    pass


class Baseline:
    """A sampler as warm-up left it."""

    def __init__(self, sampler: object) -> None:
        self._sampler = sampler
        state = dict(_walk(sampler, "", {}))
        self._digests = {path: digest(*encoded) for path, encoded in state.items()}
        arrays = [x for _, found in state.values() for x in found if x.dtype.kind in "fu"]
        self.digest = digest(None, arrays)
        """Equal only if a replay has given the same tuning, positions and generators."""
        self._layout = digest(sorted(path for path, (_, found) in state.items() if found), [])

    def changes(self) -> State:
        return {_LAYOUT: (self._layout, [])} | {
            path: (form, [array.copy() for array in arrays])
            for path, (form, arrays) in _walk(self._sampler, "", {})
            if self._digests.get(path) != digest(form, arrays)
        }

    def fits(self, changes: State) -> bool:
        """Not if a release has renamed what holds an array, which would then keep its old value."""
        return _LAYOUT not in changes or bool(changes[_LAYOUT][0] == self._layout)

    def restore(self, changes: State) -> None:
        seen: dict[int, tuple[str, Any]] = {}
        list(_walk(self._sampler, "", seen))
        owners = dict(seen.values())
        for path, (form, arrays) in changes.items():
            home, _, name = path.rpartition("/")
            if home not in owners:  # it is made along with a kernel, and will be again
                continue
            owner, value = owners[home], _decoded(form, arrays)
            key: Any = int(name) if isinstance(owner, list | tuple) else name
            members = owner if isinstance(owner, list | tuple | dict) else vars(owner)
            if isinstance(form, dict) and "generator" in form:  # others may share it
                members[key].bit_generator.state = value
            elif not isinstance(members, tuple):
                members[key] = value


def digest(form: Any, arrays: list[NDArray[Any]]) -> str:
    total = hashlib.sha256(json.dumps([form, [(x.shape, x.dtype.str) for x in arrays]]).encode())
    for array in arrays:
        total.update(array.tobytes())
    return total.hexdigest()


def packed(states: list[State]) -> bytes:
    forms = [{path: (form, len(found)) for path, (form, found) in s.items()} for s in states]
    arrays = [x for state in states for _, found in state.values() for x in found]
    return pack([np.frombuffer(json.dumps(forms).encode(), np.uint8), *arrays])


def unpacked(data: bytes) -> list[State]:
    arrays = iter(unpack(data))
    return [
        {path: (form, [next(arrays) for _ in range(count)]) for path, (form, count) in s.items()}
        for s in json.loads(next(arrays).tobytes())
    ]


def pack(arrays: list[NDArray[Any]]) -> bytes:
    """One .npy after another."""
    file = io.BytesIO()
    for array in arrays:
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def unpack(data: bytes) -> list[NDArray[Any]]:
    file, arrays = io.BytesIO(data), []
    while file.tell() < len(data):
        arrays.append(np.load(file, allow_pickle=False))
    return arrays


def _members(owner: Any) -> list[tuple[Any, Any]]:
    if isinstance(owner, list | tuple):
        return list(enumerate(owner))
    if isinstance(owner, dict):
        return [item for item in owner.items() if isinstance(item[0], str) and "/" not in item[0]]
    is_ours = type(owner).__module__.startswith(_WALKED) and hasattr(owner, "__dict__")
    return list(vars(owner).items()) if is_ours else []


def _walk(owner: Any, path: str, seen: dict[int, tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each largest piece of plain data, encoded. `seen` collects the objects that hold them."""
    seen[id(owner)] = path, owner
    for name, value in _members(owner):
        arrays: list[NDArray[Any]] = []
        try:
            if isinstance(value, np.random.Generator):
                form = {"generator": _encoded(value.bit_generator.state, arrays)}
            else:
                form = _encoded(value, arrays)
        except _NotDataError:
            if id(value) not in seen:
                yield from _walk(value, f"{path}/{name}", seen)
        else:
            yield f"{path}/{name}", (form, arrays)


def _encoded(value: Any, arrays: list[NDArray[Any]]) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays.append(np.asarray(value))
        return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
    if kind in (list, tuple):
        return {kind.__name__: [_encoded(item, arrays) for item in value]}
    if kind is dict and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encoded(item, arrays) for key, item in value.items()}}
    if _is_record(kind):
        fields = value._asdict() if hasattr(kind, "_fields") else dict(vars(value))
        return {"record": [kind.__module__, kind.__name__, _encoded(fields, arrays)]}
    raise _NotDataError


def _decoded(form: Any, arrays: list[NDArray[Any]]) -> Any:
    match form:
        case {"array": index}:
            return arrays[index].copy()
        case {"scalar": index}:
            return arrays[index][()]
        case {"list": items}:
            return [_decoded(item, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_decoded(item, arrays) for item in items)
        case {"dict": items}:
            return {key: _decoded(item, arrays) for key, item in items.items()}
        case {"generator": state}:
            return _decoded(state, arrays)
        case {"record": [module, name, fields]}:
            return _record(getattr(sys.modules.get(module), name, None), _decoded(fields, arrays))
    return form


def _is_record(kind: Any) -> bool:
    is_ours = isinstance(kind, type) and kind.__module__.startswith(_RECORDS)
    return is_ours and (hasattr(kind, "_fields") or dataclasses.is_dataclass(kind))


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    """Nothing is imported, and none of the class's code is run."""
    if not _is_record(kind):
        raise ValueError(f"{kind!r} is not one of fermiac's records")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [fields[name] for name in kind._fields])
    record = object.__new__(kind)
    vars(record).update(fields)
    return record
