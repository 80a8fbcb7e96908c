"""What all long calls share: Ctrl-C, errors that carry the work so far, and reporting."""

from types import SimpleNamespace

import pytest

import fermiac as fm
from fermiac.model.calling import Calling, MismatchError
from fermiac.model.running import Supervisor


def result(*problems):
    return SimpleNamespace(problems=list(problems))


def cut_short(error, so_far=result):
    supervisor = Supervisor(False)

    def work():
        raise error

    return supervisor.run(lambda _: supervisor.keeping_work(work, so_far), Calling(), True)


def test_problems_raise_only_where_there_is_a_goal():
    with pytest.raises(fm.ConvergenceError, match="Too slow") as caught:
        Supervisor(False).run(lambda _: result("Too slow."), Calling(), True)
    assert caught.value.result.problems == ["Too slow."]
    with pytest.warns(fm.ConvergenceWarning, match="Too slow") as warned:
        Supervisor(False).run(lambda _: result("Too slow."), Calling(), False)
    assert warned[0].filename == __file__


def test_ctrl_c_returns_the_work_so_far_if_there_is_any():
    with pytest.warns(fm.ConvergenceWarning, match="interrupted"):
        assert cut_short(KeyboardInterrupt()).problems
    with pytest.raises(KeyboardInterrupt):
        cut_short(KeyboardInterrupt(), lambda _: None)


def test_an_exception_carries_the_work_so_far():
    with pytest.raises(ZeroDivisionError) as caught:
        cut_short(ZeroDivisionError("oops"))
    assert "oops" in caught.value.result.problems[0]


@pytest.mark.filterwarnings("ignore")
def test_the_bar_shows_a_restart_without_compilation(capsys):
    supervisor = Supervisor(True)

    def attempt(calling):
        if calling.compile:
            raise MismatchError("it differs.")
        supervisor.progress.update("sampling", 1, 2)
        return result()

    supervisor.run(attempt, Calling(), True)
    assert "sampling (started again, uncompiled)" in capsys.readouterr().err
