"""`.plot()` for every kind of result."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar

from fermiac.results.quantiles import Floats


class Plottable:
    _pictures: ClassVar[str]
    """The module of `fermiac.plots` that draws this class. It loads Matplotlib, so it waits."""

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """Draw a picture, and return its Matplotlib `Axes`, or its `Figure` if it has several.

        Either way, ``result.plot().figure.savefig("picture.pdf")`` saves it. `ax=` draws into
        your own axes. docs/plots.md lists each `kind` and its options, as does the error for an
        unknown one.
        """
        return import_module("fermiac.plots").plot(self, self._pictures, kind, options)


@dataclass(frozen=True)
class Curve:
    """The user's function of one or two numbers, kept for pictures. A pickle holds None instead."""

    at: Callable[[Floats], Floats]
    """Takes a row for each point."""
    limits: Floats | None = None
    """Of an integral: (lower, upper) for each coordinate."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()
