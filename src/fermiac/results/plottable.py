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
        """Draw a picture.

        docs/plots.md lists each `kind` and its options, as does the error for an unknown one.

        Parameters
        ----------
        kind : str, optional
            Which picture. The default depends on what is drawn.
        **options
            Those of that kind. ``ax=`` draws into your own axes.

        Returns
        -------
        matplotlib Axes, or Figure if there are several
            Either way, ``.figure.savefig("picture.pdf")`` saves it.

        Examples
        --------
        >>> import fermiac as fm
        >>> import matplotlib.pyplot as plt
        >>> axes = fm.Discrete([1, 2, 3]).plot(seed=1)
        >>> plt.close(axes.figure)
        """
        return import_module("fermiac.plots").plot(self, self._pictures, kind, options)


@dataclass(frozen=True, eq=False)
class Curve:
    """The user's function of one or two numbers, kept for pictures. A pickle holds None instead."""

    at: Callable[[Floats], Floats]
    """Takes a row for each point."""
    limits: Floats | None = None
    """Of an integral: (lower, upper) for each coordinate."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()
