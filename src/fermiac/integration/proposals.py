"""Where importance sampling gets its draws, and which of the target's mass they would miss.

Weights say nothing of a mode that no draw comes near, so the modes are searched for apart.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.kernel import Kernel, Streams
from fermiac.backends.user_function import Calling
from fermiac.errors import InputError
from fermiac.integration.adaptive import GUARD_FREEDOM, Adaptation, freedom_for
from fermiac.integration.box import FAR
from fermiac.integration.modes import (
    Mode,
    Surface,
    described,
    find_peaks,
    miss_chance,
    mixture_at,
)
from fermiac.model.parameters import Floats, integer, real
from fermiac.model.pointwise import Pointwise, filled, one_per_lane
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.modes.starts import find_starts
from fermiac.results.weighted import Arrays
from fermiac.tracing.control import map_rows
from fermiac.tracing.distribution import Distribution
from fermiac.tracing.tracer import Array

_MOST_FITTED = 500  # dimensions
_MOST_SEARCHED = 200
_MATTERS = 1e-3  # of the evidence
_ROW, _QUICK = 64, 2000  # numbers, and arithmetic
_SPREADS = (1.0, 3.0, 10.0, 30.0, 100.0, 1000.0)


class Batch(NamedTuple):
    positions: Floats
    target: Floats
    proposal: Floats
    """The log densities of both."""


class _Source:
    name: str
    target: Target
    most_k = 0.5
    _is_compiled = True
    evaluations = 0
    peaks: Sequence[Mode] = ()

    def draw(self, count: int, seed: np.random.SeedSequence) -> Batch:
        self.evaluations += count
        rows = self._kernel(Streams.new(seed, -(-count // self._row)), None, self._tables())
        return Batch(*(x.reshape(-1, *x.shape[2:])[:count] for x in rows))

    @functools.cached_property
    def _row(self) -> int:
        """Draws for each lane. Starting a lane costs more than a quick draw does."""
        is_quick = self.target.compiled and self.target.cost < _QUICK and self._is_compiled
        return max(_ROW // self.target.space.dimension, 1) if is_quick else 1

    @functools.cached_property
    def _kernel(self) -> Kernel:
        return Kernel(
            lambda rng, _, tables: map_rows(lambda _: self._one(rng, tables), np.arange(self._row))
        )

    def _one(self, rng: Any, tables: Any) -> Batch:
        raise NotImplementedError

    def _tables(self) -> Any:
        return None

    def natural(self, positions: Floats) -> tuple[Arrays, Floats]:
        return self.target.space.natural(positions)

    def log_densities(self, positions: Floats) -> Floats:
        raise NotImplementedError

    def missed(self, n: int, log_evidence: float) -> list[tuple[Arrays, str]]:
        found = []
        for peak in self.peaks:
            log_share = peak.log_share(self.log_densities(peak.position[None])[0])
            doubt = miss_chance(np.array(log_share), n)
            if doubt > 0.5 and peak.log_mass > log_evidence + np.log(_MATTERS):
                where = self.target.space.describe(peak.position)
                sentence = f"The target has a mode at {where}, which the proposal hardly reaches."
                found.append((self.natural(peak.position[None])[0], sentence))
        return found

    def _surface(self) -> Surface:
        target = self.target

        def evaluate(positions: Floats) -> Floats:
            with target.probing():
                return target.evaluate(positions)

        limit = np.where(target.space.transformed, 300, FAR)
        return Surface(target.log_density, evaluate, target.cost if target.compiled else 2e5, limit)

    def _climbed(self, centres: Floats, spread: Floats, rng: np.random.Generator) -> list[Mode]:
        """The peaks above some points, and above others at many distances from them."""
        target, surface = self.target, self._surface()
        count = int(np.clip(1e6 / (surface.cost + 1), 16, 256))
        far = np.resize(centres, (count, centres.shape[1]))
        reach = np.resize((0, *_SPREADS), (count, 1))
        reach = np.where(target.space.transformed, np.log1p(reach), reach * spread)
        starts = far + reach * rng.normal(size=far.shape) * ~target.space.discrete
        starts = starts[np.isfinite(surface.evaluate(starts))]
        if not len(starts):
            return []
        with target.probing():
            steps = 200 if target.compiled else 30
            peaks, _, evaluations = find_peaks(
                surface, starts, steps, lambda _: not target.compiled
            )
        self.evaluations += evaluations
        return [peak for peak in peaks if not peak.is_pole and (peak.widths < 1e-9 * FAR).all()]


class Given(_Source):
    """The user's proposal. One of scalars applies to each entry of a point of the given shape."""

    name = "importance"

    def __init__(
        self,
        logp: Callable[..., Any],
        law: Distribution,
        shape: tuple[int, ...] | None,
        calling: Calling,
        args: Sequence[Any],
        kwargs: dict[str, Any] | None,
    ) -> None:
        shape = law.shape if shape is None else shape
        if law.shape not in ((), shape):
            raise InputError(f"proposal draws the shape {law.shape}, and params has {shape}")
        self._law, self._outside = law, list[tuple[Arrays, str]]()

        one = functools.partial(filled, law, shape)
        self._examples = one_per_lane(one)(256, np.random.SeedSequence(0))
        kind = integer(-np.inf, np.inf, shape) if self._examples.dtype.kind == "i" else real(shape)
        space = Space({"x": kind})
        space.named = False
        self.target = Target(logp, space, calling, args, kwargs)

        def log_density(position: Array) -> Array:
            return np.sum(law.log_density(position.reshape(shape)))

        self._draw, self._is_compiled = one, law.compiled
        self._density = Pointwise(log_density, np.zeros(space.dimension))

    def prepare(self, seed: np.random.SeedSequence) -> None:
        target, law = self.target, self._law
        centres = self._examples.reshape(len(self._examples), -1).astype(float)
        target.check(centres[:2], target.evaluate(centres[:2]))
        if target.space.dimension > _MOST_SEARCHED:
            return
        spread = np.maximum(np.subtract(*np.percentile(centres, [90, 10], axis=0)), law.discrete)
        is_boxed = not law.shape or law.quantile is not None
        if is_boxed:
            self._outside = self._mass_outside(centres, spread)
        if target.compiled and not law.discrete and (is_boxed or np.isinf(law.support).all()):
            peaks = self._climbed(centres, spread / 2, np.random.default_rng(seed))
            low, high = (np.ravel(end) for end in law.support)
            # Beyond a proposal's support, a formula may go on without being meant to.
            self.peaks = [p for p in peaks if ((p.position > low) & (p.position < high)).all()]

    def _one(self, rng: Any, _: None) -> Batch:
        position = self._draw(rng).reshape(-1).astype(float)
        return Batch(position, self.target.log_density(position), self._density.routine(position))

    def log_densities(self, positions: Floats) -> Floats:
        return np.asarray(self._density(positions))

    def missed(self, n: int, log_evidence: float) -> list[tuple[Arrays, str]]:
        return self._outside + super().missed(n, log_evidence)

    def _mass_outside(self, centres: Floats, spread: Floats) -> list[tuple[Arrays, str]]:
        """Where the target goes on past the end of the proposal's support, and then falls off."""
        surface = self._surface()
        ends = np.array([np.broadcast_to(np.ravel(end), len(spread)) for end in self._law.support])
        if not np.isfinite(ends).any():
            return []
        heights = np.nan_to_num(surface.evaluate(centres), nan=-np.inf)
        steps = 3.0 ** np.arange(-3, 12)
        for side, axis in np.argwhere(np.isfinite(ends)):
            distances = steps * spread[axis]
            distances = (
                np.ceil(distances) + np.arange(len(steps)) if self._law.discrete else distances
            )
            points = np.tile(centres[heights.argmax()], (len(steps), 1))
            points[:, axis] = ends[side, axis] + (2 * side - 1) * distances
            beyond = np.nan_to_num(surface.evaluate(points), nan=-np.inf) + np.log(steps)
            inside = np.logaddexp.reduce(heights) - np.log(len(heights))
            falls_off = beyond[-1] < beyond.max() - 5 and np.isfinite(beyond[:3]).all()
            if falls_off and beyond.max() > inside + np.log(_MATTERS):
                where = points[beyond.argmax()]
                sentence = (
                    f"The target has mass at {self.target.space.describe(where)}, where the "
                    "proposal never draws. Widen the proposal, or return -inf there."
                )
                return [(self.natural(where[None])[0], sentence)]
        return []


class Fitted(_Source):
    """A mixture over the unconstrained positions. An integer owns the unit interval around it."""

    name = "adaptive importance"
    most_k = 0.7  # its Cauchy component bounds the weights of all but the wildest targets

    def __init__(
        self,
        logp: Callable[..., Any],
        space: Space,
        start: Any,
        calling: Calling,
        args: Sequence[Any],
        kwargs: dict[str, Any] | None,
    ) -> None:
        if space.dimension > _MOST_FITTED:
            raise InputError(
                f"params has {space.dimension:,} free numbers, and a proposal can be fitted to "
                f"{_MOST_FITTED} at most; use fm.sample"
            )
        self._given = None if start is None else space.given(start)
        self.target = Target(logp, space, calling, args, kwargs)

    def prepare(self, seed: np.random.SeedSequence) -> None:
        target, rng, surface = self.target, np.random.default_rng(seed), self._surface()
        starts = find_starts(target, self._given, 16, False, rng)
        self.peaks = [described(surface, mode.position, mode.log_density) for mode in starts.modes]
        self.peaks = self.peaks or self._climbed(starts.positions, starts.widths, rng)
        freedom = freedom_for(target.space.dimension)
        scale = np.diag(starts.positions.var(axis=0) + starts.widths**2)
        start = rough = Mixture.of([1], [starts.positions.mean(axis=0)], [scale], freedom)
        if self.peaks:
            start = mixture_at(self.peaks, freedom)
            # A summit that is no proper mode may be the tip of a funnel, far from the mass.
            start = start if starts.modes else start.joined(rough, 0.3)
        guard = Mixture.of(start.weights, start.centres, 4 * start.scales, GUARD_FREEDOM)
        self._adaptation = Adaptation(surface.evaluate, start, guard, target.compiled)
        self._adaptation.run(seed)

    def _one(self, rng: Any, mixture: Mixture) -> Batch:
        position = mixture.draw(rng)
        return Batch(position, self.target.log_density(position), mixture.log_density(position))

    def _tables(self) -> Mixture:
        return self._adaptation.proposal.padded(self._adaptation.rows)

    def log_densities(self, positions: Floats) -> Floats:
        return self._adaptation.proposal.log_densities(positions)
