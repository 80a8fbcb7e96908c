"""A model's fingerprint: values of the user's functions, by which a store recognises them.

So it makes no difference how they are written, whether they compile, or how their data reaches
them. Compiled values may change in their last digits between releases and machines, so a difference
counts only if it is beyond the function's own rounding noise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chunk
from fermiac.mcmc.settings.checkpoints import CHECKPOINTS
from fermiac.model.parameters import Floats
from fermiac.model.target import Target
from fermiac.numerics.modes.starts import Starts
from fermiac.tracing.trees import leaves


class Values(NamedTuple):
    points: Floats
    values: Floats


def of_density(target: Target, starts: Starts) -> Values:
    """From the starts to far beyond them, where a changed bound or prior shows."""
    count, rng = _point_count(target), np.random.default_rng(0)
    points = np.resize(starts.positions, (count, target.space.dimension))
    furthest = min(count, 100)  # widths; a few points are better spent where there is some mass
    spreads = np.geomspace(0.1, furthest, count)[:, None] * starts.widths * ~target.space.discrete
    steps = spreads * rng.standard_normal(points.shape)
    if target.space.support:  # on a wall's logarithmic scale, many widths reach only overflows
        steps = np.where(target.space.transformed, steps.clip(-2, 2), steps)
    points = points + steps
    if target.space.support and len(axes := np.flatnonzero(target.space.transformed)):
        rows = np.arange(2, count, 4)  # each is beside one wall, which may have moved inwards
        points[rows, rng.choice(axes, len(rows))] = np.resize([-8.0, 8.0], len(rows))
    points[::4] = np.resize(starts.positions, points[::4].shape)
    return Values(points, _log_densities(target, points))


def of_draws(target: Target, draws: Chunk) -> Values:
    """Those of the highest and the lowest density, and others evenly between."""
    values = draws.log_densities.ravel()
    count = min(_point_count(target), len(values))
    rows = np.argsort(values)[np.linspace(0, len(values) - 1, count).astype(int)]
    return Values(draws.positions.reshape(len(values), -1)[rows], values[rows])


def of_helpers(target: Target, points: Floats) -> Values:
    """What the user's conditionals and proposals draw from fixed seeds; NaN if that varies."""

    def drawn() -> Floats:
        values, parts = target.space.natural(points)[0], [np.zeros(0)]
        for function, point in target.helpers:
            results = function.results(point(values), range(len(points)))
            parts += [np.ravel(x) for result in results for x in leaves(function.pick(result))]
        return np.concatenate(parts, dtype=float)

    first = drawn()
    return Values(points, np.where(first == drawn(), first, np.nan))


def helpers_differ(old: Floats, new: Floats, rounding: float = CHECKPOINTS.rounding) -> bool:
    if old.shape != new.shape:
        return True
    return not (np.isclose(old, new, rounding, rounding) | np.isnan(old)).all()


def density_difference(
    target: Target, old: Values, rounding: float = CHECKPOINTS.rounding, depth: float = 1e6
) -> str:
    """Where the log density is not what it was, in words; or "" if it is the same.

    Other data shifts it a little nearly everywhere, and another bound or prior shifts it a lot
    somewhere. Points that lie over `depth` below the highest, then and now, are left out: what
    overflows there is a matter of how the function was compiled.
    """
    rows = np.linspace(0, len(old.points) - 1, min(_point_count(target), len(old.points)))
    points, then = (x[rows.astype(int)] for x in old)
    now = _log_densities(target, points)
    highest = then.max(where=np.isfinite(then), initial=-np.inf)
    with np.errstate(invalid="ignore"):
        fall = np.nan_to_num(highest - np.fmax(then, now), posinf=np.inf)
        # A call may have failed by chance, or may now raise where there is no mass.
        compared = (then < np.inf) & (fall < depth)
        compared &= ~(np.isnan(now) & (fall > CHECKPOINTS.no_mass))
        for row in np.flatnonzero(compared & np.isnan(now)):
            compared[row] = not target.gives_up(points[row])
        size = 1 + np.nan_to_num(abs(then), posinf=0)
        gap = np.where(compared & (then != now), np.nan_to_num(abs(now - then), nan=np.inf), 0)
    in_tails = np.where(compared & (fall > CHECKPOINTS.no_mass), CHECKPOINTS.in_tails * fall, 0)
    noise, suspects = np.zeros(len(gap)), gap > rounding * size

    def wrong() -> NDArray[np.bool_]:
        slightly = gap > rounding * size + 3 * noise
        grossly = gap > max(rounding, CHECKPOINTS.gross) * size + 30 * noise + in_tails
        return np.asarray(slightly if slightly.sum() > compared.sum() / 2 else grossly)

    if wrong().any():
        noise[suspects] = _noise(target, points[suspects])
    if not wrong().any():
        return ""
    row = wrong().argmax()
    return (
        f"at {target.space.describe(points[row])} the log density is "
        f"{now[row] - then[row]:+.3g} from what it was"
    )


def _noise(target: Target, points: Floats) -> Floats:
    """Several times the scatter of the values, from rounding or chance (Moré and Wild 2011).

    Over steps this short, the fourth differences of a smooth function are nothing but noise.
    """
    steps = 1e-7 * points * ~target.space.discrete
    line = points + np.arange(-4, 5)[:, None, None] * steps
    values = _log_densities(target, line.reshape(-1, points.shape[1])).reshape(line.shape[:2])
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(abs(np.diff(values, 4, axis=0)), posinf=0).max(axis=0))


def _point_count(target: Target) -> int:
    fitting = max(CHECKPOINTS.coordinates // target.space.dimension, CHECKPOINTS.points.least)
    return int(min(target.budget.evaluations(CHECKPOINTS.points), fitting))


def _log_densities(target: Target, points: Floats) -> Floats:
    if not len(points):
        return np.zeros(0)
    before = target.evaluations
    try:
        with target.probing():
            return target.evaluate(points)
    finally:  # a stored run counts its evaluations as any other does, however often it is resumed
        target.evaluations = before
