"""The default for a model with integers: Gibbs sweeps that also look after modes and ridges.

Many pilot chains sweep from widely spread starts, and the chains begin where they found real mass.
Each sweep then ends with jumps by the difference of two past points (ter Braak and Vrugt 2008,
"Differential evolution Markov chain with snooker updater"), which move all parameters together.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Streams
from fermiac.mcmc.adaptation.warm_up import Stage, once
from fermiac.mcmc.gibbs.block import Block
from fermiac.mcmc.gibbs.chains import Setting, SweepChains
from fermiac.mcmc.gibbs.methods import Mixed
from fermiac.mcmc.gibbs.sweep import MoveUpdate, Sweep, Update
from fermiac.mcmc.kernels.metropolis import accept_or_stay
from fermiac.mcmc.move import Adaptation, Chain, Density, Move, Report, Window
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.trials import spread_about
from fermiac.tracing.control import get_row, repeat
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array


def joint_jumps(discrete: NDArray[np.bool_], tries: int) -> Move:
    """Any jump is as likely as its reverse, so the Metropolis test needs no correction."""

    def kernel(rng: Generator, density: Density, chain: Chain, past: Any) -> tuple[Chain, Report]:
        def jump(_: Array, chain: Chain) -> Chain:
            there, here = (get_row(past, rng.integers(len(past))) for _ in range(2))
            # A whole difference leads from mode to mode, and part of one along a ridge.
            step = (there - here) * np.minimum(2 * rng.random(), 1.0) ** 2
            step = np.where(discrete, np.rint(step), step)
            return accept_or_stay(rng, density, chain, chain.position + step)[0]

        return repeat(tries, jump, chain), {}

    return Move(kernel, Archive(len(discrete)))


class Archive(Adaptation):
    """Its tuning is a row for each past point."""

    checkpointed = ("anchors",)

    def __init__(self, dimension: int) -> None:
        super().__init__(np.zeros((GIBBS.archive, dimension)))
        self.anchors: Floats | None = None
        """Always kept, since a light mode may have no chain in it for a while."""

    def adapt(self, window: Window, own: Any) -> Any:
        rows = window.positions.reshape(-1, self.tuning.shape[1])
        self.tuning = rows[np.linspace(0, len(rows) - 1, GIBBS.archive).astype(int)]
        if self.anchors is not None:
            self.tuning[:: GIBBS.archive // GIBBS.anchors] = self.anchors
        return own


class PilotedChains(SweepChains):
    def stages(self, length: int | None) -> list[Stage]:
        return [*([once(self._run_pilots)] if length != 0 else []), *super().stages(length)]

    def _run_pilots(self) -> None:
        """Move the chains to points of real mass, as far from each other as can be."""
        target, space, rng = self.target, self.target.space, self.rng
        archive = getattr(self.move.updates[-1].move, "adaptation", None)
        if not isinstance(archive, Archive) or archive.anchors is not None:
            return
        positions, streams = self.state.position, self.streams
        near, count = positions[: GIBBS.anchors], target.budget.evaluations(GIBBS.pilots)
        with target.probing():
            far = spread_about(
                np.resize(near, (4 * count, space.dimension)), space.transformed, rng
            )
            far = space.random_integers(far, rng)
            pilots = np.concatenate([near, far[np.isfinite(target.evaluate(far))]])[:count]
            seed = np.random.SeedSequence(rng.integers(2**63))
            self._start_at(pilots, Streams.new(seed, len(pilots)))
            for _ in range(4):
                self.advance(1, target.budget.evaluations(GIBBS.pilot_sweeps) // 4)
        ends, values = self.state[:2]
        order = np.argsort(-values)[: (values >= values.max() - 10 - space.dimension).sum()]
        archive.anchors = np.resize(_far_apart(ends[order]), (GIBBS.anchors, space.dimension))
        self._start_at(np.resize(archive.anchors, positions.shape), streams)

    def _start_at(self, positions: Floats, streams: Streams) -> None:
        own = self.move.adaptation.initial(len(positions))
        self.state, self.streams = Chain(positions, self.target.evaluate(positions), own), streams


def _far_apart(points: Floats) -> Floats:
    """The first, and then each time the farthest from those already chosen."""
    scaled = points / (points.std(axis=0) + 1e-100)
    chosen, distances = [0], np.full(len(scaled), np.inf)
    for _ in range(min(len(scaled), GIBBS.anchors) - 1):
        distances = np.minimum(distances, abs(scaled - scaled[chosen[-1]]).sum(axis=1))
        chosen.append(int(distances.argmax()))
    return points[chosen]


class GibbsWithJumps(Mixed):
    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        updates, target = super().block_updates(setting, names), setting.target
        if target.space.dimension > GIBBS.joint_dimensions:
            return updates
        jumps = joint_jumps(target.space.discrete, target.budget.evaluations(GIBBS.jumps))
        return [*updates, MoveUpdate(Block(target, names), jumps, "joint jumps")]

    def chains(
        self, target: Target, sweep: Sweep, starts: Floats, count: int, seed: np.random.SeedSequence
    ) -> SweepChains:
        return PilotedChains("Gibbs", target, sweep, starts, count, seed)
