import csv
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fermiac as fm
from fermiac.cli import main

MODEL = """import fermiac as fm
print("loading")
params = {"=mu": fm.real(), "file": fm.positive(2)}
def logp(**p):
    return -0.5 * (p["=mu"] - 3) ** 2 - p["file"].sum()
if __name__ == "__main__":
    raise SystemExit("not for the command")
"""
WEATHER = ",sun,rain\nsun,0.9,0.1\nrain,0.5,0.5\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["fermiac"])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("model.py").write_text(MODEL)
    Path("weather.csv").write_text(WEATHER)

    def run(*words, status=0):
        code, (out, err) = main(words), capsys.readouterr()
        assert code == status, err
        if status == 2:
            assert err.count("\n") == 1
            assert not out
            return err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in words else out

    return run


def rows(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("words", "exact"),
    [
        (
            ["3*x**2 + 4*cos(x) - 4*x*sin(x)", "10", "15"],
            2375 + 60 * math.cos(15) - 40 * math.cos(10),
        ),
        (["e^-t^2", "-inf", "inf"], math.pi**0.5),
        (["-x^2", "-1e1", "-pi"], (math.pi**3 - 1000) / 3),
        (["x^2 + y^2 < 1", "-1", "1", "-1", "1"], math.pi),
        (["y", "0", "1", "0", "4"], 8),
        (["sin(a) * r", "0", "2", "0", "pi", "--vars", "r,a", "-n", "1e4", "--method", "mean"], 4),
    ],
)
def test_integrate(run, words, exact):
    answer = run("integrate", *words, "--seed", "1", "--json")
    assert abs(answer["value"] - exact) <= 5 * answer["error"] + 1e-12 * abs(exact)
    assert answer["compiled"]
    assert answer["problems"] == []


def test_draw_writes_the_librarys_draws(run):
    words = "draw", "exp(-x)", "--support", "0", "inf", "-n", "5000", "--seed", "7"
    answer = run(*words, "--json", "--out", "x.csv")
    expected = fm.Inversion(pdf=lambda x: np.exp(-x), support=(0, np.inf)).sample(5000, seed=7)
    assert np.array_equal(np.loadtxt("x.csv", skiprows=1), expected)
    assert abs(answer["mean"] - 1) < 5 * answer["mcse"] < 0.1
    assert answer["support"] == [0, None]
    assert "5,000 draws" in run(*words, "--out", "x.npy")
    assert np.array_equal(np.load("x.npy"), expected)


def test_draw_gives_no_mean_where_there_is_none(run):
    answer = run("draw", "1 / (1 + x^2)", "--seed", "1", "--json")
    assert answer["mean"] is None
    assert abs(answer["50%"]) < 5 * math.pi / 200


def test_sample(run):
    answer = run("sample", "model.py", "--seed", "1", "--json", "--out", "draws.csv")
    row = answer["summary"]["=mu"]
    assert abs(row["mean"] - 3) < 5 * row["mcse"]
    assert min(answer["ess_bulk"]["file"]) >= 1000
    assert rows("draws.csv")[0] == ["chain", "draw", "'=mu", "file[0]", "file[1]"]
    assert "r_hat" in run("sample", "model.py", "--seed", "1", "--out", "a.npz", "--store", "run")
    run("sample", "model.py", "--store", "run", "--out", "b.zarr")
    table = np.loadtxt("draws.csv", delimiter=",", skiprows=1)
    for draws in (np.load("a.npz"), fm.load("b.zarr")):
        assert np.array_equal(draws["file"].reshape(-1, 2), table[:, 3:])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ndef logp(:\n", "bad.py, line 2: SyntaxError"),
        ("import sys\nsys.exit(0)\n", "bad.py, line 2: SystemExit"),
        ("params = 0.0\ndef logp(x):\n    return -x * y\n", "bad.py, line 3: NameError"),
        ("import fermiac as fm\nparams = {'p': fm.interval(1, 0)}\n", "bad.py, line 2: "),
        ("params = 0.0\n", "must define logp"),
    ],
)
def test_a_fault_in_the_model_names_its_line(run, source, message):
    Path("bad.py").write_text(source)
    assert message in run("sample", "bad.py", status=2)


def test_markov(run):
    answer = run("markov", "weather.csv", "--json", "--target", "rain", "--steps", "2")
    assert answer["states"] == ["sun", "rain"]
    assert answer["stationary"] == pytest.approx([5 / 6, 1 / 6])
    assert answer["hitting_time"] == pytest.approx([10, 0])
    assert answer["distribution"] == pytest.approx([0.86, 0.14])
    run(
        "markov",
        "weather.csv",
        "--simulate",
        "50",
        "--start",
        "rain",
        "--seed",
        "1",
        "--out",
        "p.csv",
    )
    path = fm.MarkovChain.read("weather.csv").simulate(50, "rain", seed=1)
    assert [state for _, state in rows("p.csv")[1:]] == path.tolist()


def test_a_chain_with_several_stationary_laws(run):
    Path("ruin.csv").write_text("1,0,0\n0.25,0,0.75\n0,0,1\n")
    answer = run("markov", "ruin.csv", "--json", "--target", "2")
    assert answer["stationary"] is None
    assert answer["absorption"][1] == [0.25, 0.75]
    assert answer["hitting_time"] == [None, None, 0]
    assert "not unique" in run("markov", "ruin.csv")


def test_labels_stay_text(run):
    Path("odd.csv").write_text(WEATHER.replace("sun", "=A1").replace("rain", "a\x1b[2Jb"))
    assert "a\\x1b[2Jb" in run("markov", "odd.csv", "--out", "table.csv")
    assert rows("table.csv")[1][0] == "'=A1"
    assert "\x1b" not in run("markov", "odd.csv", "--target", "none", status=2)


@pytest.mark.parametrize(
    "words",
    [
        ["markov", "weather.csv"],
        ["draw", "exp(-x^2)"],
        ["integrate", "x^2", "0", "1"],
        ["sample", "model.py"],
    ],
    ids=lambda words: words[0],
)
def test_plot(run, words):
    run(*words, "--seed", "1", "--plot", "picture.png")
    assert Path("picture.png").read_bytes().startswith(b"\x89PNG")


def test_nothing_is_overwritten_unasked(run):
    Path("kept.csv").write_text("mine")
    assert "--overwrite" in run("markov", "weather.csv", "--out", "kept.csv", status=2)
    assert "input" in run("markov", "weather.csv", "--out", "weather.csv", "--overwrite", status=2)
    assert Path("kept.csv").read_text() == "mine"
    run("markov", "weather.csv", "--out", "kept.csv", "--overwrite")
    assert rows("kept.csv")[0] == ["state", "stationary"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--help"),
        (["integrate", "x", "0", "1", "2"], "pairs"),
        (["integrate", "x*y", "0", "1"], "only 1 pair"),
        (["integrate", "x*t", "0", "1", "0", "2"], "--vars x,t"),
        (["integrate", "x", "0", "a"], "unknown name a"),
        (["integrate", "x", "0", "1", "--sed", "1"], "--sed"),
        (["draw", "x"], "--support"),
        (["draw", "exp(-x^2)", "-n", "-5"], "whole number"),
        (["draw", "exp(-x^2)", "-n", "1e15"], "memory"),
        (["draw", "exp(-x^2)", "--out", "none/x.csv"], "no folder"),
        (["draw", "exp(-x^2)", "--plot", "x.doc"], ".png"),
        (["markov", "none.csv"], "none.csv: No such file"),
        (["markov", "weather.csv", "--encoding", "runes"], "runes"),
    ],
)
def test_a_mistake_is_one_line(run, words, message):
    assert message in run(*words, status=2)


def test_an_integral_that_diverges_fails(capsys):
    assert main(["integrate", "1/x", "0", "1", "--seed", "1"])
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\n") == 1
    assert ".result" not in err


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fermiac", "draw", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--support" in done.stdout
    assert "numpy" not in done.stderr


def test_a_small_chain_loads_neither_scipy_nor_pandas(tmp_path):
    (path := tmp_path / "ruin.csv").write_text("1,0,0,0\n.5,0,.5,0\n0,.5,0,.5\n0,0,0,1\n")
    script = (
        "import sys; from fermiac.cli import main; assert not main(sys.argv[1:]);"
        "assert not {'scipy', 'pandas'} & set(sys.modules)"
    )
    arguments = ["markov", path, "--target", "0", "--steps", "9"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
