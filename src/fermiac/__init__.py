"""Fast, checked Monte Carlo for functions written in ordinary NumPy and SciPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fermiac.errors import ConvergenceError as ConvergenceError
from fermiac.errors import ConvergenceWarning as ConvergenceWarning
from fermiac.errors import InputError as InputError

if TYPE_CHECKING:
    from fermiac.results.draws import Draws as Draws
    from fermiac.results.estimate import Estimate as Estimate

# A family is imported when first used, so that a program pays only for what it calls.
_FAMILIES: dict[str, tuple[str, ...]] = {
    "results.draws": ("Draws",),
    "results.estimate": ("Estimate",),
}
_HOMES = {name: module for module, names in _FAMILIES.items() for name in names}

__all__ = ["ConvergenceError", "ConvergenceWarning", "InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fermiac' has no attribute {name!r}")
    return getattr(import_module(f"fermiac.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
