"""Many steps at once, by Chapman-Kolmogorov: P(m + n) = P(m) P(n).

Rows are rescaled after every product. Left alone, an error of 1e-16 in a row's sum doubles with
each squaring, and swamps the answer by n = 1e16.
"""

from collections.abc import Callable

import numpy as np

from fermiac.backends import memory
from fermiac.errors import ConvergenceError
from fermiac.markov.common import Floats, Indices, Matrix, dense, is_dense, sparse
from fermiac.markov.settings import SETTINGS

_SPARSE_ENTRY = 16  # bytes
_SAMPLED_ROWS = 16
_SAMPLED_STEPS = 1024
_BLAS_GAIN = 50  # operations of a matrix product in the time of one in a vector product
_STEP_OVERHEAD = 5000  # of one step from Python, in operations
_ROUNDING = 4e-15
_USE_DISTRIBUTION = "For one start, use distribution(start, n)."


def _product(left: Matrix, right: Matrix) -> Matrix:
    size = left.shape[0]
    if not (is_dense(left) or is_dense(right)):
        terms = np.add.reduceat(
            np.diff(right.indptr)[left.indices], left.indptr[:-1], dtype=np.int64
        )
        filled = int(np.minimum(terms, size).sum())
        if filled < SETTINGS.dense_product * size**2 or 4 * 8 * size**2 > memory.limit():
            _require_room(_sample(left) @ right)
            product = left @ right
            product.data /= np.repeat(product.sum(axis=1), np.diff(product.indptr))
            return product
    product = dense(left) @ dense(right)
    product /= product.sum(axis=1, keepdims=True)
    return product


def _sample(matrix: Matrix) -> Matrix:
    return matrix[np.random.default_rng(0).integers(matrix.shape[0], size=_SAMPLED_ROWS)]


def _bytes_for(sample: Matrix) -> float:
    """What it takes to make a matrix whose rows are as full as these."""
    return float(2 * _SPARSE_ENTRY * sample.nnz / _SAMPLED_ROWS * sample.shape[1])


def _require_room(sample: Matrix) -> None:
    what = f"This power has {sample.nnz // _SAMPLED_ROWS:,} or more entries in a typical row, and"
    memory.require(_bytes_for(sample), what, _USE_DISTRIBUTION)


def _foresee_fill(matrix: Matrix, steps: int) -> None:
    """Follow a few rows as they spread, so that a refusal comes before the work."""
    rows = _sample(matrix)
    for _ in range(min(steps - 1, _SAMPLED_STEPS)):
        # Signs, so that underflow at the edges doesn't pass for the end of the spreading.
        before, rows = rows.nnz, rows.sign() @ matrix
        if rows.nnz <= before or _bytes_for(rows) > 2 * memory.limit():
            break
    _require_room(rows)


def power(matrix: Matrix, steps: int) -> Matrix:
    size = matrix.shape[0]
    if is_dense(matrix):
        memory.require(3 * 8 * size**2, f"A power of {size:,} states", _USE_DISTRIBUTION)
    elif 2 * _SPARSE_ENTRY * size**2 > memory.limit():
        _foresee_fill(matrix, steps)
    if steps == 0:
        identity = (np.ones(size), np.arange(size), np.arange(size + 1))
        return np.eye(size) if is_dense(matrix) else sparse(identity)
    result = matrix.copy()
    for bit in bin(steps)[3:]:
        result = _product(result, result)
        if bit == "1":
            result = _product(result, matrix)
        if is_dense(result) and _has_forgotten(result):
            break
    return result if is_dense(matrix) else sparse(result)


def _has_forgotten(matrix: Floats) -> bool:
    """Whether all rows agree to rounding. Those of later powers are averages of them."""
    if abs(matrix[0, 0] - matrix[-1, 0]) > _ROUNDING * matrix[0, 0]:
        return False
    return bool((matrix.max(axis=0) <= (1 + _ROUNDING) * matrix.min(axis=0)).all())


def _step_cost(matrix: Matrix) -> int:
    return int(matrix.size) + _STEP_OVERHEAD  # a sparse array's size counts its nonzeros


def advance(law: Floats, matrix: Matrix, steps: int, limit: Callable[[], Floats | None]) -> Floats:
    """The law ``steps`` later. ``limit`` gives the law that all starts tend to, if there is one."""
    size = len(law)
    stepping = steps * _step_cost(matrix)
    squaring = steps.bit_length() * (2 * size**3 // _BLAS_GAIN + 4 * _step_cost(matrix))
    is_fixed_route = not is_dense(matrix) and matrix.nnz == size  # so its powers stay sparse
    if is_fixed_route and steps > _SAMPLED_STEPS:
        return np.asarray(law @ power(matrix, steps))
    if squaring < min(stepping, 10 * SETTINGS.most_moves) and 4 * 8 * size**2 <= memory.limit():
        return np.asarray(law @ power(dense(matrix), steps))

    most = int(SETTINGS.most_moves / _step_cost(matrix))
    goal = limit() if steps > most else None
    backwards = matrix.T
    if steps <= most or goal is not None:
        for step in range(min(steps, most)):
            before, law = law, backwards @ law
            if step % 16 < 15:
                continue
            # A law within a factor of another in every entry stays so as both move on.
            if goal is None:
                if (np.abs(law - before) <= SETTINGS.tolerance / (10 * (steps - step)) * law).all():
                    break
            elif np.allclose(
                law / law.sum(), goal, rtol=SETTINGS.tolerance, atol=SETTINGS.negligible
            ):
                return np.array(goal)
    if steps > most:
        raise ConvergenceError(
            f"A chain of {size:,} states is followed a step at a time, for {most:,} steps at most, "
            f"and this one has not settled by then. Ask for fewer than {steps:,} steps, or for "
            "stationaries()."
        )
    return law / float(law.sum())


def between(
    matrix: Matrix,
    sources: Indices,
    targets: Indices,
    steps: int,
    advance: Callable[[Floats, int], Floats],
) -> Floats:
    """Chosen entries of a power, from the laws that start at their sources."""
    if steps == 1:
        return np.asarray(matrix[sources, targets])
    chances = np.empty(len(sources))
    for source in np.unique(sources):
        start = (np.arange(matrix.shape[0]) == source).astype(float)
        chances[sources == source] = advance(start, steps)[targets[sources == source]]
    return chances


def _first_power(
    matrix: Floats, multiply: Callable[..., Floats], holds: Callable[..., bool]
) -> int:
    """The least n, from 1, at which a lasting property holds: square past it, then bisect."""
    squares = [matrix]
    while not holds(squares[-1]):
        if len(squares) > SETTINGS.most_squarings:
            raise ConvergenceError(
                f"The chain has not mixed after 2**{SETTINGS.most_squarings} steps."
            )
        memory.require((len(squares) + 3) * matrix.nbytes, f"Keeping {len(squares)} powers")
        squares.append(multiply(squares[-1], squares[-1]))
    squares.pop()
    if not squares:
        return 1
    failing = squares.pop()
    steps = 1 << len(squares)
    while squares:
        trial = multiply(failing, squares.pop())
        if not holds(trial):
            failing, steps = trial, steps + (1 << len(squares))
    return steps + 1


def first_positive_power(matrix: Matrix) -> int:
    """Of an ergodic chain. Only signs are multiplied, so no entry is lost to underflow."""
    size = matrix.shape[0]
    memory.require(6 * 4 * size**2, f"The first positive power of {size:,} states")
    possible = dense((matrix > 0).astype(np.float32))
    return _first_power(possible, lambda a, b: np.sign(a @ b), lambda a: bool(a.all()))


def mixing_time(matrix: Matrix, law: Floats, distance: float, start: Floats | None) -> int:
    """The first step within a total variation ``distance`` of ``law``, from the worst start."""

    def is_near(laws: Floats) -> bool:
        return bool(
            np.abs(laws - law).sum(axis=-1).max() / 2 <= distance * (1 + SETTINGS.tolerance)
        )

    size = len(law)
    if start is None:
        if 1 - law.min() <= distance:
            return 0
        return _first_power(dense(matrix), _product, is_near)
    most = int(SETTINGS.most_moves / _step_cost(matrix))
    can_square = size**3 <= SETTINGS.most_moves
    backwards, current = matrix.T, start
    for step in range(size if can_square else most):
        if is_near(current):
            return step
        current = backwards @ current
    if not can_square:
        raise ConvergenceError(f"The chain has not mixed after {most:,} steps, the most followed.")
    return _first_power(dense(matrix), _product, lambda later: is_near(start @ later))
