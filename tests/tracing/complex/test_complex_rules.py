"""Lines of complex NumPy, interpreted, against NumPy's own values and their differences."""

import cmath
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack
import scipy.special
from interpreting import operations
from snippets import DATA, check, table, traced_graph

import fermiac as fm
from fermiac.backends.evaluator import evaluate
from fermiac.graph.nodes import placeholder
from fermiac.tracing.python import interpret
from fermiac.tracing.rules import rule_for
from fermiac.tracing.tracer import Tracer, UntraceableError

_rng = np.random.default_rng(3)
NAMES = {
    **DATA,
    "c": _rng.normal(size=6) + 1j * _rng.normal(size=6),
    "C": _rng.normal(size=(6, 3)) + 1j * _rng.normal(size=(6, 3)),
    "layers": [1.0, 2.2 + 0.1j, 1.4, 3 + 1j] * 4,
    "cmath": cmath,
    "special": scipy.special,
    "sf": scipy.fft,
    "fftpack": scipy.fftpack,
}
SOURCE = """
def split(values):
    parts = [np.asarray(x) for x in (values if isinstance(values, tuple) else [values])]
    return [y for x in parts for y in ([x.real, x.imag] if np.iscomplexobj(x) else [x * 1.0])]

def body(p):
    x, y, a, b, M = p[:6], p[6:12], p[12], p[13], p[14:26].reshape(3, 4)
    z, w, Z = x + 1j * y, a - b * 1j, M + 1j * p[26:38].reshape(3, 4)
    A, i = Z[:, :3], int(abs(p[26]) * 37 % 6)
{}

def function(p):
    return split(body(p))
"""


def function_of(lines):
    """Statements of which the last is the result, separated by semicolons or on several lines."""
    *head, last = lines.strip().replace("; ", "\n").split("\n")
    exec(
        SOURCE.format(textwrap.indent("\n".join([*head, f"return ({last})"]), "    ")),
        n := {**NAMES},
    )
    return lambda p: interpret(n["function"], p) if isinstance(p, Tracer) else n["function"](p)


LINES = """
z + w, z - c, 2 - z, z * w, c * x, x * 1j, -z, +z, z / w, x / z, z / 2, c / a, [1j, 2] * x[:2]
z**2, z**3, z**-2, z**0, z**0.5, z**1.5, z**a, z**w, 2**z, 1j**x, z**i, z ** np.arange(-2, 4)
abs(z), np.angle(z), np.angle(w, deg=True), np.angle(x), z.real, z.imag, z.conj(), w.conjugate()
np.exp(z), np.exp(-2j * x / 3), np.expm1(z), np.exp2(z), np.sqrt(z), np.sqrt(x + 0j), np.sign(z)
np.log(z), np.log2(z), np.log10(z), np.log1p(z), np.square(z), np.reciprocal(z), np.sinc(z)
np.sin(z), np.cos(z), np.tan(z), np.sinh(z), np.cosh(z), np.tanh(z), np.sqrt(x, dtype=complex)
np.arcsin(z), np.arccos(z), np.arctan(z), np.arcsinh(z), np.arccosh(z), np.arctanh(z)
z == c, z != z, z > 0, z <= w, np.isfinite(z), np.isreal(z), np.maximum(z, c), np.isclose(z, z)
complex(a, b), complex(a), complex(w), complex(w, w), np.complex128(a), x.astype(complex)
cmath.exp(w), cmath.sqrt(a), cmath.log(w, 3), cmath.phase(w), cmath.polar(w)[0], cmath.rect(a, b)
cmath.sin(w), cmath.acos(w), cmath.atanh(w), cmath.isnan(w), 1 / complex(a, b) ** 2, bool(w)
z[1], z[i], z[::-2], z[g], c[i], C[i], Z[:, 1], Z.T, z[x > 0].sum(), c[x > 0].sum(), z[:i].sum()
z[0] = 1; z[1:3] = a; z[i] = w; z[x > 0] *= 1j; z[g[:2]] += c[:2]; z
v = z[::2]; v *= w; r = z.real; r[1] = 5; z.imag[2] = a; z
v = np.zeros(6, complex); v[i] = w; v[1:] += x[1:]; v.real[0] = b; v.ravel()[2] = 3j * a; v
v = np.empty((3, 4), dtype=np.complex128); v.real = M; v.imag = 2; v.T[0] = z[:3]; v
v = c.copy(); u = v.imag; v *= z; np.multiply(x, 2, out=z); u, z
v = np.array(x, complex); v[0] = 7; u = np.asarray(z); u[1] = 2; x, v, z
v = np.zeros_like(z); np.add.at(v, g, z); np.fill_diagonal(Z, w); v, Z, np.zeros_like(z, float)
np.ones_like(x, dtype=complex), np.full(3, w), np.full_like(z, 2j), np.linspace(w, 2, 4)
np.array([[1, w], [a, 2j]]), np.concatenate([z, x, [1]]), np.stack([x, c]), np.r_[z, 0, a]
z.reshape(2, 3), np.tile(z, 2), np.roll(z, i), np.diag(z), np.triu(Z), np.pad(z, 1), Z.flatten()
np.block([[A, np.eye(3)], [M[:, :3], A]]), np.append(x, w), np.split(z, 2)[1], np.insert(z, 1, 2)
np.where(x > 0, z, 1), np.where(x > 0, y, 2j), np.select([x > 1, x < 0], [z, y], 1j)
z.sum(), Z.sum(0, initial=1), Z.mean(1), z.cumsum(), np.trace(A), np.diff(z, prepend=1), sum(z)
z.prod(), Z.prod(1, keepdims=True), z.cumprod(), Z.cumprod(1), z.var(), Z.std(0, ddof=1), z.any()
z.max(), Z.min(0), np.sort(z), np.average(z, weights=d**2), np.interp(x, grid, grid * w)
np.trapezoid(z, x), np.trapezoid(z, c), integrate.simpson(z), np.polyval(c, w), np.polyval(x, z)
z @ C, Z.T @ A, M.T @ A, x @ C, z.dot(z), np.vdot(z, c), np.vdot(x, z), np.outer(z, c)
np.einsum("ij,jk,k", A, Z, z[:4]), np.kron(A, C), np.multiply.outer(x, z), np.vecdot(z, c)
np.convolve(z, c), np.correlate(z, c, "full"), sparse.csr_array(C) @ x[:3], np.stack([A, A]) @ Z
la.solve(A, x[:3]), la.solve(M[:, :3], Z), la.inv(A), la.inv(A[:2, :2]), sl.solve(A, z[:3])
la.det(A), la.det(A[1:, 1:]), la.det(np.stack([A, A.T * w])), *la.slogdet(A), la.det(A[:1, :1])
H = Z @ Z.conj().T; la.cholesky(H), la.cholesky(H, upper=True), la.eigvalsh(H), sl.expm(1j * A)
la.norm(z), la.norm(Z, 1), la.matrix_power(A, 3), la.matrix_power(A, -1), la.multi_dot([A, M, Z.T])
E, V = la.eigh(A + A.conj().T); (V * np.exp(-1j * E)) @ V.conj().T, abs(la.eigh(A, "U")[1])
np.divide(1, z, out=np.zeros_like(z), where=x > 0), np.nanmean(z), len(z[x > 0]), np.poly1d(d)(z)
np.poly1d(x)(c), P.polynomial.polyval(z, d), signal.lfilter([1], [1, a / 9], z), sf.fft(x=z)
cmath.isclose(w, w), np.array_equal(z, c), np.multiply.reduce(z), x.astype("D"), sl.norm(z, ord=2)
np.array([np.emath.sqrt(t * a) for t in [1, -2, 3]]) + 0j, [1, 2j, w, a, 3, 4][i] + 0j
special.wofz(z), special.wofz(x), special.wofz(80 * z.real + 90j), special.erfcx(z)
special.lambertw(z), special.lambertw(x), special.lambertw(z, -1), special.lambertw(a, k=2)
np.real_if_close(abs(z) + 0j), np.emath.sqrt(a) + 0j, c.astype(np.complex64) * x, z.tolist()[2]
np.fft.fft(z), np.fft.ifft(x), np.fft.fft(x, 9), np.fft.ifft(Z, 2, 0, "ortho"), np.fft.fft(z, 17)
np.fft.rfft(x), np.fft.rfft(x, 19), np.fft.irfft(z), np.fft.irfft(z, 7), np.fft.hfft(z)
np.fft.fft2(Z), np.fft.ifft2(M), np.fft.rfft2(M), np.fft.irfft2(Z, (4, 5)), np.fft.fftshift(Z)
v = p[:30].reshape(2, 3, 5); np.fft.fftn(v), sf.irfftn(sf.rfftn(v), v.shape), sf.ifftshift(v, 2)
sf.fft(x, norm="forward", workers=2), sf.ifftn(Z, axes=0), sf.hfft2(Z), fftpack.fft2(M)
np.angle(np.fft.rfft(x - 9, 34)), np.fft.ihfft(x), sf.fft(x, 1), signal.fftconvolve(z, c)
"""


@pytest.mark.parametrize("line", table(LINES))
def test_values_and_gradients(line):
    check(function_of(line), compiled=False)


@pytest.mark.parametrize("n", [2, 64, 360, 7 * 11 * 13, 101])
def test_compiled_transforms_of_any_length(n):
    check(function_of(f"np.fft.fft(np.outer(np.sin(np.arange({n})), z[:2]) + w, axis=0)"))


def test_compiled_functions():
    check(function_of("np.sqrt(z) / np.tanh(z), special.lambertw(z), special.wofz(z), la.det(A)"))


LOOPS = """
total = 0
for t in grid:
    total += np.exp(1j * t * a) / (t - w)
total

T = np.eye(2, dtype=complex)
for t in grid:
    T = T @ np.array([[np.cos(w * t), 1j * np.sin(w * t)], [0.1j * a, 0.5]])
T

v = np.zeros(40, complex)
for j in range(1, 40):
    v[j] = 0.3 * w * v[j - 1] + grid[j]
v

found = []
for t in grid:
    found.append(cmath.exp(t * w) * z)
np.array(found), found[-1], sum(found)

found = []
for t in grid:
    if t > a - 3:
        found.append(w * t)
np.sum(np.array(found)), len(found)

found = [1.0]
for t in grid:
    found.append(0.3 * w * found[-1] + t)
np.array(found) + 0j, found[0] + 0j, found[7] + 0j

roots = np.array([np.emath.sqrt(t * a + 3) for t in grid])
np.nan_to_num(np.sqrt(roots - 2)) + 0j

found = [[[1, t * w], [0, 1j]] for t in grid]
np.array(found, complex).sum(0)

u, n = w, 0
while abs(u) < 200 and n < 100:
    u, n = u * 2j, n + 1
u

r = 0j
for n in layers:
    r = (r + n * a) / (1 + abs(r)) if b > 0 else r * 0.5j + n
r

v = c.copy()
for t in grid:
    step = 0.1j * t * z
    v *= np.exp(step)
    if abs(v[0]) > 3:
        break
v, step

u = np.array([1, 0j])
for row in np.tile(C, (3, 1)):
    u = u * 0.5 + row[:2] * w
u

total = 0
for t in grid:
    if t > a - 3:
        total += w * t
total + 0j
"""


@pytest.mark.parametrize("lines", LOOPS.split("\n\n"))
def test_loops_stay_loops(lines):
    check(function := function_of(lines), compiled=False)
    assert "scan" in operations(traced_graph(function)[0])


BRANCHES = """
k = np.sqrt(a) if a > 0 else 1j * np.sqrt(-a)
np.exp(1j * k)

k = a if b > 0 else a + 0j
np.nan_to_num(np.sqrt(k)) + 0j

v = z if a > 0 else c
u = 1j if b > 0 else 2 + 1j
v * u

if a > 0:
    z[2] = w
z

try:
    r = 1 / complex(int(a), 0) + cmath.log(int(b))
except ZeroDivisionError:
    r = 1j
except ValueError:
    r = 2j
r

try:
    r = cmath.exp(complex(2000 * a, b)).real * 0
except OverflowError:
    r = 1.0
r
"""


@pytest.mark.parametrize("lines", BRANCHES.split("\n\n"))
def test_branches_and_exceptions(lines):
    check(function_of(lines), compiled=False)


REFUSED = """
float(w)
z.astype(float)
np.array([w, a], dtype=float)
x[0] = w; x
x *= z; x
v = np.zeros(3); v[0] = w; v
np.insert(x, 0, w)
np.sum(z, None, float)
np.cov(Z)
la.pinv(A)
la.norm(A, 2)
np.fft.rfft(z)
special.gamma(z)
np.floor(z)
z.view(float)
v = np.zeros(2, complex); v[0] = w; v.view(float)
z.astype(np.complex64)
x.astype(np.float32) * 1j
np.atleast_1d(z, d)[1]
"""


@pytest.mark.parametrize("line", table(REFUSED))
def test_what_has_no_complex_rule_is_refused(line):
    with pytest.raises(UntraceableError):
        function_of(line)(Tracer(placeholder((50,))))


def test_eigenvalues_that_numpy_gives_as_complex(monkeypatch):
    """As it does from release 2.5 on."""
    function = function_of("v = la.eigvals(M @ M.T); v.min(), np.all(v > 0), np.sort(v).real")
    expected = function(point := np.linspace(-1, 2, 50) ** 3)
    rule_for(eigvals := np.linalg.eigvals)
    monkeypatch.setitem(NAMES, "la", SimpleNamespace(eigvals=eigvals))
    monkeypatch.setattr(np.linalg, "eigvals", lambda a: eigvals(a).astype(complex))
    function = function_of("v = la.eigvals(M @ M.T); v.min(), np.all(v > 0), np.sort(v).real")
    graph, data = traced_graph(function)
    real, imag, *rest, _ = evaluate(graph, [point[None], *(x[None] for x in data)])
    assert imag == 0
    np.testing.assert_allclose(
        np.hstack([real, rest[0], rest[1][0]]), np.hstack([expected[0], *expected[-2:]]), atol=1e-12
    )


def test_a_fit_of_an_impedance_spectrum():
    omega = np.logspace(-1, 2, 30)
    measured = 2 / (1 + 0.5j * omega)

    def log_density(p):
        return -0.5 * np.sum(abs(p[0] / (1 + 1j * omega * p[1]) - measured) ** 2) / 0.05**2

    draws = fm.sample(log_density, [1.5, 0.4], seed=1)
    assert draws.compile_note == ""
    np.testing.assert_allclose(draws["x"].mean((0, 1)), [2, 0.5], atol=0.01)
