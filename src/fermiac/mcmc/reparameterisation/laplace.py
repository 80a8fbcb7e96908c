"""Measures a `Linearised` map from Laplace's approximation, at a few values of the hyperparameters.

At each, the latent coordinates are taken as normal about their mode, as in INLA (Rue, Martino and
Chopin 2009). That gives their location and factor, and the density of the hyperparameters alone.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.mcmc.reparameterisation import cholesky
from fermiac.mcmc.reparameterisation.cholesky import Indices, padded
from fermiac.mcmc.reparameterisation.hessian import SparseHessian
from fermiac.mcmc.reparameterisation.linearised import Linearised
from fermiac.mcmc.settings.reparameterisation import REPARAMETERISATION
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.optimisers.local import maximise
from fermiac.tracing.tracer import Array


class Laplace:
    """It keeps the Hessian's pattern, which takes a gradient for each coordinate to find.

    `origin` gains what that was found from, so that a resumed run can find the very same.
    """

    def __init__(
        self, target: Target, density: Density, hyperparameters: Indices, origin: list[Any]
    ) -> None:
        self._target, self._density, self._hyperparameters = target, density, hyperparameters
        self._moves = np.arange(target.space.dimension) == hyperparameters[:, None]
        self._is_latent = ~self._moves.any(axis=0)
        self._hessian: SparseHessian | None = None
        self._origin, self._factorised = origin, Kernel(_factorised)
        if origin:
            counted = target.evaluations
            self._find_hessian(*origin)
            target.evaluations = counted

    def _find_hessian(self, point: Floats, widths: Floats, most_products: float) -> None:
        target, is_latent = self._target, self._is_latent
        self._hessian = SparseHessian.about(target, point, is_latent, widths, most_products)
        self._origin[:] = point, widths, most_products

    def linearised(self, centre: Floats, widths: Floats, most_products: float) -> Linearised | None:
        """Given a guess at the widths; or None, if it would cost too much."""
        if self._origin and not self._hessian:
            return None
        steps = widths[self._hyperparameters]
        modes = self._modes(centre, steps, widths)[0]
        if not self._origin:
            self._find_hessian(modes[0], widths, most_products)
        if not (hessian := self._hessian):
            return None
        log_scales, factors = self._factors(hessian, modes)
        pattern, count = hessian.pattern, len(steps)
        children = np.repeat(pattern.order, np.diff(pattern.starts))
        parents = pattern.rows[: pattern.size]
        used = np.flatnonzero((parents != children) & (parents < len(centre)))[::-1]

        def line(rows: Floats) -> Floats:
            slopes = (rows[1 : count + 1] - rows[count + 1 :]) / (2 * steps[:, None])
            # A traced array can't be empty, so no hyperparameters make one with no effect.
            return np.vstack([rows[0], slopes if count else 0 * rows[0]]).T

        with np.errstate(all="ignore"):
            weights = factors[:, used] * np.exp(log_scales)[:, children[used]]
            lines = line(modes * self._is_latent), line(log_scales), padded(line(weights))
            if not all(np.isfinite(x).all() for x in lines):
                return None
            effects = np.sqrt((lines[1][:, 1:] ** 2).mean(axis=0))
            reach = REPARAMETERISATION.linear_range / (effects + 1e-30)
            ends, at_ends = self._modes(modes[0], reach[:count], widths)
            marginals = at_ends + self._factors(hessian, ends)[0].sum(axis=1)
        margin = marginals[0] - np.fmax.reduce(marginals[1:], initial=-np.inf)
        hyperparameters = np.resize(self._hyperparameters, len(reach))
        pairs = padded(children[used]), padded(parents[used]), len(used)
        ranges = hyperparameters, centre[hyperparameters], reach, margin
        return Linearised._make([*lines, *pairs, *ranges, ~self._is_latent, hessian.widths])

    def _modes(self, centre: Floats, steps: Floats, widths: Floats) -> tuple[Floats, Floats]:
        """And their log densities: at the centre, with each step added, and with each taken off."""
        moves = steps[:, None] * self._moves
        starts, widths = (
            np.vstack([centre, centre + moves, centre - moves]),
            widths * self._is_latent,
        )
        found = maximise(self._density, starts, widths, *REPARAMETERISATION.modes)
        return found.position, found.value

    def _factors(self, hessian: SparseHessian, modes: Floats) -> tuple[Floats, Floats]:
        """The log scale of each coordinate, and the entries of Cholesky's factor."""
        pattern = hessian.pattern
        entries = np.array([padded(hessian.laid_out(hessian.at(mode))) for mode in modes])
        least_pivots = REPARAMETERISATION.least_pivot / hessian.widths[pattern.order] ** 2
        factors = self._factorised(None, entries, (pattern, least_pivots))
        with np.errstate(all="ignore"):
            return np.log(factors[:, pattern.starts[np.argsort(pattern.order)]]), factors


def _factorised(_: None, entries: Array, shared: Any) -> Array:
    return cholesky.factorised(shared[0], entries.copy(), shared[1])
