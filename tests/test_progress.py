import re
import threading
import time

from fermiac.model import progress


def test_a_bar_gives_the_time_left(capsys):
    with progress.Progress(True) as bar:
        bar.update("sampling", 1, 4)
        time.sleep(0.15)
        bar.update("sampling", 2, 4)
    assert "sampling:  50%" in (shown := capsys.readouterr().err)
    assert re.search(r"\d left", shown)


def test_the_clock_runs_before_the_first_update_and_stops_with_the_work(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_TICK_SECONDS", 0.01)
    shown, deadline = "", time.monotonic() + 30
    with progress.Progress(True) as bar:
        while "so far" not in shown and time.monotonic() < deadline:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert "starting: 00:" in shown
    assert bar._ticker not in threading.enumerate()


def test_nothing_is_shown_where_nobody_watches(capsys):
    with progress.Progress(None) as bar:
        bar.update("sampling", 1, 4)
    assert not capsys.readouterr().err
