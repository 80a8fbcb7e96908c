"""The rules for a surveyed integrand, and the choice among them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel
from fermiac.errors import InputError
from fermiac.methods.integration.adaptive import GUARD_FREEDOM, Adaptation, freedom_for
from fermiac.methods.integration.goal import Plan, Runs
from fermiac.methods.integration.peaks import mixture_at
from fermiac.methods.integration.rules import Independent, Rule
from fermiac.methods.integration.sobol import Net
from fermiac.methods.integration.survey import Survey, surface_of
from fermiac.methods.integration.tally import Tally
from fermiac.methods.integration.vegas import Grid, Stratified, Training, through_grid, train
from fermiac.methods.mixture import Mixture
from fermiac.methods.parameters import Floats
from fermiac.results.weighted import normalised
from fermiac.tracing.distribution import Distribution
from fermiac.tracing.tracer import Array

METHODS = ("auto", "hit-or-miss", "mean", "qmc", "vegas")
_NOT_WORTH_TUNING = 4e9  # arithmetic that takes about as long as fitting another rule
_WARP_COST, _GRID_COST, _NORMAL_COST = 100, 100, 100  # for each coordinate
_SHALLOW, _BRINK = 12.0, 150.0  # logarithms of a distance from a limit, or out along an axis
_IDEAL_VARIANCE = 0.2  # of a mixture's weights, over their squared mean
_EVEN = 0.2  # a point's share of the error, over the mean absolute value
_COSTLY_MIXTURE = 20  # dimensions, beyond which fitting one takes longer than training a grid
_BROAD = math.log(0.4)  # of each axis: a grid finds such a peak unaided, however many there are
_FITTING_COST = 5e6  # of a mixture, for each entry of a scale matrix
_UNIFORM_SPREAD = 1.5  # of a t that resembles the logit of a uniform


def _falls_short(pilot: Tally, other: Tally) -> bool:
    noise = 5 * np.hypot(pilot.error, other.error)
    return bool(
        ((abs(pilot.value - other.value) > noise) & (pilot.magnitude < other.magnitude)).any()
    )


class Choice:
    def __init__(self, survey: Survey, runs: Runs) -> None:
        self.survey, self.runs, self.integrand = survey, runs, survey.integrand
        self.box, self.size = self.integrand.box, self.integrand.function.size
        self.rng = np.random.default_rng(runs.seed())
        self.on_cube, self.tables = self.integrand.on_cube(survey.warp)
        self.cost = self.integrand.cost + _WARP_COST * self.box.dimension * (
            not survey.warp.is_linear
        )
        self.peaks = [peak for peak in survey.peaks if not peak.is_pole]

    def named(self, method: str) -> Plan:
        plans = {"hit-or-miss": self.hit_or_miss, "mean": self.mean, "qmc": self.qmc}
        return (plans | {"vegas": self.vegas})[method]()

    def best(self) -> Plan:
        """The plan whose pilot promises the least work, trying the plainer ones first."""
        plans, n = [self.qmc()], self.runs.goal.n
        if n and n < (2**10 if self.integrand.compiled else 2**15):
            return plans[0]
        pilot = self.runs.pilot(plans[0])
        # A net that is already this even gains less from a fitted rule than fitting one costs.
        is_even = (pilot.error * math.sqrt(pilot.points) < _EVEN * pilot.magnitude).all()
        is_sound = not (self.runs.is_shaky(pilot) or self.runs.is_out_of_reach(plans[0]))
        if is_even and is_sound and plans[0].missed_peak(pilot, pilot.error) is None:
            return plans[0]
        others: list[Callable[[], Plan]] = [self.mapped, lambda: self.mixture]
        for make in others:
            work, sound = min(map(self._work, plans))
            if sound and work < (_NOT_WORTH_TUNING if self.integrand.compiled else 2e4 * self.cost):
                break
            if make == self.mapped or not (sound and n is None) or work > self._ideal_work(plans):
                plans.append(make())
        # Missing some of the mass makes a rule look efficient, so those that found less are out.
        pilots = [self.runs.pilot(plan) for plan in plans]
        steady = [pilot for pilot in pilots if not self.runs.is_shaky(pilot)]
        fair = [
            plan
            for plan, pilot in zip(plans, pilots, strict=True)
            if not any(_falls_short(pilot, other) for other in steady)
        ]
        return min(fair or plans, key=self._work)

    def _ideal_work(self, plans: list[Plan]) -> float:
        """Of a mixture that fits as well as one ever does. Tight goals leave it behind a net."""
        pilot = self.runs.pilot(min(plans, key=self._work))
        allowed = self.runs.goal.tolerance(pilot, False).clip(1e-320)
        with np.errstate(over="ignore"):
            points = _IDEAL_VARIANCE * ((pilot.magnitude / allowed) ** 2).max()
        dimension = self.box.dimension
        each = self.cost + 2 * _NORMAL_COST * dimension + 1000
        return float(points * each + _FITTING_COST * dimension**2)

    def _work(self, plan: Plan) -> tuple[float, bool]:
        """An estimate, and whether the pilot was sound."""
        pilot, n = self.runs.pilot(plan), self.runs.goal.n
        # A pilot that has not met a peak says nothing of the variance that it will add.
        missed = plan.missed_peak(pilot, self.runs.goal.tolerance(pilot, False))
        shaky = self.runs.is_shaky(pilot) or missed is not None
        rate = 0.5 + 0.5 / math.sqrt(1 + self.box.dimension) * plan.rule.is_balanced
        work = self.runs.needed(plan, pilot, rate) * plan.rule.cost * (1000 if shaky else 1)
        if self.runs.is_out_of_reach(plan):
            return math.inf, False
        if n is None:
            return work, not shaky
        # With a fixed length, a better rule is worth its tuning once the run costs as much.
        is_brief = n * plan.rule.cost < _NOT_WORTH_TUNING
        return work, is_brief and not shaky and plan.missed_peak(pilot, pilot.error) is None

    def _plan(self, rule: Rule, log_shares: Floats | None = None) -> Plan:
        if log_shares is None:
            log_shares = self.survey.log_shares(self.survey.warp.inverse)
        return Plan(rule, log_shares, self.survey.masses, self.survey.edges.lost, is_surveyed=True)

    def mean(self) -> Plan:
        def draw(rng: Any, tables: Any) -> tuple[Array, Array]:
            return self.on_cube(rng.random(self.box.dimension), tables)

        return self._plan(Independent("mean", draw, self.tables, self.cost, self.size))

    def hit_or_miss(self) -> Plan:
        if self.survey.edges.singular_at:
            raise InputError(
                f"the function is unbounded {self.survey.edges.singular_at}, so no box holds it "
                "for hit-or-miss; leave method= out"
            )
        u = self.rng.random((2**14 if self.integrand.compiled else 256, self.box.dimension))
        u = np.concatenate(
            [u, np.clip(self.survey.warp.inverse(self.survey.summits), 1e-9, 1 - 1e-9)]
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

    def under(self, proposal: Distribution) -> Plan:
        """A distribution of scalars applies to each coordinate."""
        box, integrand = self.box, self.integrand

        def log_density(x: Array) -> Array:
            return np.sum(proposal.log_density(x.reshape(proposal.shape or -1)))

        def draw(rng: Any, bounds: Any) -> tuple[Array, Array]:
            draws = [proposal.draw(rng) for _ in range(1 if proposal.shape else box.dimension)]
            x = np.stack(draws).reshape(-1).astype(float)
            return x, integrand.weighted(x, np.exp(-log_density(x)), bounds)

        log_shares = np.zeros(0)
        if peaks := self.survey.peaks:
            with np.errstate(all="ignore"):
                x, log_jacobian = box.point(np.array([peak.position for peak in peaks]))
            heights = Kernel(lambda _, x, __: log_density(x))(None, x) + log_jacobian
            log_shares = np.array(
                [peak.log_share(h) for peak, h in zip(peaks, heights, strict=True)]
            )
        cost = integrand.cost + box.dimension * (2 * _NORMAL_COST if proposal.compiled else 1e4)
        bounds = integrand.limits, integrand.core
        return self._plan(Independent("importance", draw, bounds, cost, self.size), log_shares)

    def qmc(self) -> Plan:
        shape = self.box.dimension, self.size
        return self._plan(Net("qmc", self.on_cube, self.tables, self.cost, shape, self.rng))

    @functools.cached_property
    def _training(self) -> Training:
        dimension, warp = self.box.dimension, self.survey.warp
        count = int(np.clip(1000 * dimension, 4096, 2**14))
        count = count if self.integrand.compiled else count // 4
        grid, fixed = Grid.even(dimension), not self.survey.complete
        log_shares = self.survey.log_shares(warp.inverse)
        narrow = log_shares < np.log(100 / count)
        if dimension > _COSTLY_MIXTURE and len(self.peaks) == 1 and warp.is_linear:
            narrow &= log_shares < dimension * _BROAD
        masses = self.survey.masses.sum(axis=1)
        if self.peaks and not fixed and masses[narrow].sum() > 1e-6 * masses.sum():
            # Left to itself a grid finds one narrow peak at most, and forgets the others.
            positions, target, own = self._sample
            with np.errstate(all="ignore"):
                points = warp.inverse(self.box.point(positions)[0])
            grid = Grid.at_quantiles(points, 0.8 * _weights(target - own) + 0.2 / len(points))
            fixed = len(self.peaks) > 1
        training = train(self.on_cube, self.tables, grid, count, self.rng, fixed)
        self.integrand.evaluations += training.evaluations
        return training

    def _on_grid(self) -> tuple[Net, Floats]:
        grid, dimension = self._training.grid, self.box.dimension
        on_cube, cost = through_grid(self.on_cube), self.cost + _GRID_COST * dimension
        net = Net("vegas", on_cube, (grid, self.tables), cost, (dimension, self.size), self.rng)
        return net, self.survey.log_shares(lambda x: grid.inverse(self.survey.warp.inverse(x)))

    def mapped(self) -> Plan:
        """One net through the grid, which keeps more of its balance than a net in each cell."""
        return self._plan(*self._on_grid())

    def vegas(self) -> Plan:
        net, log_shares = self._on_grid()
        return self._plan(Stratified(net, self._training, self.rng), log_shares)

    @functools.cached_property
    def _adaptation(self) -> Adaptation:
        box, freedom = self.box, freedom_for(self.box.dimension)
        start = mixture_at(self.peaks, freedom)
        centre = np.where(box.finite, 0, start.shares @ start.centres)
        spread = start.shares @ (start.scales.diagonal(0, 1, 2) + (start.centres - centre) ** 2)
        spread = np.where(box.finite, _UNIFORM_SPREAD**2, 4 * spread)
        guard = Mixture.of([1], [centre], [np.diag(spread)], GUARD_FREEDOM)
        start = start.joined(Mixture.of([1], guard.centres, guard.scales, freedom), 0.2)
        evaluate = surface_of(self.integrand).evaluate
        adaptation = Adaptation(evaluate, start, guard, self.integrand.compiled)
        with self.integrand.function.probing():
            adaptation.run(self.runs.seed())
        return adaptation

    @functools.cached_property
    def mixture(self) -> Plan:
        integrand, dimension = self.integrand, self.box.dimension

        def draw(rng: Any, tables: Any) -> tuple[Array, Array]:
            mixture, bounds = tables
            position = mixture.draw(rng)
            x, log_jacobian = self.box.point(position)
            weight = np.exp(log_jacobian - mixture.log_density(position))
            return x, integrand.weighted(x, weight, bounds)

        proposal, peaks = self._adaptation.proposal, self.survey.peaks
        heights = proposal.log_densities(np.array([peak.position for peak in peaks]))
        log_shares = np.array([peak.log_share(h) for peak, h in zip(peaks, heights, strict=True)])
        cost = (
            integrand.cost + 2 * _NORMAL_COST * dimension + proposal.size * (200 + 2 * dimension**2)
        )
        tables = proposal.padded(self._adaptation.rows), (integrand.limits, integrand.core)
        plan = self._plan(Independent("mixture", draw, tables, cost, self.size), log_shares)
        plan.lost = max(plan.lost, self._share_at_the_brink())
        return plan

    def _share_at_the_brink(self) -> float:
        """Of the mass, that lies about as deep in a corner as the function can be evaluated.

        A mixture follows a divergence along several axes at once, and would sum it as far as that.
        """
        box, (positions, target, own) = self.box, self._sample
        depths = np.where(box.line, np.log1p(abs(positions)), abs(positions))
        reach = abs(box.position(self.integrand.limits))
        brink = np.where(
            box.line, _BRINK, np.minimum(np.where(positions < 0, reach[0], reach[1]) - 3, _BRINK)
        )
        failed = depths.max(axis=1)[~(target < np.inf) & ~box.line.all()]
        brink = np.minimum(brink, failed[failed > _SHALLOW].min(initial=np.inf) - 2)
        return float(_weights(target - own) @ (depths > brink).any(axis=1))

    @functools.cached_property
    def _sample(self) -> tuple[Floats, Floats, Floats]:
        count = 2**14 if self.integrand.compiled else 2**11
        adaptation = self._adaptation
        with self.integrand.function.probing():
            return adaptation.draw(count, self.runs.seed())


def _weights(logs: Floats) -> Floats:
    finite = np.isfinite(logs)
    return normalised(np.where(finite, logs, -np.inf)) if finite.any() else np.zeros(len(logs))
