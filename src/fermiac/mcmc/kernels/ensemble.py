"""The affine-invariant ensemble sampler (Goodman and Weare 2010), as in emcee.

Half of the walkers move while the other half stand still and guide them. Given the guides, each
walker is an ordinary Metropolis-Hastings chain, so it has a lane of its own, and it can take
several steps before the halves change places. At any one time the walkers are independent, and
they affect one another only through the whole crowd, so they can be diagnosed as chains.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.adaptation.convergence import have_mixed, stuck_chains
from fermiac.mcmc.buffer import Buffer
from fermiac.mcmc.chains import Chains, joined
from fermiac.mcmc.kernels import walks
from fermiac.mcmc.method import Method, refuse_integers
from fermiac.mcmc.move import Chain, Chunk, Density, Move, Report
from fermiac.mcmc.sampler import Sampler
from fermiac.model.arguments import whole_number
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts
from fermiac.tracing.control import get_row
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array
from fermiac.tracing.trees import tree_map

_WALKERS = (32, 4)  # at least, and for each dimension
_MOST_DIMENSIONS = 500
_STRETCH = 2.0  # the greatest factor
_HOPS = 0.05  # of differential moves go the whole difference, which can reach another mode
_TURN = (8, 64)  # steps before the halves change places: called as it is, and compiled
_WARMUP_DRAWS = (2, 2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Ensemble(Method):
    """Walkers that move by one another's positions. It needs no gradient and no tuning.

    Each walker is a chain: there are as many as `chains`, or as the rows of `x0`, or else 32 or
    four for each dimension. A share `stretch` of the moves are emcee's default, and the rest are
    differential evolution (ter Braak 2006), which is quicker on densities that are nearly normal.
    """

    stretch: float = 0.2

    def __post_init__(self) -> None:
        if not 0 <= self.stretch <= 1:
            raise InputError(f"stretch must be a share from 0 to 1, not {self.stretch!r}")

    def usual_chains(self, space: Space) -> int:
        whole_number("the dimension, for Ensemble,", space.dimension, most=_MOST_DIMENSIONS)
        return max(_WALKERS[0], _WALKERS[1] * space.dimension)

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        space = target.space
        refuse_integers(self, space)
        # Too few walkers would span only part of the space, so others help without being kept.
        half = -(-max(chains, self.usual_chains(space)) // 2)
        return Crowd(target, starts, chains, half, self.stretch, seed)


class Guides(NamedTuple):
    positions: Any
    stretch: Any
    jitter: Any
    """For each coordinate. It lets walkers that begin at one point, or in one plane, leave it."""


class GuidedMove(Move):
    adaptive = False

    def __init__(self, guides: Guides) -> None:
        self.tuning = guides

    def step(
        self, rng: Generator, density: Density, chain: Chain, tuning: Guides
    ) -> tuple[Chain, Report]:
        (count, size), here = tuning.positions.shape, chain.position
        u = rng.random(5)
        first = (count * u[0]).astype(int)
        second = first + 1 + ((count - 1) * u[1]).astype(int)
        a = get_row(tuning.positions, first)
        b = get_row(tuning.positions, np.where(second < count, second, second - count))
        z = ((_STRETCH - 1) * u[2] + 1) ** 2 / _STRETCH
        # Steps of many lengths, mostly near the best for a normal target.
        gamma = np.where(u[3] < _HOPS, 1.0, 2.38 / (2 * size) ** 0.5 * 1.3 * np.sqrt(u[2]))
        step = gamma * (a - b) + tuning.jitter * (rng.random(size) - 0.5)
        stretches = u[4] < tuning.stretch
        proposed = np.where(stretches, a + z * (here - a), here + step)
        log_ratio: Array = np.where(stretches, (size - 1) * np.log(z), 0.0)
        chain, chance = walks.accept_or_stay(rng, density, chain, proposed, log_ratio)
        return chain, {"acceptance_rate": chance}


class Crowd(Sampler):
    def __init__(
        self,
        target: Target,
        starts: Starts,
        chains: int,
        half: int,
        stretch: float,
        seed: np.random.SeedSequence,
    ) -> None:
        super().__init__("Ensemble", target, chains)
        size = target.space.dimension
        positions = np.resize(starts.positions, (2 * half, size))
        self._resting = Chain(positions[half:], target.evaluate(positions[half:]), None)
        self._guides = Guides(positions[half:], float(stretch), 1e-3 * starts.widths)
        self._moving = Chains("", target, GuidedMove(self._guides), positions[:half], half, seed)
        self.work_per_evaluation = self._moving.work_per_evaluation
        self.steps_per_draw = 3 * size + 1
        self._turn = min(_TURN[target.compiled], 8 * size)
        self._buffer = Buffer(self._block)
        # Stretches alone keep to the walkers' span, so they begin with other moves.
        self._spanning = np.linalg.matrix_rank((positions - positions[0]) / starts.widths) == size

    def _block(self) -> Chunk:
        """A turn for each half."""
        moving, halves = self._moving, []
        guides = self._guides if self._spanning else self._guides._replace(stretch=0.0)
        moving.nan_at, self._spanning = self.nan_at, True
        for _ in range(2):
            moving.move.tuning = guides._replace(positions=self._resting.position)
            left, parts = self._turn, []
            while left:
                parts.append(moving.advance(left, 1))
                left -= parts[-1].positions.shape[1]
            halves.append(vars(joined(parts) if len(parts) > 1 else parts[0]))
            moving.state, self._resting = self._resting, moving.state
        self.evaluations, self.nan_at = moving.evaluations, moving.nan_at
        return Chunk(**tree_map(lambda *both: np.concatenate(both), *halves))

    def advance(self, count: int, thin: int) -> Chunk:
        draws = self._buffer.take(count, thin)
        return Chunk(**tree_map(lambda x: x[: self.chains], vars(draws)))

    def may_miss_a_neck(self) -> bool:
        return True

    def warm_up(self, length: int | None, progress: Callable[[int], None]) -> None:
        lengths = [draws * self.steps_per_draw for draws in _WARMUP_DRAWS]
        if length is not None:
            lengths = [length // 2, length - length // 2]
        for steps in filter(None, lengths):
            thin = min(self.steps_per_draw // 2, max(steps // 8, 1))
            parts: list[Chunk] = []
            while (left := steps // thin - sum(x.positions.shape[1] for x in parts)) > 0:
                parts.append(self._buffer.take(left, thin))
                progress(self.evaluations)
            window = joined(parts)
            if not self._rescue(window) and length is None and have_mixed(window):
                break

    def _rescue(self, window: Chunk) -> bool:
        """Move walkers that are stuck somewhere of no mass to where others are."""
        lost, found = stuck_chains(window)
        if len(lost):
            rows = np.arange(len(window.positions))
            rows[lost] = np.resize(found, len(lost))
            both = tree_map(lambda *x: np.concatenate(x)[rows], self._moving.state, self._resting)
            self._moving.state, self._resting = (
                tree_map(lambda x, i=i: np.split(x, 2)[i], both) for i in range(2)
            )
            self._buffer = Buffer(self._block)
        return bool(len(lost))
