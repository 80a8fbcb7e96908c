"""A distribution argument, as the methods see it: traced draws, a log density and quantiles."""

import copy
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.graph.control import Opaque, call_opaque
from fermiac.graph.nodes import FLOAT, INT, Shape, Type, broadcast, cast
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, node_of


class Distribution(Protocol):
    @property
    def shape(self) -> Shape:
        """Of one draw."""

    @property
    def discrete(self) -> bool: ...

    @property
    def support(self) -> tuple[Any, Any]:
        """The least and greatest value of each coordinate: floats, or arrays of `shape`."""

    @property
    def compiled(self) -> bool:
        """False if its methods make opaque calls, which only the NumPy evaluator can run."""

    def draw(self, rng: Generator) -> Array: ...

    def log_density(self, x: Array) -> Array:
        """Of one draw: a scalar, normalised, and -inf outside the support.

        A distribution of scalars applies to each entry of an array, and gives an array.
        """

    @property
    def quantile(self) -> Callable[[Array], Array] | None:
        """Turns independent uniforms of `shape` into a draw, or is None if no formula does."""


@dataclass(frozen=True)
class _Scipy:
    shape: Shape
    discrete: bool
    support: tuple[Any, Any]
    compiled: bool
    draw: Callable[[Generator], Array]
    log_density: Callable[[Array], Array]
    quantile: Callable[[Array], Array] | None = None


def as_distribution(dist: Any, argument: str = "distribution") -> Distribution:
    """Accept a SciPy distribution or one of our samplers; `argument` names it in errors."""
    if hasattr(dist, "traced_distribution"):
        ours: Distribution = dist.traced_distribution()
        return ours
    if "scipy.stats" in sys.modules and _is_from_scipy(dist):
        dist = _frozen(dist, argument)
        return _univariate(dist, argument) if hasattr(dist, "support") else _joint(dist, argument)
    raise InputError(
        f"{argument} must be a SciPy distribution, such as scipy.stats.norm(0, 1), or one of "
        f"fermiac's samplers, not {type(dist).__name__}"
    )


def _is_from_scipy(dist: Any) -> bool:
    kinds = (dist if isinstance(dist, type) else type(dist)).__mro__
    draws = any(hasattr(dist, name) for name in ("rvs", "sample", "resample"))
    return draws and any(kind.__module__.startswith("scipy.stats") for kind in kinds)


def _frozen(dist: Any, argument: str) -> Any:
    if not callable(dist) or hasattr(dist, "resample"):
        return dist
    try:
        return dist()
    except (TypeError, ValueError):
        name = getattr(dist, "name", getattr(dist, "__name__", type(dist).__name__))
        needs = getattr(dist, "shapes", None) or "..."
        raise InputError(
            f"{argument} lacks its parameters: write {name.removesuffix('_gen')}({needs})"
        ) from None


def _method(dist: Any, *names: str) -> Any:
    return next((getattr(dist, name) for name in names if hasattr(dist, name)), None)


def _opaque(batch: Callable[[NDArray[Any]], Any], x: Array, shape: Shape, dtype: str) -> Array:
    def run(values: NDArray[Any]) -> list[NDArray[Any]]:
        return [np.asarray(batch(values), dtype).reshape(len(values), *shape)]

    return Tracer(call_opaque(Opaque(run, (Type(shape, dtype),)), [node_of(x)])[0])


def _univariate(dist: Any, argument: str) -> Distribution:
    """Array parameters make an array of independent coordinates."""
    from fermiac.tracing.scipy.stats import frozen, is_discrete

    low, high = (np.asarray(end, float) for end in dist.support())
    middle = np.asarray(dist.median())
    if np.isnan(low + middle).any():
        raise _invalid(argument)
    shape, discrete = middle.shape, is_discrete(dist)
    dtype = INT if discrete and _has_whole_values(dist, middle) else FLOAT
    traced: Any = frozen(dist)
    if traced and not shape and getattr(getattr(dist, "dist", None), "name", "") == "vonmises":
        # SciPy's density repeats along the whole line, and its quantiles cover one turn.
        low, high = (middle + turn * float(traced.scale) for turn in (-math.pi, math.pi))

    def entrywise(method: Any, dtype: str) -> Callable[[Array], Array]:
        def call(x: Array) -> Array:
            joint = np.broadcast_shapes(np.shape(x), shape)
            return _opaque(method, Tracer(broadcast(node_of(x), joint)), joint, dtype)

        return call

    compiled = traced is not None and bool(traced.family.draw or traced.family.quantile)
    quantile: Any
    if compiled:
        is_quick = traced.family.quantile and not traced.family.by_search
        logpdf, quantile = traced.logpdf, traced.interior_quantile if is_quick else None
    else:
        logpdf = entrywise(dist.logpmf if discrete else dist.logpdf, FLOAT)
        quantile = entrywise(_method(dist, "ppf", "icdf"), dtype)

    def draw(rng: Generator) -> Array:
        if compiled and discrete and dtype == FLOAT:  # SciPy's `rvs` drops a fractional shift
            unshifted = copy.copy(traced)
            unshifted.loc = np.zeros_like(traced.loc)
            return unshifted.rvs(random_state=rng) + traced.loc
        if compiled:
            return traced.rvs(random_state=rng)
        if discrete and _searches_for_quantiles(dist):
            return _seeded(lambda own: dist.rvs(random_state=own), rng, shape, dtype)
        return quantile(rng.random(shape))

    def log_density(x: Array) -> Array:
        return np.sum(logpdf(x)) if shape else logpdf(x)

    support = np.broadcast_to(low, shape)[()], np.broadcast_to(high, shape)[()]
    return _Scipy(shape, discrete, support, compiled, draw, log_density, quantile)


def _searches_for_quantiles(dist: Any) -> bool:
    """SciPy's search is slow, and fails far out in a heavy tail."""
    from scipy.stats import rv_discrete

    return getattr(type(getattr(dist, "dist", None)), "_ppf", None) is rv_discrete._ppf


def _seeded(sample: Callable[[Any], Any], rng: Generator, shape: Shape, dtype: str) -> Array:
    """A NumPy generator for each lane, so that no lane's draw depends on its neighbours."""

    def batch(seeds: NDArray[Any]) -> list[Any]:
        return [sample(np.random.default_rng(seed)) for seed in seeds]

    return _opaque(batch, rng.integers(2**63, size=2), shape, dtype)


def _has_whole_values(dist: Any, middle: NDArray[Any]) -> bool:
    """Not so after a fractional shift, or for a table of any values."""
    table = getattr(getattr(dist, "dist", None), "xk", 0)
    return not (np.any(middle % 1) or np.any(table % 1))


def _joint(dist: Any, argument: str) -> Distribution:
    from fermiac.tracing.scipy.stats import frozen

    if traced := frozen(dist):
        return _tabled_joint(traced, argument)
    by_columns = hasattr(dist, "resample")  # as gaussian_kde has its points

    def sample(size: int, seed: Any) -> Any:
        rng = np.random.default_rng(seed)
        return dist.resample(size, rng).T if by_columns else dist.rvs(size=size, random_state=rng)

    example, density = np.asarray(sample(2, 0)), _method(dist, "logpmf", "logpdf")
    shape = () if by_columns and dist.d == 1 else example.shape[1:]
    dtype = FLOAT if example.dtype.kind == "f" else INT

    def draw(rng: Generator) -> Array:
        return _seeded(lambda own: sample(1, own), rng, shape, dtype)

    def densities(points: NDArray[Any]) -> Any:
        if by_columns:
            return density(points.reshape(-1, dist.d).T)
        return [density(point) for point in points]

    def log_density(x: Array) -> Array:
        if density is None:
            raise InputError(f"{argument} has no density in SciPy, and this method needs one")
        leading = () if shape else np.shape(x)
        return _opaque(densities, x, leading, FLOAT)

    return _Scipy(shape, dtype == INT, (-math.inf, math.inf), False, draw, log_density)


def _tabled_joint(traced: Any, argument: str) -> Distribution:
    def draw(rng: Generator) -> Array:
        return traced.draw(rng, ())

    def log_density(x: Array) -> Array:
        try:
            return np.sum(traced.log_density(Tracer(cast(node_of(x), FLOAT))))
        except UntraceableError:
            raise InputError(f"{argument} has a singular covariance, and so no density") from None

    shape, discrete = traced.event_shape, traced.discrete
    if discrete and np.isnan(float(log_density(np.zeros(shape)))):
        raise _invalid(argument)
    return _Scipy(shape, discrete, traced.ends, True, draw, log_density, traced.quantile)


def _invalid(argument: str) -> InputError:
    return InputError(f"{argument} has invalid parameters; see SciPy's page for that family")
