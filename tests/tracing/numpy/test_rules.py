# ruff: noqa: E501
import pytest
from snippets import check, function_of, table

ENTRYWISE = """
x + y, x - 1, 2 * x, 1 / x, -x, +x, abs(x), d * a, [1, 2, 3, 4, 5, 6] * x, 0 + k, k * 1, k / 2
x // 0.3, x % 0.3, x % -0.3, divmod(x, y), np.fmod(x, y), 5 // x, np.modf(x * 3)[0]
(k - 3) // 2, (k - 3) % 2, (k - 3) % -4, 7 // (k - 2), 7 % (k - 2), np.fmod(k - 3, 2)
np.round(x * 0 + 1, 1) // 0.1, (x * 0 + 1) % 0.1, x % inf, x // inf, (x * 0 + 6) % 3
x**2, x**3, x**-2, x**0, abs(x) ** 0.5, abs(x) ** y, 2**x, k**2, k**0, 2 ** (x > 0), 2.0**k
(x > 0) + (y > 0), (x > 0) * (y > 0), (x > 0) * 1, 1 - (x > 0), ~(x > 0), (x > 0) ^ (y < a)
k & 3, k | 8, ~k, k << 2, 100 >> k, k << 70, -k >> 70, k == 2, k != 2, d >= x, x <= a
np.sign(x), np.sign(k - 2), np.signbit(x), np.heaviside(k - 2, a), np.copysign(x, y), np.fabs(k)
np.hypot(x, y), np.hypot(x * 1e200, y * 1e200) / 1e200, np.hypot(x * 1e-200, 0) * 1e200
np.gcd(k * 6, 4), np.lcm(k, -4), np.nextafter(x, y), np.spacing(k - 2.0) * 1e16
*np.frexp(x * 9), *np.frexp(k * 1e-310), np.argwhere(M > 0).sum(0), np.partition(x, 2)[2]
np.square(x), np.reciprocal(x), np.deg2rad(x), np.degrees(x), np.ldexp(x, k), np.float_power(k, 2)
np.floor(x), np.ceil(x), np.trunc(x), np.rint(x), np.fix(x), np.round(x, 2), np.round(k * 7, -1)
z = np.log(x); np.fmax(z, y), np.fmin(y, z), np.maximum(z, y), np.minimum(y, z), np.nan_to_num(z)
z = np.log(np.maximum(x, 0)); np.isnan(z), np.isinf(z), np.isfinite(z), np.isneginf(z), np.isposinf(z)
np.logical_and(x > 0, k), np.logical_or(x > 0, y > 0), np.logical_xor(k, 1), np.logical_not(k)
np.where(x > 0, np.sqrt(x), y), np.where(k, 1, 0), np.where(d > 0, a, 0), np.sinc(x)
np.clip(x, -0.5, abs(a)), x.clip(min=0), np.clip(k, 1, 3), np.clip(d, None, a), round(a), round(a, 1)
np.isclose(x, x + 1e-9), np.allclose(x, y), np.array_equal(k, k), np.isin(k, [1, 2])
np.select([x > 1, x > 0], [y, 2 * y], a), np.choose(k % 2, [x, y])
np.piecewise(x, [x < 0, x > 1], [lambda v: v**2, a, np.sqrt]), np.piecewise(a, [a > 0], [b, np.exp])
z = x.copy(); np.add(z, y, out=z); np.exp(y, z, where=y > 0); z, np.add(k, k, dtype=float)
np.add.outer(x, d), np.subtract.outer(d, x), np.multiply.outer(M, x), np.maximum.outer(a, x)
frame.u * a + frame["v"], frame - x[:2], frame.dot(x[:2]), x * frame.u
"""

CREATION = """
np.array([a, 1, b]), np.array([[a, 0], [b, 1]]), np.array([x, d]), np.array((i, 2)), np.array(a)
np.asarray(x * 3, dtype=int), x.astype(bool), k.astype("f8"), np.array(x, ndmin=2), np.float64(i)
np.full(3, a), np.full((2, 6), x), np.full_like(k, a * 3), np.ones_like(x), np.zeros_like(k, float)
np.linspace(a, b, 5), np.linspace(0, x, 3, endpoint=False), np.linspace(a, 1, 4, retstep=True)[1]
np.logspace(a, b, 4), np.geomspace(1, abs(a), 4), np.arange(i, i + 5, 2), np.fromiter([a, b], float)
v = [a, b]; np.round(v), np.nansum(v), np.tril([v, v]), np.sinc(v), np.nan_to_num(v), *np.array_split(v, 2)
v = [a, b]; np.exp(v), np.mean(v), np.max(v), np.sort(v), np.diff(v), np.argmax(v), np.cumsum(v), la.norm(v)
v = [a, b]; np.trapezoid(v, v), np.interp(0, [-1, 1], v), np.clip(v, 0, 1), np.outer(v, v), np.roll(v, 1)
abs(frame.u - a) ** 3, frame.u[i], frame.v.iloc[k], frame.u[x > 0].sum(), np.logaddexp2(x, y), np.i0(x)
x.tolist(), x[:1].item(), M.item(5), np.shape(M), np.ndim(a), np.size(M), np.isscalar(a), x.real
"""

INDEXING = """
x[0], x[-1], x[1:4], x[::-1], x[4:1:-2], x[None], x[..., None], x[9:], M[1], M[:, 2], M[-1, ::2]
x[g], x[[0, -1]], x[d > 0], M[[0, 2], [1, 3]], M[:, g], M[g], M[np.ix_([0, 2], [1, 3])], x[[]]
T[0, :, [1, 2]], T[:, [0, 1], [1, 2]], T[[0, 1], :, [1, 2]], T[..., [1]], T[[[0], [1]], 1:, 0]
T[[0], ..., [1]], T[:, [0], ..., [1]], T[None, [1, 0], None, 2], T[np.eye(2, 3, dtype=bool)]
x[i], x[-i], x[i - 6], x[k], d[k], d[i], D[i], D[k, 1], M[i % 3, 1:], M.T[k % 4, i % 3], x[::-1][k]
x[frame.u > 0], x[1:][::2][1], M.T[1:].T[::-1], x[k][g], M[:, 1][i % 3]
x[0] = a; x[1:3] = y[:2]; x[-1] += b; x[[3, 4]] *= 2; x
x[1:] = x[:-1]; y[::-1] += y; x, y
x[g] = y; y[g] += d; x, y
x[i] = a; y[k] = x; M[i % 3] = 1; M[:, i % 4] -= x[:3]; x, y, M
row = M[1]; column = M.T[2]; row *= 2; column[:] = a; M, row, column
flat = M.reshape(-1); flat[5] = 0; copy = M.T.ravel(); copy[0] = 0; M.flatten()[1] = 0; M, copy
v = x[0]; w = v; x[0] = 9; v += 1; z = x[g]; z[0] = 0; u = np.asarray(y); u -= 1; v, w, x, y
v = np.atleast_1d(a); v[0] = 1; M.flat[::5] = 0; M.reshape(3, 2, 2)[:, 1][0] = b; a, M
np.ascontiguousarray(M.T)[0] = 0; np.ascontiguousarray(M)[1] = 0; np.asfortranarray(M.T)[2] = 0; M
k[0] = 2.7 * a; k[1:3] = x[:2] * 5; m = x > 0; m[0] = a; k, m
M[...] = x[None, None, :4]; T[0, :, [1, 2]] = x.reshape(2, 3); y.fill(a); M, T, y
np.maximum.at(x, k, y); np.divide.at(y, g, 2); np.negative.at(M, [0, 0, 1]); x, y, M
np.add.at(x, g, y); np.subtract.at(y, k, d); np.multiply.at(M, (g, g), x); x, y, M
np.fill_diagonal(M, x[:3]); S[np.diag_indices_from(S)] += a; np.put(y, [0, 2], b); M, S, y
S[np.triu_indices_from(S, 1)] = x[:3]; np.copyto(y, x, where=x > 0); np.putmask(x, x < 0, d); S, x, y
"""

MASKS = """
x[x > 0].sum(), np.sum(np.log(x[x > 0]) * a + y[x > 0]), d[x > 0].sum(), (x > 0).sum(), x[x > 0].size
m = x > x.min(); x[m].mean(), x[m].max(), x[m].std(), np.prod(y[m]), np.all(y[m] > 0), np.median(y[m])
m = x > 0; y[m] = np.sqrt(x[m]); y[~m] -= d[~m] * a; x[y > 0] = 0; x, y
M[M > 0] *= 2; T[:, M > 1] = a; M, T, M[M < 0].sum(), T[T[:, 0, 0] > 0].sum(0)
m = x > 0; D[m].sum(axis=1).sum(), (D[m] @ y[:3]).sum(), x[m] @ y[m], D[m].T @ x[m], D[m, 1].sum()
j = np.where(x > 0); y[j] = x[j] ** 2; y, d[np.nonzero(x < 0)[0]].sum(), np.flatnonzero(k).sum()
j = np.where(M > 0); M[j] += 1; M, M[j].sum()
m = x > 0; z = x[m]; z[z > 1].sum(), y[g[m]].sum(), np.cumsum(z).sum(), np.where(z > 1, z, 0).sum()
m = x > 0; z = x[m]; z += 1; z[z > 1.5] = 0; z.sum(), x, (z[:, None] * d).sum(), z.shape[0]
x[:i].sum(), x[i:].sum(), x[-i:].sum(), (d[:i] * y[:i]).sum(), x[1 : i - 2].sum(), M[:, :i].sum(1)
x[:i] = a; x[i:] += y[i:]; v = y[:i]; v *= 2; x, y
m = x > x.min(); z = y[m]; z[0], z[-1], z[1:3].sum(), z[::-2].sum(), z[i % 5], z.argmax(), D[m][1, 2]
m = x > -0.5; np.diff(y[m]).sum(), np.trapezoid(y[m], d[m]), np.sort(y[m])[-1:].sum(), np.where(m)[0][0]
m = x > x.min(); y[m] @ d[:5], (y[m] * y[x < x.max()]).sum(), np.append(y[m], a).var(), (x[:1] * y[m]).sum()
y[x > x.min()] = d[:5]; x[:i] = y[6 - i :]; x, y, (y[:i] * d[5:][: min(1, 9)]).sum()
x[:i][::-1] @ d[:i], (x[i::-1] * d[: i + 1]).sum(), x[i - 2 : i].sum(), x[i : i + 2].sum(), x[i::2].sum()
x[np.maximum(i - 2, 0) : i].sum(), x[i - 1 : i - 3 : -1].sum(), x[i - 9 :: 2].sum(), x[i + 3 :: -2].sum()
(x[:3] @ D[x > 0].T).sum(), (M[:, y[:4] > 0] @ x[:4][y[:4] > 0]), (x[i : i + 1] * y[:i]).sum()
"""

SHAPES = """
M.T, T.transpose(1, 0, 2), np.swapaxes(T, 0, 2), np.moveaxis(T, 0, -1), T.mT, M[None].squeeze()
M.reshape(2, -1), M.T.reshape(6, 2), np.reshape(M, (4, 3), order="F"), M.ravel("F"), a.reshape(1, 1)
np.flip(M), np.fliplr(M), np.rot90(M), np.diagonal(M, 1), np.broadcast_to(x, (2, 6)), np.squeeze(x[:1])
np.expand_dims(M, (0, -1)), np.atleast_2d(x), np.atleast_3d(x), *np.broadcast_arrays(a, d)
np.concatenate([x, [1], d]), np.concatenate([M, S], 1), np.concatenate(M), np.concatenate([M, x], None)
np.stack([x, d], -1), np.hstack([a, x]), np.hstack([M, S]), np.vstack([x, d]), np.dstack([x, y])
np.column_stack([x, D]), np.append(x, a), np.append([], a), np.block([[S, M], [x[None], a]])
np.r_[a, x, 0], np.r_[0:3, a], np.c_[x, d], np.insert(x, 0, a), np.insert(M, [1, 3], 0, 1)
*np.split(x, 3), *np.split(x, [1, 4, 9]), *np.array_split(M, 3, 1), *np.hsplit(M, 2), *np.vsplit(M, 3)
np.roll(x, 2), np.roll(M, 1, 1), np.roll(x, i), np.tile(x, (2, 2)), np.repeat(x, g), M.repeat(2, 0)
np.tile(a, 3), np.delete(x, 1), np.take(M, [1, 5]), np.take(d, k), x.take(k + 4, mode="clip")
np.pad(x, 2), np.pad(M, ((1, 0), (0, 2)), constant_values=(1, 2)), np.pad(x, (1, 3), "reflect")
np.tril(M), np.triu(M, 1), np.diag(x), np.diag(x, -1), np.diag(M), np.diag([a, 1]), np.diag(x[:1])
*np.meshgrid(x, d[:3]), *np.meshgrid(x, y, d, indexing="ij"), np.compress(d > 0, x)
np.lib.stride_tricks.sliding_window_view(x, 3), np.take_along_axis(M, g[:3, None], 1)
np.unravel_index(i, (2, 3))
"""

REDUCTIONS = """
x.sum(), np.sum(T, (0, 2)), M.sum(-1, keepdims=True), np.sum([a, b]), np.sum(a), x[:0].sum()
np.sum(x, where=y > 0), x.max(initial=0), M.min(0), np.max(k), np.ptp(M, 1), np.max(x > 0)
x.prod(), M.prod(0), np.prod(x * [1, 1, 0, 1, 1, 1]), np.prod(k), x[:0].prod(), np.prod(x > 0)
M.mean(), k.mean(), M.var(1), np.std(x, ddof=1), np.std(T, (0, 1), keepdims=True), np.mean(x > 0)
np.average(x), np.average(d, weights=x**2), np.average(M, 0, y[:3] ** 2)
z = np.log(M); np.nansum(z), np.nanmean(z), np.nanmax(z), np.nanstd(z), np.nanmedian(z), np.nanargmin(z)
x.argmax(), M.argmin(0), np.argmax(k), np.argmax(x > 0), np.argmax(np.log(x)), M.argmax(keepdims=True)
np.any(x > 1), (M > 0).all(0), np.all([a > 0, b > 0]), np.count_nonzero(k), np.any(a), (a > 0).all()
x.cumsum(), np.cumsum(M), T.cumsum(1), np.cumprod(x), np.cumsum(x > 0), np.cumsum(x[:1]), x[:0].cumsum()
np.maximum.accumulate(x), np.logaddexp.accumulate(x), np.subtract.reduce(x), np.add.reduce(M)
np.logaddexp.reduce(T, 1), np.logaddexp.reduce([a, b, -inf]), np.logaddexp.reduce(x - inf)
np.logical_and.reduce([x > 0, y > 0]), np.add.reduceat(x, [0, 2, 5]), np.maximum.reduceat(M, [2, 1], 1)
np.sort(x), np.sort(M, 0), np.sort(x[:2]), np.argsort(k, kind="stable"), np.sort(np.log(x))
np.sort(T, None), np.sort(np.outer(x[:2], knots[:37])), np.argsort(np.tile(k, 5), kind="stable")
x.sort(); x, np.median(y), np.median(M, 0), np.percentile(y, [10, 50]), np.quantile(T, 0.3, (0, 2))
np.searchsorted(np.sort(d), x), np.searchsorted(knots, x, "right"), grid.searchsorted(x * 2)
np.searchsorted(np.arange(20), k), np.searchsorted(np.arange(20), k, "right"), np.sort(x).searchsorted(d)
np.digitize(x, [-1, 0, 1]), np.digitize(x, [1, 0, -1], True), np.digitize(d, np.sort(x))
np.bincount(g, x), np.bincount(g, weights=x, minlength=5), *np.histogram(x, grid, weights=y)
np.histogram(x, 3)[0], np.histogram(x, 4, (-3, 3), density=True)[0]
"""

PRODUCTS = """
x @ y, d @ x, D @ x[:3], x @ D, M.T @ M, D.dot(S), np.dot(a, x), np.dot([a, b], [1, 2]), k @ k
T @ M.T, S @ T, T @ x[:4], x[:3] @ T, T.mT @ T, np.dot(T, T.mT), (x > 0) @ (y > 0)
z = np.tile(T, (1, 2, 2)); z @ z.mT, T[:, None] @ T.mT
np.inner(M, T), np.outer(x, d), np.vdot(M, M), np.tensordot(T, M), np.tensordot(T, S, (1, 0))
np.einsum("i,ij,j", x[:3], S, y[:3]), np.einsum("ij,ij->i", M, M), np.einsum("ii", S), np.einsum("ba", M)
np.einsum("...j,...j->...", T, M), np.einsum("ii->i", S), np.einsum("aij,ik,k->ja", T, S, y[:3])
np.einsum("ij,j->ij", M[:, :1], x), np.einsum(",i", a, x), np.vecdot(M, M)
np.kron(S, M), np.kron(x, np.eye(2)), np.cross(x[:3], D), np.trace(M), M.trace(1)
"""

NUMERICAL = """
np.diff(x), np.diff(M, 2), np.diff(M, axis=0, prepend=0), np.diff(x > 0), np.ediff1d(x, a, [0])
np.gradient(x), np.gradient(x, np.sort(y)), *np.gradient(M, a), np.gradient(x, np.sort(d), edge_order=2)
np.trapezoid(x), np.trapezoid(d, x), np.trapezoid(M, dx=a, axis=0), np.trapezoid(M, S @ M, axis=0)
np.interp(x * 2, knots, grid), np.interp(x, grid, knots, a, 0), np.interp(grid, np.sort(d), x)
np.interp(d, knots + a, grid * b), np.interp(x, d, y, period=2), np.interp(k, [1, 2, 4], [0, 1, -inf])
np.interp(np.log(x), [0], [1]), np.interp(np.log(x), grid, knots), np.interp(x[x > 0], grid, knots).sum()
np.convolve(x, d[:3]), np.convolve(x[:4], y, "same"), np.convolve(x, y[:2], "valid"), np.convolve(k, [1])
np.correlate(x, y[:3]), np.correlate(x[:2], y, "same"), np.correlate(x, y, "full")
np.cov(M), np.cov(x, d), np.cov(x), np.cov(M, rowvar=False, bias=True), np.corrcoef(x, y)
np.polyval(x, d), np.polyval([a, 0, 1], b), np.polyval(d, x), np.vander(x, 3), np.polyder(x, 2)
np.polymul(x, [1, a]), np.polyadd(x[:2], y), np.polysub(x, [a]), np.polyint(x), np.unwrap(x * 5)
np.poly1d(x)(d), np.poly1d(d)(x), np.poly1d(x).deriv()(a), np.polyval(np.poly1d(d), a)
P.polynomial.polyval(d, x), P.chebyshev.chebval(x, y), P.legendre.legval(d, M), P.hermite.hermval(a, x)
P.hermite_e.hermeval(a, x), P.laguerre.lagval(x, y), P.chebyshev.chebvander(x, 3), P.legendre.legval(d, [a])
P.Polynomial(x)(d), P.Chebyshev(x, domain=[-3, 4])(y), P.Legendre(d, domain=[0, 2])(x)
integrate.trapezoid(x, d), integrate.cumulative_trapezoid(M, x[:3], axis=0, initial=0)
integrate.simpson(x), integrate.simpson(x[:5], x=np.sort(y[:5])), integrate.simpson(M, x=np.sort(d[:4]))
integrate.simpson(x[:2], dx=a), integrate.simpson(M, axis=0), integrate.cumulative_trapezoid(x)
si.CubicSpline(grid, knots)(x * 2), si.CubicSpline(np.sort(d), D)(M, 1), si.PchipInterpolator(grid, knots)(a)
si.Akima1DInterpolator(grid, knots)(x * 2), si.CubicSpline(np.sort(d), D.T, axis=1)(x)
si.make_interp_spline(grid, knots)(x), si.UnivariateSpline(grid, knots, s=0.1, ext=3)(x * 2)
si.InterpolatedUnivariateSpline(grid, knots)(x), si.splev(x * 2, si.splrep(grid, knots), ext=1)
si.interp1d(knots, grid, fill_value="extrapolate")(x * 2), si.interp1d(d, D.T, bounds_error=False)(x)
si.interp1d(grid, knots, "cubic", bounds_error=False, fill_value=(0, 1))(x * 2)
tuple(si.interp1d(grid * 9, knots, kind)(x) for kind in ("nearest", "previous", "next", "quadratic"))
si.CubicSpline(np.sort(d), x, bc_type="natural")(y), si.make_interp_spline(np.sort(d), x)(grid)
si.interp1d(y, x, fill_value="extrapolate")(d), si.interp1d(d, x, "cubic", bounds_error=False)(grid)
tuple(si.interp1d(d, x, kind, fill_value="extrapolate")(grid * 2) for kind in ("previous", "next", "nearest", "zero", 2))
tuple(si.interp1d(knots, grid, kind, fill_value="extrapolate")(x * 3) for kind in ("previous", "next"))
s = si.CubicSpline(grid, np.sin(grid * a)); s(d), s(x, 1), s.derivative(2)(d), s.antiderivative()(x), s.integrate(-1, 1)
t = np.linspace(-3, 3, 900); si.CubicSpline(t, np.sin(t * a))(d), si.BSpline(t, np.sin(t[4:] * a), 3, False)(grid * 2)
s = si.make_interp_spline(np.sort(d)[:3], M, k=2); s(x), s(d), s.derivative()(x), s.antiderivative()(x)
si.PchipInterpolator(np.sort(d), x)(grid), si.PchipInterpolator(grid, np.sin(grid * a * 3))(y)
si.InterpolatedUnivariateSpline(np.sort(d), x)(grid), si.InterpolatedUnivariateSpline(np.sort(d), x, k=2)(y, 1)
si.interpn((grid * 9, knots * 9), np.outer(knots, grid), M[:, :2]), si.interpn([grid], knots, x, "nearest", False, None)
si.BSpline(grid[::4], x, 3)(d), np.polyfit(d, x, 2), np.polyfit(x, D, 1, w=abs(y))
signal.fftconvolve(x, y[:3], "same"), signal.convolve(x[:3], y, "same"), signal.convolve(x, d, "valid")
signal.fftconvolve(M, S[:2], "same"), signal.convolve(S, M, "valid"), signal.fftconvolve(S[:2, :2], M, "same")
tuple(signal.convolve2d(M, T[0, :2], m, e, a) for m in ("full", "same") for e in ("fill", "symm", "wrap"))
ndimage.gaussian_filter(M, 0.6), ndimage.gaussian_filter(T, (0, 1, 0.5), mode="constant"), signal.convolve2d(M, S)
ndimage.convolve(M, S[:2], mode="wrap"), ndimage.convolve1d(T, x[:2], 1), ndimage.gaussian_filter1d(M, 1, axis=0)
signal.lfilter([1], [1, -a], d), signal.lfilter(x[:2], [2, a, b], y), signal.lfilter(x[:2], 2, y)
ndimage.gaussian_filter1d(x, 0.8), ndimage.gaussian_filter(x, abs(a), radius=2, mode="nearest")
ndimage.convolve1d(x, y[:4], mode="constant", cval=1), ndimage.convolve1d(x, y[:3], mode="mirror")
W = sparse.csr_array(D * (D > 0)); W.dot(x[:3]), W.dot(M), x @ W
"""

LINALG = """
la.cholesky(S), la.cholesky(S, upper=True), la.cholesky(T @ T.mT), la.cholesky([[a * a]])
G = M[:, 1:]; la.solve(G, x[:3]), la.solve(G, M), la.inv(G), la.det(G), *la.slogdet(G)
G = M[:2, :2]; la.solve(G, x[:2]), la.inv(G), la.det(G), *la.slogdet(G), la.inv([[a]])
G = T[..., 1:]; la.solve(G, x[:3]), la.solve(S, T), la.inv(G), la.det(G)
L = la.cholesky(S); la.solve(L.T, la.solve(L, x[:3])), la.inv(L), la.det(L.T), x[:3] @ la.inv(L)
G = M[:, 1:]; x[:3] @ la.inv(G), la.inv(G) @ x[:3], la.solve(D[:3], x[:3])
la.norm(x), la.norm(M), la.norm(M, axis=1), la.norm(x, 1), la.norm(x, inf), la.norm(x, 3), la.norm(M, 1)
la.norm(x[:, None] - x[None], axis=0), la.norm((M[:, None] - M), axis=-1), la.norm(M, inf)
la.matrix_power(S, 3), la.matrix_power(S, 0), la.matrix_power(S, -2), la.multi_dot([x[:3], S, M, y[:4]])
w, V = la.eigh(S); w, V * w**2 @ V.T, la.eigvalsh(M[:, 1:], "U"), la.eigvalsh(np.eye(2) * a)
np.sort(la.eigvals(S).real), np.all(la.eigvals(S - 2 * np.eye(3)) > 0), la.vector_norm(M, axis=0)
la.pinv(S), la.pinv(M), sl.pinv(M.T), np.linspace(x, y, 3, dtype=float, axis=1)
distance.cdist(M, M), distance.cdist(D, M.T, "sqeuclidean"), distance.squareform(distance.pdist(M.T, "cityblock"))
*la.lstsq(D, x), *la.lstsq(M.T, y[:4]), la.lstsq(M.T, T[0].T, rcond=None)[0]
sl.cholesky(S + np.tri(3, k=-1)), sl.cho_solve(sl.cho_factor(S), M), sl.cho_solve((S, True), x[:3])
sl.solve_triangular(S, M), sl.solve_triangular(S, x[:3], "T", True, True), sl.solve(S, M, assume_a="pos")
sl.solve(M[:, 1:], x[:3], assume_a="sym"), sl.solve(S, x[:3]), sl.inv(S), sl.det(S), sl.norm(x)
sl.toeplitz(x), sl.toeplitz(x, d[:3]), sl.circulant(x), sl.block_diag(S, a, M), sl.eigvalsh(S)
sl.expm(M[:, 1:] * 2), sl.expm(S / 100), sl.solve_discrete_lyapunov(M[:2, :2] / 5, S[:2, :2])
"""

SNIPPETS = table(
    ENTRYWISE + CREATION + INDEXING + MASKS + SHAPES + REDUCTIONS + PRODUCTS + NUMERICAL + LINALG
)


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_traced_equals_numpy(snippet):
    check(function_of(snippet))
