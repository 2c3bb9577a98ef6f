import pytest

import mishaps
from mishaps import apart, as_a_user, contents, on_posix, read_only
from napari_shir import Library, View
from napari_shir.errors import LibraryError
from napari_shir.upkeep import check_library

pytestmark = on_posix


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("state", ["library", "unindexed"])
def test_it_is_searched_as_any_other_and_left_as_it_is(request, state, lab, served_lab):
    root = request.getfixturevalue(state).root
    before = contents(root)
    with read_only(root):
        assert apart(as_a_user, mishaps.ranking, root, lab / "slides" / "0.png") == served_lab[1]
    assert contents(root) == before


def test_whatever_would_write_says_that_it_is_read_only(library):
    with read_only(library.root):
        opened = as_a_user(Library, library.root)
        with pytest.raises(LibraryError, match="read-only, so nothing can be recorded"):
            as_a_user(opened.paths.record, None, [View(1, 0, 0, 9, 9)], "reader-1")
        with pytest.raises(LibraryError, match="read-only, so it cannot keep a new model"):
            as_a_user(mishaps.train, library.root)


def test_it_can_be_checked_and_backed_up_but_not_repaired(library, tmp_path):
    next(library.features_folder.glob("tissue-*/*/*.zarr/c*")).write_text("overwritten " * 100)
    with read_only(library.root):
        (finding,) = as_a_user(check_library, library.root).findings
        as_a_user(mishaps.back_up, library.root, tmp_path / "copy")
    assert not finding.repaired
    assert "read-only" in finding.remedy
    assert not as_a_user(Library, tmp_path / "copy").is_read_only
