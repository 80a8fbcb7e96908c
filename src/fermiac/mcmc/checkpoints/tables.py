"""Between a sampler's chunks and a store's arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.mcmc.move import Chunk
from fermiac.model.entrywise import Entrywise
from fermiac.model.space import Space
from fermiac.model.target import Target
from fermiac.storage.layout import Key, Table, keyed, named
from fermiac.tracing.trees import tree_map


def table_of(chunk: Chunk, target: Target, with_blobs: bool) -> Table:
    space = target.space
    values = space.natural(chunk.positions)[0]
    lp = chunk.log_densities - space.undeclared_jacobian(chunk.positions)
    stats = {"lp": lp} if target.has_density else {}
    table = keyed("values", values) | keyed("stats", stats | chunk.reports)
    if with_blobs:
        table |= keyed("extras", {"blobs": target.blobs.at(values)})
    positions = {name: chunk.positions[..., space.slices[name]] for name in _transformed(space)}
    return table | keyed("positions", positions)


def chunk_of(table: Table, space: Space, steps: slice) -> Chunk:
    transformed, parts = _transformed(space), []
    for name in space.parameters:
        part = table[Key("positions" if name in transformed else "values", name)][:, steps]
        parts.append(part.reshape(*part.shape[:2], -1 if part.size else 0))
    positions = np.concatenate(parts, axis=2, dtype=float)
    reports = {name: array[:, steps] for name, array in named("stats", table).items()}
    if "lp" not in reports:
        return Chunk(positions, np.zeros(positions.shape[:2]), reports)
    return Chunk(positions, reports.pop("lp") + space.undeclared_jacobian(positions), reports)


def public(chunk: Chunk, steps: slice = slice(None)) -> Chunk:
    """A copy of those draws, without the reports that only tuning needs."""
    reports = {name: x for name, x in chunk.reports.items() if not name.startswith("_")}
    arrays = chunk.positions, chunk.log_densities, reports
    return Chunk(*tree_map(lambda x: x[:, steps].copy(), arrays))


def length_of(table: Table) -> int:
    """Draws in each chain."""
    return next((int(x.shape[1]) for key, x in table.items() if key.role == "values"), 0)


def blank(like: Any, length: int) -> NDArray[Any]:
    """A statistic for draws that don't have it: NaN, or else 0 or False."""
    value = np.array(np.nan if like.dtype.kind == "f" else 0, like.dtype)
    return np.broadcast_to(value, (like.shape[0], length, *like.shape[2:]))


def _transformed(space: Space) -> list[str]:
    """The parameters whose coordinates are not their values."""
    return [
        name
        for name, parameter in space.parameters.items()
        if space.transformed[space.slices[name]].any()
        or isinstance(parameter, Entrywise)
        or not parameter.size
    ]
