"""astropy's quantities, against astropy itself."""

import copy
import math

import numpy as np
import pytest
from interpreting import check, graph_of, operations
from scipy import integrate, interpolate, stats

import fermiac as fm
from fermiac.tracing.tracer import UntraceableError

u = pytest.importorskip("astropy.units")
constants = pytest.importorskip("astropy.constants")

POINTS = [[0.7, 1.9], [2.3, 0.4], [1.2, 1.3]]
R = np.linspace(1.0, 3.0, 12) * u.km
WAVES = np.linspace(4000.0, 7000.0, 12) * u.AA
NAMES = {
    "u": u, "c": constants, "np": np, "math": math, "R": R, "WAVES": WAVES, "copy": copy,
    "stats": stats, "integrate": integrate, "CURVE": interpolate.interp1d([0, 9], [1, 5]),
}  # fmt: skip

EXPRESSIONS = """
p[0] * u.km
u.km * p
p / u.s
u.km / p[0]
p << u.km
(p * u.km) << u.m
u.Quantity(p[0], "km / s")
u.Quantity(p, unit=u.km)
u.Quantity([p[0] * u.km, p[1] * u.m])
u.Quantity(p * u.km, u.pc)
[p[0], p[1]] * u.km
p[0] * R + p[1] * u.m
R / (p[0] * u.m) - 1
-abs(p[0] * u.m - R) % (p[1] * u.km)
(p[0] * R) ** 2 / u.s * u.kg
(p[0] * R) ** -1.5
(R / (2 * u.km)) ** p[0]
10 ** (p[0] * u.m / R)
np.sqrt(c.G * p[0] * u.Msun / R).to(u.km / u.s)
(c.G * p[0] * u.Msun / c.c**2).si
(c.G * p[0] * u.Msun / c.c**2).cgs
(c.h * c.c / (WAVES * c.k_B * p[0] * 5000 * u.K)).decompose()
np.expm1(c.h * c.c / (WAVES * c.k_B * p[0] * 5000 * u.K))
np.sin(p * u.deg) + np.arctan2(p[0] * u.m, R[0]).value
np.log10((p[0] * R).to_value("m"))
np.hypot(p[0] * u.m, R)
np.maximum(p[0] * u.km, R.to(u.m))
(p[0] * WAVES).to(u.Hz, equivalencies=u.spectral())
(p[0] * WAVES).to_value(u.km / u.s, u.doppler_optical(5000 * u.AA))
(p[0] * u.deg_C).to(u.K, u.temperature())
(p[0] * u.mas).to(u.pc, u.parallax())
(p[0] * u.Jy).to(u.erg / u.s / u.cm**2 / u.AA, u.spectral_density(WAVES))
(p[0] * u.Jy).to(u.erg / u.s / u.cm**2 / u.AA, u.spectral_density(p[1] * WAVES))
u.km.to(u.m, p[0])
(p * u.ABmag).to(u.Jy)
(p * u.mJy).to(u.ABmag)
float(p[0] * u.m / R[0]) + math.exp(p[1] * u.m / R[1])
np.where(p[0] * u.km > R.to(u.m), R, p[1] * u.m)
np.where(R < p[0] * u.km, p[1] * R, 0)
(p[0] * R > 0) * p[1]
(p[1] * R)[R > p[0] * u.km].sum()
(p[0] * R)[3:5] * (p[1] * R)[-1]
(p[0] * R).mean() + np.std(p[1] * R) + np.max(p[1] * R) + np.median(p[0] * R)
np.var(p[0] * R).to(u.m**2)
np.sum(p[0] * R / u.m)
np.clip(p[0] * R, 1500 * u.m, 2 * u.km)
np.clip(p[0] * R / (2000 * u.m), 0, 1)
np.interp(p[0] * 1000 * u.m, R, WAVES)
np.trapezoid(p[0] * WAVES, R)
np.concatenate([p[0] * R, p * u.m])
np.diff(p[0] * R**2).reshape(-1, 1).T
np.linspace(p[0] * u.m, p[1] * u.km, 5)
np.dot(p[0] * R, WAVES) + (p[0] * R) @ WAVES
np.linalg.norm(p * u.km)
np.zeros_like(p[0] * R) + p[1] * u.m
np.asarray(p[0] * R / u.m)
np.array([p[0] * u.m / R[0], p[1] * u.one])
sum(p[0] * r for r in R)
max(p[0] * u.km, p[1] * 1000 * u.m).to(u.m)
stats.norm.logpdf(R / u.km, p[0], p[1])
CURVE(p[0] * R)
integrate.quad(lambda x: p[0] * x * u.km / R[1], 0, p[1])[0]
copy.deepcopy([p[0] * R])[0].copy()
p[0] * len(p * u.m) * (p * u.m).size * isinstance(p * u.m, u.Quantity) * hasattr(p * u.m, "unit")
""".strip().splitlines()


def weighted(x):
    value = np.ravel(getattr(x, "value", x))
    return np.sum(value * np.arange(1, value.size + 1))


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_units_and_gradients(expression):
    function = eval(f"lambda p: {expression}", NAMES)
    model = function(np.array(POINTS[0]))
    unit, size = getattr(model, "unit", None), abs(weighted(model)) or 1

    def scaled(p):
        result = function(p)
        assert getattr(result, "unit", None) == unit
        return weighted(result) / size

    check(scaled, POINTS)


def orbit(p):
    x, v, step = 1.0 * u.km, p[0] * u.m / u.s, 0.1 * u.s
    for _ in range(500):
        v -= p[1] / u.s**2 * x * step / 1000
        x = x + v * step
    return x.to_value(u.m)


def branches(p):
    speed = 3 * u.km / u.s
    if p[0] * u.km > 1000 * u.m:
        speed = p[1] * u.km / u.s
    elif p[1] > 1:
        speed = p[0] * u.m / u.s
    return (speed / constants.c).decompose() * 1e5


def filled(p):
    out, total = np.zeros(12) * u.m, 0
    for i, r in enumerate(R):
        out[i] = p[0] * r
        total += r * p[1]
    out[out > 3 * u.km] = 0
    out[:2] += p[1] * u.km
    return (out.sum() + total).value


def aliased(p):
    a = p[0] * u.km
    b = a
    b += p[1] * u.m
    c = 2.0 * u.m
    if p[0] > 1:
        c += a
    c *= a
    return a.value + c.value


def handled(p):
    try:
        return (p[0] * u.km + p[1] * u.s).value
    except u.UnitConversionError:
        return p[0]


@pytest.mark.parametrize("function", [orbit, branches, filled, aliased, handled])
def test_branches_loops_and_changes_in_place(function):
    assert len(operations(check(function, POINTS))) < 200


def changes_data(p):
    r = R
    r += p[0] * u.m
    return r.sum().value


def reads_an_old_name(p):
    a = b = p[0] * u.km
    b *= 2 * u.s
    return a.value


@pytest.mark.parametrize(
    "function",
    [
        changes_data,
        reads_an_old_name,
        lambda p: ((2 * u.km) ** p[0]).value,
        lambda p: (R + p[0]).value.sum(),
        lambda p: (p[0] * u.ABmag - 2 * u.ABmag).value,
        lambda p: p[0] * u.km,
    ],
)
def test_what_is_refused(function):
    with pytest.raises(UntraceableError):
        graph_of(function, 2)
    assert R[0] == 1 * u.km


def test_a_fit_compiles_and_a_unit_error_is_the_users():
    def density(x, unit):
        return -0.5 * np.sum(((R - x[0] * unit) / (1 * u.km)).decompose() ** 2)

    draws = fm.sample(lambda x: density(x, u.km), [1.0], seed=1)
    assert draws.compile_note == "" and abs(np.mean(draws["x"]) - 2) < 0.05
    with pytest.raises(ValueError, match="compatible dimensions"):
        fm.sample(lambda x: density(x, u.s), [1.0], seed=1)
