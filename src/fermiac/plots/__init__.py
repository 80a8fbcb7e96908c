"""Pictures of results.

A class names its module here. That has `KINDS`, functions of the result and keyword options, and
`default(result, options)` to pick one, unless that is always the first.
"""

import inspect
from importlib import import_module
from typing import Any

import matplotlib.pyplot as plt

from fermiac.errors import InputError


def plot(result: Any, home: str, kind: str | None, options: dict[str, Any]) -> Any:
    module = import_module(f"{__name__}.{home}")
    if kind is None:
        kind = (
            module.default(result, options)
            if hasattr(module, "default")
            else next(iter(module.KINDS))
        )
    if not (isinstance(kind, str) and kind in module.KINDS):
        raise InputError(f"kind must be one of {', '.join(map(repr, module.KINDS))}, not {kind!r}")
    _, *known = inspect.signature(module.KINDS[kind]).parameters
    if unknown := options.keys() - known:
        raise InputError(
            f"the {kind!r} plot has no option {min(unknown)!r}; it takes {', '.join(known)}"
        )
    before = set(plt.get_fignums())
    try:
        return module.KINDS[kind](result, **options)
    except Exception:
        for number in set(plt.get_fignums()) - before:
            plt.close(number)
        raise
