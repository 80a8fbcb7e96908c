"""Independent chains that repeat one move."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fermiac.backends.kernel import Kernel, Streams
from fermiac.mcmc.adaptation.convergence import have_mixed, is_stuck
from fermiac.mcmc.adaptation.warm_up import Span, Stage, listed, once, span_of
from fermiac.mcmc.move import Chain, Chunk, Move, Plan, Window, check_unchanged_in_form
from fermiac.mcmc.sampler import Log, Logged, Sampler
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.tracing.control import ambient
from fermiac.tracing.random import Generator
from fermiac.tracing.trees import tree_map


class Chains(Sampler):
    """One chain starts at each position. All help with tuning, and the first `chains` are kept."""

    checkpointed: ClassVar[tuple[str, ...]] = (
        "move",
        "state",
        "streams",
        "_evaluations_per_step",
        "_drawn",
        "_sees_divergences",
    )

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
        self._entries = target.space.dimension + 8  # of a draw, with its report
        self.move, self.steps_per_draw = move, move.steps_per_draw
        self.budget = target.budget.with_overhead(
            move.work * self._entries, times=3 if move.uses_gradient else 1
        )
        own = move.adaptation.initial(len(positions))
        self.state = Chain(positions, target.evaluate(positions), own)
        self.streams = Streams.new(seed, len(positions))
        self._fits_in_memory = max(2**24 // positions.size, 1)
        self._evaluations_per_step = 0.0
        self._drawn = 0
        self._sees_divergences = False
        self._kernel = Kernel(self._run)

    @functools.cached_property
    def _capacity(self) -> int:
        """The most draws in a chunk. A GPU sends back the whole of its stacks, so they're short."""
        most = 16 if self.layout.superchains else 256
        cached = max(KERNELS.chunk_entries // self._entries, 8)
        return min(most, cached, self._fits_in_memory)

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
        allowed = self.budget.scaled(self.layout.scale).evaluations(KERNELS.chunk)
        within_budget = allowed / (lanes * thin * (self._evaluations_per_step or 16))
        least = min(1 + self._drawn // 4, self.budget.evaluations(KERNELS.efficient_chunk))
        count = int(min(count, self._capacity, max(within_budget, least)))
        self._drawn += count
        own, shared = (self.state, self.new_log(lanes)), (self.move.tuning, count, thin)
        self.state, log, stacks = self._launch(own, shared)
        self._evaluations_per_step = log.evaluations.mean() / (count * thin)
        self._sees_divergences = "diverging" in stacks[2]
        self.read_log(log)
        return Chunk(*tree_map(lambda x: x[:, :count], stacks))

    def _launch(self, own: tuple[Chain, Log], shared: Any) -> Any:
        return self._kernel(self.streams, own, shared)

    def stages(self, length: int | None) -> list[Stage]:
        """Windows that tune everything, and then one for the step size alone."""
        if length == 0:
            return [once(self._freeze)]
        lengths: list[float]
        last: float
        if length is None:
            budget = self.budget.scaled(self.layout.scale)
            lengths, last = list(KERNELS.windows), KERNELS.last_window
            learn, evaluations = self._adapt_until_mixed, budget.evaluations(KERNELS.warm_up)
        else:
            *lengths, last = _split(length / self.steps_per_draw)
            learn, evaluations = self._adapt, 2**62
        plan = listed([self._span(draws) for draws in lengths])
        tuning = Stage(plan, learn, evaluations, self._keep, self.stuck)
        if length is None and not self.move.adaptation.learns:
            return [tuning, once(self._freeze)]
        return [tuning, Stage(listed([self._span(last)]), self._freeze)]

    def _span(self, draws: float) -> Span:
        return span_of(draws * self.steps_per_draw, self.steps_per_draw)

    def stuck(self, window: Window) -> NDArray[np.bool_]:
        """Which chains to replace."""
        return is_stuck(window)

    def _keep(self, rows: Any) -> None:
        self.state = tree_map(lambda x: x[rows], self.state)

    def _adapt_until_mixed(self, window: Window) -> bool:
        self._adapt(window)
        # The early windows cut trajectories short, so one more must follow them.
        may_end = self.warming.window > len(KERNELS.early_depths)
        all_healthy = len(window.healthy) == len(window.positions)
        draws, spared = KERNELS.spared
        spared *= window.positions.shape[1] >= draws
        return may_end and all_healthy and have_mixed(self._tuning_chains(window), spared)

    def _adapt(self, window: Window) -> bool:
        if self.move.adaptation.learns:
            window = self._in_own_coordinates(self._tuning_chains(window))
            self._retune(functools.partial(self.move.adaptation.adapt, window))
        return False

    def _in_own_coordinates(self, window: Window) -> Window:
        """The window as the move saw it, with gradients if they are to be had."""
        if window.gradients is None and (self.move.uses_gradient or self._has_cheap_gradient()):
            flat = window.positions.reshape(-1, window.positions.shape[2])
            window.gradients = self.target.gradients(flat).reshape(window.positions.shape)
        return window

    def _retune(self, change: Callable[[Any], Any]) -> None:
        tuning, own = self.move.tuning, change(self.state.own)
        check_unchanged_in_form(tuning, self.move.tuning, "its tuning")
        check_unchanged_in_form(self.state.own, own, "the chains' own")
        self.state = self.state._replace(own=own)

    def _tuning_chains(self, window: Window) -> Window:
        """Healthy chains, enough to tune on."""
        stride = self.layout.stride(KERNELS.tuning_chains)
        if len(window.healthy) < len(window.positions):
            return window.of_chains(window.healthy[::stride])
        return window.of_chains(slice(None, None, stride))  # with no copy

    def _has_cheap_gradient(self) -> bool:
        """A move that needs none still gets a better metric from one."""
        return not (self.budget.calls_python or self.target.why_no_gradient)

    def _freeze(self, window: Window | None = None) -> bool:
        self._retune(functools.partial(self.move.adaptation.freeze, window))
        self._keep(slice(self.chains))
        self._drawn = 0
        self.streams = Streams(
            self.streams.counter[: self.chains], self.streams.increment[: self.chains]
        )
        return True

    def may_miss_a_neck(self) -> bool:
        space = self.target.space
        return self.target.has_density and not (self._sees_divergences or space.discrete.any())

    def prepare_retry(self, diverged: bool) -> str:
        return self.move.adaptation.prepare_retry(diverged)


def _split(total: float) -> list[float]:
    """Windows that add up to a length that the user chose. The last is for the step size alone."""
    last = min(0.15 * total, 100)
    lengths: list[float] = []
    for draws in itertools.chain(KERNELS.windows, itertools.repeat(KERNELS.windows[-1])):
        left = total - last - sum(lengths)
        lengths.append(draws if left >= 2 * draws else left)
        if left < 2 * draws:
            break
    return [*lengths, last]
