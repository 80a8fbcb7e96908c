"""Plain data as one file, without pickle: a NumPy .npz whose entry `tree` is JSON text.

In that text, `{"array": name}` and `{"scalar": name}` stand for other entries, and
`{"dict": {...}}` for a dict. Everything else is itself.
"""

import io
import json
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray


class UnreadableError(Exception):
    """A file is missing, cut short, or fails its checksums."""


def packed(data: Any) -> bytes:
    """Of dicts with text keys, lists, arrays, numbers, text and None."""
    arrays: dict[str, Any] = {}

    def encoded(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            arrays[name := str(len(arrays))] = value
            return {"array" if isinstance(value, np.ndarray) else "scalar": name}
        if isinstance(value, dict):
            return {"dict": {key: encoded(item) for key, item in value.items()}}
        return [encoded(item) for item in value] if isinstance(value, list | tuple) else value

    tree, file = json.dumps(encoded(data)).encode(), io.BytesIO()
    np.savez(file, tree=np.frombuffer(tree, np.uint8), **arrays)
    return file.getvalue()


def unpacked(content: bytes) -> Any:
    def decoded(form: Any) -> Any:
        match form:
            case {"array": name}:
                return arrays[name]
            case {"scalar": name}:
                return arrays[name][()]
            case {"dict": items}:
                return {key: decoded(item) for key, item in items.items()}
            case [*items]:
                return [decoded(item) for item in items]
        return form

    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            arrays: dict[str, NDArray[Any]] = dict(file)
        return decoded(json.loads(arrays["tree"].tobytes()))
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise UnreadableError(repr(error)) from error
