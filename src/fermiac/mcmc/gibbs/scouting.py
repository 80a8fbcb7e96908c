"""The default for a model with integers: Gibbs sweeps that also look after modes and ridges.

Many scouts sweep from widely spread starts, and the chains begin where they found real mass. Each
sweep then ends with jumps by the difference of two remembered points (ter Braak and Vrugt 2008,
"Differential evolution Markov chain with snooker updater"), which move all parameters together.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Streams
from fermiac.mcmc.gibbs.block import Block
from fermiac.mcmc.gibbs.chains import Setting, SweepChains
from fermiac.mcmc.gibbs.methods import Mixed
from fermiac.mcmc.gibbs.sweep import MoveUpdate, Sweep, Update
from fermiac.mcmc.kernels.walks import accept_or_stay
from fermiac.mcmc.move import Chain, Density, Move, Report, Window
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.trials import spread_about
from fermiac.tracing.control import get_row, repeat
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array
from fermiac.tracing.trees import tree_map

_MOST_COORDINATES = 32  # beyond it, a jump of all of them is hardly ever accepted
_LANDMARKS, _REMEMBERED = 16, 128
_SCOUTS = (32, 128)
_SCOUTING_WORK = 2e6  # for one evaluation by each scout
_SWEEPS, _SWEEPS_OF_CALLS = 24, 8
_WEIGHABLE = 32  # draws
_NEGLIGIBLE = 25.0  # log mass
_LIGHT = 10.0  # log density below the best scout's, and one more for each coordinate


class Jumps(Move):
    """Its tuning is the remembered points. Any jump is as likely as its reverse."""

    def __init__(self, discrete: NDArray[np.bool_], tries: int) -> None:
        self._discrete, self._tries = discrete, tries
        self.tuning = np.zeros((_REMEMBERED, len(discrete)))
        self.landmarks: Floats | None = None
        """Always remembered, since a light mode may have no chain in it for a while."""

    def step(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        def jump(_: Array, chain: Chain) -> Chain:
            there, here = (get_row(tuning, rng.integers(_REMEMBERED)) for _ in range(2))
            # A whole difference leads from mode to mode, and part of one along a ridge.
            step = (there - here) * np.minimum(2 * rng.random(), 1.0) ** 2
            step = np.where(self._discrete, np.rint(step), step)
            return accept_or_stay(rng, density, chain, chain.position + step)[0]

        return repeat(self._tries, jump, chain), {}

    def adapt(self, window: Window, own: None) -> None:
        rows = window.positions.reshape(-1, len(self._discrete))
        self.tuning = rows[np.linspace(0, len(rows) - 1, _REMEMBERED).astype(int)]
        if self.landmarks is not None:
            self.tuning[:: _REMEMBERED // _LANDMARKS] = self.landmarks[:_LANDMARKS]


class ScoutedChains(SweepChains):
    def warm_up(self, length: int | None, progress: Callable[[int], None]) -> None:
        jumps = self.move.updates[-1].move
        if length != 0 and isinstance(jumps, Jumps) and jumps.landmarks is None:
            positions, streams = self.state.position, self.streams
            with self.target.probing():
                jumps.landmarks = self._scouted(positions[:_LANDMARKS])
            self._start_at(np.resize(jumps.landmarks, positions.shape), streams)
        super().warm_up(length, progress)

    def _adapt(self, window: Window) -> None:
        """Chains whose labels have settled somewhere of negligible mass join the others."""
        discrete = self.target.space.discrete
        if discrete.sum() > _MOST_COORDINATES and window.positions.shape[1] >= _WEIGHABLE:
            masses = _log_masses(window, discrete)
            light = masses < masses.max() - _NEGLIGIBLE - 0.5 * discrete.sum() ** 0.5
            rows = np.arange(len(masses))
            rows[light] = np.resize(rows[~light], light.sum())
            self.state = tree_map(lambda x: x[rows], self.state)
            fields = {k: getattr(window, k) for k in ("positions", "log_densities", "reports")}
            window = replace(window, **tree_map(lambda x: x[rows], fields))
        super()._adapt(window)

    def _start_at(self, positions: Floats, streams: Streams) -> None:
        own = self.move.initial(len(positions))
        self.state, self.streams = Chain(positions, self.target.evaluate(positions), own), streams

    def _scouted(self, starts: Floats) -> Floats:
        """Points of real mass, as far from each other as can be."""
        target, space, rng = self.target, self.target.space, self.rng
        count = int(np.clip(_SCOUTING_WORK / (target.cost + 1) * target.compiled, *_SCOUTS))
        far = spread_about(np.resize(starts, (4 * count, space.dimension)), space.transformed, rng)
        far = space.random_integers(far, rng)
        scouts = np.concatenate([starts, far[np.isfinite(target.evaluate(far))]])[:count]
        seed = np.random.SeedSequence(rng.integers(2**63))
        self._start_at(scouts, Streams.new(seed, len(scouts)))
        for _ in range(4):
            self.advance(1, (_SWEEPS if target.compiled else _SWEEPS_OF_CALLS) // 4)
        positions, heights = self.state[:2]
        heavy = heights >= heights.max() - _LIGHT - space.dimension
        positions = positions[heavy][np.argsort(-heights[heavy])]
        scaled = positions / (positions.std(axis=0) + 1e-100)
        chosen, distances = [0], np.full(len(scaled), np.inf)
        for _ in range(min(len(scaled), _LANDMARKS) - 1):
            distances = np.minimum(distances, abs(scaled - scaled[chosen[-1]]).sum(axis=1))
            chosen.append(int(distances.argmax()))
        return np.resize(positions[chosen], (_LANDMARKS, space.dimension))


def _log_masses(window: Window, discrete: NDArray[np.bool_]) -> Floats:
    """Each chain's mean log density plus its coordinates' entropies.

    The density alone favours a poor fit of a mixture, if that leaves its labels in little doubt.
    """
    draws = window.positions[:, -_WEIGHABLE:]
    labels = draws[..., discrete]
    shares = sum(labels == labels[:, [i]] for i in range(_WEIGHABLE)) / _WEIGHABLE
    widths = np.ptp(draws[..., ~discrete], axis=1) + 1e-300
    entropy = np.log(widths).sum(axis=1) - np.log(shares).mean(axis=1).sum(axis=1)
    return np.asarray(window.log_densities[:, -_WEIGHABLE:].mean(axis=1) + entropy)


class Scouted(Mixed):
    def block_updates(self, setting: Setting, names: Sequence[str]) -> list[Update]:
        updates, target = super().block_updates(setting, names), setting.target
        if target.space.dimension > _MOST_COORDINATES:
            return updates
        jumps = Jumps(target.space.discrete, tries=16 if target.compiled else 3)
        return [*updates, MoveUpdate(Block(target, names), jumps, "joint jumps")]

    def chains(
        self, target: Target, sweep: Sweep, starts: Floats, count: int, seed: np.random.SeedSequence
    ) -> SweepChains:
        return ScoutedChains("Gibbs", target, sweep, starts, count, seed)
