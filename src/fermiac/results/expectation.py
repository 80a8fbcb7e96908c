"""The mean of a function over chains, and what could make it wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.labels import component_labels
from fermiac.results.apply import Columns
from fermiac.results.blocks import map_components
from fermiac.results.display import name_some
from fermiac.results.estimate import Estimate
from fermiac.results.moments import moments
from fermiac.results.quantiles import Floats
from fermiac.results.tails import FEWEST_HITS, UNSEEN, score_reach

_NORMAL_HITS = 100  # from which a count is taken to be normal


def check_outputs(outputs: NDArray[Any], columns: Columns) -> None:
    """Refuse outputs (n, ...) that have no mean, naming the row of ``columns`` at fault."""
    if outputs.dtype.kind not in "biuf":
        raise InputError(
            f"f must return real numbers, booleans or an array of them; it gave {outputs[0]!r}"
        )
    finite = np.isfinite(outputs).all(axis=tuple(range(1, outputs.ndim)))
    if not finite.all():
        row = finite.argmin()
        point = ", ".join(f"{name}={column[row]}" for name, column in columns.items())
        raise InputError(f"f returned {outputs[row]} at {point}; it must be finite at every draw")


def chain_mean(outputs: NDArray[Any], least_ess: Callable[[], float]) -> Estimate:
    """The mean of ``outputs`` (chain, draw, *shape), from chains whose ESS `least_ess` finds."""
    chains, draws, *shape = outputs.shape
    columns = outputs.reshape(chains, draws, -1)
    found, (share, step) = moments(columns), map_components(_hits, columns)
    constant, ess = found.sd == 0, found.ess_mean
    is_event = outputs.dtype.kind == "b" or bool(constant.all() and found.mean.max(initial=0) == 1)
    unseen = constant & ((found.mean == 0) | (is_event & (found.mean == 1)))
    # A few hits say little of how long the chains stay where they happen.
    if (doubtful := unseen | (share * ess < FEWEST_HITS)).any():
        ess = np.where(doubtful, np.fmin(ess, least_ess()), ess)
    hits, variance = share * ess, np.where(constant, 0, found.sd**2 / ess)
    skew = np.where(unseen, (1 - 2 * found.mean) / np.fmax(ess, 2 * UNSEEN), step / ess)
    skew = np.where(_NORMAL_HITS * skew**2 > variance, skew, 0)
    plain = np.where(constant, 0, found.sd / np.sqrt(ess))
    error = np.where(skew, score_reach(variance, abs(skew), UNSEEN) / UNSEEN, plain)

    def named(mask: NDArray[np.bool_]) -> str:
        return name_some(np.array(component_labels("f", tuple(shape)))[mask].tolist())

    problems = []
    if np.isnan(error).any():
        problems.append("There are too few draws to estimate an error.")
    if found.heavy_tailed.any():
        problems.append(
            f"The tails of {named(found.heavy_tailed)} are too heavy (Pareto k = "
            f"{found.pareto_k[found.heavy_tailed].max():.2f}): the expectation may not exist, "
            "and its error can't be trusted."
        )
    elif (few := hits < FEWEST_HITS).any():
        problems.append(
            f"There were too few hits: the mean of {named(few)} rests on the equivalent of "
            f"{hits[few].min():.1f} independent draws, and an error needs {FEWEST_HITS}. Sample "
            "with a higher ess, or use fm.importance."
        )
    notes: list[str] = []
    if (still := unseen | constant.all()).any():
        (problems if is_event or constant.all() else notes).append(
            f"{named(still)} had the same value at every draw: these draws can't show what "
            f"happens with a probability below about {min(1, 2 * UNSEEN / least_ess()):.1g}."
        )
    value, error, skew = (x.reshape(shape) for x in (found.mean, error, skew))
    return Estimate(value, error, skew=skew[()], problems=problems, notes=notes)


def _hits(block: Floats) -> Floats:
    """The share of the draws that stand out from the usual value, by Kish's formula; and the third
    central moment over the second. For a rare event, they are its frequency and its size.
    """
    rows = block.reshape(len(block), -1)
    rows -= np.median(rows, axis=1, keepdims=True)
    scale = abs(rows).max(axis=1)  # cubes of 1e-200 would vanish
    rows /= scale[:, None]
    share = abs(rows).mean(axis=1) ** 2 / (rows * rows).mean(axis=1)
    rows -= rows.mean(axis=1, keepdims=True)
    squares = rows * rows
    return np.array([share, scale * (squares * rows).sum(axis=1) / squares.sum(axis=1)])
