"""Where maximisations ended."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Optimum(NamedTuple):
    """Each field has a row for each start."""

    position: Any
    value: Any
    converged: Any
    """Whether it ended because no step could rise further."""
    evaluations: Any
    """Those made inside a kernel, which the density hasn't counted itself."""
    nan_gradient: Any = False
    """Whether it was stopped by a higher point with no finite gradient. That is not convergence."""

    @staticmethod
    def at(positions: Any, values: Any, converged: Any = True) -> Optimum:
        none = np.zeros(len(values), bool)
        return Optimum(positions, values, none | converged, none.astype(int), none)

    def take(self, rows: Any) -> Optimum:
        return Optimum(*(column[rows] for column in self))

    def put(self, rows: Any, others: Optimum) -> None:
        for column, other in zip(self, others, strict=True):
            column[rows] = other

    def ranked(self) -> Optimum:
        """Those of finite value, highest first."""
        order = np.argsort(-self.value, kind="stable")
        return self.take(order[np.isfinite(self.value[order])])
