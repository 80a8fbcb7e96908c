"""`scipy.stats`: finds the table entry behind a distribution's method, frozen or not."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from fermiac.graph.nodes import known
from fermiac.tracing.numpy.masked import entrywise
from fermiac.tracing.rules import Rule, implements
from fermiac.tracing.scipy.stats.continuous import CONTINUOUS
from fermiac.tracing.scipy.stats.discrete import DISCRETE
from fermiac.tracing.scipy.stats.family import Traced, Univariate, generator, real
from fermiac.tracing.scipy.stats.multivariate import MULTIVARIATE
from fermiac.tracing.tracer import UntraceableError, is_traced, node_of, traced

UNIVARIATE = CONTINUOUS | DISCRETE
_CLASSIC = (stats.rv_continuous, stats.rv_discrete)
_FREEZING = ("__call__", "freeze")
_DRAWING = ("rvs", "sample", "resample")


class NewStyle(Univariate):
    """The same methods under the names that `scipy.stats.Normal` and its kin give them."""

    ccdf, logccdf = Univariate.sf, Univariate.logsf
    icdf, iccdf = Univariate.ppf, Univariate.isf

    def sample(self, shape: Any = (), *, rng: Any = None) -> Any:
        return self.rvs((*np.broadcast_shapes(shape), *self.batch_shape), rng)


_NEW_STYLE: dict[str, Callable[..., NewStyle]] = {
    "Normal": lambda *, mu=0, sigma=1: NewStyle(UNIVARIATE["norm"], [], mu, sigma),
    "Uniform": lambda *, a, b: NewStyle(UNIVARIATE["uniform"], [], a, real(b) - real(a)),
    "Logistic": lambda: NewStyle(UNIVARIATE["logistic"], []),
    "Binomial": lambda *, n, p: NewStyle(UNIVARIATE["binom"], [n, p]),
}


def _freezer(dist: Any) -> Callable[..., Traced] | None:
    """What calling an unfrozen distribution does. Types must match: a subclass may differ."""
    if not isinstance(dist, _CLASSIC):
        names = [name for name in MULTIVARIATE if type(dist) is type(getattr(stats, name))]
        return MULTIVARIATE[names[0]][0] if names else None
    model = getattr(stats, dist.name) if dist.name in UNIVARIATE else None
    if model is None or type(dist) is not type(model) or (dist.a, dist.b) != (model.a, model.b):
        return None
    family, shapes = UNIVARIATE[dist.name], (dist.shapes or "").replace(",", " ").split()
    names = [*shapes, "loc"] if family.discrete else [*shapes, "loc", "scale"]

    def freeze(*args: Any, **kwargs: Any) -> Traced:
        given = dict(zip(names, args, strict=False), **kwargs)
        if len(given) < len(args) + len(kwargs) or not set(shapes) <= set(given) <= set(names):
            raise TypeError(f"the parameters of {dist.name} are {', '.join(names)}")
        return Univariate(family, [given.pop(name) for name in shapes], **given)

    return freeze


def frozen(dist: Any) -> Traced | None:
    """The traced form of a frozen or new-style SciPy distribution, if it is of a known family."""
    kind = type(dist)
    if not kind.__module__.startswith("scipy.stats"):
        return None
    if isinstance(dist, stats.distributions.rv_frozen):
        freeze = _freezer(dist.dist)
        return freeze(*dist.args, **dist.kwds) if freeze else None
    if entry := MULTIVARIATE.get(kind.__name__.removesuffix("_frozen")):
        # SciPy 1.15's multivariate_t doesn't keep `allow_singular`.
        return entry[0](*(getattr(dist, name, True) for name in entry[1]))
    if make := _NEW_STYLE.get(kind.__name__.removeprefix("Standard")):
        names = () if kind.__name__.startswith("Standard") else inspect.signature(make).parameters
        return make(**{name: getattr(dist, name) for name in names})
    return None


def is_discrete(dist: Any) -> bool:
    """Of a univariate distribution. SciPy doesn't export the new style's base classes."""
    kinds = {kind.__name__ for kind in type(getattr(dist, "dist", dist)).__mro__}
    return bool(kinds & {"rv_discrete", "DiscreteDistribution"})


def _unfrozen_call(method: Any, freeze: Callable[..., Traced], *args: Any, **kwargs: Any) -> Any:
    """Sort the arguments into the distribution's and the method's own."""
    name, dist = method.__name__, method.__self__
    if name in _FREEZING:
        (result := freeze(*args, **kwargs)).check()
        return result
    given = inspect.signature(method).bind(*args, **kwargs)
    given.apply_defaults()
    named = dict(given.arguments)
    rest = list(named.pop("args", ()))
    named.update(**named.pop("kwds", {}), **named.pop("kwargs", {}))
    if name == "rvs":
        size = named.pop("size", None)
        if rest and len(rest) > dist.numargs + 1 + isinstance(dist, stats.rv_continuous):
            size = rest.pop()
        own = [size, named.pop("random_state", None)]
    else:
        own = [named.pop(point) for point in ("x", "k", "q") if point in named]
    return getattr(freeze(*rest, **named), name)(*own)


def _traced_call(method: Any, *args: Any, **kwargs: Any) -> Any:
    if freeze := _freezer(method.__self__):
        return _unfrozen_call(method, freeze, *args, **kwargs)
    if dist := frozen(method.__self__):
        return getattr(dist, method.__name__)(*args, **kwargs)
    owner = getattr(method.__self__, "dist", method.__self__)
    raise UntraceableError(f"{type(owner).__name__}.{method.__name__} can't be compiled")


def _unless_fixed(function: Any, rule: Rule) -> Rule:
    """Leave work on constants to SciPy, which has every family and method."""

    def call(*args: Any, **kwargs: Any) -> Any:
        values = [*args, *kwargs.values()]
        if any(is_traced(x) and known(node_of(x)) is None for x in values):
            return rule(*args, **kwargs)
        values = [np.array(known(node_of(x)))[()] if is_traced(x) else x for x in values]
        return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

    return call


def rule_for_method(method: Any) -> Rule:
    """The traced version of a bound method of one of `scipy.stats`' objects."""
    if method.__name__ not in _DRAWING:
        rule = _unless_fixed(method, functools.partial(_traced_call, method))
        univariate = isinstance(getattr(method.__self__, "dist", method.__self__), _CLASSIC)
        return entrywise(rule) if univariate and method.__name__ not in _FREEZING else rule

    def draw(*args: Any, **kwargs: Any) -> Any:
        generator(kwargs.get("random_state", kwargs.get("rng", args[-1] if args else None)))
        return _traced_call(method, *args, **kwargs)

    return draw


@implements(stats.gaussian_kde.logpdf)
def _kde_logpdf(kde: Any, x: Any) -> Any:
    points = np.atleast_2d(real(x))
    if points.shape == (1, kde.d):
        points = points.T
    whiten = np.linalg.inv(np.linalg.cholesky(kde.covariance))
    offsets = (whiten @ points)[:, :, None] - (whiten @ kde.dataset)[:, None]
    terms = np.log(kde.weights) - 0.5 * np.sum(offsets**2, axis=0)
    constant = np.log(whiten.diagonal()).sum() - 0.5 * kde.d * np.log(2 * np.pi)
    return traced(special.logsumexp, terms, axis=1) + constant


@implements(stats.gaussian_kde.evaluate, stats.gaussian_kde.pdf)
def _kde_pdf(kde: Any, x: Any) -> Any:
    return np.exp(_kde_logpdf(kde, x))


for _name, _make in _NEW_STYLE.items():
    if hasattr(stats, _name):  # the last two are not in SciPy 1.15
        implements(getattr(stats, _name))(_unless_fixed(getattr(stats, _name), _make))
