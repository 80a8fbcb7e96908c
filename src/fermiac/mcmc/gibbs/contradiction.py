"""Tests a user's conditional against the density, with a proven chance of a false alarm.

Draws from the conditional are moved by Metropolis steps under the density. If the two agree, a
draw and its successor are exchangeable, so the change d in any statistic is as likely as -d. Then
sum(d) / sqrt(sum(d²)) exceeds t with a chance below exp(-t² / 2), whatever the law of d.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fermiac.backends.kernel import Streams
from fermiac.mcmc.gibbs.block import Block
from fermiac.mcmc.gibbs.drawing import Drawing
from fermiac.mcmc.kernels.metropolis import metropolis_test
from fermiac.mcmc.settings.gibbs import GIBBS
from fermiac.model.parameters import Floats, Positive
from fermiac.model.space import Space

_PILOT = 64  # draws that only set the test's scale, which must not depend on those that it tests
_EDGE, _EDGE_OF_POSITIVE = 25.0, 500.0  # coordinates beyond which values are rounded coarsely


def contradiction(
    block: Block, drawing: Drawing, positions: Floats, rng: np.random.Generator
) -> str:
    """What is wrong with the draws given the others' values at these positions, or ""."""
    target, space = block.target, block.space
    positions = positions[:4]
    budget = target.budget.with_overhead(200 * space.dimension + 10 * target.space.dimension)
    count = budget.evaluations(GIBBS.test_draws)
    whole = np.repeat(positions, count + _PILOT, axis=0)
    streams = Streams.new(np.random.SeedSequence(rng.integers(2**63)), len(whole))
    drawn = drawing.batch(target.space.natural(whole)[0], streams)
    start = np.hstack([space.unconstrain(name, x) for name, x in drawn.items()])
    start = start.reshape(len(positions), -1, space.dimension)
    edge = np.where(space.transformed, _EDGE, np.inf)
    for name, parameter in space.parameters.items():
        if isinstance(parameter, Positive):
            edge[space.slices[name]] = _EDGE_OF_POSITIVE
    whole = np.repeat(positions[:, None], count, axis=1)

    def log_density(z: Floats) -> Floats:
        """NaN near an edge, which confines the test to the draws and steps that stay clear."""
        clear = (abs(z) < edge).all(axis=2)
        whole[..., block.coordinates] = z
        values = np.full(clear.shape, np.nan)
        values[clear] = np.fmax(target.evaluate(whole[clear]), -np.inf) if clear.any() else 0
        return values

    with np.errstate(all="ignore"), target.probing():
        pilot, start = np.clip(np.nan_to_num(start[:, :_PILOT]), -edge, edge), start[:, _PILOT:]
        centre = pilot.mean(axis=1, keepdims=True)
        spread = pilot.std(axis=1, keepdims=True) + 1e-9 * abs(centre) + 1e-290
        before = log_density(start)
        if (impossible := (before == -np.inf).mean()) > 0.02:
            return f"logp gives no density to {impossible:.0%} of its draws"
        before[~(abs(before) < GIBBS.precise)] = np.nan
        end, after = start, before
        for _ in range(9 if space.discrete.any() else 3):
            end, after = _step(log_density, end, after, centre, spread, space, rng)
        a, b = (np.clip(np.nan_to_num((z - centre) / spread), -4, 4) for z in (start, end))
        rise = np.clip(np.nan_to_num(after - before), -4, 4)[..., None]
    for change, words in ((b - a, ("low", "high")), (b * b - a * a, ("narrow", "wide"))):
        score, coordinate = _score(change)
        if abs(score) > GIBBS.test_limit:
            label, word = space.label(coordinate), words[score < 0]
            return f"its draws of {label} are too {word} (by {abs(score):.0f} standard errors)"
    against_normal = rise + 0.5 * (b * b - a * a).sum(axis=2, keepdims=True)
    score = max(abs(_score(change)[0]) for change in (rise, against_normal))
    return f"its draws have the wrong shape (by {score:.0f} standard errors)" * (
        score > GIBBS.test_limit
    )


def _step(
    log_density: Callable[[Floats], Floats],
    z: Floats,
    log_p: Floats,
    centre: Floats,
    spread: Floats,
    space: Space,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """A Metropolis step of some coordinates, whose proposal is reversible for a normal law."""
    size, rows = z.shape[2], (*z.shape[:2], 1)
    share, angle = size ** -rng.random(rows), 0.5 * np.pi * rng.random(rows) ** 0.7
    noise, standard = rng.standard_normal(z.shape), (z - centre) / spread
    turned = np.cos(angle) * standard + np.sin(angle) * noise
    moved = rng.random(z.shape) < share
    trial, discrete = centre + spread * turned, space.discrete
    if discrete.any():
        lower, upper = space.bounds()
        count = upper - lower + 1
        stepped = z + np.copysign(np.ceil(abs(noise) * spread), noise)
        wrapped = np.where(count < 1e9, lower + (stepped - lower) % count, stepped)
        trial = np.where(discrete, wrapped, trial)
    trial = np.where(moved, trial, z)
    ratio = 0.5 * np.where(moved & ~discrete, turned**2 - standard**2, 0).sum(axis=2)
    log_ps = log_density(trial)
    taken = metropolis_test(rng, log_ps - log_p + ratio)[0]
    return np.where(taken[..., None], trial, z), np.where(taken, log_ps, log_p)


def _score(change: Floats) -> tuple[float, int]:
    """The most extreme score of changes (state, draw, coordinate), alone or pooled; and where."""
    change = np.concatenate([change, change.sum(axis=2, keepdims=True)], axis=2)
    sums, squares = change.sum(axis=1), np.einsum("sdc,sdc->sc", change, change) + 1e-300
    scores = np.vstack([sums / np.sqrt(squares), sums.sum(axis=0) / np.sqrt(squares.sum(axis=0))])
    return float(scores.flat[abs(scores).argmax()]), int(abs(scores[:, :-1]).max(axis=0).argmax())
