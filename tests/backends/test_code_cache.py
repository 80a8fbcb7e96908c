import os
import stat

import pytest

from fermiac.backends import code_cache
from fermiac.backends.code_cache import Built

ONE, TWO = Built("fm_one", 1, 1, (b"one",)), Built("fm_two", 2, 1, (b"two",))
posix = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs owners and modes")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FERMIAC_CACHE", str(tmp_path / "code"))
    monkeypatch.setattr(code_cache.Path, "home", lambda: tmp_path)
    before = os.umask(0)
    code_cache.write(ONE)
    os.umask(before)
    assert code_cache.read(ONE.name) == ONE
    return tmp_path / "code"


def test_a_file_under_another_name_is_not_used(folder):
    (folder / ONE.name).rename(folder / TWO.name)
    assert code_cache.read(TWO.name) is None
    code_cache.write(TWO)
    assert code_cache.read(TWO.name) == TWO


@posix
def test_what_is_written_is_private_whatever_the_umask(folder):
    assert [stat.S_IMODE(x.stat().st_mode) for x in (folder, folder / ONE.name)] == [0o700, 0o600]


@posix
@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(folder, mode):
    folder.chmod(mode)
    code_cache.write(TWO)
    assert code_cache.read(ONE.name) is None
    assert os.listdir(folder) == [ONE.name]


@posix
def test_a_file_that_others_can_write_is_replaced(folder):
    (folder / ONE.name).chmod(0o666)
    assert code_cache.read(ONE.name) is None
    code_cache.write(ONE)
    assert code_cache.read(ONE.name) == ONE


@posix
def test_another_users_folder_is_not_read(folder, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert code_cache.read(ONE.name) is None


def test_without_owners_only_the_users_profile_is_trusted(folder, monkeypatch):
    monkeypatch.delattr(os, "geteuid", raising=False)
    assert code_cache.read(ONE.name) == ONE
    monkeypatch.setattr(code_cache.Path, "home", lambda: folder / "elsewhere")
    assert code_cache.read(ONE.name) is None
