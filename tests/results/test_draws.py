import math
import pickle
import subprocess
import sys

import arviz as az
import numpy as np
import pytest

from fermiac.errors import ConvergenceWarning, InputError
from fermiac.results.diagnostics import diagnose
from fermiac.results.draws import Draws

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
SIZE = (4, 500)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*SIZE, *shape))


@pytest.fixture
def draws():
    rng = np.random.default_rng(1)
    correlation = np.ones((*SIZE, 2, 2))
    correlation[..., 1, 1] += rng.integers(-1, 2, SIZE) * 2.0**-52
    correlation[..., 0, 1] = correlation[..., 1, 0] = rng.uniform(-1, 1, SIZE)
    return Draws(
        {"mu": 3 + normal(), "z": normal(3, seed=2), "S": correlation, "k": np.full(SIZE, 7)},
        stats={"lp": normal(seed=3), "diverging": np.arange(2000).reshape(SIZE) < 2},
        extras={"blobs": normal(2, seed=4)},
        method="NUTS",
        notes=["Took smaller steps."],
    )


def test_is_a_mapping_of_parameters(draws):
    assert list(draws) == ["mu", "z", "S", "k"]
    assert (draws.chains, draws.draws, draws.divergences) == (4, 500, 2)
    assert draws.labels[:2] + draws.labels[5:6] == ["mu", "z[0]", "S[0,1]"]
    assert draws["blobs"].shape == (*SIZE, 2)
    with pytest.raises(KeyError, match="mu, z, S, k, blobs"):
        draws["sigma"]
    with pytest.raises(TypeError):
        draws["mu"] = 0


def test_mismatched_arrays_are_refused():
    with pytest.raises(InputError, match="b has the shape"):
        Draws({"a": normal(), "b": normal().T})


def test_diagnostics_by_name_match_arviz(draws):
    data = draws.to_arviz()
    assert data.sample_stats["diverging"].sum() == 2
    for ours, theirs in [
        (draws.rhat, az.rhat(data, var_names=["mu", "z"])),
        (draws.ess_bulk, az.ess(data, var_names=["mu", "z"])),
        (draws.mcse, az.mcse(data, var_names=["mu", "z"])),
    ]:
        assert ours["mu"] == pytest.approx(float(theirs["mu"]))
        np.testing.assert_allclose(ours["z"], theirs["z"])
    assert draws.ess_tail["S"].shape == (2, 2)


def test_constants_by_construction_are_not_faults(draws):
    assert draws.rhat["S"][1, 1] == draws.rhat["k"] == 1
    assert draws.mcse["k"] == 0
    assert draws.summary().notes == ["Took smaller steps."]


def test_a_stuck_parameter_is_not_taken_for_a_constant():
    stuck = Draws({"a": normal(), "b": np.ones(SIZE)})
    assert np.isnan([stuck.rhat["b"], stuck.ess_bulk["b"], stuck.mcse["b"]]).all()
    assert "b never moved" in str(stuck)


def test_summary_by_label_and_column(draws):
    summary = draws.summary()
    assert summary["z[1]"]["mean"] == summary["mean"][2] == summary["z[1]", "mean"]
    assert summary["mu", "95%"] == pytest.approx(np.quantile(draws["mu"], 0.95))
    assert summary.to_pandas().loc["mu", "sd"] == pytest.approx(draws["mu"].std(ddof=1))
    with pytest.raises(KeyError, match="r_hat"):
        summary["rhat"]
    title, *table, note = str(summary).splitlines()
    assert title == "NUTS: 4 chains of 500 draws, 2 divergences"
    assert len({len(line) for line in table}) == 1
    assert table[1].split()[:2] == ["mu", f"{draws['mu'].mean():.3f}"]
    assert note == "Note: Took smaller steps."


def test_a_long_summary_keeps_the_worst_rows_and_every_parameter():
    z = normal(200)
    z[0, :, 150] += 2
    lines = str(Draws({"z": z, "last": normal(seed=1)})).splitlines()
    assert len(lines) < 60
    assert {"z[0]", "z[150]", "last"} <= {line.split()[0] for line in lines}


def test_a_cauchy_mean_is_not_vouched_for():
    cauchy = Draws({"x": np.random.default_rng(5).standard_cauchy(SIZE)})
    row = cauchy.summary()["x"]
    assert np.isnan([row["mean"], row["sd"], row["mcse"]]).all()
    assert abs(row["50%"]) < 4 * np.pi / 2 / np.sqrt(2000)
    assert "tails of x are too heavy" in str(cauchy)
    with pytest.warns(ConvergenceWarning, match="too heavy"):
        assert cauchy.expect(lambda x: x).problems
    assert not cauchy.expect(np.arctan).problems


def test_html_keeps_text_as_text():
    page = Draws({"a<b": normal()}, notes=["<i>"], problems=["<u>"], method="<s>")._repr_html_()
    assert "a&lt;b" in page
    assert not any(tag in page for tag in ("<i>", "<u>", "<s>"))


@pytest.mark.parametrize("length", [0, 1, 3])
def test_an_interrupted_run_prints(length):
    short = Draws({"x": normal(2)[:, :length]})
    assert "x[1]" in str(short)
    assert short.to_pandas().shape == (4 * length, 2)


def test_pickles_hold_the_draws_once():
    values = normal(5)
    original = Draws({"x": values}, diagnostics=diagnose(values.copy()), problems=["Short."])
    data = pickle.dumps(original)
    assert len(data) < 1.1 * values.nbytes
    assert str(pickle.loads(data)) == str(original)


def test_to_pandas(draws):
    frame = draws.to_pandas()
    assert list(frame) == draws.labels
    assert frame.loc[(2, 17), "S[0,1]"] == draws["S"][2, 17, 0, 1]
    assert frame["k"].dtype.kind == "i"


def test_expect_takes_the_parameters_it_names(draws):
    event = draws.expect(lambda mu, cut=3: mu > cut)
    assert event.value == (draws["mu"] > 3).mean()
    assert event.error == pytest.approx(0.5 / np.sqrt(2000), rel=0.15)
    product = draws.expect(lambda z, mu: mu * z)
    np.testing.assert_allclose(product.value, (draws["mu"][..., None] * draws["z"]).mean((0, 1)))
    assert draws.expect(lambda **p: p["mu"]).error == pytest.approx(draws.mcse["mu"])
    assert draws.expect(lambda blobs: blobs).value.shape == (2,)
    assert draws.expect(lambda S: S).error[0, 0] == 0


@pytest.mark.parametrize("f", [lambda theta: np.sin(theta), np.sin, math.sin])
def test_a_single_parameter_goes_by_position(f):
    assert Draws({"x": normal()}).expect(f).value == pytest.approx(np.sin(normal()).mean())


def test_expect_allows_for_autocorrelation():
    repeated = Draws({"x": normal().repeat(10, axis=1)})
    assert repeated.expect(lambda x: x).error == pytest.approx(1 / np.sqrt(2000), rel=0.15)


def test_expect_leaves_the_draws_alone(draws):
    def doubled(z):
        z *= 2
        return z

    np.testing.assert_allclose(draws.expect(doubled).value, 2 * draws["z"].mean((0, 1)))


def test_an_event_that_raises_at_some_draws_raises(draws):
    with pytest.raises(IndexError):
        draws.expect(lambda mu: [False, True][int(abs(mu) > 2) * 2])


def test_expect_inherits_problems_and_doubts_an_event_never_seen():
    with pytest.warns(ConvergenceWarning, match="same value"):
        never = Draws({"x": normal()}, problems=["Diverged."]).expect(lambda x: x > 6)
    assert never.value == 0 < never.error
    assert never.problems[0] == "Diverged."


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda sigma: sigma, "sigma, which the draws lack"),
        (lambda: 1, "names no parameter"),
        (lambda mu: mu if mu > 3 else np.nan, "returned nan at mu="),
        (lambda z: z[z > 0], "one shape"),
        (lambda mu: None, "real numbers"),
        (lambda mu: 1j * mu, "real numbers"),
        ("mu", "must be a function"),
    ],
)
def test_expect_refuses(draws, f, message):
    with pytest.raises(InputError, match=message):
        draws.expect(f)


def test_a_summary_needs_only_numpy():
    code = (
        "import sys, numpy, fermiac\n"
        "d = fermiac.Draws({'x': numpy.random.default_rng(0).normal(size=(4, 100))})\n"
        "str(d), d.expect(lambda x: x).interval()\n"
        "assert not {'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
