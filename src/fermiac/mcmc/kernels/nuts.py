"""The no-U-turn sampler (Hoffman and Gelman 2014), with multinomial draws (Betancourt 2017).

The trajectory doubles, forwards or backwards, until it turns back on itself. The tree is built leaf
by leaf, with checkpoints for the U-turn tests in place of recursion (Phan, Pradhan and Jankowiak
2019). Our additions, of which `Settings` turns off all but the first:

- *One gradient per tick* (Dance, Glaser, Orbanz and Adams, arXiv 2503.17405). The sampler is a
  state machine that takes one step in each pass, so a lane with a short trajectory goes straight
  on to its next draw instead of waiting for the others. The draws are the same.
- *Within-orbit step adaptation*, with *discontinuities and walls*: see `leapfrog`.
- *Jitter* of each trajectory's step size (Neal 2011), without which a chain can fall into a cycle.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fermiac.mcmc.kernels.leapfrog import IntegratorState, WithinOrbit, at_rest, macro_step
from fermiac.mcmc.move import Chain, Density, Move, Plan, Report
from fermiac.mcmc.settings.kernels import KERNELS
from fermiac.tracing.control import get_row, loop, set_row, stack_for, when
from fermiac.tracing.random import Generator
from fermiac.tracing.tracer import Array

if TYPE_CHECKING:
    from fermiac.mcmc.adaptation.step_size import StepTuning


class Settings(NamedTuple):
    max_depth: Any
    within_orbit: WithinOrbit | None
    jitter: Any = 0.1


# State


class Candidate(NamedTuple):
    """A point of the trajectory that may become the draw."""

    position: Array
    log_density: Array
    gradient: Array
    energy: Array


class Totals(NamedTuple):
    """Scalars about the trajectory so far. Weights are relative to its first point's."""

    first_energy: Array
    step_size: Array
    depth: Array = 0
    leaves: Array = 0
    """Of the half that is being added."""
    weight: Array = 1.0
    new_weight: Array = 0.0
    n_steps: Array = 0
    acceptance: Array = 0.0
    halved: Array = False
    jumps: Array = 0.0


class UTurnCheckpoints(NamedTuple):
    """Where the latest subtree of each size began: 2 leaves, 4, 8 and so on."""

    first: Array
    """The momentum of its first point."""
    previous: Array
    """The momentum of the point before that."""
    before: Array
    """The sum of all momenta before its first."""


class Tree(NamedTuple):
    """It grows at `edge`. Both ends' momenta point outwards; `momenta` sums all towards `edge`."""

    edge: IntegratorState
    energy: Array
    far: IntegratorState
    far_energy: Array
    momenta: Array
    chosen: Candidate
    new_chosen: Candidate
    """From the half that is being added."""
    checkpoints: UTurnCheckpoints
    totals: Totals


# Step


def step(rng: Generator, density: Density, chain: Chain, tuning: Any) -> tuple[Chain, Report]:
    """One trajectory. The chain's `own` is its step size."""
    chain, stacks = _run(rng, density, chain, tuning, Plan(1, 1, 1), lambda chain, _: chain.own)
    return chain, get_row(stacks[2], 0)


class TickingMove(Move):
    """A move by `step` whose lanes don't wait for one another between draws."""

    def run(
        self, rng: Generator, density: Density, chain: Chain, tuning: Any, plan: Plan
    ) -> tuple[Chain, Any]:
        def next_step_size(chain: Chain, report: Report) -> Array:
            return self.adaptation.update(chain, chain, report, tuning)

        return _run(rng, density, chain, tuning, plan, next_step_size)


def _run(
    rng: Generator,
    density: Density,
    chain: Chain,
    tuning: StepTuning,
    plan: Plan,
    next_step_size: Callable[[Chain, Report], Array],
) -> tuple[Chain, Any]:
    def tick(_: Array, state: Any) -> tuple[Array, Any]:
        tree, fresh, size, done, stacks = state
        tree = when(fresh, lambda tree: _new_tree(rng, tree, size, tuning.settings), tree)
        tree, ended, diverged = _add_leaf(rng, density, tree, tuning)
        drawn, report = Chain(*tree.chosen[:2], size), _report(tree, size, diverged)

        def keep(stacks: Any) -> Any:
            # A divergence in a step that thinning drops still marks its draw.
            row = done // plan.thin
            earlier = (done > row * plan.thin) & get_row(stacks[2]["diverging"], row)
            set_row(stacks, row, (*drawn[:2], {**report, "diverging": diverged | earlier}))
            return stacks

        stacks = when(ended, keep, stacks)
        size = np.where(ended, next_step_size(drawn, report), size)
        done = done + ended
        return done < plan.count * plan.thin, (tree, ended, size, done, stacks)

    here = at_rest(density, tuning.metric, chain.position)
    start = Candidate(here.position, here.log_density, here.gradient, 0.0)
    checkpoints = stack_for(UTurnCheckpoints(*[here.gradient] * 3), KERNELS.deepest)
    tree = Tree(here, 0.0, here, 0.0, here.momentum, start, start, checkpoints, Totals(0.0, 0.0))
    stacks = plan.stacks(chain, _report(tree._replace(totals=Totals(0, 0, n_steps=1)), 0.0, False))
    tree, _, size, _, stacks = loop(tick, (tree, True, chain.own, 0, stacks))
    return Chain(*tree.chosen[:2], size), stacks


def _new_tree(rng: Generator, tree: Tree, size: Array, settings: Settings) -> Tree:
    """A trajectory of one point, at the last draw, with a fresh momentum."""
    position, log_density, gradient, _ = tree.chosen
    edge = IntegratorState(position, log_density, gradient, rng.standard_normal(len(position)))
    energy = edge.energy()
    size = size * (1 - settings.jitter + 2 * settings.jitter * rng.random())
    return tree._replace(
        edge=edge,
        energy=energy,
        far=edge.reversed(),
        far_energy=energy,
        momenta=edge.momentum,
        chosen=tree.chosen._replace(energy=energy),
        totals=Totals(energy, size),
    )


def _add_leaf(
    rng: Generator, density: Density, tree: Tree, tuning: StepTuning
) -> tuple[Tree, Array, Array]:
    """The tree with one more point; whether it has ended; and whether by diverging."""
    totals, settings = tree.totals, tuning.settings
    leaf = macro_step(
        density, tuning.metric, tree.edge, tree.energy, totals.step_size, settings.within_orbit
    )
    error = leaf.energy - totals.first_energy
    broken, halved = ~(error < KERNELS.divergent) | leaf.at_wall(), leaf.halvings > 0
    weight = np.where(broken | ~leaf.reversible, 0.0, np.exp(np.minimum(-error, 500.0)))
    # The step size is tuned on the errors that it causes, not on jumps in the density.
    jumps = totals.jumps + leaf.jump
    smooth = when(jumps != 0, lambda _: np.exp(jumps - error), weight)
    totals = totals._replace(
        leaves=totals.leaves + 1,
        jumps=jumps,
        new_weight=totals.new_weight + weight,
        n_steps=totals.n_steps + 1,
        acceptance=totals.acceptance + np.where(broken | halved, 0.0, np.minimum(smooth, 1.0)),
        halved=totals.halved | halved,
    )
    new = Candidate(leaf.end.position, leaf.end.log_density, leaf.end.gradient, leaf.energy)
    new_chosen = when(rng.random() * totals.new_weight < weight, lambda _: new, tree.new_chosen)
    momenta = tree.momenta + leaf.end.momentum
    checkpoints, turned, whole_turned = _turns(tree, leaf.end.momentum, momenta)
    tree = tree._replace(
        edge=leaf.end,
        energy=leaf.energy,
        momenta=momenta,
        new_chosen=new_chosen,
        checkpoints=checkpoints,
        totals=totals,
    )
    failed = broken | turned | ~leaf.reversible
    complete = ~failed & (totals.leaves == 1 << totals.depth)
    ended = failed | (complete & (whole_turned | (totals.depth + 1 >= settings.max_depth)))
    tree = when(complete, lambda tree: _merge_halves(rng, tree, ended), tree)
    return tree, ended, broken & ~leaf.at_wall()


def _turns(tree: Tree, momentum: Array, momenta: Array) -> tuple[UTurnCheckpoints, Array, Array]:
    """Record the subtrees that a new leaf opens, and test those that it closes.

    Returns the checkpoints, whether a subtree has turned, and whether the whole tree has.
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
        whole = level == depth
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
    last = tree.edge.momentum  # a pair of points needs no checkpoint
    go, turns = outcome(0, closes(0) & _turned(last + momentum, last, momentum))
    turned, whole_turned = loop(check, turns, start=closes(0) & go)
    return checkpoints, turned, whole_turned


def _turned(momenta: Array, first: Array, last: Array) -> Array:
    """The generalised U-turn criterion, given the sum of the momenta and those of the ends."""
    return ~((momenta @ first > 0) & (momenta @ last > 0))


def _merge_halves(rng: Generator, tree: Tree, ended: Array) -> Tree:
    """Join the new half to the old by biased progressive sampling, and choose the end to grow."""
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


# Report


def _report(tree: Tree, size: Array, diverged: Array) -> Report:
    return {
        "acceptance_rate": tree.totals.acceptance / tree.totals.n_steps,
        "diverging": diverged,
        "energy": tree.chosen.energy,
        "n_steps": tree.totals.n_steps,
        "step_size": size,
        "_halved": tree.totals.halved,
    }
