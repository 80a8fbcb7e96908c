"""`Fitted`, the default without a gradient: an adaptive independence sampler."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.adaptation.warm_up import Span, Stage, once
from fermiac.mcmc.buffer import Buffer
from fermiac.mcmc.checks.mode_weights import ModeWeights
from fermiac.mcmc.fitted import kernel
from fermiac.mcmc.fitted.adaptation import ProposalAdaptation, adapted_step_sizes
from fermiac.mcmc.fitted.surrogate import far_square
from fermiac.mcmc.method import Method, refuse_integers
from fermiac.mcmc.move import Chain, Chunk, Window
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.samplers import SAMPLERS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.mixture import Mixture
from fermiac.numerics.modes.starts import Starts


@dataclass(frozen=True)
class Fitted(Method):
    """Metropolis-Hastings with a proposal that is fitted to the density. It needs no gradient.

    It is the default for a function without one, and makes few calls for each effective draw.
    Warm-up fits a mixture of Student t components. Most steps then propose an independent draw from
    it, and the others take a Crank-Nicolson step nearby. It weighs the modes that the search finds,
    and takes no integers. It has no parameters.

    Examples
    --------
    >>> import fermiac as fm
    >>> draws = fm.sample(lambda x: -abs(x - 3), 0.0, method=fm.Fitted(), seed=1)
    >>> draws.method, round(draws["x"].mean())
    ('Fitted', 3)
    """

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        refuse_integers(self, target.space)
        return FittedChains(target, starts, chains, seed)


class FittedChains(Sampler):
    """One chain starts at each position. All help with tuning, and the first `chains` are kept."""

    weighs_modes = True
    checkpointed = ("state", "adaptation", "_rng", "_buffer", "_thin", "_unreached", "_note")

    def __init__(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> None:
        super().__init__("Fitted", target, chains)
        self.budget = replace(target.budget, calls_python=True)  # its own steps are Python's
        step_sizes = np.full(2, min(2 / target.space.dimension, SAMPLERS.longest_step))
        self.state = Chain(starts.positions, target.evaluate(starts.positions), step_sizes)
        self.adaptation = ProposalAdaptation(starts)
        self._rng, self._buffer = np.random.default_rng(seed), Buffer(self._block)
        self._modes, self._thin, self._note = starts.modes, 1, ""
        self._unreached: Floats | None = None

    def advance(self, count: int, thin: int) -> Chunk:
        return self._buffer.take(count, thin)

    def _block(self) -> Chunk:
        adapt = adapted_step_sizes if self.warming.under_way else None
        tuning, quota, chains = (
            self.adaptation.tuning,
            self.target.quota,
            len(self.state.position),
        )
        # A run that may be resumed keeps to whole blocks, so that its draws stay the same.
        if quota.cut_short and not adapt and quota.left < SAMPLERS.block * chains:
            count = max(int(quota.left // chains), 1)
            tuning = tuning._replace(is_independent=tuning.is_independent[:count])
        quota.admit(len(tuning.is_independent) * chains)
        with np.errstate(all="ignore"):
            self.state, steps, proposed = kernel.block(
                self._rng, self._evaluate, self.state, tuning, adapt
            )
        if adapt:
            self.adaptation.observe(steps, proposed)
        return steps

    def _evaluate(self, positions: Floats, is_far: kernel.Mask) -> Floats:
        """The proposal's heavy tails reach wild points, at which the function may fail."""
        if not is_far.any():
            return self.evaluate(positions)
        values = np.empty(len(positions))
        if not is_far.all():
            values[~is_far] = self.evaluate(positions[~is_far])
        nan_at = self.nan_at
        with self.target.probing():
            values[is_far], self.nan_at = self.evaluate(positions[is_far]), nan_at
        return values

    def stages(self, length: int | None) -> list[Stage]:
        """Windows of growing length, each followed by a refit."""
        least, each = SAMPLERS.most_warm_up
        most = max(least, each * self.target.space.dimension) if length is None else math.inf
        plan, learn = functools.partial(self._plan, length), functools.partial(self._learn, length)

        def whole_block(_: int, thin: int) -> Chunk:
            return self._buffer.take(SAMPLERS.block, thin)

        return [Stage(plan, learn, most, self._keep, draw=whole_block), once(self._freeze)]

    def _plan(self, length: int | None, index: int) -> Span | None:
        blocks = int((2 + self.target.space.dimension / 10) * SAMPLERS.window_growth**index)
        blocks -= not index  # which is enough for a density that is nearly normal
        if length is not None:
            blocks = min(blocks, -((self.warming.steps - length) // SAMPLERS.block))
        steps = blocks * SAMPLERS.block
        # A power of two, so that the window ends where a block does.
        excess = steps * self.state.position.size // SAMPLERS.window_entries
        self._thin = min(1 << excess.bit_length(), SAMPLERS.block)
        return (steps // self._thin, self._thin) if steps else None

    def _learn(self, length: int | None, window: Window) -> bool:
        is_done = self.adaptation.adapt(window, self._thin)
        may_settle, logarithmic = length is None and self._modes, self.target.space.transformed
        is_simple = may_settle and self.adaptation.settle_if_near_normal(logarithmic)
        steps = self.adaptation.steps_per_draw
        # Where draws are cheap, enough of them to bring R-hat under 1.01 at the first look.
        cheap = round(min(4 * steps, max(steps, 16)))
        self.steps_per_draw = cheap if self.target.compiled else max(int(steps), 1)
        least = SAMPLERS.least_warm_up * (1 + self.adaptation.has_gap)
        return bool(is_simple) or (length is None and is_done and self.evaluations > least)

    def _keep(self, rows: NDArray[np.intp]) -> None:
        self.state = Chain(self.state.position[rows], self.state.log_density[rows], self.state.own)

    def _freeze(self) -> None:
        if not self.target.quota.cut_short:
            with self.target.probing(), np.errstate(all="ignore"):
                self._unreached = self.adaptation.freeze(Density.of(self.target), self._rng)
        self._buffer.clear()
        self._keep(np.arange(self.chains))

    def shortfall(self, draws: Chunk, goal: float) -> list[tuple[float, str]]:
        if len(self._modes) < 2:
            return []
        labels = Mixture.at_modes(self._modes).labels(draws.positions)
        # Amid the draws and often proposed, a mode with none has no mass: it may be one flat step.
        tops = np.array([mode.position for mode in self._modes])
        is_kept = self.adaptation.fit.terms(tops)[1].min(axis=0) > far_square(tops.shape[1])
        is_kept[labels] = True
        modes = [mode for mode, kept in zip(self._modes, is_kept, strict=True) if kept]
        weights = ModeWeights(self.target.space, modes, (np.cumsum(is_kept) - 1)[labels])
        others = [note for note in self.notes if note != self._note]
        self._note = weights.note("jumped between them")
        self.notes = others + [self._note] * (len(modes) > 1)
        return weights.shortfall(goal / 4, "Use fm.Tempering().")

    def may_miss_a_neck(self) -> bool:
        # A mode says little of a neck beside it, but then the fit would be poor or have a gap.
        fits_well = self.adaptation.tuning.is_independent.mean() > 0.8
        return not (self._modes and fits_well and not self.adaptation.has_gap)

    def problems(self) -> list[str]:
        if self._unreached is None:
            return []
        return [
            "Some of the mass lies where the chains hardly go, as near "
            f"{self.target.space.describe(self._unreached)}."
        ]
