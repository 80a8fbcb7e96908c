"""The names of the entries of an array."""

import numpy as np


def component_labels(name: str, shape: tuple[int, ...]) -> list[str]:
    """``mu``, or ``S[0,0]``, ``S[0,1]``, ... in the order of ``ravel``."""
    if not shape:
        return [name]
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]
