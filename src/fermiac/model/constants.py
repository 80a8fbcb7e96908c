"""The numbers written in a function, or captured by it: likely places for a narrow feature.

They are only a hint of where to look. The same function can be spelled without them, so nothing
that a method promises may depend on them.
"""

import contextlib
import functools
import types
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from fermiac.model.parameters import Floats

_MOST_OBJECTS = 1000
_MOST_ENTRIES = 4096  # of one array
_LIBRARIES = ("numpy", "scipy", "pandas", "fermiac.")
_PARAMETERS = ("args", "kwds", "dataset", "x", "_parameters", "_histogram")  # of SciPy's objects


def constants_in(*things: Any) -> list[Floats]:
    """The numbers and arrays that these functions or objects hold, however indirectly."""
    found: list[Any] = []
    waiting, seen = deque(things), dict[int, Any]()
    while waiting and len(seen) < _MOST_OBJECTS:
        item = waiting.popleft()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if _is_number(item):
            found.append(np.array(float(item)))
        elif isinstance(item, np.ndarray | np.number) or hasattr(type(item), "to_numpy"):
            if (array := np.asarray(item)).dtype.kind in "iuf":
                part = array if array.size <= _MOST_ENTRIES else array.flat[:_MOST_ENTRIES]
                found.append(part.astype(float))
        elif isinstance(item, list | tuple) and all(map(_is_number, item[:_MOST_ENTRIES])):
            found.append(np.array(item[:_MOST_ENTRIES], float))
        else:
            waiting.extend(_parts(item))
    return found


def signed_numbers(constants: list[Floats]) -> Floats:
    """Their finite entries and 0, with both signs, sorted."""
    numbers = np.concatenate([np.zeros(1), *constants], axis=None)
    numbers = numbers[np.isfinite(numbers)]
    # Without counts, np.unique first spends 10 ms importing np.ma.
    return np.unique(np.concatenate([numbers + 0.0, 0.0 - numbers]), return_counts=True)[0]


def numbers_in(function: Any) -> Floats:
    """The `signed_numbers` that a function holds."""
    return signed_numbers(constants_in(function))


def _is_number(item: Any) -> bool:
    return isinstance(item, float) or (isinstance(item, int) and abs(item) < 2**1000)


def _parts(item: Any) -> Iterable[Any]:
    if isinstance(item, dict):
        item = list(item.values())
    if isinstance(item, list | tuple):
        return item[:_MOST_OBJECTS]
    if isinstance(item, types.CodeType):
        return item.co_consts
    if isinstance(item, types.CellType):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            return [item.cell_contents]
    if isinstance(item, types.MethodType):
        return item.__self__, item.__func__
    if isinstance(item, functools.partial):
        return item.func, item.args, item.keywords
    if isinstance(item, types.ModuleType | type):
        return ()
    attributes = getattr(item, "__dict__", {})
    if str(getattr(item, "__module__", "")).startswith(_LIBRARIES):
        return [attributes.get(name) for name in _PARAMETERS]
    if not isinstance(item, types.FunctionType):
        return *attributes.values(), vars(type(item)).get("__call__")
    cells = item.__closure__ or ()
    named = map(item.__globals__.get, _names(item.__code__))
    return item.__code__, item.__defaults__, item.__kwdefaults__, *cells, *named


def _names(code: types.CodeType) -> list[str]:
    inner = [_names(part) for part in code.co_consts if isinstance(part, types.CodeType)]
    return [name for names in (code.co_names, *inner) for name in names]
