"""The multivariate families. Each class takes SciPy's arguments and keeps its shape conventions."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, stats
from scipy.special import betaln, gammaln, ndtri

from fermiac.graph.control import map_rows, when
from fermiac.graph.linalg import cholesky
from fermiac.graph.nodes import Shape, known
from fermiac.tracing.random import Generator
from fermiac.tracing.random.core import shape_of
from fermiac.tracing.random.generator import square_root_of
from fermiac.tracing.scipy.stats.family import (
    NEARLY_NORMAL,
    Traced,
    generator,
    inf,
    log_power,
    real,
    refuse,
    total,
)
from fermiac.tracing.tracer import (
    Array,
    InexactError,
    Tracer,
    UntraceableError,
    may_raise,
    node_of,
    raise_hook,
    traced,
)

_SIMPLEX_TOLERANCE = 1e-9  # SciPy's
_SINGULAR = 1e6 * 2.0**-52  # SciPy counts an eigenvalue below this share of the greatest as 0


def _solve_lower(factor: Array, b: Array) -> Array:
    return traced(linalg.solve_triangular, factor, b, lower=True, check_finite=False)


def _log_diagonal(factor: Array) -> Array:
    return np.sum(np.log(np.diagonal(factor)))


class Multivariate(Traced):
    event_shape: Shape
    discrete = False
    ends = (-inf, inf)
    quantile: Any = None
    """Turns independent uniforms into a draw, where a formula does."""
    _squeezes = True

    def log_density(self, x: Array) -> Array:
        """Of draws that lie along the last axes; -inf outside the support."""
        raise NotImplementedError

    def draw(self, rng: Generator, shape: Shape) -> Array:
        raise NotImplementedError

    def logpdf(self, x: Any) -> Array:
        x = real(x)
        if self.event_shape == (1,) and x.ndim < 2:
            x = x.reshape(-1, 1)
        return np.squeeze(self.log_density(x))

    def rvs(self, size: Any = 1, random_state: Any = None) -> Array:
        value = self.draw(generator(random_state), shape_of(size))
        return np.squeeze(value) if self._squeezes else value


class Normal(Multivariate):
    def __init__(
        self, mean: Any = None, cov: Any = 1, allow_singular: bool = False, seed: Any = None
    ) -> None:
        cov = cov.covariance if isinstance(cov, stats.Covariance) else cov
        cov = real(1 if cov is None else cov)
        self._mean = real(np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else mean)
        self._dim = self._mean.size
        self._mean, self.event_shape = self._mean.reshape(self._dim), (self._dim,)
        if cov.shape not in ((), self.event_shape, 2 * self.event_shape):
            raise ValueError(f"a covariance of shape {cov.shape} doesn't fit {self._dim} means")
        self._cov = np.broadcast_to(cov, self.event_shape) if cov.ndim < 2 else cov
        self._allow_singular = allow_singular

    @cached_property
    def _factor(self) -> Array:
        fixed = known(node_of(self._cov))
        if fixed is None:
            return self._checked_factor()
        if self._allow_singular and np.linalg.matrix_rank(fixed, hermitian=True) < self._dim:
            raise UntraceableError("the density of a singular covariance can't be compiled")
        return np.linalg.cholesky(fixed)

    def _checked_factor(self) -> Array:
        """The Cholesky factor, or the standard deviations. Pivots stand in for eigenvalues."""
        cov = self._cov
        least = _SINGULAR * abs(cov if cov.ndim == 1 else np.diagonal(cov)).max()
        if cov.ndim == 1:
            factor, singular, indefinite = np.sqrt(cov), cov.min() <= least, ~(cov.min() >= -least)
        else:
            factor = Tracer(cholesky(node_of(cov)))
            singular = ~(np.diagonal(factor).min() ** 2 > least)

            def fails_when_lifted(_: object) -> list[Any]:
                lifted = cov + np.eye(self._dim) * np.maximum(least, 1e-300)
                return [node_of(np.isnan(Tracer(cholesky(node_of(lifted)))[-1, -1]))]

            indefinite = Tracer(when(singular.node, fails_when_lifted, [False])[0])
        may_raise(indefinite.node, ValueError("The matrix must be positive semidefinite."))
        kind = InexactError if self._allow_singular else np.linalg.LinAlgError
        may_raise(singular.node, kind("the covariance matrix is singular"))
        return factor

    def check(self) -> None:
        if known(node_of(self._cov)) is None:
            _ = self._factor

    def _distance(self, x: Array) -> tuple[Array, Array]:
        """The squared Mahalanobis distance, and half the covariance's log determinant."""
        offset = x - self._mean
        if self._cov.ndim == 1:
            z, half = offset / self._checked_factor(), 0.5 * np.sum(np.log(self._cov))
            return np.sum(z * z, axis=-1), half
        rows = offset.reshape(-1, self._dim)
        if isinstance(self._factor, Tracer):
            z = _solve_lower(self._factor, rows.T).T
        else:  # a product runs faster than a solve
            z = rows @ linalg.solve_triangular(self._factor, np.eye(self._dim), lower=True).T
        return np.sum(z * z, axis=-1).reshape(offset.shape[:-1]), _log_diagonal(self._factor)

    def log_density(self, x: Array) -> Array:
        distance, half = self._distance(x)
        return total([-0.5 * distance, -half, -0.5 * self._dim * math.log(2 * math.pi)])

    def _coloured(self, z: Array) -> Array:
        root = np.sqrt(self._cov) if self._cov.ndim == 1 else square_root_of(self._cov)
        refuse(np.isnan(root), ValueError("The matrix must be positive semidefinite."))
        return z * root if self._cov.ndim == 1 else z @ root.T

    def draw(self, rng: Generator, shape: Shape) -> Array:
        return self._mean + self._coloured(rng.standard_normal((*shape, self._dim)))

    def quantile(self, u: Array) -> Array:
        return self._mean + self._coloured(ndtri(u))


class Student(Normal):
    quantile: Any = None

    def __init__(
        self,
        loc: Any = None,
        shape: Any = 1,
        df: Any = 1,
        allow_singular: bool = False,
        seed: Any = None,
    ) -> None:
        super().__init__(loc, shape, True)  # SciPy's `logpdf` allows it, whatever it is told
        self._df = np.minimum(real(1 if df is None else df), NEARLY_NORMAL)
        may_raise((~(self._df > 0)).node, ValueError("'df' must be greater than zero"))

    def log_density(self, x: Array) -> Array:
        (distance, half), df, d = self._distance(x), self._df, 0.5 * self._dim
        constant = math.lgamma(d) - betaln(0.5 * df, d) - d * np.log(math.pi * df)
        return total([-(0.5 * df + d) * np.log1p(distance / df), constant, -half])

    def draw(self, rng: Generator, shape: Shape) -> Array:
        stretch = np.sqrt(self._df / rng.chisquare(self._df, (*shape, 1)))
        return self._mean + self._coloured(rng.standard_normal((*shape, self._dim))) * stretch


class Dirichlet(Multivariate):
    ends = (0.0, 1.0)
    _squeezes = False

    def __init__(self, alpha: Any, seed: Any = None) -> None:
        self._alpha = real(alpha)
        if self._alpha.ndim != 1:
            raise ValueError("alpha must be a vector")
        self.event_shape = self._alpha.shape
        may_raise(node_of(np.any(self._alpha <= 0)), ValueError("alpha must be greater than 0"))

    def _outside(self, x: Array) -> Array:
        return np.any(x < 0, axis=-1) | (abs(np.sum(x, axis=-1) - 1) > _SIMPLEX_TOLERANCE)

    def log_density(self, x: Array) -> Array:
        alpha = np.where(self._alpha > 0, self._alpha, math.nan)
        kernel = np.sum(log_power(alpha - 1, np.log(x), x == 0), axis=-1)
        constant = gammaln(np.sum(alpha)) - np.sum(gammaln(alpha))
        return np.where(self._outside(x), -inf, kernel) + constant

    def logpdf(self, x: Any) -> Array:
        """SciPy lays the components along the first axis, and lets the last one be left out."""
        x = real(x)
        if len(x) + 1 == len(self._alpha):
            x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
        if len(x) != len(self._alpha):
            raise ValueError(f"x of shape {x.shape} doesn't fit {len(self._alpha)} parameters")
        refused = np.any(self._outside(x.T)) | np.any((x.T == 0) & (self._alpha < 1))
        may_raise(node_of(refused), ValueError("x must lie within the simplex"))
        return np.squeeze(self.log_density(x.T).T)

    def draw(self, rng: Generator, shape: Shape) -> Array:
        return rng.dirichlet(self._alpha, shape)


class Multinomial(Multivariate):
    discrete = True
    ends = (0.0, inf)
    _squeezes = False

    def __init__(self, n: Any, p: Any, seed: Any = None) -> None:
        self._n, p = np.trunc(real(n)), real(p)
        # SciPy gives the last category what the others leave, unless that is only rounding.
        missing = 1 - np.sum(p, axis=-1, keepdims=True)
        last = np.arange(p.shape[-1]) == p.shape[-1] - 1
        self._p = p + np.where(last & (abs(missing) > 10 * np.finfo(float).eps), missing, 0.0)
        self.event_shape = (*shape_of(None, self._n, p[..., 0]), p.shape[-1])

    def log_density(self, x: Array) -> Array:
        n, p = self._n, self._p
        kernel = np.sum(x * np.where(x == 0, 0.0, np.log(p)), axis=-1)
        value = total([kernel, gammaln(n + 1), -np.sum(gammaln(x + 1), axis=-1)])
        outside = np.any((x < 0) | (np.floor(x) != x), axis=-1) | (np.sum(x, axis=-1) != n)
        invalid = np.any((p < 0) | (p > 1), axis=-1) | (n < 0)
        return np.where(invalid, math.nan, np.where(outside, -inf, value))

    def logpdf(self, x: Any) -> Array:
        return self.log_density(real(x))

    def draw(self, rng: Generator, shape: Shape) -> Array:
        return rng.multinomial(self._n, self._p, shape or None)


class Wishart(Multivariate):
    def __init__(self, df: Any = None, scale: Any = None, seed: Any = None) -> None:
        scale = real(1 if scale is None else scale)
        scale = np.diag(scale.reshape(-1)) if scale.ndim < 2 else scale
        self._dim, self.event_shape = len(scale), scale.shape
        df = real(self._dim if df is None else df)
        may_raise((df <= self._dim - 1).node, ValueError("df must exceed the dimension less 1"))
        self._df, self._factor = (
            np.where(df > self._dim - 1, df, math.nan),
            np.linalg.cholesky(scale),
        )

    def _kernel(self, factor: Array) -> Array:
        """The terms in which the scale and the matrix, of this Cholesky factor, appear."""
        z = _solve_lower(self._factor, factor)
        logs = (self._df - self._dim - 1) * _log_diagonal(factor)
        return logs - self._df * _log_diagonal(self._factor) - 0.5 * np.sum(z * z)

    def _over_matrices(self, function: Any, x: Array) -> Array:
        if x.ndim == 2:
            return function(x)
        matrices = x.reshape(-1, *self.event_shape).node
        token = raise_hook.set(None)  # a report from one row would mean nothing outside the loop
        try:
            values = Tracer(map_rows(lambda one: [function(Tracer(one)).node], matrices)[0])
        finally:
            raise_hook.reset(token)
        return values.reshape(x.shape[:-2] + values.shape[1:])

    def log_density(self, x: Array) -> Array:
        df, d = self._df, self._dim
        constant = np.sum(gammaln(0.5 * (df - np.arange(d)))) + 0.5 * df * d * math.log(2)
        kernel = self._over_matrices(lambda one: self._kernel(np.linalg.cholesky(one)), x)
        kernel = np.where(kernel == kernel, kernel, -inf)  # not positive definite
        return kernel - (constant + 0.25 * d * (d - 1) * math.log(math.pi))

    def logpdf(self, x: Any) -> Array:
        """SciPy stacks matrices along the last axis, and reads a vector as a diagonal."""
        x = real(x)
        if x.ndim == 1 and self._dim == 1:
            x = x.reshape(1, 1, -1)
        elif x.ndim < 2:
            x = x * np.eye(self._dim)
        if x.shape[:2] != self.event_shape:
            raise ValueError(f"x of shape {x.shape} doesn't fit a scale of {self.event_shape}")
        value = self.log_density(np.moveaxis(x, -1, 0) if x.ndim == 3 else x)
        may_raise(
            node_of(np.any(value == -inf)), np.linalg.LinAlgError("x is not positive definite")
        )
        return np.squeeze(value)

    def _root(self, bartlett: Array) -> Array:
        return self._factor @ bartlett

    def draw(self, rng: Generator, shape: Shape) -> Array:
        """By Bartlett's decomposition."""
        d = self._dim
        diagonal = np.sqrt(rng.chisquare(self._df - np.arange(d), (*shape, 1, d)))
        lower = np.tri(d, k=-1) * rng.standard_normal((*shape, d, d)) + np.eye(d) * diagonal
        return self._over_matrices(lambda one: (root := self._root(one)) @ root.T, lower)


class InverseWishart(Wishart):
    def _kernel(self, factor: Array) -> Array:
        z = _solve_lower(factor, self._factor)
        logs = (self._df + self._dim + 1) * _log_diagonal(factor)
        return self._df * _log_diagonal(self._factor) - logs - 0.5 * np.sum(z * z)

    def _root(self, bartlett: Array) -> Array:
        return _solve_lower(bartlett, self._factor.T).T


# Each family, and the attributes of its frozen form that are its arguments.
MULTIVARIATE: dict[str, tuple[type[Multivariate], tuple[str, ...]]] = {
    "multivariate_normal": (Normal, ("mean", "cov", "allow_singular")),
    "multivariate_t": (Student, ("loc", "shape", "df", "allow_singular")),
    "dirichlet": (Dirichlet, ("alpha",)),
    "multinomial": (Multinomial, ("n", "p")),
    "wishart": (Wishart, ("df", "scale")),
    "invwishart": (InverseWishart, ("df", "scale")),
}
