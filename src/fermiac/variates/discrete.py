"""Draws from finitely many outcomes, by the alias method."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.pointwise import (
    FEW,
    Floats,
    Integers,
    Rows,
    look_up,
    one_per_lane,
    padded,
)
from fermiac.results.display import printable
from fermiac.tracing.control import get_row
from fermiac.tracing.tracer import Array, Tracer, node_of
from fermiac.variates.alias import alias_table, draw_index
from fermiac.variates.sampler import Law, Sampler, entrywise

_SHOWN = 6


class Discrete(Sampler):
    """Draws from finitely many outcomes, by Walker's alias method.

    Parameters
    ----------
    weights : array_like, dict or pandas.Series
        In proportion to the probabilities. A dict or Series supplies its labels as the values.
    values : sequence, optional
        The outcomes: numbers, rows of numbers, text or any objects. By default 0, 1, ...

    Attributes
    ----------
    probabilities : ndarray
        The weights over their sum.

    Examples
    --------
    >>> import fermiac as fm
    >>> fm.Discrete([1, 0], values=["heads", "tails"]).sample(2).tolist()
    ['heads', 'heads']
    """

    _pictures = "discrete"

    def __init__(self, weights: Any, values: Any = None) -> None:
        labels: Any
        if isinstance(weights, Mapping):
            labels, weights = list(weights), list(weights.values())
        else:
            labels = weights.index if hasattr(weights, "iloc") else None
        self.probabilities = _probabilities(weights)
        values = labels if values is None else values
        self._values = None if values is None else _outcomes(values, len(self.probabilities))
        self.shape = () if self._values is None else self._values.shape[1:]

    @property
    def values(self) -> NDArray[Any]:
        """The outcomes, in the order of `probabilities`."""
        return np.arange(len(self.probabilities)) if self._values is None else self._values

    @functools.cached_property
    def _table(self) -> Integers:
        return alias_table(self.probabilities)

    @functools.cached_property
    def _running_total(self) -> Floats:
        return np.cumsum(self.probabilities)

    def _searched(self, n: int, seed: np.random.SeedSequence) -> NDArray[Any]:
        """For a few draws among very many outcomes, which wouldn't repay building the table."""
        upto = self._running_total
        u = 1 - np.random.default_rng(seed).random(n)
        return np.asarray(upto.searchsorted(u * upto[-1]))

    @functools.cached_property
    def _few(self) -> Any:
        return one_per_lane(functools.partial(draw_index, self._table))

    @property
    def _in_lanes(self) -> bool:
        """Whether a kernel can look the values up itself, which saves a pass and its memory."""
        return (
            self._values is not None and not self.shape and self._values.dtype in (float, np.int64)
        )

    @functools.cached_property
    def _rows(self) -> Rows:
        table = Tracer(node_of(self._table))
        values = Tracer(node_of(padded(self.values))) if self._in_lanes else None

        def draw(rng: Any, _: None) -> tuple[Array, None]:
            index = draw_index(table, rng)
            return index if values is None else look_up(values, index), None

        return Rows.of(draw)

    def _sample(self, n: int, seed: np.random.SeedSequence) -> NDArray[Any]:
        draws: NDArray[Any]
        if n > FEW:
            draws = self._rows(n, seed)[0]
        else:
            draws = (self._searched if len(self.probabilities) > 2 * FEW else self._few)(n, seed)
        if self._values is None or (n > FEW and self._in_lanes):
            return draws
        return self._values.take(draws, axis=0)

    def traced_distribution(self) -> Law:
        if self.values.dtype.kind not in "biuf":
            raise InputError(
                "a Discrete used as a distribution needs numbers as its values: leave values= out, "
                "and look the labels up by index"
            )
        possible = self.probabilities > 0
        values = self.values[possible].astype(float if self.values.dtype.kind == "f" else np.int64)
        distinct, which = np.unique(values, axis=0 if self.shape else None, return_inverse=True)
        chances: Any = np.bincount(which.ravel(), self.probabilities[possible])
        table, upto, logs = alias_table(chances), np.cumsum(chances), np.log(chances)

        def log_mass(x: Array) -> Array:
            index = np.searchsorted(Tracer(node_of(distinct)), x)
            return np.where(get_row(distinct, index) == x, get_row(logs, index), -np.inf)

        def log_mass_of_row(x: Array) -> Array:
            same = np.all((x == distinct).reshape(len(distinct), -1), axis=1)
            return np.max(np.where(same, logs, -np.inf))

        def quantile(u: Array) -> Array:
            return get_row(distinct, np.searchsorted(Tracer(node_of(upto)), u))

        return Law(
            (distinct.min(0).astype(float), distinct.max(0).astype(float)),
            lambda rng: get_row(distinct, draw_index(table, rng)),
            log_mass_of_row if self.shape else entrywise(log_mass),
            None if self.shape else entrywise(quantile),
            self.shape,
            discrete=True,
        )

    def _facts(self) -> dict[str, str]:
        count = len(self.probabilities)
        values = range(count) if self._values is None else self._values
        shown = [
            f"{printable(x)}: {p:.4g}"
            for x, p in zip(values, self.probabilities[:_SHOWN], strict=False)
        ]
        return {
            "outcomes": f"{count:,}",
            "probabilities": ", ".join(shown + ["..."] * (count > _SHOWN)),
        }


def _probabilities(given: Any) -> Floats:
    try:
        if np.iscomplexobj(given) or (hasattr(given, "filled") and np.ma.is_masked(given)):
            raise TypeError("some are complex or masked")
        weights = np.array(given, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"weights must be a list of real numbers: {error}") from None
    if weights.ndim != 1 or not len(weights):
        raise InputError(f"weights must be a list of numbers, not of shape {weights.shape}")
    greatest = weights.max()
    if not (weights.min() >= 0 and greatest < np.inf):
        i = np.argmin((weights >= 0) & (weights < np.inf))
        raise InputError(
            f"weights must be finite and not negative, but weights[{i}] is {weights[i]}"
        )
    if greatest == 0:
        raise InputError("weights are all 0: at least one must be positive")
    weights /= greatest  # or the sum could overflow
    weights /= weights.sum()
    weights.flags.writeable = False
    return weights


def _outcomes(given: Any, count: int) -> NDArray[Any]:
    if isinstance(given, set | frozenset) or not hasattr(given, "__len__"):
        raise InputError(f"values must be a list or an array, not {type(given).__name__}")
    if len(given) != count:
        raise InputError(f"there are {count:,} weights but {len(given):,} values")
    if hasattr(given, "__array__"):
        return np.array(given)
    try:
        values = np.array(list(given))
        # NumPy would turn [1, "a"] into text.
        if values.dtype.kind not in "US" or all(isinstance(x, str) for x in given):
            return values
    except ValueError:  # rows of unequal lengths
        pass
    return np.fromiter(given, object, count)
