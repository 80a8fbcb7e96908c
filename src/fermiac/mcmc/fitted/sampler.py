"""The default without a gradient: leaps from a fitted mixture, and shifts where those fail."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.adaptation.convergence import have_mixed, stuck_chains
from fermiac.mcmc.buffer import Buffer
from fermiac.mcmc.chains import joined
from fermiac.mcmc.checks.causes import FUNNEL_ADVICE
from fermiac.mcmc.fitted.frontier import Frontier
from fermiac.mcmc.fitted.moves import Walkers
from fermiac.mcmc.fitted.proposal import Proposal
from fermiac.mcmc.method import Method, refuse_integers
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.tempering.crossing import Crossings
from fermiac.mcmc.tempering.reference import Reference
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts

_BLOCK = 32  # steps
_LEAPS = ((0.25, 28), (0.1, 24), (0.03, 16), (0.005, 8), (0.0, 2))  # in a block, by acceptance
_GOOD_FIT = 0.6  # acceptance of leaps
_LEAST_CALLS = (2000, 4000)  # to find where the fit is too thin, and if it is, to mend it
_REMEMBERED = 24  # blocks of leaps
_GROWTH = 1.4
_SMALL_GAIN = 0.1
_MOST_HELD = 1 << 21  # values in a window; beyond it the positions are thinned, but not the reports
_WARMUP_CALLS = (100_000, 8000)  # at most; or this many for each dimension


@dataclass(frozen=True)
class Fitted(Method):
    """Metropolis-Hastings with a heavy-tailed proposal that is fitted during warm-up."""

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        refuse_integers(self, target.space)
        return FittedChains(target, starts, chains, seed)


class FittedChains(Sampler):
    def __init__(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> None:
        super().__init__("Fitted", target, chains)
        self.counts_calls = True
        self._proposal = Proposal(starts)
        rng = np.random.default_rng(seed)
        self._walkers = Walkers(target, starts.positions, self._proposal.mixture, rng)
        self._leaps = _pattern(0.1 if starts.modes else 0.0)
        self._buffer = Buffer(self._block)
        self._modes, self._note = starts.modes, ""
        self._unreached: Floats | None = None

    def _block(self) -> Chunk:
        target, walkers, before = self.target, self._walkers, self.target.evaluations
        walkers.nan_at = self.nan_at
        with np.errstate(all="ignore"):
            block = walkers.run(self._leaps)
        self.evaluations += target.evaluations - before
        target.evaluations, self.nan_at = before, walkers.nan_at
        return block

    def advance(self, count: int, thin: int) -> Chunk:
        return self._buffer.take(count, thin)

    def shortfall(self, draws: Chunk, goal: float) -> list[tuple[float, str]]:
        if len(self._modes) < 2:
            return []
        crossings = Crossings(self.target.space, Reference.at(self._modes), draws.positions)
        self.notes = [note for note in self.notes if note != self._note]
        self._note = crossings.note("leapt")
        self.notes.append(self._note)
        return crossings.shortfall(goal / 4, "Use fm.Tempering().")

    def may_miss_a_neck(self) -> bool:
        # A mode says little of a neck beside it, but then the fit would be poor or patched.
        return not (self._modes and self._leaps.mean() > 0.8 and not self._proposal.patch)

    def warm_up(self, length: int | None, progress: Callable[[int], None]) -> None:
        size, walkers = self.target.space.dimension, self._walkers
        most = self.evaluations + max(_WARMUP_CALLS[0], _WARMUP_CALLS[1] * size)
        left = np.inf if length is None else -(-length // _BLOCK)
        history: list[Chunk] = []
        blocks, walkers.tuning = 2 + size / 10, True
        while left:
            window, count = [], int(min(blocks, left))
            thin = min(count * _BLOCK * walkers.positions.size // _MOST_HELD + 1, _BLOCK)
            for _ in range(count):
                steps = self._block()
                kept = steps.positions[:, ::thin].copy(), steps.log_densities[:, ::thin]
                window.append(Chunk(*kept, steps.reports))
                progress(self.evaluations)
            left, blocks = left - len(window), blocks * _GROWTH
            history = [*history[-1:], joined(window)]
            if self._learn(history) and length is None:
                break
            if length is None and self.evaluations > most:
                break
        if history and (self._proposal.patch or self._proposal.fit.size > 1):
            self._push_the_frontier(history[-1])
        walkers.tuning, walkers.tried = False, []
        walkers.keep(np.arange(self.chains))

    def _push_the_frontier(self, window: Chunk) -> None:
        """For a density that is far from normal, whose shape the chains may have seen in part."""
        walkers, space = self._walkers, self.target.space
        _, heights, proposed = map(np.concatenate, zip(*walkers.tried, strict=True))
        points = window.positions.reshape(-1, space.dimension)
        if heights.max() == -np.inf or not (np.ptp(points, axis=0) > 0).all():
            return
        with self.target.probing(), np.errstate(all="ignore"):
            log_total = np.logaddexp.reduce(np.fmax(heights - proposed, -np.inf))
            log_total -= np.log(len(heights))
            frontier = Frontier(
                self.target, walkers.mixture, points, window.log_densities.ravel(), log_total
            )
            self._unreached = frontier.push(1 + self._proposal.fit.size, walkers.rng)
        walkers.mixture = frontier.mixture

    def problems(self) -> list[str]:
        if self._unreached is None:
            return []
        return [
            "Some of the mass lies where the chains hardly go, as near "
            f"{self.target.space.describe(self._unreached)}. The likely cause is an improper "
            f"density, a narrow curved ridge or a funnel. {FUNNEL_ADVICE}"
        ]

    def _learn(self, history: list[Chunk]) -> bool:
        """From the last window or two. Returns whether further warm-up would not repay its cost."""
        window, walkers = history[-1], self._walkers
        moves = window.reports["acceptance_rate"]
        accepted = moves[:, np.resize(self._leaps, moves.shape[1])].mean()
        # Where the fit's tails are too light, most leaps succeed and yet some chains stick.
        accepted = min(accepted, 3 * _worth(window.positions) / moves.size)
        self._leaps = _pattern(accepted)
        lost, found = stuck_chains(window)
        rows = np.arange(len(moves))
        rows[lost] = np.resize(found, len(lost))
        walkers.keep(rows)
        mixed = not len(lost) and have_mixed(window)
        used = joined(history) if mixed else window
        positions = used.positions[found]
        worth, size = _worth(positions), positions.shape[2]
        gain = self._proposal.learn(positions, worth, elaborate=accepted < _GOOD_FIT)
        walkers.tried = walkers.tried[-_REMEMBERED:]
        if mixed:
            self._proposal.mend(*map(np.concatenate, zip(*walkers.tried, strict=True)))
        walkers.mixture = self._proposal.mixture
        steps = used.reports["acceptance_rate"][found].size / worth
        # Where draws are cheap, enough of them to bring R-hat under 1.01 at the first look.
        self.steps_per_draw = round(min(4 * steps, max(steps, 16)))
        informed = worth > 150 + 30 * size and gain < _SMALL_GAIN
        good = informed or (accepted > _GOOD_FIT and gain < _SMALL_GAIN)
        return mixed and good and self.evaluations > _LEAST_CALLS[bool(self._proposal.patch)]


def _pattern(acceptance: float) -> NDArray[np.bool_]:
    """Which steps of a block are leaps."""
    count = next(count for least, count in _LEAPS if acceptance >= least)
    return np.arange(_BLOCK) * count % _BLOCK < count


def _worth(positions: Floats) -> float:
    """Roughly the effective size of (chain, step, dimension), from how the chains' means differ."""
    chains, steps, _ = positions.shape
    with np.errstate(all="ignore"):
        standard = (positions - positions.mean(axis=(0, 1))) / positions.std(axis=(0, 1))
        between = np.nan_to_num(standard.mean(axis=1) ** 2, nan=1).mean()
        return float(np.clip((chains - 1) / between, chains, chains * steps))
