"""Branch cuts, signed zeros and overflow, in machine code."""

import itertools

import numpy as np
import pytest
from scipy import special

from fermiac.backends.kernel import Kernel
from fermiac.tracing.tracer import traced

SIZES = [0.0, 1e-150, 1e-9, 0.5, 1.0, 2.0, 30.0, 2000.0, 1e200]


def plane(sizes):
    signed = [*sizes, *(-x for x in sizes)]
    return np.array(list(itertools.product(signed, signed)))


def compare(function, points, rtol=1e-13, signs=True):
    def parts(_, point, __):
        z = np.zeros_like(point[::2], complex)
        z.real[:], z.imag[:] = point[::2], point[1::2]
        result = function(*z)
        return np.stack([result.real, result.imag])

    got = Kernel(parts)(None, points, None)
    with np.errstate(all="ignore"):
        result = function(*np.ascontiguousarray(points).view(complex).T)
        wanted = np.stack([result.real, result.imag], 1)
        size = np.nan_to_num(abs(wanted), posinf=0).max(1, keepdims=True)
        same = (abs(got - wanted) <= rtol * size + 1e-300) | (got == wanted)
    same &= (np.signbit(got) == np.signbit(wanted)) | (wanted != 0) | (not signs)
    same |= np.isnan(got) & np.isnan(wanted)
    wrong = ~same.all(1)
    assert not wrong.any(), np.hstack([points, got, wanted])[wrong][:6]


@pytest.mark.parametrize("inverse", ["", "arc"])
@pytest.mark.parametrize("name", ["sin", "cos", "tan", "sinh", "cosh", "tanh"])
def test_functions_on_their_cuts(name, inverse):
    compare(getattr(np, inverse + name), plane(SIZES))


@pytest.mark.parametrize("function", [np.sqrt, np.log, np.abs, np.angle])
def test_functions_out_to_infinity(function):
    compare(function, plane([*SIZES[:2], *SIZES[3:], 1e308, np.inf]))


def test_the_exponential_overflows_in_one_part_only():
    compare(np.exp, np.vstack([plane([0.0, 0.5, 30.0, 800.0]), [[-np.inf, np.inf], [np.inf, 0.0]]]))


@pytest.mark.parametrize("function", [np.divide, np.multiply, np.subtract])
def test_arithmetic_keeps_signs_and_range(function):
    points = plane([0.0, 3.0, 1e150] + [1e-200, 1e300, np.inf] * (function is np.divide))
    compare(function, np.array([[*a, *b] for a in points for b in points]))


def test_a_real_operand_has_a_positive_zero():
    compare(
        lambda z: np.sqrt(1 - z**2) + np.sqrt(-1.0 * z) + np.log(z.real * (1 + 0j)),
        plane([0.0, 2.0]),
    )


def test_faddeeva_function():
    compare(special.wofz, plane([0.0, 1e-9, 0.3, 2.0, 7.0, 15.0]), 1e-12, signs=False)
    far = plane([0.0, 1.0, 60.0, 101.0, 1e5, 1e200])
    compare(special.wofz, far[far[:, 1] >= 0], signs=False)


@pytest.mark.parametrize("k", [0, -1, 1])
def test_lambert_function(k):
    points = plane([0.0, 1e-100, 0.01, 0.2, 0.36, 0.38, 0.7, 1.0, 1.6, 40.0, 1e300])
    points = np.vstack([points, [[np.inf, 0.0]]])
    compare(
        lambda z: (
            special.lambertw(z, k) if isinstance(z, np.ndarray) else traced(special.lambertw, z, k)
        ),
        points,
        signs=False,
    )
