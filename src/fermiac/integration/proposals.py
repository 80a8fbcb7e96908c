"""Where importance sampling gets its draws, and which of the target's mass they would miss.

Weights say nothing of a mode that no draw comes near, so the modes are searched for apart.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fermiac.backends.kernel import Kernel, Streams
from fermiac.errors import InputError
from fermiac.integration.box import FAR
from fermiac.integration.missed_mass import log_share, miss_chance
from fermiac.integration.population import PopulationMonteCarlo
from fermiac.integration.settings import SETTINGS
from fermiac.model.calling import Calling
from fermiac.model.declarations import integer, real
from fermiac.model.parameters import Floats
from fermiac.model.pointwise import Pointwise, filled, one_per_lane
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.modes.mode import Mode
from fermiac.numerics.modes.search import SearchBudget, find_modes
from fermiac.numerics.modes.starts import find_starts
from fermiac.results.weighted import Arrays
from fermiac.tracing.control import map_rows
from fermiac.tracing.distribution import Distribution
from fermiac.tracing.tracer import Array


class Batch(NamedTuple):
    positions: Floats
    target: Floats
    proposal: Floats
    """The log densities of both."""

    def log_weights(self) -> Floats:
        """With -inf in place of whatever isn't finite."""
        with np.errstate(invalid="ignore"):
            logs = self.target - self.proposal
        logs[~np.isfinite(logs)] = -np.inf
        return logs


class Proposal(ABC):
    name: str
    target: Target
    most_k = 0.5
    """The Pareto k above which the weights are suspect."""
    evaluations = 0
    modes: Sequence[Mode] = ()
    _is_traced = True

    @abstractmethod
    def prepare(self, seed: np.random.SeedSequence) -> None:
        """Search the target, and fit whatever is to be fitted."""

    @abstractmethod
    def log_densities(self, positions: Floats) -> Floats:
        """The proposal's own."""

    @abstractmethod
    def _one(self, rng: Any, tables: Any) -> Batch:
        """Traced: one draw, given `_tables`."""

    def _tables(self) -> Any:
        return None

    def draw(self, count: int, seed: np.random.SeedSequence) -> Batch:
        self.evaluations += count
        rows = self._kernel(Streams.new(seed, -(-count // self._per_lane)), None, self._tables())
        return Batch(*(x.reshape(-1, *x.shape[2:])[:count] for x in rows))

    @functools.cached_property
    def _per_lane(self) -> int:
        is_quick = self._is_traced and self.target.budget.affords(1, SETTINGS.quick_draw)
        return max(64 // self.target.space.dimension, 1) if is_quick else 1

    @functools.cached_property
    def _kernel(self) -> Kernel:
        draws = np.arange(self._per_lane)
        return Kernel(lambda rng, _, tables: map_rows(lambda _: self._one(rng, tables), draws))

    def missed(self, n: int, log_evidence: float) -> list[tuple[Arrays, str]]:
        """The modes that matter and that n draws would hardly reach, each with a sentence."""
        found, space = [], self.target.space
        for mode in self.modes:
            share = log_share(mode, self.log_densities(mode.position[None])[0])
            matters = mode.log_mass > log_evidence + np.log(SETTINGS.missed_share)
            if matters and miss_chance(np.array(share), n) > 0.5:
                where = space.describe(mode.position)
                sentence = f"The target has a mode at {where}, which the proposal hardly reaches."
                found.append((space.natural(mode.position[None])[0], sentence))
        return found

    def _search(self, centres: Floats, spread: Floats, rng: np.random.Generator) -> list[Mode]:
        """The modes above some points, and above others at many distances from them."""
        space, density = self.target.space, Density.of(self.target)
        count = density.budget.evaluations(SETTINGS.importance_starts)
        reach = np.resize([0, 1, 3, 10, 30, 100, 1000], (count, 1))
        reach = np.where(space.transformed, np.log1p(reach), reach * spread) * ~space.discrete
        starts = np.resize(centres, reach.shape) + reach * rng.normal(size=reach.shape)
        starts = starts[np.isfinite(density.values(starts))]
        if not len(starts):
            return []
        steps = density.budget.evaluations(SETTINGS.importance_steps)
        modes = find_modes(density, starts, SearchBudget(steps, depth=60, fruitless=6)).heavy()
        return [m for m in modes if not m.is_pole and (m.widths < 1e-9 * FAR).all()]


class GivenProposal(Proposal):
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

        self._draw, self._is_traced = one, law.compiled
        self._density = Pointwise(log_density, np.zeros(space.dimension))

    def prepare(self, seed: np.random.SeedSequence) -> None:
        target, law = self.target, self._law
        centres = self._examples.reshape(len(self._examples), -1).astype(float)
        target.check(centres[:2], target.evaluate(centres[:2]))
        if target.space.dimension > SETTINGS.most_searched:
            return
        spread = np.maximum(np.subtract(*np.percentile(centres, [90, 10], axis=0)), law.discrete)
        is_boxed = not law.shape or law.quantile is not None
        is_searchable = not law.discrete and (is_boxed or np.isinf(law.support).all())
        with target.probing():
            if is_boxed:
                self._outside = self._mass_outside(centres, spread)
            # Calls into Python are kept for the draws that the user asked for.
            if is_searchable and not target.budget.calls_python:
                modes = self._search(centres, spread / 2, np.random.default_rng(seed))
                low, high = (np.ravel(end) for end in law.support)
                # Beyond a proposal's support, a formula may go on without being meant to.
                self.modes = [m for m in modes if ((m.position > low) & (m.position < high)).all()]

    def _one(self, rng: Any, _: None) -> Batch:
        position = self._draw(rng).reshape(-1).astype(float)
        return Batch(position, self.target.log_density(position), self._density.routine(position))

    def log_densities(self, positions: Floats) -> Floats:
        return np.asarray(self._density(positions))

    def missed(self, n: int, log_evidence: float) -> list[tuple[Arrays, str]]:
        return self._outside + super().missed(n, log_evidence)

    def _mass_outside(self, centres: Floats, spread: Floats) -> list[tuple[Arrays, str]]:
        """Where the target goes on past the end of the proposal's support, and then falls off."""
        density, space = Density.of(self.target), self.target.space
        ends = np.array([np.broadcast_to(np.ravel(end), len(spread)) for end in self._law.support])
        if not np.isfinite(ends).any():
            return []
        values = density.values(centres)
        steps = 3.0 ** np.arange(-3, 12)
        for side, axis in np.argwhere(np.isfinite(ends)):
            distances = steps * spread[axis]
            distances = (
                np.ceil(distances) + np.arange(len(steps)) if self._law.discrete else distances
            )
            points = np.tile(centres[values.argmax()], (len(steps), 1))
            points[:, axis] = ends[side, axis] + (2 * side - 1) * distances
            beyond = density.values(points) + np.log(steps)
            inside = np.logaddexp.reduce(values) - np.log(len(values))
            falls_off = beyond[-1] < beyond.max() - 5 and np.isfinite(beyond[:3]).all()
            if falls_off and beyond.max() > inside + np.log(SETTINGS.missed_share):
                where = points[beyond.argmax()]
                sentence = (
                    f"The target has mass at {space.describe(where)}, where the "
                    "proposal never draws. Widen the proposal, or return -inf there."
                )
                return [(space.natural(where[None])[0], sentence)]
        return []


class AdaptiveProposal(Proposal):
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
        if space.dimension > SETTINGS.most_fitted:
            raise InputError(
                f"params has {space.dimension:,} free numbers, and a proposal can be fitted to "
                f"{SETTINGS.most_fitted} at most; use fm.sample"
            )
        self._given = None if start is None else space.given(start)
        self.target = Target(logp, space, calling, args, kwargs)

    def prepare(self, seed: np.random.SeedSequence) -> None:
        target, rng = self.target, np.random.default_rng(seed)
        starts = find_starts(target, self._given, 16, False, rng, is_default=False)
        scale = np.diag(starts.positions.var(axis=0) + starts.widths**2)
        start = rough = Mixture.of([1], [starts.positions.mean(axis=0)], [scale])
        with target.probing():
            self.modes = starts.modes or self._search(starts.positions, starts.widths, rng)
            if self.modes:
                start = Mixture.at_modes(self.modes)
                # An optimum that is no proper mode may be the tip of a funnel, far from the mass.
                start = start if starts.modes else start.joined(rough, 0.3)
            self._fit = PopulationMonteCarlo(
                target.evaluate, start, start.widened(2), target.budget
            )
            self._fit.run(seed)

    def _one(self, rng: Any, mixture: Mixture) -> Batch:
        position = mixture.draw(rng)
        return Batch(position, self.target.log_density(position), mixture.log_density(position))

    def _tables(self) -> Mixture:
        return self._fit.proposal.padded(self._fit.rows)

    def log_densities(self, positions: Floats) -> Floats:
        return self._fit.proposal.log_densities(positions)
