"""Derive the constants in src/fermiac/graph/maths/coefficients.py, and write that file.

Each polynomial interpolates its function at Chebyshev points, which comes within a small factor of
the least possible error. The greatest relative error of each is printed.
"""

import textwrap
from pathlib import Path

import mpmath as mp
from mpmath import mpf, pi, sqrt

mp.mp.dps = 50
TARGET = Path(__file__).parents[1] / "src/fermiac/graph/maths/coefficients.py"


def odd_rest(f, slope=1):
    """P, where f(x) = slope x + x³ P(x²)."""
    return lambda z: (f(sqrt(z)) / sqrt(z) - slope) / z


LOG_REST = odd_rest(lambda s: 2 * mp.atanh(s), 2)

# Name: (function, interval, number of coefficients)
FITS = {
    "EXP": (lambda r: (mp.expm1(r) - r) / r**2, (-0.3466, 0.3466), 10),
    "LOG": (LOG_REST, (0, 0.02944), 7),
    "LOG_UP_TO_2": (LOG_REST, (0, 1 / 9), 10),
    "SIN": (odd_rest(mp.sin), (0, 0.617), 6),
    "COS": (lambda z: (mp.cos(sqrt(z)) - 1 + z / 2) / z**2, (0, 0.617), 6),
}


def fit(name, function, interval, count):
    coefficients = mp.chebyfit(function, interval, count, asc=True)
    points = mp.linspace(*interval, 42)[1:-1]
    error = max(abs(mp.polyval(coefficients, x, asc=True) / function(x) - 1) for x in points)
    print(f"{name}: {float(error):.1e}")
    return coefficients


def parts(value, count):
    """Doubles that add up to a constant."""
    return [float(value), *parts(value - mpf(float(value)), count - 1)] if count else []


def tables():
    yield from ((name, fit(name, *row)) for name, row in FITS.items())
    yield "LN2", parts(mp.ln2, 2)
    yield "LOG10_E", parts(1 / mp.ln10, 2)
    yield "HALF_PI", parts(pi / 2, 3)
    with mp.workprec(1400):
        digits = [int(2 / pi * 2 ** (48 * j)) % 2**48 for j in range(1, 26)]
    yield "TWO_OVER_PI_DIGITS", digits


lines = ['"""Written by tools/fit_polynomials.py. Polynomials start with the constant term."""', ""]
lines.append("# fmt: off")
for name, values in tables():
    numbers = ", ".join(repr(float(value)) for value in values) + ","
    lines += [f"{name} = (", textwrap.indent(textwrap.fill(numbers, 96), "    "), ")"]
TARGET.write_text("\n".join(lines) + "\n")
