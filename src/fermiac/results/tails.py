"""Whether the largest terms of a sum are growing too fast for its standard error to hold."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.results.quantiles import Floats

UNSEEN = 1.5  # over n: two such errors give the rule of three for an event never seen
FEWEST_HITS = 10
_LONGEST, _SHORTEST = 128, 8
_STILL_GROWING = 0.25
_MATTERS = 0.3


def score_reach(variance: Any, skew: Any, z: float) -> Any:
    """How far above an estimate the truth may be and still lie within z of its own errors.

    The estimate's `variance` grows by `skew` for each unit of the truth, as that of a count does.
    For a rare event this is Wilson's (1927) interval.
    """
    return z * z * skew / 2 + z * np.sqrt(variance + (z * skew / 2) ** 2)


def tail_weight(largest: Floats, points: int, error: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Hill's estimate of Pareto k for each column, and whether it rules out a variance.

    The columns hold the absolute values of a sum's terms, or the greatest from each of many groups,
    and `error` is the standard error of the sum.
    """
    length = min(_LONGEST, math.isqrt(points), len(largest) // 4)
    if length < _SHORTEST:
        return np.full(largest.shape[1], np.nan), np.zeros(largest.shape[1], bool)
    top = np.sort(np.partition(largest, -length - 1, axis=0)[-length - 1 :], axis=0)[::-1]
    seen = np.count_nonzero(top, axis=0)

    def hill(ranks: NDArray[np.int64]) -> Floats:
        floor = np.take_along_axis(top, ranks[None], axis=0)
        with np.errstate(all="ignore"):
            logs = np.where(np.arange(len(top))[:, None] < ranks, np.log(top / floor), 0)
        return np.asarray(logs.sum(axis=0) / np.maximum(ranks, 1))

    # Where most terms are 0 the others are the whole distribution, and only their top is a tail.
    ranks = np.where(seen > length, length, seen // 8)
    shape = hill(ranks)
    # A rare event of bounded size also gives a large k, but there the extremes bunch up.
    growing = hill(np.minimum(ranks, max(_SHORTEST, length // 6))) > _STILL_GROWING
    # A tail that is slight beside the bulk does no harm: `beyond` is about what it hides.
    steep = np.minimum(shape, 0.98)
    beyond = np.maximum(top[0], top[_SHORTEST - 1] * _SHORTEST**steep) * steep / (1 - steep)
    return shape, growing & (beyond > _MATTERS * error) & (
        shape > 0.41 + 1 / np.sqrt(np.maximum(ranks, 1))
    )
