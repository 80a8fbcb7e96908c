"""Each method's rule for a surveyed integrand, with the mass that it could miss."""

from __future__ import annotations

import functools
import itertools
from typing import Any, TypeVar

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.errors import InputError
from fermiac.integration.adaptive import GUARD_FREEDOM, TELLING, Adaptation, freedom_for
from fermiac.integration.goal import Estimator, Runs
from fermiac.integration.modes import marginals, mixture_at
from fermiac.integration.rules import Independent, Rule
from fermiac.integration.search import PilotSearch, surface_of
from fermiac.integration.vegas import Grid, Mapped, Stratified, Training, train
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import Pointwise, filled
from fermiac.numerics.mixture import Mixture
from fermiac.results.weighted import normalised
from fermiac.tracing.distribution import Distribution
from fermiac.tracing.tracer import Array

METHODS = ("auto", "hit-or-miss", "mean", "qmc", "vegas")
_CHANGE_COST, DRAWING_COST = 100, 200  # for each coordinate
_SHALLOW, _BRINK = 12.0, 150.0  # logarithms of a distance from a limit, or out along an axis
_UNIFORM_SPREAD = 1.5  # of a t that resembles the logit of a uniform

_Net = TypeVar("_Net", bound=Mapped)


class Estimators:
    def __init__(self, search: PilotSearch, runs: Runs) -> None:
        self.search, self.runs, self.integrand = search, runs, search.integrand
        self.box, self.size = self.integrand.box, self.integrand.function.size
        self.rng = np.random.default_rng(runs.seed())
        self.on_cube, self.tables = self.integrand.on_cube(search.change)
        self.cost = self.integrand.cost + _CHANGE_COST * self.box.dimension * (
            not search.change.is_linear
        )
        self.modes = [mode for mode in search.modes if not mode.is_pole]

    def named(self, method: str) -> Estimator:
        estimators = {"hit-or-miss": self.hit_or_miss, "mean": self.mean, "qmc": self.qmc}
        return (estimators | {"vegas": self.vegas})[method]()

    def _plan(self, rule: Rule, log_shares: Floats | None = None) -> Estimator:
        if log_shares is None:
            log_shares = self.search.log_shares(self.search.change.inverse)
        return Estimator(
            rule, log_shares, self.search.masses, self.search.boundaries.lost, is_searched=True
        )

    def mean(self) -> Estimator:
        def draw(rng: Any, tables: Any) -> tuple[Array, Array]:
            return self.on_cube(rng.random(self.box.dimension), tables)

        return self._plan(Independent("mean", draw, self.tables, self.cost, self.size))

    def hit_or_miss(self) -> Estimator:
        if self.search.boundaries.singular_at:
            raise InputError(
                f"the function is unbounded {self.search.boundaries.singular_at}, so no box "
                "holds it for hit-or-miss; leave method= out"
            )
        u = self.rng.random((2**14 if self.integrand.compiled else 256, self.box.dimension))
        u = np.concatenate(
            [u, np.clip(self.search.change.inverse(self.search.locations), 1e-9, 1 - 1e-9)]
        )
        kernel = Kernel(lambda _, u, tables: self.on_cube(u, tables)[1])
        values = np.nan_to_num(kernel(None, u, self.tables), nan=0, posinf=0, neginf=0)
        self.integrand.evaluations += len(u)

        def draw(rng: Any, tables: Any) -> tuple[Array, Array]:
            x, values = self.on_cube(rng.random(self.box.dimension), tables[0])
            bottom, top = tables[1]
            y = bottom + (top - bottom) * rng.random()
            hits = np.where((y < values) == (y > 0), np.sign(y), 0.0)
            # What stands out of the box is added as it is, so a box that is too low does no harm.
            return x, (top - bottom) * hits + (values - np.clip(values, bottom, top))

        tables = self.tables, (values.min(axis=0, initial=0), values.max(axis=0, initial=0))
        return self._plan(Independent("hit-or-miss", draw, tables, self.cost + 30, self.size))

    def under(self, proposal: Distribution) -> Estimator:
        """A distribution of scalars applies to each coordinate."""
        box, integrand = self.box, self.integrand

        def log_density(x: Array) -> Array:
            return np.sum(proposal.log_density(x.reshape(proposal.shape or -1)))

        def draw(rng: Any, bounds: Any) -> tuple[Array, Array]:
            x = filled(proposal, (box.dimension,), rng).astype(float)
            return x, integrand.weighted(x, np.exp(-log_density(x)), bounds)

        log_shares = np.zeros(0)
        if modes := self.search.modes:
            with np.errstate(all="ignore"):
                x, log_jacobian = box.point(np.array([mode.position for mode in modes]))
            heights = Pointwise(log_density, x[0])(x) + log_jacobian
            log_shares = np.array(
                [mode.log_share(h) for mode, h in zip(modes, heights, strict=True)]
            )
        cost = integrand.cost + box.dimension * (DRAWING_COST if proposal.compiled else 1e4)
        bounds = integrand.limits, integrand.core
        return self._plan(Independent("importance", draw, bounds, cost, self.size), log_shares)

    def _evenly(self, kind: type[_Net]) -> _Net:
        tables, shape = (
            (Grid.even(self.box.dimension), self.tables),
            (self.box.dimension, self.size),
        )
        return kind("qmc", self.on_cube, tables, self.cost, shape, self.rng)

    @functools.cached_property
    def _net(self) -> Mapped:
        return self._evenly(Mapped)

    def qmc(self) -> Estimator:
        return self._plan(self._net)

    def mapped(self) -> Estimator:
        """One net through the grid, which keeps more of its balance than a net in each cell."""
        grid = self._trained(self._net).grid
        return self._plan(self._net.through(grid), self._log_shares(grid))

    def vegas(self) -> Estimator:
        net = self._evenly(Stratified)
        net.training = self._trained(net)
        return self._plan(net.through(net.training.grid), self._log_shares(net.training.grid))

    def _log_shares(self, grid: Grid) -> Floats:
        return self.search.log_shares(lambda x: grid.inverse(self.search.change.inverse(x)))

    def _trained(self, net: Mapped) -> Training:
        search = self.search
        count = int(np.clip(1000 * self.box.dimension * max(len(self.modes), 1) ** 2, 4096, 2**14))
        count = count if self.integrand.compiled else count // 4
        with self.integrand.function.probing():
            start, whole = self._first_grid(net, count)

        def is_safe(grid: Grid) -> bool:
            """Left to itself a grid keeps one narrow peak at most, and forgets the others."""
            heavy = (search.masses.sum(axis=1) > 0.01 * whole) & (len(search.modes) > 1)
            is_held = self._log_shares(grid)[heavy] > np.log(TELLING / count)
            return search.complete and bool(is_held.all())

        training = train(net, start, count, self.rng, is_safe)
        self.integrand.evaluations += training.evaluations
        return training

    def _first_grid(self, net: Mapped, count: int) -> tuple[Grid, float]:
        """Even, but for the peaks that even points miss; and a guess at the whole mass."""
        search, dimension = self.search, self.box.dimension
        grid, masses = Grid.even(dimension), search.masses.sum(axis=1)
        if not (self.modes and search.complete):
            return grid, masses.sum()
        values = net.scattered(count, self.rng)[1]
        self.integrand.evaluations += count
        is_blind = values.sum() <= TELLING / 4 * values.max()
        missed = is_blind | (self._log_shares(grid) < np.log(100 / count))
        missed &= [not mode.is_pole for mode in search.modes]
        whole = masses[missed].sum() + values.mean()
        if not (missed.any() and whole > 0):
            return grid, whole
        modes = list(itertools.compress(search.modes, missed))
        each = int(np.clip(count / 4 / len(modes), 32, 256))
        positions, weights = marginals(surface_of(self.integrand), modes, each)
        with np.errstate(all="ignore"):
            points = search.change.inverse(self.box.point(positions)[0])
        even_share = values.mean() / whole / (dimension if is_blind else 1)
        return grid.at_quantiles(points, weights, even_share), whole

    @functools.cached_property
    def _adaptation(self) -> Adaptation:
        box, freedom = self.box, freedom_for(self.box.dimension)
        start = mixture_at(self.modes, freedom)
        centre = np.where(box.finite, 0, start.weights @ start.centres)
        spread = start.weights @ (start.scales.diagonal(0, 1, 2) + (start.centres - centre) ** 2)
        spread = np.where(box.finite, _UNIFORM_SPREAD**2, 4 * spread)
        guard = Mixture.of([1], [centre], [np.diag(spread)], GUARD_FREEDOM)
        start = start.joined(Mixture.of([1], guard.centres, guard.scales, freedom), 0.2)
        evaluate = surface_of(self.integrand).evaluate
        adaptation = Adaptation(evaluate, start, guard, self.integrand.compiled)
        with self.integrand.function.probing():
            adaptation.run(self.runs.seed())
        return adaptation

    @functools.cached_property
    def mixture(self) -> Estimator:
        integrand, dimension = self.integrand, self.box.dimension

        def draw(rng: Any, tables: Any) -> tuple[Array, Array]:
            mixture, bounds = tables
            position = mixture.draw(rng)
            x, log_jacobian = self.box.point(position)
            weight = np.exp(log_jacobian - mixture.log_density(position))
            return x, integrand.weighted(x, weight, bounds)

        proposal, modes = self._adaptation.proposal, self.search.modes
        heights = proposal.log_densities(np.array([mode.position for mode in modes]))
        log_shares = np.array([mode.log_share(h) for mode, h in zip(modes, heights, strict=True)])
        cost = integrand.cost + DRAWING_COST * dimension + proposal.size * (200 + 2 * dimension**2)
        tables = proposal.padded(self._adaptation.rows), (integrand.limits, integrand.core)
        estimator = self._plan(Independent("mixture", draw, tables, cost, self.size), log_shares)
        estimator.lost = max(estimator.lost, self._share_at_the_brink())
        return estimator

    def _share_at_the_brink(self) -> float:
        """Of the mass, that lies about as deep in a corner as the function can be evaluated.

        A mixture follows a divergence along several axes at once, and would sum it as far as that.
        """
        box, count = self.box, 2**14 if self.integrand.compiled else 2**11
        with self.integrand.function.probing():
            positions, target, own = self._adaptation.draw(count, self.runs.seed())
        depths = np.where(box.line, np.log1p(abs(positions)), abs(positions))
        reach = abs(box.position(self.integrand.limits))
        brink = np.where(
            box.line, _BRINK, np.minimum(np.where(positions < 0, reach[0], reach[1]) - 3, _BRINK)
        )
        failed = depths.max(axis=1)[~(target < np.inf) & ~box.line.all()]
        brink = np.minimum(brink, failed[failed > _SHALLOW].min(initial=np.inf) - 2)
        logs = np.where(np.isfinite(target - own), target - own, -np.inf)
        is_deep = (depths > brink).any(axis=1)
        return float(normalised(logs) @ is_deep) if logs.max() > -np.inf else 0.0
