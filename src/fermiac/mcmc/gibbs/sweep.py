"""A move that applies an update to each block in turn, or to as many blocks picked at random."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fermiac.mcmc.gibbs.block import Block, Given
from fermiac.mcmc.gibbs.coordinates import Coordinatewise
from fermiac.mcmc.move import Adaptation, Chain, Move, Plan, Report, Window
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.tracing.control import Cell, ambient, get_row, rehearse, repeat, set_row, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array, node_of


class State(NamedTuple):
    """Each parameter on both scales, so that no update transforms what it only reads."""

    values: dict[str, Array]
    coordinates: dict[str, Array]

    def position(self, changed: dict[str, Array] | None = None) -> Array:
        return np.concatenate(list((self.coordinates | (changed or {})).values()))


class PathRecorder(Cell):
    """The first positions that a chain passes through, and how many it has passed."""

    def visit(self, position: Array) -> None:
        rows, count = self.value
        set_row(rows, count, position)  # the last row takes all that come too late
        self.value = rows, count + 1


class Update(ABC):
    """A transition of one block that leaves the whole density invariant."""

    move: Move | None = None
    """What it has to tune, if anything."""
    recorder: PathRecorder | None = None

    def __init__(self, block: Block, how: str) -> None:
        self.block, self.how = block, how

    @abstractmethod
    def initial(self, chains: int) -> Any:
        """What it keeps for each chain."""

    @abstractmethod
    def apply(
        self, rng: Generator, density: Any, state: State, own: Any, tuning: Any
    ) -> tuple[State, Any, Report]:
        """Traced: one transition."""

    def inspect(self, own: Any) -> None:  # noqa: B027
        """Raise if the last chunk has shown a mistake in the user's code."""

    def examine(self, positions: Floats, rng: np.random.Generator) -> str:
        """Test the user's code about these typical positions: raise, or return a problem or ""."""
        return ""


class MoveUpdate(Update):
    move: Move

    def __init__(self, block: Block, move: Move, how: str) -> None:
        super().__init__(block, how)
        self.move = move
        if isinstance(move, Coordinatewise):
            move.visit = self._visit

    def initial(self, chains: int) -> Any:
        return self.move.adaptation.initial(chains)

    def apply(
        self, rng: Generator, density: Any, state: State, own: Any, tuning: Any
    ) -> tuple[State, Any, Report]:
        block, move = self.block, self.move

        def parts(position: Array) -> dict[str, Array]:
            return {name: position[place] for name, place in block.space.slices.items()}

        by_colour = isinstance(move, Coordinatewise) and move.colours is not None
        given = Given(block, state.values, density, lambda z: state.position(parts(z)), by_colour)
        start = np.concatenate([state.coordinates[name] for name in block.names])
        if by_colour:
            log_p = 0.0
        elif block.is_pruned:  # rehearsed, so that it costs nothing if the move doesn't ask for it
            log_p = rehearse(lambda: given.log_density(start))
        else:
            log_p = given.log_density(start)
        chain, report = move.step(rng, given, Chain(start, log_p, own), tuning)
        if not isinstance(move, Coordinatewise):
            self._visit(given, chain.position)
        values = block.space.constrain(chain.position)[0]
        after = State(state.values | values, state.coordinates | parts(chain.position))
        return after, chain.own, report

    def _visit(self, given: Given, position: Array) -> None:
        if self.recorder:
            self.recorder.visit(given.whole_position(position))


class Own(NamedTuple):
    updates: tuple[Any, ...]
    path: Any


class SweepAdaptation(Adaptation):
    """Hands each update's adaptation its own part of a window.

    The tuning is each update's, and whether warm-up is over.
    """

    checkpointed = ("_moves",)

    def __init__(self, updates: Sequence[Update], path_shape: tuple[int, int] | None) -> None:
        self._updates, self._path_shape = updates, path_shape
        self._moves = [update.move for update in updates]
        self.gather_tuning(frozen=False)

    @property
    def learns(self) -> bool:
        return any(part.learns for _, part in self._parts())

    def _parts(self) -> list[tuple[int, Adaptation]]:
        return [(i, move.adaptation) for i, move in enumerate(self._moves) if move]

    def gather_tuning(self, frozen: bool) -> None:
        self.tuning = tuple(move and move.tuning for move in self._moves), frozen

    def initial(self, chains: int) -> Own:
        shape = self._path_shape
        path = shape and (np.zeros((chains, *shape)), np.zeros(chains, dtype=int))
        return Own(tuple(update.initial(chains) for update in self._updates), path)

    def _window_of(self, window: Window, i: int) -> Window:
        place, prefix = self._updates[i].block.coordinates, f"_{i}:"
        return replace(
            window,
            positions=window.positions[..., place],
            gradients=None if window.gradients is None else window.gradients[..., place],
            reports={k.removeprefix(prefix): x for k, x in window.reports.items() if prefix in k},
        )

    def adapt(self, window: Window, own: Own) -> Own:
        owns = list(own.updates)
        for i, part in self._parts():
            owns[i] = part.adapt(self._window_of(window, i), owns[i])
        self.gather_tuning(frozen=False)
        return own._replace(updates=tuple(owns))

    def freeze(self, window: Window | None, own: Own) -> Own:
        owns = list(own.updates)
        for i, part in self._parts():
            owns[i] = part.freeze(window and self._window_of(window, i), owns[i])
        self.gather_tuning(frozen=True)
        return own._replace(updates=tuple(owns))

    def prepare_retry(self, diverged: bool) -> str:
        changes = dict.fromkeys(part.prepare_retry(diverged) for _, part in self._parts())
        self.gather_tuning(frozen=not any(changes))
        return " and ".join(filter(None, changes))


class Sweep(Move):
    """Only kept draws cost an evaluation of the whole density. Warm-up always goes in turn."""

    def __init__(
        self, target: Target, updates: Sequence[Update], random: bool, record_path: bool
    ) -> None:
        self._space, self.updates = target.space, updates
        self._random = random and len(updates) > 1
        self._recorder = PathRecorder(None) if record_path else None
        for update in updates:
            update.recorder = self._recorder
        self._moves = {i: update.move for i, update in enumerate(updates) if update.move}
        moves, size = self._moves.values(), target.space.dimension
        room = min(GIBBS.longest_path, GIBBS.path_entries // size) + 2
        super().__init__(
            self._step,
            SweepAdaptation(updates, (room, size) if record_path else None),
            uses_gradient=any(m.uses_gradient for m in moves) and not target.why_no_gradient,
            steps_per_draw=max((move.steps_per_draw for move in moves), default=1),
            work=5.0,
        )

    def _step(
        self, rng: Generator, density: Any, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        chain, stacks = self.run(rng, density, chain, tuning, Plan(1, 1, 1))
        return chain, get_row(stacks[2], 0)

    def run(
        self, rng: Generator, density: Any, chain: Chain, tuning: Any, plan: Plan
    ) -> tuple[Chain, Any]:
        def sweep(_: Array, carried: Any) -> Any:
            return self._sweep(rng, density, carried, tuning)

        def draw(i: Array, carried: tuple[Chain, Any]) -> tuple[Chain, Any]:
            chain, stacks = carried
            start = self._state(chain.position), chain.own, blank
            state, own, report = repeat(plan.thin, sweep, start)
            chain = Chain(state.position(), density.log_density(state.position()), own)
            set_row(stacks, i, (*chain[:2], self._published(report)))
            return chain, stacks

        if self._recorder:
            self._recorder.value = chain.own.path
        with ambient(self._recorder) if self._recorder else contextlib.nullcontext():
            chain = chain._replace(own=chain.own.updates)
            blank: Report = {}
            for i in self._moves:
                trial = self._state(chain.position), chain.own, blank
                report = rehearse(partial(self._apply, i, rng, density, tuning, trial))[2]
                blank |= {name: np.zeros((), node_of(x).dtype) for name, x in report.items()}
            stacks = plan.stacks(chain, self._published(blank))
            chain, stacks = repeat(plan.count, draw, (chain, stacks))
        return chain._replace(own=Own(chain.own, self._recorder and self._recorder.value)), stacks

    def _state(self, position: Array) -> State:
        coordinates = {name: position[place] for name, place in self._space.slices.items()}
        return State(self._space.constrain(position)[0], coordinates)

    def _sweep(self, rng: Generator, density: Any, carried: Any, tuning: Any) -> Any:
        count = len(self.updates)

        def pick(turn: Array, carried: Any) -> Any:
            picked: Array = np.where(tuning[1], rng.integers(count), turn)
            for i in range(count):
                carried = when(picked == i, partial(self._apply, i, rng, density, tuning), carried)
            return carried

        if self._random:
            return repeat(count, pick, carried)
        for i in range(count):
            carried = self._apply(i, rng, density, tuning, carried)
        return carried

    def _apply(self, i: int, rng: Generator, density: Any, tuning: Any, carried: Any) -> Any:
        state, owns, reports = carried
        state, own, report = self.updates[i].apply(rng, density, state, owns[i], tuning[0][i])
        if "diverging" in report:
            report["diverging"] = report["diverging"] | reports.get(f"_{i}:diverging", False)
        reports = reports | {f"_{i}:{name}": x for name, x in report.items()}
        return state, (*owns[:i], own, *owns[i + 1 :]), reports

    def _published(self, reports: Report) -> Report:
        """With the first block's reports also under their own names, and any block's divergence."""
        shown: Report = {}
        for key, x in reports.items():
            name = key.partition(":")[2]
            if name == "diverging":
                shown[name] = x | shown.get(name, False)
            elif not (self._random or name.startswith("_")):
                shown.setdefault(name, x)
        return reports | shown
