"""Overwrites in the import window's preview, and the history's window."""

import pytest
from PIL import Image
from qtpy.QtWidgets import QMessageBox, QWidget

from cohorts import CARCINOMA, NORMAL
from napari_shir.library import Library
from napari_shir.viewer.panels.cases.section import CasesSection
from napari_shir.viewer.panels.first_run.import_window import ImportWindow


@pytest.fixture
def dock(display, qtbot):
    qtbot.addWidget(dock := QWidget())
    return dock


@pytest.fixture
def importer(dock, qtbot, tmp_path):
    window = ImportWindow(tmp_path / "library", dock)
    window.show()

    def settle():
        qtbot.waitUntil(lambda: window.show_state() or not window.form.task, timeout=60_000)
        return [line.strip() for line in window.outcome.toPlainText().splitlines()]

    def preview(rows):
        (table := tmp_path / "cases.csv").write_text(rows)
        window.form.set_source(table)
        return settle()

    for shade, name in enumerate(("a", "S24-1234-A1", "S24-1234-B2")):
        Image.new("RGB", (64, 48), (200, shade, 200)).save(tmp_path / f"{name}.png")
    window.settle, window.preview = settle, preview
    return window


def test_the_preview_lists_overwrites_and_offers_to_correct_patients_and_readers(importer):
    header = "case_id,patient_id,slide,label,mpp\n"
    assert importer.preview(header + "1,P,a,Polyp,2") == []
    importer.start.click()
    importer.settle()
    library = Library(importer.form.root)
    library.set_case_labels("1", ["Adenoma"])

    importer.preview(header + "1,Q,a,Polyp,1")
    assert "patient P in the library" in importer.problems.toPlainText()
    assert not importer.start.isEnabled() and importer.correct_patients.isVisible()
    importer.correct_patients.click()
    assert importer.settle() == [
        *(
            "Would overwrite 2 values",
            "case 1, patient: P → Q",
            "case 1, scale of a.png: 2.0 → 1.0",
        ),
        *("Would keep 1 value that a reader set", "case 1, label: kept Adenoma, not Polyp"),
    ]
    importer.replace_corrections.click()
    assert "case 1, label: Adenoma → Polyp" in importer.settle()
    assert library.case("1").patient_id == "P"
    importer.start.click()
    importer.settle()
    assert (library.case("1").patient_id, library.case("1").labels) == ("Q", ("Polyp",))


def test_the_preview_shows_the_patients_that_it_infers(importer):
    lines = importer.preview("slide,mpp\nS24-1234-A1,2\nS24-1234-B2,2\na,2")
    assert lines[1:] == ["patient S24-1234 (accession number): S24-1234-A1, S24-1234-B2"]


def test_a_merge_is_undone_from_the_history(dock, open_desk, untrained_library, recommender):
    untrained_library.label_list.rename(NORMAL, CARCINOMA)
    desk = open_desk(untrained_library, recommender)
    section = CasesSection(desk.models, dock)
    section.show_history()
    desk.settle()
    window = section.history_window
    assert window.entries.rows[0][2] == f"Merged {NORMAL} into {CARCINOMA} (6 cases)"
    assert window.changes.rows[0] == ("N0", "label", NORMAL, CARCINOMA)
    window.undo.click()
    (box,) = [box for box in dock.findChildren(QMessageBox) if box.isVisible()]
    next(button for button in box.buttons() if "Undo" in button.text()).click()
    desk.settle()
    desk.settle()
    assert untrained_library.case("N0").labels == (NORMAL,)
    assert window.entries.rows[0][2].startswith("(undone)") and not window.undo.isEnabled()
