"""The named distributions of NumPy's `Generator`, with its signatures.

Parameters may be traced. An invalid one raises NumPy's ValueError if it is a constant; otherwise
it raises in the user's function, and the draw is NaN, or the most negative int64 for a count.
"""

import inspect
import math
from typing import Any

import numpy as np

from fermiac.graph.arrays import empty, reshape, row, transpose, with_row
from fermiac.graph.control import scan
from fermiac.graph.nodes import INT, Node, Shape, broadcast, cast, known
from fermiac.tracing.kinds import PYTHON, Kind, kind_of, with_kind
from fermiac.tracing.narrow import held_as, narrow_type
from fermiac.tracing.random import loops
from fermiac.tracing.random.arrangements import Arrangements
from fermiac.tracing.random.bits import Stream
from fermiac.tracing.random.core import (
    marked,
    non_negative,
    reals,
    refuse,
    shape_of,
    unless,
    whole_numbers,
)
from fermiac.tracing.tracer import Array, InexactError, Tracer, may_raise, node_of, raise_hook

_GREATEST_COUNT = 2.0**63 - 1024  # the last float that fits an int64
_ARRANGING = ("choice", "permutation")


def _positive(name: str, x: Array) -> Array:
    return unless(x <= 0, f"{name} <= 0", x)


def _whole(x: Any) -> Array:
    return Tracer(cast(node_of(x), INT))


def _cholesky_column(column: Array, pivot: Array, variance: Array, tolerance: float) -> Array:
    """It passes over a pivot of zero."""
    vanishes = (pivot <= 1e-14 * variance) & (pivot >= -tolerance * variance)
    return column * np.where(vanishes, 0.0, 1.0 / np.sqrt(pivot))


def _fixed_square_root(covariance: Array, tolerance: float) -> Array:
    """If it can be, the one that a traced covariance has: a replay sees them all as fixed."""
    root, variances = np.zeros(covariance.shape), np.diagonal(covariance)
    with np.errstate(all="ignore"):
        for j, variance in enumerate(variances):
            rest = covariance[j] - root[:j, j] @ root[:j]
            root[j] = _cholesky_column(rest, rest[j], variance, tolerance)
        if (abs(root.T @ root - covariance) <= 1e-10 * np.outer(*[np.sqrt(variances)] * 2)).all():
            return root.T
    values, vectors = np.linalg.eigh(covariance)
    if not values[0] >= -tolerance * values[-1]:
        raise ValueError("the covariance is not positive semi-definite")
    return vectors * np.sqrt(np.maximum(values, 0))


def square_root_of(covariance: Array, tolerance: float = 1e-8) -> Array:
    """A matrix L with L Lᵀ = covariance, which may be singular; NaN if it is indefinite."""
    fixed = known(covariance.node)
    if fixed is not None:
        return Tracer(node_of(_fixed_square_root(fixed, tolerance)))
    variances: Array = np.diagonal(covariance)

    def eliminate(j: Node, state: list[Node]) -> list[Node]:
        column = Tracer(row(state[0], j))
        pivot, size = Tracer(row(column.node, j)), Tracer(row(variances.node, j))
        column = _cholesky_column(column, pivot, size, tolerance)
        rest = Tracer(state[0]) - column[:, None] * column
        return [rest.node, with_row(state[1], j, column.node)]

    return Tracer(scan(len(covariance), eliminate, [covariance.node, empty(covariance.shape)])[1]).T


class Generator(Arrangements):
    """`Generator(counter, increment)`, from one lane of `streams`."""

    def _gamma_parts(self, shape: Shape, a: Array) -> tuple[Array, Array]:
        factor, exponent = self._advance(loops.gamma, shape, a.node)
        return Tracer(factor), Tracer(exponent)

    def _gamma_ratio(self, shape: Shape, a: Array, b: Array) -> Array:
        (x, shrink_x), (y, shrink_y) = self._gamma_parts(shape, a), self._gamma_parts(shape, b)
        return x / y * np.exp(shrink_x - shrink_y)

    def standard_gamma(self, shape: Any, size: Any = None, dtype: Any = float) -> Array:
        size, a = reals(size, shape)
        factor, exponent = self._gamma_parts(size, non_negative("shape", a))
        return factor * np.exp(exponent)

    def gamma(self, shape: Any, scale: Any = 1, size: Any = None) -> Array:
        size = shape_of(size, shape, scale)
        return self._shifted(lambda size: self.standard_gamma(shape, size), 0, scale, size)

    def chisquare(self, df: Any, size: Any = None) -> Array:
        shape, df = reals(size, df)
        return 2.0 * self.standard_gamma(0.5 * _positive("df", df), shape)

    def beta(self, a: Any, b: Any, size: Any = None) -> Array:
        shape, a, b = reals(size, a, b)
        a, b = _positive("a", a), _positive("b", b)
        (x, shrink_x), (y, shrink_y) = self._gamma_parts(shape, a), self._gamma_parts(shape, b)
        return x / (x + y * np.exp(shrink_y - shrink_x))

    def f(self, dfnum: Any, dfden: Any, size: Any = None) -> Array:
        shape, m, n = reals(size, dfnum, dfden)
        m, n = _positive("dfnum", m), _positive("dfden", n)
        return n / m * self._gamma_ratio(shape, 0.5 * m, 0.5 * n)

    def standard_t(self, df: Any, size: Any = None) -> Array:
        shape, df = reals(size, df)
        half = 0.5 * np.minimum(_positive("df", df), 1e300)
        factor, exponent = self._gamma_parts(shape, half)
        return self.standard_normal(shape) * np.sqrt(half / factor) * np.exp(-0.5 * exponent)

    def lognormal(self, mean: Any = 0, sigma: Any = 1, size: Any = None) -> Array:
        return np.exp(self.normal(mean, sigma, size))

    def standard_cauchy(self, size: Any = None) -> Array:
        return np.tan(math.pi * (self.random(size) - 0.5))

    def laplace(self, loc: Any = 0, scale: Any = 1, size: Any = None) -> Array:
        def standard(shape: Shape) -> Array:
            u = 2.0 * self.random(shape) - 1.0
            return np.copysign(np.log(1.0 - abs(u)), u)

        return self._shifted(standard, loc, scale, size)

    def logistic(self, loc: Any = 0, scale: Any = 1, size: Any = None) -> Array:
        def standard(shape: Shape) -> Array:
            u = self.random(shape)
            return np.log(u / (1.0 - u))

        return self._shifted(standard, loc, scale, size)

    def gumbel(self, loc: Any = 0, scale: Any = 1, size: Any = None) -> Array:
        return self._shifted(lambda shape: -np.log(self.exponential(1, shape)), loc, scale, size)

    def rayleigh(self, scale: Any = 1, size: Any = None) -> Array:
        return self._shifted(lambda shape: np.sqrt(self.exponential(2, shape)), 0, scale, size)

    def weibull(self, a: Any, size: Any = None) -> Array:
        shape, a = reals(size, a)
        a = non_negative("a", a)
        power = np.exp(np.log(self.standard_exponential(shape)) / a)
        return np.where(a == 0, 0.0, power)

    def pareto(self, a: Any, size: Any = None) -> Array:
        shape, a = reals(size, a)
        a = _positive("a", a)
        return np.expm1(self.standard_exponential(shape) / a)

    def power(self, a: Any, size: Any = None) -> Array:
        shape, a = reals(size, a)
        a = _positive("a", a)
        return np.exp(-self.standard_exponential(shape) / a)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Array:
        shape, left, mode, right = reals(size, left, mode, right)
        invalid = (left > mode) | (mode > right) | (left == right)
        width = unless(invalid, "left <= mode <= right and left < right must hold", right - left)
        u, peak = self.random(shape), (mode - left) / width
        reach = width * np.sqrt(np.where(u <= peak, u * peak, (1.0 - u) * (1.0 - peak)))
        return np.where(u <= peak, left + reach, right - reach)

    def wald(self, mean: Any, scale: Any, size: Any = None) -> Array:
        """Michael, Schucany and Haas 1976, with the two roots written as mean / r and mean * r."""
        shape, mean, scale = reals(size, mean, scale)
        ratio = 0.5 * _positive("mean", mean) / _positive("scale", scale)
        y = np.square(self.standard_normal(shape)) * ratio
        r = 1.0 + y + np.sqrt(y) * np.sqrt(y + 2.0)
        return mean * np.where(self.random(shape) * (1.0 + r) <= r, 1.0 / r, r)

    def vonmises(self, mu: Any, kappa: Any, size: Any = None) -> Array:
        shape, mu, kappa = reals(size, mu, kappa)
        angle = mu + self._draw(loops.von_mises, shape, non_negative("kappa", kappa))
        return angle - 2 * math.pi * np.rint(angle / (2 * math.pi))

    def geometric(self, p: Any, size: Any = None) -> Array:
        shape, p = reals(size, p)
        refuse(invalid := ~((p > 0) & (p <= 1)), "p <= 0, p > 1 or p is NaN")
        trials = np.ceil(self.standard_exponential(shape) / -np.log1p(-p))
        value = _whole(np.clip(trials, 1.0, _GREATEST_COUNT))
        return marked(invalid, value)

    def zipf(self, a: Any, size: Any = None) -> Array:
        shape, a = reals(size, a)
        refuse(invalid := ~(a > 1), "a <= 1 or a is NaN")
        return marked(invalid, self._draw(loops.zipf, shape, a))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Array:
        shape, lam = reals(size, lam)
        invalid = ~((lam >= 0) & (lam <= loops.LARGEST_MEAN))
        refuse(invalid, "lam < 0, lam is NaN or lam is too large")
        return marked(invalid, self._draw(loops.poisson, shape, lam))

    def binomial(self, n: Any, p: Any, size: Any = None) -> Array:
        (shape, _, p), trials = reals(size, n, p), Tracer(whole_numbers(n))
        invalid = ~((trials >= 0) & (p >= 0) & (p <= 1))
        refuse(invalid, "n < 0, p < 0, p > 1 or p is NaN")
        return marked(invalid, self._draw(loops.binomial, shape, trials, p))

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Array:
        shape, n, p = reals(size, n, p)
        odds = (1.0 - p) / p
        valid = (n > 0) & (p > 0) & (p <= 1) & (odds * (n + 10 * np.sqrt(n)) <= loops.LARGEST_MEAN)
        odds = unless(~valid, "n <= 0, p <= 0, p > 1, either is NaN or the mean is too large", odds)
        return self.poisson(self.standard_gamma(n, shape) * odds)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Array:
        """As in NumPy, the last category takes whatever probability the others leave."""
        _, p = reals(None, pvals)
        shape, categories = shape_of(size, n, p[..., 0]), p.shape[-1]
        before = np.cumsum(p, axis=-1) - p
        invalid = ~(np.all((p >= 0) & (p <= 1), axis=-1) & (before[..., -1] <= 1 + 1e-12))
        invalid = invalid | (Tracer(whole_numbers(n)) < 0)
        refuse(invalid, "n < 0, or pvals are not probabilities that sum to 1 at most")
        shares = node_of(np.moveaxis(np.where(p < 1.0 - before, p / (1.0 - before), 1.0), -1, 0))

        def deal(j: Node, state: list[Node]) -> list[Node]:
            counter, left, counts = state
            inner = Stream(counter, self._increment)
            count = loops.binomial(inner, shape, left, row(shares, j))
            return [inner.counter, left - count, with_row(counts, j, count)]

        start = [self.counter.node, broadcast(_whole(n).node, shape)]
        counter, left, counts = scan(
            categories - 1, deal, [*start, empty((categories, *shape), INT)]
        )
        self.counter = Tracer(counter)
        value = Tracer(
            transpose(with_row(counts, categories - 1, left), [*range(1, len(shape) + 1), 0])
        )
        return marked(invalid[..., None], value)

    def dirichlet(self, alpha: Any, size: Any = None) -> Array:
        _, alpha = reals(None, alpha)
        shape = (*shape_of(size, alpha[..., 0]), alpha.shape[-1])
        factor, exponent = self._gamma_parts(shape, unless(alpha < 0, "alpha < 0", alpha))
        weights = factor * np.exp(exponent - np.max(exponent, axis=-1, keepdims=True))
        return weights / np.sum(weights, axis=-1, keepdims=True)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Array:
        (_, mean), (_, cov) = reals(None, mean), reals(None, cov)
        if mean.ndim != 1 or cov.shape != 2 * mean.shape:
            raise ValueError("mean must be a vector, and cov a square matrix of the same length")
        shape = (*shape_of(size), len(mean))
        root = square_root_of(cov, tol)
        if raise_hook.get():  # NumPy only warns, and draws from another covariance
            indefinite = InexactError("a covariance is not positive semi-definite")
            may_raise(node_of(np.isnan(root).any()), indefinite)
        z = self.standard_normal((math.prod(shape[:-1]), len(mean)))
        return mean + Tracer(reshape((z @ root.T).node, shape))


def drawn(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method, and give its result NumPy's kind. Most single draws are Python's numbers."""
    value = method(*args, **kwargs)
    if not isinstance(value, Tracer) or kwargs.get("out") is not None:
        return value
    given = inspect.signature(method).bind(*args, **kwargs).arguments
    name, dtype = method.__name__, given.get("dtype")
    source = given.get("a" if name == "choice" else "x") if name in _ARRANGING else None
    if name == "integers":
        python = dtype in (int, bool) and isinstance(dtype, type)
    else:
        python = not isinstance(source, list | tuple) and (source is None or not np.ndim(source))
    if not value.shape and python:
        return with_kind(value, PYTHON)
    narrow = kind_of(source).dtype if dtype is None else narrow_type(np.dtype(dtype))
    if narrow is None:
        return value
    # Integers are in range already, and wrapping them would hide their bounds.
    node = held_as(value.node, narrow) if narrow.kind == "f" else value.node
    return with_kind(node, Kind(dtype=narrow))
