import sys

import pytest

from napari_shir.model import user_cache


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv(user_cache.FOLDER_VARIABLE, str(tmp_path))
    user_cache.write("a", b"code")
    assert user_cache.read("a") == b"code"
    return next(tmp_path.glob("*/a"))


def test_a_damaged_entry_is_not_read(entry):
    entry.write_bytes(entry.read_bytes().replace(b"code", b"c0de"))
    assert user_cache.read("a") is None


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_a_folder_that_others_can_write_to_is_not_read(entry):
    entry.parent.chmod(0o775)
    assert user_cache.read("a") is None


def test_a_cache_that_cannot_be_written_is_done_without(entry, monkeypatch):
    monkeypatch.setenv(user_cache.FOLDER_VARIABLE, str(entry))  # a file
    user_cache.write("b", b"code")
    assert user_cache.read("b") is None
