"""Whose code a function is: the user's, a library's, or fermiac's own."""

import enum
import functools
import os
import sys
from types import FunctionType
from typing import Any

_STANDARD = (os.path.dirname(enum.__file__), "<frozen")
NUMERICAL = ("numpy", "scipy", "pandas")
_PRELUDES = [f"fermiac.tracing.{x}.prelude" for x in ("python", "python.others", "scipy.ode")]


class Origin(enum.Enum):
    USER = enum.auto()
    INSTALLED = enum.auto()
    """A package that we know nothing of."""
    CORE = enum.auto()
    """The standard library, NumPy, SciPy and pandas."""
    OURS = enum.auto()


def module_of(function: Any) -> str:
    """The name of the module that defines a callable, or its owner's class."""
    if isinstance(module := getattr(function, "__module__", None), str):
        return "math" if module == "math.integer" else module  # split off in Python 3.15
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", function)
    return str((owner if isinstance(owner, type) else type(owner)).__module__)


@functools.lru_cache(maxsize=4096)
def _origin(module: str, filename: str) -> Origin:
    package = module.partition(".")[0]
    if package == "fermiac":
        return Origin.INSTALLED if module in _PRELUDES else Origin.OURS
    if "site-packages" in filename or "dist-packages" in filename:
        return Origin.CORE if package in NUMERICAL else Origin.INSTALLED
    if package in NUMERICAL and not filename.startswith("<"):
        return Origin.CORE
    standard = package in sys.stdlib_module_names and filename.startswith(_STANDARD)
    return Origin.CORE if standard else Origin.USER


def origin_of(function: FunctionType) -> Origin:
    return _origin(str(function.__globals__.get("__name__")), function.__code__.co_filename)


def package_of(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def is_open(function: Any) -> bool:
    """Whether it is Python code that may hold the user's own logic."""
    return type(function) is FunctionType and origin_of(function) in (Origin.USER, Origin.INSTALLED)


def class_attribute(cls: type, name: str) -> Any:
    """An attribute as it is stored in a class or its bases, or None."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def python_method(obj: Any, name: str) -> Any:
    """A special method of an object's class if it has to be interpreted, and otherwise None."""
    method = class_attribute(type(obj), name)
    return method if is_open(method) else None
