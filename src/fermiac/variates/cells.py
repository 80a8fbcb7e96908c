"""A short cut through a quantile function, for long runs of draws.

Looking things up is what costs time in vector lanes. So (0, 1) is cut into equal cells, which need
no search, and each holds a cubic in just two words: its centre, and its slope with the two higher
coefficients packed into the last 32 bits. The few cells where that isn't accurate to 5e-11 in u
hold NaN, and go the long way.
"""

from collections.abc import Callable

import numpy as np

from fermiac.graph.nodes import elementwise
from fermiac.model.pointwise import Floats, look_up
from fermiac.tracing.control import when
from fermiac.tracing.tracer import Array, Tracer
from fermiac.variates.settings import SETTINGS
from fermiac.variates.table import Table

_CELLS = 2**14
_ERROR = SETTINGS.u_error / 2
_UNIT = 2.0**-19  # of the packed coefficients, as a share of the slope
_OFFSETS = -np.cos(np.arange(7) * np.pi / 6) / 2  # where a cell is fitted and checked
_FIT = np.linalg.pinv(np.vander(_OFFSETS, 4, increasing=True)).T


def quick_quantile(table: Table) -> Callable[[Array], Array]:
    words = _cells(table)

    def quantile(u: Array) -> Array:
        place = u * _CELLS
        cell = place.astype(int)
        centre, slope = look_up(words, cell)
        bits = Tracer(elementwise("bits_of", slope.node))
        x = _cubic(centre, slope, bits, place - cell - 0.5)
        return when(np.isnan(x), lambda _: table.ppf.routine(u), x)

    return quantile


def _cubic(centre: Array, slope: Array, bits: Array, t: Array) -> Array:
    bend, twist = (bits << 32) >> 48, (bits << 48) >> 48
    return centre + slope * t * (1 + _UNIT * t * (bend + t * twist))


@np.errstate(all="ignore")
def _cells(table: Table) -> Floats:
    x = table.ppf.anywhere((np.arange(_CELLS)[:, None] + 0.5 + _OFFSETS) / _CELLS)
    shift, slope, bend, twist = ((x - x[:, 3:4]) @ _FIT).T
    bend, twist = (np.rint(c / slope / _UNIT).astype(np.int64) & 0xFFFF for c in (bend, twist))
    packed = bend << 16 | twist
    # The nearest float to the slope that ends in those bits.
    bits = (slope.copy().view(np.int64) - packed + 2**31) >> 32 << 32 | packed
    centre, slope = x[:, 3] + shift, bits.view(float)
    error = abs(_cubic(centre[:, None], slope[:, None], bits[:, None], _OFFSETS) - x).max(1)
    good = error <= _ERROR * _CELLS * slope + 2 * np.spacing(abs(centre))
    # However small its error, a cubic could step over an edge of the support.
    for side in (-_ERROR, _ERROR):
        good[np.clip((table.breaks + 2 * side) * _CELLS, 0, _CELLS - 1).astype(int)] = False
    return np.stack([np.where(good, centre, np.nan), slope], 1)
