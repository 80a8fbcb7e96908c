"""Whole arrays of numbers as text, spelled as by `repr` in a fraction of its time.

Each number becomes a row of bytes of one width, with `GAP` wherever it has nothing to show.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fermiac.results.quantiles import Floats

Bytes: TypeAlias = NDArray[np.uint8]
Integers: TypeAlias = NDArray[np.int64]

GAP = 0xFF  # no part of any UTF-8 text
_TENS = 10 ** np.arange(19)
_FLOAT_TENS = np.array([float(10**power) for power in range(23)])  # all exact
_PLAIN = 1e-4, 1e15  # sizes that need no exponent


def _quartets() -> NDArray[np.uint32]:
    """At `10000 * count + number`, the last `count` of that number's four digits."""
    digits = (np.indices((10,) * 4, np.uint8).reshape(4, -1).T + ord("0")).copy()
    hidden = np.arange(4) < 4 - np.arange(5)[:, None, None]
    return np.where(hidden, np.uint8(GAP), digits).view(np.uint32).ravel()


_QUARTETS = _quartets()


def spelled(texts: list[str]) -> Bytes:
    encoded = [text.encode() for text in texts]
    width = max(map(len, encoded))
    padded = b"".join(text.ljust(width, bytes([GAP])) for text in encoded)
    return np.frombuffer(padded, np.uint8).reshape(len(texts), width)


def numerals(values: NDArray[Any]) -> Bytes:
    """A row for each of a vector's numbers, which reads back as exactly that number."""
    sizes = np.abs(values, dtype=float)
    plain = (sizes >= _PLAIN[0]) & (sizes < _PLAIN[1]) & (values.dtype != bool)
    zero = (sizes == 0) & (values.dtype != bool)
    sizes[~plain] = 1
    parts = [np.where(np.signbit(values), np.uint8(ord("-")), np.uint8(GAP))[:, None]]
    if values.dtype.kind == "f":
        whole, fraction, places = _decimal(sizes)
        after = [np.full_like(parts[0], ord(".")), _digits(fraction, places)]
    else:
        whole, after = sizes.astype(np.int64), []
    lengths = 1 + sum(whole >= ten for ten in _TENS[1 : len(str(whole.max()))])
    rows = np.hstack([*parts, _digits(whole * plain, np.asarray(lengths)), *after])
    if len(others := np.flatnonzero(~(plain | zero))):
        texts = spelled([*map(repr, values[others].tolist())])
        if (lacking := texts.shape[1] - rows.shape[1]) > 0:
            rows = np.pad(rows, ((0, 0), (0, lacking)), constant_values=GAP)
        rows[others] = GAP
        rows[others, : texts.shape[1]] = texts
    return rows


def _decimal(sizes: Floats) -> tuple[Integers, Integers, Integers]:
    """The digits before the point, the fewest after it that identify a float, and their count."""
    places = 16 - np.floor(np.log10(sizes)).astype(np.int64)
    scale = _FLOAT_TENS.take(places)
    product, error = _exact_product(sizes, scale)
    digits = product.astype(np.int64) + np.rint(error).astype(np.int64)  # 17 are always enough
    error -= np.rint(error)
    leeway, shortest = np.spacing(sizes) * scale / 2, digits
    for unit in (10, 100):  # any shorter still is the one of 15 digits, less its zeros
        kept = digits // unit * unit
        excess = digits - kept + error
        up = unit * (excess > unit / 2)
        shortest = shortest + (np.abs(excess - up) < leeway) * (kept + up - shortest)
    whole = sizes.astype(np.int64)
    fraction = shortest - whole * _TENS.take(places, mode="clip")
    for zeros in (16, 8, 4, 2, 1):
        shorter = fraction // 10**zeros
        spare = (shorter * 10**zeros == fraction) & (places > zeros)
        if spare.any():
            fraction += spare * (shorter - fraction)
            places -= spare * zeros
    return whole, fraction, places


def _exact_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The rounded product and what rounding left out (Dekker, 1971)."""

    def halves(x: Floats) -> tuple[Floats, Floats]:
        spread = x * (2.0**27 + 1)
        high = spread - (spread - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _digits(numbers: Integers, counts: Integers) -> Bytes:
    """The last `counts` digits of each."""
    most = int(counts.max())
    quartets = np.empty((len(numbers), -(-most // 4)), np.uint32)
    for done, column in enumerate(quartets.T[::-1]):
        higher = numbers // 10_000
        shown = np.minimum(np.maximum(counts - 4 * done, 0), 4)
        column[:] = _QUARTETS.take(numbers + 10_000 * (shown - higher))
        numbers = higher
    return quartets.view(np.uint8)[:, -most:]
