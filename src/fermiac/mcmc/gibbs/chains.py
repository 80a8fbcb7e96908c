"""Chains that repeat a sweep, and the methods that are run as one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import compiling
from fermiac.errors import InputError
from fermiac.mcmc.adaptation.warm_up import Stage, once
from fermiac.mcmc.chains import Chains
from fermiac.mcmc.gibbs.coordinates import Coordinatewise
from fermiac.mcmc.gibbs.sweep import Sweep, Update
from fermiac.mcmc.method import Method
from fermiac.mcmc.move import Chunk
from fermiac.mcmc.sampler import Sampler
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts

_EARLY_CHUNKS = 3  # after which the chains are at fairly typical positions
_LARGEST = 2.0**53  # of the integers that a coordinate holds exactly
_TELLING = 200  # draws
_LIKELY = -2.0  # log density, beside the value that a chain holds: in 200 draws it must be seen


@dataclass(frozen=True)
class Setting:
    """What all the updates of a sweep share."""

    target: Target
    widths: Floats
    random: bool = False
    record_path: bool = False


class BlockMethod(Method):
    """A method that makes use of more than the density of its own parameters."""

    @abstractmethod
    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        """Updates that between them move all those parameters."""

    def setting(self, target: Target, starts: Starts) -> Setting:
        return Setting(target, starts.widths)

    def sampler(
        self, target: Target, starts: Starts, chains: int, seed: np.random.SeedSequence
    ) -> Sampler:
        setting = self.setting(target, starts)
        with compiling():
            updates = self.block_updates(setting, list(target.space.parameters))
        target.check_helpers(starts.positions[:4])
        sweep = Sweep(target, updates, setting.random, setting.record_path)
        return self.chains(target, sweep, starts.positions, chains, seed)

    def chains(
        self, target: Target, sweep: Sweep, starts: Floats, count: int, seed: np.random.SeedSequence
    ) -> SweepChains:
        return SweepChains(type(self).__name__, target, sweep, starts, count, seed)


class SweepChains(Chains):
    checkpointed: ClassVar[tuple[str, ...]] = (
        *("rng", "_chunks", "_found"),
        *("_still", "_kept", "_first"),
    )
    move: Sweep
    _still: NDArray[np.bool_]
    """The integers that have not left `_first` in any chain, over `_kept` draws."""
    _first: Floats
    _kept: int

    def __init__(
        self,
        name: str,
        target: Target,
        move: Sweep,
        positions: Floats,
        chains: int,
        seed: np.random.SeedSequence,
    ) -> None:
        super().__init__(name, target, move, positions, chains, seed)
        if any(isinstance(update.move, Coordinatewise) for update in move.updates):
            # Most evaluations are then without a gradient.
            self.budget = target.budget.with_overhead(move.work * (target.space.dimension + 8))
        self.rng = np.random.default_rng(seed.spawn(1)[0])
        self._chunks = 0
        self._found: list[str] | None = None
        self._watch_integers()
        shown = [update for update in move.updates if update.how]
        if len({update.how for update in shown}) > 1:
            parts = (f"{', '.join(u.block.names)} by {u.how}" for u in shown)
            self.notes.append(f"Updated {'; '.join(parts)}.")

    def advance(self, count: int, thin: int) -> Chunk:
        chunk = super().advance(count, thin)
        space = self.target.space
        if (beyond := space.discrete & (abs(self.state.position) > _LARGEST).any(axis=0)).any():
            label = space.label(int(beyond.argmax()))
            raise InputError(
                f"{label} ran off beyond {_LARGEST:.0e}. Give it a proper prior, or bounds"
            )
        if self._still.any():
            self._still = self._still & (chunk.positions == self._first).all(axis=(0, 1))
            self._kept += chunk.log_densities.size
        for update, own in zip(self.move.updates, self.state.own.updates, strict=True):
            update.inspect(own)
        # A wrong conditional can make warm-up very slow, so it is looked for early.
        self._chunks += 1
        if self._chunks >= _EARLY_CHUNKS and (abs(self.state.log_density) < GIBBS.precise).all():
            self._examine()
        return chunk

    def stages(self, length: int | None) -> list[Stage]:
        checks = [once(self._examine)] if length != 0 else []
        return [*super().stages(length), once(self._begin_sampling), *checks]

    def _begin_sampling(self) -> None:
        self._watch_integers()
        if path := self.state.own.path:
            path[0][:, 0], path[1][:] = self.state.position, 1

    def problems(self) -> list[str]:
        is_judged = self.target.has_density and self._kept >= _TELLING and self._still.any()
        return self._examine() + (self._stuck_integers() if is_judged else [])

    def _watch_integers(self) -> None:
        self._still, self._kept = self.target.space.discrete.copy(), 0
        self._first = self.state.position[0].copy()

    def _stuck_integers(self) -> list[str]:
        """An integer that never changes is taken as certain, so the density must bear that out."""
        space, (lower, upper) = self.target.space, self.target.space.bounds()
        positions, log_ps = self.state.position[:8], self.state.log_density[:8]
        for name, place in space.slices.items():
            axes = place.start + np.flatnonzero((self._still & (lower < upper))[place])[:16]
            if not len(axes):
                continue
            trials = np.tile(positions, (len(axes), 2, 1, 1))
            trials[np.arange(len(axes)), :, :, axes] += np.array([[1], [-1]])
            with self.target.probing():
                rises = self.target.evaluate(trials.reshape(-1, space.dimension))
            rises = np.fmax(rises.reshape(trials.shape[:3]) - log_ps, -np.inf)
            likely = (rises.max(axis=1) > _LIKELY).mean(axis=1) > 0.5
            if likely.any():
                label = space.label(int(axes[likely.argmax()]))
                return [
                    f"No chain ever moved in {label}, although the values beside it are likely."
                ]
            if len(axes) > 1 and self._still[place].all() and (rises == -np.inf).all():
                return [
                    f"No chain ever moved in {name}, since no entry can change alone. Entries "
                    "that a constraint ties need a Metropolis proposal that keeps it."
                ]
        return []

    def _examine(self) -> list[str]:
        """Once, as soon as the chains are at typical positions."""
        if self._found is None:
            found = (update.examine(self.state.position, self.rng) for update in self.move.updates)
            self._found = list(filter(None, found))
        return self._found

    def path(self) -> Floats | None:
        if not (path := self.state.own.path):
            return None
        rows, counts = path
        return np.asarray(rows[:, : min(counts.min(), rows.shape[1] - 1)])
