"""Two classic building blocks, for teaching and for reproducing old results.

The samplers use neither: an LCG's points fall on a lattice, and its low bits repeat early.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fermiac.errors import InputError
from fermiac.model.arguments import whole_number
from fermiac.model.pointwise import Floats, require_room
from fermiac.results.display import as_html
from fermiac.results.plottable import Plottable


class LCG(Plottable):
    """The linear congruential generator x ← (a x + c) mod m, exact for integers of any size.

    The defaults are Park and Miller's "minimal standard". Each call goes on from the last.

    Parameters
    ----------
    seed : int
        The first state.
    a : int, default 16807
        The multiplier.
    c : int, default 0
        The increment.
    m : int, default 2**31 - 1
        The modulus.

    Examples
    --------
    >>> import fermiac as fm
    >>> print(fm.LCG(1).integers(10_000)[-1])
    1043618065
    """

    _pictures = "lcg"

    def __init__(self, seed: int, a: int = 16807, c: int = 0, m: int = 2**31 - 1) -> None:
        self.m = _integer("m", m, 2)
        self.a, self.c = _integer("a", a, 1), _integer("c", c, 0)
        self.state = _integer("seed", seed, 0) % self.m
        if self.state == 0 and self.c % self.m == 0:
            raise InputError(
                "with c = 0 the seed must not be a multiple of m: every value would be 0"
            )

    def integers(self, n: int) -> NDArray[Any]:
        """The next states.

        Parameters
        ----------
        n : int
            How many.

        Returns
        -------
        ndarray of shape (n,)
            Of int64, or if m is too large for that, of uint64 or Python's integers.

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.LCG(1, a=5, c=3, m=16).integers(4).tolist()
        [8, 11, 10, 5]
        """
        n, m = whole_number("n", n, least=0), self.m
        require_room(n)
        # Products fit in 64 bits, or else wrap around by a multiple of m.
        in_words = m <= 2**32 or 2**64 % m == 0
        x = np.empty(n, np.uint64 if in_words else object)
        a, c, done = self.a % m, self.c % m, 1
        x[:1] = (a * self.state + c) % m
        while done < n:  # (a, c) jumps `done` steps ahead
            later = x[done : 2 * done]
            np.multiply(x[: len(later)], a, out=later)
            later += c
            if m & (m - 1):
                later -= later // m * m
            else:
                later &= m - 1
            a, c, done = a * a % m, (a * c + c) % m, 2 * done
        if n:
            self.state = int(x[-1])
        kind = np.int64 if m <= 2**63 else np.uint64 if m <= 2**64 else object
        return x.view(kind) if in_words else x.astype(kind)

    def random(self, n: int) -> Floats:
        """The next states, over m.

        Parameters
        ----------
        n : int
            How many.

        Returns
        -------
        ndarray of shape (n,)
            Floats in [0, 1).

        Examples
        --------
        >>> import fermiac as fm
        >>> fm.LCG(1, a=5, c=3, m=16).random(2).tolist()
        [0.5, 0.6875]
        """
        x = self.integers(n)
        shares = np.asarray(x / (self.m if x.dtype == object else float(self.m)), float)
        np.minimum(shares, 1 - 2.0**-53, out=shares)
        return shares

    def __repr__(self) -> str:
        return f"LCG({self.state}, a={self.a}, c={self.c}, m={self.m})"

    def _repr_html_(self) -> str:
        table = [["state", "a", "c", "m"], [str(x) for x in (self.state, self.a, self.c, self.m)]]
        return as_html("Linear congruential generator: x ← (a x + c) mod m", table, [])


def _integer(name: str, value: Any, least: int) -> int:
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and value >= least:
        return int(value)
    if isinstance(value, float) and value > 2**53:
        raise InputError(f"{name} is too large to be exact as a float: write it as an int")
    return whole_number(name, value, least)


def box_muller(u1: Any, u2: Any) -> tuple[Any, Any]:
    """Two independent standard normals from two independent uniforms.

    Parameters
    ----------
    u1, u2 : float or array_like
        Between 0 and 1. An LCG can give u1 = 0, which is read as 1: that keeps the result
        finite, and u1 uniform on (0, 1].

    Returns
    -------
    z1, z2 : float or ndarray
        r cos(2π u2) and r sin(2π u2), with r = sqrt(-2 log u1).

    Examples
    --------
    >>> import fermiac as fm
    >>> print("{:.4f} {:.4f}".format(*fm.box_muller(0.5, 0.125)))
    0.8326 0.8326
    """
    try:
        u1, u2 = np.broadcast_arrays(np.asarray(u1, float), np.asarray(u2, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"u1 and u2 must be numbers, or arrays of one shape: {error}") from None
    for name, u in (("u1", u1), ("u2", u2)):
        if not (inside := (u >= 0) & (u <= 1)).all():
            raise InputError(f"{name} must lie between 0 and 1, but it holds {u[~inside][0]}")
    radius, angle = np.sqrt(-2 * np.log(np.where(u1 > 0, u1, 1))), 2 * np.pi * u2
    return radius * np.cos(angle), radius * np.sin(angle)
