import json
import pickle
import shutil
from pathlib import Path

import arviz
import numpy as np
import pytest
import xarray as xr
from stores import assert_same, contents

import fermiac as fm
from fermiac.storage import reading, writing

FORMAT_1 = Path(__file__).with_name("format-1.zarr")
NAMES = ["mu", "MU", "θ", "a/b", "../up", "chain", ".zattrs", "", "z", "z_dim_0", "n" * 300, "x\0"]


def example():
    """What FORMAT_1 holds."""
    numbers = np.arange(24.0).reshape(2, 3, 4)
    blobs = np.empty((2, 3, 2), object)
    for place in np.ndindex(2, 3):
        blobs[place][:] = "abc"[place[1]], numbers[place]
    return fm.Draws(
        {"mu": numbers[..., 0] / 7, "k/2": numbers.astype(int).reshape(2, 3, 2, 2)},
        stats={"diverging": numbers[..., 1] > 20},
        extras={"blobs": blobs},
        path={"mu": numbers.reshape(2, 12)},
        method="Gibbs",
        problems=["Too short."],
        notes=["A note."],
        evaluations=99,
        seconds={"sampling": 1.5},
        compiled=True,
        log_evidence=fm.Estimate(-3.25, np.inf, degrees_of_freedom=7, history=[(1, 2.0, 3.0)]),
    )


def test_everything_survives(tmp_path):
    example().save(tmp_path / "new" / "folder")
    loaded = fm.load(tmp_path / "new" / "folder")
    assert_same(loaded, example())
    assert loaded.seconds == example().seconds
    assert vars(loaded.log_evidence) == vars(example().log_evidence)


def test_format_1_opens():
    assert_same(fm.load(FORMAT_1), example())


def test_a_later_format_is_refused(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "later")
    file = store / ".zmetadata"
    file.write_text(file.read_text().replace('"fermiac_format": 1', '"fermiac_format": 2'))
    for call in (fm.load, lambda path: example().save(path, overwrite=True)):
        with pytest.raises(fm.InputError, match=r"format 2.*Upgrade"):
            call(store)


def test_odd_names_and_values(tmp_path):
    values = {name: np.full((2, 5), i) for i, name in enumerate(NAMES)}
    values |= {"z": np.resize([np.nan, -np.inf, -0.0], (2, 5, 3)), "none": np.empty((2, 5, 0))}
    fm.Draws(values).save(tmp_path / "odd.zarr")
    assert_same(fm.load(tmp_path / "odd.zarr"), fm.Draws(values))
    assert [path.name for path in tmp_path.iterdir()] == ["odd.zarr"]
    posterior = xr.open_zarr(tmp_path / "odd.zarr", group="posterior")
    assert len(posterior.data_vars) == len(values)
    assert (posterior["θ"] == 2).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("saved", [True, False])
def test_xarray_and_arviz_open_it(tmp_path, saved):
    store = tmp_path / "run.zarr"
    params = {"S": fm.covariance(2), "mu": fm.real()}
    draws = fm.sample(
        lambda S, mu: -np.trace(S) - mu**2,
        params,
        draws=1100,
        seed=1,
        store=None if saved else store,
    )
    if saved:
        draws.save(store)
    tree = xr.open_datatree(store)
    assert tree["posterior"]["S"].dims == ("chain", "draw", "S_dim_0", "S_dim_1")
    assert np.array_equal(tree["posterior"]["S"], draws["S"])
    assert np.array_equal(tree["posterior"]["draw"], np.arange(1100))
    assert tree["sample_stats"]["diverging"].dtype == bool
    data = arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
    assert float(arviz.ess(data)["mu"]) == pytest.approx(draws.ess_bulk["mu"])


def test_objects_are_left_out_with_a_warning(tmp_path):
    draws = fm.Draws({"x": np.ones((1, 2))}, extras={"blobs": np.array([[{}, {}]])})
    with pytest.warns(UserWarning, match="lacks blobs"):
        draws.save(tmp_path)
    assert not fm.load(tmp_path).extras


def test_only_a_store_is_overwritten_and_only_when_asked(tmp_path):
    other = fm.Draws({"x": np.ones((1, 2))})
    example().save(store := tmp_path / "store")
    (store / "notes.txt").write_text("mine")
    with pytest.raises(fm.InputError, match="overwrite=True"):
        other.save(store)
    assert_same(fm.load(store), example())
    other.save(store, overwrite=True)
    assert_same(fm.load(store), other)
    assert (store / "notes.txt").read_text() == "mine"

    foreign = tmp_path / "foreign.zarr"
    xr.Dataset({"a": ("i", [1])}).to_zarr(foreign, group="posterior", zarr_format=2)
    before = contents(tmp_path)
    for path in (foreign, tmp_path, store / "notes.txt"):
        with pytest.raises(fm.InputError, match="not a fermiac store"):
            other.save(path, overwrite=True)
        with pytest.raises(fm.InputError, match="not a fermiac store"):
            fm.sample(lambda x: -x * x, 0.0, store=path)
        with pytest.raises(fm.InputError, match="not a fermiac store"):
            fm.load(path)
    assert contents(tmp_path) == before


def test_a_replacement_stopped_at_any_step_leaves_the_old_or_the_new(tmp_path, monkeypatch):
    new, store, copies = fm.Draws({"mu": np.ones((1, 2))}), tmp_path / "store", []
    example().save(store)

    def watched(move):
        def watch(*args):
            copies.append(shutil.copytree(store, tmp_path / str(len(copies))))
            return move(*args)

        return watch

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", watched(Path.rename))
        patch.setattr(Path, "replace", watched(Path.replace))
        new.save(store, overwrite=True)
    found = [fm.load(copy) for copy in copies]
    assert {draws.chains for draws in found} == {1, 2}
    for draws in found:
        assert_same(draws, new if draws.chains == 1 else example())


@pytest.mark.parametrize("harm", ["chunk missing", "chunk short", "pickle"])
def test_damage_is_reported(tmp_path, harm):
    example().save(tmp_path)
    chunk, file = tmp_path / "posterior" / "mu" / "0.0", tmp_path / ".zmetadata"
    if harm == "chunk missing":
        chunk.unlink()
    elif harm == "chunk short":
        chunk.write_bytes(b"1234")
    else:
        whole = json.loads(file.read_text())
        whole["metadata"]["posterior/mu/.zarray"]["filters"] = [{"id": "pickle"}]
        file.write_text(json.dumps(whole))
    with pytest.raises(fm.InputError, match="damaged"):
        fm.load(tmp_path)


def test_large_draws_are_read_on_demand_with_the_same_results(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_IN_MEMORY", 3000)
    monkeypatch.setattr(writing, "BLOCK", 5000)
    monkeypatch.setattr(writing, "_CHUNK", 500)
    rng = np.random.default_rng(1)
    draws = fm.Draws(
        {"a": rng.normal(size=(4, 201, 3, 5)), "k": rng.integers(3, size=(4, 201))},
        stats={"diverging": rng.random((4, 201)) < 0.1},
        extras={"blobs": rng.random((4, 201, 2))},
        superchains=2,
    )
    draws.save(tmp_path / "a")
    loaded = fm.load(tmp_path / "a")
    assert isinstance(loaded, reading.StoredDraws)
    assert_same(loaded, draws)
    assert repr(loaded) == repr(draws)
    assert loaded.nested_rhat["k"] == draws.nested_rhat["k"]
    assert loaded.to_pandas().equals(draws.to_pandas())
    assert np.array_equal(loaded.to_arviz().sample_stats["blobs"], draws["blobs"])
    assert loaded.expect(lambda a, blobs: a[1, 2] * blobs[0]).value == pytest.approx(
        (draws["a"][..., 1, 2] * draws["blobs"][..., 0]).mean()
    )
    assert_same(pickle.loads(pickle.dumps(loaded)), draws)
    loaded.save(tmp_path / "b")
    assert_same(fm.load(tmp_path / "b"), draws)

    monkeypatch.setattr(reading, "_MOST_JUDGED", 300)
    assert "67 evenly spaced draws" in repr(fm.load(tmp_path / "a"))
    draws.save(tmp_path / "a", overwrite=True)
    with pytest.raises(fm.InputError, match="replaced"):
        loaded["a"]
