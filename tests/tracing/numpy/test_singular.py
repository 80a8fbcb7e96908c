"""The singular value decomposition, against LAPACK's."""

import numpy as np
import pytest
import scipy.linalg
from interpreting import check

import fermiac as fm
from fermiac.backends.kernel import Kernel

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(3, 2))
A, B, Y = RNG.normal(size=(5, 3)), RNG.normal(size=(5, 3)), RNG.normal(size=5)
NAMES = {"np": np, "la": np.linalg, "sl": scipy.linalg, "Y": Y}

EXPRESSIONS = """
la.svd(x, compute_uv=False) @ Y[:3] + sl.svdvals(x.T)[1] + la.svdvals(np.stack([x, x * x])).sum()
(r := la.svd(x, full_matrices=False)).S[0] + Y @ r.U @ r.Vh @ Y[:3]
(r := sl.svd(x.T))[1][0] + abs(r[0][1, 2]) + np.sum((r[2][:2] @ Y) ** 2)
np.sum((Y @ la.svd(x)[0][:, 3:]) ** 2) + (v := la.svd(x)[2][-1])[0] / v[1]
abs(la.svd(x[:3], hermitian=True).U[0, 0])
la.norm(x, 2) + la.norm(x, -2) + la.norm(x, "nuc", keepdims=True)[0, 0]
la.cond(x) + la.cond(x[:3], 1) + la.cond(x[:3], "fro") + la.cond(x, -2)
la.matrix_rank(x @ x.T) + 10 * la.matrix_rank(x, 2.0)
""".strip().splitlines()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_and_gradients(expression):
    function = eval(f"lambda x: {expression}", NAMES)
    check(lambda p: function(p[0] * A + np.sin(p[1] * B)), POINTS)


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (7, 3), (2, 5)])
def test_compiled_factors_even_of_ill_conditioned_matrices(shape):
    k, stack = min(shape), RNG.normal(size=(9, *shape))
    u, s, vh = np.linalg.svd(stack, full_matrices=False)
    stack[1] = u[1] * np.logspace(0, -12, k) @ vh[1]
    stack[2] *= 1e200
    stack[3] = u[3] @ vh[3]
    stack[4] = np.outer(stack[4, :, 0], stack[4, 0])
    u, s, vh = Kernel(lambda rng, x, _: tuple(np.linalg.svd(x)))(None, stack)
    scale = s[:, :1]
    np.testing.assert_allclose(s / scale, np.linalg.svdvals(stack) / scale, atol=1e-14)
    product = u[..., :k] * (s / scale)[:, None] @ vh[:, :k]
    np.testing.assert_allclose(product, stack / scale[..., None], atol=1e-14)
    for x in (u, vh):
        assert abs(x @ x.mT - np.eye(x.shape[-1]))[(s > 0).all(1)].max() < 1e-13


@pytest.mark.parametrize("sign_matters", [False, True])
def test_a_result_that_depends_on_signs_is_left_to_numpy(sign_matters):
    def integrand(x):
        entry = np.linalg.svd(A + 0.01 * x * B)[2][0, 0]
        return entry if sign_matters else abs(entry)

    estimate = fm.integrate(integrand, (0, 1), rtol=1e-3, seed=1)
    assert bool(estimate.compile_note) == sign_matters
    assert estimate.value == pytest.approx(integrand(0.5), rel=1e-2)
