"""An engine on a library whose patients were inferred, and whose changes are undone."""

import pytest

from cohorts import CARCINOMA, NORMAL
from napari_shir import Engine, View
from napari_shir.library import CaseSource, import_cases


def test_slides_with_one_accession_number_do_not_recommend_each_other(
    trained_library, cohort, tmp_path
):
    def copy(folder, name):
        (file := tmp_path / folder / CARCINOMA / f"{name}.tiff").parent.mkdir(
            parents=True, exist_ok=True
        )
        file.write_bytes(cohort.unseen.read_bytes() + name.encode())
        return file

    for name in ("S24-1234-A1", "S24-9999-A1"):
        copy("archived", name)
    import_cases(trained_library.root, CaseSource(tmp_path / "archived"))
    engine, new = Engine(trained_library), copy("asked", "S24-1234-B2")
    ((_, of_folder),) = engine.recommend_cases(CaseSource(tmp_path / "asked"), top=20)
    of_file = engine.recommend_slide(new, top=20)
    of_view = engine.recommend([View(trained_library.add_slide(new).id, 224, 224, 448, 448)], 20)
    for result in (of_folder, of_file, of_view):
        assert [m.case_id for m in result.matches if m.case_id[0] == "S"] == ["S24-9999-A1"]


def test_a_running_engine_answers_as_before_once_a_merge_is_undone(trained_library, cohort):
    engine = Engine(trained_library)

    def shares():
        return {d.label: d.share for d in engine.recommend_slide(cohort.unseen).differential}

    before = shares()
    trained_library.label_list.rename(CARCINOMA, NORMAL)
    assert CARCINOMA not in shares()
    trained_library.history.undo()
    assert shares() == pytest.approx(before)
    assert before[CARCINOMA] > 0.5
