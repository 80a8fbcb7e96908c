"""Tells whether a call of `sample` is the one that made a store.

Functions are compared by their values, so it makes no difference whether they can be traced, or how
their data reaches them.
"""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from fermiac.backends.kernel import Streams
from fermiac.mcmc.checkpoints.snapshot import digest
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts, finite_positions
from fermiac.tracing.trees import leaves

_FEW, _MANY = 4, 4096  # points
_MOST_VALUES, _MOST_WORK = 1 << 16, 1e8
_LONGEST = 200  # characters
_ROUNDING = 1e-12
_NOISE = 20  # times the largest difference that was seen between two calls


def described(value: Any) -> str:
    """The same in every process. Functions are all alike here."""
    if isinstance(value, np.ndarray):
        small = value.size <= 4 or value.dtype.hasobject
        text = repr(value.tolist()) if small else f"array {digest(None, [value])[:12]}"
    elif dataclasses.is_dataclass(value) and not callable(value):
        fields = (
            f"{f.name}={described(getattr(value, f.name))}" for f in dataclasses.fields(value)
        )
        text = f"{type(value).__name__}({', '.join(fields)})"
    elif isinstance(value, Mapping):
        text = "{" + ", ".join(f"{key!r}: {described(item)}" for key, item in value.items()) + "}"
    elif isinstance(value, list | tuple):
        text = "[" + ", ".join(map(described, value)) + "]"
    elif hasattr(value, "dist") and hasattr(value, "kwds"):  # SciPy's frozen distributions
        text = f"{value.dist.name}({described(value.args)}, {described(value.kwds)})"
    elif hasattr(value, "mean") and hasattr(value, "cov"):
        text = f"{type(value).__name__}({described(value.mean)}, {described(value.cov)})"
    elif callable(value):
        text = "a function"
    else:
        text = re.sub(
            r" at 0x\w+", "", repr(value.item() if isinstance(value, np.generic) else value)
        )
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}... {digest(text, [])[:12]}"


def few_or_many(target: Target) -> int:
    """How many points to compare at."""
    if not target.compiled:
        return _FEW
    affordable = min(_MOST_VALUES / target.space.dimension, _MOST_WORK / (target.cost + 1))
    return int(np.clip(affordable, 8 * _FEW, _MANY))


def first_points(target: Target, given: Floats | None) -> Floats:
    """Where the density is finite, if such points can be found."""
    free = np.full((1, target.space.dimension), np.nan)
    try:
        with _uncounted(target):
            rng = np.random.default_rng(0)
            return finite_positions(target, free if given is None else given, _FEW, rng)[0]
    except Exception:  # the run itself will meet the fault, and say what it is
        return free[:0]


def wide_points(target: Target, starts: Starts) -> Floats:
    """From the starts to far beyond them, where a changed bound or prior shows."""
    count, rng = few_or_many(target), np.random.default_rng(0)
    points = np.resize(starts.positions, (count, target.space.dimension))
    if not target.compiled:
        return points
    spreads = np.geomspace(0.1, 100, count)[:, None] * starts.widths * ~target.space.discrete
    return np.asarray(points + spreads * rng.standard_normal(points.shape))


def densities(target: Target, points: Floats) -> Floats:
    if not len(points):
        return np.zeros(0)
    with _uncounted(target), target.probing():
        return target.evaluate(points)


def helper_values(target: Target, points: Floats) -> Floats:
    """What the user's conditionals and proposals draw, from a fixed seed."""
    values, parts = target.space.natural(points)[0], [np.zeros(0)]
    for function, point in target.helpers:
        streams = Streams.new(np.random.SeedSequence(0), len(points))
        parts += [np.ravel(x) for x in leaves(function.batch(point(values), streams))]
    return np.concatenate(parts, dtype=float)


def gap(a: Floats, b: Floats) -> float:
    """The largest difference between finite values."""
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(abs(a - b), posinf=0).max(initial=0))


def differ(old: Floats, new: Floats, noise: float, rounding: float = _ROUNDING) -> Any:
    """Where two sets of values differ by more than they would by chance."""
    if old.shape != new.shape:
        return np.ones(1, bool)
    # NaN may have been a call that failed by chance.
    return ~(np.isclose(old, new, rounding, rounding + _NOISE * noise) | np.isnan(old))


@contextmanager
def _uncounted(target: Target) -> Iterator[None]:
    """A stored run counts its evaluations as any other does, however often it is resumed."""
    before = target.evaluations
    try:
        yield
    finally:
        target.evaluations = before
