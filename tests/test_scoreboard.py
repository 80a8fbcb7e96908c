"""The scoreboard tells right from refused and from wrong, and takes up where it left off."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ({"value": [1, 2.4], "truth": [1, 2], "error": 0.1}, "right"),
        ({"value": [1, 2.6], "truth": [1, 2], "error": 0.1}, "wrong"),
        ({"value": [1, np.nan], "truth": [1, 2], "tolerance": 0.1}, "wrong"),
        ({"value": 1, "truth": None}, "wrong"),
        ({"value": 9, "truth": 1, "problems": ["Too few hits."]}, "refused"),
    ],
)
def test_judging(answer, outcome, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    scoreboard, case = map(importlib.import_module, ("scoreboard", "scoreboard_case"))
    assert scoreboard.judge(case.Answer(**answer))[0] == outcome


@pytest.mark.skipif(sys.platform == "win32", reason="its limit on CPU time is a Unix timer")
def test_a_longer_run_adds_to_the_file(tmp_path):
    out = tmp_path / "runs.jsonl"
    command = [sys.executable, BENCHMARKS / "scoreboard.py", "--only", "two_laws", "slow_leak"]
    for seeds in "1", "3":
        table = subprocess.check_output([*command, "--out", out, "--seeds", seeds], text=True)
    assert len(out.read_text().splitlines()) == 12
    assert "| **all** | 12 | 0 | 0 |" in table


def test_every_heuristic_can_be_turned_off_and_has_cases(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    heuristics = importlib.import_module("heuristics")
    for turned_off, cases in heuristics.HEURISTICS.values():
        with turned_off():
            assert heuristics.scoreboard.chosen(cases.split())
