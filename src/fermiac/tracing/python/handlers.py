"""The table of builtins and operators that the interpreter carries out itself.

A handler takes the machine and the call's arguments as they are. It may return NotImplemented to
have the call treated like any other library's.
"""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

_H = TypeVar("_H", bound=Callable[..., Any])

HANDLERS: dict[int, Callable[..., Any]] = {}
"""By the `id` of the callable, since not every callable can be hashed."""


def handles(*callables: Any) -> Callable[[_H], _H]:
    def register(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(map(id, callables), handler))
        return handler

    return register


def load_handlers() -> None:
    for name in ("aggregates", "builtin", "files", "iterables", "operators"):
        importlib.import_module(f"fermiac.tracing.python.{name}")
