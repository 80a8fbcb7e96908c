"""Independent chains that repeat one move, and their warm-up."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fermiac.backends.kernel import Kernel, Streams
from fermiac.mcmc import many_chains
from fermiac.mcmc.adaptation.convergence import have_mixed, stuck_chains
from fermiac.mcmc.move import Chain, Chunk, Move, Plan, Window
from fermiac.mcmc.sampler import Log, Logged, Sampler
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.tracing.control import ambient
from fermiac.tracing.random import Generator
from fermiac.tracing.trees import tree_map

_WINDOWS = (6, 6, 8, 12, 20, 32, 50, 80, 130, 200, 300)  # in draws' worth of steps
_FEWEST_WINDOWS = 5
_LAST_WINDOW = 20  # for the step size alone
_WARMUP_WORK = 3e9  # beyond this, and the evaluations below, warm-up ends with what it has
_WARMUP_EVALUATIONS = 1_000_000
_WARMUP_CALLS = 100_000
_STRETCH_WORK = 2e9  # a fraction of a second
_EFFICIENT_STRETCH = 32  # draws
_STRETCH_CALLS = 512
_STRETCH_ENTRIES = 16_384  # for each chain, so that a block's draws stay in its core's cache


def joined(chunks: Iterable[Chunk]) -> Chunk:
    parts = [chunk.arrays() for chunk in chunks]
    return Chunk(*tree_map(lambda *arrays: np.concatenate(arrays, axis=1), *parts))


class Chains(Sampler):
    """One chain starts at each position. All help with tuning, and the first `chains` are kept."""

    def __init__(
        self,
        name: str,
        target: Target,
        move: Move,
        positions: Floats,
        chains: int,
        seed: np.random.SeedSequence,
    ) -> None:
        super().__init__(name, target, chains)
        size = target.space.dimension
        self.move, self.steps_per_draw = move, move.steps_per_draw
        self.work_per_evaluation = target.cost * (3 if move.uses_gradient else 1) + move.work * (
            size + 8
        )
        log_densities = target.evaluate(positions)
        self.state = Chain(positions, log_densities, move.initial(len(positions)))
        self.streams = Streams.new(seed, len(positions))
        self._capacity = int(np.clip(_STRETCH_ENTRIES // (size + 8), 8, 256))
        self._capacity = min(self._capacity, max(2**24 // positions.size, 1))
        if many_chains.are_many(chains):  # every launch sends back the whole of its stacks
            self._capacity = min(self._capacity, many_chains.FIRST_LOOK // 2)
        self._evaluations_per_step = 0.0
        self._drawn = 0
        self._kernel = Kernel(self._run)

    def _run(self, rng: Generator, own: tuple[Chain, Log], shared: Any) -> Any:
        (chain, log), (tuning, count, thin) = own, shared
        density = Logged(self.target, log)
        with ambient(density):
            chain, stacks = self.move.run(
                rng, density, chain, tuning, Plan(count, thin, self._capacity)
            )
        return chain, density.value, stacks

    def advance(self, count: int, thin: int) -> Chunk:
        lanes = len(self.streams)
        allowed = (
            _STRETCH_WORK / self.work_per_evaluation if self.target.compiled else _STRETCH_CALLS
        )
        allowed *= many_chains.allowance(lanes)
        affordable = allowed / (lanes * thin * (self._evaluations_per_step or 16))
        # Lanes idle at the end of a stretch, so costly ones grow as there is more to keep.
        least = min(1 + self._drawn // 4, _EFFICIENT_STRETCH) if self.target.compiled else 1
        count = int(min(count, self._capacity, max(affordable, least)))
        self._drawn += count
        own, shared = (self.state, self.new_log(lanes)), (self.move.tuning, count, thin)
        self.state, log, stacks = self._kernel(self.streams, own, shared)
        self._evaluations_per_step = log.evaluations.mean() / (count * thin)
        self.read_log(log)
        return Chunk(*tree_map(lambda x: x[:, :count], stacks))

    def warm_up(self, length: int | None, progress: Callable[[int], None]) -> None:
        move, window = self.move, None
        if length is None:
            window = self._warm_up_until_mixed(progress)
        elif length:
            *lengths, last = _split(length / self.steps_per_draw)
            for draws in lengths:
                self._adapt(self._window(draws, progress))
            window = self._window(last, progress)
        self.state = self.state._replace(own=move.freeze(window, self.state.own))
        self.state = tree_map(lambda x: x[: self.chains], self.state)
        self._drawn = 0
        self.streams = Streams(
            self.streams.counter[: self.chains], self.streams.increment[: self.chains]
        )

    def _warm_up_until_mixed(self, progress: Callable[[int], None]) -> Window:
        affordable = max(_WARMUP_EVALUATIONS, _WARMUP_WORK / self.work_per_evaluation)
        affordable *= many_chains.allowance(self.chains)
        most = self.evaluations + (affordable if self.target.compiled else _WARMUP_CALLS)
        for count, draws in enumerate(_WINDOWS, 1):
            window = self._window(draws, progress)
            self._adapt(window)
            mixed = count >= _FEWEST_WINDOWS and have_mixed(_some_chains(window))
            if mixed or self.evaluations > most:
                break
        return self._window(_LAST_WINDOW, progress) if self.move.adaptive else window

    def _window(self, draws: float, progress: Callable[[int], None]) -> Window:
        steps = max(round(draws * self.steps_per_draw), 1)
        thin = min(self.steps_per_draw, max(steps // 6, 1))
        left, walls = steps // thin, 0
        chunks = []
        while left:
            chunks.append(self.advance(left, thin))
            left -= chunks[-1].positions.shape[1]
            walls += self.walls
            progress(self.evaluations)
        return Window(
            **vars(joined(chunks)),
            gradients=None,
            walls=walls > 0.02 * draws * len(self.streams),
        )

    def _adapt(self, window: Window) -> None:
        lost, found = stuck_chains(window)
        if len(lost):
            rows = np.arange(len(self.streams))
            rows[lost] = np.resize(found, len(lost))
            self.state = tree_map(lambda x: x[rows], self.state)
            window = _of_chains(window, found)
        if not self.move.adaptive:
            return
        window = _some_chains(window)
        if self.move.uses_gradient or (self.target.compiled and not self.target.why_no_gradient):
            flat = window.positions.reshape(-1, window.positions.shape[2])
            window.gradients = self.target.gradients(flat).reshape(window.positions.shape)
        self.state = self.state._replace(own=self.move.adapt(window, self.state.own))

    def may_miss_a_neck(self) -> bool:
        space = self.target.space
        return self.target.has_density and not (self.move.uses_gradient or space.discrete.any())

    def prepare_retry(self, diverged: bool) -> str:
        return self.move.prepare_retry(diverged)


def _some_chains(window: Window) -> Window:
    return _of_chains(
        window, slice(None, None, many_chains.stride(len(window.positions), many_chains.TUNING))
    )


def _of_chains(window: Window, rows: Any) -> Window:
    reports = {name: x[rows] for name, x in window.reports.items()}
    return Window(window.positions[rows], window.log_densities[rows], reports, None, window.walls)


def _split(total: float) -> list[float]:
    """Windows that add up to a length that the user chose. The last is for the step size alone."""
    last = min(0.15 * total, 100)
    lengths: list[float] = []
    for draws in itertools.chain(_WINDOWS, itertools.repeat(_WINDOWS[-1])):
        left = total - last - sum(lengths)
        lengths.append(draws if left >= 2 * draws else left)
        if left < 2 * draws:
            break
    return [*lengths, last]
