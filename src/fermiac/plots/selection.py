"""Which components of a set of draws a picture shows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.labels import component_labels
from fermiac.plots.marginal import Marginal
from fermiac.results.display import name_some

Names: TypeAlias = str | Iterable[str] | None


@dataclass(frozen=True)
class Selection:
    columns: dict[str, NDArray[Any]]
    """By label; each has the leading axes of the draws."""
    note: str
    """Says what was left out."""

    def marginals(self, rescale: bool = True) -> list[Marginal]:
        return [Marginal.of(label, x, rescale) for label, x in self.columns.items()]


def components(arrays: Mapping[str, Any], lead: int = 2) -> dict[str, NDArray[Any]]:
    """A view of each scalar component, by label."""
    return {
        label: array[(..., *index)]
        for name, array in arrays.items()
        for label, index in zip(
            component_labels(name, array.shape[lead:]), np.ndindex(array.shape[lead:]), strict=True
        )
    }


def select(
    arrays: Mapping[str, Any], names: Names, usual: int, most: int, lead: int = 2
) -> Selection:
    """Those named, up to `most`; or `usual` of them, the first of every parameter before others."""
    if not math.prod(next(iter(arrays.values())).shape[:lead]):
        raise InputError("there are no draws to plot: the run ended before the first")
    wanted = list(arrays) if names is None else names
    wanted = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted
    groups = [_named(arrays, name, lead) for name in wanted]
    columns = {label: column for group in groups for label, column in group.items()}
    if not columns:
        raise InputError(f"names is empty; the parameters are {name_some(list(arrays))}")
    limit = usual if names is None else most
    if len(columns) <= limit:
        return Selection(columns, "")
    places = {label: place for group in groups for place, label in enumerate(group)}
    kept = set(sorted(columns, key=places.__getitem__)[:limit])
    note = f"{limit:,} of {len(columns):,} components; names= chooses others."
    return Selection({label: x for label, x in columns.items() if label in kept}, note)


def _named(arrays: Mapping[str, Any], name: Any, lead: int) -> dict[str, NDArray[Any]]:
    """A parameter's components, or the one that has this label."""
    if isinstance(name, str):
        if name in arrays and arrays[name].dtype.kind in "biuf":
            return _distinct(components({name: arrays[name]}, lead), arrays[name], lead)
        parameter, _, index = name.rpartition("[")
        label = f"{parameter}[{index.replace(' ', '')}"
        if parameter in arrays:
            found = components({parameter: arrays[parameter]}, lead)
            if label in found:
                return {label: found[label]}
    raise InputError(
        f"names has {name!r}, which is neither a parameter ({name_some(list(arrays))}) "
        "nor a component of one, such as 'z[0]'"
    )


def _distinct(columns: dict[str, NDArray[Any]], array: Any, lead: int) -> dict[str, NDArray[Any]]:
    """Of a symmetric matrix one triangle, and of a correlation matrix not its diagonal."""
    shape = array.shape[lead:]
    if len(shape) < 2 or not 1 < shape[-1] == shape[-2]:
        return columns
    some = array[(slice(-20, None),) * lead].astype(float)
    if not np.allclose(some, some.swapaxes(-1, -2), rtol=1e-10, atol=0):
        return columns
    unit = np.allclose(np.diagonal(some, axis1=-2, axis2=-1), 1, rtol=1e-10)
    keep = np.broadcast_to(np.triu(np.ones(shape[-2:], bool), int(unit)), shape).ravel()
    return {label: x for (label, x), kept in zip(columns.items(), keep, strict=True) if kept}
