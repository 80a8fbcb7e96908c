"""The mean of a function over chains, and what could make it wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.labels import component_labels
from fermiac.results.apply import Columns
from fermiac.results.display import name_some
from fermiac.results.estimate import Estimate
from fermiac.results.moments import moments
from fermiac.results.tails import UNSEEN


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
    found = moments(outputs.reshape(chains, draws, -1))
    constant = found.sd == 0
    error = np.where(constant, 0, found.mcse_mean)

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
    is_event = outputs.dtype.kind == "b"
    if constant.any() and (is_event or constant.all()):
        ess = least_ess()
        problems.append(
            f"{named(constant)} had the same value at every draw: these draws can't show what "
            f"happens with a probability below about {min(1, 2 * UNSEEN / ess):.1g}."
        )
        if is_event:
            error[constant] = min(0.5, UNSEEN / ess)
    return Estimate(found.mean.reshape(shape), error.reshape(shape), problems=problems)
