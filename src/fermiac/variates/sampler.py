"""What all samplers of independent draws share."""

import functools
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.graph.nodes import Shape
from fermiac.model.arguments import Seed, seed_sequence, whole_number
from fermiac.model.pointwise import require_room
from fermiac.results.plottable import Plottable
from fermiac.tracing.control import map_rows
from fermiac.tracing.distribution import Distribution
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array, Tracer, node_of


class Sampler(Plottable, ABC):
    shape: Shape = ()
    """Of one draw."""

    def sample(self, n: int | tuple[int, ...], seed: Seed = None) -> NDArray[Any]:
        """Independent draws.

        Parameters
        ----------
        n : int or tuple of int
            How many. A tuple gives that shape of draws.
        seed : int, SeedSequence or Generator, optional
            The same seed gives the same result.

        Returns
        -------
        ndarray of shape (n, *shape)
            `shape` is that of one draw.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.Discrete([1, 2, 3]).sample((2, 5), seed=1).shape
        (2, 5)
        """
        counts = [whole_number("n", k, least=0) for k in (n if isinstance(n, tuple) else (n,))]
        total = int(np.prod(counts, dtype=object))
        require_room(total, self.shape)
        draws = self._sample(max(total, 1), seed_sequence(seed))[:total]
        return draws.reshape(*counts, *draws.shape[1:])

    @abstractmethod
    def _sample(self, n: int, seed: np.random.SeedSequence) -> NDArray[Any]: ...

    @abstractmethod
    def traced_distribution(self) -> Distribution:
        """The form in which the library's other methods use this sampler."""

    @abstractmethod
    def _facts(self) -> dict[str, str]: ...

    def __repr__(self) -> str:
        facts = self._facts()
        width = max(map(len, facts))
        lines = [f"  {name.ljust(width)}  {text}" for name, text in facts.items()]
        return "\n".join([f"{type(self).__name__} sampler", *lines])

    def _repr_html_(self) -> str:
        from html import escape

        rows = "".join(
            f"<tr><th>{name}</th><td>{escape(text)}</td></tr>"
            for name, text in self._facts().items()
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{type(self).__name__} sampler</p>'
            f"<table>{rows}</table></div>"
        )

    def __getstate__(self) -> bytes:
        import cloudpickle

        return bytes(cloudpickle.dumps(without_caches(self)))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


def without_caches(owner: object) -> dict[str, Any]:
    """The state to pickle: traced and compiled code is made again when it is needed."""
    return {
        name: value
        for name, value in vars(owner).copy().items()
        if not isinstance(getattr(type(owner), name, None), functools.cached_property)
    }


@dataclass(frozen=True)
class Law:
    """A `Distribution`."""

    support: tuple[Any, Any]
    draw: Callable[[Generator], Array]
    log_density: Callable[[Array], Array]
    quantile: Callable[[Array], Array] | None
    shape: Shape = ()
    discrete: bool = False
    compiled: bool = True


def entrywise(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """A traced function of a scalar, made to take arrays as well."""

    def apply(x: Array) -> Array:
        x = Tracer(node_of(x))
        return map_rows(function, x.ravel()).reshape(x.shape) if x.shape else function(x)

    return apply


def only_one(**functions: Any) -> tuple[str, Callable[..., Any]]:
    """The name and value of the one keyword that was given."""
    given = [(name, value) for name, value in functions.items() if value is not None]
    if len(given) != 1:
        raise InputError(f"give exactly one of {', '.join(name + '=' for name in functions)}")
    name, function = given[0]
    if not callable(function):
        raise InputError(f"{name} must be a function, not {type(function).__name__}")
    return name, function


def limits(support: Any, shape: Shape = ()) -> tuple[Any, Any]:
    """`support` as two floats, or two arrays of that shape. None means no limit."""
    try:
        lower, upper = (None, None) if support is None else support
        low = np.broadcast_to(np.asarray(-np.inf if lower is None else lower, float), shape)
        high = np.broadcast_to(np.asarray(np.inf if upper is None else upper, float), shape)
    except (TypeError, ValueError):
        each = f"numbers or arrays of shape {shape}" if shape else "numbers"
        raise InputError(f"support must be (lower, upper), two {each}, not {support!r}") from None
    if not (low < high).all():
        raise InputError(f"support must be (lower, upper) with lower < upper, not {support!r}")
    return (low.copy(), high.copy()) if shape else (float(low), float(high))


def interval_text(support: tuple[float, float]) -> str:
    return "({:.10g}, {:.10g})".format(*support)
