"""Whether a region where compiled code gives no usable answer holds any mass.

Chains can't enter such a region, so their draws say nothing of it. The density at its edge does.
"""

from collections.abc import Callable

import numpy as np

from fermiac.model.parameters import Floats

_POINTS = 16
_ROUNDS = 12  # enough to come in from 1e14 widths away


def edge_between(
    evaluate: Callable[[Floats], Floats], inside: Floats, outside: Floats
) -> tuple[float, Floats]:
    """Along a line, the last log density before it turns NaN, and the first position that is."""
    value = -np.inf
    for _ in range(_ROUNDS):
        line = np.linspace(inside, outside, _POINTS + 1)
        values = evaluate(line[:-1])
        first = int(np.append(np.isnan(values), True).argmax())
        if not first:
            break
        inside, outside, value = line[first - 1], line[first], values[first - 1]
    return value, outside
