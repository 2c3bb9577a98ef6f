"""A library of an older format opens where it cannot be migrated in place."""

import json
import tarfile
from pathlib import Path

import pytest

import mishaps
from fixtures.write_library import answers
from mishaps import as_a_user, contents, on_posix, read_only
from napari_shir import Library, View
from napari_shir.errors import LibraryError

pytestmark = on_posix


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with tarfile.open(Path(__file__).parents[1] / "fixtures/library-v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "archive"


def test_it_answers_and_is_backed_up_and_stays_as_it_is(root, tmp_path):
    before = contents(root)
    with read_only(root):
        library = as_a_user(Library, root)
        found = as_a_user(answers, library)
        as_a_user(mishaps.back_up, root, tmp_path / "copy")
        with pytest.raises(LibraryError, match="read-only, so nothing can be recorded"):
            as_a_user(library.paths.record, None, [View(1, 0, 0, 9, 9)], "reader-1")
    assert contents(root) == before
    assert found == pytest.approx(answers(Library(root)), abs=2e-3)
    expected = json.loads((tmp_path / "expected.json").read_bytes())["holdings"]["cases"]
    assert len(Library(tmp_path / "copy").cases()) == len(expected)


def test_it_follows_a_colleague_who_may_write(root):
    with read_only(root):
        library = as_a_user(Library, root)
        assert library.case("case-0").labels == ("Synthetic benign",)
    Library(root).set_case_labels("case-0", ["Polyp"])
    assert library.case("case-0").labels == ("Polyp",)
