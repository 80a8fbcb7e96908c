"""The settings of a call of `sample`, as text that stays the same from release to release.

A method is known by its public name and by those of its options that are not at their defaults, so
neither a new option nor a new name for a class changes it. Functions are all alike here, and are
told apart by their values in `fingerprint.py`.
"""

import dataclasses
import hashlib
import inspect
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import fermiac
from fermiac.mcmc.method import Method

_LONGEST = 200  # characters

Shown = Callable[[Any, str], tuple[str, tuple[str, ...]]]
"""From a method and its public name: its name here, and the options listed even at defaults."""


def described(value: Any, shown: Shown = lambda method, name: (name, ())) -> str:
    def part(item: Any) -> str:
        return described(item, shown)

    if isinstance(value, np.ndarray):
        small = value.size <= 4 or value.dtype.hasobject
        text = repr(value.tolist()) if small else f"array {_digest(None, value)}"
    elif isinstance(value, Method):
        name, listed = shown(value, _public_name(value))
        options = _options(value, listed).items()
        text = f"{name}({', '.join(f'{key}={part(item)}' for key, item in options)})"
    elif dataclasses.is_dataclass(value) and not callable(value):
        fields = (f"{f.name}={part(getattr(value, f.name))}" for f in dataclasses.fields(value))
        text = f"{type(value).__name__}({', '.join(fields)})"
    elif isinstance(value, Mapping):
        text = "{" + ", ".join(f"{key!r}: {part(item)}" for key, item in value.items()) + "}"
    elif isinstance(value, list | tuple):
        text = "[" + ", ".join(map(part, value)) + "]"
    elif hasattr(value, "dist") and hasattr(value, "kwds"):  # SciPy's frozen distributions
        text = f"{value.dist.name}({part(value.args)}, {part(value.kwds)})"
    elif hasattr(value, "mean") and hasattr(value, "cov"):
        text = f"{type(value).__name__}({part(value.mean)}, {part(value.cov)})"
    elif callable(value):
        text = "a function"
    else:
        plain = value.item() if isinstance(value, np.generic) else value
        text = re.sub(r" at 0x\w+", "", repr(plain))
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}... {_digest(text)}"


def _public_name(value: Any) -> str:
    """Methods of the user's own are all alike, since they may be renamed at any time."""
    for kind in type(value).__mro__:
        if kind.__module__.startswith("fermiac.") and not inspect.isabstract(kind):
            if getattr(fermiac, kind.__name__, None) is kind:
                return str(kind.__name__)
            return next((n for n in fermiac.__all__ if getattr(fermiac, n) is kind), "custom")
    return "custom"


def _options(value: Any, shown: tuple[str, ...]) -> dict[str, Any]:
    """The arguments of its constructor that it keeps under their own names."""
    defaults = {name: p.default for name, p in inspect.signature(type(value)).parameters.items()}
    for field in getattr(value, "__dataclass_fields__", {}).values():
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    changed = [
        name
        for name, default in defaults.items()
        if hasattr(value, name) and not _is_default(getattr(value, name), default)
    ]
    return {name: getattr(value, name) for name in (*shown, *sorted(changed))}


def _is_default(value: Any, default: Any) -> bool:
    if default is inspect.Parameter.empty:
        return False
    return value is default or (not callable(value) and described(value) == described(default))


def _digest(text: str | None, *arrays: np.ndarray) -> str:
    total = hashlib.sha256(json.dumps([text, [(x.shape, x.dtype.str) for x in arrays]]).encode())
    for array in arrays:
        total.update(array.tobytes())
    return total.hexdigest()[:12]
