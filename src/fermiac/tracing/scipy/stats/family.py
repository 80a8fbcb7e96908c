"""What a table entry says about a univariate family, and SciPy's methods built from that.

An entry describes the standard form, inside the support and for valid parameters. Location, scale,
edges and invalid parameters are dealt with here. Tests are made on `x - loc` where that gives
SciPy's answer, and on each parameter at its own shape, so that most are decided while tracing.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fermiac.graph.maths.incomplete import beta_tail
from fermiac.graph.nodes import FLOAT, INT, broadcast, cast, known
from fermiac.tracing.numpy.masked import entrywise
from fermiac.tracing.random import Generator
from fermiac.tracing.random.core import shape_of
from fermiac.tracing.tracer import Array, Tracer, UntraceableError, may_raise, node_of

inf = math.inf
Formula = Callable[..., Any]
NEARLY_NORMAL = 1e18  # degrees of freedom that stand in for infinitely many


def real(x: Any) -> Array:
    return Tracer(cast(node_of(x), FLOAT))


def refuse(wrong: Array, error: Exception) -> None:
    """Raise as SciPy does where any entry is wrong: at once, if that is known while tracing."""
    condition = node_of(np.any(wrong))
    if known(condition):
        raise error
    may_raise(condition, error)


def total(terms: Iterable[Array]) -> Array:
    """The sum, with constants added to each other and small arrays before large ones."""
    groups: dict[tuple[int, bool], Array] = {}
    for term in map(real, terms):
        key = (term.size, known(term.node) is None)
        groups[key] = groups[key] + term if key in groups else term
    return functools.reduce(operator.add, (groups[key] for key in sorted(groups)))


def log_of(x: Array) -> Array:
    """log x, read straight off a log link: `exp(eta)`, or `exposure * exp(eta)` for fixed data."""
    node = node_of(x)
    if node.op == "exp":
        return Tracer(node.args[0])
    if node.op == "multiply":
        for link, factor in (node.args, node.args[::-1]):
            if link.op == "exp" and (fixed := known(factor)) is not None and (fixed > 0).all():
                return Tracer(link.args[0]) + np.log(fixed)
    return np.log(x)


def log1mexp(x: Array) -> Array:
    """log(1 - exp(x)), accurate at both ends (Mächler 2012)."""
    return np.where(x > -math.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_power(exponent: Array, log_base: Array, is_infinite: Array) -> Array:
    """`exponent * log_base`, where 0 or infinity to the power 0 is 1."""
    return exponent * np.where(is_infinite & (exponent == 0), 0.0, log_base)


def beta_area(a: Array, b: Array, x: Array, rest: Array) -> Array:
    """`betainc(a, b, x)`, given 1 - x as well, which keeps its digits when x is nearly 1."""
    return Tracer(beta_tail(*(real(value).node for value in (a, b, x, rest))))


class Point(NamedTuple):
    """Where a continuous family is evaluated."""

    z: Array
    """(x - loc) / scale."""
    log: Array
    """log z, as a difference: the logarithm of fixed data is taken once."""
    is_zero: Array
    is_infinite: Array

    def log_power(self, exponent: Array) -> Array:
        return log_power(exponent, self.log, self.is_zero | self.is_infinite)


class Level(NamedTuple):
    """The probabilities below (p) and above (q) a quantile. The smaller is accurate."""

    p: Array
    q: Array
    log_p: Array
    log_q: Array


class Family(NamedTuple):
    """Formulas take a `Point` (for a discrete family, the count) and then the shape parameters."""

    log_density: Callable[..., Sequence[Array]]
    """Terms to add up, kept apart so that each is worked out at its own shape."""
    support: tuple[float, float] | Formula = (-inf, inf)
    open: bool = False
    """Whether the density is zero on the edges, whatever the formula gives."""
    valid: Formula | None = None
    """By default, shape parameters must be positive."""
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    """One logarithmic tail, or both plain ones, is enough to derive the others."""
    quantile: Formula | None = None
    """Of a `Level` and the shape parameters."""
    by_search: bool = False
    """Whether the quantile is found by iteration, and so too slow to draw or integrate by."""
    draw: Formula | None = None
    """Of (rng, size, *shapes); by default, the quantile of a uniform."""
    discrete: bool = False

    def tail(self, upper: bool, log: bool, *args: Any) -> Array:
        plain, other = (self.sf, self.cdf) if upper else (self.cdf, self.sf)
        logged, other_logged = (self.logsf, self.logcdf) if upper else (self.logcdf, self.logsf)
        if direct := logged if log else plain:
            return direct(*args)
        if logged:
            return np.exp(logged(*args))
        if other_logged:
            return log1mexp(other_logged(*args)) if log else -np.expm1(other_logged(*args))
        if plain and other:
            p = plain(*args)
            return np.where(p < 0.5, np.log(p), np.log1p(-other(*args)))
        raise UntraceableError("this distribution's cdf can't be compiled")


class Traced:
    """A frozen distribution whose parameters may be traced."""

    def logpdf(self, x: Any) -> Array:
        raise NotImplementedError

    def check(self) -> None:
        """Raise what SciPy raises when it freezes these parameters."""

    def pdf(self, x: Any) -> Array:
        return np.exp(self.logpdf(x))

    def logpmf(self, k: Any) -> Array:
        return self.logpdf(k)

    def pmf(self, k: Any) -> Array:
        return self.pdf(k)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UntraceableError(f"a distribution's {name} can't be compiled")


def generator(random_state: Any) -> Generator:
    if not isinstance(random_state, Generator):
        raise UntraceableError("the function draws its own random numbers")
    return random_state


def _maskable(method: Formula) -> Formula:
    """Let x be a selection such as `y[y > mu]`."""

    def call(self: Any, x: Any, **options: Any) -> Any:
        lifted = entrywise(lambda x, *_: method(self, x, **options))
        return lifted(x, self.loc, self.scale, *self.shapes)

    return call


class Univariate(Traced):
    def __init__(self, family: Family, shapes: Sequence[Any], loc: Any = 0, scale: Any = 1) -> None:
        self.family, self.shapes = family, [real(x) for x in shapes]
        # As plain integers, the defaults add no work.
        self.loc = loc if type(loc) is int else real(loc)
        self.scale = scale if type(scale) is int and scale == 1 else real(scale)
        self.batch_shape = shape_of(None, self.loc, self.scale, *self.shapes)
        conditions = [family.valid(*self.shapes)] if family.valid else [x > 0 for x in self.shapes]
        self._valid_shapes, self._conditions = conditions, [*conditions, real(scale) > 0]
        self._computed_support = callable(family.support)
        self._ends = family.support(*self.shapes) if callable(family.support) else family.support

    def _faults(self) -> list[Array]:
        """Terms that are NaN where a parameter is invalid, and 0 elsewhere."""
        doubtful = [c for c in self._conditions if (k := known(c.node)) is None or not k.all()]
        return [np.where(condition, 0.0, math.nan) for condition in doubtful]

    def _finished(self, value: Array, x: Array) -> Array:
        return Tracer(broadcast(value.node, np.broadcast_shapes(np.shape(x), self.batch_shape)))

    def _point(self, offset: Array) -> Any:
        if self.family.discrete:
            return np.floor(offset)
        log = np.log(offset) if type(self.scale) is int else np.log(offset) - log_of(self.scale)
        return Point(offset / self.scale, log, offset == 0, abs(offset) == inf)

    def _beyond(self, x: Array, side: int, inclusive: bool) -> Array:
        """Whether x is past the lower (0) or upper (1) end of the support, or also on it."""
        end = self._ends[side]
        if isinstance(end, float) and math.isinf(end):
            return x == end if inclusive else False
        if self._computed_support:  # only SciPy's own division puts a datum on the same side
            offset = (x - self.loc) / self.scale
        else:
            offset, end = x - self.loc, end and end * self.scale
        low, high = (end, offset) if side else (offset, end)
        return low <= high if inclusive else low < high

    @_maskable
    def logpdf(self, x: Any) -> Array:
        x, family, faults = real(x), self.family, self._faults()
        point = self._point(x - self.loc)
        jacobian = [] if type(self.scale) is int else [-log_of(self.scale)]
        value = total([*family.log_density(point, *self.shapes), *jacobian, *faults])
        outside = self._beyond(x, 0, family.open) | self._beyond(x, 1, family.open)
        if family.discrete:
            outside = outside | (point < x - self.loc)
        return self._finished(np.where(outside, total([-inf, *faults]), value), x)

    @_maskable
    def _tail(self, x: Any, upper: bool, log: bool) -> Array:
        x = real(x)
        value = self.family.tail(upper, log, self._point(x - self.loc), *self.shapes)
        none, whole = (-inf, 0.0) if log else (0.0, 1.0)
        below = self._beyond(x, 0, not self.family.discrete)
        value = np.where(below, whole if upper else none, value)
        value = np.where(self._beyond(x, 1, True), none if upper else whole, value)
        value = total([value, *(faults := self._faults())])
        if (
            faults and self.family.discrete and log and not upper
        ):  # SciPy doesn't look at them there
            value = np.where(self._beyond(x, 1, True), whole, value)
        return self._finished(value, x)

    def cdf(self, x: Any) -> Array:
        return self._tail(x, upper=False, log=False)

    def sf(self, x: Any) -> Array:
        return self._tail(x, upper=True, log=False)

    def logcdf(self, x: Any) -> Array:
        return self._tail(x, upper=False, log=True)

    def logsf(self, x: Any) -> Array:
        return self._tail(x, upper=True, log=True)

    def _standard_quantile(self, u: Array, upper: bool = False) -> Array:
        if self.family.quantile is None:
            raise UntraceableError("this distribution's quantiles can't be compiled")
        p, q = (u, np.log(u)), (1.0 - u, np.log1p(-u))
        p, q = (q, p) if upper else (p, q)
        return self.family.quantile(Level(p[0], q[0], p[1], q[1]), *self.shapes)

    def interior_quantile(self, u: Array) -> Array:
        """`ppf` without its checks, for valid parameters and 0 < u < 1.

        Counts are integers, unless shifted off them.
        """
        value = self._standard_quantile(real(u)) * self.scale + self.loc
        shift = known(node_of(self.loc))
        whole = self.family.discrete and (shift is None or not np.any(shift % 1))
        return self._finished(Tracer(cast(value.node, INT)) if whole else value, u)

    def _quantile(self, q: Any, upper: bool) -> Array:
        u, (low, high) = real(q), self._ends
        z = np.where((u > 0) & (u < 1), self._standard_quantile(u, upper), math.nan)
        z = np.where(u == int(upper), low - int(self.family.discrete), z)
        z = np.where(u == int(not upper), high, z)
        return self._finished(total([z * self.scale + self.loc, *self._faults()]), u)

    def ppf(self, q: Any) -> Array:
        return self._quantile(q, upper=False)

    def isf(self, q: Any) -> Array:
        return self._quantile(q, upper=True)

    def support(self) -> tuple[Array, Array]:
        low, high = (
            self._finished(total([real(end) * self.scale + self.loc, *self._faults()]), 0)
            for end in self._ends
        )
        return low, high

    def median(self) -> Array:
        return self.ppf(0.5)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        rng, family = generator(random_state), self.family
        shape = shape_of(size, self.loc, self.scale, *self.shapes)
        valid = functools.reduce(operator.and_, self._valid_shapes, real(self.scale) >= 0)
        refuse(~valid, ValueError("Domain error in arguments."))
        if family.draw:
            z = family.draw(rng, shape, *self.shapes)
        else:
            z = self._standard_quantile(rng.random(shape))
        value = z * self.scale + self.loc
        return Tracer(cast(value.node, INT)) if family.discrete else value
