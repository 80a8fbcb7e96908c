"""The functions by which a user declares each kind of parameter."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fermiac.errors import InputError
from fermiac.graph.nodes import Shape
from fermiac.model.arguments import whole_number
from fermiac.model.entrywise import Periodic
from fermiac.model.parameters import (
    Correlation,
    Covariance,
    Floats,
    Integer,
    Interval,
    Ordered,
    Parameter,
    Positive,
    PositiveOrdered,
    Simplex,
)


def _shape(shape: Any, least_axes: int = 0) -> Shape:
    lengths = shape if isinstance(shape, tuple | list) else (shape,)
    if len(lengths) < least_axes:
        raise InputError("this kind of parameter is a vector: give its length, as in simplex(3)")
    return tuple(whole_number("a parameter's length", n) for n in lengths)


def _bounds(lower: ArrayLike, upper: ArrayLike, shape: Any) -> tuple[Shape, Floats, Floats]:
    wanted = _shape(shape)
    try:
        low, high = np.broadcast_arrays(np.array(lower, float), np.array(upper, float))
        np.broadcast_to(low, wanted or low.shape)
    except (TypeError, ValueError):
        raise InputError(
            f"the bounds {lower!r} and {upper!r} must be numbers that fit the shape {wanted}"
        ) from None
    return wanted or low.shape, low, high


def real(shape: int | Shape = ()) -> Parameter:
    """Any real number, or an array of them.

    Parameters
    ----------
    shape : int or tuple of int, optional
        The shape of an array of them. By default it is one number.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: -x @ x / 2
    >>> x = fm.sample(logp, {"x": fm.real(3)}, ess=100, seed=1)["x"]
    >>> x.shape[2:]
    (3,)
    """
    return Parameter(_shape(shape))


def positive(shape: int | Shape = ()) -> Parameter:
    """Numbers above zero. They are sampled as logarithms, and the Jacobian is added for you.

    Parameters
    ----------
    shape : int or tuple of int, optional
        The shape of an array of them. By default it is one number.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: -x
    >>> x = fm.sample(logp, {"x": fm.positive()}, ess=100, seed=1)["x"]
    >>> bool((x > 0).all())
    True
    """
    return Positive(_shape(shape))


def interval(lower: ArrayLike, upper: ArrayLike, shape: int | Shape = ()) -> Parameter:
    """Numbers between two bounds. They are sampled as logits, and the Jacobian is added for you.

    Parameters
    ----------
    lower, upper : float or array_like
        The bounds, which may be infinite. Arrays give each entry bounds of its own.
    shape : int or tuple of int, optional
        The shape of an array of them. By default it is that of the bounds.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: np.log(x)
    >>> x = fm.sample(logp, {"x": fm.interval(0, 1)}, ess=100, seed=1)["x"]
    >>> bool(((x > 0) & (x < 1)).all())
    True
    """
    parameter = Interval(*_bounds(lower, upper, shape))
    if not (parameter.lower < parameter.upper).all():
        raise InputError(f"interval needs lower < upper, not {lower!s} and {upper!s}")
    return parameter


def periodic(lower: ArrayLike, upper: ArrayLike, shape: int | Shape = ()) -> Parameter:
    """Points on a circle, such as phases, directions or times of day. The two ends are one point.

    The density gets values from `lower` up to `upper`, and so are the draws. A start or a proposal
    outside that range is wrapped into it. Summaries are taken about the circular mean.

    Parameters
    ----------
    lower, upper : float or array_like
        The ends of one period. Arrays give each entry a range of its own.
    shape : int or tuple of int, optional
        The shape of an array of them. By default it is that of the ends.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda hour: 9 * np.cos(2 * np.pi * (hour - 23) / 24)
    >>> draws = fm.sample(logp, {"hour": fm.periodic(0, 24)}, seed=1)
    >>> round(draws.summary()["hour", "mean"])
    23
    """
    shape, low, high = _bounds(lower, upper, shape)
    if not (np.isfinite([low, high]).all() and (low < high).all()):
        raise InputError(
            f"periodic needs finite ends with lower < upper, not {lower!s} and {upper!s}"
        )
    return Periodic.between(shape, low, high)


def integer(lower: ArrayLike, upper: ArrayLike, shape: int | Shape = ()) -> Parameter:
    """Whole numbers. The density gets them as integers, so they can serve as indices.

    Parameters
    ----------
    lower, upper : int or array_like
        The least and greatest values, both included. A bound may be infinite.
    shape : int or tuple of int, optional
        The shape of an array of them. By default it is that of the bounds.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: -0.1 * x
    >>> x = fm.sample(logp, {"x": fm.integer(1, 6)}, ess=100, seed=1)["x"]
    >>> int(x.min()), int(x.max())
    (1, 6)
    """
    parameter = Integer(*_bounds(lower, upper, shape))
    low, high = parameter.lower, parameter.upper
    if not ((low <= high) & (low == np.floor(low)) & (high == np.floor(high))).all():
        raise InputError(
            f"integer needs whole numbers with lower <= upper, not {lower!s} and {upper!s}"
        )
    return parameter


def simplex(shape: int | Shape) -> Parameter:
    """Positive numbers that sum to 1, such as the weights of a mixture.

    Parameters
    ----------
    shape : int or tuple of int
        The length of the vector, or the shape of an array with a vector along its last axis.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: np.log(x).sum()
    >>> x = fm.sample(logp, {"x": fm.simplex(3)}, ess=100, seed=1)["x"]
    >>> np.allclose(x.sum(axis=-1), 1)
    True
    """
    return Simplex(_shape(shape, 1))


def ordered(shape: int | Shape) -> Parameter:
    """Numbers in increasing order, such as the means of a mixture's components.

    Parameters
    ----------
    shape : int or tuple of int
        The length of the vector, or the shape of an array with a vector along its last axis.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: -x @ x / 2
    >>> x = fm.sample(logp, {"x": fm.ordered(2)}, ess=100, seed=1)["x"]
    >>> bool((x[..., 0] < x[..., 1]).all())
    True
    """
    return Ordered(_shape(shape, 1))


def positive_ordered(shape: int | Shape) -> Parameter:
    """Positive numbers in increasing order.

    Parameters
    ----------
    shape : int or tuple of int
        The length of the vector, or the shape of an array with a vector along its last axis.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: -x.sum()
    >>> x = fm.sample(logp, {"x": fm.positive_ordered(2)}, ess=100, seed=1)["x"]
    >>> bool((np.diff(x, prepend=0) > 0).all())
    True
    """
    return PositiveOrdered(_shape(shape, 1))


def correlation(k: int) -> Parameter:
    """A correlation matrix. The density is that of its entries below the diagonal.

    Parameters
    ----------
    k : int
        The number of rows, and of columns.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: np.log(np.linalg.det(x))
    >>> x = fm.sample(logp, {"x": fm.correlation(2)}, ess=100, seed=1)["x"]
    >>> x.shape[2:], float(x[0, 0, 1, 1])
    ((2, 2), 1.0)
    """
    return Correlation(_shape((k, k)))


def covariance(k: int) -> Parameter:
    """A symmetric, positive definite matrix. The density is that of its lower triangle.

    Parameters
    ----------
    k : int
        The number of rows, and of columns.

    Returns
    -------
    Parameter
        A kind of parameter, for the `params` of `sample`, `importance` or `mode`.

    Examples
    --------
    >>> import numpy as np
    >>> import fermiac as fm
    >>> logp = lambda x: -np.trace(x)
    >>> x = fm.sample(logp, {"x": fm.covariance(2)}, ess=100, seed=1)["x"]
    >>> bool((np.linalg.eigvalsh(x) > 0).all())
    True
    """
    return Covariance(_shape((k, k)))
