"""The no-U-turn sampler (Hoffman and Gelman 2014), with multinomial draws (Betancourt 2017).

The trajectory doubles, forwards or backwards, until it turns back on itself. Here that is a state
machine that takes one step in each pass, so a lane with a short trajectory goes straight on to its
next draw instead of waiting for the others.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fermiac.errors import InputError
from fermiac.mcmc.kernels.leapfrog import (
    DIVERGENT,
    IntegratorState,
    Refinement,
    at_rest,
    refined_step,
)
from fermiac.mcmc.method import MoveMethod
from fermiac.mcmc.move import (
    Chain,
    Density,
    Plan,
    Report,
    SteppingMove,
    StepTuning,
    Window,
    followed,
    middle,
)
from fermiac.model.arguments import whole_number
from fermiac.model.parameters import Floats
from fermiac.tracing.control import get_row, loop, set_row, stack_for, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

_DEEPEST = 15
_UNREFINED = 0.2  # of trajectories, which can step over a thin barrier that the others respect
_JITTER = 0.1  # with one step size, a chain can fall into a cycle
# Until the metric is good, long trajectories are wasted. The first would also carry a chain that
# falls from a poor start far out onto a plateau, as where a hierarchy's scale is near 0.
_EARLY_DEPTHS = (2, 3, 5, 8)
_USUAL = Refinement(tolerance=10.0, halvings=8)
_CAREFUL = Refinement(tolerance=1.5, halvings=11)
_SLOW = 0.25  # the mean squared jump, as a share of that between independent draws
_THRIFT = 0.8  # under 1, since long trajectories reach the tails better than jumps show
_OFTEN_REFINED = 0.01  # of the draws


@dataclass(frozen=True)
class NUTS(MoveMethod):
    """The no-U-turn sampler. It needs a gradient, and tunes itself."""

    target_accept: float = 0.8
    max_depth: int = 10

    def __post_init__(self) -> None:
        if not 0 < self.target_accept < 1:
            raise InputError(f"target_accept must be between 0 and 1, not {self.target_accept}")
        whole_number("max_depth", self.max_depth, most=_DEEPEST)

    def move(self, space: Any, widths: Floats) -> NoUTurn:
        return NoUTurn(widths, self.target_accept, int(self.max_depth))


class Settings(NamedTuple):
    max_depth: Any
    refinement: Refinement
    min_depth: Any = 0
    """Turns in smaller subtrees are ignored."""


class Totals(NamedTuple):
    """Scalars about the trajectory so far. Weights are relative to its first point's."""

    first_energy: Array
    size: Array
    refines: Array = True
    depth: Array = 0
    leaves: Array = 0
    """Of the half that is being added."""
    weight: Array = 1.0
    new_weight: Array = 0.0
    n_steps: Array = 0
    acceptance: Array = 0.0
    refined: Array = False
    jumps: Array = 0.0


class Candidate(NamedTuple):
    position: Array
    log_density: Array
    gradient: Array
    energy: Array


class UTurnCheckpoints(NamedTuple):
    """Where the latest subtree of each size began: 2 leaves, 4, 8 and so on."""

    first: Array
    previous: Array
    """The momentum of the point before its first."""
    before: Array
    """The sum of all momenta before its first."""


class Tree(NamedTuple):
    """The momenta of both ends point outwards, and `momenta` sums them all towards `edge`."""

    edge: IntegratorState
    energy: Array
    far: IntegratorState
    far_energy: Array
    momenta: Array
    chosen: Candidate
    new_chosen: Candidate
    checkpoints: UTurnCheckpoints
    totals: Totals


class NoUTurn(SteppingMove):
    uses_gradient = True

    def __init__(self, widths: Floats, acceptance: float, max_depth: int) -> None:
        self._final = Settings(max_depth, _USUAL)
        self._trials: dict[int, float] = {}
        """By least depth, the speed for its cost; and the same without outlying chains."""
        self._lasting: dict[int, float] = {}
        first = Settings(min(_EARLY_DEPTHS[0], max_depth), _USUAL._replace(halvings=0))
        super().__init__(widths, 1.2 * len(widths) ** -0.25, acceptance, first)
        # Beside a pole no step is accepted often enough; elsewhere refinement makes up the rest.
        self._least_step = self._usual_step * (1 - acceptance) / 10

    def step(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any
    ) -> tuple[Chain, Report]:
        chain, stacks = self.run(rng, density, chain, tuning, Plan(1, 1, 1))
        return chain, get_row(stacks[2], 0)

    def run(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any, plan: Plan
    ) -> tuple[Chain, Any]:
        def tick(_: Array, state: Any) -> tuple[Array, Any]:
            tree, fresh, size, done, stacks = state
            tree = when(fresh, lambda tree: _new_tree(rng, tree, size), tree)
            tree, ended, diverged = _add_leaf(rng, density, tree, tuning)
            report = _report(tree, size, diverged)

            def keep(stacks: Any) -> Any:
                # A divergence in a step that thinning drops still marks its draw.
                row = done // plan.thin
                earlier = (done > row * plan.thin) & get_row(stacks[2]["diverging"], row)
                kept = {**report, "diverging": diverged | earlier}
                set_row(stacks, row, (tree.chosen.position, tree.chosen.log_density, kept))
                return stacks

            stacks = when(ended, keep, stacks)
            size = np.where(ended, followed(size, report["acceptance_rate"], tuning), size)
            done = done + ended
            return done < plan.count * plan.thin, (tree, ended, size, done, stacks)

        here = at_rest(density, tuning.metric, chain.position)
        start = Candidate(here.position, here.log_density, here.gradient, 0.0)
        checkpoints = stack_for(
            UTurnCheckpoints(here.gradient, here.gradient, here.gradient), _DEEPEST
        )
        tree = Tree(
            here, 0.0, here, 0.0, here.momentum, start, start, checkpoints, Totals(0.0, 0.0)
        )
        stacks = plan.stacks(
            chain, _report(tree._replace(totals=Totals(0.0, 0.0, n_steps=1)), 0.0, False)
        )
        tree, _, size, _, stacks = loop(tick, (tree, True, chain.own, 0, stacks))
        return Chain(tree.chosen.position, tree.chosen.log_density, size), stacks

    def adapt(self, window: Window, own: Floats) -> Floats:
        own = super().adapt(window, own)
        if self._windows > 3 and window.reports["_refined"].mean() > _OFTEN_REFINED:
            self._final = self._final._replace(refinement=_CAREFUL)
        if self._windows >= len(_EARLY_DEPTHS) + 2:
            self._lengthen_if_it_pays(window)
        settings = self._final
        if self._windows < len(_EARLY_DEPTHS):
            depth = min(_EARLY_DEPTHS[self._windows], settings.max_depth)
            settings = Settings(depth, _USUAL._replace(halvings=self._windows))
        self.tuning = self.tuning._replace(settings=settings)
        return own

    def _lengthen_if_it_pays(self, window: Window) -> None:
        """In a narrow curved valley, trajectories turn across it long before they get along it.

        So while the chains are slow, each window tries a greater least length, and the one that
        moved the slowest coordinate furthest for its cost is kept.
        """
        positions, steps = window.positions, window.reports["n_steps"].mean()
        (speed, slowest), tried = _least_speed(positions), self._final.min_depth
        self._trials[tried] = speed / steps**_THRIFT
        # Length brings a straggler home, but is wasted once it is there.
        means = positions[..., slowest].mean(axis=1)
        central = np.argsort(abs(means - middle(means)))
        central = central[: len(means) - len(means) // 4]
        self._lasting[tried] = _least_speed(positions[central])[0] / steps**_THRIFT
        best = max(self._trials, key=self._trials.__getitem__)
        longer = min(max(tried, round(np.log2(steps))) + 2, self._final.max_depth - 1)
        goes_on = best == tried and speed < _SLOW and longer not in self._trials
        self._final = self._final._replace(min_depth=longer if goes_on else best)

    def freeze(self, window: Window | None, own: Floats) -> Floats:
        best = max(self._lasting, key=self._lasting.__getitem__, default=0)
        self._final = self._final._replace(min_depth=best)
        self.tuning = self.tuning._replace(settings=self._final)
        return super().freeze(window, own)

    def prepare_retry(self, diverged: bool) -> str:
        acceptance, depth = self.tuning.acceptance, self._final.max_depth
        if acceptance > 0.97 if diverged else self._final.refinement == _CAREFUL and depth > 10:
            return ""
        acceptance = 1 - (1 - acceptance) / 3 if diverged else acceptance
        self._least_step /= 3 if diverged else 1
        self._final = Settings(min(depth + 2, _DEEPEST), _CAREFUL, self._final.min_depth)
        self.tuning = self.tuning._replace(acceptance=acceptance, rate=0.3, settings=self._final)
        return f"smaller steps (acceptance {acceptance:.2f})" if diverged else "a longer warm-up"


def _least_speed(positions: Floats) -> tuple[float, int]:
    """The slowest coordinate's mean squared jump, as a share of that between independent draws."""
    with np.errstate(all="ignore"):
        jumps = np.diff(positions, axis=1).var(axis=(0, 1)) / positions.var(axis=(0, 1)) / 2
    jumps = np.nan_to_num(jumps, nan=1)
    return float(jumps.min()), int(jumps.argmin())


def _new_tree(rng: Generator, tree: Tree, size: Array) -> Tree:
    """A new trajectory of one point, at the last draw."""
    position, log_density, gradient, _ = tree.chosen
    edge = IntegratorState(position, log_density, gradient, rng.standard_normal(len(position)))
    energy = edge.energy()
    totals = Totals(energy, size * rng.uniform(1 - _JITTER, 1 + _JITTER), rng.random() > _UNREFINED)
    chosen = tree.chosen._replace(energy=energy)
    return Tree(edge, energy, edge.reversed(), energy, edge.momentum, chosen, *tree[6:8], totals)


def _add_leaf(
    rng: Generator, density: Density, tree: Tree, tuning: StepTuning
) -> tuple[Tree, Array, Array]:
    """The tree with one more point; whether it has ended; and whether by diverging."""
    totals, settings = tree.totals, tuning.settings
    limits = settings.refinement._replace(halvings=settings.refinement.halvings * totals.refines)
    step = refined_step(density, tuning.metric, tree.edge, tree.energy, totals.size, limits)
    error = step.energy - totals.first_energy
    broken = ~(error < DIVERGENT) | step.at_wall()
    weight = np.where(broken | ~step.reversible, 0.0, np.exp(np.minimum(-error, 500.0)))
    # The step size is tuned on the errors that it causes, not on steps in the density.
    jumps = totals.jumps + step.jump
    smooth = when(jumps != 0, lambda _: np.exp(jumps - error), weight)
    totals = totals._replace(
        leaves=totals.leaves + 1,
        jumps=jumps,
        new_weight=totals.new_weight + weight,
        n_steps=totals.n_steps + 1,
        acceptance=totals.acceptance
        + np.where(broken | (step.halvings > 0), 0.0, np.minimum(smooth, 1.0)),
        refined=totals.refined | (step.halvings > 0),
    )
    new = Candidate(step.end.position, step.end.log_density, step.end.gradient, step.energy)
    new_chosen = when(rng.random() * totals.new_weight < weight, lambda _: new, tree.new_chosen)
    momenta = tree.momenta + step.end.momentum
    checkpoints, turned, whole_turned = _turns(tree, step.end.momentum, momenta, settings.min_depth)
    tree = tree._replace(
        edge=step.end,
        energy=step.energy,
        momenta=momenta,
        new_chosen=new_chosen,
        checkpoints=checkpoints,
        totals=totals,
    )
    failed = broken | turned | ~step.reversible
    complete = ~failed & (totals.leaves == 1 << totals.depth)
    ended = failed | (complete & (whole_turned | (totals.depth + 1 >= settings.max_depth)))
    tree = when(complete, lambda tree: _merge_halves(rng, tree, ended), tree)
    return tree, ended, broken & ~step.at_wall() & totals.refines


def _turns(
    tree: Tree, momentum: Array, momenta: Array, min_depth: Array
) -> tuple[UTurnCheckpoints, Array, Array]:
    """Mark the subtrees that a new leaf opens, and check those that it closes.

    Returns the marks, whether a subtree has turned, and whether the whole tree has.
    """
    leaf, depth = tree.totals.leaves, tree.totals.depth

    def opens(level: Array) -> Array:
        return (level < depth) & (leaf & ((2 << level) - 1) == 0)

    def closes(level: Array) -> Array:
        return (leaf + 1) & ((1 << np.minimum(level + 1, depth)) - 1) == 0

    def record(level: Array, checkpoints: UTurnCheckpoints) -> tuple[Array, UTurnCheckpoints]:
        set_row(checkpoints, level, UTurnCheckpoints(momentum, tree.edge.momentum, tree.momenta))
        return opens(level + 1), checkpoints

    def outcome(level: Array, turned: Array) -> tuple[Array, Any]:
        whole, turned = level == depth, turned & (level + 1 >= min_depth)
        return ~turned & ~whole & closes(level + 1), (turned & ~whole, turned & whole)

    def check(i: Array, _: Any) -> tuple[Array, Any]:
        whole, left, right = i + 1 == depth, get_row(checkpoints, i + 1), get_row(checkpoints, i)
        first = np.where(whole, -tree.far.momentum, left.first)
        before = np.where(whole, 0.0, left.before)
        # A turn of nearly a full circle shows only in each half with one point of the other.
        across = _turned(right.before + right.first - before, first, right.first)
        across |= _turned(momenta - right.before + right.previous, right.previous, momentum)
        return outcome(i + 1, _turned(momenta - before, first, momentum) | across)

    checkpoints = loop(record, tree.checkpoints, start=opens(0))
    last = tree.edge.momentum  # a pair of points needs no marks
    go, turns = outcome(0, closes(0) & _turned(last + momentum, last, momentum))
    turned, whole_turned = loop(check, turns, start=closes(0) & go)
    return checkpoints, turned, whole_turned


def _turned(momenta: Array, first: Array, last: Array) -> Array:
    return ~((momenta @ first > 0) & (momenta @ last > 0))


def _merge_halves(rng: Generator, tree: Tree, ended: Array) -> Tree:
    """Join the new half to the old, favouring its points, and choose the end to grow next."""
    totals = tree.totals
    takes_new = rng.random() * totals.weight < totals.new_weight
    totals = totals._replace(
        depth=totals.depth + 1, leaves=0, weight=totals.weight + totals.new_weight, new_weight=0.0
    )
    tree = tree._replace(
        chosen=when(takes_new, lambda _: tree.new_chosen, tree.chosen), totals=totals
    )

    def turn_round(tree: Tree) -> Tree:
        return Tree(tree.far, tree.far_energy, tree.edge, tree.energy, -tree.momenta, *tree[5:])

    return when(~ended & (rng.random() < 0.5), turn_round, tree)


def _report(tree: Tree, size: Array, diverged: Array) -> Report:
    return {
        "acceptance_rate": tree.totals.acceptance / tree.totals.n_steps,
        "diverging": diverged,
        "energy": tree.chosen.energy,
        "n_steps": tree.totals.n_steps,
        "step_size": size,
        "_refined": tree.totals.refined,
    }
