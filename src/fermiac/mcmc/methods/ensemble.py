"""`Ensemble`: the affine-invariant ensemble sampler, as in emcee.

Half of the walkers move while the other half rest (Foreman-Mackey, Hogg, Lang and Goodman 2013). So
each moving walker has a lane of its own, and can take several steps before the halves change
places. At any one time the walkers are independent, and they affect one another only through the
whole ensemble, so they can be diagnosed as chains.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.mcmc.adaptation.convergence import have_mixed
from fermiac.mcmc.adaptation.warm_up import Span, Stage, listed
from fermiac.mcmc.buffer import Buffer
from fermiac.mcmc.chains import Chains
from fermiac.mcmc.kernels import ensemble
from fermiac.mcmc.method import Method, refuse_integers
from fermiac.mcmc.move import Adaptation, Chain, Chunk, Move, joined
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.arguments import whole_number
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts
from fermiac.tracing.trees import tree_map


@dataclass(frozen=True)
class Ensemble(Method):
    """Walkers that move by one another's positions. It needs no gradient and no tuning.

    Each walker is a chain: there are as many as `chains`, or as the rows of `x0`, or else 32 or
    four for each dimension. It takes up to 500 parameters, and no integers.

    Parameters
    ----------
    stretch : float
        The share of the moves that are stretch moves (Goodman and Weare 2010), emcee's default.
        The rest are differential evolution (ter Braak 2006), which is quicker on densities that
        are nearly normal.

    Examples
    --------
    >>> import fermiac as fm
    >>> method = fm.Ensemble(stretch=1)
    >>> draws = fm.sample(lambda x: -0.5 * (x - 3) ** 2, 0.0, method=method, seed=1)
    >>> draws.chains, round(draws["x"].mean())
    (32, 3)
    """

    stretch: float = 0.2

    def __post_init__(self) -> None:
        if not 0 <= self.stretch <= 1:
            raise InputError(f"stretch must be a share from 0 to 1, not {self.stretch!r}")

    def usual_chains(self, space: Space) -> int:
        whole_number("the dimension, for Ensemble,", space.dimension, most=SAMPLERS.most_dimensions)
        return max(SAMPLERS.walkers[0], SAMPLERS.walkers[1] * space.dimension)

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        refuse_integers(self, target.space)
        # Too few walkers would span only part of the space, so others help without being kept.
        half = -(-max(chains, self.usual_chains(target.space)) // 2)
        return Walkers(target, starts, chains, half, self.stretch, seed)


class Walkers(Sampler):
    checkpointed = ("_moving", "_resting", "_buffer", "_spans_the_space")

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
        self._stretch = float(stretch)
        others = ensemble.Complement(positions[half:], self._stretch, 1e-3 * starts.widths)
        move = Move(ensemble.step, Adaptation(others))
        self._moving = Chains("", target, move, positions[:half], half, seed)
        self.budget, self.steps_per_draw = self._moving.budget, 3 * size + 1
        self._turn = min(self.budget.evaluations(SAMPLERS.turn), 8 * size)
        self._buffer = Buffer(self._block)
        offsets = (positions - positions[0]) / starts.widths
        self._spans_the_space = bool(np.linalg.matrix_rank(offsets) == size)

    def advance(self, count: int, thin: int) -> Chunk:
        draws = self._buffer.take(count, thin)
        return Chunk(*tree_map(lambda x: x[: self.chains], draws.arrays()))

    def _block(self) -> Chunk:
        """A turn for each half."""
        moving, halves = self._moving, []
        # Stretch moves keep to the walkers' span, so others must first take them out of it.
        stretch, self._spans_the_space = self._stretch * self._spans_the_space, True
        moving.layout, moving.nan_at = self.layout, self.nan_at
        for _ in range(2):
            tuning = moving.move.tuning._replace(positions=self._resting.position, stretch=stretch)
            moving.move.adaptation.tuning, left, parts = tuning, self._turn, []
            while left:
                parts.append(moving.advance(left, 1))
                left -= parts[-1].positions.shape[1]
            halves.append((joined(parts) if len(parts) > 1 else parts[0]).arrays())
            moving.state, self._resting = self._resting, moving.state
        self.evaluations, self.nan_at = moving.evaluations, moving.nan_at
        return Chunk(*tree_map(lambda *both: np.concatenate(both), *halves))

    def stages(self, length: int | None) -> list[Stage]:
        """There is nothing to tune, so warm-up only waits for the walkers to mix."""
        if length is None:
            lengths = [draws * self.steps_per_draw for draws in SAMPLERS.ensemble_windows]
        else:
            lengths = [length // 2, length - length // 2]
        return [
            Stage(
                listed([self._span(steps) for steps in lengths if steps]),
                lambda window: length is None and have_mixed(window),
                keep=self._keep,
                draw=self._buffer.take,
            )
        ]

    def _span(self, steps: int) -> Span:
        thin = min(self.steps_per_draw // 2, max(steps // 8, 1))
        return steps // thin, thin

    def _keep(self, rows: NDArray[np.intp]) -> None:
        both = tree_map(lambda *x: np.concatenate(x)[rows], self._moving.state, self._resting)
        self._moving.state = tree_map(lambda x: np.split(x, 2)[0], both)
        self._resting = tree_map(lambda x: np.split(x, 2)[1], both)
        self._buffer.clear()

    def may_miss_a_neck(self) -> bool:
        return True
