"""The ratio of a density to its proposal: its greatest value, and what the proposal can't reach."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.plain import describe
from fermiac.errors import InputError
from fermiac.model.budget import Budget
from fermiac.model.calling import Calling
from fermiac.model.constants import numbers_in
from fermiac.model.pointwise import Floats, Pointwise, one_per_lane
from fermiac.numerics.density import Density
from fermiac.numerics.optimisers.evolution import evolve
from fermiac.numerics.optimisers.line import refine_maxima
from fermiac.numerics.optimisers.local import maximise
from fermiac.tracing.control import when
from fermiac.tracing.distribution import Distribution, as_distribution
from fermiac.tracing.tracer import Array
from fermiac.variates.formula import Formula
from fermiac.variates.sampler import without_caches
from fermiac.variates.scan import grid, grid_size
from fermiac.variates.settings import SETTINGS

_DEPTH = 600.0  # this far below a typical log density, a point holds no mass and rounding rules
_DILATIONS = 2.0 ** np.array([-40, -8, -3, -1, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 10, 20, 40, 100])
_CONTRACTIONS = 2.0 ** -np.arange(0.5, 48, 0.5)
_DILATED = 256
_UNDEFINED = (ArithmeticError, AssertionError, LookupError, ValueError)


class Optimum(NamedTuple):
    point: Any
    log_ratio: float


class Probes(NamedTuple):
    x: NDArray[Any]
    log_volume: Floats
    """Weights that turn a sum over the points into a rough integral."""
    side: NDArray[Any]
    """Which side of the proposal each lies on, where there are sides."""
    scale: Floats


class Ratio:
    def __init__(
        self, kind: str, function: Any, calling: Calling, proposal: Any, support: tuple[Any, Any]
    ) -> None:
        self._proposal, self.support = proposal, support
        self.pilot = self.draws(int(SETTINGS.pilot.most), np.random.SeedSequence(0))[0]
        self.formula = Formula(kind, function, calling, self.pilot[0])
        self.pilot = self.pilot[: self.formula.budget.evaluations(SETTINGS.pilot)]
        log_pdfs = self.logs(self.pilot)[0]
        self.formula.check(inside := self.pilot[self._inside(self.pilot)])
        self.formula.raise_if_failing(inside)
        self.typical = float(np.max(log_pdfs, where=log_pdfs < np.inf, initial=-np.inf))
        """A high log density among the proposal's draws."""

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @functools.cached_property
    def law(self) -> Distribution:
        return as_distribution(self._proposal, "proposal")

    @functools.cached_property
    def draws(self) -> Any:
        """(n, seed) gives proposals, and a uniform for each."""
        return one_per_lane(lambda rng: (self.law.draw(rng), rng.random()))

    @functools.cached_property
    def _log_proposal(self) -> Pointwise:
        return Pointwise(self.law.log_density, self.pilot[0])

    @property
    def ends(self) -> tuple[Any, Any]:
        """Of the support, as far as the proposal reaches."""
        (low, high), (lower, upper) = self.support, self.law.support
        return np.maximum(low, lower), np.minimum(high, upper)

    @property
    def budget(self) -> Budget:
        """For proposing a point and weighing it."""
        return Budget(0.0, calls_python=not (self.formula.compiled and self.law.compiled))

    @property
    def on_the_line(self) -> bool:
        return not self.law.shape and not self.law.discrete

    def _inside(self, x: Array) -> Any:
        inside = (x >= self.support[0]) & (x <= self.support[1])
        return (
            np.all(inside, axis=tuple(range(-len(self.law.shape), 0))) if self.law.shape else inside
        )

    def traced_value(self, x: Array) -> Array:
        """What the function returns, or NaN outside the support."""
        if np.isinf(self.support).all():
            return self.formula.traced(x)
        return when(self._inside(x), lambda _: self.formula.traced(x), np.nan)

    def log_proposal_at_draw(self, x: Array) -> Array:
        """A constant for a uniform proposal, which then costs nothing."""
        (low, high), logs = self.law.support, self._log_proposal(self.pilot[:_DILATED])
        log_volume = np.log(np.broadcast_to(np.subtract(high, low), self.law.shape) + 1e-308).sum()
        uniform = not self.law.discrete and (abs(logs + log_volume) < 1e-13).all()
        return logs[0] if uniform else self.law.log_density(x)

    def logs(self, x: NDArray[Any]) -> tuple[Floats, Floats]:
        """The log density, where the proposal reaches, and the proposal's."""
        proposed, log_pdfs = self._log_proposal(x), np.full(len(x), -np.inf)
        reached = self._inside(x) & (proposed > -np.inf)
        log_pdfs[reached] = self.formula.logs(x[reached])
        return log_pdfs, proposed

    def __call__(self, x: NDArray[Any]) -> Floats:
        return self._log_ratio(*self.logs(x))

    def _log_ratio(self, log_pdfs: Floats, proposed: Floats) -> Floats:
        floor = max(self.typical - _DEPTH, -690 if self.formula.kind == "pdf" else -np.inf)
        with np.errstate(invalid="ignore"):
            return np.where((log_pdfs > floor) & (proposed < np.inf), log_pdfs - proposed, -np.inf)

    @np.errstate(all="ignore")
    def explore(self) -> tuple[Optimum, Floats]:
        """The greatest ratio, and the logarithm of the mass that each probe stands for."""
        probes = self._probes()
        try:
            log_pdfs, proposed = self.logs(probes.x)
        except ValueError:
            if self.law.compiled or not self.law.shape:
                raise
            # SciPy refuses points off a sphere and the like.
            return self.maximum(self.pilot), np.zeros(0)
        masses = np.where(log_pdfs < np.inf, log_pdfs, -np.inf) + probes.log_volume
        log_mass = log_sum(masses)
        if self.typical == -np.inf and np.isfinite(log_mass):
            self.typical = float(log_pdfs[np.nanargmax(masses)])
        ratios = self._log_ratio(log_pdfs, proposed)
        if not self.on_the_line:
            hints = [self._hinted()] if self.law.compiled else []
            starts = np.concatenate([self.pilot, probes.x[ratios > -np.inf], *hints])
            optimum = self.maximum(starts, _best_of_each_dilation(probes, ratios))
            log_mass = max(log_sum(self(self.pilot)) - np.log(len(self.pilot)), log_mass - 5)
        else:
            scan = refine_maxima(self, probes.x, ratios, flat=1e-9)
            best = np.argmax(np.where(scan.values < np.inf, scan.values, -np.inf))
            optimum = Optimum(scan.x[best], float(scan.values[best]))
        if log_mass > -np.inf:
            self._refuse_unreached(probes, ~(proposed > -np.inf) & self._inside(probes.x), log_mass)
        return optimum, masses

    def _probes(self) -> Probes:
        pilot, law = self.pilot, self.law
        if law.shape:
            x, log_volume, scale = self._dilated(pilot.mean(0), _DILATIONS)
            # Rounding breaks the constraints among counts, so those points measure no mass.
            return Probes(
                self._snapped(x), log_volume - (np.inf if law.discrete else 0), 0 * scale, scale
            )
        ends = np.array(law.support, float)
        near = [ends, np.nextafter(ends, np.inf), np.nextafter(ends, -np.inf)]
        extra = np.concatenate([pilot, numbers_in(self.formula.function), *near])
        x = grid(self.support, grid_size(self.formula) / 4, extra)
        if law.discrete:
            x = np.union1d(pilot, self._snapped(np.append(x, self.support)))
        else:
            # Peaks of the density itself, which may lie where the proposal hardly reaches.
            with contextlib.suppress(*_UNDEFINED):
                x = refine_maxima(self._anywhere, x, self._anywhere(x), SETTINGS.flat).x
        volume = np.gradient(x.astype(float)) if len(x) > 1 else np.ones(1)
        return Probes(x, np.log(volume), x > pilot[0], np.ones(len(x)))

    def _anywhere(self, x: Floats) -> Floats:
        return np.asarray(self.formula.as_logs(self.formula(x)))

    def _hinted(self) -> NDArray[Any]:
        """Points whose coordinates are numbers that the function mentions."""
        hints, rng = numbers_in(self.formula.function), np.random.default_rng(0)
        alike = np.multiply.outer(hints[:: 1 + len(hints) // _DILATED], np.ones(self.law.shape))
        mixed = rng.choice(hints, (len(self.pilot) // 8, *self.law.shape))
        return self._snapped(np.concatenate([alike, mixed]))

    def _dilated(self, centre: Any, scales: Floats) -> tuple[Floats, Floats, Floats]:
        """Some of the pilot, scaled about its mean and moved; the log volume and scale of each."""
        some = self.pilot[:_DILATED]
        x = centre + np.multiply.outer(scales, some - self.pilot.mean(0)).reshape(
            -1, *self.law.shape
        )
        scale = scales.repeat(len(some))
        log_volume = np.tile(-self._log_proposal(some), len(scales)) - np.log(len(some))
        return x, log_volume + some[0].size * np.log(scale), scale

    @np.errstate(all="ignore")
    def log_mass_near(self, point: Any) -> float:
        """By importance sampling, from the copy of the proposal whose size fits a peak there."""
        if self.law.discrete or not self.law.compiled:
            return -np.inf
        x, log_volume, _ = self._dilated(point, _CONTRACTIONS)
        masses = (self.logs(x)[0] + log_volume).reshape(len(_CONTRACTIONS), -1)
        fair = [log_sum(row) for row in masses if 2 * log_sum(row) - log_sum(2 * row) > np.log(4)]
        return max(fair, default=-np.inf)

    def _snapped(self, x: Floats) -> NDArray[Any]:
        if not self.law.discrete:
            return x
        return np.rint(np.clip(x, -(2.0**52), 2.0**52)).astype(self.pilot.dtype)

    def _refuse_unreached(self, probes: Probes, unreached: NDArray[Any], log_mass: float) -> None:
        """Where the formula is no density at all, as x**2 beyond (0, 1), it isn't meant to hold."""
        for side in np.unique(probes.side[unreached]):
            chosen = unreached & (probes.side == side)
            x = probes.x[chosen]
            try:
                values = self.formula(x)
            except _UNDEFINED:
                continue
            masses = self.formula.as_logs(values) + probes.log_volume[chosen] - log_mass
            far = abs(x).reshape(len(x), -1).max(1) > (1e15 if self.law.discrete else SETTINGS.far)
            endless = (masses[far] > np.log(SETTINGS.unreached)).any() or np.inf in values
            negative = self.formula.kind == "pdf" and values.min() < -1e-9 * np.exp(self.typical)
            # Each dilation of the pilot is an estimate by itself.
            scales = probes.scale[chosen]
            missed = max(log_sum(masses[scales == scale]) for scale in np.unique(scales))
            if not (endless or negative) and missed > np.log(SETTINGS.unreached):
                raise InputError(
                    f"the proposal never reaches {describe((x[np.nanargmax(masses)],))} and the "
                    f"like, which hold about {1 / (1 + np.exp(-missed)):.2g} of the mass. "
                    "Use a wider proposal, or give support= if you mean to leave that out"
                )

    @np.errstate(all="ignore")
    def maximum(self, starts: NDArray[Any], distant: Any = ()) -> Optimum:
        """Differential evolution copes with walls and jumps, and BFGS with many dimensions.

        Evolution keeps only the best `starts`, so BFGS also sets out from each `distant` point.
        """
        low, high = np.nextafter(self.ends, self.ends[::-1])

        def feasible(rows: Floats) -> NDArray[Any]:
            return self._snapped(rows.reshape(-1, *self.law.shape).clip(low, high))

        def at(rows: Floats) -> Floats:
            return self(feasible(rows))

        ratios, size = self(starts), starts[0].size
        best = starts[np.argsort(-ratios, kind="stable")[: SETTINGS.population]]
        rows, rng = best.reshape(-1, size).astype(float), np.random.default_rng(0)
        point, log_ratio = rows[0], float(ratios.max())
        with self._unless_off_its_surface():
            point, log_ratio = evolve(at, rows, rng, SETTINGS.generations, SETTINGS.margin)
            if not self.law.discrete and np.isfinite(log_ratio):
                density = Density(at, self.budget, np.full(size, np.inf))
                widths = np.ravel(np.median(abs(self.pilot - self.pilot[0]), axis=0))
                rows = np.vstack([point, np.reshape(distant, (-1, size))])
                found = maximise(density, rows, widths, SETTINGS.margin / 100)
                point, log_ratio = found.position[found.value.argmax()], float(found.value.max())
        return Optimum(feasible(point)[0], log_ratio)

    @contextlib.contextmanager
    def _unless_off_its_surface(self) -> Iterator[None]:
        """SciPy refuses points off a sphere and the like, which ends the block."""
        try:
            yield
        except ValueError as error:
            if self.law.compiled or not self.law.shape or isinstance(error, InputError):
                raise


def _best_of_each_dilation(probes: Probes, ratios: Floats) -> NDArray[Any]:
    """Of those wider than the proposal's reach, where the density may slope to another mode."""
    wide = np.flatnonzero((probes.scale > 4) & (ratios > -np.inf))
    wide = wide[np.argsort(-ratios[wide])]
    return probes.x[wide[np.unique(probes.scale[wide], return_index=True)[1]]]


def log_sum(logs: Floats) -> float:
    top = np.nanmax(logs, initial=-np.inf)
    return float(top + np.log(np.nansum(np.exp(logs - top)))) if np.isfinite(top) else float(top)
