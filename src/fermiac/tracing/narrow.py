"""NumPy's types of fewer than 64 bits, held in the graph's 64 by wrapping or rounding."""

import math
from typing import Any

import numpy as np

from fermiac.graph.arithmetic import isfinite, where
from fermiac.graph.nodes import FLOAT, INT, Node, cast, const, dtype_for, elementwise, known


def narrow_type(dtype: Any) -> np.dtype[Any] | None:
    """The type itself if it is one of these."""
    is_narrow = isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype.itemsize < 8
    return dtype if is_narrow else None


def held_as(x: Node, dtype: np.dtype[Any]) -> Node:
    """The value after `astype(dtype)`."""
    if narrow_type(dtype) is None:
        return cast(x, dtype_for(dtype))
    if (value := known(x)) is not None:
        with np.errstate(all="ignore"):
            return const(value.astype(dtype))
    if dtype.kind == "f":
        return _rounded(cast(x, FLOAT), np.finfo(dtype))
    least = int(np.iinfo(dtype).min)
    return ((cast(x, INT) - least) & ((1 << 8 * dtype.itemsize) - 1)) + least


def _rounded(x: Node, info: Any) -> Node:
    """To the nearest multiple of the narrow type's spacing, a power of two."""
    bits = elementwise("bits_of", x)
    exponent, least = (bits >> 52) & 0x7FF, 1023 + int(info.minexp)
    exponent = where(exponent < least, least, exponent) - int(info.nmant)
    spacing, inverse = (elementwise("from_bits", e << 52) for e in (exponent, 2046 - exponent))
    fixed = elementwise("from_bits", bits)  # the same value, with no derivative
    nearest = elementwise("rint", fixed * inverse) * spacing
    nearest = where(abs(nearest) > float(info.max), nearest * math.inf, nearest)
    # As a step from x, it has the derivative of x.
    return where(isfinite(nearest), nearest + (x - fixed), nearest)
