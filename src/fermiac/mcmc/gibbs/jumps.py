"""The default for a model with integers: Gibbs sweeps that also look after modes and ridges.

Many pilot chains sweep from widely spread starts, and the chains begin where they found real mass.
Pilots get nowhere among many continuous coordinates, so the search by mass goes on from the best of
them. Each sweep then ends with jumps that move many parameters together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fermiac.backends.kernel import Streams
from fermiac.mcmc.adaptation.warm_up import Stage, once
from fermiac.mcmc.gibbs.block import Block
from fermiac.mcmc.gibbs.chains import Setting, SweepChains
from fermiac.mcmc.gibbs.joint_moves import Archive, Regions, joint_jumps, reflections, region_jumps
from fermiac.mcmc.gibbs.methods import Mixed
from fermiac.mcmc.gibbs.sweep import MoveUpdate, Sweep, Update
from fermiac.mcmc.move import Chain, Chunk
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.density import Density
from fermiac.numerics.differences import half_widths
from fermiac.numerics.modes.mode import Findings, Mode
from fermiac.numerics.modes.starts import Starts, notes_on
from fermiac.numerics.modes.trials import spread_about
from fermiac.numerics.settings import NUMERICS

if TYPE_CHECKING:
    from fermiac.numerics.modes.labelling import Labelling

_PILOTS = "Looked for other modes with pilot chains from scattered starts."


class PilotedChains(SweepChains):
    checkpointed = ("_is_piloted", "_labels")
    _is_piloted = False
    _labels: dict[str, Any] | None = None
    """The fields of a `Labelling`, if the density has relabellings."""

    def stages(self, length: int | None) -> list[Stage]:
        return [*([once(self._search)] if length != 0 else []), *super().stages(length)]

    def advance(self, count: int, thin: int) -> Chunk:
        chunk = super().advance(count, thin)
        if self.warming.under_way and self._labels:  # so that all are tuned for one labelling
            self.state = self.state._replace(position=self._ordered(self.state.position))
        return replace(chunk, positions=self._ordered(chunk.positions))

    def _ordered(self, positions: Floats) -> Floats:
        if not self._labels:
            return positions
        from fermiac.numerics.modes.labelling import Labelling

        return Labelling(**self._labels).ordered(self.target.space, positions)

    def _adaptation(self, kind: type) -> Any:
        owns = (update.move.adaptation for update in self.move.updates if update.move)
        return next((own for own in owns if isinstance(own, kind)), None)

    def _search(self) -> None:
        """Move the chains to points of real mass, as far from each other as can be."""
        archive, regions = self._adaptation(Archive), self._adaptation(Regions)
        if self._is_piloted or (archive and archive.anchors is not None):
            return
        self._is_piloted, count = True, len(self.streams)
        with self.target.probing():
            ends = self.pilots()
            if labelling := self._labelling_at(ends[0]):
                self._labels = vars(labelling)
                self.notes.append(labelling.note(self.target.space))
            anchors = np.resize(_far_apart(self._ordered(ends)), (GIBBS.anchors, ends.shape[1]))
            if not archive:
                self.notes.insert(0, _PILOTS)
            if regions and not labelling:
                anchors = self._in_regions(regions, anchors)
        if archive:
            archive.anchors = anchors
        self._start_at(np.resize(anchors, (count, ends.shape[1])), self.streams)

    def pilots(self) -> Floats:
        """The ends of those that may be in real mass, highest first. The chains don't move."""
        target, space, rng = self.target, self.target.space, self.rng
        state, streams = self.state, self.streams
        near, count = state.position[: GIBBS.anchors], target.budget.evaluations(GIBBS.pilots)
        far = spread_about(np.resize(near, (4 * count, space.dimension)), space.transformed, rng)
        far = space.random_integers(far, rng)
        pilots = np.concatenate([near, far[np.isfinite(target.evaluate(far))]])[:count]
        seed, before = np.random.SeedSequence(rng.integers(2**63)), self.evaluations
        sweeps = target.budget.evaluations(GIBBS.pilot_sweeps)
        try:
            self._start_at(pilots, Streams.new(seed, len(pilots)))
            for done in range(sweeps):
                usual = (self.evaluations - before) // done if done else GIBBS.sweep * len(pilots)
                target.quota.admit(2 * usual)
                self.advance(1, 1)
            ends, values = self.state[:2]
        finally:
            self.state, self.streams = state, streams
        order = np.argsort(-values)[: (values >= values.max() - 10 - space.dimension).sum()]
        return np.asarray(ends[order])

    def _labelling_at(self, position: Floats) -> Labelling | None:
        """Of components that integers assign the data to."""
        space, density = self.target.space, Density.of(self.target)
        (lower, upper), axes = space.bounds(), np.flatnonzero(~space.discrete)
        lengths = {n for parameter in space.parameters.values() for n in parameter.shape}
        if not (len(axes) and lengths & set((upper - lower + 1)[space.discrete].tolist())):
            return None
        from fermiac.numerics.modes.symmetry import find_labelling

        value, widths = float(density.values(position)), np.ones(space.dimension)
        widths[axes] = half_widths(density, position, value, axes).mean(axis=0)
        mode = Mode(position, value, widths, 0.0)
        return find_labelling(self.target, mode, position[None][:0], self.rng)

    def _in_regions(self, regions: Regions, anchors: Floats) -> Floats:
        """The anchors, each moved to a region of mass if it isn't in one."""
        from fermiac.numerics.modes.regions import find_regions

        target, discrete = self.target, self.target.space.discrete
        starts = np.where(discrete, anchors[0], anchors)
        found = find_regions(target, starts, self.rng, False, Findings())
        if not found or found.is_in_doubt:
            return anchors
        if notes := notes_on(target, found):
            self.notes = [*notes, *(x for x in self.notes if x != _PILOTS)]
        regions.learn(found.modes)
        self.move.adaptation.gather_tuning(frozen=False)  # type: ignore[attr-defined]
        if len(found.modes) + found.light == 1:
            return anchors
        # One with other integers may be in a mode that the search, which holds them, can't see.
        moved, density = anchors.copy(), Density.of(target)
        for row, mode in zip(moved, found.modes * len(moved), strict=False):
            point = replace(mode, widths=mode.widths * ~discrete).scatter(density, 1, self.rng)[0]
            trial = np.where(discrete, row, point)
            values = density.values(np.array([trial, point]))
            row[:] = trial if values[0] > values[1] - NUMERICS.negligible else row
        return moved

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


def pilot_starts(target: Target, starts: Starts, seed: np.random.SeedSequence) -> Starts:
    """For another method: starts in each of the modes that pilot chains find."""
    chains = GibbsWithJumps().sampler(target, starts, len(starts.positions), seed)
    assert isinstance(chains, PilotedChains)
    with target.probing():
        positions = np.resize(_far_apart(chains.pilots()), starts.positions.shape)
    target.evaluations += chains.evaluations
    return replace(starts, positions=positions)


class GibbsWithJumps(Mixed):
    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        updates, target = super().block_updates(setting, names), setting.target
        space, everything = target.space, Block(target, names)
        if space.dimension <= GIBBS.joint_dimensions:
            jumps = joint_jumps(space.discrete, target.budget.evaluations(GIBBS.jumps))
            updates.append(MoveUpdate(everything, jumps, "joint jumps"))
        if (~space.discrete).sum() >= NUMERICS.fewest_for_mass and Density.of(target).lbfgs:
            updates.append(MoveUpdate(everything, region_jumps(space.discrete), ""))
        if move := reflections(space):
            updates.append(MoveUpdate(everything, move, ""))
        return updates

    def chains(
        self, target: Target, sweep: Sweep, starts: Floats, count: int, seed: np.random.SeedSequence
    ) -> SweepChains:
        return PilotedChains("Gibbs", target, sweep, starts, count, seed)
