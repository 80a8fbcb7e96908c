"""Recognises a density that was given in place of its logarithm.

Within bounds, exp(density) is a proper distribution too, and the chains sample it without fault.
The sign is a function that is never negative, and that fades away to 0 as a density does. That it
is never negative is not enough: so is a flat log density, a linear one, or 1 + cos(x).
"""

import functools
import types
from contextlib import suppress
from typing import Any

import numpy as np

from fermiac.backends.plain import take
from fermiac.mcmc.settings.run import RUN
from fermiac.model.parameters import Floats
from fermiac.model.target import Target

_LIBRARIES = ("numpy", "scipy", "fermiac.")
_DOUBT = (
    "The function was never negative and came near 0, as a density does. It was taken for the log "
    "of one; if it is the density itself, return its log."
)


def missing_log(target: Target, positions: Floats, notes: list[str]) -> list[str]:
    """`positions` are draws at which the function is not negative. A mere doubt joins `notes`."""
    space, rng = target.space, np.random.default_rng(0)
    # Logistic coordinates are uniform on an interval.
    spread = np.resize(positions, (RUN.density_probes, space.dimension))
    spread = np.where(space.transformed, rng.logistic(size=spread.shape), spread)
    top = target.highest[1] if target.highest[0] > -np.inf else positions[0]
    shares = 2.0 ** np.arange(6, -18, -1)[:, None]
    shares = np.where(space.transformed | space.discrete, np.minimum(shares, 1), shares)
    rays = top + shares * (spread[: len(shares)] - top)
    rays = np.where(space.discrete, np.rint(rays), rays)
    if ((first := _own_values(target, rays[:4])) < 0).any(where=np.isfinite(first)):
        return []
    even = _own_values(target, spread)
    values = np.concatenate([first, even, _own_values(target, rays[4:])])
    has_walls, values = not np.isfinite(values).all(), values[np.isfinite(values)]
    if not len(values) or values.min() < 0:
        return []

    names = _names_in(target.function.plain.function)
    if values.max() > 0:
        seen = _how_it_fades(values, even[np.isfinite(even)], names)
        may_be_either = values.min() < RUN.near_zero * values.max() and not _has_log(names)
        if may_be_either and not (seen or space.discrete.any() or space.angles or _DOUBT in notes):
            notes.append(_DOUBT)
    elif _has_log(names) or not names & {"pdf", "pmf", "exp", "prod"}:
        seen = ""
    else:
        is_lost = names & {"pdf", "pmf"} or not has_walls or _underflows(target, top)
        seen = "it is 0 everywhere, as a product of small numbers is" if is_lost else ""
    return [
        f"The function looks like a density, not the log of one: {seen}. Return the log of the "
        "density, as logpdf does, and add logs in place of multiplying. If it is a log density "
        "already, subtract a constant that makes it negative."
    ] * bool(seen)


def _how_it_fades(values: Floats, even: Floats, names: set[str]) -> str:
    """What marks values that are never negative as those of a density; or ""."""
    top, lowest = values.max(), values.min(where=values > 0, initial=np.inf)
    seen = f"it is never negative, and goes from {top:.3g} down to {values.min():.3g}"
    fades = lowest < RUN.faded * top
    if _has_log(names):  # log(1 + y) fades with y, and is a true log density
        return seen if fades and not names & {"log1p", "logaddexp"} else ""
    if names & {"pdf", "pmf"}:
        return "it is never negative, and takes no log of the pdf or pmf that it calls"
    slight = np.mean((even > 0) & (even < 0.01 * top)) if len(even) else 0
    is_exponential = "exp" in names and lowest < top and (top <= 1 or lowest < 0.05 * top)
    # So small a log density would have next to no effect.
    is_likelihood = top < 0.1 and slight > 0.03
    return seen if fades or slight > 0.5 or is_exponential or is_likelihood else ""


def _own_values(target: Target, positions: Floats) -> Floats:
    """From Python, since adding the Jacobian would round the small ones away."""
    points = target.space.point(target.space.natural(positions)[0])
    target.quota.admit(len(positions))
    target.evaluations += len(positions)
    with target.probing():
        return np.array(target.function.picked(points, [None] * len(positions)), float)


def _underflows(target: Target, position: Floats) -> bool:
    plain, faults = target.function.plain, list[str]()
    args, kwargs = plain.arguments(take(target.point(position), None if plain.vectorized else ()))
    target.quota.call(1, may_refuse=not target.function.compiled)
    with suppress(Exception), np.errstate(under="call", call=lambda kind, _: faults.append(kind)):
        plain.function(*args, **kwargs)
    return bool(faults)


def _has_log(names: set[str]) -> bool:
    return any(name.startswith(("log", "xlog")) or name.endswith("ln") for name in names)


def _names_in(function: Any) -> set[str]:
    """What it and the user's helpers refer to, leaving out those helpers' own names."""
    names, helpers, waiting, seen = set[str](), set[str](), [function], set[int]()
    for item in waiting:
        if id(item) in seen or isinstance(item, type):
            continue
        seen.add(id(item))
        if isinstance(item, types.CodeType):
            names.update(item.co_names)
            waiting += [x for x in item.co_consts if isinstance(x, types.CodeType)]
        elif isinstance(item, functools.partial):
            waiting.append(item.func)
        elif str(getattr(item, "__module__", "")).startswith(_LIBRARIES):
            names.add(getattr(item, "__name__", ""))
        elif isinstance(item, types.MethodType):
            waiting += [item.__func__, item.__self__]
        elif isinstance(item, types.FunctionType):
            helpers.add(item.__name__)
            held = [*map(item.__globals__.get, item.__code__.co_names)]
            with suppress(ValueError):  # a variable has no value yet
                held += [cell.cell_contents for cell in item.__closure__ or ()]
            waiting += [item.__code__, *filter(callable, held)]
        else:
            members = [*getattr(item, "__dict__", {}).values(), *vars(type(item)).values()]
            waiting += [x for x in members if isinstance(x, types.FunctionType | types.MethodType)]
    return names - helpers
