"""The draws of all parameters as one array of components, with no copy made of them all."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.results.quantiles import Floats


class Columns:
    """Of shape (chain, draw, k). Read it as ``[chains, draws, components]``, with slices for the
    first two and a slice or ascending positions for the third."""

    ndim = 3

    def __init__(self, arrays: Iterable[NDArray[Any]]) -> None:
        self._parts = [x.reshape(*x.shape[:2], math.prod(x.shape[2:])) for x in arrays]
        self.starts = np.cumsum([0, *(x.shape[2] for x in self._parts)])
        """The first component of each array, and then the number of components."""
        self.shape = (*self._parts[0].shape[:2], int(self.starts[-1]))

    def __getitem__(self, index: tuple[slice, slice, Any]) -> Floats:
        wanted = np.arange(self.shape[2])[index[2]]
        groups = np.split(wanted, np.searchsorted(wanted, self.starts[1:-1]))
        found = [
            part[index[0], index[1], _as_slice(group - start)]
            for part, group, start in zip(self._parts, groups, self.starts, strict=False)
            if len(group)
        ]
        found = found or [self._parts[0][index[0], index[1], :0]]
        return np.asarray(found[0] if len(found) == 1 else np.concatenate(found, axis=2), float)


def _as_slice(positions: NDArray[np.intp]) -> Any:
    is_run = positions[-1] - positions[0] == len(positions) - 1
    return slice(positions[0], positions[-1] + 1) if is_run else positions
