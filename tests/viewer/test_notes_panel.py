"""The notes' box, the filter and the report's window, without napari's window."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from cohorts import CARCINOMA, NORMAL
from napari_shir.viewer.panels.notes.filter_dialog import FilterDialog
from napari_shir.viewer.panels.notes.panel import Footer, NotesPanel
from napari_shir.viewer.panels.notes.report_window import ReportWindows
from napari_shir.viewer.panels.notes.reports import Reports

LEFT, CONTROL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier
REPORT = "🔬 <b>Prostate</b> &amp; nodes.\nNo perineural invasion."


class KeyLogger(QWidget):
    """Stands for napari's dock, which hands the viewer every key that reaches it."""

    def __init__(self):
        super().__init__()
        self.keys = []

    def keyPressEvent(self, event):
        self.keys.append(event.key())

    keyReleaseEvent = keyPressEvent


@pytest.fixture
def desk(qtbot, display, open_desk, untrained_library, recommender, cohort):
    """On the slide of the case N0."""
    qtbot.addWidget(dock := KeyLogger())
    desk = open_desk(untrained_library, recommender).use_dock(dock)
    for part in (NotesPanel, Footer, ReportWindows):
        desk.get(part)
    desk.open(cohort.table.parent / "N0.tiff")
    yield desk
    desk.close()


def open_own_report(desk):
    desk.get(Footer).open_own_report.trigger()
    desk.settle()
    return desk.get(ReportWindows).windows["N0"]


def test_typing_reaches_neither_napari_nor_the_next_patient(qtbot, desk, cohort):
    box, query = desk.get(NotesPanel).box, desk.models.query
    assert desk.get(NotesPanel).isHidden()
    desk.get(Footer).open_notes.trigger()
    assert query.is_box_open
    qtbot.keyClicks(box, "h 2")
    qtbot.keyClick(box, Qt.Key.Key_G, CONTROL)
    assert (query.text, desk.host.dock.keys) == ("h 2", [])
    desk.open(cohort.unseen)
    box.undo()
    assert (box.toPlainText(), query.text) == ("", "")


def test_the_slider_shows_only_with_both_sides(desk):
    notes = desk.get(NotesPanel)
    notes.box.setPlainText("glands")
    desk.settle()
    assert (notes.isHidden(), notes.balance.isHidden()) == (False, True)
    desk.rest_on(300, 250)
    notes.slider.setValue(70)
    desk.settle()
    assert not notes.balance.isHidden()
    assert desk.answer.options.text_weight == 0.7
    notes.auto.click()
    desk.settle()
    assert desk.answer.options.text_weight is None


def test_a_filter_stays_in_sight_until_it_is_cleared(qtbot, desk):
    desk.get(Footer).open_filter.trigger()
    desk.settle()
    notes, values = desk.get(NotesPanel), desk.get(FilterDialog).values
    for item in (values.item(0), values.item(1)):
        qtbot.mouseClick(values.viewport(), LEFT, pos=values.visualItemRect(item).center())
    desk.settle()
    assert not notes.isHidden()
    assert all(name in notes.filter.message.text() for name in (CARCINOMA, NORMAL))
    notes.clear_filter.click()
    desk.settle()
    assert (notes.isHidden(), values.selectedItems()) == (True, [])


def test_a_pasted_report_shows_its_words_and_takes_corrections(qtbot, desk):
    window = open_own_report(desk)
    window.save.click()
    desk.settle()
    assert "empty" in window.problem.message.text()
    window.box.insertPlainText(REPORT)
    window.save.click()
    desk.settle()
    assert (window.box.toPlainText(), window.box.isReadOnly()) == (REPORT, True)
    marks = window.box.extraSelections()
    assert [mark.cursor.selectedText() for mark in marks] == ["No perineural invasion"]
    rows = {row.title.full_text: row for row in window.rows}
    nerves = rows["Perineural invasion"]
    assert (nerves.value.currentText(), rows["pT"].value.currentText()) == ("absent", "not stated")

    qtbot.keyClick(nerves.value, Qt.Key.Key_Down)
    desk.settle()
    assert (nerves.found.value, nerves.source.full_text) == ("present", "Corrected; was absent.")
    nerves.withdraw.click()
    desk.settle()
    assert (nerves.value.currentText(), nerves.withdraw.isHidden()) == ("absent", True)


def test_a_draft_report_closes_with_its_slide_and_comes_back_with_its_case(desk, cohort):
    open_own_report(desk).box.insertPlainText(REPORT)
    desk.open(cohort.unseen)
    assert desk.get(ReportWindows).windows == {}
    desk.open(cohort.table.parent / "N0.tiff")
    window = open_own_report(desk)
    assert (window.box.toPlainText(), window.has_draft) == (REPORT, True)
    window.save.click()
    desk.settle()
    assert desk.library.reports.text("N0") == REPORT
    desk.get(ReportWindows).close()
    assert not open_own_report(desk).has_draft


def test_blinding_closes_a_report_and_keeps_its_draft(desk):
    open_own_report(desk).box.insertPlainText(REPORT)
    footer, reader = desk.get(Footer), desk.reading.reader
    desk.models.reading.set_reader(reader, blinded=True)
    desk.get(Reports).open("N0")
    desk.settle()
    assert (desk.get(ReportWindows).windows, desk.notice) == ({}, None)
    assert (footer.isHidden(), footer.opener.isEnabled()) == (False, False)
    desk.models.reading.set_reader(reader, blinded=False)
    desk.settle()
    assert open_own_report(desk).box.toPlainText() == REPORT


def test_a_draft_report_outlasts_the_dock(desk, dock, open_desk, recommender, cohort):
    window = open_own_report(desk)
    window.box.insertPlainText(REPORT)
    desk.close()
    assert not window.isVisible()
    later = open_desk(desk.library, recommender).use_dock(dock)
    later.get(ReportWindows)
    later.open(cohort.table.parent / "N0.tiff")
    later.get(Reports).open("N0")
    later.settle()
    assert later.get(ReportWindows).windows["N0"].box.toPlainText() == REPORT
    later.close()
