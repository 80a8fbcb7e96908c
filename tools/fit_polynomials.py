"""Derive the constants in src/fermiac/graph/maths/coefficients.py, and write that file.

Each polynomial or ratio of polynomials is a least-squares fit of relative error at Chebyshev
points, which comes within a small factor of the best possible. Its greatest error is printed.
"""

import textwrap
from pathlib import Path

import mpmath as mp
from mpmath import mpf, pi, sqrt

mp.mp.dps = 150
TARGET = Path(__file__).parents[1] / "src/fermiac/graph/maths/coefficients.py"
PSI_ROOT = mp.findroot(mp.digamma, 1.46)


def span(low, high, warp=lambda x: x):
    return [warp(low + (high - low) * mp.sinpi(mpf(2 * i + 1) / 240) ** 2) for i in range(60)]


def odd_rest(f, slope=1):
    """P, where f(x) = slope x + x³ P(x²)."""
    return lambda z: (f(sqrt(z)) / sqrt(z) - slope) / z


def of_root(f, odd):
    """P, where f(x) is P(x²), or x P(x²) if it is odd."""
    return lambda z: f(sqrt(z)) / sqrt(z) ** odd


def stirling(z):
    x = 1 / sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * pi) / 2)


def psi_rest(z):
    return (-mp.log(z) / 2 - sqrt(z) / 2 - mp.digamma(z**-0.5)) / z


def scaled_i(order, x):
    return mp.besseli(order, x) * mp.exp(-x) * sqrt(x)


def erfinv_ratio(w):
    """erfinv(x) / x, where w = -log(1 - x²)."""
    x = sqrt(-mp.expm1(-w))
    return mp.findroot(lambda y: mp.log(mp.erfc(y) * (1 + x)) + w, (sqrt(w), 0.9 * sqrt(w))) / x


def hankel(order, z):
    """P + i x Q at x = 1 / √z, where J + iY = √(2 / πx) (P + iQ) exp(i (x - order π/2 - π/4))."""
    x = 1 / sqrt(z)
    both = mp.hankel1(order, x) * sqrt(pi * x / 2) / mp.expj(x - order * pi / 2 - pi / 4)
    return mp.mpc(both.real, both.imag * x)


LOG_REST = odd_rest(lambda s: 2 * mp.atanh(s), 2)
UP_TO_7, UP_TO_25 = span(0, mp.log(8), mp.expm1), span(0, 2.22, lambda u: 3 * mp.expm1(u))

# Name: (function, points, number of coefficients above the line[, and below])
FITS = {
    "EXP": (lambda r: (mp.expm1(r) - r) / r**2, span(-0.3466, 0.3466), 10),
    "LOG": (LOG_REST, span(0, 0.02944), 7),
    "LOG_UP_TO_2": (LOG_REST, span(0, 1 / 9), 10),
    "SIN": (odd_rest(mp.sin), span(0, 0.617), 6),
    "COS": (lambda z: (mp.cos(sqrt(z)) - 1 + z / 2) / z**2, span(0, 0.617), 6),
    "ARCTAN": (odd_rest(mp.atan), span(0, 0.25), 12),
    "STIRLING": (stirling, span(0, 1 / 64), 6),
    "GAMMALN": (lambda t: mp.loggamma(1 + t) / (t * (t - 1)), UP_TO_7, 10, 9),
    "PSI_FAR": (psi_rest, span(0, 1 / 64), 6),
    "PSI": (lambda t: mp.digamma(1 + t) / (1 + t - PSI_ROOT), UP_TO_7, 8, 9),
    "ERF": (odd_rest(mp.erf, 2 / sqrt(pi)), span(0, 0.5625), 10),
    "ERFCX": (lambda x: mp.erfc(x) * mp.exp(x * x), span(0, 1, lambda u: 3 * u / (1 - u)), 11, 12),
    "ERFINV": (erfinv_ratio, span(0, 9), 10, 10),
    "ERFINV_FAR": (lambda t: erfinv_ratio((t + 3) ** 2), UP_TO_25, 15, 14),
    "EXP1": (lambda x: (mp.e1(x) + mp.log(x) + mp.euler) / x, span(0, 1), 12),
}
for n in (0, 1):
    FITS |= {
        f"I{n}": (of_root(lambda x, n=n: mp.besseli(n, x), n), span(0, 144), 18),
        f"I{n}_FAR": (lambda u, n=n: scaled_i(n, 1 / u), span(0, 1 / 12), 16),
        f"J{n}": (of_root(lambda x, n=n: mp.besselj(n, x), n), span(0, 16), 12),
        f"J{n}_P": (lambda z, n=n: hankel(n, z).real, span(0, 0.25, lambda u: u * u), 7, 7),
        f"J{n}_Q": (lambda z, n=n: hankel(n, z).imag, span(0, 0.25, lambda u: u * u), 7, 7),
    }


def fit(name, function, points, above, below=1):
    """P - f Q is linear in the coefficients; weighting it by the last Q gives the true error."""

    def at(coefficients, x):
        return mp.polyval(coefficients, x, asc=True)

    pairs, q = [(x, function(x)) for x in points], [1]
    for _ in range(1 if below == 1 else 3):
        weights = [1 / at(q, x) for x in points]
        rows = mp.matrix(
            [
                [w * x**k / f for k in range(above)] + [-w * x**k for k in range(1, below)]
                for (x, f), w in zip(pairs, weights, strict=True)
            ]
        )
        solution = list(mp.lu_solve(rows.T * rows, rows.T * mp.matrix(weights)))
        p, q = solution[:above], [1, *solution[above:]]
    print(f"{name}: {float(max(abs(at(p, x) / at(q, x) / f - 1) for x, f in pairs)):.1e}")
    return [(name, p)] if below == 1 else [(f"{name}_ABOVE", p), (f"{name}_BELOW", q)]


def parts(value, count):
    """Doubles that add up to a constant."""
    return [float(value), *parts(value - mpf(float(value)), count - 1)] if count else []


def tables():
    for name, row in FITS.items():
        yield from fit(name, *row)
    yield "LN2", parts(mp.ln2, 2)
    yield "LOG10_E", parts(1 / mp.ln10, 2)
    yield "HALF_PI", parts(pi / 2, 3)
    yield "PSI_ROOT_LESS_1", parts(PSI_ROOT - 1, 2)
    yield "EULER_MACLAURIN", [mp.bernoulli(k) / mp.factorial(k) for k in range(2, 22, 2)]
    with mp.workprec(1400):
        digits = [int(2 / pi * 2 ** (48 * j)) % 2**48 for j in range(1, 26)]
    yield "TWO_OVER_PI_DIGITS", digits


lines = ['"""Written by tools/fit_polynomials.py. Polynomials start with the constant term."""', ""]
lines.append("# fmt: off")
for name, values in tables():
    numbers = ", ".join(repr(float(value)) for value in values) + ","
    lines += [f"{name} = (", textwrap.indent(textwrap.fill(numbers, 96), "    "), ")"]
TARGET.write_text("\n".join(lines) + "\n")
