"""State that is declared, so that a checkpoint can hold it.

A checkpoint is plain data: dicts with text keys, lists, arrays, numbers, text and None. It names no
class, and what it lacks keeps its fresh value, so a new name or a new field strands no run.
"""

import copy
import dataclasses
from typing import Any, ClassVar

import numpy as np

_OBJECTS = "objects held"  # with a space, so that it is no attribute's name
BOOKKEEPING = ("version", _OBJECTS)
"""The keys of a checkpoint that are not state."""


class Stateful:
    """An object whose `checkpointed` attributes are all that changes as it runs.

    Each may hold plain data, a NumPy generator, another `Stateful`, or a named tuple, dataclass,
    tuple, list or dict of those. A subclass lists only its own. To be restored, a record needs one
    of its kind to be there already, or else the checkpoint is stale.
    """

    checkpointed: ClassVar[tuple[str, ...]] = ()
    checkpoint_version: ClassVar[int] = 1
    """Raise it when a saved value changes its meaning."""

    def checkpoint(self) -> dict[str, Any]:
        state = {name: to_data(getattr(self, name)) for name in self._declared()}
        objects = {name: n for name in state if (n := _objects_in(getattr(self, name)))}
        return {"version": self.checkpoint_version, _OBJECTS: objects, **state}

    def restore(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint.get("version") != self.checkpoint_version:
            raise StaleCheckpointError(type(self).__name__)
        for name in self._declared():
            if name in checkpoint:
                setattr(self, name, from_data(checkpoint[name], getattr(self, name, None)))
                if _objects_in(getattr(self, name)) < checkpoint.get(_OBJECTS, {}).get(name, 0):
                    raise StaleCheckpointError(f"{type(self).__name__}.{name}")

    def _declared(self) -> list[str]:
        return [name for kind in type(self).__mro__ for name in vars(kind).get("checkpointed", ())]


class StaleCheckpointError(Exception):
    """A checkpoint is of another version. The run goes on from its draws, after a new warm-up."""


def to_data(value: Any) -> Any:
    """A copy as plain data."""
    if isinstance(value, Stateful):
        return value.checkpoint()
    if isinstance(value, np.random.Generator):
        return to_data(value.bit_generator.state)
    if (fields := _fields(value)) is not None and all(isinstance(name, str) for name in fields):
        return {name: to_data(x) for name, x in fields.items()}
    if isinstance(value, tuple | list):
        return [to_data(x) for x in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.copy(order="K")  # sums depend on the order in memory
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return value
    raise TypeError(
        f"a checkpoint can't hold this {type(value).__name__}: it takes numbers, text, arrays, "
        "generators and Stateful objects, and tuples, lists, records and dicts by name of those"
    )


def from_data(data: Any, like: Any) -> Any:
    """The value that `data` was made from. `like` is of its kind, and may be changed in place."""
    if data is None:
        return None
    if isinstance(like, Stateful):
        like.restore(data)
        return like
    if isinstance(like, np.random.Generator):
        like.bit_generator.state = data
        return like
    if isinstance(like, dict):
        return {key: from_data(x, like.get(key)) for key, x in data.items()}
    if (fields := _fields(like)) is not None:
        return type(like)(
            **{k: from_data(data[k], x) if k in data else x for k, x in fields.items()}
        )
    if isinstance(like, tuple | list) and isinstance(data, list):
        first = like[0] if like else None
        likes = like if len(like) == len(data) else [copy.deepcopy(first) for _ in data]
        return type(like)(map(from_data, data, likes))
    return to_data(data)


def _objects_in(value: Any) -> int:
    """Records, generators and the like, which come back as dicts if there is none to copy."""
    if isinstance(value, Stateful | np.random.Generator):
        return 1
    if (fields := _fields(value)) is not None:
        return (not isinstance(value, dict)) + sum(map(_objects_in, fields.values()))
    return sum(map(_objects_in, value)) if isinstance(value, tuple | list) else 0


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None
