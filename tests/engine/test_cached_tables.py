"""A large library starts from cached tables. Here a small one does, and must answer the same."""

import shutil

import pytest

from napari_shir import Engine, Library, View
from napari_shir.library.erasure.removal import remove_case
from napari_shir.library.name_list import NameList


@pytest.fixture
def answers(untrained_library, cohort, monkeypatch):
    """Gives a new engine's answers, first with the cached tables and then with none."""
    for module in ("search.numbering", "search.archive_index", "library.embeddings.tissue_packs"):
        monkeypatch.setattr(f"napari_shir.{module}.LEAST_ROWS", 10)
    root, images = untrained_library.root, Engine(untrained_library)._images()
    query = View(untrained_library.add_slide(cohort.unseen).id, 0, 0, 448, 448)
    own = View(untrained_library.case("C1").slide_ids[0], 0, 0, 448, 448)

    def answer():
        engine = Engine(Library(root))
        engine._image_engine = images  # not to load the encoder each time
        found = [engine.recommend([view], top=99).matches for view in (query, own)]
        return [[(x.case_id, x.labels, x.view, x.score) for x in matches] for matches in found]

    def both():
        cached = answer()
        shutil.rmtree(root / "cache" / "tables")
        return cached, answer()

    answer()
    return both


def test_cached_tables_never_hide_a_change(untrained_library, answers, tmp_path):
    library, tables = untrained_library, untrained_library.cache_folder / "tables"
    catalogue, backup = library.root / "library.sqlite", tmp_path / "backup"
    assert len(list(tables.iterdir())) == 3
    shutil.copy(catalogue, backup)

    def restore_and_go_another_way():
        shutil.copy(backup, catalogue)
        for number in range(3, 6):
            library.set_case_labels(f"C{number}", ["Another"])

    def damage():
        for file in tables.iterdir():
            file.write_bytes(file.read_bytes().replace(b"C1", b"C0"))

    for change in (
        lambda: library.set_case_labels("C2", []),
        restore_and_go_another_way,
        lambda: library.label_list.rename("Another", "Renamed"),
        damage,
    ):
        change()
        cached, read = answers()
        assert cached == read
    assert "C1" not in [match[0] for match in cached[1]]

    remove_case(library, "C3")
    assert not tables.exists()


def test_a_restored_list_finds_names_of_any_kind():
    names, stored, other = ["b", "", "é", "x" * 999, "a\0", "a"], NameList(), NameList()
    stored.extend(["dropped", *names])
    (restored := NameList()).restore("", stored.columns("", [False] + [True] * len(names)))
    restored.extend(["later"])
    assert list(restored) == [restored[n] for n in range(7)] == [*names, "later"]
    assert restored.find([*names, "later", "bb", "dropped"]).tolist() == [*range(7), -1, -1]

    (stored := NameList()).extend(["later", "a", "longer than any"])
    other.restore("", stored.columns(""))
    other.extend(["b"])
    assert restored.find_all(other, 0, 4).tolist() == [6, 5, -1, 0]
