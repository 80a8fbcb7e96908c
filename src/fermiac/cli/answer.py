"""What a verb hands back."""

import json
import math
from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass
class Answer:
    text: str
    facts: dict[str, Any]
    """For --json."""
    plot: Callable[[str | None], Any]
    write: Callable[[Path], None] | None = None
    """For --out. The path's suffix names the format."""
    failure: str = ""
    """Why the command fails, although it has something to show."""

    def json(self) -> str:
        return json.dumps(_plain(self.facts), allow_nan=False)


def attributes(owner: object, *names: str) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names}


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Those of the options that the user set, so that the library's defaults hold for the rest."""
    return {name: value for name, value in attributes(options, *names).items() if value is not None}


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, np.ndarray | np.generic):
        is_float = value.dtype.kind == "f"
        return (np.where(np.isfinite(value), value, np.array(None)) if is_float else value).tolist()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
