"""The largest modulus of an eigenvalue, from products with a vector.

Arnoldi's method finds isolated eigenvalues first, so where they crowd a circle it can settle on one
that is not the largest. It is therefore run on a power of the matrix, which pulls the moduli apart;
and run again on another power of the transpose, where other eigenvalues are the isolated ones.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fermiac.markov.common import Floats, Matrix, Unsolved
from fermiac.markov.settings import SETTINGS

_POWERS = (7, 61), (9, 67)  # for each run: one for a few restarts, then one for as long as it takes
_BASIS = 24
_WARM_UP = 64  # steps


def gap(matrix: Matrix, top: Floats | None, symmetric: bool, most_work: float) -> float:
    """One minus that modulus. ``top`` is the eigenvector of an eigenvalue 1 that doesn't count."""
    size = matrix.shape[0]
    # It is removed by its known vector, or a second eigenvalue beside it would pass unseen.
    removed = np.zeros(size) if top is None else top / np.linalg.norm(top)
    steps, starts = most_work / matrix.size, np.random.default_rng(0).standard_normal((2, size))

    def deflated(operator: Matrix) -> Callable[[Floats], Floats]:
        return lambda x: operator @ x - removed * np.einsum("i,i", removed, x)  # no threads

    first, second = (
        1 - (_lanczos(deflated(m), x, steps) if symmetric else _arnoldi(deflated(m), x, steps, p))
        for m, x, p in zip((matrix, matrix.T), starts, _POWERS, strict=True)
    )
    if abs(first - second) > SETTINGS.gap_tolerance * max(first, SETTINGS.least_sparse_gap):
        raise Unsolved
    return first


def _largest(
    multiply: Callable[[Floats], Floats],
    start: Floats,
    restarts: float,
    tolerance: float,
    symmetric: bool = False,
) -> float:
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs, eigsh

    operator = LinearOperator((len(start),) * 2, multiply, dtype=float)
    options = {"v0": start, "ncv": _BASIS, "maxiter": int(restarts) + 1, "tol": tolerance}
    try:
        found = (eigsh if symmetric else eigs)(operator, 1, return_eigenvectors=False, **options)
    except ArpackError:
        raise Unsolved from None
    return float(abs(found).max())


def _lanczos(step: Callable[[Floats], Floats], start: Floats, steps: float) -> float:
    """Real eigenvalues are found from the ends inwards, so no power is needed."""
    return _largest(step, start, steps / _BASIS / 10, SETTINGS.tolerance, symmetric=True)


def _arnoldi(
    step: Callable[[Floats], Floats], start: Floats, steps: float, powers: tuple[int, int]
) -> float:
    rates = []
    for _ in range(_WARM_UP):
        start = step(start / np.linalg.norm(start))
        rates.append(float(np.linalg.norm(start)))
        if rates[-1] < 1e-13:
            raise Unsolved  # what is left is rounding
    rate = float(np.exp(np.log(rates[_WARM_UP // 2 :]).mean()))  # keeps powers in range

    def by_power(power: int, restarts: float, tolerance: float) -> float:
        def multiply(x: Floats) -> Floats:
            for _ in range(power):
                x = step(x) / rate
            return x

        return float(rate * _largest(multiply, start, restarts, tolerance) ** (1 / power))

    with suppress(Unsolved):
        return by_power(powers[0], restarts=2, tolerance=SETTINGS.tolerance)
    # The gap of a modulus far from 1 needs fewer digits of it.
    tolerance = SETTINGS.gap_tolerance / 10 if rate < 0.9 else SETTINGS.tolerance
    return by_power(powers[1], 2 * steps / powers[1] / _BASIS, tolerance)
