"""Each method's rule for an integrand that has been searched, with the mass that it could miss."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.backends.runner import is_compilable
from fermiac.errors import InputError
from fermiac.integration.estimator import Estimator
from fermiac.integration.missed_mass import log_share
from fermiac.integration.population import PopulationMonteCarlo
from fermiac.integration.rules import Independent, Rule
from fermiac.integration.search import PilotSearch, density_of
from fermiac.integration.settings import SETTINGS
from fermiac.integration.stopping import Runs
from fermiac.integration.vegas import Grid, Mapped, Stratified, Training, slices_through, train
from fermiac.model.budget import Budget
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import Pointwise, filled
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.settings import NUMERICS
from fermiac.results.weighted import normalised
from fermiac.tracing.distribution import Distribution
from fermiac.tracing.tracer import Array

METHODS = ("auto", "hit-or-miss", "mean", "qmc", "vegas")
_SHALLOW, _DEEPEST = 12.0, 150.0  # logarithms of a distance from a limit, or out along an axis
_UNIFORM_SPREAD = 1.5  # of a t that resembles the logit of a uniform

_Net = TypeVar("_Net", bound=Mapped)


class Estimators:
    def __init__(self, search: PilotSearch, runs: Runs) -> None:
        self.search, self.runs, self.integrand = search, runs, search.integrand
        self.box, self.size = self.integrand.box, self.integrand.function.size
        self.rng = np.random.default_rng(runs.seed())
        self.on_cube, self.tables = self.integrand.on_cube(search.change)
        maps = 0 if search.change.is_linear else self.box.dimension
        self.budget = self.integrand.budget.with_overhead(SETTINGS.map_cost * maps)
        self._training = self.budget.evaluations(SETTINGS.training)
        self.modes = [mode for mode in search.modes if not mode.is_pole]

    def named(self, method: str) -> Estimator:
        estimators = {"hit-or-miss": self.hit_or_miss, "mean": self.mean, "qmc": self.qmc}
        return (estimators | {"vegas": self.vegas})[method]()

    def _estimator(self, rule: Rule, log_shares: Floats | None = None) -> Estimator:
        if log_shares is None:
            log_shares = self.search.log_shares(self.search.change.inverse)
        masses, lost = self.search.masses, self.search.boundaries.lost
        return Estimator(rule, self.runs.goal, log_shares, masses, lost)

    def mean(self) -> Estimator:
        def draw(rng: Any, tables: Any) -> tuple[Array, Array]:
            return self.on_cube(rng.random(self.box.dimension), tables)

        return self._estimator(Independent("mean", draw, self.tables, self.budget, self.size))

    def hit_or_miss(self) -> Estimator:
        if self.search.boundaries.singular_at:
            raise InputError(
                f"the function is unbounded {self.search.boundaries.singular_at}, so no box "
                "holds it for hit-or-miss; leave method= out"
            )
        u = self.rng.random((self._training // 16, self.box.dimension))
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
        return self._estimator(Independent("hit-or-miss", draw, tables, self.budget, self.size))

    def under(self, proposal: Distribution) -> Estimator:
        """A distribution of scalars applies to each coordinate."""
        box, integrand = self.box, self.integrand

        def log_density(x: Array) -> Array:
            return np.sum(proposal.log_density(x.reshape(proposal.shape or -1)))

        def draw(rng: Any, bounds: Any) -> tuple[Array, Array]:
            x = filled(proposal, (box.dimension,), rng).astype(float)
            return x, integrand.weighted(x, np.exp(-log_density(x)), bounds)

        log_q = Pointwise(log_density, np.zeros(box.dimension))

        def over_positions(positions: Floats) -> Floats:
            with np.errstate(all="ignore"):
                x, log_jacobian = box.point(positions)
            return np.asarray(log_q(x) + log_jacobian)

        # SciPy's own functions are called for whole batches, at about a microsecond a coordinate.
        each = 2 * SETTINGS.map_cost if is_compilable(log_q.routine.graph) else 1e4
        budget = integrand.budget.with_overhead(each * box.dimension)
        rule = Independent(
            "importance", draw, (integrand.limits, integrand.core), budget, self.size
        )
        return self._estimator(rule, self._shares_under(over_positions))

    def _shares_under(self, log_densities: Callable[[Floats], Floats]) -> Floats:
        """The log of each mode's share of a proposal's points."""
        if not (modes := self.search.modes):
            return np.zeros(0)
        at_modes = log_densities(np.array([mode.position for mode in modes]))
        return np.array([log_share(*pair) for pair in zip(modes, at_modes, strict=True)])

    def _evenly(self, kind: type[_Net]) -> _Net:
        tables = Grid.even(self.box.dimension), self.tables
        shape = self.box.dimension, self.size
        return kind("qmc", self.on_cube, tables, self.budget, shape, self.rng)

    @functools.cached_property
    def _net(self) -> Mapped:
        return self._evenly(Mapped)

    def qmc(self) -> Estimator:
        return self._estimator(self._net)

    def mapped(self) -> Estimator:
        """One net through the grid, which keeps more of its balance than a net in each cell."""
        grid = self._trained(self._net).grid
        return self._estimator(self._net.through(grid), self._log_shares(grid))

    def vegas(self) -> Estimator:
        net = self._evenly(Stratified)
        net.training = self._trained(net)
        return self._estimator(net.through(net.training.grid), self._log_shares(net.training.grid))

    def _log_shares(self, grid: Grid) -> Floats:
        return self.search.log_shares(lambda x: grid.inverse(self.search.change.inverse(x)))

    def _trained(self, net: Mapped) -> Training:
        search = self.search
        share = self.box.dimension * max(len(self.modes), 1) ** 2 / 16
        count = int(self._training * np.clip(share, 1 / 4, 1))
        with self.integrand.function.probing():
            start, whole = self._first_grid(net, count)

        def is_safe(grid: Grid) -> bool:
            """Left to itself a grid keeps one narrow mode at most, and forgets the others."""
            heavy = (search.masses.sum(axis=1) > 0.01 * whole) & (len(search.modes) > 1)
            is_held = self._log_shares(grid)[heavy] > np.log(SETTINGS.least_ess / count)
            return search.is_complete and bool(is_held.all())

        training = train(net, start, count, self.rng, is_safe)
        self.integrand.evaluations += training.evaluations
        return training

    def _first_grid(self, net: Mapped, count: int) -> tuple[Grid, float]:
        """Even, but for the modes that even points miss; and a guess at the whole mass."""
        search, dimension = self.search, self.box.dimension
        grid, masses = Grid.even(dimension), search.masses.sum(axis=1)
        if not (self.modes and search.is_complete):
            return grid, masses.sum()
        values = net.scattered(count, self.rng)[1]
        self.integrand.evaluations += count
        is_blind = values.sum() <= SETTINGS.least_ess / 4 * values.max()
        missed = is_blind | (self._log_shares(grid) < np.log(100 / count))
        missed &= [not mode.is_pole for mode in search.modes]
        whole = masses[missed].sum() + values.mean()
        if not (missed.any() and whole > 0):
            return grid, whole
        modes = list(itertools.compress(search.modes, missed))
        each = int(np.clip(count / 4 / len(modes), 32, 256))
        positions, weights = slices_through(density_of(self.integrand), modes, each)
        with np.errstate(all="ignore"):
            points = search.change.inverse(self.box.point(positions)[0])
        even_share = values.mean() / whole / (dimension if is_blind else 1)
        return grid.at_quantiles(points, weights, even_share), whole

    @functools.cached_property
    def _adaptation(self) -> PopulationMonteCarlo:
        box, start = self.box, Mixture.at_modes(self.modes)
        centre = np.where(box.finite, 0, start.weights @ start.centres)
        spread = start.weights @ (start.scales.diagonal(0, 1, 2) + (start.centres - centre) ** 2)
        spread = np.where(box.finite, _UNIFORM_SPREAD**2, 4 * spread)
        defensive = Mixture.of([1], [centre], [np.diag(spread)], NUMERICS.heavy_tails)
        start = start.joined(Mixture.of([1], defensive.centres, defensive.scales), 0.2)
        evaluate = density_of(self.integrand).evaluate
        adaptation = PopulationMonteCarlo(evaluate, start, defensive, self.budget)
        with self.integrand.function.probing():
            adaptation.run(self.runs.seed())
        return adaptation

    def mixture(self) -> Estimator:
        integrand = self.integrand

        def draw(rng: Any, tables: Any) -> tuple[Array, Array]:
            mixture, bounds = tables
            position = mixture.draw(rng)
            x, log_jacobian = self.box.point(position)
            weight = np.exp(log_jacobian - mixture.log_density(position))
            return x, integrand.weighted(x, weight, bounds)

        proposal = self._adaptation.proposal
        tables = proposal.padded(self._adaptation.rows), (integrand.limits, integrand.core)
        rule = Independent("mixture", draw, tables, self.mixture_budget(proposal.size), self.size)
        estimator = self._estimator(rule, self._shares_under(proposal.log_densities))
        estimator.lost = max(estimator.lost, self._share_in_corners())
        return estimator

    def mixture_budget(self, components: int) -> Budget:
        dimension = self.box.dimension
        drawing, weighing = 2 * SETTINGS.map_cost * dimension, components * (200 + 2 * dimension**2)
        return self.integrand.budget.with_overhead(drawing + weighing)

    def _share_in_corners(self) -> float:
        """Of the mass, that lies about as deep in a corner as the function can be evaluated.

        A mixture follows a divergence along several axes at once, and would sum it as far as that.
        """
        box, count = self.box, self._training // 2
        with self.integrand.function.probing():
            positions, target, own = self._adaptation.draw(count, self.runs.seed())
        depths = np.where(box.line, np.log1p(abs(positions)), abs(positions))
        reach = abs(box.position(self.integrand.limits))
        deepest = np.where(
            box.line,
            _DEEPEST,
            np.minimum(np.where(positions < 0, reach[0], reach[1]) - 3, _DEEPEST),
        )
        failed = depths.max(axis=1)[~(target < np.inf) & ~box.line.all()]
        deepest = np.minimum(deepest, failed[failed > _SHALLOW].min(initial=np.inf) - 2)
        logs = np.where(np.isfinite(target - own), target - own, -np.inf)
        is_deep = (depths > deepest).any(axis=1)
        return float(normalised(logs) @ is_deep) if logs.max() > -np.inf else 0.0
